package servertest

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
	sheaftest.SkipIfShort(t)
	sheaftest.Require(t, "bwa", "samtools", "bcftools")
	page := sheaftest.ProjectFile(t, "docs/tutorial.md")
	sheaftest.WantIn(t, sheaftest.ProjectFile(t, "examples/variants/pipeline.yaml"),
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
