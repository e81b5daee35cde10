package api_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/server/internal/driver"
)

// runner is a real driver with a scripted executor, which knows the commands "true", "echo TEXT"
// and "hold". The last runs until the test ends it or it is stopped, and "hold on" even then. Any
// other command exits with 127.
type runner struct {
	h     *harness
	cores int64
	// stop shuts the driver down, which loses what runs.
	stop func()

	mu      sync.Mutex
	started []*run
}

// run is an attempt that has started.
type run struct {
	executor.Attempt
	executor.IO
	result chan lifecycle.Result
	// lingers keeps the attempt running when it is told to stop.
	lingers bool
	taken   bool
}

// backoff is longer than any test, so a retry waits for the harness's clock.
const backoff = time.Hour

// startDriver runs jobs on the harness's current server.
func (h *harness) startDriver(cores int64) *runner {
	r := &runner{h: h, cores: cores}
	// The lease outlasts every move of the clock, and every stall of a busy machine.
	config := driver.Config{Pools: h.Config.Pools, LeaseTTL: 1000 * day, Backoff: backoff, MaxBackoff: backoff, Poll: 20 * time.Millisecond, StopTimeout: time.Minute}
	d := driver.New(h.DB, h.App.Store(), r, config, slog.New(slog.NewJSONHandler(&h.log, nil)), nil)
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { d.Run(ctx) })
	r.stop = func() { cancel(); wg.Wait() }
	h.t.Cleanup(r.stop)
	return r
}

func (r *runner) Info() executor.Info {
	return executor.Info{ID: "scripted", Mcpu: 1000 * r.cores, MemoryBytes: 1 << 50, Caveats: lifecycle.ImageNotUsed}
}

func (r *runner) Run(ctx context.Context, a executor.Attempt, attemptIO executor.IO) lifecycle.Result {
	word, rest, _ := strings.Cut(a.Spec.Command.Shell, " ")
	this := &run{Attempt: a, IO: attemptIO, result: make(chan lifecycle.Result, 1), lingers: rest == "on"}
	r.mu.Lock()
	r.started = append(r.started, this)
	r.mu.Unlock()
	switch word {
	case "true":
		this.exit(0)
	case "echo":
		this.write(rest + "\n")
		this.exit(0)
	case "hold":
		if this.lingers {
			ctx = r.h.t.Context()
		}
	default:
		this.exit(127)
	}
	select {
	case result := <-this.result:
		return result
	case <-ctx.Done():
		return lifecycle.Result{Outcome: batch.OutcomeCancelled}
	}
}

func (r *run) exit(code int) {
	r.result <- lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: &code, OutputsCopied: code == 0}
}

func (r *run) write(text string) { _, _ = io.WriteString(r.Log, text) } // documented never to fail

func (r *run) path() string { return fmt.Sprintf("/batches/%d/jobs/%d", r.BatchID, r.JobID) }

// await returns the first attempt of a job that it has not returned before.
func (r *runner) await(job string) (found *run) {
	r.h.t.Helper()
	sheaftest.Eventually(r.h.t, job+" starts", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		if i := slices.IndexFunc(r.started, func(a *run) bool { return !a.taken && a.path() == job }); i >= 0 {
			found, r.started[i].taken = r.started[i], true
		}
		return found != nil
	})
	return found
}

// wantStarted wants the names of all attempts so far, in order.
func (r *runner) wantStarted(want string) {
	r.h.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	var names []string
	for _, a := range r.started {
		names = append(names, a.Spec.Name)
	}
	if got := strings.Join(names, " "); got != want {
		r.h.t.Errorf("started %q, want %q", got, want)
	}
}

// until reads a path, and does the chores that cancel jobs, until the reply holds the JSON.
func (c client) until(path, want string) (r *reply) {
	c.h.t.Helper()
	defer func() {
		if c.h.t.Failed() {
			c.h.t.Log("the last reply was to", r)
		}
	}()
	sheaftest.Eventually(c.h.t, path+" holds "+want, func() bool {
		c.h.must(c.h.Housekeeper.RunBackgroundTasks(c.h.t.Context()))
		r = c.get(path).is(200)
		return contains(fromJSON(string(r.body)), fromJSON(want))
	})
	return r
}

func (c client) completed(b string) *reply {
	c.h.t.Helper()
	return c.until(b, `{"complete": true}`)
}

func (c client) wantStates(b, want string) {
	c.h.t.Helper()
	c.get(b+"/jobs").lists("jobs", "state", toJSON(strings.Fields(want)))
}

func (r *reply) with(header, want string) *reply {
	r.t.Helper()
	if got := r.header.Get(header); got != want {
		r.t.Errorf("%v\nhas %s: %q, want %q", r, header, got, want)
	}
	return r
}

// gives wants a status and exactly these bytes.
func (r *reply) gives(status int, want string) *reply {
	r.t.Helper()
	if string(r.is(status).body) != want {
		r.t.Errorf("%s\ngave %d bytes, %.100q; want %d, %.100q", r.request, len(r.body), r.body, len(want), want)
	}
	return r
}

func (r *reply) replayed() *reply {
	r.t.Helper()
	return r.is(200).with("Idempotent-Replayed", "true")
}
