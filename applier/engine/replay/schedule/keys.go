package schedule

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"binraft/applier/model"
)

// Keys is what makes the changes of one table depend on each other.
type Keys struct {
	table    string
	identity []int
	unique   []uniqueKey
	// family, if set, makes all changes that have it depend on each other.
	family string
}

type uniqueKey struct {
	name    string
	columns []int
	parts   []keyPart
}

// keyPart folds a value, so that two which its index takes for equal come out the same.
type keyPart struct {
	class  model.Class
	prefix int
	model.Equality
}

// NewKeys describes a table as its target defines it. Tables that foreign keys tie together name the same family.
func NewKeys(table *model.Table, family string) *Keys {
	k := &Keys{table: table.Name.Quoted(), identity: table.Identity(), family: family}
	if k.identity == nil && family == "" {
		k.family = k.table
	}
	for _, key := range table.Keys {
		if !key.Unique {
			continue
		}
		unique := uniqueKey{name: k.table + key.Name, columns: table.Positions(key), parts: make([]keyPart, len(key.Parts))}
		for j, i := range unique.columns {
			if i >= 0 {
				unique.parts[j] = newKeyPart(&table.Columns[i], key.Parts[j].Prefix)
			}
		}
		k.unique = append(k.unique, unique)
	}
	return k
}

// Identify returns a text that is equal for rows of the same identity, in any spelling that folds.
func (k *Keys) Identify(row model.Row) string {
	key := &k.unique[slices.IndexFunc(k.unique, func(key uniqueKey) bool { return slices.Equal(key.columns, k.identity) })]
	identity := []byte(k.table)
	for j, i := range k.identity {
		text := row[i].Text
		if part := key.parts[j]; part.class == model.Text && !part.Exact && part.IgnoresCase {
			if folded, folds := part.foldText(nil, text); folds {
				// Only some collations ignore trailing spaces.
				if !part.Pads && part.prefix == 0 {
					folded = append(folded, text[len(strings.TrimRight(text, " ")):]...)
				}
				text = string(folded)
			}
		}
		identity = strconv.AppendQuote(identity, text)
	}
	return string(identity)
}

func newKeyPart(column *model.Column, prefix int) keyPart {
	return keyPart{class: column.Class(), prefix: prefix, Equality: column.Equality()}
}

// fold appends the value's folded form, or fails if it cannot tell which values equal it.
func (p keyPart) fold(folded []byte, text string) ([]byte, bool) {
	switch p.class {
	case model.Float, model.Double:
		text = strings.TrimPrefix(text, "-") // zero has two signs
	case model.Binary:
		if p.prefix > 0 {
			text = text[:min(len(text), p.prefix)]
		}
	case model.Text:
		return p.foldText(folded, text)
	}
	return append(folded, text...), true
}

func (p keyPart) foldText(folded []byte, text string) ([]byte, bool) {
	if p.Exact && p.prefix == 0 {
		return append(folded, strings.TrimRight(text, " ")...), true
	} else if !p.Exact && !p.Plain {
		return folded, false
	}
	start, count := len(folded), 0
	for _, r := range text {
		if count++; p.prefix > 0 && count > p.prefix {
			break
		}
		switch {
		case 'A' <= r && r <= 'Z':
			folded = append(folded, byte(r)+'a'-'A')
		case p.IsPlain(r):
			folded = utf8.AppendRune(folded, r)
		default:
			return folded, false
		}
	}
	for len(folded) > start && folded[len(folded)-1] == ' ' {
		folded = folded[:len(folded)-1]
	}
	return folded, true
}

// Mirrors tells whether rows that satisfy the unique keys of from also satisfy those of to, whose columns have the same names.
func Mirrors(from, to *model.Table) bool {
	implies := func(strict, key model.Key) bool {
		return strict.Unique && !slices.ContainsFunc(strict.Parts, func(part model.KeyPart) bool {
			return !slices.ContainsFunc(key.Parts, func(other model.KeyPart) bool {
				if part.Column == "" {
					return part.Expression.SQL == other.Expression.SQL
				}
				i, j := from.Index(part.Column), to.Index(other.Column)
				return i >= 0 && j >= 0 && strings.EqualFold(part.Column, other.Column) && (other.Prefix == 0 || other.Prefix == part.Prefix) &&
					keepsDistinct(&from.Columns[i], &to.Columns[j])
			})
		})
	}
	return !slices.ContainsFunc(to.Keys, func(key model.Key) bool {
		return key.Unique && !slices.ContainsFunc(from.Keys, func(strict model.Key) bool { return implies(strict, key) })
	})
}

// keepsDistinct tells whether values that differ in from also differ in to.
func keepsDistinct(from, to *model.Column) bool {
	if to.Class() != model.Text || from.Collation == to.Collation || to.Collation == "" {
		return true
	}
	padded := !strings.Contains(from.Collation, "0900")
	return from.Class() != model.Text || strings.HasSuffix(to.Collation, "0900_bin") || padded && strings.HasSuffix(to.Collation, "_bin")
}
