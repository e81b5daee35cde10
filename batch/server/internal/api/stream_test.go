package api_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"example.com/sheaf/batch"
)

// stream is a reply that is read as it comes.
type stream struct {
	*bufio.Reader
	h      *harness
	header http.Header
	close  func()
}

func (c client) open(path string) *stream {
	c.h.t.Helper()
	target := c.target
	if target == nil {
		target = c.h.server
	}
	ctx, cancel := context.WithTimeout(c.h.t.Context(), 2*time.Minute)
	c.h.t.Cleanup(cancel)
	request, err := http.NewRequestWithContext(ctx, "GET", target.http.URL+path, nil)
	c.h.must(err)
	maps.Copy(request.Header, c.with("Authorization", "Bearer "+c.token).header)
	response, err := target.http.Client().Do(request) //nolint:bodyclose // cancel closes it
	c.h.must(err)
	if response.StatusCode != 200 {
		c.h.t.Fatalf("GET %s gave %s", path, response.Status)
	}
	c.h.must(theContract().check(request, nil, 200, response.Header, nil))
	return &stream{bufio.NewReader(response.Body), c.h, response.Header, cancel}
}

func (c client) subscribe(path string) *stream {
	c.h.t.Helper()
	return c.with("Accept", "text/event-stream").open(path)
}

func (s *stream) expect(want string) *stream {
	s.h.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(s, got); err != nil || string(got) != want {
		s.h.t.Fatalf("the stream gave %.100q and %v, want %.100q", got[:n], err, want)
	}
	return s
}

func (s *stream) ends() {
	s.h.t.Helper()
	if rest, err := io.ReadAll(s); err != nil || strings.Trim(string(rest), ":\n") != "" {
		s.h.t.Errorf("the stream went on with %.100q and %v", rest, err)
	}
}

// event reads the next Server-Sent Event, passing over heartbeats.
func (s *stream) event() (event batch.Event) {
	s.h.t.Helper()
	line := func() string {
		text, err := s.ReadString('\n')
		s.h.must(err)
		return text
	}
	id := line()
	for id == ":\n" || id == "\n" {
		id = line()
	}
	data := line()
	text, isData := strings.CutPrefix(data, "data: ")
	s.h.must(matches(theContract().doc.Components.Schemas["Event"], []byte(text)))
	s.h.must(json.Unmarshal([]byte(text), &event))
	if !isData || id != fmt.Sprintf("id: %d\n", event.Serial) || line() != "\n" {
		s.h.t.Fatalf("the event is framed as %q", id+data)
	}
	return event
}
