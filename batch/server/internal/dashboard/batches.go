package dashboard

import (
	"fmt"
	"net/http"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/outline"
)

const (
	batchesPerPage = 50
	jobsPerPage    = 25
	filesPerPage   = 10
	trailPerPage   = 100
	// recentTrailEntries is how much of the trail the batch's own page shows.
	recentTrailEntries = 8
)

type batchListView struct {
	batch.BatchPage
	// Filtered is true if the list may leave out some of the caller's batches.
	Filtered bool
}

func showBatches(c *call) error {
	q := batch.BatchQuery{
		Page:     batch.Page{After: c.number("cursor"), Limit: batchesPerPage},
		States:   wantedStates(c, batch.States),
		Project:  c.text("project"),
		User:     c.text("user"),
		Archived: c.flag("archived"),
	}
	if err := c.faults.Err(); err != nil {
		return err
	}
	found, err := search(c.text("q"), func(s batch.Search) (batch.BatchPage, int, error) {
		q.Search = s
		found, err := c.App.Batches(c.Context(), c.Caller, q)
		return found, len(found.Batches), err
	})
	filtered := q.After > 0 || q.Archived || q.Project != "" || q.User != "" || q.States != nil || c.text("q") != ""
	return c.show(err, "batches", "Batches", batchListView{BatchPage: found, Filtered: filtered})
}

// batchView is what a batch's page shows.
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

func showBatch(c *call) error {
	status, err := c.App.Batch(c.Context(), c.Caller, c.batchID(), nil)
	if err != nil {
		return err
	}
	q := batch.JobQuery{
		Page:   batch.Page{After: c.number("cursor"), Limit: jobsPerPage},
		States: wantedStates(c, batch.JobStates),
	}
	if err := c.faults.Err(); err != nil {
		return err
	}
	folded, err := c.outlines.get(status, func() (*outline.Outline, error) {
		return c.App.Outline(c.Context(), c.Caller, status.ID)
	})
	if err != nil {
		return err
	}
	overview, err := c.App.Overview(c.Context(), c.Caller, status.ID, folded)
	if err != nil {
		return err
	}
	jobs, err := search(c.text("q"), func(s batch.Search) (batch.JobPage, int, error) {
		q.Search = s
		found, err := c.App.Jobs(c.Context(), c.Caller, status.ID, q)
		return found, len(found.Jobs), err
	})
	if err != nil {
		return err
	}
	files, err := c.App.Files(c.Context(), c.Caller, c.folder(), ".", c.text("files"), filesPerPage)
	if err != nil {
		return err
	}
	view := batchView{
		Batch:     status,
		Graph:     draw(folded, overview.Tallies, status.ID),
		Chart:     plot(overview.History, overview.WholeHistory),
		Failures:  groupFailures(overview.Failures, status.Counts),
		Jobs:      jobs,
		Files:     files,
		LongTrail: len(status.Trail) > recentTrailEntries,
	}
	if view.LongTrail {
		view.Trail = status.Trail[len(status.Trail)-recentTrailEntries:]
	}
	return c.render(http.StatusOK, "batch", batchTitle(status), view)
}

func showTrail(c *call) error {
	page := batch.Page{After: c.number("cursor"), Limit: trailPerPage}
	found, err := c.App.Trail(c.Context(), c.Caller, c.batchID(), page)
	if err != nil {
		return err
	}
	return c.show(c.faults.Err(), "trail", fmt.Sprint("Trail of batch ", c.batchID()), struct {
		batch.TrailPage
		ID int64
	}{found, c.batchID()})
}

func cancelBatch(c *call) error {
	_, err := c.App.Cancel(c.Context(), c.Caller, c.batchID())
	return c.redirectOnSuccess(err, batchPath(c.batchID()), "The batch is cancelled. Its running jobs stop shortly.")
}

func rerunBatch(c *call) error {
	reply, err := c.App.Rerun(c.Context(), c.Caller, c.batchID(), c.text("key"))
	return c.redirectOnSuccess(err, batchPath(c.batchID()), plural(reply.Body.NRerun, "job")+" will run again.")
}

func changeBatch(c *call) error {
	change := batch.Change{Priority: c.priority(), MaxRunning: c.optionalNumber("max_running")}
	guard := c.guard()
	// The form always sends the priority. An unchanged one is left out, because a batch with no
	// waiting jobs refuses any priority, and that would also refuse the new limit.
	was := c.optionalNumber("priority_was")
	if was != nil && change.Priority != nil && change.MaxRunning != nil && int(*was) == *change.Priority {
		change.Priority = nil
	}
	if err := c.validate(&change); err != nil {
		return err
	}
	_, err := c.App.Change(c.Context(), c.Caller, c.batchID(), change, guard)
	return c.redirectOnSuccess(err, batchPath(c.batchID()), "The batch is changed.")
}

func archiveBatch(c *call) error {
	_, err := c.App.Archive(c.Context(), c.Caller, c.batchID())
	return c.redirectOnSuccess(err, "/ui/", fmt.Sprintf("Batch %d is archived.", c.batchID()))
}

func deleteBatch(c *call) error {
	_, err := c.App.Delete(c.Context(), c.Caller, c.batchID())
	return c.redirectOnSuccess(err, "/ui/", fmt.Sprintf("Batch %d is deleted.", c.batchID()))
}
