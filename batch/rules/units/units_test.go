package units_test

import (
	"testing"

	"example.com/sheaf/batch/rules/units"
)

func TestFormatBytes(t *testing.T) {
	for bytes, want := range map[int64]string{
		0: "0B", 999: "999B", 1000: "1K", 1024: "1Ki", 3.75e9: "3.75G", 14.4e9: "14.4G", 60e9: "60G", 1 << 40: "1Ti", 1<<20 + 1: "1048577B",
	} {
		if got := units.FormatBytes(bytes); got != want {
			t.Errorf("FormatBytes(%d) = %q, want %q", bytes, got, want)
		}
	}
}
