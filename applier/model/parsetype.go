package model

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	typeParts  = regexp.MustCompile(`(?is)^\s*([a-z]+)\s*(?:\((.*)\))?\s*(?:\b(unsigned|signed))?(?:\s+zerofill)?\s*$`)
	typeSizes  = regexp.MustCompile(`^\s*(\d{1,6})\s*(?:,\s*(\d{1,2})\s*)?$`)
	firstLabel = regexp.MustCompile(`(?s)^\s*'((?:[^'\\]|''|\\.)*)'\s*(,|$)`)
)

// ParseType reads a MySQL type such as "varchar(20)" or "decimal(10,2) unsigned". Text is utf8mb4.
func ParseType(sqlType string) (Column, error) {
	parts := typeParts.FindStringSubmatch(sqlType)
	if parts == nil {
		return Column{}, errors.New("want a MySQL type alone, such as varchar(20) or decimal(10,2) unsigned")
	}
	name, arguments := strings.ToLower(parts[1]), parts[2]
	synonyms := map[string]string{"integer": "int", "numeric": "decimal", "dec": "decimal", "real": "double",
		"bool": "tinyint", "boolean": "tinyint", "geometrycollection": "geomcollection"}
	if strings.HasPrefix(name, "bool") {
		arguments = "1"
	}
	c := Column{Type: cmp.Or(synonyms[name], name), Unsigned: strings.EqualFold(parts[3], "unsigned")}
	class := c.Class()
	if class == Binary && !slices.Contains([]string{"binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob"}, c.Type) {
		return Column{}, fmt.Errorf("%.20s is not a MySQL type: want one such as bigint, varchar(20) or datetime(6)", name)
	}
	if parts[3] != "" && class > Double {
		return Column{}, fmt.Errorf("%s has no sign", c.Type)
	}
	if class == Text || class == Enum || class == Set {
		// MySQL 5.7 has this collation too.
		c.Charset, c.Collation = "utf8mb4", "utf8mb4_bin"
	}
	read := c.readSizes
	if class == Enum || class == Set {
		read = c.readLabels
	}
	if err := read(arguments); err != nil {
		return Column{}, err
	}
	return c, nil
}

func (c *Column) readLabels(list string) error {
	unescape := strings.NewReplacer("''", "'", `\'`, "'", `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00")
	for more := true; more; {
		label := firstLabel.FindStringSubmatch(list)
		if label == nil {
			return fmt.Errorf("want labels in single quotes, as in %s('a','b')", c.Type)
		}
		c.Labels = append(c.Labels, unescape.Replace(label[1]))
		list, more = list[len(label[0]):], label[2] == ","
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
	case c.Type == "char" || c.Type == "binary":
		return length(0, 255, 1)
	case c.Type == "varchar" || c.Type == "varbinary":
		return length(0, 65535, -1)
	case given:
		return fmt.Errorf("%s takes no size", c.Type)
	}
	return nil
}
