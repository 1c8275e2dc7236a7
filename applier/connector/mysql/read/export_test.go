package read

import (
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// CursorsAround returns the tasks on either side of a cut after a row.
func CursorsAround(table *model.Table, row model.Row) (after, through endpoint.Cursor) {
	k, _ := keyOf(table)
	return span{after: k.boundOf(row)}.cursor(), span{through: k.boundOf(row)}.cursor()
}
