package hailapi

import (
	"net/http"
	"net/url"
	"strconv"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/query"
)

const pageSize = 50

func getBatch(c *call) error {
	b, err := c.App.BatchSummary(c.Context(), c.Caller, c.batchID)
	if err != nil {
		return err
	}
	return c.ok(statusOfBatch(b))
}

func deleteBatch(c *call) error {
	before, err := c.App.Delete(c.Context(), c.Caller, c.batchID)
	switch {
	case err != nil:
		return err
	case before:
		return refusef(http.StatusNotFound, "batch %d was deleted", c.batchID)
	}
	return c.text("")
}

func getGroup(c *call) error {
	if c.groupID != 0 {
		g, err := c.App.Group(c.Context(), c.Caller, c.batchID, c.groupID)
		if err != nil {
			return err
		}
		return c.ok(statusOfGroup(g))
	}
	b, err := c.App.BatchSummary(c.Context(), c.Caller, c.batchID)
	if err != nil {
		return err
	}
	return c.ok(statusOfGroup(rootGroup(b)))
}

// forbidUnknownGroup is for the routes where Hail answers 403 if the batch is there and the group is not.
func (c *call) forbidUnknownGroup(err error) error {
	if batch.CodeOf(err) != batch.CodeNotFound {
		return err
	}
	if _, batchErr := c.App.BatchSummary(c.Context(), c.Caller, c.batchID); batchErr != nil {
		return batchErr
	}
	return recast(err, batch.CodeNotFound, http.StatusForbidden)
}

func cancelGroup(c *call) error {
	before, err := c.App.CancelGroup(c.Context(), c.Caller, c.batchID, c.groupID)
	if err != nil {
		return c.forbidUnknownGroup(err)
	}
	c.written(before, 0)
	return c.text("")
}

// listing is a request for a page, and the names in its reply.
type listing struct {
	batch.Page
	query        url.Values
	list, cursor string
}

func (c *call) listing(list, cursor string) (l listing, err error) {
	l = listing{Page: batch.Page{Limit: pageSize}, list: list, cursor: cursor}
	l.query, err = c.query()
	if err != nil || !l.query.Has(cursor) {
		return l, err
	}
	l.After, err = strconv.ParseInt(l.query.Get(cursor), 10, 64)
	if err != nil || l.After < 0 {
		return l, refusef(http.StatusBadRequest, "%s must be an id, not %s", cursor, batch.Quote(l.query.Get(cursor)))
	}
	return l, nil
}

// page makes the reply. show returns an entry's id and its shape.
func page[T any](l listing, entries []T, more bool, show func(T) (int64, any)) object {
	shown, last := make([]any, len(entries)), int64(0)
	for i, entry := range entries {
		last, shown[i] = show(entry)
	}
	if more {
		return object{l.list: shown, l.cursor: last}
	}
	return object{l.list: shown}
}

func listGroups(c *call) error {
	l, err := c.listing("job_groups", "last_job_group_id")
	if err != nil {
		return err
	}
	groups, more, err := c.App.Groups(c.Context(), c.Caller, c.batchID, c.groupID, l.Page)
	if err != nil {
		return c.forbidUnknownGroup(err)
	}
	return c.ok(page(l, groups, more, func(g jobgroup.Status) (int64, any) { return g.ID, statusOfGroup(g) }))
}

func (lang language) listBatches(c *call) error {
	l, err := c.listing("batches", "last_batch_id")
	if err != nil {
		return err
	}
	filter := query.Filter{query.OwnedBy(c.Caller.Name)}
	if l.query.Has("q") {
		filter, err = lang.parse(l.query.Get("q"), batchVocabulary)
		if err != nil {
			return err
		}
	}
	if l.query.Has(l.cursor) && l.After == 0 {
		l.After = 1 // nothing lies below either, and to the service 0 is no cursor
	}
	batches, more, err := c.App.FindBatches(c.Context(), c.Caller, query.Batches{Page: l.Page, Filter: filter})
	if err != nil {
		return err
	}
	return c.ok(page(l, batches, more, func(b batch.Batch) (int64, any) { return b.ID, statusOfBatch(b) }))
}

func (lang language) listJobs(c *call) error {
	b, err := c.App.BatchSummary(c.Context(), c.Caller, c.batchID)
	if err != nil {
		return err
	}
	l, err := c.listing("jobs", "last_job_id")
	if err != nil {
		return err
	}
	q := query.Jobs{Page: l.Page, GroupID: c.groupID}
	switch recursive := l.query.Get("recursive"); recursive {
	case "True", "true", "1":
	case "False", "false", "0", "":
		q.SkipSubgroups = true
	default:
		return refusef(http.StatusBadRequest, "recursive must be true or false, not %s", batch.Quote(recursive))
	}
	q.Filter, err = lang.parse(l.query.Get("q"), jobVocabulary(c.config.Worker))
	if err != nil {
		return err
	}
	jobs, more, err := c.App.FindJobs(c.Context(), c.Caller, c.batchID, q)
	if err != nil {
		return err
	}
	return c.ok(page(l, jobs, more, func(r query.JobRecord) (int64, any) { return r.JobID, entryOf(b, r) }))
}
