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

// lineReader gives an error of the decoder the line at which the text stopped.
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
	line     int
	midLine  bool
	previous rune
	// keepsLoneCR takes effect once sawLF shows that the file's lines do not end in CR alone.
	keepsLoneCR, sawLF bool
}

func (c *lineCleaner) Transform(dst, src []byte, atEOF bool) (written, read int, _ error) {
	for read < len(src) {
		r, size := utf8.DecodeRune(src[read:])
		switch {
		case written+size > len(dst):
			return written, read, transform.ErrShortDst
		case !atEOF && (!utf8.FullRune(src[read:]) || (r == dosEndOfFile || r == '\r') && read+1 == len(src)):
			return written, read, transform.ErrShortSrc
		case !c.midLine && r == escape:
			return written, read, errorAt(c.line, "this line starts with a terminal's colour code; save the text without colours")
		case !c.midLine && c.line == 1 && r == '`' && bytes.HasPrefix(src[read:], []byte("```")):
			return written, read, errorAt(c.line, "this is Markdown; remove the lines of ``` around the text")
		case r == '\n' && c.previous == '\r', r == dosEndOfFile && read+1 == len(src):
		case r == byteOrderMark && !c.midLine: // where files were joined
		case r == '\r' && c.keepsLoneCR && c.sawLF && !bytes.HasPrefix(src[read:], []byte("\r\n")):
			dst[written] = '\r'
			written, c.midLine = written+1, true
		case r == '\n', r == '\r':
			dst[written] = '\n'
			written, c.line, c.midLine = written+1, c.line+1, false
		default:
			written, c.midLine = written+utf8.EncodeRune(dst[written:], r), true
		}
		read, c.previous, c.sawLF = read+size, r, c.sawLF || r == '\n'
	}
	return written, read, nil
}
