package db

import (
	"context"
	"fmt"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
)

// Replace gives a job the spec, labels and size of the one job in a bunch. Its parents stay, and with keepPriority
// so does its priority. For a running service it begins a rollout.
func (d *DB) Replace(
	ctx context.Context, actor Actor, batchID, jobID int64,
	b *Bunch, keepPriority bool, replacement Replacement, guard Guard,
) (Receipt, error) {
	shapes, err := d.shapeRefs(ctx, b)
	if err != nil {
		return Receipt{}, err
	}
	var newJob plan.Row
	for row := range b.Layout.Rows(everyID) {
		newJob = row
		break
	}
	return d.steerJob(ctx, batchID, jobID, guard, func(c *batchChange, j *jobRow) (err error) {
		var service *Service
		detail := fmt.Sprintf("version %d", j.version+1)
		switch {
		case j.State.IsRunning() && j.shape.IsService():
			service, err = c.beginRollout(j, b.Plan.Shapes[0], newJob.AlwaysRun, replacement)
			if err != nil {
				return err
			}
			detail += ", whose rollout is " + string(service.Rollout.Progress().State)
		case j.State.IsRunning() || j.State == lifecycle.Success:
			return wrongState("job %d is in the state %s; only a running service, or a job that has not started "+
				"or did not succeed, can be replaced", jobID, j.State.Shown())
		}
		if err := d.requireFresh(b.Written); err != nil {
			return err
		}
		c.row.recordAction(actor, batch.ActReplace, single(jobID), detail)
		if err := c.replaceJob(j, newJob, shapes[newJob.Shape], keepPriority); err != nil {
			return err
		}
		if err := c.insertReplacedSpec(jobID, j.version+1, b.Object); err != nil {
			return err
		}
		if service == nil {
			return nil
		}
		return c.saveService(j, service)
	})
}

// replaceJob makes a job's row that of its new spec.
func (c *batchChange) replaceJob(j *jobRow, newJob plan.Row, shape shapeRef, keepPriority bool) error {
	if err := c.reshape(j, shape, newJob.AlwaysRun); err != nil {
		return err
	}
	if err := c.renameInIndex(c.row.id, j.id, newJob.Name); err != nil {
		return err
	}
	if err := c.writeReplacedLabels(j.id, newJob, keepPriority); err != nil {
		return err
	}
	return c.apply([]jobRow{*j}, lifecycle.SpecReplaced{})
}

// insertReplacedSpec records which object has a job's spec from a version on.
func (c *batchChange) insertReplacedSpec(jobID, version int64, object string) error {
	return c.Exec("INSERT INTO replaced_specs (batch_id, job_id, version, object_name) VALUES (?, ?, ?, ?)",
		c.row.id, jobID, version, object)
}
