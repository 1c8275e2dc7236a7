package catalog

import (
	"strconv"
	"strings"

	"binraft/internal/mysql/sqllex"
)

const binary = "binary"

// CollationName returns the name of a collation id, or "" if MySQL has none such.
func CollationName(id int) string { return lookUp(collationList, strconv.Itoa(id)) }

// Charset returns the character set of a collation. utf8 is spelled utf8mb3.
func Charset(collation string) string {
	charset, _, _ := strings.Cut(modernName(collation), "_")
	return charset
}

func lookUp(list, key string) string {
	_, rest, _ := strings.Cut(list, " "+key+":")
	value, _, _ := strings.Cut(rest, " ")
	return value
}

// modernName spells a character set or a collation as MySQL 8.4 does.
func modernName(name string) string {
	name = strings.ToLower(name)
	if name == "utf8" || strings.HasPrefix(name, "utf8_") {
		return "utf8mb3" + name[len("utf8"):]
	}
	return name
}

// CharsetWidth returns the most bytes that a character of a set takes.
func CharsetWidth(charset string) int {
	_, width, _ := strings.Cut(lookUp(charsetList, charset), ":")
	bytes, _ := strconv.Atoi(width)
	return max(bytes, 1)
}

// encoding is what a statement says of a character set and a collation. Either may be empty or "default".
type encoding struct {
	charset, collation string
	// charsetEnd is where the character set's name ends in the statement.
	charsetEnd int
}

// resolve returns the collation that results. It is inherited if the statement names none, or the default one.
func (e encoding) resolve(inherited, utf8mb4 string) string {
	switch {
	case e.collation != "" && e.collation != "default":
		return e.collation
	case e.charset == "" || e.charset == "default":
		return inherited
	case e.charset == "utf8mb4":
		return utf8mb4
	}
	collation, _, _ := strings.Cut(lookUp(charsetList, e.charset), ":")
	return collation
}

// readOption reads a CHARACTER SET or COLLATE clause, if one is next.
func (e *encoding) readOption(p *parser) bool {
	switch {
	case p.Accept("CHARACTER SET", "CHAR SET", "CHARSET"):
		p.Accept("=")
		e.charset = modernName(p.nameOrString())
		e.charsetEnd = p.Offset()
		if e.charset != "default" && lookUp(charsetList, e.charset) == "" {
			p.Fail("it names an unknown character set")
		}
	case p.Accept("COLLATE"):
		p.Accept("=")
		e.collation = modernName(p.nameOrString())
		if e.collation != "default" && (lookUp(charsetList, Charset(e.collation)) == "" || !isPlainWord(e.collation)) {
			p.Fail("it names an unknown collation")
		}
	default:
		return false
	}
	return true
}

// introducer returns the character set that a word such as _latin1 gives the literal after it, or "".
func introducer(t sqllex.Token) string {
	if charset := modernName(t.Introducer()); charset != "" && lookUp(charsetList, charset) != "" {
		return charset
	}
	return ""
}
