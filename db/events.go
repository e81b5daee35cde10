package db

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// Each transaction that changes a batch adds one row to the table events. If it does more than move jobs, it also
// adds one to the table trail, which says who acted and why.

// Actor is who is behind a request, for the reason trail. The zero Actor is the server itself.
type Actor struct{ User, Client, Reason string }

// pendingEvent is what the current transaction has done to a batch so far.
type pendingEvent struct {
	// action is ActJobs if jobs have changed their states and nothing else has happened.
	action batch.Act
	actor  Actor
	// jobIDs are the jobs that the action names.
	jobIDs string
	detail string
	// entered has the jobs that have entered each state.
	entered map[batch.JobState]idset.Set
}

func (b *batchRow) ensureEvent() *pendingEvent {
	if b.event == nil {
		b.event = &pendingEvent{action: batch.ActJobs, entered: map[batch.JobState]idset.Set{}}
	}
	return b.event
}

// recordAction notes an action for the batch's next event, and for the trail.
func (b *batchRow) recordAction(actor Actor, action batch.Act, jobs batch.IDRange, detail string) {
	event := b.ensureEvent()
	event.action = action
	event.actor = actor
	event.detail = detail
	if jobs.Len() > 0 {
		event.jobIDs = jobs.String()
	}
}

// recordEntered notes the new state of some jobs. A job that moves twice in a transaction shows in its last
// state only.
func (b *batchRow) recordEntered(state batch.JobState, ids idset.Set) {
	entered := b.ensureEvent().entered
	for other, earlier := range entered {
		entered[other] = earlier.Without(ids)
	}
	entered[state] = idset.New(append(entered[state], ids...))
}

// publishEvents writes the batches' pending events, which must already be counted in lastSerial. It signals those
// who watch the batches, and wakes the driver for the batches that concern it.
func (t *tx) publishEvents(batches ...*batchRow) error {
	// Every round adds an event, so its values are bound and SQLite need not parse the statement again.
	events := &valueRows{table: "events", columns: "batch_id, serial, event"}
	trail := t.inserter("trail", "batch_id, serial, entry")
	var toWake []int64
	for _, b := range batches {
		t.pendingSignals.batches = append(t.pendingSignals.batches, b.id)
		if b.endedAt != nil || b.Visibility == lifecycle.Deleted {
			t.pendingSignals.ended = append(t.pendingSignals.ended, b.id)
		}
		pending := b.event
		if pending == nil {
			continue
		}
		b.event = nil
		// A job that was cancelled while it waited may have been holding back those of other batches.
		concernsDriver := b.Counts.Ready+b.Counts.Running > 0 || len(pending.entered[batch.Cancelled]) > 0
		if !t.byDriver && concernsDriver {
			toWake = append(toWake, b.id)
		}
		now := timeOf(t.db.now())
		events.add(b.id, b.lastSerial, mustJSON(pending.event(b, now)))
		if pending.action != batch.ActJobs {
			trail.row([]int64{b.id, b.lastSerial}, mustJSON(pending.trailEntry(b, now)))
		}
	}
	if err := t.insertAll(events, ""); err != nil {
		return err
	}
	if err := trail.flush(); err != nil {
		return err
	}
	return t.wakeDriver(toWake...)
}

func (p *pendingEvent) event(b *batchRow, now time.Time) batch.Event {
	jobs := map[batch.JobState]string{}
	for state, ids := range p.entered {
		if len(ids) > 0 {
			jobs[state] = ids.String()
		}
	}
	return batch.Event{
		Serial: b.lastSerial,
		Time:   now,
		Type:   p.action,
		State:  b.State(),
		Counts: b.Counts,
		JobIDs: p.jobIDs,
		Jobs:   jobs,
	}
}

func (p *pendingEvent) trailEntry(b *batchRow, now time.Time) batch.TrailEntry {
	return batch.TrailEntry{
		Serial: b.lastSerial,
		Time:   now,
		Action: p.action,
		User:   p.actor.User,
		Client: p.actor.Client,
		Reason: p.actor.Reason,
		Detail: p.detail,
		JobIDs: p.jobIDs,
	}
}

// mustJSON is for plain data, which cannot fail to encode.
func mustJSON(v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return text
}

// readJSON returns a page of the JSON values in a query's only column.
func readJSON[T any](t *tx, limit int, query string, values ...any) (pager[T], error) {
	page := pager[T]{limit: limit, entries: []T{}}
	var text []byte
	err := t.Each(query, values, args{&text}, func() error {
		var entry T
		if err := json.Unmarshal(text, &entry); err != nil {
			return damaged("a batch's history", err)
		}
		return page.add(entry, len(text))
	})
	return page, err
}

// Events returns up to limit of a batch's events after a serial.
func (d *DB) Events(ctx context.Context, batchID, after int64, limit int) (page batch.EventPage, err error) {
	const query = "SELECT event FROM events WHERE batch_id = ? AND serial > ? ORDER BY serial LIMIT ?"
	err = d.read(ctx, func(t *tx) error {
		found, err := readJSON[batch.Event](t, limit, query, batchID, after, limit)
		if err != nil {
			return err
		}
		// The batch is read after its events, so that a purge under way is reported and does not look like a gap.
		b, err := t.batch(batchID, unlocked)
		if err != nil {
			return err
		}
		if after > b.lastSerial {
			return batch.Errorf(batch.CodeInvalid, "batch %d has no event %d yet; its last is %d", batchID, after, b.lastSerial)
		}
		page = batch.EventPage{Events: found.entries, LastSerial: after + int64(len(found.entries))}
		return nil
	})
	return page, err
}

// Trail returns a page of a batch's reason trail, and whether more follow.
func (d *DB) Trail(ctx context.Context, batchID int64, p batch.Page) (_ []batch.TrailEntry, more bool, err error) {
	const query = "SELECT entry FROM trail WHERE batch_id = ? AND serial > ? ORDER BY serial LIMIT ?"
	var page pager[batch.TrailEntry]
	err = d.read(ctx, func(t *tx) error {
		page, err = readJSON[batch.TrailEntry](t, p.Limit, query, batchID, p.After, p.Limit+1)
		return err
	})
	return page.entries, page.more, err
}

// RecentTrail returns a batch's first trail entry and its latest ones, oldest first.
func (d *DB) RecentTrail(ctx context.Context, batchID int64) (entries []batch.TrailEntry, err error) {
	const latest = 50
	const query = `SELECT entry FROM trail WHERE batch_id = ? AND serial = 1 UNION ALL
		SELECT entry FROM (SELECT entry FROM trail WHERE batch_id = ? AND serial > 1 ORDER BY serial DESC LIMIT ?) latest`
	err = d.read(ctx, func(t *tx) error {
		page, err := readJSON[batch.TrailEntry](t, latest+1, query, batchID, batchID, latest)
		entries = page.entries
		return err
	})
	slices.SortFunc(entries, func(a, b batch.TrailEntry) int { return cmp.Compare(a.Serial, b.Serial) })
	return entries, err
}
