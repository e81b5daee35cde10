package db

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/pressly/goose/v3"

	schema "example.com/sheaf/sql"
)

// Four servers fit under MySQL's default max_connections of 151.
const mysqlConnections = 32

type mysqlDialect struct{ config *mysql.Config }

func openMySQL(ctx context.Context, rawURL string) (*DB, error) {
	config, err := mysqlConfig(rawURL)
	if err != nil {
		return nil, fmt.Errorf("the database URL: %w", err)
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, fmt.Errorf("the database URL: %w", err)
	}
	pipelined := config.Clone()
	pipelined.MultiStatements = true
	pipelinedConnector, err := mysql.NewConnector(pipelined)
	if err != nil {
		return nil, fmt.Errorf("the database URL: %w", err)
	}
	pool := sql.OpenDB(connector)
	pool.SetMaxOpenConns(mysqlConnections)
	pool.SetMaxIdleConns(mysqlConnections)
	pool.SetConnMaxIdleTime(time.Minute)
	var version string
	err = pool.QueryRowContext(ctx, "SELECT VERSION()").Scan(&version)
	if err == nil &&
		(strings.HasPrefix(version, "5.") || strings.Contains(version, "MariaDB")) {
		err = fmt.Errorf("it is version %s, and Sheaf needs MySQL 8.0 or later", version)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("MySQL at %s: %w", config.Addr, err), pool.Close())
	}
	d := &DB{dialect: mysqlDialect{config}, readers: pool, writers: pool,
		renewals: sql.OpenDB(connector), rounds: sql.OpenDB(pipelinedConnector), smallCreations: sql.OpenDB(pipelinedConnector)}
	d.rounds.SetMaxOpenConns(1) // the fence lets one round through at a time
	for _, own := range []*sql.DB{d.renewals, d.rounds, d.smallCreations} {
		own.SetConnMaxIdleTime(time.Minute)
	}
	return d, nil
}

func mysqlConfig(rawURL string) (*mysql.Config, error) {
	// url.Parse's own errors repeat the URL, password and all.
	u, err := url.Parse(rawURL)
	if err != nil || u.Fragment != "" || strings.Contains(u.Path, "@") || u.User == nil && strings.Contains(u.RawQuery, "@") {
		return nil, errors.New("it cannot be read; percent-encode any / ? # % or space in the password")
	}
	c := mysql.NewConfig()
	c.DBName = strings.TrimPrefix(u.Path, "/")
	if c.DBName == "" || u.Hostname() == "" {
		return nil, errors.New("it needs a host and a database, as in mysql://USER:PASSWORD@HOST:3306/NAME")
	}
	c.Net, c.Addr, c.User = "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")), u.User.Username()
	c.Passwd, _ = u.User.Password()
	c.TLSConfig = "false"
	// u.Query would drop what it cannot read, and with it perhaps the demand for TLS.
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errors.New("its options cannot be read; join them with & and percent-encode their values")
	}
	for name, values := range options {
		switch value := values[0]; name {
		case "socket":
			c.Net, c.Addr = "unix", value
		case "tls":
			c.TLSConfig = value
		case "tls-ca":
			c.TLS, err = trustOnly(value, u.Hostname())
			if err != nil {
				return nil, err
			}
		default:
			return nil, fmt.Errorf("unknown option %q; the options are socket, tls and tls-ca", name)
		}
	}
	c.Timeout, c.ReadTimeout, c.WriteTimeout = 5*time.Second, time.Minute, time.Minute
	c.InterpolateParams = true // one round trip for a statement, not three
	c.ClientFoundRows = true   // an UPDATE counts the rows that it matches, as in SQLite
	c.Logger = &mysql.NopLogger{}
	c.Params = map[string]string{
		// Reads after a lock see what its last holder wrote, and there are no gap locks to deadlock on.
		"transaction_isolation": "'READ-COMMITTED'",
		// The rows of one INSERT then get consecutive ids.
		"auto_increment_increment": "1",
		"autocommit":               "1",
		"sql_mode":                 "'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'",
		"innodb_lock_wait_timeout": "10",
		// Frees the locks of a server that vanished without closing its connections.
		"wait_timeout": "120",
	}
	return c, nil
}

func trustOnly(caFile, host string) (*tls.Config, error) {
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("tls-ca: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("tls-ca: %s holds no PEM certificate", caFile)
	}
	return &tls.Config{RootCAs: roots, ServerName: host, MinVersion: tls.VersionTLS12}, nil
}

func (mysqlDialect) lockClause(l lock) string {
	return [...]string{unlocked: "", shared: " FOR SHARE", exclusive: " FOR UPDATE"}[l]
}

func (mysqlDialect) useIndex(_, name string) string { return " FORCE INDEX (" + name + ")" }

// onDuplicate uses VALUES(), since the row alias that replaces it needs 8.0.19.
func (mysqlDialect) onDuplicate(_, key string, addTo ...string) string {
	sets := []string{key + " = " + key}
	for _, column := range addTo {
		sets = append(sets, column+" = "+column+" + VALUES("+column+")")
	}
	return " ON DUPLICATE KEY UPDATE " + strings.Join(sets, ", ")
}

func (mysqlDialect) deleteSome(table, key, where string, limit int) string {
	return fmt.Sprintf("DELETE FROM %s WHERE %s ORDER BY %s LIMIT %d", table, where, key, limit)
}

// deleteBy uses the form for several tables, since only that takes a hint.
func (m mysqlDialect) deleteBy(table, index string) string {
	return "DELETE " + table + " FROM " + table + m.useIndex(table, index)
}

func (mysqlDialect) firstInsertID(reported int64, _ int) int64 { return reported }

func (mysqlDialect) classify(err error) failure {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return otherFailure
	}
	switch e.Number {
	case 1205, 1213: // ER_LOCK_WAIT_TIMEOUT, ER_LOCK_DEADLOCK
		return contended
	case 1062: // ER_DUP_ENTRY
		return duplicate
	case 1712, 1877: // ER_INDEX_CORRUPT, ER_TABLE_CORRUPT
		return corrupt
	}
	return otherFailure
}

// migrations uses connections of its own, without timeouts, since altering a large table is slow.
// The lock belongs to a connection, so a server that dies lets go of it.
func (m mysqlDialect) migrations(ctx context.Context) (goose.Dialect, fs.FS, *sql.DB, func(), error) {
	config := m.config.Clone()
	config.ReadTimeout = 0
	config.Params["wait_timeout"] = "604800"
	files, err := fs.Sub(schema.Migrations, "mysql")
	if err != nil {
		return "", nil, nil, nil, err
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return "", nil, nil, nil, err
	}
	pool := sql.OpenDB(connector)
	holder, err := pool.Conn(ctx)
	if err != nil {
		return "", nil, nil, nil, errors.Join(err, pool.Close())
	}
	done := func() { _, _ = holder.Close(), pool.Close() }
	// Lock names are server-wide and at most 64 characters.
	var got sql.NullBool
	if err := holder.QueryRowContext(ctx, "SELECT GET_LOCK(CONCAT('sheaf/', LEFT(SHA2(DATABASE(), 256), 40)), -1)").Scan(&got); err != nil || !got.Bool {
		done()
		return "", nil, nil, nil, errors.Join(errors.New("could not take the migration lock"), err)
	}
	// A crash between goose's CREATE TABLE and its first row would stop every later start. Any error
	// here is either the missing table of a new database, or one that goose will meet and report.
	_, _ = holder.ExecContext(ctx, "INSERT INTO schema_versions (version_id, is_applied) SELECT 0, TRUE FROM DUAL WHERE NOT EXISTS (SELECT 1 FROM schema_versions)")
	return goose.DialectMySQL, files, pool, done, nil
}
