package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

// runShell types the lines into the mysql shell, which goes on after an error.
func runShell(t *testing.T, addr string, login testbed.Login, lines string, args ...string) testbed.Result {
	t.Helper()
	shell := testbed.ClientTool(t, testbed.MySQL84, "mysql", addr, login, append(args, "--force", "--skip-reconnect")...)
	shell.Stdin = strings.NewReader(lines)
	return testbed.Run(t, shell)
}

func requireCode(t *testing.T, conn *client.Conn, statement string, code int) {
	t.Helper()
	_, err := conn.Execute(statement)
	require.Equal(t, code, testbed.ErrorCode(err), "%.100s: %v", statement, err)
}

func requireClosed(t *testing.T, conn *client.Conn) {
	t.Helper()
	testbed.Eventually(t, "the connection to close", func() error {
		if conn.Ping() == nil {
			return fmt.Errorf("connection %d still answers", conn.GetConnectionID())
		}
		return nil
	})
}

func TestMySQLShell(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	cluster, member := startSingle(t)
	cluster.Follow(t, source.Addr)
	requireFlowing(t, source, cluster)
	shell := func(t *testing.T, lines string) testbed.Result {
		return runShell(t, member.MySQLAddr, testbed.Login{}, lines)
	}

	t.Run("status and SHOW", func(t *testing.T) {
		result := shell(t, "status\nuse app\nSHOW BINARY LOG STATUS\\G\nSHOW BINARY LOGS; SHOW BINLOG EVENTS; SHOW REPLICAS; SHOW REPLICA STATUS;\n"+
			"SHOW PROCESSLIST; SHOW GRANTS; SHOW DATABASES; SHOW VARIABLES LIKE 'gtid_m%'; SELECT CONCAT('in ', DATABASE());\n")
		require.NotContains(t, result.Stderr, "ERROR")
		for _, part := range []string{
			"-binraft binraft binlog server", "Cipher in use is TLS_", "Uptime:", "Executed_Gtid_Set: " + source.Executed(t).String(),
			"File_size", "CREATE DATABASE app", "executing", "GRANT REPLICATION SLAVE", "gtid_mode\tON", "in app",
		} {
			require.Contains(t, result.Stdout, part)
		}
	})
	t.Run("errors keep the connection", func(t *testing.T) {
		result := shell(t, "SET @kept = 'still here';\nSELEKT;\nSELECT * FROM app.notes;\nDROP DATABASE app;\nSELECT @@nothing;\nSELECT @kept;\n")
		for _, part := range []string{"ERROR 1064 (42000) at line 2", "ERROR 1235 (42000) at line 3", "at line 4", "ERROR 1193 (HY000) at line 5"} {
			require.Contains(t, result.Stderr, part)
		}
		require.Contains(t, result.Stdout, "still here")
	})
	t.Run("KILL", func(t *testing.T) {
		other := testbed.Login{User: "other", Password: "other-secret"}
		cluster.SetUser(t, other.User, types.UserRequest{Password: &other.Password})
		member.WaitForLogin(t, other)
		own, others := testbed.Connect(t, member.MySQLAddr, testbed.Login{}), testbed.Connect(t, member.MySQLAddr, other)
		require.NoError(t, own.Ping())
		require.NoError(t, others.Ping())
		result := shell(t, fmt.Sprintf("KILL %d;\nKILL %d;\n", others.GetConnectionID(), own.GetConnectionID()))
		require.Contains(t, result.Stderr, "ERROR 1095 (HY000) at line 1")
		require.NotContains(t, result.Stderr, "at line 2")
		requireClosed(t, own)
		require.NoError(t, others.Ping())
	})
}

func TestClientLimits(t *testing.T) {
	t.Parallel()
	const limit = 3
	member := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1, Flags: []string{fmt.Sprint("--max-connections=", limit)}}).Members[0]
	connect := func() (conn *client.Conn) {
		testbed.Eventually(t, "a free connection", func() (err error) {
			conn, err = testbed.Dial(member.MySQLAddr, testbed.Login{})
			return err
		})
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	conns := [limit]*client.Conn{connect(), connect(), connect()}
	refused := runShell(t, member.MySQLAddr, testbed.Login{}, "SELECT 1;")
	require.Contains(t, refused.Stderr, "ERROR 1040")
	require.Contains(t, refused.Stderr, "--max-connections")

	requireCode(t, conns[0], "SELECT '"+strings.Repeat("a", 2<<20)+"'", mysql.ER_NOT_SUPPORTED_YET)
	require.NoError(t, conns[0].Ping())
	requireCode(t, conns[0], "SELECT '"+strings.Repeat("a", 9<<20)+"'", mysql.ER_NET_PACKET_TOO_LARGE)
	requireClosed(t, conns[0])
	require.NoError(t, connect().Ping(), "the closed connection's place is free")
	require.NoError(t, conns[1].Ping())
}

func TestProtocolCompression(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	source, replica := startPair(t)
	cluster, member := startSingle(t)
	cluster.Follow(t, source.Addr)
	for _, algorithm := range []string{"zlib", "zstd"} {
		t.Run("replica with "+algorithm, func(t *testing.T) {
			const eventBytes = 17 << 20
			path := testbed.StartProxy(t, member.MySQLAddr)
			replica.ReplicateFrom(t, path.Addr, "SOURCE_COMPRESSION_ALGORITHMS = '"+algorithm+"'")
			insert(t, source, 1, eventBytes)
			source.Exec(t, "INSERT INTO app.notes (body) VALUES (RANDOM_BYTES(1024))")
			insertFew(t, source)
			testbed.RequireEqual(t, source, replica)
			require.Less(t, path.Passed(testbed.ToClient), int64(eventBytes/10))
			require.Equal(t, 1, path.Accepted())
			replica.Control(t, "STOP REPLICA")
		})
		for _, sslMode := range []string{"DISABLED", "REQUIRED"} {
			t.Run("shell with "+algorithm+" and TLS "+sslMode, func(t *testing.T) {
				long := strings.Repeat("compressible ", 20_000)
				result := runShell(t, member.MySQLAddr, testbed.Login{}, "status\nSELECT '"+long+"end' AS text;\nSELECT 1 + 41;\n",
					"--compression-algorithms="+algorithm, "--ssl-mode="+sslMode)
				require.NotContains(t, result.Stderr, "ERROR")
				require.Regexp(t, `Protocol:\s+Compressed`, result.Stdout)
				require.True(t, strings.HasSuffix(result.Stdout, long+"end\n1 + 41\n42\n"))
			})
		}
	}
}
