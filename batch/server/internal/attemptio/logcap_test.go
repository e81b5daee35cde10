package attemptio

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"example.com/sheaf/batch/rules/units"
)

const testLogLimit = 2000

// numberedLines is text of a given size, in which a piece that is out of place shows.
func numberedLines(size int) string {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		fmt.Fprintln(&text, i)
	}
	return text.String()[:size]
}

// liveLog gives output to c in pieces, and returns what a reader sees before the attempt ends.
func liveLog(c *logCap, output string, pieceBytes int) string {
	var log strings.Builder
	for piece := range slices.Chunk([]byte(output), pieceBytes) {
		start, capped := c.take(piece)
		log.Write(start)
		if capped {
			log.WriteString(cappedNote)
		}
	}
	return log.String()
}

func wholeLog(output string, pieceBytes int) string {
	c := newLogCap(testLogLimit)
	return liveLog(c, output, pieceBytes) + string(c.rest())
}

func resumedLog(kept, output string, replayed bool) string {
	c := newLogCap(testLogLimit)
	c.resume(int64(len(kept)), []byte(kept), replayed)
	return kept + liveLog(c, output, 7) + string(c.rest())
}

func TestLogWithinItsLimitIsExact(t *testing.T) {
	for _, size := range []int{0, 1, 1300, 1301, testLogLimit - 1, testLogLimit} {
		output := numberedLines(size)
		if got := wholeLog(output, 7); got != output {
			t.Errorf("%d bytes of output gave a log of %d that differs", size, len(got))
		}
	}
}

func TestLogPastItsLimitAccountsForEveryByte(t *testing.T) {
	outputs := []string{numberedLines(testLogLimit + 1), numberedLines(50_000), strings.Repeat("\x80", 5000)}
	for shift := range utf8.UTFMax {
		padding := strings.Repeat("a", shift)
		outputs = append(outputs, padding+strings.Repeat("🧬", 1000)+padding)
	}
	for i, output := range outputs {
		for _, pieceBytes := range []int{1, 7, 700, 1 << 20} {
			log := wholeLog(output, pieceBytes)
			start, rest, _ := strings.Cut(log, cappedNote)
			note, end, _ := strings.Cut(rest, "\n")
			wantNote := fmt.Sprintf(leftOutNote, len(output)-len(start)-len(end), units.FormatBytes(testLogLimit))
			switch {
			case !strings.HasPrefix(output, start) || !strings.HasSuffix(output, end) || note+"\n" != wantNote:
				t.Errorf("output %d in pieces of %d: got %q, want its start, %q and its end", i, pieceBytes, log, wantNote)
			case len(log) > testLogLimit || len(start) < 1300 || len(end) < 490:
				t.Errorf("output %d in pieces of %d: kept %d and %d bytes, in %d", i, pieceBytes, len(start), len(end), len(log))
			case utf8.ValidString(output) && !utf8.ValidString(log):
				t.Errorf("output %d in pieces of %d: a character was cut", i, pieceBytes)
			}
		}
	}
}

func TestNotesFitTheirRoom(t *testing.T) {
	const largest = 1<<63 - 1
	longest := max(len(takeoverNote), len(fmt.Sprintf(leftOutNote, largest, units.FormatBytes(largest))))
	if size := len(cappedNote) + longest; size > logNoteBytes {
		t.Errorf("the notes take %d bytes, and have room for %d", size, logNoteBytes)
	}
}

func TestReplayGivesTheSameLogWhereverTheLeaderChanged(t *testing.T) {
	for _, size := range []int{1000, testLogLimit, 3000} {
		output := numberedLines(size)
		want := wholeLog(output, 7)
		for seen := range size + 1 {
			kept := liveLog(newLogCap(testLogLimit), output[:seen], 100)
			if got := resumedLog(kept, output, true); got != want {
				t.Fatalf("after %d of %d bytes: got %q, want %q", seen, size, got, want)
			}
		}
	}
}

func TestLogThatCannotBeReplayedStillGetsItsEnd(t *testing.T) {
	output := numberedLines(5000)
	end := output[len(output)-100:]
	for name, c := range map[string]struct {
		seen     int
		replayed bool
	}{
		"a rotated log":              {1000, true},
		"a rotated log, capped":      {3000, true},
		"a service's own, held back": {1500, false},
		"a service's own, capped":    {3000, false},
	} {
		kept := liveLog(newLogCap(testLogLimit), output[:c.seen], 100)
		if got := resumedLog(kept, end, c.replayed); got != kept+takeoverNote+end {
			t.Errorf("%s: the log goes on with %q, want a note and the end", name, got[len(kept):])
		}
	}
}

func TestLogWhoseStartWasStoredUnderAHigherLimitKeepsToThisOne(t *testing.T) {
	output := numberedLines(5000)
	kept := output[:1600]
	if got := resumedLog(kept, output[:testLogLimit], true); got != output[:testLogLimit] {
		t.Errorf("output that fits gave %q", got)
	}
	got := resumedLog(kept, output, true)
	if len(got) > testLogLimit || !strings.HasSuffix(got, "]\n"+output[4800:]) {
		t.Errorf("got %d bytes, which go on with %q", len(got), got[len(kept):])
	}
}
