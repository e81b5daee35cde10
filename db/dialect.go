package db

import (
	"context"
	"database/sql"
	"io/fs"

	"github.com/pressly/goose/v3"
)

// dialect is all that differs between MySQL and SQLite.
type dialect interface {
	// lockClause ends a SELECT that takes row locks.
	lockClause(lock) string
	// useIndex follows a table's name. Stale statistics must not turn a seek into a scan.
	useIndex(table, name string) string
	// onDuplicate ends an INSERT. A row that exists has the new values of the columns added to it;
	// with no columns it is left alone. key is any column of the primary key.
	onDuplicate(table, key string, addTo ...string) string
	// deleteSome deletes up to limit of the rows that match where. key lists the primary key.
	deleteSome(table, key, where string, limit int) string
	// deleteBy starts a DELETE that finds its rows by an index, as useIndex does. A WHERE follows.
	deleteBy(table, index string) string
	// firstInsertID is the first of the consecutive ids that an INSERT of some rows generated.
	firstInsertID(reported int64, rows int) int64
	classify(error) failure
	// migrations returns what goose needs, holding a lock against other servers until done is called.
	migrations(ctx context.Context) (name goose.Dialect, files fs.FS, pool *sql.DB, done func(), err error)
}

type lock int

const (
	unlocked lock = iota
	shared
	exclusive
)

// failure is the kind of a driver's error.
type failure int

const (
	otherFailure failure = iota
	// contended means that a deadlock or a lock timeout ended the statement, and a new try may pass.
	contended
	duplicate
	corrupt
)
