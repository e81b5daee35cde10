package sqlconn

import (
	"context"
	"database/sql/driver"
	"errors"
)

const (
	// maxCachedStatements bounds a connection's cache, which is emptied when it is full. The statements that are
	// worth keeping are back in it after one transaction.
	maxCachedStatements = 256
	// maxCachedStatementBytes leaves out the long lists of values, which take much memory and seldom come again.
	maxCachedStatementBytes = 1 << 10
)

// sqliteConn is what database/sql uses of the SQLite driver's connections.
type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

// sqliteStatement is the same for its prepared statements.
type sqliteStatement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// cachingConnector makes SQLite connections that keep their statements prepared. Parsing and planning a small
// statement costs SQLite more than running it, and its driver does both at every call.
type cachingConnector struct{ driver.Connector }

func (c cachingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &cachingConn{sqliteConn: conn.(sqliteConn), statements: map[string]sqliteStatement{}}, nil
}

// cachingConn needs no lock, since database/sql makes one call at a time to a connection and its rows.
type cachingConn struct {
	sqliteConn
	// statements is by text, so a statement gains only if its values are bound.
	statements map[string]sqliteStatement
	// reading is true while the rows of a cached statement are open. The cache is not used meanwhile, since that
	// could restart or close the statement.
	reading bool
}

func (c *cachingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if !c.mayCache(query) {
		return c.sqliteConn.ExecContext(ctx, query, args)
	}
	statement, err := c.prepared(ctx, query)
	if err != nil {
		return nil, err
	}
	return statement.ExecContext(ctx, args)
}

func (c *cachingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if !c.mayCache(query) {
		return c.sqliteConn.QueryContext(ctx, query, args)
	}
	statement, err := c.prepared(ctx, query)
	if err != nil {
		return nil, err
	}
	rows, err := statement.QueryContext(ctx, args)
	if err != nil {
		return nil, err
	}
	c.reading = true
	return cachedRows{Rows: rows, conn: c}, nil
}

func (c *cachingConn) mayCache(query string) bool {
	return len(query) <= maxCachedStatementBytes && !c.reading
}

func (c *cachingConn) prepared(ctx context.Context, query string) (sqliteStatement, error) {
	if statement, ok := c.statements[query]; ok {
		return statement, nil
	}
	if len(c.statements) == maxCachedStatements {
		if err := c.closeStatements(); err != nil {
			return nil, err
		}
	}
	statement, err := c.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	c.statements[query] = statement.(sqliteStatement)
	return c.statements[query], nil
}

func (c *cachingConn) closeStatements() (err error) {
	for _, statement := range c.statements {
		err = errors.Join(err, statement.Close())
	}
	clear(c.statements)
	return err
}

func (c *cachingConn) Close() error {
	return errors.Join(c.closeStatements(), c.sqliteConn.Close())
}

// cachedRows are the rows of a cached statement.
type cachedRows struct {
	driver.Rows
	conn *cachingConn
}

func (r cachedRows) Close() error {
	r.conn.reading = false
	return r.Rows.Close()
}
