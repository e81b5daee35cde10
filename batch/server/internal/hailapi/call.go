package hailapi

import (
	"errors"
	"math"
	"net/http"
	"net/url"
	"strconv"

	"github.com/go-chi/chi/v5"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/api"
	"example.com/sheaf/batch/server/internal/app"
)

// call is one request and its reply.
type call struct {
	*server
	api.Exchange
	caller *app.Caller
	// The ids in the path. Routes that lack one mean group 0 and update 1.
	batchID, groupID, jobID, updateID int64
}

type handler func(*call) error

func (s *server) public(handle handler) http.HandlerFunc {
	return s.host.Handle(func(e api.Exchange) error { return handle(&call{server: s, Exchange: e, updateID: 1}) }, writeRefusal)
}

func (s *server) private(handle handler) http.HandlerFunc {
	return s.public(func(c *call) error {
		token, err := c.Bearer()
		if err != nil {
			return err
		}
		c.caller, err = s.service.Authenticate(c.Context(), token)
		if err != nil {
			return err
		}
		c.Admit(c.caller)
		if err := errors.Join(c.Explain(""), c.readIDs()); err != nil {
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

// inTurn is for a handler whose reply can be far larger, or slower to find, than its request.
func inTurn(handle handler) handler {
	return func(c *call) error {
		done, err := c.service.TakeTurn(c.Context(), c.caller)
		if err == nil {
			defer done()
			err = handle(c)
		}
		return err
	}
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
		if !c.caller.Admin {
			return refusef(http.StatusUnauthorized, "only an administrator may do this")
		}
		return handle(c)
	}
}

// name returns a part of the path.
func (c *call) name(parameter string) string {
	text := chi.URLParam(c.Request(), parameter)
	// chi routes by the escaped path if it differs from the usual escaping.
	if plain, err := url.PathUnescape(text); err == nil && c.Request().URL.RawPath != "" {
		return plain
	}
	return text
}

func (c *call) query() (url.Values, error) {
	values, err := url.ParseQuery(c.Request().URL.RawQuery)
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
		c.Header().Set("Idempotent-Replayed", "true")
	} else {
		c.CountJobs(n)
	}
}
