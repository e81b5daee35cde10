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
	v := e.view()
	if !cache.WaitForCacheSync(ctx.Done(), v.synced) {
		return
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for id, objects := range v.owners() {
			if v.followed(objects[0]) {
				continue
			}
			if alive, err := running(ctx, id); err != nil {
				return // until the next round
			} else if !alive {
				e.Release(id)
			}
		}
	}, sweepInterval)
}

// Release implements executor.Durable. What the watches have yet to tell of is left to Lead.
func (e *Executor) Release(id lifecycle.AttemptID) {
	for _, o := range e.view().owned(id) {
		if _, busy := e.removing.LoadOrStore(o, true); busy {
			continue
		}
		go func() {
			defer e.removing.Delete(o)
			if err := persist(e.open, func() error { return e.remove(e.open, o) }); err != nil && e.open.Err() == nil {
				e.log.Warn("cannot remove what an attempt left in the cluster", "namespace", o.namespace, o.resource, o.name, "error", err)
			}
		}()
	}
}

// remove deletes an object, unless it is a pod with files that could not be stored. A pod's claim
// belongs to the pod, so Kubernetes deletes that too.
func (e *Executor) remove(ctx context.Context, o object) error {
	if o.resource == pods {
		release := fields{"metadata": fields{"$deleteFromPrimitiveList/finalizers": []string{finalizer}}}
		// The reply decides, because the watch may not have told of the pod's latest labels.
		pod := &corev1.Pod{}
		err := e.client.patchInto(ctx, o, types.StrategicMergePatchType, release, pod)
		if err != nil {
			return unlessGone(err)
		}
		if isUnstored(pod) {
			return e.setAside(ctx, o)
		}
	}
	return e.client.delete(ctx, o)
}
