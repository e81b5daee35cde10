package servertest

import (
	"net/http"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

func TestMain(m *testing.M) { sheaftest.Main(m) }

// submit makes a batch of one job with this command.
func submit(t *testing.T, c *sheaftest.Client, command string) int64 {
	t.Helper()
	return sheaftest.Decode[batch.Created](t, c.Must(http.StatusCreated, "POST", "/batches", `{"jobs": [{"command":"`+command+`"}]}`)).ID
}

// wantSubmitted reads back what submit sent, which takes both the database and the store.
func wantSubmitted(t *testing.T, c *sheaftest.Client, id int64, command string) {
	t.Helper()
	if got, want := string(sheaftest.Get[batch.Job](c, "/batches/%d/jobs/1", id).Spec), `{"command":"`+command+`"}`; got != want {
		t.Errorf("batch %d: got the spec %s, want %s", id, got, want)
	}
}

func wantFailure(t *testing.T, result sheaftest.Result, parts ...string) {
	t.Helper()
	if result.Code != 1 {
		t.Errorf("exited with %d, want 1:\n%s", result.Code, result.Output())
	}
	sheaftest.WantIn(t, result.Output(), parts...)
}

const operating = "docs/operating.md"
