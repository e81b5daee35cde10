package sqlconn

import (
	"context"
	"database/sql"
	"errors"
)

// Conn runs the statements of one call: inside a transaction or, for DB.Read, one by one on the pool.
type Conn struct {
	Dialect
	// AfterCommit, if set, is called once the commit has been tried. That includes a commit that failed,
	// since it may have taken effect.
	AfterCommit func()

	ctx    context.Context
	runner runner
	// buffer is nil unless the transaction is pipelined.
	buffer *pipeline
}

// runner is a *sql.DB or a *sql.Tx.
type runner interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

// Exec runs a statement. In a pipelined transaction it may only buffer it, and its error then comes
// from a later call.
func (c *Conn) Exec(query string, values ...any) error {
	if c.buffer.add(query, values) {
		return nil
	}
	_, err := c.send(query, values)
	return err
}

// Flush sends the statements that are buffered, if any.
func (c *Conn) Flush() error {
	if c.buffer.empty() {
		return nil
	}
	_, err := c.send("", nil)
	return err
}

func (c *Conn) send(query string, values []any) (sql.Result, error) {
	query, values = c.buffer.drainBefore(query, values)
	return c.runner.ExecContext(c.ctx, query, values...)
}

// ExecCount runs a statement and returns the number of rows that it matched.
func (c *Conn) ExecCount(query string, values ...any) (int64, error) {
	result, err := c.send(query, values)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// Insert runs an INSERT and returns the id that it generated. For several rows, see FirstInsertID.
func (c *Conn) Insert(query string, values ...any) (int64, error) {
	result, err := c.send(query, values)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

// ErrStop ends Each early, without an error.
var ErrStop = errors.New("stop")

// Each scans every row into the same destinations and calls onRow, which must run no statement.
func (c *Conn) Each(query string, values, into []any, onRow func() error) error {
	query, values = c.buffer.drainBefore(query, values)
	rows, err := c.runner.QueryContext(c.ctx, query, values...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		err := onRow()
		if errors.Is(err, ErrStop) {
			return rows.Close()
		}
		if err != nil {
			return err
		}
	}
	return rows.Err()
}

// One scans the first row, if there is one.
func (c *Conn) One(query string, values []any, into ...any) (found bool, err error) {
	err = c.Each(query, values, into, func() error {
		found = true
		return ErrStop
	})
	return found, err
}
