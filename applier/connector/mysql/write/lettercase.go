package write

import (
	"context"
	"fmt"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// foldsNames tells a server that ignores the case of the names of schemas and tables.
func (w *Writer) foldsNames() (folds bool, err error) {
	if w.lowerCase == "" {
		w.lowerCase, err = w.control.conn.Value("@@lower_case_table_names")
	}
	return w.lowerCase == "1" || w.lowerCase == "2", err
}

// fold returns a name as the server compares it.
func fold(folds bool, name model.Name) model.Name {
	if folds {
		return name.Lower()
	}
	return name
}

// CheckNames is WriterParts.CheckNames, for a server that ignores the case of names.
func (w *Writer) CheckNames(ctx context.Context, tables []*model.Table) error {
	defer w.watch(ctx)()
	seen := map[model.Name]model.Name{}
	w.schemas = map[string]string{}
	for _, table := range tables {
		name, lower := table.Name, table.Name.Lower()
		clash := ""
		if other, taken := seen[lower]; taken {
			clash = fmt.Sprintf("%s and %s would be one table", other, name)
		} else if other, taken := w.schemas[lower.Schema]; taken && other != name.Schema {
			clash = fmt.Sprintf("%s and %s would be one schema", other, name.Schema)
		}
		if seen[lower], w.schemas[lower.Schema] = name, name.Schema; clash == "" {
			continue
		}
		if folds, err := w.foldsNames(); err != nil || !folds {
			return classify(err)
		}
		return fmt.Errorf("%s, as its lower_case_table_names is %s: rename one with a rule's `to`, or exclude it", clash, w.lowerCase)
	}
	return nil
}

// dropSchema spares a schema that only seems to be the source's: one that differs from it in case, and has the job's tables.
func (w *Writer) dropSchema(schema string) error {
	if other, known := w.schemas[strings.ToLower(schema)]; known && other != schema {
		if folds, err := w.foldsNames(); err != nil || folds {
			return err
		}
	}
	return w.define(nil, "DROP DATABASE IF EXISTS "+sqllex.QuoteName(schema), true)
}
