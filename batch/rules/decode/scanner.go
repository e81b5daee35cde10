package decode

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// Scanner walks JSON one token or value at a time. This package, Hail's routes and jobs files all read through
// it, and each words its own messages.
//
// The first error sticks: after it every method does nothing and Peek returns 0, so a caller need only check
// Err at the end. Reading past the last value is the error io.EOF.
type Scanner struct {
	decoder jsontext.Decoder
	err     error
	// text is all the input, and source is the decoder's view of it. Both are empty for a stream.
	text   []byte
	source bytes.Buffer
	// sawSpace is set by every token that white space precedes, or may lie within.
	sawSpace bool
}

// Reset starts on a text that is in memory. What is read from it shares its memory, so it must not be changed.
func (s *Scanner) Reset(text []byte) {
	s.text = text
	s.err = nil
	// The library parses a bytes.Buffer in place, without a copy.
	s.source = *bytes.NewBuffer(text)
	s.decoder.Reset(&s.source)
}

// ResetStream starts on a stream, and holds only one value of it at a time. What is read from it, strings
// included, is valid only until the next call.
func (s *Scanner) ResetStream(stream io.Reader) {
	s.text = nil
	s.err = nil
	s.decoder.Reset(stream)
}

// Err returns the error that stopped the scanner, or nil.
func (s *Scanner) Err() error { return s.err }

var errStopped = errors.New("the reading was stopped")

// Stop ends the reading as an error would, so that the caller's loops end.
func (s *Scanner) Stop() {
	if s.err == nil {
		s.err = errStopped
	}
}

// kindOfFirstByte gives the kind of the token that starts with a byte, or 0 if none does.
var kindOfFirstByte = func() (kinds [256]jsontext.Kind) {
	for _, c := range []byte(`ntf"{}[]`) {
		kinds[c] = jsontext.Kind(c)
	}
	for _, c := range []byte("-0123456789") {
		kinds[c] = '0'
	}
	return kinds
}()

// Peek returns the kind of the next token, or 0 if there is none.
func (s *Scanner) Peek() jsontext.Kind {
	if s.err != nil {
		return 0
	}
	// In compact text the token's first byte is enough. PeekKind would also check the syntax up to there, which
	// reading the token does anyway.
	if s.text != nil {
		rest := s.Rest()
		if len(rest) > 0 && (rest[0] == ',' || rest[0] == ':') {
			rest = rest[1:]
		}
		if len(rest) > 0 && kindOfFirstByte[rest[0]] != 0 {
			return kindOfFirstByte[rest[0]]
		}
	}
	s.sawSpace = true
	kind := s.decoder.PeekKind()
	if kind == 0 {
		s.ReadToken() // This records why there is no token.
	}
	return kind
}

// ReadToken consumes one token, such as the bracket that opens a list.
func (s *Scanner) ReadToken() (token jsontext.Token) {
	if s.err == nil {
		token, s.err = s.decoder.ReadToken()
	}
	return token
}

// ReadValue consumes a whole value, or a member's name, and returns its JSON.
func (s *Scanner) ReadValue() (value []byte) {
	if s.err != nil {
		return nil
	}
	value, s.err = s.decoder.ReadValue()
	if len(value) > 0 && (value[0] == '{' || value[0] == '[') {
		s.sawSpace = true
	}
	return value
}

// ReadString consumes what must be a string or a member's name, and returns its content.
func (s *Scanner) ReadString() string { return Unquote(s.ReadValue()) }

// More reports whether the open list or object has another entry, and closes it if not.
func (s *Scanner) More() bool {
	switch s.Peek() {
	case ']', '}':
		s.ReadToken()
		return false
	case 0:
		return false
	}
	return true
}

// Offset is the number of bytes that have been consumed.
func (s *Scanner) Offset() int64 { return s.decoder.InputOffset() }

// NextOffset is where the token that Peek saw starts.
func (s *Scanner) NextOffset() int64 {
	rest := s.decoder.UnreadBuffer()
	if s.text != nil {
		rest = s.Rest()
	}
	gap := 0
	for gap < len(rest) && (rest[gap] <= ' ' || rest[gap] == ',' || rest[gap] == ':') {
		gap++
	}
	return s.Offset() + int64(gap)
}

// Rest is the part of a text in memory that has not been consumed.
func (s *Scanner) Rest() []byte { return s.text[s.Offset():] }

// Since is the part of a text in memory that has been consumed since an offset.
func (s *Scanner) Since(offset int64) []byte { return s.text[offset:s.Offset()] }

// Depth is the number of lists and objects that are open.
func (s *Scanner) Depth() int { return s.decoder.StackDepth() }

// Pointer is the JSON Pointer of what was consumed last, relative to the value around it at some depth.
func (s *Scanner) Pointer(depth int) string {
	tokens := strings.Split(string(s.decoder.StackPointer()), "/")
	tokens[depth] = ""
	return strings.Join(tokens[depth:], "/")
}

// Unquote returns the content of a JSON string that ReadValue gave, or "" if it gave nothing. If there is no
// escape, the result shares the memory of quoted, since copying strings would be a fifth of decoding.
func Unquote(quoted []byte) string {
	if len(quoted) == 0 {
		return ""
	}
	content := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(content, '\\') >= 0 {
		content = unescape(quoted)
	}
	return unsafe.String(unsafe.SliceData(content), len(content))
}

// shortEscapes maps the character after a backslash to the one that it stands for.
var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// unescape takes a string that the decoder has checked. Scripts are long and have few escapes, so it copies
// what lies between those whole, where the library would check every byte again.
func unescape(quoted []byte) []byte {
	content := make([]byte, 0, len(quoted))
	rest := quoted[1 : len(quoted)-1]
	for {
		at := bytes.IndexByte(rest, '\\')
		if at < 0 {
			return append(content, rest...)
		}
		meant := shortEscapes[rest[at+1]]
		if meant == 0 {
			content, _ = jsontext.AppendUnquote(content[:0], quoted) // A checked string cannot fail.
			return content
		}
		content = append(content, rest[:at]...)
		content = append(content, meant)
		rest = rest[at+2:]
	}
}
