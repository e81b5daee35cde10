// Package script decides how a job's command is started, so that every executor does it alike. A
// string command is a script: it runs under a shell that stops at the first failure, or under the
// interpreter that its first line names.
package script

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"example.com/sheaf/batch"
)

// PlainShell is the one shell that a system is expected to have.
const PlainShell = "/bin/sh"

// maxInlineBytes is the longest script that is passed as an argument. Linux takes no more than
// 128 KiB in one argument, and the smallest systems allow little more for all of them together.
const maxInlineBytes = 64 << 10

// chooseShell is sh code that leaves the strictest shell of a system, with its options, in
// $sheaf_shell. Bash has inherit_errexit from 4.4, and macOS still comes with 3.2.
const chooseShell = `for sheaf_shell in /bin/bash /usr/bin/bash /usr/local/bin/bash "$(command -v bash)" ''; do
	[ -x "$sheaf_shell" ] && break
done
if [ -z "$sheaf_shell" ]; then
	sheaf_shell='` + PlainShell + ` -eu'
	(set -o pipefail) 2>/dev/null && sheaf_shell="$sheaf_shell -o pipefail"
elif BASH_ENV= "$sheaf_shell" -O inherit_errexit -c : 2>/dev/null; then
	sheaf_shell="$sheaf_shell -O inherit_errexit -euo pipefail"
else
	sheaf_shell="$sheaf_shell -euo pipefail"
fi
`

// A script with a pipe is not started under a shell without pipefail. It is given up with this
// exit code and message, by which Explain knows it.
const (
	exitNoPipefail    = 125
	noPipefailMessage = "the script has a pipe, but there is no bash here and sh lacks pipefail, " +
		"so a failure before the pipe would go unnoticed. " +
		"Install bash, use an image that has it, or start the script with #!/bin/sh to accept that"
)

// Shell is the program and the options under which a system runs scripts. It is nil for a system
// that has not been asked, such as an image, where the choice is made as each script starts.
type Shell []string

// ShellQuery is a command that prints the Shell of the system on which it runs, for ParseShell.
func ShellQuery() []string {
	return []string{PlainShell, "-c", chooseShell + `echo "$sheaf_shell"`}
}

// ParseShell reads what ShellQuery printed.
func ParseShell(output string) Shell {
	return strings.Fields(output)
}

// Launch is how to start a command.
type Launch struct {
	Argv []string
	// File is the text that the executor must put where Prepare was told, or "" if none is needed.
	// The file is only read, so it need not be executable.
	File string
}

// Prepare returns how to start a job's command. If a file is needed, the job finds it at path.
func Prepare(command batch.Command, shell Shell, path string) Launch {
	if len(command.Argv) > 0 {
		return Launch{Argv: command.Argv}
	}
	text := asTyped(command.Shell)
	if line, ok := interpreterLine(text); ok {
		return Launch{Argv: append(interpreter(line), path), File: text}
	}
	argv := shell.prefix(text)
	text = stoppingOnArithmeticErrors(text)
	if len(text) > maxInlineBytes {
		return Launch{Argv: append(argv, path), File: text}
	}
	// With -c a shell replaces itself by the last command, which then gets the job's signals.
	return Launch{Argv: append(argv, "-c", text)}
}

// asTyped removes what an editor on Windows adds to a script. A shell would take each carriage
// return for part of a word, and write to "out.txt\r". One that is on only some lines is meant.
func asTyped(text string) string {
	text = strings.TrimPrefix(text, "\uFEFF")
	if strings.Count(text, "\r\n") == strings.Count(text, "\n") {
		return strings.ReplaceAll(text, "\r\n", "\n")
	}
	return text
}

// arithmetic matches the start of $((...)), $[...] and ${name:offset}.
var arithmetic = regexp.MustCompile(`\$\(\(|\$\[|\$\{[^}\n]*:[^-=?+]`)

// stoppingOnArithmeticErrors makes a script one compound command, which starts on its first line.
// After an error such as $((1/0)), bash gives up the current command but goes on with the next, even
// under -e. Other scripts stay as they are, since bash never replaces itself within a compound command.
func stoppingOnArithmeticErrors(text string) string {
	// A compound command is parsed whole, before an alias that it defines could take effect.
	usesAliases := strings.Contains(text, "expand_aliases")
	isOneLine := !strings.Contains(strings.TrimSpace(text), "\n")
	if isOneLine || usesAliases || !arithmetic.MatchString(text) {
		return text
	}
	start := "{ :; "
	if strings.Contains(text, "extglob") {
		// This changes the syntax too, and takes effect only from the next line on.
		start = "shopt -s extglob\n" + start
	}
	return start + text + "\n\n}"
}

// ProbeArgv returns how to start the command of a service's probe. Only its last exit code counts,
// so that `status | grep -q ready` means what it usually does.
func ProbeArgv(command batch.Command) []string {
	if len(command.Argv) > 0 {
		return command.Argv
	}
	return []string{PlainShell, "-c", command.Shell}
}

// prefix is the arguments that come before a script, or before the name of its file.
func (s Shell) prefix(text string) []string {
	if slices.Contains(s, "pipefail") {
		return slices.Clone(s)
	}
	launcher := chooseShell
	if hasPipe(text) {
		const refuse = "case $sheaf_shell in *pipefail) ;; *) echo 'sheaf: %s' >&2; exit %d; esac\n"
		launcher += fmt.Sprintf(refuse, noPipefailMessage, exitNoPipefail)
	}
	return []string{PlainShell, "-c", launcher + `exec $sheaf_shell "$@"`, "sh"}
}

// interpreterLine returns what follows #! on a script's first line. Empty lines may come before
// that, as they do in a Python string in triple quotes.
func interpreterLine(text string) (string, bool) {
	first, _, _ := strings.Cut(strings.TrimLeft(text, "\uFEFF \t\r\n"), "\n")
	return strings.CutPrefix(first, "#!")
}

// interpreter returns the program and the arguments on a script's first line. They are split into
// words, as macOS does: Linux passes them as one, which no `#!/bin/bash -euo pipefail` can mean.
func interpreter(line string) []string {
	words := strings.Fields(line)
	switch {
	case len(words) == 0:
		return []string{PlainShell} // as a shell would run such a file
	case len(words) > 1 && strings.HasSuffix(words[0], "/env") && strings.HasPrefix(words[1], "-S"):
		// `env -S` splits the rest itself, and knows about quotes.
		_, rest, _ := strings.Cut(line, words[0])
		return []string{words[0], strings.TrimSpace(rest)}
	default:
		return words
	}
}

// maxParsedBytes bounds the server's stack, on which the parser recurses for each opening bracket.
const maxParsedBytes = 16 << 10

// hasPipe reports whether a script has a pipeline. One that cannot be parsed is taken to have one
// if it has the character at all.
func hasPipe(text string) bool {
	if !strings.Contains(strings.ReplaceAll(text, "||", ""), "|") {
		return false
	}
	if len(text) > maxParsedBytes {
		return true
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return true
	}
	found := false
	syntax.Walk(file, func(node syntax.Node) bool {
		if command, ok := node.(*syntax.BinaryCmd); ok && (command.Op == syntax.Pipe || command.Op == syntax.PipeAll) {
			found = true
		}
		return !found
	})
	return found
}
