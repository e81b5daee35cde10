package leftover

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/sheaf/batch"
)

// quietTime is how long leftover processes are watched before they count as having no work on the
// outputs. One that was forked just before the command ended has no file open yet, and a loop that
// appends to a file has it open only for moments.
const quietTime = 500 * time.Millisecond

// shells read a pipe only as the body of a process substitution, which is work on the command's data.
var shells = []string{"bash", "sh", "dash", "ksh", "zsh"}

// observation is what the leftover processes are doing, some time after the command ended.
// Processes are given by their names.
type observation struct {
	waited time.Duration
	// all is every process, and busy those that are running.
	all, busy []string
	// wasBusy is true if any process has been running lately.
	wasBusy bool
	// output is one that writer has open for writing or, with no writer, one that has changed lately.
	output, writer string
	// unnamedOutputs is true if all files count as outputs, since the job names none.
	unnamedOutputs bool
	// anyChanged is true if an output has changed at all since the command ended.
	anyChanged bool
	// reader reads from a pipe whose writers have all ended.
	reader string
}

// verdict says to wait and look again, or else to kill the processes: with a failure, a note or neither.
type verdict struct {
	wait          bool
	failure, note string
}

func decide(seen observation, grace time.Duration) verdict {
	mayBeAtWork := seen.output != "" || seen.reader != "" || seen.waited < quietTime
	writer, output, reader := batch.Quote(seen.writer), batch.Quote(seen.output), batch.Quote(seen.reader)
	const advice = "; if its work is needed, wait for it"
	switch {
	case mayBeAtWork && seen.waited < grace:
		return verdict{wait: true}
	case seen.writer != "" && seen.unnamedOutputs && !seen.anyChanged && !seen.wasBusy:
		// Most likely a server with its log open, as in `Xvfb >x.log &`, and nobody asked for that file.
		return verdict{note: writer + " was killed with " + output + " open" + advice}
	case seen.writer != "":
		return seen.cutOff("the process "+writer+" was still writing the output "+output, grace)
	case seen.output != "":
		return seen.cutOff("a process was still writing the output "+output, grace)
	case seen.reader != "" && (seen.wasBusy || slices.Contains(shells, seen.reader)):
		return seen.cutOff("the process "+reader+" was still working on what the command had piped to it", grace)
	case len(seen.busy) > 0:
		return verdict{note: "the command left " + listNames(seen.busy) + " running, which was killed" + advice}
	default:
		// An idle reader is a server that was given its script on a pipe, as in `python - <<END &`.
		return verdict{}
	}
}

// cutOff names every process, since the one that keeps a writer from ending may be another.
func (seen observation) cutOff(work string, grace time.Duration) verdict {
	return verdict{failure: fmt.Sprintf("%s %s after the command had ended, so what it left running was killed: %s. "+
		"End the script with `wait $pid` for each process whose work is needed, and `kill $pid` for each other",
		work, grace, listNames(seen.all))}
}

func listNames(names []string) string {
	const most = 10
	distinct := slices.Compact(slices.Sorted(slices.Values(names)))
	quoted := make([]string, min(len(distinct), most))
	for i := range quoted {
		quoted[i] = batch.Quote(distinct[i])
	}
	return strings.Join(quoted, ", ")
}
