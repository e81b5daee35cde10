//go:build unix

package runtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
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
	t.Run("sqlite", func(t *testing.T) { t.Parallel(); on(t, "", test) })
	t.Run("mysql", func(t *testing.T) { t.Parallel(); sheaftest.SkipIfShort(t); on(t, dbtest.MySQLURL(t), test) })
}

// on runs a test, and then the check of what it left in the database and the store.
func on(t *testing.T, database string, test func(*testing.T, *sheaftest.Env)) {
	env := sheaftest.NewEnv(t)
	env.Vars["SHEAF_DB"] = database
	test(t, env)
	env.MustRun("admin", "check")
}

// serve starts a server with room for several jobs, whatever the machine's size. It is stopped and
// not killed at the end, or its watchdog would still be at work when the folders are removed.
func serve(t *testing.T, env *sheaftest.Env, config string, flags ...string) *sheaftest.Server {
	t.Helper()
	argv := []string{"sheaf", "serve", "--cores", "8", "--memory", "64Gi", "--config", env.Write("sheaf.yaml", config)}
	server := env.Launch(append(argv, flags...)...).Await()
	t.Cleanup(func() {
		if server.Running() {
			server.Stop()
		}
	})
	return server
}

func submit(t *testing.T, c *sheaftest.Client, jobs ...object) int64 {
	t.Helper()
	body, err := json.Marshal(object{"jobs": jobs})
	sheaftest.Must(t, err)
	return c.Submit(string(body))
}

// require skips the test if the server says of a trial job that it lacks something.
func require(t *testing.T, c *sheaftest.Client, lack lifecycle.Caveats, what string) {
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

// A tether is a named pipe that a job's processes hold open. It tells whether any is alive without
// their ids, which are different inside a sandbox.
type tether struct {
	t    *testing.T
	path string
	fd   int
}

func newTether(t *testing.T) tether {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tether")
	sheaftest.Must(t, syscall.Mkfifo(path, 0o600))
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	sheaftest.Must(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	return tether{t, path, fd}
}

// stubborn is a script that ignores SIGTERM, as does the child that it leaves in the background.
func (p tether) stubborn() string {
	return fmt.Sprintf("exec 3>'%s'; trap '' TERM; sleep 600 & echo started; sleep 600", p.path)
}

func (p tether) held() bool {
	_, err := syscall.Read(p.fd, make([]byte, 1))
	return errors.Is(err, syscall.EAGAIN)
}

func (p tether) want(held bool, when string) {
	p.t.Helper()
	if p.held() != held {
		p.t.Fatalf("%s: the job has live processes: %t, want %t", when, !held, held)
	}
}

// newGate returns a command that waits, and the function that lets it go on.
func newGate(t *testing.T) (wait string, open func()) {
	path := filepath.Join(t.TempDir(), "open")
	return fmt.Sprintf("until [ -e '%s' ]; do sleep 0.05; done", path), func() { sheaftest.Must(t, os.WriteFile(path, nil, 0o600)) }
}
