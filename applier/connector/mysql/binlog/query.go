package binlog

import (
	"bytes"
	"errors"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
	"binraft/internal/mysql/fields"
)

// The status variables of a query event.
const (
	statusFlags              = 0
	statusSQLMode            = 1
	statusAutoIncrement      = 3
	statusCharsets           = 4
	statusTimeZone           = 5
	statusCatalog            = 6
	statusTimeNames          = 7
	statusDatabaseCollation  = 8
	statusTablesForUpdate    = 9
	statusSourceDataWritten  = 10
	statusInvoker            = 11
	statusUpdatedSchemas     = 12
	statusMicroseconds       = 13
	statusExplicitTimestamps = 16
	statusXID                = 17
	statusUTF8MB4Collation   = 18
	statusRequirePrimaryKey  = 19
	statusTableEncryption    = 20
)

var errMalformedQuery = errors.New("it has a malformed query event")

// query is the parts of a query event's body.
type query struct {
	thread               uint32
	status, schema, text []byte
}

func parseQuery(body []byte) (q query, err error) {
	in := fields.Reader{Rest: body}
	q.thread = uint32(in.Fixed(4))
	in.Take(4) // duration
	schemaLength := in.Fixed(1)
	in.Take(2) // error code
	q.status = in.Take(in.Fixed(2))
	q.schema = in.Take(schemaLength)
	in.Take(1)
	if q.text = in.Rest; in.Failed {
		return q, errMalformedQuery
	}
	return q, nil
}

// readStatement returns the statement in a query event of a group, in UTF-8.
func (g *group) readStatement(body []byte) (string, model.Session, error) {
	q, err := parseQuery(body)
	if err != nil {
		return "", model.Session{}, err
	}
	session, clientCollation, err := q.session()
	if err != nil {
		return "", session, err
	}
	session.Thread = q.thread
	session.Micros += int64(g.seconds) * 1e6
	charset := catalog.Charset(clientCollation)
	if g.explicit && bytes.HasPrefix(q.text, []byte("CREATE TABLE ")) {
		// The server writes the definition for a CREATE TABLE ... SELECT itself, and still names the client's character set.
		charset = "utf8mb4"
	}
	text, err := toUTF8(string(q.text), charset, session.SQLMode)
	return text, session, err
}

func (q query) session() (s model.Session, clientCollation string, err error) {
	const tooManySchemas = 254
	s.Schema, clientCollation = string(q.schema), "utf8mb4_general_ci"
	in := fields.Reader{Rest: q.status}
	collation := func() string { return catalog.CollationName(int(in.Fixed(2))) }
	for len(in.Rest) > 0 {
		switch in.Fixed(1) {
		case statusSQLMode:
			s.SQLMode = in.Fixed(8)
		case statusAutoIncrement:
			s.AutoIncrementStep, s.AutoIncrementOffset = int(in.Fixed(2)), int(in.Fixed(2))
		case statusCharsets:
			clientCollation, s.ConnectionCollation, s.ServerCollation = collation(), collation(), collation()
		case statusTimeZone:
			s.TimeZone = string(in.Counted())
		case statusMicroseconds:
			s.Micros = int64(in.Fixed(3))
		case statusExplicitTimestamps:
			s.ImplicitTimestamps = in.Fixed(1) == 0
		case statusUTF8MB4Collation:
			s.UTF8MB4Collation = collation()
		case statusCatalog:
			in.Counted()
		case statusInvoker:
			in.Counted()
			in.Counted()
		case statusUpdatedSchemas:
			for count := in.Fixed(1); count > 0 && count != tooManySchemas; count-- {
				in.SkipPastNUL()
			}
		case statusRequirePrimaryKey, statusTableEncryption:
			in.Take(1)
		case statusTimeNames:
			s.TimeNames = int(in.Fixed(2))
		case statusDatabaseCollation:
			in.Take(2)
		case statusFlags, statusSourceDataWritten:
			in.Take(4)
		case statusTablesForUpdate, statusXID:
			in.Take(8)
		default:
			in.Rest = nil // newer variables come last, so that a reader can stop at them
		}
	}
	if in.Failed {
		return s, "", errMalformedQuery
	}
	return s, clientCollation, nil
}
