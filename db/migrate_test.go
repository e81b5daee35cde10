package db_test

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/sheaf/db"
	"example.com/sheaf/db/dbtest"
	schema "example.com/sheaf/sql"
)

func TestServersStartTogether(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, url string) {
		const servers = 3
		var wg sync.WaitGroup
		var ids [servers]string
		var created [servers]bool
		for i := range servers {
			wg.Go(func() {
				d, err := db.Open(t.Context(), url)
				if err != nil {
					t.Error(err)
					return
				}
				defer d.Close()
				var errs [3]error
				_, errs[0] = d.Migrate(t.Context())
				ids[i], errs[1] = d.ID(t.Context())
				created[i], errs[2] = d.Bootstrap(t.Context(), func() ([]byte, error) { return []byte{byte(i)}, nil })
				if err := errors.Join(errs[:]...); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		if len(slices.Compact(ids[:])) != 1 || len(slices.DeleteFunc(created[:], func(c bool) bool { return !c })) != 1 {
			t.Error("the servers must agree on the database's id, and one must make the first user")
		}
	})
}

// indexes lists each column of each index as "table index unique position column descending".
func (f *fixture) indexes() []string {
	query := `SELECT m.name || ' ' || i.name || ' ' || i."unique" || ' ' || (c.seqno + 1) || ' ' || c.name || ' ' || c."desc"
		FROM sqlite_schema m, pragma_index_list(m.name) i, pragma_index_xinfo(i.name) c WHERE m.type = 'table' AND i.origin <> 'pk' AND c.key
		UNION ALL SELECT m.name || ' PRIMARY 1 ' || c.pk || ' ' || c.name || ' 0'
		FROM sqlite_schema m, pragma_table_info(m.name) c WHERE m.type = 'table' AND c.pk`
	if f.isMySQL() {
		query = `SELECT CONCAT_WS(' ', table_name, index_name, 1 - non_unique, seq_in_index, column_name, collation = 'D')
			FROM information_schema.statistics WHERE table_schema = DATABASE()`
	}
	return slices.DeleteFunc(f.texts(query), func(line string) bool { return strings.HasPrefix(line, "schema_versions ") })
}

func wantSameSchema(t *testing.T, a, b *fixture) {
	t.Helper()
	inA, inB := append(a.columns(), a.indexes()...), append(b.columns(), b.indexes()...)
	if !slices.Contains(inA, "jobs.last_id NOT NULL") || !slices.Contains(inA, "jobs jobs_by_state 0 3 priority 1") {
		t.Fatalf("the schema was not read: %q", inA)
	}
	for _, line := range slices.Concat(inA, inB) {
		if slices.Contains(inA, line) != slices.Contains(inB, line) {
			t.Errorf("only one database has %q", line)
		}
	}
}

func sqliteFixture(t *testing.T) *fixture {
	return newFixture(t, "sqlite://"+filepath.Join(t.TempDir(), "a b?#%.db"))
}

func TestDialectsHaveOneSchema(t *testing.T) {
	t.Parallel()
	f := sqliteFixture(t)
	names := func(dialect string) []string {
		files, err := fs.Glob(schema.Migrations, dialect+"/*")
		f.ok(err)
		for i := range files {
			files[i] = path.Base(files[i])
		}
		return files
	}
	f.equal("the migrations", names("sqlite"), names("mysql"))
	wantSameSchema(t, f, newFixture(t, dbtest.MySQLURL(t)))
}

// MySQL commits each CREATE by itself, so a crash can leave any of these.
func TestAHalfDoneMySQLMigrationIsFinished(t *testing.T) {
	t.Parallel()
	f, reference := newFixture(t, dbtest.MySQLURL(t)), sqliteFixture(t)
	id, err := f.ID(t.Context())
	f.ok(err)
	for _, crash := range [][]string{
		{"DELETE FROM schema_versions WHERE version_id > 0"},
		{"DELETE FROM schema_versions WHERE version_id > 0", "DROP TABLE jobs, edges, attempts, replaced_specs"},
		{"DELETE FROM schema_versions", "DROP TABLE jobs"},
	} {
		f.exec("ALTER TABLE lease RENAME COLUMN holder_caveats TO caveats") // as the first migration leaves it
		for _, statement := range crash {
			f.exec(statement)
		}
		if err := f.RequireSchema(t.Context()); err == nil || !strings.Contains(err.Error(), "sheaf admin migrate") {
			t.Errorf("after %q: got %v", crash, err)
		}
		f.done(f.Migrate(t.Context()))
		f.ok(f.RequireSchema(t.Context()))
		wantSameSchema(t, f, reference)
	}
	again, err := f.ID(t.Context())
	f.ok(err)
	f.equal("the database's id", again, id)
}

func TestOtherSchemas(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, url string) {
		if err := connect(t, url, dbtest.StoppedClock()).RequireSchema(t.Context()); err == nil || !strings.Contains(err.Error(), "not a Sheaf database") {
			t.Errorf("an empty database: got %v", err)
		}
		f := newFixture(t, url)
		f.exec("INSERT INTO schema_versions (version_id, is_applied) VALUES (900, 1)")
		f.exec("ALTER TABLE jobs ADD COLUMN added_later INT")
		version, err := f.Migrate(t.Context())
		f.ok(errors.Join(err, f.RequireSchema(t.Context())))
		f.equal("the version", version, 900)
		f.wantJobs(f.create(jobs(``)), "Ready 1")

		f.exec("UPDATE settings SET value = '900' WHERE name = 'oldest_compatible_schema'")
		_, err = f.Migrate(t.Context())
		for _, err := range []error{err, f.RequireSchema(t.Context())} {
			if err == nil || !strings.Contains(err.Error(), "too new") {
				t.Errorf("a schema marked as too new: got %v", err)
			}
		}

		// Housekeeping asks this first. Afterwards nothing at all is read or written.
		_, pausedErr := f.Paused(t.Context())
		_, readErr := f.Users(t.Context())
		for _, err := range []error{pausedErr, readErr, f.SetPaused(t.Context(), true)} {
			if !errors.Is(err, db.ErrSchemaTooNew) {
				t.Errorf("a schema that has become too new: got %v", err)
			}
		}
	})
}
