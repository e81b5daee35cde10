package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"
)

// request is one call, which may take several tries.
type request struct {
	method, path string
	query        url.Values
	header       http.Header
	key          string
	version      int64
	body         []byte
	// content takes the place of body for a file.
	content io.Reader
	err     error

	// tries counts the times it was sent, and replayed is the last reply's word.
	tries    int
	replayed bool
}

// newRequest joins the segments into a path, escaping each.
func newRequest(method string, segments ...any) *request {
	r := &request{method: method, query: url.Values{}, header: http.Header{}}
	for _, segment := range segments {
		text := fmt.Sprint(segment)
		if text == "" {
			r.err = fmt.Errorf("a name after %s is empty", r.path)
		}
		r.path += "/" + url.PathEscape(text)
	}
	return r
}

func get(segments ...any) *request { return newRequest(http.MethodGet, segments...) }

func post(segments ...any) *request { return newRequest(http.MethodPost, segments...) }

// set adds a query parameter unless its value is empty.
func (r *request) set(name, value string) *request {
	if value != "" {
		r.query.Set(name, value)
	}
	return r
}

func (r *request) flag(name string, on bool) *request {
	if on {
		r.query.Set(name, "true")
	}
	return r
}

func (r *request) with(options ...Option) *request {
	for _, option := range options {
		option(r)
	}
	return r
}

func (r *request) json(body any) *request {
	if r.err == nil {
		r.body, r.err = marshal(body)
	}
	return r
}

// doneBefore reports whether another call, and not an earlier try of this one, did the work.
func (r *request) doneBefore() bool { return r.replayed && r.tries == 1 }

// marshal leaves <, > and & as they are, since a spec reads back as it was sent.
func marshal(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}

// try sends the request once. The caller must close the reply's body.
func (c *Client) try(ctx context.Context, r *request) (*http.Response, error) {
	if r.err != nil {
		return nil, r.err
	}
	target := strings.TrimSuffix(c.config.URL+r.path+"?"+r.query.Encode(), "?")
	body := r.content
	if body == nil {
		body = bytes.NewReader(r.body)
	}
	sent, err := http.NewRequestWithContext(ctx, r.method, target, body)
	if err != nil {
		return nil, err
	}
	sent.Header = r.header.Clone()
	sent.Header.Set("User-Agent", c.config.UserAgent)
	if c.config.Token != "" {
		sent.Header.Set("Authorization", "Bearer "+c.config.Token)
	}
	if r.method != http.MethodGet {
		if r.key == "" {
			r.key = rand.Text()
		}
		if strings.ContainsFunc(r.key, func(r rune) bool { return r < ' ' || r == 0x7f }) {
			return nil, fmt.Errorf("the key %q has a control character", r.key)
		}
		sent.Header.Set("Idempotency-Key", r.key)
		sent.GetBody = nil // or net/http would repeat it unseen, and tries would be wrong
	}
	if len(r.body) > 0 {
		sent.Header.Set("Content-Type", "application/json")
	}
	if r.version != 0 {
		sent.Header.Set("If-Match", `"`+number(r.version)+`"`)
	}
	r.tries++
	reply, err := c.http.Do(sent)
	if err != nil {
		return nil, c.classify(err)
	}
	c.reached.Store(true)
	if reply.StatusCode >= 300 {
		return nil, readRefusal(reply)
	}
	r.replayed = reply.Header.Get("Idempotent-Replayed") == "true"
	return reply, nil
}

// tryWhole sends the request once and reads all of its reply.
func (c *Client) tryWhole(ctx context.Context, r *request) ([]byte, error) {
	reply, err := c.try(ctx, r)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return nil, passing{fmt.Errorf("the reply was cut off: %w", err)}
	}
	return body, nil
}

func (c *Client) fetch(ctx context.Context, r *request) (body []byte, err error) {
	for retries := c.newRetries(); ; {
		body, err = c.tryWhole(ctx, r)
		if err == nil {
			return body, nil
		}
		err = retries.pause(ctx, err)
		if err != nil {
			return nil, err
		}
	}
}

func (c *Client) do(ctx context.Context, r *request) error {
	_, err := c.fetch(ctx, r)
	return err
}

func call[T any](ctx context.Context, c *Client, r *request) (result T, err error) {
	body, err := c.fetch(ctx, r)
	if err != nil {
		return result, err
	}
	return parse[T](r, body)
}

func parse[T any](r *request, body []byte) (result T, err error) {
	if err := json.Unmarshal(body, &result); err != nil {
		return result, fmt.Errorf("the reply to %s %s is not Sheaf's: %w", r.method, r.path, err)
	}
	return result, nil
}

// list reads a reply that is an object of one list.
func list[T any](ctx context.Context, c *Client, name string) ([]T, error) {
	reply, err := call[map[string][]T](ctx, c, get(name))
	return reply[name], err
}

// pages yields the entries of every page, and asks for a page only when it is needed.
func pages[Page, Entry any](ctx context.Context, c *Client, first func() *request, open func(Page) ([]Entry, *string)) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for r := first(); ; {
			page, err := call[Page](ctx, c, r)
			if err != nil {
				yield(*new(Entry), err)
				return
			}
			entries, next := open(page)
			for _, entry := range entries {
				if !yield(entry, nil) {
					return
				}
			}
			if next == nil {
				return
			}
			r.set("cursor", *next)
		}
	}
}
