package api

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/batch/server/internal/httpx"
)

// call is one request to the native API, and its reply.
type call struct {
	*httpx.Call
	// query has only parameters that the route takes. It is set on private routes.
	query url.Values
}

type handler func(*call) error

// public makes a route that needs no token.
func (r router) public(handle handler) http.HandlerFunc {
	return r.Handler(func(c *httpx.Call) error { return handle(&call{Call: c}) }, httpx.WriteProblem)
}

// authenticated makes a route that needs a token, and ignores the query.
func (r router) authenticated(handle handler) http.HandlerFunc {
	return r.public(func(c *call) error {
		if err := c.Authenticate(); err != nil {
			return err
		}
		return handle(c)
	})
}

// private makes a route that needs a token, and takes only the named query parameters.
func (r router) private(handle handler, parameters ...string) http.HandlerFunc {
	return r.authenticated(func(c *call) error {
		query, err := parseQuery(c.Request.URL.RawQuery, parameters)
		if err != nil {
			return err
		}
		c.query = query
		return handle(c)
	})
}

// orDashboard sends a browser, which has no token to give, to the dashboard's page for the same thing.
func (r router) orDashboard(route http.HandlerFunc) http.HandlerFunc {
	redirect := r.public(func(c *call) error {
		c.Header().Set("Location", "/ui"+c.Request.URL.EscapedPath())
		return c.Send(http.StatusSeeOther, "text/plain", nil)
	})
	return func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") == "" && strings.Contains(request.Header.Get("Accept"), "text/html") {
			redirect(w, request)
		} else {
			route(w, request)
		}
	}
}

// noReasonInBody is for setReason, from a request whose body cannot hold a reason or has not been read yet.
const noReasonInBody = ""

// setReason makes the request's writes enter the trail, with the reason from its body or else its query.
func (c *call) setReason(fromBody string) error {
	const maxReasonLength = 1000
	fromQuery := c.query.Get("reason")
	if utf8.RuneCountInString(fromQuery) > maxReasonLength {
		return batch.Errorf(batch.CodeInvalid, "reason must be at most %d characters long", maxReasonLength)
	}
	c.SetReason(cmp.Or(fromBody, fromQuery))
	return nil
}

// readObject reads and checks a body that holds no jobs.
func readObject[T any](c *call) (T, error) {
	var object T
	body, err := c.ReadBody(httpx.SmallBodyBytes)
	if err != nil {
		return object, err
	}
	err = decode.Object(body, &object)
	return object, err
}

// readBatchObject is readObject for a request about a batch. A batch that the caller cannot see is
// not found, whatever is wrong with the body.
func readBatchObject[T any](c *call, batchID int64) (T, error) {
	object, err := readObject[T](c)
	if err == nil {
		return object, nil
	}
	_, accessErr := c.App.Batch(c.Context(), c.Caller, batchID, nil)
	if batch.CodeOf(accessErr) == batch.CodeNotFound {
		return object, accessErr
	}
	return object, err
}

// ok replies 200 with the result of a call of app, unless that failed.
func (c *call) ok(body any, err error) error {
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, body)
}

// noContent replies 204, unless the call of app failed.
func (c *call) noContent(err error) error {
	if err != nil {
		return err
	}
	c.WriteHeader(http.StatusNoContent)
	return nil
}

// sendReply replies with the result of a write, which may have been a replay or a dry run.
func sendReply[T any](c *call, status int, reply app.Reply[T], err error) error {
	if err != nil {
		return err
	}
	if reply.Replayed {
		c.MarkReplayed()
	}
	if reply.DryRun != nil {
		return c.JSON(http.StatusOK, reply.DryRun)
	}
	return c.JSON(status, reply.Body)
}

// setETag sends a version in the form that If-Match takes back.
func (c *call) setETag(version int64) {
	if version > 0 {
		c.Header().Set("ETag", fmt.Sprintf(`"%d"`, version))
	}
}
