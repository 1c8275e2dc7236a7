package postgres

import (
	"errors"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
)

// unrepeatable is a refusal of DDL that a new copy of its tables mends.
func unrepeatable(format string, args ...any) error {
	return &endpoint.Unrepeatable{Cause: fmt.Errorf(format, args...)}
}

// isUnrepeatable also tells PostgreSQL's refusals that are about a table's rows or columns. Those
// about privileges, or about a view that depends on a column, would meet a new copy too.
func isUnrepeatable(err error) bool {
	const (
		undefinedColumn, duplicateColumn, tooManyColumns  = "42703", "42701", "54011"
		datatypeMismatch, cannotCoerce, invalidDefinition = "42804", "42846", "42P16"
	)
	_, marked := errors.AsType[*endpoint.Unrepeatable](err)
	return marked || refused(err) || slices.Contains([]string{undefinedTable, undefinedColumn, duplicateColumn, tooManyColumns,
		datatypeMismatch, cannotCoerce, invalidDefinition}, sqlState(err))
}
