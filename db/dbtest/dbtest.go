// Package dbtest gives tests and benchmarks databases of their own: SQLite
// files, and private MySQL servers run from the mysqld on PATH.
package dbtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// fastFlags trade durability for speed. A test that kills MySQL starts its own.
var fastFlags = []string{
	"--skip-log-bin",
	"--innodb-flush-log-at-trx-commit=0",
	"--innodb-doublewrite=OFF",
	"--innodb-file-per-table=OFF", // makes CREATE TABLE cheap
	"--performance-schema=OFF",
	"--max-connections=2000",
}

// shared is the one server of a test binary.
var shared struct {
	inMain bool
	once   sync.Once
	dir    string
	server *MySQL
	err    error
}

// Main runs a package's tests, then stops the shared server and removes its
// files. A package that uses MySQLURL or Each must call it from TestMain. It
// returns rather than exits; the testing package keeps the tests' exit status.
func Main(m *testing.M) {
	shared.inMain = true
	m.Run()
	if shared.server != nil {
		shared.server.Kill() // its data is not wanted, and a shutdown takes seconds
	}
	if err := os.RemoveAll(shared.dir); err != nil {
		fmt.Fprintln(os.Stderr, "dbtest:", err)
	}
}

// Each runs a test on an empty database of each kind, as the parallel subtests
// "sqlite" and "mysql".
func Each(t *testing.T, run func(t *testing.T, url string)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		run(t, "sqlite://"+filepath.Join(t.TempDir(), "sheaf.db"))
	})
	t.Run("mysql", func(t *testing.T) {
		t.Parallel()
		run(t, MySQLURL(t))
	})
}

// MySQLURL returns the URL of an empty database on the shared server, which it
// starts on first use. Without MySQL it does as RequireMySQL does.
func MySQLURL(t testing.TB) string {
	t.Helper()
	if !shared.inMain {
		t.Fatal("this package needs: func TestMain(m *testing.M) { dbtest.Main(m) }")
	}
	RequireMySQL(t)
	shared.once.Do(func() {
		shared.dir, shared.err = os.MkdirTemp("", "sheaf-mysql-")
		if shared.err == nil {
			shared.server, shared.err = StartMySQL(shared.dir, fastFlags...)
		}
	})
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	url, err := shared.server.NewDatabase()
	if err != nil {
		t.Fatal(err)
	}
	return url
}

// RequireMySQL skips the test if MySQL's server is not on PATH. With CI=true it
// fails instead, so that CI cannot pass without having tested MySQL.
func RequireMySQL(t testing.TB) {
	t.Helper()
	_, err := installedMySQL()
	requireFound(t, err)
}

func requireFound(t testing.TB, err error) {
	t.Helper()
	switch {
	case err == nil:
	case os.Getenv("CI") == "true":
		t.Fatalf("with CI=true the MySQL tests must run, but %v", err)
	default:
		t.Skipf("this test needs MySQL 8.0 or later, but %v", err)
	}
}

var installedMySQL = sync.OnceValues(findMySQL)

func findMySQL() (program string, err error) {
	program, err = exec.LookPath("mysqld")
	if err != nil {
		return "", errors.New("mysqld is not on PATH")
	}
	version, err := exec.Command(program, "--no-defaults", "--version").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s does not run: %w: %s", program, err, version)
	}
	if strings.Contains(string(version), "MariaDB") {
		return "", fmt.Errorf("%s is MariaDB", program)
	}
	return program, nil
}
