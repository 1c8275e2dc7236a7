package conflict

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"binraft/applier/model"
)

// message is a signal as it stands in the log. It names its columns, since the sides may order them differently.
type message struct {
	model.Signal
	Table model.Name       `json:"table"`
	Key   map[string]value `json:"key"`
	Row   map[string]value `json:"row,omitempty"`
}

// value is NULL without Bytes. Typed is the model.Value.SQL of a JSON document.
type value struct {
	Bytes []byte `json:"bytes"`
	Typed []byte `json:"typed,omitempty"`
}

// Encode returns the stored form of a signal.
func Encode(signal *model.Change) []byte {
	m := message{Signal: *signal.Signal, Table: signal.Table.Name, Key: map[string]value{}}
	put := func(values map[string]value, row model.Row, i int) {
		if row[i].Kind == model.Present {
			values[signal.Table.Columns[i].Name] = value{Bytes: []byte(row[i].Text), Typed: []byte(row[i].SQL)}
		} else if row[i].Kind == model.Null {
			values[signal.Table.Columns[i].Name] = value{}
		}
	}
	for _, i := range signal.Table.Identity() {
		put(m.Key, signal.Before, i)
	}
	if signal.After != nil {
		m.Row = map[string]value{}
		for i := range signal.After {
			put(m.Row, signal.After, i)
		}
	}
	encoded, _ := json.Marshal(m) // only text, numbers and bytes
	return encoded
}

// Decode returns a signal as a change of its table, or nil if lookup gives none.
func Decode(encoded string, lookup func(model.Name) *model.Table) (*model.Change, error) {
	var m message
	if err := json.Unmarshal([]byte(encoded), &m); err != nil {
		return nil, fmt.Errorf("a row of binraft.signals is damaged: %w", err)
	} else if !slices.Contains([]string{report, resend, ack}, m.Kind) {
		return nil, errors.New("the job in the other direction sends a signal that this binraft does not know: upgrade it")
	}
	table := lookup(m.Table)
	if table == nil {
		return nil, nil
	}
	for name, v := range m.Row {
		if len(v.Typed) > 0 && !isDocument(string(v.Typed)) {
			return nil, fmt.Errorf("a row of binraft.signals is damaged: its value of %s is no JSON document", name)
		}
	}
	row := func(values map[string]value) model.Row {
		if values == nil {
			return nil
		}
		row := make(model.Row, len(table.Columns))
		for name, v := range values {
			if i := table.Index(name); i >= 0 && v.Bytes == nil {
				row[i].Kind = model.Null
			} else if i >= 0 {
				row[i] = model.Of(string(v.Bytes))
			}
		}
		return row
	}
	change := &model.Change{Table: table, Before: row(m.Key), After: row(m.Row), Signal: &m.Signal}
	for name, v := range m.Row {
		if i := table.Index(name); i >= 0 && table.Columns[i].Class() == model.JSON {
			change.After[i].SQL = string(v.Typed)
		}
	}
	if change.Before == nil || slices.ContainsFunc(table.Identity(), func(i int) bool { return !change.Before[i].Known() }) {
		return nil, fmt.Errorf("the two sides have different keys for %s: make them the same", table.Name)
	}
	return change, nil
}
