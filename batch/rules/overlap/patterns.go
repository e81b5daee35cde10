package overlap

import (
	"regexp"
	"slices"
	"sort"
	"strings"

	"example.com/sheaf/batch/rules/glob"
)

// mayLookInto reports whether a pattern could select a name under its base, or something under that
// name. No pattern, or a text that is none, stands for everything.
func mayLookInto(pattern, name string) bool {
	if pattern == "" {
		return true
	}
	parsed, err := glob.Parse(pattern)
	if err != nil {
		return true
	}
	_, mayHold := parsed.Match(name)
	return mayHold
}

// matchSteps is what a match may cost at worst.
func matchSteps(pattern, name string) int {
	return 8 + len(pattern)*len(name)/64
}

// patternFolder finds the writes that meet the patterns which have one folder for their base.
type patternFolder struct {
	*checker
	key      string
	patterns int
	// byEnding has each name under the folder backwards, in order. It is made on first use.
	byEnding []ending
}

type ending struct {
	backwards string
	write     *access
}

func newPatternFolder(c *checker, reads []access) patternFolder {
	folder := patternFolder{checker: c, key: reads[0].key}
	for same := range runsOf(reads, samePath) {
		if same[0].pattern != "" {
			folder.patterns++
		}
	}
	return folder
}

// selectsByType matches a pattern that ends in * or in the likes of *.vcf and *.vcf.gz.
var selectsByType = regexp.MustCompile(`^[^*?[]*/(\*+/)*\*+(\.[a-zA-Z]+(\.(gz|bgz|bz2|xz|zst))?)?$`)

// writesMatching returns the writes that a pattern's readers must be ordered with, and the folder's writers of
// folders in which it may find more. Where jobs read a folder through different patterns, each
// takes its own part. A pattern that is the only one, or that selects by type, is taken to read from all folderWriters.
func (f *patternFolder) writesMatching(text string) (writes []access, possible []*folderWriters) {
	pattern, err := glob.Parse(text)
	if err != nil {
		return nil, nil // readOf has parsed it
	}
	for _, group := range f.folderWritersOf(f.key) {
		if mayMatchTheSame(pattern, group.pattern) {
			possible = append(possible, group)
		}
	}
	var folders []access
	needed := pattern.PlainPiece()
	for _, write := range f.candidates(pattern) {
		name := strings.TrimSuffix(write.key[len(f.key):], "/")
		if !f.budget.spend(1 + len(name)/64) {
			return nil, nil
		}
		if !write.mayBeFolder && !strings.Contains(name, needed) {
			continue
		}
		f.budget.spend(matchSteps(text, name))
		selected, mayHold := pattern.Match(name)
		if selected {
			writes = append(writes, write)
		} else if mayHold && write.mayBeFolder {
			folders = append(folders, write)
		}
	}
	if len(folders) > 0 {
		f.budget.spend(len(folders) * bytesPerPath / 2) // They are kept until all reads have been seen.
		possible = append(possible, newFolderWriters(folders, ""))
	}
	if len(writes) > 0 || f.patterns > 1 && !selectsByType.MatchString(text) {
		return writes, possible
	}
	for _, group := range possible {
		writes = append(writes, group.writes...)
	}
	return writes, nil
}

// candidates returns writes under the folder that the pattern may select. It goes by the plain text at
// the pattern's start or end, so that a pattern for each sample is not tried on every sample's files.
func (f *patternFolder) candidates(pattern glob.Pattern) []access {
	start, end := pattern.PlainEnds()
	writes := f.writesFrom(f.key + start)
	if start == "" {
		writes = writes[len(f.writesAt(f.key)):]
	}
	if f.patterns <= fewPatterns || len(writes) <= fewPatterns || end == "" {
		return writes
	}
	endings := f.endingIn(end)
	if len(endings) >= len(writes) {
		return writes
	}
	writes = make([]access, len(endings))
	for i, e := range endings {
		writes[i] = *e.write
	}
	return writes
}

// endingIn returns the writes under the folder that have a file or folder whose name has an ending.
func (f *patternFolder) endingIn(end string) []ending {
	if f.byEnding == nil {
		writes := f.writesFrom(f.key)
		for i := range writes {
			for name := range strings.SplitSeq(writes[i].key[len(f.key):], "/") {
				if name != "" && f.budget.spend(16+len(name)/2) {
					f.byEnding = append(f.byEnding, ending{backwards(name), &writes[i]})
				}
			}
		}
		slices.SortFunc(f.byEnding, func(a, b ending) int { return strings.Compare(a.backwards, b.backwards) })
	}
	prefix := backwards(end)
	rest := f.byEnding[sort.Search(len(f.byEnding), func(i int) bool { return f.byEnding[i].backwards >= prefix }):]
	return rest[:sort.Search(len(rest), func(i int) bool { return !strings.HasPrefix(rest[i].backwards, prefix) })]
}

func backwards(text string) string {
	reversed := []byte(text)
	slices.Reverse(reversed)
	return string(reversed)
}

// mayMatchTheSame is false for patterns such as *.vcf and *.log, whose plain ends tell them apart.
func mayMatchTheSame(pattern glob.Pattern, otherText string) bool {
	other, err := glob.Parse(otherText)
	if err != nil {
		return true
	}
	start, end := pattern.PlainEnds()
	otherStart, otherEnd := other.PlainEnds()
	if !strings.HasPrefix(start, otherStart) && !strings.HasPrefix(otherStart, start) {
		return false
	}
	return pattern.Depth() != other.Depth() || strings.HasSuffix(end, otherEnd) || strings.HasSuffix(otherEnd, end)
}
