package driver_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/specstore"
)

// hangingStore's writes can hang as on a network file system, deaf to their context. Its reads can
// hang as a bucket's do.
type hangingStore struct {
	specstore.Store
	writes    sync.RWMutex
	readsHang chan struct{}
}

func (s *hangingStore) Put(ctx context.Context, key string, data []byte) error {
	s.writes.RLock()
	defer s.writes.RUnlock()
	return s.Store.Put(ctx, key, data)
}

func (s *hangingStore) ReadRange(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	select {
	case <-s.readsHang:
		<-ctx.Done()
	default:
	}
	return s.Store.ReadRange(ctx, key, offset, length)
}

// withHangingStore starts a server whose writes to the store hang until resume is called.
// The test's own server is not affected.
func (h harness) withHangingStore() (s *server, store *hangingStore, resume func()) {
	store = &hangingStore{Store: h.Store, readsHang: make(chan struct{})}
	h.Store = store
	s = h.startServer(h.DatabaseURL)
	h.Store = store.Store
	store.writes.Lock()
	resume = sync.OnceFunc(store.writes.Unlock)
	h.test.Cleanup(resume)
	return s, store, resume
}

func (h harness) readLog(query app.LogQuery) string {
	h.t.Helper()
	log, err := h.App.Log(ctx, h.admin, query, nil)
	h.must(err)
	text, err := io.ReadAll(log.Reader(ctx, 0))
	h.must(err)
	return string(text)
}

func (h harness) wantLog(query app.LogQuery, want string) {
	h.t.Helper()
	if got := h.readLog(query); got != want {
		h.t.Errorf("the log of %+v has %d bytes, %.40q, want %d, %.40q", query, len(got), got, len(want), want)
	}
}

// numberedText is at least so many bytes, in which a piece that is out of place shows.
func numberedText(bytes int) string {
	var text strings.Builder
	for n := 0; text.Len() < bytes; n++ {
		fmt.Fprintf(&text, "€€€€€€€%d\n", n)
	}
	return text.String()
}

func (h harness) printAndExit(id, jobID int64, text string) {
	p := h.running(id, jobID)
	h.did(io.WriteString(p.Log, text))
	p.end(exit(0))
}

func TestShutdownAndDeleteEndTheWaitForTheStore(t *testing.T) {
	each(t, func(h harness) {
		s, _, _ := h.withHangingStore()
		h.cores = 3
		h.driveOn(s, "a")
		id := h.submit(`{"jobs": [{"command": "wait", "array": {"count": 2}, "resources": {"cpu": 1}}]}`)
		short, long := numberedText(600<<10), numberedText(2<<20)
		h.printAndExit(id, 1, short)
		h.printAndExit(id, 2, long)
		// This job takes all the cores that are left, so the next starts only when it has gone.
		deleted := h.submit(`{"jobs": [{"command": "wait", "resources": {"cpu": 1}}]}`)
		h.printAndExit(deleted, 1, long)
		h.wantWaiting(deleted, 1, batch.WaitingForStore)
		h.did(h.App.Delete(ctx, h.admin, deleted))
		h.probe()
		h.await(id, "Running Running")

		s.stopDriver()
		// The database holds all of the short log, so that job need not run again.
		h.await(id, "Success Ready")
		h.wantLog(app.LogQuery{BatchID: id, JobID: 1}, short)
		h.wantOutcomes(id, 2, "lost")
		h.wantText(h.job(id, 2).Attempts[0].Message, "log could not be stored")
		log := h.readLog(app.LogQuery{BatchID: id, JobID: 2})
		start, rest, _ := strings.Cut(log, "\n[sheaf: ")
		note, end, _ := strings.Cut(rest, "\n")
		h.wantText(note, fmt.Sprint(len(long)-len(start)-len(end), " bytes are left out"))
		if !strings.HasPrefix(long, start) || !strings.HasSuffix(long, end) || len(end) < 200<<10 || !utf8.ValidString(log) {
			h.t.Errorf("the %d bytes before the note and the %d after it are not the text's start and end", len(start), len(end))
		}
	})
}

func TestANewLeaderReplaysWhatTheStoreDidNotTake(t *testing.T) {
	each(t, func(h harness) {
		line := strings.Repeat("x", 300<<10) + "\n"
		h.useCluster()
		id := h.submit(`{"jobs": [{"command": "wait"}]}`)
		// Each leader finds one more line in the pod's log. The second has a full part to store.
		for _, shown := range []int{len(line), 512 << 10} {
			s, _, _ := h.withHangingStore()
			h.driveOn(s, "a")
			eventually(h, "the log", int64(shown), func() int64 { return h.logSize(id) })
			if shown > len(line) {
				h.pods.endAll()
				h.wantWaiting(id, 1, batch.WaitingForStore)
			}
			s.stopDriver()
		}
		h.wantEqual("the pods", h.pods.count(), 1)
		h.drive()
		h.await(id, "Success")
		h.wantOutcomes(id, 1, "exited")
		h.wantLog(app.LogQuery{BatchID: id, JobID: 1}, strings.Repeat(line, 3))
	})
}

func TestAServiceLosesNoLogInAnOutage(t *testing.T) {
	each(t, func(h harness) {
		s, _, resume := h.withHangingStore()
		h.watchStarts(func(a executor.Attempt, attemptIO executor.IO) {
			if a.Serving != nil {
				attemptIO.ReportEndpoint(executor.Endpoint{Ready: true})
			}
		})
		h.driveOn(s, "a")
		id := h.submit(`{"jobs": [{"name": "db", "command": "wait", "service": {}}, {"command": "wait", "after": ["db"]}]}`)
		client := h.running(id, 2)

		// An instance whose log fits the database is started again without the store.
		h.printAndExit(id, 1, "crashed\n")
		second, long := h.running(id, 1), numberedText(2<<20)
		h.did(io.WriteString(second.Log, long))
		client.end(exit(0))
		<-second.gone
		h.wantWaiting(id, 1, batch.WaitingForStore)
		h.await(id, "Running Success")

		resume()
		h.await(id, "Success Success")
		h.wantLog(app.LogQuery{BatchID: id, JobID: 1, Instance: new(0), Attempt: 1}, "crashed\n")
		h.wantLog(app.LogQuery{BatchID: id, JobID: 1, Instance: new(0), Attempt: 2}, long)
		h.wantText(h.readLog(app.LogQuery{BatchID: id, JobID: 1}), "no job needs it any more")
	})
}

func TestACancelDoesNotWaitForASpec(t *testing.T) {
	each(t, func(h harness) {
		s, store, _ := h.withHangingStore()
		close(store.readsHang)
		h.driveOn(s, "a")
		id := h.submit(`{"jobs": [{"command": "wait", "array": {"count": 100}}]}`)
		h.awaitCounts(id, batch.Counts{Running: 100})
		h.did(h.App.Cancel(ctx, h.admin, id))
		h.awaitCounts(id, batch.Counts{Cancelled: 100})
	})
}
