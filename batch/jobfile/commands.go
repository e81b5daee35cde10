package jobfile

import (
	"bufio"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

func isBlankOrComment(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#'
}

// escapesNext reports whether text ends in a backslash that is not itself escaped.
func escapesNext(text string) bool {
	return (len(text)-len(strings.TrimRight(text, `\`)))%2 == 1
}

// walkCommands makes a job of each line. As in a shell, a final backslash continues the command.
func walkCommands(text io.Reader, take func(Value) error) error {
	lines := bufio.NewReader(text)
	var command strings.Builder
	for number, first, last := 1, 0, false; !last; number++ {
		line, err := lines.ReadString('\n')
		if last = errors.Is(err, io.EOF); err != nil && !last {
			return err
		}
		if command.Len() == 0 {
			if isBlankOrComment(line) {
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
		job := appendText([]byte(`{"command":`), command.String())
		if err := take(Value{append(job, '}'), onLine(first)}); err != nil {
			return err
		}
		command.Reset()
	}
	return nil
}

func errDanglingBackslash(line int) error {
	return errorAt(line, "the backslash continues the command, but the file ends here")
}

// appendText appends a JSON string. The only error would be for bad UTF-8, which plainText refuses.
func appendText(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}
