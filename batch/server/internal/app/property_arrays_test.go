package app_test

import (
	"fmt"
	"slices"

	"pgregory.net/rapid"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/app"
)

// These steps of TestAppAgreesWithTheModel join arrays, split them and read parts of them.

// addJoinedArrays sends an array, another that follows it by after_each, and a job that waits for some of them.
func (r *run) addJoinedArrays(t *rapid.T) {
	m, count, name := r.pick(t), between(t, 2, 5, "count"), fmt.Sprint("array ", len(r.sent))
	first := m.nextUpdate(0).start
	someIDs := rapid.SliceOfN(rapid.Int64Range(max(1, first), max(1, first)+count-1), 0, 2)
	specs := []modelSpec{
		{command: "first", name: name, count: count},
		{command: "second", name: name + " again", count: count, afterEach: name, parents: someIDs.Draw(t, "parents"), alwaysRun: rapid.Bool().Draw(t, "always_run")},
		{command: "last", after: name + " again", parents: someIDs.Draw(t, "parents")},
	}
	for some := range slices.Chunk(specs, int(between(t, 1, 3, "specs to a request"))) {
		r.sendBunch(t, m, 0, "", modelBunch{specs: some})
	}
}

// reprioritise changes one job alone, which splits its array there.
func (r *run) reprioritise(t *rapid.T) {
	m := r.pick(t)
	ids := slices.DeleteFunc(m.ids(), func(id int64) bool {
		j := m.jobs[id]
		return !m.isCommitted(id) || j.cancelPending || j.state != batch.Pending && j.state != batch.Ready
	})
	if m.deleted || m.cancelled || len(ids) == 0 {
		t.Skip("no job waits")
	}
	id := rapid.SampledFrom(ids).Draw(t, "job")
	m.jobs[id].priority = upTo(t, 2, "priority")
	_, err := r.App.ChangeJob(r.ctx, r.caller, m.id, id, m.jobs[id].priority, app.Guard{})
	must(t, err)
}

// search reads a page, which may start and end inside an array.
func (r *run) search(t *rapid.T) {
	m := r.pick(t)
	if m.deleted {
		t.Skip("the batch is deleted")
	}
	q := batch.JobQuery{
		Page:   batch.Page{After: between(t, 0, int64(len(m.jobs)), "after"), Limit: 1 + upTo(t, 6, "limit")},
		States: rapid.SliceOfN(rapid.SampledFrom(batch.JobStates), 0, 3).Draw(t, "states"),
	}
	page, err := r.App.Jobs(r.ctx, r.caller, m.id, q)
	var got, want []string
	for _, j := range page.Jobs {
		got = append(got, fmt.Sprint(j.JobID, j.State, j.Name, j.Priority))
	}
	for _, id := range m.ids() {
		j := m.jobs[id]
		if id > q.After && len(want) < q.Limit && m.isCommitted(id) && (len(q.States) == 0 || slices.Contains(q.States, j.state)) {
			want = append(want, fmt.Sprint(id, j.state, j.name, j.priority))
		}
	}
	agree(t, "the page", got, want, err)
}
