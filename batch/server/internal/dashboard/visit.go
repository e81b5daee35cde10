package dashboard

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-chi/chi/v5"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/api"
	"example.com/sheaf/batch/server/internal/app"
)

// contentPolicy allows nothing inline and nothing from elsewhere.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// visit is one request and its reply.
type visit struct {
	*dashboard
	api.Exchange
	// caller is nil until someone is known to be signed in.
	caller *app.Caller
	// values is the query or, after withForm, the form.
	values url.Values
	// faults is what was wrong with the values that have been read.
	faults batch.Faults
}

type handler func(*visit) error

func (v *visit) ctx() context.Context { return v.Context() }

func (d *dashboard) public(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		v := &visit{dashboard: d, values: r.URL.Query()}
		d.host.Handle(func(e api.Exchange) error {
			v.Exchange = e
			if d.origins.Check(r) != nil {
				return batch.Errorf(batch.CodeForbidden, "this request came from another site, so nothing was done")
			}
			return handle(v)
		}, func(_ api.Exchange, err error) { v.refuse(err) })(w, r)
	}
}

func (d *dashboard) private(handle handler) http.HandlerFunc {
	return d.public(func(v *visit) (err error) {
		v.caller, err = d.service.Session(v.ctx(), v.cookie(sessionCookie))
		if err != nil {
			return err
		}
		v.Admit(v.caller)
		return handle(v)
	})
}

// inTurn is for a page whose cost can follow what is stored, such as a search.
func inTurn(handle handler) handler {
	return func(v *visit) error {
		done, err := v.service.TakeTurn(v.ctx(), v.caller)
		if err != nil {
			return err
		}
		defer done()
		return handle(v)
	}
}

// withForm reads a form, and puts its reason in the trail.
func withForm(handle handler) handler {
	const mostBytes = 64 << 10
	return func(v *visit) error {
		body, err := v.ReadBody(mostBytes)
		if err != nil {
			return err
		}
		v.values, err = url.ParseQuery(string(body))
		if err != nil {
			return batch.Errorf(batch.CodeMalformedBody, "the form cannot be read: %v", err)
		}
		if v.caller != nil {
			reason := batch.Reasoned{Reason: v.text("reason")}
			if err := errors.Join(v.check(&reason), v.Explain(reason.Reason)); err != nil {
				return err
			}
		}
		return handle(v)
	}
}

// check returns what is wrong with the values read so far, and with a request made of them.
func (v *visit) check(request any) error {
	batch.CheckFields(request, &v.faults)
	return v.faults.Err()
}

func (v *visit) text(name string) string {
	return strings.TrimSpace(strings.ToValidUTF8(v.values.Get(name), string(utf8.RuneError)))
}

func (v *visit) flag(name string) bool { return v.text(name) == "true" }

// optional returns nil for a number that was left empty.
func (v *visit) optional(name string) *int64 {
	text := v.text(name)
	if text == "" {
		return nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		v.faults.Addf("/"+name, "must be a whole number, not %s", batch.Quote(text))
	}
	return &n
}

// number is for a cursor or a version, where 0 means none.
func (v *visit) number(name string) int64 {
	if n := v.optional(name); n != nil {
		return max(0, *n)
	}
	return 0
}

func (v *visit) priority() *int {
	if n := v.optional("priority"); n != nil {
		return new(int(*n))
	}
	return nil
}

func (v *visit) guard() app.Guard {
	return app.Guard{Version: v.number("version"), Key: v.text("key")}
}

// name returns a segment of the path.
func (v *visit) name(parameter string) string {
	text, _ := url.PathUnescape(chi.URLParam(v.Request(), parameter))
	return strings.ToValidUTF8(text, string(utf8.RuneError))
}

// id returns 0, which nothing has, for a segment that is no id.
func (v *visit) id(parameter string) int64 {
	n, err := strconv.ParseUint(v.name(parameter), 10, 63)
	if err != nil {
		return 0
	}
	return int64(n)
}

func (v *visit) batchID() int64 { return v.id("id") }
func (v *visit) jobID() int64   { return v.id("job_id") }

// fromScript reports whether the request was sent by one of our scripts, and is not a navigation.
func (v *visit) fromScript() bool { return v.Request().Header.Get("Sheaf-Script") != "" }

// goTo sends the browser to a page, which shows the notice if there is one.
func (v *visit) goTo(path, notice string) error {
	if notice != "" {
		v.setCookie(noticeCookie, url.QueryEscape(notice), 60)
	}
	if v.fromScript() {
		v.Header().Set("Sheaf-Location", path)
		return v.Send(http.StatusOK, "text/plain", nil)
	}
	v.Header().Set("Location", path)
	return v.Send(http.StatusSeeOther, "text/plain", nil)
}

// finish ends an act.
func (v *visit) finish(err error, path, notice string) error {
	if err != nil {
		return err
	}
	return v.goTo(path, notice)
}

// refusal is an error as a page shows it.
type refusal struct{ Title, Detail, Advice, RequestID string }

func (v *visit) refuse(err error) {
	e, ok := errors.AsType[*batch.Error](err)
	if !ok {
		e = batch.Errorf(batch.CodeInternal, "something went wrong in the server")
	}
	r, status := v.Request(), e.Code.Status()
	if e.Code == batch.CodeUnauthenticated && r.Method == http.MethodGet {
		_ = v.goTo("/ui/signin?next="+url.QueryEscape(r.URL.RequestURI()), "")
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
		v.Header().Set("Retry-After", "1")
		shown.Title, shown.Advice = "Not available just now", "Reload the page in a moment."
	case status >= http.StatusInternalServerError:
		shown.Advice, shown.RequestID = "An administrator finds the cause in the server's log under this request id:", v.Header().Get("X-Request-Id")
	}
	if v.fromScript() || v.render(status, "error", shown.Title, shown) != nil {
		_ = v.Send(status, "text/plain; charset=utf-8", []byte(shown.Detail))
	}
}
