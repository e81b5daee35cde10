package db_test

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/query"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/db"
	"example.com/sheaf/db/dbtest"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

const maxIDs = 1_000_000

// fixture is one server's view of a database that has the user and the project 1.
type fixture struct {
	*db.DB
	*dbtest.Clock
	t   *testing.T
	url string
	// stepRows, if set, cuts bunches into steps of that many rows, so that a few jobs are a large request.
	stepRows int64
}

func connect(t *testing.T, url string, c *dbtest.Clock) *fixture {
	t.Helper()
	d, err := db.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	d.Now = c.Now
	return &fixture{DB: d, Clock: c, t: t, url: url}
}

func newFixture(t *testing.T, url string) *fixture {
	t.Helper()
	f := connect(t, url, dbtest.StoppedClock())
	f.done(f.Migrate(t.Context()))
	f.done(f.Bootstrap(t.Context(), func() ([]byte, error) { return []byte("first"), nil }))
	return f
}

// each runs a test on both databases, and audits what it leaves.
func each(t *testing.T, run func(*testing.T, *fixture)) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, url string) {
		f := newFixture(t, url)
		run(t, f)
		f.audit()
	})
}

func (f *fixture) anotherServer() *fixture { return connect(f.t, f.url, f.Clock) }

func (f *fixture) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) done(_ any, err error) { f.t.Helper(); f.ok(err) }

// refused checks a call's error, as in f.refused(code, "text")(f.commit(id, 1)).
func (f *fixture) refused(code batch.Code, mentions ...string) func(any, error) {
	return func(_ any, err error) {
		f.t.Helper()
		if batch.CodeOf(err) != code || slices.ContainsFunc(mentions, func(m string) bool { return !strings.Contains(err.Error(), m) }) {
			f.t.Fatalf("got %s (%v), want %s %q", batch.CodeOf(err), err, code, mentions)
		}
	}
}

// equal compares values as they print.
func (f *fixture) equal(what string, got, want any) {
	f.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// jobs makes a list of jobs that have these members and a command.
func jobs(members ...string) string {
	list := make([]string, len(members))
	for i, m := range members {
		list[i] = "{" + strings.TrimSuffix(`"command":"x",`+m, ",") + "}"
	}
	return "[" + strings.Join(list, ",") + "]"
}

// span is the members of an array with a row for each id from first to last.
func span(first, last int) string { return fmt.Sprintf(`"job_id":%d,%s`, first, items(last-first+1)) }

func array(count int) string { return fmt.Sprintf(`"array":{"count":%d}`, count) }

// items is the members of an array whose elements each take a row.
func items(count int) string { return `"array":{"items":[{}` + strings.Repeat(",{}", count-1) + `]}` }

func key(batchID int64, name, content string) *db.Key {
	return &db.Key{BatchID: batchID, Hash: sha256.Sum256([]byte(name)), Digest: sha256.Sum256([]byte(content))}
}

func (f *fixture) plan(body string) *plan.Plan {
	f.t.Helper()
	var faults validate.Faults
	builder := plan.NewBuilder(plan.Rules{Limits: batch.DefaultLimits(), Pools: sizing.DefaultPools()}, &faults)
	f.ok(decode.Bunch([]byte(body), batch.DefaultLimits(), &faults, builder))
	p := builder.Finish()
	f.ok(faults.Err())
	return p
}

// prepare does what the app does between finding a target and writing to it.
func (f *fixture) prepare(p *plan.Plan, target db.Target) (*db.Bunch, error) {
	found, err := f.FindNames(f.t.Context(), target, p.WantedNames())
	if err != nil {
		return nil, err
	}
	var faults validate.Faults
	p.Resolve(found, &faults)
	l := p.Place(target.Start, &faults)
	if l != nil && f.stepRows > 0 {
		l.IDRanges = nil
		for _, ids := range []idset.Set{l.Outside, {l.IDs}} {
			for chunk := range ids.Chunks(f.stepRows) {
				l.IDRanges = append(l.IDRanges, batch.IDRange{First: chunk[0].First, Last: chunk[len(chunk)-1].Last})
			}
		}
	}
	return &db.Bunch{Plan: p, Layout: l, Object: rand.Text(), Written: f.Clock.Now()}, faults.Err()
}

func (f *fixture) firstBunch(body string) *db.Bunch {
	f.t.Helper()
	b, err := f.prepare(f.plan(body), db.Target{Start: 1})
	f.ok(err)
	return b
}

var plainBatch = db.NewBatch{ProjectID: 1, UserID: 1}

func (f *fixture) createAs(nb db.NewBatch, b *db.Bunch) int64 {
	f.t.Helper()
	receipt, err := f.CreateBatch(f.t.Context(), db.Actor{}, nb, b, nil)
	f.ok(err)
	return receipt.BatchID
}

func (f *fixture) create(body string) int64 {
	f.t.Helper()
	return f.createAs(plainBatch, f.firstBunch(body))
}

// open takes 0 for a first update of unknown size.
func (f *fixture) open(size int64) int64 {
	f.t.Helper()
	nb := plainBatch
	if size > 0 {
		nb.Settings.NJobs = &size
	}
	return f.createAs(nb, nil)
}

func (f *fixture) reserve(id, n int64) (db.Receipt, error) {
	return f.OpenUpdate(f.t.Context(), id, n, 0, maxIDs, nil)
}

// prepareAdd returns the rest of a request, so that a test can put something in between.
func (f *fixture) prepareAdd(id, update int64, body string) (send func() (db.Receipt, error)) {
	p := f.plan(body)
	var b *db.Bunch
	target, err := f.ResolveTarget(f.t.Context(), id, update, p, maxIDs)
	if err == nil {
		b, err = f.prepare(p, target)
	}
	return func() (db.Receipt, error) {
		if err != nil {
			return db.Receipt{}, err
		}
		return f.AddBunch(f.t.Context(), db.Actor{}, target, b, nil)
	}
}

func (f *fixture) add(id, update int64, members ...string) (db.Receipt, error) {
	return f.prepareAdd(id, update, jobs(members...))()
}

func (f *fixture) startOf(receipt db.Receipt, err error) int64 {
	f.t.Helper()
	f.ok(err)
	return receipt.StartJobID
}

func (f *fixture) commit(id, update int64) (db.Receipt, error) {
	return f.Commit(f.t.Context(), db.Actor{}, id, update, nil, nil)
}

func (f *fixture) status(id int64) batch.Batch {
	f.t.Helper()
	status, err := f.Batch(f.t.Context(), id)
	f.ok(err)
	return status
}

func (f *fixture) wantStatus(id int64, state batch.State, committed, staged int64) {
	f.t.Helper()
	s := f.status(id)
	f.equal("state, committed and staged", []any{s.State, s.NJobs, s.Staged}, []any{state, committed, staged})
}

// wantJobs takes the listed jobs by state, as in "Pending 2-3, Ready 1".
func (f *fixture) wantJobs(id int64, want string) {
	f.t.Helper()
	listed, _, err := f.Jobs(f.t.Context(), id, query.Jobs{Page: batch.Page{Limit: maxIDs}})
	f.ok(err)
	byState := map[batch.JobState]idset.Set{}
	for _, j := range listed {
		byState[j.State] = byState[j.State].Append(batch.IDRange{First: j.JobID, Last: j.JobID})
	}
	var got []string
	for _, state := range batch.JobStates {
		if ids := byState[state]; ids != nil {
			got = append(got, fmt.Sprint(state, " ", ids))
		}
	}
	f.equal("the jobs", strings.Join(got, ", "), want)
}

func (f *fixture) runBackgroundTasks() {
	f.t.Helper()
	for range 1000 {
		ids, err := f.BackgroundTasks(f.t.Context(), 0)
		if f.ok(err); len(ids) == 0 {
			return
		}
		f.done(f.StepBackgroundTask(f.t.Context(), ids[0]))
		f.audit()
	}
	f.t.Fatal("the background tasks never end")
}

func (f *fixture) problems() (all []string) {
	f.t.Helper()
	f.ok(f.Audit(f.t.Context(), func(a db.Audit) error { all = append(all, a.Problems...); return nil }))
	return all
}

func (f *fixture) audit() { f.t.Helper(); f.equal("the audit's problems", f.problems(), "[]") }

func (f *fixture) exec(statement string, values ...any) {
	f.t.Helper()
	f.done(f.Raw().ExecContext(f.t.Context(), statement, values...))
}

func (f *fixture) texts(query string, values ...any) (all []string) {
	f.t.Helper()
	rows, err := f.Raw().QueryContext(f.t.Context(), query, values...)
	f.ok(err)
	defer rows.Close()
	for rows.Next() {
		var text string
		f.ok(rows.Scan(&text))
		all = append(all, text)
	}
	f.ok(rows.Err())
	return all
}

// rows counts those of a table, which may be followed by a WHERE clause.
func (f *fixture) rows(table string, values ...any) (n int64) {
	f.t.Helper()
	f.ok(f.Raw().QueryRowContext(f.t.Context(), "SELECT COUNT(*) FROM "+table, values...).Scan(&n))
	return n
}

func (f *fixture) isMySQL() bool { return strings.HasPrefix(f.url, "mysql:") }

// columns lists each column of the schema as "table.column", with " NOT NULL" if it is.
func (f *fixture) columns() []string {
	query := `SELECT m.name || '.' || c.name || IIF(c."notnull" OR c.pk, ' NOT NULL', '') FROM sqlite_schema m, pragma_table_info(m.name) c
		WHERE m.type = 'table' AND m.name NOT IN ('schema_versions', 'sqlite_sequence')`
	if f.isMySQL() {
		query = `SELECT CONCAT(table_name, '.', column_name, IF(is_nullable = 'NO', ' NOT NULL', '')) FROM information_schema.columns
			WHERE table_schema = DATABASE() AND table_name <> 'schema_versions'`
	}
	all := f.texts(query)
	slices.Sort(all)
	return all
}

func asJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}
