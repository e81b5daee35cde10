package kube

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

// The second and third lines share a time, and the fourth is from before them.
const (
	stamped = "2026-01-01T00:00:01.000000001Z one\n" +
		"2026-01-01T00:00:01.000000005Z same\n" +
		"2026-01-01T00:00:01.000000005Z same\n" +
		"2026-01-01T00:00:01.000000003Z 2026-01-01T00:00:09Z \x00\r\n" +
		"2026-01-01T00:00:01.000000004Z \n" +
		"2026-01-01T00:00:02.000000000Z no line end"
	plain = "one\nsame\nsame\n2026-01-01T00:00:09Z \x00\r\n\nno line end"
)

func TestLogIsWholeWhereverItsStreamsBreak(t *testing.T) {
	broken := errors.New("broken")
	for first := range len(stamped) + 1 {
		for second := 0; second <= len(stamped); second += 7 {
			var got strings.Builder
			lines := logLines{to: &got}
			for _, cut := range []int{first, second} {
				if err := lines.copyFrom(io.MultiReader(strings.NewReader(stamped[:cut]), iotest.ErrReader(broken))); !errors.Is(err, broken) {
					t.Fatalf("a stream cut at %d gave %v", cut, err)
				}
			}
			if err := lines.copyFrom(iotest.OneByteReader(strings.NewReader(stamped))); err != nil || got.String() != plain {
				t.Fatalf("after cuts at %d and %d: got %q, %v", first, second, got.String(), err)
			}
			if want := strings.Count(plain, "\n"); lines.count != int64(want) {
				t.Fatalf("after cuts at %d and %d: counted %d lines, want %d", first, second, lines.count, want)
			}
		}
	}
}

func TestLogGoesOnAfterARotationAndLeavesOutTheKubeletsOwnWords(t *testing.T) {
	var got strings.Builder
	lines := logLines{to: &got}
	errs := []error{
		lines.copyFrom(strings.NewReader("2026-01-01T00:00:05Z old\n")),
		lines.copyFrom(strings.NewReader("unable to retrieve container logs for containerd://1")),
		lines.copyFrom(strings.NewReader("2026-01-01T00:00:06Z new\n")),
	}
	if got.String() != "old\nsheaf: lines may be missing here, because the node rotated the log\nnew\n" || errs[0] != nil || !errors.Is(errs[1], errNotALog) || errs[2] != nil {
		t.Errorf("got %q, %v", got.String(), errs)
	}
}
