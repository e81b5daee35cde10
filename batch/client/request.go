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
	"strconv"
	"strings"
)

// request is one call, which may take several tries.
type request struct {
	method, path string
	query        url.Values
	header       http.Header
	// key is the Idempotency-Key. A write that has none gets a random one at its first try.
	key string
	// version is for If-Match, unless it is 0.
	version int64
	body    []byte
	// content takes the place of body for a file.
	content io.Reader
	// err is a mistake in building the request, which is returned in place of sending it.
	err error

	// tries counts the times that it was sent.
	tries int
	// replayed is true if the last reply said that the work had been done before.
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

func put(segments ...any) *request { return newRequest(http.MethodPut, segments...) }

func patch(segments ...any) *request { return newRequest(http.MethodPatch, segments...) }

func del(segments ...any) *request { return newRequest(http.MethodDelete, segments...) }

// formatNonZero returns "" for 0, which set then leaves out.
func formatNonZero[N int | int64](n N) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(int64(n), 10)
}

// set adds a query parameter unless its value is empty.
func (r *request) set(name, value string) *request {
	if value != "" {
		r.query.Set(name, value)
	}
	return r
}

// flag adds a query parameter of true if on is set.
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

func (r *request) withJSON(body any) *request {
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

// newHTTPRequest builds one try of a request.
func (c *Client) newHTTPRequest(ctx context.Context, r *request) (*http.Request, error) {
	if r.err != nil {
		return nil, r.err
	}
	target := strings.TrimSuffix(c.config.URL+r.path+"?"+r.query.Encode(), "?")
	body := r.content
	if body == nil {
		body = bytes.NewReader(r.body)
	}
	req, err := http.NewRequestWithContext(ctx, r.method, target, body)
	if err != nil {
		return nil, err
	}
	req.Header = r.header.Clone()
	req.Header.Set("User-Agent", c.config.UserAgent)
	if c.config.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.config.Token)
	}
	if r.method != http.MethodGet {
		if r.key == "" {
			r.key = rand.Text()
		}
		if strings.ContainsFunc(r.key, func(r rune) bool { return r < ' ' || r == 0x7f }) {
			return nil, fmt.Errorf("the key %q has a control character", r.key)
		}
		req.Header.Set("Idempotency-Key", r.key)
		// With GetBody, net/http would repeat the request by itself, and r.tries would be wrong.
		req.GetBody = nil
	}
	if len(r.body) > 0 {
		req.Header.Set("Content-Type", "application/json")
	}
	if r.version != 0 {
		req.Header.Set("If-Match", fmt.Sprintf(`"%d"`, r.version))
	}
	return req, nil
}

// sendOnce makes one try. The caller must close the reply's body.
func (c *Client) sendOnce(ctx context.Context, r *request) (*http.Response, error) {
	req, err := c.newHTTPRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	r.tries++
	reply, err := c.http.Do(req)
	if err != nil {
		return nil, c.classify(err)
	}
	c.reached.Store(true)
	if reply.StatusCode >= http.StatusMultipleChoices {
		return nil, readRefusal(reply)
	}
	r.replayed = reply.Header.Get("Idempotent-Replayed") == "true"
	return reply, nil
}

// fetchOnce makes one try, and reads all of its reply.
func (c *Client) fetchOnce(ctx context.Context, r *request) ([]byte, error) {
	reply, err := c.sendOnce(ctx, r)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return nil, transientError{fmt.Errorf("the reply was cut off: %w", err)}
	}
	return body, nil
}

// fetch is fetchOnce with retries.
func (c *Client) fetch(ctx context.Context, r *request) ([]byte, error) {
	return retry(ctx, c.newRetrier(), func() ([]byte, error) { return c.fetchOnce(ctx, r) })
}

// do is fetch for a reply that has no body.
func (c *Client) do(ctx context.Context, r *request) error {
	_, err := c.fetch(ctx, r)
	return err
}

// call is fetch for a reply in JSON.
func call[T any](ctx context.Context, c *Client, r *request) (result T, err error) {
	body, err := c.fetch(ctx, r)
	if err != nil {
		return result, err
	}
	return parseReply[T](r, body)
}

func parseReply[T any](r *request, body []byte) (result T, err error) {
	if err := json.Unmarshal(body, &result); err != nil {
		return result, fmt.Errorf("the reply to %s %s is not Sheaf's: %w", r.method, r.path, err)
	}
	return result, nil
}

// list reads a route such as /users, whose reply is {"users": [...]}.
func list[T any](ctx context.Context, c *Client, name string) ([]T, error) {
	reply, err := call[map[string][]T](ctx, c, get(name))
	return reply[name], err
}

// pages yields the entries of every page, and asks for a page only when it is needed. first builds the
// request anew for each use of the iterator. unpack returns a page's entries and the next page's cursor.
func pages[Page, Item any](
	ctx context.Context, c *Client, first func() *request, unpack func(Page) ([]Item, *string),
) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		r := first()
		for {
			page, err := call[Page](ctx, c, r)
			if err != nil {
				var none Item
				yield(none, err)
				return
			}
			entries, next := unpack(page)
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
