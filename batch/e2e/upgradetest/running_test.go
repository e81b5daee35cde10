//go:build unix

package upgradetest

import (
	"database/sql"
	"net/http"
	"testing"

	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/db/dbtest"
)

// releaseServer sends the release's own statements, as one of its servers does that is running and leads at epoch 1.
type releaseServer struct {
	t  *testing.T
	db *sql.DB
}

// renewLease returns false where the release ends its spell as the driver: it kills its local jobs and leaves its
// pods alone. An error would not do, because on SQLite the release keeps its jobs running through any errors.
func (s releaseServer) renewLease() bool {
	result, err := s.db.Exec("UPDATE lease SET renewed_at = CASE WHEN renewed_at = ? THEN ? ELSE ? END, expires_at = ? "+
		"WHERE id = 1 AND epoch = ? AND holder <> ''", 5000, 5001, 5000, 20_000, 1)
	sheaftest.Must(s.t, err)
	n, err := result.RowsAffected()
	sheaftest.Must(s.t, err)
	return n > 0
}

// passesFence is the start of each of the driver's transactions.
func (s releaseServer) passesFence() bool {
	var epoch int
	sheaftest.Must(s.t, s.db.QueryRow("SELECT epoch FROM fence WHERE id = 1").Scan(&epoch))
	return epoch == 1
}

func (s releaseServer) takeLease(seenEpoch int) error {
	_, err := s.db.Exec("UPDATE lease SET holder = ?, epoch = epoch + 1, caveats = ?, renewed_at = ?, expires_at = ? "+
		"WHERE id = 1 AND epoch = ? AND renewed_at = ?", "old", 0, 6000, 21_000, seenEpoch, 5000)
	return err
}

// setting is how the release asks, before any housekeeping or callback, whether it is "paused". At its start it
// also reads "oldest_compatible_schema" so, and an error would hide its advice to upgrade.
func (s releaseServer) setting(name string) (value string) {
	const query = "SELECT COALESCE((SELECT value FROM settings WHERE name = ?), '')"
	sheaftest.Must(s.t, s.db.QueryRow(query, name).Scan(&value))
	return value
}

// authenticate reads the columns of a user that the release reads for every token and every browser's session.
func (s releaseServer) authenticate() error {
	const query = "SELECT u.id, u.name, u.admin, u.disabled, u.credentials_secret FROM tokens k JOIN users u ON u.id = k.user_id"
	return s.db.QueryRow(query).Scan(new(int64), new(string), new(bool), new(bool), new(string))
}

func TestTheMigrationStopsAServerOfTheReleaseThatStillRuns(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, databaseURL string) {
		env, _ := restore(t, databaseURL)
		old := releaseServer{t, dbtest.Connect(t, databaseURL)}
		sheaftest.Must(t, old.takeLease(-1)) // The statement is valid, though it matches no row.
		sheaftest.Must(t, old.authenticate())
		if !old.renewLease() || !old.passesFence() || old.setting("paused") != "" {
			t.Fatal("the release cannot work with its own data")
		}

		env.MustRun("admin", "migrate")
		if dbtest.IsMySQL(databaseURL) {
			// A crash before the migration is recorded makes it run again.
			dbtest.Exec(t, databaseURL, "DELETE FROM schema_versions WHERE version_id >= 6")
			env.MustRun("admin", "migrate")
		}

		wantEqual(t, "whether it renews its lease", old.renewLease(), false)
		wantEqual(t, "whether it passes the fence", old.passesFence(), false)
		wantEqual(t, "whether it can try for the lease", old.takeLease(2) == nil, false)
		wantEqual(t, "whether it does housekeeping", old.setting("paused") == "", false)
		wantEqual(t, "the oldest schema that it reads at a start", old.setting("oldest_compatible_schema"), "6")
		err := old.authenticate()
		if err == nil {
			t.Fatal("it still takes requests")
		}
		sheaftest.WantIn(t, err.Error(), "too new", "upgrade Sheaf")

		// The next driver has to wait out the lease, in case the old one is frozen or cut off.
		wantEqual(t, "leases that are still held", dbtest.Count(t, databaseURL, "lease WHERE holder <> '' AND expires_at = 20000"), 1)
		wantEqual(t, "today's pauses", dbtest.Count(t, databaseURL, "settings WHERE name = 'background_paused'"), 0)
	})
}

func TestTheReleasesPauseLastsThroughTheMigration(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, databaseURL string) {
		env, _ := restore(t, databaseURL)
		dbtest.Exec(t, databaseURL, "INSERT INTO settings (name, value) VALUES ('paused', '1')")
		sheaftest.WantIn(t, env.Serve().Stderr(), "background work is paused")
	})
}

func TestAServerStopsWhenALaterReleaseMigrates(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, databaseURL string) {
		env := newEnv(t, databaseURL)
		server := env.Launch("sheaf", "serve").Await()
		admin := server.Admin()
		admin.Submit(`{"jobs": [{"command": "echo started; exec sleep 3600"}]}`)
		awaitLog(t, admin, at(1, "/jobs/1/log"), "started")
		admin.Must(http.StatusOK, "GET", "/readyz", "")

		dbtest.Exec(t, databaseURL, "UPDATE settings SET value = '9999' WHERE name = 'oldest_compatible_schema'")
		result := server.Wait()
		wantEqual(t, "the exit status", result.Code, 1)
		sheaftest.WantIn(t, result.Stderr, "too new for this program", "upgrade Sheaf")
		wantEqual(t, "the attempts that it recorded as it stopped", dbtest.Count(t, databaseURL, "attempts"), 0)
	})
}
