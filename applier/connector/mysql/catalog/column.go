package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"binraft/applier/model"
)

// column is a column with its Definition taken apart.
type column struct {
	model.Column
	// display is an integer's width or a float's digits, such as "(7,3)".
	display  string
	zerofill bool
	// expression, defaultSQL and onUpdate are SQL, and empty if there is none. DEFAULT NULL is none.
	expression, defaultSQL, onUpdate string
	extras                           []string

	// The rest is what a statement says, and settle works into the fields above.
	encoding     encoding
	binaryOrder  bool // the BINARY attribute
	saysNull     bool
	sizeHint     int // the n of TEXT(n) and BLOB(n)
	labels       []literal
	defaultValue *literal
}

// literal is a string or a hexadecimal literal.
type literal struct {
	text string
	// charset is empty for UTF-8 text, and binary for bytes that are to be read in the column's character set.
	charset string
	// sent is the bytes that the server got.
	sent string
}

// reopen takes apart a column of a table.
func reopen(from model.Column) (*column, error) {
	if from.Definition == "" {
		return &column{Column: from}, nil
	}
	p := newParser(from.Definition, model.Session{})
	c := p.columnDefinition(from.Name, &elements{})
	if p.err != nil {
		return nil, fmt.Errorf("the definition of column %s: %w", from.Name, p.err)
	}
	c.ID = from.ID
	return c, c.settle(from.Collation)
}

// holdsText tells the columns that have a character set.
func (c *column) holdsText() bool {
	class := c.Class()
	return class == model.Text || class == model.Enum || class == model.Set
}

// settle works out what depends on the collation, which is empty if it is not known.
func (c *column) settle(collation string) error {
	if c.holdsText() {
		if collation == "" {
			return errors.New("the default collation that column " + c.Name + " takes is not known")
		}
		c.Charset, c.Collation = Charset(collation), collation
	}
	width := CharsetWidth(c.Charset)
	switch {
	case c.sizeHint > 0:
		c.resize(c.sizeHint * width)
	case strings.HasPrefix(c.Type, "var") && c.Length*width > 1<<16-1:
		c.resize(c.Length * width)
		c.defaultSQL, c.defaultValue = "", nil
	}
	if c.Charset == binary && c.Class() == model.Text {
		c.Type = strings.NewReplacer("char", "binary", "text", "blob").Replace(c.Type)
		c.Charset, c.Collation = "", ""
	}
	for _, label := range c.labels {
		text, err := c.read(label)
		if err != nil {
			return fmt.Errorf("a label of column %s: %w", c.Name, err)
		}
		if c.Charset != binary {
			text = strings.TrimRight(text, " ")
		}
		c.Labels = append(c.Labels, text)
	}
	if c.defaultValue != nil {
		c.defaultSQL = c.literalSQL(*c.defaultValue)
	}
	c.sizeHint, c.labels, c.defaultValue = 0, nil, nil
	return nil
}

// resize makes the column the smallest TEXT or BLOB that holds so many bytes.
func (c *column) resize(bytes int) {
	family := "blob"
	if c.Class() == model.Text {
		family = "text"
	}
	switch c.Length = 0; {
	case bytes < 1<<8:
		c.Type = "tiny" + family
	case bytes < 1<<16:
		c.Type = family
	case bytes < 1<<24:
		c.Type = "medium" + family
	default:
		c.Type = "long" + family
	}
}

// convert applies CONVERT TO CHARACTER SET, under which a TEXT grows to hold as many characters as before.
func (c *column) convert(collation string) error {
	if !c.holdsText() || c.Charset == binary {
		return nil
	}
	width := CharsetWidth(c.Charset)
	if i := slices.Index([]string{"tinytext", "text", "mediumtext"}, c.Type); i >= 0 {
		c.sizeHint = (1<<(8*(i+1)) - 1) / width
	}
	// MySQL keeps the bytes of labels, and reads them in the new character set.
	for _, label := range c.Labels {
		bytes, err := (&model.Column{Type: "longtext", Charset: c.Charset}).Parse(label)
		if err != nil {
			return fmt.Errorf("a label of column %s: %w", c.Name, err)
		}
		kept := readablePrefix(bytes.Text, Charset(collation))
		c.labels = append(c.labels, literal{text: kept, sent: kept, charset: binary})
	}
	c.Labels = nil
	return c.settle(collation)
}

// readablePrefix cuts a label where it stops being text of a character set, as the server does when it shows it.
func readablePrefix(label, charset string) string {
	const maxLabelBytes = 1020
	for label = label[:min(len(label), maxLabelBytes)]; label != "" && charset != binary; label = label[:len(label)-1] {
		if _, err := (&model.Column{Type: "longtext", Charset: charset}).Show(model.Of(label)); err == nil {
			break
		}
	}
	return label
}

// read returns a literal as UTF-8, or as bytes for a column without a character set.
func (c *column) read(l literal) (string, error) {
	charset := l.charset
	if charset == binary {
		charset = c.Charset
	}
	switch {
	case c.Charset == binary || c.Charset == "":
		return l.sent, nil
	case charset == "":
		return l.text, nil
	}
	return (&model.Column{Type: "longtext", Charset: charset}).Show(model.Of(l.text))
}

func (c *column) literalSQL(l literal) string {
	text, err := c.read(l)
	switch {
	case err != nil && l.charset != binary:
		return "_" + l.charset + " " + quoteBytes(l.text)
	case err != nil, !c.holdsText() && l.charset == binary && c.Class() != model.Binary:
		return quoteBytes(l.text)
	case (c.Class() == model.Binary || c.Charset == binary) && !isASCII(text):
		return quoteBytes(text)
	}
	return quoteString(text)
}

// finished returns the column with its Definition.
func (c *column) finished() model.Column {
	parts := []string{c.typeSQL()}
	add := func(wanted bool, sql string) {
		if wanted {
			parts = append(parts, sql)
		}
	}
	add(c.zerofill, "zerofill")
	add(c.Charset != "", "CHARACTER SET "+c.Charset)
	add(c.Collation != "", "COLLATE "+collationSQL(c.Collation))
	add(c.expression != "", "GENERATED ALWAYS AS ("+c.expression+") "+strings.ToUpper(c.Generated))
	add(!c.Nullable, "NOT NULL")
	add(c.Nullable && (c.Type == "timestamp" || c.AutoIncrement), "NULL")
	add(c.defaultSQL != "", "DEFAULT "+c.defaultSQL)
	add(c.onUpdate != "", "ON UPDATE "+c.onUpdate)
	add(c.AutoIncrement, "AUTO_INCREMENT")
	add(c.Invisible, "INVISIBLE")
	done := c.Column
	done.Definition = strings.Join(append(parts, c.extras...), " ")
	return done
}

func (c *column) typeSQL() string {
	switch {
	case len(c.Labels) > 0:
		labels := make([]string, len(c.Labels))
		for i, label := range c.Labels {
			if labels[i] = quoteString(label); c.Charset == binary && utf8.ValidString(label) && !isASCII(label) {
				labels[i] = quoteBytes(label)
			}
		}
		return c.Type + "(" + strings.Join(labels, ",") + ")"
	case c.Type == "geomcollection":
		return "geometrycollection" // which MySQL 5.7 knows too
	case c.display != "":
		return strings.Replace(c.SQLType(), c.Type, c.Type+c.display, 1)
	}
	return c.SQLType()
}

// now is the default that gives the present time.
func (c *column) now() string {
	if c.Scale > 0 {
		return fmt.Sprintf("CURRENT_TIMESTAMP(%d)", c.Scale)
	}
	return "CURRENT_TIMESTAMP"
}
