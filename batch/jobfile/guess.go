package jobfile

import (
	"cmp"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"example.com/sheaf/batch"
)

// Almost any text can be given to a shell line by line, and some of those lines then succeed. So
// text that states no format is taken for a list of commands only if all of this holds:
//
//   - Each line is a whole command by the shell's grammar, and starts with what can be a program.
//   - The lines cannot be the steps of a script or the rows of a sheet: either they repeat one
//     command with other values, or they do nothing but print.
//
// A text of one command runs alike as a list and as a script, so only the first rule applies to it.
// A file whose name or text shows it to be something else is refused even if both hold.

// mostParsedBytes bounds the parser's recursion. A longer line is left for the shell to judge.
const mostParsedBytes = 64 << 10

// A doubt is a reason not to take a text for a list of commands.
type doubt struct {
	line   int
	reason string
	// like is what the reason suggests that the text is, or "".
	like string
}

// checkGuess returns an error unless the text can only be a list of commands.
func checkGuess(name string, o opening, text io.Reader) error {
	g := guess{parser: syntax.NewParser()}
	err := eachCommand(text, g.add)
	if err != nil && g.fault == nil {
		return err
	}
	language := cmp.Or(languageOfName(name), languageOfText(o.sample))
	d := g.verdict()
	switch {
	case d == nil && (language != "" || g.commands > 1 && hasShellScriptName(name)):
		d = &doubt{o.line, "these lines may belong together", likeShellScript}
	case d == nil:
		return nil
	}
	like := cmp.Or(language, resemblance(o), d.like)
	if d.like == likeShellScript && like == likeSheet && strings.Contains(o.first, " ") { // as in `date; hostname`
		like = likeShellScript
	}
	if like != "" {
		d.reason += ". This looks like " + like
	}
	return errorAt(d.line, "%s. To run each line as a job of its own, give --format commands", d.reason)
}

// guess collects what speaks for and against a list of commands.
type guess struct {
	parser   *syntax.Parser
	commands int
	// fault is the first line that is no command.
	fault *doubt
	// doesMore is set once a line does more than print.
	doesMore bool
	repeats  repetition
}

func (g *guess) verdict() *doubt {
	switch {
	case g.fault != nil:
		return g.fault
	case g.commands > 1 && g.doesMore:
		return g.repeats.doubt
	}
	return nil
}

// add stops the reading at the first line that is no command.
func (g *guess) add(command string, line int) error {
	g.commands++
	if len(command) > mostParsedBytes {
		g.doesMore = true
		g.repeats.refuse(line, "this line is too long to compare with the others", "")
		return nil
	}
	parsed, err := g.parser.Parse(strings.NewReader(command), "")
	if err != nil || len(parsed.Stmts) == 0 || strings.Contains(command, "<<") && startsHereDocument(parsed) {
		g.fault = &doubt{line, "this line is not a whole shell command", likeShellScript}
		return errStopped
	}
	call := firstCall(parsed.Stmts[0])
	if call != nil && !startsWithProgram(call, command) {
		g.fault = &doubt{line, fmt.Sprintf("%s is not a command", batch.Quote(command)), ""}
		return errStopped
	}
	g.doesMore = g.doesMore || !onlyPrints(parsed)
	g.repeats.add(command, parsed, line)
	return nil
}

// printers are programs that leave nothing behind for a later line to use.
var printers = []string{
	"echo", "printf", "seq", "date", "uname", "hostname", "whoami", "nproc", "pwd", "printenv",
	"cksum", "wc", "head", "tail", "sleep", "true", "false", "exit",
}

// onlyPrints reports whether a line runs only printers, and neither writes a file nor sets a variable.
func onlyPrints(parsed *syntax.File) bool {
	prints := true
	syntax.Walk(parsed, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Stmt:
			prints = prints && len(node.Redirs) == 0 && !node.Background
		case *syntax.CallExpr:
			prints = prints && len(node.Args) > 0 && slices.Contains(printers, node.Args[0].Lit())
		case *syntax.BinaryCmd, *syntax.Block, *syntax.Subshell:
		case syntax.Command:
			prints = false
		}
		return prints
	})
	return prints
}

// startsHereDocument is needed because bash, and so the parser, lets the end of the text close one.
func startsHereDocument(parsed *syntax.File) bool {
	found := false
	syntax.Walk(parsed, func(node syntax.Node) bool {
		if redirect, ok := node.(*syntax.Redirect); ok && (redirect.Op == syntax.Hdoc || redirect.Op == syntax.DashHdoc) {
			found = true
		}
		return !found
	})
	return found
}

// firstCall returns the simple command that a statement starts with, or nil if it starts otherwise,
// as with a loop or an assignment.
func firstCall(statement *syntax.Stmt) *syntax.CallExpr {
	switch command := statement.Cmd.(type) {
	case *syntax.BinaryCmd:
		return firstCall(command.X)
	case *syntax.CallExpr:
		if len(command.Args) > 0 {
			return command
		}
	}
	return nil
}

var (
	// programText is what the unquoted parts of a program's name may hold.
	programText = regexp.MustCompile(`^([\pL\pN_./~+\\][\pL\pN_./~+@\\ -]*|\[|:)$`)
	// spacedAssignment is the second word of an assignment in most languages other than the shell's.
	spacedAssignment = regexp.MustCompile(`^[:+?]?=$`)
)

// startsWithProgram tells a command from a key, a row of cells or another language's assignment,
// all of which the shell's grammar allows.
func startsWithProgram(call *syntax.CallExpr, text string) bool {
	program := call.Args[0]
	for i, part := range program.Parts {
		literal, isLiteral := part.(*syntax.Lit)
		if !isLiteral {
			continue
		}
		name := literal.Value
		if i > 0 {
			name = strings.TrimPrefix(name, "-") // as in ${TOOL}-index
		}
		if !programText.MatchString(name) {
			return false
		}
	}
	if strings.HasPrefix(text[program.End().Offset():], "\t") {
		return false // a row of tab-separated values, even if its first cell is a program's name
	}
	return len(call.Args) == 1 || !spacedAssignment.MatchString(call.Args[1].Lit()) || isKnownProgram(program.Lit())
}

var option = regexp.MustCompile(`^--?\pL`)

// couldBeData reports whether a line is only words, of which the first is no known program.
func couldBeData(parsed *syntax.File, call *syntax.CallExpr) bool {
	onlyWords := true
	syntax.Walk(parsed, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Redirect, *syntax.ParamExp, *syntax.CmdSubst, *syntax.Assign:
			onlyWords = false
		case *syntax.Lit:
			onlyWords = onlyWords && !option.MatchString(node.Value)
		}
		return onlyWords
	})
	return onlyWords && !isKnownProgram(call.Args[0].Lit())
}

var (
	// builtins are those that a system need not also have as programs.
	builtins = []string{
		"[", ":", "echo", "printf", "test", "true", "false", "exit", "exec", "eval", "command", "kill", "pwd", "type",
		"cd", "source", ".", "set", "module", "conda",
	}
	// programPath matches a path that is a program's wherever the job runs.
	programPath = regexp.MustCompile(`/s?bin/|\.(sh|bash|py|pl|R|r|Rmd|rb|jl|js|jar|smk|nf|sql|ipynb)$`)
)

func isKnownProgram(name string) bool {
	if slices.Contains(builtins, name) || programPath.MatchString(name) {
		return true
	}
	_, err := exec.LookPath(name)
	return err == nil
}
