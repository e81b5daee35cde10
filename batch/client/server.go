package client

import (
	"context"

	"example.com/sheaf/batch"
)

// Healthy returns nil if the server answers. It tries once.
func (c *Client) Healthy(ctx context.Context) error {
	_, err := c.fetchOnce(ctx, get("healthz"))
	return err
}

// Ready returns nil if the server can reach its database and its store. It tries once.
func (c *Client) Ready(ctx context.Context) error {
	_, err := c.fetchOnce(ctx, get("readyz"))
	return err
}

// OpenAPI returns the server's description of its routes, in YAML.
func (c *Client) OpenAPI(ctx context.Context) ([]byte, error) {
	return c.fetch(ctx, get("openapi.yaml"))
}

// Metrics returns the server's metrics, in Prometheus's text format.
func (c *Client) Metrics(ctx context.Context) ([]byte, error) { return c.fetch(ctx, get("metrics")) }

// Pools returns the pools that the caller's projects may use.
func (c *Client) Pools(ctx context.Context) ([]batch.Pool, error) {
	return list[batch.Pool](ctx, c, "pools")
}

// Limits returns what the server takes in one request, one batch, one log and one file.
func (c *Client) Limits(ctx context.Context) (batch.Limits, error) {
	return call[batch.Limits](ctx, c, get("limits"))
}

// Capacity returns the latest plan of how many workers the queue needs.
func (c *Client) Capacity(ctx context.Context) (batch.Capacity, error) {
	return call[batch.Capacity](ctx, c, get("capacity"))
}

// Queue says whether the queue is drained.
func (c *Client) Queue(ctx context.Context) (batch.Queue, error) {
	return call[batch.Queue](ctx, c, get("queue"))
}

// SetQueue drains the queue or opens it again.
func (c *Client) SetQueue(ctx context.Context, change batch.QueueChange) (batch.Queue, error) {
	return call[batch.Queue](ctx, c, put("queue").withJSON(change))
}
