package app

import (
	"context"
	"errors"
	"fmt"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// CheckResult counts what Check went through.
type CheckResult struct{ Batches, Jobs, Objects, Problems int64 }

// Check recounts every counter and reads every object that a row points at, and calls problem for
// each thing that is wrong. It changes nothing, and servers may be running.
func (s *App) Check(ctx context.Context, problem func(string)) (result CheckResult, err error) {
	readAll := func(whose string, audit db.Audit) error {
		for _, object := range audit.Objects {
			if err := s.store.VerifyBunch(ctx, object); attemptio.IsLost(err) {
				audit.Problems = append(audit.Problems, fmt.Sprintf("the object %s: %v", s.store.ObjectKey(object.Name), err))
			} else if err != nil {
				return err
			}
		}
		for _, part := range audit.Chunks {
			if _, err := s.store.ReadChunk(ctx, part); batch.CodeOf(err) == batch.CodeDamaged {
				audit.Problems = append(audit.Problems, fmt.Sprintf("the object %s: %v", s.store.ObjectKey(part.Object), errors.Unwrap(err)))
			} else if err != nil {
				return err
			}
		}
		for _, text := range audit.Problems {
			problem(whose + ": " + text)
		}
		result.Jobs += audit.Jobs
		result.Objects += int64(len(audit.Objects) + len(audit.Chunks))
		result.Problems += int64(len(audit.Problems))
		return nil
	}
	err = s.db.Audit(ctx, func(audit db.Audit) error {
		result.Batches++
		return readAll(fmt.Sprint("batch ", audit.BatchID), audit)
	})
	if err != nil {
		return result, err
	}
	parts, err := s.db.ProjectChunks(ctx)
	if err == nil {
		err = readAll("a project's files", db.Audit{Chunks: parts})
	}
	return result, err
}

// ClaimStore makes sure that the object store is the database's own, as attemptio.Store.Claim describes.
func (s *App) ClaimStore(ctx context.Context, force bool) error { return s.store.Claim(ctx, force) }
