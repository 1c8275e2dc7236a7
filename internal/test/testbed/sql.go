package testbed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
)

// Login is how a client logs in. The zero value is the replication account
// without TLS.
type Login struct {
	User, Password string
	TLS            bool // without verifying the certificate
}

func (l Login) orDefault() Login {
	if l.User == "" {
		l.User, l.Password = User, Password
	}
	return l
}

func adminLogin() Login { return Login{User: AdminUser, Password: AdminPassword} }

// Dial logs in to a MySQL server or a member. No reply may take over Patience.
func Dial(addr string, login Login) (*client.Conn, error) {
	login = login.orDefault()
	dialer := net.Dialer{Timeout: Patience}
	return client.ConnectWithDialer(context.Background(), "tcp", addr, login.User, login.Password, "", dialer.DialContext,
		func(conn *client.Conn) error {
			conn.ReadTimeout = Patience
			if login.TLS {
				conn.UseSSL(true)
			}
			return nil
		})
}

// DialContext logs in without TLS, and hangs up when ctx ends, even on a server that does not answer.
func DialContext(ctx context.Context, addr, user, password string) (*client.Conn, error) {
	return client.ConnectWithDialer(ctx, "tcp", addr, user, password, "", func(_ context.Context, network, addr string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err == nil {
			context.AfterFunc(ctx, func() { socket.Close() })
		}
		return socket, err
	})
}

// Connect is Dial for a login that must work. The connection ends with the test.
func Connect(t testing.TB, addr string, login Login) *client.Conn {
	t.Helper()
	conn, err := Dial(addr, login)
	require.NoError(t, err, "logging in to %s", addr)
	t.Cleanup(func() { hangUp(conn) })
	return conn
}

// hangUp closes the socket. Unlike Close, it is safe beside a blocked query.
func hangUp(conn *client.Conn) { conn.Conn.Conn.Close() }

// ErrorCode returns the MySQL error number in err, or 0 if a server sent none.
func ErrorCode(err error) int {
	if e, ok := errors.AsType[*mysql.MyError](err); ok {
		return int(e.Code)
	}
	return 0
}

// Row is a result row by column name. NULL reads as "".
type Row map[string]string

// Query runs a statement on conn and returns its rows.
func Query(t testing.TB, conn *client.Conn, query string) []Row {
	t.Helper()
	result, err := conn.Execute(query)
	require.NoError(t, err, query)
	if !result.HasResultset() {
		return nil
	}
	rows := make([]Row, result.RowNumber())
	for i := range rows {
		rows[i] = Row{}
		for column, field := range result.Fields {
			rows[i][string(field.Name)], err = result.GetString(i, column)
			require.NoError(t, err)
		}
	}
	return rows
}

// Value runs a query of one row and one column on conn.
func Value(t testing.TB, conn *client.Conn, query string) string {
	t.Helper()
	rows := Query(t, conn, query)
	require.Len(t, rows, 1, query)
	require.Len(t, rows[0], 1, query)
	return slices.Collect(maps.Values(rows[0]))[0]
}

// ParseSet parses a GTID set that must be valid.
func ParseSet(t testing.TB, text string) gtid.Set {
	t.Helper()
	set, err := gtid.Parse(text)
	require.NoError(t, err)
	return set
}

// session opens a connection that the caller closes.
func (m *MySQL) session(t testing.TB) *client.Conn {
	t.Helper()
	conn, err := Dial(m.Addr, adminLogin())
	require.NoError(t, err, "logging in to %s", m)
	return conn
}

// Connect opens a session with every privilege, which ends with the test.
func (m *MySQL) Connect(t testing.TB) *client.Conn {
	t.Helper()
	return Connect(t, m.Addr, adminLogin())
}

// TryExec runs statements in one new session, up to the first error. Any
// goroutine may call it.
func (m *MySQL) TryExec(statements ...string) error {
	conn, err := Dial(m.Addr, adminLogin())
	if err != nil {
		return err
	}
	defer conn.Close()
	return execute(conn, statements)
}

// Exec runs statements in one new session.
func (m *MySQL) Exec(t testing.TB, statements ...string) {
	t.Helper()
	require.NoError(t, m.TryExec(statements...), "on %s", m)
}

// Query returns the rows of a query.
func (m *MySQL) Query(t testing.TB, query string) []Row {
	t.Helper()
	conn := m.session(t)
	defer conn.Close()
	return Query(t, conn, query)
}

// Row returns the only row of a query.
func (m *MySQL) Row(t testing.TB, query string) Row {
	t.Helper()
	rows := m.Query(t, query)
	require.Len(t, rows, 1, query)
	return rows[0]
}

// Value returns the only value of a query.
func (m *MySQL) Value(t testing.TB, query string) string {
	t.Helper()
	conn := m.session(t)
	defer conn.Close()
	return Value(t, conn, query)
}

// Executed returns the server's gtid_executed.
func (m *MySQL) Executed(t testing.TB) gtid.Set {
	t.Helper()
	return ParseSet(t, m.Value(t, "SELECT @@GLOBAL.gtid_executed"))
}

// Commit runs statements in one new session and returns the GTIDs that the
// server gained meanwhile.
func (m *MySQL) Commit(t testing.TB, statements ...string) gtid.Set {
	t.Helper()
	before := m.Executed(t)
	m.Exec(t, statements...)
	return m.Executed(t).Subtract(before)
}

// PurgeAll drops every binlog file that holds a transaction.
func (m *MySQL) PurgeAll(t testing.TB) {
	t.Helper()
	m.Exec(t, "FLUSH BINARY LOGS")
	// MySQL keeps a file that a dump thread has open, even for a client that has left.
	Eventually(t, m.String()+" to purge", func() error {
		files := m.Query(t, "SHOW BINARY LOGS")
		if len(files) == 1 {
			return nil
		}
		m.Exec(t, "PURGE BINARY LOGS TO "+quote(files[len(files)-1]["Log_name"]))
		return fmt.Errorf("%d files are left", len(files))
	})
}

func quote(text string) string { return "'" + mysql.Escape(text) + "'" }

func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
