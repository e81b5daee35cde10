// Package dbtest gives each test a database of its own: a SQLite file, or a database on a MySQL
// server that runs from the mysqld on PATH. Start with Each.
//
// Tests share one MySQL server. A test that kills or stops MySQL must start its own with StartMySQL.
package dbtest

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	_ "modernc.org/sqlite" // Connect opens SQLite files.
)

// SharedMySQLVariable names the variable that holds the host and port of a server for all the
// packages of a run. Without it, each package starts a server when its first test needs one.
const SharedMySQLVariable = "SHEAF_TEST_MYSQL"

// FastFlags make a MySQL server give up durability for speed.
var FastFlags = []string{
	"--skip-log-bin",
	"--innodb-flush-log-at-trx-commit=0",
	"--innodb-flush-method=nosync",
	"--innodb-doublewrite=OFF",
	"--innodb-file-per-table=OFF", // This makes CREATE TABLE cheap.
	// Threads that spin while they wait take half of MySQL's CPU time on a small machine.
	"--innodb-log-writer-threads=OFF",
	"--innodb-sync-spin-loops=0",
	"--performance-schema=OFF",
	"--max-connections=2000",
}

// packageServer is the server that this test binary starts when it is not given one.
var packageServer struct {
	inMain bool
	once   sync.Once
	dir    string
	mysql  *MySQL
	err    error
}

// Main runs a package's tests, then stops the package's server and removes its files. A package that
// uses MySQLURL or Each must call it from TestMain. It returns rather than exits, because the testing
// package keeps the tests' exit status.
func Main(m *testing.M) {
	packageServer.inMain = true
	m.Run()
	if packageServer.mysql != nil {
		packageServer.mysql.Kill() // Its data is not wanted, and a clean shutdown takes seconds.
	}
	if err := os.RemoveAll(packageServer.dir); err != nil {
		fmt.Fprintln(os.Stderr, "dbtest:", err)
	}
}

// Each runs a test on an empty database of each kind, as the parallel subtests "sqlite" and "mysql".
func Each(t *testing.T, run func(t *testing.T, url string)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		run(t, SQLiteURL(t))
	})
	t.Run("mysql", func(t *testing.T) {
		t.Parallel()
		run(t, MySQLURL(t))
	})
}

// SQLiteURL returns the URL of a SQLite file that does not exist yet.
func SQLiteURL(t testing.TB) string {
	return "sqlite://" + filepath.Join(t.TempDir(), "sheaf.db")
}

// MySQLURL returns the URL of an empty database on the shared server. Without MySQL it does as
// RequireMySQL does.
func MySQLURL(t testing.TB) string {
	t.Helper()
	url, err := createDatabase(sharedAddress(t))
	if err != nil {
		t.Fatal(err)
	}
	return url
}

func sharedAddress(t testing.TB) string {
	t.Helper()
	if !packageServer.inMain {
		t.Fatal("this package needs: func TestMain(m *testing.M) { dbtest.Main(m) }")
	}
	if address := os.Getenv(SharedMySQLVariable); address != "" {
		return address
	}
	RequireMySQL(t)
	packageServer.once.Do(func() {
		packageServer.dir, packageServer.err = os.MkdirTemp("", "sheaf-mysql-")
		if packageServer.err != nil {
			return
		}
		packageServer.mysql, packageServer.err = StartMySQL(packageServer.dir, FastFlags...)
	})
	if packageServer.err != nil {
		t.Fatal(packageServer.err)
	}
	return packageServer.mysql.Addr()
}

// IsMySQL reports whether a database's URL is MySQL's.
func IsMySQL(url string) bool { return strings.HasPrefix(url, "mysql://") }

// Connect opens a database directly, so that a test can see or change what Sheaf hides.
// The caller must close it.
func Connect(t testing.TB, url string) *sql.DB {
	t.Helper()
	driver, source := "mysql", DSN(url)
	if path, ok := strings.CutPrefix(url, "sqlite://"); ok {
		driver, source = "sqlite", path+"?_pragma=busy_timeout(60000)"
	}
	database, err := sql.Open(driver, source)
	if err != nil {
		t.Fatal(err)
	}
	return database
}

// Exec runs one statement directly on a database.
func Exec(t testing.TB, url, statement string, values ...any) {
	t.Helper()
	database := Connect(t, url)
	defer database.Close()
	if _, err := database.Exec(statement, values...); err != nil {
		t.Fatalf("%s: %v", statement, err)
	}
}

// Count returns the number of rows in a table, whose name may be followed by a WHERE clause.
func Count(t testing.TB, url, table string, values ...any) int {
	t.Helper()
	database := Connect(t, url)
	defer database.Close()
	var rows int
	if err := database.QueryRow("SELECT COUNT(*) FROM "+table, values...).Scan(&rows); err != nil {
		t.Fatalf("counting %s: %v", table, err)
	}
	return rows
}
