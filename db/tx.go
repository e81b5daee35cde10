package db

import (
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"time"

	"example.com/sheaf/batch"
)

// tx runs statements for one call: inside a transaction, or for read, one by one on the pool.
type tx struct {
	dialect
	db *DB
	// byDriver is true in the driver's own transactions, of which it needs no wakeup.
	byDriver bool
	// pendingSignals is who should hear of the transaction once it has committed.
	pendingSignals pendingSignals
	// held is nil unless the connection takes several statements at once.
	held *pipeline
	ctx  context.Context
	conn interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	}
}

type args = []any

const maxTries = 8

// write runs do in a transaction and commits it. It is the one place that retries: after a
// deadlock, and after a duplicate key, which means that a concurrent twin got there first and
// will be seen by the next try. do must therefore start from scratch each time it is called.
func (d *DB) write(ctx context.Context, do func(*tx) error) error {
	for try := 1; ; try++ {
		err := d.transact(ctx, d.writers, nil, do)
		if !d.worthRetrying(err) || try == maxTries {
			return d.translate(err)
		}
		if err := sleep(ctx, rand.N(time.Millisecond<<try)); err != nil {
			return d.translate(err)
		}
	}
}

func (d *DB) worthRetrying(err error) bool {
	kind := d.dialect.classify(err)
	return kind == contended || kind == duplicate
}

// read runs do with no transaction: each statement sees the latest committed data.
func (d *DB) read(ctx context.Context, do func(*tx) error) error {
	return d.translate(do(&tx{dialect: d.dialect, db: d, ctx: ctx, conn: d.readers}))
}

// snapshot runs do against one unchanging view of the data.
func (d *DB) snapshot(ctx context.Context, do func(*tx) error) error {
	return d.translate(d.transact(ctx, d.readers, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}, do))
}

func (d *DB) transact(ctx context.Context, pool *sql.DB, options *sql.TxOptions, do func(*tx) error) error {
	conn, err := pool.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Rollback() }()
	t := &tx{dialect: d.dialect, db: d, ctx: ctx, conn: conn}
	if pool == d.rounds || pool == d.smallCreations {
		t.held = new(pipeline)
	}
	if err := do(t); err != nil {
		return err
	}
	if err := t.sendHeld(); err != nil {
		return err
	}
	defer d.signals.send(&t.pendingSignals) // even after an error, since the commit may have happened
	return conn.Commit()
}

// translate makes sure that a driver's error is never mistaken for the caller's fault.
func (d *DB) translate(err error) error {
	if _, ours := errors.AsType[*batch.Error](err); ours || err == nil {
		return err
	}
	if d.dialect.classify(err) == corrupt {
		return damaged("a table", err)
	}
	return batch.Errorf(batch.CodeUnavailable, "the database is unavailable; send the request again, with the same Idempotency-Key or ids").Because(err)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func (t *tx) send(query string, values args) (sql.Result, error) {
	query, values = t.held.before(query, values)
	return t.conn.ExecContext(t.ctx, query, values...)
}

func (t *tx) exec(query string, values ...any) (err error) {
	if !t.held.hold(query, values) {
		_, err = t.send(query, values)
	}
	return err
}

// count runs a statement and returns the number of rows that it matched.
func (t *tx) count(query string, values ...any) (int64, error) {
	result, err := t.send(query, values)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// insert adds one row and returns its generated id.
func (t *tx) insert(query string, values ...any) (int64, error) {
	result, err := t.send(query, values)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

// errStop ends each early without an error.
var errStop = errors.New("stop")

// each scans every row into the same destinations and calls visit, which must run no statement.
func (t *tx) each(query string, values args, into args, visit func() error) error {
	query, values = t.held.before(query, values)
	rows, err := t.conn.QueryContext(t.ctx, query, values...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		if err := visit(); errors.Is(err, errStop) {
			return rows.Close()
		} else if err != nil {
			return err
		}
	}
	return rows.Err()
}

// one scans the first row, if there is one.
func (t *tx) one(query string, values args, into ...any) (found bool, err error) {
	err = t.each(query, values, into, func() error { found = true; return errStop })
	return found, err
}

// collect returns all rows, each scanned into the fields that columns picks from a T.
func collect[T any](t *tx, query string, values args, columns func(*T) args) ([]T, error) {
	var row T
	all := []T{}
	err := t.each(query, values, columns(&row), func() error { all = append(all, row); return nil })
	return all, err
}

// column returns a query's only column.
func column[T any](t *tx, query string, values ...any) ([]T, error) {
	return collect(t, query, values, func(v *T) args { return args{v} })
}
