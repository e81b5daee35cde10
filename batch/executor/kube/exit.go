package kube

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor/kube/podsupervisor"
	"example.com/sheaf/batch/rules/lifecycle"
)

const wrongHelperImage = "the pod cannot run Sheaf's own steps; kubernetes.helper_image must be " +
	"an image of the server's own version, linked statically as cmd/sheaf/Dockerfile does"

// commandResult judges the end of the job's container, for a pod that nothing stopped from outside.
func commandResult(pod *corev1.Pod, end *corev1.ContainerStateTerminated, l limits) lifecycle.Result {
	if end.Reason == "StartError" || end.Reason == "ContainerCannotRun" {
		return startFailure(pod, end.Message, l)
	}
	report := reportOf(pod, end)
	ranFor := end.FinishedAt.Sub(end.StartedAt.Time)
	ranTooLong := l.timeout > 0 && end.StartedAt.Unix() > 0 && ranFor > l.timeout+clockStep
	switch {
	case report.OutOfMemory:
		return lifecycle.OutOfMemory(l.memoryBytes)
	case report.TimedOut:
		return timedOut(l.timeout)
	case ranTooLong && !isSupervised(pod):
		return timedOut(l.timeout) // while no server was there to stop it
	case report.CutOff != "" && report.ExitCode == 0:
		return lifecycle.Result{Outcome: batch.OutcomeCopyFailed, ExitCode: &report.ExitCode, Message: report.CutOff}
	default:
		return exited(report.ExitCode, cmp.Or(report.CannotRun, report.CutOff))
	}
}

// reportOf joins what the runtime says of the job's container with what its pod supervisor said, if any.
func reportOf(pod *corev1.Pod, end *corev1.ContainerStateTerminated) podsupervisor.Report {
	report := podsupervisor.Report{ExitCode: int(end.ExitCode)}
	if isSupervised(pod) {
		written, ok := podsupervisor.ParseReport(end.Message)
		if ok {
			report = written
		} else {
			// No process of the container can kill its first one, but the kernel does, for memory.
			// Under cgroup v2 it kills them all together, and the runtime can miss the reason.
			report.OutOfMemory = end.ExitCode == podsupervisor.ExitKilled
		}
	}
	// The runtime gives this reason for a kill of any process, whatever the exit code.
	report.OutOfMemory = report.OutOfMemory || end.Reason == "OOMKilled"
	return report
}

// printedLines is how many lines the pod supervisor saw the job print, or 0 if that is not known.
func printedLines(pod *corev1.Pod) int64 {
	end := endOf(pod, jobContainer)
	if end == nil {
		return 0
	}
	return reportOf(pod, end).LogLines
}

func isSupervised(pod *corev1.Pod) bool { return pod.Annotations[annotationSupervised] != "" }

// startFailure reads the runtime's message about a container that it could not start.
func startFailure(pod *corev1.Pod, message string, l limits) lifecycle.Result {
	_, cause, isExec := strings.Cut(message, "exec: ")
	cause = strings.TrimSuffix(cause, ": unknown")
	switch {
	case containsAny(message, "OOM-killed", "memory limit too low", "unable to set memory limit"):
		return lifecycle.OutOfMemory(l.memoryBytes)
	case !isExec:
		return platformError("the container could not be started: %s", message)
	case isSupervised(pod):
		return platformError("%s (%s)", wrongHelperImage, cause)
	case containsAny(cause, "not found", "no such file"):
		return exited(podsupervisor.ExitNotFound, "cannot run "+cause)
	default:
		return exited(podsupervisor.ExitCannotRun, "cannot run "+cause)
	}
}

func exited(code int, message string) lifecycle.Result {
	return lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: &code, Message: message}
}
