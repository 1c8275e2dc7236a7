package catalog

import (
	"errors"
	"strings"

	"binraft/applier/model"
)

// ErrDML says that a statement changes rows, and was logged as a statement.
var ErrDML = errors.New("the statement changes rows")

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

// statement reads the whole. It fails only if not even the names can be told.
func (p *parser) statement() (*statement, error) {
	s := &statement{verb: p.oneOf("CREATE", "ALTER", "DROP")}
	switch {
	case s.verb != "":
		p.definition(s)
	case p.accept("RENAME", "TABLE"), p.accept("RENAME", "TABLES"):
		s.kind = model.RenameTable
		for more := true; more; more = p.accept(",") {
			s.names = append(s.names, p.tableName(p.session.Schema))
			p.expect("TO")
			s.names = append(s.names, p.tableName(p.session.Schema))
		}
	case p.accept("TRUNCATE"):
		p.accept("TABLE")
		s.kind, s.names = model.TruncateTable, []model.Name{p.tableName(p.session.Schema)}
	case p.seesAny("INSERT", "UPDATE", "DELETE", "REPLACE", "LOAD", "WITH", "SELECT", "DO", "CALL", "("):
		return nil, ErrDML
	case p.atEnd(), p.seesAny("GRANT", "REVOKE", "RENAME", "SET", "ANALYZE", "OPTIMIZE", "REPAIR", "FLUSH", "INSTALL", "UNINSTALL",
		"BEGIN", "START", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE", "XA"):
	default:
		p.unexpected()
	}
	if errors.Is(p.err, ErrDML) || p.err != nil && s.problem == nil {
		return nil, p.err
	}
	return s, nil
}

// definition reads what follows CREATE, ALTER or DROP.
func (p *parser) definition(s *statement) {
	s.replaces = p.sees("OR", "REPLACE")
	p.objectPrefixes()
	switch {
	case p.acceptAny("DATABASE", "SCHEMA"):
		p.database(s)
	case p.acceptAny("TABLE", "TABLES"):
		p.table(s)
	case p.seesAny("INDEX", "UNIQUE", "FULLTEXT"), p.sees("SPATIAL", "INDEX"):
		p.index(s)
	case p.seesAny("VIEW", "PROCEDURE", "FUNCTION", "TRIGGER", "EVENT"):
		s.kind, s.object, s.conditional = model.DefineObject, strings.ToLower(p.take().text), p.condition()
		for more := true; more; more = p.accept(",") {
			s.names = append(s.names, p.tableName(p.session.Schema))
		}
	case p.seesAny("TEMPORARY", "USER", "ROLE", "TABLESPACE", "UNDO", "LOGFILE", "SERVER", "INSTANCE", "RESOURCE", "SPATIAL", "LIBRARY", "MASKING"):
	default:
		p.unexpected()
	}
}

func (p *parser) objectPrefixes() {
	for {
		switch {
		case p.accept("OR", "REPLACE"), p.acceptAny("IGNORE", "AGGREGATE", "EXTERNAL", "MATERIALIZED", "JSON", "RELATIONAL", "DUALITY"):
		case p.accept("ALGORITHM", "="), p.accept("SQL", "SECURITY"):
			p.take()
		case p.accept("DEFINER", "="):
			p.take()
			if p.accept("(", ")"); p.accept("@") {
				// A host without quotes may be several tokens, such as 10.0.0.1.
				for host := p.take(); host.kind != stringToken && host.kind != quotedToken && !p.atEnd() && !p.peek().spaced; {
					p.take()
				}
			}
		default:
			return
		}
	}
}

func (p *parser) condition() bool { return p.accept("IF", "EXISTS") || p.accept("IF", "NOT", "EXISTS") }

func (p *parser) database(s *statement) {
	s.kind, s.conditional = model.DDLKind(strings.ToLower(s.verb)+" database"), p.condition()
	unnamed := p.seesAny("DEFAULT", "CHARACTER", "CHAR", "COLLATE", "READ")
	if s.database = p.session.Schema; s.verb != "ALTER" || !unnamed {
		s.database = p.name()
	}
	for !p.atEnd() {
		if !p.encodingOption(&s.encoding) {
			p.take()
		}
	}
}

func (p *parser) table(s *statement) {
	s.kind, s.conditional = model.DDLKind(strings.ToLower(s.verb)+" table"), p.condition()
	for more := true; more; more = s.verb == "DROP" && p.accept(",") {
		s.names = append(s.names, p.tableName(p.session.Schema))
	}
	if p.err != nil || s.verb == "DROP" {
		return
	}
	if s.alteration.schema = s.names[0].Schema; s.verb == "CREATE" {
		p.tableBody(s)
	} else {
		p.alterClauses(&s.alteration)
	}
	s.problem = p.err
}

func (p *parser) tableBody(s *statement) {
	if p.accept("LIKE") || p.accept("(", "LIKE") {
		s.like = p.tableName(p.session.Schema)
		return
	}
	start, a := p.at, &s.alteration
	if p.sees("(") {
		p.list(func() { p.element(&a.elements) })
	}
	for p.tableOption(&a.options, a.schema) {
		p.accept(",")
	}
	if p.sees("PARTITION") {
		a.partitioning = p.partitioning()
		p.accept("START", "TRANSACTION")
	}
	if !p.atEnd() {
		p.unexpected()
	}
	if problem := p.err; problem != nil {
		// No definition holds a query, so one anywhere fills the table.
		for p.at, p.err = start, nil; !p.atEnd(); p.take() {
			if p.seesAny("SELECT", "TABLE") || p.sees("VALUES", "ROW") {
				problem = ErrDML
			}
		}
		p.err = problem
	}
}

// index reads CREATE INDEX or DROP INDEX as the ALTER TABLE that it stands for.
func (p *parser) index(s *statement) {
	k, options := p.keyHead("")
	p.expect("ON")
	s.kind, s.names = model.AlterTable, []model.Name{p.tableName(p.session.Schema)}
	if p.err != nil {
		return
	}
	if s.verb == "DROP" {
		s.alteration.dropKeys = []string{k.Name}
	} else {
		p.keyBody(k, options, &s.alteration.elements)
	}
	s.problem = p.err
}
