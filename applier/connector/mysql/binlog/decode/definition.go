package decode

import (
	"cmp"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
	"binraft/internal/mysql/fields"
)

// The sections of a table map's optional metadata.
const (
	signedness = iota + 1
	defaultCollation
	columnCollations
	columnNames
	setLabels
	enumLabels
	geometryTypes
	simpleKey
	prefixedKey
	defaultLabelCollation
	labelCollations
	visibility
	vectorDimensions
	sectionCount
)

// sections has a reader for each section. Most list a value for each column of some types.
type sections [sectionCount]fields.Reader

// Definition returns the table as binlog_row_metadata=FULL describes it, if it does. Such a
// definition has no key but the primary one, and does not tell which columns are generated.
func (m *TableMap) Definition() (*model.Table, bool) {
	var s sections
	in := fields.Reader{Rest: m.optional}
	for len(in.Rest) > 0 {
		if section, data := in.Fixed(1), in.Take(in.Packed()); section < sectionCount {
			s[section].Rest = data
		}
	}
	if in.Failed || s[columnNames].Rest == nil || m.unreadable() >= 0 {
		return nil, false
	}
	table := &model.Table{Name: m.Name}
	texts := s.collations(defaultCollation, columnCollations)
	labelled := s.collations(defaultLabelCollation, labelCollations)
	numbers := 0
	for i, f := range m.fields {
		var collation string
		switch f.code {
		case mysql.MYSQL_TYPE_STRING, mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_VECTOR:
			collation = texts()
		case mysql.MYSQL_TYPE_ENUM, mysql.MYSQL_TYPE_SET:
			collation = labelled()
		default:
			collation = "binary"
		}
		c, ok := s.column(f, collation)
		if !ok {
			return nil, false
		}
		c.ID, c.Nullable = i+1, m.nullable.has(i)
		c.Invisible = s[visibility].Rest != nil && !s.flag(visibility, i)
		if class := c.Class(); class.HasSign() || class == model.Year {
			c.Unsigned = s.flag(signedness, numbers) && class != model.Year
			numbers++
		}
		table.Columns = append(table.Columns, c)
	}
	if !s.addKey(table) || slices.ContainsFunc(s[:], func(r fields.Reader) bool { return r.Failed }) {
		return nil, false
	}
	return table, true
}

// flag reads a section of bits, of which the highest comes first.
func (s *sections) flag(section, i int) bool {
	bits := s[section].Rest
	return i/8 < len(bits) && bits[i/8]<<(i%8)&0x80 != 0
}

// collations returns a function that gives each column's collation in turn. They are
// logged either one by one, or as a default and pairs of a place and an exception.
func (s *sections) collations(withDefault, oneByOne int) func() string {
	if s[withDefault].Rest == nil {
		return func() string { return catalog.CollationName(int(s[oneByOne].Packed())) }
	}
	in := &s[withDefault]
	usual, exceptions := in.Packed(), map[uint64]uint64{}
	for len(in.Rest) > 0 {
		place := in.Packed()
		exceptions[place] = in.Packed()
	}
	var place uint64
	return func() string {
		id, excepted := exceptions[place]
		if place++; !excepted {
			id = usual
		}
		return catalog.CollationName(int(id))
	}
}

func (s *sections) column(f field, collation string) (c model.Column, ok bool) {
	if c = f.column(""); collation != "binary" {
		c = f.column(catalog.Charset(collation))
		c.Collation = collation
	}
	c.Name = string(s[columnNames].Take(s[columnNames].Packed()))
	switch f.code {
	case mysql.MYSQL_TYPE_ENUM:
		return c, s.addLabels(&c, enumLabels)
	case mysql.MYSQL_TYPE_SET:
		return c, s.addLabels(&c, setLabels)
	case mysql.MYSQL_TYPE_VECTOR:
		c.Length = int(s[vectorDimensions].Packed())
	case mysql.MYSQL_TYPE_GEOMETRY:
		c.Type = cmp.Or(model.GeometryType(s[geometryTypes].Packed()), c.Type)
	}
	return c, collation != ""
}

func (s *sections) addLabels(c *model.Column, section int) bool {
	in := &s[section]
	for left := in.Packed(); left > 0 && !in.Failed; left-- {
		label := string(in.Take(in.Packed()))
		if c.Charset != "" {
			var err error
			if label, err = model.Decode(c.Charset, label); err != nil {
				return false
			}
		}
		c.Labels = append(c.Labels, label)
	}
	return true
}

func (s *sections) addKey(table *model.Table) bool {
	in, prefixed := &s[simpleKey], s[prefixedKey].Rest != nil
	if prefixed {
		in = &s[prefixedKey]
	}
	key := model.Key{Name: "PRIMARY", Primary: true, Unique: true}
	for len(in.Rest) > 0 {
		position := in.Packed()
		if position >= uint64(len(table.Columns)) {
			return false
		}
		part := model.KeyPart{Column: table.Columns[position].Name}
		if prefixed {
			part.Prefix = int(in.Packed())
		}
		key.Parts = append(key.Parts, part)
	}
	if key.Parts != nil {
		table.Keys = []model.Key{key}
	}
	return true
}
