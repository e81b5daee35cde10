package dbtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
)

// RequireMySQL skips the test if MySQL's server is not on PATH. With CI=true it fails instead, so that
// CI cannot pass without having tested MySQL.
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
