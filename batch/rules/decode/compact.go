package decode

import "bytes"

// AppendCompact appends valid JSON without the white space between its tokens. jsontext can do
// that too, but only by parsing the text a second time.
func AppendCompact(dst, valid []byte) []byte {
	kept := 0
	for i := 0; i < len(valid); i++ {
		switch {
		case valid[i] <= ' ':
			dst = append(dst, valid[kept:i]...)
			kept = i + 1
		case valid[i] == '"':
			i = closingQuote(valid, i)
		}
	}
	return append(dst, valid[kept:]...)
}

// closingQuote returns the index of the quote that ends the string which starts at i.
func closingQuote(valid []byte, i int) int {
	for {
		i += 1 + bytes.IndexByte(valid[i+1:], '"')
		backslashes := 0
		for valid[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i
		}
	}
}
