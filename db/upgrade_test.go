package db_test

import (
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/pressly/goose/v3"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/db"
	"example.com/sheaf/db/dbtest"
	schema "example.com/sheaf/sql"
)

func (f *fixture) migrateTo(version int64) {
	dialect, folder := goose.DialectSQLite3, "sqlite"
	if f.isMySQL() {
		dialect, folder = goose.DialectMySQL, "mysql"
	}
	files, err := fs.Sub(schema.Migrations, folder)
	f.ok(err)
	migrations, err := goose.NewProvider(dialect, f.Raw(), files, goose.WithTableName("schema_versions"))
	f.ok(err)
	f.done(migrations.UpTo(f.t.Context(), version))
}

// atSchemaOne returns a database that has had only the first migration, with one job, which waits in its second attempt.
func atSchemaOne(t *testing.T, url string) *fixture {
	f := connect(t, url, dbtest.StoppedClock())
	f.migrateTo(1)
	withBunchColumns(f, func() {
		f.done(f.Bootstrap(t.Context(), func() ([]byte, error) { return []byte("first"), nil }))
		f.create(jobs(``))
	})
	f.exec("UPDATE jobs SET n_attempts = 2, state = ?", db.RunningCode)
	writeAsSchemaOne(f)
	return f.anotherServer() // This one has not cached the shapes as they were.
}

// withBunchColumns lends schema 1 the columns that storing a project or a bunch uses today, while store runs.
func withBunchColumns(f *fixture, store func()) {
	columns := [][2]string{{"bunches", "has_files"}, {"staging_counters", "n_bunches"}, {"staging_counters", "n_may_overlap"},
		{"batches", "rerunning"}, {"batches", "failing_dependents"}, {"projects", "storage_limit"}}
	for _, c := range columns {
		f.exec("ALTER TABLE " + c[0] + " ADD COLUMN " + c[1] + " INTEGER DEFAULT 0")
	}
	f.exec("ALTER TABLE users RENAME COLUMN admin TO is_admin")
	f.exec("ALTER TABLE jobs RENAME COLUMN job_id TO last_id")
	f.exec("ALTER TABLE jobs ADD COLUMN own_size BLOB")
	store()
	// Schema 1 has every job's size in shapes, and these jobs all have the default.
	f.exec("UPDATE shapes SET cores_mcpu = 1000, memory_bytes = 3750000000 WHERE id = 1")
	f.exec("UPDATE jobs SET shape_id = 1")
	f.exec("ALTER TABLE jobs DROP COLUMN own_size")
	f.exec("ALTER TABLE jobs RENAME COLUMN last_id TO job_id")
	f.exec("ALTER TABLE users RENAME COLUMN is_admin TO admin")
	for _, c := range columns {
		f.exec("ALTER TABLE " + c[0] + " DROP COLUMN " + c[1])
	}
}

// writeAsSchemaOne writes the rows as a server does that knows only that schema.
func writeAsSchemaOne(f *fixture) {
	f.exec(`INSERT INTO attempts (batch_id, job_id, instance, attempt, outcome, shape_id, caveats, exit_code, started_at, ended_at,
		cost, peak_bytes, cpu_ms, message) VALUES (1, 1, 0, 1, 0, 1, 1, 3, 1000, 2000, 0.5, 7, 9, ?)`, []byte("why"))
	f.exec(`INSERT INTO file_parts (batch_id, kind, path, start, size, checksum, executable, written_at, object_name)
		VALUES (1, 0, 'a/b', 0, 5, 7, 1, 1000, 'object')`)
	f.exec("INSERT INTO waits (batch_id, job_id, attempt, detail) VALUES (1, 1, 2, ?)", []byte("no node"))
}

func wantSchemaOneRows(f *fixture) {
	f.t.Helper()
	job, err := f.Job(f.t.Context(), 1, 1)
	f.ok(err)
	a := job.Attempts[0]
	f.equal("the attempt", []any{*a.ExitCode, a.Message, a.Cost, *a.PeakMemoryBytes, *a.CPUMillis, a.ImageDigest}, []any{3, "why", 0.5, 7, 9, ""})
	f.equal("the sizes", []int64{job.Shape.CoresMcpu, a.CoresMcpu, a.MemoryBytes}, "[1000 1000 3750000000]")
	file, err := f.File(f.t.Context(), db.BatchFolder(1), "a/b")
	f.ok(err)
	f.equal("the file", []any{file.Size, file.Executable, file.IsRegular(), file.Modified.IsZero(), file.Chunks[0].Object}, []any{5, true, true, true, "object"})
	f.equal("the wait", []any{job.Waiting.Reason, job.Waiting.Detail}, []any{batch.WaitingForCluster, "no node"})
}

func TestSchemaOneIsUpgraded(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, url string) {
		f := atSchemaOne(t, url)
		if f.isMySQL() {
			// A crash between the migration's two changes leaves this.
			f.exec("ALTER TABLE attempts ADD COLUMN image_digest BLOB")
		}
		f.done(f.Migrate(t.Context()))
		if f.isMySQL() {
			// A crash before a migration is recorded makes it run again.
			f.exec("DELETE FROM schema_versions WHERE version_id > 1")
			f.done(f.Migrate(t.Context()))
		}
		wantSchemaOneRows(f)
		wantSameSchema(t, f, sqliteFixture(t))

		// An older server would misread the stored folders, so it must not start again.
		f.equal("the oldest schema", f.texts("SELECT value FROM settings WHERE name = 'oldest_compatible_schema'"), "[6]")
	})
}

// Each try starts from the top, and gets one statement further than the last before it crashes.
func TestMigrationSixSurvivesACrashAtEveryStatement(t *testing.T) {
	t.Parallel()
	f := atSchemaOne(t, dbtest.MySQLURL(t))
	f.exec("INSERT INTO settings (name, value) VALUES ('paused', '1')")
	f.migrateTo(5)
	text, err := schema.Migrations.ReadFile("mysql/00006_ranges.sql")
	f.ok(err)
	statements := strings.Split(string(text), ";\n")
	conn, err := f.Raw().Conn(t.Context())
	f.ok(err)
	defer conn.Close()
	for n := range statements {
		for _, statement := range statements[:n] {
			f.done(conn.ExecContext(t.Context(), statement))
		}
	}
	f.done(f.Migrate(t.Context()))
	wantSchemaOneRows(f)
	wantSameSchema(t, f, sqliteFixture(t))
	paused, err := f.Paused(t.Context())
	f.ok(err)
	f.equal("the pause from before the upgrade", paused, true)
}

func TestTheMachineOfAnEarlierDriverIsNotTakenForThePresentOnes(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		lease, err := f.Lease(t.Context())
		f.ok(err)
		f.done(f.TakeLease(t.Context(), lease, db.LeaseHolder{ID: "a", Machine: &sizing.Machine{Mcpu: 2000, MemoryBytes: 5, GPUs: 1}}, time.Minute))
		lease, err = f.Lease(t.Context())
		f.ok(err)
		f.equal("the machine", lease.Machine, &sizing.Machine{Mcpu: 2000, MemoryBytes: 5, GPUs: 1})

		// A migration raises the epoch, and says nothing of a machine.
		f.exec("UPDATE lease SET epoch = epoch + 1")
		lease, err = f.Lease(t.Context())
		f.ok(err)
		f.equal("the machine", lease.Machine, nil)
	})
}
