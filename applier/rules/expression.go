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

// lackingError tells of a column that a row image does not give.
type lackingError struct{ column, setting string }

func lacking(column *model.Column, v model.Value) error {
	if v.Kind == model.Patch {
		return &lackingError{column.Name, "binlog_row_image=FULL and binlog_row_value_options=''"}
	}
	return &lackingError{column.Name, "binlog_row_image=FULL"}
}

func (e *lackingError) Error() string {
	return fmt.Sprintf("the rule needs column %s, which the row image lacks: set %s on the source", e.column, e.setting)
}

func (e *expression) evaluate(row model.Row) (any, error) {
	value, err := vm.Run(e.program, newEvaluation(row, e.reads))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", e.label, withoutSnippet(err))
	}
	return value, nil
}

// withoutSnippet leaves out the lines in which the library draws the place of an error.
func withoutSnippet(err error) error {
	drawn, is := errors.AsType[*file.Error](err)
	if !is {
		return err
	} else if drawn.Prev != nil {
		return drawn.Prev
	}
	return errors.New(drawn.Message)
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
	// A computed number has no digits of its own that a FLOAT or DOUBLE would have to keep.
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
