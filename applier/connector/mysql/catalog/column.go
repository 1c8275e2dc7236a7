package catalog

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// column is a column while a statement defines or changes it.
type column struct {
	model.Column
	clauses model.Clauses

	// The rest is what the statement says, and resolve works into the fields above.
	encoding     encoding
	binaryOrder  bool // the BINARY attribute
	saysNull     bool
	sizeHint     int // the n of TEXT(n) and BLOB(n)
	attributes   []string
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

// editable returns a copy of a table's column that a statement can change.
func editable(c model.Column) *column { return &column{Column: c, clauses: c.Clauses()} }

func (c *column) setDefault(sql string) { c.clauses.Default = model.ParseExpression(sql) }

// resolve works out what depends on the collation, which is empty if it is not known.
func (c *column) resolve(collation string) error {
	if c.Class().HasCharset() {
		if collation == "" {
			return errors.New("the default collation that column " + c.Name + " takes is not known")
		}
		c.Charset, c.Collation = Charset(collation), collation
	}
	width := CharsetWidth(c.Charset)
	switch {
	case c.sizeHint > 0:
		c.resize(c.sizeHint * width)
	case c.TypeInfo().IsVarying() && c.Length*width > 1<<16-1:
		c.resize(c.Length * width)
		c.clauses.Default, c.defaultValue = model.Expression{}, nil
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
		c.setDefault(c.literalSQL(*c.defaultValue))
	}
	c.sizeHint, c.labels, c.defaultValue = 0, nil, nil
	return nil
}

// resize makes the column the smallest TEXT or BLOB that holds so many bytes.
func (c *column) resize(bytes int) {
	class := c.Class()
	c.Length, c.Type = 0, model.FindType(func(t model.Type) bool {
		return t.Class == class && t.IsLOB() && min(bytes, math.MaxUint32)>>t.Bits == 0
	}).Name
}

// convert applies CONVERT TO CHARACTER SET, under which a TEXT grows to hold as many characters as before.
func (c *column) convert(collation string) error {
	if !c.Class().HasCharset() || c.Charset == binary {
		return nil
	}
	width := CharsetWidth(c.Charset)
	if c.TypeInfo().IsLOB() && c.Type != "longtext" {
		c.sizeHint = int(c.Capacity()) / width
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
	return c.resolve(collation)
}

// readablePrefix cuts a label where it stops being text of a character set, as the server does when it shows it.
func readablePrefix(label, charset string) string {
	const maxLabelBytes = 1020
	for label = label[:min(len(label), maxLabelBytes)]; label != "" && charset != binary; label = label[:len(label)-1] {
		if _, err := model.Decode(charset, label); err == nil {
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
		return "_" + l.charset + " " + sqllex.QuoteBytes(l.text)
	case err != nil, !c.Class().HasCharset() && l.charset == binary && c.Class() != model.Binary:
		return sqllex.QuoteBytes(l.text)
	case (c.Class() == model.Binary || c.Charset == binary) && !model.IsASCII(text):
		return sqllex.QuoteBytes(text)
	}
	return sqllex.QuoteString(text)
}

// finished returns the column with its Definition.
func (c *column) finished() model.Column {
	c.Define(c.clauses)
	return c.Column
}
