package cli

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// isControl reports whether a terminal would obey the character instead of showing it.
func isControl(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// clean makes anyone's text safe to print on one line, by spelling out its control characters.
func clean(text string) string { return escape(text, "") }

// escape is like clean, but leaves the characters in keep as they are.
func escape(text, keep string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		isInvalid := r == utf8.RuneError && size == 1
		if isInvalid || isControl(r) && !strings.ContainsRune(keep, r) {
			quoted := strconv.QuoteToASCII(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// print writes value under --json, and otherwise calls forPeople.
func (s *session) print(value any, forPeople func()) error {
	if s.json {
		return s.printJSON(value)
	}
	forPeople()
	return nil
}

// result is print for what a call returned. If that failed, it prints nothing and returns the error.
func (s *session) result(value any, err error, forPeople func()) error {
	if err != nil {
		return err
	}
	return s.print(value, forPeople)
}

// printJSON writes one line. It also escapes the control characters that JSON allows as they are.
func (s *session) printJSON(value any) error {
	text, err := marshalJSON(value)
	if err != nil {
		return err
	}
	line := make([]byte, 0, len(text)+1)
	for _, r := range string(text) {
		if isControl(r) {
			line = fmt.Appendf(line, `\u%04x`, r) // No control character needs more than four digits.
		} else {
			line = utf8.AppendRune(line, r)
		}
	}
	_, err = s.out.Write(append(line, '\n'))
	return err
}

// printf writes a line of the result. Text that comes from users must have been through clean.
func (s *session) printf(format string, args ...any) { fmt.Fprintf(s.out, format+"\n", args...) }

// notef writes a line that is no part of the result, over a progress bar if there is one.
func (s *session) notef(format string, args ...any) {
	if isTerminal(s.log) {
		format = clearLine + format
	}
	fmt.Fprintf(s.log, format+"\n", args...)
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}
