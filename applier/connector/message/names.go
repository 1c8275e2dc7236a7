package message

import (
	"context"
	"fmt"

	"binraft/applier/model"
)

// NameChecker is a Sink that derives names, such as topics, from those of tables.
type NameChecker interface {
	CheckNames(ctx context.Context, tables []*model.Table) error
}

// CheckNames is WriterParts.CheckNames, for a sink that is a NameChecker.
func (w *Writer) CheckNames(ctx context.Context, tables []*model.Table) error {
	if namer, names := w.sink.(NameChecker); names {
		return namer.CheckNames(ctx, tables)
	}
	return nil
}

// CheckDistinct fails if two tables that the template's fields tell apart would still share a destination, such as a topic.
// Tables share one on purpose where the template leaves out what they differ in. Canonical is equal for names that the target takes for one.
func (t Template) CheckDistinct(destination string, tables []*model.Table, canonical func(string) string) error {
	seen := map[string]model.Name{}
	for _, table := range tables {
		name := canonical(t.Name(table.Name))
		if other, taken := seen[name]; taken && t.tellsApart(other, table.Name) {
			return fmt.Errorf("%s and %s would share the %s %s: give one of them another name with a rule's `to`, or exclude it", other, table.Name, destination, name)
		}
		seen[name] = table.Name
	}
	return nil
}

func (t Template) tellsApart(a, b model.Name) bool {
	for _, part := range t {
		if part.Field && (part.Text == "schema" && a.Schema != b.Schema || part.Text == "table" && a.Table != b.Table) {
			return true
		}
	}
	return false
}
