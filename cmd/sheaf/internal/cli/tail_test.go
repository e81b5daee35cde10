package cli

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"example.com/sheaf/batch"
)

func TestATailShowsEachLineInItsLastState(t *testing.T) {
	long := strings.Repeat(".", tailLineEndBytes-3)
	for name, c := range map[string]struct{ log, want string }{
		"empty":            {"", ""},
		"CRLF":             {"a\r\n\r\nb\r\r\n\n\n", "a||b"},
		"redrawn":          {"10%\r50%\r100%\nend", "100%|end"},
		"ends in CR":       {"a\n10%\r20%\r", "a|20%"},
		"wiped":            {"50%\r   \rERROR\r\x1b[K\n", "ERROR"},
		"a large bar":      {"ERROR\n" + strings.Repeat("\r50%", 500_000) + "\r51%", "ERROR|51%"},
		"stacked bars":     {"ERROR\n" + strings.Repeat("\n\r50%\x1b[A", 10_000), "ERROR||50%"},
		"a large line":     {"a\nbad" + strings.Repeat(".", 100_000) + "end\n", "a|bad" + long + " … " + long + "end"},
		"many empty lines": {"ERROR" + strings.Repeat("\n", 100_000), "ERROR"},
		"many lines":       {strings.Repeat("x\n", 100_000) + "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n", "1|2|3|4|5|6|7|8|9|10"},
	} {
		lines, err := lastLines(func(size int64) (io.ReadCloser, error) {
			end := c.log[max(0, len(c.log)-int(size)):]
			return io.NopCloser(iotest.HalfReader(strings.NewReader(end))), nil
		})
		if got := strings.Join(lines, "|"); err != nil || got != c.want {
			t.Errorf("%s: got %.200q and %v", name, got, err)
		}
	}
}

func TestAPeakIsInTheUnitsOfItsLimit(t *testing.T) {
	peak := int64(64<<20 - 4096)
	for limit, want := range map[int64]string{64 << 20: "64Mi", 3_750_000_000: "67.1M"} {
		attempt := batch.Attempt{MemoryBytes: limit, Usage: batch.Usage{PeakMemoryBytes: &peak}}
		if got := describePeak(attempt); got != want {
			t.Errorf("under a limit of %d, got %s, want %s", limit, got, want)
		}
	}
}
