package app

import (
	"context"
	"errors"
	"fmt"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
	"example.com/sheaf/specstore"
)

// CheckResult counts what Check went through.
type CheckResult struct{ Batches, Jobs, Objects, Problems int64 }

// Check recounts every counter and reads every object that a row points at, and calls problem for
// each thing that is wrong. It changes nothing, and servers may be running.
func (s *App) Check(ctx context.Context, problem func(string)) (result CheckResult, err error) {
	readAll := func(whose string, audit db.Audit) error {
		for _, object := range audit.Objects {
			if err := s.verify(ctx, object); isLost(err) {
				audit.Problems = append(audit.Problems, fmt.Sprintf("the object %s: %v", s.objectKey(object.Name), err))
			} else if err != nil {
				return err
			}
		}
		for _, part := range audit.Chunks {
			if _, err := s.readPart(ctx, part); batch.CodeOf(err) == batch.CodeDamaged {
				audit.Problems = append(audit.Problems, fmt.Sprintf("the object %s: %v", s.objectKey(part.Object), errors.Unwrap(err)))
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

func (s *App) verify(ctx context.Context, object db.StoredObject) error {
	reader, err := s.openBunch(ctx, 0, object.Name, batch.IDRange{First: 1, Last: object.Jobs})
	if err != nil {
		return err
	}
	return reader.Verify(ctx)
}

// ErrWrongStore means that the database's objects were written to some other store.
var ErrWrongStore = errors.New("the database has jobs, but this store holds none of its objects")

// ClaimStore makes sure that the store is the one that the database's objects went to, so that a
// mistyped --store does not scatter them. It marks a new store, and with force any store.
func (s *App) ClaimStore(ctx context.Context, force bool) error {
	// In this order, a server that starts at the same time cannot slip its first job in between.
	used, err := s.db.HasObjects(ctx)
	if err != nil {
		return err
	}
	key := s.databaseID + "/marker"
	marked := func() error {
		_, err := s.store.ReadRange(ctx, key, 0, 1)
		return err
	}
	if err := marked(); !errors.Is(err, specstore.ErrNotFound) {
		return err
	}
	if used && !force {
		return ErrWrongStore
	}
	if err := s.store.Put(ctx, key, []byte("This folder holds the objects of one Sheaf database.\n")); err != nil && marked() != nil {
		return err
	}
	return nil
}
