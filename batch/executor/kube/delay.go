package kube

import (
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"example.com/sheaf/batch"
)

// delay is why a pod's containers have not all started.
type delay struct {
	detail string
	kind   delayKind
}

type delayKind int

const (
	// delayRoutine is what every pod goes through.
	delayRoutine delayKind = iota
	// delayBlocked may last for any time, as when the cluster is full.
	delayBlocked
	// delayRetrying is a fault that the kubelet tries again, and that may pass.
	delayRetrying
	// delayPermanent is a fault that waiting will not mend, such as an image that does not exist.
	delayPermanent
)

var (
	missingSecret = regexp.MustCompile(`secrets? ("[^"]+") not found`)
	refusedImage  = regexp.MustCompile(
		`(?i)not found|manifest unknown|access denied|unauthorized|forbidden|no match for platform`)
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
			return delay{noImage, delayPermanent}
		case "ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed":
			if refusedImage.MatchString(waiting.Message) {
				return delay{noImage, delayPermanent}
			}
			return delay{noImage, delayRetrying}
		case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
			return delay{"the container cannot be created: " + waiting.Message, delayRetrying}
		}
	}
	scheduled := conditionOf(pod, corev1.PodScheduled)
	secret := missingSecret.FindStringSubmatch(warning)
	switch {
	case commandBegan(pod):
		return delay{}
	case pod.Spec.NodeName == "" && scheduled.Message != "":
		return delay{"no node can take the pod: " + scheduled.Message, delayBlocked}
	case pod.Spec.NodeName == "":
		return delay{"the pod has not been given a node", delayRoutine}
	case stateOf(pod, inputsContainer).Running != nil:
		return delay{"copying the input files", delayRoutine}
	case secret != nil:
		detail := fmt.Sprintf("the secret %s does not exist in the namespace %s", secret[1], pod.Namespace)
		return delay{detail, delayPermanent}
	case warning != "":
		return delay{fmt.Sprintf("the pod cannot start on %s yet: %s", pod.Spec.NodeName, warning), delayBlocked}
	}
	return delay{fmt.Sprintf("the node %s is pulling the image or starting the pod", pod.Spec.NodeName), delayRoutine}
}
