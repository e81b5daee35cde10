//go:build unix

package upgradetest

import (
	"os"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/db/dbtest"
)

func TestTheReleasesDataIsCountedAndItsSQLiteFileShrinks(t *testing.T) {
	t.Parallel()
	url := dbtest.SQLiteURL(t)
	env, _ := restore(t, url)
	var stored, counted int64
	const sum = "SELECT (SELECT SUM(size) FROM file_parts) + (SELECT SUM(LENGTH(bytes)) FROM log_tails)"
	sheaftest.Must(t, dbtest.Connect(t, url).QueryRow(sum).Scan(&stored))
	dbtest.Exec(t, url, "CREATE TABLE padding AS SELECT zeroblob(4000000) AS bytes")
	dbtest.Exec(t, url, "DROP TABLE padding")

	server := env.Serve()
	for _, project := range sheaftest.Get[struct{ Projects []batch.Project }](server.Admin(), "/projects").Projects {
		counted += project.StorageUsed
	}
	if counted != stored {
		t.Errorf("the projects use %d bytes, want %d", counted, stored)
	}
	sheaftest.WantIn(t, env.MustRun("admin", "purge"), "Shrank the database by 3.8 MiB")
	env.MustRun("admin", "check")
	info, err := os.Stat(strings.TrimPrefix(url, "sqlite://"))
	sheaftest.Must(t, err)
	var autoVacuum string
	sheaftest.Must(t, dbtest.Connect(t, url).QueryRow("PRAGMA auto_vacuum").Scan(&autoVacuum))
	if info.Size() > 1<<20 || autoVacuum != "2" {
		t.Errorf("the file has %d bytes, and its auto_vacuum is %s", info.Size(), autoVacuum)
	}
}
