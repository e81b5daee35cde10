package overlap

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/filecopy"
	"example.com/sheaf/batch/rules/glob"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/rules/validate"
)

const (
	batchScheme = "batch://"
	keptFolders = batchScheme + batch.KeptFolders + "/"
)

// place is one copy of one spec.
type place struct {
	spec, copy int32
	isOutput   bool
}

// keptCopy stands for the copy that a job with no output_files makes.
const keptCopy = -1

func (p place) pointer() string {
	switch {
	case p.copy == keptCopy:
		return ""
	case p.isOutput:
		return fmt.Sprintf("/output_files/%d/to", p.copy)
	}
	return fmt.Sprintf("/input_files/%d/from", p.copy)
}

// access is a path that one job, or each job of an array, reads or writes.
type access struct {
	key string
	// pattern is FileCopy.Pattern. A read with one has the pattern's base for its key. A write with
	// one puts only what matches in the folder at its key.
	pattern string
	ids     batch.IDRange
	place
	// A write isExclusive if it must be taken for a file, which only one job at a time may write.
	// It mayBeFolder too if the spec does not tell.
	isExclusive, mayBeFolder bool
}

// keyOf returns one spelling for each remote path. A key ends in a slash, so that the keys of all
// that a folder holds start with the folder's.
func keyOf(url string) string {
	if name, ok := strings.CutPrefix(url, batchScheme); ok {
		url = batchScheme + path.Clean("/" + name)[1:]
	}
	if strings.HasSuffix(url, "/") {
		return url
	}
	return url + "/"
}

// pathOf is the inverse of keyOf.
func pathOf(key string) string {
	if key == batchScheme {
		return batchScheme + "."
	}
	return strings.TrimSuffix(key, "/")
}

// readOf takes a copy that has been through filecopy.WithPattern.
func readOf(input batch.FileCopy) access {
	if input.Pattern != "" {
		pattern, err := glob.Parse(input.Pattern)
		if err == nil {
			return access{key: keyOf(pattern.Base), pattern: input.Pattern}
		}
	}
	return access{key: keyOf(input.From)}
}

// appendWrites takes a copy that has been through filecopy.WithPattern. Only the job's command settles whether "from"
// is a file. Where the names do not tell, a batch's own files are left to the check that is made when
// they are stored. A bucket has no such check, so there it is a file unless it is written as a folder.
func appendWrites(writes []access, output batch.FileCopy) []access {
	target := keyOf(output.To)
	if output.Pattern != "" || filecopy.IsWrittenAsFolder(output.From) {
		return append(writes, access{key: target, pattern: output.Pattern, mayBeFolder: true})
	}
	inBucket := !strings.HasPrefix(target, batchScheme)
	if !strings.HasSuffix(output.To, "/") {
		isFile := filecopy.LooksLikeFile(output.From) || filecopy.LooksLikeFile(output.To)
		return append(writes, access{key: target, isExclusive: isFile || inBucket, mayBeFolder: !isFile})
	}
	isFile := filecopy.LooksLikeFile(output.From)
	if isFile || inBucket {
		writes = append(writes, access{key: target + path.Base(output.From) + "/", isExclusive: true})
	}
	if !isFile {
		writes = append(writes, access{key: target, mayBeFolder: true})
	}
	return writes
}

// listAccesses fills reads and writes, and sorts them by key and then by pattern.
func (c *checker) listAccesses() {
	templates := slices.DeleteFunc(templatesOf(c.specs), func(t template) bool {
		return !t.isOutput && !t.mayMeetAWrite() && !t.mayBeKept()
	})
	for ofSpec := range runsOf(templates, func(a, b *template) bool { return a.spec == b.spec }) {
		c.listSpec(ofSpec)
		if c.done() {
			return
		}
	}
	sortAccesses(c.reads)
	c.listKeptFolders()
	sortAccesses(c.writes)
}

func sortAccesses(list []access) {
	slices.SortFunc(list, func(a, b access) int {
		if order := strings.Compare(a.key, b.key); order != 0 {
			return order
		}
		if order := strings.Compare(a.pattern, b.pattern); order != 0 {
			return order
		}
		return int(a.ids.First - b.ids.First)
	})
}

// listSpec takes templates of one spec, and expands those that differ between its elements.
func (c *checker) listSpec(templates []template) {
	spec := &c.specs[templates[0].spec]
	var varying []place
	for i := range templates {
		if !c.listAtOnce(&templates[i]) {
			varying = append(varying, templates[i].place)
		}
	}
	if len(varying) == 0 || !c.hasRoom(varying[0], spec.IDs.Len()*int64(len(varying))) {
		return
	}
	var accesses []access
	for id := spec.IDs.First; id <= spec.IDs.Last && !c.done(); id++ {
		_, index := c.element(id)
		lookup := spec.Files.array.variables(index)
		for _, at := range varying {
			accesses = c.appendAccesses(accesses[:0], at, lookup)
			c.add(accesses, at, single(id))
		}
	}
}

// listAtOnce lists a copy for all of its spec's jobs, unless they need a look one by one.
func (c *checker) listAtOnce(t *template) bool {
	spec := &c.specs[t.spec]
	array := spec.Files.array
	if array == nil {
		c.add(c.appendAccesses(nil, t.place, nil), t.place, spec.IDs)
		return true
	}
	varies := array.varies(copyAt(c.specs, t.place))
	if varies && len(array.items) > 0 {
		return false
	}
	lastIndex := int(c.whole[t.spec].IDs.Len() - 1)
	first := c.appendAccesses(nil, t.place, filecopy.ElementVariables(0, nil, array.env))
	last := c.appendAccesses(nil, t.place, filecopy.ElementVariables(lastIndex, nil, array.env))
	if slices.Equal(first, last) {
		c.add(first, t.place, spec.IDs)
		return true
	}
	// The index is in the path, so no two elements have the same. One can stand for all if nothing else tells them apart.
	if t.isOutput && t.isOpen && t.isApart() && len(first) == 1 && len(last) == 1 && first[0].key != last[0].key {
		first[0].isExclusive = false
		c.add(first, t.place, spec.IDs)
		return true
	}
	return false
}

func (a *array) variables(index int64) filecopy.Variables {
	var item map[string]string
	if len(a.items) > 0 {
		item = valuesOf(decode.Item(nil, a.items[index], new(validate.Faults)))
	}
	return filecopy.ElementVariables(int(index), item, a.env)
}

func copyAt(specs []Spec, at place) batch.FileCopy {
	if at.isOutput {
		return specs[at.spec].Files.outputs[at.copy]
	}
	return specs[at.spec].Files.inputs[at.copy]
}

// appendAccesses takes an element's variables, or nil for a plain job.
func (c *checker) appendAccesses(list []access, at place, lookup filecopy.Variables) []access {
	fileCopy := copyAt(c.specs, at)
	if lookup != nil {
		expanded, skipped, fault := filecopy.Expand(fileCopy, lookup)
		if skipped || fault != nil {
			return list
		}
		fileCopy = expanded
	}
	if at.isOutput {
		return appendWrites(list, filecopy.WithPattern(fileCopy))
	}
	return append(list, readOf(filecopy.WithPattern(fileCopy)))
}

func (c *checker) add(accesses []access, at place, ids batch.IDRange) {
	for _, a := range accesses {
		a.place = at
		a.ids = ids
		c.pathBytes += int64(len(a.key) + len(a.pattern))
		if !c.hasRoom(at, 1) {
			return
		}
		if at.isOutput {
			c.writes = append(c.writes, a)
		} else {
			c.reads = append(c.reads, a)
		}
	}
}

// hasRoom gives the check up if more paths would pass a limit.
func (c *checker) hasRoom(at place, more int64) bool {
	if int64(len(c.reads)+len(c.writes))+more <= maxPaths && c.pathBytes <= maxPathBytes {
		return true
	}
	c.giveUp(at, fmt.Sprintf("%d file paths to compare, or %s of them", maxPaths, units.FormatBytes(maxPathBytes)),
		"give each output a folder of its own")
	return false
}

// listKeptFolders adds a write for each kept folder that some read may meet.
func (c *checker) listKeptFolders() {
	var wanted []batch.IDRange
	all := batch.IDRange{First: c.specs[0].IDs.First, Last: c.specs[len(c.specs)-1].IDs.Last}
	for same := range runsOf(c.reads, samePath) {
		read := &same[0]
		if inside, ok := strings.CutPrefix(read.key, keptFolders); ok && inside != "" {
			folder, _, _ := strings.Cut(inside, "/")
			if id, err := strconv.ParseInt(folder, 10, 32); err == nil {
				wanted = append(wanted, single(c.sampledID(id)))
			}
		} else if ok || read.key == batchScheme && mayLookInto(read.pattern, batch.KeptFolders) {
			wanted = append(wanted, all)
		}
	}
	for id := range idset.New(wanted).Within(all).All() {
		index := specOf(c.specs, id)
		if c.specs[index].KeepsFiles {
			kept := access{key: keyOf(batchScheme + batch.KeptFolder(c.realID(id))), mayBeFolder: true}
			c.add([]access{kept}, place{spec: int32(index), copy: keptCopy, isOutput: true}, single(id))
		}
		if c.done() {
			return
		}
	}
}
