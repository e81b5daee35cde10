package db_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
)

func TestAKeyLastsAsLongAsItsBatch(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		ctx, k := t.Context(), key(0, "k", "content")
		first, err := f.CreateBatch(ctx, db.Actor{}, plainBatch, f.firstBunch(jobs(``, `"parent_ids":[1]`)), k)
		f.ok(err)
		again, err := f.anotherServer().Replay(ctx, k)
		f.ok(err)
		first.Replayed = true
		f.equal("the replay", again, &first)
		f.refused(batch.CodeKeyReused)(f.Replay(ctx, key(0, "k", "other content")))

		refusedKey := key(first.BatchID, "k", "content")
		f.refused(batch.CodeInvalid)(f.OpenUpdate(ctx, first.BatchID, maxIDs, 0, maxIDs, refusedKey))
		f.done(f.Delete(ctx, first.BatchID))
		for _, k := range []*db.Key{k, refusedKey} {
			again, err = f.Replay(ctx, k)
			f.ok(err)
			f.equal("the replay", again, nil)
		}
	})
}

func TestABunchIsKnownByItsIDsAndContent(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id, body := f.open(0), jobs(span(1, 2))
		replayed := func(body string, k *db.Key) bool {
			receipt, err := f.ReplayBunch(t.Context(), id, f.plan(body), k)
			f.ok(err)
			return receipt != nil && receipt.Update == batch.Update{BatchID: id, UpdateID: 1, StartJobID: 1, NJobs: 2}
		}
		f.equal("before it is sent", replayed(body, nil), false)
		f.done(f.prepareAdd(id, 0, body)())
		f.equal("staged, and changed", []bool{replayed(body, nil), replayed(jobs(span(1, 2)+`,"name":"a"`), nil)}, "[true false]")
		f.done(f.commit(id, 1))
		f.equal("committed, with a new key", replayed(body, key(id, "k", body)), true)
		f.refused(batch.CodeKeyReused)(f.Replay(t.Context(), key(id, "k", "other")))

		id = f.open(0)
		f.done(f.prepareAdd(id, 0, body)())
		f.done(f.Cancel(t.Context(), db.Actor{}, id))
		f.equal("discarded", replayed(body, nil), false)
	})
}

// createTogether makes the creations share a transaction, by holding up the one before them.
func (f *fixture) createTogether(bunches []*db.Bunch, keys []*db.Key) ([]db.Receipt, []error) {
	var wg sync.WaitGroup
	var once sync.Once
	busy := make(chan struct{})
	s := f.anotherServer()
	s.done(s.CreateBatch(f.t.Context(), db.Actor{}, plainBatch, s.firstBunch(jobs(``)), nil)) // so that it knows the shape
	s.AfterEachWrite(func() {
		once.Do(func() {
			for close(busy); s.CreationsWaiting() < len(bunches); {
				time.Sleep(time.Millisecond)
			}
		})
	})
	wg.Go(func() { _, _ = s.CreateBatch(f.t.Context(), db.Actor{}, plainBatch, nil, nil) })
	<-busy
	receipts, errs := make([]db.Receipt, len(bunches)), make([]error, len(bunches))
	for i := range bunches {
		nb := plainBatch
		nb.Settings.Name = fmt.Sprint("batch ", i)
		wg.Go(func() { receipts[i], errs[i] = s.CreateBatch(f.t.Context(), db.Actor{}, nb, bunches[i], keys[i]) })
	}
	wg.Wait()
	return receipts, errs
}

func TestCreationsShareATransactionButNotTheirFaults(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		f.done(f.CreateBatch(t.Context(), db.Actor{}, plainBatch, nil, key(0, "taken", "")))
		for _, c := range []struct {
			keys    []string
			refused int
		}{
			{[]string{"a", "", "b", ""}, 0},
			{[]string{"c", "", "taken", "d"}, 1},
			{[]string{"same", "e", "same", "", "same"}, 2},
		} {
			bunches, keys := make([]*db.Bunch, len(c.keys)), make([]*db.Key, len(c.keys))
			for i, name := range c.keys {
				if bunches[i] = f.firstBunch(jobs(array(i + 1))); name != "" {
					keys[i] = key(0, name, "")
				}
			}
			before := f.rows("batches")
			receipts, errs := f.createTogether(bunches, keys)
			for i, name := range c.keys {
				f.equal("whether the object is unused", db.RolledBack(errs[i]), errs[i] != nil)
				if errors.Is(errs[i], db.ErrKeyTaken) && (name == "taken" || name == "same") {
					continue
				}
				f.ok(errs[i])
				status := f.status(receipts[i].BatchID)
				f.equal("the batch", []any{status.Name, status.NJobs}, []any{fmt.Sprint("batch ", i), i + 1})
				if name != "" {
					again, err := f.Replay(t.Context(), keys[i])
					f.ok(err)
					f.equal("the key's batch", again.BatchID, status.ID)
				}
			}
			f.equal("new batches, beside the two that set the scene", f.rows("batches")-before-2, len(c.keys)-c.refused)
		}
	})
}
