package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/e2e/sheaftest"
)

// inTurn gives each request's first tries to the faults, one each. A write is known by its key.
func inTurn(faults ...fault) fault {
	var tries sync.Map
	return func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		counter, _ := tries.LoadOrStore(r.URL.String()+r.Header.Get("Idempotency-Key"), new(atomic.Int32))
		if try := int(counter.(*atomic.Int32).Add(1)); try <= len(faults) {
			faults[try-1](w, r, pass)
		} else {
			pass.ServeHTTP(w, r)
		}
	}
}

func refuse(status int, retryAfter string) fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Retry-After", retryAfter)
		http.Error(w, "<html>busy</html>", status)
	}
}

func TestNothingHappensTwiceWhenRepliesAreLost(t *testing.T) {
	w, ctx := idle(t), t.Context()
	w.setFault(inTurn(refuse(429, "0"), loseReply, refuse(503, "")))
	small := got(w.Submit(ctx, client.Submission{Jobs: lines(numbered(2, "true")...)}))(t)
	large := got(w.Submit(ctx, client.Submission{Jobs: lines(numbered(9, "true")...), BunchSpecs: 3}))(t)
	got(w.Submit(ctx, client.Submission{Jobs: lines(numbered(3, "true")...), BatchID: small.BatchID}))(t)
	equal(t, "replayed", small.Replayed || large.Replayed, false)
	replaced := got(w.Replace(ctx, small.BatchID, 1, func(s *batch.Spec) error { s.Command.Shell += "; true"; return nil }))(t)
	equal(t, "the replaced spec", string(replaced.Spec), `{"name":"j0","command":"true; true"}`)
	got(w.CreateToken(ctx, "admin", batch.NewToken{}))(t)
	content := strings.NewReader("skipped, sent")
	got(content.Seek(9, io.SeekStart))(t)
	got(w.BatchFiles(small.BatchID).Put(ctx, "f", content, client.PutOptions{}))(t)
	equal(t, "file", text(t, got(w.BatchFiles(small.BatchID).Open(ctx, "f"))(t)), "sent")
	equal(t, "tries of a create", w.seen("POST /batches"), 2*4)

	w.setFault(nil)
	batches := w.batches()
	equal(t, "jobs", []int64{batches[0].NJobs, batches[1].NJobs, int64(len(batches))}, []int64{9, 5, 2})
	equal(t, "tokens", len(got(w.Tokens(ctx, "admin"))(t)), 2)
}

func TestAPauseIsAtLeastRetryAfterAndIsSpread(t *testing.T) {
	w := idle(t)
	w.setFault(inTurn(refuse(429, "1")))
	var pauses sync.Map
	c := w.client(client.Config{OnRetry: func(err error, pause time.Duration) {
		equal(t, "code", batch.CodeOf(err), batch.CodeOverloaded)
		if _, same := pauses.Swap(pause, nil); same {
			t.Errorf("two clients pause for %v", pause)
		}
	}})
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			start := time.Now()
			if _, err := c.CreateBatch(t.Context(), batch.Settings{}); err != nil || time.Since(start) < time.Second {
				t.Errorf("got %v after %v", err, time.Since(start))
			}
		})
	}
	group.Wait()
}

func TestRetriesEnd(t *testing.T) {
	w := idle(t)
	_, err := w.Batch(t.Context(), 7)
	if e := refusal(t, err, batch.CodeNotFound); e.Status != 404 || e.RequestID == "" || w.seen("GET /batches/7") != 1 {
		t.Errorf("got %+v after %v", e, w.requests)
	}

	got(w.SetQueue(t.Context(), batch.QueueChange{Drained: new(true), Reason: "an upgrade"}))(t)
	_, err = w.client(client.Config{RetryFor: 10 * time.Second}).Submit(t.Context(), client.Submission{Jobs: lines(numbered(1, "true")...)})
	if e := refusal(t, err, batch.CodeDrained); e.RetryAfter != 30*time.Second || !strings.Contains(e.Detail, "an upgrade") {
		t.Errorf("got %+v", e)
	}
	ctx, cancel := context.WithCancel(t.Context())
	_, err = w.client(client.Config{OnRetry: func(error, time.Duration) { cancel() }}).CreateBatch(ctx, batch.Settings{})
	equal(t, "cancelled in a pause", errors.Is(err, context.Canceled), true)

	w.setFault(refuse(502, ""))
	_, err = w.client(client.Config{RetryFor: 200 * time.Millisecond}).Me(t.Context())
	refusal(t, err, batch.CodeUnavailable)
	_, err = w.BatchFiles(1).Put(t.Context(), "f", io.MultiReader(strings.NewReader("cannot seek")), client.PutOptions{})
	refusal(t, err, batch.CodeUnavailable)
	equal(t, "tries of a stream", w.seen("PUT /batches/1/files/f"), 1)

	w.setFault(func(rw http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(rw, r, "/elsewhere", http.StatusFound)
	})
	if _, err = w.Me(t.Context()); err == nil || !strings.Contains(err.Error(), "redirects") || w.seen("GET /elsewhere") > 0 {
		t.Errorf("a redirect gave %v", err)
	}
}

func TestAServerThatWasNeverThereIsNotWaitedFor(t *testing.T) {
	// The dial goes to a socket's path, since a free port could be taken by another program.
	path := t.TempDir() + "/s"
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}}
	c := got(client.New(client.Config{URL: "http://127.0.0.1", HTTPClient: &http.Client{Transport: transport},
		OnRetry: func(err error, _ time.Duration) { t.Fatalf("tried again after %v", err) }}))(t)
	if _, err := c.Me(t.Context()); err == nil || !strings.Contains(err.Error(), "cannot reach http://127.0.0.1") {
		t.Errorf("got %v", err)
	}
	for _, config := range []client.Config{{}, {URL: "localhost:8080"}, {URL: "ftp://h"}, {URL: "http://h?x=1"}, {URL: "http://h", Token: "a\nb"}} {
		if _, err := client.New(config); err == nil {
			t.Errorf("%+v was taken", config)
		}
	}
}

// cutWriter breaks the connection after some bytes of the body.
type cutWriter struct {
	http.ResponseWriter
	left int
}

func (c *cutWriter) Write(p []byte) (int, error) {
	n, err := c.ResponseWriter.Write(p[:min(len(p), c.left)])
	flushErr := http.NewResponseController(c.ResponseWriter).Flush()
	if c.left -= n; n < len(p) {
		panic(http.ErrAbortHandler)
	}
	return n, errors.Join(err, flushErr)
}

func TestALogCarriesOnAfterABrokenConnection(t *testing.T) {
	w := running(t)
	id := w.submit(client.NewJob("").Shell("seq 50; sleep 1; seq 51 100"))
	w.setFault(func(rw http.ResponseWriter, r *http.Request, pass http.Handler) {
		pass.ServeHTTP(&cutWriter{rw, 70}, r)
	})
	var want strings.Builder
	for i := range 100 {
		fmt.Fprintln(&want, i+1)
	}
	for _, options := range []client.LogOptions{{Follow: true}, {}, {Tail: 100}, {Tail: 100, Follow: true}, {Tail: 1000}} {
		from := 0
		if options.Tail == 100 {
			from = want.Len() - 100
		}
		equal(t, fmt.Sprintf("%+v", options), text(t, got(w.Log(t.Context(), id, 1, options))(t)), want.String()[from:])
	}
}

func TestWaitFollowsEventsThroughARestart(t *testing.T) {
	w := running(t)
	id := got(w.CreateBatch(t.Context(), batch.Settings{}))(t).ID
	var status batch.Batch
	var latest batch.Counts
	waited := make(chan error)
	go func() {
		var err error
		status, err = w.Wait(t.Context(), id, func(c batch.Counts) { latest = c })
		waited <- err
	}()
	sheaftest.Eventually(t, "the wait to begin", func() bool { return w.seen("GET /batches/1/events") > 0 })
	w.server.Stop()
	w.server.Restart()
	got(w.AddJobs(t.Context(), id, 0, []batch.Spec{job("a").Spec(), job("b").Shell("exit 3").After("a").Spec()}))(t)
	got(w.Commit(t.Context(), id, 1, batch.CommitRequest{}))(t)
	must(t, <-waited)
	equal(t, "state", status.State, batch.StateFailure)
	equal(t, "progress", latest, batch.Counts{Success: 1, Failed: 1})
	equal(t, "reads of the status", w.seen("GET /batches/1"), 2)
}
