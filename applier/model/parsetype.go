package model

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"binraft/internal/mysql/sqllex"
)

var (
	typeParts = regexp.MustCompile(`(?is)^\s*([a-z]+)\s*(?:\((.*)\))?\s*(?:\b(unsigned|signed))?(?:\s+zerofill)?\s*$`)
	typeSizes = regexp.MustCompile(`^\s*(\d{1,6})\s*(?:,\s*(\d{1,2})\s*)?$`)
)

// ParseType reads a MySQL type such as "varchar(20)" or "decimal(10,2) unsigned". Text is utf8mb4.
func ParseType(sqlType string) (Column, error) {
	parts := typeParts.FindStringSubmatch(sqlType)
	if parts == nil {
		return Column{}, errors.New("want a MySQL type alone, such as varchar(20) or decimal(10,2) unsigned")
	}
	name, arguments := strings.ToLower(parts[1]), parts[2]
	if strings.HasPrefix(name, "bool") {
		arguments = "1"
	}
	c := Column{Type: TypeNamed(name).Name, Unsigned: strings.EqualFold(parts[3], "unsigned")}
	class := c.Class()
	if c.Type == "" {
		return Column{}, fmt.Errorf("%.20s is not a MySQL type: want one such as bigint, varchar(20) or datetime(6)", name)
	}
	if parts[3] != "" && !class.HasSign() {
		return Column{}, fmt.Errorf("%s has no sign", c.Type)
	}
	if class.HasCharset() {
		// MySQL 5.7 has this collation too.
		c.Charset, c.Collation = "utf8mb4", "utf8mb4_bin"
	}
	read := c.readSizes
	if class.HasLabels() {
		read = c.readLabels
	}
	if err := read(arguments); err != nil {
		return Column{}, err
	}
	return c, nil
}

func (c *Column) readLabels(list string) error {
	for in := sqllex.NewCursor(list, sqllex.Dialect{Mode: sqllex.ANSIQuotes}); c.Labels == nil || in.Peek().Kind != sqllex.End || in.Err != nil; {
		if c.Labels != nil && !in.Accept(",") || in.Peek().Kind != sqllex.String {
			return fmt.Errorf("want labels in single quotes, as in %s('a','b')", c.Type)
		}
		c.Labels = append(c.Labels, in.Take().Text)
	}
	if c.Type == "set" && len(c.Labels) > 64 {
		return errors.New("a set has at most 64 labels")
	}
	return nil
}

func (c *Column) readSizes(text string) error {
	given := text != ""
	sizes := typeSizes.FindStringSubmatch(cmp.Or(text, "0"))
	class := c.Class()
	if sizes == nil || sizes[2] != "" && class != Decimal && class != Float && class != Double {
		return fmt.Errorf("the size of this %s is malformed", c.Type)
	}
	size, _ := strconv.Atoi(sizes[1])
	scale, _ := strconv.Atoi(cmp.Or(sizes[2], "0"))
	length := func(least, most, byDefault int) error {
		if c.Length = size; !given {
			c.Length = byDefault
		}
		if c.Length < least || c.Length > most {
			return fmt.Errorf("%s needs a length from %d to %d, as in %[1]s(20)", c.Type, least, most)
		}
		return nil
	}
	switch {
	case class == Integer || class == Year || class == Double || class == Float:
		// The size is a display width, or the bits of a FLOAT.
		if c.Type == "tinyint" && size == 1 {
			c.Length = 1
		} else if class == Float && sizes[2] == "" && size > 24 {
			c.Type = "double"
		}
	case class == Decimal:
		if c.Scale = scale; scale > min(size, 30) {
			return errors.New("a decimal has at most 30 digits after the point, and no more than it has in all")
		}
		return length(1, 65, 10)
	case class == Time || class == DateTime || class == Timestamp:
		if c.Scale = size; size > 6 {
			return fmt.Errorf("%s has at most 6 digits after the point", c.Type)
		}
	case class == Bit:
		return length(1, 64, 1)
	case class == Vector:
		return length(1, 16383, 2048)
	case c.TypeInfo().IsVarying():
		return length(0, 65535, -1)
	case c.TypeInfo().HasLength():
		return length(0, 255, 1)
	case given:
		return fmt.Errorf("%s takes no size", c.Type)
	}
	return nil
}
