package jobfile

import (
	"bytes"
	"io"
	"unicode/utf8"

	"golang.org/x/text/transform"

	"example.com/sheaf/batch/rules/decode"
)

// cleanLines gives a file's text with lines that end in "\n", whichever editor saved it.
func cleanLines(r io.Reader) io.Reader { return newLineReader(r, &lineCleaner{line: 1}) }

// scriptLines is cleanLines for a script, which may hold a carriage return that ends no line, as in the
// argument of `tr -d`.
func scriptLines(r io.Reader) io.Reader {
	return newLineReader(r, &lineCleaner{line: 1, keepsLoneCR: true})
}

// lineReader adds the line number to an error about text that cannot be decoded.
type lineReader struct {
	text    io.Reader
	cleaner *lineCleaner
}

func newLineReader(r io.Reader, cleaner *lineCleaner) lineReader {
	decoded := transform.NewReader(r, decode.NewTextDecoder())
	return lineReader{transform.NewReader(decoded, cleaner), cleaner}
}

func (r lineReader) Read(p []byte) (int, error) {
	n, err := r.text.Read(p)
	if cause := decode.NotText(err); cause != "" {
		return n, errorAt(r.cleaner.line, "%s", cause)
	}
	return n, err
}

const (
	byteOrderMark = '\uFEFF'
	dosEndOfFile  = '\x1A'
	escape        = '\x1B'
)

// lineCleaner makes line ends alike, and refuses text that was pasted with a terminal's or a chat's markup.
type lineCleaner struct {
	transform.NopResetter
	line int
	// midLine is false at the start of a line.
	midLine  bool
	previous rune
	// keepsLoneCR takes effect once sawLF shows that the file's lines do not end in CR alone.
	keepsLoneCR, sawLF bool
}

func (c *lineCleaner) Transform(dst, src []byte, atEOF bool) (written, read int, _ error) {
	for read < len(src) {
		r, size := utf8.DecodeRune(src[read:])
		isLastByte := read+1 == len(src)
		// The meaning of these two characters depends on what follows them.
		needsNext := (r == dosEndOfFile || r == '\r') && isLastByte
		switch {
		case written+size > len(dst):
			return written, read, transform.ErrShortDst
		case !atEOF && (needsNext || !utf8.FullRune(src[read:])):
			return written, read, transform.ErrShortSrc
		case !c.midLine && r == escape:
			return written, read, errorAt(c.line,
				"this line starts with a terminal's colour code; save the text without colours")
		case !c.midLine && c.line == 1 && r == '`' && bytes.HasPrefix(src[read:], []byte("```")):
			return written, read, errorAt(c.line, "this is Markdown; remove the lines of ``` around the text")
		case r == '\n' && c.previous == '\r':
			// The CR before it has ended the line already.
		case r == dosEndOfFile && isLastByte:
			// Old DOS programs end a file with this mark.
		case r == byteOrderMark && !c.midLine:
			// Joining files leaves a byte-order mark at the start of a line.
		case r == '\r' && c.keepsLoneCR && c.sawLF && !bytes.HasPrefix(src[read:], []byte("\r\n")):
			dst[written] = '\r'
			written++
			c.midLine = true
		case r == '\n', r == '\r':
			dst[written] = '\n'
			written++
			c.line++
			c.midLine = false
		default:
			written += utf8.EncodeRune(dst[written:], r)
			c.midLine = true
		}
		read += size
		c.previous = r
		c.sawLF = c.sawLF || r == '\n'
	}
	return written, read, nil
}
