package jobfile

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/sheaf/batch/rules/directive"
)

func isBlankOrComment(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#'
}

// escapesNext reports whether text ends in a backslash that is not itself escaped.
func escapesNext(text string) bool {
	return (len(text)-len(strings.TrimRight(text, `\`)))%2 == 1
}

// walkCommands makes a job of each command. shared is the JSON object of the fields that they all get.
func walkCommands(text io.Reader, shared []byte, take func(Value) error) error {
	return eachCommand(text, func(command string, line int) error {
		job := appendName(bytes.Clone(shared[:len(shared)-1]), "command")
		job = appendText(job, command)
		return take(Value{JSON: append(job, '}'), locate: onLine(line)})
	})
}

// eachCommand calls take for each line that is neither blank nor a comment. As in a shell, a final
// backslash continues the command on the next line.
func eachCommand(text io.Reader, take func(command string, line int) error) error {
	lines := bufio.NewReader(text)
	var command strings.Builder
	var firstLine int
	atEnd := false
	for number := 1; !atEnd; number++ {
		line, err := lines.ReadString('\n')
		atEnd = errors.Is(err, io.EOF)
		if err != nil && !atEnd {
			return err
		}
		continues := command.Len() > 0
		switch {
		case continues && atEnd && line == "":
			return errDanglingBackslash(number - 1)
		case !continues && isBlankOrComment(line):
			if err := refuseDirective(line, number); err != nil {
				return err
			}
			continue
		case !continues:
			firstLine = number
			line = strings.TrimLeft(line, " \t")
		}
		command.WriteString(strings.TrimRight(line, " \t\n"))
		if escapesNext(command.String()) && !isBlankOrComment(line) {
			if atEnd {
				return errDanglingBackslash(number)
			}
			command.WriteByte('\n')
			continue
		}
		if err := take(command.String(), firstLine); err != nil {
			return err
		}
		command.Reset()
	}
	return nil
}

// refuseDirective returns an error for a comment such as #SBATCH, whose author expects it to have an effect.
func refuseDirective(comment string, line int) error {
	found, isDirective := directive.Parse(comment)
	if !isDirective {
		return nil
	}
	return errorAt(line, `%s has no effect in a list of commands; %s. If this is a script, start it with "#!/bin/bash"`,
		found, found.Advice())
}

func errDanglingBackslash(line int) error {
	return errorAt(line, "the backslash continues the command, but the file ends here")
}

// appendText appends a JSON string. The only error would be for bad UTF-8, which cleanLines refuses.
func appendText(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}
