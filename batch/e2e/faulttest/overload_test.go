package faulttest

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

const floodBytes = 30 << 20

// floodBody returns a create request of about floodBytes, and its number of jobs.
func floodBody(job func(i int) string) (body []byte, jobs int64) {
	body = append(make([]byte, 0, floodBytes+1<<20), `{"jobs":[`...)
	for ; len(body) < floodBytes; jobs++ {
		body = append(append(body, job(int(jobs))...), ',')
	}
	return append(body[:len(body)-1], "]}"...), jobs
}

func ordinaryJob(i int) string {
	return fmt.Sprintf(`{"name":"align-%d","image":"ubuntu:24.04","command":["sh","-c","bwa mem -t 2 ref.fa sample-%[1]d.fq > out.sam"],`+
		`"resources":{"cpu":2,"memory":"4Gi"},"env":{"SAMPLE":"sample-%[1]d","REFERENCE":"GRCh38"},"attributes":{"cohort":"2024","lane":"%d"},`+
		`"input_files":[{"from":"batch://reads/sample-%[1]d.fq","to":"sample-%[1]d.fq"}],"output_files":[{"from":"out.sam","to":"batch://aligned/%[1]d.sam"}]}`, i, i%8)
}

// tinyJob is 32 bytes with its comma, so that nearly a million fit.
func tinyJob(i int) string { return fmt.Sprintf(`{"command":"echo %012d"}`, i) }

func hugeJob(int) string { return `{"command":"` + strings.Repeat("x", 100_000) + `"}` }

func gzipped(t *testing.T, text []byte) []byte {
	var zipped bytes.Buffer
	w, _ := gzip.NewWriterLevel(&zipped, gzip.BestSpeed)
	if _, err := w.Write(text); err != nil || w.Close() != nil {
		t.Fatal("compressing:", err)
	}
	return zipped.Bytes()
}

// serverWithLongTimeout does not take a client that waits for a busy test machine to be a slow one.
func serverWithLongTimeout(t *testing.T) (*sheaftest.Env, *sheaftest.Server) {
	env := sheaftest.NewEnv(t)
	return env, env.Serve("--config", env.Write("sheaf.yaml", "timeouts: {body: 2m}"))
}

func requirePeakUnder(t *testing.T, server *sheaftest.Server, limit int64) {
	t.Helper()
	if peak, known := server.PeakRSS(); !known {
		t.Log("this system does not tell a process's peak RSS")
	} else if t.Logf("peak RSS: %d MiB", peak>>20); peak >= limit {
		t.Errorf("the peak RSS must stay under %d MiB", limit>>20)
	}
}

// served tells service from a proper 429, and fails the test on anything else.
func served(t *testing.T, reply sheaftest.Reply, err error) bool {
	if err == nil && reply.Status == http.StatusCreated {
		return true
	}
	if err != nil || reply.Status != http.StatusTooManyRequests || reply.Header.Get("Retry-After") == "" {
		t.Errorf("got %v (error: %v), want 201, or 429 with Retry-After", reply, err)
	}
	return false
}

func TestFloodIsServedOrToldToWait(t *testing.T) {
	sheaftest.SkipIfShort(t)
	const clients, users = 200, 10
	for i, shape := range []struct {
		name          string
		job           func(int) string
		gzip, chunked bool
	}{
		{name: "ordinary", job: ordinaryJob},
		{name: "tiny", job: tinyJob},
		{name: "huge", job: hugeJob},
		{name: "gzip", job: ordinaryJob, gzip: true},
		{name: "tiny gzip", job: tinyJob, gzip: true},
		{name: "chunked", job: ordinaryJob, chunked: true},
	} {
		if i > 0 && !*everyShape {
			break
		}
		t.Run(shape.name, func(t *testing.T) {
			body, jobs := floodBody(shape.job)
			if shape.gzip {
				body = gzipped(t, body)
			}
			_, server := serverWithLongTimeout(t)
			admin := server.Admin()
			// Several users, since one alone may take only half of the room.
			var senders [users]*sheaftest.Client
			for i := range senders {
				senders[i] = admin.NewUser(fmt.Sprint("user", i))
			}
			var flood sync.WaitGroup
			var accepted atomic.Int64
			for i := range clients {
				flood.Go(func() {
					var reader io.Reader = bytes.NewReader(body)
					if shape.chunked {
						reader = io.MultiReader(reader) // hides the length
					}
					if reply, err := senders[i%users].Do("POST", "/batches", reader); served(t, reply, err) {
						accepted.Add(1)
					}
				})
			}
			flood.Wait()
			t.Logf("%d of %d requests of %d jobs were served", accepted.Load(), clients, jobs)
			requirePeakUnder(t, server, 1<<30)

			batches := sheaftest.Get[batch.BatchPage](admin, "/batches?limit=1000").Batches
			if accepted.Load() == 0 || int64(len(batches)) != accepted.Load() {
				t.Errorf("%d requests were served and %d batches exist, want the same and at least one", accepted.Load(), len(batches))
			}
			for _, b := range batches {
				if b.NJobs != jobs {
					t.Errorf("batch %d has %d jobs, want %d", b.ID, b.NJobs, jobs)
				}
			}
			sheaftest.Eventually(t, "all room to be given back", func() bool {
				return bytes.Contains(admin.Must(http.StatusOK, "GET", "/metrics", "").Body, []byte("\nsheaf_in_flight_bytes 0\n"))
			})
		})
	}
}

// The flood here never finishes its bodies, so it holds all the room that it can get for as long
// as the test needs, and nothing depends on who is faster.
func TestOneUsersFloodDoesNotStarveAnother(t *testing.T) {
	sheaftest.SkipIfShort(t)
	t.Parallel()
	_, server := serverWithLongTimeout(t)
	greedy, modest := server.Admin().NewUser("greedy"), server.Admin().NewUser("modest")
	const clients = 200
	var answers sync.WaitGroup
	var admitted, refused atomic.Int64
	for i := range clients {
		// Sizes that halve fill whatever room the large ones leave.
		conn := greedy.BeginPost("/batches", fmt.Sprint("Content-Length: ", floodBytes>>(i/20)), "Expect: 100-continue")
		answers.Go(func() {
			if reply, err := conn.Reply(); reply.Status == http.StatusContinue {
				admitted.Add(1)
			} else if !served(t, reply, err) {
				refused.Add(1)
			}
		})
	}
	answers.Wait()
	if admitted.Load() == 0 || refused.Load() == 0 {
		t.Fatalf("the flood had %d requests admitted and %d refused, want some of each", admitted.Load(), refused.Load())
	}

	large, _ := floodBody(hugeJob)
	modest.Must(http.StatusCreated, "POST", "/batches", string(large))
	for range 20 {
		modest.Must(http.StatusCreated, "POST", "/batches", `{"jobs": [{"command": "true"}]}`)
	}
	greedy.Must(http.StatusTooManyRequests, "POST", "/batches", string(large))
}
