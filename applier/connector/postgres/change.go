package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/model"
)

// isComplete tells whether an image, if there is one, has every column. PostgreSQL computes none of MySQL's generated ones.
func isComplete(row model.Row) bool {
	return !slices.ContainsFunc(row, func(v model.Value) bool { return !v.Known() })
}

// change adds the statements for one change, whatever its images have.
func (s *script) change(l *Layout, c *model.Change) error {
	after := []model.Row{c.After}
	switch {
	case c.Before == nil && c.Upsert:
		return s.overwrite(l, after)
	case c.Before == nil:
		return s.insert(l, after)
	case c.Upsert && c.After != nil && isComplete(c.After):
		if l.identity == nil || slices.ContainsFunc(l.identity, func(i int) bool { return c.Before[i] != c.After[i] }) {
			if err := s.change(l, &model.Change{Before: c.Before, Upsert: true}); err != nil {
				return err
			}
		}
		return s.overwrite(l, after)
	}

	st := statement{layout: l}
	join, condition, err := st.locate(c.Before)
	if errors.Is(err, errCannotHold) {
		// No row can have such a value.
		if err = errMissing; c.Upsert {
			return nil
		}
	}
	if err != nil {
		return err
	}
	assignments, err := st.assign(c)
	if err != nil {
		return err
	}
	sql, keyword := "DELETE FROM "+l.From+" t", " USING "
	if assignments != "" {
		sql, keyword = "UPDATE "+l.From+" t SET "+assignments, " FROM "
	} else if c.After != nil {
		sql, keyword = "SELECT FROM "+l.From+" t", ", "
	}
	if join != "" {
		sql += keyword + join
	}
	least := 1
	if c.Upsert {
		least = 0
	}
	s.add(sql+" WHERE "+condition, st.params, nil, least)
	return nil
}

// statement gathers the parameters of an UPDATE or DELETE of one row.
type statement struct {
	layout *Layout
	params [][]byte
}

// param returns the SQL for a value of the column at i.
func (st *statement) param(i int, v model.Value) (string, error) {
	codec := &st.layout.Codecs[i]
	text, null, err := codec.inserted(v)
	if err != nil || null {
		return "NULL", err
	}
	st.params = append(st.params, []byte(text))
	return fmt.Sprintf("$%d::%s", len(st.params), codec.Cast), nil
}

// locate returns the condition on t for the row with an image, and what it needs joined.
// Without a key, that is any one row that has all the image's values.
func (st *statement) locate(image model.Row) (join, condition string, err error) {
	l := st.layout
	positions := l.identity
	keyed := positions != nil && !slices.ContainsFunc(positions, func(i int) bool { return !image[i].Known() })
	if !keyed {
		positions = slices.DeleteFunc(slices.Clone(l.written), func(i int) bool {
			return !image[i].Known() || l.Table.Columns[i].Generated == model.Virtual
		})
	}
	if len(positions) == 0 {
		return "", "", errors.New("the row image has no column to find the row by: set binlog_row_image = FULL on the source, and reset the job")
	}
	terms := make([]string, len(positions))
	for n, i := range positions {
		codec := &l.Codecs[i]
		value, err := st.param(i, image[i])
		switch {
		case err != nil:
			return "", "", err
		case image[i].Kind == model.Null:
			terms[n] = codec.Name + " IS NULL"
		case codec.field.Base == "json" || codec.field.Base == "xml": // which have no equality
			terms[n] = codec.Name + "::text = " + value + "::text"
		default:
			terms[n] = codec.Name + " = " + value
		}
	}
	if condition = strings.Join(terms, " AND "); keyed {
		return "", condition, nil
	}
	return fmt.Sprintf("(SELECT tableoid, ctid FROM %s WHERE %s LIMIT 1) one(part, place)", l.From, condition), "t.tableoid = one.part AND t.ctid = one.place", nil
}

// assign returns the SET list for the values that an update changes.
func (st *statement) assign(c *model.Change) (string, error) {
	var assignments []string
	for _, i := range st.layout.written {
		if c.After == nil || c.After[i].Kind == model.Absent || c.After[i] == c.Before[i] && slices.Contains(st.layout.identity, i) {
			continue
		}
		value, err := st.param(i, c.After[i])
		if err != nil {
			return "", err
		}
		assignments = append(assignments, st.layout.Codecs[i].Name+" = "+value)
	}
	return strings.Join(assignments, ", "), nil
}
