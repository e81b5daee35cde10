package driver_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
)

// In these tests the server that accepts and shows jobs has no executor, and learns of the machine from the driver.

func (h harness) wantEqual(what string, got, want any) {
	h.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		h.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (h harness) wantText(text, part string) {
	h.t.Helper()
	if !strings.Contains(text, part) {
		h.t.Errorf("want %q in %q", part, text)
	}
}

func TestAStoredJobGetsWhatTheMachineHas(t *testing.T) {
	each(t, func(h harness) {
		h.driverConfig.Pools[0].PricePerCoreHour = 1
		id := h.submit(`{"jobs": [{"command": "wait", "array": {"count": 2}, "resources": {"cpu": 8, "memory": "2Gi"}}]}`)
		h.cores, h.memory = 2, 128<<20
		h.drive()
		first := h.running(id, 1)
		h.wantEqual("what the executor is given", []any{first.Granted.CoresMcpu, first.Granted.MemoryBytes, first.Granted.Image}, []any{2000, 128 << 20, ""})
		wantLimited := func(jobID int64) {
			job := h.job(id, jobID)
			h.wantEqual("granted", []any{job.Granted.CoresMcpu, job.Granted.MemoryBytes}, []any{2000, 128 << 20})
			for _, a := range job.Attempts {
				h.wantEqual("an attempt", []any{a.CoresMcpu, a.MemoryBytes}, []any{2000, 128 << 20})
			}
			h.wantEqual("the image", job.Granted.Image, "")
			h.wantText(strings.Join(job.Notes, "\n"), "cpu 2 instead of 8, and memory 128Mi instead of 2Gi")
			h.wantText(string(job.Spec), `"memory":"2Gi"`)
		}
		wantLimited(1)
		wantLimited(2)
		h.wantText(h.job(id, 2).WaitingFor.Detail, "cpu 2 and memory 128Mi")
		first.end(exit(0))
		h.running(id, 2)

		// On a larger machine a job gets all that it asked for, and one that has ended still shows what it had.
		h.stopDriver()
		h.cores, h.memory = 8, 4<<30
		h.drive()
		h.wantEqual("the memory on a larger machine", h.running(id, 2).Granted.MemoryBytes, 2<<30)
		h.wantEqual("its notes", h.job(id, 2).Notes, "[]")
		wantLimited(1)
		ended := h.job(id, 1).Attempts[0]
		if hours := ended.EndedAt.Sub(ended.StartedAt).Hours(); ended.Cost > 2.001*hours {
			h.t.Errorf("2 cores for %g hours cost %g", hours, ended.Cost)
		}
	})
}

func TestMemoryGrowsNoFurtherThanTheMachine(t *testing.T) {
	each(t, func(h harness) {
		h.memory = 128 << 20
		h.drive()
		for memory, want := range map[string][]int64{"48Mi": {48, 96, 128}, "2Gi": {128}, "standard": {128}} {
			id := h.submit(`{"jobs": [{"command": "wait", "resources": {"memory": %q}, "retry": {"memory_factor": 2}}]}`, memory)
			for range want {
				h.running(id, 1).end(outOfMemory)
			}
			h.awaitCounts(id, batch.Counts{Failed: 1})
			var got []int64
			for _, a := range h.job(id, 1).Attempts {
				got = append(got, a.MemoryBytes>>20)
			}
			h.wantEqual("the MiB of each attempt", got, want)
		}
	})
}

func TestGPUsAreCounted(t *testing.T) {
	t.Parallel()
	h := newGPUHarness(t, 1)
	id := h.submit(`{"jobs": [
		{"command": "wait", "array": {"count": 2}, "resources": {"gpu": 1}},
		{"command": "true", "resources": {"gpu": 2}},
		{"command": "wait", "name": "pair", "resources": {"gpu": 1}, "service": {"instances": 2, "keep": true}},
		{"command": "true"}]}`)
	h.drive()
	h.awaitCounts(id, batch.Counts{Running: 1, Ready: 1, Error: 2, Success: 1})
	h.wantWaiting(id, 2, batch.WaitingForCapacity)
	h.wantText(h.job(id, 2).WaitingFor.Detail, "needs 1 GPU")
	for _, jobID := range []int64{3, 4} {
		h.wantText(h.job(id, jobID).Attempts[0].Message, "asks for 2 GPUs, but the server has 1 GPU; `sheaf serve --gpus`")
	}
	h.running(id, 1).end(exit(0))
	h.running(id, 2)
	h.wantEqual("the jobs that reached the executor", slices.Sorted(slices.Values(h.started(id))), "[1 2 5]")
}

// newGPUHarness has a pool that accepts jobs with more GPUs than its machine has.
func newGPUHarness(t *testing.T, gpus int) harness {
	h := newHarness(t, "sqlite://"+t.TempDir()+"/sheaf.db")
	h.gpus = gpus
	h.driverConfig.Pools[1].GPU = 8
	return h
}

func TestServicesThatAreTakenOverShareNoGPU(t *testing.T) {
	t.Parallel()
	h := newGPUHarness(t, 2)
	const service = `{"jobs": [{"command": "wait", "name": "s", "resources": {"gpu": 1}, "service": {"keep": true}}]}`
	ids := []int64{h.submit(service), h.submit(service)}
	h.drive()
	h.running(ids[0], 1)
	h.running(ids[1], 1)
	h.stopDriver()
	h.gpus = 1
	h.drive()
	eventually(h, "the services that are an Error", 1, func() int64 { return h.batch(ids[0]).Counts.Error + h.batch(ids[1]).Counts.Error })
	eventually(h, "the instances that were started", 3, func() int { return len(h.started(ids[0])) + len(h.started(ids[1])) })
}

func TestAPullShowsAndTheAttemptKeepsItsImage(t *testing.T) {
	each(t, func(h harness) {
		h.watchStarts(func(a executor.Attempt, attemptIO executor.IO) { attemptIO.Pulling(a.Spec.Image) })
		h.drive()
		for _, service := range []string{"null", `{"keep": true}`} {
			id := h.submit(`{"jobs": [{"name": "j", "command": "wait", "image": "tools:1", "retry": {"attempts": 1}, "service": %s}]}`, service)
			p := h.running(id, 1)
			eventually(h, "whether the job waits for its image", true, func() bool {
				w := h.job(id, 1).WaitingFor
				return w != nil && w.Reason == batch.WaitingForImage && strings.Contains(w.Detail, "tools:1")
			})
			p.Pulling("")
			h.wantEqual("waiting_for after the pull", h.job(id, 1).WaitingFor, nil)

			result := exit(1)
			result.ImageDigest, result.Caveats = "sha256:abc", lifecycle.NoSandbox
			p.end(result)
			h.awaitCounts(id, batch.Counts{Failed: 1})
			job := h.job(id, 1)
			h.wantEqual("the digest", job.Attempts[0].ImageDigest, "sha256:abc")
			h.wantEqual("the notes", job.Notes, lifecycle.NoSandbox.Notes())
			if service != "null" {
				rollout, err := h.App.Rollout(ctx, h.admin, id, 1)
				h.must(err)
				h.wantEqual("the instance's digest", rollout.Instances[0].ImageDigest, "sha256:abc")
			}
		}
	})
}
