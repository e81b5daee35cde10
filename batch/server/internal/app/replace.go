package app

import (
	"context"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// replaceRequest is a Replace whose spec has been read.
type replaceRequest struct {
	Submission
	job   db.StoredJob
	specs *attemptio.SpecReader
	// current is the spec that is being replaced, and next is the new one.
	current, next *batch.Spec
	plan          *plan.Plan
	guard         db.Guard
}

// Replace gives a job a new spec, which is checked and sized as at submission. sub.Jobs must feed one job.
// version is from If-Match, or 0.
func (a *App) Replace(ctx context.Context, batchID, jobID, version int64, sub Submission) (Reply[batch.Job], error) {
	r, err := a.readReplace(ctx, batchID, jobID, sub)
	if err != nil {
		return Reply[batch.Job]{}, err
	}
	key := keyFor(sub.Caller, sub.Key, batchID, jobAction("replace", jobID), r.plan.Digest[:], version)
	r.guard = db.Guard{Version: version, Key: key}
	receipt, err := a.onceByKey(ctx, key, func() (db.Receipt, error) { return a.storeReplacement(ctx, r) })
	if err != nil {
		return Reply[batch.Job]{}, err
	}
	return a.jobReply(ctx, batchID, jobID, receipt.Replayed)
}

// readReplace reads the job as it is stored, and decodes, checks and sizes its new spec.
func (a *App) readReplace(ctx context.Context, batchID, jobID int64, sub Submission) (*replaceRequest, error) {
	owner, err := a.asOwner(ctx, sub.Caller, batchID)
	if err != nil {
		return nil, err
	}
	job, err := a.db.Job(ctx, batchID, jobID)
	if err != nil {
		return nil, err
	}
	specs := a.newSpecReader()
	current, err := specs.Stored(ctx, job)
	if err != nil {
		return nil, err
	}
	// Only the spec that was first submitted names the job's parents.
	asSubmitted := job
	asSubmitted.Place.Replacement = ""
	original, err := specs.Stored(ctx, asSubmitted)
	if err != nil {
		return nil, err
	}

	sink := &replacementSink{jobID: jobID, original: original}
	throughSink := sub
	throughSink.Jobs = func(builder decode.Sink) error {
		sink.Sink = builder
		return sub.Jobs(sink)
	}
	p, err := a.readJobs(ctx, throughSink, owner)
	if err != nil {
		return nil, err
	}
	return &replaceRequest{Submission: sub, job: job, specs: specs, current: current.Spec, next: &sink.spec, plan: p}, nil
}

// storeReplacement finishes the checks, writes the new spec and changes the job's row.
func (a *App) storeReplacement(ctx context.Context, r *replaceRequest) (db.Receipt, error) {
	if err := r.Faults.Err(); err != nil {
		return db.Receipt{}, err
	}
	replacement := db.Replacement{WhyTooLarge: a.whyTooLarge(r.plan.Project)}
	if r.next.Service != nil && r.next.Service.Rollout != nil {
		replacement.Settings = *r.next.Service.Rollout
	}
	if r.job.State == batch.Running && r.job.Shape.IsService() {
		var err error
		replacement.SameAs, err = a.versionsLike(ctx, r.specs, r.job, *r.next)
		if err != nil {
			return db.Receipt{}, err
		}
	}
	a.checkServicesFit(r.plan, r.job.JobID, r.Faults)
	layout := r.plan.Place(r.job.JobID, r.Faults)
	if err := r.Faults.Err(); err != nil {
		return db.Receipt{}, err
	}

	bunch, err := a.writeSpecs(ctx, r.Submission, r.plan, layout)
	if err != nil {
		return db.Receipt{}, err
	}
	defer r.Timings.Time(StepInsert)()
	// A spec that was read and sent back must not undo a priority that was set since.
	keepPriority := r.next.Priority == r.current.Priority
	actor := r.Caller.actor()
	receipt, err := a.db.Replace(ctx, actor, r.job.BatchID, r.job.JobID, bunch, keepPriority, replacement, r.guard)
	if db.RolledBack(err) {
		a.store.DropObject(ctx, bunch.Object)
	}
	return receipt, err
}

// versionsLike returns the versions in use in a running service whose instances the new spec would not change.
func (a *App) versionsLike(
	ctx context.Context, specs *attemptio.SpecReader, job db.StoredJob, spec batch.Spec,
) (same []int64, err error) {
	if spec.Name != job.Name {
		return nil, validate.Invalidf("/name",
			"must stay %s while the service runs, since its dependents find it by name", batch.Quote(job.Name))
	}
	service, err := a.db.Service(ctx, job.BatchID, job.JobID)
	if err != nil {
		return nil, err
	}
	for version, shape := range service.Shapes {
		attempt := db.RunningAttempt{BatchID: job.BatchID, JobID: job.JobID, Shape: shape}
		old, err := specs.RunnableAt(ctx, attempt, version)
		if err != nil {
			return nil, err
		}
		next := spec
		next.Env = specs.Env(&spec, shape)
		if fingerprint(whatAnInstanceRuns(*old.Spec)) == fingerprint(whatAnInstanceRuns(next)) {
			same = append(same, version)
		}
	}
	return same, nil
}

// whatAnInstanceRuns clears the parts of a spec that can change with no restart.
func whatAnInstanceRuns(spec batch.Spec) batch.Spec {
	spec.Name = ""
	spec.Attributes = nil
	spec.Annotations = nil
	spec.Priority = 0
	spec.Retry = nil
	spec.AlwaysRun = false
	spec.JobID = nil
	spec.ParentIDs = nil
	spec.After = nil
	if spec.Service != nil {
		spec.Service = &batch.Service{Ports: spec.Service.Ports, Ready: spec.Service.Ready}
	}
	return spec
}

// replacementSink lets a spec repeat its job's id and parents, so that one which was read can be
// sent back, and hides them from the plan.Builder.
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
	spec := &job.Spec
	r.refuseGraphChanges(spec, &job.Faults)
	spec.JobID = nil
	spec.ParentIDs = nil
	spec.After = nil
	spec.AfterEach = nil
	spec.Array = nil

	// The decoder uses the job's slices and maps again, so the copy must not share them.
	r.spec = *spec
	r.spec.Name = spec.Label()
	r.spec.Attributes = nil
	r.spec.Command.Argv = slices.Clone(spec.Command.Argv)
	r.spec.Env = slices.Clone(spec.Env)
	return r.Sink.Add(job)
}

// refuseGraphChanges adds a fault for each field that would change the job's place in the graph.
func (r *replacementSink) refuseGraphChanges(spec *batch.Spec, faults *validate.Faults) {
	const fixed = "cannot be changed; leave it out, or send it as it was"
	original := r.original.Spec
	parents := idset.New(spec.ParentIDs)
	sameParents := slices.Equal(parents, r.original.Parents) || slices.Equal(parents, idset.New(original.ParentIDs))
	if len(parents) > 0 && !sameParents {
		faults.Addf("/parent_ids", fixed)
	}
	if len(spec.After) > 0 && !slices.Equal(sortedSet(spec.After), sortedSet(original.After)) {
		faults.Addf("/after", fixed)
	}
	if spec.JobID != nil && *spec.JobID != r.jobID {
		faults.Addf("/job_id", fixed)
	}
	if len(spec.AfterEach) > 0 {
		faults.Addf("/after_each", "cannot be changed; leave it out")
	}
	if spec.Array != nil {
		faults.Addf("/array", "cannot be given: a replacement is one job, also for an element of an array")
	}
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
