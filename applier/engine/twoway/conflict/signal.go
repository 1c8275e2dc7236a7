package conflict

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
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
		if len(v.Typed) > 0 && !isDocument(string(v.Typed)) {
			return nil, fmt.Errorf("a row of binraft.signals is damaged: its value of %s is no JSON document", name)
		}
		if i := table.Index(name); i >= 0 && table.Columns[i].Class() == model.JSON {
			change.After[i].SQL = string(v.Typed)
		}
	}
	if change.Before == nil || slices.ContainsFunc(table.Identity(), func(i int) bool { return !change.Before[i].Known() }) {
		return nil, fmt.Errorf("the two sides have different keys for %s: make them the same", table.Name)
	}
	return change, nil
}

// expressionWords can build a value from literals, and nothing else.
const expressionWords = "AS BINARY BIT BLOB CAST COLUMNS CONCAT DATE DATETIME ERROR FROM IF JSON JSON_ARRAY JSON_OBJECT JSON_TABLE JSON_UNQUOTE " +
	"LIKE LONGBLOB MEDIUMBLOB ON PATH SELECT SIGNED TIME TIMESTAMP TINYBLOB UNSIGNED _binary typed v"

// isDocument tells whether SQL from a signal is one expression that only builds a value. Whoever can write to binraft.signals can send any.
func isDocument(sql string) bool {
	words, depth := strings.Fields(expressionWords), 0
	for lexer := sqllex.New(sql, sqllex.Dialect{Mode: sqllex.ANSIQuotes}); ; {
		switch t, err := lexer.Scan(); {
		case err != nil, depth == 0 && t.Spaced:
			return false
		case t.Is("("):
			depth++
		case t.Is(")"):
			if depth--; depth <= 0 {
				return depth == 0 && t.End == len(sql)
			}
		case t.Kind == sqllex.Word && slices.Contains(words, t.Text):
		case depth == 0, t.Kind != sqllex.String && t.Kind != sqllex.Number && !t.Is(",", "-"):
			return false
		}
	}
}
