package main

import (
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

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

	r, err := run(t.Context(), options{
		sections: sections, rounds: 1, repeats: 3, scale: 0.003, workflows: workflows,
		databases: []string{onMySQL, onSQLite}, instantCores: 1000,
		// Durable tables are slow to create, and each section makes its own.
		mysqlFlags: dbtest.FastFlags,
	}, t.Output())
	if err != nil {
		t.Fatal(err)
	}
	r.print(t.Output())

	want := []string{
		"`bulk`, share of floor", "`append`, share of floor", "`append`, commit", "`single`, share of floor", "`single`, p99",
		"bytes a `bulk` job", "bytes a job of `fan.json`", "edges into an earlier update",
		"3,000 jobs, share of the rate at 300", "3,000 jobs, server's peak RSS",
		"status at", "first page at", "last page at", "filter by a common state at", "commit at", "cancel at",
		"`count`, time a job", "`count`, server's peak RSS", "`items`, time a job", "`items`, server's peak RSS", "filter by a rare state at",
		"listing, first page", "listing, last page", "listing by a common state", "listing by a rare state",
		"the batch page at", "the batch page just after a commit at",
		"embedded default", "`true` jobs on MySQL", "`true` jobs on SQLite",
		"300 jobs on MySQL, share", "300 jobs on MySQL, peak", "3,000 jobs on MySQL, share", "3,000 jobs on MySQL, peak",
		"300 jobs on SQLite, share", "300 jobs on SQLite, peak", "3,000 jobs on SQLite, share", "3,000 jobs on SQLite, peak",
		"on MySQL, time added a link", "on SQLite, time added a link",
	}
	if len(r.rows) != len(want) {
		t.Fatalf("got %d rows, want %d", len(r.rows), len(want))
	}
	for i, got := range r.rows {
		if !strings.Contains(got.work, want[i]) || len(got.numbers) == 0 || strings.Contains(got.String(), "%!") {
			t.Errorf("got %v, want a well-formed row about %q", got, want[i])
		}
		if strings.Contains(got.work, "time added") {
			got.numbers = got.numbers[1:] // a difference, which noise can make negative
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
