package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

func platformError(format string, args ...any) lifecycle.Result {
	return lifecycle.Result{Outcome: batch.OutcomeError, Message: fmt.Sprintf(format, args...)}
}

func lost(why string) lifecycle.Result {
	return lifecycle.Result{Outcome: batch.OutcomeLost, Message: why}
}

func timedOut(timeout time.Duration) lifecycle.Result {
	return lifecycle.Result{Outcome: batch.OutcomeTimedOut, Message: fmt.Sprintf("timed out after %s", timeout)}
}

// recordedStop returns the result that a leader wrote on the pod when it stopped it, or nil.
func recordedStop(pod *corev1.Pod) *lifecycle.Result {
	outcome, why := pod.Annotations[annotationStopped], pod.Annotations[annotationWhy]
	if outcome == "" {
		return nil
	}
	return &lifecycle.Result{Outcome: batch.Outcome(outcome), Message: why}
}

// endedInTime is true of a command that ended before its timeout. Its pod may still have been stopped
// for that timeout, if the node was late to report the end.
func endedInTime(pod *corev1.Pod, timeout time.Duration) bool {
	end := endOf(pod, jobContainer)
	return end != nil && pod.Status.Reason == "" && end.FinishedAt.Sub(end.StartedAt.Time) < timeout-clockStep
}

// limits are what the result of a pod depends on besides the pod.
type limits struct {
	timeout     time.Duration
	memoryBytes int64
}

// resultOf judges a pod that has ended, or been given up, and that Sheaf did not stop.
// One that only holds its scratch counts as ended.
func resultOf(pod *corev1.Pod, l limits) lifecycle.Result {
	if result, ok := disruptionOf(pod); ok && !holdsScratch(pod) {
		return result
	}
	if inputs := endOf(pod, inputsContainer); inputs != nil && failed(inputs) {
		return copyFailure(inputs, nil)
	}
	job := endOf(pod, jobContainer)
	if job == nil {
		return lost(cmp.Or(failedInjectedInit(pod), "the node lost track of the pod"))
	}
	return withOutputs(pod, commandResult(pod, job, l))
}

// disruptionOf is the result of a pod that was ended from outside. Its exit code says nothing: a
// command may well answer SIGTERM with 0.
func disruptionOf(pod *corev1.Pod) (lifecycle.Result, bool) {
	status := pod.Status
	target := conditionOf(pod, corev1.DisruptionTarget)
	isOverStorage := containsAny(status.Message,
		"Usage of EmptyDir volume", "local ephemeral storage limit", "ephemeral local storage usage exceeds")
	hasMadeUpEnd := func(c corev1.ContainerStatus) bool { return c.State.Terminated != nil && endOf(pod, c.Name) == nil }
	switch {
	case status.Reason == "Evicted" && isOverStorage:
		// It would do the same on any other node.
		detail := strings.TrimSpace(status.Message)
		return lifecycle.OverLimit("the job passed its storage limit; resources.storage asks for more: " + detail), true
	case status.Reason != "":
		return lost(strings.TrimSpace(fmt.Sprintf("the node ended the pod (%s): %s", status.Reason, status.Message))), true
	case target.Status == corev1.ConditionTrue && !endedBefore(pod, target.LastTransitionTime.Time):
		return lost(fmt.Sprintf("the pod was evicted (%s): %s", target.Reason, target.Message)), true
	case !hasFinishedWork(pod) || mayHaveEndedByDeletion(pod):
		return lost("the pod was deleted"), true
	case slices.ContainsFunc(ownContainers(pod), hasMadeUpEnd):
		return lost("the node lost track of the pod"), true
	}
	return lifecycle.Result{}, false
}

// mayHaveEndedByDeletion is true of a deleted pod, unless its node made its last report before it had
// heard of the deletion. A deletion raises the pod's generation, and from Kubernetes 1.34 on the node
// reports the generation that it has seen. The pod's times cannot tell: when the node has stopped the
// containers it deletes the pod again, and that moves DeletionTimestamp to after their end.
func mayHaveEndedByDeletion(pod *corev1.Pod) bool {
	seen := conditionOf(pod, corev1.ContainersReady).ObservedGeneration // Only the node writes this condition.
	isReportOlder := 0 < seen && seen < pod.Generation
	return pod.DeletionTimestamp != nil && !isReportOlder
}

// endedBefore reports whether all the pod's work was over before a time.
func endedBefore(pod *corev1.Pod, t time.Time) bool {
	containers := ownContainers(pod)
	for _, c := range containers {
		end := endOf(pod, c.Name)
		if end == nil || !end.FinishedAt.Time.Before(t) {
			return false
		}
		if c.Name == inputsContainer && failed(end) {
			break
		}
	}
	return len(containers) > 0
}
