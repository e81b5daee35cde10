package sqlconn

import (
	"bytes"
	"strings"
)

// pipeline buffers a transaction's writes, to send them with its next read. The driver's rounds and the
// creation of small batches are many small statements, so round trips are much of their cost.
// A nil pipeline buffers nothing.
type pipeline struct {
	text   strings.Builder
	values []any
	// bytes is about the length of the text once the values are put in.
	bytes int
}

const (
	maxPipelineBytes = 64 << 10
	maxNumberBytes   = 20
)

// add buffers a statement. It returns false for one that must be sent now.
func (p *pipeline) add(query string, values []any) bool {
	if p == nil {
		return false
	}
	size := len(query) + maxNumberBytes*len(values)
	for _, value := range values {
		size += ValueBytes(value)
	}
	if p.bytes+size > maxPipelineBytes {
		return false
	}
	p.bytes += size
	p.text.WriteString(query)
	p.text.WriteByte(';')
	for _, value := range values {
		if blob, ok := value.([]byte); ok {
			value = bytes.Clone(blob) // The caller may use its buffer again.
		}
		p.values = append(p.values, value)
	}
	return true
}

func (p *pipeline) empty() bool { return p == nil || p.text.Len() == 0 }

// drainBefore empties the pipeline, and returns what it held followed by the given statement.
func (p *pipeline) drainBefore(query string, values []any) (string, []any) {
	if p.empty() {
		return query, values
	}
	query = p.text.String() + query
	values = append(p.values, values...)
	*p = pipeline{}
	return query, values
}

// ValueBytes is the length of a text or a blob, and 0 for any other value.
func ValueBytes(value any) int {
	switch v := value.(type) {
	case []byte:
		return len(v)
	case string:
		return len(v)
	}
	return 0
}
