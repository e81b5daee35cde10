package hailapi

import (
	"net/http"

	"example.com/sheaf/batch"
)

func getBatch(c *call) error {
	b, err := c.App.BatchSummary(c.Context(), c.Caller, c.batchID)
	if err != nil {
		return err
	}
	return c.ok(statusOfBatch(b))
}

func deleteBatch(c *call) error {
	replayed, err := c.App.Delete(c.Context(), c.Caller, c.batchID)
	switch {
	case err != nil:
		return err
	case replayed:
		return errorf(http.StatusNotFound, "batch %d was deleted", c.batchID)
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
	_, batchErr := c.App.BatchSummary(c.Context(), c.Caller, c.batchID)
	if batchErr != nil {
		return batchErr
	}
	return withStatus(err, batch.CodeNotFound, http.StatusForbidden)
}

func cancelGroup(c *call) error {
	replayed, err := c.App.CancelGroup(c.Context(), c.Caller, c.batchID, c.groupID)
	if err != nil {
		return c.forbidUnknownGroup(err)
	}
	c.recordWrite(replayed, 0)
	return c.text("")
}
