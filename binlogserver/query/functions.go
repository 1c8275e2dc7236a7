package query

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"
	"github.com/pingcap/tidb/pkg/parser/ast"

	"binraft/internal/mysql/gtid"
)

// gtidWork is the cost of a byte of a GTID set, which is parsed and sorted.
const gtidWork = 16

// function is a built-in SQL function.
type function struct {
	minArgs, maxArgs int
	takesNull        bool // otherwise a NULL argument makes the result NULL
	run              func(args []value) (value, error)
}

func constant(v value) function {
	return function{run: func([]value) (value, error) { return v, nil }}
}

func ofText(f func(string) value) function {
	return function{1, 1, false, func(args []value) (value, error) { return f(args[0].text), nil }}
}

// function looks a function up by its lower-case name.
func (st *statement) function(name string) (f function, found bool) {
	switch name {
	case "version":
		f = constant(text(st.server.Version))
	case "uuid":
		f = constant(text(uuid.NewString()))
	case "user", "session_user", "system_user":
		f = constant(text(st.client.User + "@" + st.userHost()))
	case "current_user":
		f = constant(text(st.client.User + "@%"))
	case "database", "schema":
		f = constant(textOrNull(st.database))
	case "connection_id":
		f = constant(unsigned(st.client.ID))
	case "lower", "lcase":
		f = ofText(func(s string) value { return text(strings.ToLower(s)) })
	case "upper", "ucase":
		f = ofText(func(s string) value { return text(strings.ToUpper(s)) })
	case "length", "octet_length":
		f = ofText(func(s string) value { return integer(len(s)) })
	case "char_length", "character_length":
		f = ofText(func(s string) value { return integer(utf8.RuneCountInString(s)) })
	case "concat":
		f = function{1, math.MaxInt, false, func(args []value) (value, error) { return join("", args) }}
	case "concat_ws":
		f = function{2, math.MaxInt, true, concatWithSeparator}
	case "replace":
		f = function{3, 3, false, replace}
	case "convert": // CONVERT(text USING charset); a member never changes a text's encoding
		f = function{2, 2, false, func(args []value) (value, error) { return text(args[0].text), nil }}
	case "isnull":
		f = function{1, 1, true, func(args []value) (value, error) { return boolean(args[0].isNull()), nil }}
	case "ifnull":
		f = function{2, 2, true, coalesce}
	case "coalesce":
		f = function{1, math.MaxInt, true, coalesce}
	case "nullif":
		f = function{2, 2, true, nullIf}
	case "gtid_subset":
		f = st.ofGTIDSets(func(a, b gtid.Set) value { return boolean(b.ContainsSet(a)) })
	case "gtid_subtract":
		f = st.ofGTIDSets(func(a, b gtid.Set) value { return text(a.Subtract(b).MySQLString()) })
	default:
		return st.timeFunction(name)
	}
	return f, true
}

func (st *statement) call(e *ast.FuncCallExpr) (value, error) {
	if e.Schema.O != "" {
		return null, unanswered("stored functions")
	}
	if e.FnName.L == "if" {
		return st.evalIf(e.Args)
	}
	f, found := st.function(e.FnName.L)
	if !found {
		return null, unanswered("the function " + strings.ToUpper(brief(e.FnName.O)))
	}
	if len(e.Args) < f.minArgs || len(e.Args) > f.maxArgs {
		return null, mysql.NewDefaultError(mysql.ER_WRONG_PARAMCOUNT_TO_NATIVE_FCT, e.FnName.O)
	}
	args, err := st.evalAll(e.Args...)
	if err != nil || !f.takesNull && slices.ContainsFunc(args, value.isNull) {
		return null, err
	}
	return f.run(args)
}

// evalIf evaluates only the branch that it takes.
func (st *statement) evalIf(args []ast.ExprNode) (value, error) {
	if len(args) != 3 {
		return null, mysql.NewDefaultError(mysql.ER_WRONG_PARAMCOUNT_TO_NATIVE_FCT, "IF")
	}
	return st.evalCase(&ast.CaseExpr{WhenClauses: []*ast.WhenClause{{Expr: args[0], Result: args[1]}}, ElseClause: args[2]})
}

func coalesce(args []value) (value, error) {
	for _, v := range args {
		if !v.isNull() {
			return v, nil
		}
	}
	return null, nil
}

func nullIf(args []value) (value, error) {
	if args[0].isNull() || !args[1].isNull() && compare(args[0], args[1]) == 0 {
		return null, nil
	}
	return args[0], nil
}

func concatWithSeparator(args []value) (value, error) {
	if args[0].isNull() {
		return null, nil
	}
	return join(args[0].text, slices.DeleteFunc(args[1:], value.isNull))
}

func join(separator string, values []value) (value, error) {
	parts, size := make([]string, len(values)), -len(separator)
	for i, v := range values {
		parts[i] = v.text
		size += len(separator) + len(v.text)
	}
	if size > maxValueBytes {
		return null, valueTooLong()
	}
	return text(strings.Join(parts, separator)), nil
}

func replace(args []value) (value, error) {
	s, from, to := args[0].text, args[1].text, args[2].text
	if from == "" {
		return text(s), nil
	}
	if len(s)+strings.Count(s, from)*(len(to)-len(from)) > maxValueBytes {
		return null, valueTooLong()
	}
	return text(strings.ReplaceAll(s, from, to)), nil
}

func valueTooLong() error {
	return errorf(mysql.ER_WARN_ALLOWED_PACKET_OVERFLOWED, "A value may have at most %d bytes", maxValueBytes)
}

func (st *statement) ofGTIDSets(f func(a, b gtid.Set) value) function {
	return function{2, 2, false, func(args []value) (value, error) {
		var sets [2]gtid.Set
		for i, arg := range args {
			err := st.spend(gtidWork * len(arg.text))
			if err != nil {
				return null, err
			}
			if sets[i], err = gtid.Parse(arg.text); err != nil {
				return null, errorf(mysql.ER_MALFORMED_GTID_SET_SPECIFICATION, "Malformed GTID set specification: %v", err)
			}
		}
		return f(sets[0], sets[1]), nil
	}}
}
