// Package text turns the bytes of a file or a request into UTF-8. A byte-order mark selects
// UTF-16, which Windows tools write, and all else must be UTF-8 already.
package text

import (
	"bytes"
	"errors"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data as UTF-8 without a byte-order mark. It refuses what is not valid text.
func Decode(data []byte) ([]byte, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	switch {
	case err != nil || !utf8.Valid(decoded):
		return nil, errors.New("the file is not UTF-8 text: save it as UTF-8")
	case !utf8.Valid(data) && bytes.ContainsRune(decoded, utf8.RuneError):
		// The UTF-16 decoder reports no error, and writes U+FFFD for what it cannot read.
		return nil, errors.New("the file has a broken character, such as half of a UTF-16 surrogate pair: mend it, and save the file as UTF-8")
	}
	return decoded, nil
}
