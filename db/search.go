package db

import (
	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/plan"
)

// pageBytes ends a page early when its entries' labels are very large.
const pageBytes = 4 << 20

// searchFilter returns conditions, each led by AND, on a table with name and attributes.
func searchFilter(s batch.Search) (conditions string, values args) {
	for _, a := range s.Attributes {
		if a.Name == "name" {
			conditions, values = conditions+" AND name = ?", append(values, []byte(a.Value))
		} else {
			conditions, values = conditions+" AND INSTR(attributes, ?) > 0", append(values, plan.PackAttributes(map[string]string{a.Name: a.Value}))
		}
	}
	if s.Text != "" {
		conditions, values = conditions+" AND (INSTR(name, ?) > 0 OR INSTR(attributes, ?) > 0)", append(values, []byte(s.Text), []byte(s.Text))
	}
	return conditions, values
}

// pager collects a page from rows that come in order, and notices whether more follow.
type pager[T any] struct {
	limit, bytes int
	entries      []T
	more         bool
}

// add returns errStop once the page is full.
func (p *pager[T]) add(entry T, size int) error {
	p.more = len(p.entries) == p.limit || p.bytes > pageBytes
	if p.more {
		return errStop
	}
	p.entries, p.bytes = append(p.entries, entry), p.bytes+size
	return nil
}

// labels is a name and attributes as scanned.
type labels struct{ name, attributes []byte }

// size is about what the labels take once unpacked, where each attribute has its place in a map.
func (l labels) size() int {
	return len(l.name) + len(l.attributes) + 100*plan.CountAttributes(l.attributes)
}

func (l labels) unpack() (string, map[string]string) {
	return string(l.name), plan.UnpackAttributes(string(l.name), l.attributes)
}
