package plan_test

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/validate"
)

// request is a bunch and the batch that it is sent to.
type request struct {
	body string
	// start is the next free id; 0 means 1.
	start  int64
	held   map[string]idset.Set
	limits func(*batch.Limits)
	// maxArguments is the executor's bound.
	maxArguments int
}

func (r request) rules() plan.Rules {
	rules := plan.Rules{Limits: batch.DefaultLimits(), Pools: sizing.DefaultPools(), Project: "p", Granted: func(g batch.Grant) (bool, error) { return g.Name == "granted", nil }}
	rules.MaxArguments = r.maxArguments
	if r.limits != nil {
		r.limits(&rules.Limits)
	}
	return rules
}

func (r request) plan() (*plan.Plan, *plan.Layout, error) {
	var faults validate.Faults
	return r.planFrom(&faults, func(sink decode.Sink) error { return decode.Bunch([]byte(r.body), r.rules().Limits, &faults, sink) })
}

func (r request) planFrom(faults *validate.Faults, jobs func(decode.Sink) error) (*plan.Plan, *plan.Layout, error) {
	builder := plan.NewBuilder(r.rules(), faults)
	if err := jobs(builder); err != nil {
		return nil, nil, err
	}
	p := builder.Finish()
	found := &plan.Found{ByName: map[string]plan.NamedJobs{}}
	for name, ids := range r.held {
		found.ByName[name] = plan.NamedJobs{Earlier: ids}
	}
	p.Resolve(found, faults)
	start := max(1, r.start)
	if p.FirstID != 0 {
		start = p.FirstID
	}
	l := p.Place(start, faults)
	return p, l, faults.Err()
}

func (r request) accepted(t *testing.T) (*plan.Plan, *plan.Layout) {
	t.Helper()
	p, l, err := r.plan()
	if err != nil {
		t.Fatalf("%.200s: %v", r.body, err)
	}
	return p, l
}

// refused takes each fault, in order, as "pointer: part of the detail".
func (r request) refused(t *testing.T, want ...string) {
	t.Helper()
	_, l, err := r.plan()
	e, ok := errors.AsType[*batch.Error](err)
	if !ok {
		t.Fatalf("%.200s: got %v, want %q", r.body, err, want)
	}
	ok = l == nil && len(e.Faults) == len(want)
	for i := 0; ok && i < len(want); i++ {
		pointer, detail, _ := strings.Cut(want[i], ": ")
		ok = e.Faults[i].Pointer == pointer && strings.Contains(e.Faults[i].Detail, detail)
	}
	if !ok {
		t.Errorf("%.200s: got %q (%v), want %q", r.body, e.Faults, err, want)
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

func ids(first, last int64) batch.IDRange { return batch.IDRange{First: first, Last: last} }

func TestEveryFaultAtOnce(t *testing.T) {
	request{body: `[{"command":"x","resources":{"memroy":"1Gi"}},{"command":"x","attributes":{"foo":{}}},{},{"command":5},
		{"command":"x","after":["nobody"],"parent_ids":[9]}]`}.refused(t,
		`/0/resources/memroy: "memory"`, "/1/attributes/foo", "/2/command: is required", "/3/command: not a number", "/4/after/0", "/4/parent_ids/0")
}

func TestGrantsAndMaxMemory(t *testing.T) {
	request{body: jobs(`"secrets":["granted"],"service_account":"granted","retry":{"max_memory":"3.75G"}`)}.accepted(t)
	request{body: jobs(`"retry":{"max_memory":"1G"}`)}.refused(t, "/0/retry/max_memory: less than the 3.75G")
	request{body: jobs(`"secrets":["Bad"]`)}.refused(t, "/0/secrets/0: lower-case")
	r := request{body: jobs(`"secrets":["granted","other"],"service_account":"root"`)}
	r.refused(t, `/0/secrets/1: secret "other" is not granted`, `/0/service_account: service account "root"`)
	if _, _, err := r.plan(); batch.CodeOf(err) != batch.CodeForbidden {
		t.Errorf("the code is %s", batch.CodeOf(err))
	}
}

func TestOwnIDs(t *testing.T) {
	p, l := request{body: jobs(`"job_id":5,"name":"a"`, `"job_id":6,"array":{"count":3}`, `"job_id":9`)}.accepted(t)
	if l.IDs != ids(5, 9) || p.Names(5) != nil || p.IDPointer(3) != "/1/job_id" || p.IDPointer(4) != "/2/job_id" {
		t.Errorf("got the ids %s, the names %v and the pointers %s and %s", l.IDs, p.Names(5), p.IDPointer(3), p.IDPointer(4))
	}
	request{body: jobs(`"job_id":1`, ``)}.refused(t, "/1/job_id: is missing")
	request{body: jobs(``, `"job_id":2`)}.refused(t, "/1/job_id: not on the first job")
	request{body: jobs(`"job_id":1`, `"job_id":3`, `"job_id":4`)}.refused(t, "/1/job_id: must be 2, not 3")
	request{body: jobs(`"job_id":1,"array":{"count":2}`, `"job_id":2`)}.refused(t, "/1/job_id: must be 3")
	request{body: jobs(`"job_id":"1"`, `"job_id":2`)}.refused(t, "/0/job_id: whole number")
}

func TestAnUnreadFirstJobIsTheOnlyFault(t *testing.T) {
	request{
		body:   jobs(`"job_id":7,"name":"`+strings.Repeat("x", 100)+`"`, `"job_id":8,"parent_ids":[7]`, `"job_id":9`),
		limits: func(l *batch.Limits) { l.SpecBytes = 100 },
	}.refused(t, "/0: limit of 100")
}

func TestLimitsAreExact(t *testing.T) {
	for _, c := range []struct {
		name, body string
		limit      func(*batch.Limits) *int64
		needs      int64
		fault      string
	}{
		{"jobs", jobs(``, ``, ``), func(l *batch.Limits) *int64 { return &l.JobsPerRequest }, 3, "/2: limit of 2 jobs"},
		{"count", jobs(``, `"array":{"count":9}`), func(l *batch.Limits) *int64 { return &l.JobsPerRequest }, 2, "/1/array/count: limit of 1 jobs"},
		{"ids", jobs(`"array":{"count":5}`, `"array":{"count":9}`), func(l *batch.Limits) *int64 { return &l.IDsPerBatch }, 14, "/1/array/count: limit of 13 job ids"},
		{"items", jobs(`"array":{"items":[{},{},{}]}`), func(l *batch.Limits) *int64 { return &l.JobsPerRequest }, 3, "/0/array/items: limit of 2 jobs"},
		{"edges", jobs(`"name":"a",`+items(3), `"after":["a"],`+items(4)),
			func(l *batch.Limits) *int64 { return &l.EdgesPerRequest }, 12, "/1/after: limit of 11 edges"},
		{"edges of arrays with a count", jobs(`"name":"a","array":{"count":30}`, `"after":["a"],`+items(4), `"after":["a"],"array":{"count":50}`),
			func(l *batch.Limits) *int64 { return &l.EdgesPerRequest }, 5, "/2/after: limit of 4 edges"},
		{"edges from a long run", jobs(`"job_id":2000000001,"parent_ids":["1-2000000000"],` + items(2)),
			func(l *batch.Limits) *int64 { return &l.EdgesPerRequest }, 2000, "/0/parent_ids: limit of 1999 edges"},
		{"edges given twice", jobs(``, `"name":"a",`+items(3), `"after":["a"],"parent_ids":["1-3"]`),
			func(l *batch.Limits) *int64 { return &l.EdgesPerRequest }, 4, "/2/parent_ids: limit of 3 edges"},
		{"labels", jobs(`"name":"abc","attributes":{"k":"vvv"},"array":{"count":10}`),
			func(l *batch.Limits) *int64 { return &l.AttributeBytes }, 10, "/0/array/count: limit of 9 bytes"},
		{"an element", jobs(`"array":{"items":[{},{"A":"b"}]}`),
			func(l *batch.Limits) *int64 { return &l.SpecBytes }, int64(len(`{"command":"x","array":{"items":[{"A":"b"}]}}`)), "/0/array/items/1: 45 bytes"},
	} {
		t.Run(c.name, func(t *testing.T) {
			request{body: c.body, limits: func(l *batch.Limits) { *c.limit(l) = c.needs }}.accepted(t)
			request{body: c.body, limits: func(l *batch.Limits) { *c.limit(l) = c.needs - 1 }}.refused(t, c.fault)
		})
	}
}

// Each would exhaust the memory if it were expanded before it was refused.
func TestShortRequestsForHugeThings(t *testing.T) {
	request{body: jobs(`"array":{"count":1e12}`)}.refused(t, "/0/array/count: limit of 100000000 job ids")
	request{body: jobs(`"array":{"count":5000},"name":"` + strings.Repeat("n", 140_000) + `"`)}.refused(t, "/0/array/count: at most 134217 bytes of name")
	mostIDs := func(l *batch.Limits) { l.IDsPerBatch = batch.MaxJobID }
	request{body: jobs(`"array":{"count":2e9}`, `"array":{"count":2e9}`), limits: mostIDs}.refused(t, "/1/array/count: limit of 2147483647 job ids")
	request{body: jobs(`"job_id":2000000001,"parent_ids":["1-2000000000"],` + items(2001))}.refused(t, "/0/parent_ids: limit of 2000000 edges")
	request{body: jobs(`"name":"a",`+items(50000), `"after":["a"],`+items(50000))}.refused(t, "/1/after: put one job between")
}

func TestDigest(t *testing.T) {
	digest := func(body string) [32]byte {
		p, _ := request{body: body}.accepted(t)
		return p.Digest
	}
	const job = `{"command":"a b","array":{"items":[{"command":"c"},{"command":"d"}]}}`
	want := digest(job)
	for _, same := range []string{"[" + job + "]", `{"jobs":[` + job + `]}`, "\uFEFF" + strings.NewReplacer(",", " ,\r\n", ":", ": ").Replace(job)} {
		if digest(same) != want {
			t.Errorf("%s counts as other content", same)
		}
	}
	for _, other := range []string{
		strings.Replace(job, "a b", "ab", 1), strings.Replace(job, `"d"`, `"e"`, 1), job + job,
		`{"command":"a b","array":{"items":[{"command":"c"}]}} {"command":"d"}`,
	} {
		if digest(other) == want {
			t.Errorf("%s counts as the same content", other)
		}
	}
}

func TestSizesAndTallies(t *testing.T) {
	p, l := request{start: 11, body: jobs(`"name":"a"`, `"resources":{"cpu":2,"memory":"highmem","storage":"1G"},"array":{"count":2}`,
		`"resources":{"cpu":"1000m"},"always_run":true`, `"after":["a"]`)}.accepted(t)
	sizes, totals := p.Sizes(11)
	wantSizes := []batch.Size{
		{Shape: batch.Shape{Pool: "standard", CoresMcpu: 1000, MemoryBytes: 3.75e9, Preemptible: true}, NJobs: 3, JobIDs: "11,14-15"},
		{Shape: batch.Shape{Pool: "highmem", CoresMcpu: 2000, MemoryBytes: 13e9, StorageBytes: 1e9, Preemptible: true}, NJobs: 2, JobIDs: "12-13"},
	}
	if !slices.Equal(sizes, wantSizes) || totals != (batch.Totals{CoresMcpu: 7000, MemoryBytes: 37.25e9, StorageBytes: 2e9}) {
		t.Errorf("got %+v and %+v", sizes, totals)
	}
	want := map[plan.Bucket]plan.Tally{
		{Pool: "standard"}: {Jobs: 3, Ready: 2, ReadyMcpu: 2000, ReadyCancellable: 1, ReadyCancellableMcpu: 1000},
		{Pool: "highmem"}:  {Jobs: 2, Ready: 2, ReadyMcpu: 4000, ReadyCancellable: 2, ReadyCancellableMcpu: 4000},
	}
	if !maps.Equal(l.Tallies, want) || l.Ready() != 4 || !p.SetsRareFields() {
		t.Errorf("got %+v", l.Tallies)
	}
}

func TestTotalsDoNotOverflow(t *testing.T) {
	p, _ := request{body: jobs(`"array":{"count":10000}`)}.accepted(t)
	p.Shapes[0].StorageBytes = 1 << 50
	if _, totals := p.Sizes(1); totals.StorageBytes != math.MaxInt64 {
		t.Errorf("got %+v", totals)
	}
}
