package overlap

import (
	"cmp"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/filecopy"
	"example.com/sheaf/batch/rules/glob"
)

// Where two paths meet, each number in one stands against the same number in the other, or against wildcards. So a
// path can tell an index from the others only by spelling it, or by what its wildcards see of the digits.

// indexMark stands for the index in a path. No valid path holds a NUL.
const indexMark = "\x00"

var (
	plainNumber   = regexp.MustCompile(`[0-9\x00]+`)
	patternNumber = regexp.MustCompile(`(?:[0-9\x00*?]|\[[^\]]*\])+`)
)

// number is a longest run of digits, indexes and wildcards in a path.
type number struct {
	text string
	surroundings
}

// surroundings is what two numbers must have in common to stand against each other.
type surroundings struct {
	family        int32
	before, after byte
}

// form is the digits that a path writes before and after the index, as in 2024${SHEAF_ARRAY_INDEX}.
type form struct{ prefix, suffix string }

// mayEqual reports whether two forms could make the same number of some indexes.
func (f form) mayEqual(other form) bool {
	return (strings.HasPrefix(f.prefix, other.prefix) || strings.HasPrefix(other.prefix, f.prefix)) &&
		(strings.HasSuffix(f.suffix, other.suffix) || strings.HasSuffix(other.suffix, f.suffix))
}

// indexIn returns the index of which the form makes a number.
func (f form) indexIn(number string) (index int64, ok bool) {
	digits, hasPrefix := strings.CutPrefix(number, f.prefix)
	digits, hasSuffix := strings.CutSuffix(digits, f.suffix)
	index, err := strconv.ParseInt(digits, 10, 32)
	return index, hasPrefix && hasSuffix && err == nil
}

// pathText is one end of a copy.
type pathText struct {
	text      string
	isPattern bool
	isRemote  bool
}

func (p pathText) numbers(family int32) iter.Seq[number] {
	return func(yield func(number) bool) {
		syntax := plainNumber
		if p.isPattern {
			syntax = patternNumber
		}
		text := "/" + p.text + "/"
		for _, at := range syntax.FindAllStringIndex(text, -1) {
			if !yield(number{text[at[0]:at[1]], surroundings{family, text[at[0]-1], text[at[1]]}}) {
				return
			}
		}
	}
}

// keptFolderPart returns as much of a remote path as could stand against the job's id in a kept folder's name.
func (p pathText) keptFolderPart() pathText {
	if !strings.Contains(p.text, "**") {
		const partsUpToID = 4 // They are batch:, nothing, jobs and the id.
		parts := strings.Split(keyOf(p.text), "/")
		p.text = strings.Join(parts[:min(len(parts), partsUpToID)], "/")
	}
	return p
}

// textsOf returns the ends of a copy that its keys and patterns come from. lookup is nil for a plain job.
func (s *sampler) textsOf(t *template, lookup filecopy.Variables) []pathText {
	fileCopy := copyAt(s.specs, t.place)
	if lookup != nil {
		fileCopy, _, _ = filecopy.Expand(fileCopy, lookup) // A copy that is skipped only adds to the sample.
	}
	fileCopy = filecopy.WithPattern(fileCopy)
	from := pathText{text: cmp.Or(fileCopy.Pattern, fileCopy.From), isPattern: fileCopy.Pattern != ""}
	to := pathText{text: fileCopy.To, isRemote: true}
	switch {
	case !t.isOutput:
		from.isRemote = true
		return []pathText{from}
	case from.isPattern || strings.HasSuffix(to.text, "/"):
		return []pathText{from, to}
	}
	return []pathText{to}
}

// markedTexts is textsOf with indexMark for the index. The template's spec must have no items.
func (s *sampler) markedTexts(t *template) []pathText {
	array := s.specs[t.spec].Files.array
	if array == nil {
		return s.textsOf(t, nil)
	}
	return s.textsOf(t, func(name string) (string, bool) {
		if name == batch.ArrayIndexVar {
			return indexMark, true
		}
		value, ok := array.env[name]
		return value, ok
	})
}

// cutAtPaths notes how the paths write the index, and then sets apart each index that some path spells.
func (s *sampler) cutAtPaths() {
	// Whether a name looks like a file's can depend on its length.
	for power := int64(10); power < s.longest; power *= 10 {
		s.cutAt(power)
	}
	templates := slices.DeleteFunc(templatesOf(s.specs), func(t template) bool { return !t.mayTellElementsApart() })
	// Of two arrays whose forms could be confused, the shorter is expanded.
	slices.SortStableFunc(templates, func(a, b template) int {
		return cmp.Compare(s.specs[b.spec].IDs.Len(), s.specs[a.spec].IDs.Len())
	})
	needsExpanding := make([]bool, len(templates))
	for i := range templates {
		t := &templates[i]
		spec := &s.specs[t.spec]
		needsExpanding[i] = !spec.mayLoseElements()
		if spec.Files.array != nil && spec.mayLoseElements() && !s.addForms(t) {
			needsExpanding[i] = true
			s.keepBelow(spec.IDs.Len(), &t.place)
		}
	}
	for i := 0; i < len(templates) && !s.hasGivenUp(); i++ {
		t := &templates[i]
		if len(s.forms) == 0 && !t.mayBeKept() {
			continue
		}
		if !needsExpanding[i] {
			s.cutAtTexts(t, s.markedTexts(t))
			continue
		}
		spec := &s.specs[t.spec]
		for index := int64(0); index < spec.IDs.Len() && !s.hasGivenUp(); index++ {
			s.cutAtTexts(t, s.textsOf(t, spec.Files.array.variables(index)))
		}
	}
}

// addForms notes how a template writes the index. It reports false if the path of one index could meet that of
// another, as s1* meets s10, or could name the kept folder of a job with that number for its id.
func (s *sampler) addForms(t *template) bool {
	for _, path := range s.markedTexts(t) {
		if path.isRemote && t.mayBeKept() && strings.Contains(path.keptFolderPart().text, indexMark) {
			return false
		}
		for n := range path.numbers(t.family) {
			prefix, suffix, hasIndex := strings.Cut(n.text, indexMark)
			own, known := form{prefix, suffix}, s.forms[n.surroundings]
			if !hasIndex || !s.budget.spend(len(known)) || slices.Contains(known, own) {
				continue
			}
			if !isDigits(prefix+suffix) || slices.ContainsFunc(known, own.mayEqual) {
				return false
			}
			s.forms[n.surroundings] = append(known, own)
		}
	}
	return true
}

func isDigits(text string) bool { return strings.Trim(text, "0123456789") == "" }

func (s *sampler) cutAtTexts(t *template, paths []pathText) {
	for _, path := range paths {
		s.budget.spend(8 + len(path.text)/8)
		if path.isRemote && t.mayBeKept() {
			s.cutAtKeptFolders(t, path.keptFolderPart())
		}
		if len(s.forms) == 0 {
			continue
		}
		if path.isPattern {
			s.addPattern(t, path.text)
		}
		for n := range path.numbers(t.family) {
			s.budget.spend(len(s.forms[n.surroundings]))
			for _, form := range s.forms[n.surroundings] {
				if index, ok := form.indexIn(n.text); ok {
					s.cutAt(index)
					s.cutAt(index + 1)
				}
			}
		}
	}
}

// cutAtKeptFolders sets apart the jobs whose ids a path spells. If it selects ids by wildcards, any may be meant.
func (s *sampler) cutAtKeptFolders(t *template, path pathText) {
	for n := range path.numbers(t.family) {
		id, err := strconv.ParseInt(n.text, 10, 64)
		if err == nil && id <= batch.MaxJobID {
			s.cutAround(single(id))
		} else if seesDigits(n.text) {
			s.keepBelow(s.longest, &t.place)
		}
	}
}

// seesDigits reports whether a number's text has wildcards that match some digits and not others.
func seesDigits(text string) bool {
	return strings.ContainsAny(text, glob.Wildcards) && strings.Trim(text, "*") != ""
}
