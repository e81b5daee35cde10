package app

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// A submission takes the same steps whether it creates a batch (Create) or adds jobs to one (Add):
//
//  1. readJobs decodes the jobs, and checks and sizes each.
//  2. layOut resolves names and places the jobs at the ids that they should get.
//  3. writeSpecs stores the specs as one object.
//  4. db inserts the rows, which point at that object.
//
// The steps that check are in submit_check.go. A dry run branches off after step 1, to submit_dryrun.go,
// which makes the same checks and stores nothing.
//
// If an earlier request has done the same, its receipt is the reply, which is called a replay. One is looked
// for before step 2, and again if a later step refuses the request (onceByKey, addOnce). For a bunch that has
// its own ids, it is looked for only after a refusal.

// Submission is a request that may bring jobs.
type Submission struct {
	Caller *Caller
	// Key is the Idempotency-Key, if any.
	Key    string
	DryRun bool
	// OmitsEdges is for a dry run of jobs that were sent without the edges between them.
	OmitsEdges bool
	// Jobs decodes the jobs into a sink. It is nil if the request has none.
	Jobs func(decode.Sink) error
	// CommitEmpty makes Create commit a batch that has no jobs, which would otherwise stay open.
	CommitEmpty bool
	// Groups are for a request that commits: Append, or Create with Jobs or CommitEmpty.
	Groups []jobgroup.Spec
	// Faults holds what decoding has found, and takes the rest, so that one reply has them all.
	Faults *validate.Faults
	// Quota and Timings may be nil.
	Quota   *Quota
	Timings *Timings
}

// createRequest is a Create whose jobs have been read.
type createRequest struct {
	Submission
	newBatch db.NewBatch
	owner    db.Owner
	// plan is nil if there are no jobs.
	plan *plan.Plan
	key  *db.Key
}

// firstTarget is where the jobs of a new batch go.
var firstTarget = db.Target{Start: 1}

// Create makes a batch. It is committed if the submission has jobs, and open if not.
func (a *App) Create(ctx context.Context, settings batch.Settings, sub Submission) (Reply[batch.Created], error) {
	r, err := a.readCreate(ctx, settings, sub)
	if err != nil {
		return Reply[batch.Created]{}, err
	}
	if sub.DryRun {
		return a.dryRunCreate(ctx, r)
	}
	receipt, err := a.onceByKey(ctx, r.key, func() (db.Receipt, error) { return a.storeBatch(ctx, r) })
	if err != nil {
		return Reply[batch.Created]{}, err
	}
	return Reply[batch.Created]{Body: r.reply(receipt), Replayed: receipt.Replayed}, nil
}

// readCreate decodes, checks and sizes a new batch. What is wrong with it goes to sub.Faults.
func (a *App) readCreate(ctx context.Context, settings batch.Settings, sub Submission) (*createRequest, error) {
	if sub.Jobs != nil || sub.CommitEmpty {
		settings.NGroups = int64(len(sub.Groups))
	}
	owner, err := a.chooseProject(ctx, sub, settings.Project)
	if err != nil {
		return nil, err
	}
	r := &createRequest{Submission: sub, owner: owner}
	var jobsDigest []byte
	if sub.Jobs != nil {
		r.plan, err = a.readJobs(ctx, sub, owner)
		if err != nil {
			return nil, err
		}
		jobsDigest = r.plan.Digest[:]
	}
	a.checkSettings(settings, r.plan, sub.Faults)
	a.checkGroups(sub.Groups, true, sub.Faults)

	// The key covers the settings as they were sent, since the caller's projects may change before a retry.
	r.key = keyFor(sub.Caller, sub.Key, 0, "create", settings, jobsDigest, settings.NGroups, sub.CommitEmpty, sub.Groups)
	settings.Project = owner.Project
	r.newBatch = db.NewBatch{
		ProjectID:   owner.ProjectID,
		UserID:      sub.Caller.id,
		Settings:    settings,
		CommitEmpty: sub.CommitEmpty,
		Groups:      sub.Groups,
	}
	return r, nil
}

// storeBatch lays the jobs out, writes their specs and inserts the rows.
func (a *App) storeBatch(ctx context.Context, r *createRequest) (db.Receipt, error) {
	if err := a.admitNewUpdate(ctx, r.Caller, r.owner); err != nil {
		return db.Receipt{}, err
	}
	if r.plan == nil {
		if err := r.Faults.Err(); err != nil {
			return db.Receipt{}, err
		}
		defer r.Timings.Time(StepInsert)()
		return a.db.CreateBatch(ctx, r.Caller.actor(), r.newBatch, nil, r.key)
	}

	layout, err := a.layOut(ctx, r.Submission, r.plan, firstTarget)
	if err != nil {
		return db.Receipt{}, err
	}
	release, err := a.store.HoldRoomForRows(r.plan.RowBytes())
	defer release()
	if err != nil {
		return db.Receipt{}, err
	}
	bunch, err := a.writeSpecs(ctx, r.Submission, r.plan, layout)
	if err != nil {
		return db.Receipt{}, err
	}
	defer r.Timings.Time(StepInsert)()
	receipt, err := a.db.CreateBatch(ctx, r.Caller.actor(), r.newBatch, bunch, r.key)
	if db.RolledBack(err) {
		a.store.DropObject(ctx, bunch.Object)
	}
	return receipt, err
}

// reply is built from the request and its receipt alone, so that a replay is equal to the first reply.
func (r *createRequest) reply(receipt db.Receipt) batch.Created {
	settings := r.newBatch.Settings
	status := batch.Batch{
		ID:                   receipt.BatchID,
		Name:                 settings.Label(),
		Project:              receipt.Project,
		User:                 r.Caller.Name,
		Attributes:           plan.UnpackAttributes(settings.Label(), plan.PackAttributes(settings.Attributes)),
		State:                batch.StateOpen,
		Priority:             settings.Priority,
		MaxRunning:           settings.MaxRunning,
		CancelAfterNFailures: settings.CancelAfterNFailures,
		Callback:             settings.Callback,
		CreatedAt:            time.UnixMilli(receipt.CreatedAt).UTC(),
		Version:              1,
	}
	names := batch.Names{}
	if r.plan != nil {
		status.State = batch.StateRunning
		status.NJobs = receipt.NJobs
		status.CommittedAt = new(time.UnixMilli(receipt.CommittedAt).UTC())
		status.Counts = batch.Counts{Ready: receipt.NReady, Pending: receipt.NJobs - receipt.NReady}
		if !r.plan.HasOwnIDs() {
			names = r.plan.Names(receipt.StartJobID)
		}
	}
	return batch.Created{Batch: status, UpdateID: receipt.UpdateID, Names: names}
}

// addRequest is an Add whose jobs have been read.
type addRequest struct {
	Submission
	batchID, updateID int64
	owner             db.Owner
	plan              *plan.Plan
	key               *db.Key
}

// Add takes one bunch for a batch. updateID is an update's id, db.DefaultUpdate (0) or db.NewUpdate.
func (a *App) Add(ctx context.Context, batchID, updateID int64, sub Submission) (Reply[batch.Added], error) {
	reply, err := a.add(ctx, batchID, updateID, sub)
	if err != nil {
		return Reply[batch.Added]{}, a.RecordRefusal(ctx, batchID, updateID, sub, err)
	}
	return reply, nil
}

func (a *App) add(ctx context.Context, batchID, updateID int64, sub Submission) (Reply[batch.Added], error) {
	owner, err := a.asOwner(ctx, sub.Caller, batchID)
	if err != nil {
		return Reply[batch.Added]{}, err
	}
	p, err := a.readJobs(ctx, sub, owner)
	if err != nil {
		return Reply[batch.Added]{}, err
	}
	if p.Len == 0 {
		return Reply[batch.Added]{}, sub.Faults.Err()
	}
	// Naming no update and naming the first are the same request, as far as the key goes.
	key := keyFor(sub.Caller, sub.Key, batchID, "jobs", db.NamedOrFirstUpdate(updateID), p.Digest[:], sub.Groups)
	r := &addRequest{Submission: sub, batchID: batchID, updateID: updateID, owner: owner, plan: p, key: key}
	if sub.DryRun {
		return a.dryRunAdd(ctx, r)
	}
	receipt, err := a.addOnce(ctx, r)
	if err != nil {
		return Reply[batch.Added]{}, err
	}
	added := batch.Added{Update: receipt.Reply(), Names: p.Names(receipt.StartJobID)}
	return Reply[batch.Added]{Body: added, Replayed: receipt.Replayed}, nil
}

// maxNameLookups bounds how often a bunch starts again because another has just brought a name that it waits for.
const maxNameLookups = 16

// addOnce stores the bunch, unless an earlier request with its key, or with its ids and content, has done so.
func (a *App) addOnce(ctx context.Context, r *addRequest) (db.Receipt, error) {
	unlock, err := a.keyLocks.lock(ctx, r.key)
	if err != nil {
		return db.Receipt{}, err
	}
	defer unlock()
	// A bunch with its own ids is spared this look-up. If it is a repeat, it is refused before any work is
	// done, because its ids are taken.
	if !r.plan.HasOwnIDs() {
		earlier, err := a.replayBunch(ctx, r)
		if earlier != nil || err != nil {
			return receiptOr(earlier, err)
		}
	}
	receipt, err := a.storeBunch(ctx, r)
	for try := 1; errors.Is(err, db.ErrNamesChanged) && try < maxNameLookups; try++ {
		receipt, err = a.storeBunch(ctx, r)
	}
	if mayBeDuplicate(err) {
		earlier, replayErr := a.replayBunch(ctx, r)
		return receiptOr(earlier, cmp.Or(replayErr, err))
	}
	return receipt, err
}

func (a *App) replayBunch(ctx context.Context, r *addRequest) (*db.Receipt, error) {
	defer r.Timings.Time(StepValidate)()
	return a.db.ReplayBunch(ctx, r.batchID, r.plan, r.key)
}

// storeBunch finds the bunch's ids, lays the jobs out, writes their specs and inserts the rows.
func (a *App) storeBunch(ctx context.Context, r *addRequest) (db.Receipt, error) {
	target, err := a.resolveTarget(ctx, r)
	if err != nil {
		return db.Receipt{}, err
	}
	layout, err := a.layOut(ctx, r.Submission, r.plan, target)
	if err != nil {
		return db.Receipt{}, err
	}
	release, err := a.store.HoldRoomForRows(r.plan.RowBytes())
	defer release()
	if err != nil {
		return db.Receipt{}, err
	}
	bunch, err := a.writeSpecs(ctx, r.Submission, r.plan, layout)
	if err != nil {
		return db.Receipt{}, err
	}
	defer r.Timings.Time(StepInsert)()
	receipt, err := a.db.AddBunch(ctx, r.Caller.actor(), target, bunch, r.key)
	if db.RolledBack(err) {
		a.store.DropObject(ctx, bunch.Object)
	}
	return receipt, err
}

// writeSpecs stores a plan's specs as one object. It comes before the insert, so that no row points at a
// missing object.
func (a *App) writeSpecs(ctx context.Context, sub Submission, p *plan.Plan, layout *plan.Layout) (*db.Bunch, error) {
	defer sub.Timings.Time(StepStore)()
	meta := attemptio.BunchMeta{CredentialsSecret: sub.Caller.CredentialsSecret, Images: map[string]string{}}
	for _, pool := range a.config.Pools {
		if slices.ContainsFunc(p.Shapes, func(shape batch.Shape) bool { return shape.Pool == pool.Name }) {
			meta.Images[pool.Name] = pool.Image
		}
	}
	now := a.db.Now()
	object, err := a.store.PutBunch(ctx, p, meta, now)
	if err != nil {
		return nil, err
	}
	return &db.Bunch{Plan: p, Layout: layout, Object: object, Written: now, Groups: sub.Groups}, nil
}
