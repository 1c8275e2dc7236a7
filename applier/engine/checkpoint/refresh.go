package checkpoint

import (
	"encoding/base64"
	"slices"

	"binraft/applier/model"
)

// Refresh tells that the rows of a pinned copy are being brought to a later snapshot. Until that is done, each
// row that has changed since Copy.Snapshot may be on a target in any of its states, or not at all.
type Refresh struct {
	// Cascaded has the rows that cascades may have changed, of which no log tells. Their values are those of Columns.
	Columns  []int      `json:"columns,omitempty"`
	Cascaded [][]string `json:"cascaded,omitempty"`
	// Incomplete tells that there were such rows which could not be kept.
	Incomplete bool `json:"incomplete,omitempty"`
}

const null = "-"

// Keep adds a row, whose values in Columns must be known.
func (r *Refresh) Keep(row model.Row) {
	texts := make([]string, len(r.Columns))
	for j, i := range r.Columns {
		if texts[j] = null; row[i].Kind == model.Present {
			texts[j] = base64.RawStdEncoding.EncodeToString([]byte(row[i].Text))
		}
	}
	r.Cascaded = append(r.Cascaded, texts)
}

// Rows returns those that were kept, or false if they are not all, or do not fit a table of so many columns.
func (r *Refresh) Rows(width int) (rows []model.Row, complete bool) {
	if r.Incomplete || slices.ContainsFunc(r.Columns, func(i int) bool { return i < 0 || i >= width }) {
		return nil, false
	}
	for _, texts := range r.Cascaded {
		if len(texts) != len(r.Columns) {
			return nil, false
		}
		row := make(model.Row, width)
		for j, i := range r.Columns {
			if texts[j] == null {
				row[i].Kind = model.Null
			} else if text, err := base64.RawStdEncoding.DecodeString(texts[j]); err == nil {
				row[i] = model.Of(string(text))
			} else {
				return nil, false
			}
		}
		rows = append(rows, row)
	}
	return rows, true
}

// refreshes tells whether one of the source's copies has a Refresh.
func (s *Source) refreshes() bool {
	return slices.ContainsFunc(s.Copies, func(c *Copy) bool { return c.Refresh != nil })
}
