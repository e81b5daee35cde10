package kube

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// clockStep is the precision of the times in a pod's status.
const clockStep = time.Second

func allContainers(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func stateOf(pod *corev1.Pod, container string) corev1.ContainerState {
	for _, status := range allContainers(pod) {
		if status.Name == container {
			return status.State
		}
	}
	return corev1.ContainerState{}
}

// endOf is nil unless the container was seen to end. The kubelet makes up an end for one that it has lost.
func endOf(pod *corev1.Pod, container string) *corev1.ContainerStateTerminated {
	if end := stateOf(pod, container).Terminated; end != nil && end.Reason != "ContainerStatusUnknown" && end.Reason != "Unknown" {
		return end
	}
	return nil
}

func commandBegan(pod *corev1.Pod) bool {
	return stateOf(pod, jobContainer).Running != nil || endOf(pod, jobContainer) != nil
}

// imageDigestOf is "" unless the command began. Runtimes give REPOSITORY@DIGEST, or for an image
// that came from no registry, the digest of its configuration.
func imageDigestOf(pod *corev1.Pod) string {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == jobContainer && commandBegan(pod) {
			return trailingDigest.FindString(status.ImageID)
		}
	}
	return ""
}

var trailingDigest = regexp.MustCompile(`sha256:[0-9a-f]{64}$`)

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && stateOf(pod, jobContainer).Running != nil && conditionOf(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

func platformError(format string, args ...any) lifecycle.Result {
	return lifecycle.Result{Outcome: batch.OutcomeError, Message: fmt.Sprintf(format, args...)}
}

func lost(why string) lifecycle.Result {
	return lifecycle.Result{Outcome: batch.OutcomeLost, Message: why}
}

func timedOut(timeout time.Duration) lifecycle.Result {
	return lifecycle.Result{Outcome: batch.OutcomeTimedOut, Message: fmt.Sprintf("timed out after %s", timeout)}
}

// verdictOn is why some leader stopped the pod, if one did.
func verdictOn(pod *corev1.Pod) *lifecycle.Result {
	outcome, why := pod.Annotations[annotationStopped], pod.Annotations[annotationWhy]
	if outcome == "" || why == olderLeader {
		return nil
	}
	return &lifecycle.Result{Outcome: batch.Outcome(outcome), Message: why}
}

// endedInTime is true of a command that was stopped for its timeout only because its node was late with the news.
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
		return lost("the node lost track of the pod")
	}
	return withOutputs(pod, commandResult(pod, job, l))
}

// disruptionOf is the result of a pod that was ended from outside. Its exit code says nothing: a
// command may well answer SIGTERM with 0.
func disruptionOf(pod *corev1.Pod) (lifecycle.Result, bool) {
	status, target := pod.Status, conditionOf(pod, corev1.DisruptionTarget)
	switch {
	case status.Reason == "Evicted" && containsAny(status.Message, "Usage of EmptyDir volume", "local ephemeral storage limit", "ephemeral local storage usage exceeds"):
		// It would do the same on any other node.
		return platformError("the job wrote more than its resources.storage allows: %s", strings.TrimSpace(status.Message)), true
	case status.Reason != "":
		return lost(strings.TrimSpace(fmt.Sprintf("the node ended the pod (%s): %s", status.Reason, status.Message))), true
	case target.Status == corev1.ConditionTrue && !endedBefore(pod, target.LastTransitionTime.Time):
		return lost(fmt.Sprintf("the pod was evicted (%s): %s", target.Reason, target.Message)), true
	case pod.DeletionTimestamp != nil && !endedBefore(pod, deletionAsked(pod)):
		return lost("the pod was deleted"), true
	case !hasEnded(pod):
		return lost("the pod was deleted"), true
	case slices.ContainsFunc(status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Terminated != nil && endOf(pod, c.Name) == nil }):
		return lost("the node lost track of the pod"), true
	}
	return lifecycle.Result{}, false
}

func deletionAsked(pod *corev1.Pod) time.Time {
	grace := cmp.Or(pod.DeletionGracePeriodSeconds, new(int64))
	return pod.DeletionTimestamp.Add(-time.Duration(*grace) * time.Second)
}

// endedBefore reports whether all the pod's work was over before a time.
func endedBefore(pod *corev1.Pod, t time.Time) bool {
	containers := allContainers(pod)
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

// delay is why a pod's containers have not all started.
type delay struct {
	detail string
	kind   delayKind
}

type delayKind int

const (
	// routine is what every pod goes through.
	routine delayKind = iota
	// blocked may last for any time, as when the cluster is full.
	blocked
	// failing is a fault that the kubelet tries again, and that may pass.
	failing
	hopeless
)

var (
	missingSecret = regexp.MustCompile(`secrets? ("[^"]+") not found`)
	refusedImage  = regexp.MustCompile(`(?i)not found|manifest unknown|access denied|unauthorized|forbidden|no match for platform`)
)

// delayOf explains a pod that has not ended. warning is the latest event of that type about it.
func delayOf(pod *corev1.Pod, warning string) delay {
	for _, c := range allContainers(pod) {
		waiting := c.State.Waiting
		if waiting == nil {
			continue
		}
		noImage := fmt.Sprintf("cannot get the image %s: %s", batch.Quote(c.Image), waiting.Message)
		switch waiting.Reason {
		case "InvalidImageName", "ErrImageNeverPull":
			return delay{noImage, hopeless}
		case "ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed":
			if refusedImage.MatchString(waiting.Message) {
				return delay{noImage, hopeless}
			}
			return delay{noImage, failing}
		case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
			return delay{"the container cannot be created: " + waiting.Message, failing}
		}
	}
	scheduled := conditionOf(pod, corev1.PodScheduled)
	switch secret := missingSecret.FindStringSubmatch(warning); {
	case commandBegan(pod):
		return delay{}
	case pod.Spec.NodeName == "" && scheduled.Message != "":
		return delay{"no node can take the pod: " + scheduled.Message, blocked}
	case pod.Spec.NodeName == "":
		return delay{"the pod has not been given a node", routine}
	case stateOf(pod, inputsContainer).Running != nil:
		return delay{"copying the input files", routine}
	case secret != nil:
		return delay{fmt.Sprintf("the secret %s does not exist in the namespace %s", secret[1], pod.Namespace), hopeless}
	case warning != "":
		return delay{fmt.Sprintf("the pod cannot start on %s yet: %s", pod.Spec.NodeName, warning), blocked}
	}
	return delay{fmt.Sprintf("the node %s is pulling the image or starting the pod", pod.Spec.NodeName), routine}
}
