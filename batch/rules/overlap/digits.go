package overlap

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"example.com/sheaf/batch/rules/glob"
)

// Wildcards such as [0-4]* or ?7 match some indexes and not others. Wherever in a path an index stands, it is matched
// by some stretch of such a run. So no pattern can tell two indexes apart if the same stretches match them, and
// that stays so when the same digits are put before or after both. The stretches that match are an index's class.

// sampledPerClass is one more than the two jobs that any rule is about.
const sampledPerClass = 3

// wildcardToken matches what stands for one digit, or for any number of them.
var wildcardToken = regexp.MustCompile(`\[[^\]]*\]|.`)

// addPattern notes the stretches of a pattern that can see digits.
func (s *sampler) addPattern(t *template, text string) {
	pattern, err := glob.Parse(text)
	if err != nil || strings.Contains(text, `\`) {
		s.keepBelow(s.longest, &t.place) // Its wildcards cannot be told from its plain text by their looks.
		return
	}
	start, end := pattern.PlainEnds() // mayMatchTheSame compares these alone.
	for _, text := range [...]string{text, start + "*", "*" + end} {
		for n := range (pathText{text: text, isPattern: true}).numbers(t.family) {
			if seesDigits(n.text) {
				s.addStretches(strings.ReplaceAll(n.text, "[!", "[^"))
			}
		}
	}
}

func (s *sampler) addStretches(run string) {
	if s.wildcards[run] {
		return
	}
	tokens := wildcardToken.FindAllString(run, -1)
	for first := range tokens {
		for last := first; last < len(tokens) && s.budget.spend(32+len(run)); last++ {
			s.wildcards[strings.Join(tokens[first:last+1], "")] = true
		}
	}
}

// chooseIndexes returns the sample's indexes in order. They mean nothing if the sampler has given up.
func (s *sampler) chooseIndexes() []int64 {
	if s.hasGivenUp() {
		return nil
	}
	indexes := make([]int64, s.keptBelow)
	for i := range indexes {
		indexes[i] = int64(i)
	}
	classes := &digitClasses{stretches: slices.Collect(maps.Keys(s.wildcards)), budget: s.budget, endings: [][]int64{{0}}}
	first := s.keptBelow
	for _, end := range slices.Sorted(maps.Keys(s.cuts)) {
		if end > first {
			indexes = append(indexes, classes.sampleBetween(first, end)...)
			first = end
		}
	}
	return indexes
}

// digitClasses sorts numbers by the stretches that match them.
type digitClasses struct {
	stretches []string
	budget    *budget
	// endings[n] has, in order, the first few of each class among the texts of n digits.
	endings [][]int64
}

// sampleBetween returns, in order, the first few of each class among the numbers from first up to end.
func (d *digitClasses) sampleBetween(first, end int64) (chosen []int64) {
	if len(d.stretches) == 0 {
		for index := first; index < min(end, first+sampledPerClass); index++ {
			chosen = append(chosen, index)
		}
		return chosen
	}
	seen := map[string]int{}
	// The numbers are taken in blocks, each of which has all the endings of some width after the same digits.
	for first < end && !d.budget.spent() {
		width, size := 0, int64(1)
		for first%(10*size) == 0 && first+10*size <= end {
			width++
			size *= 10
		}
		for _, ending := range d.endingsOf(width) {
			if d.isAmongFirst(first+ending, 0, seen) {
				chosen = append(chosen, first+ending)
			}
		}
		first += size
	}
	return chosen
}

func (d *digitClasses) endingsOf(width int) []int64 {
	for len(d.endings) <= width {
		var longer []int64
		seen := map[string]int{}
		for _, shorter := range d.endings[len(d.endings)-1] {
			for ending := 10 * shorter; ending < 10*(shorter+1); ending++ {
				if d.isAmongFirst(ending, len(d.endings), seen) {
					longer = append(longer, ending)
				}
			}
		}
		d.endings = append(d.endings, longer)
	}
	return d.endings[width]
}

// isAmongFirst counts a number, padded with zeros to a width, and reports whether few of its class came before it.
func (d *digitClasses) isAmongFirst(n int64, width int, seen map[string]int) bool {
	if !d.budget.spend(32 + 4*len(d.stretches)) {
		return false
	}
	digits := fmt.Sprintf("%0*d", width, n)
	class := make([]byte, len(d.stretches))
	for i, stretch := range d.stretches {
		if matches, _ := path.Match(stretch, digits); matches {
			class[i] = 1
		}
	}
	seen[string(class)]++
	return seen[string(class)] <= sampledPerClass
}
