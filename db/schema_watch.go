package db

import (
	"context"
	"strconv"

	"example.com/sheaf/batch"
	schema "example.com/sheaf/sql"
)

// ErrSchemaTooNew means that a later release has migrated the database while this program had it open.
// Once a DB has returned it, that DB runs no more statements, since any of them could misread the data.
var ErrSchemaTooNew = batch.Errorf(batch.CodeUnavailable,
	"the database has been migrated, and is now too new for this program (schema %d); upgrade Sheaf", schema.Latest())

// CheckSchema returns ErrSchemaTooNew if this program can no longer work with the database.
func (d *DB) CheckSchema(ctx context.Context) error {
	oldest, err := d.Setting(ctx, settingOldestSchema)
	if err != nil {
		return err
	}
	return d.noteOldestSchema(oldest)
}

// noteOldestSchema takes the value of settingOldestSchema.
func (d *DB) noteOldestSchema(text string) error {
	oldest, _ := strconv.ParseInt(text, 10, 64) // A value that is missing or damaged is no sign of a migration.
	if oldest <= schema.Latest() {
		return nil
	}
	d.schemaTooNew.Store(true)
	return ErrSchemaTooNew
}
