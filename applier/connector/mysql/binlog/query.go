package binlog

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/fields"
)

var errMalformedQuery = errors.New("it has a malformed query event")

// query is a query event, or the one that ends a LOAD DATA.
type query struct {
	session model.Session
	// raw is the statement in its client's charset, and lasts as long as the event. text is the same in UTF-8,
	// and is garbled if it has a word that is not text in that set.
	raw           []byte
	charset, text string
	garbled       bool
	// threadSpecific tells that the session matters to the statement, as it does to each that uses a temporary table.
	threadSpecific bool
	// accessed has the schemas of all tables that the server has opened, also for views, triggers and functions. It is nil
	// without listsSchemas, and if the server has given up: for over 16 schemas, or a table that a foreign key refers to.
	accessed     []string
	listsSchemas bool
}

// StatementText returns the statement in the body of a query event, in UTF-8, and the settings that its syntax depends on.
func StatementText(body []byte) (string, model.Session, error) {
	q, err := new(group).readQuery(binlog.Query, body)
	if err == nil && q.garbled {
		return "", q.session, fmt.Errorf("the statement %s is not text in its client's character set, %q", brief(q.text), q.charset)
	}
	return q.text, q.session, err
}

// readQuery reads an event in a group's statements.
func (g *group) readQuery(kind binlog.Type, body []byte) (query, error) {
	const loadFieldsSize = 13
	extraSize := uint64(0)
	if kind&^threadSpecific == executeLoad {
		extraSize = loadFieldsSize
	}
	event, ok := binlog.ParseQuery(body, extraSize)
	if !ok {
		return query{}, errMalformedQuery
	}
	session, clientCollation, err := sessionOf(event)
	if err != nil {
		return query{}, err
	}
	session.Micros += int64(g.seconds) * 1e6
	q := query{session: session, raw: event.Text, charset: catalog.Charset(clientCollation), threadSpecific: kind&threadSpecific != 0}
	if g.explicit && bytes.HasPrefix(q.raw, []byte("CREATE TABLE ")) {
		// The server writes the definition for a CREATE TABLE ... SELECT itself, and still names the client's character set.
		q.charset = "utf8mb4"
	}
	q.text, q.garbled = toUTF8(string(q.raw), q.charset, session.SQLMode)
	q.accessed, q.listsSchemas = event.AccessedSchemas()
	return q, nil
}

// mayAccess tells a schema in which the statement may have opened a table. It ignores case, as some servers do.
func (q query) mayAccess(schema string) bool {
	return q.accessed == nil || slices.ContainsFunc(q.accessed, func(name string) bool { return strings.EqualFold(name, schema) })
}

func sessionOf(q binlog.QueryBody) (s model.Session, clientCollation string, err error) {
	s.Thread, s.Schema, clientCollation = q.Thread, string(q.Schema), "utf8mb4_general_ci"
	whole := q.Variables(func(code uint64, in *fields.Reader) {
		collation := func() string { return catalog.CollationName(int(in.Fixed(2))) }
		switch code {
		case binlog.StatusFlags:
			const noForeignKeyChecks = 1 << 26
			s.NoForeignKeyChecks = in.Fixed(4)&noForeignKeyChecks != 0
		case binlog.StatusSQLMode:
			s.SQLMode = in.Fixed(8)
		case binlog.StatusAutoIncrement:
			s.AutoIncrementStep, s.AutoIncrementOffset = int(in.Fixed(2)), int(in.Fixed(2))
		case binlog.StatusCharsets:
			clientCollation, s.ConnectionCollation, s.ServerCollation = collation(), collation(), collation()
		case binlog.StatusTimeZone:
			s.TimeZone = string(in.Counted())
		case binlog.StatusMicroseconds:
			s.Micros = int64(in.Fixed(3))
		case binlog.StatusExplicitTimestamps:
			s.ImplicitTimestamps = in.Fixed(1) == 0
		case binlog.StatusUTF8MB4Collation:
			s.UTF8MB4Collation = collation()
		case binlog.StatusTimeNames:
			s.TimeNames = int(in.Fixed(2))
		}
	})
	if !whole {
		return s, "", errMalformedQuery
	}
	return s, clientCollation, nil
}
