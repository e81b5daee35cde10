package app

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/filecopy"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/db"
	"example.com/sheaf/specstore"
)

// SpecReader reads specs from the store, and keeps the last few bunches open, so that jobs read in
// order cost neither a query nor a read each. It is safe for concurrent use.
type SpecReader struct {
	s  *App
	mu sync.Mutex
	// open has the most recently opened last.
	open []*openBunch
}

type openBunch struct {
	*specstore.BunchReader
	batchID int64
	object  string
	ids     batch.IDRange
	meta    bunchMeta
}

// NewSpecReader returns a reader with nothing open.
func (s *App) NewSpecReader() *SpecReader { return &SpecReader{s: s} }

// jobAt is a job and the place of its spec.
type jobAt struct {
	batchID, jobID int64
	shape          batch.Shape
	place          db.SpecPlace
}

// fullSpec is all that the store holds about one job.
type fullSpec struct {
	json    json.RawMessage
	spec    *batch.Spec
	granted batch.Granted
	parents idset.Set
	// sent is the spec as it was stored: for an array's element, the template, which item completes.
	sent *batch.Spec
	item []byte
	// element stays as it was submitted when the spec is replaced.
	element storedElement
}

// storedElement is a job's place in an array. count is 0 for a job that is no element of one.
type storedElement struct {
	index, count int
	item         []byte
}

// Runnable is what a job runs, and after what.
type Runnable struct {
	Spec    *batch.Spec
	Granted batch.Granted
	Parents idset.Set
}

// RunnableAt returns what a claimed service ran at a version.
func (r *SpecReader) RunnableAt(ctx context.Context, c db.RunningAttempt, version int64) (_ Runnable, err error) {
	at := jobAt{batchID: c.BatchID, jobID: c.JobID, shape: c.Shape}
	at.place, err = r.s.db.ServiceSpecPlace(ctx, c, version)
	if err != nil {
		return Runnable{}, err
	}
	return r.runnable(ctx, at)
}

// Runnable returns what a claimed job runs.
func (r *SpecReader) Runnable(ctx context.Context, c db.RunningAttempt) (_ Runnable, err error) {
	at := jobAt{batchID: c.BatchID, jobID: c.JobID, shape: c.Shape}
	holds := func(b *openBunch) bool {
		return b.batchID == c.BatchID && b.ids.First <= c.JobID && c.JobID <= b.ids.Last
	}
	if b := r.find(holds); b != nil && !c.Changed && !c.Rerun {
		at.place = db.SpecPlace{Bunch: b.object, IDs: b.ids}
	} else if at.place, err = r.s.db.SpecPlace(ctx, c); err != nil {
		return Runnable{}, err
	}
	return r.runnable(ctx, at)
}

func (r *SpecReader) runnable(ctx context.Context, at jobAt) (Runnable, error) {
	full, err := r.read(ctx, at)
	// A job that was stored before a rule was made must not run wrongly either. A service is let be: it may
	// have been running since then, and its instances must be taken over and replaced.
	if err == nil && full.spec.Service == nil {
		err = plan.CheckStored(full.sent, full.item)
	}
	if err == nil && at.place.Rights != nil {
		for _, grant := range validate.NeededGrants(full.spec) {
			if !at.place.Rights.Grants[grant] {
				err = batch.Errorf(batch.CodeForbidden, "the %s %s is no longer granted to the project", grant.Kind, batch.Quote(grant.Name))
			}
		}
	}
	if err == nil {
		full.spec.Env = r.s.attemptEnv(full.spec, at.shape)
		filecopy.SetPatterns(full.spec)
	}
	return Runnable{full.spec, full.granted, full.parents}, err
}

func (r *SpecReader) find(matches func(*openBunch) bool) *openBunch {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.open, matches); i >= 0 {
		return r.open[i]
	}
	return nil
}

func (r *SpecReader) read(ctx context.Context, at jobAt) (fullSpec, error) {
	full, err := r.readPlace(ctx, at)
	if err != nil {
		return full, specError(err, fmt.Sprintf("job %d of batch %d", at.jobID, at.batchID))
	}
	return full, nil
}

// specError is the reply for an error in reading the spec of the job that is described.
func specError(err error, job string) error {
	switch {
	case isLost(err):
		return batch.Errorf(batch.CodeDamaged, "the spec of %s is missing or damaged in the object store; "+
			"an administrator should run `sheaf admin check`", job).Because(err)
	case errors.Is(err, specstore.ErrNewerFormat):
		return batch.Errorf(batch.CodeUnavailable, "this job was stored by a newer version of Sheaf than this server runs").Because(err)
	}
	return storeUnavailable(err)
}

// isLost reports whether an error from the store is one that trying again will not mend.
func isLost(err error) bool {
	return errors.Is(err, specstore.ErrNotFound) || errors.Is(err, specstore.ErrDamaged)
}

func (r *SpecReader) readPlace(ctx context.Context, at jobAt) (full fullSpec, err error) {
	const mostOpen = 16
	b := r.find(func(b *openBunch) bool { return b.object == at.place.Bunch })
	if b == nil {
		b, err = r.s.openBunch(ctx, at.batchID, at.place.Bunch, at.place.IDs)
		if err != nil {
			return full, err
		}
		r.mu.Lock()
		r.open = append(slices.Delete(r.open, 0, max(0, len(r.open)+1-mostOpen)), b)
		r.mu.Unlock()
	}
	full, err = b.spec(ctx, at)
	if err != nil || at.place.Replacement == "" {
		return full, err
	}
	submitted := full
	b, err = r.s.openBunch(ctx, at.batchID, at.place.Replacement, batch.IDRange{First: at.jobID, Last: at.jobID})
	if err == nil {
		full, err = b.spec(ctx, at)
	}
	full.parents = submitted.parents
	full.element = submitted.element
	return full, err
}

func (s *App) openBunch(ctx context.Context, batchID int64, object string, ids batch.IDRange) (*openBunch, error) {
	reader, err := specstore.OpenBunch(ctx, s.store, s.objectKey(object))
	if err != nil {
		return nil, err
	}
	if int64(reader.Jobs()) != ids.Len() {
		return nil, fmt.Errorf("%w: it holds %d jobs and its row says %d", specstore.ErrDamaged, reader.Jobs(), ids.Len())
	}
	b := &openBunch{BunchReader: reader, batchID: batchID, object: object, ids: ids}
	return b, asDamage(json.Unmarshal(reader.Meta(), &b.meta))
}

func asDamage(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", specstore.ErrDamaged, err)
}

func (b *openBunch) spec(ctx context.Context, at jobAt) (fullSpec, error) {
	stored, err := b.Job(ctx, int(at.jobID-b.ids.First))
	if err != nil {
		return fullSpec{}, err
	}
	meta := b.meta
	if at.place.Rights != nil {
		meta.CredentialsSecret = at.place.Rights.CredentialsSecret
	}
	full, err := assemble(stored, b.ids.First, at.shape, meta)
	return full, asDamage(err)
}

func assemble(stored specstore.Job, start int64, shape batch.Shape, meta bunchMeta) (full fullSpec, err error) {
	parents, err := plan.UnpackParents(stored.Parents)
	if err != nil {
		return full, err
	}
	each := parents.Each(start, stored.Index)
	full.json, full.parents = stored.Spec, idset.New(slices.Concat(parents.Shared(start), each))
	full.sent, err = decode.Spec(full.json)
	full.spec, full.item = full.sent, stored.Item
	if err == nil && full.sent.Array != nil {
		full.element = storedElement{index: stored.Index, count: stored.Count, item: stored.Item}
		full.json, err = plan.ExpandStored(stored.Spec, plan.Element{Index: stored.Index, Item: stored.Item, EachParents: slices.Collect(each.All())})
		if err == nil {
			full.spec, err = decode.Spec(full.json)
		}
	}
	if err != nil {
		return full, err
	}
	full.granted = batch.Granted{Shape: shape, Image: cmp.Or(full.spec.Image, meta.Images[shape.Pool]), Secrets: []batch.Secret{}}
	for _, secret := range full.spec.Secrets {
		full.granted.Secrets = append(full.granted.Secrets, batch.Secret{Name: secret.Name, MountPath: secret.Path()})
	}
	if meta.CredentialsSecret != "" {
		full.granted.Secrets = append(full.granted.Secrets, batch.Secret{Name: meta.CredentialsSecret, MountPath: batch.CredentialsPath})
	}
	return full, nil
}
