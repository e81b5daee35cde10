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
	"example.com/sheaf/batch/rules/sizing"
)

const shortGrace = "executor: {kill_grace: 200ms}\n"

func TestCancelEndsAShellThatIgnoresSIGTERM(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		c, pipe := serve(t, env, shortGrace).Admin(), newLivenessPipe(t)
		wait, open := sheaftest.NewGate(t)
		id := submit(t, c,
			object{"job_id": 1, "command": pipe.scriptIgnoringSIGTERM()},
			object{"job_id": 2, "command": "echo started; " + wait, "always_run": true},
			object{"job_id": 3, "command": "true", "parent_ids": []int{1}},
			object{"job_id": 4, "command": "true", "parent_ids": []int{3}, "always_run": true},
		)
		awaitLog(t, c, id, 1, 1, "started")
		awaitLog(t, c, id, 2, 1, "started")
		pipe.wantLive(true, "before the cancel")
		c.Must(http.StatusOK, "POST", fmt.Sprintf("/batches/%d/cancel", id), "")
		sheaftest.Eventually(t, "the job to be cancelled", func() bool { return c.Job(id, 1).State == batch.Cancelled })
		pipe.wantLive(false, "after the cancel")
		wantJob(t, c.Job(id, 2), batch.Running, "")

		open()
		c.Finish(id, batch.StateCancelled)
		wantJob(t, c.Job(id, 1), batch.Cancelled, batch.OutcomeCancelled)
		wantJob(t, c.Job(id, 2), batch.Success, batch.OutcomeExited)
		wantJob(t, c.Job(id, 3), batch.Cancelled)
		wantJob(t, c.Job(id, 4), batch.Success, batch.OutcomeExited)
	})
}

func TestTimeoutEndsAJob(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		c, pipe := serve(t, env, shortGrace).Admin(), newLivenessPipe(t)
		id := submit(t, c, object{"command": pipe.scriptIgnoringSIGTERM(), "timeout": 1})
		c.Finish(id, batch.StateFailure)
		wantJob(t, c.Job(id, 1), batch.Errored, batch.OutcomeTimedOut)
		pipe.wantLive(false, "after the timeout")
	})
}

func TestTimeoutIsRetriedWhenAsked(t *testing.T) {
	t.Parallel()
	onDatabase(t, "", func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, shortGrace).Admin()
		id := submit(t, c, object{"command": "sleep 600", "timeout": "100ms", "retry": object{"attempts": 2, "on_timeout": true}})
		c.Finish(id, batch.StateFailure)
		wantJob(t, c.Job(id, 1), batch.Errored, batch.OutcomeTimedOut, batch.OutcomeTimedOut)
	})
}

func TestLogOfFiveGiBIsCappedInFlatMemory(t *testing.T) {
	t.Parallel()
	sheaftest.SkipIfShort(t)
	onDatabase(t, "", func(t *testing.T, env *sheaftest.Env) {
		server := serve(t, env, "")
		c := server.Admin()
		before, _ := server.PeakRSS()
		id := submit(t, c, object{"command": "dd if=/dev/zero bs=1048576 count=5120"})
		c.Finish(id, batch.StateSuccess)
		log, limit := c.Log(id, 1), batch.DefaultLimits().LogBytes
		if size := int64(len(log)); size > limit || size < limit-200 {
			t.Fatalf("got %d bytes, want just under %d", size, limit)
		}
		sheaftest.WantIn(t, strings.Trim(log, "\x00"), "bytes are left out", "64Mi")
		// Holding even the part that is kept, to write or to send it, would go over this.
		if after, known := server.PeakRSS(); known && after-before >= limit {
			t.Errorf("the server's peak RSS rose from %d MiB to %d", before>>20, after>>20)
		}
	})
}

func TestCappedLogHasItsStartAndItsEnd(t *testing.T) {
	t.Parallel()
	onDatabase(t, "", func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, "").Admin()
		// Without pipefail, since yes ends by a broken pipe.
		id := submit(t, c, object{"command": "#!/bin/sh\necho START; yes warning | head -c 70000000; echo FATAL; exit 1"})
		c.Finish(id, batch.StateFailure)
		log := c.Log(id, 1)
		start, rest, _ := strings.Cut(log, "\n[sheaf: ")
		notes, end, _ := strings.Cut(rest, "64Mi]\n")
		if !strings.HasPrefix(start, "START\nwarning\n") || !strings.HasSuffix(end, "warning\nFATAL\n") {
			t.Fatalf("the log starts with %q and ends with %q", log[:20], log[len(log)-20:])
		}
		leftOut := len("START\n") + 70_000_000 + len("FATAL\n") - len(start) - len(end)
		sheaftest.WantIn(t, notes, fmt.Sprintf("[sheaf: %d bytes are left out", leftOut))
		if limit := batch.DefaultLimits().LogBytes; int64(len(log)) > limit {
			t.Errorf("the log has %d bytes, more than its limit of %d", len(log), limit)
		}
	})
}

func TestLogKeepsBytesThatAreNotUTF8(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, "").Admin()
		id := submit(t, c, object{"command": `printf 'a\377\376\000\r\n'; printf '\303(' >&2`})
		c.Finish(id, batch.StateSuccess)
		if got, want := c.Log(id, 1), "a\xff\xfe\x00\r\n\xc3("; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestOutOfMemoryIsRetriedWithMore(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, "").Admin()
		skipIfCaveat(t, c, lifecycle.MemoryNotEnforced, "a memory cgroup that it can write")
		id := submit(t, c, object{
			"command":     "dd if=/dev/zero of=/dev/null bs=80M count=1; echo $SLURM_MEM_PER_NODE MiB in all",
			"annotations": object{sizing.SlurmAnnotation: "SLURM_MEM_PER_NODE"},
			"resources":   object{"memory": "32Mi"}, "retry": object{"memory_factor": 2, "max_memory": "1Gi"},
		})
		c.Finish(id, batch.StateSuccess)
		job := c.Job(id, 1)
		wantJob(t, job, batch.Success, batch.OutcomeOutOfMemory, batch.OutcomeOutOfMemory, batch.OutcomeExited)
		sheaftest.WantIn(t, c.Log(id, 1), "128 MiB in all")
		for i, attempt := range job.Attempts {
			if want := int64(32<<20) << i; attempt.MemoryBytes != want {
				t.Errorf("attempt %d had %d bytes, want %d", i+1, attempt.MemoryBytes, want)
			}
		}
	})
}
