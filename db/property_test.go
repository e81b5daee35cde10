package db_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/apptest"
)

// Defaults that make a run short and repeatable. Search further with -rapid.seed=0 -rapid.checks=1000.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40", "rapid.steps": "50"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

func TestServiceAgreesWithTheModel(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		server := apptest.New(t, f.url, apptest.OpenDir(t, t.TempDir()), f.Clock).Start()
		f.DB = server.DB
		f.IndexEveryName()
		token, err := server.App.RecoverToken(t.Context(), "admin")
		f.ok(err)
		caller := server.SignIn(token)
		rapid.Check(t, func(rt *rapid.T) {
			r := &run{ctx: t.Context(), f: f, Server: server, caller: caller, createKeys: modelKeys{}}
			defer r.emptyTheDatabase()
			r.create(rt)
			rt.Repeat(map[string]func(*rapid.T){
				"": r.compareStatuses, "add": r.add, "add more": r.add, "add what is missing": r.fill, "commit": r.commit, "reserve": r.reserve,
				"resend": r.resend, "end a job": r.endJob, "background tasks": r.backgroundTasks, "something rare": r.rare,
			})
			r.compareJobs(rt)
		})
	})
}

// run drives the service and the model side by side.
type run struct {
	*apptest.Server
	ctx        context.Context
	f          *fixture
	caller     *apptest.Caller
	batches    []*modelBatch
	createKeys modelKeys
	sent       []func(*rapid.T)
}

func (r *run) emptyTheDatabase() {
	for _, id := range r.f.listBatches(nil, batch.BatchQuery{}) {
		r.f.done(r.App.Delete(r.ctx, r.caller, id))
	}
	r.f.ok(r.Housekeeper.RunBackgroundTasks(r.ctx))
}

func agree(t *rapid.T, what string, got, want any, errs ...error) {
	t.Helper()
	if g, w := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); g != w {
		t.Fatalf("%s:\nthe service: %s %v\nthe model:   %s", what, g, errs, w)
	}
}

func must(t *rapid.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// send makes a request of both, and keeps it to be sent again.
func (r *run) send(t *rapid.T, m *modelBatch, what string, real func() (batch.Update, bool, error), model func() outcome) {
	request := func(t *rapid.T) {
		update, replayed, err := real()
		update.StartGroupID = 0 // the model has no job groups
		got, want := outcome{"", update, replayed}, outcome{code: batch.CodeNotFound}
		if err != nil {
			got = outcome{code: batch.CodeOf(err)}
		}
		if m == nil || !m.deleted {
			want = model()
		}
		t.Logf("%s: %+v", what, got)
		agree(t, what, got, want, err)
	}
	r.sent = append(r.sent, request)
	request(t)
}

func (r *run) resend(t *rapid.T) { r.sent[len(r.sent)-1-upTo(t, int64(len(r.sent)-1), "ago")](t) }

func upTo(t *rapid.T, most int64, label string) int { return int(between(t, 0, most, label)) }

func between(t *rapid.T, least, most int64, label string) int64 {
	return rapid.Int64Range(least, max(least, most)).Draw(t, label)
}

func drawKey(t *rapid.T) string {
	return rapid.SampledFrom([]string{"", "", "k", "K", "l"}).Draw(t, "key")
}

// pick favours the latest batch, so that some get a long history.
func (r *run) pick(t *rapid.T) *modelBatch {
	if len(r.batches) == 0 || r.batches[len(r.batches)-1].deleted {
		r.create(t)
		if len(r.batches) == 0 {
			t.Skip("there is no batch")
		}
	}
	if upTo(t, 3, "an older batch") < 3 {
		return r.batches[len(r.batches)-1]
	}
	return r.batches[upTo(t, int64(len(r.batches)-1), "batch")]
}

// drawBunch makes size jobs, most of them sound if they get ids from start.
func drawBunch(t *rapid.T, start, size int64, ownIDs bool) (b modelBunch) {
	if ownIDs {
		b.firstID = start
	}
	names := rapid.SampledFrom([]string{"", "a", "b"})
	for b.size() < size {
		s := modelSpec{
			command: fmt.Sprint("echo ", upTo(t, 99, "command")), name: names.Draw(t, "name"),
			count: between(t, 0, size-b.size(), "count"), alwaysRun: upTo(t, 3, "always_run") == 3,
		}
		if own := start + b.size(); own > 1 {
			s.parents = rapid.SliceOfN(rapid.Int64Range(1, own-1), 0, 2).Draw(t, "parents")
			if rapid.Bool().Draw(t, "after a name") {
				s.after = names.Draw(t, "after")
			}
		}
		b.specs = append(b.specs, s)
		for i := range b.specs {
			if b.specs[i].after == s.name {
				b.specs[i].after = ""
			}
		}
	}
	return b
}

func (s modelSpec) members() map[string]any {
	members := map[string]any{"command": s.command, "name": s.name, "parent_ids": s.parents, "always_run": s.alwaysRun}
	if s.after != "" {
		members["after"] = []string{s.after}
	}
	return members
}

func (b modelBunch) json() string {
	var list []map[string]any
	id := b.firstID
	for _, s := range b.specs {
		members := s.members()
		if s.count > 0 {
			members["array"] = map[string]any{"count": s.count}
		}
		if b.firstID != 0 {
			members["job_id"] = id
		}
		list, id = append(list, members), id+max(1, s.count)
	}
	return asJSON(list)
}

func (r *run) submission(key string, b modelBunch) apptest.Submission {
	sub := apptest.Submission{Caller: r.caller, Key: key, Faults: new(validate.Faults)}
	if b.specs != nil {
		sub.Jobs = func(sink decode.Sink) error { return decode.Bunch([]byte(b.json()), r.App.Limits(), sub.Faults, sink) }
	}
	return sub
}

func (r *run) create(t *rapid.T) {
	key, size := drawKey(t), between(t, -1, 6, "n_jobs")
	var settings batch.Settings
	var b modelBunch
	if size >= 0 {
		settings.NJobs = &size
		if rapid.Bool().Draw(t, "in one step") {
			b = drawBunch(t, 1, size, rapid.Bool().Draw(t, "own ids"))
		}
	}
	var id int64 // only the service can say which id a new batch has
	content := fmt.Sprint(size, " ", b.json())
	r.send(t, nil, fmt.Sprintf("create %q %s", key, content), func() (batch.Update, bool, error) {
		reply, err := r.App.Create(r.ctx, settings, r.submission(key, b))
		id = reply.Body.ID
		return batch.Update{BatchID: id, NJobs: reply.Body.NJobs}, reply.Replayed, err
	}, func() outcome {
		return r.createKeys.once(key, content, func() outcome {
			m := newModelBatch(id, size)
			if b.specs != nil {
				if refusal := m.add(1, b); refusal.code != "" {
					return refusal
				}
				m.commit(1, nil)
			}
			r.batches = append(r.batches, m)
			return outcome{Update: batch.Update{BatchID: id, NJobs: b.size()}}
		})
	})
}

func (r *run) sendBunch(t *rapid.T, m *modelBatch, updateID int64, key string, b modelBunch) {
	r.send(t, m, fmt.Sprintf("add to %d/%d %q %s", m.id, updateID, key, b.json()), func() (batch.Update, bool, error) {
		reply, err := r.App.Add(r.ctx, m.id, updateID, r.submission(key, b))
		return reply.Body.Update, reply.Replayed, err
	}, func() outcome {
		result := m.jobKeys.once(key, fmt.Sprint(max(1, updateID), b.json()), func() outcome { return m.add(updateID, b) })
		if result.code != "" && updateID <= 1 {
			m.updates[0].refused = true
		}
		return result
	})
}

// drawUpdate now and then gives one that does not exist.
func drawUpdate(t *rapid.T, m *modelBatch, least int64) int64 {
	return between(t, least, int64(len(m.updates)+upTo(t, 3, "too far")/3), "update")
}

// add sends any bunch to any update.
func (r *run) add(t *rapid.T) {
	m := r.pick(t)
	updateID, start := drawUpdate(t, m, 0), m.nextUpdate(0).start
	if 0 < updateID && updateID <= int64(len(m.updates)) {
		start = m.updates[updateID-1].start
	}
	start = max(1, start+between(t, -1, 4, "offset"))
	r.sendBunch(t, m, updateID, drawKey(t), drawBunch(t, start, between(t, 1, 3, "jobs"), upTo(t, 2, "own ids") == 2))
}

// fill sends what an open update lacks, in any order, since chance alone would seldom complete one.
func (r *run) fill(t *rapid.T) {
	m := r.pick(t)
	open := slices.DeleteFunc(slices.Clone(m.updates), func(u *modelUpdate) bool { return u.closed != "" })
	if len(open) == 0 {
		t.Skip("no update is open")
	}
	u := open[upTo(t, int64(len(open)-1), "update")]
	own := *cmp.Or(u.ownIDs, new(rapid.Bool().Draw(t, "own ids")))
	var missing idset.Set
	for id := u.start; id < u.start+u.size || u.size < 0 && id <= m.lastID(u)+2; id++ {
		if m.jobs[id] == nil {
			missing = missing.Append(batch.IDRange{First: id, Last: id})
		}
	}
	pieces := slices.Concat(slices.Collect(missing.Chunks(2))...)
	if own {
		pieces = rapid.Permutation(pieces).Draw(t, "order")
	}
	for _, ids := range pieces {
		r.sendBunch(t, m, u.id, "", drawBunch(t, ids.First, ids.Len(), own))
	}
	if rapid.Bool().Draw(t, "and commit") {
		r.sendCommit(t, m, u.id, nil)
	}
}

func (r *run) sendCommit(t *rapid.T, m *modelBatch, updateID int64, expected *int64) {
	r.send(t, m, fmt.Sprintf("commit %d/%d %s", m.id, updateID, asJSON(expected)), func() (batch.Update, bool, error) {
		reply, err := r.App.Commit(r.ctx, r.caller, m.id, updateID, expected)
		return reply.Body, reply.Replayed, err
	}, func() outcome { return m.commit(updateID, expected) })
}

func (r *run) commit(t *rapid.T) {
	m := r.pick(t)
	r.sendCommit(t, m, drawUpdate(t, m, 1), rapid.Ptr(rapid.Int64Range(0, 6), true).Draw(t, "n_jobs"))
}

func (r *run) reserve(t *rapid.T) {
	m, key, size := r.pick(t), drawKey(t), between(t, 1, 5, "n_jobs")
	r.send(t, m, fmt.Sprintf("reserve %d in %d %q", size, m.id, key), func() (batch.Update, bool, error) {
		reply, err := r.App.OpenUpdate(r.ctx, r.caller, m.id, size, 0, key)
		return reply.Body, reply.Replayed, err
	}, func() outcome {
		return m.otherKeys.once(key, fmt.Sprint(size), func() outcome { return m.reserve(size) })
	})
}

func (r *run) endJob(t *rapid.T) {
	m := r.pick(t)
	ready := slices.DeleteFunc(m.ids(), func(id int64) bool { return m.jobs[id].state != batch.Ready })
	if m.deleted || len(ready) == 0 {
		t.Skip("no job is ready")
	}
	id, state := rapid.SampledFrom(ready).Draw(t, "job"), rapid.SampledFrom([]batch.JobState{batch.Success, batch.Failed}).Draw(t, "end")
	must(t, r.f.EndJob(r.ctx, m.id, id, state == batch.Success))
	m.jobs[id].state = state
	m.advance(false)
}

func (r *run) backgroundTasks(t *rapid.T) {
	must(t, r.Housekeeper.RunBackgroundTasks(r.ctx))
	for _, m := range r.batches {
		m.advance(true)
	}
}

// rare holds the steps that cut a history short.
func (r *run) rare(t *rapid.T) {
	switch m := r.pick(t); rapid.SampledFrom([]string{"create", "cancel", "create", "delete", "wait"}).Draw(t, "step") {
	case "create":
		r.create(t)
	case "cancel":
		r.send(t, m, fmt.Sprint("cancel ", m.id), func() (batch.Update, bool, error) {
			reply, err := r.App.Cancel(r.ctx, r.caller, m.id)
			return batch.Update{}, reply.Replayed, err
		}, func() (o outcome) {
			o.replayed, m.cancelled = m.cancelled, true
			m.discardOpenUpdates(batch.CodeBatchCancelled)
			return o
		})
	case "delete":
		r.send(t, nil, fmt.Sprint("delete ", m.id), func() (batch.Update, bool, error) {
			replayed, err := r.App.Delete(r.ctx, r.caller, m.id)
			return batch.Update{}, replayed, err
		}, func() (o outcome) {
			o.replayed, m.deleted = m.deleted, true
			maps.DeleteFunc(r.createKeys, func(_ string, k keyRecord) bool { return k.BatchID == m.id })
			return o
		})
	case "wait":
		r.f.Advance(8 * day)
		must(t, r.Housekeeper.Expire(r.ctx))
		must(t, r.Housekeeper.Sweep(r.ctx))
		for _, m := range r.batches {
			m.discardOpenUpdates(batch.CodeUpdateExpired)
		}
	}
}

func (r *run) compareStatuses(t *rapid.T) {
	page, err := r.App.Batches(r.ctx, r.caller, batch.BatchQuery{Page: batch.Page{Limit: 1000}})
	must(t, err)
	got, want := map[int64]modelStatus{}, map[int64]modelStatus{}
	for _, b := range page.Batches {
		got[b.ID] = modelStatus{b.State, b.Counts, b.Staged, b.CancelRequested}
	}
	for _, m := range r.batches {
		if !m.deleted {
			want[m.id] = m.status()
		}
	}
	agree(t, "the statuses", got, want)
}

func (r *run) compareJobs(t *rapid.T) {
	for _, m := range r.batches {
		for _, id := range m.ids() {
			got, err := r.App.Job(r.ctx, r.caller, m.id, id)
			what, j := fmt.Sprintf("job %d of batch %d", id, m.id), m.jobs[id]
			if m.deleted || !m.isCommitted(id) {
				agree(t, what, batch.CodeOf(err), batch.CodeNotFound)
				continue
			}
			spec := j.members()
			if j.count > 0 {
				spec["env"] = map[string]string{batch.ArrayIndexVar: fmt.Sprint(j.index)}
			}
			if *j.update.ownIDs {
				spec["job_id"] = id
			}
			agree(t, what, []any{got.State, got.Name, got.ParentIDs, string(got.Spec)}, []any{j.state, j.name, j.parentIDs, asJSON(spec)}, err)
		}
	}
	_, err := r.App.Check(r.ctx, func(problem string) { t.Error(problem) })
	must(t, err)
}
