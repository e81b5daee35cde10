package api_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
)

type object = map[string]any

// client sends requests and holds every exchange against openapi.yaml. Its settings return a copy.
type client struct {
	h      *harness
	token  string
	target *server // nil for the harness's current one
	header http.Header
}

func (c client) as(token string) client { c.token = token; return c }

func (c client) via(s *server) client { c.target = s; return c }

func (c client) key(key string) client { return c.with("Idempotency-Key", key) }

func (c client) with(name, value string) client {
	header := http.Header{}
	maps.Copy(header, c.header.Clone())
	header.Add(name, value)
	c.header = header
	return c
}

func (c client) get(path string) *reply             { return c.do("GET", path, nil) }
func (c client) put(path string) *reply             { return c.do("PUT", path, nil) }
func (c client) delete(path string) *reply          { return c.do("DELETE", path, nil) }
func (c client) post(path string, body any) *reply  { return c.do("POST", path, body) }
func (c client) patch(path string, body any) *reply { return c.do("PATCH", path, body) }

// create makes a batch and returns its path.
func (c client) create(body any) string {
	c.h.t.Helper()
	return c.post("/batches", body).is(201).header.Get("Location")
}

// do sends a string as it is, a reader in chunks, and anything else as JSON. It may be called from
// any goroutine.
func (c client) do(method, path string, body any) *reply {
	var sent []byte
	stream, streamed := body.(io.Reader)
	if text, ok := body.(string); ok {
		sent = []byte(text)
	} else if body != nil && !streamed {
		sent = []byte(toJSON(body))
	}
	if !streamed {
		stream = bytes.NewReader(sent)
	}
	r := &reply{t: c.h.t, request: fmt.Sprintf("%s %.200s %.300q", method, path, sent)}
	if err := c.exchange(r, method, path, stream, sent); err != nil {
		c.h.t.Errorf("%v\n%.1000s", r, err)
	}
	return r
}

func (c client) exchange(r *reply, method, path string, body io.Reader, sent []byte) error {
	target := c.target
	if target == nil {
		target = c.h.server
	}
	request, err := http.NewRequest(method, target.http.URL+path, body)
	if err != nil {
		return err
	}
	maps.Copy(request.Header, c.header)
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := target.http.Client().Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	r.status, r.header = response.StatusCode, response.Header
	if r.body, err = io.ReadAll(response.Body); err != nil {
		return err
	}
	return theContract().check(request, sent, r.status, r.header, r.body)
}

// reply has assertions that chain. Each failure quotes the request, so tables need no subtests.
type reply struct {
	t       *testing.T
	request string
	status  int
	header  http.Header
	body    []byte
}

func (r *reply) String() string {
	return fmt.Sprintf("%s\n→ %d %.1000s", r.request, r.status, r.body)
}

func (r *reply) is(status int) *reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%v\nwant the status %d", r, status)
	}
	return r
}

// has wants a success whose body holds the JSON. Objects may have further members; lists must be as long.
func (r *reply) has(format string, args ...any) *reply {
	r.t.Helper()
	if r.status/100 != 2 {
		r.t.Fatalf("%v\nwant a success", r)
	}
	return r.holds(format, args...)
}

func (r *reply) holds(format string, args ...any) *reply {
	r.t.Helper()
	if want := fmt.Sprintf(format, args...); !contains(fromJSON(string(r.body)), fromJSON(want)) {
		r.t.Errorf("%v\nwant it to hold %.1000s", r, want)
	}
	return r
}

// equals wants a member to be exactly this JSON.
func (r *reply) equals(member, want string) *reply {
	r.t.Helper()
	if !reflect.DeepEqual(r.member(member), fromJSON(want)) {
		r.t.Errorf("%v\nwant %s to be %.1000s", r, member, want)
	}
	return r
}

// refused wants a problem with this code, whose details say all of the words.
func (r *reply) refused(code batch.Code, words ...string) *reply {
	r.t.Helper()
	problem := decoded[batch.Error](r)
	if problem.Code != code || r.status != code.Status() {
		r.t.Errorf("%v\nwant %d %s", r, code.Status(), code)
		return r
	}
	details := fmt.Sprint(problem.Detail, problem.Faults)
	for _, word := range words {
		if !strings.Contains(details, word) {
			r.t.Errorf("%v\nwant it to say %q", r, word)
		}
	}
	return r.holds(`{"status": %d, "request_id": %q}`, r.status, r.header.Get("X-Request-Id"))
}

// at wants exactly these faults.
func (r *reply) at(pointers ...string) *reply {
	r.t.Helper()
	var got []string
	for _, fault := range decoded[batch.Error](r).Faults {
		got = append(got, fault.Pointer)
	}
	if !slices.Equal(got, pointers) {
		r.t.Errorf("%v\nwant the pointers %q", r, pointers)
	}
	return r
}

func (r *reply) isReplay() bool { return r.header.Get("Idempotent-Replayed") == "true" }

func (r *reply) fresh() *reply {
	r.t.Helper()
	if r.status/100 != 2 || r.isReplay() {
		r.t.Fatalf("%v\nwant a success that is no replay", r)
	}
	return r
}

// replays wants the first reply again, marked.
func (r *reply) replays(first *reply) {
	r.t.Helper()
	if !r.isReplay() || r.status != first.status || !bytes.Equal(r.body, first.body) || r.header.Get("Location") != first.header.Get("Location") {
		r.t.Errorf("%v\nmarked: %v; want a replay of\n%v", r, r.isReplay(), first)
	}
}

// lists wants the entries of a list in the body to have these values of a field, written as JSON.
func (r *reply) lists(list, field, want string) *reply {
	r.t.Helper()
	if got := r.column(list, field); !reflect.DeepEqual(got, fromJSON(want)) {
		r.t.Errorf("%s\nlists %s, want %s", r.request, toJSON(got), want)
	}
	return r
}

func (r *reply) column(list, field string) []any {
	r.t.Helper()
	values := []any{}
	for _, entry := range r.is(200).member(list).([]any) {
		values = append(values, entry.(object)[field])
	}
	return values
}

func (r *reply) member(name string) any { return fromJSON(string(r.body)).(object)[name] }

func (r *reply) text(member string) string { return fmt.Sprint(r.member(member)) }

func decoded[T any](r *reply) (value T) {
	r.t.Helper()
	if err := json.Unmarshal(r.body, &value); err != nil {
		r.t.Fatalf("%v\n%v", r, err)
	}
	return value
}

func contains(got, want any) bool {
	switch want := want.(type) {
	case object:
		members, ok := got.(object)
		for name, value := range want {
			member, present := members[name]
			ok = ok && present && contains(member, value)
		}
		return ok
	case []any:
		list, ok := got.([]any)
		return ok && slices.EqualFunc(list, want, contains)
	}
	return got == want
}

func toJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// fromJSON keeps numbers as they are written.
func fromJSON(text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		panic(fmt.Sprintf("%v in %.200q", err, text))
	}
	return value
}

const (
	oneJob      = `[{"command": "true"}]`
	oneJobBatch = `{"jobs": [{"command": "true"}]}`
)

// numbered is a bunch with the ids first to last, each of which echoes its id.
func numbered(first, last int) (jobs []object) {
	for id := first; id <= last; id++ {
		jobs = append(jobs, object{"job_id": id, "command": fmt.Sprint("echo ", id)})
	}
	return jobs
}

// wantNumbered wants a batch to hold just the jobs of numbered(1, n).
func (c client) wantNumbered(b string, n int) {
	c.h.t.Helper()
	c.get(b).has(`{"n_jobs": %d, "staged": 0}`, n)
	for i, spec := range numbered(1, n) {
		c.get(jobPath(b, i+1)).is(200).equals("spec", toJSON(spec))
	}
	c.get(jobPath(b, n+1)).refused(batch.CodeNotFound)
}

func jobPath(b string, id int) string { return fmt.Sprintf("%s/jobs/%d", b, id) }
