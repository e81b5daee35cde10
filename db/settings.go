package db

import (
	"context"
	"encoding/json"
	"errors"
)

// These are the names of rows in the table settings.
const (
	settingOldestSchema  = "oldest_compatible_schema"
	settingDatabaseID    = "database_id"
	settingStoreID       = "store_id"
	settingDrain         = "drain"
	settingDriverMachine = "driver_machine"
	// The row "paused" is always there, and holds back the servers from before schema 6.
	settingPaused = "background_paused"
)

// Setting returns a row of the settings table, or "" if there is none.
func (d *DB) Setting(ctx context.Context, name string) (value string, err error) {
	err = d.read(ctx, func(t *tx) error {
		_, err := t.One("SELECT value FROM settings WHERE name = ?", args{name}, &value)
		return err
	})
	return value, err
}

// addSetting leaves a setting that exists as it is.
func (d *DB) addSetting(ctx context.Context, name, value string) error {
	return d.write(ctx, func(t *tx) error {
		return t.Exec("INSERT INTO settings (name, value) VALUES (?, ?)"+t.OnDuplicate("settings", "name"), name, value)
	})
}

// ID is the random name that the database made for itself. Its objects' keys start with it.
func (d *DB) ID(ctx context.Context) (string, error) {
	id, err := d.Setting(ctx, settingDatabaseID)
	if err != nil {
		return "", err
	}
	if id == "" {
		return "", errors.New("the database has no id; run `sheaf admin migrate`")
	}
	return id, nil
}

// StoreID names the mark that the database's object store holds. It is "" until a server has marked a store.
func (d *DB) StoreID(ctx context.Context) (string, error) { return d.Setting(ctx, settingStoreID) }

// ProposeStoreID records an id unless there is one, and returns the one that is recorded.
func (d *DB) ProposeStoreID(ctx context.Context, id string) (string, error) {
	if err := d.addSetting(ctx, settingStoreID, id); err != nil {
		return "", err
	}
	return d.StoreID(ctx)
}

// Paused reports whether background work is held back, on every server, after a restore. It also checks the
// schema, so that a server which wakes from a long freeze deletes nothing that it does not understand.
func (d *DB) Paused(ctx context.Context) (bool, error) {
	values := map[string]string{}
	err := d.read(ctx, func(t *tx) error {
		var name, value string
		const query = "SELECT name, value FROM settings WHERE name IN (?, ?)"
		return t.Each(query, args{settingPaused, settingOldestSchema}, args{&name, &value}, func() error {
			values[name] = value
			return nil
		})
	})
	if err != nil {
		return false, err
	}
	return values[settingPaused] != "", d.noteOldestSchema(values[settingOldestSchema])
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
