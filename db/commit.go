package db

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
)

// Commit makes an update's jobs visible. expected, if set, must be their number, and is
// needed if the update's size is unknown and it is empty or had a bunch refused. Committing again
// returns the same receipt, marked as replayed.
//
// If the files of jobs in different bunches may meet, the commit needs the consent of check.
func (d *DB) Commit(ctx context.Context, actor Actor, batchID, updateID int64, expected *int64, check FileCheck) (Receipt, error) {
	var checkedJobs int64
	for {
		receipt, err := d.tryCommit(ctx, actor, batchID, updateID, expected, checkedJobs)
		unchecked, ok := errors.AsType[*uncheckedError](err)
		if !ok {
			return receipt, err
		}
		if err := check(unchecked.bunches); err != nil {
			return Receipt{}, err
		}
		// An open update never loses a whole bunch, so it has the same bunches while it has as many jobs.
		checkedJobs = unchecked.jobs
	}
}

func (d *DB) tryCommit(ctx context.Context, actor Actor, batchID, updateID int64, expected *int64, checkedJobs int64) (receipt Receipt, err error) {
	err = d.pastClaims(ctx, func() error {
		return d.write(ctx, func(t *tx) error {
			b, err := t.batch(batchID, exclusive)
			if err != nil {
				return err
			}
			u, err := t.update(batchID, updateID, exclusive)
			if err != nil {
				return err
			}
			replayed := u.state == lifecycle.UpdateCommitted
			if !replayed {
				err = t.commit(actor, b, u, expected, checkedJobs)
			} else if expected != nil && *expected != *u.size {
				err = countMismatch(u, *u.size, *expected)
			}
			receipt = u.receipt()
			receipt.Replayed = replayed
			return err
		})
	})
	return receipt, err
}

func countMismatch(u *updateRow, has, expected int64) error {
	return batch.Errorf(batch.CodeCountMismatch, "the commit says n_jobs is %d, but update %d is of %d jobs", expected, u.id, has)
}

func (t *tx) commit(actor Actor, b *batchRow, u *updateRow, expected *int64, checkedJobs int64) error {
	if err := u.closed(); err != nil {
		return err
	}
	staged, bunches, err := t.stagedTallies(u)
	if err != nil {
		return err
	}
	size, err := t.finalSize(u, expected)
	if err != nil {
		return err
	}
	// Bunches lie within the update and never overlap, so the right count means that there is no gap.
	if sumTallies(staged).Jobs != size || expected != nil && *expected != size {
		return t.explainRefusal(u, size, expected)
	}
	if u.size == nil && expected == nil {
		if err := u.requireNoDoubt(size); err != nil {
			return err
		}
	}
	if bunches.all > 1 && bunches.mayOverlap > 0 && checkedJobs != size {
		return t.askForFileCheck(u, size)
	}
	if u.size == nil {
		u.size, b.reservedIDs = &size, size
	}
	var earlier idset.Set
	if bunches.linked > 0 {
		earlier, err = t.earlierParents(u)
		if err != nil {
			return err
		}
	}
	if err := t.publish(actor, b, u, staged, earlier); err != nil {
		return err
	}
	return t.clearStaged(u)
}

// requireNoDoubt is for an update of size jobs whose caller has never said how many it should have.
// It returns an error if there is a sign that some are missing.
func (u *updateRow) requireNoDoubt(size int64) error {
	switch {
	case u.refusal != nil:
		return batch.Errorf(batch.CodeCountRequired, "a bunch of update %d was refused, so its %d jobs may not be all; "+
			"mend that bunch and send it, then commit with n_jobs, the number of jobs that you mean to run. The refusal was: %s",
			u.id, size, u.refusal)
	case size == 0:
		return batch.Errorf(batch.CodeCountRequired, `update %d has no jobs; send them first or, if you mean it to be empty, `+
			`commit with {"n_jobs": 0}`, u.id)
	}
	return nil
}

// RecordRefusal notes why a bunch for a batch's first update was refused, if that update is open
// and its size is unknown. Only the first reason is kept.
func (d *DB) RecordRefusal(ctx context.Context, batchID int64, reason string) error {
	var needed bool
	err := d.read(ctx, func(t *tx) error {
		u, err := t.update(batchID, 1, unlocked)
		needed = u.state == lifecycle.UpdateOpen && u.size == nil && u.refusal == nil
		return err
	})
	if err != nil || !needed {
		return err
	}
	const longest = 500
	reason = strings.ToValidUTF8(reason[:min(len(reason), longest)], "")
	return d.write(ctx, func(t *tx) error {
		return t.Exec("UPDATE updates SET refusal = ? WHERE batch_id = ? AND update_id = 1 AND refusal IS NULL", []byte(reason), batchID)
	})
}

// finalSize is how many ids the update must fill.
func (t *tx) finalSize(u *updateRow, expected *int64) (int64, error) {
	if u.size != nil {
		return *u.size, nil
	}
	last, err := t.trimVacated(u)
	if expected != nil {
		last = max(last, *expected)
	}
	return last, err
}

func (t *tx) explainRefusal(u *updateRow, size int64, expected *int64) error {
	whole, claims, err := t.listBunches(u)
	if err != nil {
		return err
	}
	for _, claim := range claims {
		// Without it the update may be complete, if it was the last of an update of unknown size.
		if claim.state != bunchReservedForRetry && t.db.abandoned(&claim) {
			return &blockedError{claim}
		}
	}
	if expected != nil && *expected != size {
		return countMismatch(u, size, *expected)
	}
	missing := idset.Set{{First: u.start, Last: u.start + size - 1}}.Without(whole)
	if len(missing) == 0 {
		return damaged("an update's staging counter", nil)
	}
	e := batch.Errorf(batch.CodeMissingJobs, "update %d lacks %d of its %d jobs; the missing ids are %s", u.id, missing.Len(), size, abridge(missing))
	if u.source == idsFromServer && len(claims) > 0 {
		e.Detail += "; a request that took them has failed or is still under way, and gets them again when it is repeated"
	}
	e.MissingIDs = missing[:min(len(missing), batch.MaxFaults)].String()
	return e
}

func abridge(ids idset.Set) string {
	if len(ids) > batch.MaxFaults {
		return ids[:batch.MaxFaults].String() + " and more"
	}
	return ids.String()
}

// earlierParents returns the parents of the update's jobs that lie in earlier updates.
func (t *tx) earlierParents(u *updateRow) (idset.Set, error) {
	var all []batch.IDRange
	var packed []byte
	merged := 0
	err := t.Each("SELECT outside_parents FROM bunches WHERE batch_id = ? AND "+between("start_job_id", u.ids())+" AND lowest_parent < ?",
		args{u.batchID, u.start}, args{&packed}, func() error {
			parents, err := plan.UnpackIDs(packed, 0)
			if err != nil {
				return damaged("a bunch", err)
			}
			// Bunches often repeat their parents, so merge now and then to keep the list short.
			all = append(all, parents.Within(batch.IDRange{First: 1, Last: u.start - 1})...)
			if len(all) > 2*merged+1024 {
				all = idset.New(all)
				merged = len(all)
			}
			return nil
		})
	return idset.New(all), err
}

func requireCommitted(parents, visible idset.Set) error {
	missing := parents.Without(visible)
	if len(missing) == 0 {
		return nil
	}
	e := batch.Errorf(batch.CodeParentMissing, "the parents %s are not committed jobs; their update must be committed first", abridge(missing))
	e.MissingIDs = missing[:min(len(missing), batch.MaxFaults)].String()
	return e
}

func (b *batchRow) countNew(jobs plan.Tally) {
	b.Counts.Ready += jobs.Ready
	b.Counts.Pending += jobs.Jobs - jobs.Ready
}

// publish commits an update whose rows are all written, and saves b. It needs the batch's lock,
// which ending a job takes too: so a parent in an earlier update has either ended, and is settled
// here, or will find the new edges visible when it does.
func (t *tx) publish(actor Actor, b *batchRow, u *updateRow, added tallies, earlier idset.Set) error {
	u.markCommitted(b)
	if err := t.saveUpdate(u); err != nil {
		return err
	}
	if err := t.publishGroups(u); err != nil {
		return err
	}
	if b.event == nil {
		b.recordAction(actor, batch.ActCommit, u.ids(), fmt.Sprintf("update %d", u.id))
	}
	someStarted := b.Counts.Total() > b.Counts.Pending+b.Counts.Ready
	b.countNew(sumTallies(added))
	c := t.beginChange(b)
	maps.Copy(c.tallies, added)
	c.countNewInGroups(added)
	if len(earlier) > 0 {
		visible, err := c.committedIDs()
		if err != nil {
			return err
		}
		if err := requireCommitted(earlier, visible); err != nil {
			return err
		}
	}
	if someStarted && len(earlier) > 0 {
		if err := c.completeEarlierParents(earlier, u.ids()); err != nil {
			return err
		}
	}
	return c.save()
}
