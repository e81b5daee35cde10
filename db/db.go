// Package db holds every SQL statement and transaction, for MySQL and SQLite. The lock order and
// the meaning of the tables are written in sql/mysql/00001_schema.sql.
//
// Every error that it returns is a *batch.Error: the caller's fault, damaged data, or else
// CodeUnavailable.
package db

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"example.com/sheaf/batch"
)

// DB is a connection pool to one database. It is safe for concurrent use.
type DB struct {
	// Now is the clock. Tests may replace it before first use.
	Now func() time.Time

	dialect dialect
	// SQLite has a pool of one for writing. For MySQL the two are the same.
	readers, writers *sql.DB
	// renewals is a connection that a flood of requests cannot keep from the lease. For SQLite it is writers.
	renewals *sql.DB
	// rounds, the driver's own connection, and smallCreations alone take several statements at once. For SQLite they are nil.
	rounds, smallCreations *sql.DB

	shapes shapeCache
	// lastAncestry is the last question to which isAncestor said yes.
	lastAncestry atomic.Pointer[ancestry]
	// mostUnindexed is defaultMostUnindexed, except in tests.
	mostUnindexed int64

	signals signals

	creations    combiner[*creation]
	tokenLookups combiner[*tokenLookup]
	keyLookups   combiner[*keyLookup]
}

// Open connects to "mysql://user:pass@host:3306/name" or "sqlite://PATH". It does not migrate.
func Open(ctx context.Context, url string) (*DB, error) {
	var d *DB
	var err error
	if path, ok := strings.CutPrefix(url, "sqlite://"); ok {
		d, err = openSQLite(ctx, path)
	} else if strings.HasPrefix(url, "mysql://") {
		d, err = openMySQL(ctx, url)
	} else {
		// The URL is not repeated, since it may hold a password.
		err = errors.New("the database URL must be mysql://USER:PASSWORD@HOST:PORT/NAME or sqlite://PATH")
	}
	if err != nil {
		return nil, err
	}
	d.Now, d.signals = time.Now, newSignals()
	d.mostUnindexed = defaultMostUnindexed
	d.creations.linger = 3 * time.Millisecond
	return d, nil
}

// Close closes the connections.
func (d *DB) Close() error {
	err := errors.Join(d.readers.Close(), d.writers.Close(), d.renewals.Close())
	if d.rounds != nil {
		err = errors.Join(err, d.rounds.Close(), d.smallCreations.Close())
	}
	return err
}

// Ping checks that the database answers a query.
func (d *DB) Ping(ctx context.Context) error {
	_, err := d.Setting(ctx, settingOldestSchema)
	return err
}

// Networked reports whether one server can be cut off from the database while another is not.
func (d *DB) Networked() bool { return d.readers == d.writers }

// Stats describes the connections that writes go through.
func (d *DB) Stats() sql.DBStats { return d.writers.Stats() }

func (d *DB) now() int64 { return d.Now().UnixMilli() }

func timeOf(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

func optionalTime(millis *int64) *time.Time {
	if millis == nil {
		return nil
	}
	return new(timeOf(*millis))
}

func damaged(what string, cause error) error {
	return batch.Errorf(batch.CodeDamaged, "%s is damaged in the database; an administrator should run `sheaf admin check`", what).Because(cause)
}
