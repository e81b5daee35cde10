package server

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"example.com/sheaf/db"
)

const schemaCheckInterval = time.Second

// watchSchema stops the server once a later release has made the database too new for it.
func watchSchema(ctx context.Context, database *db.DB, stop context.CancelCauseFunc, log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(schemaCheckInterval):
		}
		// Requests and /readyz report any other failure of the database.
		err := database.CheckSchema(ctx)
		if errors.Is(err, db.ErrSchemaTooNew) {
			log.Error("this server must stop", "error", err)
			stop(err)
			return
		}
	}
}

// schemaError returns the error with which watchSchema has ended ctx, or nil.
func schemaError(ctx context.Context) error {
	if cause := context.Cause(ctx); errors.Is(cause, db.ErrSchemaTooNew) {
		return cause
	}
	return nil
}
