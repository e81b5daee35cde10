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
		return take(Value{append(job, '}'), onLine(line)})
	})
}

// eachCommand hands over each line that is neither blank nor a comment. As in a shell, a final
// backslash continues the command.
func eachCommand(text io.Reader, take func(command string, line int) error) error {
	lines := bufio.NewReader(text)
	var command strings.Builder
	for number, first, last := 1, 0, false; !last; number++ {
		line, err := lines.ReadString('\n')
		last = errors.Is(err, io.EOF)
		if err != nil && !last {
			return err
		}
		if command.Len() == 0 {
			if isBlankOrComment(line) {
				if d, isDirective := directive.Parse(line); isDirective {
					return errorAt(number, `%s has no effect in a list of commands; %s. If this is a script, start it with "#!/bin/bash"`,
						d, d.Advice())
				}
				continue
			}
			first, line = number, strings.TrimLeft(line, " \t")
		} else if last && line == "" {
			return errDanglingBackslash(number - 1)
		}
		command.WriteString(strings.TrimRight(line, " \t\n"))
		if escapesNext(command.String()) && !isBlankOrComment(line) {
			if last {
				return errDanglingBackslash(number)
			}
			command.WriteByte('\n')
			continue
		}
		if err := take(command.String(), first); err != nil {
			return err
		}
		command.Reset()
	}
	return nil
}

func errDanglingBackslash(line int) error {
	return errorAt(line, "the backslash continues the command, but the file ends here")
}

// appendText appends a JSON string. The only error would be for bad UTF-8, which cleanLines refuses.
func appendText(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}
