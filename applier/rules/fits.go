package rules

import (
	"strings"

	"binraft/applier/model"
)

// Fits tells whether a table fits SCHEMA.TABLE or a bare TABLE, with the wildcards of `tables` and letter case as the source compares it.
func (r *Rules) Fits(text string, name model.Name) bool {
	if !strings.Contains(text, ".") {
		return r.matchesPart(text, name.Table)
	}
	return r.matches(newPattern(text), name)
}
