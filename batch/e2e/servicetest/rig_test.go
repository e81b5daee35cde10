//go:build unix

package servicetest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/db/dbtest"
)

// rig is a server with 4 cores that cost 1 a second, and its administrator.
type rig struct {
	*sheaftest.Client
	t      *testing.T
	env    *sheaftest.Env
	server *sheaftest.Server
	config string
}

// newRig ends its test with the check of what is left in the database and the store. driver has
// more settings for that section of the config.
func newRig(t *testing.T, database, driver string) *rig {
	t.Helper()
	env := sheaftest.NewEnv(t)
	env.Vars["SHEAF_DB"], env.Vars["SHEAF_CORES"], env.Vars["SHEAF_MEMORY"] = database, "4", "64Gi"
	config := env.Write("sheaf.yaml", "pools: [{name: standard, price_per_core_hour: 3600}]\nexecutor: {kill_grace: 1s}\ndriver: {retry_backoff: 50ms, "+driver+"}")
	r := &rig{t: t, env: env, config: config, server: env.Launch("sheaf", "serve", "--config", config).Await()}
	r.Client = r.server.Admin()
	t.Cleanup(func() {
		if r.stop(); t.Failed() {
			t.Log(r.server.Stderr())
		}
		env.MustRun("admin", "check")
	})
	return r
}

// stop does not kill the server, whose watchdog would still be at work when the folders are removed.
func (r *rig) stop() {
	if r.server.Running() {
		r.server.Stop()
	}
}

// restart kills the server if it is running.
func (r *rig) restart() {
	r.server.Restart()
	r.t.Cleanup(r.stop)
}

func onSQLite(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	return newRig(t, "", "")
}

func onBoth(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, onSQLite(t)) })
	t.Run("mysql", func(t *testing.T) {
		sheaftest.SkipIfShort(t)
		t.Parallel()
		test(t, newRig(t, dbtest.MySQLURL(t), ""))
	})
}

var self, _ = os.Executable()

// The commands of a server, and of a client of the service named web.
var (
	serveCommand = fmt.Sprintf("exec '%s' web", self)
	fetchCommand = fmt.Sprintf(`'%s' fetch "$SHEAF_SERVICE_WEB_HTTP"`, self)
)

func job(command string, after ...string) batch.Spec {
	return batch.Spec{Command: batch.Command{Shell: command}, After: after, Resources: batch.Resources{CPU: "100m", Memory: "256Mi"}}
}

// web is a service whose instances run some commands and then answer with text.
func web(name, text string, instances int, first ...string) batch.Spec {
	spec := job(strings.Join(append(first, serveCommand), "; "))
	spec.Name, spec.Env = name, batch.Env{{Name: "TEXT", Value: text}}
	spec.Service = &batch.Service{Instances: &instances, Ports: []string{"http"}, Ready: &batch.Probe{Port: "http", Path: "/"}}
	return spec
}

// kept is the service named web, held until it is cancelled.
func kept(text string, instances int, first ...string) batch.Spec {
	spec := web("web", text, instances, first...)
	spec.Service.Keep = true
	return spec
}

func (r *rig) encode(value any) string {
	r.t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		r.t.Fatal(err)
	}
	return string(text)
}

func (r *rig) body(jobs ...batch.Spec) string { return r.encode(map[string]any{"jobs": jobs}) }

// gate is a command that waits, and what lets it go on.
func (r *rig) gate() (wait string, open func()) {
	name := filepath.Join(r.t.TempDir(), "open")
	return fmt.Sprintf("while [ ! -e '%s' ]; do sleep 0.1; done", name), func() { r.env.MustExec("touch", name) }
}

// ref is one job. Most tests have their service first in its batch.
type ref struct {
	*rig
	batchID, jobID int64
}

// submit returns the first of the jobs.
func (r *rig) submit(jobs ...batch.Spec) ref {
	r.t.Helper()
	return ref{r, r.Submit(r.body(jobs...)), 1}
}

func (j ref) job(id int64) ref { return ref{j.rig, j.batchID, id} }

func (j ref) batchPath() string { return fmt.Sprintf("/batches/%d", j.batchID) }

func (j ref) path() string { return fmt.Sprintf("%s/jobs/%d", j.batchPath(), j.jobID) }

func (j ref) get() batch.Job { return j.Job(j.batchID, j.jobID) }

func (j ref) log() string { return j.Log(j.batchID, j.jobID) }

func (j ref) status() batch.Rollout {
	return sheaftest.Get[batch.Rollout](j.Client, "%s/rollout", j.path())
}

func (j ref) post(path string) { j.Must(http.StatusOK, http.MethodPost, path, "") }

func (j ref) cancel() { j.post(j.path() + "/cancel") }

func (j ref) batchEnds(state batch.State) {
	j.t.Helper()
	j.Finish(j.batchID, state)
}

// append adds a job to the batch.
func (j ref) append(spec batch.Spec) ref {
	j.t.Helper()
	return j.job(sheaftest.Decode[batch.Added](j.t, j.Must(http.StatusOK, http.MethodPost, j.batchPath()+"/jobs", j.encode(spec))).StartJobID)
}

// becomes waits until look returns want.
func (j ref) becomes(want string, look func() string) ref {
	j.t.Helper()
	for deadline := time.Now().Add(sheaftest.Timeout); ; time.Sleep(25 * time.Millisecond) {
		got := look()
		if got == want {
			return j
		}
		if time.Now().After(deadline) {
			j.t.Fatalf("job %d stays at %q, want %q\n%+v\n%s", j.jobID, got, want, j.get().Attempts, j.log())
		}
	}
}

// reaches waits for the job's state, and checks the message of its last attempt.
func (j ref) reaches(state batch.JobState, message ...string) ref {
	j.t.Helper()
	j.becomes(string(state), func() string { return string(j.get().State) })
	if len(message) > 0 {
		attempts := j.get().Attempts
		wantInOrder(j.t, attempts[len(attempts)-1].Message, message...)
	}
	return j
}

// summary is the rollout's state and each instance's version, state and attempt, such as
// "rolled_forward: 2/ready#2 2/ready#2".
func (j ref) summary() string {
	status := j.status()
	text := string(status.State) + ":"
	for _, in := range status.Instances {
		text += fmt.Sprintf(" %d/%s#%d", in.Version, in.State, in.Attempt)
	}
	return text
}

func (j ref) shows(summary string) ref {
	j.t.Helper()
	return j.becomes(summary, j.summary)
}

// up waits until a new service has all its instances ready.
func (j ref) up(instances int) ref {
	j.t.Helper()
	return j.shows("none:" + strings.Repeat(" 1/ready#1", instances))
}

func (j ref) addresses() (all []string) {
	for _, in := range j.status().Instances {
		all = append(all, in.Addresses["http"])
	}
	return all
}

// answers checks what each address says, with "-" for no answer.
func (j ref) answers(addresses []string, want string) {
	j.t.Helper()
	texts := make([]string, len(addresses))
	for i, address := range addresses {
		var err error
		if texts[i], err = fetch(address, "/"); err != nil {
			texts[i] = "-"
		}
	}
	if got := strings.Join(texts, " "); got != want {
		j.t.Errorf("%v answer %q, want %q", addresses, got, want)
	}
}

func (j ref) crash(instance int) {
	j.t.Helper()
	if text, err := fetch(j.addresses()[instance], "/crash"); err == nil {
		j.t.Fatalf("asked to crash, instance %d says %q", instance, text)
	}
}

// trail has a line for each entry of the batch's reason trail.
func (j ref) trail() (lines string) {
	for _, e := range sheaftest.Get[batch.TrailPage](j.Client, "%s/trail?limit=1000", j.batchPath()).Trail {
		lines += fmt.Sprintf("%s|%s|%s|%s\n", e.Action, e.User, e.Reason, e.Detail)
	}
	return lines
}

// wantInOrder checks that text has the parts, in order.
func wantInOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Errorf("want %q, of %q in that order, in:\n%s", part, parts, text)
			return
		}
	}
}
