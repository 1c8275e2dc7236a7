package query

import (
	"errors"
	"fmt"
	"sync"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/terror"
)

// parsers holds scratch memory only. A parser's stack takes tens of kilobytes,
// too much for every idle session to keep.
var parsers = sync.Pool{New: func() any { return parser.New() }}

// parse reads one statement that scan has passed.
func parse(sql string) (node ast.StmtNode, err error) {
	// The parser's value driver panics on some literals, such as a decimal of
	// a hundred digits. That parser is not reused.
	defer func() {
		if recover() != nil {
			node, err = nil, syntaxError("the statement cannot be parsed")
		}
	}()
	p := parsers.Get().(*parser.Parser)
	nodes, _, err := p.ParseSQL(sql)
	if len(nodes) == 1 {
		node = nodes[0] // before Put: the parser reuses the slice
	}
	p.Reset()
	parsers.Put(p)
	if err != nil {
		return nil, parseError(err)
	}
	if node == nil {
		return nil, syntaxError("send one statement at a time")
	}
	return node, nil
}

func parseError(err error) error {
	if e, ok := errors.AsType[*terror.Error](err); ok {
		if code := uint16(e.Code()); code == mysql.ER_UNKNOWN_CHARACTER_SET || code == mysql.ER_UNKNOWN_COLLATION {
			return mysql.NewError(code, shorten(e.GetMsg(), 2*maxNameLength))
		}
	}
	var line, column int
	if _, err := fmt.Sscanf(err.Error(), "line %d column %d", &line, &column); err != nil {
		return syntaxError("the statement cannot be parsed")
	}
	return syntaxError(fmt.Sprintf("see line %d, near column %d", line, column))
}
