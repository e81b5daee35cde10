package jobfile

import (
	"bytes"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// plainText gives valid UTF-8 whose lines end in "\n", whichever editor saved the file.
func plainText(r io.Reader) io.Reader {
	decoded := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	return transform.NewReader(decoded, &lineCleaner{line: 1})
}

// scriptText is plainText for a script, which may hold a carriage return that ends no line, as in the
// argument of `tr -d`.
func scriptText(r io.Reader) io.Reader {
	decoded := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	return transform.NewReader(decoded, &lineCleaner{line: 1, keepsLoneCR: true})
}

const (
	byteOrderMark = '\uFEFF'
	dosEndOfFile  = '\x1A'
	escape        = '\x1B'
)

// lineCleaner refuses what is not text, where a decoder would quietly replace characters.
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
		case r == 0:
			return written, read, errorAt(c.line, "this is not text, or is UTF-16 without a byte-order mark; save it as UTF-8")
		case r == utf8.RuneError && size == 1:
			return written, read, errorAt(c.line, "the byte 0x%02X is not UTF-8; save the file as UTF-8", src[read])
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
