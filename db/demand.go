package db

import (
	"context"
	"fmt"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/capacity"
	"example.com/sheaf/batch/rules/lifecycle"
)

// activeBatch is a batch that has Ready or Running jobs.
type activeBatch struct {
	// Of the row, only what active reads is set.
	batchRow
	// queues is by pool.
	queues map[string]*capacity.Queue
}

// fromActive selects those batches as b, with a table joined to them. It is a LEFT JOIN so that
// neither planner starts from that table, whose size follows the history.
func (t *tx) fromActive(join string) string {
	return fmt.Sprintf(" FROM batches b%s LEFT JOIN %s WHERE b.visibility = %d AND b.state IN (%d, %d) AND b.n_ready + b.n_running > 0",
		t.useIndex("batches", "batches_by_state"), join, lifecycle.Listed, batchCode(batch.StateOpen), batchCode(batch.StateRunning))
}

// active returns the active batches with the totals of their queues. Jobs that a cancel of the
// batch is about to take are left out.
func (t *tx) active() (all []*activeBatch, err error) {
	const perBatch = "b.id, b.project_id, b.cancelled, b.halted, b.max_running, b.reserved_ids, " + countColumnsOfB
	var row batchRow
	var q capacity.Queue
	var cancellable, cancellableMcpu int64
	err = t.each("SELECT "+perBatch+`, COALESCE((SELECT p.name FROM projects p WHERE p.id = b.project_id), ''), COALESCE(c.pool, ''),
		COALESCE(SUM(c.n_ready), 0), COALESCE(SUM(c.ready_mcpu), 0), COALESCE(SUM(c.n_ready_cancellable), 0), COALESCE(SUM(c.ready_cancellable_mcpu), 0)`+
		t.fromActive("batch_counters c ON c.batch_id = b.id")+" GROUP BY "+perBatch+", c.pool ORDER BY b.id", nil,
		append(append(args{&row.id, &row.projectID, &row.Cancelled, &row.OverBudget, &row.maxRunning, &row.reservedIDs}, countFields(&row.Counts)...),
			&q.Project, &q.Pool, &q.NReady, &q.ReadyMcpu, &cancellable, &cancellableMcpu), func() error {
			if len(all) == 0 || all[len(all)-1].id != row.id {
				all = append(all, &activeBatch{row, map[string]*capacity.Queue{}})
			}
			q.ProjectID, q.MaxRunning = row.projectID, row.maxRunning
			if row.OverBudget {
				q.NReady, q.ReadyMcpu = 0, 0
			} else if row.Cancelled {
				q.NReady, q.ReadyMcpu = q.NReady-cancellable, q.ReadyMcpu-cancellableMcpu
			}
			all[len(all)-1].queues[q.Pool] = new(q)
			return nil
		})
	return all, err
}

const countColumnsOfB = "b.n_pending, b.n_ready, b.n_running, b.n_success, b.n_failed, b.n_error, b.n_cancelled"

// ReadyMcpu returns the millicores of the Ready jobs by pool and project, from the counters. It
// leaves out those that a batch's cancel or max_running keeps from starting, since cores that were
// set aside for them would stand idle.
func (d *DB) ReadyMcpu(ctx context.Context) (map[string]map[string]int64, error) {
	byPool := map[string]map[string]int64{}
	return byPool, d.read(ctx, func(t *tx) error {
		batches, err := t.active()
		for _, b := range batches {
			for pool, q := range b.queues {
				if mcpu := q.StartableMcpu(b.Counts.Running); mcpu > 0 {
					if byPool[pool] == nil {
						byPool[pool] = map[string]int64{}
					}
					byPool[pool][q.Project] += mcpu
				}
			}
		}
		return err
	})
}

// Demand returns the queue of each active batch in each pool: exact totals, every Running job, and a
// sample of the Ready ones. It takes no lock.
func (d *DB) Demand(ctx context.Context) (queues []*capacity.Queue, err error) {
	err = d.snapshot(ctx, func(t *tx) error {
		batches, err := t.active()
		if err != nil || len(batches) == 0 {
			return err
		}
		byID := make(map[int64]*activeBatch, len(batches))
		for _, b := range batches {
			byID[b.id] = b
			for _, q := range b.queues {
				queues = append(queues, q)
			}
		}
		running := t.fromActive("jobs j"+t.useIndex("jobs", "jobs_by_state")+" ON j.batch_id = b.id AND j.state IN "+runningStates) + " AND b.n_running > 0"
		err = t.eachSeen(running, byID, func(q *capacity.Queue, job capacity.SampledJob, row seenRow) {
			job.Age = time.Duration(max(0, d.now()-row.since)) * time.Millisecond
			q.Running = append(q.Running, job)
		})
		if err != nil {
			return err
		}
		return t.sampleReady(batches, byID)
	})
	return queues, err
}

type seenRow struct {
	batchID, jobID, shapeID, since int64
	name                           []byte
}

// eachSeen reads the jobs j that the rest of a query selects, and visits each with its queue.
func (t *tx) eachSeen(from string, byID map[int64]*activeBatch, visit func(*capacity.Queue, capacity.SampledJob, seenRow)) error {
	rows, err := collect(t, fmt.Sprintf("SELECT COALESCE(j.batch_id, 0), COALESCE(j.job_id, 0), COALESCE(j.shape_id, 0), COALESCE(j.since, 0), SUBSTR(j.name, 1, %d)", capacity.NameBytes)+from, nil,
		func(r *seenRow) args { return args{&r.batchID, &r.jobID, &r.shapeID, &r.since, &r.name} })
	if err != nil {
		return err
	}
	for _, row := range rows {
		b := byID[row.batchID]
		if b == nil {
			continue
		}
		shape, err := t.shape(row.shapeID)
		if err != nil {
			return err
		}
		if q := b.queues[shape.Pool]; q != nil {
			visit(q, capacity.SampledJob{Shape: shape, Name: capacity.NameOf(string(row.name)), Weight: 1}, row)
		}
	}
	return nil
}
