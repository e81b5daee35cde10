package faulttest

import (
	"flag"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/db"
)

var fullCrowding = flag.Bool("full-crowding", false,
	"hold 1,100 connections under 1,024 descriptors, and rerun 2,000,000 jobs, which takes minutes")

func TestHeldConnectionsLeaveRoomForOtherUsersAndTheirJobs(t *testing.T) {
	t.Parallel()
	const headers = " HTTP/1.1\r\nHost: sheaf\r\nAuthorization: Bearer TOKEN\r\n"
	for kind, request := range map[string]string{
		"waiting":         "GET /batches/1?wait=10m" + headers + "\r\n",
		"idle":            "GET /limits" + headers + "\r\n",
		"silent":          "",
		"unauthenticated": "POST /batches HTTP/1.1\r\nHost: sheaf\r\nContent-Length: 100\r\n\r\n",
		"uploading":       "POST /batches" + headers + "Content-Length: 100\r\n\r\n",
	} {
		t.Run(kind, func(t *testing.T) { runJobsBesideHeldConnections(t, request) })
	}
}

// runJobsBesideHeldConnections has one user send a request on more connections than the server has descriptors.
func runJobsBesideHeldConnections(t *testing.T, request string) {
	openFiles, connections, jobs := 200, 220, 5
	if *fullCrowding {
		openFiles, connections, jobs = 1024, 1100, 500
	}
	env := sheaftest.NewEnv(t)
	// No connection is closed merely for being slow, so only making room can let others in.
	config := env.Write("config.yaml", "timeouts: {body: 1h}")
	server := env.Launch("sh", "-c", fmt.Sprintf("ulimit -n %d && exec sheaf serve --cores 2 --config %s", openFiles, config)).Await()
	server.StopAtEnd()
	hog := server.Admin().NewUser("hog")
	hog.Submit(`{}`)
	for range connections {
		hog.Dial(strings.Replace(request, "TOKEN", hog.Token, 1))
	}
	other := server.Admin()
	// The other user's connection could be closed to make room too, if it were left idle.
	other.Transport.DisableKeepAlives = true
	id := other.Submit(fmt.Sprintf(`{"jobs": [{"command": "echo hi", "array": {"count": %d}}]}`, jobs))
	other.Finish(id, batch.StateSuccess)
	for jobID := range int64(jobs) {
		if attempts := other.Job(id, jobID+1).Attempts; len(attempts) != 1 {
			t.Fatalf("a job had the attempts %+v", attempts)
		}
	}
	sheaftest.WantIn(t, server.Stderr(), "closed to make room", "limits.waits_per_user is lowered")
}

func TestNobodyNoticesALargeRerunOnSQLite(t *testing.T) {
	t.Parallel()
	arrays, size := 1, 12_000
	if *fullCrowding {
		arrays, size = 2, 1_000_000
	}
	env := sheaftest.NewEnv(t)
	leader := env.Launch("sheaf", "serve", "--cores", "1").Await()
	leader.StopAtEnd()
	bystanders := leader.Admin()
	gate, openGate := sheaftest.NewGate(t)
	unrelated := bystanders.Submit(fmt.Sprintf(`{"jobs": [{"command": %q}]}`, gate))
	sheaftest.Eventually(t, "the unrelated job to run", func() bool { return bystanders.Job(unrelated, 1).State == batch.Running })
	url := "sqlite://" + env.DataDir() + "/sheaf.db"
	standby := env.Launch("sheaf", "serve", "--data-dir", t.TempDir(), "--db", url, "--store", env.DataDir()+"/store").Await()
	standby.StopAtEnd()
	database, err := db.Open(t.Context(), url)
	sheaftest.Must(t, err)
	defer database.Close()

	// The unrelated job has the only core, so none of these runs.
	owner := standby.Admin()
	large := owner.Submit(`{}`)
	path := fmt.Sprint("/batches/", large)
	for range arrays {
		owner.Must(http.StatusOK, "POST", path+"/jobs", `[{"command": "true", "array": `+arrayOfRows(size)+`}]`)
	}
	owner.Must(http.StatusOK, "POST", path+"/commit", "")
	owner.Must(http.StatusOK, "POST", path+"/cancel", "")
	owner.Finish(large, batch.StateCancelled)

	first, err := database.Lease(t.Context())
	sheaftest.Must(t, err)
	start := time.Now()
	replied := make(chan time.Duration, 1)
	go func() {
		if reply, err := owner.Do("POST", path+"/rerun", nil); err != nil || reply.Status != http.StatusOK {
			t.Errorf("the rerun gave %v (%v)", reply, err)
		}
		replied <- time.Since(start)
	}()
	var slowestWrite, longestGap time.Duration
	last := first
	clients := []*sheaftest.Client{bystanders, standby.Admin()}
	sheaftest.Eventually(t, "the rerun's last step", func() bool {
		for _, client := range clients {
			sent := time.Now()
			client.Submit(`{}`)
			slowestWrite = max(slowestWrite, time.Since(sent))
		}
		lease, err := database.Lease(t.Context())
		sheaftest.Must(t, err)
		longestGap = max(longestGap, lease.RenewedAt.Sub(last.RenewedAt))
		last = lease
		return sheaftest.Get[batch.Batch](bystanders, "%s", path).Counts.Ready == int64(arrays*size)
	})
	t.Logf("the rerun replied after %s and ended after %s; the slowest other write took %s, and renewals were at most %s apart",
		<-replied, time.Since(start), slowestWrite, longestGap)

	owner.Must(http.StatusNoContent, "DELETE", path, "")
	openGate()
	bystanders.Finish(unrelated, batch.StateSuccess)
	if attempts := bystanders.Job(unrelated, 1).Attempts; last.Epoch != first.Epoch || len(attempts) != 1 {
		t.Errorf("the lease went from epoch %d to %d, and the unrelated job had the attempts %+v", first.Epoch, last.Epoch, attempts)
	}
}
