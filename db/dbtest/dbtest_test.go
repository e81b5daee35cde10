package dbtest

import (
	"database/sql"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMain(m *testing.M) { Main(m) }

func queryString(t *testing.T, url string, statements ...string) (result string) {
	t.Helper()
	conn, err := sql.Open("mysql", DSN(url))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	last := len(statements) - 1
	for _, statement := range statements[:last] {
		if _, err := conn.Exec(statement); err != nil {
			t.Fatal(err)
		}
	}
	if err := conn.QueryRow(statements[last]).Scan(&result); err != nil {
		t.Fatal(err)
	}
	return result
}

func TestEachGivesEmptyDatabases(t *testing.T) {
	t.Parallel()
	Each(t, func(t *testing.T, url string) {
		if path, ok := strings.CutPrefix(url, "sqlite://"); ok {
			if files, err := os.ReadDir(filepath.Dir(path)); err != nil || len(files) != 0 {
				t.Fatalf("the folder of %s holds %v, %v", url, files, err)
			}
			return
		}
		const countTables = "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE()"
		if got := queryString(t, url, "CREATE TABLE t (n INT)", countTables); got != "1" {
			t.Errorf("the first database has %s tables, want 1", got)
		}
		if got := queryString(t, MySQLURL(t), countTables); got != "0" {
			t.Errorf("the second database has %s tables, want 0", got)
		}
	})
}

func TestCommitSurvivesKillAndRestart(t *testing.T) {
	if testing.Short() {
		t.Skip("starts MySQL twice")
	}
	t.Parallel()
	RequireMySQL(t)
	tooLongForASocket := filepath.Join(t.TempDir(), strings.Repeat("x", 110))
	server, err := StartMySQL(tooLongForASocket)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Kill()
	url, err := server.NewDatabase()
	if err != nil {
		t.Fatal(err)
	}
	durability := queryString(t, url, "CREATE TABLE t (n INT)", "INSERT INTO t VALUES (7)",
		"SELECT CONCAT(@@innodb_flush_log_at_trx_commit, @@log_bin, @@sync_binlog)")
	if durability != "111" {
		t.Errorf("flush at commit, binlog and its sync are %s, want 111", durability)
	}

	killed := server.PID()
	server.Kill()
	if err := server.Restart(); err != nil {
		t.Fatal(err)
	}
	if server.PID() == killed {
		t.Error("PID still gives the killed process")
	}
	if got := queryString(t, url, "SELECT n FROM t"); got != "7" {
		t.Errorf("read %s after the restart, want 7", got)
	}

	server.Stop()
	squatter, err := net.Listen("tcp", server.Addr())
	if err != nil {
		t.Fatalf("the port is in use after Stop: %v", err)
	}
	defer squatter.Close()
	if err := server.Restart(); !errors.Is(err, errPortTaken) {
		t.Errorf("Restart on a taken port gave %v", err)
	}
}

func TestFindMySQLSaysWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	if _, err := findMySQL(); err == nil || !strings.Contains(err.Error(), "not on PATH") {
		t.Errorf("with no mysqld: %v", err)
	}
	script := "#!/bin/sh\necho 'mysqld  Ver 11.4.2-MariaDB for Linux'\n"
	if err := os.WriteFile(filepath.Join(dir, "mysqld"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	if _, err := findMySQL(); err == nil || !strings.Contains(err.Error(), "is MariaDB") {
		t.Errorf("with MariaDB: %v", err)
	}
}

// verdict records how a test would have ended.
type verdict struct {
	testing.TB
	outcome string
}

func (v *verdict) Fatalf(string, ...any) { v.outcome = "failed" }
func (v *verdict) Skipf(string, ...any)  { v.outcome = "skipped" }

func TestMissingMySQLFailsOnlyInCI(t *testing.T) {
	for ci, want := range map[string]string{"": "skipped", "true": "failed"} {
		t.Setenv("CI", ci)
		got := &verdict{TB: t}
		requireFound(got, errors.New("mysqld is not on PATH"))
		if got.outcome != want {
			t.Errorf("with CI=%q the test %s, want %s", ci, got.outcome, want)
		}
	}
}
