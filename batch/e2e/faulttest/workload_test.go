package faulttest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

const (
	clientCount = 8
	// largeJobs is the fewest jobs that are written in several transactions.
	largeJobs = 10_241
)

// A submitMethod is one way of submitting, from the first request to the commit.
type submitMethod int

const (
	oneStep submitMethod = iota
	bunchesWithIDs
	bunchesWithKeys
	laterUpdate
	appended
	methodCount
)

// An order is one submission for a client to make. Its content follows from the seed and its number.
type order struct {
	number int
	method submitMethod
	large  bool
}

// workload is the clients, and what they have been told is stored.
type workload struct {
	t       *testing.T
	servers []*sheaftest.Client
	orders  chan order
	// pending counts the orders that are not finished.
	pending atomic.Int64
	ledger  ledger
	// shared is a batch that all clients add to, so that they contend for its lock.
	shared int64

	acknowledged, retried, recovered atomic.Int64
}

func startWorkload(t *testing.T, servers ...*sheaftest.Client) *workload {
	w := &workload{t: t, servers: servers, orders: make(chan order), ledger: ledger{batches: map[int64]*record{}}}
	first := w.newSubmitter(order{})
	w.shared = first.create(first.bunch(false))
	if t.Failed() {
		t.FailNow()
	}
	var clients sync.WaitGroup
	for range clientCount {
		clients.Go(func() {
			for o := range w.orders {
				w.newSubmitter(o).submit()
				w.pending.Add(-1)
			}
		})
	}
	t.Cleanup(func() { close(w.orders); clients.Wait() })
	return w
}

// offer hands an order to a client, if one is free.
func (w *workload) offer(o order) bool {
	w.pending.Add(1)
	select {
	case w.orders <- o:
		return true
	default:
		w.pending.Add(-1)
		return false
	}
}

// submitter carries out one order.
type submitter struct {
	*workload
	order
	rng   *rand.Rand
	names int
}

func (w *workload) newSubmitter(o order) *submitter {
	return &submitter{workload: w, order: o, rng: rand.New(rand.NewPCG(*faultSeed, uint64(o.number)))}
}

// name returns a text that is used nowhere else, for a key or a label.
func (s *submitter) name() string {
	s.names++
	return fmt.Sprintf("o%d.%d", s.number, s.names)
}

func (s *submitter) bunch(large bool) bunch {
	if large {
		return bunch{tag: s.name(), n: largeJobs + s.rng.Int64N(1000)}
	}
	return bunch{tag: s.name(), n: 1 + s.rng.Int64N(8)}
}

// bunches returns a few, with ids from 1 on, and their total.
func (s *submitter) bunches() (all []bunch, total int64) {
	for i := range 2 + s.rng.IntN(3) {
		b := s.bunch(s.large && i == 0)
		b.start = total + 1
		all, total = append(all, b), total+b.n
	}
	return all, total
}

func (s *submitter) submit() {
	switch s.method {
	case oneStep:
		s.create(s.bunch(s.large))
	case appended:
		b := s.bunch(s.large)
		b.parent = 1
		s.add(s.shared, "", b)
	case bunchesWithIDs, bunchesWithKeys:
		bunches, total := s.bunches()
		name := s.name()
		settings := fmt.Sprintf(`{"name": %q}`, name)
		if s.rng.IntN(2) == 0 {
			settings = fmt.Sprintf(`{"name": %q, "n_jobs": %d}`, name, total)
		}
		id := send[batch.Created](s, "/batches", name, settings).ID
		s.ledger.addBatch(s.t, id, name)
		s.fill(id, "", bunches, s.method == bunchesWithIDs)
		send[batch.Update](s, fmt.Sprintf("/batches/%d/commit", id), "", fmt.Sprintf(`{"n_jobs": %d}`, total))
	case laterUpdate:
		bunches, total := s.bunches()
		u := send[batch.Update](s, fmt.Sprintf("/batches/%d/updates", s.shared), s.name(), fmt.Sprintf(`{"n_jobs": %d}`, total))
		for i := range bunches {
			bunches[i].start, bunches[i].parent = bunches[i].start+u.StartJobID-1, 1
		}
		s.fill(s.shared, fmt.Sprintf("?update=%d", u.UpdateID), bunches, s.rng.IntN(2) == 0)
		send[batch.Update](s, fmt.Sprintf("/batches/%d/updates/%d/commit", s.shared, u.UpdateID), "", "")
	}
}

func (s *submitter) create(b bunch) int64 {
	b.start = 1
	id := send[batch.Created](s, "/batches", b.tag, fmt.Sprintf(`{"name": %q, "jobs": %s}`, b.tag, b.json())).ID
	s.ledger.addBatch(s.t, id, b.tag)
	s.ledger.addBunch(id, b)
	return id
}

func (s *submitter) fill(batchID int64, query string, bunches []bunch, withIDs bool) {
	for _, i := range s.rng.Perm(len(bunches)) {
		bunches[i].withIDs = withIDs
		s.add(batchID, query, bunches[i])
	}
}

func (s *submitter) add(batchID int64, query string, b bunch) {
	key := b.tag
	if b.withIDs {
		key = "" // the ids alone must make it safe to repeat
	}
	added := send[batch.Added](s, fmt.Sprintf("/batches/%d/jobs%s", batchID, query), key, b.json())
	if !s.t.Failed() && (added.NJobs != b.n || b.withIDs && added.StartJobID != b.start) {
		s.t.Errorf("the bunch %+v was acknowledged as %+v", b, added)
	}
	b.start = added.StartJobID
	s.ledger.addBunch(batchID, b)
}

// send posts until it is acknowledged. Now and then it also plays an impatient client, whose
// second copy is under way before the first is answered.
func send[T any](s *submitter, path, key, body string) (result T) {
	first := s.rng.IntN(len(s.servers))
	var duplicate sync.WaitGroup
	var duplicateReply []byte
	if s.rng.IntN(10) == 0 {
		duplicate.Go(func() { duplicateReply = s.retry(first+1, path, key, body) })
	}
	reply := s.retry(first, path, key, body)
	duplicate.Wait()
	if reply == nil {
		return result
	}
	if duplicateReply != nil && string(duplicateReply) != string(reply) {
		s.t.Errorf("POST %s was answered in two ways:\n%.500s\n%.500s", path, reply, duplicateReply)
	}
	if err := json.Unmarshal(reply, &result); err != nil {
		s.t.Error(err)
	}
	s.acknowledged.Add(1)
	return result
}

// retry goes from server to server, and returns nil once the test has failed.
func (w *workload) retry(server int, path, key, body string) []byte {
	var header []string
	if key != "" {
		header = []string{"Idempotency-Key", key}
	}
	for try := 0; !w.t.Failed() && w.t.Context().Err() == nil; try++ {
		reply, err := w.servers[(server+try)%len(w.servers)].Do(http.MethodPost, path, strings.NewReader(body), header...)
		switch {
		case err == nil && reply.Status/100 == 2:
			if try > 0 && reply.Header.Get("Idempotent-Replayed") == "true" {
				w.recovered.Add(1)
			}
			return reply.Body
		case err == nil && (reply.Status != http.StatusServiceUnavailable || reply.Header.Get("Retry-After") == ""):
			w.t.Errorf("POST %s (key %q, try %d): got %v, want success or 503 with Retry-After", path, key, try+1, reply)
		}
		w.retried.Add(1)
		time.Sleep(time.Duration(min(try, 20)) * 10 * time.Millisecond)
	}
	return nil
}
