//go:build unix

package upgradetest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/db/dbtest"
)

// restore puts the release's data into an empty database and a new store.
func restore(t *testing.T, databaseURL string) (*sheaftest.Env, record) {
	dir := fixtureDir(databaseURL)
	env := newEnv(t, databaseURL)
	env.Vars["SHEAF_CONFIG"] = env.Write("sheaf.yaml", fmt.Sprintf(config, "10m"))
	sheaftest.Must(t, os.CopyFS(env.Vars["SHEAF_STORE"], os.DirFS(filepath.Join(dir, "store"))))

	statements, err := os.ReadFile(filepath.Join(dir, "dump.sql"))
	sheaftest.Must(t, err)
	database := dbtest.Connect(t, databaseURL)
	defer database.Close()
	database.SetMaxOpenConns(1) // A dump sets variables of its session, and may be one transaction.
	for statement := range strings.SplitSeq(strings.TrimSpace(string(statements)), ";\n") {
		if _, err := database.Exec(statement); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}

	text, err := os.ReadFile(filepath.Join(dir, "answers.json"))
	sheaftest.Must(t, err)
	var saved record
	sheaftest.Must(t, json.Unmarshal(text, &saved))
	if len(saved.Answers) == 0 {
		t.Fatal("the fixture has no answers")
	}
	return env, saved
}

func TestAllThatTheReleaseAnsweredIsStillAnswered(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, databaseURL string) {
		env, saved := restore(t, databaseURL)
		// The release saw its lease as expired. A machine whose clock is behind the fixture's would not.
		dbtest.Exec(t, databaseURL, "UPDATE lease SET expires_at = 0")
		server := env.Serve()
		admin := server.Admin()
		for _, want := range saved.Answers {
			wantSameAnswer(t, admin, want)
		}

		// The release did not tell an element's array, but what it stored is enough to.
		wantEqual(t, "a plain job's array", admin.Job(finishedBatch, 1).Array, nil)
		wantEqual(t, "an element with an item", fmt.Sprint(admin.Job(finishedBatch, 3).Array), "&{2 2 1 map[SAMPLE:b]}")
		wantEqual(t, "an element of a count", fmt.Sprint(admin.Job(finishedBatch, 4).Array), "&{4 2 0 map[]}")

		pat := server.Client(saved.UserToken)
		pat.Must(http.StatusOK, "GET", at(finishedBatch, ""), "")
		pat.Must(http.StatusNotFound, "GET", at(failedBatch, ""), "")

		wantReplayed(t, admin.Must(http.StatusCreated, "POST", "/batches", finishedRequest, "Idempotency-Key", finishedKey))
		wantReplayed(t, admin.Must(http.StatusOK, "POST", at(openBatch, "/jobs"), lastBunch))
		sheaftest.WantIn(t, env.MustRun("admin", "check"), "The check passed (batches: 8,")
	})
}

func wantReplayed(t *testing.T, reply sheaftest.Reply) {
	t.Helper()
	if reply.Header.Get("Idempotent-Replayed") != "true" {
		t.Errorf("a request that the release took is not known as a repeat: %v", reply)
	}
}

// reworded maps the release's sentences to today's. These are not stored, but written for each reply.
var reworded = strings.NewReplacer(
	"the image is not used: the local executor runs the command on the server's machine",
	"no image was used: the command ran with the programs of the server's machine",
)

func wantSameAnswer(t *testing.T, admin *sheaftest.Client, want answer) {
	t.Helper()
	got := admin.Must(want.Status, "GET", want.Path, "")
	switch {
	case want.Status != http.StatusOK:
	case want.JSON != nil:
		old := sheaftest.Decode[any](t, sheaftest.Reply{Body: []byte(reworded.Replace(string(want.JSON)))})
		for _, difference := range differences("", old, sheaftest.Decode[any](t, got)) {
			t.Errorf("GET %s: %s", want.Path, difference)
		}
	case !bytes.Equal(got.Body, want.Bytes):
		t.Errorf("GET %s: got %q, and the release gave %q", want.Path, got.Body, want.Bytes)
	}
}

// differences lists the values of the old JSON that the current JSON has lost or changed. An object may
// have gained members.
func differences(pointer string, old, current any) (found []string) {
	switch old := old.(type) {
	case map[string]any:
		members, ok := current.(map[string]any)
		if !ok {
			break
		}
		for name, value := range old {
			member, present := members[name]
			if !present {
				found = append(found, fmt.Sprintf("%s/%s is gone, and was %v", pointer, name, value))
				continue
			}
			found = append(found, differences(pointer+"/"+name, value, member)...)
		}
		return found
	case []any:
		elements, ok := current.([]any)
		if !ok || len(elements) != len(old) {
			break
		}
		for i := range old {
			found = append(found, differences(fmt.Sprint(pointer, "/", i), old[i], elements[i])...)
		}
		return found
	default:
		if old == current {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s is %v, and was %v", pointer, current, old)}
}

func TestTheReleasesWorkCarriesOn(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, databaseURL string) {
		env, saved := restore(t, databaseURL)
		sheaftest.WantIn(t, env.MustRun("admin", "migrate"), "up to date")
		env.MustRun("admin", "check")
		server := env.Launch("sheaf", "serve").Await()
		admin := server.Admin()

		wantRunningBatchToEnd(t, admin)
		wantOpenBatchToCommit(t, admin)
		wantFailedBatchToRerun(t, admin)
		wantServiceToCarryOn(t, admin, saved)

		// A new job can wait for a name that the release stored, and read a file that it stored.
		admin.Must(http.StatusOK, "POST", at(finishedBatch, "/jobs"),
			`{"after": ["align"], "command": "cat b.txt", "input_files": [{"from": "batch://aligned/b.txt", "to": "b.txt"}]}`)
		admin.Finish(finishedBatch, batch.StateSuccess)
		wantEqual(t, "the new job's parents", fmt.Sprint(admin.Job(finishedBatch, 7).ParentIDs), "[2 3]")
		wantEqual(t, "the new job's log", admin.Log(finishedBatch, 7), "index\nb\n")

		wantEqual(t, "the next batch's id", admin.Submit(`{"jobs": [{"command": "true"}]}`), serviceBatch+1)
		server.Stop()
		env.MustRun("admin", "check")
	})
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func outcomes(job batch.Job) string {
	var all []string
	for _, attempt := range job.Attempts {
		all = append(all, string(attempt.Outcome))
	}
	return strings.Join(all, " ")
}

func wantRunningBatchToEnd(t *testing.T, admin *sheaftest.Client) {
	admin.Finish(runningBatch, batch.StateSuccess)
	wantEqual(t, "the attempts of the job that had ended", outcomes(admin.Job(runningBatch, 1)), "exited")
	wantEqual(t, "the attempts of a job that was running", outcomes(admin.Job(runningBatch, 2)), "lost exited")
	wantEqual(t, "its first log", admin.Text("/batches/%d/jobs/2/log?attempt=1", runningBatch), "attempt 1\n")
	wantEqual(t, "the last job's log", admin.Log(runningBatch, 5), "gathered\n")

	admin.Must(http.StatusOK, "POST", at(runningBatch, "/updates/2/commit"), "")
	admin.Finish(runningBatch, batch.StateSuccess)
	wantEqual(t, "the staged job's log", admin.Log(runningBatch, 6), "staged\n")
}

func wantOpenBatchToCommit(t *testing.T, admin *sheaftest.Client) {
	refusal := admin.Must(http.StatusConflict, "POST", at(openBatch, "/commit"), "")
	wantEqual(t, "the commit with a gap", refusal.Code(), "missing_jobs")
	admin.Must(http.StatusOK, "POST", at(openBatch, "/jobs"), `{"job_id": 2, "after": ["first"], "command": "echo middle"}`)
	admin.Must(http.StatusOK, "POST", at(openBatch, "/commit"), "")
	admin.Finish(openBatch, batch.StateSuccess)
	logs := admin.Log(openBatch, 1) + admin.Log(openBatch, 2) + admin.Log(openBatch, 3)
	wantEqual(t, "the open batch's logs", logs, "uploaded\nmiddle\nlast\n")
}

func wantFailedBatchToRerun(t *testing.T, admin *sheaftest.Client) {
	admin.Must(http.StatusOK, "POST", at(failedBatch, "/rerun"), "")
	admin.Finish(failedBatch, batch.StateSuccess)
	wantEqual(t, "the logs after the rerun", admin.Log(failedBatch, 1)+admin.Log(failedBatch, 2), "mended\nchild\n")
}

func wantServiceToCarryOn(t *testing.T, admin *sheaftest.Client, saved record) {
	i := slices.IndexFunc(saved.Answers, func(a answer) bool { return a.Path == at(serviceBatch, "/jobs/1/rollout") })
	before := sheaftest.Decode[batch.Rollout](t, sheaftest.Reply{Body: saved.Answers[i].JSON})

	// Each instance runs again with the spec that was rolled out. It keeps its port only if that is free here.
	for instance, old := range before.Instances {
		logPath := fmt.Sprintf("/jobs/1/log?instance=%d&attempt=%d", instance, old.Attempt+1)
		awaitLog(t, admin, at(serviceBatch, logPath), fmt.Sprint("bonjour from ", instance))
	}
	awaitService(t, admin, 2)
	sheaftest.Eventually(t, "the dependent to succeed", func() bool { return admin.Job(serviceBatch, 2).State == batch.Success })
	sheaftest.WantIn(t, admin.Log(serviceBatch, 2), ",127.0.0.1:", "\nattempt 2\n")

	admin.Must(http.StatusOK, "PUT", at(serviceBatch, "/jobs/1"), serviceSpec("hola"))
	awaitService(t, admin, 3)
	awaitLog(t, admin, at(serviceBatch, "/jobs/1/log?instance=1"), "hola from 1")
	admin.Must(http.StatusOK, "POST", at(serviceBatch, "/cancel"), "")
	admin.Finish(serviceBatch, batch.StateCancelled)
}
