package plan

import (
	"iter"
	"regexp"
	"strings"
)

// variableRef is a place in a text that looks like a use of a variable: $lr, ${lr}, ${lr:-1}, or
// $(lr) as in Kubernetes and make.
type variableRef struct {
	name string
	// written is the reference itself, and before and after are the text around it.
	before, written, after string
}

var referencePattern = regexp.MustCompile(`\$(?:([A-Za-z_]\w*)|\{([^{}$]+)\}|\(([A-Za-z_]\w*)\))`)

var identifierPattern = regexp.MustCompile(`^[A-Za-z_]\w*`)

// variableRefs yields each reference in a text that no backslash escapes. One such as ${sample-id}
// is yielded under both names that it may mean.
func variableRefs(text string) iter.Seq[variableRef] {
	return func(yield func(variableRef) bool) {
		offset := 0
		for {
			match := referencePattern.FindStringIndex(text[offset:])
			if match == nil {
				return
			}
			start, end := offset+match[0], offset+match[1]
			offset = end
			ref := variableRef{before: text[:start], written: text[start:end], after: text[end:]}
			if strings.HasSuffix(ref.before, `\`) {
				continue
			}
			ref.name = ref.written[1:]
			if !ref.isBare() {
				ref.name = ref.written[2 : len(ref.written)-1]
			}
			if !yield(ref) {
				return
			}
			identifier := identifierPattern.FindString(ref.name)
			if identifier == "" || identifier == ref.name {
				continue
			}
			ref.name = identifier
			if !yield(ref) {
				return
			}
		}
	}
}

// isBare reports whether the reference is written with no brackets.
func (r variableRef) isBare() bool {
	return r.written[1] != '{' && r.written[1] != '('
}

// isIdentifier reports whether a shell can have a variable of the reference's name.
func (r variableRef) isIdentifier() bool {
	return identifierPattern.FindString(r.name) == r.name
}

// contextBytes bounds what is looked at on each side of a reference, which keeps the work linear.
const contextBytes = 80

func (r variableRef) follows(pattern *regexp.Regexp) bool {
	return pattern.MatchString(r.before[max(0, len(r.before)-contextBytes):])
}

func (r variableRef) precedes(pattern *regexp.Regexp) bool {
	return pattern.MatchString(r.after[:min(len(r.after), contextBytes)])
}
