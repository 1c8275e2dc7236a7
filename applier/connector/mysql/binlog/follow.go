package binlog

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// announcePause is the least time between two items that have a new catalog only for what can be lost without harm.
// A job saves each, and tables may come and go in other schemas at any rate.
const announcePause = 10 * time.Second

// setCatalog changes the catalog in a way that the next item tells of.
func (s *Stream) setCatalog(after *catalog.Catalog) {
	if after != s.catalog {
		s.catalog, s.announced = after, time.Time{}
	}
}

// announce gives an item the catalog, if that is due.
func (s *Stream) announce(item *Item) {
	if item.Catalog != nil || s.catalog != s.told && !item.Prepared && time.Since(s.announced) >= announcePause {
		item.Catalog, s.told, s.announced = s.catalog, s.catalog, time.Now()
	}
}

// readStatement takes the current transaction's next statement.
func (s *Stream) readStatement(item *Item) error {
	t := &s.current
	kind, body, err := t.statements.next()
	if err != nil {
		return err
	}
	q, err := s.group.readQuery(kind, body)
	if err != nil && t.skipped {
		return nil
	} else if err != nil {
		return err
	} else if q.threadSpecific && s.followTemporary(q) {
		return nil
	}
	after, ddl, err := s.catalog.Follow(q.text, q.session, s.config.Schemas)
	switch {
	case errors.Is(err, catalog.ErrDML):
		if !t.skipped {
			s.traceDML(item, q)
		}
		return nil
	case err != nil || ddl != nil && q.garbled:
		ddl = s.followUnreadable(item, q, err)
	case ddl != nil:
		s.followDDL(q, after, ddl)
	}
	if ddl == nil {
		return nil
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

// followTemporary takes DDL on temporary tables, and is false for another statement.
func (s *Stream) followTemporary(q query) bool {
	after, names := s.catalog.FollowTemporary(q.text, q.session, s.thread(q), s.group.time, s.config.Schemas)
	if slices.ContainsFunc(names, func(name model.Name) bool { return after.Table(name) != nil }) {
		s.setCatalog(after)
	}
	s.catalog = after
	return names != nil
}

func (s *Stream) followDDL(q query, after *catalog.Catalog, ddl *model.DDL) {
	if ddl.Template != nil && s.isTemporary(q, ddl.Template.Name) && s.config.Schemas(ddl.Tables[0].After.Name.Schema) {
		created := &model.Table{Name: ddl.Tables[0].After.Name, Unknown: "it was created like a temporary table"}
		after, ddl.Tables[0].After = after.With(created), created
	}
	s.setCatalog(after)
	if schemas := schemasOf(ddl); len(schemas) > 0 && !slices.ContainsFunc(schemas, func(schema string) bool { return schema != model.OwnSchema }) {
		return
	}
	after = after.WithPrograms(after.Programs().After(ddl, after.IgnoresCase()))
	if s.source.failure == nil && !after.Programs().Same(s.catalog.Programs()) {
		clear(s.source.asked) // it may have brought a table of which nothing is known
	}
	// To forget that a table came or went can only add doubts.
	if ddl.Kind == model.DropTable || ddl.Kind == model.CreateTable && !hasWord(q, "REFERENCES") {
		s.catalog = after
	}
	s.setCatalog(after)
}

// followUnreadable takes a statement of which not even the names can be read. A nil cause stands for q.garbled.
func (s *Stream) followUnreadable(item *Item, q query, cause error) *model.DDL {
	if cause == nil {
		cause = fmt.Errorf("it is not text in its client's character set, %s", q.charset)
	}
	after := s.catalog
	if hasWord(q, "TRIGGER", "VIEW", "FUNCTION", "PROCEDURE", "RENAME", "REFERENCES") {
		after = after.WithPrograms(after.Programs().Without(q.mayAccess))
	}
	reason := fmt.Sprintf("the statement %s cannot be followed: %v", brief(q.text), cause)
	after, ddl := after.Obscure(q.text, q.session, func(name model.Name) bool { return !s.current.skipped && q.mayAccess(name.Schema) }, reason)
	if s.setCatalog(after); ddl != nil {
		// No target can be given the statement, so its tables must be out of the replay before the DDL comes.
		for _, change := range ddl.Tables {
			s.noteUnlogged(item, []model.Name{change.After.Name}, reason)
		}
	}
	if !s.config.DDLOnly {
		s.config.Log.WithField("gtid", s.group.gtid).WithError(cause).Warnf("the statement %s is not understood, and is not passed on", brief(q.text))
	}
	return ddl
}

func hasWord(q query, words ...string) bool {
	return slices.ContainsFunc(sqllex.Tokens(q.text, sqllex.Dialect{Mode: q.session.SQLMode}), func(t sqllex.Token) bool { return t.Is(words...) })
}
