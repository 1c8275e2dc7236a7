package instance

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/client"
	"binraft/internal/test/testbed"
)

// server is a real MySQL server, with an admin that has the manual's grants and no others.
type server struct {
	*testbed.MySQL
	admin client.Endpoint
}

func startServers(t *testing.T, version string) (source, replica server) {
	t.Helper()
	var servers []server
	for _, m := range testbed.StartMySQLs(t, 2, testbed.MySQLOptions{Version: version}) {
		s := server{m, client.Endpoint{Addr: m.Addr, User: "operator", Password: `it's a \ secret`}}
		if version == testbed.MySQL57 {
			m.Exec(t, "SET sql_log_bin = 0", `CREATE USER operator@'127.0.0.1' IDENTIFIED BY 'it''s a \\ secret'`,
				"GRANT SUPER, REPLICATION CLIENT, RELOAD, PROCESS, EVENT ON *.* TO operator@'127.0.0.1'", "GRANT INSERT ON mysql.plugin TO operator@'127.0.0.1'")
		} else {
			m.CreateAccount(t, testbed.Account{User: s.admin.User, Password: s.admin.Password, Grants: []string{"instances", "clone"}})
		}
		servers = append(servers, s)
	}
	return servers[0], servers[1]
}

func (s server) connect(ctx context.Context) (*client.Conn, error) {
	return Connect(ctx, s.admin)
}

// session is a new one of the admin.
func (s server) session(t *testing.T) *client.Conn {
	t.Helper()
	return login(t, s.admin)
}

func (s server) root() client.Endpoint {
	return client.Endpoint{Addr: s.Addr, User: testbed.AdminUser, Password: testbed.AdminPassword}
}

// sessionWith is one of a new account with these privileges on the whole server.
func (s server) sessionWith(t *testing.T, user, privileges string) *client.Conn {
	t.Helper()
	s.Exec(t, "SET sql_log_bin = 0", "CREATE USER "+user+" IDENTIFIED BY 'secret'", "GRANT "+privileges+" ON *.* TO "+user)
	return login(t, client.Endpoint{Addr: s.Addr, User: user, Password: "secret"})
}

func login(t *testing.T, e client.Endpoint) *client.Conn {
	t.Helper()
	conn, err := Connect(t.Context(), e)
	require.NoError(t, err)
	conn.Timeout = testbed.Patience
	return conn
}

func (s server) status(t *testing.T) Status {
	t.Helper()
	conn := s.session(t)
	defer conn.Quit()
	status, err := ReadStatus(conn)
	require.NoError(t, err)
	return status
}

func (s server) setup(t *testing.T) Setup {
	t.Helper()
	conn := s.session(t)
	defer conn.Quit()
	setup, err := ReadSetup(conn, -time.Second)
	require.NoError(t, err)
	return setup
}

// do runs a change in a session of its own, which has claimed the server.
func (s server) do(t *testing.T, change func(*client.Conn) error) {
	t.Helper()
	conn := s.session(t)
	defer conn.Quit()
	require.NoError(t, Claim(conn))
	require.NoError(t, change(conn))
}

func (s server) fence(t *testing.T) {
	t.Helper()
	s.do(t, func(conn *client.Conn) error { return Fence(t.Context(), conn, s.connect) })
	s.requireFenced(t)
}

func (s server) requireFenced(t *testing.T) {
	t.Helper()
	status := s.status(t)
	require.Equal(t, client.Access{ReadOnly: true, SuperReadOnly: true}, status.Access)
	require.False(t, status.SemiSync.Enabled)
	require.False(t, status.Offline)
}

func lossless() client.SemiSync {
	return client.SemiSync{Enabled: true, TimeoutMillis: 1e9, WaitNoReplica: true, WaitPoint: "AFTER_SYNC"}
}

// await waits until a query of one value returns want.
func await(t *testing.T, conn *client.Conn, expression, want string) {
	t.Helper()
	testbed.Eventually(t, expression+" to be "+want, func() error {
		got, err := conn.Value(expression)
		if err == nil && got != want {
			err = fmt.Errorf("it is %s", got)
		}
		return err
	})
}

// inState is an expression that tells whether some thread's state is like the pattern.
func inState(pattern string) string {
	return "EXISTS (SELECT 1 FROM information_schema.processlist WHERE state LIKE '" + pattern + "')"
}

// start runs a statement that is expected to wait.
func start(conn *client.Conn, statement string) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- conn.Exec(statement) }()
	return outcome
}
