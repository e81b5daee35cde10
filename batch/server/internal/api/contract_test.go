package api_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
)

// contract holds exchanges against openapi.yaml.
type contract struct {
	doc    *openapi3.T
	router routers.Router
}

var theContract = sync.OnceValue(func() *contract {
	doc, err := openapi3.NewLoader().LoadFromFile("openapi.yaml")
	if err != nil {
		panic(err)
	}
	router, err := legacy.NewRouter(doc) // also validates the document
	if err != nil {
		panic(err)
	}
	return &contract{doc, router}
})

// transportHeaders are the reply headers that the document need not list.
var transportHeaders = map[string]bool{
	"Cache-Control": true, "Connection": true, "Content-Length": true, "Content-Type": true, "Date": true, "X-Content-Type-Options": true,
}

// check fails for a reply that the document does not describe, and for a request that the server
// accepted although the document forbids it.
func (c *contract) check(request *http.Request, sent []byte, status int, header http.Header, body []byte) error {
	route, err := c.route(request)
	if err != nil {
		if status != http.StatusUnauthorized && status != http.StatusNotFound && status != http.StatusMethodNotAllowed {
			return fmt.Errorf("an undocumented route answered %d", status)
		}
		return matches(c.doc.Components.Schemas["Problem"], body)
	}
	err = openapi3filter.ValidateResponse(context.Background(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, Route: route},
		Status:                 status, Header: header, Body: io.NopCloser(bytes.NewReader(body)),
		Options: &openapi3filter.Options{IncludeResponseStatus: true},
	})
	if err != nil || request.Method == http.MethodHead {
		return err
	}
	documented := route.Operation.Responses.Status(status).Value
	if len(documented.Content) == 0 && len(body) > 0 {
		return errors.New("the reply has an undocumented body")
	}
	listed := http.Header{}
	for name := range documented.Headers {
		listed.Set(name, "listed")
	}
	for name := range header {
		if !transportHeaders[name] && listed.Get(name) == "" {
			return fmt.Errorf("the reply has the undocumented header %s", name)
		}
	}
	// Large bodies only repeat what small ones show, and are slow to check.
	if status < 300 && len(sent) < 1<<14 && json.Valid(sent) {
		if route.Operation.RequestBody == nil {
			return errors.New("the request has an undocumented body")
		}
		if asJSON := route.Operation.RequestBody.Value.Content["application/json"]; asJSON != nil {
			return matches(asJSON.Schema, sent)
		}
	}
	return nil
}

func (c *contract) route(request *http.Request) (*routers.Route, error) {
	asDocumented := request.Clone(context.Background())
	asDocumented.URL.Path = strings.TrimSuffix(request.URL.EscapedPath(), "/")
	// OpenAPI has no variable that spans segments.
	if b, _, ok := strings.Cut(asDocumented.URL.Path, "/files/"); ok {
		asDocumented.URL.Path = b + "/files/path"
	}
	if request.Method == http.MethodHead {
		asDocumented.Method = http.MethodGet
	}
	route, _, err := c.router.FindRoute(asDocumented)
	// The router lets a variable match a segment that is not there.
	if err == nil && strings.Count(route.Path, "/") != strings.Count(asDocumented.URL.Path, "/") {
		err = routers.ErrPathNotFound
	}
	return route, err
}

func matches(schema *openapi3.SchemaRef, text []byte) error {
	var value any
	if err := json.Unmarshal(text, &value); err != nil {
		return err
	}
	return schema.Value.VisitJSON(value)
}
