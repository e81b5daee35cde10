package db

import (
	"context"
	"encoding/json"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// Actor is who is behind a request, for the reason trail. The zero Actor is the server itself.
type Actor struct{ User, Client, Reason string }

// pendingEvent is what one transaction did to a batch.
type pendingEvent struct {
	act            batch.Act
	actor          Actor
	jobIDs, detail string
	entered        map[batch.JobState]idset.Set
}

func (b *batchRow) ensureEvent() *pendingEvent {
	if b.event == nil {
		b.event = &pendingEvent{act: batch.ActJobs, entered: map[batch.JobState]idset.Set{}}
	}
	return b.event
}

// recordAction notes something for the trail.
func (b *batchRow) recordAction(actor Actor, act batch.Act, jobs batch.IDRange, detail string) {
	n := b.ensureEvent()
	n.act, n.actor, n.detail = act, actor, detail
	if jobs.Len() > 0 {
		n.jobIDs = jobs.String()
	}
}

// recordEntered notes jobs' new state. One that moves twice in a transaction shows in its last state only.
func (b *batchRow) recordEntered(state batch.JobState, ids idset.Set) {
	entered := b.ensureEvent().entered
	for other, earlier := range entered {
		entered[other] = earlier.Without(ids)
	}
	entered[state] = idset.New(append(entered[state], ids...))
}

// publishEvents records the batches' news, which must already have their serials, and wakes the driver
// for those that concern it.
func (t *tx) publishEvents(batches ...*batchRow) error {
	events, trail := t.inserter("events", "batch_id, serial, event"), t.inserter("trail", "batch_id, serial, entry")
	var woken []int64
	for _, b := range batches {
		t.pendingSignals.batches = append(t.pendingSignals.batches, b.id)
		if b.endedAt != nil || b.Visibility == lifecycle.Deleted {
			t.pendingSignals.ended = append(t.pendingSignals.ended, b.id)
		}
		n := b.event
		b.event = nil
		if n == nil {
			continue
		}
		if !t.byDriver && b.Counts.Ready+b.Counts.Running > 0 {
			woken = append(woken, b.id)
		}
		event := batch.Event{Serial: b.lastSerial, Time: timeOf(t.db.now()), Type: n.act, State: b.State(), Counts: b.Counts,
			JobIDs: n.jobIDs, Jobs: map[batch.JobState]string{}}
		for state, ids := range n.entered {
			if len(ids) > 0 {
				event.Jobs[state] = ids.String()
			}
		}
		events.row([]int64{b.id, b.lastSerial}, mustJSON(event))
		if n.act != batch.ActJobs {
			trail.row([]int64{b.id, b.lastSerial}, mustJSON(batch.TrailEntry{Serial: event.Serial, Time: event.Time, Action: n.act,
				User: n.actor.User, Client: n.actor.Client, Reason: n.actor.Reason, Detail: n.detail, JobIDs: n.jobIDs}))
		}
	}
	return firstError(events.flush, trail.flush, func() error { return t.wakeDriver(woken...) })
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
	err := t.each(query, values, args{&text}, func() error {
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
	err = d.read(ctx, func(t *tx) error {
		found, err := readJSON[batch.Event](t, limit, "SELECT event FROM events WHERE batch_id = ? AND serial > ? ORDER BY serial LIMIT ?", batchID, after, limit)
		if err != nil {
			return err
		}
		// Afterwards, so that a purge under way cannot pass for a gap.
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
	var page pager[batch.TrailEntry]
	err = d.read(ctx, func(t *tx) error {
		page, err = readJSON[batch.TrailEntry](t, p.Limit, "SELECT entry FROM trail WHERE batch_id = ? AND serial > ? ORDER BY serial LIMIT ?", batchID, p.After, p.Limit+1)
		return err
	})
	return page.entries, page.more, err
}

// RecentTrail returns a batch's first trail entry and its latest ones, oldest first.
func (d *DB) RecentTrail(ctx context.Context, batchID int64) (entries []batch.TrailEntry, err error) {
	const latest = 50
	err = d.read(ctx, func(t *tx) error {
		page, err := readJSON[batch.TrailEntry](t, latest+1, `SELECT entry FROM trail WHERE batch_id = ? AND serial = 1 UNION ALL
			SELECT entry FROM (SELECT entry FROM trail WHERE batch_id = ? AND serial > 1 ORDER BY serial DESC LIMIT ?) latest`, batchID, batchID, latest)
		entries = page.entries
		return err
	})
	slices.SortFunc(entries, func(a, b batch.TrailEntry) int { return int(a.Serial - b.Serial) })
	return entries, err
}
