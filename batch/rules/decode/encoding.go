package decode

import (
	"bytes"
	"errors"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewTextDecoder turns the bytes of a file or a request into UTF-8. They are UTF-8 unless a byte-order
// mark says UTF-16. It stops where the text is invalid, with an error that [NotText] explains.
func NewTextDecoder() transform.Transformer {
	return transform.Chain(strict{unicode.BOMOverride(transform.Nop)}, utf8Check{encoding.UTF8Validator})
}

// utf8Check passes valid text without the library's check, which goes byte by byte and would take a tenth of
// the time that decoding a request does.
type utf8Check struct{ transform.Transformer }

func (v utf8Check) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	if len(src) <= len(dst) && utf8.Valid(src) {
		return copy(dst, src), len(src), nil
	}
	return v.Transformer.Transform(dst, src, atEOF)
}

var (
	errZeroByte     = errors.New("this is not text, or is UTF-16 without a byte-order mark; save it as UTF-8")
	errInvalidUTF16 = errors.New(
		"this starts as UTF-16 but is not valid as such; save it as UTF-8, and with curl use --data-binary")
)

// NotText words an error of a text decoder for the user. It returns "" for any other error.
func NotText(err error) string {
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8):
		return "invalid UTF-8; save the file as UTF-8"
	case errors.Is(err, errZeroByte), errors.Is(err, errInvalidUTF16):
		return err.Error()
	}
	return ""
}

// strict refuses what a decoder lets through: a zero byte, and the replacement character that it
// writes for a broken one.
type strict struct{ transform.Transformer }

func (s strict) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	written, read, err = s.Transformer.Transform(dst, src, atEOF)
	text := dst[:written]
	if at := bytes.IndexByte(text, 0); at >= 0 {
		return at, read, errZeroByte
	}
	// UTF-8 is copied unchanged, so a replacement character in it is the user's own.
	if at := bytes.Index(text, []byte("\uFFFD")); at >= 0 && !bytes.HasSuffix(src[:read], text) {
		return at, read, errInvalidUTF16
	}
	return written, read, err
}

// Text decodes bytes that are held in memory. Its error has the line and the column.
func Text(saved []byte) ([]byte, error) {
	text, _, err := transform.Bytes(NewTextDecoder(), saved)
	if err != nil {
		return nil, malformedAt(text, len(text), NotText(err))
	}
	if bytes.Equal(text, saved) {
		return saved, nil // This way a large request is not held twice.
	}
	return text, nil
}
