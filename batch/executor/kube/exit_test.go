package kube

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch/executor/kube/podfiles"
)

// A real node cannot be made to lose the runtime's news of a kill, or the pod supervisor's report.
func TestEndOfASupervisedJob(t *testing.T) {
	const cutOff = `"cut_off": "gzip was killed"`
	for _, c := range []struct{ name, end, want, signal string }{
		{"a success", `exitCode: 0, message: 'sheaf-report {"exit_code": 0}'`, "exited", podfiles.SignalCopy},
		{"a kill that only the supervisor saw", `exitCode: 137, message: 'sheaf-report {"exit_code": 0, "out_of_memory": true}'`,
			"out_of_memory", podfiles.SignalSalvage},
		{"a kill that only the runtime saw", `exitCode: 0, reason: OOMKilled, message: 'sheaf-report {"exit_code": 0}'`,
			"out_of_memory", podfiles.SignalSalvage},
		{"the whole cgroup was killed", `exitCode: 137, reason: Error, message: '{"exit_code": 0}'`, "out_of_memory", podfiles.SignalSalvage},
		{"the command's own 137", `exitCode: 137, message: 'sheaf-report {"exit_code": 137}'`, "exited", podfiles.SignalSalvage},
		{"a writer was cut off", `exitCode: 1, message: 'sheaf-report {` + cutOff + `}'`, "copy_failed gzip was killed", podfiles.SignalSalvage},
		{"the timeout passed", `exitCode: 137, message: 'sheaf-report {"exit_code": 137, "timed_out": true}'`, "timed_out", podfiles.SignalSalvage},
		{"and memory ran out too", `exitCode: 137, message: 'sheaf-report {"out_of_memory": true, ` + cutOff + `}'`,
			"out_of_memory", podfiles.SignalSalvage},
		{"a helper that needs libraries", `exitCode: 128, reason: StartError, message: 'exec: "/.sheaf/bin/sheaf": no such file'`,
			"error " + wrongHelperImage, podfiles.SignalSkip},
	} {
		pod := podFrom(t, `metadata: {annotations: {sheaf/supervised: "true"}}, `+
			"status: {phase: Failed, containerStatuses: ["+ended("job", c.end)+"]}")
		// The container outlasts the timeout, as one does that waits for a leftover process.
		result := resultOf(pod, limits{timeout: time.Second})
		if got := fmt.Sprint(result.Outcome, " ", result.Message); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
		if got := outputsSignal(pod, limits{}, true); got != c.signal {
			t.Errorf("%s: with always_copy_output the signal is %q, want %q", c.name, got, c.signal)
		}
	}
}

func TestImageDigest(t *testing.T) {
	digest := "sha256:" + strings.Repeat("ab", 32)
	for _, imageID := range []string{digest, "example.com/tool@" + digest, "docker-pullable://tool@" + digest} {
		pod := podFrom(t, `status: {containerStatuses: [{name: job, imageID: "`+imageID+`", state: {running: {}}}]}`)
		if got := imageDigestOf(pod); got != digest {
			t.Errorf("%s: got %q", imageID, got)
		}
	}
}
