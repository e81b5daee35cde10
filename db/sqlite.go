package db

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	schema "example.com/sheaf/sql"
)

const sqliteReaders = 24

type sqliteDialect struct {
	path    string
	writers *sql.DB
}

func openSQLite(ctx context.Context, path string) (*DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// Two processes that switch a new file to WAL together would fail with SQLITE_BUSY.
	unlock, err := lockBeside(ctx, path)
	if err != nil {
		return nil, err
	}
	defer unlock()
	// SQLite would make the file readable by all. Closing a file drops the process's locks on it,
	// so one that exists is not opened.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
	}
	open := func(options string, connections int) (*sql.DB, error) {
		location := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: "_pragma=busy_timeout(10000)&" + options}
		pool, err := sql.Open("sqlite", location.String())
		if err != nil {
			return nil, err
		}
		pool.SetMaxOpenConns(connections)
		pool.SetMaxIdleConns(connections)
		if err := pool.PingContext(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("SQLite at %s: %w", path, err), pool.Close())
		}
		return pool, nil
	}
	writers, err := open("_txlock=immediate&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)"+
		"&_pragma=cache_size(-16384)&_pragma=journal_size_limit(67108864)", 1)
	if err != nil {
		return nil, err
	}
	readers, err := open("_pragma=query_only(1)", sqliteReaders)
	if err != nil {
		return nil, errors.Join(err, writers.Close())
	}
	return &DB{dialect: sqliteDialect{path, writers}, readers: readers, writers: writers, renewals: writers}, nil
}

func lockBeside(ctx context.Context, path string) (unlock func(), err error) {
	file := flock.New(path + ".lock")
	if _, err := file.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, fmt.Errorf("SQLite at %s: %w", path, err)
	}
	return func() { _ = file.Close() }, nil
}

func (sqliteDialect) lockClause(lock) string { return "" }

func (sqliteDialect) useIndex(table, name string) string {
	switch {
	case name == primaryKey && table == "batches":
		return " NOT INDEXED" // its key is the row id
	case name == primaryKey:
		name = "sqlite_autoindex_" + table + "_1"
	}
	return " INDEXED BY " + name
}

func (sqliteDialect) onDuplicate(table, _ string, addTo ...string) string {
	if len(addTo) == 0 {
		return " ON CONFLICT DO NOTHING"
	}
	sets := make([]string, len(addTo))
	for i, column := range addTo {
		sets[i] = column + " = " + table + "." + column + " + excluded." + column
	}
	return " ON CONFLICT DO UPDATE SET " + strings.Join(sets, ", ")
}

func (sqliteDialect) deleteSome(table, key, where string, limit int) string {
	return fmt.Sprintf("DELETE FROM %[1]s WHERE (%[2]s) IN (SELECT %[2]s FROM %[1]s WHERE %[3]s ORDER BY %[2]s LIMIT %[4]d)", table, key, where, limit)
}

func (s sqliteDialect) deleteBy(table, index string) string {
	return "DELETE FROM " + table + s.useIndex(table, index)
}

func (sqliteDialect) firstInsertID(reported int64, rows int) int64 { return reported - int64(rows) + 1 }

func (sqliteDialect) classify(err error) failure {
	e, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return otherFailure
	}
	switch code, primary := e.Code(), e.Code()&0xff; {
	case primary == sqlite3.SQLITE_BUSY, primary == sqlite3.SQLITE_LOCKED:
		return contended
	case code == sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY, code == sqlite3.SQLITE_CONSTRAINT_UNIQUE:
		return duplicate
	case primary == sqlite3.SQLITE_CORRUPT, primary == sqlite3.SQLITE_NOTADB:
		return corrupt
	}
	return otherFailure
}

func (s sqliteDialect) migrations(ctx context.Context) (goose.Dialect, fs.FS, *sql.DB, func(), error) {
	files, err := fs.Sub(schema.Migrations, "sqlite")
	if err != nil {
		return "", nil, nil, nil, err
	}
	unlock, err := lockBeside(ctx, s.path)
	return goose.DialectSQLite3, files, s.writers, unlock, err
}
