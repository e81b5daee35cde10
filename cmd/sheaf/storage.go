package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/pflag"

	"example.com/sheaf/db"
	"example.com/sheaf/specstore"
)

// storageFlags say where the data is. serve and the admin commands share them.
type storageFlags struct{ dataDir, db, store string }

func (f *storageFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.dataDir, "data-dir", "", "folder for the admin token, and for the database and specs unless --db and --store are set (default: $XDG_DATA_HOME/sheaf or ~/.local/share/sheaf)")
	flags.StringVar(&f.db, "db", "", "mysql://USER:PASSWORD@HOST:3306/NAME (default: SQLite in the data folder)")
	flags.StringVar(&f.store, "store", "", "gs://BUCKET/PREFIX or a folder (default: a folder in the data folder)")
}

// resolve fills in the defaults.
func (f *storageFlags) resolve() (err error) {
	if f.dataDir == "" {
		if f.dataDir, err = userDataDir(); err != nil {
			return fmt.Errorf("%w; set --data-dir", err)
		}
	}
	if f.dataDir, err = filepath.Abs(f.dataDir); err != nil {
		return err
	}
	f.db = cmp.Or(f.db, "sqlite://"+filepath.Join(f.dataDir, "sheaf.db"))
	f.store = cmp.Or(f.store, filepath.Join(f.dataDir, "store"))
	return nil
}

func userDataDir() (string, error) {
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "sheaf"), nil
	}
	// macOS goes with Linux, so that one path in the docs and in scripts fits both.
	if runtime.GOOS == "windows" {
		dir, err := os.UserConfigDir()
		return filepath.Join(dir, "sheaf"), err
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "share", "sheaf"), err
}

// openDatabase opens the database. With migrate it creates what is missing; without, it creates
// nothing, so that a mistyped path is an error and not an empty database.
func (f *storageFlags) openDatabase(ctx context.Context, migrate bool) (*db.DB, error) {
	if err := f.resolve(); err != nil {
		return nil, err
	}
	if path, ok := strings.CutPrefix(f.db, "sqlite://"); ok && migrate {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return nil, err
		}
	} else if _, err := os.Stat(path); ok && err != nil {
		return nil, fmt.Errorf("no database: %w; check --data-dir and --db", err)
	}
	database, err := db.Open(ctx, f.db)
	if err != nil {
		return nil, err
	}
	if migrate {
		_, err = database.Migrate(ctx)
	} else {
		err = database.RequireSchema(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, database.Close())
	}
	return database, nil
}

type storage struct {
	db    *db.DB
	store specstore.Store
}

func (f *storageFlags) open(ctx context.Context, migrate bool) (s storage, err error) {
	if s.db, err = f.openDatabase(ctx, migrate); err != nil {
		return s, err
	}
	if s.store, err = specstore.Open(ctx, f.store); err != nil {
		return s, errors.Join(fmt.Errorf("the store %s: %w", f.store, err), s.db.Close())
	}
	return s, nil
}

func (s storage) close() { _, _ = s.store.Close(), s.db.Close() }
