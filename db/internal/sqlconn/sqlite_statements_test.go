package sqlconn

import (
	"fmt"
	"path/filepath"
	"testing"
)

func TestCachedStatementsSurviveErrorsEvictionAndOpenRows(t *testing.T) {
	t.Parallel()
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	pool, err := newSQLitePool(t.Context(), filepath.Join(t.TempDir(), "test.db"), "_pragma=synchronous(OFF)", 1)
	must(nil, err)
	defer pool.Close()
	conn, err := pool.Conn(t.Context())
	must(nil, err)
	defer conn.Close()

	const insert, query = "INSERT INTO numbers VALUES (?)", "SELECT n FROM numbers WHERE n >= ? ORDER BY n"
	must(conn.ExecContext(t.Context(), "CREATE TABLE numbers (n INTEGER PRIMARY KEY)"))
	must(conn.ExecContext(t.Context(), insert, 1))
	if _, err := conn.ExecContext(t.Context(), insert, 1); (sqliteDialect{}).Classify(err) != Duplicate {
		t.Fatalf("inserting a key twice gave %v", err)
	}
	must(conn.ExecContext(t.Context(), insert, 2))
	overflow := func() {
		for i := range maxCachedStatements + 1 {
			must(conn.ExecContext(t.Context(), fmt.Sprint("SELECT ", i)))
		}
	}
	overflow()

	rows, err := conn.QueryContext(t.Context(), query, 1)
	must(nil, err)
	defer rows.Close()
	var read []int
	for rows.Next() {
		var outer, inner int
		must(nil, rows.Scan(&outer))
		must(nil, conn.QueryRowContext(t.Context(), query, 2).Scan(&inner))
		overflow()
		read = append(read, outer, inner)
	}
	must(nil, rows.Err())
	if fmt.Sprint(read) != "[1 2 2 2]" {
		t.Errorf("a query and the same one inside it read %v", read)
	}
	must(nil, conn.Raw(func(raw any) error {
		cache := raw.(*cachingConn).statements
		if cache[query] == nil || len(cache) > maxCachedStatements {
			return fmt.Errorf("the cache has %d statements, and the last query is %v", len(cache), cache[query])
		}
		return nil
	}))
}
