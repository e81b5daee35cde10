package leftover

import (
	"strings"
	"testing"
	"time"
)

func TestDecide(t *testing.T) {
	const early, quiet, grace = time.Millisecond, time.Second, 10 * time.Second
	for name, test := range map[string]struct {
		seen observation
		// failure and note are parts of those texts.
		want verdict
	}{
		"one that has just started": {observation{waited: early}, verdict{wait: true}},
		"an idle server":            {observation{waited: quiet}, verdict{}},
		"a busy server":             {observation{waited: quiet, busy: []string{"java"}, wasBusy: true}, verdict{note: `"java"`}},
		"a writer":                  {observation{waited: quiet, writer: "gzip", output: "o"}, verdict{wait: true}},
		"a writer, too late":        {observation{waited: grace, writer: "tee", output: "o", all: []string{"tee", "Xvfb"}}, verdict{failure: `"Xvfb", "tee"`}},
		"an idle server's log":      {observation{waited: grace, writer: "Xvfb", output: "log", unnamedOutputs: true}, verdict{note: `"log"`}},
		"a file that still grows":   {observation{waited: grace, writer: "gzip", output: "o", unnamedOutputs: true, anyChanged: true}, verdict{failure: `"o"`}},
		"an appender":               {observation{waited: quiet, output: "o"}, verdict{wait: true}},
		"an appender, too late":     {observation{waited: grace, output: "o"}, verdict{failure: `writing the output "o"`}},
		"a reader":                  {observation{waited: quiet, reader: "sort"}, verdict{wait: true}},
		"a busy reader, too late":   {observation{waited: grace, reader: "sort", wasBusy: true}, verdict{failure: "piped"}},
		"a subshell, too late":      {observation{waited: grace, reader: "bash"}, verdict{failure: "piped"}},
		"a server fed by a pipe":    {observation{waited: grace, reader: "python3"}, verdict{}},
	} {
		got := decide(test.seen, grace)
		has := func(text, part string) bool { return strings.Contains(text, part) && (text == "") == (part == "") }
		if got.wait != test.want.wait || !has(got.failure, test.want.failure) || !has(got.note, test.want.note) {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}
