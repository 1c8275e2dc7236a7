package binlog

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
)

// transaction is the progress through a group that has arrived whole.
type transaction struct {
	// head is what all of its items share.
	head model.Transaction
	// open tells that items remain.
	open    bool
	skipped bool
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
		head: model.Transaction{Source: s.config.Source, GTID: g.gtid, Time: g.time, ServerID: g.serverID, File: g.file, Offset: g.offset, XID: g.xid}}
	if len(s.bindings) > mostBindings {
		clear(s.bindings)
	}
	if g.problem != nil && !t.skipped {
		return g.problem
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
	if t.skipped || s.config.DDLOnly {
		return nil
	} else if t.content.loadsFile {
		return statementFormat("LOAD DATA")
	}
	t.rows, t.undone = t.content.rows.cursor(), t.content.undone
	return nil
}

// commitXA gives the current transaction the content of its first half.
func (s *Stream) commitXA() (err error) {
	t := &s.current
	first := s.prepares.remove(s.group.xa)
	if first.content == nil && !t.skipped && !s.config.DDLOnly && !s.config.Skip.Contains(first.gtid) {
		if first, err = s.recall(&s.group, first.place); err != nil {
			return err
		}
	}
	t.head.Prepare, t.skipped = first.gtid, t.skipped || s.config.Skip.Contains(first.gtid)
	if first.content != nil {
		t.content = first.content
	}
	if t.skipped {
		return nil
	}
	return t.content.problem
}

// part returns the current transaction's next item. Statements come first, so
// that one in statement format stops the stream before any row is delivered.
func (s *Stream) part() (Item, error) {
	t := &s.current
	item := Item{Transaction: t.head, Prepared: s.group.ending == xaPrepared}
	for t.statements.more() && item.DDL == nil {
		if err := s.readDDL(&item); err != nil {
			return item, err
		}
	}
	if item.DDL != nil {
		item.More = s.group.explicit
	} else if err := s.readRows(&item); err != nil {
		return item, err
	}
	item.Bookkeeping = t.own && !t.foreign
	if !item.More {
		t.close()
	}
	return item, nil
}

func (s *Stream) readDDL(item *Item) error {
	t := &s.current
	_, body, err := t.statements.next()
	if err != nil {
		return err
	}
	text, session, err := s.group.readStatement(body)
	var after *catalog.Catalog
	var ddl *model.DDL
	if err == nil {
		after, ddl, err = s.catalog.Follow(text, session, s.config.Schemas)
	}
	switch isDML := errors.Is(err, catalog.ErrDML); {
	case isDML && (t.skipped || s.config.DDLOnly):
		return nil
	case isDML:
		return statementFormat(text)
	case err != nil && t.skipped:
		s.config.Log.WithField("gtid", t.head.GTID).WithError(err).Warn("skipping a statement whose effect on the definitions is not known")
		return nil
	case err != nil:
		return fmt.Errorf("its statement %s cannot be followed: %w", shorten(text), err)
	case ddl == nil:
		return nil
	}
	if after != s.catalog {
		s.catalog, item.Catalog = after, after
	}
	schemas := schemasOf(ddl)
	for _, schema := range schemas {
		t.touch(schema)
	}
	if len(schemas) == 0 || slices.ContainsFunc(schemas, func(schema string) bool { return schema != model.OwnSchema }) {
		item.DDL = ddl
	}
	return nil
}

var firstValue = regexp.MustCompile(`['"]|\b\d`)

// statementFormat shows the statement only up to its first value, which may be one that the job withholds.
func statementFormat(text string) error {
	if at := firstValue.FindStringIndex(text); at != nil {
		text = text[:at[0]] + "…"
	}
	return fmt.Errorf("it was logged as the statement %s, and not as rows; set binlog_format=ROW on the source and in every session", shorten(text))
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
