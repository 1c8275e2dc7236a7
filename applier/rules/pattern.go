package rules

import (
	"slices"
	"strings"
	"unicode/utf8"

	"binraft/applier/model"
)

// pattern is SCHEMA.TABLE, where * stands for any characters and ? for one.
type pattern struct{ schema, table string }

func newPattern(text string) pattern {
	schema, table, _ := strings.Cut(text, ".")
	return pattern{schema, table}
}

func patterns(texts []string) []pattern {
	list := make([]pattern, len(texts))
	for i, text := range texts {
		list[i] = newPattern(text)
	}
	return list
}

func (p pattern) matches(name model.Name) bool {
	return match(p.schema, name.Schema) && match(p.table, name.Table)
}

// Overlap tells whether a pattern of one list takes in one of the other, in any letter case.
func Overlap(some, others []string) bool {
	covers := func(a, b string) bool {
		a, b = strings.ToLower(a), strings.ToLower(b)
		return match(a, b) || match(b, a)
	}
	return slices.ContainsFunc(patterns(some), func(p pattern) bool {
		return slices.ContainsFunc(patterns(others), func(other pattern) bool { return covers(p.schema, other.schema) && covers(p.table, other.table) })
	})
}

func (p pattern) literal() bool { return !hasWildcard(p.schema + p.table) }

func hasWildcard(glob string) bool { return strings.ContainsAny(glob, "*?") }

func (p pattern) takesAllTables() bool { return strings.Trim(p.table, "*") == "" }

// match differs from path.Match in that / [ and \ are plain characters, as they may be in a name.
func match(glob, name string) bool {
	// After a mismatch, the latest star takes one more character.
	var afterStar, atStar string
	starred := false
	for name != "" {
		_, size := utf8.DecodeRuneInString(name)
		switch {
		case strings.HasPrefix(glob, "*"):
			glob = glob[1:]
			afterStar, atStar, starred = glob, name, true
		case strings.HasPrefix(glob, "?"):
			glob, name = glob[1:], name[size:]
		case strings.HasPrefix(glob, name[:size]):
			glob, name = glob[size:], name[size:]
		case starred:
			_, size = utf8.DecodeRuneInString(atStar)
			atStar = atStar[size:]
			glob, name = afterStar, atStar
		default:
			return false
		}
	}
	return strings.Trim(glob, "*") == ""
}
