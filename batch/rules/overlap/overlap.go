// Package overlap finds jobs that share a file although neither depends on the other: two writers of
// one file, or a reader and a writer. It does no I/O.
//
// It looks at jobs with consecutive ids. A parent's id is lower than its child's, so every chain of
// dependencies between two of them stays among them, and jobs outside cannot change the answer.
//
// Check first cuts long arrays down to a sample of their elements that has the same answer (sample.go). It lists what
// each job reads and writes (access.go), expanding only the arrays that it must (template.go). It then finds the paths
// that overlap (meet.go, patterns.go), and only for those asks the graph (graph.go).
package overlap

import (
	"fmt"
	"slices"
	"sort"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// Spec is a job or an array that has passed all other checks.
type Spec struct {
	IDs  batch.IDRange
	Name string
	// Parents are those of every element. For each id in EachParents, element i also waits for id+i.
	Parents, EachParents idset.Set
	// KeepsFiles is batch.Spec.KeepsScratchFiles.
	KeepsFiles bool
	// Files is nil for a job with no copies.
	Files *Files
}

// Files is the part of a spec that its paths come from.
type Files struct {
	inputs, outputs []batch.FileCopy
	// array is nil for a plain job.
	array *array
}

type array struct {
	env   map[string]string
	items batch.Items
}

// FilesOf returns nil if the spec has no copies. The result shares the spec's copies and items.
func FilesOf(spec *batch.Spec) *Files {
	if len(spec.InputFiles)+len(spec.OutputFiles) == 0 {
		return nil
	}
	files := &Files{inputs: spec.InputFiles, outputs: spec.OutputFiles}
	if spec.Array != nil {
		files.array = &array{env: valuesOf(spec.Env), items: spec.Array.Items}
	}
	return files
}

func valuesOf(vars []batch.Var) map[string]string {
	values := make(map[string]string, len(vars))
	for _, v := range vars {
		values[v.Name] = v.Value
	}
	return values
}

// CheckBytes estimates the memory that Check needs for its lists of paths, and for arrays in its graph.
func CheckBytes(specs []Spec) int64 {
	var paths int64
	for _, spec := range sampleOf(specs).specs {
		// An element takes less than half as much in the graph as a path does in a list.
		paths += max(spec.Files.paths(spec.IDs.Len()), spec.IDs.Len()/2)
	}
	return min(paths, maxPaths) * bytesPerPath
}

// paths is the most paths that Check lists for the spec, if it has count jobs.
func (f *Files) paths(count int64) int64 {
	if f == nil {
		return 0
	}
	return count * int64(len(f.inputs)+len(f.outputs))
}

// Bytes is about the memory that the spec holds.
func (s *Spec) Bytes() int64 {
	const perSpec, perRange, perValue = 192, 16, 64
	bytes := perSpec + len(s.Name) + perRange*(len(s.Parents)+len(s.EachParents))
	if s.Files == nil {
		return int64(bytes)
	}
	for _, c := range slices.Concat(s.Files.inputs, s.Files.outputs) {
		bytes += perValue + len(c.From) + len(c.To)
	}
	if array := s.Files.array; array != nil {
		for name, value := range array.env {
			bytes += perValue + len(name) + len(value)
		}
		for _, item := range array.items {
			bytes += perValue + len(item)
		}
	}
	return int64(bytes)
}

// Fault is one job's part in an overlap.
type Fault struct {
	// Spec indexes the specs that were checked, and Pointer is relative to that spec.
	Spec    int
	Pointer string
	Detail  string
	// OverLimit means that the check was given up. Detail then names the limit, and how to stay below it.
	OverLimit bool
}

const (
	// maxPaths bounds the paths that are listed for comparison.
	maxPaths = 4_000_000
	// bytesPerPath is about the memory that a listed path takes.
	bytesPerPath = 128
	maxPathBytes = 256 << 20
	// maxSteps bounds the rest of the work. A step is about one comparison, or two bytes of memory.
	maxSteps = 64_000_000
)

// Check returns the faults of specs that are in order of id and leave no gap. It stops at batch.MaxFaults.
func Check(specs []Spec) []Fault {
	c := newChecker(sampleOf(specs), maxSteps)
	c.run()
	return c.faults
}

// checker works with the ids of its sample, and turns them into real ones only for paths and messages.
type checker struct {
	sample
	graph  *graph
	budget *budget

	reads, writes []access
	pathBytes     int64
	// folderWriters caches folderWritersOf.
	folderWriters map[string][]*folderWriters

	faults []Fault
	// reported keeps a path that is wrong in every element from being reported for each.
	reported map[place]bool
}

func newChecker(jobs sample, steps int64) *checker {
	b := &budget{left: steps}
	return &checker{
		sample: jobs, budget: b, graph: &graph{specs: jobs.specs, budget: b},
		folderWriters: map[string][]*folderWriters{}, reported: map[place]bool{},
	}
}

func (c *checker) run() {
	c.listAccesses()
	if len(c.writes) == 0 || c.done() {
		return
	}
	c.checkWriters()
	c.checkReaders()
}

// budget counts the steps that are left. Once it is spent, the graph's answers mean nothing.
type budget struct{ left int64 }

// spend reports whether the steps were there.
func (b *budget) spend(steps int) bool {
	b.left -= int64(steps)
	return !b.spent()
}

func (b *budget) spent() bool { return b.left < 0 }

// done reports whether there is no point in going on.
func (c *checker) done() bool {
	return len(c.faults) >= batch.MaxFaults || c.budget.spent()
}

// giveUpIfSpent blames the path that took the last step, unless there are real faults to report.
func (c *checker) giveUpIfSpent(at place) {
	if c.budget.spent() {
		c.giveUp(at, fmt.Sprintf("%d steps to compare its jobs' files", maxSteps),
			"name in after the jobs whose files a job reads, start patterns with what tells them apart")
	}
}

func (c *checker) giveUp(at place, limit, advice string) {
	c.budget.left = -1
	if len(c.faults) > 0 {
		return
	}
	if c.expanded != nil {
		at = *c.expanded
		advice = "for this path a long array's elements are compared one by one, so put a character such as _ " +
			"between ${" + batch.ArrayIndexVar + "} and any digit or wildcard, use no backslash in a pattern, " +
			"and select kept folders only by id or by *"
	}
	c.faults = []Fault{{Spec: int(at.spec), Pointer: at.pointer(), Detail: limit + "; " + advice, OverLimit: true}}
}

// specOf returns the index of the spec that has a job.
func specOf(specs []Spec, id int64) int {
	return sort.Search(len(specs), func(i int) bool { return specs[i].IDs.Last >= id })
}

func single(id int64) batch.IDRange { return batch.IDRange{First: id, Last: id} }
