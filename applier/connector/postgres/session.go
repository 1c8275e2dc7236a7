package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"binraft/applier/endpoint"
	"binraft/internal/pool"
)

// settingsSQL fixes the text of values, whatever the server, the database or the role sets. It is a statement,
// as a pooler refuses or drops such parameters at the start of a session. A server may be too old for a timeout.
const settingsSQL = `SELECT set_config(name, value, false) FROM (VALUES
  ('client_encoding', 'UTF8'), ('timezone', 'UTC'), ('datestyle', 'ISO, YMD'), ('intervalstyle', 'postgres'),
  ('extra_float_digits', '3'), ('bytea_output', 'hex'), ('standard_conforming_strings', 'on'), ('array_nulls', 'on'),
  ('statement_timeout', '0'), ('transaction_timeout', '0'), ('idle_in_transaction_session_timeout', '0'), ('idle_session_timeout', '0'),
  ('row_security', 'off'), ('jit', 'off'), ('default_transaction_isolation', 'read committed')
) s(name, value) WHERE current_setting(name, true) IS NOT NULL;
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`

var errSharedSession = errors.New("it is a pooler that shares a session among its clients, so that a job's settings and locks would not hold: " +
	"connect to PostgreSQL itself, or give the job a pool with pool_mode = session")

// Connect opens a session at a postgres:// URL. It refuses a pooler that does not keep one for each client.
func Connect(ctx context.Context, url endpoint.URL) (*Conn, error) { return connect(ctx, url, true) }

// newPool returns a pool for a URL that has passed Connect. Each new session goes through prepare.
func newPool(url endpoint.URL, prepare func(context.Context, *Conn) error) *pool.Pool[*Conn] {
	return pool.New(pool.Unbounded, func(ctx context.Context) (*Conn, error) {
		conn, err := connect(ctx, url, false)
		if err == nil {
			if err = prepare(ctx, conn); err != nil {
				conn.Close()
			}
		}
		return conn, err
	}, (*Conn).Close)
}

// connect checks the pooler before it sets anything, as a setting in a shared session would reach other clients.
func connect(ctx context.Context, url endpoint.URL, mayBeShared bool) (*Conn, error) {
	conn, err := dial(ctx, url)
	if err != nil {
		return nil, err
	}
	if mayBeShared {
		err = conn.checkPooler(ctx, url)
	}
	if err == nil {
		err = conn.Exec(ctx, settingsSQL)
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("connect to %s: %w", url, err)
	}
	return conn, nil
}

func dial(ctx context.Context, url endpoint.URL) (*Conn, error) {
	config, err := pgconn.ParseConfig(url.Raw)
	if err != nil {
		// The library's message quotes the URL, and may show its password.
		return nil, fmt.Errorf("%s is no valid PostgreSQL URL: check its parameters, and the files that they name", url)
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["application_name"], config.RuntimeParams["client_encoding"] = "binraft", "UTF8"
	forbidDowngrade(config)
	pg, err := pgconn.ConnectConfig(ctx, config)
	if sqlState(err) == insufficientPrivilege {
		grant := "GRANT CONNECT ON DATABASE " + quote(cmp.Or(config.Database, config.User)) + " TO " + quote(config.User) + ";"
		return nil, fmt.Errorf("connect to %s: %w; run there:\n    %s", url, classify(err), grant)
	} else if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", url, classify(err))
	}
	return &Conn{pg: pg}, nil
}

// checkPooler makes sure that the connection has a backend to itself. A pooler gives itself away by a process id of its own
// making. One that pools transactions then lends the same backend to a second client, or moves on to another.
func (c *Conn) checkPooler(ctx context.Context, url endpoint.URL) error {
	const backendSQL = "SELECT pg_backend_pid()"
	own, err := c.queryText(ctx, backendSQL)
	if err != nil || own == strconv.FormatUint(uint64(c.pg.PID()), 10) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	other, err := dial(ctx, url)
	if err != nil {
		return err
	}
	defer other.Close()
	for _, conn := range []*Conn{c, other, c, other, other, c, c, other, c} {
		backend, err := conn.queryText(ctx, backendSQL)
		if err != nil {
			return fmt.Errorf("its pool has no second session to spare, and a job needs `workers` and four more: %w", err)
		} else if (backend == own) != (conn == c) {
			return errSharedSession
		}
	}
	return nil
}
