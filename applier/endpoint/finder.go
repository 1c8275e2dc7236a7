package endpoint

import (
	"context"

	"binraft/applier/model"
)

// Finder reads a database target as its Writer has left it, with the parts of an unfinished transaction.
// Its calls overlap no other call of that Writer.
type Finder interface {
	// Definition returns a table as the target has it now, with its foreign keys, or nil.
	Definition(ctx context.Context, table model.Name) (*model.Table, error)
	// Find passes visit the rows of a search, each once, and visit may keep them.
	Find(ctx context.Context, search Search, visit func(model.Row) error) error
}

// SearchKeys is the most keys of a Search.
const SearchKeys = 500

// Search asks for the rows that have one of some keys. It may find others as well, which the caller sorts out.
//
// A target that is not MySQL need not know the collations. It finds a row if each text of its key either does not fold
// (see model.Equality), or folds as the key's does. So the caller spells a key in plain characters where that can be done.
type Search struct {
	Table *model.Table
	// Columns are positions in Table, and each of Keys has a present value for each of them.
	// A search by no columns has one empty key. It finds every row, with only the Needed columns.
	Columns []int
	Keys    []model.Row
	// Needed are the columns that the rows must have. Of the others they lack those that the target may not give back as it got them.
	Needed []int
}
