package faulttest

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/db/dbtest"
	"example.com/sheaf/specstore/storetest"
)

// outage is a server whose store can be made unwritable, and writable again.
type outage struct {
	server     *sheaftest.Server
	begin, end func()
}

var serveJobs = []string{"sheaf", "serve", "--cores", "8", "--memory", "64Gi"}

func fullDisk(t *testing.T, env *sheaftest.Env) outage {
	store := t.TempDir()
	env.Vars["SHEAF_STORE"] = store
	server := env.Launch(append(onSmallDisk(t, store, "16m"), serveJobs...)...).Await()
	ballast := fmt.Sprintf("/proc/%d/root%s/ballast", server.PID(), store)
	fill := func() {
		err := os.WriteFile(ballast, make([]byte, 17<<20), 0o600)
		if !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk: got %v, want it to be full", err)
		}
	}
	free := func() {
		err := os.Remove(ballast)
		if err != nil {
			t.Fatal(err)
		}
	}
	return outage{server, fill, free}
}

func bucketBehind(choose func(*storeProxy) *faultTrigger) func(*testing.T, *sheaftest.Env) outage {
	return func(t *testing.T, env *sheaftest.Env) outage {
		gcs, bucket := storetest.FakeGCS(t)
		proxy := startStoreProxy(t, gcs)
		env.Vars["SHEAF_STORE"], env.Vars["STORAGE_EMULATOR_HOST"] = "gs://"+bucket+"/specs", proxy.addr
		return outage{
			server: env.Launch(serveJobs...).Await(),
			begin:  func() { choose(proxy).armed.Store(math.MaxInt32) },
			end:    func() { choose(proxy).armed.Store(0) },
		}
	}
}

func TestLongOutageOfTheStore(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name  string
		mysql bool
		start func(*testing.T, *sheaftest.Env) outage
		// hangs is true if a write gives no answer, so that the store's client gives up only after a long time.
		hangs bool
		// withOutput is how the batch ends whose output could not be stored in time. A full disk is a shortage,
		// which is retried.
		withOutput batch.State
	}{
		{"full disk on SQLite", false, fullDisk, false, batch.StateSuccess},
		{"refusing bucket on MySQL", true, bucketBehind(func(p *storeProxy) *faultTrigger { return &p.refuse }), false, batch.StateFailure},
		{"hanging bucket on SQLite", false, bucketBehind(func(p *storeProxy) *faultTrigger { return &p.stall }), true, batch.StateCancelled},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			env := sheaftest.NewEnv(t)
			env.Vars[sheaftest.RetryLimitVariable] = "500ms"
			if c.mysql {
				sheaftest.SkipIfShort(t)
				env.Vars["SHEAF_DB"] = dbtest.MySQLURL(t)
			}
			rideOutOutage(t, c.start(t, env), c.hangs, c.withOutput)
		})
	}
}

// rideOutOutage times nothing. Whatever must be prompt has to happen before the test ends the outage.
func rideOutOutage(t *testing.T, o outage, hangs bool, wantWithOutput batch.State) {
	c := o.server.Admin()
	waitAtGate, openGate := sheaftest.NewGate(t)
	submit := func(command, outputs string) int64 {
		command = waitAtGate + "; " + command
		return c.Submit(fmt.Sprintf(`{"jobs": [{"command": %q, "output_files": [%s]}]}`, command, outputs))
	}
	awaitWaiting := func(id int64) {
		sheaftest.Eventually(t, fmt.Sprintf("batch %d to wait for the store", id), func() bool {
			job := c.Job(id, 1)
			if job.State.Ended() {
				t.Fatalf("batch %d ended during the outage: %+v", id, job.Attempts)
			}
			return job.WaitingFor != nil && job.WaitingFor.Reason == batch.WaitingForStore
		})
	}
	awaitReadiness := func(status int) {
		sheaftest.Eventually(t, fmt.Sprint("/readyz to give ", status), func() bool {
			reply, err := c.Do("GET", "/readyz", nil)
			return err == nil && reply.Status == status
		})
	}
	cancel := func(id int64) {
		c.Must(http.StatusOK, "POST", fmt.Sprintf("/batches/%d/cancel", id), "")
	}
	const seq = "seq 400000"
	var numbers strings.Builder
	for n := range 400000 {
		fmt.Fprintln(&numbers, n+1)
	}

	// A small log would not need the store.
	const printPastSmall = "printf %5000s hi"
	short, long := submit(printPastSmall, ""), submit(seq, "")
	cancelledWaiting, cancelledRunning := submit(seq, ""), submit("echo busy; sleep 600", "")
	withOutput := submit(printPastSmall+"; echo x > out", `{"from": "out", "to": "batch://out"}`)
	o.begin()
	openGate()

	// A job waits for the store only after its command has ended, so no command was held up.
	for _, id := range []int64{short, long, cancelledWaiting} {
		awaitWaiting(id)
	}
	sheaftest.Eventually(t, "the live log", func() bool { return c.Log(cancelledRunning, 1) == "busy\n" })
	cancel(cancelledWaiting)
	cancel(cancelledRunning)
	awaitReadiness(http.StatusServiceUnavailable)
	c.Must(http.StatusOK, "GET", "/readyz?exclude=store", "")
	c.Finish(cancelledWaiting, batch.StateCancelled)
	c.Finish(cancelledRunning, batch.StateCancelled)
	if log := c.Log(cancelledRunning, 1); !strings.HasPrefix(log, "busy\n") {
		t.Errorf("the cancelled job's log is %q", log)
	}
	log, attempt := c.Log(cancelledWaiting, 1), c.Job(cancelledWaiting, 1).Attempts[0]
	if !strings.HasPrefix(log, "1\n2\n") || !strings.Contains(log, "are left out here") || !strings.HasSuffix(log, "\n400000\n") {
		t.Errorf("the cut log, of %d bytes, lacks its start, its note or its end", len(log))
	}
	if attempt.State != batch.Cancelled || !strings.Contains(attempt.Message, "log could not be stored") {
		t.Errorf("the attempt with the cut log is %+v", attempt)
	}
	if hangs {
		cancel(withOutput)
		c.Finish(withOutput, batch.StateCancelled)
	} else {
		// The log waits once the copy has failed, so the outage has outlasted the server's retries.
		awaitWaiting(withOutput)
	}
	awaitWaiting(short)
	awaitWaiting(long)

	o.end()
	for id, want := range map[int64]string{short: fmt.Sprintf("%5000s", "hi"), long: numbers.String()} {
		c.Finish(id, batch.StateSuccess)
		if log, attempts := c.Log(id, 1), c.Job(id, 1).Attempts; log != want || len(attempts) != 1 {
			t.Errorf("batch %d has %d bytes of log after %+v, want %d after one attempt", id, len(log), attempts, len(want))
		}
	}
	c.Finish(withOutput, wantWithOutput)
	awaitReadiness(http.StatusOK)
	o.server.Stop()
}
