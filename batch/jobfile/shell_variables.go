package jobfile

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// variableRead is a place where a job reads a variable, or may do so.
type variableRead struct {
	name string
	// setFirst is set if the script has given the variable a value by then.
	setFirst bool
	// needed is set if the value can only come from outside the script, which has no default for it.
	needed bool
}

// variableMentioned matches $NAME and ${NAME}, and the lookups of Python, R, Perl, Ruby, Julia and Node.
var variableMentioned = regexp.MustCompile(`(?:\$ENV\{["']?|\$\{?|process\.env\.|` +
	`(?:environ\[|environ\.get\(|getenv\(|ENV\[)\s*\\?["'])([\pL_][\pL\pN_]*)`)

// mentionsIn is for text that is not shell code, or that only another program will take for code.
func mentionsIn(text string) []variableRead {
	var reads []variableRead
	for _, match := range variableMentioned.FindAllStringSubmatch(text, -1) {
		reads = append(reads, variableRead{name: match[1]})
	}
	return reads
}

var (
	shellProgram = regexp.MustCompile(`(^|[/\s])(ba|da|k|z|a)?sh(\s|$)`)
	commandFlag  = regexp.MustCompile(`^-[a-z]*c$`)
)

func readsOfArguments(arguments []string) []variableRead {
	var reads []variableRead
	for i, argument := range arguments {
		if i > 1 && commandFlag.MatchString(arguments[i-1]) && shellProgram.MatchString(arguments[0]) {
			reads = append(reads, readsOfScript(argument)...)
		} else {
			reads = append(reads, mentionsIn(argument)...)
		}
	}
	return reads
}

// maxScriptBytes bounds the syntax tree of a script, and so the stack on which it is walked. The parser
// itself gives up at 10,000 levels of nesting.
const maxScriptBytes = 256 << 10

// readsOfScript only looks for mentions in a script that is too long, or is not in bash's grammar.
func readsOfScript(script string) []variableRead {
	firstLine, _, _ := strings.Cut(strings.TrimSpace(script), "\n")
	if len(script) > maxScriptBytes || strings.HasPrefix(firstLine, "#!") && !shellProgram.MatchString(firstLine) {
		return mentionsIn(script)
	}
	parsed, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return mentionsIn(script)
	}
	f := variableFinder{setAt: map[string]uint{}, optional: map[string]bool{}, includeAt: math.MaxUint}
	syntax.Walk(parsed, f.visit)
	return f.result()
}

// variableFinder collects where a script reads and sets variables, as offsets in its text.
type variableFinder struct {
	reads []placedRead
	// setAt is the end of the first command that sets each variable, so X=$X reads X before it sets it.
	setAt map[string]uint
	// optional has the variables whose absence the script allows for somewhere.
	optional map[string]bool
	// includeAt is the end of the first command that may set any variable, such as source.
	includeAt uint
}

type placedRead struct {
	name string
	at   uint
	// expanded is false for a mention in quotes, and for a bare name in arithmetic.
	expanded bool
}

func (f *variableFinder) result() []variableRead {
	firstRead := map[string]uint{}
	for _, read := range f.reads {
		if first, seen := firstRead[read.name]; !seen || read.at < first {
			firstRead[read.name] = read.at
		}
	}
	var reads []variableRead
	for _, read := range f.reads {
		// One that is set further down may still be set in time, as for a function that is called later.
		setAt, isSet := f.setAt[read.name]
		reads = append(reads, variableRead{
			name:     read.name,
			setFirst: isSet && setAt <= firstRead[read.name],
			needed:   read.expanded && !isSet && !f.optional[read.name] && read.at < f.includeAt,
		})
	}
	return reads
}

func (f *variableFinder) visit(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.ParamExp:
		f.expansion(node)
	case *syntax.Assign:
		if node.Name != nil && !node.Naked {
			f.set(node.Name.Value, node)
		}
	case *syntax.WordIter:
		f.set(node.Name.Value, node)
	case *syntax.CallExpr:
		f.call(node)
	case *syntax.BinaryArithm:
		f.arithmetic(node)
	case *syntax.ArithmExp:
		f.operand(node.X)
	case *syntax.SglQuoted:
		f.mentions(node.Value, node)
	case *syntax.Lit: // a here-document that is not expanded, or an escaped \$NAME
		f.mentions(node.Value, node)
	}
	return true
}

func (f *variableFinder) set(name string, by syntax.Node) {
	if at, isSet := f.setAt[name]; !isSet || by.End().Offset() < at {
		f.setAt[name] = by.End().Offset()
	}
}

func (f *variableFinder) mentions(text string, in syntax.Node) {
	for _, mention := range mentionsIn(text) {
		f.reads = append(f.reads, placedRead{name: mention.name, at: in.Pos().Offset()})
	}
}

var withDefault = []syntax.ParExpOperator{
	syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AlternateUnset, syntax.AlternateUnsetOrNull,
	syntax.AssignUnset, syntax.AssignUnsetOrNull,
}

func (f *variableFinder) expansion(node *syntax.ParamExp) {
	if node.Param == nil || !syntax.ValidName(node.Param.Value) || node.Names != 0 {
		return
	}
	name := node.Param.Value
	f.reads = append(f.reads, placedRead{name: name, at: node.Pos().Offset(), expanded: true})
	// A sheet gives no arrays, and bash lets an unset one expand to nothing.
	if node.Index != nil || node.Exp != nil && slices.Contains(withDefault, node.Exp.Op) {
		f.optional[name] = true
	}
}

func (f *variableFinder) call(node *syntax.CallExpr) {
	if len(node.Args) == 0 {
		return
	}
	switch node.Args[0].Lit() {
	case "source", ".", "eval", "module", "ml", "conda", "mamba", "micromamba", "spack":
		f.includeAt = min(f.includeAt, node.End().Offset())
	case "read", "mapfile", "readarray", "getopts":
		for _, argument := range node.Args[1:] {
			f.set(argument.Lit(), node)
		}
	case "printf":
		if len(node.Args) > 2 && node.Args[1].Lit() == "-v" {
			f.set(node.Args[2].Lit(), node)
		}
	}
}

func (f *variableFinder) arithmetic(node *syntax.BinaryArithm) {
	if target, isWord := node.X.(*syntax.Word); isWord && node.Op == syntax.Assgn {
		f.set(target.Lit(), node)
	} else {
		f.operand(node.X)
	}
	f.operand(node.Y)
}

func (f *variableFinder) operand(node syntax.ArithmExpr) {
	if word, isWord := node.(*syntax.Word); isWord && syntax.ValidName(word.Lit()) {
		f.reads = append(f.reads, placedRead{name: word.Lit(), at: word.Pos().Offset()})
	}
}
