// Package client connects to MySQL servers, be they sources, replicas or targets, and to binraft members.
// Conn logs in, runs short statements and asks how a server is set up. Three kinds of session build on it:
// Bulk moves a job's rows, Dump reads a binlog, and Relay runs the reads of a member's pass-through client.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"

	"binraft/internal/mysql/sslmode"
)

// Timeout bounds a login and each statement, unless a caller sets another.
const Timeout = 5 * time.Second

// handshakeTries is how often one login begins TLS, if the handshake keeps breaking.
const handshakeTries = 3

// Endpoint is a server and a login.
type Endpoint struct {
	Addr     string `json:"addr"`
	User     string `json:"user"`
	Password string `json:"password"`
	TLS      TLS    `json:"tls,omitzero"`
	// LoginTimeout replaces Timeout for a server that has accepted the connection. Each login that is given up counts
	// toward its max_connect_errors, so whoever keeps trying a frozen server waits long.
	LoginTimeout time.Duration `json:"-"`
}

// Conn is a connection that closes when the context that it was made with ends.
type Conn struct {
	// Timeout bounds each statement.
	Timeout time.Duration

	addr    string
	client  *client.Conn
	socket  *watchedSocket
	release func() bool
}

// Connect logs in. In the mode preferred, only a server that says that it has no usable TLS gets plain text.
func Connect(ctx context.Context, e Endpoint, options ...client.Option) (*Conn, error) {
	var config *tls.Config
	if e.TLS.Mode != sslmode.Disabled {
		var err error
		if config, err = e.tlsConfig(); err != nil {
			return nil, err
		}
	}
	for tries := 1; ; tries++ {
		c, err := connect(ctx, e, config, options)
		_, unusable := errors.AsType[noUsableTLSError](err)
		switch {
		case err == nil:
			return c, nil
		case unusable && e.TLS.Preferred():
			config = nil
		case unusable || tries >= handshakeTries || !brokeInHandshake(err):
			return nil, e.explain(err)
		}
	}
}

func connect(ctx context.Context, e Endpoint, config *tls.Config, options []client.Option) (c *Conn, err error) {
	socket, err := dialWatched(ctx, e.Addr)
	if err != nil {
		return nil, err
	}
	opened := &Conn{Timeout: Timeout, addr: e.Addr, socket: socket, release: context.AfterFunc(ctx, func() { _ = socket.Close() })}
	defer func() {
		// go-mysql trusts the lengths in a greeting.
		if recover() != nil {
			err = errors.New("it does not speak the MySQL protocol")
		}
		if err != nil {
			opened.Close()
		}
	}()
	if err := socket.SetDeadline(time.Now().Add(cmp.Or(e.LoginTimeout, Timeout))); err != nil {
		return nil, err
	}
	dial := func(context.Context, string, string) (net.Conn, error) { return socket, nil }
	var greeted *client.Conn
	opened.client, err = client.ConnectWithDialer(ctx, "tcp", e.Addr, e.User, e.Password, "", dial, append(slices.Clip(options), func(c *client.Conn) error {
		greeted = c
		c.SetTLSConfig(config)
		c.SetAttributes(map[string]string{"program_name": "binraft"})
		return nil
	})...)
	if err != nil && config != nil && greeted != nil && lacksTLS(err, greeted.GetServerVersion()) {
		return nil, noUsableTLSError{err}
	} else if err != nil {
		return nil, err
	}
	return opened, nil
}

// IsMemberVersion tells the version text of a binraft member from that of a MySQL server.
func IsMemberVersion(version string) bool { return strings.HasSuffix(version, "-binraft") }

// Close drops the connection. Any goroutine may call it.
func (c *Conn) Close() {
	c.release()
	_ = c.socket.Close()
}

// Quit sends COM_QUIT before it closes, so that the server does not count an aborted client.
func (c *Conn) Quit() {
	_ = c.socket.SetDeadline(time.Now().Add(time.Second))
	_ = c.client.Quit()
	c.Close()
}

// Addr is the address that was dialled.
func (c *Conn) Addr() string { return c.addr }

// Version is the server's version, from its greeting.
func (c *Conn) Version() string { return c.client.GetServerVersion() }

// AtLeast tells whether the server has the given version or a later one.
func (c *Conn) AtLeast(major, minor, patch int) bool {
	return VersionAtLeast(c.Version(), major, minor, patch)
}

// VersionAtLeast compares a version such as 8.4.2-log.
func VersionAtLeast(version string, major, minor, patch int) bool {
	var a, b, c int
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &a, &b, &c)
	return a*1e6+b*1e3+c >= major*1e6+minor*1e3+patch
}

// Row is a result row by lower-case column name. NULL is the empty string.
type Row map[string]string

// Any returns the first of the columns that the row has; MySQL has renamed many.
func (r Row) Any(columns ...string) string {
	for _, column := range columns {
		if value, found := r[column]; found {
			return value
		}
	}
	return ""
}

// Query runs one statement. Its error does not repeat the statement, which may hold a password.
func (c *Conn) Query(statement string) ([]Row, error) {
	if err := c.socket.SetDeadline(time.Now().Add(c.Timeout)); err != nil {
		return nil, fmt.Errorf("%s: %w", c.addr, err)
	}
	result, err := c.client.Execute(statement)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.addr, err)
	}
	defer result.Close()
	if !result.HasResultset() {
		return nil, nil
	}
	rows := make([]Row, len(result.Values))
	for i := range rows {
		rows[i] = Row{}
		for j, field := range result.Fields {
			value, err := result.GetString(i, j)
			if err != nil {
				return nil, err
			}
			rows[i][strings.ToLower(string(field.Name))] = strings.Clone(value)
		}
	}
	return rows, nil
}

// Exec runs the statements in order, up to the first that fails.
func (c *Conn) Exec(statements ...string) error {
	for _, statement := range statements {
		if _, err := c.Query(statement); err != nil {
			return err
		}
	}
	return nil
}

// Value returns the value of an expression.
func (c *Conn) Value(expression string) (string, error) {
	rows, err := c.Query("SELECT " + expression + " AS value")
	if err != nil || len(rows) == 0 {
		return "", err
	}
	return rows[0]["value"], nil
}

// Pairs returns the result of a SHOW VARIABLES or SHOW STATUS statement as one row.
func (c *Conn) Pairs(statement string) (Row, error) {
	rows, err := c.Query(statement)
	pairs := Row{}
	for _, row := range rows {
		pairs[strings.ToLower(row["variable_name"])] = row["value"]
	}
	return pairs, err
}

// ID is the session's thread id on the server.
func (c *Conn) ID() uint32 { return c.client.GetConnectionID() }
