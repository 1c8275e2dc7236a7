// Package query answers the SQL that replicas, mysqlbinlog, CDC tools,
// connectors and the mysql shell send to a member. A member has no tables: it
// evaluates expressions, keeps variables, and shows its log and its clients.
package query

import (
	"cmp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser/ast"
)

// These limits bound the time and memory that one client can take.
const (
	maxStatementBytes    = 1 << 20
	maxTokens            = 8192 // comments count, as the parser's lexer recurses on each
	maxExpressionDepth   = 256
	maxValueBytes        = 1 << 20
	maxUserVariables     = 256
	maxUserVariableBytes = 4 << 20 // all of a session's together
	maxSettingBytes      = 1024
	maxNameLength        = 64
	maxWork              = 48 << 20 // bytes that one statement may handle or compare
	maxResultRows        = 100_000
	maxResultBytes       = 32 << 20
)

// Session is the SQL state of one connection. It is not safe for concurrent use.
type Session struct {
	backend       Backend
	client        Client
	database      string
	userVariables map[string]value // by lower-case name
	settings      map[string]value // the system variables that the session has set
	lastError     *mysql.MyError   // for SHOW WARNINGS
}

// NewSession returns the session of a client that has logged in.
func NewSession(b Backend, c Client) *Session { return &Session{backend: b, client: c} }

// Execute runs one statement. A nil result stands for an OK packet; any other
// has its Fields and RowDatas ready to send. Every error is a *mysql.MyError.
func (s *Session) Execute(sql string) (*mysql.Result, error) {
	rows, err := s.newStatement().run(sql)
	s.lastError = nil
	if err != nil {
		return nil, s.Refuse(err)
	}
	if rows == nil {
		return nil, nil
	}
	return rows.result(), nil
}

// Refuse makes err the outcome of a statement, which SHOW WARNINGS repeats.
func (s *Session) Refuse(err error) error {
	s.lastError = asMyError(err, mysql.ER_UNKNOWN_ERROR, "")
	return s.lastError
}

// UserVariable returns the first of the named variables that is set and not
// NULL. Names have no @, and their case does not matter.
func (s *Session) UserVariable(names ...string) (string, bool) {
	for _, name := range names {
		if v := s.userVariables[strings.ToLower(name)]; !v.isNull() {
			return v.text, true
		}
	}
	return "", false
}

// SessionVariable returns what SELECT @@name gives, unless that is NULL or an error.
func (s *Session) SessionVariable(name string) (string, bool) {
	v, err := s.newStatement().systemVariable(strings.ToLower(name), anyScope)
	return v.text, err == nil && !v.isNull()
}

// Use sets what DATABASE() returns. Any name will do, as a member has no databases.
func (s *Session) Use(db string) { s.database = strings.Clone(shorten(db, maxNameLength)) }

// Reset forgets all variables. Like COM_RESET_CONNECTION, it keeps the database.
func (s *Session) Reset() { s.userVariables, s.settings, s.lastError = nil, nil, nil }

// statement is one execution. It sees one time, one Server and one Position. Its methods evaluate
// expressions and variables, for the functions that answer SELECT, SET, SHOW and the rest.
type statement struct {
	*Session
	server   Server
	now      time.Time
	position *Position // nil until it is needed
	work     int       // spent, of maxWork
	depth    int       // of the expression being evaluated
	// column resolves a column name, where the statement has a row to look at.
	column func(name string) (v value, found bool, err error)
	// rowless is set while a SELECT that yields no row is evaluated only for its
	// column types and errors; @a := 1 then assigns nothing.
	rowless bool
}

func (s *Session) newStatement() *statement {
	return &statement{Session: s, server: s.backend.Server(), now: time.Now()}
}

func (st *statement) logPosition() (Position, error) {
	if st.position == nil {
		read := st.backend.Position
		if snapshot, ok := st.backend.(SnapshotBackend); ok {
			read = snapshot.SnapshotPosition
		}
		position, err := read()
		if err != nil {
			return Position{}, err
		}
		st.position = &position
	}
	return *st.position, nil
}

func (st *statement) spend(work int) error {
	if st.work += work; st.work > maxWork {
		return errorf(mysql.ER_QUERY_INTERRUPTED, "Query execution was interrupted: it handles more than %d MiB of values; use shorter values or patterns", maxWork>>20)
	}
	return nil
}

func (st *statement) run(sql string) (*table, error) {
	cleaned, tokens, err := scan(sql, versionNumber(st.server.Version))
	if err != nil {
		return nil, err
	}
	if len(tokens) == 0 {
		if strings.Trim(sql, whiteSpace+";") == "" {
			return nil, mysql.NewDefaultError(mysql.ER_EMPTY_QUERY)
		}
		return nil, nil // only comments
	}
	if rows, matched, err := runByTokens(st, newCursor(cleaned, tokens)); matched {
		return rows, err
	}
	node, err := parse(cleaned)
	if err != nil {
		return nil, err
	}
	switch node := node.(type) {
	case *ast.SelectStmt:
		return runSelect(st, node)
	case *ast.SetStmt:
		return nil, runSet(st, node)
	case *ast.ShowStmt:
		return runShow(st, node)
	case *ast.UseStmt:
		if node.DBName == "" || utf8.RuneCountInString(node.DBName) > maxNameLength {
			return nil, errorf(mysql.ER_WRONG_DB_NAME, "Incorrect database name '%s'", brief(node.DBName))
		}
		st.Use(node.DBName)
		return nil, nil
	case *ast.BeginStmt, *ast.CommitStmt:
		return nil, nil
	case *ast.RollbackStmt:
		if node.SavepointName == "" {
			return nil, nil
		}
	}
	return nil, unanswered("this statement")
}

// userHost is the client's host as USER() shows it.
func (s *Session) userHost() string { return cmp.Or(s.client.Host, "localhost") }
