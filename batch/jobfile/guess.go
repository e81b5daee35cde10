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
//   - No line is there for the sake of a later one, as in a script.
//   - Most lines could not be rows of data.
//
// A text of one command runs alike as a list and as a script, so only the first rule applies to it.
// A file whose name or text shows it to be something else is refused even if all three hold.

const (
	// sampledCommands is how many commands are compared with each other, and looked for on PATH.
	sampledCommands = 200
	// mostParsedBytes bounds the parser's recursion. A longer line is left for the shell to judge.
	mostParsedBytes = 64 << 10
)

// A doubt is a reason not to take a text for a list of commands.
type doubt struct {
	line   int
	reason string
	// like is what the reason suggests that the text is, or "".
	like string
}

// checkGuess returns an error unless the text can only be a list of commands.
func checkGuess(name string, o opening, text io.Reader) error {
	g := guess{parser: syntax.NewParser(), writtenOn: map[string]int{}}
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
	if d.like == likeShellScript && like == likeSheet { // as with a first line `date; hostname`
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
	// fault is the first line that is no command, and link the first that ties two lines together.
	fault, link *doubt
	// plain counts the sampled lines that could be data, and firstPlain is the first of them.
	plain      int
	firstPlain *doubt
	// writtenOn has the line that redirects its output to each file.
	writtenOn map[string]int
}

func (g *guess) verdict() *doubt {
	switch {
	case g.link != nil && g.commands > 1:
		return g.link
	case g.fault != nil:
		return g.fault
	case g.commands > 1 && 2*g.plain >= min(g.commands, sampledCommands):
		return g.firstPlain
	}
	return nil
}

// add stops the reading at the first line that is no command.
func (g *guess) add(command string, line int) error {
	g.commands++
	if len(command) > mostParsedBytes {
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
	if g.link == nil && servesLaterLines(parsed.Stmts[len(parsed.Stmts)-1]) {
		g.link = &doubt{line, fmt.Sprintf("%s does nothing as a job of its own", batch.Quote(command)), likeShellScript}
	}
	if g.commands > sampledCommands {
		return nil
	}
	g.compareFiles(parsed, line)
	if call != nil && couldBeData(parsed, call) {
		g.plain++
		if g.firstPlain == nil {
			reason := fmt.Sprintf("%s names no program on this machine", batch.Quote(command))
			g.firstPlain = &doubt{line, reason, likeSheet}
		}
	}
	return nil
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

// compareFiles notes a line that uses a file which an earlier line wrote.
func (g *guess) compareFiles(parsed *syntax.File, line int) {
	var words []string
	syntax.Walk(parsed, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Redirect:
			writes := node.Op == syntax.RdrOut || node.Op == syntax.AppOut || node.Op == syntax.RdrAll
			if file := node.Word.Lit(); writes && file != "" && !strings.HasPrefix(file, "/dev/") {
				g.writtenOn[file] = line
			}
		case *syntax.Word:
			words = append(words, node.Lit())
		}
		return true
	})
	for _, word := range words {
		if writer := g.writtenOn[word]; g.link == nil && writer != 0 && writer != line {
			reason := fmt.Sprintf("this line uses %s, which line %d writes", batch.Quote(word), writer)
			g.link = &doubt{line, reason, likeShellScript}
		}
	}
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
		return isKnownProgram(program.Lit()) // otherwise a row of tab-separated values
	}
	return len(call.Args) == 1 || !spacedAssignment.MatchString(call.Args[1].Lit()) || isKnownProgram(program.Lit())
}

// shellSetters are the commands whose effect ends with the shell that runs them.
var shellSetters = []string{
	"cd", "pushd", "popd", "set", "unset", "shopt", "source", ".", "alias", "umask", "ulimit", "trap", "shift", "read",
	"wait", "module", "ml", "conda activate", "mamba activate", "micromamba activate", "spack load",
}

// servesLaterLines reports whether a line's last statement has no lasting effect of its own.
func servesLaterLines(statement *syntax.Stmt) bool {
	if statement.Background {
		return true
	}
	switch command := statement.Cmd.(type) {
	case nil, *syntax.DeclClause, *syntax.FuncDecl, *syntax.LetClause:
		return true
	case *syntax.BinaryCmd:
		if command.Op == syntax.OrStmt { // as in `cd x || exit`
			return servesLaterLines(command.X)
		}
		return command.Op == syntax.AndStmt && servesLaterLines(command.Y)
	case *syntax.CallExpr:
		if len(command.Args) == 0 {
			return true
		}
		program := command.Args[0].Lit()
		if len(command.Args) == 1 {
			return program == "exec" || slices.Contains(shellSetters, program)
		}
		return slices.Contains(shellSetters, program) || slices.Contains(shellSetters, program+" "+command.Args[1].Lit())
	}
	return false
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
	builtins = []string{"[", ":", "echo", "printf", "test", "true", "false", "exit", "exec", "eval", "command", "kill", "pwd", "type"}
	// programPath matches a path that is a program's wherever the job runs.
	programPath = regexp.MustCompile(`/s?bin/|\.(sh|py|pl|R)$`)
)

func isKnownProgram(name string) bool {
	if slices.Contains(builtins, name) || slices.Contains(shellSetters, name) || programPath.MatchString(name) {
		return true
	}
	_, err := exec.LookPath(name)
	return err == nil
}
