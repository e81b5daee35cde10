//go:build unix

package runtest

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/rules/lifecycle"
)

// onSQLite is for a test of the server's flags, to which the database makes no difference.
func onSQLite(t *testing.T, test func(*testing.T, *sheaftest.Env)) {
	t.Parallel()
	onDatabase(t, "", test)
}

func asking(resources string) string {
	return `{"jobs": [{"command": "true", "resources": ` + resources + `}]}`
}

func refusal(c *sheaftest.Client, body string) string {
	return string(c.Must(http.StatusBadRequest, "POST", "/batches", body).Body)
}

func TestJobsTakeTurnsOnOneGPU(t *testing.T) {
	onSQLite(t, func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, "", "--gpus", "1").Admin()
		wait, open := sheaftest.NewGate(t)
		job := object{"command": `echo "device $CUDA_VISIBLE_DEVICES."; ` + wait, "resources": object{"gpu": 1}}
		id := submit(t, c, job, job, object{"command": "true"})
		awaitLog(t, c, id, 1, 1, "device 0.")
		sheaftest.Eventually(t, "the job with no GPU to pass", func() bool { return c.Job(id, 3).State == batch.Success })
		second := c.Job(id, 2)
		wantJob(t, second, batch.Ready)
		sheaftest.WantIn(t, second.WaitingFor.Detail, "1 GPU")
		open()
		c.Finish(id, batch.StateSuccess)
		sheaftest.WantIn(t, c.Log(id, 2), "device 0.")

		sheaftest.WantIn(t, refusal(c, asking(`{"gpu": 2}`)), "/jobs/0/resources/gpu", "--gpus")
		pair := `{"jobs": [{"name": "s", "command": "true", "resources": {"gpu": 1}, "service": {"instances": 2}}]}`
		sheaftest.WantIn(t, refusal(c, pair), "need 2 GPUs", "--gpus")
	})
}

func TestARolloutWaitsForItsGPU(t *testing.T) {
	onSQLite(t, func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, shortGrace, "--gpus", "1").Admin()
		wait, open := sheaftest.NewGate(t)
		const service = `{"name": "s", "command": "echo \"device ${CUDA_VISIBLE_DEVICES:-}.\"; exec sleep 600",
			"resources": {"gpu": %d}, "service": {"keep": true, "rollout": {"watch": "10ms"}}}`
		instance := func(id int64) batch.Instance {
			instances := sheaftest.Get[batch.Rollout](c, "/batches/%d/jobs/1/rollout", id).Instances
			if len(instances) == 0 {
				return batch.Instance{}
			}
			return instances[0]
		}
		holder := submit(t, c, object{"command": "echo started; " + wait, "resources": object{"gpu": 1}})
		awaitLog(t, c, holder, 1, 1, "started")
		id := c.Submit(`{"jobs": [` + fmt.Sprintf(service, 0) + `]}`)
		sheaftest.Eventually(t, "the service to be ready", func() bool { return instance(id).State == batch.InstanceReady })

		c.Must(http.StatusOK, "PUT", fmt.Sprintf("/batches/%d/jobs/1", id), fmt.Sprintf(service, 1))
		sheaftest.Eventually(t, "the instance to wait", func() bool { return instance(id).Message == "waits for room" })
		c.Finish(submit(t, c, object{"command": "true"}), batch.StateSuccess)
		if got := instance(id); got.Version != 1 {
			t.Fatalf("got %+v while another job has the GPU", got)
		}
		open()
		sheaftest.Eventually(t, "the new version to have the GPU", func() bool {
			return strings.Contains(c.Text("/batches/%d/jobs/1/log?instance=0", id), "device 0.")
		})
	})
}

func TestWithNoGPUAJobThatWantsOneNeverRuns(t *testing.T) {
	onSQLite(t, func(t *testing.T, env *sheaftest.Env) {
		const pools = "pools: [{name: standard}, {name: gpu, gpu: 1}]"
		accepting := serve(t, env, pools, "--executor", "none")
		id := accepting.Admin().Submit(asking(`{"gpu": 1}`))
		accepting.Stop()

		for _, config := range []string{pools, ""} {
			server := serve(t, env, config, "--gpus", "0")
			c := server.Admin()
			text := refusal(c, asking(`{"gpu": 1}`))
			sheaftest.WantIn(t, text, "/jobs/0/resources/gpu", "--gpus")
			if strings.Contains(text, "maximum in") {
				t.Errorf("the field is refused twice: %s", text)
			}
			c.Finish(id, batch.StateFailure)
			stored := c.Job(id, 1)
			wantJob(t, stored, batch.Errored, batch.OutcomeError)
			sheaftest.WantIn(t, stored.Attempts[0].Message, "--gpus")
			server.Stop()
		}
	})
}

func TestDefaultPoolsTakeAnyJobThatFitsTheMachine(t *testing.T) {
	onSQLite(t, func(t *testing.T, env *sheaftest.Env) {
		large := []string{"--cores", "64", "--memory", "512G", "--gpus", "2"}
		server := serve(t, env, "", large...)
		c := server.Admin()
		for resources, want := range map[string]batch.Shape{
			`{"cpu": 32}`:                     {Pool: "standard", CoresMcpu: 32_000, MemoryBytes: 120e9},
			`{"cpu": 64, "memory": "400G"}`:   {Pool: "highmem", CoresMcpu: 64_000, MemoryBytes: 400e9},
			`{"gpu": 2, "memory": "highmem"}`: {Pool: "highmem", CoresMcpu: 1000, MemoryBytes: 6.5e9, GPU: 2},
		} {
			id := c.Submit(asking(resources))
			c.Finish(id, batch.StateSuccess)
			want.Preemptible = true
			if got := c.Job(id, 1).Granted.Shape; got != want {
				t.Errorf("%s: got %+v, want %+v", resources, got, want)
			}
		}
		server.Stop()

		c = serve(t, env, "pools: [{name: standard}]", large...).Admin()
		sheaftest.WantIn(t, refusal(c, asking(`{"cpu": 32}`)), "is 16 cores")
	})
}

func TestAJobIsShownAndLimitedToTheMachinesMemory(t *testing.T) {
	onSQLite(t, func(t *testing.T, env *sheaftest.Env) {
		const machine = 128 << 20
		c := serve(t, env, "", "--memory", "128Mi").Admin()
		for _, resources := range []string{`{"memory": "2Gi"}`, `{}`} {
			dry := sheaftest.Decode[batch.DryRun](t, c.Must(http.StatusOK, "POST", "/batches?dry_run=true", asking(resources)))
			id := c.Submit(asking(resources))
			c.Finish(id, batch.StateSuccess)
			job := c.Job(id, 1)
			for _, got := range []int64{dry.Sizes[0].MemoryBytes, dry.Totals.MemoryBytes, job.Granted.MemoryBytes, job.Attempts[0].MemoryBytes} {
				if got != machine {
					t.Errorf("%s: got %+v and %+v, want 128Mi throughout", resources, dry, job)
				}
			}
			sheaftest.WantIn(t, fmt.Sprint(job.Notes), "memory 128Mi instead of")
		}

		skipIfCaveat(t, c, lifecycle.MemoryNotEnforced, "a memory cgroup that it can write")
		id := submit(t, c, object{
			"command":   "dd if=/dev/zero of=/dev/null bs=200M count=1",
			"resources": object{"memory": "2Gi"}, "retry": object{"memory_factor": 2},
		})
		c.Finish(id, batch.StateFailure)
		job := c.Job(id, 1)
		wantJob(t, job, batch.Failed, batch.OutcomeOutOfMemory)
		sheaftest.WantIn(t, string(job.Spec), `"memory":"2Gi"`)
	})
}
