package binlog

import (
	"bytes"
	"slices"

	"binraft/internal/mysql/fields"
)

// The codes of a query event's status variables.
const (
	StatusFlags              = 0
	StatusSQLMode            = 1
	StatusAutoIncrement      = 3
	StatusCharsets           = 4
	StatusTimeZone           = 5
	StatusCatalog            = 6
	StatusTimeNames          = 7
	StatusDatabaseCollation  = 8
	StatusTablesForUpdate    = 9
	StatusSourceDataWritten  = 10
	StatusInvoker            = 11
	StatusUpdatedSchemas     = 12
	StatusMicroseconds       = 13
	StatusExplicitTimestamps = 16
	StatusXID                = 17
	StatusUTF8MB4Collation   = 18
	StatusRequirePrimaryKey  = 19
	StatusTableEncryption    = 20
)

// tooManySchemas stands in place of the number of StatusUpdatedSchemas.
const tooManySchemas = 254

// QueryBody is the parts of a query event's body, whose memory it shares.
type QueryBody struct {
	Thread               uint32
	Status, Schema, Text []byte
}

// ParseQuery is false for a body that ends before its statement begins.
// The fixed part has extraSize more bytes in the query event of a LOAD DATA.
func ParseQuery(body []byte, extraSize uint64) (q QueryBody, ok bool) {
	in := fields.Reader{Rest: body}
	q.Thread = uint32(in.Fixed(4))
	in.Take(4) // duration
	schemaSize := in.Fixed(1)
	in.Take(2) // error code
	statusSize := in.Fixed(2)
	in.Take(extraSize)
	q.Status, q.Schema = in.Take(statusSize), in.Take(schemaSize)
	in.Take(1) // a NUL
	q.Text = in.Rest
	return q, !in.Failed
}

// Variables gives visit the code of each status variable, and a reader at its value. It is false if one is cut short.
// They carry no lengths, so it stops at the first that it does not know. MySQL puts newer ones last for that reason.
func (q QueryBody) Variables(visit func(code uint64, value *fields.Reader)) bool {
	in := fields.Reader{Rest: q.Status}
	for len(in.Rest) > 0 {
		code := in.Fixed(1)
		value := in
		switch code {
		case StatusExplicitTimestamps, StatusRequirePrimaryKey, StatusTableEncryption:
			in.Take(1)
		case StatusTimeNames, StatusDatabaseCollation, StatusUTF8MB4Collation:
			in.Take(2)
		case StatusMicroseconds:
			in.Take(3)
		case StatusFlags, StatusAutoIncrement, StatusSourceDataWritten:
			in.Take(4)
		case StatusCharsets:
			in.Take(6)
		case StatusSQLMode, StatusTablesForUpdate, StatusXID:
			in.Take(8)
		case StatusTimeZone, StatusCatalog:
			in.Counted()
		case StatusInvoker: // a user and a host
			in.Counted()
			in.Counted()
		case StatusUpdatedSchemas:
			for count := in.Fixed(1); count > 0 && count != tooManySchemas; count-- {
				in.SkipPastNUL()
			}
		default:
			return true
		}
		visit(code, &value)
	}
	return !in.Failed
}

// AccessedSchemas returns StatusUpdatedSchemas, which despite its name has the schemas that a statement has only read, too.
// The names are nil if the event has no such variable, or if the server has left the list incomplete.
func (q QueryBody) AccessedSchemas() (names []string, found bool) {
	q.Variables(func(code uint64, in *fields.Reader) {
		if code != StatusUpdatedSchemas {
			return
		}
		found = true
		for count := in.Fixed(1); count > 0 && count != tooManySchemas; count-- {
			name, _, _ := bytes.Cut(in.Rest, []byte{0})
			names = append(names, string(name))
			in.SkipPastNUL()
		}
	})
	// An empty name is how the server marks the list as incomplete, before a trigger or a function adds to it.
	if slices.Contains(names, "") {
		return nil, true
	}
	return names, found
}
