package overlap

import (
	"cmp"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/filecopy"
	"example.com/sheaf/batch/rules/glob"
)

// template is the remote end of a copy as it is written, before an array is expanded.
type template struct {
	place
	// prefix is what the keys of all its paths start with. It is the whole key unless isOpen.
	prefix string
	// isOpen means that a variable or a wildcard follows the prefix, or the name of a file that is copied into it.
	isOpen bool
	// writesSome is true of a write that may have some of the paths under its prefix, and not others.
	writesSome bool
	// Templates of different families have no paths that meet.
	family int32

	// A template is above another if its prefix starts the other's. Only then can their paths meet.
	writeAbove, writesSomeAbove, openAbove, writeBelow, anyBelow bool
}

// mayMeetAWrite is false for a read that needs no further look, unless it is of a kept folder.
func (t *template) mayMeetAWrite() bool { return t.writeAbove || t.writeBelow }

// isApart reports whether any other path that meets one of the template's paths meets them all.
func (t *template) isApart() bool { return !t.openAbove && !t.anyBelow }

// mayTellElementsApart reports whether some other path could meet the template's for one element and not for another.
func (t *template) mayTellElementsApart() bool {
	if t.isOutput {
		return !t.isApart()
	}
	return t.writesSomeAbove || t.writeBelow || t.mayBeKept()
}

// mayBeKept reports whether a read could be of a job's kept folder.
func (t *template) mayBeKept() bool {
	return strings.HasPrefix(t.prefix, keptFolders) || strings.HasPrefix(keptFolders, t.prefix)
}

// templatesOf lists the specs' copies in order, with what each may meet.
func templatesOf(specs []Spec) []template {
	var templates []template
	anyWrite := false
	for i := range specs {
		files := specs[i].Files
		if files == nil {
			continue
		}
		for j, input := range files.inputs {
			templates = append(templates, newTemplate(place{int32(i), int32(j), false}, input.From, files.array != nil))
		}
		for j, output := range files.outputs {
			templates = append(templates, newOutputTemplate(place{int32(i), int32(j), true}, output, files.array != nil))
			anyWrite = true
		}
	}
	if anyWrite {
		relate(templates)
	}
	return templates
}

func newOutputTemplate(at place, output batch.FileCopy, inArray bool) template {
	t := newTemplate(at, output.To, inArray)
	if strings.HasSuffix(output.To, "/") && !filecopy.IsWrittenAsFolder(output.From) {
		t.isOpen = true
	}
	t.writesSome = t.isOpen || strings.ContainsAny(output.From, glob.Wildcards)
	return t
}

func newTemplate(at place, written string, inArray bool) template {
	fixed := written
	if inArray {
		fixed, _, _ = strings.Cut(fixed, "${")
	}
	if end := strings.IndexAny(fixed, glob.Wildcards+`\`); end >= 0 && !at.isOutput {
		fixed = fixed[:end]
	}
	if fixed == written {
		return template{place: at, prefix: keyOf(written)}
	}
	return template{place: at, prefix: keyPrefix(fixed), isOpen: true}
}

// keyPrefix returns what a key starts with if its path starts with text.
func keyPrefix(text string) string {
	if !strings.Contains(text, "://") || strings.HasSuffix(text, "://") {
		return text
	}
	nameStart := strings.LastIndexByte(text, '/') + 1
	if strings.HasSuffix(text[:nameStart], "://") {
		return text
	}
	return keyOf(text[:nameStart]) + text[nameStart:]
}

// relate notes what lies above and below each template, in one pass over them in order of prefix.
func relate(templates []template) {
	sorted := make([]*template, len(templates))
	for i := range templates {
		sorted[i] = &templates[i]
	}
	slices.SortFunc(sorted, func(a, b *template) int {
		// A folder counts as above the open templates that have its key for their prefix.
		return cmp.Or(strings.Compare(a.prefix, b.prefix), falseFirst(a.isOpen, b.isOpen))
	})

	var chain []*template // each is above the next
	closeLast := func() {
		last := chain[len(chain)-1]
		chain = chain[:len(chain)-1]
		if len(chain) > 0 {
			above := chain[len(chain)-1]
			above.anyBelow = true
			above.writeBelow = above.writeBelow || last.isOutput || last.writeBelow
		}
	}
	for i, t := range sorted {
		for len(chain) > 0 && !strings.HasPrefix(t.prefix, chain[len(chain)-1].prefix) {
			closeLast()
		}
		t.family = int32(i)
		if len(chain) > 0 {
			above := chain[len(chain)-1]
			t.family = above.family
			t.writeAbove = above.isOutput || above.writeAbove
			t.writesSomeAbove = above.writesSome || above.writesSomeAbove
			t.openAbove = above.isOpen || above.openAbove
		}
		chain = append(chain, t)
	}
	for len(chain) > 0 {
		closeLast()
	}
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// varies reports whether a copy can differ between the elements of an array.
func (a *array) varies(c batch.FileCopy) bool {
	reference := "${"
	if len(a.items) == 0 {
		reference = "${" + batch.ArrayIndexVar + "}"
	}
	return strings.Contains(c.From, reference) || strings.Contains(c.To, reference)
}

// MayOverlap reports whether a spec has an output, or could read a kept folder. If no spec does, Check finds nothing.
func MayOverlap(spec *batch.Spec) bool {
	return len(spec.OutputFiles) > 0 || mayReadKept(spec.InputFiles, spec.Array != nil)
}

// MayReadKept reports whether the spec could read a kept folder, and so meet a job that has no copies.
func (s *Spec) MayReadKept() bool {
	return s.Files != nil && mayReadKept(s.Files.inputs, s.Files.array != nil)
}

func mayReadKept(inputs []batch.FileCopy, inArray bool) bool {
	return slices.ContainsFunc(inputs, func(input batch.FileCopy) bool {
		read := newTemplate(place{}, input.From, inArray)
		return read.mayBeKept()
	})
}
