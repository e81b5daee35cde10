package outline

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

const (
	// Up to fewNames are shown as they are, numbered or not.
	fewNames = 16
	// MaxNodes bounds an outline.
	MaxNodes = 80
	// A name that sharedNameJobs jobs have is probably an array's, and a step of its own even if numbered.
	sharedNameJobs = 4
	// Others is the label of the node that takes whatever no folding could bring under MaxNodes.
	Others = "*"
)

// folding maps names to the keys of their nodes.
type folding struct {
	// unfolded has the names that stay as they are, and pattern folds the others.
	unfolded map[string]bool
	pattern  func(string) string
	// kept is nil, or has the keys that are not folded into Others.
	kept map[string]bool
}

func (f folding) key(name string) string {
	if !f.unfolded[name] {
		name = f.pattern(name)
	}
	if f.kept != nil && !f.kept[name] {
		return Others
	}
	return name
}

// chooseFolding returns the finest folding that gives few enough nodes.
func chooseFolding(jobs []Job) folding {
	jobsOfName := map[string]int{}
	shared := map[string]bool{}
	for _, job := range jobs {
		jobsOfName[job.Name]++
		if jobsOfName[job.Name] == sharedNameJobs {
			shared[job.Name] = true
		}
	}
	if len(jobsOfName) <= fewNames {
		return folding{pattern: func(name string) string { return name }}
	}
	var f folding
	var sizes map[string]int
	finestFirst := []folding{{unfolded: shared, pattern: withoutNumbers}, {pattern: withoutNumbers}, {pattern: firstWord}}
	for _, f = range finestFirst {
		sizes = map[string]int{}
		for name, n := range jobsOfName {
			sizes[f.key(name)] += n
		}
		if len(sizes) <= MaxNodes && len(f.unfolded) <= MaxNodes/2 {
			return f
		}
	}
	largest := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int {
		return cmp.Or(sizes[b]-sizes[a], strings.Compare(a, b))
	})
	f.kept = map[string]bool{}
	for _, key := range largest[:fewNames] {
		f.kept[key] = true
	}
	return f
}

// withoutNumbers turns "chr2-shard-017" into "chr*-shard-*".
func withoutNumbers(name string) string {
	pattern := make([]byte, 0, len(name))
	inNumber := false
	for _, c := range []byte(name) {
		digit := '0' <= c && c <= '9'
		if !digit {
			pattern = append(pattern, c)
		} else if !inNumber {
			pattern = append(pattern, '*')
		}
		inNumber = digit
	}
	return string(pattern)
}

// firstWord turns "align sample-a" into "align *".
func firstWord(name string) string {
	pattern := withoutNumbers(name)
	if end := strings.IndexAny(pattern, " _-.:/(["); end >= 0 {
		return pattern[:end+1] + "*"
	}
	return pattern
}
