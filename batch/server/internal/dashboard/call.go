package dashboard

import (
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/batch/server/internal/httpx"
)

// contentPolicy allows nothing inline and nothing from elsewhere.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// call is one request to the dashboard, and its reply.
type call struct {
	*httpx.Call
	*dashboard
	// values is the query or, after withForm, the form.
	values url.Values
	// faults is what was wrong with the values that have been read.
	faults validate.Faults
}

type handler func(*call) error

func (d *dashboard) newCall(base *httpx.Call) *call {
	return &call{Call: base, dashboard: d, values: base.Request.URL.Query()}
}

// public makes a route that needs no session.
func (d *dashboard) public(handle handler) http.HandlerFunc {
	serve := func(base *httpx.Call) error {
		base.Header().Set("Content-Security-Policy", contentPolicy)
		base.Header().Set("Referrer-Policy", "same-origin")
		base.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		if err := d.origins.Check(base.Request); err != nil {
			return batch.Errorf(batch.CodeForbidden, "this request came from another site, so nothing was done")
		}
		return handle(d.newCall(base))
	}
	return d.router.Handler(serve, func(base *httpx.Call, err error) { d.newCall(base).refuse(err) })
}

// private makes a route for those who are signed in.
func (d *dashboard) private(handle handler) http.HandlerFunc {
	return d.public(func(c *call) error {
		caller, err := c.App.Session(c.Context(), c.cookie(sessionCookie))
		if err != nil {
			return err
		}
		c.Admit(caller)
		return handle(c)
	})
}

// withForm reads a form, and puts its reason in the trail.
func withForm(handle handler) handler {
	const mostBytes = 64 << 10
	return func(c *call) error {
		body, err := c.ReadBody(mostBytes)
		if err != nil {
			return err
		}
		c.values, err = url.ParseQuery(string(body))
		if err != nil {
			return batch.Errorf(batch.CodeMalformedBody, "the form cannot be read: %v", err)
		}
		if c.Caller != nil {
			reason := batch.Reasoned{Reason: c.text("reason")}
			if err := c.check(&reason); err != nil {
				return err
			}
			c.Explain(reason.Reason)
		}
		return handle(c)
	}
}

// check returns what is wrong with the values read so far, and with a request made of them.
func (c *call) check(request any) error {
	validate.Tags(request, &c.faults)
	return c.faults.Err()
}

func (c *call) text(name string) string {
	return strings.TrimSpace(strings.ToValidUTF8(c.values.Get(name), string(utf8.RuneError)))
}

func (c *call) flag(name string) bool { return c.text(name) == "true" }

// optional returns nil for a number that was left empty.
func (c *call) optional(name string) *int64 {
	text := c.text(name)
	if text == "" {
		return nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		c.faults.Addf("/"+name, "must be a whole number, not %s", batch.Quote(text))
	}
	return &n
}

// number is for a cursor or a version, where 0 means none.
func (c *call) number(name string) int64 {
	if n := c.optional(name); n != nil {
		return max(0, *n)
	}
	return 0
}

func (c *call) priority() *int {
	if n := c.optional("priority"); n != nil {
		return new(int(*n))
	}
	return nil
}

func (c *call) guard() app.Guard {
	return app.Guard{Version: c.number("version"), Key: c.text("key")}
}

// id returns 0, which nothing has, for a segment that is no id.
func (c *call) id(parameter string) int64 {
	n, err := strconv.ParseUint(c.PathParam(parameter), 10, 63)
	if err != nil {
		return 0
	}
	return int64(n)
}

func (c *call) batchID() int64 { return c.id("id") }
func (c *call) jobID() int64   { return c.id("job_id") }

// fromScript reports whether the request was sent by one of our scripts, and is not a navigation.
func (c *call) fromScript() bool { return c.Request.Header.Get("Sheaf-Script") != "" }

// goTo sends the browser to a page, which shows the notice if there is one.
func (c *call) goTo(path, notice string) error {
	if notice != "" {
		c.setCookie(noticeCookie, url.QueryEscape(notice), 60)
	}
	if c.fromScript() {
		c.Header().Set("Sheaf-Location", path)
		return c.Send(http.StatusOK, "text/plain", nil)
	}
	c.Header().Set("Location", path)
	return c.Send(http.StatusSeeOther, "text/plain", nil)
}

// finish ends an act.
func (c *call) finish(err error, path, notice string) error {
	if err != nil {
		return err
	}
	return c.goTo(path, notice)
}

// refusal is an error as a page shows it.
type refusal struct{ Title, Detail, Advice, RequestID string }

func (c *call) refuse(err error) {
	e, ok := errors.AsType[*batch.Error](err)
	if !ok {
		e = batch.Errorf(batch.CodeInternal, "something went wrong in the server")
	}
	r, status := c.Request, e.Code.Status()
	if e.Code == batch.CodeUnauthenticated && r.Method == http.MethodGet {
		_ = c.goTo("/ui/signin?next="+url.QueryEscape(r.URL.RequestURI()), "")
		return
	}
	shown := refusal{Title: "That did not work", Detail: sentence(strings.TrimPrefix(e.Detail, "/")), Advice: "Go back, change it and try again."}
	switch {
	case e.Code == batch.CodeUnauthenticated:
		shown.Detail += " Sign in again in another tab, and then repeat this."
	case status == http.StatusNotFound:
		shown.Title, shown.Advice = "Not found", "Check the address. It may have been deleted, or belong to a project that an administrator must add you to."
	case status == http.StatusForbidden:
		shown.Title, shown.Advice = "Not allowed", "Ask the owner or an administrator to do it."
	case e.Code.Retryable():
		c.Header().Set("Retry-After", "1")
		shown.Title, shown.Advice = "Not available just now", "Reload the page in a moment."
	case status >= http.StatusInternalServerError:
		shown.Advice, shown.RequestID = "An administrator finds the cause in the server's log under this request id:", c.ID()
	}
	if c.fromScript() || c.render(status, "error", shown.Title, shown) != nil {
		_ = c.Send(status, "text/plain; charset=utf-8", []byte(shown.Detail))
	}
}
