package query

import (
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Codes that go-mysql does not name.
const (
	errIllegalUserVariable = 3061
	errCapacityExceeded    = 3170
)

// whatIsAnswered is short because clients cut a message at 512 bytes.
const whatIsAnswered = "A binraft member is a binlog server and has no tables. It answers SELECT of variables and functions, SET, KILL, " +
	"and SHOW BINARY LOG STATUS, BINARY LOGS, BINLOG EVENTS, REPLICAS, PROCESSLIST, VARIABLES, STATUS and GRANTS. Send other statements to the source."

// Unanswered reports whether Execute failed over a statement or a variable that a member
// does not have, so that the source might answer. That includes statements that do not parse,
// as MySQL's grammar is wider than the parser's. It does not say that the statement is a read.
func Unanswered(err error) bool {
	e, ok := errors.AsType[*mysql.MyError](err)
	return ok && (e.Code == mysql.ER_NOT_SUPPORTED_YET || e.Code == mysql.ER_PARSE_ERROR || e.Code == mysql.ER_UNKNOWN_SYSTEM_VARIABLE)
}

func unanswered(what string) error {
	return errorf(mysql.ER_NOT_SUPPORTED_YET, "binraft does not answer %s. %s", what, whatIsAnswered)
}

// syntaxError never quotes the statement, which may hold a password.
func syntaxError(problem string) error {
	return errorf(mysql.ER_PARSE_ERROR, "You have an error in your SQL syntax: %s. %s", problem, whatIsAnswered)
}

func errorf(code uint16, format string, args ...any) *mysql.MyError {
	return mysql.NewError(code, fmt.Sprintf(format, args...))
}

// asMyError gives err a code and a prefix, unless it has a code already.
func asMyError(err error, code uint16, prefix string) *mysql.MyError {
	if e, ok := errors.AsType[*mysql.MyError](err); ok {
		return e
	}
	return mysql.NewError(code, prefix+err.Error())
}

// brief shortens a client's text for a message.
func brief(text string) string { return shorten(text, maxNameLength) }

func shorten(text string, characters int) string {
	for i := range text {
		if characters--; characters < 0 {
			return text[:i]
		}
	}
	return text
}
