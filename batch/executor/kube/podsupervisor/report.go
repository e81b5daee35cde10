package podsupervisor

import "example.com/sheaf/batch/executor/kube/termination"

// Report is how the command ended. It reaches the server as the container's termination message.
// Pods outlive an upgrade of the server, so fields may only be added.
type Report struct {
	ExitCode int `json:"exit_code"`
	// CannotRun says why the program could not be started, if it could not.
	CannotRun   string `json:"cannot_run,omitempty"`
	OutOfMemory bool   `json:"out_of_memory,omitempty"`
	TimedOut    bool   `json:"timed_out,omitempty"`
	// CutOff describes a leftover process that was killed at its work.
	CutOff string `json:"cut_off,omitempty"`
	// LogLines is how many line ends the job printed, or 0 if that is not known. Bytes could not be
	// compared with the node's log, since runtimes drop a carriage return before a line end.
	LogLines int64 `json:"log_lines,omitempty"`
}

// reportPrefix tells a report from what a job may have written to the same file.
const reportPrefix = "sheaf-report "

// Shorter implements termination.Report. It cuts the longer text, so that neither is lost.
func (r Report) Shorter() Report {
	if len(r.CannotRun) > len(r.CutOff) {
		r.CannotRun = termination.Halve(r.CannotRun)
	} else {
		r.CutOff = termination.Halve(r.CutOff)
	}
	return r
}

func (r Report) encode() []byte { return termination.Encode(reportPrefix, r) }

// ParseReport reads a termination message. ok is false if the pod supervisor did not write it.
func ParseReport(message string) (report Report, ok bool) {
	return termination.Parse[Report](reportPrefix, message)
}

// containerExitCode is 0 only for a success, so that a report that is lost cannot hide a failure.
func (r Report) containerExitCode() int {
	switch {
	case r.OutOfMemory:
		return ExitKilled
	case r.CutOff != "" && r.ExitCode == 0:
		return 1
	default:
		return r.ExitCode
	}
}
