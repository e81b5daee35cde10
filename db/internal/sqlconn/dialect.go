package sqlconn

import (
	"context"
	"database/sql"
	"io/fs"

	"github.com/pressly/goose/v3"

	schema "example.com/sheaf/sql"
)

// Dialect is all that differs between MySQL and SQLite.
type Dialect interface {
	// LockClause ends a SELECT that takes row locks.
	LockClause(Lock) string
	// UseIndex follows a table's name, so that stale statistics cannot turn a seek into a scan.
	UseIndex(table, name string) string
	// OnDuplicate ends an INSERT. A row that exists has the new values of the columns addTo added to it,
	// and with no such columns it is left alone. key is any column of the primary key.
	OnDuplicate(table, key string, addTo ...string) string
	// DeleteSome deletes up to limit of the rows that match where. key lists the primary key.
	DeleteSome(table, key, where string, limit int) string
	// DeleteBy starts a DELETE that finds its rows by an index, as UseIndex does. A WHERE must follow.
	DeleteBy(table, index string) string
	// FirstInsertID is the first of the consecutive ids that an INSERT of some rows generated.
	FirstInsertID(reported int64, rows int) int64
	// Classify says what kind of failure a driver's error is.
	Classify(error) Failure

	lockMigrations(ctx context.Context) (migrations *goose.Provider, unlock func(), err error)
}

// PrimaryKey is the name, for UseIndex and DeleteBy, of any table's primary key.
const PrimaryKey = "PRIMARY"

// Lock is the lock that a SELECT takes on its rows.
type Lock int

// The locks.
const (
	Unlocked Lock = iota
	Shared
	Exclusive
)

// Failure is the kind of a driver's error.
type Failure int

const (
	// OtherFailure is also the kind of nil.
	OtherFailure Failure = iota
	// Contended means that a deadlock or a lock timeout ended the statement, so a new try may pass.
	Contended
	// Duplicate means that a row with the same unique key exists.
	Duplicate
	// Corrupt means that the database's own files are damaged.
	Corrupt
)

// migrationsIn returns the migrations in a folder of package sql.
func migrationsIn(folder string, dialect goose.Dialect, pool *sql.DB) (*goose.Provider, error) {
	files, err := fs.Sub(schema.Migrations, folder)
	if err != nil {
		return nil, err
	}
	return goose.NewProvider(dialect, pool, files,
		goose.WithTableName("schema_versions"), goose.WithDisableGlobalRegistry(true))
}
