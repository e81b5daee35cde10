package app

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/db"
)

// Submission is a request that may bring jobs.
type Submission struct {
	Caller *Caller
	// Key is the Idempotency-Key, if any.
	Key    string
	DryRun bool
	// OmitsEdges is for a dry run of jobs that were sent without the edges between them.
	OmitsEdges bool
	// Jobs feeds the jobs to a sink. It is nil for a new batch that stays open.
	Jobs func(decode.Sink) error
	// Whole is for Create: it commits a batch that has no jobs. Groups are for a request that
	// commits, which is Append, and Create with Jobs or Whole.
	Whole  bool
	Groups []jobgroup.Spec
	// Faults holds what decoding has found, and takes the rest, so that one reply has them all.
	Faults *validate.Faults
	// Quota and Steps may be nil.
	Quota *Quota
	Steps *Steps
}

// Create makes a batch: committed if the submission has jobs, and open if not.
func (s *App) Create(ctx context.Context, settings batch.Settings, sub Submission) (reply Reply[batch.Created], err error) {
	if sub.Jobs != nil || sub.Whole {
		settings.NGroups = int64(len(sub.Groups))
	}
	asSent := settings
	nb, project, err := s.newBatch(ctx, sub, settings)
	if err != nil {
		return reply, err
	}
	var p *plan.Plan
	var jobsDigest []byte
	if sub.Jobs != nil {
		p, err = s.readJobs(ctx, sub, nb.ProjectID, nb.Settings.Project)
		if err != nil {
			return reply, err
		}
		jobsDigest = p.Digest[:]
	}
	s.checkFirstUpdate(settings, p, sub.Faults)
	if err := s.config.Callbacks.CheckURL(settings.Callback); err != nil {
		sub.Faults.Addf("/callback", "%v", err)
	}
	s.checkGroups(sub.Groups, true, sub.Faults)
	target := db.Target{Start: 1}
	key := keyFor(sub.Caller, sub.Key, 0, "create", asSent, jobsDigest, settings.NGroups, sub.Whole, sub.Groups)
	if sub.DryRun {
		if first, err := s.db.Replay(ctx, key); first != nil || err != nil {
			return dryReplay[batch.Created](first, err)
		}
		err = s.admitWork(ctx, sub.Caller, project, true)
		if err == nil {
			reply.DryRun, err = s.dryRun(ctx, sub, nb.ProjectID, p, target)
		}
		return reply, err
	}
	receipt, err := s.onceByKey(ctx, key, func() (db.Receipt, error) {
		if err := s.admitWork(ctx, sub.Caller, project, true); err != nil {
			return db.Receipt{}, err
		}
		if p != nil {
			return s.storeAndInsert(ctx, sub, p, target, func(b *db.Bunch) (db.Receipt, error) { return s.db.CreateBatch(ctx, sub.Caller.actor(), nb, b, key) })
		}
		if err := sub.Faults.Err(); err != nil {
			return db.Receipt{}, err
		}
		defer sub.Steps.Time(StepInsert)()
		return s.db.CreateBatch(ctx, sub.Caller.actor(), nb, nil, key)
	})
	if err != nil {
		return reply, err
	}
	return Reply[batch.Created]{Body: created(sub.Caller, settings, p, receipt), Replayed: receipt.Replayed}, nil
}

// newBatch settles the project: the one named, or else the caller's only one, or else the default.
func (s *App) newBatch(ctx context.Context, sub Submission, settings batch.Settings) (nb db.NewBatch, project db.Owner, err error) {
	c := sub.Caller
	nb = db.NewBatch{UserID: c.id, Settings: settings, CommitEmpty: sub.Whole, Groups: sub.Groups}
	switch {
	case settings.Project != "":
	case len(c.Projects) == 1:
		nb.Settings.Project = c.Projects[0]
	case c.Admin || slices.Contains(c.Projects, db.DefaultProject):
		nb.Settings.Project = db.DefaultProject
	case len(c.Projects) == 0:
		sub.Faults.Forbidf("/project", "you are in no project; an administrator can add you to one")
		return nb, project, nil
	default:
		sub.Faults.Addf("/project", "is required, since you are in several: %s", strings.Join(slices.Sorted(slices.Values(c.Projects)), ", "))
		return nb, project, nil
	}
	project, err = s.project(ctx, c, nb.Settings.Project)
	nb.ProjectID = project.ProjectID
	if err == nil && nb.ProjectID == 0 {
		sub.Faults.Forbidf("/project", "%s is not one of your projects", batch.Quote(nb.Settings.Project))
	}
	return nb, project, err
}

func (s *App) checkFirstUpdate(settings batch.Settings, p *plan.Plan, faults *validate.Faults) {
	n, limit := settings.NJobs, s.config.Limits.IDsPerBatch
	switch {
	case n != nil && *n > limit:
		faults.Addf("/n_jobs", "is more than the limit of %d job ids in a batch", limit)
	case settings.NGroups > limit:
		faults.Addf("/n_job_groups", "is more than the limit of %d in a batch", limit)
	case p == nil || p.Len == 0:
		return
	case p.Len > limit:
		faults.Addf("/jobs", "are more than the limit of %d job ids in a batch", limit)
	case n != nil && *n != p.Len:
		faults.Addf("/n_jobs", "is %d, but the request has %d jobs", *n, p.Len)
	}
	if p != nil && p.FirstID > 1 {
		faults.Addf(p.IDPointer(0), "must be 1, not %d: these are the batch's first jobs", p.FirstID)
	}
}

// created is built from the request and its receipt alone, so that a replay is equal to the first reply.
func created(c *Caller, s batch.Settings, p *plan.Plan, r db.Receipt) batch.Created {
	at := time.UnixMilli(r.CreatedAt).UTC()
	reply := batch.Created{UpdateID: r.UpdateID, Names: batch.Names{}, Batch: batch.Batch{
		ID: r.BatchID, Name: s.Label(), Project: r.Project, User: c.Name, Attributes: plan.UnpackAttributes(s.Label(), plan.PackAttributes(s.Attributes)),
		State: batch.StateOpen, Priority: s.Priority, MaxRunning: s.MaxRunning, CancelAfterNFailures: s.CancelAfterNFailures,
		Callback: s.Callback, CreatedAt: at, Version: 1,
	}}
	if p != nil {
		reply.State, reply.NJobs, reply.CommittedAt = batch.StateRunning, r.NJobs, new(time.UnixMilli(r.CommittedAt).UTC())
		reply.Counts = batch.Counts{Ready: r.NReady, Pending: r.NJobs - r.NReady}
		if p.FirstID == 0 {
			reply.Names = p.Names(r.StartJobID)
		}
	}
	return reply
}

// Append commits a whole update at once, also while others are open. Its jobs have no ids, and it
// may have job groups alone.
func (s *App) Append(ctx context.Context, batchID int64, sub Submission) (reply Reply[batch.Update], err error) {
	s.checkGroups(sub.Groups, true, sub.Faults)
	if sub.Jobs != nil {
		added, err := s.Add(ctx, batchID, db.NewUpdate, sub)
		return Reply[batch.Update]{Body: added.Body.Update, Replayed: added.Replayed}, err
	}
	owner, err := s.asOwner(ctx, sub.Caller, batchID)
	err = cmp.Or(err, sub.Faults.Err())
	if err != nil {
		return reply, err
	}
	key := keyFor(sub.Caller, sub.Key, batchID, "jobs", sub.Groups)
	receipt, err := s.onceByKey(ctx, key, func() (db.Receipt, error) {
		if err := s.admitWork(ctx, sub.Caller, owner, true); err != nil {
			return db.Receipt{}, err
		}
		return s.db.AppendGroups(ctx, sub.Caller.actor(), batchID, sub.Groups, s.config.Limits.IDsPerBatch, key)
	})
	return Reply[batch.Update]{Body: receipt.Reply(), Replayed: receipt.Replayed}, err
}

// mostNameLookups bounds how often a bunch starts again because another has just brought a name that it waits for.
const mostNameLookups = 16

// Add takes one bunch for a batch. updateID is 0 unless the caller names an update.
func (s *App) Add(ctx context.Context, batchID, updateID int64, sub Submission) (Reply[batch.Added], error) {
	reply, err := s.add(ctx, batchID, updateID, sub)
	if err != nil {
		return reply, s.RefuseBunch(ctx, batchID, updateID, sub, err)
	}
	return reply, nil
}

func (s *App) add(ctx context.Context, batchID, updateID int64, sub Submission) (reply Reply[batch.Added], err error) {
	owner, err := s.asOwner(ctx, sub.Caller, batchID)
	if err != nil {
		return reply, err
	}
	p, err := s.readJobs(ctx, sub, owner.ProjectID, owner.Project)
	if err != nil {
		return reply, err
	}
	if p.Len == 0 {
		return reply, sub.Faults.Err()
	}
	key := keyFor(sub.Caller, sub.Key, batchID, "jobs", max(updateID, 1), p.Digest[:], sub.Groups)
	replay := func() (*db.Receipt, error) {
		defer sub.Steps.Time(StepValidate)()
		return s.db.ReplayBunch(ctx, batchID, p, key)
	}
	if sub.DryRun {
		// Without the key, ReplayBunch writes nothing.
		first, err := s.db.Replay(ctx, key)
		if first == nil && err == nil {
			first, err = s.db.ReplayBunch(ctx, batchID, p, nil)
		}
		if first != nil || err != nil {
			return dryReplay[batch.Added](first, err)
		}
		target, err := s.aim(ctx, sub, owner, batchID, updateID, p)
		if err == nil {
			reply.DryRun, err = s.dryRun(ctx, sub, owner.ProjectID, p, target)
		}
		return reply, err
	}
	hasOwnIDs := p.FirstID != 0 // which aim finds taken, if this is a repeat
	receipt, err := s.once(ctx, key, hasOwnIDs, replay, func() (db.Receipt, error) {
		for try := 1; ; try++ {
			target, err := s.aim(ctx, sub, owner, batchID, updateID, p)
			if err != nil {
				return db.Receipt{}, err
			}
			insert := func(b *db.Bunch) (db.Receipt, error) { return s.db.AddBunch(ctx, sub.Caller.actor(), target, b, key) }
			receipt, err := s.storeAndInsert(ctx, sub, p, target, insert)
			if !errors.Is(err, db.ErrNamesChanged) || try == mostNameLookups {
				return receipt, err
			}
		}
	})
	if err != nil {
		return reply, err
	}
	return Reply[batch.Added]{Body: batch.Added{Update: receipt.Reply(), Names: p.Names(receipt.StartJobID)}, Replayed: receipt.Replayed}, nil
}

// readJobs decodes, checks and sizes the jobs. What is wrong with them goes to sub.Faults.
func (s *App) readJobs(ctx context.Context, sub Submission, projectID int64, project string) (*plan.Plan, error) {
	var grants map[batch.Grant]bool
	var grantsErr error
	var maxArguments int
	if s.executor != nil {
		maxArguments = s.executor.MaxArguments
	}
	builder := timedSink{Builder: plan.NewBuilder(plan.Rules{
		Limits: s.config.Limits, Pools: s.config.Pools, Project: project, MaxArguments: maxArguments,
		// Few jobs use a secret, so the grants are read only when one does.
		Granted: func(g batch.Grant) bool {
			if grants == nil {
				grants, grantsErr = s.db.Grants(ctx, projectID)
			}
			return grants[g]
		},
		Refuse: func(spec *batch.Spec, faults *validate.Faults) { s.refuse(spec, sub.Caller.Admin, faults) },
	}, sub.Faults)}
	start := time.Now()
	err := sub.Jobs(&builder)
	sub.Steps.add(StepDecode, time.Since(start)-builder.spent)
	sub.Steps.add(StepValidate, builder.spent)
	if grantsErr != nil {
		return nil, grantsErr
	}
	if err != nil {
		return nil, err
	}
	defer sub.Steps.Time(StepValidate)()
	return builder.Finish(), nil
}

// timedSink tells validation from decoding, which take turns job by job.
type timedSink struct {
	*plan.Builder
	spent time.Duration
}

func (t *timedSink) Add(job *decode.Job) error {
	start := time.Now()
	err := t.Builder.Add(job)
	t.spent += time.Since(start)
	return err
}

// aim finds the bunch's place. If there is none and the body has faults too, those come first.
func (s *App) aim(ctx context.Context, sub Submission, owner db.Owner, batchID, updateID int64, p *plan.Plan) (db.Target, error) {
	defer sub.Steps.Time(StepValidate)()
	target, err := s.db.ResolveTarget(ctx, batchID, updateID, p, s.config.Limits.IDsPerBatch)
	if err == nil {
		return target, s.admitWork(ctx, sub.Caller, owner, target.OwnUpdate())
	}
	if sub.Faults.Len() > 0 {
		sub.Faults.Absorb(err)
		err = sub.Faults.Err()
	}
	return target, err
}

// layOut finishes the checks that depend on the batch and on the ids.
func (s *App) layOut(ctx context.Context, sub Submission, p *plan.Plan, target db.Target) (*plan.Layout, error) {
	defer sub.Steps.Time(StepValidate)()
	found, err := s.findNames(ctx, sub.Caller, target, p)
	if err != nil {
		return nil, err
	}
	p.Resolve(found, sub.Faults)
	if p.FirstID == 0 {
		target = target.Behind(p.Searched())
	}
	s.checkServicesFit(p, target.Start, sub.Faults)
	if err := sub.Quota.GrowTo(ctx, sub.Quota.Bytes()+p.LayoutBytes()); err != nil {
		return nil, err
	}
	layout := p.Place(target.Start, sub.Faults)
	if layout == nil {
		return nil, sub.Faults.Err()
	}
	return layout, s.db.CheckParents(ctx, target, layout)
}

func (s *App) findNames(ctx context.Context, c *Caller, target db.Target, p *plan.Plan) (*plan.Found, error) {
	if target.BatchID == 0 || !p.WaitsForNames() {
		return nil, nil
	}
	done, err := s.AcquireReadSlot(ctx, c)
	if err != nil {
		return nil, err
	}
	defer done()
	return s.db.FindNames(ctx, target, p.WantedNames())
}

func (s *App) dryRun(ctx context.Context, sub Submission, projectID int64, p *plan.Plan, target db.Target) (*batch.DryRun, error) {
	result := &batch.DryRun{DryRun: true, StartJobID: target.Start, Sizes: []batch.Size{}}
	if p == nil {
		return result, sub.Faults.Err()
	}
	if sub.OmitsEdges {
		p.IgnoreOverlaps()
	}
	layout, err := s.layOut(ctx, sub, p, target)
	if err != nil {
		return nil, err
	}
	lease, err := s.db.Lease(ctx)
	if err != nil {
		return nil, err
	}
	// The plan of a dry run is never stored, so it can have the sizes that the jobs would really get.
	for i, shape := range p.Shapes {
		p.Shapes[i] = s.machine(lease).Limit(shape)
	}
	result.NJobs, result.NEdges, result.NReady, result.Names = p.Len, layout.Edges, layout.Ready(), p.Names(target.Start)
	result.Sizes, result.Totals = p.Sizes(target.Start)
	result.Estimate, err = s.estimate(ctx, projectID, p, layout)
	return result, err
}

// dryReplay is the dry run of a request that was made before, and so would add nothing.
func dryReplay[T any](first *db.Receipt, err error) (Reply[T], error) {
	if err != nil {
		return Reply[T]{}, err
	}
	return Reply[T]{Replayed: true, DryRun: &batch.DryRun{DryRun: true, StartJobID: first.StartJobID, Sizes: []batch.Size{}}}, nil
}

// storeAndInsert writes the specs and then the rows, so that no row points at a missing object.
func (s *App) storeAndInsert(ctx context.Context, sub Submission, p *plan.Plan, target db.Target, insert func(*db.Bunch) (db.Receipt, error)) (db.Receipt, error) {
	layout, err := s.layOut(ctx, sub, p, target)
	if err != nil {
		return db.Receipt{}, err
	}
	return s.storeLayout(ctx, sub, p, layout, insert)
}

func (s *App) storeLayout(ctx context.Context, sub Submission, p *plan.Plan, layout *plan.Layout, insert func(*db.Bunch) (db.Receipt, error)) (_ db.Receipt, err error) {
	b := &db.Bunch{Plan: p, Layout: layout, Written: s.db.Now(), Groups: sub.Groups}
	stop := sub.Steps.Time(StepStore)
	b.Object, err = s.putSpecs(ctx, sub.Caller, p, b.Written)
	stop()
	if err != nil {
		return db.Receipt{}, err
	}
	defer sub.Steps.Time(StepInsert)()
	receipt, err := insert(b)
	if db.RolledBack(err) {
		s.store.DropObject(ctx, b.Object)
	}
	return receipt, err
}
