package api_test

import (
	"bytes"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-chi/chi/v5"

	"example.com/sheaf/batch"
)

// operations returns the document's operations by "METHOD /path".
func operations() map[string]*openapi3.Operation {
	all := map[string]*openapi3.Operation{}
	for path, item := range theContract().doc.Paths.Map() {
		for method, operation := range item.Operations() {
			all[method+" "+path] = operation
		}
	}
	return all
}

var pathVariable = regexp.MustCompile(`\{\w+\}`)

// sample turns an operation's name into a request for it.
func sample(name string) (method, path string) {
	method, path, _ = strings.Cut(name, " ")
	return method, pathVariable.ReplaceAllString(path, "1")
}

func TestRoutesAndDocumentListTheSameOperations(t *testing.T) {
	h := onSQLite(t)
	var routed []string
	h.must(chi.Walk(h.http.Config.Handler.(chi.Routes), func(method, path string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		routed = append(routed, method+" "+strings.Replace(path, "*", "{path}", 1))
		return nil
	}))
	slices.Sort(routed)
	if documented := slices.Sorted(maps.Keys(operations())); !slices.Equal(routed, documented) {
		t.Errorf("routed:\n%q\ndocumented:\n%q", routed, documented)
	}
}

func TestRoutesTakeTheDocumentedQueryParameters(t *testing.T) {
	h := onSQLite(t)
	for name, operation := range operations() {
		if operation.Security != nil {
			continue // probes may send what they like
		}
		var documented []string
		for _, p := range operation.Parameters {
			if p.Value.In == "query" {
				documented = append(documented, p.Value.Name)
			}
		}
		method, path := sample(name)
		_, list, _ := strings.Cut(h.do(method, path+"?bogus=1", nil).refused(batch.CodeInvalid, `"bogus"`).text("detail"), "this route takes ")
		taken := slices.DeleteFunc(strings.Split(list, ", "), func(word string) bool { return word == "none" })
		if !slices.Equal(slices.Sorted(slices.Values(taken)), slices.Sorted(slices.Values(documented))) {
			t.Errorf("%s takes %q, and the document says %q", name, taken, documented)
		}
	}
}

func TestDocumentHasEveryFieldOfARequest(t *testing.T) {
	schemas := theContract().doc.Components.Schemas
	spec := schemas["JobSpec"].Value.Properties
	for _, c := range []struct {
		schema *openapi3.SchemaRef
		model  reflect.Type
		extra  []string
	}{
		{schemas["NewBatch"], reflect.TypeFor[batch.Settings](), []string{"jobs"}},
		{schemas["JobSpec"], reflect.TypeFor[batch.Spec](), nil},
		{spec["resources"], reflect.TypeFor[batch.Resources](), nil},
		{spec["retry"], reflect.TypeFor[batch.Retry](), nil},
		{spec["array"], reflect.TypeFor[batch.Array](), nil},
		{spec["service"], reflect.TypeFor[batch.Service](), nil},
		{spec["placement"], reflect.TypeFor[batch.Placement](), nil},
		{schemas["RolloutSettings"], reflect.TypeFor[batch.RolloutSettings](), nil},
	} {
		fields := c.extra
		for field := range c.model.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name != "-" {
				fields = append(fields, name)
			}
		}
		slices.Sort(fields)
		if documented := slices.Sorted(maps.Keys(c.schema.Value.Properties)); !slices.Equal(fields, documented) {
			t.Errorf("%v has %q, and the document says %q", c.model, fields, documented)
		}
	}
}

func TestDocumentIsServed(t *testing.T) {
	h := onSQLite(t)
	want, err := os.ReadFile("openapi.yaml")
	h.must(err)
	if !bytes.Equal(h.as("").get("/openapi.yaml").is(200).body, want) {
		t.Error("the served document differs from the file")
	}
}

func TestCheckerRejectsWhatIsNotDocumented(t *testing.T) {
	type exchange struct {
		path, sent, body string
		status           int
		header           http.Header
	}
	edit := func(old, with string) func(*exchange) {
		return func(e *exchange) { e.body = strings.Replace(e.body, old, with, 1) }
	}
	check := func(spoil func(*exchange)) error {
		e := exchange{
			path: "/batches/1/updates", sent: `{"n_jobs": 2}`, status: 201, body: `{"batch_id": 1, "update_id": 2, "start_job_id": 3, "n_jobs": 2}`,
			header: http.Header{"Content-Type": {"application/json"}, "X-Request-Id": {"a"}, "Server-Timing": {"total;dur=1"}},
		}
		spoil(&e)
		return theContract().check(httptest.NewRequest("POST", e.path, nil), []byte(e.sent), e.status, e.header, []byte(e.body))
	}
	if err := check(func(*exchange) {}); err != nil {
		t.Fatalf("the right reply was rejected: %v", err)
	}
	for name, spoil := range map[string]func(*exchange){
		"an extra field":      edit(`{`, `{"more": 1, `),
		"a missing field":     edit(`"update_id": 2, `, ``),
		"a wrong type":        edit(`3`, `"3"`),
		"a null":              edit(`3`, `null`),
		"another status":      func(e *exchange) { e.status = 200 },
		"another route":       func(e *exchange) { e.path += "/more" },
		"a missing header":    func(e *exchange) { e.header.Del("X-Request-Id") },
		"an extra header":     func(e *exchange) { e.header.Set("Location", "/") },
		"another type":        func(e *exchange) { e.header.Set("Content-Type", "text/plain") },
		"a forbidden request": func(e *exchange) { e.sent = `{"n_jobs": 0}` },
		"another status's code": func(e *exchange) {
			e.status, e.body = 404, `{"type": "about:blank", "title": "", "status": 404, "code": "invalid", "detail": "x", "request_id": "a"}`
			e.header.Set("Content-Type", "application/problem+json")
		},
	} {
		if check(spoil) == nil {
			t.Errorf("%s passed", name)
		}
	}
}
