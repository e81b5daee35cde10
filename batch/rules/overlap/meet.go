package overlap

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// runsOf yields the list in pieces whose members are the same as their first.
func runsOf[T any](list []T, same func(a, b *T) bool) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for len(list) > 0 {
			n := 1
			for n < len(list) && same(&list[0], &list[n]) {
				n++
			}
			if !yield(list[:n]) {
				return
			}
			list = list[n:]
		}
	}
}

func sameKey(a, b *access) bool  { return a.key == b.key }
func samePath(a, b *access) bool { return a.key == b.key && a.pattern == b.pattern }

func idsOf(accesses []access) idset.Set {
	ranges := make([]batch.IDRange, len(accesses))
	for i := range accesses {
		ranges[i] = accesses[i].ids
	}
	return idset.New(ranges)
}

// writesFrom returns the writes whose keys start with a prefix.
func (c *checker) writesFrom(prefix string) []access {
	rest := c.writes[sort.Search(len(c.writes), func(i int) bool { return c.writes[i].key >= prefix }):]
	return rest[:sort.Search(len(rest), func(i int) bool { return !strings.HasPrefix(rest[i].key, prefix) })]
}

func (c *checker) writesAt(key string) []access {
	rest := c.writesFrom(key)
	return rest[:sort.Search(len(rest), func(i int) bool { return rest[i].key != key })]
}

// checkWriters requires the writers of each file to form a chain, in which each depends on the one before.
func (c *checker) checkWriters() {
	for same := range runsOf(c.writes, sameKey) {
		// Exclusive writes have no pattern, so they come in order of id.
		var previous *access
		for i := range same {
			write := &same[i]
			if !write.isExclusive {
				continue
			}
			// No element of an array can wait for another.
			if write.ids.Len() > 1 {
				c.reportArray(write)
			} else if previous != nil && previous.ids.Last < write.ids.First &&
				!c.graph.isOrdered(previous.ids.Last, write.ids.First) {
				c.reportWriters(previous, write)
			}
			c.giveUpIfSpent(write.place)
			if c.done() {
				return
			}
			previous = write
		}
	}
}

// checkReaders looks at each distinct path that is read. If some job writes that path or a path under
// it, the readers must be ordered with all such jobs. Otherwise it may lie in a folder that jobs fill.
func (c *checker) checkReaders() {
	var inFolders []readInFolder
	for ofFolder := range runsOf(c.reads, sameKey) {
		folder := newPatternFolder(c, ofFolder)
		for readers := range runsOf(ofFolder, samePath) {
			if c.done() {
				return
			}
			var writes []access
			var possible []*folderWriters
			if readers[0].pattern == "" {
				writes = c.writesFrom(readers[0].key)
			} else {
				writes, possible = folder.writesMatching(readers[0].pattern)
			}
			if len(writes) > 0 {
				c.checkReadOfAll(readers, writes)
			} else {
				possible = append(possible, c.folderWritersAbove(readers[0])...)
			}
			if len(writes) == 0 && len(possible) > 0 {
				inFolders = append(inFolders, newReadInFolder(readers, possible))
			}
			c.giveUpIfSpent(readers[0].place)
		}
	}
	for _, read := range inFolders {
		if c.done() {
			return
		}
		c.checkReadInFolder(read)
		c.giveUpIfSpent(read.readers[0].place)
	}
}

// checkReadOfAll requires each reader to be ordered with each writer. In order of id, the jobs fall
// into stages that only read or only write. It is enough that each stage waits for the one before.
func (c *checker) checkReadOfAll(readers, writes []access) {
	if !c.budget.spend(len(readers) + len(writes)) {
		return
	}
	readerIDs, writerIDs := idsOf(readers), idsOf(writes)
	var before idset.Set
	for stage := range stagesOf(readerIDs, writerIDs) {
		earlier, later, found := c.graph.findUnordered(before, stage)
		if !c.budget.spend(1) {
			return
		}
		if found {
			reader := later
			if !readerIDs.Contains(later) || !writerIDs.Contains(earlier) {
				reader = earlier
			}
			c.reportReader(readers, reader, func() []access { return writes })
			return
		}
		before = stage
	}
}

// stagesOf yields, in order of id, each longest run of jobs that only read or only write. A job that
// does both is a stage by itself.
func stagesOf(readers, writers idset.Set) iter.Seq[idset.Set] {
	type piece struct {
		ids           batch.IDRange
		reads, writes bool
	}
	var pieces []piece
	for _, ids := range readers.Without(writers) {
		pieces = append(pieces, piece{ids: ids, reads: true})
	}
	for _, ids := range writers.Without(readers) {
		pieces = append(pieces, piece{ids: ids, writes: true})
	}
	for _, ids := range readers.Intersect(writers) {
		pieces = append(pieces, piece{ids: ids, reads: true, writes: true})
	}
	slices.SortFunc(pieces, func(a, b piece) int { return cmp.Compare(a.ids.First, b.ids.First) })

	return func(yield func(idset.Set) bool) {
		for run := range runsOf(pieces, func(a, b *piece) bool { return a.reads == b.reads && a.writes == b.writes }) {
			var stage idset.Set
			for _, p := range run {
				stage = stage.Append(p.ids)
			}
			if run[0].reads != run[0].writes {
				if !yield(stage) {
					return
				}
				continue
			}
			for id := range stage.All() {
				if !yield(idset.Set{single(id)}) {
					return
				}
			}
		}
	}
}
