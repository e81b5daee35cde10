//go:build unix

package upgradetest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/db/dbtest"
)

func TestMain(m *testing.M) { sheaftest.Main(m) }

const release = "68e79b3"

// These are the ids of the fixture's batches.
const (
	finishedBatch = iota + 1
	failedBatch
	cancelledBatch
	archivedBatch
	deletedBatch
	hailBatch
	openBatch
	runningBatch
	serviceBatch
)

const adminToken = "token-of-the-administrator"

// The finished batch was created by this request, with this idempotency key.
const (
	finishedKey     = "the-first-key"
	finishedRequest = `{"name": "naïve 'survey' 🌾", "project": "lab", "attributes": {"cohort": "2024"}, "reason": "a first run", "jobs": [
		{"name": "index", "command": "echo index > index.txt; printf 'not UTF-8: \\377\\n'",
		 "output_files": [{"from": "index.txt", "to": "batch://ref/index.txt"}]},
		{"name": "align", "after": ["index"], "array": {"items": [{"SAMPLE": "a"}, {"SAMPLE": "b"}]},
		 "command": "echo $SAMPLE | cat index.txt - | tee out.txt", "resources": {"cpu": 0.5, "memory": "1Gi"},
		 "input_files": [{"from": "batch://ref/index.txt", "to": "index.txt"}],
		 "output_files": [{"from": "out.txt", "to": "batch://aligned/${SAMPLE}.txt"}]},
		{"name": "call", "after_each": ["align"], "array": {"count": 2}, "command": ["true"]}]}`
)

// The open batch has these two bunches of three. The one between them was never sent.
const (
	firstBunch = `{"job_id": 1, "name": "first", "command": "./script.sh", "input_files": [{"from": "batch://script.sh", "to": "script.sh"}]}`
	lastBunch  = `{"job_id": 3, "name": "last", "command": "echo last", "parent_ids": [1, 2]}`
)

// config keeps the date from mattering: nothing expires for a century. The pool has a price, so that
// there are costs to keep. The next driver waits out the lease that the release held when it was killed.
const config = `
pools: [{name: standard, price_per_core_hour: 1}]
driver: {retry_backoff: 10ms, lease: %s}
executor: {kill_grace: 1s}
housekeeping: {update_expiry: 36500d, interval: 100ms, backup_window: 1h}
`

// serviceSpec is the spec of the fixture's service, which prints its greeting and stays up.
func serviceSpec(greeting string) string {
	return `{"name": "web", "command": "echo ` + greeting + ` from $SHEAF_INSTANCE; exec sleep 3600",
		"resources": {"cpu": 0.1, "memory": "256Mi"},
		"service": {"instances": 2, "ports": ["http"], "keep": true, "rollout": {"watch": 0}}}`
}

// record is the fixture's file answers.json.
type record struct {
	// UserToken is the token that the release gave the user pat.
	UserToken string   `json:"user_token"`
	Answers   []answer `json:"answers"`
}

// answer is the release's reply to a GET. Its body is in JSON, or else in Bytes.
type answer struct {
	Path   string          `json:"path"`
	Status int             `json:"status"`
	JSON   json.RawMessage `json:"json,omitempty"`
	Bytes  []byte          `json:"bytes,omitempty"`
}

func fixtureDir(databaseURL string) string {
	if dbtest.IsMySQL(databaseURL) {
		return filepath.Join("testdata", release, "mysql")
	}
	return filepath.Join("testdata", release, "sqlite")
}

func newEnv(t *testing.T, databaseURL string) *sheaftest.Env {
	env := sheaftest.NewEnv(t)
	env.Vars["SHEAF_DB"] = databaseURL
	env.Vars["SHEAF_STORE"] = filepath.Join(env.Home, "store")
	env.Vars["SHEAF_ADMIN_TOKEN"] = adminToken
	env.Vars["SHEAF_CORES"] = "16"
	env.Vars["SHEAF_MEMORY"] = "64Gi"
	return env
}

func awaitLog(t *testing.T, c *sheaftest.Client, logPath, text string) {
	t.Helper()
	sheaftest.Eventually(t, text+" in "+logPath, func() bool {
		reply, err := c.Do(http.MethodGet, logPath, nil)
		return err == nil && strings.Contains(string(reply.Body), text)
	})
}

// awaitService waits until both instances are ready at a version, and no rollout is under way.
func awaitService(t *testing.T, c *sheaftest.Client, version int64) batch.Rollout {
	t.Helper()
	var rollout batch.Rollout
	sheaftest.Eventually(t, "the service to be ready", func() bool {
		rollout = sheaftest.Get[batch.Rollout](c, "/batches/%d/jobs/1/rollout", serviceBatch)
		ready := 0
		for _, instance := range rollout.Instances {
			if instance.State == "ready" && instance.Version == version {
				ready++
			}
		}
		return ready == 2 && (rollout.State == "none" || rollout.State == "rolled_forward")
	})
	return rollout
}

// at returns a path below a batch's own.
func at(batchID int, path string) string { return fmt.Sprintf("/batches/%d%s", batchID, path) }
