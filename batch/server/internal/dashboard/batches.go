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
func (c *call) search(find func(batch.Search) (found int, err error)) error {
	text := c.text("q")
	if name, value, ok := strings.Cut(text, "="); ok && name != "" {
		if found, err := find(batch.Search{Attributes: []batch.Var{{Name: name, Value: value}}}); found > 0 || err != nil {
			return err
		}
	}
	_, err := find(batch.Search{Text: text})
	return err
}

func wantedStates[S ~string](c *call, known []S) []S {
	text := c.text("state")
	if text == "" {
		return nil
	}
	i := slices.IndexFunc(known, func(s S) bool { return strings.EqualFold(string(s), text) })
	if i < 0 {
		c.faults.Addf("/state", "must be one of %v, not %s", known, batch.Quote(text))
		return nil
	}
	c.values.Set("state", string(known[i]))
	return known[i : i+1]
}

func showBatches(c *call) error {
	q := batch.BatchQuery{Page: batch.Page{After: c.number("cursor"), Limit: batchesPerPage},
		States: wantedStates(c, batch.States), Project: c.text("project"), User: c.text("user"), Archived: c.flag("archived")}
	if err := c.faults.Err(); err != nil {
		return err
	}
	var found batch.BatchPage
	err := c.search(func(s batch.Search) (_ int, err error) {
		q.Search = s
		found, err = c.App.Batches(c.Context(), c.Caller, q)
		return len(found.Batches), err
	})
	return c.show(err, "batches", "Batches", struct {
		batch.BatchPage
		Filtered bool
	}{found, q.After > 0 || q.Archived || q.Project+q.User+c.text("q")+c.text("state") != ""})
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

func showBatch(c *call) (err error) {
	var b batchView
	b.Batch, err = c.App.Batch(c.Context(), c.Caller, c.batchID(), nil)
	if err != nil {
		return err
	}
	q := batch.JobQuery{Page: batch.Page{After: c.number("cursor"), Limit: jobsPerPage}, States: wantedStates(c, batch.JobStates)}
	if err := c.faults.Err(); err != nil {
		return err
	}
	folded, err := c.outlines.of(b.Batch, func() (*outline.Outline, error) { return c.App.Outline(c.Context(), c.Caller, b.ID) })
	if err != nil {
		return err
	}
	overview, err := c.App.Overview(c.Context(), c.Caller, b.ID, folded)
	if err != nil {
		return err
	}
	err = c.search(func(s batch.Search) (_ int, err error) {
		q.Search = s
		b.Jobs, err = c.App.Jobs(c.Context(), c.Caller, b.ID, q)
		return len(b.Jobs.Jobs), err
	})
	if err != nil {
		return err
	}
	b.Files, err = c.App.Files(c.Context(), c.Caller, c.folder(), ".", c.text("files"), filesPerPage)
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
	return c.show(nil, "batch", batchTitle(b.Batch), b)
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

func showTrail(c *call) error {
	found, err := c.App.Trail(c.Context(), c.Caller, c.batchID(), batch.Page{After: c.number("cursor"), Limit: trailPerPage})
	return c.show(cmp.Or(err, c.faults.Err()), "trail", fmt.Sprint("Trail of batch ", c.batchID()), struct {
		batch.TrailPage
		ID int64
	}{found, c.batchID()})
}

func cancelBatch(c *call) error {
	_, err := c.App.Cancel(c.Context(), c.Caller, c.batchID())
	return c.finish(err, batchPath(c.batchID()), "The batch is cancelled. Its running jobs stop shortly.")
}

func rerunBatch(c *call) error {
	reply, err := c.App.Rerun(c.Context(), c.Caller, c.batchID(), c.text("key"))
	return c.finish(err, batchPath(c.batchID()), plural(reply.Body.NRerun, "job")+" will run again.")
}

func changeBatch(c *call) error {
	change, guard := batch.Change{Priority: c.priority(), MaxRunning: c.optional("max_running")}, c.guard()
	// The form sends both fields, but a batch with nothing waiting refuses even the priority that it has.
	if was := c.optional("priority_was"); was != nil && change.Priority != nil && change.MaxRunning != nil && int(*was) == *change.Priority {
		change.Priority = nil
	}
	if err := c.check(&change); err != nil {
		return err
	}
	_, err := c.App.Change(c.Context(), c.Caller, c.batchID(), change, guard)
	return c.finish(err, batchPath(c.batchID()), "The batch is changed.")
}

func archiveBatch(c *call) error {
	_, err := c.App.Archive(c.Context(), c.Caller, c.batchID())
	return c.finish(err, "/ui/", fmt.Sprintf("Batch %d is archived.", c.batchID()))
}

func deleteBatch(c *call) error {
	_, err := c.App.Delete(c.Context(), c.Caller, c.batchID())
	return c.finish(err, "/ui/", fmt.Sprintf("Batch %d is deleted.", c.batchID()))
}
