package tail

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// Style is the form of the output.
type Style uint8

// Plain and Coloured are for people. JSON is an object a line, with whole rows.
const (
	Plain Style = iota
	Coloured
	JSON
)

// ANSI colours.
const (
	faint   = "2"
	red     = "31"
	green   = "32"
	yellow  = "33"
	magenta = "35"
)

// maxValueLength is where a value is cut for people, in characters or bytes.
const maxValueLength = 200

type printer struct {
	out   *bufio.Writer
	style Style
	// lastHeading is the latest transaction that got a heading, which its later parts share.
	lastHeading gtid.GTID
}

func newPrinter(out io.Writer, style Style) *printer {
	return &printer{out: bufio.NewWriter(out), style: style}
}

// print shows a transaction, unless there is nothing in it.
func (p *printer) print(t *model.Transaction) error {
	if t.DDL == nil && len(t.Changes) == 0 {
		return nil
	}
	if p.style != JSON {
		p.printText(t)
	} else if err := p.printJSON(t); err != nil {
		return err
	}
	return p.out.Flush()
}

func (p *printer) printText(t *model.Transaction) {
	if t.GTID != p.lastHeading {
		p.lastHeading = t.GTID
		fmt.Fprintln(p.out, p.paint(faint, t.Time.Local().Format("2006-01-02T15:04:05.000Z07:00")+" "+t.GTID.String()))
	}
	if t.DDL != nil {
		schema := ""
		if t.DDL.Session.Schema != "" {
			schema = "(in " + t.DDL.Session.Schema + ") "
		}
		fmt.Fprintf(p.out, "  %s %s\n", p.paint(magenta, "DDL   "), escape(schema+t.DDL.SQL))
	}
	for i := range t.Changes {
		c := &t.Changes[i]
		verb, colour := action(c)
		fmt.Fprintf(p.out, "  %s %s\n", p.paint(colour, strings.ToUpper(verb)), escape(c.Table.Name.String()+" "+describe(c)))
	}
}

func (p *printer) paint(colour, text string) string {
	if p.style != Coloured {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func action(c *model.Change) (verb, colour string) {
	switch {
	case c.Before == nil:
		return "insert", green
	case c.After == nil:
		return "delete", red
	}
	return "update", yellow
}

// describe gives all of an inserted or deleted row, and of an update the key and what has changed.
func describe(c *model.Change) string {
	if c.Before == nil {
		return assignments(c.Table, c.After, nil)
	} else if c.After == nil {
		return assignments(c.Table, c.Before, nil)
	}
	var changed []string
	for i, after := range c.After {
		if column := &c.Table.Columns[i]; after.Kind != model.Absent && after != c.Before[i] {
			changed = append(changed, fmt.Sprintf("%s: %s -> %s", column.Name, show(column, c.Before[i]), show(column, after)))
		}
	}
	return strings.TrimSpace("(" + assignments(c.Table, c.Before, c.Table.Identity()) + ") " + strings.Join(changed, ", "))
}

// assignments lists the known columns at the given positions, or with nil all of them.
func assignments(table *model.Table, row model.Row, positions []int) string {
	var parts []string
	for i, value := range row {
		if value.Known() && (positions == nil || slices.Contains(positions, i)) {
			parts = append(parts, table.Columns[i].Name+"="+show(&table.Columns[i], value))
		}
	}
	return strings.Join(parts, ", ")
}

func show(column *model.Column, value model.Value) string {
	switch value.Kind {
	case model.Absent:
		return "?"
	case model.Null:
		return "NULL"
	case model.Patch:
		return value.Text + column.Name + value.SQL
	}
	text, err := column.Show(value)
	var shown string
	switch class := column.Class(); {
	case err != nil || class.HoldsBytes():
		text, shown = value.Text, fmt.Sprintf("0x%.*X", maxValueLength, value.Text)
		if len(text) <= maxValueLength {
			return shown
		}
	case class.IsNumeric():
		return text
	default:
		start := fmt.Sprintf("%.*s", maxValueLength, text)
		if shown = start; class != model.JSON {
			shown = strconv.Quote(start)
		}
		if len(start) == len(text) {
			return shown
		}
	}
	return fmt.Sprintf("%s... (%d bytes)", shown, len(text))
}

// escape keeps text on its line, and keeps it from steering the terminal.
func escape(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// record is a line of JSON.
type record struct {
	GTID   gtid.GTID          `json:"gtid"`
	Time   time.Time          `json:"time"`
	Type   string             `json:"type"`
	Schema string             `json:"schema,omitempty"`
	Table  string             `json:"table,omitempty"`
	SQL    string             `json:"sql,omitempty"`
	Before map[string]*string `json:"before,omitempty"`
	After  map[string]*string `json:"after,omitempty"`
}

func (p *printer) printJSON(t *model.Transaction) error {
	encoder := json.NewEncoder(p.out)
	encoder.SetEscapeHTML(false)
	if t.DDL != nil {
		return encoder.Encode(record{GTID: t.GTID, Time: t.Time, Type: "ddl", Schema: t.DDL.Session.Schema, SQL: t.DDL.SQL})
	}
	for i := range t.Changes {
		c := &t.Changes[i]
		verb, _ := action(c)
		err := encoder.Encode(record{GTID: t.GTID, Time: t.Time, Type: verb, Schema: c.Table.Name.Schema, Table: c.Table.Name.Table,
			Before: object(c.Table, c.Before), After: object(c.Table, c.After)})
		if err != nil {
			return err
		}
	}
	return nil
}

// object has each value as text, so that no digit is lost, and bytes in hexadecimal.
func object(table *model.Table, row model.Row) map[string]*string {
	values := make(map[string]*string, len(row))
	for i, value := range row {
		switch column := &table.Columns[i]; value.Kind {
		case model.Null:
			values[column.Name] = nil
		case model.Patch:
			values[column.Name] = new(show(column, value))
		case model.Present:
			text, err := column.Show(value)
			if err != nil || column.Class().HoldsBytes() {
				text = fmt.Sprintf("0x%X", value.Text)
			}
			values[column.Name] = &text
		}
	}
	return values
}
