package capacityplan

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"example.com/sheaf/batch/rules/capacity"
)

const (
	// maxObservedNames bounds the job names in memory. A run of a further one counts only for its project.
	maxObservedNames = 5000
	// maxFlushedNames bounds the job names that one cycle writes.
	maxFlushedNames = 500
)

// observed is the runtimes that have yet to be stored. The zero value is ready to use.
type observed struct {
	mu       sync.Mutex
	projects map[int64]capacity.Runs
	names    map[projectName]capacity.Runs
}

type projectName struct {
	projectID int64
	name      capacity.Name
}

// add counts runs both for their name and for their project as a whole.
func (o *observed) add(projectID int64, name capacity.Name, runs capacity.Runs) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.count(projectID, capacity.AllNames, runs)
	if name != capacity.AllNames {
		o.count(projectID, name, runs)
	}
}

// putBack undoes take for the histories that could not be stored.
func (o *observed) putBack(byProject map[int64]capacity.History) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for projectID, history := range byProject {
		for name, runs := range history {
			o.count(projectID, name, runs)
		}
	}
}

// count needs mu.
func (o *observed) count(projectID int64, name capacity.Name, runs capacity.Runs) {
	if o.names == nil {
		o.projects = map[int64]capacity.Runs{}
		o.names = map[projectName]capacity.Runs{}
	}
	if name == capacity.AllNames {
		o.projects[projectID] = o.projects[projectID].Plus(runs)
		return
	}
	key := projectName{projectID, name}
	if before, known := o.names[key]; known || len(o.names) < maxObservedNames {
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
	mostRunFirst := slices.SortedFunc(maps.Keys(names), func(a, b projectName) int {
		return cmp.Compare(names[b].Count, names[a].Count)
	})
	n := min(len(mostRunFirst), maxFlushedNames)
	for _, key := range mostRunFirst[:n] {
		if taken[key.projectID] == nil {
			taken[key.projectID] = capacity.History{}
		}
		taken[key.projectID][key.name] = names[key]
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	for _, key := range mostRunFirst[n:] {
		o.count(key.projectID, key.name, names[key])
	}
	return taken
}
