package model

import (
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding"
)

// codeTable is a character set of up to three bytes a character. A code is a character's bytes as a big-endian number.
type codeTable struct {
	// single has the characters of one byte, and none for any other byte.
	single [256]rune
	longer map[uint32]rune
	codes  map[rune]uint32
}

const none rune = -1

// span is the codes from first to last.
type span struct{ first, last uint32 }

// run gives consecutive codes the characters of a text, in which U+FFFD stands for none.
type run struct {
	first uint32
	text  string
}

// recipe says how one of MySQL's character sets differs from a standard one.
type recipe struct {
	// base is ASCII if nil.
	base encoding.Encoding
	// spans has the codes from 0x80 that MySQL takes from base.
	spans []span
	runs  []run
}

// tableOf builds the table when it is first needed.
func tableOf(r recipe) func() codec { return sync.OnceValue(r.build) }

func (r recipe) build() codec {
	t := &codeTable{longer: map[uint32]rune{}, codes: map[rune]uint32{}}
	for code := range t.single {
		if t.single[code] = none; code < utf8.RuneSelf {
			t.single[code] = rune(code)
		}
	}
	for _, s := range r.spans {
		decoder := r.base.NewDecoder()
		for code := s.first; code <= s.last; code++ {
			decoded, _ := decoder.Bytes(appendCode(nil, code))
			if character, size := utf8.DecodeRune(decoded); size == len(decoded) {
				t.set(code, character)
			}
		}
	}
	for _, run := range r.runs {
		for i, character := range []rune(run.text) {
			t.set(run.first+uint32(i), character)
		}
	}
	for code, character := range t.single {
		t.offer(uint32(code), character)
	}
	for code, character := range t.longer {
		t.offer(code, character)
	}
	return t
}

func (t *codeTable) set(code uint32, character rune) {
	if character == utf8.RuneError {
		character = none
	}
	if code <= 0xFF {
		t.single[code] = character
	} else if t.longer[code] = character; character == none {
		delete(t.longer, code)
	}
}

// offer makes a code the character's own, unless it has a lower one.
func (t *codeTable) offer(code uint32, character rune) {
	if other, taken := t.codes[character]; !taken || code < other {
		t.codes[character] = code
	}
}

func appendCode(text []byte, code uint32) []byte {
	if code > 0xFF {
		text = appendCode(text, code>>8)
	}
	return append(text, byte(code))
}

func (t *codeTable) next(text string) (rune, int) {
	if r := t.single[text[0]]; r != none {
		return r, 1
	}
	code := uint32(text[0])
	for i := 1; i < min(len(text), 3); i++ {
		code = code<<8 | uint32(text[i])
		if r, has := t.longer[code]; has {
			return r, i + 1
		}
	}
	return 0, 0
}

func (t *codeTable) put(text []byte, r rune) ([]byte, bool) {
	if r < utf8.RuneSelf && t.single[r] == r {
		return append(text, byte(r)), true
	}
	code, has := t.codes[r]
	return appendCode(text, code), has
}
