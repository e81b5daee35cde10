package app

import (
	"context"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// Guard makes an act conditional and safe to repeat.
type Guard struct {
	// Version is from If-Match, or 0.
	Version int64
	// Key is the Idempotency-Key, if any.
	Key string
}

// guarded does an act once under its key, and replies with what read returns afterwards.
func guarded[T any](ctx context.Context, s *App, key *db.Key, act func() (db.Receipt, error), read func(db.Receipt) (T, error)) (reply Reply[T], err error) {
	receipt, err := s.onceByKey(ctx, key, act)
	if err == nil {
		reply.Replayed = receipt.Replayed
		reply.Body, err = read(receipt)
	}
	return reply, err
}

func (s *App) readBatch(ctx context.Context, batchID int64) func(db.Receipt) (batch.Batch, error) {
	return func(db.Receipt) (batch.Batch, error) { return s.status(ctx, batchID) }
}

func (s *App) readJob(ctx context.Context, batchID, jobID int64) func(db.Receipt) (batch.Job, error) {
	return func(db.Receipt) (batch.Job, error) { return s.job(ctx, batchID, jobID) }
}

// Change sets a batch's priority or max_running.
func (s *App) Change(ctx context.Context, c *Caller, batchID int64, to batch.Change, g Guard) (none Reply[batch.Batch], _ error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return none, err
	}
	if to.Priority == nil && to.MaxRunning == nil {
		return none, validate.Invalidf("", "give priority, max_running or both")
	}
	key := keyFor(c, g.Key, batchID, "change", to, g.Version)
	return guarded(ctx, s, key, func() (db.Receipt, error) {
		return s.db.Change(ctx, c.actor(), batchID, to, db.Guard{Version: g.Version, Key: key})
	}, s.readBatch(ctx, batchID))
}

// Archive hides a complete batch from the ordinary list.
func (s *App) Archive(ctx context.Context, c *Caller, batchID int64) (none Reply[batch.Batch], _ error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return none, err
	}
	return guarded(ctx, s, nil, func() (db.Receipt, error) { return s.db.Archive(ctx, c.actor(), batchID) }, s.readBatch(ctx, batchID))
}

// Rerun runs again what did not succeed in a complete batch, with all its descendants.
func (s *App) Rerun(ctx context.Context, c *Caller, batchID int64, idempotencyKey string) (none Reply[batch.Rerun], _ error) {
	owner, err := s.asOwner(ctx, c, batchID)
	if err != nil {
		return none, err
	}
	key := keyFor(c, idempotencyKey, batchID, "rerun")
	return guarded(ctx, s, key, func() (db.Receipt, error) {
		if err := s.admitWork(ctx, c, owner, false); err != nil {
			return db.Receipt{}, err
		}
		return s.db.Rerun(ctx, c.actor(), batchID, key)
	}, func(r db.Receipt) (batch.Rerun, error) {
		status, err := s.status(ctx, batchID)
		return batch.Rerun{Batch: status, NRerun: r.NRerun}, err
	})
}

// ChangeJob sets a waiting job's priority.
func (s *App) ChangeJob(ctx context.Context, c *Caller, batchID, jobID int64, priority int, g Guard) (none Reply[batch.Job], _ error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return none, err
	}
	key := keyFor(c, g.Key, batchID, jobAction("change", jobID), priority, g.Version)
	return guarded(ctx, s, key, func() (db.Receipt, error) {
		return s.db.ChangeJob(ctx, c.actor(), batchID, jobID, priority, db.Guard{Version: g.Version, Key: key})
	}, s.readJob(ctx, batchID, jobID))
}

func jobAction(action string, jobID int64) string {
	return action + "/" + batch.IDRange{First: jobID, Last: jobID}.String()
}

// CancelJob cancels one job, and through it those that need it to succeed.
func (s *App) CancelJob(ctx context.Context, c *Caller, batchID, jobID int64) (none Reply[batch.Job], _ error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return none, err
	}
	return guarded(ctx, s, nil, func() (db.Receipt, error) {
		already, err := s.db.CancelJob(ctx, c.actor(), batchID, jobID)
		return db.Receipt{Replayed: already}, err
	}, s.readJob(ctx, batchID, jobID))
}

// Replace gives a job a new spec, checked and sized as at submission. sub.Jobs must feed one job.
func (s *App) Replace(ctx context.Context, batchID, jobID, version int64, sub Submission) (none Reply[batch.Job], _ error) {
	owner, err := s.asOwner(ctx, sub.Caller, batchID)
	if err != nil {
		return none, err
	}
	row, err := s.db.Job(ctx, batchID, jobID)
	if err != nil {
		return none, err
	}
	specs := s.newSpecReader()
	current, err := specs.Stored(ctx, row)
	if err != nil {
		return none, err
	}
	// The job as it was submitted says what its place in the graph may be called.
	row.Place.Replacement = ""
	original, err := specs.Stored(ctx, row)
	if err != nil {
		return none, err
	}
	feed, replacement := sub.Jobs, &replacementSink{jobID: jobID, original: original}
	sub.Jobs = func(sink decode.Sink) error {
		replacement.Sink = sink
		return feed(replacement)
	}
	p, err := s.readJobs(ctx, sub, owner.ProjectID, owner.Project)
	if err != nil {
		return none, err
	}
	key := keyFor(sub.Caller, sub.Key, batchID, jobAction("replace", jobID), p.Digest[:], version)
	return guarded(ctx, s, key, func() (db.Receipt, error) {
		if err := sub.Faults.Err(); err != nil {
			return db.Receipt{}, err
		}
		r := db.Replacement{WhyTooLarge: s.tooMuchFor(p.Project)}
		if row.State == batch.Running && row.Shape.Instances > 0 {
			r.SameAs, err = s.versionsLike(ctx, specs, row, replacement.spec)
			if err != nil {
				return db.Receipt{}, err
			}
		}
		s.checkServicesFit(p, jobID, sub.Faults)
		if sub.Faults.Len() > 0 {
			return db.Receipt{}, sub.Faults.Err()
		}
		if service := replacement.spec.Service; service != nil && service.Rollout != nil {
			r.Settings = *service.Rollout
		}
		return s.storeLayout(ctx, sub, p, p.Place(jobID, sub.Faults), func(b *db.Bunch) (db.Receipt, error) {
			// A spec that was read and sent back must not undo a priority that was set since.
			return s.db.Replace(ctx, sub.Caller.actor(), batchID, jobID, b, replacement.spec.Priority == current.Spec.Priority, r, db.Guard{Version: version, Key: key})
		})
	}, s.readJob(ctx, batchID, jobID))
}

// replacementSink lets a spec repeat its job's id and parents, so that one which was read can be
// sent back, and hides them from the planner.
type replacementSink struct {
	decode.Sink
	jobID    int64
	original attemptio.StoredSpec
	form     decode.Form
	// spec is the last one added, without its attributes but with its name.
	spec batch.Spec
}

func (r *replacementSink) Begin(form decode.Form) {
	r.form = form
	r.Sink.Begin(form)
}

func (r *replacementSink) Add(job *decode.Job) error {
	if r.form != decode.Single {
		return validate.Invalidf("", "must be one job's spec, as an object")
	}
	const fixed = "cannot be changed; leave it out, or send it as it was"
	spec, was := &job.Spec, r.original.Spec
	sorted := func(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
	if ids := idset.New(spec.ParentIDs); len(ids) > 0 && !slices.Equal(ids, r.original.Parents) && !slices.Equal(ids, idset.New(was.ParentIDs)) {
		job.Faults.Addf("/parent_ids", fixed)
	}
	if len(spec.After) > 0 && !slices.Equal(sorted(spec.After), sorted(was.After)) {
		job.Faults.Addf("/after", fixed)
	}
	if spec.JobID != nil && *spec.JobID != r.jobID {
		job.Faults.Addf("/job_id", fixed)
	}
	if len(spec.AfterEach) > 0 {
		job.Faults.Addf("/after_each", "cannot be changed; leave it out")
	}
	if spec.Array != nil {
		job.Faults.Addf("/array", "cannot be given: a replacement is one job, also for an element of an array")
	}
	spec.JobID, spec.ParentIDs, spec.After, spec.AfterEach, spec.Array = nil, nil, nil, nil, nil
	r.spec = *spec
	r.spec.Name, r.spec.Attributes = spec.Label(), nil
	r.spec.Command.Argv, r.spec.Env = slices.Clone(spec.Command.Argv), slices.Clone(spec.Env)
	return r.Sink.Add(job)
}
