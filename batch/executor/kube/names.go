package kube

import (
	"crypto/sha256"
	"fmt"
	"strconv"

	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
)

// These marks are how a server knows the objects of earlier servers, so they cannot change.
const (
	labelInstallation = "sheaf/installation"
	labelBatch        = "sheaf/batch"
	labelJob          = "sheaf/job"
	labelInstance     = "sheaf/instance"
	labelAttempt      = "sheaf/attempt"
	// labelName holds a digest of the job's name, which may be any text.
	labelName = "sheaf/name"
	// labelServes is on a Service, and holds the instance that it leads to.
	labelServes = "sheaf/serves"
	// labelDedicated is on nodes, as both a label and a taint.
	labelDedicated = "sheaf/dedicated"
	// labelUnstored is on a pod that is kept because its files could not be stored.
	labelUnstored = "sheaf/unstored"

	annotationName = "sheaf/job-name"
	annotationUser = "sheaf/user"
	// annotationStopped and annotationWhy are the outcome and message of a pod that Sheaf stopped.
	annotationStopped = "sheaf/stopped"
	annotationWhy     = "sheaf/stopped-because"
	// annotationOutputs tells the container for outputs whether to copy them.
	annotationOutputs = "sheaf/outputs"
	// annotationSignals counts the times that annotationOutputs was set. Nothing reads it.
	annotationSignals = "sheaf/outputs-signals"
	// annotationUnstored comes with labelUnstored, and holds the report of the container that copies the outputs.
	annotationUnstored = "sheaf/unstored-report"
	// annotationScript holds the text of a script that the kubelet writes to a file.
	annotationScript = "sheaf/script"
	// annotationSupervised is on a pod whose job container starts with the pod supervisor.
	annotationSupervised = "sheaf/supervised"

	// finalizer keeps a pod that someone deletes until its result is recorded. Without it a new
	// leader could not tell an attempt that has run from one that was never started.
	finalizer = "sheaf/result"
)

func digest(text string, bytes int) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:bytes])
}

func (c Config) jobPrefix(id lifecycle.AttemptID) string {
	return fmt.Sprintf("sheaf-%s-%d-%d", digest(c.Installation, 4), id.BatchID, id.JobID)
}

func (c Config) podName(id lifecycle.AttemptID) string {
	if id.Instance > 0 {
		return fmt.Sprintf("%s-i%d-%d", c.jobPrefix(id), id.Instance-1, id.Number)
	}
	return fmt.Sprintf("%s-%d", c.jobPrefix(id), id.Number)
}

func (c Config) serviceName(a executor.Attempt) string {
	return fmt.Sprintf("%s-i%d", c.podName(a.Serving.Job), a.Instance-1)
}

func (c Config) batchLabels(id lifecycle.AttemptID) map[string]string {
	return map[string]string{labelInstallation: c.Installation, labelBatch: strconv.FormatInt(id.BatchID, 10)}
}

// jobLabels are common to all attempts of a job, or to all runs of an instance.
func (c Config) jobLabels(id lifecycle.AttemptID) map[string]string {
	labels := c.batchLabels(id)
	labels[labelJob] = strconv.FormatInt(id.JobID, 10)
	if id.Instance > 0 {
		labels[labelInstance] = strconv.Itoa(id.Instance - 1)
	}
	return labels
}

func (c Config) attemptLabels(id lifecycle.AttemptID) map[string]string {
	labels := c.jobLabels(id)
	labels[labelAttempt] = strconv.Itoa(id.Number)
	return labels
}

// ownerOf is the inverse of attemptLabels.
func ownerOf(labels map[string]string) (id lifecycle.AttemptID, ok bool) {
	// A label that is missing, or is no number, makes ok false.
	ok = true
	number := func(label string) int64 {
		n, err := strconv.ParseInt(labels[label], 10, 64)
		ok = ok && err == nil
		return n
	}
	id = lifecycle.AttemptID{BatchID: number(labelBatch), JobID: number(labelJob), Number: int(number(labelAttempt))}
	if _, has := labels[labelInstance]; has {
		id.Instance = int(number(labelInstance)) + 1
	}
	return id, ok
}
