//go:build unix

package upgradetest

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/db/dbtest"
)

var generate = flag.Bool("generate", false, "build the release from git, and have it write testdata anew")

func TestGenerateFixture(t *testing.T) {
	if !*generate {
		t.Skip("rewrites testdata, so it runs only with -generate")
	}
	program := buildRelease(t)
	dbtest.Each(t, func(t *testing.T, databaseURL string) {
		env := newEnv(t, databaseURL)
		env.Vars["SHEAF_CONFIG"] = env.Write("sheaf.yaml", fmt.Sprintf(config, "3s"))
		server := env.Launch(program, "serve").Await()
		admin := server.Admin()
		userToken := addAccounts(t, admin)
		addEndedBatches(t, admin)
		addOpenBatch(admin)
		addRunningBatches(t, admin)
		server.Kill() // This leaves attempts running in the database, as a server that is stopped does not.

		// A server with no executor changes nothing, so its answers describe the dump.
		server = env.Launch(program, "serve", "--executor", "none").Await()
		admin = server.Admin()
		sheaftest.Eventually(t, "the lease to run out", func() bool {
			return admin.Job(runningBatch, 4).WaitingFor.Reason == "no_executor"
		})
		answers := collectAnswers(t, admin)
		server.Stop()
		env.MustExec(program, "admin", "check")

		dir := fixtureDir(databaseURL)
		sheaftest.Must(t, os.RemoveAll(dir))
		sheaftest.Must(t, os.CopyFS(filepath.Join(dir, "store"), os.DirFS(env.Vars["SHEAF_STORE"])))
		sheaftest.Must(t, os.WriteFile(filepath.Join(dir, "dump.sql"), []byte(dump(t, env, databaseURL)), 0o644))
		sheaftest.Must(t, os.WriteFile(filepath.Join(dir, "answers.json"), encodeRecord(t, userToken, answers), 0o644))
	})
}

func buildRelease(t *testing.T) (program string) {
	dir := t.TempDir()
	const script = `git -C "$1" archive -o "$PWD/source.tar" "$2"; tar -xf source.tar; go build -o sheaf ./cmd/sheaf`
	cmd := exec.Command("sh", "-euc", script, "sh", sheaftest.Root(t), release)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building the release: %v\n%s", err, output)
	}
	return filepath.Join(dir, "sheaf")
}

func addAccounts(t *testing.T, admin *sheaftest.Client) (userToken string) {
	admin.Must(http.StatusCreated, "POST", "/projects", `{"name": "lab", "retention": "36500d", "spending_limit": 1000}`)
	admin.Must(http.StatusCreated, "POST", "/users", `{"name": "pat", "projects": ["lab"]}`)
	admin.Must(http.StatusOK, "PUT", "/projects/lab/secrets/lab-key", "")
	admin.Must(http.StatusOK, "PUT", "/projects/lab/files/shared/notes.txt", "for every batch\n")
	reply := admin.Must(http.StatusCreated, "POST", "/users/pat/tokens", "")
	return sheaftest.Decode[struct{ Token string }](t, reply).Token
}

func addEndedBatches(t *testing.T, admin *sheaftest.Client) {
	admin.Must(http.StatusCreated, "POST", "/batches", finishedRequest, "Idempotency-Key", finishedKey)
	admin.Finish(finishedBatch, batch.StateSuccess)
	admin.Must(http.StatusOK, "POST", at(finishedBatch, "/jobs"), `{"name": "report", "after": ["call"], "command": "echo appended"}`)
	admin.Finish(finishedBatch, batch.StateSuccess)

	// The first job fails twice. Its replaced spec has not run, and waits for a rerun.
	admin.Submit(`{"name": "failed", "jobs": [
		{"name": "broken", "command": "echo attempt $SHEAF_ATTEMPT >&2; exit 3", "retry": {"attempts": 2}},
		{"after": ["broken"], "command": "echo child"},
		{"after": ["broken"], "command": "echo cleanup", "always_run": true}]}`)
	admin.Finish(failedBatch, batch.StateFailure)
	admin.Must(http.StatusOK, "PUT", at(failedBatch, "/jobs/1?reason=typo"), `{"name": "broken", "command": "echo mended"}`)

	admin.Submit(`{"name": "cancelled", "jobs": [{"command": "echo started; sleep 3600"}]}`)
	awaitLog(t, admin, at(cancelledBatch, "/jobs/1/log"), "started")
	admin.Must(http.StatusOK, "POST", at(cancelledBatch, "/cancel"), `{"reason": "not needed"}`)
	admin.Finish(cancelledBatch, batch.StateCancelled)

	admin.Submit(`{"name": "archived", "jobs": [{"command": "true"}]}`)
	admin.Finish(archivedBatch, batch.StateSuccess)
	admin.Must(http.StatusOK, "POST", at(archivedBatch, "/archive"), "")

	admin.Submit(`{"name": "deleted"}`)
	admin.Must(http.StatusNoContent, "DELETE", at(deletedBatch, ""), "")

	admin.Must(http.StatusOK, "POST", "/api/v1alpha/batches/create-fast", `{
		"batch": {"billing_project": "default", "token": "hail", "n_jobs": 1, "n_job_groups": 1},
		"job_groups": [{"job_group_id": 1, "in_update_parent_id": 0, "attributes": {"name": "group"}}],
		"bunch": [{"job_id": 1, "in_update_job_group_id": 1,
		           "process": {"type": "docker", "image": "ubuntu:24.04", "command": ["echo", "hail"]}}]}`)
	admin.Finish(hailBatch, batch.StateSuccess)
}

func addOpenBatch(admin *sheaftest.Client) {
	admin.Submit(`{"name": "open", "n_jobs": 3}`)
	admin.Must(http.StatusOK, "PUT", at(openBatch, "/files/script.sh?executable=true"), "#!/bin/sh\necho uploaded\n")
	admin.Must(http.StatusOK, "POST", at(openBatch, "/jobs"), lastBunch)
	admin.Must(http.StatusOK, "POST", at(openBatch, "/jobs"), firstBunch)
}

// addRunningBatches starts jobs that sleep in their first attempt, and succeed in any other.
func addRunningBatches(t *testing.T, admin *sheaftest.Client) {
	const sleepOnce = `echo attempt $SHEAF_ATTEMPT; [ $SHEAF_ATTEMPT -gt 1 ] || sleep 3600`

	// Job 1 has ended, 2 and 3 run, 4 waits for its turn and 5 for its parents. Job 6 is staged.
	admin.Submit(`{"name": "running", "max_running": 2, "jobs": [
		{"name": "done", "command": "echo done"},
		{"name": "slow", "after": ["done"], "array": {"count": 2}, "command": "` + sleepOnce + `"},
		{"name": "queued", "after": ["done"], "priority": -1, "command": "echo queued"},
		{"after": ["slow", "queued"], "command": "echo gathered"}]}`)
	awaitLog(t, admin, at(runningBatch, "/jobs/2/log"), "attempt 1")
	awaitLog(t, admin, at(runningBatch, "/jobs/3/log"), "attempt 1")
	admin.Must(http.StatusOK, "PATCH", at(runningBatch, ""), `{"priority": 5}`)
	admin.Must(http.StatusCreated, "POST", at(runningBatch, "/updates"), `{"n_jobs": 1}`)
	admin.Must(http.StatusOK, "POST", at(runningBatch, "/jobs?update=2"), `{"job_id": 6, "parent_ids": [2], "command": "echo staged"}`)

	// The service has been rolled out once, and has a dependent that runs.
	admin.Submit(`{"name": "service", "jobs": [` + serviceSpec("hello") + `,
		{"after": ["web"], "command": "echo $SHEAF_SERVICE_WEB_HTTP; ` + sleepOnce + `"}]}`)
	awaitService(t, admin, 1)
	admin.Must(http.StatusOK, "PUT", at(serviceBatch, "/jobs/1"), serviceSpec("bonjour"))
	awaitService(t, admin, 2)
	awaitLog(t, admin, at(serviceBatch, "/jobs/1/log?instance=0"), "bonjour")
	awaitLog(t, admin, at(serviceBatch, "/jobs/1/log?instance=1"), "bonjour")
	awaitLog(t, admin, at(serviceBatch, "/jobs/2/log"), "attempt 1")
}

// collectAnswers asks about everything that is stored.
func collectAnswers(t *testing.T, admin *sheaftest.Client) []answer {
	paths := []string{
		"/users", "/users/pat/tokens", "/projects", "/projects/lab/files", "/projects/lab/files/shared/notes.txt",
		"/batches", "/batches?archived=true", "/batches?attr=cohort=2024", at(deletedBatch, ""),
		at(finishedBatch, "/jobs?attr=SAMPLE=b"), at(runningBatch, "/jobs?state=Running"),
		at(serviceBatch, "/jobs/1/rollout"), at(serviceBatch, "/jobs/1/log?instance=0&attempt=1"),
		at(serviceBatch, "/jobs/1/log?instance=0"), at(serviceBatch, "/jobs/1/log?instance=1"),
	}
	for _, path := range []string{"", "/job-groups", "/job-groups/1/jobs", "/jobs/1", "/jobs/1/log"} {
		paths = append(paths, "/api/v1alpha"+at(hailBatch, path))
	}
	for id := finishedBatch; id <= serviceBatch; id++ {
		if id != deletedBatch {
			paths = append(paths, pathsOfBatch(admin, id)...)
		}
	}

	var answers []answer
	for _, path := range paths {
		reply, err := admin.Do("GET", path, nil)
		sheaftest.Must(t, err)
		a := answer{Path: path, Status: reply.Status}
		switch {
		case path == at(deletedBatch, ""): // Only its status is kept, since an error has the request's id.
		case reply.Status != http.StatusOK:
			t.Fatalf("GET %s: got %v", path, reply)
		case strings.HasPrefix(reply.Header.Get("Content-Type"), "application/json"):
			a.JSON = reply.Body
		default:
			a.Bytes = reply.Body
		}
		answers = append(answers, a)
	}
	return answers
}

func pathsOfBatch(admin *sheaftest.Client, id int) []string {
	paths := []string{at(id, ""), at(id, "/jobs"), at(id, "/events?after=0"), at(id, "/trail"), at(id, "/files")}
	for _, file := range sheaftest.Get[struct{ Files []struct{ Path string } }](admin, "/batches/%d/files", id).Files {
		paths = append(paths, at(id, "/files/"+file.Path))
	}
	for i := range sheaftest.Get[batch.Batch](admin, "/batches/%d", id).NJobs {
		jobPath := fmt.Sprintf("/batches/%d/jobs/%d", id, i+1)
		paths = append(paths, jobPath)
		for attempt := range admin.Job(int64(id), i+1).Attempts {
			paths = append(paths, fmt.Sprintf("%s/log?attempt=%d", jobPath, attempt+1))
		}
	}
	return paths
}

func dump(t *testing.T, env *sheaftest.Env, databaseURL string) string {
	if !dbtest.IsMySQL(databaseURL) {
		return env.MustExec("sqlite3", strings.TrimPrefix(databaseURL, "sqlite://"), ".dump")
	}
	parsed, err := url.Parse(databaseURL)
	sheaftest.Must(t, err)
	host, port, err := net.SplitHostPort(parsed.Host)
	sheaftest.Must(t, err)
	return env.MustExec("mysqldump", "--no-defaults", "--host", host, "--port", port, "--user", "root",
		"--compact", "--hex-blob", "--no-tablespaces", "--set-gtid-purged=OFF", strings.TrimPrefix(parsed.Path, "/"))
}

// encodeRecord writes a record with one answer on each line.
func encodeRecord(t *testing.T, userToken string, answers []answer) []byte {
	var lines [][]byte
	for _, a := range answers {
		line, err := json.Marshal(a)
		sheaftest.Must(t, err)
		lines = append(lines, line)
	}
	return fmt.Appendf(nil, "{\"user_token\": %q, \"answers\": [\n%s\n]}\n", userToken, bytes.Join(lines, []byte(",\n")))
}
