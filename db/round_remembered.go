package db

import (
	"cmp"
	"errors"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// Hardly any job's row changes between the start of its first attempt and that attempt's success. So such an attempt
// carries the row as Start left it, and Finish need not read it. The statement that ends the job checks that the row
// is still the same. If one is not, the round is rolled back, and is tried again with the rows as they are stored.

// errRowChanged fails a round that has gone by a remembered row which is out of date.
var errRowChanged = errors.New("a job has changed since it started")

// rowToRemember returns a copy of a row that has just been started, or nil if writeFirstEnds could not vouch for it.
// That checks all that Finish goes by and that can change while a job runs, since only a service can be replaced then.
func rowToRemember(j *jobRow) *jobRow {
	if j.Progress != (lifecycle.Progress{State: lifecycle.Running}) || j.attempts != 1 || j.shape.IsService() {
		return nil
	}
	return new(*j)
}

// rememberedRows returns the rows of all the attempts in order, or nil if they had better be read. An attempt that
// did not succeed may well have been stopped by a change to its row.
func rememberedRows(ended []EndedAttempt) []jobRow {
	needsReading := func(e EndedAttempt) bool { return e.row == nil || e.Result.State() != batch.Success }
	if len(ended) == 0 || slices.ContainsFunc(ended, needsReading) {
		return nil
	}
	jobs := make([]jobRow, len(ended))
	for i := range ended {
		jobs[i] = *ended[i].row
	}
	slices.SortFunc(jobs, func(a, b jobRow) int { return cmp.Compare(a.id, b.id) })
	return jobs
}
