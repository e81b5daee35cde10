package db_test

import (
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/db/dbtest"
)

func TestNamesAndOpenUpdatesOfSchemaOneAreUpgraded(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, url string) {
		f := atSchemaOne(t, url)
		var stored, open, empty int64
		withBunchColumns(f, func() {
			f.done(f.Delete(t.Context(), 1))
			stored = f.create(jobs(`"name":"a",` + items(300)))
			open, empty = f.open(0), f.open(0)
		})
		// Staging reads these columns and, for this bunch, writes only what schema 1 has.
		f.exec("ALTER TABLE updates ADD COLUMN awaits_names INTEGER NOT NULL DEFAULT 0")
		f.exec("ALTER TABLE updates ADD COLUMN refusal BLOB")
		withBunchColumns(f, func() { f.done(f.add(open, 1, `"name":"a"`)) })
		f.exec("ALTER TABLE updates DROP COLUMN refusal")
		// On MySQL, a crash between the migration's two ALTERs leaves the first column.
		if !f.isMySQL() {
			f.exec("ALTER TABLE updates DROP COLUMN awaits_names")
		}
		f.done(f.Migrate(t.Context()))
		wantSameSchema(t, f, sqliteFixture(t))

		f.equal("the stored jobs named a", f.bearers(stored, "a"), "1-300")
		f.done(f.add(open, 1, `"name":"a"`, `"after":["a"]`))
		f.refused(batch.CodeInvalid, "too late")(f.add(open, 1, `"name":"a"`))
		f.done(f.commit(open, 1))
		f.ok(f.EndJob(t.Context(), open, 2, true))
		f.wantJobs(open, "Pending 3, Ready 1, Success 2")
		f.refused(batch.CodeCountRequired)(f.commit(empty, 1))
		f.audit()
	})
}
