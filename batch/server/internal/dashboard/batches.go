package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/outline"
)

const (
	batchesPerPage = 50
	jobsPerPage    = 25
	filesPerPage   = 10
	trailPerPage   = 100
)

// search takes KEY=VALUE for an attribute, and anything else for a part of a name or an attribute.
// So is KEY=VALUE if that finds nothing, since a sweep's jobs have names such as "rate=0.1".
func (v *visit) search(find func(batch.Search) (found int, err error)) error {
	text := v.text("q")
	if name, value, ok := strings.Cut(text, "="); ok && name != "" {
		if found, err := find(batch.Search{Attributes: []batch.Var{{Name: name, Value: value}}}); found > 0 || err != nil {
			return err
		}
	}
	_, err := find(batch.Search{Text: text})
	return err
}

func wantedStates[S ~string](v *visit, known []S) []S {
	text := v.text("state")
	if text == "" {
		return nil
	}
	i := slices.IndexFunc(known, func(s S) bool { return strings.EqualFold(string(s), text) })
	if i < 0 {
		v.faults.Addf("/state", "must be one of %v, not %s", known, batch.Quote(text))
		return nil
	}
	v.values.Set("state", string(known[i]))
	return known[i : i+1]
}

func showBatches(v *visit) error {
	q := batch.BatchQuery{Page: batch.Page{After: v.number("cursor"), Limit: batchesPerPage},
		States: wantedStates(v, batch.States), Project: v.text("project"), User: v.text("user"), Archived: v.flag("archived")}
	if err := v.faults.Err(); err != nil {
		return err
	}
	var found batch.BatchPage
	err := v.search(func(s batch.Search) (_ int, err error) {
		q.Search = s
		found, err = v.service.Batches(v.ctx(), v.caller, q)
		return len(found.Batches), err
	})
	return v.show(err, "batches", "Batches", struct {
		batch.BatchPage
		Filtered bool
	}{found, q.After > 0 || q.Archived || q.Project+q.User+v.text("q")+v.text("state") != ""})
}

type batchView struct {
	batch.Batch
	Graph    drawing
	Chart    *chart
	Failures failureGroups
	Jobs     batch.JobPage
	Files    batch.FilePage
	// LongTrail is true if Trail leaves entries out.
	LongTrail bool
}

// AnyAttributes reports whether a job in the table has an attribute besides its name.
func (b batchView) AnyAttributes() bool {
	for _, job := range b.Jobs.Jobs {
		for key := range job.Attributes {
			if key != "name" {
				return true
			}
		}
	}
	return false
}

func showBatch(v *visit) (err error) {
	var b batchView
	b.Batch, err = v.service.Batch(v.ctx(), v.caller, v.batchID(), nil)
	if err != nil {
		return err
	}
	q := batch.JobQuery{Page: batch.Page{After: v.number("cursor"), Limit: jobsPerPage}, States: wantedStates(v, batch.JobStates)}
	if err := v.faults.Err(); err != nil {
		return err
	}
	folded, err := v.outlines.of(b.Batch, func() (*outline.Outline, error) { return v.service.Outline(v.ctx(), v.caller, b.ID) })
	if err != nil {
		return err
	}
	overview, err := v.service.Overview(v.ctx(), v.caller, b.ID, folded)
	if err != nil {
		return err
	}
	err = v.search(func(s batch.Search) (_ int, err error) {
		q.Search = s
		b.Jobs, err = v.service.Jobs(v.ctx(), v.caller, b.ID, q)
		return len(b.Jobs.Jobs), err
	})
	if err != nil {
		return err
	}
	b.Files, err = v.service.Files(v.ctx(), v.caller, v.folder(), ".", v.text("files"), filesPerPage)
	if err != nil {
		return err
	}
	b.Graph, b.Chart = draw(folded, overview.Tallies, b.ID), plot(overview.History, overview.WholeHistory)
	b.Failures = groupFailures(overview.Failures, b.Counts)
	const shownTrail = 8
	b.LongTrail = len(b.Trail) > shownTrail
	if b.LongTrail {
		b.Trail = b.Trail[len(b.Trail)-shownTrail:]
	}
	return v.show(nil, "batch", batchTitle(b.Batch), b)
}

// outlineCache spares a page that is being watched the folding of its graph every few seconds.
type outlineCache struct {
	mu      sync.Mutex
	byBatch map[int64]cachedOutline
}

type cachedOutline struct {
	// lastAct is the serial of the trail's last entry, which every commit and replace moves.
	lastAct, nJobs int64
	outline        *outline.Outline
}

// of takes a batch that the caller has just been allowed to read.
func (c *outlineCache) of(b batch.Batch, read func() (*outline.Outline, error)) (_ *outline.Outline, err error) {
	const mostBatches = 100
	wanted := cachedOutline{nJobs: b.NJobs}
	if n := len(b.Trail); n > 0 {
		wanted.lastAct = b.Trail[n-1].Serial
	}
	c.mu.Lock()
	held, ok := c.byBatch[b.ID]
	c.mu.Unlock()
	if ok && held.lastAct == wanted.lastAct && held.nJobs == wanted.nJobs {
		return held.outline, nil
	}
	wanted.outline, err = read()
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byBatch == nil || len(c.byBatch) >= mostBatches {
		c.byBatch = map[int64]cachedOutline{}
	}
	c.byBatch[b.ID] = wanted
	return wanted.outline, nil
}

func showTrail(v *visit) error {
	found, err := v.service.Trail(v.ctx(), v.caller, v.batchID(), batch.Page{After: v.number("cursor"), Limit: trailPerPage})
	return v.show(cmp.Or(err, v.faults.Err()), "trail", fmt.Sprint("Trail of batch ", v.batchID()), struct {
		batch.TrailPage
		ID int64
	}{found, v.batchID()})
}

func cancelBatch(v *visit) error {
	_, err := v.service.Cancel(v.ctx(), v.caller, v.batchID())
	return v.finish(err, batchPath(v.batchID()), "The batch is cancelled. Its running jobs stop shortly.")
}

func rerunBatch(v *visit) error {
	reply, err := v.service.Rerun(v.ctx(), v.caller, v.batchID(), v.text("key"))
	return v.finish(err, batchPath(v.batchID()), plural(reply.Body.NRerun, "job")+" will run again.")
}

func changeBatch(v *visit) error {
	change, guard := batch.Change{Priority: v.priority(), MaxRunning: v.optional("max_running")}, v.guard()
	// The form sends both fields, but a batch with nothing waiting refuses even the priority that it has.
	if was := v.optional("priority_was"); was != nil && change.Priority != nil && change.MaxRunning != nil && int(*was) == *change.Priority {
		change.Priority = nil
	}
	if err := v.check(&change); err != nil {
		return err
	}
	_, err := v.service.Change(v.ctx(), v.caller, v.batchID(), change, guard)
	return v.finish(err, batchPath(v.batchID()), "The batch is changed.")
}

func archiveBatch(v *visit) error {
	_, err := v.service.Archive(v.ctx(), v.caller, v.batchID())
	return v.finish(err, "/ui/", fmt.Sprintf("Batch %d is archived.", v.batchID()))
}

func deleteBatch(v *visit) error {
	_, err := v.service.Delete(v.ctx(), v.caller, v.batchID())
	return v.finish(err, "/ui/", fmt.Sprintf("Batch %d is deleted.", v.batchID()))
}
