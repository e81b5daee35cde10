package glob

import (
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for _, test := range []struct {
		pattern, base     string
		selected, others  []string
		foldersToLookInto []string
	}{
		{pattern: "*.vcf", selected: []string{"a.vcf", "a b.vcf", "dir.vcf/.x"}, others: []string{"a.vcf.gz", ".a.vcf", "dir", "dir/a.vcf"}},
		{pattern: "gs://b/run/s?/[!x]*", base: "gs://b/run/", selected: []string{"s1/a"}, others: []string{"s1/x", "s10"}, foldersToLookInto: []string{"s1"}},
		{pattern: "batch://**/*.txt", base: "batch://", selected: []string{"a.txt", "x/y/a.txt"}, others: []string{".git/a.txt"}, foldersToLookInto: []string{"x/y"}},
		{pattern: "out/**", base: "out/", selected: []string{"a", "a/b"}, others: []string{".a"}},
		{pattern: ".*/", selected: []string{".a/b"}, others: []string{"a"}, foldersToLookInto: []string{".a"}},
		{pattern: Escape(`a[1]\`) + "/" + Escape("b*[!") + "_?", base: `a[1]\/`, selected: []string{"b*[!_1"}, others: []string{"bx[!_1"}},
		{pattern: strings.Repeat("**/", 500) + "x", foldersToLookInto: []string{strings.Repeat("a/", 500) + "y"}},
	} {
		p, err := Parse(test.pattern)
		if err != nil || p.Base != test.base {
			t.Fatalf("%.40q: the base is %q (%v), want %q", test.pattern, p.Base, err, test.base)
		}
		want := func(names []string, wantSelected, wantMayHold bool) {
			for _, name := range names {
				if selected, mayHold := p.Match(name); selected != wantSelected || mayHold != wantMayHold {
					t.Errorf("%.40q on %.40q: selected is %t and mayHold is %t", test.pattern, name, selected, mayHold)
				}
			}
		}
		want(test.selected, true, true)
		want(test.others, false, false)
		want(test.foldersToLookInto, false, true)
	}
}

func TestWhatIsNoPattern(t *testing.T) {
	for _, text := range []string{"plain", Escape("a*b?[c]"), "a[", "*/[]"} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%q was taken for a pattern", text)
		}
	}
}
