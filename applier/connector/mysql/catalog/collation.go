package catalog

import (
	"strconv"
	"strings"
)

const binary = "binary"

// CollationName returns the name of a collation id, or "" if MySQL has none such.
func CollationName(id int) string { return listed(collationList, strconv.Itoa(id)) }

// Charset returns the character set of a collation. utf8 is spelled utf8mb3.
func Charset(collation string) string {
	charset, _, _ := strings.Cut(modernName(collation), "_")
	return charset
}

func listed(list, key string) string {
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
	_, width, _ := strings.Cut(listed(charsetList, charset), ":")
	bytes, _ := strconv.Atoi(width)
	return max(bytes, 1)
}

// collationSQL quotes the one collation whose name is a reserved word.
func collationSQL(collation string) string {
	if collation == binary {
		return "'binary'"
	}
	return collation
}

// encoding is what a statement says of a character set and a collation. Either may be empty or "default".
type encoding struct{ charset, collation string }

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
	collation, _, _ := strings.Cut(listed(charsetList, e.charset), ":")
	return collation
}

// encodingOption reads a CHARACTER SET or COLLATE clause, if one is next.
func (p *parser) encodingOption(e *encoding) bool {
	switch {
	case p.accept("CHARACTER", "SET"), p.accept("CHAR", "SET"), p.accept("CHARSET"):
		p.accept("=")
		e.charset = modernName(p.nameOrString())
		if e.charset != "default" && listed(charsetList, e.charset) == "" {
			p.refuse("it names an unknown character set")
		}
	case p.accept("COLLATE"):
		p.accept("=")
		e.collation = modernName(p.nameOrString())
		if e.collation != "default" && (listed(charsetList, Charset(e.collation)) == "" || !isPlainWord(e.collation)) {
			p.refuse("it names an unknown collation")
		}
	default:
		return false
	}
	return true
}
