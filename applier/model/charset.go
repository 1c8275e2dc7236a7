package model

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// codec converts one character at a time.
type codec interface {
	// next returns the first character of text and its size, which is 0 if it has no mapping.
	next(text string) (r rune, size int)
	// put appends a character, and tells whether the set has it.
	put(text []byte, r rune) ([]byte, bool)
}

// IsASCII tells a text without a byte over 127.
func IsASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// keepsASCII tells the sets in which every ASCII character is its own byte.
func keepsASCII(charset string) bool {
	switch charset {
	case "ucs2", "utf16", "utf16le", "utf32", "swe7":
		return false
	}
	return true
}

func codecOf(charset string) codec {
	switch charset {
	case "ucs2":
		return wide{size: 2}
	case "utf16":
		return wide{size: 2, pairs: true}
	case "utf16le":
		return wide{size: 2, pairs: true, littleEndian: true}
	case "utf32":
		return wide{size: 4}
	}
	if load := codeTables[charset]; load != nil {
		return load()
	}
	return codeTables["ascii"]()
}

func isUTF8(charset string) bool {
	return charset == "utf8mb4" || charset == "utf8mb3" || charset == "utf8" || charset == ""
}

// Decode returns text of a MySQL character set in UTF-8. It never puts in a replacement character.
func Decode(charset, text string) (string, error) {
	if isUTF8(charset) {
		if !utf8.ValidString(text) {
			return "", errors.New("it is not valid UTF-8")
		}
		return text, nil
	}
	if keepsASCII(charset) && IsASCII(text) {
		return text, nil
	}
	from := codecOf(charset)
	var decoded strings.Builder
	decoded.Grow(len(text))
	for offset := 0; offset < len(text); {
		r, size := from.next(text[offset:])
		if size == 0 {
			return "", fmt.Errorf("byte %d (0x%02X) starts no %s character that Unicode has", offset+1, text[offset], charset)
		}
		decoded.WriteRune(r)
		offset += size
	}
	return decoded.String(), nil
}

// Encode returns UTF-8 text in a MySQL character set. It never puts in a replacement character.
func Encode(charset, text string) (string, error) {
	if keepsASCII(charset) && IsASCII(text) {
		return text, nil
	}
	if !utf8.ValidString(text) {
		return "", errors.New("it is not valid UTF-8")
	}
	lacks := func(r rune) error { return fmt.Errorf("%s has no character %#U: use utf8mb4", charset, r) }
	if charset == "utf8mb3" || charset == "utf8" {
		for _, r := range text {
			if r > 0xFFFF {
				return "", lacks(r)
			}
		}
	}
	if isUTF8(charset) {
		return text, nil
	}
	to := codecOf(charset)
	encoded := make([]byte, 0, len(text))
	for _, r := range text {
		var has bool
		if encoded, has = to.put(encoded, r); !has {
			return "", lacks(r)
		}
	}
	return string(encoded), nil
}

// decode returns text of the column's character set in UTF-8.
func (c *Column) decode(text string) (string, error) {
	decoded, err := Decode(c.Charset, text)
	if err != nil {
		return "", fmt.Errorf("column %s holds %s text that has no form in UTF-8: %w", c.Name, c.Charset, err)
	}
	return decoded, nil
}

// wide is Unicode in units of several bytes.
type wide struct {
	size                int
	pairs, littleEndian bool
}

// unit is -1 for text that is cut short.
func (w wide) unit(text string) rune {
	switch {
	case len(text) < w.size:
		return -1
	case w.size == 4:
		return rune(binary.BigEndian.Uint32([]byte(text[:4])))
	case w.littleEndian:
		return rune(text[1])<<8 | rune(text[0])
	}
	return rune(text[0])<<8 | rune(text[1])
}

func (w wide) next(text string) (rune, int) {
	r := w.unit(text)
	if utf8.ValidRune(r) {
		return r, w.size
	}
	if w.pairs && utf16.IsSurrogate(r) {
		if r = utf16.DecodeRune(r, w.unit(text[2:])); r != utf8.RuneError {
			return r, 4
		}
	}
	return 0, 0
}

func (w wide) put(text []byte, r rune) ([]byte, bool) {
	if w.size == 4 {
		return binary.BigEndian.AppendUint32(text, uint32(r)), true
	}
	for _, unit := range utf16.AppendRune(make([]uint16, 0, 2), r) {
		if w.littleEndian {
			text = binary.LittleEndian.AppendUint16(text, unit)
		} else {
			text = binary.BigEndian.AppendUint16(text, unit)
		}
	}
	return text, w.pairs || r <= 0xFFFF
}
