package podfiles

import (
	"encoding/json"
	"strings"
)

const (
	// reportPrefix tells a report from the end of a log, which Kubernetes gives when there is no message.
	reportPrefix = "sheaf-outputs "
	// maxMessageBytes is where Kubernetes cuts the termination messages of a pod of three containers.
	maxMessageBytes = 4 << 10
)

// Report is how the copy of the outputs went. It reaches the server as the container's termination
// message. Pods outlive an upgrade of the server, so fields may only be added.
type Report struct {
	// Copied and Notes are those of transfer.Report.
	Copied  bool     `json:"copied,omitempty"`
	Notes   []string `json:"notes,omitempty"`
	Failure string   `json:"failure,omitempty"`
}

// encode shortens the report's texts until it fits in a termination message.
func (r Report) encode() []byte {
	for {
		text, _ := json.Marshal(r) // nothing in a Report can fail
		if len(reportPrefix)+len(text) <= maxMessageBytes {
			return append([]byte(reportPrefix), text...)
		}
		switch {
		case len(r.Notes) > 1:
			r.Notes = r.Notes[:len(r.Notes)/2]
		case len(r.Notes) == 1 && len(r.Notes[0]) > len(r.Failure):
			r.Notes = []string{r.Notes[0][:len(r.Notes[0])/2] + "..."}
		default:
			r.Failure = r.Failure[:len(r.Failure)/2] + "..."
		}
	}
}

// ParseReport reads a termination message. ok is false if it is no report.
func ParseReport(message string) (report Report, ok bool) {
	text, ok := strings.CutPrefix(message, reportPrefix)
	if !ok {
		return Report{}, false
	}
	err := json.Unmarshal([]byte(text), &report)
	return report, err == nil
}
