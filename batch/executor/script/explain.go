package script

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

const (
	exitBrokenPipe = 141
	// tailBytes leaves room for what a script's exit trap prints after the shell's own message.
	tailBytes = 2 << 10
)

const brokenPipeMessage = "a program wrote to a pipe whose reader had ended, as in `... | head`, " +
	"and scripts run with pipefail. " +
	"If that is intended, put `set +o pipefail` before it, or let the reader take everything, as `sed -n 1,10p` does"

const unsetMessage = "the variable %[1]s is not set, and scripts run with `set -u`. " +
	"Check its spelling, or write ${%[1]s:-} if it may be unset. " +
	"If it is used by a script that yours sources, such as conda's activate, put `set +u` before that"

// unsetVariable matches what bash, dash and BusyBox print under `set -u`.
var unsetVariable = regexp.MustCompile(
	`(?m): (?:line )?\d+: \$?([\w\[\]@*]{1,100}): (?:unbound variable|parameter not set)$`)

// Explainer passes an attempt's log on, and keeps enough of its end to explain the failures that
// come from the way scripts are run. Like the log, it is for one goroutine at a time.
type Explainer struct {
	log  io.Writer
	tail []byte
}

// NewExplainer returns an Explainer that writes to log.
func NewExplainer(log io.Writer) *Explainer {
	return &Explainer{log: log}
}

// Write passes p on to the log.
func (e *Explainer) Write(p []byte) (int, error) {
	e.tail = append(e.tail, lastBytes(p)...)
	if len(e.tail) > 2*tailBytes {
		e.tail = append(e.tail[:0], lastBytes(e.tail)...)
	}
	return e.log.Write(p)
}

func lastBytes(p []byte) []byte {
	return p[max(0, len(p)-tailBytes):]
}

// Explain returns the result of the attempt's command, with a message if there is one to give. The
// log then ends with that message too.
func (e *Explainer) Explain(command batch.Command, result lifecycle.Result) lifecycle.Result {
	_, namesInterpreter := interpreterLine(command.Shell)
	isStrict := len(command.Argv) == 0 && !namesInterpreter
	isUnexplained := result.Outcome == batch.OutcomeExited && result.Message == ""
	if !isStrict || !isUnexplained || result.ExitCode == nil || *result.ExitCode == 0 {
		return result
	}

	tail := lastBytes(e.tail)
	unset := unsetVariable.FindSubmatch(tail)
	switch {
	case *result.ExitCode == exitNoPipefail && bytes.Contains(tail, []byte(noPipefailMessage)):
		// The script was never started, and the log already says why.
		result.Outcome = batch.OutcomeError
		result.ExitCode = nil
		result.Message = noPipefailMessage
		return result
	case unset != nil:
		result.Message = fmt.Sprintf(unsetMessage, unset[1])
	case *result.ExitCode == exitBrokenPipe:
		result.Message = "exit code 141 means that " + brokenPipeMessage
	case bytes.Contains(tail, []byte("Broken pipe")) && strings.Contains(command.Shell, "head"):
		// Python, Java and others report a broken pipe themselves, and exit with a code of their own.
		result.Message = brokenPipeMessage
	default:
		return result
	}
	if len(tail) > 0 && tail[len(tail)-1] != '\n' {
		fmt.Fprintln(e.log)
	}
	fmt.Fprintln(e.log, "sheaf:", result.Message)
	return result
}
