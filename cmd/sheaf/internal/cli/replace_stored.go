package cli

import (
	"context"
	"slices"
	"sync"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/rules/idset"
)

// storedJobs answers questions about the jobs around one that is being replaced. All the elements of an
// array ask the same, so it remembers the answers. It is safe for concurrent use.
type storedJobs struct {
	client  *client.Client
	batchID int64

	jobs    memo[int64, *storedJob]
	named   memo[string, idset.Set]
	varying memo[arrayAttribute, bool]
}

type arrayAttribute struct {
	firstJobID int64
	name       string
}

// memo computes the value of each key once. Its zero value is ready for use.
type memo[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]V
}

func (m *memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if value, ok := m.values[key]; ok {
		return value, nil
	}
	value, err := compute()
	if err != nil {
		return value, err
	}
	if m.values == nil {
		m.values = map[K]V{}
	}
	m.values[key] = value
	return value, nil
}

func (s *storedJobs) idsNamed(ctx context.Context, name string) (idset.Set, error) {
	if name == "" {
		return nil, nil
	}
	return s.named.get(name, func() (idset.Set, error) {
		var ids idset.Set
		for more := true; more; {
			var err error
			ids, more, err = s.appendNamed(ctx, ids, name)
			if err != nil {
				return nil, err
			}
		}
		return ids, nil
	})
}

// appendNamed adds a page of the jobs of a name that follow those in ids. If a full page ends within an array that
// was given by a count, it adds the rest of that too, since all its elements were submitted with one name.
func (s *storedJobs) appendNamed(ctx context.Context, ids idset.Set, name string) (_ idset.Set, more bool, _ error) {
	query := jobsNamed(name)
	if len(ids) > 0 {
		query.After = ids[len(ids)-1].Last
	}
	listed := 0
	for summary, err := range s.client.Jobs(ctx, s.batchID, query) {
		if err != nil {
			return nil, false, err
		}
		found := batch.IDRange{First: summary.JobID, Last: summary.JobID}
		listed++
		if listed < largestPage {
			ids = ids.Append(found)
			continue
		}
		job, err := s.client.Job(ctx, s.batchID, summary.JobID)
		if err != nil {
			return nil, false, err
		}
		// A job that was changed may have been given the name since.
		if isCounted(job.Array) && job.Version == 1 {
			found.Last = job.Array.FirstJobID + job.Array.Count - 1
		}
		return ids.Append(found), true, nil
	}
	return ids, false, nil
}

// isCounted reports whether a job is an element of an array that was given by a count, and not by items.
func isCounted(element *batch.ArrayElement) bool { return element != nil && len(element.Item) == 0 }

// sibling returns the element at an index in the array that job is an element of, or nil if there is none.
func (s *storedJobs) sibling(ctx context.Context, job *storedJob, index int64) (*storedJob, error) {
	id := job.element.FirstJobID + index
	if id < 1 || id > batch.MaxJobID {
		return nil, nil
	}
	other, err := s.jobs.get(id, func() (*storedJob, error) {
		read, err := s.client.Job(ctx, s.batchID, id)
		if batch.CodeOf(err) == batch.CodeNotFound {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		return newStoredJob(read)
	})
	if err != nil || other == nil || other.element == nil || other.element.FirstJobID != job.element.FirstJobID {
		return nil, err
	}
	return other, nil
}

// hasLength reports whether the job's array has n elements. A job that is no element counts as an array of one.
func (s *storedJobs) hasLength(ctx context.Context, job *storedJob, n int64) (bool, error) {
	if job.element == nil {
		return n == 1, nil
	}
	if job.element.Count > 0 {
		return n == job.element.Count, nil
	}
	last, err := s.sibling(ctx, job, n-1)
	if err != nil || last == nil {
		return false, err
	}
	beyond, err := s.sibling(ctx, job, n)
	return beyond == nil, err
}

// attributeVaries reports whether an attribute differs between the elements of the job's array.
func (s *storedJobs) attributeVaries(ctx context.Context, job *storedJob, attribute string) (bool, error) {
	firstID := job.element.FirstJobID
	return s.varying.get(arrayAttribute{firstID, attribute}, func() (bool, error) {
		query := jobsNamed(job.spec.Name)
		query.After = max(0, firstID-1)
		for other, err := range s.client.Jobs(ctx, s.batchID, query) {
			if err != nil {
				return false, err
			}
			if value, ok := other.Attributes[attribute]; ok && value != job.Attributes[attribute] {
				// The jobs come in order, so if this one lies beyond the array then all the elements agree.
				element, err := s.sibling(ctx, job, other.JobID-firstID)
				return element != nil, err
			}
		}
		return false, nil
	})
}

// arrayParents is the parents of an array's first element.
type arrayParents struct {
	// shared is those that every element has, and own those that after_each gave to this one.
	shared, own idset.Set
	// isSingle is true if there is no second element, so that all parents look shared.
	isSingle bool
}

// parentsOf compares two elements of the job's array. A job that is no element counts as an array of one.
func (s *storedJobs) parentsOf(ctx context.Context, job *storedJob) (arrayParents, error) {
	single := arrayParents{shared: job.ParentRanges, isSingle: true}
	if job.element == nil {
		return single, nil
	}
	var parents [2]idset.Set
	for index := range parents {
		element, err := s.sibling(ctx, job, int64(index))
		if err != nil || element == nil {
			return single, err
		}
		parents[index] = element.ParentRanges
	}
	own := parents[0].Without(parents[1])
	return arrayParents{shared: parents[0].Without(own), own: own}, nil
}

// sameAfterEach reports whether a spec's after_each names the arrays that the job's follows element by element.
func (s *storedJobs) sameAfterEach(ctx context.Context, job *storedJob, spec *batch.Spec) (bool, error) {
	parents, err := s.parentsOf(ctx, job)
	if err != nil {
		return false, err
	}
	unexplained := parents.own
	for _, name := range spec.AfterEach {
		ids, err := s.idsNamed(ctx, name)
		if err != nil {
			return false, err
		}
		follows := len(parents.own.Intersect(ids)) > 0
		if parents.isSingle || slices.Contains(spec.After, name) {
			// No parent of this name is then one element's alone, so only their number can be compared.
			follows, err = s.hasLength(ctx, job, parents.shared.Intersect(ids).Len())
		}
		if err != nil || !follows {
			return false, err
		}
		unexplained = unexplained.Without(ids)
	}
	return len(unexplained) == 0, nil
}

// sameAfter reports whether a spec's after and parent_ids come to the parents that the elements share.
// Not every job of a name need be a parent, since other submissions may use the name too.
func (s *storedJobs) sameAfter(ctx context.Context, job *storedJob, spec *batch.Spec) (bool, error) {
	parents, err := s.parentsOf(ctx, job)
	if err != nil {
		return false, err
	}
	given := idset.New(slices.Clone(spec.ParentIDs))
	if len(given.Without(parents.shared)) > 0 {
		return false, nil
	}
	names := spec.After
	if parents.isSingle {
		names = slices.Concat(names, spec.AfterEach)
	}
	unexplained := parents.shared.Without(given)
	for _, name := range names {
		ids, err := s.idsNamed(ctx, name)
		if err != nil || len(parents.shared.Intersect(ids)) == 0 {
			return false, err
		}
		unexplained = unexplained.Without(ids)
	}
	return len(unexplained) == 0, nil
}
