package db

import (
	"context"

	"example.com/sheaf/db/internal/sqlconn"
)

// tx runs the statements of one call: inside a transaction or, for read, one by one.
type tx struct {
	*sqlconn.Conn
	db *DB
	// byDriver is true in the driver's own transactions, of which it needs no wakeup.
	byDriver bool
	// pendingSignals is who should hear of the transaction once it has committed.
	pendingSignals pendingSignals
}

// args is the values of a statement, or the destinations of a row.
type args = []any

// These are short names for what nearly every query needs.
const (
	unlocked   = sqlconn.Unlocked
	shared     = sqlconn.Shared
	exclusive  = sqlconn.Exclusive
	primaryKey = sqlconn.PrimaryKey
)

// errStop ends Each early, without an error.
var errStop = sqlconn.ErrStop

// write runs do in a transaction and commits it. After a deadlock or a duplicate key it calls do again,
// so do must start from scratch each time. It also does so after waiting for a rerun that do has found in its way.
func (d *DB) write(ctx context.Context, do func(*tx) error) error {
	err := d.conn.Write(ctx, d.withTx(do))
	if d.awaitRerun(ctx, err) {
		return d.conn.Write(ctx, d.withTx(do))
	}
	return err
}

// read runs do with no transaction, so each statement sees the latest committed data.
func (d *DB) read(ctx context.Context, do func(*tx) error) error {
	return d.conn.Read(ctx, d.withTx(do))
}

// snapshot runs do against one unchanging view of the data.
func (d *DB) snapshot(ctx context.Context, do func(*tx) error) error {
	return d.conn.Snapshot(ctx, d.withTx(do))
}

// withTx adapts do to package sqlconn. Each try gets a new tx.
func (d *DB) withTx(do func(*tx) error) func(*sqlconn.Conn) error {
	return func(conn *sqlconn.Conn) error {
		if d.schemaTooNew.Load() {
			return ErrSchemaTooNew
		}
		t := &tx{Conn: conn, db: d}
		conn.AfterCommit = func() {
			d.signals.send(&t.pendingSignals)
			d.pollers.pollSoon(&t.pendingSignals)
		}
		return do(t)
	}
}

// valueOf runs do by way of run, such as DB.write or DB.read, and returns the value of its last try.
func valueOf[T any](
	ctx context.Context, run func(context.Context, func(*tx) error) error, do func(*tx) (T, error),
) (T, error) {
	var value, none T
	err := run(ctx, func(t *tx) (err error) {
		value, err = do(t)
		return err
	})
	if err != nil {
		return none, err
	}
	return value, nil
}

// isDuplicate reports whether a statement failed because a row with the same unique key exists.
func (t *tx) isDuplicate(err error) bool { return t.Classify(err) == sqlconn.Duplicate }

// collect returns all rows, each scanned into the fields that columns picks from a T.
func collect[T any](t *tx, query string, values args, columns func(*T) args) ([]T, error) {
	var row T
	all := []T{}
	err := t.Each(query, values, columns(&row), func() error {
		all = append(all, row)
		return nil
	})
	return all, err
}

// column returns a query's only column.
func column[T any](t *tx, query string, values ...any) ([]T, error) {
	return collect(t, query, values, func(v *T) args { return args{v} })
}
