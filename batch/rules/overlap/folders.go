package overlap

import (
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// The specs do not say which of the jobs that fill a folder writes a given file in it. So a job that
// reads a part of such a folder must be ordered with one of them, but not with all.

// folderWriters is jobs that write into one folder.
type folderWriters struct {
	writes []access
	jobs   *jobSet
	// pattern, unless it is empty, matches all that they put there.
	pattern string

	// readers has the jobs that read a part of the folder. Once it is complete, others is worked out
	// from it: the folder's writers that are not among them.
	readers []batch.IDRange
	others  *idset.Set
}

func newFolderWriters(writes []access, pattern string) *folderWriters {
	return &folderWriters{writes: writes, jobs: &jobSet{ids: idsOf(writes)}, pattern: pattern}
}

// fewPatterns is how many patterns of one folder are tried one by one.
const fewPatterns = 16

// folderWritersOf returns the jobs that write the folder at a key, by what they put there.
func (c *checker) folderWritersOf(key string) []*folderWriters {
	groups, known := c.folderWriters[key]
	if known {
		return groups
	}
	writes := c.writesAt(key)
	if len(writes) == 0 {
		return nil
	}
	for same := range runsOf(writes, samePath) {
		if len(groups) == fewPatterns {
			groups = []*folderWriters{newFolderWriters(writes, "")}
			break
		}
		groups = append(groups, newFolderWriters(same, same[0].pattern))
	}
	c.folderWriters[key] = groups
	return groups
}

// folderWritersAbove returns the jobs that may write a read's path as part of a folder that holds it.
func (c *checker) folderWritersAbove(read access) []*folderWriters {
	var found []*folderWriters
	for end := strings.Index(read.key, "://") + len("://"); end < len(read.key); {
		if !c.budget.spend(1 + end/32) {
			return nil
		}
		name := strings.TrimSuffix(read.key[end:], "/")
		for _, group := range c.folderWritersOf(read.key[:end]) {
			if c.budget.spend(matchSteps(group.pattern, name)) && mayLookInto(group.pattern, name) {
				found = append(found, group)
			}
		}
		end += strings.IndexByte(read.key[end:], '/') + 1
	}
	return found
}

// readInFolder is the reads of one path, which any of a folder's writers may write.
type readInFolder struct {
	readers  []access
	possible []*folderWriters
}

func newReadInFolder(readers []access, possible []*folderWriters) readInFolder {
	ids := idsOf(readers)
	for _, group := range possible {
		group.readers = append(group.readers, ids...)
	}
	return readInFolder{readers, possible}
}

// arePeersOf reports whether a job is one of the folder's writers, and all of them read a part of the folder as it
// does. Each then takes a file that was there before, and puts its results beside it.
func (f *folderWriters) arePeersOf(id int64) bool {
	if f.others == nil {
		f.others = new(f.jobs.ids.Without(idset.New(f.readers)))
	}
	return len(*f.others) == 0 && f.jobs.ids.Contains(id)
}

// likelyWrites leaves out the writers that also read the folder, if there are others. It needs arePeersOf first.
func (f *folderWriters) likelyWrites() []access {
	if len(*f.others) == 0 {
		return f.writes
	}
	return slices.DeleteFunc(slices.Clone(f.writes), func(a access) bool { return len(f.others.Within(a.ids)) == 0 })
}

func (c *checker) checkReadInFolder(read readInFolder) {
	for id := range idsOf(read.readers).All() {
		if !c.budget.spend(len(read.possible)) {
			return
		}
		isOrdered := func(f *folderWriters) bool { return c.graph.isOrderedWithAny(id, f.jobs) }
		nonPeer := slices.IndexFunc(read.possible, func(f *folderWriters) bool { return !f.arePeersOf(id) })
		if nonPeer >= 0 && !slices.ContainsFunc(read.possible, isOrdered) {
			c.reportReader(read.readers, id, read.possible[nonPeer].likelyWrites)
			return
		}
	}
}
