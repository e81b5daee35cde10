package attemptio

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/filecopy"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/db"
	"example.com/sheaf/specstore"
)

// maxOpenBunches is how many bunches a SpecReader keeps open.
const maxOpenBunches = 16

// SpecReader reads specs from the object store. It keeps the last few bunches open, so that jobs
// that are read in order cost neither a query nor a read each. It is safe for concurrent use.
type SpecReader struct {
	store   *Store
	machine *sizing.Machine

	mu sync.Mutex
	// open has the most recently opened bunch last.
	open []*openedBunch
}

// NewSpecReader returns a reader for jobs that run on a machine, which is nil for a cluster.
func (s *Store) NewSpecReader(machine *sizing.Machine) *SpecReader {
	return &SpecReader{store: s, machine: machine}
}

// Runnable is what a job runs, and which jobs it runs after.
type Runnable struct {
	Spec    *batch.Spec
	Granted batch.Granted
	Parents idset.Set
}

// StoredSpec is all that the object store holds about one job.
type StoredSpec struct {
	Runnable
	// JSON is the text of Spec.
	JSON json.RawMessage
	// Element stays as it was submitted when the spec is replaced.
	Element Element

	// submitted is the spec as it was stored. For an element of an array that is the template, which
	// item completes.
	submitted *batch.Spec
	item      []byte
}

// Element is a job's place in an array. Count is 0 for a job that is no element of one.
type Element struct {
	Index, Count int
	Item         []byte
}

// jobRef is a job and the place of its spec.
type jobRef struct {
	batchID, jobID int64
	shape          batch.Shape
	place          db.SpecPlace
}

// Stored returns a job's spec as users see it, with nothing added for running it.
func (r *SpecReader) Stored(ctx context.Context, job db.StoredJob) (StoredSpec, error) {
	return r.read(ctx, jobRef{batchID: job.BatchID, jobID: job.JobID, shape: job.Shape, place: job.Place})
}

// Runnable returns what an attempt runs.
func (r *SpecReader) Runnable(ctx context.Context, attempt db.RunningAttempt) (Runnable, error) {
	place, err := r.placeOf(ctx, attempt)
	if err != nil {
		return Runnable{}, err
	}
	return r.runnable(ctx, attempt, place)
}

// RunnableAt returns what a service runs at one of its versions.
func (r *SpecReader) RunnableAt(ctx context.Context, attempt db.RunningAttempt, version int64) (Runnable, error) {
	place, err := r.store.db.ServiceSpecPlace(ctx, attempt, version)
	if err != nil {
		return Runnable{}, err
	}
	return r.runnable(ctx, attempt, place)
}

// Env returns the spec's env, followed by the variables of Slurm's that the spec asks for, as an
// attempt of this shape gets them.
func (r *SpecReader) Env(spec *batch.Spec, shape batch.Shape) batch.Env {
	return append(slices.Clip(spec.Env), sizing.SlurmVars(spec, r.machine.Limit(shape))...)
}

// PublicMessage says, in words that are fit for users, why a spec could not be read.
func PublicMessage(err error) string {
	if known, ok := errors.AsType[*batch.Error](err); ok {
		return known.Detail
	}
	return "the job's spec could not be read"
}

// placeOf needs no query for a job that is as it was submitted, if its bunch is open.
func (r *SpecReader) placeOf(ctx context.Context, attempt db.RunningAttempt) (db.SpecPlace, error) {
	bunch := r.findOpen(func(b *openedBunch) bool {
		return b.batchID == attempt.BatchID && b.ids.First <= attempt.JobID && attempt.JobID <= b.ids.Last
	})
	if bunch != nil && !attempt.Changed && !attempt.Rerun {
		return db.SpecPlace{Bunch: bunch.object, IDs: bunch.ids}, nil
	}
	return r.store.db.SpecPlace(ctx, attempt)
}

// runnable reads a spec, checks that it may still run, and completes it for the executor.
// With an error it still returns what it could read, since the caller goes by that for the job's retry
// policy and its parents.
func (r *SpecReader) runnable(ctx context.Context, attempt db.RunningAttempt, place db.SpecPlace) (Runnable, error) {
	job := jobRef{batchID: attempt.BatchID, jobID: attempt.JobID, shape: attempt.Shape, place: place}
	stored, err := r.read(ctx, job)
	if err != nil {
		return stored.Runnable, err
	}
	if err := stored.checkMayRun(place); err != nil {
		return stored.Runnable, err
	}
	stored.Spec.Env = r.Env(stored.Spec, attempt.Shape)
	filecopy.SetPatterns(stored.Spec)
	return stored.Runnable, nil
}

func (s StoredSpec) checkMayRun(place db.SpecPlace) error {
	// A job that was stored before a rule was made must not run wrongly either. A service is exempt: it
	// may have been running since then, and its instances must be taken over and replaced.
	if s.Spec.Service == nil {
		if err := plan.CheckStored(s.submitted, s.item); err != nil {
			return err
		}
	}
	if place.Rights == nil {
		return nil
	}
	var err error
	for _, grant := range validate.NeededGrants(s.Spec) {
		if !place.Rights.Grants[grant] {
			err = batch.Errorf(batch.CodeForbidden,
				"the %s %s is no longer granted to the project", grant.Kind, batch.Quote(grant.Name))
		}
	}
	return err
}

func (r *SpecReader) read(ctx context.Context, job jobRef) (StoredSpec, error) {
	stored, err := r.readLatest(ctx, job)
	if err != nil {
		return stored, SpecError(err, fmt.Sprintf("job %d of batch %d", job.jobID, job.batchID))
	}
	return stored, nil
}

// SpecError turns an error in reading the spec of the job that is described into one for users.
func SpecError(err error, job string) error {
	switch {
	case IsLost(err):
		return batch.Errorf(batch.CodeDamaged, "the spec of %s is missing or damaged in the object store; "+
			"an administrator should run `sheaf admin check`", job).Because(err)
	case errors.Is(err, specstore.ErrNewerFormat):
		return batch.Errorf(batch.CodeUnavailable,
			"this job was stored by a newer version of Sheaf than this server runs").Because(err)
	}
	return storeUnavailable(err)
}

// readLatest reads the job as it was submitted, and then its replacement if it has one. A
// replacement keeps the parents of the original, and its place in an array. If the replacement
// cannot be opened, the original is returned with the error.
func (r *SpecReader) readLatest(ctx context.Context, job jobRef) (StoredSpec, error) {
	bunch, err := r.bunchOf(ctx, job)
	if err != nil {
		return StoredSpec{}, err
	}
	original, err := bunch.spec(ctx, job)
	if err != nil || job.place.Replacement == "" {
		return original, err
	}
	onlyThisJob := batch.IDRange{First: job.jobID, Last: job.jobID}
	bunch, err = r.store.openBunch(ctx, job.batchID, job.place.Replacement, onlyThisJob)
	if err != nil {
		return original, err
	}
	replacement, err := bunch.spec(ctx, job)
	replacement.Parents = original.Parents
	replacement.Element = original.Element
	return replacement, err
}

// bunchOf returns the bunch in which a job was submitted, and keeps it open.
func (r *SpecReader) bunchOf(ctx context.Context, job jobRef) (*openedBunch, error) {
	bunch := r.findOpen(func(b *openedBunch) bool { return b.object == job.place.Bunch })
	if bunch != nil {
		return bunch, nil
	}
	bunch, err := r.store.openBunch(ctx, job.batchID, job.place.Bunch, job.place.IDs)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.open) == maxOpenBunches {
		r.open = slices.Delete(r.open, 0, 1)
	}
	r.open = append(r.open, bunch)
	return bunch, nil
}

func (r *SpecReader) findOpen(matches func(*openedBunch) bool) *openedBunch {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.open, matches)
	if i < 0 {
		return nil
	}
	return r.open[i]
}
