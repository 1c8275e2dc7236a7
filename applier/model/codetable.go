package model

import (
	"maps"
	"slices"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding"
)

// codeTable is a character set that is not Unicode. A code is a character's bytes as a big-endian number.
type codeTable struct {
	// single has the characters of one byte, and none for any other byte.
	single [256]rune
	longer map[uint32]rune
	codes  map[rune]uint32
	// fourBytes adds GB18030's codes for the characters past U+FFFF, which are too many for the maps.
	fourBytes bool
}

const none rune = -1

// span is the codes from first to last.
type span struct{ first, last uint32 }

func (s span) has(code uint32) bool { return s.first <= code && code <= s.last }

// series gives the codes from first to last the characters from start on.
type series struct {
	first, last uint32
	start       rune
}

// run gives the codes from first on the characters of a text.
type run struct {
	first uint32
	text  string
}

// recipe says how one of MySQL's character sets differs from a standard one.
type recipe struct {
	// base is ASCII if nil.
	base encoding.Encoding
	// trails are the bytes, but for 0x7F, that can end a code of two or three.
	trails                span
	threeBytes, fourBytes bool
	// aliases are codes that are read, but not written if their character has another.
	aliases span
	// omits are codes of base that MySQL does not have.
	omits  []span
	series []series
	runs   []run
}

// tableOf builds the table when it is first needed.
func tableOf(r recipe) func() codec { return sync.OnceValue(r.build) }

// after returns the next code of up to three bytes that is well formed.
func (r recipe) after(code uint32) uint32 {
	for code++; code > 0xFF && code <= 0xFFFFFF && r.trails.last > 0 && (!r.trails.has(code&0xFF) || code&0xFF == 0x7F); {
		code++
	}
	return code
}

// characters returns the character of each code.
func (r recipe) characters() map[uint32]rune {
	characters := map[uint32]rune{}
	for code := range uint32(utf8.RuneSelf) {
		characters[code] = rune(code)
	}
	if r.base != nil {
		decoder := r.base.NewDecoder()
		for _, code := range r.candidates() {
			decoded, _ := decoder.Bytes(appendCode(nil, code))
			if character, size := utf8.DecodeRune(decoded); size == len(decoded) && character != utf8.RuneError {
				characters[code] = character
			}
		}
	}
	maps.DeleteFunc(characters, func(code uint32, _ rune) bool {
		return slices.ContainsFunc(r.omits, func(s span) bool { return s.has(code) })
	})
	for _, s := range r.series {
		for code, character := s.first, s.start; code <= s.last; code, character = r.after(code), character+1 {
			characters[code] = character
		}
	}
	for _, run := range r.runs {
		code := run.first
		for _, character := range run.text {
			characters[code], code = character, r.after(code)
		}
	}
	if r.fourBytes {
		// The decoder's answer for this code cannot be told from a refusal.
		characters[0x8431A437] = utf8.RuneError
	}
	return characters
}

// candidates lists the codes past ASCII that base may have.
func (r recipe) candidates() (codes []uint32) {
	spans := []span{{0x80, 0xFF}}
	if r.trails.last > 0 {
		spans = append(spans, span{0x8100, 0xFEFF})
	}
	if r.threeBytes {
		spans = append(spans, span{0x8FA100, 0x8FFEFF})
	}
	for _, s := range spans {
		for code := r.after(s.first - 1); code <= s.last; code = r.after(code) {
			codes = append(codes, code)
		}
	}
	for index := uint32(0); r.fourBytes && index < gbBasicCodes; index++ {
		codes = append(codes, gbCode(index))
	}
	return codes
}

func (r recipe) build() codec {
	t := &codeTable{longer: r.characters(), codes: map[rune]uint32{}, fourBytes: r.fourBytes}
	for _, code := range slices.Sorted(maps.Keys(t.longer)) {
		if other, taken := t.codes[t.longer[code]]; !taken || other > 0 && r.aliases.has(other) {
			t.codes[t.longer[code]] = code
		}
	}
	for code := range uint32(len(t.single)) {
		character, has := t.longer[code]
		if t.single[code] = character; !has {
			t.single[code] = none
		}
		delete(t.longer, code)
	}
	return t
}

// GB18030 numbers its codes of four bytes. The first stand for characters up to U+FFFF, and U+10000 starts later.
const gbBasicCodes, gbFirstSupplementary = 39420, 189000

func gbCode(index uint32) uint32 {
	return 0x81308130 + index/12600<<24 + index/1260%10<<16 + index/10%126<<8 + index%10
}

func gbSupplementary(text string) (rune, int) {
	index := ((uint32(text[0]-0x81)*10+uint32(text[1]-'0'))*126+uint32(text[2]-0x81))*10 + uint32(text[3]-'0')
	r := rune(index) - gbFirstSupplementary + 0x10000
	if r < 0x10000 || r > utf8.MaxRune || string(appendCode(nil, gbCode(index))) != text[:4] {
		return 0, 0
	}
	return r, 4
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
	for i := 1; i < min(len(text), 4); i++ {
		code = code<<8 | uint32(text[i])
		if r, has := t.longer[code]; has {
			return r, i + 1
		}
	}
	if t.fourBytes && len(text) >= 4 {
		return gbSupplementary(text)
	}
	return 0, 0
}

func (t *codeTable) put(text []byte, r rune) ([]byte, bool) {
	if r < utf8.RuneSelf && t.single[r] == r {
		return append(text, byte(r)), true
	}
	if t.fourBytes && r > 0xFFFF {
		return appendCode(text, gbCode(uint32(r-0x10000+gbFirstSupplementary))), true
	}
	code, has := t.codes[r]
	return appendCode(text, code), has
}
