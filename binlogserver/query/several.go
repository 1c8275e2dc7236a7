package query

import (
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// maxStatements bounds one query. Alibaba Canal puts in a statement for each table of a database.
const maxStatements = 100_000

// RouteSeveral is Route for a client that may send several statements in one
// query. If there are several, all go to the source, or the query is refused.
func (s *Session) RouteSeveral(sql string) ([]Route, error) {
	version := versionNumber(s.backend.Server().Version)
	statements, err := split(sql, version)
	if err != nil {
		return nil, err
	}
	routes := make([]Route, len(statements))
	for i, statement := range statements {
		if routes[i], err = routeOne(statement, version); err != nil {
			return nil, err
		}
		if len(routes) > 1 && !routes[i].SourceMayAnswer() {
			return nil, errorf(mysql.ER_OPTION_PREVENTS_STATEMENT, "A binraft member takes several statements at once only if the source alone answers them all. Send statement %d by itself", i+1)
		}
	}
	return routes, nil
}

// split cuts at semicolons, and returns at least one statement. A cut that the
// source would make elsewhere does no harm, as each part is checked and sent by itself.
func split(sql string, version int) ([]string, error) {
	if !strings.Contains(sql, ";") {
		return []string{sql}, nil
	}
	s := scanner{sql: sql, cleaned: []byte(sql), version: version}
	var statements []string
	start, count := 0, 1 // count leaves out the empty statements at the end
	for {
		if s.offset = len(sql) - len(strings.TrimLeft(sql[s.offset:], whiteSpace)); s.offset == len(sql) {
			return append(statements, sql[start:])[:count], nil
		}
		if len(statements) == maxStatements {
			return nil, unanswered(fmt.Sprintf("a query of more than %d statements", maxStatements))
		}
		s.tokens = s.tokens[:0]
		if err := s.next(); err != nil {
			return nil, err
		}
		switch {
		case len(s.tokens) == 0: // a comment
		case s.tokens[0].text == ";" && !s.inCode:
			statements, start = append(statements, sql[start:s.offset-1]), s.offset
		default:
			count = len(statements) + 1
		}
	}
}
