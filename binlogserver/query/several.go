package query

import (
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/internal/mysql/sqllex"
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
	var statements []string
	start, count := 0, 1 // count leaves out the empty statements at the end
	for lexer := sqllex.New(sql, sqllex.Dialect{Version: version}); ; {
		switch t, err := lexer.Next(); {
		case t.Kind == sqllex.End:
			return append(statements, sql[start:])[:count], nil
		case len(statements) == maxStatements:
			return nil, unanswered(fmt.Sprintf("a query of more than %d statements", maxStatements))
		case isFatal(err):
			return nil, syntaxError(err.Error())
		case t.Is(";") && !lexer.InVersionComment():
			statements, start = append(statements, sql[start:t.Start]), t.End
		default:
			count = len(statements) + 1
		}
	}
}
