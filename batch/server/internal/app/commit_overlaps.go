package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/overlap"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

const (
	// maxComparedBytes bounds the memory that is kept of an update's specs to compare their files.
	maxComparedBytes = 1 << 30
	// parallelBunchReads hides some of the store's latency.
	parallelBunchReads = 4
)

var errTooMuchToCompare = errors.New(
	units.FormatBytes(maxComparedBytes) + " of names, paths, items and parents to compare")

// refuseOverlaps is the db.FileCheck of a commit. It checks a whole update by the rules that plan
// applies to each of its bunches.
func (a *App) refuseOverlaps(ctx context.Context, c *Caller, batchID, updateID int64, bunches []db.StagedBunch) error {
	release, err := a.AcquireReadSlot(ctx, c)
	if err != nil {
		return err
	}
	defer release()

	update := &updateSpecs{
		store:   a.store,
		batchID: batchID,
		bunches: bunches,
		byBunch: make([][]overlap.Spec, len(bunches)),
	}
	specs, faults, err := update.check(ctx)
	switch {
	case errors.Is(err, errTooMuchToCompare):
		return overlapRefusal(updateID, []batch.Fault{{Detail: overLimit(err.Error())}})
	case err != nil:
		return attemptio.SpecError(err, fmt.Sprintf("a job of update %d of batch %d", updateID, batchID))
	case len(faults) == 0:
		return nil
	}
	// The commit's body has no jobs to point at, so each fault names its own.
	described := make([]batch.Fault, len(faults))
	for i, fault := range faults {
		detail := fault.Detail
		if fault.OverLimit {
			detail = overLimit(detail)
		}
		described[i].Detail = fmt.Sprintf("%s, at %s: %s", specs[fault.Spec].Describe(), fault.Pointer, detail)
	}
	return overlapRefusal(updateID, described)
}

func overLimit(limit string) string {
	return "the update is past the limit of " + limit + "; send the jobs in several updates"
}

func overlapRefusal(updateID int64, faults []batch.Fault) error {
	first := faults[0].Detail
	if len(faults) > 1 {
		first += fmt.Sprintf(" (and %d more)", len(faults)-1)
	}
	advice := "leave it to expire, and send the mended jobs in a new update"
	if updateID == db.FirstUpdateID {
		advice = "delete the batch, and send the mended jobs in a new one"
	}
	refusal := batch.Errorf(batch.CodeInvalid,
		"%s. Update %d stays open and none of its jobs has run; %s", first, updateID, advice)
	refusal.Faults = faults
	refusal.TotalFaults = len(faults)
	return refusal
}

// updateSpecs is what has been read of an update's specs.
type updateSpecs struct {
	store   *attemptio.Store
	batchID int64
	bunches []db.StagedBunch
	byBunch [][]overlap.Spec
	// bytes is about the memory that byBunch holds.
	bytes atomic.Int64
}

// check returns the update's faults, and the specs that they refer to.
//
// A bunch without files is at first taken for jobs that wait for nothing. Its real jobs matter only if
// they may supply a dependency that seems to be missing, or if the files that they keep may be read.
func (u *updateSpecs) check(ctx context.Context) ([]overlap.Spec, []overlap.Fault, error) {
	var withFiles, withoutFiles []int
	for i, bunch := range u.bunches {
		if bunch.HasFiles {
			withFiles = append(withFiles, i)
		} else {
			withoutFiles = append(withoutFiles, i)
			u.byBunch[i] = []overlap.Spec{{IDs: bunch.IDs}}
		}
	}
	specs, faults, err := u.checkWith(ctx, withFiles)
	if err != nil || len(withoutFiles) == 0 {
		return specs, faults, err
	}
	if len(faults) > 0 || slices.ContainsFunc(specs, func(s overlap.Spec) bool { return s.MayReadKept() }) {
		return u.checkWith(ctx, withoutFiles)
	}
	return nil, nil, nil
}

// checkWith reads the bunches at some indexes, and then checks all that has been read.
func (u *updateSpecs) checkWith(ctx context.Context, indexes []int) ([]overlap.Spec, []overlap.Fault, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelBunchReads)
	for _, i := range indexes {
		group.Go(func() (err error) {
			u.byBunch[i], err = u.readBunch(ctx, u.bunches[i])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	specs := slices.Concat(u.byBunch...)
	return specs, overlap.Check(specs), nil
}

func (u *updateSpecs) readBunch(ctx context.Context, staged db.StagedBunch) ([]overlap.Spec, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var specs []overlap.Spec
	for spec, err := range u.store.OverlapSpecs(ctx, u.batchID, staged) {
		if err != nil {
			return nil, err
		}
		total := u.bytes.Add(spec.Bytes())
		if total > maxComparedBytes {
			return nil, errTooMuchToCompare
		}
		specs = append(specs, spec)
	}
	return specs, nil
}
