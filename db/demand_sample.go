package db

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/capacity"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

const (
	// sampleRows are shared between the batches by their numbers of Ready jobs, so up to that many
	// are all read. Each batch gets a probe beside.
	sampleRows = 2000
	// probeRows are read in a row, which keeps a pattern in the ids from fooling the sample.
	probeRows = 20
	// mostProbed bounds the batches that take queries of their own, and mostLanes the priorities in each.
	mostProbed, mostLanes = 50, 8
)

// sampleReady fills in the Ready jobs of the batches' queues, the longest first, as far as its bounds allow.
func (t *tx) sampleReady(batches []*activeBatch, byID map[int64]*activeBatch) error {
	// Among the jobs of a cancelled batch, finding the few that may still run could mean reading a million.
	batches = slices.DeleteFunc(slices.Clone(batches), func(b *activeBatch) bool { return b.Cancelled || b.OverBudget || b.Counts.Ready == 0 })
	slices.SortStableFunc(batches, func(a, b *activeBatch) int { return cmp.Compare(b.Counts.Ready, a.Counts.Ready) })
	var total, wholeRows, probed int64
	for _, b := range batches {
		total += b.Counts.Ready
	}
	var whole []int64
	for _, b := range batches {
		quota, staging := probeRows+sampleRows*b.Counts.Ready/total, b.Counts.Total() != b.reservedIDs
		switch {
		case b.Counts.Ready <= quota && !staging:
			if wholeRows+b.Counts.Ready <= sampleRows {
				whole, wholeRows = append(whole, b.id), wholeRows+b.Counts.Ready
			}
		case probed < mostProbed:
			probed++
			if err := t.probe(b, quota, byID); err != nil {
				return err
			}
		}
	}
	if len(whole) == 0 {
		return nil
	}
	return t.eachSeen(fmt.Sprintf(" FROM jobs j%s WHERE j.batch_id IN (%s) AND j.state IN (%d, %d)", t.useIndex("jobs", "jobs_by_state"), numberList(whole), lifecycle.Ready, lifecycle.BackingOff),
		byID, func(q *capacity.Queue, job capacity.SampledJob, _ seenRow) { q.Ready = append(q.Ready, job) })
}

// probe reads about quota of a batch's committed Ready jobs, spread over its priorities and ids.
func (t *tx) probe(b *activeBatch, quota int64, byID map[int64]*activeBatch) error {
	visible, err := t.visibleIDs(&b.batchRow)
	if err != nil {
		return err
	}
	all := b.Counts.Ready <= quota
	var lanes []string
	for _, code := range []lifecycle.JobState{lifecycle.Ready, lifecycle.BackingOff} {
		n := 0
		err := t.eachPriority(b.id, code, func(lane string) error {
			lanes, n = append(lanes, lane), n+1
			if n == mostLanes && !all {
				return errStop
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	weights := map[int64]float64{}
	for _, lane := range lanes {
		probes, rows := max(1, quota/probeRows/int64(len(lanes))), probeRows
		if all {
			probes, rows = 1, int(quota)+1
		}
		if err := t.probeLane(lane, visible, probes, rows, weights); err != nil {
			return err
		}
	}
	ids := make([]batch.IDRange, 0, len(weights))
	for id := range weights {
		ids = append(ids, single(id))
	}
	return eachIDFilter("j.job_id", idset.New(ids), func(condition string) error {
		return t.eachSeen(fmt.Sprintf(" FROM jobs j%s WHERE j.batch_id = %d AND %s", t.useIndex("jobs", primaryKey), b.id, condition), byID,
			func(q *capacity.Queue, job capacity.SampledJob, row seenRow) {
				job.Weight = weights[row.jobID]
				q.Ready = append(q.Ready, job)
			})
	})
}

// probeLane cuts the ids that a lane spans into equal stretches, and takes the first rows of each.
// A job's weight supposes that the rest of its stretch is as dense as the part that was read.
func (t *tx) probeLane(lane string, visible idset.Set, probes int64, rows int, weights map[int64]float64) error {
	first, err := t.laneIDs(lane, visible, 1)
	if err != nil || len(first) == 0 {
		return err
	}
	span := batch.IDRange{First: first[0]}
	_, err = t.one("SELECT job_id FROM jobs"+t.useIndex("jobs", "jobs_by_state")+" WHERE "+lane+" AND job_id <= ? ORDER BY job_id DESC LIMIT 1",
		args{visible[len(visible)-1].Last}, &span.Last)
	if err != nil {
		return err
	}
	spanned := visible.Within(span)
	for stretch := range spanned.Chunks((spanned.Len() + probes - 1) / probes) {
		ids, err := t.laneIDs(lane, stretch, rows)
		if err != nil {
			return err
		}
		weight := 1.0
		if len(ids) == rows {
			read, rest := batch.IDRange{First: ids[0], Last: ids[rows-1]}, batch.IDRange{First: ids[0], Last: span.Last}
			weight = float64(stretch.Within(rest).Len()) / float64(stretch.Within(read).Len())
		}
		for _, id := range ids {
			weights[id] = weight
		}
	}
	return nil
}
