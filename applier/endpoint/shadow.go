package endpoint

import (
	"context"
	"errors"

	"binraft/applier/model"
)

// Shadow is a table that a resync fills beside the one that readers use, and that then takes its place.
type Shadow struct {
	// Name is the shadow's own, in the schema of Table.
	Name model.Name
	// Table is the definition that it is to have, under the name that it will take.
	Table *model.Table
	// Was is the definition that the job last gave the table of that name, or nil if it has made none there.
	// If Was is Unknown, it has only the names of the columns.
	Was *model.Table
	// Stale has the keys that the job has given to tables which later swaps will replace. The source may no longer have them.
	Stale []model.ChildKey
}

// Shadows replaces the tables of a database. Its calls overlap no other call of their Writer.
type Shadows interface {
	// CheckReplace fails if replacing a table would lose data that the job cannot bring back, such as a column
	// of the target's own, or if the account may not replace it. Was is as in Shadow. A missing table passes.
	CheckReplace(ctx context.Context, was *model.Table) error
	// Inspect tells whether a table is there, and whether it has rows.
	Inspect(ctx context.Context, table model.Name) (exists, hasRows bool, err error)
	// CreateShadow makes an empty shadow, in place of an earlier one. It has neither foreign keys nor triggers.
	// It keeps what a DBA has changed in the table that it is to replace: indexes, types, the engine.
	CreateShadow(ctx context.Context, shadow Shadow) error
	// SwapShadows puts filled shadows in their tables' places. A reader sees all old rows or all new ones. What referred
	// to a table refers to its successor, which also has its foreign keys. The call may be repeated after a crash
	// at any point: a shadow that is gone has been swapped. With ErrTableBusy it has changed nothing.
	SwapShadows(ctx context.Context, shadows []Shadow) error
	// DropShadow removes a shadow, if it is there.
	DropShadow(ctx context.Context, name model.Name) error
	// SetAside renames a table within its schema. It does nothing if the table is missing, or the new name is taken.
	SetAside(ctx context.Context, table, as model.Name) error
}

// ErrTableBusy tells that others have kept a table in use for longer than a swap waits.
var ErrTableBusy = errors.New("an open transaction on the target is using the table")

// Unrepeatable is a target's refusal of DDL for a reason that a new copy of its tables takes away: the rows or the
// table that it has do not allow the statement, or only the source knows the outcome. The statement has changed nothing.
type Unrepeatable struct{ Cause error }

func (u *Unrepeatable) Error() string { return u.Cause.Error() }
func (u *Unrepeatable) Unwrap() error { return u.Cause }
