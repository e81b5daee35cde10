package kube

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"example.com/sheaf/batch/rules/lifecycle"
)

const sweepInterval = 15 * time.Second

// Lead implements executor.Durable. It reads only what the watches have brought.
func (e *Executor) Lead(ctx context.Context, running func(context.Context, lifecycle.AttemptID) (bool, error)) {
	e.running.Store(&running)
	cluster := e.cluster()
	if !cache.WaitForCacheSync(ctx.Done(), cluster.synced) {
		return
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for id, objects := range cluster.objectsByAttempt() {
			if cluster.hasSubscription(objects[0]) {
				continue
			}
			isRunning, err := running(ctx, id)
			if err != nil {
				return // The next sweep tries again.
			}
			if !isRunning {
				e.Release(id)
			}
		}
	}, sweepInterval)
}

// Release implements executor.Durable. What the watches have yet to tell of is left to Lead.
func (e *Executor) Release(id lifecycle.AttemptID) {
	for _, o := range e.cluster().objectsOf(id) {
		_, underWay := e.removing.LoadOrStore(o, true)
		if underWay {
			continue
		}
		go func() {
			defer e.removing.Delete(o)
			err := retryTransient(e.lifetime, func() error { return e.remove(e.lifetime, o) })
			if err != nil && e.lifetime.Err() == nil {
				e.log.Warn("cannot remove what an attempt left in the cluster",
					"namespace", o.namespace, o.resource, o.name, "error", err)
			}
		}()
	}
}

// remove deletes an object, unless it is a pod with files that could not be stored. A pod's claim
// belongs to the pod, so Kubernetes deletes that too.
func (e *Executor) remove(ctx context.Context, o objectRef) error {
	if o.resource == pods {
		release := fields{"metadata": fields{"$deleteFromPrimitiveList/finalizers": []string{finalizer}}}
		// The reply decides, because the watch may not have told of the pod's latest labels.
		pod := &corev1.Pod{}
		err := e.client.patchInto(ctx, o, types.StrategicMergePatchType, release, pod)
		if err != nil {
			return ignoreNotFound(err)
		}
		if isUnstored(pod) {
			return e.setAside(ctx, o)
		}
	}
	return e.client.delete(ctx, o)
}
