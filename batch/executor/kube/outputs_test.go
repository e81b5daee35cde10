package kube

import (
	"fmt"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor/kube/podfiles"
)

func TestNoSuccessLacksItsOutputs(t *testing.T) {
	report := func(code int, fields string) string {
		return ended("outputs", fmt.Sprintf(`exitCode: %d, message: 'sheaf-outputs {%s}'`, code, fields))
	}
	silent := ended("outputs", "exitCode: 0")
	for _, c := range []struct {
		name, signal, outputs, want string
		published                   bool
	}{
		{"a whole copy", "copy", report(0, `"copied": true`), "exited", true},
		{"a copy that began before any signal", "", report(0, `"copied": true`), "exited", true},
		{"a lost report, or an older pod", "copy", silent, "exited", true},
		{"an eviction that was called off", "skip", report(0, ""), "lost", false},
		{"the same with no report", "skip", silent, "lost", false},
		{"a signal that another leader changed", "copy", report(0, ""), "lost", false},
		{"a copier that never ran", "copy", "{name: outputs, state: {waiting: {}}}", "lost", false},
		{"a store that failed", "copy", report(1, `"failure": "no room"`), "copy_failed no room", false},
		{"one of several is absent", "copy", report(1, `"copied": true, "failure": "no file"`), "copy_failed no file", true},
	} {
		pod := podFrom(t, `metadata: {annotations: {sheaf/outputs: "`+c.signal+`"}}, spec: {containers: [{name: job}, {name: outputs}]}, `+
			"status: {phase: Failed, containerStatuses: ["+ended("job", "exitCode: 0")+", "+c.outputs+"]}")
		result := resultOf(pod, limits{})
		if got := fmt.Sprint(result.Outcome, " ", result.Message); !strings.HasPrefix(got, c.want) || result.OutputsCopied != c.published {
			t.Errorf("%s: got %+v", c.name, result)
		}
		if got := outputsSignal(pod, limits{}, false); c.signal == podfiles.SignalSkip && got != c.signal {
			t.Errorf("%s: the signal changed to %q", c.name, got)
		}
	}
}

func TestACopyThatADeletionInterruptedIsLost(t *testing.T) {
	for seen, want := range map[int]batch.Outcome{2: batch.OutcomeLost, 1: batch.OutcomeCopyFailed} {
		report := `exitCode: 1, message: 'sheaf-outputs {"failure": "refused"}'`
		pod := podFrom(t, "spec: {containers: [{name: job}, {name: outputs}]}, "+
			deletedPod(seen, "phase: Failed, containerStatuses: ["+ended("job", "exitCode: 0")+", "+ended("outputs", report)+"]"))
		if result := resultOf(pod, limits{}); result.Outcome != want {
			t.Errorf("the node saw generation %d: got %+v, want %s", seen, result, want)
		}
	}
}

func TestHelperImageOfAnotherVersionIsNamed(t *testing.T) {
	refusal := `exitCode: 1, message: 'sheaf: unknown command "pod-prepare" for "sheaf"'`
	pod := podFrom(t, "status: {phase: Failed, initContainerStatuses: ["+ended("inputs", refusal)+"]}")
	if result := resultOf(pod, limits{}); result.Outcome != batch.OutcomeError || result.Message != wrongHelperImage {
		t.Errorf("got %+v", result)
	}
}

func TestAnyLeaderReadsTheResultOfAPodThatHoldsScratch(t *testing.T) {
	const marks = `name: p, namespace: ns, labels: {sheaf/unstored: "true"}, ` +
		`annotations: {sheaf/unstored-report: 'sheaf-outputs {"failure": "no room"}'}`
	const kept = "no room; its files stay in the pod p of the namespace ns"
	for _, c := range []struct{ metadata, job, want string }{
		{marks, "exitCode: 0", "copy_failed " + kept},
		{marks, "exitCode: 3", "exited " + kept},
		{marks + `, deletionTimestamp: "2026-01-01T00:00:00Z"`, "exitCode: 0", "lost the pod was deleted"},
	} {
		pod := podFrom(t, "metadata: {"+c.metadata+"}, spec: {containers: [{name: job}, {name: outputs}]}, "+
			"status: {phase: Running, containerStatuses: ["+ended("job", c.job)+", {name: outputs, state: {running: {}}}]}")
		result := resultOf(pod, limits{})
		if got := fmt.Sprint(result.Outcome, " ", result.Message); !strings.HasPrefix(got, c.want) || result.OutputsCopied {
			t.Errorf("got %+v, want %q", result, c.want)
		}
	}
}
