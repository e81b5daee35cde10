//go:build unix

package script

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// run starts a command as an executor would, in an empty folder, and returns its result and its log.
func run(t *testing.T, shell Shell, command batch.Command) (lifecycle.Result, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "script")
	launch := Prepare(command, shell, path)
	if err := os.WriteFile(path, []byte(launch.File), 0o400); err != nil {
		t.Fatal(err)
	}
	var log strings.Builder
	explainer := NewExplainer(&log)
	cmd := exec.Command(launch.Argv[0], launch.Argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), explainer, explainer
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	result := lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: new(cmd.ProcessState.ExitCode())}
	result = explainer.Explain(command, result)
	return result, log.String()
}

// inEachShell runs a test with the shell that was asked for once, and with one chosen at each start.
func inEachShell(t *testing.T, test func(*testing.T, Shell)) {
	query := ShellQuery()
	output, err := exec.Command(query[0], query[1:]...).Output()
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(output), "inherit_errexit") && os.Getenv("CI") != "true" {
		t.Skip("this test needs bash 4.4 or later")
	}
	t.Run("known", func(t *testing.T) { test(t, ParseShell(string(output))) })
	t.Run("unknown", func(t *testing.T) { test(t, nil) })
}

func TestScriptsRunAsWritten(t *testing.T) {
	long := "# " + strings.Repeat("x", 1<<20) + "\n"
	inEachShell(t, func(t *testing.T, shell Shell) {
		for text, want := range map[string]string{
			"echo S{1..3}; set -o pipefail":                   "S1 S2 S3\n",
			"\uFEFFecho a >o\r\ncat o\r\nls\r\n":              "a\no\n",
			"printf 'a\r\n'\necho b":                          "a\r\nb\n",
			"\n#!/bin/cat\ntext":                              "\n#!/bin/cat\ntext",
			"# $((\necho $((LINENO)) \\":                      "2\n",
			"cat <<END\n$((1+1))\nEND":                        "2\n",
			"shopt -s extglob\ntouch a b\necho !(a) $((1+1))": "b 2\n",
			"echo $#":             "0\n",
			long + "echo $LINENO": "2\n",
			"#!/bin/bash -e\n[[ 2 -gt 1 ]] && echo right":      "right\n",
			"#!/bin/sh\nfalse | true; false; echo \"[$none]\"": "[]\n",
			"#! /usr/bin/env cat\nany text":                    "#! /usr/bin/env cat\nany text",
			"#!/usr/bin/env -S sh -c 'echo \"a  b\"'\n":        "a  b\n",
			"#!\necho plain":                      "plain\n",
			"{ yes || test $? = 141; } | head -1": "y\n",
		} {
			result, log := run(t, shell, batch.Command{Shell: text})
			if result.State() != batch.Success || log != want {
				t.Errorf("%.60q: %+v with the log %q, want %q", text, result, log, want)
			}
		}
	})
}

func TestAScriptStopsAtItsFirstFailure(t *testing.T) {
	inEachShell(t, func(t *testing.T, shell Shell) {
		for _, start := range []string{
			"cat missing > out.txt",
			"gzip -dc broken.gz | wc -l",
			"count=$(cat missing; echo 0)",
			"echo --lr=$learning_rate",
			"total=0\npercent=$((100/total))",
			"n=08\nif true; then\necho $((n+1))\nfi",
			"text=abc; echo ${text:1:-5}",
			"# " + strings.Repeat("x", 150_000) + "\nfalse | true",
			"#!/bin/bash -euo pipefail\nfalse | true",
		} {
			result, log := run(t, shell, batch.Command{Shell: start + "\necho went on"})
			if result.State() != batch.Failed || strings.Contains(log, "went on") {
				t.Errorf("%.60q: %+v with the log %q", start, result, log)
			}
		}
	})
}

func TestTheUsualSurprisesAreExplained(t *testing.T) {
	inEachShell(t, func(t *testing.T, shell Shell) {
		for text, want := range map[string]string{
			"yes | head -c 5":                       "set +o pipefail",
			"echo --lr=$learning_rate":              "the variable learning_rate is not set",
			"seq 100000; echo $1":                   "the variable 1 is not set",
			"echo 'a=$PS1' >activate; . ./activate": "`set +u`",
			"(trap '' PIPE; yes) | head -1":         "set +o pipefail",
			"exit 3":                                "",
			"exit 125":                              "",
			"#!/bin/sh\nexit 141":                   "",
		} {
			result, log := run(t, shell, batch.Command{Shell: text})
			if want == "" && (result.Message != "" || log != "") || !strings.Contains(result.Message, want) || result.State() != batch.Failed {
				t.Errorf("%q: %+v, want a message with %q", text, result, want)
			}
			if want != "" && !strings.HasSuffix(log, "\nsheaf: "+result.Message+"\n") {
				t.Errorf("%q: the log ends with %q", text, lastBytes([]byte(log)))
			}
		}
	})
}

func TestOnlyPipelinesCountAsPipes(t *testing.T) {
	for text, want := range map[string]bool{
		"a | b":                           true,
		"x=$(a |& b)":                     true,
		"f() { a | b; }":                  true,
		"a | (":                           true,
		strings.Repeat("(", 1<<20) + "|":  true,
		strings.Repeat("a || b\n", 1<<16): false,
		"a || b":                          false,
		"grep -E 'a|b' file # a | b":      false,
		"case $x in a|b) echo ;; esac":    false,
		"cat <<END\na | b\nEND\n: >| f":   false,
	} {
		if got := hasPipe(text); got != want {
			t.Errorf("%.60q: %t, want %t", text, got, want)
		}
	}
}
