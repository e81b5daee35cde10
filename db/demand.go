package db

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/sheaf/batch/rules/capacity"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
)

// activeBatch is a batch that has Ready or Running jobs.
type activeBatch struct {
	// batchRow has only the fields that activeQueues reads.
	batchRow
	ownerBar    OwnerBar
	queueByPool map[string]*capacity.Queue
}

// fromActiveBatches is the FROM and WHERE of a query over the active batches, as b, with a table joined to them. It
// is a LEFT JOIN so that neither planner starts from that table, which grows with every batch that ever ran. The
// join must name its index, or the statistics of a new table make MySQL scan it once for each batch.
func (t *tx) fromActiveBatches(join string) string {
	return " FROM batches b" + t.UseIndex("batches", "batches_by_state") + " LEFT JOIN " + join + " WHERE " + batchIsActive
}

// activeQueues returns the active batches with the totals of their queues. Jobs that a cancel of the batch covers
// are left out, and so are those of an owner who is barred.
func (t *tx) activeQueues() ([]*activeBatch, error) {
	const batchColumns = `b.id, b.user_id, b.project_id, b.cancelled, b.halted, b.max_running, b.reserved_ids,
		b.n_pending, b.n_ready, b.n_running, b.n_success, b.n_failed, b.n_error, b.n_cancelled`
	const queueColumns = `COALESCE((SELECT p.name FROM projects p WHERE p.id = b.project_id), ''), COALESCE(c.pool, ''),
		COALESCE(SUM(c.n_ready), 0), COALESCE(SUM(c.ready_mcpu), 0),
		COALESCE(SUM(c.n_ready_cancellable), 0), COALESCE(SUM(c.ready_cancellable_mcpu), 0)`
	counters := "batch_counters c" + t.UseIndex("batch_counters", primaryKey) + " ON c.batch_id = b.id"
	query := "SELECT " + batchColumns + ", " + ownerBarColumn + ", " + queueColumns +
		t.fromActiveBatches(counters) + " GROUP BY " + batchColumns + ", c.pool ORDER BY b.id"

	var bar OwnerBar
	var row batchRow
	var project, pool string
	var tally plan.Tally
	fields := slices.Concat(
		args{&row.id, &row.userID, &row.projectID, &row.Cancelled, &row.Halted, &row.maxRunning, &row.reservedIDs},
		countFields(&row.Counts),
		args{&bar, &project, &pool, &tally.Ready, &tally.ReadyMcpu, &tally.ReadyCancellable, &tally.ReadyCancellableMcpu})
	var batches []*activeBatch
	err := t.Each(query, nil, fields, func() error {
		if len(batches) == 0 || batches[len(batches)-1].id != row.id {
			batches = append(batches, &activeBatch{batchRow: row, ownerBar: bar, queueByPool: map[string]*capacity.Queue{}})
		}
		queue := &capacity.Queue{Project: project, ProjectID: row.projectID, Pool: pool, MaxRunning: row.maxRunning}
		if bar == 0 {
			queue.NReady, queue.ReadyMcpu = readySparedBy(row.Cancel(), tally)
		}
		batches[len(batches)-1].queueByPool[pool] = queue
		return nil
	})
	return batches, err
}

// readySparedBy counts the Ready jobs that a cancel does not cover. A tally counts those without always_run apart,
// as cancellable.
func readySparedBy(cancel lifecycle.Cancel, tally plan.Tally) (jobs, mcpu int64) {
	const ordinary, alwaysRun = false, true
	if !cancel.Covers(ordinary) {
		jobs += tally.ReadyCancellable
		mcpu += tally.ReadyCancellableMcpu
	}
	if !cancel.Covers(alwaysRun) {
		jobs += tally.Ready - tally.ReadyCancellable
		mcpu += tally.ReadyMcpu - tally.ReadyCancellableMcpu
	}
	return jobs, mcpu
}

// ReadyMcpu returns the millicores of the Ready jobs by pool and project, from the counters. It leaves out those
// that a cancel, max_running or a bar on their owner keeps from starting, since cores that were set aside for them
// would stand idle.
func (d *DB) ReadyMcpu(ctx context.Context) (map[string]map[string]int64, error) {
	var batches []*activeBatch
	err := d.read(ctx, func(t *tx) (err error) {
		batches, err = t.activeQueues()
		return err
	})
	if err != nil {
		return nil, err
	}
	byPool := map[string]map[string]int64{}
	for _, b := range batches {
		for pool, queue := range b.queueByPool {
			mcpu := queue.StartableMcpu(b.Counts.Running)
			if mcpu <= 0 {
				continue
			}
			if byPool[pool] == nil {
				byPool[pool] = map[string]int64{}
			}
			byPool[pool][queue.Project] += mcpu
		}
	}
	return byPool, nil
}

// Demand returns the queue of each active batch in each pool: exact totals, every Running job, and a sample of the
// Ready ones. It takes no lock.
func (d *DB) Demand(ctx context.Context) (queues []*capacity.Queue, err error) {
	err = d.snapshot(ctx, func(t *tx) error {
		batches, err := t.activeQueues()
		if err != nil || len(batches) == 0 {
			return err
		}
		reader := &demandReader{tx: t, batchByID: make(map[int64]*activeBatch, len(batches))}
		for _, b := range batches {
			reader.batchByID[b.id] = b
			queues = slices.AppendSeq(queues, maps.Values(b.queueByPool))
		}
		if err := reader.readRunning(); err != nil {
			return err
		}
		return reader.sampleReady(batches)
	})
	return queues, err
}

// demandReader fills the queues of the active batches with jobs.
type demandReader struct {
	*tx
	batchByID map[int64]*activeBatch
}

// readRunning asks for one state at a time. Given a list of them in a join, MySQL seeks only to the batch, and then
// walks the index entries of all its jobs.
func (r *demandReader) readRunning() error {
	for _, state := range lifecycle.StatesWhere(lifecycle.JobState.IsRunning) {
		join := fmt.Sprintf("jobs j%s ON j.batch_id = b.id AND j.state = %d", r.UseIndex("jobs", "jobs_by_state"), state)
		jobs, err := r.queuedJobs(r.fromActiveBatches(join) + " AND b.n_running > 0")
		if err != nil {
			return err
		}
		for _, job := range jobs {
			job.sample.Age = time.Duration(max(0, r.db.now()-job.since)) * time.Millisecond
			job.queue.Running = append(job.queue.Running, job.sample)
		}
	}
	return nil
}

// queuedJob is a row of jobs, and the queue that it belongs in.
type queuedJob struct {
	rowIDs
	since  int64
	sample capacity.SampledJob
	queue  *capacity.Queue
}

// queuedJobs reads the jobs, as j, that the rest of a query selects.
func (r *demandReader) queuedJobs(from string) ([]queuedJob, error) {
	type scanned struct {
		rowIDs
		shapeRef
		batchID, since int64
		name           []byte
	}
	// A LEFT JOIN gives NULLs for a batch that has no such job. They become the batch id 0, which is passed over.
	query := fmt.Sprintf(`SELECT COALESCE(j.batch_id, 0), COALESCE(j.last_id, 0), COALESCE(j.n_before, 0),
		COALESCE(j.shape_id, 0), j.own_size, COALESCE(j.since, 0), SUBSTR(j.name, 1, %d)`, capacity.NameBytes) + from
	rows, err := collect(r.tx, query, nil, func(s *scanned) args {
		return args{&s.batchID, &s.id, &s.nBefore, &s.shapeID, &s.ownSize, &s.since, &s.name}
	})
	if err != nil {
		return nil, err
	}
	jobs := make([]queuedJob, 0, len(rows))
	for _, row := range rows {
		b := r.batchByID[row.batchID]
		if b == nil {
			continue
		}
		shape, err := r.shape(row.shapeRef)
		if err != nil {
			return nil, err
		}
		queue := b.queueByPool[shape.Pool]
		if queue == nil {
			continue
		}
		sample := capacity.SampledJob{Shape: shape, Name: capacity.NameOf(string(row.name)), Weight: 1}
		jobs = append(jobs, queuedJob{rowIDs: row.rowIDs, since: row.since, sample: sample, queue: queue})
	}
	return jobs, nil
}
