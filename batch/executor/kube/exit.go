package kube

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor/kube/podfiles"
	"example.com/sheaf/batch/executor/kube/supervisor"
)

const noSupervisor = "the job's container could not start Sheaf's supervisor; kubernetes.helper_image must be " +
	"an image of the server's own version, linked statically as cmd/sheaf/Dockerfile does"

// commandResult judges the end of the job's container, for a pod that nothing stopped from outside.
func commandResult(pod *corev1.Pod, end *corev1.ContainerStateTerminated, l limits) batch.Result {
	if end.Reason == "StartError" || end.Reason == "ContainerCannotRun" {
		return startFailure(pod, end.Message, l)
	}
	report := reportOf(pod, end)
	switch {
	case report.OutOfMemory:
		return batch.OutOfMemory(l.memoryBytes)
	case l.timeout > 0 && end.StartedAt.Unix() > 0 && end.FinishedAt.Sub(end.StartedAt.Time) > l.timeout+clockStep:
		return timedOut(l.timeout) // while no server was there to stop it
	case report.CutOff != "":
		return batch.Result{Outcome: batch.OutcomeCopyFailed, ExitCode: &report.ExitCode, Message: report.CutOff}
	default:
		return exited(report.ExitCode, report.CannotRun)
	}
}

// reportOf joins what the runtime says of the job's container with what its supervisor said, if any.
func reportOf(pod *corev1.Pod, end *corev1.ContainerStateTerminated) supervisor.Report {
	report := supervisor.Report{ExitCode: int(end.ExitCode)}
	if isSupervised(pod) {
		written, ok := supervisor.ParseReport(end.Message)
		if ok {
			report = written
		} else {
			// No process of the container can kill its first one, but the kernel does, for memory.
			// Under cgroup v2 it kills them all together, and the runtime can miss the reason.
			report.OutOfMemory = end.ExitCode == supervisor.ExitKilled
		}
	}
	// The runtime gives this reason for a kill of any process, whatever the exit code.
	report.OutOfMemory = report.OutOfMemory || end.Reason == "OOMKilled"
	return report
}

func isSupervised(pod *corev1.Pod) bool { return pod.Annotations[annotationSupervised] != "" }

// startFailure reads the runtime's message about a container that it could not start.
func startFailure(pod *corev1.Pod, message string, l limits) batch.Result {
	_, cause, isExec := strings.Cut(message, "exec: ")
	cause = strings.TrimSuffix(cause, ": unknown")
	switch {
	case containsAny(message, "OOM-killed", "memory limit too low", "unable to set memory limit"):
		return batch.OutOfMemory(l.memoryBytes)
	case !isExec:
		return platformError("the container could not be started: %s", message)
	case isSupervised(pod):
		return platformError("%s (%s)", noSupervisor, cause)
	case containsAny(cause, "not found", "no such file"):
		return exited(supervisor.ExitNotFound, "cannot run "+cause)
	default:
		return exited(supervisor.ExitCannotRun, "cannot run "+cause)
	}
}

func exited(code int, message string) batch.Result {
	return batch.Result{Outcome: batch.OutcomeExited, ExitCode: &code, Message: message}
}

// outputsSignal decides what becomes of the outputs, once the job's container has ended.
func outputsSignal(pod *corev1.Pod, l limits, alwaysCopy bool) string {
	end := endOf(pod, jobContainer)
	disrupted := pod.Status.Reason != "" || conditionOf(pod, corev1.DisruptionTarget).Status == corev1.ConditionTrue
	if end == nil || disrupted || reportOf(pod, end).CutOff != "" {
		return podfiles.SignalSkip
	}
	switch state := commandResult(pod, end, l).State(); {
	case state == batch.Success:
		return podfiles.SignalCopy
	case state == batch.Failed && alwaysCopy:
		return podfiles.SignalSalvage
	default:
		return podfiles.SignalSkip
	}
}
