package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"example.com/sheaf/batch"
)

// timeout is there only to end a run that hangs.
const timeout = 5 * time.Minute

var httpClient = &http.Client{
	Timeout:   timeout,
	Transport: &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true},
}

// client is plain HTTP, so that the figures are the server's and not an SDK's.
type client struct {
	url, token string
	// withoutKeys leaves out the Idempotency-Key, for a comparison with a peer that has no such thing.
	withoutKeys bool
}

// send takes any reply but a success as an error. It never retries.
func (c client) send(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", "Bearer "+c.token)
	if method == http.MethodPost && !c.withoutKeys {
		req.Header.Set("Idempotency-Key", rand.Text())
	}
	resp, err := httpClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s %s: %s %.300s", method, path, resp.Status, reply)
	}
	return reply, nil
}

func (c client) post(ctx context.Context, path string, body []byte) error {
	_, err := c.send(ctx, http.MethodPost, path, body)
	return err
}

// reply has the fields that the benchmark reads, of any route.
type reply struct {
	ID       int               `json:"id"`
	UpdateID int               `json:"update_id"`
	NJobs    int               `json:"n_jobs"`
	Complete bool              `json:"complete"`
	Counts   batch.Counts      `json:"counts"`
	Jobs     []json.RawMessage `json:"jobs"`
	Batches  []json.RawMessage `json:"batches"`
	Next     *string           `json:"next"`
}

func (r reply) batchPath() string { return fmt.Sprintf("/batches/%d", r.ID) }

func (c client) call(ctx context.Context, method, path string, body []byte) (r reply, err error) {
	text, err := c.send(ctx, method, path, body)
	if err != nil {
		return reply{}, err
	}
	err = json.Unmarshal(text, &r)
	return r, err
}

func (c client) create(ctx context.Context, body []byte) (reply, error) {
	return c.call(ctx, http.MethodPost, "/batches", body)
}

// verify checks that a batch has n jobs, and that the last one's spec can be read at once.
func (c client) verify(ctx context.Context, batchPath string, n int, inLastSpec string) error {
	status, err := c.call(ctx, http.MethodGet, batchPath, nil)
	if err != nil {
		return err
	}
	if status.NJobs != n {
		return fmt.Errorf("%s has %d jobs, want %d", batchPath, status.NJobs, n)
	}
	last, err := c.send(ctx, http.MethodGet, fmt.Sprintf("%s/jobs/%d", batchPath, n), nil)
	if err != nil {
		return err
	}
	if !bytes.Contains(last, []byte(inLastSpec)) {
		return fmt.Errorf("the last job's spec lacks %s: %.300s", inLastSpec, last)
	}
	return nil
}

// awaitSuccess waits for as long as jobs keep succeeding.
func (c client) awaitSuccess(ctx context.Context, batchPath string, n int) error {
	var before int64
	for {
		status, err := c.call(ctx, http.MethodGet, batchPath+"?wait=60s", nil)
		switch {
		case err != nil:
			return err
		case status.Complete && status.Counts.Success == int64(n):
			return nil
		case status.Complete || status.Counts.Success == before:
			return fmt.Errorf("%s got no further than %d successes of %d", batchPath, status.Counts.Success, n)
		}
		before = status.Counts.Success
	}
}

// awaitCancelled waits up to a minute for a batch to be complete, with all of its n jobs cancelled.
func (c client) awaitCancelled(ctx context.Context, batchPath string, n int) error {
	status, err := c.call(ctx, http.MethodGet, batchPath+"?wait=60s", nil)
	if err != nil {
		return err
	}
	if !status.Complete || status.Counts.Cancelled != int64(n) {
		return fmt.Errorf("the cancel of %s got no further than %+v", batchPath, status.Counts)
	}
	return nil
}

func (c client) awaitCounts(ctx context.Context, path string, poll time.Duration, done func(batch.Counts) bool) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		status, err := c.call(ctx, http.MethodGet, path, nil)
		if err != nil {
			return err
		}
		if done(status.Counts) {
			return nil
		}
		if err := sleep(ctx, poll); err != nil {
			return fmt.Errorf("%s stays at %+v: %w", path, status.Counts, err)
		}
	}
}
