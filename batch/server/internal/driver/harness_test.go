package driver_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/query"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/batch/server/internal/driver"
	"example.com/sheaf/batch/server/internal/housekeeping"
	"example.com/sheaf/db"
	"example.com/sheaf/db/dbtest"
	"example.com/sheaf/specstore"
)

func TestMain(m *testing.M) {
	// The command line is parsed later. Search further with -rapid.seed=0 -rapid.checks=1000.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "40")); err != nil {
		panic(err)
	}
	dbtest.Main(m)
}

// waitTimeout bounds every wait. It is reached only by a test that fails.
const waitTimeout = 2 * time.Minute

// ctx is not the test's own, which ends before the cleanups that stop servers in order.
var ctx = context.Background()

type reporter interface {
	Helper()
	Errorf(string, ...any)
	Fatalf(string, ...any)
}

// cluster is a database, a store, and a server without a driver through which the test acts.
type cluster struct {
	// logBytes, if set, is the limit on a log for servers that start from now on.
	logBytes int64

	*server
	*script
	test  *testing.T
	url   string
	store specstore.Store
	admin *app.Caller
	// config, cores, memory and gpus apply to the drivers that start after a change.
	config        driver.Config
	cores, memory int64
	gpus          int
	// pods, if set, makes the drivers' executor a cluster.
	pods *pods
	skew atomic.Int64
	// damaged excuses the test from the closing check.
	damaged bool
}

// harness is a cluster and where its failures go.
type harness struct {
	*cluster
	t reporter
}

// server is what one process would hold.
type server struct {
	db               *db.DB
	svc              *app.App
	housekeeper      *housekeeping.Housekeeper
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
	h := harness{&cluster{test: t, url: url, script: &script{live: map[jobKey]*process{}}, config: driver.DefaultConfig(), cores: 1000, memory: 1 << 50}, t}
	// The lease is long so that a busy machine cannot cost a driver its jobs.
	h.config.LeaseTTL, h.config.Poll, h.config.Backoff = 10*time.Minute, 5*time.Millisecond, time.Millisecond
	var err error
	h.store, err = specstore.Open(ctx, t.TempDir())
	h.must(err)
	t.Cleanup(func() { _ = h.store.Close() })
	h.server = h.startServer(url)
	_, err = h.svc.Bootstrap(ctx, func() (string, error) { return "token", nil })
	h.must(err)
	h.admin = h.signIn("token")
	t.Cleanup(func() {
		if h.stopDriver(); !h.damaged {
			h.check()
		}
	})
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

func (h harness) signIn(token string) *app.Caller {
	caller, err := h.svc.Authenticate(ctx, token)
	h.must(err)
	return caller
}

func (h harness) advance(d time.Duration) { h.skew.Add(int64(d)) }

func (h harness) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(h.test.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
}

func background(run func(context.Context)) (stop func()) {
	running, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { run(running) })
	return func() { cancel(); wg.Wait() }
}

func (h harness) startServer(url string) *server {
	database, err := db.Open(ctx, url)
	h.must(err)
	database.Now = func() time.Time { return time.Now().Add(time.Duration(h.skew.Load())) }
	if h.server == nil {
		h.did(database.Migrate(ctx))
	}
	config := app.DefaultConfig()
	if h.logBytes > 0 {
		config.Limits.LogBytes = h.logBytes
	}
	config.Pools = h.config.Pools
	svc, err := app.New(ctx, database, h.store, config, h.logger())
	h.must(err)
	housekeeper := housekeeping.New(database, svc.Store(), housekeeping.DefaultConfig(), h.logger())
	s := &server{db: database, svc: svc, housekeeper: housekeeper, stopHousekeeping: background(housekeeper.Run), stopDriver: func() {}}
	h.test.Cleanup(func() {
		s.stopDriver()
		s.stopHousekeeping()
		_ = database.Close()
	})
	return s
}

func (h harness) driveOn(s *server, executorID string) *server {
	info := executor.Info{ID: executorID, Mcpu: 1000 * h.cores, MemoryBytes: h.memory, GPUs: h.gpus}
	var runs executor.Executor = machine{h.script, info}
	if h.pods != nil {
		runs = podRunner{h.pods, executorID}
		h.config.PlanInterval = 20 * time.Millisecond
	}
	s.stopDriver = background(driver.New(s.db, s.svc.Store(), runs, h.config, h.logger(), nil).Run)
	return s
}

// drive starts a driver on the test's own server.
func (h harness) drive() { h.driveOn(h.server, "own") }

// driveToKill starts a driver on a server of its own. Once killed, it records nothing and keeps the lease.
func (h harness) driveToKill(executorID string) (kill func()) {
	defer func(d time.Duration) { h.config.StopTimeout = d }(h.config.StopTimeout)
	h.config.StopTimeout = 0
	s := h.driveOn(h.startServer(h.url), executorID)
	return func() {
		s.stopHousekeeping()
		_ = s.db.Close()
		s.stopDriver()
		// A commit may still be on its way, and holds the lease's row until it lands.
		l := h.lease()
		if err := h.db.RenewLease(ctx, l.Epoch, l.TTL); !errors.Is(err, db.ErrNotLeader) { // it may never have led
			h.must(err)
		}
	}
}

func (h harness) lease() db.Lease {
	l, err := h.db.Lease(ctx)
	h.must(err)
	return l
}

// exec goes behind the product's back.
func (h harness) exec(statement string, values ...any) {
	h.t.Helper()
	kind, name := "mysql", dbtest.DSN(h.url)
	if path, ok := strings.CutPrefix(h.url, "sqlite://"); ok {
		kind, name = "sqlite", path+"?_pragma=busy_timeout(60000)"
	}
	conn, err := sql.Open(kind, name)
	h.must(err)
	defer conn.Close()
	h.did(conn.Exec(statement, values...))
}

func (h harness) check() {
	h.t.Helper()
	h.did(h.svc.Check(ctx, func(problem string) { h.t.Errorf("the check found: %s", problem) }))
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.overlaps) > 0 {
		h.t.Errorf("these jobs ran twice at once: %v", h.overlaps)
	}
}

// eventually waits until got returns want.
func eventually[T comparable](h harness, what string, want T, got func() T) {
	h.t.Helper()
	for start := time.Now(); ; time.Sleep(min(time.Millisecond+time.Since(start)/10, 50*time.Millisecond)) {
		last := got()
		if last == want {
			return
		}
		if time.Since(start) > waitTimeout {
			h.t.Fatalf("%s: still %v, want %v", what, last, want)
		}
	}
}

func (h harness) create(caller *app.Caller, key, body string) (app.Reply[batch.Created], error) {
	sub := app.Submission{Caller: caller, Key: key, Faults: &validate.Faults{}}
	settings, jobs, err := decode.Create([]byte(body), h.svc.Limits(), sub.Faults)
	if err != nil {
		return app.Reply[batch.Created]{}, err
	}
	sub.Jobs = jobs
	return h.svc.Create(ctx, settings, sub)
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
		return decode.Bunch(fmt.Appendf(nil, format, values...), h.svc.Limits(), faults, sink)
	}}
}

// stage opens an update and uploads its one job, which has these fields.
func (h harness) stage(id int64, fields string) (updateID int64) {
	h.t.Helper()
	update, err := h.svc.OpenUpdate(ctx, h.admin, id, 1, 0, "")
	h.must(err)
	h.did(h.svc.Add(ctx, id, update.Body.UpdateID, h.bunch("", `{"job_id": %d, %s}`, update.Body.StartJobID, fields)))
	return update.Body.UpdateID
}

func (h harness) batch(id int64) batch.Batch {
	h.t.Helper()
	status, err := h.db.Batch(ctx, id)
	h.must(err)
	return status
}

func (h harness) job(id, jobID int64) batch.Job {
	h.t.Helper()
	job, err := h.svc.Job(ctx, h.admin, id, jobID)
	h.must(err)
	return job
}

func (h harness) states(id int64) string {
	jobs, _, err := h.db.Jobs(ctx, id, query.Jobs{Page: batch.Page{Limit: 1000}})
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
