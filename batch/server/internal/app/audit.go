package app

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// CheckResult counts what Check went through.
type CheckResult struct{ Batches, Jobs, Objects, Problems int64 }

// Check recounts every counter and reads every object that a row points at, and calls problem for
// each thing that is wrong. It changes nothing, and servers may be running.
func (a *App) Check(ctx context.Context, problem func(string)) (CheckResult, error) {
	var result CheckResult
	checkObjects := func(whose string, audit db.Audit) error {
		damage, err := a.findDamagedObjects(ctx, audit)
		if err != nil {
			return err
		}
		for _, text := range slices.Concat(audit.Problems, damage) {
			problem(whose + ": " + text)
			result.Problems++
		}
		result.Jobs += audit.Jobs
		result.Objects += int64(len(audit.Objects) + len(audit.Chunks))
		return nil
	}
	err := a.db.Audit(ctx, func(audit db.Audit) error {
		result.Batches++
		return checkObjects(fmt.Sprint("batch ", audit.BatchID), audit)
	})
	if err != nil {
		return result, err
	}
	chunks, err := a.db.ProjectChunks(ctx)
	if err != nil {
		return result, err
	}
	err = checkObjects("a project's files", db.Audit{Chunks: chunks})
	return result, err
}

// findDamagedObjects reads the objects that an audit lists, and describes those that are lost or damaged.
func (a *App) findDamagedObjects(ctx context.Context, audit db.Audit) (problems []string, err error) {
	for _, object := range audit.Objects {
		err := a.store.VerifyBunch(ctx, object)
		if attemptio.IsLost(err) {
			problems = append(problems, fmt.Sprintf("the object %s: %v", a.store.ObjectKey(object.Name), err))
		} else if err != nil {
			return nil, err
		}
	}
	for _, chunk := range audit.Chunks {
		_, err := a.store.ReadChunk(ctx, chunk)
		if batch.CodeOf(err) == batch.CodeDamaged {
			key := a.store.ObjectKey(chunk.Object)
			problems = append(problems, fmt.Sprintf("the object %s: %v", key, errors.Unwrap(err)))
		} else if err != nil {
			return nil, err
		}
	}
	return problems, nil
}

// ClaimStore makes sure that the object store is the database's own, as attemptio.Store.Claim describes.
func (a *App) ClaimStore(ctx context.Context, force bool) error { return a.store.Claim(ctx, force) }
