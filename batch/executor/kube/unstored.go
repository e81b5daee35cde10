package kube

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/sheaf/batch/executor/kube/podfiles"
	"example.com/sheaf/batch/executor/kube/podsupervisor"
)

// When a job's files cannot be stored, the container that copies them says so in its log and stays
// running, which keeps scratch. The leader copies that report onto the pod and ends the attempt. Once
// the result is recorded the pod is set aside instead of deleted, and only the operator removes it.

const (
	// The copier's log is read after pauses that double. Most pods have ended before the first is over.
	firstCopierPause   = 3 * time.Second
	longestCopierPause = 30 * time.Second
	// copierLogTimeout is short because the attempt reacts to nothing else during the request.
	copierLogTimeout = 5 * time.Second
)

func isUnstored(pod *corev1.Pod) bool { return pod.Labels[labelUnstored] != "" }

// holdsScratch is true of a pod whose attempt is over, and which runs on only to keep its files.
func holdsScratch(pod *corev1.Pod) bool {
	isEnding := hasEnded(pod) || pod.DeletionTimestamp != nil || pod.Status.Reason != ""
	return isUnstored(pod) && !isEnding && stateOf(pod, outputsContainer).Running != nil
}

// howToFetch runs the pod supervisor's binary, whose path does not depend on the helper image.
func howToFetch(pod *corev1.Pod) string {
	const text = "its files stay in the pod %[1]s of the namespace %[2]s, which holds the job's room in the cluster " +
		"until it is deleted; fetch them with: kubectl -n %[2]s exec %[1]s -c %[3]s -- %[4]s %[5]s %[6]s > %[1]s.tar"
	return fmt.Sprintf(text, pod.Name, pod.Namespace, outputsContainer,
		podsupervisor.Path, podfiles.OutputsCommand, podfiles.ArchiveFlag)
}

// checkCopier marks the pod if its copier has given up. It reads the log only when that is due.
func (r *run) checkCopier(apiCtx context.Context, now time.Time) error {
	if r.copierPauses == nil {
		r.copierPauses = doubling(firstCopierPause, longestCopierPause)
		r.nextCopierCheck = now.Add(r.copierPauses.NextBackOff())
	}
	if !r.isDue(r.nextCopierCheck, now) {
		return nil
	}
	r.nextCopierCheck = now.Add(r.copierPauses.NextBackOff())
	r.wakeBy(r.nextCopierCheck)

	request := r.podRef.target(r.client.Get()).SubResource("log").
		Param("container", outputsContainer).Param("tailLines", "20")
	log, err := request.Timeout(copierLogTimeout).DoRaw(apiCtx)
	if err != nil {
		r.log.Warn("cannot read how the copy of a job's files is going", "pod", r.podRef.name, "error", err)
		return nil // until the next check
	}
	report := podfiles.UnstoredReport(string(log))
	if report == "" {
		return nil
	}
	marks := fields{"labels": fields{labelUnstored: "true"}, "annotations": fields{annotationUnstored: report}}
	stale, err := r.patchPod(apiCtx, fields{"metadata": marks})
	if err != nil {
		return fmt.Errorf("the job's files could not be stored, and its pod could not be kept either: %w", err)
	}
	// After a conflict the pod has no mark yet, and the next check tries again.
	r.markedUnstored = !stale
	return nil
}

// setAside cuts a pod's tie to its attempt. Without labelAttempt, no sweep looks at it again.
func (e *Executor) setAside(ctx context.Context, pod objectRef) error {
	untie := fields{"metadata": fields{"labels": fields{labelAttempt: nil}}}
	err := e.client.patch(ctx, pod, types.MergePatchType, untie)
	if err != nil {
		return ignoreNotFound(err)
	}
	e.log.Warn("a job's files could not be stored, and stay in its pod, which holds its room until it is deleted",
		"namespace", pod.namespace, "pod", pod.name)
	return nil
}

// withUnstoredPods adds to the reason why a pod finds no room, because the pools do not count the room
// that these pods hold.
func (r *run) withUnstoredPods(reason string) string {
	count := r.cluster().countUnstored()
	if count == 0 {
		return reason
	}
	return fmt.Sprintf("%s (pods with the label %s hold room until they are deleted: %d now)",
		reason, labelUnstored, count)
}
