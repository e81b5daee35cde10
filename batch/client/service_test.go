package client_test

import (
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/e2e/sheaftest"
)

func (w *world) awaitInstances(batchID int64, n int) {
	w.t.Helper()
	sheaftest.Eventually(w.t, "the instances to be ready", func() bool {
		ready := 0
		for _, instance := range got(w.Rollout(w.t.Context(), batchID, 1))(w.t).Instances {
			if instance.State == batch.InstanceReady {
				ready++
			}
		}
		return ready == n
	})
}

func TestConcurrentCallersEachAddAnInstance(t *testing.T) {
	w := running(t)
	id := w.submit(client.NewJob("web").Shell("echo up; exec sleep 600").CPU("10m").Service(client.NewService().Instances(2).Keep()))
	w.awaitInstances(id, 2)
	concurrently(t, 20, func(int) error {
		_, err := w.Replace(t.Context(), id, 1, func(spec *batch.Spec) error {
			spec.Service.Instances = new(spec.Service.Count() + 1)
			spec.Service.Rollout = client.NewRollout().Queue(20).Watch(0).Supersede().Settings()
			return nil
		})
		return err
	})
	rollout := got(w.WaitRollout(t.Context(), id, 1, nil))(t)
	equal(t, "state", rollout.State, batch.RolledForward)
	equal(t, "version", rollout.Version, 21)
	w.awaitInstances(id, 22)
	sheaftest.Eventually(t, "the last instance's log", func() bool {
		return text(t, got(w.Log(t.Context(), id, 1, client.LogOptions{Instance: new(21)}))(t)) == "up\n"
	})
	w.server.Stop()
}
