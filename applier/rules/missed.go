package rules

import (
	"strings"

	"binraft/applier/model"
)

// Missed tells whether a lookup has ever found no row in a table. Otherwise no insert there changes what one has returned.
func (r *Rules) Missed(table model.Name) bool {
	if r.lookups == nil {
		return false
	}
	for name := range r.lookups.missed.Range {
		if strings.EqualFold(name.(model.Name).String(), table.String()) {
			return true
		}
	}
	return false
}
