package client

// LimitConflicts makes Replace give up sooner.
func (c *Client) LimitConflicts(n int) { c.maxConflicts = n }
