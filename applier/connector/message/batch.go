package message

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"binraft/applier/model"
)

// batch collects messages for one Send. They point into buf, or into an array that it has outgrown.
type batch struct {
	*settings
	buf      []byte
	messages []Message
	// event lives here so that encoding a row allocates nothing.
	event rowEvent
}

// add appends the messages of a change, or none if it fails. An insert without a GTID is a copied row.
func (b *batch) add(from *origin, s *shape, c *model.Change, commit bool) (err error) {
	bytesBefore, messagesBefore := len(b.buf), len(b.messages)
	b.event = rowEvent{origin: from, shape: s, before: c.Before, after: c.After, index: c.Index, commit: commit}
	switch {
	case from.gtid == "" && c.Before == nil:
		err = b.addRow(opCopy, nil)
	case b.skips(from, c):
	case c.Before == nil:
		err = b.addRow(opInsert, nil)
	case c.After == nil:
		err = b.addRow(opDelete, nil)
	case !s.keyChanges(c) || !b.Partitioned && b.Format != Debezium:
		err = b.addRow(opUpdate, nil)
	case !c.Complete():
		err = errors.New("the update changes the key, and the log lacks columns of the new row: set binlog_row_image = FULL on the source")
	default:
		b.event.after, b.event.commit = nil, false
		if err = b.addRow(opDelete, c.After); err == nil {
			b.event.before, b.event.after, b.event.commit = nil, c.After, commit
			err = b.addRow(opInsert, c.Before)
		}
	}
	if err != nil {
		b.buf, b.messages = b.buf[:bytesBefore], b.messages[:messagesBefore]
	}
	return err
}

// skips tells a change of a kind that skipped.operations names.
func (b *batch) skips(from *origin, c *model.Change) bool {
	letter := "u"
	if c.Before == nil {
		letter = "c"
	} else if c.After == nil {
		letter = "d"
	}
	return from.gtid != "" && strings.Contains(b.skipped, letter)
}

// addRow appends the message of b.event. Other is the row of the other half of a change of key.
func (b *batch) addRow(op operation, other model.Row) (err error) {
	e := &b.event
	e.op, e.id = op, b.addID(byte(op))
	m := Message{Table: e.shape.table.Name, ID: e.id}
	if b.Partitioned {
		m.Keyless = e.shape.identity == nil
		m.Key, err = b.addKey(e.row())
		if err == nil && other != nil && op == opDelete {
			m.NewKey, err = b.addBareKey(other)
		} else if err == nil && other != nil {
			m.OldKey, err = b.addBareKey(other)
		}
		if err != nil {
			return err
		}
	}
	start := len(b.buf)
	if b.buf, err = b.format.appendRow(b.buf, e); err != nil {
		return err
	}
	m.Value = b.since(start)
	size := len(m.ID) + len(m.Key) + len(m.Value) + len(m.OldKey) + len(m.NewKey)
	if most := b.MaxBytes; most > 0 && size > most {
		return fmt.Errorf("its message has %d bytes, and the target takes %d: raise the target's limit, or drop the large column with a rule", size, most)
	}
	b.messages = append(b.messages, m)
	if op == opDelete && m.Key != nil && b.tombstones {
		b.messages = append(b.messages, Message{Kind: Tombstone, Table: m.Table, ID: b.addID('t'), Key: m.Key, NewKey: m.NewKey})
	}
	return nil
}

func (b *batch) addID(letter byte) []byte {
	start := len(b.buf)
	b.buf = append(strconv.AppendInt(append(b.buf, b.event.prefix...), int64(b.event.index), 10), letter)
	return b.since(start)
}

func (b *batch) addKey(row model.Row) (_ []byte, err error) {
	start := len(b.buf)
	b.buf, err = b.format.appendKey(b.buf, b.event.shape, row, b.event.id)
	return b.since(start), err
}

// addBareKey is for a header. Kafka Connect's default converter makes a map of that, on which
// Debezium's JDBC sink fails if its values differ in type. So it has no schema, and is left out if that may still be so.
func (b *batch) addBareKey(row model.Row) ([]byte, error) {
	if b.Schema && len(b.event.shape.identity) > 1 {
		return nil, nil
	}
	key, err := b.addKey(row)
	if err == nil && b.Schema {
		_, key, _ = bytes.Cut(key[:len(key)-1], []byte(`,"payload":`))
	}
	return key, err
}

// since returns what was appended after start, and nil for nothing.
func (b *batch) since(start int) []byte {
	if start == len(b.buf) {
		return nil
	}
	return b.buf[start:len(b.buf):len(b.buf)]
}
