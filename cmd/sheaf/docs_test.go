package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"example.com/sheaf/batch"
	"example.com/sheaf/cmd/sheaf/sheaftest"
)

// runSession runs scripts from the docs in one shell, and returns the lines that they print. Only
// the environment differs from a reader's.
func runSession(t *testing.T, scripts ...string) (*sheaftest.Client, []string) {
	t.Helper()
	sheaftest.Require(t, "curl")
	env := sheaftest.NewEnv(t)
	server := env.Serve()
	env.Vars["SHEAF_LISTEN"] = strings.TrimPrefix(server.URL(), "http://")
	must(t, os.CopyFS(filepath.Join(env.Home, "examples"), os.DirFS(filepath.Join(sheaftest.Root(t), "examples"))))
	submit(t, server.Admin(), "echo hello") // a reader will have tried the printed line
	return server.Admin(), strings.Split(strings.TrimSpace(env.Shell(strings.Join(scripts, ""))), "\n")
}

func wantLines(t *testing.T, lines []string, want ...[]string) {
	t.Helper()
	if len(lines) != len(want) {
		t.Fatalf("got %d replies, want %d:\n%s", len(lines), len(want), strings.Join(lines, "\n"))
	}
	for i, line := range lines {
		wantIn(t, line, want[i]...)
	}
}

func TestReadmeSession(t *testing.T) {
	t.Parallel()
	if got := blocks(t, "README.md", "Sheaf", 1)[0]; got != "go run ./cmd/sheaf serve\ngo test ./...\n" {
		t.Errorf("the README opens with %q", got)
	}
	_, lines := runSession(t, blocks(t, "README.md", "A first session", 1)...)
	wantLines(t, lines,
		[]string{`"dry_run":true`, `"n_jobs":6`},
		[]string{`"batch_id":2`, `"notify":"7"`},
		[]string{`"name":"count-digits"`, `"n_jobs":7`},
		[]string{`"name":"generate"`, `"state":"Ready"`},
		[]string{`"echo done"`, `"parent_ids":[5]`},
		[]string{`"status":400`, `/jobs/0/comand`, `/jobs/0/resources/memory`},
	)
}

func TestExamplesSession(t *testing.T) {
	t.Parallel()
	setUp, _, _ := strings.Cut(blocks(t, "README.md", "A first session", 1)[0], "\n\n")
	c, lines := runSession(t, setUp+"\n", blocks(t, "examples/README.md", "Examples", 1)[0])
	wantLines(t, lines, []string{`"n_jobs":21`}, []string{`"n_jobs":4`}, []string{`"n_jobs":4`})
	if b := sheaftest.Get[batch.Batch](c, "/batches/3"); b.Name != "survey" || b.Counts != (batch.Counts{Ready: 3, Pending: 1}) {
		t.Errorf("got %+v", b)
	}
}

func TestExamplesAreAcceptedAndTheirCommandsRun(t *testing.T) {
	t.Parallel()
	wantOutput := map[string]string{"hello.json": "hello from ", "pipeline.json": "\n1", "sweep.json": "\n3.1", "bunch.jsonl": "all three have ended"}
	examples := filepath.Join(sheaftest.Root(t), "examples")
	env := sheaftest.NewEnv(t)
	c := env.Serve("--config", filepath.Join(examples, "sheaf.yaml")).Admin()
	files, _ := filepath.Glob(filepath.Join(examples, "*.json*"))
	if len(files) != len(wantOutput) {
		t.Fatalf("got the examples %v, want those of %v", files, wantOutput)
	}
	for name, want := range wantOutput {
		body := projectFile(t, "examples/"+name)
		if strings.HasSuffix(name, ".jsonl") {
			body = `{"jobs": [` + strings.ReplaceAll(strings.TrimSpace(body), "\n", ",") + `]}`
		}
		created := sheaftest.Decode[batch.Created](t, c.Must(http.StatusCreated, "POST", "/batches", body))
		output, files := "\n", t.TempDir()
		for id := range created.NJobs { // parents have lower ids
			job := sheaftest.Get[batch.Job](c, "/batches/%d/jobs/%d", created.ID, id+1)
			if job.Granted.Image != "debian:13" {
				t.Errorf("%s: got the image %s, want the example config's", name, job.Granted.Image)
			}
			output += env.Shell(scriptFor(t, job.Spec, files))
		}
		wantIn(t, output, want)
		wantIn(t, projectFile(t, "examples/README.md"), "`"+name+"`")
	}
}

// scriptFor does what running a job would: its command, in a new folder, between its file copies.
func scriptFor(t *testing.T, text json.RawMessage, batchFolder string) string {
	var spec struct {
		Command any
		Env     map[string]string
		Inputs  []batch.FileCopy `json:"input_files"`
		Outputs []batch.FileCopy `json:"output_files"`
	}
	must(t, json.Unmarshal(text, &spec))
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "' " }
	copies := func(files []batch.FileCopy) (script string) {
		for _, file := range files {
			from, to := strings.Replace(file.From, "batch:/", batchFolder, 1), strings.Replace(file.To, "batch:/", batchFolder, 1)
			script += "mkdir -p " + quote(filepath.Dir(to)) + "\ncp -R " + quote(from) + quote(to) + "\n"
		}
		return script
	}
	command := "env "
	for name, value := range spec.Env {
		command += quote(name + "=" + value)
	}
	argv, isList := spec.Command.([]any)
	if !isList {
		argv = []any{"sh", "-c", spec.Command}
	}
	for _, word := range argv {
		command += quote(fmt.Sprint(word))
	}
	return "cd " + quote(t.TempDir()) + "\n" + copies(spec.Inputs) + command + "\n" + copies(spec.Outputs)
}

func TestDocsGiveEveryConfigKeyWithItsDefault(t *testing.T) {
	text := blocks(t, operating, "Config file", 1)[0]
	wantConfig(t, text, mustParse(t, ""))
	var wantKeys func(reflect.Type)
	wantKeys = func(kind reflect.Type) {
		if kind.Kind() == reflect.Slice {
			kind = kind.Elem()
		}
		if kind.Kind() == reflect.Struct {
			for field := range kind.Fields() {
				wantIn(t, text, field.Tag.Get("yaml")+":")
				wantKeys(field.Type)
			}
		}
	}
	wantKeys(reflect.TypeFor[configFile]())
}

func TestDocsGiveEveryCommandAndFlag(t *testing.T) {
	serveCommand().Flags().VisitAll(func(f *pflag.Flag) { wantIn(t, section(t, operating, "Flags"), "`--"+f.Name+"`") })
	for _, command := range adminCommand().Commands() {
		wantIn(t, section(t, operating, "Commands"), "`sheaf admin "+command.Use+"`")
	}
}

func TestDocsGiveEveryMetric(t *testing.T) {
	t.Parallel()
	c := sheaftest.NewEnv(t).Serve().Admin()
	submit(t, c, "true")
	names := func(pattern, text string) map[string]bool {
		found := map[string]bool{}
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found[match[1]] = true
		}
		return found
	}
	served := names(`# TYPE (sheaf_\w+)`, string(c.Must(http.StatusOK, "GET", "/metrics", "").Body))
	if documented := names("`(sheaf_\\w+)`", section(t, operating, "Logs and metrics")); !reflect.DeepEqual(served, documented) {
		t.Errorf("served %v, documented %v", served, documented)
	}
}
