package files

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"binraft/applier/model"
)

const hexPrefix = `\x`

// escapedByte matches a byte as DuckDB writes it, unless it is printable ASCII other than a quote or a backslash.
var escapedByte = regexp.MustCompile(`\\x[0-9A-F]{2}`)

var errEscaped = errors.New("it has escapes")

// readBytes returns the bytes that a text file spells: as the option binary says, or else in the format's usual way.
func (o *options) readBytes(c *model.Column, text string, usual func(string) (string, error)) (string, error) {
	read := usual
	switch o.binary {
	case "text":
		return text, nil
	case "escaped":
		read = readEscaped
	}
	raw, err := read(text)
	switch {
	case err == nil:
		return raw, nil
	case o.binary == "" && escapedByte.MatchString(text):
		// The file's other values may pass for hexadecimal or base64, so none of them can be trusted.
		return "", fileError{fmt.Errorf("column %s has %.60q, which is how DuckDB writes bytes: say ?binary=escaped in the URL, "+
			"empty the table on the target, and start over with `binraft job reset`", c.Name, text)}
	}
	return "", fmt.Errorf("column %s %w", c.Name, err)
}

// readHex takes text without the prefix as its own bytes.
func readHex(text string) (string, error) {
	digits, prefixed := strings.CutPrefix(text, hexPrefix)
	if !prefixed && escapedByte.MatchString(text) {
		return "", errEscaped
	} else if !prefixed {
		return text, nil
	}
	raw, err := hex.DecodeString(digits)
	if err != nil {
		return "", errors.New(`wants pairs of hexadecimal digits after \x`)
	}
	return string(raw), nil
}

func readBase64(text string) (string, error) {
	raw, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return "", fmt.Errorf("wants its bytes in base64, unless the URL has the option binary: %w", err)
	}
	return string(raw), nil
}

func readEscaped(text string) (string, error) {
	var raw []byte
	for {
		at := strings.IndexByte(text, '\\')
		if at < 0 {
			return string(raw) + text, nil
		}
		escape := text[at:min(len(text), at+len(`\x00`))]
		digits, prefixed := strings.CutPrefix(escape, hexPrefix)
		b, err := hex.DecodeString(digits)
		if !prefixed || err != nil || len(b) != 1 {
			return "", errors.New(`wants x and two hexadecimal digits after each backslash, with ?binary=escaped`)
		}
		raw, text = append(append(raw, text[:at]...), b[0]), text[at+len(escape):]
	}
}

// spellsBytes recognizes text that a CSV's column of bytes would decode, or take for DuckDB's.
func spellsBytes(text string) bool {
	return strings.HasPrefix(text, hexPrefix) || escapedByte.MatchString(text)
}
