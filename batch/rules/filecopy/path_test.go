package filecopy_test

import (
	"strings"
	"testing"

	"example.com/sheaf/batch/rules/filecopy"
)

func TestPathCheck(t *testing.T) {
	for _, c := range []struct {
		text          string
		local, remote bool
	}{
		{"a/b.txt", true, false}, {"/io", true, false}, {"/io/a", true, false}, {"a..b", true, false}, {strings.Repeat("a", 4096), true, false},
		{"gs://bucket/a", false, true}, {"gs://bucket", false, true}, {"batch://out/a", false, true},
		{"", false, false}, {"/iota", false, false}, {"/etc/passwd", false, false}, {"../a", false, false}, {"/io/../etc", false, false},
		{"a\nb", false, false}, {strings.Repeat("a", 4097), false, false}, {"s3://bucket/a", false, false}, {"gs://B/a", false, false},
		{"batch://", false, false}, {"batch:///a", false, false}, {"batch://../2/a", false, false},
	} {
		local, remote := filecopy.Path{}.Check(c.text), filecopy.Path{Remote: true}.Check(c.text)
		if (local == nil) != c.local || (remote == nil) != c.remote {
			t.Errorf("%.40q: as a local path %v; as a remote one %v", c.text, local, remote)
		}
	}
}

func TestPathExpand(t *testing.T) {
	values := map[string]string{"A": "1", "NESTED": "${A}", "HUGE": strings.Repeat("x", 1<<20)}
	for _, c := range []struct{ text, want, refusal string }{
		{"${A}/$A/${A}", "1/$A/1", ""},
		{"${NESTED}", "${A}", ""},
		// A short request must not make the server copy a long value once for each path.
		{"${HUGE}${HUGE}", strings.Repeat("x", 4097), ""},
		{"${B}", "", `"B"`},
		{"${A", "", `no "}"`},
	} {
		got, err := filecopy.Path{Text: &c.text}.Expand(func(name string) (string, bool) { v, ok := values[name]; return v, ok })
		if got != c.want || (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%q is %.40q (%d bytes), %v", c.text, got, len(got), err)
		}
	}
}
