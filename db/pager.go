package db

import "example.com/sheaf/batch/rules/plan"

// pageBytes ends a page early when its entries are very large.
const pageBytes = 4 << 20

// pager collects a page from rows that come in order, and notices whether more follow.
type pager[T any] struct {
	limit   int
	bytes   int
	entries []T
	more    bool
}

// add returns errStop, and leaves the entry out, if the page is already full.
func (p *pager[T]) add(entry T, size int) error {
	p.more = len(p.entries) == p.limit || p.bytes > pageBytes
	if p.more {
		return errStop
	}
	p.entries = append(p.entries, entry)
	p.bytes += size
	return nil
}

// labels is the name and the packed attributes of a row, as they are scanned.
type labels struct{ name, attributes []byte }

// size is about what the labels take in memory once each attribute has its place in a map.
func (l labels) size() int {
	return len(l.name) + len(l.attributes) + 100*plan.CountAttributes(l.attributes)
}

func (l labels) unpack() (name string, attributes map[string]string) {
	return string(l.name), plan.UnpackAttributes(string(l.name), l.attributes)
}
