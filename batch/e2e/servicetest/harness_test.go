//go:build unix

package servicetest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/db/dbtest"
)

// harness is a server with 4 cores that cost 1 a second, and its administrator.
type harness struct {
	*sheaftest.Client
	t      *testing.T
	env    *sheaftest.Env
	server *sheaftest.Server
	config string
}

// newHarness ends its test with the check of what is left in the database and the store. driver has
// more settings for that section of the config.
func newHarness(t *testing.T, database, driver string) *harness {
	t.Helper()
	env := sheaftest.NewEnv(t)
	env.Vars["SHEAF_DB"] = database
	env.Vars["SHEAF_CORES"] = "4"
	env.Vars["SHEAF_MEMORY"] = "64Gi"
	config := env.Write("sheaf.yaml", "pools: [{name: standard, price_per_core_hour: 3600}]\nexecutor: {kill_grace: 1s}\ndriver: {retry_backoff: 50ms, "+driver+"}")
	h := &harness{t: t, env: env, config: config, server: env.Launch("sheaf", "serve", "--config", config).Await()}
	h.Client = h.server.Admin()
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(h.server.Stderr())
		}
		env.MustRun("admin", "check")
	})
	h.server.StopAtEnd()
	return h
}

// restart kills the server if it is running.
func (h *harness) restart() {
	h.server.Restart()
	h.server.StopAtEnd()
}

func onSQLite(t *testing.T) *harness {
	t.Helper()
	t.Parallel()
	return newHarness(t, "", "")
}

func onBoth(t *testing.T, test func(*testing.T, *harness)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, onSQLite(t)) })
	t.Run("mysql", func(t *testing.T) {
		sheaftest.SkipIfShort(t)
		t.Parallel()
		test(t, newHarness(t, dbtest.MySQLURL(t), ""))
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

func (h *harness) encode(value any) string {
	h.t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		h.t.Fatal(err)
	}
	return string(text)
}

func (h *harness) body(jobs ...batch.Spec) string { return h.encode(map[string]any{"jobs": jobs}) }

// jobRef is one job. Most tests have their service first in its batch.
type jobRef struct {
	*harness
	batchID, jobID int64
}

// submit returns the first of the jobs.
func (h *harness) submit(jobs ...batch.Spec) jobRef {
	h.t.Helper()
	return jobRef{h, h.Submit(h.body(jobs...)), 1}
}

func (j jobRef) job(id int64) jobRef { return jobRef{j.harness, j.batchID, id} }

func (j jobRef) batchPath() string { return fmt.Sprintf("/batches/%d", j.batchID) }

func (j jobRef) path() string { return fmt.Sprintf("%s/jobs/%d", j.batchPath(), j.jobID) }

func (j jobRef) get() batch.Job { return j.Job(j.batchID, j.jobID) }

func (j jobRef) log() string { return j.Log(j.batchID, j.jobID) }

func (j jobRef) status() batch.Rollout {
	return sheaftest.Get[batch.Rollout](j.Client, "%s/rollout", j.path())
}

func (j jobRef) post(path string) { j.Must(http.StatusOK, http.MethodPost, path, "") }

func (j jobRef) cancel() { j.post(j.path() + "/cancel") }

func (j jobRef) awaitBatch(state batch.State) {
	j.t.Helper()
	j.Finish(j.batchID, state)
}

// append adds a job to the batch.
func (j jobRef) append(spec batch.Spec) jobRef {
	j.t.Helper()
	return j.job(sheaftest.Decode[batch.Added](j.t, j.Must(http.StatusOK, http.MethodPost, j.batchPath()+"/jobs", j.encode(spec))).StartJobID)
}

// await waits until look returns want.
func (j jobRef) await(want string, look func() string) jobRef {
	j.t.Helper()
	var got string
	matched := sheaftest.Poll(func() bool {
		got = look()
		return got == want
	})
	if !matched {
		j.t.Fatalf("job %d stays at %q, want %q\n%+v\n%s", j.jobID, got, want, j.get().Attempts, j.log())
	}
	return j
}

// awaitState waits for the job's state, and checks the message of its last attempt.
func (j jobRef) awaitState(state batch.JobState, message ...string) jobRef {
	j.t.Helper()
	j.await(string(state), func() string { return string(j.get().State) })
	if len(message) > 0 {
		attempts := j.get().Attempts
		wantInOrder(j.t, attempts[len(attempts)-1].Message, message...)
	}
	return j
}

// summary is the rollout's state and each instance's version, state and attempt, such as
// "rolled_forward: 2/ready#2 2/ready#2".
func (j jobRef) summary() string {
	status := j.status()
	text := string(status.State) + ":"
	for _, in := range status.Instances {
		text += fmt.Sprintf(" %d/%s#%d", in.Version, in.State, in.Attempt)
	}
	return text
}

func (j jobRef) awaitSummary(summary string) jobRef {
	j.t.Helper()
	return j.await(summary, j.summary)
}

// awaitReady waits until a new service has all its instances ready.
func (j jobRef) awaitReady(instances int) jobRef {
	j.t.Helper()
	return j.awaitSummary("none:" + strings.Repeat(" 1/ready#1", instances))
}

func (j jobRef) addresses() (all []string) {
	for _, in := range j.status().Instances {
		all = append(all, in.Addresses["http"])
	}
	return all
}

// wantAnswers checks what each address says, with "-" for no answer.
func (j jobRef) wantAnswers(addresses []string, want string) {
	j.t.Helper()
	texts := make([]string, len(addresses))
	for i, address := range addresses {
		var err error
		texts[i], err = fetch(address, "/")
		if err != nil {
			texts[i] = "-"
		}
	}
	if got := strings.Join(texts, " "); got != want {
		j.t.Errorf("%v answer %q, want %q", addresses, got, want)
	}
}

func (j jobRef) crash(instance int) {
	j.t.Helper()
	if text, err := fetch(j.addresses()[instance], "/crash"); err == nil {
		j.t.Fatalf("asked to crash, instance %d says %q", instance, text)
	}
}

// trail has a line for each entry of the batch's reason trail.
func (j jobRef) trail() (lines string) {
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
		_, rest, found = strings.Cut(rest, part)
		if !found {
			t.Errorf("want %q, of %q in that order, in:\n%s", part, parts, text)
			return
		}
	}
}
