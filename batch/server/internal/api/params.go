package api

import (
	"cmp"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-chi/chi/v5"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/app"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
	maxWait         = 10 * time.Minute
	maxKeyBytes     = 255
	maxSearchTerms  = 50
)

func parseQuery(raw string, known []string) (url.Values, error) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, batch.Errorf(batch.CodeInvalid, "the query string cannot be read (%v); percent-encode any %% or ; in it", err)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		values := query[name]
		switch {
		case len(known) == 0:
			return nil, batch.Errorf(batch.CodeInvalid, "unknown query parameter %s; this route takes none", batch.Quote(name))
		case !slices.Contains(known, name):
			return nil, batch.Errorf(batch.CodeInvalid, "unknown query parameter %s; this route takes %s", batch.Quote(name), strings.Join(known, ", "))
		case len(values) > 1 && name != "attr" && name != "state" || len(values) > maxSearchTerms:
			return nil, batch.Errorf(batch.CodeInvalid, "the query parameter %s is given too many times", name)
		case slices.ContainsFunc(values, func(v string) bool { return !utf8.ValidString(v) }):
			return nil, batch.Errorf(batch.CodeInvalid, "the query parameter %s is not valid UTF-8", name)
		}
	}
	return query, nil
}

// params reads a request's path, query and headers, and keeps the first error.
type params struct {
	*call
	err error
}

func (c *call) params() *params { return &params{call: c} }

func (p *params) failf(format string, args ...any) {
	if p.err == nil {
		p.err = batch.Errorf(batch.CodeInvalid, format, args...)
	}
}

func (p *params) number(what, text string, most int64) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 1 || n > most {
		p.failf("%s must be a whole number from 1 to %d, not %s", what, most, batch.Quote(text))
	}
	return n
}

// name returns a segment of the path. chi leaves it encoded if the client encoded more than it had to.
func (c *call) name(parameter string) string {
	text := chi.URLParam(c.r, parameter)
	if decoded, err := url.PathUnescape(text); err == nil && c.r.URL.RawPath != "" {
		text = decoded
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

func (p *params) batchID() int64 { return p.number("the batch id", p.name("id"), math.MaxInt64) }

func (p *params) jobID() int64 { return p.number("the job id", p.name("job_id"), math.MaxInt64) }

// optional returns a numeric query parameter, or fallback if it is absent or empty.
func (p *params) optional(name string, fallback, most int64) int64 {
	if p.query.Get(name) == "" {
		return fallback
	}
	return p.number(name, p.query.Get(name), most)
}

// flag takes a parameter with no value as true.
func (p *params) flag(name string) bool {
	text := p.query.Get(name)
	if text == "" {
		return p.query.Has(name)
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		p.failf("%s must be true or false, not %s", name, batch.Quote(text))
	}
	return value
}

func (p *params) wait() time.Duration {
	text := p.query.Get("wait")
	if text == "" || text == "0" || text == "0s" {
		return 0
	}
	d, err := batch.Duration(text).Parse()
	if err != nil {
		p.failf("wait: %v", err)
	}
	return min(d, maxWait)
}

func (p *params) key() string {
	keys := p.r.Header.Values("Idempotency-Key")
	if len(keys) == 0 {
		return ""
	}
	// An empty key is most likely an unset variable, and its sender believes that a retry is safe.
	if len(keys) > 1 || keys[0] == "" || len(keys[0]) > maxKeyBytes {
		p.failf("the Idempotency-Key must be one header of 1 to %d bytes", maxKeyBytes)
	}
	return keys[0]
}

// ifMatch takes a version bare too, as people type it. It returns 0 for any version.
func (p *params) ifMatch() int64 {
	values := p.r.Header.Values("If-Match")
	if len(values) == 0 || values[0] == "*" {
		return 0
	}
	return p.number("If-Match", strings.Trim(strings.TrimPrefix(strings.Join(values, ", "), "W/"), `"`), math.MaxInt64)
}

// explain makes the request's writes enter the trail with the reason from its body or else its query.
func (c *call) explain(fromBody string) error {
	const longestReason, longestClient = 1000, 200
	if utf8.RuneCountInString(c.query.Get("reason")) > longestReason {
		return batch.Errorf(batch.CodeInvalid, "reason must be at most %d characters long", longestReason)
	}
	client := c.r.UserAgent()
	client = strings.ToValidUTF8(client[:min(len(client), longestClient)], "\uFFFD")
	c.ctx = app.Explain(c.ctx, c.caller, client, cmp.Or(fromBody, c.query.Get("reason")))
	return nil
}

func (p *params) page() batch.Page {
	return batch.Page{After: p.optional("cursor", 0, math.MaxInt64), Limit: int(p.optional("limit", defaultPageSize, maxPageSize))}
}

func (p *params) search() batch.Search {
	search := batch.Search{Text: p.query.Get("q")}
	for _, term := range p.query["attr"] {
		name, value, ok := strings.Cut(term, "=")
		if !ok || name == "" {
			p.failf("attr must be KEY=VALUE, not %s", batch.Quote(term))
		}
		search.Attributes = append(search.Attributes, batch.Var{Name: name, Value: value})
	}
	return search
}

// states reads ?state=a,b&state=c in any letter case.
func states[S ~string](p *params, known []S) (wanted []S) {
	for word := range strings.FieldsFuncSeq(strings.Join(p.query["state"], ","), func(r rune) bool { return r == ',' }) {
		i := slices.IndexFunc(known, func(s S) bool { return strings.EqualFold(string(s), word) })
		if i < 0 {
			p.failf("state must be one of %v, not %s", known, batch.Quote(word))
			return nil
		}
		wanted = append(wanted, known[i])
	}
	return wanted
}
