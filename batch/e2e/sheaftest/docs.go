package sheaftest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// ProjectFile reads a file by its path from the repository's root.
func ProjectFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(t), name))
	Must(t, err)
	return string(text)
}

var (
	codeBlock   = regexp.MustCompile("(?s)```\\w+\n(.*?)```")
	nextHeading = regexp.MustCompile(`\n##+ `)
)

// Section returns the text between a heading of a Markdown file and the next.
func Section(t *testing.T, file, heading string) string {
	t.Helper()
	_, rest, found := strings.Cut(ProjectFile(t, file), "# "+heading+"\n")
	if !found {
		t.Fatalf("%s has no heading %q", file, heading)
	}
	return nextHeading.Split(rest, 2)[0]
}

// CodeBlocks returns a section's code blocks. There must be n, so that a new one is not left untested.
func CodeBlocks(t *testing.T, file, heading string, n int) (code []string) {
	t.Helper()
	for _, match := range codeBlock.FindAllStringSubmatch(Section(t, file, heading), -1) {
		code = append(code, match[1])
	}
	if len(code) != n {
		t.Fatalf("%s, %s: found %d code blocks, want %d", file, heading, len(code), n)
	}
	return code
}
