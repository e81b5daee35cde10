package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/db/dbtest"
)

func TestMain(m *testing.M) {
	becomeInstantServer()
	m.Run()
}

// It asserts no speed: it only keeps the benchmark in step with the server.
func TestEverySectionGivesItsRows(t *testing.T) {
	if testing.Short() || runtime.GOOS != "linux" {
		t.Skip("too heavy for -short, and peak memory is read from Linux's /proc")
	}
	dbtest.RequireMySQL(t)
	sheaftest.Require(t, "bwrap", "ldd")
	inputs, scratch := t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", scratch)
	t.Setenv("SHEAF_CONFIG", filepath.Join(inputs, "absent.yaml")) // would stop a server that inherited it
	body := `{"jobs": [{"name": "a", "command": "true", "array": {"count": 99}}, {"command": "true", "after": ["a"]}]}`
	if err := os.WriteFile(filepath.Join(inputs, "fan.json"), []byte(body), 0o600); err != nil {
		t.Fatal(err)
	}
	workflows, err := findWorkflows(inputs)
	if err != nil {
		t.Fatal(err)
	}

	rows, err := run(t.Context(), options{
		sections: sections, rounds: 1, repeats: 3, scale: 0.003, workflows: workflows, instantCores: 1000,
		python: filepath.Join(inputs, "absent"),
		// Durable tables are slow to create, and each section makes its own.
		mysqlFlags: dbtest.FastFlags,
	}, t.Output(), t.Output())
	if err != nil {
		t.Fatal(err)
	}

	want := []string{"accepting an array of 3,000, against `sbatch`"}
	for _, pipeline := range []string{"an array of 300,000", "arrays of 30,000 and a last job", "in three requests"} {
		for _, call := range []string{"accepting", "status", "first page", "last page", "filter by a common state",
			"filter by a state that no job has", "the dashboard's page", "cancelling until complete", "rerunning"} {
			want = append(want, pipeline+", against 200: "+call)
		}
	}
	want = append(want, "bytes for an element",
		"`tiny`, against HyperQueue", "`tiny`, against `xargs`", "`tiny` as an ordinary user", "`tiny` in a cached image",
		"`echo`, against HyperQueue", "`echo`, against `xargs`", "`echo` as an ordinary user", "`echo` in a cached image",
		"`chain`, against HyperQueue", "`chain`, against `xargs`", "files in the store after 60",
		"`single`, share of floor", "`single`, p99", "`bulk`, share of floor", "`append`, share of floor", "`append`, commit",
		"own size on MySQL", "own size on SQLite", "dispatching 300 jobs that each have their own size",
		"bytes a `bulk` job", "bytes a job of `fan.json`", "edges into an earlier update",
		"3,000 jobs, share of the rate at 300", "3,000 jobs, server's peak RSS",
		"status at", "first page at", "last page at", "filter by a common state at", "commit at", "cancel at",
		"`items`, share of", "`items`, server's peak RSS", "filter by a rare state at",
		"listing, first page", "listing, last page", "listing by a common state", "listing by a rare state",
		"the batch page at", "the batch page just after a commit at", "embedded default",
		"300 jobs on MySQL, share", "300 jobs on MySQL, peak", "300 jobs on SQLite, share", "300 jobs on SQLite, peak",
		"3,000 jobs on MySQL, share", "3,000 jobs on MySQL, peak", "3,000 jobs on SQLite, share", "3,000 jobs on SQLite, peak",
	)
	if len(rows) != len(want) {
		t.Fatalf("got %d rows, want %d", len(rows), len(want))
	}
	for i, got := range rows {
		maySkip := strings.Contains(got.work, "HyperQueue") || strings.Contains(got.work, "sbatch")
		if !strings.Contains(got.work, want[i]) || len(got.numbers) == 0 && !maySkip || strings.Contains(got.String(), "%!") {
			t.Errorf("got %v, want a well-formed row about %q", got, want[i])
		}
		for _, n := range got.numbers {
			if n <= 0 || math.IsNaN(n) || math.IsInf(n, 0) {
				t.Errorf("%s: %v is not finite and positive", got.work, n)
			}
		}
	}
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v (error: %v)", left, err)
	}
}

func TestARatioIsTheMedianOfTheRoundsWithTheirRange(t *testing.T) {
	got := ratioRow("work", "ms", []float64{10, 30, 200}, []float64{20, 10, 100}).atMost(1.5).String()
	if want := "| work | 2× (0.500 to 3; 30 ms against 20) | 1.5× or less | **not met** |"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSectionsAndTheirPartsArePicked(t *testing.T) {
	for list, want := range map[string]string{
		"tiny/user,bulk,tiny/admin": "tiny[user admin] bulk[] ",
		"echo/image,echo":           "echo[image admin user] ",
		"tiny/root":                 `the section tiny has no part "root"`,
		"bulk,":                     `there is no section ""`,
	} {
		picked, err := pickSections(list)
		got := ""
		for _, s := range picked {
			got += fmt.Sprintf("%s%v ", s.name, s.parts)
		}
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("-only %s: got %q, want %q", list, got, want)
		}
	}
}
