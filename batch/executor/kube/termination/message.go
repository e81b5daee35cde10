// Package termination writes and reads the reports that containers leave as their termination messages.
package termination

import (
	"encoding/json"
	"strings"
)

// MaxBytes is where Kubernetes cuts the termination messages of a pod of three containers.
const MaxBytes = 4 << 10

// Report is a struct that JSON can always encode.
type Report[R any] interface {
	// Shorter returns a copy with less text. Repeated, it must arrive at one that fits in MaxBytes.
	Shorter() R
}

// Encode returns one line of at most MaxBytes, with no line end. The prefix tells it from any other text.
func Encode[R Report[R]](prefix string, report R) []byte {
	for {
		text, _ := json.Marshal(report) // Nothing in a Report can fail.
		if len(prefix)+len(text) <= MaxBytes {
			return append([]byte(prefix), text...)
		}
		report = report.Shorter()
	}
}

// Parse is the inverse of Encode. ok is false if the message is no report with this prefix.
func Parse[R any](prefix, message string) (report R, ok bool) {
	text, ok := strings.CutPrefix(message, prefix)
	if !ok {
		return report, false
	}
	err := json.Unmarshal([]byte(text), &report)
	return report, err == nil
}

// Halve returns the first half of a text, marked as cut, or "" if that would be no shorter.
func Halve(text string) string {
	half := text[:len(text)/2] + "..."
	if len(half) >= len(text) {
		return ""
	}
	return half
}
