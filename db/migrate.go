package db

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"

	"github.com/pressly/goose/v3"
)

// Migrate brings the schema up to date and returns its version. Any number of servers may call it at once.
func (d *DB) Migrate(ctx context.Context) (int64, error) {
	return d.withSchema(ctx, func(migrations *goose.Provider, _, _ int64) error {
		if _, err := migrations.Up(ctx); err != nil {
			return fmt.Errorf("migrating the database: %w", err)
		}
		return d.addSetting(ctx, settingDatabaseID, strings.ToLower(rand.Text()[:16]))
	})
}

// RequireSchema returns an error unless this program can work with the schema as it is.
func (d *DB) RequireSchema(ctx context.Context) error {
	if err := d.Ping(ctx); err != nil {
		return fmt.Errorf("this is not a Sheaf database, or it cannot be read: %w", err)
	}
	_, err := d.withSchema(ctx, func(_ *goose.Provider, current, latest int64) error {
		if current < latest {
			return fmt.Errorf(
				"the database has schema %d and this program needs %d; run `sheaf admin migrate`", current, latest)
		}
		return nil
	})
	return err
}

// withSchema calls do under the migration lock, unless the schema is too new for this program. It returns
// the version that the schema has once it is migrated.
func (d *DB) withSchema(
	ctx context.Context, do func(migrations *goose.Provider, current, latest int64) error,
) (int64, error) {
	migrations, unlock, err := d.conn.LockMigrations(ctx)
	if err != nil {
		return 0, err
	}
	defer unlock()
	current, latest, err := migrations.GetVersions(ctx)
	if err != nil {
		return 0, fmt.Errorf("reading the schema's version: %w", err)
	}
	if current > latest {
		text, err := d.Setting(ctx, settingOldestSchema)
		if err != nil {
			return 0, err
		}
		oldest, err := strconv.ParseInt(text, 10, 64)
		if err != nil || oldest > latest {
			return 0, fmt.Errorf(
				"the database has schema %d, which is too new for this program (schema %d); upgrade Sheaf", current, latest)
		}
	}
	return max(current, latest), do(migrations, current, latest)
}
