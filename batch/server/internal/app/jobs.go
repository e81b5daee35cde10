package app

import (
	"context"
	"strconv"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/query"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/internal/attemptio"
)

// maxUnendedParents is how many of the parents that a job waits for are listed in its reply.
const maxUnendedParents = 100

// Job returns a committed job, with its spec from the store. Like every job that App returns, it has its parents in
// ParentRanges alone.
func (a *App) Job(ctx context.Context, c *Caller, batchID, jobID int64) (batch.Job, error) {
	if _, err := a.asMember(ctx, c, batchID); err != nil {
		return batch.Job{}, err
	}
	return a.job(ctx, batchID, jobID)
}

func (a *App) job(ctx context.Context, batchID, jobID int64) (batch.Job, error) {
	row, err := a.db.Job(ctx, batchID, jobID)
	if err != nil {
		return batch.Job{}, err
	}
	stored, err := a.newSpecReader().Stored(ctx, row)
	if err != nil {
		return batch.Job{}, err
	}
	if row.Waiting != nil && row.Waiting.Reason == batch.WaitingForParents {
		row.Waiting.ParentIDs, err = a.db.Unended(ctx, batchID, stored.Parents, maxUnendedParents)
		if err != nil {
			return batch.Job{}, err
		}
	}
	if row.Waiting != nil && a.store.AtFloor() {
		row.Waiting.Detail = detailAtFloor(*row.Waiting)
	}
	granted := a.granted(row, stored)
	notes := append(row.Caveats.Notes(), sizing.ShortfallNotes(stored.Spec, row.Shape, granted.Shape)...)
	return batch.Job{
		JobSummary: row.JobSummary,
		Spec:       stored.JSON,
		Granted:    granted,
		Attempts:   row.Attempts,
		GroupID:    row.GroupID,
		WaitingFor: row.Waiting,
		Notes:      notes,
		Array:      arrayElement(jobID, stored.Element),

		ParentRanges: append([]batch.IDRange{}, stored.Parents...),
	}, nil
}

// arrayElement returns nil for a job that is no element of an array.
func arrayElement(jobID int64, stored attemptio.Element) *batch.ArrayElement {
	if stored.Count == 0 {
		return nil
	}
	element := &batch.ArrayElement{
		FirstJobID: jobID - int64(stored.Index),
		Count:      int64(stored.Count),
		Index:      int64(stored.Index),
		Item:       map[string]string{},
	}
	if len(stored.Item) > 0 {
		// The item has no faults, or its spec could not have been expanded.
		for _, v := range decode.Item(nil, stored.Item, new(validate.Faults)) {
			element.Item[v.Name] = v.Value
		}
	}
	return element
}

// Jobs lists a batch's committed jobs in order of id.
func (a *App) Jobs(ctx context.Context, c *Caller, batchID int64, q batch.JobQuery) (page batch.JobPage, err error) {
	if _, err := a.asMember(ctx, c, batchID); err != nil {
		return page, err
	}
	var more bool
	page.Jobs, more, err = a.db.Jobs(ctx, batchID, query.ForJobs(q))
	if more {
		page.Next = new(strconv.FormatInt(page.Jobs[len(page.Jobs)-1].JobID, 10))
	}
	return page, err
}

// FindJobs lists a batch's committed jobs that pass a filter, in order of id.
func (a *App) FindJobs(
	ctx context.Context, c *Caller, batchID int64, q query.Jobs,
) (jobs []query.JobRecord, more bool, err error) {
	if _, err := a.asMember(ctx, c, batchID); err != nil {
		return nil, false, err
	}
	return a.db.JobRecords(ctx, batchID, q)
}

// detailAtFloor says why a job waits while a disk is at its floor, which the database does not know of.
func detailAtFloor(waiting batch.Waiting) string {
	const atFloor = "the server's disk is at its floor of free space"
	if waiting.Reason == batch.WaitingForCapacity {
		return atFloor + ", and no job starts until an administrator frees space"
	}
	if waiting.Reason == batch.WaitingForStore {
		return waiting.Detail + "; " + atFloor
	}
	return waiting.Detail
}
