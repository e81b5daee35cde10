package servertest

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

// runSession runs scripts from the docs in one shell, and returns the lines that they print. Only
// the environment differs from a reader's.
func runSession(t *testing.T, scripts ...string) (*sheaftest.Client, []string) {
	t.Helper()
	sheaftest.Require(t, "curl")
	env := sheaftest.NewEnv(t)
	server := env.Launch("sheaf", "serve").Await()
	t.Cleanup(server.Stop)
	env.Vars["SHEAF_LISTEN"] = strings.TrimPrefix(server.URL(), "http://")
	sheaftest.Must(t, os.CopyFS(filepath.Join(env.Home, "examples"), os.DirFS(filepath.Join(sheaftest.Root(t), "examples"))))
	return server.Admin(), strings.Split(strings.TrimSpace(env.Shell(strings.Join(scripts, ""))), "\n")
}

func wantLines(t *testing.T, lines []string, want ...[]string) {
	t.Helper()
	if len(lines) != len(want) {
		t.Fatalf("got %d replies, want %d:\n%s", len(lines), len(want), strings.Join(lines, "\n"))
	}
	for i, line := range lines {
		sheaftest.WantIn(t, line, want[i]...)
	}
}

func TestReadmeSession(t *testing.T) {
	t.Parallel()
	if got := strings.Join(sheaftest.CodeBlocks(t, "README.md", "Sheaf", 2), ""); got != "go run ./cmd/sheaf serve\ngo test ./...\n" {
		t.Errorf("the README opens with %q", got)
	}
	// The last command is meant to be refused.
	session := strings.TrimSpace(strings.Join(sheaftest.CodeBlocks(t, "README.md", "A first session", 2), ""))
	_, lines := runSession(t, session+" || test $? = 22")
	sheaftest.WantIn(t, strings.Join(lines[:len(lines)-3], "\n")+"\n", "6 jobs", "\n139719\n", "\ndone\n", "Batch 2: success (4 Success)")
	wantLines(t, lines[len(lines)-3:],
		[]string{`"id":3`, `"n_jobs":1`},
		[]string{`"id":3`, `"state":"success"`},
		[]string{`"status":400`, `/jobs/0/comand`, `/jobs/0/resources/memory`},
	)
}

func TestExamplesSession(t *testing.T) {
	t.Parallel()
	setUp, _, _ := strings.Cut(sheaftest.CodeBlocks(t, "README.md", "A first session", 2)[1], "\n\n")
	c, lines := runSession(t, setUp+"\n", sheaftest.CodeBlocks(t, "examples/README.md", "Examples", 1)[0])
	wantLines(t, lines, []string{`"n_jobs":21`}, []string{`"n_jobs":4`}, []string{`"n_jobs":4`})
	if b := c.Finish(2, batch.StateSuccess); b.Name != "survey" {
		t.Errorf("got %+v", b)
	}
}

func TestDocsGiveEveryMetric(t *testing.T) {
	t.Parallel()
	server := sheaftest.NewEnv(t).Launch("sheaf", "serve").Await()
	defer server.Stop()
	c := server.Admin()
	c.Finish(submit(t, c, "true"), batch.StateSuccess)
	sheaftest.Eventually(t, "the first plan", func() bool { return strings.Contains(c.Text("/metrics"), "sheaf_pool_workers_needed{") })
	names := func(pattern, text string) map[string]bool {
		found := map[string]bool{}
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found[match[1]] = true
		}
		return found
	}
	served := names(`# TYPE (sheaf_\w+)`, c.Text("/metrics"))
	if documented := names("`(sheaf_\\w+)`", sheaftest.Section(t, operating, "Logs and metrics")); !reflect.DeepEqual(served, documented) {
		t.Errorf("served %v, documented %v", served, documented)
	}
}

import (
	"regexp"
	"strings"
	"testing"

	"example.com/sheaf/batch/e2e/sheaftest"
)

// A block of text that directly follows a block of commands is part of what they print.
var tutorialStep = regexp.MustCompile("(?s)```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?")

func TestTutorialPrintsWhatItShows(t *testing.T) {
	t.Parallel()
	sheaftest.Heavy(t)
	sheaftest.Require(t, "bwa", "samtools", "bcftools")
	page := sheaftest.ProjectFile(t, "docs/tutorial.md")
	wantIn(t, sheaftest.ProjectFile(t, "examples/variants/pipeline.yaml"),
		sheaftest.CodeBlocks(t, "docs/tutorial.md", "The pipeline", 3)[2])

	script := "exec 2>&1\n"
	var shown []string
	for _, step := range tutorialStep.FindAllStringSubmatch(page, -1) {
		script += step[1]
		shown = append(shown, strings.FieldsFunc(step[2], func(r rune) bool { return r == '\n' })...)
	}
	if len(shown) == 0 {
		t.Fatal("the tutorial shows no output")
	}

	_, printed := runSession(t, script)
	rest := strings.Join(printed, "\n")
	for _, line := range shown {
		_, after, found := strings.Cut(rest, line)
		if !found {
			t.Fatalf("%q is missing, or out of order, in:\n%s", line, strings.Join(printed, "\n"))
		}
		rest = after
	}
}
