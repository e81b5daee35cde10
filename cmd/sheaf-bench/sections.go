package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// A section measures some rows of the table. Any one can run alone, and so can any of its parts.
type section struct {
	name    string
	measure measureFunc
	parts   []string
}

// A measureFunc gives its rows to bench.report.
type measureFunc func(context.Context, *bench) error

var sections = []section{
	{"array", measureArray, nil},
	{"ranges", partByPart(measureRanges), []string{oneArray, joinedAtOnce, joinedInSteps, elementBytes}},
	{"tiny", measureTiny, variants},
	{"echo", measureEcho, variants},
	{"chain", measureChain, []string{againstXargs, againstHyperQueue}},
	{"files", measureFiles, nil},
	{"single", measureSingle, nil},
	{"bulk", measureBulk, nil},
	{"append", measureAppend, nil},
	{"sizes", partByPart(measureSizes), []string{onMySQL, onSQLite, dispatching}},
	{"bytes", measureBytes, nil},
	{"edges", measureEdges, nil},
	{"million", measureMillion, nil},
	{"items", measureItems, nil},
	{"listing", measureListing, nil},
	{"page", measurePage, nil},
	{"embedded", measureEmbedded, nil},
	{"dispatch", partByPart(measureDispatch), databases},
	{"dispatch-million", partByPart(measureMillionDispatch), databases},
}

// partByPart makes a section of a function that measures one part.
func partByPart(measure func(ctx context.Context, b *bench, part string) error) measureFunc {
	return func(ctx context.Context, b *bench) error {
		for _, part := range b.parts {
			if err := measure(ctx, b, part); err != nil {
				return fmt.Errorf("%s: %w", part, err)
			}
			b.stopServers()
		}
		return nil
	}
}

func listSections() (text string) {
	for _, s := range sections {
		text += "\n  " + s.name
		if s.parts != nil {
			text += "/{" + strings.Join(s.parts, ",") + "}"
		}
	}
	return text
}

// pickSections keeps the order of the list. A section's parts run together, to share their peers' rounds.
func pickSections(list string) (picked []section, err error) {
	for entry := range strings.SplitSeq(list, ",") {
		name, part, hasPart := strings.Cut(entry, "/")
		isNamed := func(s section) bool { return s.name == name }
		known := slices.IndexFunc(sections, isNamed)
		if known < 0 {
			return nil, fmt.Errorf("there is no section %q", name)
		}
		parts := sections[known].parts
		if hasPart {
			if !slices.Contains(parts, part) {
				return nil, fmt.Errorf("the section %s has no part %q", name, part)
			}
			parts = []string{part}
		}
		if !slices.ContainsFunc(picked, isNamed) {
			picked = append(picked, section{name: name, measure: sections[known].measure})
		}
		s := &picked[slices.IndexFunc(picked, isNamed)]
		for _, part := range parts {
			if !slices.Contains(s.parts, part) {
				s.parts = append(s.parts, part)
			}
		}
	}
	return picked, nil
}
