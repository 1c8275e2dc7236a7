package read

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// maxListedLabels bounds the SET whose values are listed in a condition.
const maxListedLabels = 10

// key is the index that orders a table's rows. That of a table without a key has no parts.
type key struct {
	// from is the FROM clause. Under its FORCE INDEX, MySQL 8 estimates every range at one row; under fromUnforced it does not.
	from, fromUnforced string

	parts []part
	// ordered is how many leading parts the server can seek and read in order.
	ordered int
}

type part struct {
	*model.Column
	position   int
	prefix     int
	descending bool
}

// bound is a place in a key's order: the text of each part, or of some leading ones.
type bound []string

func keyOf(table *model.Table) (*key, error) {
	if table.Unknown != "" {
		return nil, fmt.Errorf("the definition of %s is unknown: %s", table.Name, table.Unknown)
	}
	k := &key{from: " FROM " + table.Name.Quoted() + " AS " + alias}
	k.fromUnforced = k.from
	identity := table.Identity()
	if identity == nil {
		return k, nil
	}
	index := table.Keys[slices.IndexFunc(table.Keys, func(index model.Key) bool {
		return index.Unique && slices.Equal(table.Positions(index), identity)
	})]
	if index.Primary {
		index.Name = "PRIMARY"
	}
	k.from += " FORCE INDEX (" + sqllex.QuoteName(index.Name) + ")"
	k.fromUnforced += " USE INDEX (" + sqllex.QuoteName(index.Name) + ")"
	for i, position := range identity {
		p := part{&table.Columns[position], position, index.Parts[i].Prefix, index.Parts[i].Descending}
		if k.parts = append(k.parts, p); k.ordered == i && p.prefix == 0 && !p.isWideSet() {
			k.ordered++
		}
	}
	return k, nil
}

func (k *key) boundOf(row model.Row) bound {
	b := make(bound, len(k.parts))
	for i, p := range k.parts {
		b[i] = strings.Clone(row[p.position].Text)
	}
	return b
}

// orderBy orders by the first parts, or against their order.
func (k *key) orderBy(parts int, backwards bool) string {
	terms := make([]string, parts)
	for i, p := range k.parts[:parts] {
		if terms[i] = p.compared(qualified(p.Column)); p.descending != backwards {
			terms[i] += " DESC"
		}
	}
	return " ORDER BY " + strings.Join(terms, ",")
}

// span is a range of a key. A nil bound leaves that end open.
type span struct{ after, through bound }

func (k *key) where(s span) string { return " WHERE " + k.within(s) }

func (k *key) within(s span) string {
	sql := "TRUE"
	if s.after != nil {
		sql += " AND " + k.beyond(s.after, true, false)
	}
	if s.through != nil {
		sql += " AND " + k.beyond(s.through, false, true)
	}
	return sql
}

// beyond selects what comes later than a bound, or earlier. It spells out each
// part, as MySQL scans no range for a comparison of rows.
func (k *key) beyond(b bound, later, orEqual bool) string {
	var terms []string
	equal := ""
	for i, text := range b {
		p := k.parts[i]
		terms = append(terms, equal+p.unequal(text, later != p.descending))
		equal += p.equal(text) + " AND "
	}
	if orEqual {
		terms = append(terms, equal+"TRUE")
	}
	return "(" + strings.Join(terms, " OR ") + ")"
}

func (p part) isWideSet() bool { return p.Class() == model.Set && len(p.Labels) > maxListedLabels }

// compared returns what the index holds of a value, in a form that compares as the index does.
func (p part) compared(value string) string {
	if p.prefix > 0 {
		return fmt.Sprintf("LEFT(%s,%d)", value, p.prefix)
	} else if p.isWideSet() {
		return "CAST(" + value + " AS UNSIGNED)"
	}
	return value
}

func (p part) compare(operator, text string) string {
	return p.compared(qualified(p.Column)) + operator + p.compared(string(p.AppendSQL(nil, model.Of(text))))
}

func (p part) equal(text string) string {
	if class := p.Class(); class == model.Enum || class == model.Set && !p.isWideSet() {
		number, _ := strconv.Atoi(text)
		return p.among([]string{strconv.Itoa(number)})
	}
	return p.compare("=", text)
}

// among tests an ENUM or SET. One number is given twice: the server would make an equality
// of it, and then sort the rows although the index has them in order.
func (p part) among(numbers []string) string {
	if numbers == nil {
		return "FALSE"
	}
	return qualified(p.Column) + " IN (" + strings.Join(append(numbers, numbers[0]), ",") + ")"
}

func (p part) unequal(text string, greater bool) string {
	last := len(p.Labels)
	switch class := p.Class(); {
	case class == model.Set && !p.isWideSet():
		last = 1<<last - 1
	case class == model.Enum:
	case greater:
		return p.compare(">", text)
	default:
		return p.compare("<", text)
	}
	// The server seeks labels only by equality.
	number, _ := strconv.Atoi(text)
	var list []string
	for other := range last + 1 {
		if other != number && other > number == greater {
			list = append(list, strconv.Itoa(other))
		}
	}
	return p.among(list)
}

// cursor gives the two bounds around a slash, with a dot before each part's hexadecimal text.
func (s span) cursor() endpoint.Cursor {
	var text []byte
	for _, b := range [...]bound{s.after, s.through} {
		for _, value := range b {
			text = hex.AppendEncode(append(text, '.'), []byte(value))
		}
		text = append(text, '/')
	}
	return endpoint.Cursor(text[:len(text)-1])
}

// spanOf is the inverse of cursor. The empty cursor is the whole table.
func (k *key) spanOf(cursor endpoint.Cursor) (s span, ok bool) {
	after, through, _ := strings.Cut(string(cursor), "/")
	s.after, ok = k.parseBound(after)
	if ok {
		s.through, ok = k.parseBound(through)
	}
	return s, ok
}

func (k *key) parseBound(text string) (b bound, ok bool) {
	parts := strings.Split(text, ".")
	for _, encoded := range parts[1:] {
		value, err := hex.DecodeString(encoded)
		if err != nil {
			return nil, false
		}
		b = append(b, string(value))
	}
	return b, parts[0] == "" && len(b) <= len(k.parts)
}
