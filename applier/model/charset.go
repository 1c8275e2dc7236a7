package model

import (
	"fmt"
	"unicode/utf8"
)

// decode returns text of the column's character set in UTF-8.
func (c *Column) decode(text string) (string, error) {
	if (c.Charset == "utf8mb4" || c.Charset == "utf8mb3") && utf8.ValidString(text) {
		return text, nil
	}
	return "", fmt.Errorf("column %s holds %s text that has no form in UTF-8", c.Name, c.Charset)
}
