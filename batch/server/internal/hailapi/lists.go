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

// listRequest is a request for a page of a list.
type listRequest struct {
	batch.Page
	params url.Values
	// cursorName is the name of the cursor, both in the query and in the reply.
	cursorName string
}

func (c *call) readListRequest(cursorName string) (listRequest, error) {
	params, err := c.query()
	if err != nil {
		return listRequest{}, err
	}
	list := listRequest{Page: batch.Page{Limit: pageSize}, params: params, cursorName: cursorName}
	if !params.Has(cursorName) {
		return list, nil
	}
	cursor := params.Get(cursorName)
	list.After, err = strconv.ParseInt(cursor, 10, 64)
	if err != nil || list.After < 0 {
		return list, errorf(http.StatusBadRequest, "%s must be an id, not %s", cursorName, batch.Quote(cursor))
	}
	return list, nil
}

// pageReply returns a page, with its entries under a key. show returns an entry's id, and the entry
// as Hail shows it.
func pageReply[T any](list listRequest, key string, entries []T, more bool, show func(T) (int64, any)) object {
	shown := make([]any, len(entries))
	var lastID int64
	for i, entry := range entries {
		lastID, shown[i] = show(entry)
	}
	reply := object{key: shown}
	if more {
		reply[list.cursorName] = lastID
	}
	return reply
}

func listGroups(c *call) error {
	list, err := c.readListRequest("last_job_group_id")
	if err != nil {
		return err
	}
	groups, more, err := c.App.Groups(c.Context(), c.Caller, c.batchID, c.groupID, list.Page)
	if err != nil {
		return c.forbidUnknownGroup(err)
	}
	show := func(g jobgroup.Status) (int64, any) { return g.ID, statusOfGroup(g) }
	return c.ok(pageReply(list, "job_groups", groups, more, show))
}

// listBatches lists the caller's own batches, unless the request has a query.
func (lang language) listBatches(c *call) error {
	list, err := c.readListRequest("last_batch_id")
	if err != nil {
		return err
	}
	q := query.Batches{Page: list.Page, Filter: query.Filter{query.OwnedBy(c.Caller.Name)}}
	if list.params.Has("q") {
		q.Filter, err = lang.parse(list.params.Get("q"), batchVocabulary)
		if err != nil {
			return err
		}
	}
	if list.params.Has(list.cursorName) && q.After == 0 {
		// To app, 0 means no cursor. No id lies below 1 either.
		q.After = 1
	}
	batches, more, err := c.App.FindBatches(c.Context(), c.Caller, q)
	if err != nil {
		return err
	}
	show := func(b batch.Batch) (int64, any) { return b.ID, statusOfBatch(b) }
	return c.ok(pageReply(list, "batches", batches, more, show))
}

func (lang language) listJobs(c *call) error {
	b, err := c.App.BatchSummary(c.Context(), c.Caller, c.batchID)
	if err != nil {
		return err
	}
	list, err := c.readListRequest("last_job_id")
	if err != nil {
		return err
	}
	q := query.Jobs{Page: list.Page, GroupID: c.groupID}
	recursive := list.params.Get("recursive")
	switch recursive {
	case "True", "true", "1":
	case "False", "false", "0", "":
		q.SkipSubgroups = true
	default:
		return errorf(http.StatusBadRequest, "recursive must be true or false, not %s", batch.Quote(recursive))
	}
	q.Filter, err = lang.parse(list.params.Get("q"), jobVocabulary(c.config.Worker))
	if err != nil {
		return err
	}
	jobs, more, err := c.App.FindJobs(c.Context(), c.Caller, c.batchID, q)
	if err != nil {
		return err
	}
	show := func(record query.JobRecord) (int64, any) { return record.JobID, entryOf(b, record) }
	return c.ok(pageReply(list, "jobs", jobs, more, show))
}
