package db_test

import (
	"testing"

	"example.com/sheaf/db/dbtest"
)

func TestMySQLReadsABatchOnceForManyLookUpsOfNames(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dbtest.MySQLURL(t))
	const n, appends = 5000, 10
	id := f.create(jobs(`"name":"index"`, `"name":"align",`+items(n-1)))
	f.Raw().SetMaxOpenConns(1)
	read := f.indexSteps(func() {
		for range appends {
			f.done(f.add(id, 0, `"after":["index"]`))
		}
	})
	t.Logf("%d appends to %d jobs read %d rows", appends, n, read)
	if read > n+n/2 {
		t.Error("the batch was read more than once")
	}
}
