package app

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"example.com/sheaf/batch/rules/capacity"
)

const (
	// mostObserved bounds the names in memory. A run of a further one counts only for its project.
	mostObserved = 5000
	// mostFlushed bounds the names that one cycle writes.
	mostFlushed = 500
)

// observed is the runs that have yet to be stored.
type observed struct {
	mu       sync.Mutex
	projects map[int64]capacity.Runs
	names    map[projectName]capacity.Runs
}

type projectName struct {
	projectID int64
	name      capacity.Name
}

func (o *observed) add(projectID int64, name capacity.Name, runs capacity.Runs) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.count(projectID, capacity.AllNames, runs)
	if name != capacity.AllNames {
		o.count(projectID, name, runs)
	}
}

func (o *observed) putBack(projectID int64, history capacity.History) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for name, runs := range history {
		o.count(projectID, name, runs)
	}
}

func (o *observed) count(projectID int64, name capacity.Name, runs capacity.Runs) {
	if o.names == nil {
		o.projects, o.names = map[int64]capacity.Runs{}, map[projectName]capacity.Runs{}
	}
	if key := (projectName{projectID, name}); name == capacity.AllNames {
		o.projects[projectID] = o.projects[projectID].Plus(runs)
	} else if before, known := o.names[key]; known || len(o.names) < mostObserved {
		o.names[key] = before.Plus(runs)
	}
}

// take removes and returns each project's total, and the names that ran most.
func (o *observed) take() map[int64]capacity.History {
	o.mu.Lock()
	projects, names := o.projects, o.names
	o.projects, o.names = nil, nil
	o.mu.Unlock()

	taken := map[int64]capacity.History{}
	for projectID, runs := range projects {
		taken[projectID] = capacity.History{capacity.AllNames: runs}
	}
	keys := slices.SortedFunc(maps.Keys(names), func(a, b projectName) int { return cmp.Compare(names[b].Count, names[a].Count) })
	n := min(len(keys), mostFlushed)
	for _, key := range keys[:n] {
		if taken[key.projectID] == nil {
			taken[key.projectID] = capacity.History{}
		}
		taken[key.projectID][key.name] = names[key]
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, key := range keys[n:] {
		o.count(key.projectID, key.name, names[key])
	}
	return taken
}
