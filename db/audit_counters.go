package db

import (
	"fmt"
	"maps"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// recount counts the jobs with these ids from their rows, and notes if any has no row or two.
func (a *auditor) recount(ids idset.Set) (batch.Counts, tallies, error) {
	var counts batch.Counts
	byBucket := tallies{}
	var previousID int64
	err := a.eachJobRows(a.BatchID, ids, func(jobs []jobRow) error {
		for _, j := range jobs {
			if j.ids().First <= previousID {
				a.problemf("job %d has two rows", previousID)
			}
			previousID = j.id
			*counts.Of(j.State.Shown()) += j.ids().Len()
			byBucket[j.bucket()] = byBucket[j.bucket()].Plus(j.tally(j.ids().Len()))
		}
		return nil
	})
	if err != nil {
		return batch.Counts{}, nil, err
	}
	if counts.Total() != ids.Len() {
		a.problemf("the ids %s should be %d jobs, but their rows hold %d", abridge(ids), ids.Len(), counts.Total())
	}
	return counts, byBucket, nil
}

func (a *auditor) compareTallies(what string, stored, recounted tallies) {
	dropZeroTallies(stored)
	if !maps.Equal(stored, recounted) {
		a.problemf("%s are %+v, but a recount gives %+v", what, stored, recounted)
	}
}

// checkCommitted compares the batch's state and counters with a recount of its committed jobs.
func (a *auditor) checkCommitted() error {
	counts, recounted, err := a.recount(a.visible)
	if err != nil {
		return err
	}
	a.Jobs = counts.Total()
	if counts != a.row.Counts {
		a.problemf("the counters by state are %+v, but a recount gives %+v", a.row.Counts, counts)
	}
	var stateCode int
	if _, err := a.One("SELECT state FROM batches WHERE id = ?", args{a.BatchID}, &stateCode); err != nil {
		return err
	}
	if stateCode != batchCode(a.row.State()) {
		a.problemf("the stored state is not %s, which its counters say", a.row.State())
	}
	stored, err := a.committedTallies(a.BatchID)
	if err != nil {
		return err
	}
	a.compareTallies("the counters by pool", stored, recounted)
	return nil
}

// checkGroupCounts compares every group's counters with a recount of its committed jobs.
func (a *auditor) checkGroupCounts() error {
	if a.row.reservedGroups == 0 {
		return nil
	}
	recounted := a.beginChange(a.row)
	err := a.eachJobRows(a.BatchID, a.visible, func(jobs []jobRow) error {
		for _, j := range jobs {
			recounted.countInGroup(j.groupID, countsOfJobs(j.State.Shown(), j.ids().Len()))
		}
		return nil
	})
	if err != nil {
		return err
	}
	want, _, err := a.withAncestors(a.BatchID, recounted.groups)
	if err != nil {
		return err
	}
	groups, err := a.groupRows(a.BatchID, primaryKey, "TRUE")
	if err != nil {
		return err
	}
	for _, g := range groups {
		stored := groupCounts{jobs: g.NJobs, success: g.NSuccess, failed: g.NFailed, cancelled: g.NCancelled}
		if stored != want[g.ID] {
			a.problemf("the counters of job group %d are %+v, but a recount gives %+v", g.ID, stored, want[g.ID])
		}
	}
	return nil
}

// checkOpenUpdates verifies the staging counters, which only open updates may have.
func (a *auditor) checkOpenUpdates() error {
	open, err := a.updatesIn(a.BatchID, lifecycle.UpdateOpen)
	if err != nil {
		return err
	}
	counted, err := column[int64](a.tx, "SELECT DISTINCT update_id FROM staging_counters WHERE batch_id = ?", a.BatchID)
	if err != nil {
		return err
	}
	for _, id := range counted {
		if !slices.Contains(open, id) {
			a.problemf("update %d has staging counters but is not open", id)
		}
	}
	for _, id := range open {
		if err := a.checkStagingCounters(id); err != nil {
			return err
		}
	}
	return nil
}

func (a *auditor) checkStagingCounters(updateID int64) error {
	u, err := a.anyUpdate(a.BatchID, updateID, unlocked)
	if err != nil {
		return err
	}
	_, recounted, err := a.recount(a.whole.Within(u.ids()))
	if err != nil {
		return err
	}
	stored, bunches, err := a.stagedTallies(u)
	if err != nil {
		return err
	}
	a.compareTallies(fmt.Sprintf("the staging counters of update %d", updateID), stored, recounted)
	query := "SELECT 1 FROM bunches WHERE batch_id = ? AND " + between("start_job_id", u.ids()) +
		" AND state = ? AND lowest_parent < ? LIMIT 1"
	hasEarlierParents, err := a.One(query, args{a.BatchID, bunchWhole, u.start}, new(int))
	if err != nil {
		return err
	}
	if hasEarlierParents && bunches.linked == 0 {
		a.problemf("update %d has parents in earlier updates, but its staging counters say that it has none", updateID)
	}
	return nil
}
