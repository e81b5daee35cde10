//go:build linux || darwin

package local

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
)

// patience bounds a wait that only a fault makes long.
const patience = 30 * time.Second

var errLacking = errors.New("switched off by the test")

// mode is a kind of machine and a kind of user.
type mode struct {
	name    string
	admin   bool
	missing missingFeatures
	// mayWrap is for a test in which the executor is to find out by itself that no sandbox can be kept.
	mayWrap bool
}

var (
	adminMode    = mode{name: "admin", admin: true}
	confinedMode = mode{name: "confined"}
	wrappedMode  = mode{name: "wrapped", admin: true, missing: missingFeatures{launchers: errLacking}}
	plainMode    = mode{name: "plain", admin: true, missing: missingFeatures{bubblewrap: errLacking}}
	bareMode     = mode{name: "bare", admin: true, missing: missingFeatures{bubblewrap: errLacking, cgroups: errLacking}}

	sandboxModes = []mode{adminMode, confinedMode}
	allModes     = []mode{adminMode, confinedMode, plainMode, bareMode}
)

func (m mode) sandboxed() bool { return m.missing.bubblewrap == nil }

func lacking(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" && runtime.GOOS == "linux" {
		t.Fatalf("with CI=true this test must run, but it needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

// rig is an executor under test.
type rig struct {
	*Executor
	mode
	t testing.TB
}

func newRig(t testing.TB, m mode, cfg Config) *rig {
	t.Helper()
	if cfg.Dir == "" {
		cfg.Dir = t.TempDir()
	}
	e, err := open(cfg, slog.New(slog.NewTextHandler(t.Output(), nil)), m.missing)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := e.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	})
	if m.sandboxed() && (e.sandbox == nil || !m.admin && e.unconfined != nil) {
		lacking(t, "a sandbox: "+e.unconfined.Error())
	}
	if m.sandboxed() && m.missing.launchers == nil && !m.mayWrap && e.sandbox.wrapsJobs {
		lacking(t, "a bubblewrap that gives capabilities to what it starts")
	}
	return &rig{e, m, t}
}

func inModes(t *testing.T, modes []mode, cfg Config, test func(*testing.T, *rig)) {
	for _, m := range modes {
		t.Run(m.name, func(t *testing.T) { test(t, newRig(t, m, cfg)) })
	}
}

// isOfAJob tells a job's processes from a launcher and its spare, whose mark is that of no one scratch.
func (r *rig) isOfAJob(p proc) bool {
	r.scratches.mu.Lock()
	defer r.scratches.mu.Unlock()
	for n := 1; n <= r.scratches.made; n++ {
		if p.hasScratchMark(filepath.Join(r.scratches.dir, strconv.Itoa(n))) {
			return true
		}
	}
	return false
}

// testAttempt is both arguments of Run.
type testAttempt struct {
	executor.Attempt
	executor.IO
}

func (r *rig) attempt(script string) testAttempt {
	return testAttempt{Attempt: executor.Attempt{
		AttemptID: lifecycle.AttemptID{BatchID: 7, JobID: 8, Number: 2}, Admin: r.admin,
		Spec:    &batch.Spec{Command: batch.Command{Shell: script}, OutputFiles: []batch.FileCopy{}},
		Granted: batch.Granted{Shape: batch.Shape{MemoryBytes: 256 << 20}},
	}}
}

func (r *rig) argv(argv ...string) testAttempt {
	a := r.attempt("")
	a.Spec.Command.Argv = argv
	return a
}

// job is an attempt that a test has started, and its log.
type job struct {
	t      testing.TB
	cancel context.CancelFunc
	abort  chan struct{}
	done   chan struct{}
	result lifecycle.Result

	mu  sync.Mutex
	log bytes.Buffer
}

func (r *rig) start(a testAttempt) *job {
	ctx, cancel := context.WithCancel(r.t.Context())
	j := &job{t: r.t, cancel: cancel, abort: make(chan struct{}), done: make(chan struct{})}
	if a.Abort = j.abort; a.Log == nil {
		a.Log = j
	}
	go func() {
		defer close(j.done)
		j.result = r.Run(ctx, a.Attempt, a.IO)
	}()
	return j
}

func (j *job) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.log.Write(p)
}

func (j *job) output() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.log.String()
}

func (j *job) await(texts ...string) *job {
	j.t.Helper()
	for _, text := range texts {
		eventually(j.t, "the log has "+text, func() bool { return strings.Contains(j.output(), text) || isClosed(j.done) })
	}
	return j.logs(texts...)
}

const noCode = -1

// ends waits for the job, and checks how it ended.
func (j *job) ends(outcome batch.Outcome, code int) *job {
	j.t.Helper()
	eventually(j.t, "the job has ended", func() bool { return isClosed(j.done) })
	got := noCode
	if j.result.ExitCode != nil {
		got = *j.result.ExitCode
	}
	if j.result.Outcome != outcome || got != code {
		j.t.Fatalf("ended %s with code %d (%s), want %s with %d; log:\n%s", j.result.Outcome, got, j.result.Message, outcome, code, j.output())
	}
	return j
}

func (j *job) succeeds() *job {
	j.t.Helper()
	return j.ends(batch.OutcomeExited, 0)
}

func (j *job) logs(texts ...string) *job {
	j.t.Helper()
	for _, text := range texts {
		if !strings.Contains(j.output(), text) {
			j.t.Errorf("the log lacks %q:\n%s", text, j.output())
		}
	}
	return j
}

func (j *job) prints(want string) {
	j.t.Helper()
	if got := j.succeeds().output(); got != want {
		j.t.Errorf("the log is %q, want %q", got, want)
	}
}

// holds checks, in one job, that each of some shell conditions is true.
func (r *rig) holds(a testAttempt, conditions ...string) {
	r.t.Helper()
	a.Spec.Command.Shell = ""
	for _, condition := range conditions {
		a.Spec.Command.Shell += "(" + condition + ") >/dev/null 2>&1 || cat <<'END'\nnot so: " + condition + "\nEND\n"
	}
	r.start(a).prints("")
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// tree makes a folder that anyone may write to, holding files given as name and content.
func tree(t testing.TB, files ...string) string {
	t.Helper()
	dir, err := realPath(t.TempDir())
	must(t, err)
	must(t, os.Chmod(dir, 0o777))
	for i := 0; i < len(files); i += 2 {
		name := filepath.Join(dir, files[i])
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		must(t, os.WriteFile(name, []byte(files[i+1]), 0o644))
	}
	return dir
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}
