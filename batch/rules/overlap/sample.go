package overlap

import (
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// Most elements of a long array are interchangeable: if two indexes traded places in all arrays at once, the same
// jobs would wait for each other and the same paths would meet. Every rule is about two jobs at a time, so a few
// elements of each such class get the answer that all of them would. The check therefore runs on a sample that has
// just those, and its cost does not depend on the arrays' lengths.
//
// Indexes differ by which arrays have them, and by which jobs wait for them (this file). They also differ by the
// numbers that other paths spell (numbers.go), and by what wildcards can see of their digits (digits.go).

// alwaysSampled is how many of each array's first elements are in every sample. It exceeds fewPatterns, so that a
// folder with many patterns has many in the sample too.
const alwaysSampled = fewPatterns + 4

// sample is the jobs that are checked in place of all.
type sample struct {
	// whole is the specs as they were given. specs has the same ones with fewer elements, and ids that leave no gap.
	whole, specs []Spec
	// indexes ascends. An array that has lost elements has kept those at these indexes.
	indexes []int64
	// expanded, unless it is nil, is a path for whose sake the sample has all the elements of a long array.
	expanded *place
}

// sampler works out which indexes a sample needs.
type sampler struct {
	specs  []Spec
	budget *budget
	// longest is the length of the longest array that may lose elements.
	longest int64
	// All indexes below keptBelow are in the sample. expanded is the path that asked for that, if one did.
	keptBelow int64
	expanded  *place
	// cuts has each index that may differ from the one before it in more than what wildcards see.
	cuts map[int64]bool
	// forms has the ways in which paths write the index, and wildcards the parts of patterns that can see digits.
	forms     map[surroundings][]form
	wildcards map[string]bool
}

// sampleOf returns all the jobs if there is little to gain, or if too few of them are interchangeable.
func sampleOf(specs []Spec) sample {
	s := &sampler{
		specs: specs, budget: &budget{left: maxSteps}, keptBelow: alwaysSampled,
		cuts: map[int64]bool{}, forms: map[surroundings][]form{}, wildcards: map[string]bool{},
	}
	var spare int64
	for i := range specs {
		if length := specs[i].IDs.Len(); length > alwaysSampled && specs[i].mayLoseElements() {
			s.longest = max(s.longest, length)
			s.cuts[length] = true
			spare += length - alwaysSampled
		}
	}
	if spare <= int64(len(specs)) {
		return sample{whole: specs, specs: specs}
	}
	s.cutAtParents()
	s.cutAtPaths()
	indexes := s.chooseIndexes()
	if s.hasGivenUp() {
		return sample{whole: specs, specs: specs, expanded: s.expanded}
	}
	result := sample{whole: specs, indexes: indexes, expanded: s.expanded}
	result.shrink()
	return result
}

// mayLoseElements reports whether nothing but the index can make the paths of the spec's jobs differ.
func (s *Spec) mayLoseElements() bool {
	return s.Files == nil || s.Files.array == nil || len(s.Files.array.items) == 0
}

// areInert reports whether waiting for the jobs of some specs can change no answer.
func areInert(specs []Spec) bool {
	return !slices.ContainsFunc(specs, func(s Spec) bool {
		return s.Files != nil || s.KeepsFiles || len(s.Parents)+len(s.EachParents) > 0
	})
}

func (s *sampler) hasGivenUp() bool {
	return s.keptBelow >= s.longest || s.keptBelow > maxPaths || s.budget.spent()
}

// keepBelow puts all the indexes below one in the sample. cause may be nil.
func (s *sampler) keepBelow(index int64, cause *place) {
	if index > s.keptBelow {
		s.keptBelow = index
		s.expanded = cause
	}
}

func (s *sampler) cutAt(index int64) {
	if index > s.keptBelow && index < s.longest {
		s.cuts[index] = true
	}
}

// cutAround sets the jobs in a range apart from the other elements of their arrays.
func (s *sampler) cutAround(ids batch.IDRange) {
	for _, id := range [...]int64{ids.First, ids.Last + 1} {
		if i := specOf(s.specs, id); i < len(s.specs) && s.specs[i].mayLoseElements() {
			s.cutAt(id - s.specs[i].IDs.First)
		}
	}
}

func (s *sampler) cutAtParents() {
	for i := range s.specs {
		child := &s.specs[i]
		for _, ids := range child.Parents {
			s.cutAround(ids)
		}
		for first := range child.EachParents.All() {
			parents := eachParentSpecs(s.specs, child, first)
			if !s.budget.spend(len(parents)) {
				return
			}
			if areInert(parents) {
				continue
			}
			pairsUp := parents[0].IDs.First == first && parents[0].IDs.Len() == child.IDs.Len()
			if pairsUp && parents[0].mayLoseElements() == child.mayLoseElements() {
				continue
			}
			s.keepBelow(child.IDs.Len(), nil)
			s.keepBelow(parents[0].IDs.Len(), nil)
			s.keepBelow(parents[len(parents)-1].IDs.Len(), nil)
		}
	}
}

// eachParentSpecs returns the specs of the jobs from the id first on, which a child's elements wait for one by one.
func eachParentSpecs(specs []Spec, child *Spec, first int64) []Spec {
	last := first + child.IDs.Len() - 1
	if last < specs[0].IDs.First {
		return nil
	}
	return specs[specOf(specs, first):min(specOf(specs, last)+1, len(specs))]
}

// shrink fills specs from whole and indexes.
func (s *sample) shrink() {
	s.specs = slices.Clone(s.whole)
	next := s.whole[0].IDs.First
	for i := range s.specs {
		spec := &s.specs[i]
		length := spec.IDs.Len()
		if spec.mayLoseElements() {
			length = s.countBelow(length)
		}
		spec.IDs = batch.IDRange{First: next, Last: next + length - 1}
		next += length
	}
	for i := range s.specs {
		var parents, eachParents idset.Set
		for _, ids := range s.whole[i].Parents {
			parents = parents.Append(batch.IDRange{First: s.sampledID(ids.First), Last: s.sampledID(ids.Last+1) - 1})
		}
		for first := range s.whole[i].EachParents.All() {
			if !areInert(eachParentSpecs(s.whole, &s.whole[i], first)) {
				eachParents = eachParents.Append(single(s.sampledID(first)))
			}
		}
		s.specs[i].Parents = parents
		s.specs[i].EachParents = eachParents
	}
}

// countBelow is how many of the sample's indexes are below one.
func (s *sample) countBelow(index int64) int64 {
	n, _ := slices.BinarySearch(s.indexes, index)
	return int64(n)
}

func (s *sample) isWhole(spec int) bool { return s.specs[spec].IDs.Len() == s.whole[spec].IDs.Len() }

// sampledID takes a job's real id. It returns the id in the sample of that job, or else of the next that is there.
func (s *sample) sampledID(realID int64) int64 {
	spec := min(specOf(s.whole, realID), len(s.whole)-1)
	offset := realID - s.whole[spec].IDs.First
	if offset > 0 && !s.isWhole(spec) {
		offset = s.countBelow(offset)
	}
	return s.specs[spec].IDs.First + offset
}

// element takes an id in the sample. It returns that job's spec as it was given, and its real index there.
func (s *sample) element(id int64) (whole *Spec, index int64) {
	spec := specOf(s.specs, id)
	index = id - s.specs[spec].IDs.First
	if !s.isWhole(spec) {
		index = s.indexes[index]
	}
	return &s.whole[spec], index
}

// realID takes an id in the sample.
func (s *sample) realID(id int64) int64 {
	whole, index := s.element(id)
	return whole.IDs.First + index
}
