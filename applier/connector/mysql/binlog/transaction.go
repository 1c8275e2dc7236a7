package binlog

import (
	"errors"

	"binraft/applier/model"
)

// transaction is the progress through a group that has arrived whole.
type transaction struct {
	// head is what all of its items share.
	head model.Transaction
	// open tells that items remain.
	open    bool
	skipped bool
	// lost tells that its next item is to tell of content.loss.
	lost bool
	// content is the group's own, or that of the prepare which it commits.
	content          *content
	statements, rows cursor
	undone           []span
	// index counts the changes so far.
	index int
	// own and foreign tell whether it has touched binraft's schema, and any other.
	own, foreign bool
}

func (t *transaction) touch(schema string) {
	t.own, t.foreign = t.own || schema == model.OwnSchema, t.foreign || schema != model.OwnSchema
}

// isUndone tells whether the event at an offset was rolled back. Offsets must not fall from call to call.
func (t *transaction) isUndone(offset int64) bool {
	for len(t.undone) > 0 && t.undone[0].end <= offset {
		t.undone = t.undone[1:]
	}
	return len(t.undone) > 0 && t.undone[0].start <= offset
}

func (t *transaction) close() {
	if t.content != nil {
		t.content.reset()
	}
	*t = transaction{}
}

// begin makes the group that has just arrived the current transaction.
func (s *Stream) begin() error {
	g, t := &s.group, &s.current
	*t = transaction{open: true, skipped: s.config.Skip.Contains(g.gtid), content: &g.content,
		head: model.Transaction{Source: s.config.Source, GTID: g.gtid, Time: g.time, ServerID: g.serverID, File: g.file, Offset: g.offset, XID: g.xid, Thread: g.thread}}
	if len(s.bindings) > mostBindings {
		clear(s.bindings)
	}
	switch g.ending {
	case xaPrepared:
		s.prepares.add(g)
		return nil
	case xaRolledBack:
		t.head.Prepare = s.prepares.open[g.xa].gtid
		s.prepares.discard(g.xa)
		return nil
	case xaCommitted:
		if err := s.commitXA(); err != nil {
			return err
		}
	}
	t.statements = t.content.statements.cursor()
	if t.lost = t.content.loss != nil && !t.skipped; t.lost || t.skipped || s.config.DDLOnly {
		return nil
	}
	t.rows, t.undone = t.content.rows.cursor(), t.content.undone
	return nil
}

// commitXA gives the current transaction the content of its first half.
func (s *Stream) commitXA() (err error) {
	t := &s.current
	first := s.prepares.remove(s.group.xa)
	if first.content == nil && !t.skipped && !s.config.DDLOnly && !s.config.Skip.Contains(first.gtid) {
		place := first.place
		if first, err = s.recall(&s.group, place); errors.Is(err, errPrepareGone) {
			first.place, t.content.loss = place, err
		} else if err != nil {
			return err
		}
	}
	t.head.Prepare, t.skipped = first.gtid, t.skipped || s.config.Skip.Contains(first.gtid)
	if first.content != nil {
		t.content = first.content
	}
	return nil
}

// part returns the current transaction's next item. Statements come first, so
// that its first item tells of all rows that the log lacks.
func (s *Stream) part() (Item, error) {
	t := &s.current
	item := Item{Transaction: t.head, Prepared: s.group.ending == xaPrepared}
	if t.lost {
		if err := s.noteLoss(&item); err != nil {
			return item, err
		}
		t.lost = false
	}
	for t.statements.more() && item.DDL == nil {
		if err := s.readStatement(&item); err != nil {
			return item, err
		}
	}
	if item.DDL != nil {
		item.More = s.group.explicit
	} else if err := s.readRows(&item); err != nil {
		return item, err
	}
	s.announce(&item)
	item.Bookkeeping = t.own && !t.foreign
	if !item.More {
		t.close()
	}
	return item, nil
}

// schemasOf returns the schemas that a statement concerns, with repeats.
func schemasOf(ddl *model.DDL) (schemas []string) {
	if ddl.Database != "" {
		schemas = append(schemas, ddl.Database)
	}
	for _, change := range ddl.Tables {
		for _, table := range []*model.Table{change.Before, change.After} {
			if table != nil {
				schemas = append(schemas, table.Name.Schema)
			}
		}
	}
	return schemas
}
