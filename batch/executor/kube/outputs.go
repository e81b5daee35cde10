package kube

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor/kube/podfiles"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/units"
)

// outputsSignal decides what becomes of the outputs, once the job's container has ended.
func outputsSignal(pod *corev1.Pod, l limits, copiesAfterFailure bool) string {
	if given := pod.Annotations[annotationOutputs]; given != "" {
		return given // the pod may have acted on it
	}
	end := endOf(pod, jobContainer)
	disrupted := pod.Status.Reason != "" || conditionOf(pod, corev1.DisruptionTarget).Status == corev1.ConditionTrue
	if end == nil || disrupted {
		return podfiles.SignalSkip
	}
	result := commandResult(pod, end, l)
	hasFailed := result.State() == batch.Failed || result.Outcome == batch.OutcomeTimedOut
	switch {
	case result.State() == batch.Success:
		return podfiles.SignalCopy
	case hasFailed && copiesAfterFailure:
		return podfiles.SignalSalvage
	default:
		return podfiles.SignalSkip
	}
}

// withOutputs returns an attempt's result, given that of its command. If the pod was to copy
// outputs, it is a success only if they have all been copied.
func withOutputs(pod *corev1.Pod, result lifecycle.Result) lifecycle.Result {
	if !copiesOutputs(pod) {
		return result
	}
	report := outputsReport(pod)
	end := endOf(pod, outputsContainer)
	succeeded := result.State() == batch.Success
	var failure lifecycle.Result
	switch {
	case report.Failure != "":
		failure = lifecycle.Result{Outcome: batch.OutcomeCopyFailed, ExitCode: result.ExitCode, Message: report.Failure}
	case end != nil && failed(end) && !report.Copied:
		failure = copyFailure(end, result.ExitCode)
	case succeeded && !report.Copied:
		// As when an eviction was announced, so that the copy was skipped, and then did not happen.
		return lost("the pod ended without copying the job's outputs")
	default:
		result.OutputsCopied = report.Copied
		return result
	}

	if succeeded {
		result = failure
	} else {
		result.Message = strings.TrimPrefix(result.Message+"; "+failure.Message, "; ")
	}
	result.OutputsCopied = report.Copied
	return result
}

// outputsReport is what the container that copies the outputs said, if it has ended or given up.
func outputsReport(pod *corev1.Pod) podfiles.Report {
	if holdsScratch(pod) {
		report, _ := podfiles.ParseReport(pod.Annotations[annotationUnstored]) // It was parsed before it was put there.
		report.Failure += "; " + howToFetch(pod)
		return report
	}
	end := endOf(pod, outputsContainer)
	if end == nil {
		return podfiles.Report{}
	}
	report, ok := podfiles.ParseReport(end.Message)
	if !ok {
		// A node may lose the message. The container exits with 0 only after a whole copy, or when told to skip it.
		report.Copied = !failed(end) && pod.Annotations[annotationOutputs] != podfiles.SignalSkip
	}
	return report
}

func failed(end *corev1.ContainerStateTerminated) bool {
	return end.ExitCode != 0 || end.Reason == "OOMKilled"
}

// copyFailure reads the end of the log of a container that copies files.
func copyFailure(end *corev1.ContainerStateTerminated, exitCode *int) lifecycle.Result {
	message := strings.TrimSpace(end.Message)
	_, cause, isOurs := strings.Cut("\n"+message, "\nsheaf: ")
	switch {
	case isOurs && strings.HasPrefix(cause, "unknown command"):
		return platformError("%s", wrongHelperImage)
	case isOurs && end.ExitCode == 1:
		return lifecycle.Result{Outcome: batch.OutcomeCopyFailed, ExitCode: exitCode, Message: cause}
	case end.Reason == "OOMKilled":
		return platformError("the container that copies the files passed its memory limit of %s; "+
			"if the files are very many, pack them into an archive or name fewer", units.FormatBytes(copierMemory))
	default:
		message = cmp.Or(message, "it printed nothing")
		return platformError("the container that copies the files failed (%s, exit code %d): %s",
			end.Reason, end.ExitCode, message)
	}
}
