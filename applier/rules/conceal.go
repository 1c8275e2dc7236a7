package rules

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// Errors reach logs and a job's status, and bad rows the reject file, so neither may hold what a rule drops or masks.

// Hides tells whether the rule drops or masks a column.
func (r *Route) Hides() bool { return len(r.hidden) > 0 }

// HidesKey tells whether Conceal removes part of what identifies a row.
func (r *Route) HidesKey() bool {
	key := r.From.Identity()
	return r.Hides() && (key == nil || slices.ContainsFunc(key, r.hides))
}

func (r *Route) hides(column int) bool { return slices.Contains(r.hidden, column) }

// Conceal returns a row of From without the values that the rule drops or masks.
func (r *Route) Conceal(row model.Row) model.Row {
	row = slices.Clone(row)
	for _, i := range r.hidden {
		row[i] = model.Value{Kind: model.Absent}
	}
	return row
}

// concealError takes the values out of an expression's error, if it reads a hidden column.
func (r *Route) concealError(e *expression, row model.Row, err error) error {
	if _, lacks := errors.AsType[*missingColumnError](err); err == nil || lacks || endpoint.IsRetryable(err) || !slices.ContainsFunc(e.reads, r.hides) {
		return err
	}
	// A value that is shorter would match parts of the error's own words.
	const fewestBytes = 4
	text := withoutValues(err.Error())
	for _, i := range e.reads {
		if r.hides(i) && len(row[i].Text) >= fewestBytes {
			text = strings.ReplaceAll(text, row[i].Text, ellipsis)
		}
	}
	return errors.New(text)
}

// WithoutValues returns an error that says the same, but quotes no value.
func WithoutValues(err error) error { return errors.New(withoutValues(err.Error())) }

const ellipsis = "…"

// quotedValue matches the ways in which errors show a value. Its groups are the words before one that is not in quotes.
var quotedValue = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"|\B'.*'\B|\[.*\]|(invalid operation: (?:int|float)|invalid date |unknown time zone |error parsing regexp: ).*|(^|[^\w(,])-?\d[\w.:+-]*\b`)

func withoutValues(text string) string {
	return quotedValue.ReplaceAllString(text, "${1}${2}"+ellipsis)
}
