package binlog

import (
	"bytes"
	"errors"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/fields"
)

var errMalformedQuery = errors.New("it has a malformed query event")

// StatementText returns the statement in the body of a query event, in UTF-8, and the settings that its syntax depends on.
func StatementText(body []byte) (string, model.Session, error) { return new(group).readStatement(body) }

// readStatement returns the statement in a query event of a group, in UTF-8.
func (g *group) readStatement(body []byte) (string, model.Session, error) {
	q, ok := binlog.ParseQuery(body, 0)
	if !ok {
		return "", model.Session{}, errMalformedQuery
	}
	session, clientCollation, err := sessionOf(q)
	if err != nil {
		return "", session, err
	}
	session.Micros += int64(g.seconds) * 1e6
	charset := catalog.Charset(clientCollation)
	if g.explicit && bytes.HasPrefix(q.Text, []byte("CREATE TABLE ")) {
		// The server writes the definition for a CREATE TABLE ... SELECT itself, and still names the client's character set.
		charset = "utf8mb4"
	}
	text, err := toUTF8(string(q.Text), charset, session.SQLMode)
	return text, session, err
}

func sessionOf(q binlog.QueryBody) (s model.Session, clientCollation string, err error) {
	s.Thread, s.Schema, clientCollation = q.Thread, string(q.Schema), "utf8mb4_general_ci"
	whole := q.Variables(func(code uint64, in *fields.Reader) {
		collation := func() string { return catalog.CollationName(int(in.Fixed(2))) }
		switch code {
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
