package app

import (
	"context"

	"example.com/sheaf/batch"
)

// CheckDatabase fails if the database does not answer.
func (s *App) CheckDatabase(ctx context.Context) error {
	err := s.db.Ping(ctx)
	if err != nil {
		return batch.Errorf(batch.CodeUnavailable, "the database does not answer").Because(err)
	}
	return nil
}

// CheckStore fails if the object store does not answer or cannot be written.
func (s *App) CheckStore(ctx context.Context) error { return s.store.CheckReady(ctx) }
