package db_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
)

const pastTimeout = db.ReservationTimeout + time.Millisecond

// stalling returns a server that writes in steps of two rows, and that stops for meanwhile once it
// has written four jobs.
func (f *fixture) stalling(meanwhile func()) *fixture {
	s, before, stalled := f.anotherServer(), f.rows("jobs"), false
	s.stepRows = 2
	s.AfterEachWrite(func() {
		if !stalled && f.rows("jobs") >= before+4 {
			stalled = true
			meanwhile()
		}
	})
	f.t.Cleanup(func() {
		if !stalled {
			f.t.Error("the request never got half-way")
		}
	})
	return s
}

// dieHalfWay runs a request on a server that gets no chance to tidy up.
func (f *fixture) dieHalfWay(request func(*fixture) (db.Receipt, error)) {
	f.t.Helper()
	died := errors.New("died")
	func() {
		defer func() {
			if cause := recover(); cause != nil && cause != any(died) {
				panic(cause)
			}
		}()
		f.done(request(f.stalling(func() { panic(died) })))
	}()
	f.audit()
}

func TestRequestsThatAreReallyLarge(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		if testing.Short() {
			t.Skip("it writes 30,000 rows")
		}
		const n = 10_300
		b := f.firstBunch(jobs(items(n) + `,"name":"a"`))
		f.equal("whether it is large", b.Layout.Large(), true)
		id := f.createAs(plainBatch, b)
		f.done(f.reserve(id, 1))
		f.done(f.add(id, 2, `"after":["a"]`))
		f.done(f.add(id, 0, `"parent_ids":["1-10300"],"always_run":true`))
		f.done(f.commit(id, 2))
		f.wantJobs(id, "Pending 10301-10302, Ready 1-10300")
		f.done(f.Cancel(t.Context(), db.Actor{}, id))
		for worked := true; worked; {
			var err error
			worked, err = f.StepBackgroundTask(t.Context(), id)
			f.ok(err)
		}
		f.wantJobs(id, "Ready 10302, Cancelled 1-10301")
	})
}

func TestALiveReservationHoldsOnlyItsOwnIDs(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.open(0)
		s := f.stalling(func() {
			f.Advance(db.ReservationTimeout)
			f.wantStatus(id, batch.StateOpen, 0, 0)
			f.done(f.add(id, 0, span(9, 9)))
			f.refused(batch.CodeMissingJobs, "are 1-8")(f.commit(id, 1))

			// A rival waits, here until it gives up.
			rival, p, tries := f.anotherServer(), f.plan(jobs(span(8, 8))), 0
			ctx, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			target, err := f.ResolveTarget(ctx, id, 0, p, maxIDs)
			f.ok(err)
			b, err := f.prepare(p, target)
			f.ok(err)
			rival.AfterEachWrite(func() {
				if tries++; tries > 4 {
					giveUp()
				}
			})
			f.refused(batch.CodeUnavailable)(rival.AddBunch(ctx, db.Actor{}, target, b, nil))
			f.audit()
		})
		f.done(s.add(id, 0, span(1, 8)))
		f.done(f.commit(id, 1))
		f.wantJobs(id, "Ready 1-9")
	})
}

func TestADeadReservationIsEvicted(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		const parents = `,"parent_ids":[1,2]`
		for _, c := range []struct {
			by, first, dead string
			next            []string
			want            string
			edges           int
		}{
			{"its retry", span(1, 2), span(3, 10) + parents, []string{span(3, 10) + parents}, "Pending 3-10, Ready 1-2", 2},
			{"a rival", span(1, 2), span(3, 10) + parents, []string{span(4, 4), span(3, 3)}, "Ready 1-4", 0},
			{"its retry without ids", items(2), items(8) + parents, []string{items(8) + parents}, "Pending 3-10, Ready 1-2", 2},
			{"a rival without ids", items(2), items(8) + parents, []string{items(3)}, "Ready 1-5", 0},
			{"the commit", items(2), items(8) + parents, nil, "Ready 1-2", 0},
		} {
			t.Log("by", c.by)
			id, released := f.open(0), f.rows("released_objects")
			f.done(f.add(id, 0, c.first))
			f.dieHalfWay(func(s *fixture) (db.Receipt, error) { return s.add(id, 0, c.dead) })
			f.wantStatus(id, batch.StateOpen, 0, 2)
			f.Advance(pastTimeout)
			for _, members := range c.next {
				f.done(f.add(id, 0, members))
			}
			f.done(f.commit(id, 1))
			f.wantJobs(id, c.want)
			f.equal("jobs, edges and released objects",
				[]int64{f.rows("jobs WHERE batch_id = ?", id), f.rows("edges WHERE batch_id = ?", id), f.rows("released_objects") - released},
				[]any{f.status(id).NJobs, c.edges, 1})
		}
	})
}

func TestARetryFillsTheGapThatItLeft(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.open(0)
		f.dieHalfWay(func(s *fixture) (db.Receipt, error) { return s.add(id, 0, items(8)) })
		f.equal("the start of another bunch", f.startOf(f.add(id, 0, ``)), 9)
		f.Advance(pastTimeout)
		f.refused(batch.CodeMissingJobs, "are 1-8")(f.commit(id, 1))
		f.equal("the start of the retry", f.startOf(f.add(id, 0, items(8))), 1)
		f.done(f.commit(id, 1))
		f.wantJobs(id, "Ready 1-9")
	})
}

func TestRetriesGetTheirOwnIDsOutOfGapsThatTouch(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		for _, size := range []int64{0, 26} {
			id := f.open(size)
			for _, n := range []int{8, 10} {
				f.dieHalfWay(func(s *fixture) (db.Receipt, error) { return s.add(id, 0, items(n)) })
			}
			f.equal("the start of another bunch", f.startOf(f.add(id, 0, ``)), 19)
			f.Advance(pastTimeout)
			f.equal("the start of a bunch that would split a gap", f.startOf(f.add(id, 0, items(7))), 20)
			f.audit()
			f.refused(batch.CodeMissingJobs, "are 1-18", "repeated")(f.commit(id, 1))
			f.equal("the start of the second retry", f.startOf(f.add(id, 0, items(10))), 9)
			f.equal("the start of the first retry", f.startOf(f.add(id, 0, items(8))), 1)
			f.done(f.commit(id, 1))
			f.wantJobs(id, "Ready 1-26")
		}
	})
}

func TestOpenUpdatesAreLimited(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.create(jobs(``))
		for range 256 {
			f.done(f.reserve(id, 1))
		}
		f.refused(batch.CodeWrongState, "256 open updates")(f.reserve(id, 1))
		f.done(f.add(id, 2, ``))
		f.done(f.commit(id, 2))
		f.done(f.reserve(id, 1))
	})
}

func TestAStalledWriterIsFenced(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		var id int64
		for _, c := range []struct {
			by        string
			meanwhile func()
			code      batch.Code
			rowsLeft  int
		}{
			{"a rival for some ids", func() { f.done(f.add(id, 0, span(1, 2))) }, batch.CodeUnavailable, 2},
			{"a duplicate", func() { f.done(f.add(id, 0, span(1, 8))) }, batch.CodeUnavailable, 8},
			{"a duplicate that dies too", func() {
				f.done(f.add(id, 0, span(9, 9)))
				f.refused(batch.CodeMissingJobs)(f.commit(id, 1))
				f.dieHalfWay(func(s *fixture) (db.Receipt, error) { return s.add(id, 0, span(1, 8)) })
			}, batch.CodeUnavailable, 5},
			{"the commit", func() { f.done(f.Commit(t.Context(), db.Actor{}, id, 1, new(int64(0)), nil)) }, batch.CodeUpdateCommitted, 0},
			{"a cancel", func() { f.done(f.Cancel(t.Context(), db.Actor{}, id)) }, batch.CodeBatchCancelled, 0},
			{"a delete", func() { f.done(f.Delete(t.Context(), id)); f.runBackgroundTasks() }, batch.CodeNotFound, 0},
		} {
			t.Log("by", c.by)
			id = f.open(0)
			s := f.stalling(func() { f.Advance(pastTimeout); c.meanwhile() })
			f.refused(c.code)(s.add(id, 0, span(1, 8)))
			f.equal("the rows left", f.rows("jobs WHERE batch_id = ?", id), c.rowsLeft)
			f.runBackgroundTasks()
		}
	})
}

func TestALargeCreateOrAppendIsHiddenUntilItIsWhole(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		ctx, body := t.Context(), jobs(items(8))
		id := f.create(jobs(``))
		create := func(s *fixture, k *db.Key) (db.Receipt, error) {
			return s.CreateBatch(ctx, db.Actor{}, plainBatch, s.firstBunch(body), k)
		}

		f.dieHalfWay(func(s *fixture) (db.Receipt, error) { return create(s, key(0, "k", "")) })
		f.dieHalfWay(func(s *fixture) (db.Receipt, error) { return s.add(id, 0, items(8)+`,"parent_ids":[1]`) })
		f.refused(batch.CodeNotFound)(f.Owner(ctx, id+1))
		f.refused(batch.CodeNotFound)(f.commit(id, 2))
		f.equal("the batches", f.listBatches(nil, batch.BatchQuery{}), []int64{id})
		f.wantStatus(id, batch.StateRunning, 1, 0)

		// Of two retries, the one that finishes first has the key.
		var winner db.Receipt
		_, err := create(f.stalling(func() {
			var err error
			winner, err = create(f, key(0, "k", ""))
			f.ok(err)
		}), key(0, "k", ""))
		f.equal("the other's error", errors.Is(err, db.ErrKeyTaken), true)
		f.equal("the retried append's start", f.startOf(f.add(id, 0, items(8))), 10)

		f.Advance(db.PrivateIdle + time.Millisecond)
		f.wantExpired(2)
		f.runBackgroundTasks()
		f.wantJobs(id, "Ready 1,10-17")
		f.equal("batches, jobs and edges", []int64{f.rows("batches"), f.rows("jobs"), f.rows("edges")}, "[2 17 0]")
		again, err := f.Replay(ctx, key(0, "k", ""))
		f.ok(err)
		f.equal("the key's batch", again.Update, winner.Update)

		expire := func() { f.Advance(db.PrivateIdle + time.Millisecond); f.wantExpired(1); f.runBackgroundTasks() }
		f.refused(batch.CodeUnavailable)(f.stalling(expire).add(id, 0, items(8)))
		f.refused(batch.CodeUnavailable)(create(f.stalling(expire), nil))
		f.equal("batches and jobs", []int64{f.rows("batches"), f.rows("jobs")}, "[2 17]")
	})
}
