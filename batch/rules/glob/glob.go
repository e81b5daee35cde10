// Package glob matches the patterns that a file copy's "from" may hold, as a shell does: *, ? and
// [...] within one part of a path, and ** for any number of folders. No wildcard matches a name
// that starts with a dot. A backslash makes the next character plain.
package glob

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

const anyFolders = "**"

// Wildcards has the characters that start a wildcard.
const Wildcards = "*?["

// HasWildcard reports whether a text, read as a pattern, could match more than one path.
func HasWildcard(text string) bool {
	return firstWildcard(text) >= 0
}

func firstWildcard(text string) int {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '*', '?', '[':
			return i
		}
	}
	return -1
}

var escaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// Escape returns a pattern that matches only the text itself.
func Escape(text string) string {
	return escaper.Replace(text)
}

var unescaper = strings.NewReplacer(`\\`, `\`, `\*`, `*`, `\?`, `?`, `\[`, `[`, `\]`, `]`)

// Plain returns the name that a text spells, by undoing Escape. A text with none of the Wildcards
// needs no escapes, so its backslashes are part of the name.
func Plain(text string) string {
	if !strings.ContainsAny(text, Wildcards) {
		return text
	}
	return unescaper.Replace(text)
}

func unescape(pattern string) string {
	var text strings.Builder
	for i := 0; i < len(pattern); i++ {
		if pattern[i] == '\\' && i+1 < len(pattern) {
			i++
		}
		text.WriteByte(pattern[i])
	}
	return text.String()
}

// Pattern is a parsed pattern.
type Pattern struct {
	// Base is the plain text up to the last slash before the first wildcard, with that slash. It is
	// "" if the first part has a wildcard. All matches lie under it.
	Base string
	// parts is the rest, one for each part of a path.
	parts []string
	// foldersOnly is true if the pattern ends in a slash.
	foldersOnly bool
}

// Parse reads a pattern, which must have a wildcard. It may start with a scheme such as gs://.
func Parse(text string) (Pattern, error) {
	wildcard := firstWildcard(text)
	if wildcard < 0 {
		return Pattern{}, fmt.Errorf("%q has no wildcard", text)
	}
	baseEnd := strings.LastIndexByte(text[:wildcard], '/') + 1
	p := Pattern{Base: unescape(text[:baseEnd]), foldersOnly: strings.HasSuffix(text, "/")}
	for part := range strings.SplitSeq(text[baseEnd:], "/") {
		if part == "" || part == "." {
			continue
		}
		part = withCaretForNot(part)
		if _, err := path.Match(part, ""); err != nil {
			return Pattern{}, fmt.Errorf("%q is not a pattern: %w", text, err)
		}
		p.parts = append(p.parts, part)
	}
	return p, nil
}

// PlainEnds returns text that each match starts with, below Base, and text that it ends with.
func (p Pattern) PlainEnds() (start, end string) {
	const special = Wildcards + `]\`
	first, last := p.parts[0], p.parts[len(p.parts)-1]
	return first[:strings.IndexAny(first+"*", special)], last[strings.LastIndexAny(last, special)+1:]
}

// PlainPiece returns text that each match holds somewhere below Base.
func (p Pattern) PlainPiece() string {
	last := p.parts[len(p.parts)-1]
	if end := strings.IndexAny(last, `[\`); end >= 0 {
		last = last[:end]
	}
	var longest string
	for piece := range strings.FieldsFuncSeq(last, func(r rune) bool { return r == '*' || r == '?' }) {
		if len(piece) > len(longest) {
			longest = piece
		}
	}
	return longest
}

// Depth is the number of parts that the pattern has below Base.
func (p Pattern) Depth() int { return len(p.parts) }

// withCaretForNot rewrites a shell's [!a] as [^a], which is what path.Match takes.
func withCaretForNot(part string) string {
	text := []byte(part)
	for i := 0; i+1 < len(text); i++ {
		if text[i] == '\\' {
			i++
		} else if text[i] == '[' && text[i+1] == '!' {
			text[i+1] = '^'
		}
	}
	return string(text)
}

// Match takes a path relative to Base. It is selected if it matches, or lies in a folder that
// matches. If it is not, mayHold says whether a path under it could be.
func (p Pattern) Match(name string) (selected, mayHold bool) {
	// Each position is a number of the pattern's parts that the path so far can have used up.
	// Following them all at once takes no backtracking, however many ** there are.
	positions := p.skipAnyFolders([]int{0})
	parts := strings.Split(name, "/")
	for i, part := range parts {
		var next []int
		for _, position := range positions {
			switch {
			case position == len(p.parts) || !matchPart(p.parts[position], part):
			case p.parts[position] == anyFolders:
				next = append(next, position)
			default:
				next = append(next, position+1)
			}
		}
		positions = p.skipAnyFolders(next)
		isFolder := i < len(parts)-1
		if slices.Contains(positions, len(p.parts)) && (isFolder || !p.foldersOnly) {
			return true, true
		}
	}
	return false, len(positions) > 0
}

// skipAnyFolders adds the positions that a ** reaches by matching no folder. Both lists are in order.
func (p Pattern) skipAnyFolders(positions []int) []int {
	var all []int
	for _, position := range positions {
		if len(all) > 0 && position <= all[len(all)-1] {
			continue
		}
		all = append(all, position)
		for ; position < len(p.parts) && p.parts[position] == anyFolders; position++ {
			all = append(all, position+1)
		}
	}
	return all
}

func matchPart(pattern, part string) bool {
	if strings.HasPrefix(part, ".") && !strings.HasPrefix(pattern, ".") {
		return false
	}
	matches, _ := path.Match(pattern, part) // Parse has checked the pattern
	return matches
}
