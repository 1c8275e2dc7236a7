package catalog

import (
	"errors"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// ErrDML says that a statement changes rows, and was logged as a statement.
var ErrDML = errors.New("the statement changes rows")

var errFromQuery = errors.New("it was logged with its SELECT in place of its rows; set binlog_format=ROW on the source and in every session")

// statement is what the text of a statement says.
type statement struct {
	kind model.DDLKind // empty for a statement of no concern
	// names has the tables or the objects. Those of RENAME TABLE come in pairs.
	names       []model.Name
	conditional bool // IF EXISTS or IF NOT EXISTS
	like        model.Name
	alteration  alteration
	// problem says why no more than the names is known.
	problem error

	database string
	encoding encoding
	object   string
	verb     string
	replaces bool // OR REPLACE
}

// readStatement fails only if not even the names can be read. A later failure is the statement's problem.
func readStatement(p *parser) (*statement, error) {
	s := &statement{verb: p.OneOf("CREATE", "ALTER", "DROP")}
	switch {
	case s.verb != "":
		s.readDefinition(p)
	case p.Accept("RENAME TABLE", "RENAME TABLES"):
		s.kind = model.RenameTable
		for more := true; more; more = p.Accept(",") {
			s.names = append(s.names, p.tableName(p.session.Schema))
			p.Expect("TO")
			s.names = append(s.names, p.tableName(p.session.Schema))
		}
	case p.Accept("TRUNCATE"):
		p.Accept("TABLE")
		s.kind, s.names = model.TruncateTable, []model.Name{p.tableName(p.session.Schema)}
	case p.Sees("INSERT", "UPDATE", "DELETE", "REPLACE", "LOAD", "WITH", "SELECT", "DO", "CALL", "("):
		return nil, ErrDML
	case p.AtEnd(), p.Sees("GRANT", "REVOKE", "RENAME", "SET", "ANALYZE", "OPTIMIZE", "REPAIR", "FLUSH", "INSTALL", "UNINSTALL",
		"BEGIN", "START", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE", "XA"):
	default:
		p.Unexpected()
	}
	if p.Err != nil && s.problem == nil {
		return nil, p.Err
	}
	return s, nil
}

// readDefinition reads what follows CREATE, ALTER or DROP.
func (s *statement) readDefinition(p *parser) {
	s.replaces = p.Sees("OR REPLACE")
	skipObjectPrefixes(p)
	switch {
	case p.Accept("DATABASE", "SCHEMA"):
		s.readDatabase(p)
	case p.Accept("TABLE", "TABLES"):
		s.readTable(p)
	case p.Sees("INDEX", "UNIQUE", "FULLTEXT", "SPATIAL INDEX"):
		s.readIndex(p)
	case p.Sees("VIEW", "PROCEDURE", "FUNCTION", "TRIGGER", "EVENT"):
		s.kind, s.object, s.conditional = model.DefineObject, strings.ToLower(p.Take().Text), p.condition()
		// A loadable function belongs to no schema.
		if s.object == "function" && (p.Ahead(1).Is("RETURNS") || p.session.Schema == "" && !p.Ahead(1).Is(".")) {
			s.kind = ""
			return
		}
		for more := true; more; more = p.Accept(",") {
			s.names = append(s.names, p.tableName(p.session.Schema))
		}
	case p.Sees("TEMPORARY", "USER", "ROLE", "TABLESPACE", "UNDO", "LOGFILE", "SERVER", "INSTANCE", "RESOURCE", "SPATIAL", "LIBRARY", "MASKING"):
	default:
		p.Unexpected()
	}
}

func skipObjectPrefixes(p *parser) {
	for {
		switch {
		case p.Accept("OR REPLACE", "IGNORE", "AGGREGATE", "EXTERNAL", "MATERIALIZED", "JSON", "RELATIONAL", "DUALITY"):
		case p.Accept("ALGORITHM =", "SQL SECURITY"):
			p.Take()
		case p.Accept("DEFINER ="):
			p.Take()
			if p.Accept("( )"); p.Accept("@") {
				// A host without quotes may be several tokens, such as 10.0.0.1.
				for host := p.Take(); host.Kind != sqllex.String && host.Kind != sqllex.QuotedName && !p.AtEnd() && !p.Peek().Spaced; {
					p.Take()
				}
			}
		default:
			return
		}
	}
}

func (p *parser) condition() bool { return p.Accept("IF EXISTS", "IF NOT EXISTS") }

func (s *statement) readDatabase(p *parser) {
	s.kind, s.conditional = model.DDLKind(strings.ToLower(s.verb)+" database"), p.condition()
	unnamed := p.Sees("DEFAULT", "CHARACTER", "CHAR", "COLLATE", "READ")
	if s.database = p.session.Schema; s.verb != "ALTER" || !unnamed {
		s.database = p.name()
	}
	for !p.AtEnd() {
		if !s.encoding.readOption(p) {
			p.Take()
		}
	}
}

func (s *statement) readTable(p *parser) {
	s.kind, s.conditional = model.DDLKind(strings.ToLower(s.verb)+" table"), p.condition()
	for more := true; more; more = s.verb == "DROP" && p.Accept(",") {
		s.names = append(s.names, p.tableName(p.session.Schema))
	}
	if p.Err != nil || s.verb == "DROP" {
		return
	}
	if s.alteration.schema = s.names[0].Schema; s.verb == "CREATE" {
		s.readTableBody(p)
	} else {
		s.alteration.read(p)
	}
	s.problem = p.Err
}

func (s *statement) readTableBody(p *parser) {
	if p.Accept("LIKE", "( LIKE") {
		s.like = p.tableName(p.session.Schema)
		return
	}
	rewind, a := p.Mark(), &s.alteration
	if p.Sees("(") {
		p.List(func() { a.elements.readElement(p) })
	}
	for a.options.readOption(p, a.schema) {
		p.Accept(",")
	}
	if p.Sees("PARTITION") {
		a.partitioning = readPartitioning(p)
		p.Accept("START TRANSACTION")
	}
	if !p.AtEnd() {
		p.Unexpected()
	}
	if problem := p.Err; problem != nil {
		// A definition cannot hold a query, so one anywhere makes this a CREATE TABLE ... SELECT.
		for rewind(); !p.AtEnd(); p.Take() {
			if p.Sees("SELECT", "TABLE", "VALUES ROW") {
				problem = errFromQuery
			}
		}
		p.Err = problem
	}
}

// readIndex reads CREATE INDEX or DROP INDEX as the ALTER TABLE that it stands for.
func (s *statement) readIndex(p *parser) {
	name := p.Ahead(1)
	k, options := readKeyHead(p, "")
	if s.verb == "DROP" {
		p.noteKeyClause(0, "INDEX", name)
	}
	p.Expect("ON")
	s.kind, s.names = model.AlterTable, []model.Name{p.tableName(p.session.Schema)}
	if p.Err != nil {
		return
	}
	if s.verb == "DROP" {
		s.alteration.dropKeys = []string{k.Name}
	} else {
		s.alteration.elements.readKeyBody(p, k, options)
	}
	s.problem, p.places.indexEnd = p.Err, p.Offset()
}
