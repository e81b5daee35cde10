package db

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/pressly/goose/v3"
)

const (
	settingOldestSchema  = "oldest_compatible_schema"
	settingDatabaseID    = "database_id"
	settingDrain         = "drain"
	settingDriverMachine = "driver_machine"
	settingPaused        = "paused"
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
			return fmt.Errorf("the database has schema %d and this program needs %d; run `sheaf admin migrate`", current, latest)
		}
		return nil
	})
	return err
}

func (d *DB) withSchema(ctx context.Context, do func(migrations *goose.Provider, current, latest int64) error) (int64, error) {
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
		if oldest, err := strconv.ParseInt(text, 10, 64); err != nil || oldest > latest {
			return 0, fmt.Errorf("the database has schema %d, which is too new for this program (schema %d); upgrade Sheaf", current, latest)
		}
	}
	return max(current, latest), do(migrations, current, latest)
}

// Setting returns a row of the settings table, or "" if there is none.
func (d *DB) Setting(ctx context.Context, name string) (value string, err error) {
	err = d.read(ctx, func(t *tx) error {
		_, err := t.One("SELECT value FROM settings WHERE name = ?", args{name}, &value)
		return err
	})
	return value, err
}

func (d *DB) addSetting(ctx context.Context, name, value string) error {
	return d.write(ctx, func(t *tx) error {
		return t.Exec("INSERT INTO settings (name, value) VALUES (?, ?)"+t.OnDuplicate("settings", "name"), name, value)
	})
}

// ID is the random name that the database made for itself. Its objects' keys start with it.
func (d *DB) ID(ctx context.Context) (string, error) {
	id, err := d.Setting(ctx, settingDatabaseID)
	if err == nil && id == "" {
		err = fmt.Errorf("the database has no id; run `sheaf admin migrate`")
	}
	return id, err
}

// Paused reports whether background work is held back, on every server, after a restore.
func (d *DB) Paused(ctx context.Context) (bool, error) {
	value, err := d.Setting(ctx, settingPaused)
	return value != "", err
}

// SetPaused holds back or resumes background work.
func (d *DB) SetPaused(ctx context.Context, paused bool) error {
	if paused {
		return d.addSetting(ctx, settingPaused, "1")
	}
	return d.write(ctx, func(t *tx) error { return t.Exec("DELETE FROM settings WHERE name = ?", settingPaused) })
}

// jsonSetting returns the zero value for a setting that is absent. what names it in an error.
func jsonSetting[T any](ctx context.Context, d *DB, name, what string) (value T, err error) {
	text, err := d.Setting(ctx, name)
	if err != nil || text == "" {
		return value, err
	}
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return value, damaged(what, err)
	}
	return value, nil
}
