package client

import (
	"errors"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// outgrew reports whether err refuses a bunch for its size, and smaller ones may be taken. The server,
// or a proxy before it, may have lower limits than the default.
func (b *bunch) outgrew(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && b.jobs > 1 && (e.Code == batch.CodeTooLarge || e.overLimit)
}

// deliver sends a bunch or, if it is too large, its jobs in smaller ones, in order. Those depend on
// that bunch alone, and on no earlier refusal, so that a repeat sends the same.
//
// It works on a copy of the graph, which must be one that nothing else reads or changes.
func (c cutter) deliver(b *bunch, send func(*bunch) error) error {
	const pieces = 4
	if err := send(b); !b.outgrew(err) {
		return err
	}
	c.resolver = c.resolver.clone()
	if len(b.parts) > 1 {
		c.usual.specs = int64(len(b.parts)+pieces-1) / pieces
	} else {
		c.most.jobs = 1 // an array, which can only go as plain jobs
	}
	smaller := c
	smaller.bunch, smaller.send = &bunch{offset: b.offset}, func(b *bunch) error { return c.deliver(b, send) }
	for parts := b.parts; len(parts) > 0; {
		first, n := parts[0], 1
		for n < len(parts) && parts[n].entry == first.entry {
			n++
		}
		if err := smaller.cut(first.entry, elements{first.element, int32(n)}); err != nil {
			return err
		}
		parts = parts[n:]
	}
	return smaller.flush()
}

// clone returns a resolver that another goroutine may use. What the two share is never written again.
func (r *resolver) clone() *resolver {
	return &resolver{graph: new(*r.graph), start: r.start, adding: r.adding, shared: map[int]idset.Set{}}
}
