package db

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// A batch with few Ready jobs has them all read. A larger one is probed: a few short runs of its jobs are read,
// and each job is weighted by how many it stands for. A lane is a batch's jobs of one state and one priority, which
// the index jobs_by_state keeps in order of id.
const (
	// sampleRows are shared between the batches by their numbers of Ready jobs, so up to that many are all read.
	// Each batch gets one probe besides.
	sampleRows = 2000
	// probeRows are consecutive, which keeps a pattern in the ids from fooling the sample.
	probeRows = 20
	// maxProbedBatches bounds the batches that take queries of their own.
	maxProbedBatches = 50
	// maxLanes bounds the priorities that are probed in each state.
	maxLanes = 8
)

// sampleReady fills in the Ready jobs of the batches' queues, the longest first, as far as the bounds allow.
func (r *demandReader) sampleReady(batches []*activeBatch) error {
	// Among the jobs of a cancelled batch, finding the few that may still run could mean reading a million.
	batches = slices.DeleteFunc(slices.Clone(batches), func(b *activeBatch) bool {
		return b.Cancel() != lifecycle.NoCancel || b.ownerBar != 0 || b.Counts.Ready == 0
	})
	slices.SortStableFunc(batches, func(a, b *activeBatch) int { return cmp.Compare(b.Counts.Ready, a.Counts.Ready) })
	var totalReady int64
	for _, b := range batches {
		totalReady += b.Counts.Ready
	}
	var smallBatches []int64
	var smallRows, probed int64
	for _, b := range batches {
		quota := probeRows + sampleRows*b.Counts.Ready/totalReady
		allCommitted := b.Counts.Total() == b.reservedIDs
		switch {
		case b.Counts.Ready <= quota && allCommitted:
			if smallRows+b.Counts.Ready <= sampleRows {
				smallBatches = append(smallBatches, b.id)
				smallRows += b.Counts.Ready
			}
		case probed < maxProbedBatches:
			probed++
			if err := r.probe(b, quota); err != nil {
				return err
			}
		}
	}
	return r.readAllReady(smallBatches)
}

// readAllReady reads every Ready job of the batches, which must have no uncommitted rows, in one query.
func (r *demandReader) readAllReady(batchIDs []int64) error {
	if len(batchIDs) == 0 {
		return nil
	}
	jobs, err := r.queuedJobs(" FROM jobs j" + r.UseIndex("jobs", "jobs_by_state") +
		" WHERE j.batch_id IN (" + numberList(batchIDs) + ") AND j.state IN " + readyStates)
	if err != nil {
		return err
	}
	for _, job := range jobs {
		for range job.ids().Len() {
			job.queue.Ready = append(job.queue.Ready, job.sample)
		}
	}
	return nil
}

// probe reads about quota of a batch's committed Ready jobs, spread over its priorities and ids.
func (r *demandReader) probe(b *activeBatch, quota int64) error {
	committed, err := r.visibleIDs(&b.batchRow)
	if err != nil {
		return err
	}
	readAll := b.Counts.Ready <= quota
	lanes, err := r.readyLanes(b.id, readAll)
	if err != nil {
		return err
	}
	// weights has those of the sampled jobs, by the keys of their rows.
	weights := map[int64][]float64{}
	for _, lane := range lanes {
		probes := max(1, quota/probeRows/int64(len(lanes)))
		rows := probeRows
		if readAll {
			probes = 1
			rows = int(quota) + 1
		}
		if err := r.probeLane(lane, committed, probes, rows, weights); err != nil {
			return err
		}
	}
	ids := make([]batch.IDRange, 0, len(weights))
	for id := range weights {
		ids = append(ids, single(id))
	}
	return eachIDFilter("j.last_id", idset.New(ids), func(condition string) error {
		from := fmt.Sprintf(" FROM jobs j%s WHERE j.batch_id = %d AND %s", r.UseIndex("jobs", primaryKey), b.id, condition)
		jobs, err := r.queuedJobs(from)
		if err != nil {
			return err
		}
		for _, job := range jobs {
			for _, weight := range weights[job.id] {
				job.sample.Weight = weight
				job.queue.Ready = append(job.queue.Ready, job.sample)
			}
		}
		return nil
	})
}

// readyLanes returns a condition for each lane of a batch's Ready jobs: all of them, or those of the highest
// priorities.
func (r *demandReader) readyLanes(batchID int64, all bool) ([]string, error) {
	var lanes []string
	for _, state := range lifecycle.StatesShownAs(batch.Ready) {
		n := 0
		err := r.eachPriority(batchID, state, func(lane string) error {
			lanes = append(lanes, lane)
			n++
			if n == maxLanes && !all {
				return errStop
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return lanes, nil
}

// probeLane cuts the ids that a lane spans into equal stretches, takes the first rows of each, and adds them to
// weights. A job's weight supposes that the rest of its stretch is as dense as the part that was read.
func (r *demandReader) probeLane(
	lane string, committed idset.Set, probes int64, rows int, weights map[int64][]float64,
) error {
	first, err := r.laneHead(lane, committed, 1)
	if err != nil || len(first) == 0 {
		return err
	}
	span := batch.IDRange{First: first[0].id}
	query := "SELECT last_id FROM jobs" + r.UseIndex("jobs", "jobs_by_state") +
		" WHERE " + lane + " AND last_id <= ? ORDER BY last_id DESC LIMIT 1"
	if _, err := r.One(query, args{committed[len(committed)-1].Last}, &span.Last); err != nil {
		return err
	}
	spanned := committed.Within(span)
	for stretch := range spanned.Chunks((spanned.Len() + probes - 1) / probes) {
		jobs, err := r.laneHead(lane, stretch, rows)
		if err != nil {
			return err
		}
		weight := 1.0
		if len(jobs) == rows {
			read := stretch.Within(batch.IDRange{First: jobs[0].id, Last: jobs[rows-1].id})
			represented := stretch.Within(batch.IDRange{First: jobs[0].id, Last: span.Last})
			weight = float64(represented.Len()) / float64(read.Len())
		}
		for _, job := range jobs {
			weights[job.rowKey] = append(weights[job.rowKey], weight)
		}
	}
	return nil
}

// laneJob is a job, and the key of its row.
type laneJob struct{ id, rowKey int64 }

// laneHead returns the first limit jobs of a lane that are in among.
func (r *demandReader) laneHead(lane string, among idset.Set, limit int) (jobs []laneJob, err error) {
	query := "SELECT last_id, n_before FROM jobs" + r.UseIndex("jobs", "jobs_by_state") +
		" WHERE " + lane + " AND last_id >= ? ORDER BY last_id LIMIT ?"
	for _, ids := range among {
		rows, err := collect(r.tx, query, args{ids.First, limit - len(jobs)}, rowIDsFields)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			for id := range (idset.Set{ids}).Within(row.ids()).All() {
				jobs = append(jobs, laneJob{id: id, rowKey: row.id})
				if len(jobs) == limit {
					return jobs, nil
				}
			}
		}
	}
	return jobs, nil
}
