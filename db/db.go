// Package db holds every SQL statement and transaction, for MySQL and SQLite. The lock order and
// the meaning of the tables are written in sql/mysql/00001_schema.sql.
//
// Files are named for their tables, or for the work that spans several. A submission starts at CreateBatch
// or AddBunch, in the files submit_*.go, and the driver's work starts at InRound, in round.go. Connections,
// dialects and retries are in internal/sqlconn.
//
// Every error that it returns has a *batch.Error in its chain: the caller's fault, damaged data, or else
// CodeUnavailable.
package db

import (
	"context"
	"database/sql"
	"sync/atomic"
	"time"

	"example.com/sheaf/db/internal/sqlconn"
)

// DB is a connection pool to one database. It is safe for concurrent use.
type DB struct {
	// Now is the clock. Tests may replace it before first use.
	Now func() time.Time
	// MaxUnindexedJobs is how many jobs a look-up of names reads from their rows, before it indexes them.
	// Tests may lower it before first use.
	MaxUnindexedJobs int64
	// JobsPerRerunStep is how many jobs one transaction of a rerun changes. Tests may lower it before first use.
	JobsPerRerunStep int64
	// ChildrenPerStep is how many children one transaction tells of a parent's end. Tests may lower it before first use.
	ChildrenPerStep int64

	conn *sqlconn.DB

	// schemaTooNew is set for good once ErrSchemaTooNew has been returned.
	schemaTooNew atomic.Bool

	shapes shapeCache
	// lastAncestry is the last question to which isAncestor said yes.
	lastAncestry atomic.Pointer[ancestry]

	signals signals
	pollers pollers

	creations    combiner[*creation, Receipt]
	tokenLookups combiner[[]byte, *Caller]
	keyLookups   combiner[*Key, *storedKey]
}

// Open connects to "mysql://user:pass@host:3306/name" or "sqlite://PATH". It does not migrate.
func Open(ctx context.Context, url string) (*DB, error) {
	conn, err := sqlconn.Open(ctx, url)
	if err != nil {
		return nil, err
	}
	d := &DB{Now: time.Now, conn: conn, signals: newSignals(), MaxUnindexedJobs: defaultMaxUnindexedJobs}
	d.JobsPerRerunStep = defaultJobsPerRerunStep
	d.ChildrenPerStep = defaultChildrenPerStep
	d.pollers = newPollers(d)
	d.creations.run = d.createTogether
	d.tokenLookups.run = combinedRead(d, (*tx).tokenHolders)
	d.keyLookups.run = combinedRead(d, (*tx).readKeys)
	return d, nil
}

// Close closes the connections.
func (d *DB) Close() error { return d.conn.Close() }

// ClientKeyFile returns the private key that a database's URL names, or "" if it names none.
func ClientKeyFile(url string) string { return sqlconn.ClientKeyFile(url) }

// Ping checks that the database answers a query, and is not read-only.
func (d *DB) Ping(ctx context.Context) error {
	if err := d.conn.Ping(ctx); err != nil {
		return err
	}
	_, err := d.Setting(ctx, settingOldestSchema)
	return err
}

// Networked reports whether one server can be cut off from the database while another is not.
func (d *DB) Networked() bool { return d.conn.Networked() }

// Stats describes the connections that writes go through.
func (d *DB) Stats() sql.DBStats { return d.conn.Writers().Stats() }

func (d *DB) now() int64 { return d.Now().UnixMilli() }

func timeOf(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

func optionalTime(millis *int64) *time.Time {
	if millis == nil {
		return nil
	}
	return new(timeOf(*millis))
}

// damaged is the error for stored data that cannot be right. cause may be nil.
func damaged(what string, cause error) error { return sqlconn.Damaged(what, cause) }
