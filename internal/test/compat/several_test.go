package compat

import (
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// TestSeveralStatementsInOneQuery starts with the query of Alibaba Canal's schema history.
func TestSeveralStatementsInOneQuery(t *testing.T) {
	t.Parallel()
	top, member := startForCDC(t)
	top.commit(t, "CREATE TABLE app.second (n INT)", "INSERT INTO app.second VALUES (1)", "GRANT DELETE, LOCK TABLES ON app.* TO "+cdcLogin().User)
	conn, reference := connectAsCanal(t, member.MySQLAddr), connectAsCanal(t, top.source.Addr)
	requireSame := func(t *testing.T, sql string, results int) {
		t.Helper()
		want := readResults(t, reference, sql)
		require.Len(t, want, results)
		require.Equal(t, want, readResults(t, conn, sql))
		require.NoError(t, conn.Ping())
	}
	t.Run("Alibaba Canal reads thousands of table definitions", func(t *testing.T) {
		requireSame(t, strings.Repeat("show create table `app`.`notes`;show create table `app`.`second`;", 1500), 3000)
	})
	t.Run("results without rows, and rows that start like one", func(t *testing.T) {
		requireSame(t, "LOCK TABLES app.second READ; SELECT '', ';' FROM app.second; UNLOCK TABLES", 3)
	})
	t.Run("the first error is the last result", func(t *testing.T) {
		requireSame(t, "TABLE app.second; TABLE app.missing; SELECT @late := 1", 2)
		require.Empty(t, testbed.Value(t, conn, "SELECT @late"))
	})
	t.Run("nothing runs if one is a write", func(t *testing.T) {
		for _, sql := range []string{"SELECT 1 FROM app.second; DELETE FROM app.second", "SELECT @early := 1 FROM app.second; DELETE FROM app.second"} {
			_, err := conn.Execute(sql)
			require.Equal(t, mysql.ER_OPTION_PREVENTS_STATEMENT, testbed.ErrorCode(err), "%v", err)
		}
		require.Empty(t, testbed.Value(t, conn, "SELECT @early"))
		require.Len(t, top.source.Query(t, "TABLE app.second"), 1)
	})
	t.Run("the source takes each part as one statement", func(t *testing.T) {
		conn := connectAsCanal(t, member.MySQLAddr)
		execute(t, conn, "SET sql_mode = 'NO_BACKSLASH_ESCAPES'")
		// In this mode, the source sees a semicolon where the member sees quoted text.
		_, err := conn.Execute(`SELECT 'a\' FROM app.second; DELETE FROM app.second -- ' FROM app.second; TABLE app.second`)
		require.Equal(t, mysql.ER_PARSE_ERROR, testbed.ErrorCode(err), "%v", err)
		require.ErrorContains(t, err, "near 'DELETE")
	})
	t.Run("the client must ask for it", func(t *testing.T) {
		_, err := testbed.Connect(t, member.MySQLAddr, cdcLogin()).Execute("TABLE app.second; TABLE app.second")
		require.Equal(t, mysql.ER_OPTION_PREVENTS_STATEMENT, testbed.ErrorCode(err), "%v", err)
	})
}

// connectAsCanal asks for several statements and for EOF packets, and not for CLIENT_MULTI_RESULTS.
func connectAsCanal(t *testing.T, addr string) *client.Conn {
	t.Helper()
	conn, err := client.Connect(addr, cdcLogin().User, cdcLogin().Password, "", func(c *client.Conn) error {
		c.ReadTimeout = testbed.Patience
		c.UnsetCapability(mysql.CLIENT_DEPRECATE_EOF | mysql.CLIENT_QUERY_ATTRIBUTES)
		return c.SetCapability(mysql.CLIENT_MULTI_STATEMENTS)
	})
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.Contains(t, conn.CapabilityString(), "CLIENT_MULTI_STATEMENTS", "the greeting must offer it")
	return conn
}

// readResults returns the packets of each result; go-mysql checks their sequence
// numbers. Like Canal, it learns of a further result from the EOF before the rows.
func readResults(t *testing.T, conn *client.Conn, sql string) (results [][]string) {
	t.Helper()
	conn.ResetSequence()
	require.NoError(t, conn.WritePacket(append([]byte{4: mysql.COM_QUERY}, sql...)))
	for more := true; more; {
		var result []string
		next := func() []byte {
			packet, err := conn.ReadPacket()
			require.NoError(t, err)
			result = append(result, string(packet))
			return packet
		}
		packet := next()
		if packet[0] != mysql.OK_HEADER && packet[0] != mysql.ERR_HEADER {
			for packet[0] != mysql.EOF_HEADER {
				packet = next()
			}
			for next()[0] != mysql.EOF_HEADER {
			}
		}
		// An OK packet with no affected rows has its status where an EOF packet does.
		more = packet[0] != mysql.ERR_HEADER && uint16(packet[3])&mysql.SERVER_MORE_RESULTS_EXISTS != 0
		results = append(results, result)
	}
	return results
}
