package db

import "strings"

// pipeline holds back a transaction's writes, to send them with its next read. The driver's rounds
// are many small statements between one job's end and the next one's start, so round trips are
// much of their cost. A held write's error comes from a later call.
type pipeline struct {
	text   strings.Builder
	values args
}

// hold returns false for a statement that must be sent now. A nil pipeline holds none.
func (p *pipeline) hold(query string, values args) bool {
	const mostBytes, mostValues = 16 << 10, 500
	if p == nil || p.text.Len()+len(query) > mostBytes || len(p.values)+len(values) > mostValues {
		return false
	}
	for _, value := range values {
		if blob, _ := value.([]byte); len(blob) > 0 {
			return false
		}
	}
	p.text.WriteString(query)
	p.text.WriteByte(';')
	p.values = append(p.values, values...)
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
