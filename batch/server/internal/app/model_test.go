package app_test

import (
	"cmp"
	"maps"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
)

// This file says what a batch does, in the plainest way. property_test.go checks the app against it.

// modelSpec is a job or an array as sent. It never waits for the name of a later spec in its request.
type modelSpec struct {
	command, name, after, afterEach string
	count                           int64 // 0 for a single job
	parents                         []int64
	alwaysRun                       bool
}

type modelBunch struct {
	firstID int64 // 0 if the server gives the ids
	specs   []modelSpec
}

func (b modelBunch) size() (n int64) {
	for _, s := range b.specs {
		n += max(1, s.count)
	}
	return n
}

type modelJob struct {
	modelSpec
	index, eachParent int64
	priority          int
	update            *modelUpdate
	parentIDs         []int64
	state             batch.JobState
	cancelPending     bool
	// attempt is what the round that started the job returned.
	attempt db.RunningAttempt
}

type modelUpdate struct {
	id, start, size int64 // size is -1 until it is known
	// closed is what a further bunch is refused with.
	closed batch.Code
	ownIDs *bool
	// refused is true once a bunch for it has been refused.
	refused bool
}

func (u *modelUpdate) committed() bool { return u.closed == batch.CodeUpdateCommitted }

// outcome is what a write answers.
type outcome struct {
	code batch.Code
	batch.Update
	replayed bool
}

func (o outcome) again() outcome { o.replayed = true; return o }

type keyRecord struct {
	content string
	outcome
}

type modelKeys map[string]keyRecord

// once runs a write unless its key has been used.
func (keys modelKeys) once(key, content string, write func() outcome) outcome {
	if first, ok := keys[key]; ok && first.content == content {
		return first.again()
	} else if ok {
		return outcome{code: batch.CodeKeyReused}
	}
	result := write()
	if key != "" && result.code == "" {
		keys[key] = keyRecord{content, result}
	}
	return result
}

type modelBatch struct {
	id                 int64
	updates            []*modelUpdate
	jobs               map[int64]*modelJob
	byIDs              map[string]outcome // bunches with their own ids, by content
	jobKeys, otherKeys modelKeys
	cancelled, deleted bool
}

func newModelBatch(id, size int64) *modelBatch {
	return &modelBatch{
		id: id, updates: []*modelUpdate{{id: 1, start: 1, size: size}},
		jobs: map[int64]*modelJob{}, byIDs: map[string]outcome{}, jobKeys: modelKeys{}, otherKeys: modelKeys{},
	}
}

func (m *modelBatch) ids() []int64 { return slices.Sorted(maps.Keys(m.jobs)) }

func (m *modelBatch) isCommitted(id int64) bool {
	return m.jobs[id] != nil && m.jobs[id].update.committed()
}

func (m *modelBatch) canStart(id int64) bool {
	j := m.jobs[id]
	return j.state == batch.Ready && (!m.cancelled || j.alwaysRun)
}

func (m *modelBatch) lastID(u *modelUpdate) int64 {
	last := u.start - 1
	for id, j := range m.jobs {
		if j.update == u {
			last = max(last, id)
		}
	}
	return last
}

func (m *modelBatch) nextUpdate(size int64) *modelUpdate {
	last := m.updates[len(m.updates)-1]
	return &modelUpdate{id: last.id + 1, start: last.start + last.size, size: size}
}

func (m *modelBatch) receipt(u *modelUpdate) outcome {
	return outcome{Update: batch.Update{BatchID: m.id, UpdateID: u.id, StartJobID: u.start, NJobs: max(0, u.size)}}
}

func (m *modelBatch) reserve(size int64) outcome {
	switch {
	case m.updates[0].size < 0:
		return outcome{code: batch.CodeBatchOpen}
	case m.cancelled:
		return outcome{code: batch.CodeBatchCancelled}
	}
	u := m.nextUpdate(size)
	m.updates = append(m.updates, u)
	return m.receipt(u)
}

func (m *modelBatch) add(updateID int64, b modelBunch) outcome {
	if first, ok := m.byIDs[b.json()]; ok {
		return first.again()
	}
	if updateID > int64(len(m.updates)) {
		return outcome{code: batch.CodeNotFound}
	}
	u, own, n := m.updates[max(1, updateID)-1], b.firstID != 0, b.size()
	appends := updateID == 0 && u.committed() && !own
	if appends {
		if u = m.nextUpdate(n); m.cancelled {
			u.closed = batch.CodeBatchCancelled
		}
	}
	start := cmp.Or(b.firstID, m.lastID(u)+1)
	switch {
	case u.closed != "":
		return outcome{code: u.closed}
	case u.ownIDs != nil && *u.ownIDs != own, start < u.start, u.size >= 0 && start+n > u.start+u.size:
		return outcome{code: batch.CodeInvalid}
	case slices.ContainsFunc(m.ids(), func(id int64) bool { return start <= id && id < start+n }):
		return outcome{code: batch.CodeIDConflict}
	}
	added, ok := m.expand(b, u, start)
	if !ok || m.bringsANameTooLate(b, u) {
		return outcome{code: batch.CodeInvalid}
	}
	if appends && !m.earlierParentsAreCommitted(u, added) {
		return outcome{code: batch.CodeParentMissing}
	}
	maps.Copy(m.jobs, added)
	if u.ownIDs = &own; appends {
		u.closed, m.updates = batch.CodeUpdateCommitted, append(m.updates, u)
		m.advance(false)
	}
	result := outcome{Update: batch.Update{BatchID: m.id, UpdateID: u.id, StartJobID: start, NJobs: n}}
	if own {
		m.byIDs[b.json()] = result
	}
	return result
}

func (m *modelBatch) bringsANameTooLate(b modelBunch, u *modelUpdate) bool {
	for _, j := range m.jobs {
		isAwaited := func(s modelSpec) bool { return s.name != "" && (s.name == j.after || s.name == j.afterEach) }
		if j.update == u && slices.ContainsFunc(b.specs, isAwaited) {
			return true
		}
	}
	return false
}

func (m *modelBatch) expand(b modelBunch, u *modelUpdate, id int64) (added map[int64]*modelJob, ok bool) {
	added = map[int64]*modelJob{}
	named := func(jobs map[int64]*modelJob, name string) (ids []int64) {
		for id, j := range jobs {
			if j.name == name && (j.update == u || j.update.committed()) {
				ids = append(ids, id)
			}
		}
		return ids
	}
	for _, s := range b.specs {
		var parents []int64
		if s.after != "" {
			parents = append(named(added, s.after), named(m.jobs, s.after)...)
			inUpdate := func(id int64) bool { return added[id] != nil || m.jobs[id].update == u }
			if slices.ContainsFunc(parents, inUpdate) {
				parents = slices.DeleteFunc(parents, func(id int64) bool { return id >= u.start && !inUpdate(id) })
			}
			if parents == nil {
				return nil, false
			}
		}
		parents = slices.Compact(slices.Sorted(slices.Values(append(parents, s.parents...))))
		if len(parents) > 0 && slices.Max(parents) >= id {
			return nil, false
		}
		var array []int64
		if s.afterEach != "" {
			array = append(named(added, s.afterEach), named(m.jobs, s.afterEach)...)
			inUpdate := slices.DeleteFunc(slices.Clone(array), func(id int64) bool { return added[id] == nil && m.jobs[id].update != u })
			if len(inUpdate) > 0 {
				array = inUpdate
			}
			slices.Sort(array)
			if int64(len(array)) != s.count || array[s.count-1] != array[0]+s.count-1 || array[0] >= id {
				return nil, false
			}
		}
		for i := range max(1, s.count) {
			added[id] = &modelJob{modelSpec: s, index: i, update: u, parentIDs: parents, state: batch.Pending}
			if array != nil {
				added[id].eachParent = array[i]
				added[id].parentIDs = slices.Compact(slices.Sorted(slices.Values(append(slices.Clone(parents), array[i]))))
			}
			id++
		}
	}
	return added, true
}

func (m *modelBatch) earlierParentsAreCommitted(u *modelUpdate, jobs map[int64]*modelJob) bool {
	for _, j := range jobs {
		if j.update == u && slices.ContainsFunc(j.parentIDs, func(id int64) bool { return id < u.start && !m.isCommitted(id) }) {
			return false
		}
	}
	return true
}

func (m *modelBatch) commit(updateID int64, expected *int64) outcome {
	if updateID > int64(len(m.updates)) {
		return outcome{code: batch.CodeNotFound}
	}
	u := m.updates[updateID-1]
	size := u.size
	if size < 0 {
		if size = m.lastID(u); expected != nil {
			size = max(size, *expected)
		}
	}
	existing := slices.DeleteFunc(m.ids(), func(id int64) bool { return m.jobs[id].update != u })
	switch {
	case u.closed != "" && !u.committed():
		return outcome{code: u.closed}
	case expected != nil && *expected != size:
		return outcome{code: batch.CodeCountMismatch}
	case u.committed():
		return m.receipt(u).again()
	case int64(len(existing)) != size:
		return outcome{code: batch.CodeMissingJobs}
	case u.size < 0 && expected == nil && (size == 0 || u.refused):
		return outcome{code: batch.CodeCountRequired}
	case !m.earlierParentsAreCommitted(u, m.jobs):
		return outcome{code: batch.CodeParentMissing}
	}
	u.size, u.closed = size, batch.CodeUpdateCommitted
	m.advance(false)
	return m.receipt(u)
}

func (m *modelBatch) discardOpenUpdates(why batch.Code) {
	for _, u := range m.updates {
		if u.closed != "" {
			continue
		}
		if u.closed = why; u.size < 0 {
			u.size = m.lastID(u)
		}
		maps.DeleteFunc(m.jobs, func(_ int64, j *modelJob) bool { return j.update == u })
		maps.DeleteFunc(m.byIDs, func(_ string, o outcome) bool { return o.UpdateID == u.id })
	}
}

// advance frees the jobs whose parents have ended. With sweep it also cancels those that will not run.
func (m *modelBatch) advance(sweep bool) {
	for _, id := range m.ids() {
		j := m.jobs[id]
		if !m.isCommitted(id) {
			continue
		}
		waits, failed := false, false
		for _, parent := range j.parentIDs {
			waits, failed = waits || !m.jobs[parent].state.Ended(), failed || m.jobs[parent].state != batch.Success
		}
		if j.state == batch.Pending && !waits {
			if j.cancelPending = !j.alwaysRun && (failed || m.cancelled); !j.cancelPending {
				j.state = batch.Ready
			}
		}
		if sweep && (j.cancelPending || m.cancelled && j.state == batch.Ready && !j.alwaysRun) {
			j.state = batch.Cancelled
		}
	}
}

type modelStatus struct {
	state     batch.State
	counts    batch.Counts
	staged    int64
	cancelled bool
}

func (m *modelBatch) status() modelStatus {
	s := modelStatus{cancelled: m.cancelled}
	for _, j := range m.jobs {
		if j.update.committed() {
			*s.counts.Of(j.state)++
		} else {
			s.staged++
		}
	}
	switch n := s.counts; {
	case m.updates[0].closed == "":
		s.state = batch.StateOpen
	case n.Pending+n.Ready+n.Running > 0:
		s.state = batch.StateRunning
	case n.Failed+n.Error > 0:
		s.state = batch.StateFailure
	case n.Cancelled > 0 || !m.updates[0].committed():
		s.state = batch.StateCancelled
	default:
		s.state = batch.StateSuccess
	}
	return s
}
