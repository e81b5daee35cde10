package cli

import (
	"context"
	"slices"
	"sort"
	"sync"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/idset"
)

// storedJobs answers questions about a batch's jobs, and asks the server each only once.
type storedJobs struct {
	client  *client.Client
	batchID int64

	mu     sync.Mutex
	named  map[string]idset.Set
	arrays map[int64]*storedArray
}

// storedArray is an array as its elements show it. A job that is no element is an array of one.
type storedArray struct {
	ids batch.IDRange
	// shared is the parents of every element, and own those that after_each gave to the first.
	shared, own idset.Set
	// varying has the attributes that differ between elements. It is nil until it is asked for.
	varying map[string]bool
}

func newStoredJobs(c *client.Client, batchID int64) *storedJobs {
	return &storedJobs{client: c, batchID: batchID, named: map[string]idset.Set{}, arrays: map[int64]*storedArray{}}
}

func jobsNamed(name string) batch.JobQuery {
	q := batch.JobQuery{Page: batch.Page{Limit: 1000}}
	if name != "" {
		q.Attributes = []batch.Var{{Name: "name", Value: name}}
	}
	return q
}

func (s *storedJobs) idsNamed(ctx context.Context, name string) (idset.Set, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ids, known := s.named[name]
	if known || name == "" {
		return ids, nil
	}
	for job, err := range s.client.Jobs(ctx, s.batchID, jobsNamed(name)) {
		if err != nil {
			return nil, err
		}
		ids = ids.Append(batch.IDRange{First: job.JobID, Last: job.JobID})
	}
	s.named[name] = ids
	return ids, nil
}

// arrayOf returns the array in which the job has this index.
func (s *storedJobs) arrayOf(ctx context.Context, job batch.Job, index int, isElement bool) (*storedArray, error) {
	if !isElement {
		return &storedArray{ids: batch.IDRange{First: job.JobID, Last: job.JobID}, shared: setOf(job.ParentIDs)}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	first := job.JobID - int64(index)
	if known := s.arrays[first]; known != nil {
		return known, nil
	}
	last, err := s.lastElement(ctx, first, job.JobID)
	if err != nil {
		return nil, err
	}
	var parents [2]idset.Set
	for i, id := range []int64{first, last} {
		element, err := s.client.Job(ctx, s.batchID, id)
		if err != nil {
			return nil, err
		}
		parents[i] = setOf(element.ParentIDs)
	}
	own := parents[0].Without(parents[1])
	s.arrays[first] = &storedArray{ids: batch.IDRange{First: first, Last: last}, shared: parents[0].Without(own), own: own}
	return s.arrays[first], nil
}

// lastElement searches from a known element, since an element's spec does not say how long its array is.
func (s *storedJobs) lastElement(ctx context.Context, first, known int64) (_ int64, failure error) {
	isBeyond := func(step int) bool {
		job, err := s.client.Job(ctx, s.batchID, known+int64(step))
		var spec *batch.Spec
		if err == nil {
			spec, err = decode.Spec(job.Spec)
		}
		if err != nil {
			if batch.CodeOf(err) != batch.CodeNotFound {
				failure = err
			}
			return true
		}
		index, isElement := indexOf(spec)
		return !isElement || first+int64(index) != job.JobID
	}
	bound := 1
	for !isBeyond(bound) {
		bound *= 2
	}
	steps := sort.Search(bound-1, func(i int) bool { return isBeyond(i + 1) })
	return known + int64(steps), failure
}

// varies reports whether an attribute differs between an array's elements. arrayName may be "".
func (s *storedJobs) varies(ctx context.Context, array *storedArray, arrayName, attribute string) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if array.varying != nil {
		return array.varying[attribute], nil
	}
	varying, seen := map[string]bool{}, map[string]string{}
	for job, err := range s.client.Jobs(ctx, s.batchID, jobsNamed(arrayName)) {
		if err != nil {
			return false, err
		}
		if job.JobID > array.ids.Last {
			break
		} else if job.JobID < array.ids.First {
			continue
		}
		for name, value := range job.Attributes {
			if earlier, ok := seen[name]; ok && earlier != value {
				varying[name] = true
			}
			seen[name] = value
		}
	}
	array.varying = varying
	return varying[attribute], nil
}

// bearers returns the jobs that bear any of the names, and whether those of each name fit.
func (s *storedJobs) bearers(ctx context.Context, names []string, fit func(string, idset.Set) bool) (idset.Set, bool, error) {
	var all []batch.IDRange
	for _, name := range names {
		ids, err := s.idsNamed(ctx, name)
		if err != nil || !fit(name, ids) {
			return nil, false, err
		}
		all = append(all, ids...)
	}
	return idset.New(all), true, nil
}

// sameAfterEach reports whether a spec's after_each names the arrays that this one follows element by element.
func (s *storedJobs) sameAfterEach(ctx context.Context, array *storedArray, spec *batch.Spec) (bool, error) {
	named, fit, err := s.bearers(ctx, spec.AfterEach, func(name string, ids idset.Set) bool {
		if n := array.ids.Len(); n == 1 || slices.Contains(spec.After, name) { // then no parent is one element's alone
			return array.shared.Intersect(ids).Len() == n
		}
		return len(array.own.Intersect(ids)) > 0
	})
	return fit && len(array.own.Without(named)) == 0, err
}

// sameAfter reports whether a spec's after and parent_ids come to the parents that the elements share.
// Not every job of a name need be a parent: the name may be borne in other submissions too.
func (s *storedJobs) sameAfter(ctx context.Context, array *storedArray, spec *batch.Spec) (bool, error) {
	names, given := spec.After, idset.New(slices.Clone(spec.ParentIDs))
	if array.ids.Len() == 1 {
		names = slices.Concat(names, spec.AfterEach)
	}
	named, fit, err := s.bearers(ctx, names, func(_ string, ids idset.Set) bool { return len(array.shared.Intersect(ids)) > 0 })
	return fit && len(given.Without(array.shared)) == 0 && len(array.shared.Without(named).Without(given)) == 0, err
}
