package filecopy_test

import (
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/filecopy"
)

func withV(value string) func(string) (string, bool) {
	return filecopy.ElementVariables(0, map[string]string{"v": value}, nil)
}

func TestOnlyWrittenWildcardsMakeAPattern(t *testing.T) {
	for _, c := range []struct{ written, value, from, pattern string }{
		{"reads/${v}", "a.fq", "reads/a.fq", ""},
		{"reads/${v}", "*", "reads/*", ""},
		{"reads/${v}", "a[1]?.fq", "reads/a[1]?.fq", ""},
		{"reads/${v}", `a\*`, `reads/a\*`, ""},
		{"reads/${v}", `a\\b]`, `reads/a\\b]`, ""},
		{`a\b\${v}`, "*", `a\b\*`, ""},
		{"${v}/*.fq", "a", "a/*.fq", "a/*.fq"},
		{"${v}/*.fq", "*", "*/*.fq", `\*/*.fq`},
		{"${v}*", `a\`, `a\*`, `a\\*`},
		{"*.vcf", "unused", "*.vcf", "*.vcf"},
	} {
		expanded, skipped, fault := filecopy.Expand(batch.FileCopy{From: c.written, To: "in"}, withV(c.value))
		got := filecopy.WithPattern(expanded)
		if skipped || fault != nil || got.From != c.from || got.Pattern != c.pattern {
			t.Errorf("%s with %q: got %+v, %t, %v; want %q and %q", c.written, c.value, got, skipped, fault, c.from, c.pattern)
		}
	}
}

func TestValueCannotChangeWhatAPathMeans(t *testing.T) {
	for _, c := range []struct {
		from, to, value, problem string
		skipsIfOptional          bool
	}{
		{"batch://reads/${v}", "in", "", "is empty", true},
		{"batch://reads/${v}.fq", "in", " \t\u00a0", "is empty", true},
		{"out", "batch://${v}/out", "", "is empty", true},
		{"batch://reads/${v}", "in", ".", "whole folder", true},
		{"batch://reads/${v}", "in/", "./", "whole folder", true},
		{"batch://reads/${v}", "in", "/", "whole folder", true},
		{"${v}", "batch://out", ".", "whole folder", true},
		{"${v}", "in.fq", "gs://bkt/reads/", "ends in a slash", true},
		{"out.txt", "batch://res/${v}", "a/", "ends in a slash", false},

		{"batch://reads/${v}/", "in", ".", "", false},
		{"batch://${v}/a.fq", "in", ".", "", false},
		{"batch://reads/a${v}", "in", ".", "", false},
		{"${v}", "in", "gs://bkt/run1/", "", false},
		{"batch://${v}a.fq", "in.fq", "run1/", "", false},
		{"out.txt", "${v}", "gs://bkt/res/", "", false},
		{"*.txt", "batch://res/${v}", "a/", "", false},
	} {
		for _, optional := range []bool{false, true} {
			_, skipped, fault := filecopy.Expand(batch.FileCopy{From: c.from, To: c.to, Optional: optional}, withV(c.value))
			wantSkip := optional && c.skipsIfOptional
			wantFault := c.problem != "" && !wantSkip
			if skipped != wantSkip || (fault != nil) != wantFault ||
				wantFault && (fault.Variable != "v" || !strings.Contains(fault.Problem, c.problem)) {
				t.Errorf("%+v, optional %t: got %t, %v", c, optional, skipped, fault)
			}
		}
	}
}

func TestLooksLikeFile(t *testing.T) {
	for text, want := range map[string]bool{
		"a.txt": true, "batch://d/a.fq.gz": true, "a.7z": true, "gs://bkt/a.h5": true,
		"out": false, "a.txt/": false, "a.d/out": false, "lr-0.01": false, "d/.cache": false, ".": false, "gs://example.com": false,
	} {
		if got := filecopy.LooksLikeFile(text); got != want {
			t.Errorf("%s: got %t", text, got)
		}
	}
}
