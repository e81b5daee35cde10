package app_test

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/batch/server/internal/apptest"
	"example.com/sheaf/db"
	"example.com/sheaf/db/dbtest"
)

// Defaults that make a run short and repeatable. Search further with -rapid.seed=0 -rapid.checks=1000.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40", "rapid.steps": "50"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

func TestMain(m *testing.M) {
	plan.MaxEdgesPerRun = 1 // The arrays here are too short to be stored as long runs of parents otherwise.
	dbtest.Main(m)
}

func TestAppAgreesWithTheModel(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, url string) {
		s := newServer(t, url)
		rapid.Check(t, func(rt *rapid.T) {
			r := &run{server: s, createKeys: modelKeys{}}
			defer s.emptyTheDatabase(t)
			r.create(rt)
			rt.Repeat(map[string]func(*rapid.T){
				"": r.compareStatuses, "add": r.add, "add more": r.add, "add what is missing": r.fill, "commit": r.commit, "reserve": r.reserve,
				"resend": r.resend, "run a job": r.runJob, "background tasks": r.backgroundTasks, "something rare": r.rare,
				"reprioritise": r.reprioritise, "search": r.search, "add joined arrays": r.addJoinedArrays,
			})
			r.compareJobs(rt)
		})
	})
}

// server is what all the runs on one database share. It has no driver, so the test runs the rounds.
type server struct {
	*apptest.Server
	ctx    context.Context
	clock  *dbtest.Clock
	caller *app.Caller
	epoch  int64
}

func newServer(t *testing.T, url string) *server {
	clock := dbtest.StoppedClock()
	s := apptest.New(t, url, apptest.OpenDir(t, t.TempDir()), clock).Start()
	s.DB.MaxUnindexedJobs = 0 // The batches here are too small to get an index of names otherwise.
	lease, err := s.DB.Lease(t.Context())
	must(t, err)
	return &server{Server: s, ctx: t.Context(), clock: clock, caller: s.SignIn(apptest.AdminToken), epoch: lease.Epoch}
}

func (s *server) listBatches(t rapid.TB) []batch.Batch {
	page, err := s.App.Batches(s.ctx, s.caller, batch.BatchQuery{Page: batch.Page{Limit: 1000}})
	must(t, err)
	return page.Batches
}

func (s *server) emptyTheDatabase(t *testing.T) {
	for _, b := range s.listBatches(t) {
		_, err := s.App.Delete(s.ctx, s.caller, b.ID)
		must(t, err)
	}
	must(t, s.Housekeeper.RunBackgroundTasks(s.ctx))
}

// run drives the app and the model side by side.
type run struct {
	*server
	batches    []*modelBatch
	createKeys modelKeys
	sent       []func(*rapid.T)
}

func agree(t *rapid.T, what string, got, want any, errs ...error) {
	t.Helper()
	if g, w := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); g != w {
		t.Fatalf("%s:\nthe app:   %s %v\nthe model: %s", what, g, errs, w)
	}
}

func must(t rapid.TB, err error) {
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
		if s.afterEach != "" {
			members["after_each"] = []string{s.afterEach}
		}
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

func (r *run) submission(key string, b modelBunch) app.Submission {
	sub := app.Submission{Caller: r.caller, Key: key, Faults: new(validate.Faults)}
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
	var id int64 // only the app can say which id a new batch has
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

// runJob starts a job, ends one, or does both, each in a round as the driver would.
func (r *run) runJob(t *rapid.T) {
	m := r.pick(t)
	ids := slices.DeleteFunc(m.ids(), func(id int64) bool { return !m.canStart(id) && m.jobs[id].state != batch.Running })
	if m.deleted || len(ids) == 0 {
		t.Skip("no job can start or end")
	}
	id := rapid.SampledFrom(ids).Draw(t, "job")
	if m.canStart(id) {
		r.startJob(t, m, id)
		if upTo(t, 3, "leave it running") == 3 {
			return
		}
	}
	r.endJob(t, m, id)
}

func (r *run) startJob(t *rapid.T, m *modelBatch, id int64) {
	var startable []int64
	must(t, r.DB.InRound(r.ctx, r.epoch, func(round *db.Round) error {
		candidates, err := round.Peek(m.id, len(m.jobs), schedule.Skip{})
		if err != nil {
			return err
		}
		startable = nil
		for _, c := range candidates {
			startable = append(startable, c.JobID)
		}
		if !slices.Contains(startable, id) {
			return nil // The comparison below reports it.
		}
		attempts, err := round.Start(m.id, []int64{id})
		if err != nil {
			return err
		}
		m.jobs[id].attempt = attempts[0]
		return nil
	}))
	queue := slices.DeleteFunc(m.ids(), func(id int64) bool { return !m.canStart(id) })
	slices.SortStableFunc(queue, func(a, b int64) int { return m.jobs[b].priority - m.jobs[a].priority })
	agree(t, "the jobs that can start", startable, queue)
	m.jobs[id].state = batch.Running
}

func (r *run) endJob(t *rapid.T, m *modelBatch, id int64) {
	exitCode := upTo(t, 1, "exit code")
	ended := db.EndedAttempt{
		RunningAttempt: m.jobs[id].attempt,
		Result:         lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: &exitCode},
		EndedAt:        r.clock.Now(),
	}
	must(t, r.DB.InRound(r.ctx, r.epoch, func(round *db.Round) error { return round.Finish(m.id, []db.EndedAttempt{ended}) }))
	m.jobs[id].state = []batch.JobState{batch.Success, batch.Failed}[exitCode]
	m.advance(false)
}

func asJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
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
		r.clock.Advance(8 * 24 * time.Hour)
		must(t, r.Housekeeper.Expire(r.ctx))
		must(t, r.Housekeeper.Sweep(r.ctx))
		for _, m := range r.batches {
			m.discardOpenUpdates(batch.CodeUpdateExpired)
		}
	}
}

func (r *run) compareStatuses(t *rapid.T) {
	got, want := map[int64]modelStatus{}, map[int64]modelStatus{}
	for _, b := range r.listBatches(t) {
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
			if j.afterEach != "" {
				spec["parent_ids"] = append(slices.Clone(j.parents), j.eachParent)
			}
			if *j.update.ownIDs {
				spec["job_id"] = id
			}
			agree(t, what, []any{got.State, got.Name, got.ListParents(), string(got.Spec)}, []any{j.state, j.name, j.parentIDs, asJSON(spec)}, err)
		}
	}
	_, err := r.App.Check(r.ctx, func(problem string) { t.Error(problem) })
	must(t, err)
}
