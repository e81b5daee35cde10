package db

import (
	"context"
	"fmt"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
)

// Guard makes an act of steering conditional, and safe to repeat.
type Guard struct {
	// Version, unless 0, must be that of the batch or job.
	Version int64
	Key     *Key
}

func (g Guard) check(what string, version int64) error {
	if g.Version == 0 || g.Version == version {
		return nil
	}
	return batch.Errorf(batch.CodeStaleVersion, "%s is at version %d, not %d; read it again before you change it", what, version, g.Version)
}

func wrongState(format string, values ...any) error {
	return batch.Errorf(batch.CodeWrongState, format, values...)
}

// steer changes a locked batch, and saves it if do left news.
func (d *DB) steer(ctx context.Context, batchID int64, key *Key, do func(*batchChange) (Receipt, error)) (receipt Receipt, err error) {
	err = d.write(ctx, func(t *tx) error {
		b, err := t.batch(batchID, exclusive)
		if err != nil {
			return err
		}
		c := t.beginChange(b)
		receipt, err = do(c)
		if err == nil && b.event != nil {
			err = c.save()
		}
		if err != nil {
			return err
		}
		return t.remember(key, receipt)
	})
	return receipt, err
}

// steerJob is steer for one committed job.
func (d *DB) steerJob(ctx context.Context, batchID, jobID int64, g Guard, do func(*batchChange, *jobRow) error) (Receipt, error) {
	return d.steer(ctx, batchID, g.Key, func(c *batchChange) (Receipt, error) {
		j, err := c.committedJob(c.row, jobID)
		if err != nil {
			return Receipt{}, err
		}
		if err := g.check(fmt.Sprint("job ", jobID), j.version); err != nil {
			return Receipt{}, err
		}
		return Receipt{}, do(c, j)
	})
}

// Change sets a batch's priority or max_running.
func (d *DB) Change(ctx context.Context, batchID int64, to batch.Change, g Guard) (Receipt, error) {
	return d.steer(ctx, batchID, g.Key, func(c *batchChange) (none Receipt, _ error) {
		b := c.row
		switch err := g.check(fmt.Sprint("batch ", batchID), b.version); {
		case err != nil:
			return none, err
		case b.State().Complete():
			return none, wrongState("batch %d has ended", batchID)
		case b.Cancelled:
			return none, wrongState("batch %d is being cancelled", batchID)
		case to.Priority != nil && b.FirstUpdate != lifecycle.UpdateOpen && b.Counts.Pending+b.Counts.Ready == 0:
			return none, wrongState("batch %d has nothing waiting: its last jobs are running, and priority never stops a job", batchID)
		}
		var details []string
		if to.Priority != nil && *to.Priority != b.priority {
			details, b.priority = append(details, fmt.Sprintf("priority from %d to %d", b.priority, *to.Priority)), *to.Priority
		}
		if to.MaxRunning != nil && (b.maxRunning == nil || *to.MaxRunning != *b.maxRunning) {
			details, b.maxRunning = append(details, fmt.Sprintf("max_running to %d", *to.MaxRunning)), to.MaxRunning
		}
		if len(details) > 0 {
			b.version++
			b.recordAction(actorOf(ctx), batch.ActChange, noIDs, strings.Join(details, ", "))
		}
		return none, nil
	})
}

// Archive hides a complete batch from the ordinary list. The receipt says if it was hidden already.
func (d *DB) Archive(ctx context.Context, batchID int64) (Receipt, error) {
	return d.steer(ctx, batchID, nil, func(c *batchChange) (Receipt, error) {
		if c.row.Visibility == lifecycle.Archived {
			return Receipt{Replayed: true}, nil
		}
		if !c.row.State().Complete() {
			return Receipt{}, notComplete(c.row, "archived")
		}
		c.row.Visibility = lifecycle.Archived
		c.row.recordAction(actorOf(ctx), batch.ActArchive, noIDs, "")
		return Receipt{}, nil
	})
}

func notComplete(b *batchRow, participle string) error {
	return batch.Errorf(batch.CodeNotComplete, "batch %d is still %s, and only a complete batch can be %s; wait for it or cancel it", b.id, b.State(), participle)
}

// ChangeJob sets the priority of a job that is waiting.
func (d *DB) ChangeJob(ctx context.Context, batchID, jobID int64, priority int, g Guard) (Receipt, error) {
	return d.steerJob(ctx, batchID, jobID, g, func(c *batchChange, j *jobRow) error {
		switch state := j.State.Shown(); {
		case state.Ended():
			return wrongState("job %d has ended", jobID)
		case j.State.IsStopping() || j.State == lifecycle.CancelPending || c.row.cancels(j):
			return wrongState("job %d is being cancelled", jobID)
		case state == batch.Running:
			return wrongState("job %d is running, so it has nothing waiting; priority never stops a job", jobID)
		}
		n, err := c.count("UPDATE jobs SET priority = ?, version = version + 1 WHERE batch_id = ? AND job_id = ? AND priority <> ?", priority, batchID, jobID, priority)
		if n > 0 {
			c.row.recordAction(actorOf(ctx), batch.ActChangeJob, single(jobID), fmt.Sprintf("priority to %d", priority))
		}
		return err
	})
}

// CancelJob cancels one job, even an always_run one: at once if it waits, and through the driver if
// it runs. It reports whether that had been done before. A job that has ended stays as it is.
func (d *DB) CancelJob(ctx context.Context, batchID, jobID int64) (already bool, err error) {
	_, err = d.steerJob(ctx, batchID, jobID, Guard{}, func(c *batchChange, j *jobRow) error {
		already = j.State.Shown() == batch.Cancelled || j.State.IsStopping()
		if already || j.State.Shown().Ended() {
			return nil
		}
		c.row.recordAction(actorOf(ctx), batch.ActCancelJob, single(jobID), "")
		jobs := []jobRow{*j}
		switch j.State {
		case lifecycle.Running, lifecycle.Serving:
			return c.move(jobs, "", func(j *jobRow) lifecycle.Progress { return lifecycle.Step(c.row.job(j), lifecycle.JobCancelled{}) })
		case lifecycle.Pending:
			return c.move(jobs, "", func(j *jobRow) lifecycle.Progress { return j.in(lifecycle.CancelledEarly) })
		}
		return c.cancelJobs(jobs)
	})
	return already, err
}

// Replace gives a job the spec, labels and size of a bunch of one. Its parents stay, and with
// keepPriority so does its priority. For a running service it begins a rollout.
func (d *DB) Replace(ctx context.Context, batchID, jobID int64, b *Bunch, keepPriority bool, r Replacement, g Guard) (_ Receipt, err error) {
	b.shapeIDs, err = d.shapeIDs(ctx, b.Plan.Shapes)
	if err != nil {
		return Receipt{}, err
	}
	return d.steerJob(ctx, batchID, jobID, g, func(c *batchChange, j *jobRow) (err error) {
		var row plan.Row
		for row = range b.Layout.Rows(everyID) {
			break
		}
		var service *Service
		detail := fmt.Sprintf("version %d", j.version+1)
		if state := j.State.Shown(); state == batch.Running && j.shape.Instances > 0 {
			service, err = c.beginRollout(j, b.Plan.Shapes[0], row.AlwaysRun, r)
			if err != nil {
				return err
			}
			detail += ", whose rollout is " + string(service.Rollout.Progress().State)
		} else if state == batch.Running || state == batch.Success {
			return wrongState("job %d is in the state %s; only a running service, or a job that has not started or did not succeed, can be replaced", jobID, state)
		}
		if err := d.requireFresh(b.Written); err != nil {
			return err
		}
		c.row.recordAction(actorOf(ctx), batch.ActReplace, single(jobID), detail)
		b.Referenced = true
		return firstError(
			func() error { return c.reshape(j, b.shapeIDs[row.Shape], row.AlwaysRun) },
			func() error { return c.renameInIndex(batchID, jobID, row.Name) },
			func() error {
				return c.exec("UPDATE jobs SET priority = CASE WHEN ? THEN priority ELSE ? END, name = ?, attributes = ?, version = version + 1 WHERE batch_id = ? AND job_id = ?",
					keepPriority, row.Priority, blobOrNull([]byte(row.Name)), blobOrNull(row.Attributes), batchID, jobID)
			},
			func() error { return c.reconsider(*j) },
			func() error { return c.insertReplacement(jobID, j.version+1, b.Object) },
			func() error {
				if service == nil {
					return nil
				}
				return c.saveService(j, service)
			})
	})
}

func (c *batchChange) insertReplacement(jobID, version int64, object string) error {
	return c.exec("INSERT INTO replaced_specs (batch_id, job_id, version, object_name) VALUES (?, ?, ?, ?)", c.row.id, jobID, version, object)
}

// reconsider decides again whether a job that waits for no parent will run, since always_run may have changed.
func (c *batchChange) reconsider(j jobRow) error {
	if j.State != lifecycle.CancelPending && j.State.Shown() != batch.Ready {
		return nil
	}
	return c.move([]jobRow{j}, "", func(j *jobRow) lifecycle.Progress {
		waiting := *j
		waiting.State = lifecycle.Pending
		return waiting.afterParentsEnd(0, false, c.row.cancels(j))
	})
}
