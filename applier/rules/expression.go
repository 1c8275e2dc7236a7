package rules

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"

	"binraft/applier/model"
)

// expression is compiled for one definition of a table.
type expression struct {
	// label says where it stands in its rule.
	label   string
	program *vm.Program
	reads   []int
	queries []*lookup
	// copies names the column that is all of the expression, if one is.
	copies string
	// result is the type of its values, with Type "" if that is not known.
	result model.Column
}

// missingColumnError names a column that the row image lacks, and the setting that would log it.
type missingColumnError struct{ column, setting string }

func missingColumn(column *model.Column, v model.Value) error {
	if v.Kind == model.Patch {
		return &missingColumnError{column.Name, "binlog_row_image=FULL and binlog_row_value_options=''"}
	}
	return &missingColumnError{column.Name, "binlog_row_image=FULL"}
}

func (e *missingColumnError) Error() string {
	return fmt.Sprintf("the rule needs column %s, which the row image lacks: set %s on the source", e.column, e.setting)
}

func (e *expression) evaluate(row model.Row) (any, error) {
	value, err := vm.Run(e.program, newEvaluation(row, e.reads))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", e.label, withoutSnippet(err))
	}
	return value, nil
}

// withoutSnippet drops the excerpt of the expression that the library adds to an error.
func withoutSnippet(err error) error {
	located, is := errors.AsType[*file.Error](err)
	if !is {
		return err
	} else if located.Prev != nil {
		return located.Prev
	}
	return errors.New(located.Message)
}

// holds is false for NULL, as in SQL.
func (e *expression) holds(row model.Row) (bool, error) {
	value, err := e.evaluate(row)
	if err != nil {
		return false, err
	}
	if value, err = truth(value); err != nil {
		return false, fmt.Errorf("%s: %w", e.label, err)
	}
	return value == true, nil
}

func (e *expression) valueFor(column *model.Column, row model.Row) (model.Value, error) {
	value, err := e.evaluate(row)
	if err != nil {
		return model.Value{}, err
	} else if value == nil {
		return model.Value{Kind: model.Null}, nil
	}
	text, err := textOf(value)
	if err != nil {
		return model.Value{}, fmt.Errorf("%s: %w", e.label, err)
	}
	// Parse refuses digits that a FLOAT or DOUBLE would lose, so a computed number is rounded first.
	if number, isNumber := approximate(value); isNumber && column.Class() == model.Float {
		text = strconv.FormatFloat(number, 'g', -1, 32)
	} else if isNumber && column.Class() == model.Double {
		text = strconv.FormatFloat(number, 'g', -1, 64)
	}
	parsed, err := column.Parse(text)
	if err != nil {
		return model.Value{}, fmt.Errorf("%w; change its expression, or give it a type with {value: ..., type: ...}", err)
	}
	return parsed, nil
}
