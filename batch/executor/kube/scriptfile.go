package kube

import (
	"context"
	"fmt"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/sheaf/batch/executor/kube/podsupervisor"
)

// A script that must be a file is written by the kubelet, so the image needs no tool for it. Its
// text is an annotation of the pod or, if it is too long for that, a ConfigMap that the pod owns.
// Either goes with the pod.
const (
	scriptVolume = "script"
	scriptPath   = podsupervisor.OwnDir + "/script/command"

	// maxAnnotatedScriptBytes leaves room for others in the 256 KiB that all annotations may have.
	maxAnnotatedScriptBytes = 192 << 10
	// maxScriptBytes is all that a ConfigMap holds.
	maxScriptBytes = 1 << 20

	configMapRetryPause = 2 * time.Second
)

func needsConfigMap(text string) bool { return len(text) > maxAnnotatedScriptBytes }

func mountScript(pod *corev1.Pod, job *corev1.Container, text string) {
	volume := corev1.Volume{Name: scriptVolume}
	if needsConfigMap(text) {
		volume.ConfigMap = &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: pod.Name}}
	} else {
		pod.Annotations[annotationScript] = text
		volume.DownwardAPI = annotationAsFile(annotationScript, path.Base(scriptPath))
	}
	pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
	mount := corev1.VolumeMount{Name: scriptVolume, MountPath: path.Dir(scriptPath), ReadOnly: true}
	job.VolumeMounts = append(job.VolumeMounts, mount)
}

func annotationAsFile(annotation, file string) *corev1.DownwardAPIVolumeSource {
	field := &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + annotation + "']"}
	return &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{{Path: file, FieldRef: field}}}
}

// scriptConfigMap can be made only after its pod, whose UID it names. The kubelet waits for it.
func scriptConfigMap(pod *corev1.Pod, text string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name: pod.Name, Namespace: pod.Namespace, Labels: pod.Labels,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}},
		},
		Immutable:  new(true),
		BinaryData: map[string][]byte{path.Base(scriptPath): []byte(text)},
	}
}

// mayLackConfigMap is true while the pod may be waiting for its script. A new leader cannot tell
// whether the last one made the ConfigMap, so it tries once more.
func (r *run) mayLackConfigMap() bool {
	return needsConfigMap(r.Spec.Command.Shell) && !r.madeConfigMap && !commandBegan(r.pod)
}

// createConfigMap tries once, so that the loop still sees a cancel while the cluster cannot take it.
func (r *run) createConfigMap(apiCtx context.Context, now time.Time) error {
	want := scriptConfigMap(r.pod, launchOf(r.Spec).File)
	ref := objectRef{resource: configMaps, namespace: want.Namespace, name: want.Name}
	err := r.client.create(apiCtx, ref, want, &corev1.ConfigMap{})
	switch {
	case err == nil || apierrors.IsAlreadyExists(err):
		r.madeConfigMap = true
		r.wakeAt = now
	case lacksPermission(err):
		return r.stop(apiCtx, platformError("a script of more than %d KiB needs a ConfigMap, which the server "+
			"may not create in the namespace %s; the operator can apply examples/kubernetes/access.yaml again",
			maxAnnotatedScriptBytes>>10, want.Namespace))
	case isTransient(err):
		r.tellWaiting("the ConfigMap of the script cannot be created yet: " + messageForUsers(err))
		r.wakeBy(now.Add(configMapRetryPause))
	default:
		return r.stop(apiCtx, platformError("the cluster refused the ConfigMap of the script: %v", err))
	}
	return nil
}

// scriptFault says why no pod can be given a script, or is "".
func scriptFault(text string) string {
	if len(text) <= maxScriptBytes {
		return ""
	}
	return fmt.Sprintf("is a script of %d bytes, and Kubernetes can give a pod no more than %d; put it in an input file",
		len(text), maxScriptBytes)
}
