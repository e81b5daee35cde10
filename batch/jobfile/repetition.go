package jobfile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"

	"example.com/sheaf/batch"
)

// sampledCommands is how many lines have their values remembered, which bounds the memory.
const sampledCommands = 200

// repetition finds out whether lines are one command, repeated with other values.
type repetition struct {
	// doubt is the first sign that they are not.
	doubt *doubt

	commands  int
	firstLine int
	// programs and words are the first line's.
	programs, words []string
	// places has where each value of the sampled lines was first seen.
	places map[string]valuePlace
}

type valuePlace struct{ line, word int }

func (r *repetition) refuse(line int, reason, like string) {
	if r.doubt == nil {
		r.doubt = &doubt{line, reason, like}
	}
}

func (r *repetition) add(command string, parsed *syntax.File, line int) {
	if r.doubt != nil {
		return
	}
	r.commands++
	programs, words := programsOf(command, parsed), strings.FieldsFunc(command, separatesWords)
	if r.commands == 1 {
		r.firstLine, r.programs, r.words, r.places = line, programs, words, map[string]valuePlace{}
		call := firstCall(parsed.Stmts[0])
		if call != nil && couldBeData(parsed, call) {
			r.refuse(line, fmt.Sprintf("%s names no program on this machine", batch.Quote(command)), likeSheet)
		}
	}
	if parsed.Stmts[len(parsed.Stmts)-1].Background {
		r.refuse(line, `a job of its own would not wait for a command that ends in "&"`, likeShellScript)
	}
	if !slices.Equal(programs, r.programs) || !slices.EqualFunc(words, r.words, canStandFor) {
		reason := fmt.Sprintf(
			"this is not the command of line %d with other files or numbers, so the two may belong together", r.firstLine)
		r.refuse(line, reason, likeShellScript)
	}
	if r.commands <= sampledCommands {
		r.comparePlaces(words, line)
	}
}

// comparePlaces notes a value that moves to another place, as one line's output does when it is the
// next one's input. Numbers are no files, and move about in any sweep.
func (r *repetition) comparePlaces(words []string, line int) {
	for i, word := range words {
		_, err := strconv.ParseFloat(word, 64)
		if err == nil || !isValue(word) {
			continue
		}
		first, seen := r.places[word]
		if !seen {
			r.places[word] = valuePlace{line, i}
		} else if first.word < len(words) && words[first.word] != word {
			r.refuse(line, fmt.Sprintf("this line may need %s from line %d", batch.Quote(word), first.line), likeShellScript)
		}
	}
}

// programsOf returns the name of each program that a line runs, as it is written.
func programsOf(command string, parsed *syntax.File) []string {
	var programs []string
	syntax.Walk(parsed, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			programs = append(programs, command[call.Args[0].Pos().Offset():call.Args[0].End().Offset()])
		}
		return true
	})
	return programs
}

// separatesWords also splits quoted text and --option=value, since a file may be named in either.
func separatesWords(c rune) bool {
	return unicode.IsSpace(c) || strings.ContainsRune(`=;|&<>()"'`, c)
}

func canStandFor(a, b string) bool {
	return a == b || isValue(a) && isValue(b)
}

// isValue reports whether a word looks like a file, a number or an id. Any other word may choose
// what the command does, as a subcommand, an option or a script does.
func isValue(word string) bool {
	return strings.ContainsAny(word, "0123456789./") && !option.MatchString(word) && !programPath.MatchString(word)
}
