//go:build unix

package runtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/db/dbtest"
)

func TestMain(m *testing.M) { sheaftest.Main(m) }

type object = map[string]any

// onBoth runs a test on SQLite, as the default gives it, and on MySQL.
func onBoth(t *testing.T, test func(*testing.T, *sheaftest.Env)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		onDatabase(t, "", test)
	})
	t.Run("mysql", func(t *testing.T) {
		t.Parallel()
		sheaftest.SkipIfShort(t)
		onDatabase(t, dbtest.MySQLURL(t), test)
	})
}

// onDatabase runs a test, and then checks what it left in the database and the store.
func onDatabase(t *testing.T, database string, test func(*testing.T, *sheaftest.Env)) {
	env := sheaftest.NewEnv(t)
	env.Vars["SHEAF_DB"] = database
	test(t, env)
	env.MustRun("admin", "check")
}

// serve starts a server with room for several jobs, whatever the machine's size.
func serve(t *testing.T, env *sheaftest.Env, config string, flags ...string) *sheaftest.Server {
	t.Helper()
	argv := []string{"sheaf", "serve", "--cores", "8", "--memory", "64Gi", "--config", env.Write("sheaf.yaml", config)}
	server := env.Launch(append(argv, flags...)...).Await()
	server.StopAtEnd()
	return server
}

func submit(t *testing.T, c *sheaftest.Client, jobs ...object) int64 {
	t.Helper()
	body, err := json.Marshal(object{"jobs": jobs})
	sheaftest.Must(t, err)
	return c.Submit(string(body))
}

// skipIfCaveat skips the test if a trial job gets a caveat, which means that this machine lacks something.
func skipIfCaveat(t *testing.T, c *sheaftest.Client, lack lifecycle.Caveats, what string) {
	t.Helper()
	id := submit(t, c, object{"command": "true"})
	c.Finish(id, batch.StateSuccess)
	if slices.Contains(c.Job(id, 1).Notes, lack.Notes()[0]) {
		sheaftest.SkipMissing(t, what)
	}
}

func awaitLog(t *testing.T, c *sheaftest.Client, id, jobID int64, attempt int, text string) {
	t.Helper()
	sheaftest.Eventually(t, fmt.Sprintf("%q in the log of job %d", text, jobID), func() bool {
		reply, err := c.Do("GET", fmt.Sprintf("/batches/%d/jobs/%d/log?attempt=%d", id, jobID, attempt), nil)
		return err == nil && reply.Status == http.StatusOK && strings.Contains(string(reply.Body), text)
	})
}

// wantJob checks a job's state, and how each of its attempts ended.
func wantJob(t *testing.T, job batch.Job, state batch.JobState, outcomes ...batch.Outcome) {
	t.Helper()
	same := slices.EqualFunc(job.Attempts, outcomes, func(a batch.Attempt, o batch.Outcome) bool { return a.Outcome == o })
	if job.State != state || !same {
		t.Fatalf("job %d is %s after %+v, want %s after %v", job.JobID, job.State, job.Attempts, state, outcomes)
	}
}

// A livenessPipe is a named pipe that a job's processes hold open. It tells whether any is alive without
// their ids, which are different inside a sandbox.
type livenessPipe struct {
	t    *testing.T
	path string
	fd   int
}

func newLivenessPipe(t *testing.T) livenessPipe {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pipe")
	sheaftest.Must(t, syscall.Mkfifo(path, 0o600))
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	sheaftest.Must(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	return livenessPipe{t: t, path: path, fd: fd}
}

// scriptIgnoringSIGTERM holds the pipe and ignores SIGTERM, as does the child that it leaves in the background.
func (p livenessPipe) scriptIgnoringSIGTERM() string {
	return fmt.Sprintf("exec 3>'%s'; trap '' TERM; sleep 600 & echo started; sleep 600", p.path)
}

func (p livenessPipe) hasLiveProcess() bool {
	_, err := syscall.Read(p.fd, make([]byte, 1))
	return errors.Is(err, syscall.EAGAIN)
}

func (p livenessPipe) wantLive(want bool, when string) {
	p.t.Helper()
	if p.hasLiveProcess() != want {
		p.t.Fatalf("%s: the job has live processes: %t, want %t", when, !want, want)
	}
}
