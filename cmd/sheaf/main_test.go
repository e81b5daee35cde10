package main

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/cmd/sheaf/sheaftest"
)

func TestMain(m *testing.M) { sheaftest.Main(m) }

// submit makes a batch of one job with this command.
func submit(t *testing.T, c *sheaftest.Client, command string) int64 {
	t.Helper()
	return sheaftest.Decode[batch.Created](t, c.Must(http.StatusCreated, "POST", "/batches", `{"jobs": [{"command":"`+command+`"}]}`)).ID
}

// wantSubmitted reads back what submit sent, which takes both the database and the store.
func wantSubmitted(t *testing.T, c *sheaftest.Client, id int64, command string) {
	t.Helper()
	if got, want := string(sheaftest.Get[batch.Job](c, "/batches/%d/jobs/1", id).Spec), `{"command":"`+command+`"}`; got != want {
		t.Errorf("batch %d: got the spec %s, want %s", id, got, want)
	}
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func wantFailure(t *testing.T, result sheaftest.Result, parts ...string) {
	t.Helper()
	if result.Code != 1 {
		t.Errorf("exited with %d, want 1:\n%s", result.Code, result.Output())
	}
	wantIn(t, result.Output(), parts...)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// projectFile reads a file by its path from the repository's root.
func projectFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(sheaftest.Root(t), name))
	must(t, err)
	return string(text)
}

var (
	codeBlock   = regexp.MustCompile("(?s)```\\w+\n(.*?)```")
	nextHeading = regexp.MustCompile(`\n##+ `)
)

// section returns the text between a heading of a Markdown file and the next.
func section(t *testing.T, file, heading string) string {
	t.Helper()
	_, rest, found := strings.Cut(projectFile(t, file), "# "+heading+"\n")
	if !found {
		t.Fatalf("%s has no heading %q", file, heading)
	}
	return nextHeading.Split(rest, 2)[0]
}

// blocks returns a section's code blocks. There must be n, so that a new one is not left untested.
func blocks(t *testing.T, file, heading string, n int) (code []string) {
	t.Helper()
	for _, match := range codeBlock.FindAllStringSubmatch(section(t, file, heading), -1) {
		code = append(code, match[1])
	}
	if len(code) != n {
		t.Fatalf("%s, %s: found %d code blocks, want %d", file, heading, len(code), n)
	}
	return code
}

const operating = "docs/operating.md"
