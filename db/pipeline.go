package db

import (
	"bytes"
	"context"
	"database/sql"
	"strings"
)

// pipeline holds back a transaction's writes, to send them with its next read. The driver's rounds
// and the creation of small batches are many small statements, so round trips are much of their
// cost. A held write's error comes from a later call.
type pipeline struct {
	text   strings.Builder
	values args
	bytes  int
}

// writePipelined is write over a pool that takes several statements at once, if there is one.
func (d *DB) writePipelined(ctx context.Context, pool *sql.DB, do func(*tx) error) error {
	if pool != nil {
		// Further tries send each statement alone, so that an error comes from the one at fault.
		if err := d.transact(ctx, pool, nil, do); !d.worthRetrying(err) {
			return d.translate(err)
		}
	}
	return d.write(ctx, do)
}

// hold returns false for a statement that must be sent now. A nil pipeline holds none.
func (p *pipeline) hold(query string, values args) bool {
	const mostBytes, bytesOfNumber = 64 << 10, 20
	if p == nil {
		return false
	}
	size := len(query) + bytesOfNumber*len(values)
	for _, value := range values {
		size += valueBytes(value)
	}
	if p.bytes+size > mostBytes {
		return false
	}
	p.bytes += size
	p.text.WriteString(query)
	p.text.WriteByte(';')
	for _, value := range values {
		if blob, ok := value.([]byte); ok {
			value = bytes.Clone(blob) // the caller may use its buffer again
		}
		p.values = append(p.values, value)
	}
	return true
}

func (p *pipeline) empty() bool { return p == nil || p.text.Len() == 0 }

// before returns the statement behind all that are held, and lets go of those.
func (p *pipeline) before(query string, values args) (string, args) {
	if p.empty() {
		return query, values
	}
	query, values = p.text.String()+query, append(p.values, values...)
	*p = pipeline{}
	return query, values
}

// sendHeld returns the error, if any, of the writes that are held back.
func (t *tx) sendHeld() (err error) {
	if !t.held.empty() {
		_, err = t.send("", nil)
	}
	return err
}
