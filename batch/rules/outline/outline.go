// Package outline folds a batch's graph into one small enough to draw: a node for each name, or for
// each family of numbered names. It reads a bounded number of jobs however many there are, and does
// no I/O of its own. Read makes the Outline, and Outline.Tally counts the states of each node's jobs.
package outline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// ExactJobs is the size up to which every job is read.
const ExactJobs = 5000

// Job is what folding needs to know of a job.
type Job struct {
	ID       int64
	Name     string
	Children idset.Set
}

// A Source reads the jobs with the given ids. complete is false if it left out some of their children.
type Source func(ids idset.Set) (jobs []Job, complete bool, err error)

// Outline is a folded graph. It is not changed once it is made.
type Outline struct {
	// Nodes are in the order of their first jobs.
	Nodes []Node
	// Each edge stands for at least one real one. They may form cycles, but none is a loop.
	Edges []Edge
	// Sampled means that not everything was read, so a small node or an edge may be missing.
	Sampled bool
	// Rough means that names change too often for their runs to be found, so sizes are estimates.
	Rough bool

	folding folding
	runs    []run
}

// Node is some jobs that are drawn as one.
type Node struct {
	// Label is the jobs' name or, for a Family, a pattern in which * stands for what differs.
	Label  string
	Family bool
	// Unnamed is true if Label was made up.
	Unnamed bool
	// Chained is true if some of its jobs wait for others of them.
	Chained bool
	IDs     idset.Set

	key string
}

// Edge says that a job of the node From is a parent of one of the node To.
type Edge struct{ From, To int }

// run is consecutive ids that belong to one node. It ends where the next run starts.
type run struct {
	first int64
	node  int
}

// Read folds the jobs that have the given ids.
func Read(ids idset.Set, source Source) (*Outline, error) {
	s := &sample{ids: ids, source: source, complete: true}
	exact := ids.Len() <= ExactJobs
	var err error
	if exact {
		err = s.read(ids)
	} else {
		err = s.explore()
	}
	if err != nil {
		return nil, err
	}
	unnamed := s.nameUnnamed(exact)
	o := &Outline{Sampled: !exact || !s.complete, folding: chooseFolding(s.jobs)}
	o.Rough = len(s.gaps(o.folding)) > 0
	nodeOf := o.addNodes(s, unnamed)
	o.addEdges(s, nodeOf)
	return o, nil
}

const unnamedLabel = "unnamed"

// nameUnnamed tells jobs without a name apart by their depth, which only a whole graph gives, and
// returns which they are.
func (s *sample) nameUnnamed(byDepth bool) []bool {
	unnamed := make([]bool, len(s.jobs))
	depth := make([]int, len(s.jobs))
	deepest := 0
	for i, job := range s.jobs {
		unnamed[i] = job.Name == ""
	}
	if byDepth && slices.Contains(unnamed, true) {
		s.eachEdge(func(parent, child int) {
			depth[child] = max(depth[child], depth[parent]+1)
			deepest = max(deepest, depth[child])
		})
	}
	for i := range s.jobs {
		if unnamed[i] {
			s.jobs[i].Name = unnamedLabel
			if deepest > 0 {
				s.jobs[i].Name = fmt.Sprintf("%s, step %d", unnamedLabel, depth[i]+1)
			}
		}
	}
	return unnamed
}

// addNodes makes the nodes, and returns that of each job that was read. An id that was not read goes
// with the one before it.
func (o *Outline) addNodes(s *sample, unnamed []bool) []int {
	nodeOf := make([]int, len(s.jobs))
	byKey := map[string]int{}
	for i, job := range s.jobs {
		key := o.folding.key(job.Name)
		n, known := byKey[key]
		if !known {
			n = len(o.Nodes)
			byKey[key] = n
			o.Nodes = append(o.Nodes, Node{Label: job.Name, Unnamed: unnamed[i], key: key})
		}
		node := &o.Nodes[n]
		if !node.Family && job.Name != node.Label {
			node.Label = key
			node.Family = true
		}
		nodeOf[i] = n
		if i == 0 || nodeOf[i-1] != n {
			o.runs = append(o.runs, run{job.ID, n})
		}
	}
	for i, r := range o.runs {
		span := batch.IDRange{First: r.first, Last: batch.MaxJobID}
		if i+1 < len(o.runs) {
			span.Last = o.runs[i+1].first - 1
		}
		o.Nodes[r.node].IDs = append(o.Nodes[r.node].IDs, s.ids.Within(span)...)
	}
	return nodeOf
}

func (o *Outline) addEdges(s *sample, nodeOf []int) {
	edges := map[Edge]bool{}
	s.eachEdge(func(parent, child int) {
		e := Edge{From: nodeOf[parent], To: nodeOf[child]}
		if e.From == e.To {
			o.Nodes[e.From].Chained = true
		} else {
			edges[e] = true
		}
	})
	o.Edges = slices.SortedFunc(maps.Keys(edges), func(a, b Edge) int { return cmp.Or(a.From-b.From, a.To-b.To) })
}

// nodeOf returns -1 for a job that the outline does not cover.
func (o *Outline) nodeOf(job JobStatus) int {
	i := sort.Search(len(o.runs), func(i int) bool { return o.runs[i].first > job.ID }) - 1
	if i < 0 || !o.Nodes[o.runs[i].node].IDs.Contains(job.ID) {
		return -1
	}
	if !o.Rough {
		return o.runs[i].node
	}
	key := o.folding.key(cmp.Or(job.Name, unnamedLabel))
	return slices.IndexFunc(o.Nodes, func(n Node) bool { return n.key == key })
}
