//go:build unix

package runtest

import (
	"fmt"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/db/dbtest"
)

// submitInterruptible returns once the second of three jobs in a chain has started an attempt that
// never ends by itself. Its next attempt succeeds.
func submitInterruptible(t *testing.T, c *sheaftest.Client) (int64, livenessPipe) {
	t.Helper()
	pipe := newLivenessPipe(t)
	id := submit(t, c,
		object{"job_id": 1, "command": "true"},
		object{"job_id": 2, "command": `if [ "$SHEAF_ATTEMPT" = 1 ]; then ` + pipe.scriptIgnoringSIGTERM() + "; fi; echo again", "parent_ids": []int{1}},
		object{"job_id": 3, "command": "true", "parent_ids": []int{2}},
	)
	awaitLog(t, c, id, 2, 1, "started")
	pipe.wantLive(true, "before the interruption")
	return id, pipe
}

func wantRetriedOnce(t *testing.T, c *sheaftest.Client, id int64) {
	t.Helper()
	c.Finish(id, batch.StateSuccess)
	wantJob(t, c.Job(id, 1), batch.Success, batch.OutcomeExited)
	wantJob(t, c.Job(id, 2), batch.Success, batch.OutcomeLost, batch.OutcomeExited)
	wantJob(t, c.Job(id, 3), batch.Success, batch.OutcomeExited)
	sheaftest.WantIn(t, c.Text("/batches/%d/jobs/2/log?attempt=1", id), "started")
	sheaftest.WantIn(t, c.Log(id, 2), "again")
}

// The lease outlasts the tests' patience, so a restart that waited for it would fail.
const longLease = "driver: {lease: 1h}\n"

func TestRestartAfterKill(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		server := serve(t, env, shortGrace+longLease)
		id, pipe := submitInterruptible(t, server.Admin())
		server.Restart()
		pipe.wantLive(false, "after the restart")
		wantRetriedOnce(t, server.Admin(), id)
	})
}

func TestRestartAfterSIGTERM(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		server := serve(t, env, shortGrace+longLease)
		id, pipe := submitInterruptible(t, server.Admin())
		server.Stop()
		pipe.wantLive(false, "after the stop")
		server.Restart()
		wantRetriedOnce(t, server.Admin(), id)
	})
}

func leads(c *sheaftest.Client) bool {
	return strings.Contains(c.Text("/metrics"), "\nsheaf_driver_leading 1\n")
}

func TestSecondServerReadsLiveLogsAndTakesOver(t *testing.T) {
	sheaftest.SkipIfShort(t)
	t.Parallel()
	onDatabase(t, dbtest.MySQLURL(t), func(t *testing.T, env *sheaftest.Env) {
		// The test waits this out, but a shorter one could be lost on a busy machine.
		config := shortGrace + "driver: {lease: 10s}"
		leader := serve(t, env, config)
		sheaftest.Eventually(t, "the first server to lead", func() bool { return leads(leader.Admin()) })
		c := serve(t, env, config, "--data-dir", t.TempDir(), "--store", env.DataDir()+"/store").Admin()
		id, pipe := submitInterruptible(t, c)
		if leads(c) {
			t.Fatal("the second server leads while the first is alive")
		}
		leader.Kill()
		sheaftest.Eventually(t, "the dead server's job to end", func() bool { return !pipe.hasLiveProcess() })
		wantRetriedOnce(t, c, id)
		if !leads(c) {
			t.Error("the second server does not say that it leads")
		}
	})
}

func TestPausedServerRunsNothingUntilTheCheckPasses(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		server := serve(t, env, "", "--paused")
		id := submit(t, server.Admin(), object{"command": "true"})
		server.Stop()

		c := serve(t, env, "").Admin() // the pause outlasts the flag
		// Nothing marks a dispatch that did not happen, so give one time to.
		sheaftest.Get[batch.Batch](c, "/batches/%d?wait=1s", id)
		wantJob(t, c.Job(id, 1), batch.Ready)
		sheaftest.WantIn(t, fmt.Sprint(c.Job(id, 1).WaitingFor), "pause")
		env.MustRun("admin", "check")
		c.Finish(id, batch.StateSuccess)
	})
}
