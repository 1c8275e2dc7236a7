package endpoint

import (
	"context"

	"binraft/applier/model"
)

// Namer is a Writer that derives names of its own from those of tables, such as topics or keys, and might give two tables the same.
type Namer interface {
	// CheckNames gets all of the job's tables, as they are about to be, before anything of a new one is written.
	CheckNames(ctx context.Context, tables []*model.Table) error
}
