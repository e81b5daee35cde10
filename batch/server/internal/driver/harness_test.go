package driver_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/query"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/batch/server/internal/apptest"
	"example.com/sheaf/batch/server/internal/driver"
	"example.com/sheaf/db"
	"example.com/sheaf/db/dbtest"
)

func TestMain(m *testing.M) {
	// The command line is parsed later. Search further with -rapid.seed=0 -rapid.checks=1000.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "40")); err != nil {
		panic(err)
	}
	plan.MaxEdgesPerRun = 1 // The arrays here are too short to be stored as long runs of parents otherwise.
	dbtest.Main(m)
}

// ctx is not the test's own, which ends before the cleanups that stop servers in order.
var ctx = context.Background()

type reporter interface {
	Helper()
	Errorf(string, ...any)
	Fatalf(string, ...any)
}

// cluster is an installation, and a server without a driver through which the test acts.
type cluster struct {
	*apptest.Installation
	*server
	*script
	test  *testing.T
	admin *app.Caller
	// driverConfig, cores, memory and gpus apply to the drivers that start after a change.
	driverConfig  driver.Config
	cores, memory int64
	gpus          int
	// pods, if set, makes the drivers' executor a cluster.
	pods *pods
}

// harness is a cluster and where its failures go.
type harness struct {
	*cluster
	t reporter
}

// server is a server whose housekeeping runs, and which may have a driver.
type server struct {
	*apptest.Server
	stopHousekeeping func()
	stopDriver       func()
}

func each(t *testing.T, test func(h harness)) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, url string) { test(newHarness(t, url)) })
}

func sized(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

func newHarness(t *testing.T, url string) harness {
	h := harness{t: t, cluster: &cluster{
		Installation: apptest.New(t, url, apptest.OpenDir(t, t.TempDir()), dbtest.RunningClock()),
		script:       &script{live: map[jobKey]*process{}},
		test:         t,
		driverConfig: driver.DefaultConfig(),
		cores:        1000,
		memory:       1 << 50,
	}}
	h.Log = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	h.driverConfig.LeaseTTL = 10 * time.Minute // It is long so that a busy machine cannot cost a driver its jobs.
	h.driverConfig.Poll = 5 * time.Millisecond
	h.driverConfig.Backoff = time.Millisecond
	t.Cleanup(func() {
		if !h.SkipCheck {
			h.wantNoOverlaps()
		}
	})
	h.server = h.startServer(url)
	h.admin = h.SignIn(apptest.AdminToken)
	return h
}

func (h harness) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatalf("%v", err)
	}
}

// did is must for a call whose reply does not matter.
func (h harness) did(_ any, err error) {
	h.t.Helper()
	h.must(err)
}

func (h harness) startServer(url string) *server {
	h.Config.Pools = h.driverConfig.Pools
	s := h.StartVia(url)
	return &server{Server: s, stopHousekeeping: s.Go(s.Housekeeper.Run), stopDriver: func() {}}
}

func (h harness) driveOn(s *server, executorID string) *server {
	info := executor.Info{ID: executorID, Mcpu: 1000 * h.cores, MemoryBytes: h.memory, GPUs: h.gpus}
	var runs executor.Executor = machine{h.script, info}
	if h.pods != nil {
		runs = podRunner{h.pods, executorID}
		h.driverConfig.PlanInterval = 20 * time.Millisecond
	}
	s.stopDriver = s.Go(driver.New(s.DB, s.App.Store(), runs, h.driverConfig, h.Log, nil).Run)
	return s
}

// drive starts a driver on the test's own server.
func (h harness) drive() { h.driveOn(h.server, "own") }

// driveToKill starts a driver on a server of its own. Once killed, it records nothing and keeps the lease.
func (h harness) driveToKill(executorID string) (kill func()) {
	defer func(d time.Duration) { h.driverConfig.StopTimeout = d }(h.driverConfig.StopTimeout)
	h.driverConfig.StopTimeout = 0
	s := h.driveOn(h.startServer(h.DatabaseURL), executorID)
	return func() {
		s.stopHousekeeping()
		s.Close()
		s.stopDriver()
		// A commit may still be on its way, and holds the lease's row until it lands.
		l := h.lease()
		if err := h.DB.RenewLease(ctx, l.Epoch, l.TTL); !errors.Is(err, db.ErrNotLeader) { // it may never have led
			h.must(err)
		}
	}
}

func (h harness) lease() db.Lease {
	l, err := h.DB.Lease(ctx)
	h.must(err)
	return l
}

// exec changes the database directly.
func (h harness) exec(statement string, values ...any) {
	h.test.Helper()
	dbtest.Exec(h.test, h.DatabaseURL, statement, values...)
}

// check makes the checks that end every test, in the middle of one.
func (h harness) check() {
	h.t.Helper()
	for _, problem := range h.Problems() {
		h.t.Errorf("the check found: %s", problem)
	}
	h.wantNoOverlaps()
}

func (h harness) wantNoOverlaps() {
	h.t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.overlaps) > 0 {
		h.t.Errorf("these jobs ran twice at once: %v", h.overlaps)
	}
}

// eventually waits until got returns want.
func eventually[T comparable](h harness, what string, want T, got func() T) {
	h.t.Helper()
	var last T
	matched := sheaftest.Poll(func() bool {
		last = got()
		return last == want
	})
	if !matched {
		h.t.Fatalf("%s: still %v, want %v", what, last, want)
	}
}

func (h harness) create(caller *app.Caller, key, body string) (app.Reply[batch.Created], error) {
	sub := app.Submission{Caller: caller, Key: key, Faults: &validate.Faults{}}
	settings, jobs, err := decode.Create([]byte(body), h.App.Limits(), sub.Faults)
	if err != nil {
		return app.Reply[batch.Created]{}, err
	}
	sub.Jobs = jobs
	return h.App.Create(ctx, settings, sub)
}

// submit creates a batch from the body of a POST /batches.
func (h harness) submit(format string, values ...any) int64 {
	h.t.Helper()
	reply, err := h.create(h.admin, "", fmt.Sprintf(format, values...))
	h.must(err)
	return reply.Body.ID
}

func (h harness) bunch(key, format string, values ...any) app.Submission {
	faults := &validate.Faults{}
	return app.Submission{Caller: h.admin, Key: key, Faults: faults, Jobs: func(sink decode.Sink) error {
		return decode.Bunch(fmt.Appendf(nil, format, values...), h.App.Limits(), faults, sink)
	}}
}

// stage opens an update and uploads its one job, which has these fields.
func (h harness) stage(id int64, fields string) (updateID int64) {
	h.t.Helper()
	update, err := h.App.OpenUpdate(ctx, h.admin, id, 1, 0, "")
	h.must(err)
	h.did(h.App.Add(ctx, id, update.Body.UpdateID, h.bunch("", `{"job_id": %d, %s}`, update.Body.StartJobID, fields)))
	return update.Body.UpdateID
}

func (h harness) batch(id int64) batch.Batch {
	h.t.Helper()
	status, err := h.DB.Batch(ctx, id)
	h.must(err)
	return status
}

func (h harness) job(id, jobID int64) batch.Job {
	h.t.Helper()
	job, err := h.App.Job(ctx, h.admin, id, jobID)
	h.must(err)
	return job
}

func (h harness) states(id int64) string {
	jobs, _, err := h.DB.Jobs(ctx, id, query.Jobs{Page: batch.Page{Limit: 1000}})
	h.must(err)
	states := make([]string, len(jobs))
	for i, j := range jobs {
		states[i] = string(j.State)
	}
	return strings.Join(states, " ")
}

// await waits for the batch's jobs to be in these states, in order of id.
func (h harness) await(id int64, states string) {
	h.t.Helper()
	eventually(h, fmt.Sprint("the jobs of batch ", id), states, func() string { return h.states(id) })
}

func (h harness) awaitCounts(id int64, counts batch.Counts) {
	h.t.Helper()
	eventually(h, fmt.Sprint("the counts of batch ", id), counts, func() batch.Counts { return h.batch(id).Counts })
}

// running waits for the job to have a process.
func (h harness) running(id, jobID int64) (p *process) {
	h.t.Helper()
	eventually(h, fmt.Sprintf("whether job %d of batch %d runs", jobID, id), true, func() bool {
		p = h.process(id, jobID)
		return p != nil
	})
	return p
}

func (h harness) awaitIdle() {
	h.t.Helper()
	eventually(h, "the number of processes", 0, func() int { return len(h.processes()) })
}

// probe runs a batch that is last in line, so that whatever the driver would start has been started.
func (h harness) probe() {
	h.t.Helper()
	h.await(h.submit(`{"priority": -100, "jobs": [{"command": "true"}]}`), "Success")
}

// wantStarts checks the attempts that the batch has begun, in any order.
func (h harness) wantStarts(id int64, jobIDs ...int64) {
	h.t.Helper()
	if got := slices.Sorted(slices.Values(h.started(id))); !slices.Equal(got, jobIDs) {
		h.t.Errorf("batch %d started the jobs %v, want %v", id, got, jobIDs)
	}
}

func (h harness) outcomes(id, jobID int64) string {
	var outcomes []string
	for _, a := range h.job(id, jobID).Attempts {
		outcomes = append(outcomes, string(a.Outcome))
	}
	return strings.Join(outcomes, " ")
}

func (h harness) wantOutcomes(id, jobID int64, want string) {
	h.t.Helper()
	if got := h.outcomes(id, jobID); got != want {
		h.t.Errorf("the attempts of job %d ended %q, want %q", jobID, got, want)
	}
}

func (h harness) wantWaiting(id, jobID int64, want batch.WaitReason) {
	h.t.Helper()
	// A clock that a test has moved makes the lease look expired until it is next renewed.
	eventually(h, fmt.Sprintf("what job %d waits for", jobID), want, func() batch.WaitReason {
		return cmp.Or(h.job(id, jobID).WaitingFor, &batch.Waiting{}).Reason
	})
}

func (h harness) wantCode(err error, want batch.Code) {
	h.t.Helper()
	if err == nil || batch.CodeOf(err) != want {
		h.t.Errorf("the error is %v, want %s", err, want)
	}
}
