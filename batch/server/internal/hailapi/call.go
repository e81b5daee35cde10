package hailapi

import (
	"errors"
	"math"
	"net/http"
	"net/url"
	"strconv"

	"github.com/go-chi/chi/v5"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/httpx"
)

// call is one request to Hail's API, and its reply.
type call struct {
	*httpx.Call
	config Config
	// These are the ids in the path. A route that lacks one means group 0 and update 1.
	batchID, groupID, jobID, updateID int64
}

type handler func(*call) error

// public makes a route that needs no token.
func (f *front) public(handle handler) http.HandlerFunc {
	return f.router.Handler(func(c *httpx.Call) error {
		return handle(&call{Call: c, config: f.config, updateID: 1})
	}, writeError)
}

// private makes a route that needs a token.
func (f *front) private(handle handler) http.HandlerFunc {
	return f.public(func(c *call) error {
		if err := c.Authenticate(); err != nil {
			return err
		}
		c.Explain("")
		if err := c.readIDs(); err != nil {
			return err
		}
		return handle(c)
	})
}

func (c *call) readIDs() error {
	params := chi.RouteContext(c.Context()).URLParams
	for i, name := range params.Keys {
		into, most := &c.batchID, int64(math.MaxInt64)
		switch name {
		case "batch_id":
		case "job_group_id":
			into, most = &c.groupID, batch.MaxJobID
		case "job_id":
			into, most = &c.jobID, batch.MaxJobID
		case "update_id":
			into, most = &c.updateID, batch.MaxJobID
		default:
			continue
		}
		id, err := strconv.ParseInt(params.Values[i], 10, 64)
		switch {
		case errors.Is(err, strconv.ErrSyntax):
			return refusef(http.StatusBadRequest, "%s must be a whole number, not %s", name, batch.Quote(params.Values[i]))
		case err != nil || id > most || id < 0 || id == 0 && name != "job_group_id":
			return refusef(http.StatusNotFound, "nothing has the %s %s", name, batch.Quote(params.Values[i]))
		}
		*into = id
	}
	return nil
}

// ownerOnly gives another member of the project the 404 that Hail does.
func ownerOnly(handle handler) handler {
	return func(c *call) error {
		err := handle(c)
		if e, ok := errors.AsType[*batch.Error](err); ok && e.Code == batch.CodeForbidden && len(e.Faults) == 0 {
			return refusef(http.StatusNotFound, "%s", e.Detail)
		} else if ok && e.Code == batch.CodeUpdateCommitted {
			return refusef(http.StatusBadRequest, "update %d is already committed, and did not have this bunch", c.updateID)
		}
		return err
	}
}

func adminOnly(handle handler) handler {
	return func(c *call) error {
		if !c.Caller.Admin {
			return refusef(http.StatusUnauthorized, "only an administrator may do this")
		}
		return handle(c)
	}
}

func (c *call) query() (url.Values, error) {
	values, err := url.ParseQuery(c.Request.URL.RawQuery)
	if err != nil {
		return nil, refusef(http.StatusBadRequest, "the query string is malformed: %v", err)
	}
	return values, nil
}

func (c *call) ok(body any) error { return c.JSON(http.StatusOK, body) }

const plainText = "text/plain; charset=utf-8"

func (c *call) text(body string) error { return c.Send(http.StatusOK, plainText, []byte(body)) }

// written notes the outcome of a write that brought n jobs.
func (c *call) written(replayed bool, n int64) {
	if replayed {
		c.MarkReplayed()
	} else {
		c.CountJobs(n)
	}
}
