package kube

import (
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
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
	end := stateOf(pod, container).Terminated
	if end == nil || end.Reason == "ContainerStatusUnknown" || end.Reason == "Unknown" {
		return nil
	}
	return end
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
	isRunning := pod.DeletionTimestamp == nil && stateOf(pod, jobContainer).Running != nil
	return isRunning && conditionOf(pod, corev1.PodReady).Status == corev1.ConditionTrue
}
