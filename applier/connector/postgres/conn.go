// Package postgres makes PostgreSQL a job's target (Writer), the source of a full copy (Reader) and
// the place of a checkpoint (Store). The rest of a job knows only MySQL's types, so a Layout matches a
// MySQL definition with the PostgreSQL table, and has a Codec for each column. Every value travels as
// text, and one that either server would round or cut is refused. docs/postgresql.md has the type mappings.
package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/sirupsen/logrus"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

const (
	connectTimeout = 10 * time.Second
	closeTimeout   = time.Second

	uniqueViolation       = "23505"
	foreignKeyViolation   = "23503"
	insufficientPrivilege = "42501"
	undefinedTable        = "42P01"
)

// Conn is a session in UTC and UTF-8, for one goroutine at a time.
// Its errors are marked with endpoint.Retryable where they may go away.
type Conn struct {
	pg *pgconn.PgConn
	// log is set for a writer's session.
	log logrus.FieldLogger
}

// Close ends the session, and rolls back what it has open.
func (c *Conn) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = c.pg.Close(ctx) // the socket is closed either way
}

// Exec runs statements without parameters, in one round trip.
func (c *Conn) Exec(ctx context.Context, statements ...string) error {
	return classify(c.pg.Exec(ctx, strings.Join(statements, ";\n")).Close())
}

// Query runs a statement with parameters $1, $2 and so on. Its rows hold PostgreSQL's text.
func (c *Conn) Query(ctx context.Context, sql string, args ...string) (rows []model.Row, err error) {
	err = c.Each(ctx, sql, args, func(values [][]byte) error {
		row := make(model.Row, len(values))
		for i, value := range values {
			if row[i].Kind = model.Null; value != nil {
				row[i] = model.Of(string(value))
			}
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

// Each is Query for many rows. NULL is nil, and the values last only for the call.
// An error from visit closes the session, which is quicker than reading the rest.
func (c *Conn) Each(ctx context.Context, sql string, args []string, visit func(values [][]byte) error) error {
	params := make([][]byte, len(args))
	for i, arg := range args {
		params[i] = []byte(arg)
	}
	result := c.pg.ExecParams(ctx, sql, params, nil, nil, nil)
	for result.NextRow() {
		if err := visit(result.Values()); err != nil {
			_ = c.pg.Conn().Close() // makes the result's Close fail at once
			_, _ = result.Close()
			c.Close()
			return err
		}
	}
	_, err := result.Close()
	return classify(err)
}

// queryText returns the first value of a query's first row, or "" if it has no row.
func (c *Conn) queryText(ctx context.Context, sql string, args ...string) (string, error) {
	rows, err := c.Query(ctx, sql, args...)
	if err != nil || len(rows) == 0 {
		return "", err
	}
	return rows[0][0].Text, nil
}

// finds tells whether a query returns a row.
func (c *Conn) finds(ctx context.Context, sql string, args ...string) (bool, error) {
	rows, err := c.Query(ctx, sql+" LIMIT 1", args...)
	return len(rows) > 0, err
}

// transact commits what work does, or nothing of it.
func (c *Conn) transact(ctx context.Context, work func() error) error {
	if err := c.Exec(ctx, "BEGIN"); err != nil {
		return err
	}
	if err := work(); err != nil {
		_ = c.Exec(ctx, "ROLLBACK") // fails only with the session, which has the same effect
		return err
	}
	return c.Exec(ctx, "COMMIT")
}

// serverError is an error that PostgreSQL sent, shown with its detail.
type serverError struct{ *pgconn.PgError }

func (e serverError) Unwrap() error { return e.PgError }

func (e serverError) Error() string {
	text := e.Message
	if e.Detail != "" {
		text += fmt.Sprintf(": %.300s", strings.TrimSuffix(e.Detail, "."))
	}
	if _, column, found := strings.Cut(e.Where, ", column "); found && strings.HasPrefix(e.Where, "COPY ") {
		column, _, _ = strings.Cut(column, ": ")
		text = "column " + column + ": " + text
	}
	return fmt.Sprintf("%s (SQLSTATE %s)", text, e.Code)
}

// classify marks the library's errors that are retryable.
func classify(err error) error {
	server, fromServer := errors.AsType[*pgconn.PgError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil || untrusted || errors.Is(err, context.Canceled):
		return err
	case !fromServer:
		return endpoint.Retryable(err)
	}
	// Connections, rollbacks, resources, an operator's doing, a lock timeout, and a server that has become a standby.
	retryable := []string{"08", "40", "53", "57", "55P03", "25006"}
	// Sessions that index a_b (c) and a (b_c) at once make up the same name.
	nameRace := server.ConstraintName == "pg_class_relname_nsp_index"
	if nameRace || slices.ContainsFunc(retryable, func(prefix string) bool { return strings.HasPrefix(server.Code, prefix) }) {
		return endpoint.Retryable(serverError{server})
	}
	return serverError{server}
}

// sqlState returns the code of an error that PostgreSQL sent, or "".
func sqlState(err error) string {
	if server, is := errors.AsType[*pgconn.PgError](err); is {
		return server.Code
	}
	return ""
}

// refused recognizes an error that the data caused: a bad value, a broken constraint, or a key too long for its index.
func refused(err error) bool {
	code := sqlState(err)
	return errors.Is(err, errCannotHold) || strings.HasPrefix(code, "22") || strings.HasPrefix(code, "23") || code == "54000"
}

// Literal returns text, which has no NUL, as SQL.
func Literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
