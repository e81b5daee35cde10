package sqlconn

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const sqliteReaders = 24

type sqliteDialect struct {
	path    string
	writers *sql.DB
}

const (
	sqliteReaderOptions = "_pragma=query_only(1)"
	// Small logs are rows, so secure_delete(fast) clears a deleted row from a page that stays in use. That costs
	// no further write. The pages that become unused go when the file shrinks.
	sqliteWriterOptions = "_txlock=immediate&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)" +
		"&_pragma=cache_size(-16384)&_pragma=journal_size_limit(67108864)&_pragma=secure_delete(fast)"
)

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
	makeRoomToOpen(path)
	// The file is created here because SQLite would make it readable by all. One that exists is not
	// opened, because closing a file drops the process's locks on it.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	writerOptions := sqliteWriterOptions
	if err == nil {
		_ = file.Close()
		// Only an empty file takes this setting without being rebuilt.
		writerOptions += "&_pragma=auto_vacuum(incremental)"
	}
	writers, err := newSQLitePool(ctx, path, writerOptions, 1)
	if err != nil {
		return nil, err
	}
	readers, err := newSQLitePool(ctx, path, sqliteReaderOptions, sqliteReaders)
	if err != nil {
		return nil, errors.Join(err, writers.Close())
	}
	urgent, err := newSQLitePool(ctx, path, sqliteReaderOptions, 1)
	if err != nil {
		return nil, errors.Join(err, readers.Close(), writers.Close())
	}
	d := &DB{Dialect: sqliteDialect{path, writers}, readers: readers, writers: writers, urgent: urgent}
	if err := d.openSideFiles(path); err != nil {
		return nil, errors.Join(fmt.Errorf("SQLite at %s: %w", path, err), d.Close())
	}
	return d, nil
}

func newSQLitePool(ctx context.Context, path, options string, connections int) (*sql.DB, error) {
	location := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: "_pragma=busy_timeout(10000)&" + options}
	connector, err := sqlite.NewConnector(location.String())
	if err != nil {
		return nil, err
	}
	pool := sql.OpenDB(cachingConnector{connector})
	pool.SetMaxOpenConns(connections)
	pool.SetMaxIdleConns(connections)
	if err := pool.PingContext(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("SQLite at %s: %w", path, err), pool.Close())
	}
	return pool, nil
}

// lockBeside takes a lock between processes, on a file beside the database.
func lockBeside(ctx context.Context, path string) (unlock func(), err error) {
	file := flock.New(path + ".lock")
	if _, err := file.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, fmt.Errorf("SQLite at %s: %w", path, err)
	}
	return func() { _ = file.Close() }, nil
}

func (sqliteDialect) LockClause(Lock) string { return "" }

func (sqliteDialect) UseIndex(table, name string) string {
	switch {
	case name == PrimaryKey && table == "batches":
		return " NOT INDEXED" // This table's key is the row id.
	case name == PrimaryKey:
		name = "sqlite_autoindex_" + table + "_1"
	}
	return " INDEXED BY " + name
}

func (sqliteDialect) OnDuplicate(table, _ string, addTo ...string) string {
	if len(addTo) == 0 {
		return " ON CONFLICT DO NOTHING"
	}
	sets := make([]string, len(addTo))
	for i, column := range addTo {
		sets[i] = column + " = " + table + "." + column + " + excluded." + column
	}
	return " ON CONFLICT DO UPDATE SET " + strings.Join(sets, ", ")
}

func (sqliteDialect) DeleteSome(table, key, where string, limit int) string {
	const format = "DELETE FROM %[1]s WHERE (%[2]s) IN (SELECT %[2]s FROM %[1]s WHERE %[3]s ORDER BY %[2]s LIMIT %[4]d)"
	return fmt.Sprintf(format, table, key, where, limit)
}

func (s sqliteDialect) DeleteBy(table, index string) string {
	return "DELETE FROM " + table + s.UseIndex(table, index)
}

func (sqliteDialect) FirstInsertID(reported int64, rows int) int64 { return reported - int64(rows) + 1 }

func (sqliteDialect) Classify(err error) Failure {
	e, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return OtherFailure
	}
	code := e.Code()
	primary := code & 0xff
	switch {
	case primary == sqlite3.SQLITE_BUSY, primary == sqlite3.SQLITE_LOCKED:
		return Contended
	case code == sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY, code == sqlite3.SQLITE_CONSTRAINT_UNIQUE:
		return Duplicate
	case primary == sqlite3.SQLITE_CORRUPT, primary == sqlite3.SQLITE_NOTADB:
		return Corrupt
	}
	return OtherFailure
}

func (s sqliteDialect) lockMigrations(ctx context.Context) (*goose.Provider, func(), error) {
	migrations, err := migrationsIn("sqlite", goose.DialectSQLite3, s.writers)
	if err != nil {
		return nil, nil, err
	}
	unlock, err := lockBeside(ctx, s.path)
	return migrations, unlock, err
}
