package overlap

import (
	"fmt"
	"slices"
	"strings"

	"example.com/sheaf/batch"
)

// maxNamed bounds the writers that one fault names.
const maxNamed = 5

const ifFolder = `. If this is a folder that they all fill, end "from" with a slash`

func (c *checker) report(at place, pointer, detail string) {
	if len(c.faults) < batch.MaxFaults {
		c.faults = append(c.faults, Fault{Spec: int(at.spec), Pointer: pointer, Detail: detail})
	}
}

// markReported notes that a path has a fault, and reports whether it is the first.
func (c *checker) markReported(at place) bool {
	first := !c.reported[at]
	c.reported[at] = true
	return first
}

func (c *checker) reportArray(write *access) {
	isFirst := c.markReported(write.place)
	if isFirst {
		c.report(write.place, write.pointer(), fmt.Sprintf(
			"all %d elements write %s, and only one's file would be kept; put a variable such as ${%s} in the path%s",
			c.whole[write.spec].IDs.Len(), batch.Quote(pathOf(write.key)), batch.ArrayIndexVar, ifFolder))
	}
}

// reportWriters gives both jobs a fault, so that a client can show where each was written.
func (c *checker) reportWriters(earlier, later *access) {
	advice := `give each a path of its own, or name one in the other's "after"`
	if earlier.spec == later.spec {
		advice = "make the path differ between them"
	}
	for _, pair := range [][2]*access{{earlier, later}, {later, earlier}} {
		write, other := pair[0], pair[1]
		detail := fmt.Sprintf("writes %s, and so does %s, and neither waits for the other; %s%s",
			batch.Quote(pathOf(write.key)), c.describeJob(other.ids.First), advice, ifFolder)
		spec := &c.specs[write.spec]
		if array := spec.Files.array; array != nil && len(array.items) > 0 && array.varies(copyAt(c.specs, write.place)) {
			c.reportItem(write, detail)
			continue
		}
		isFirst := c.markReported(write.place)
		if isFirst {
			c.report(write.place, write.pointer(), c.forElement(write.ids.First)+detail)
		}
	}
}

func (c *checker) reportItem(write *access, detail string) {
	pointer := fmt.Sprintf("/array/items/%d", write.ids.First-c.specs[write.spec].IDs.First)
	if !slices.ContainsFunc(c.faults, func(f Fault) bool { return f.Spec == int(write.spec) && f.Pointer == pointer }) {
		c.report(write.place, pointer, detail)
	}
}

// reportReader names the writers that a job is not ordered with, one for each name or spec.
// It asks for the writes only if the path has no fault yet.
func (c *checker) reportReader(readers []access, id int64, writes func() []access) {
	read := &readers[slices.IndexFunc(readers, func(a access) bool { return a.ids.First <= id && id <= a.ids.Last })]
	isFirst := c.markReported(read.place)
	if !isFirst {
		return
	}
	unordered := c.unorderedWriters(id, writes())
	if len(unordered) == 0 {
		return // The budget ran out.
	}
	var jobs []string
	for _, writer := range unordered {
		jobs = append(jobs, c.describeJob(writer.ids.First))
	}
	path := pathOf(read.key)
	if read.pattern != "" {
		path = read.pattern
	}
	what := "writes there"
	if len(jobs) > 1 {
		what = "write there"
	}
	if unordered[0].copy == keptCopy {
		what += ` (a job with no output_files keeps its files there)`
	}
	c.report(read.place, read.pointer(), fmt.Sprintf("%sreads %s, but does not wait for %s, which %s; %s",
		c.forElement(id), batch.Quote(path), strings.Join(jobs, " or "), what, c.adviseReader(id, unordered)))
}

// unorderedWriters returns writes that each have one job.
func (c *checker) unorderedWriters(reader int64, writes []access) []access {
	c.budget.spend(len(writes))
	var found []access
	for _, write := range writes {
		name := c.specs[write.spec].Name
		isNamed := func(a access) bool { return a.spec == write.spec || name != "" && c.specs[a.spec].Name == name }
		if slices.ContainsFunc(found, isNamed) {
			continue
		}
		for id := write.ids.First; id <= write.ids.Last && !c.budget.spent(); id++ {
			if id != reader && !c.graph.isOrdered(reader, id) {
				write.ids = single(id)
				found = append(found, write)
				break
			}
		}
		if len(found) == maxNamed || c.budget.spent() {
			break
		}
	}
	slices.SortFunc(found, func(a, b access) int { return int(a.spec - b.spec) })
	return found
}

func (c *checker) adviseReader(id int64, writers []access) string {
	reader, _ := c.element(id)
	var names []string
	for _, writer := range writers {
		spec := &c.whole[writer.spec]
		switch {
		case spec == reader || spec.Name != "" && spec.Name == reader.Name:
			return "let each read only its own files, or write them elsewhere"
		case spec.Name == "":
			return `give the writer a name and add that to "after", or use "parent_ids"`
		}
		names = append(names, batch.Quote(spec.Name))
	}
	advice := fmt.Sprintf(`add %s to "after"`, strings.Join(names, ", "))
	first := &c.whole[writers[0].spec]
	mayPairUp := reader.IDs.Len() > 1 && first.IDs.Len() == reader.IDs.Len() &&
		!reader.EachParents.Contains(first.IDs.First)
	if len(writers) == 1 && mayPairUp {
		advice += `, or to "after_each" if each element reads only what the same element there writes`
	}
	return advice
}

// forElement starts the fault of an array's element. Clients know this wording, and put a sheet's row in place
// of the number.
func (c *checker) forElement(id int64) string {
	spec, index := c.element(id)
	if spec.Files == nil || spec.Files.array == nil {
		return ""
	}
	return fmt.Sprintf("for element %d: ", index)
}

// Describe names the job, or the jobs of the array, for a message.
func (s *Spec) Describe() string {
	jobs := "job " + s.IDs.String()
	if s.IDs.Len() > 1 {
		jobs = "jobs " + s.IDs.String()
	}
	if s.Name == "" {
		return jobs
	}
	return fmt.Sprintf("%s (%s)", jobs, batch.Quote(s.Name))
}

func (c *checker) describeJob(id int64) string {
	spec, index := c.element(id)
	switch {
	case spec.Name == "":
		return fmt.Sprintf("job %d", c.realID(id))
	case spec.IDs.Len() > 1:
		return fmt.Sprintf("element %d of %s", index, batch.Quote(spec.Name))
	}
	return spec.Describe()
}
