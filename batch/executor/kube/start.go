package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

var (
	errNeverStarted = errors.New("the attempt was stopped before it had a pod")
	errExists       = errors.New("the pod exists")
	errNoDatabase   = errors.New("the database does not answer")
)

// start gives the attempt its pod, however long the cluster cannot.
func (r *run) start(ctx, held context.Context) error {
	var final error
	err := persist(held, func() error {
		refusal, err := r.createPod(ctx, held)
		final = refusal
		if refusal != nil {
			// Admission comes before the check of the name, so any refusal may hide a pod that exists.
			err = r.client.get(held, r.object, r.pod)
			if err == nil {
				final, r.waitingFor = nil, nil
			}
		}
		if passing(err) && time.Since(r.began) > blockedAfter && !r.aborted(held) {
			r.tellWaiting(r.withUnstoredPods("the pod cannot be created yet: " + briefly(err)))
		}
		return unlessGone(err)
	})
	return cmp.Or(err, final)
}

// createPod returns as refusal why it will not create the pod, and as err a fault that may pass.
func (r *run) createPod(ctx, held context.Context) (refusal, err error) {
	r.pod, r.read = &corev1.Pod{}, time.Now()
	var ports []port
	if r.Serving != nil {
		ports, r.addresses = choosePorts(r.Attempt), r.Serving.Previous.Addresses
	}
	if ctx.Err() != nil || r.aborted(held) {
		return errNeverStarted, nil
	}
	want, refusal := r.config.pod(r.Attempt, r.Files, ports)
	if refusal != nil {
		return refusal, nil
	}
	// A server that was cut off may not know yet that another has run the attempt and removed its pod.
	if running, err := r.isRunning(held); err != nil {
		return nil, err
	} else if !running {
		return errNeverStarted, nil
	}
	err = r.ensureService(held, ports)
	if err == nil {
		if r.view().pod(r.object) != nil {
			return errExists, nil // a full quota would refuse a second pod, and be waited for
		}
		err = r.client.create(held, r.object, want, r.pod)
	}
	if err == nil || passing(err) {
		return nil, err
	}
	return fmt.Errorf("the cluster refused the job: %w", err), nil
}

func (r *run) isRunning(ctx context.Context) (bool, error) {
	if ask := r.running.Load(); ask != nil {
		if running, err := (*ask)(ctx, r.AttemptID); err == nil {
			return running, nil
		}
	}
	return false, errNoDatabase
}

// briefly keeps the cluster's addresses from users, and keeps the text the same from try to try.
func briefly(err error) string {
	if status := statusOf(err); status != nil {
		return status.Message
	} else if errors.Is(err, errNoDatabase) {
		return err.Error()
	}
	return "the Kubernetes API server does not answer"
}
