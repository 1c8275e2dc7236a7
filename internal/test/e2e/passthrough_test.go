package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

// allowPassthrough gives the cluster an account whose reads go to the source.
func allowPassthrough(t *testing.T, cluster *testbed.Cluster, user, password string) testbed.Login {
	t.Helper()
	login := testbed.Login{User: user, Password: password}
	cluster.SetUser(t, user, types.UserRequest{Password: &password, Passthrough: new(true)})
	for _, member := range cluster.Members {
		member.WaitForLogin(t, login)
	}
	return login
}

func TestPassthrough(t *testing.T) {
	t.Parallel()
	files := t.TempDir()
	source := testbed.StartMySQL(t, testbed.MySQLOptions{Flags: []string{"--secure-file-priv=" + files, "--log-bin-trust-function-creators"}})
	source.Exec(t, "CREATE DATABASE app", createNotes,
		"CREATE TABLE app.kinds (id BIGINT UNSIGNED, price DECIMAL(6,2), name VARCHAR(9), raw BLOB, at DATETIME(3), doc JSON, flags BIT(9))",
		`INSERT INTO app.kinds VALUES (18446744073709551615, -1.50, _utf8mb4'café', X'00FBFEFF', '2024-02-29 01:02:03.400', '{"a": 1}', 257), (1, NULL, '', NULL, NULL, NULL, NULL)`,
		"CREATE FUNCTION app.scribble() RETURNS INT BEGIN INSERT INTO app.notes VALUES (); RETURN 1; END",
		"CREATE USER narrow@'127.0.0.1' IDENTIFIED BY 'narrow-secret'", "GRANT SELECT ON app.kinds TO narrow@'127.0.0.1'",
		"CREATE USER stranger@'127.0.0.1' IDENTIFIED BY 'not what the cluster has'")
	cluster, member := startSingle(t)
	cluster.Follow(t, source.Addr)
	requireFlowing(t, source, cluster)
	mighty := allowPassthrough(t, cluster, testbed.AdminUser, testbed.AdminPassword)
	connect := func(t *testing.T) *client.Conn { return testbed.Connect(t, member.MySQLAddr, mighty) }

	t.Run("off by default", func(t *testing.T) {
		requireCode(t, testbed.Connect(t, member.MySQLAddr, testbed.Login{}), "SELECT * FROM app.kinds", mysql.ER_NOT_SUPPORTED_YET)
	})
	t.Run("the source's grants decide", func(t *testing.T) {
		narrow := testbed.Connect(t, member.MySQLAddr, allowPassthrough(t, cluster, "narrow", "narrow-secret"))
		require.Len(t, testbed.Query(t, narrow, "SELECT * FROM app.kinds"), 2)
		requireCode(t, narrow, "SELECT * FROM app.notes", mysql.ER_TABLEACCESS_DENIED_ERROR)
		requireCode(t, narrow, "FLUSH TABLES WITH READ LOCK", mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR)
		unused := testbed.Connect(t, member.MySQLAddr, testbed.Login{User: "narrow", Password: "narrow-secret"})
		cluster.SetUser(t, "narrow", types.UserRequest{Passthrough: new(false)})
		requireClosed(t, narrow)
		requireClosed(t, unused)

		stranger := testbed.Connect(t, member.MySQLAddr, allowPassthrough(t, cluster, "stranger", "stranger-secret"))
		requireCode(t, stranger, "SHOW DATABASES", mysql.ER_ACCESS_DENIED_ERROR)
		require.Equal(t, "1", testbed.Value(t, stranger, "SELECT 1"))
	})
	t.Run("replies arrive unchanged", func(t *testing.T) {
		const lines = "SET time_zone = '+03:00';\nSELECT * FROM kinds;\nSELECT FROM_UNIXTIME(0), 1/0;\nSHOW WARNINGS;\nuse mysql\nSELECT DATABASE();\n" +
			"SHOW CREATE TABLE app.kinds; DESCRIBE app.kinds; SHOW COLLATION LIKE 'latin1%'; SELECT * FROM missing;\n"
		args := []string{"--database=app", "--default-character-set=latin1", "--table", "--column-type-info"}
		direct := runShell(t, source.Addr, mighty, lines, args...)
		require.Contains(t, direct.Stdout, "caf\xe9")
		require.Equal(t, direct, runShell(t, member.MySQLAddr, mighty, lines, args...))
		require.Equal(t, direct, runShell(t, member.MySQLAddr, mighty, lines, append(args, "--compression-algorithms=zstd")...))
	})
	t.Run("the shell sends several statements at once", func(t *testing.T) {
		const lines = "DELIMITER //\nBEGIN; SELECT id FROM app.kinds; COMMIT; SHOW CREATE TABLE app.kinds//\n"
		direct := runShell(t, source.Addr, mighty, lines)
		require.Contains(t, direct.Stdout, "CREATE TABLE `kinds`")
		require.Equal(t, direct, runShell(t, member.MySQLAddr, mighty, lines))
		require.Equal(t, direct, runShell(t, member.MySQLAddr, mighty, lines, "--compression-algorithms=zstd"))
	})
	t.Run("field lists and prepared statements", func(t *testing.T) {
		conn := connect(t)
		require.NoError(t, conn.UseDB("app"))
		require.Equal(t, mysql.ER_BAD_DB_ERROR, testbed.ErrorCode(conn.UseDB("missing")))
		fields, err := conn.FieldList("kinds", "")
		require.NoError(t, err)
		require.Len(t, fields, 7)
		const lookup = "SELECT * FROM app.kinds WHERE name = ? OR id = ?"
		want, err := source.Connect(t).Execute(lookup, "café", 1)
		require.NoError(t, err)
		got, err := conn.Execute(lookup, "café", 1)
		require.NoError(t, err)
		require.Len(t, got.RowDatas, 2)
		require.Equal(t, want.RowDatas, got.RowDatas)
		_, err = conn.Prepare("DELETE FROM kinds WHERE id = ?")
		require.Equal(t, mysql.ER_OPTION_PREVENTS_STATEMENT, testbed.ErrorCode(err))
		_, err = conn.Prepare("SHOW BINARY LOG STATUS")
		require.Equal(t, mysql.ER_UNSUPPORTED_PS, testbed.ErrorCode(err))
	})
	t.Run("a cursor", func(t *testing.T) {
		conn := connect(t)
		exchange := func(command []byte, packets int) (last []byte) {
			conn.ResetSequence()
			require.NoError(t, conn.WritePacket(append(make([]byte, 4), command...)))
			for range packets {
				var err error
				last, err = conn.ReadPacket()
				require.NoError(t, err)
			}
			require.EqualValues(t, mysql.EOF_HEADER, last[0])
			return last
		}
		const firstStatement, readOnlyCursor = 1, 1
		exchange(append([]byte{mysql.COM_STMT_PREPARE}, "SELECT id FROM app.kinds"...), 3)
		exchange([]byte{mysql.COM_STMT_EXECUTE, firstStatement, 0, 0, 0, readOnlyCursor, 1, 0, 0, 0}, 3)
		end := exchange([]byte{mysql.COM_STMT_FETCH, firstStatement, 0, 0, 0, 10, 0, 0, 0}, 3)
		require.NotZero(t, uint16(end[3])&mysql.SERVER_STATUS_LAST_ROW_SEND)
		require.NoError(t, conn.Ping())
	})
	t.Run("the identity stays the member's", func(t *testing.T) {
		conn, plain := connect(t), testbed.Connect(t, member.MySQLAddr, testbed.Login{})
		testbed.Query(t, conn, "SHOW DATABASES")
		for _, statement := range []string{"SELECT @@server_id, @@server_uuid, @@gtid_purged", "SHOW BINARY LOGS", "SHOW VARIABLES LIKE 'server%'", "SHOW BINARY LOG STATUS"} {
			require.Equal(t, testbed.Query(t, plain, statement), testbed.Query(t, conn, statement), statement)
		}
	})
	t.Run("writes are refused", func(t *testing.T) {
		conn, before := connect(t), source.Executed(t)
		for _, statement := range []string{
			"DELETE FROM app.notes", "/*!50000 DROP DATABASE app */", "WITH c AS (SELECT 1) DELETE FROM app.notes", "SET GLOBAL max_connections = 9",
			"SELECT 1 INTO OUTFILE '" + filepath.Join(files, "out") + "'", "SET SESSION TRANSACTION READ WRITE", "START TRANSACTION READ WRITE",
		} {
			requireCode(t, conn, statement, mysql.ER_OPTION_PREVENTS_STATEMENT)
		}
		testbed.Query(t, conn, "FLUSH TABLES")
		requireCode(t, conn, "SELECT app.scribble()", mysql.ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION)
		conn.ResetSequence()
		require.NoError(t, conn.WritePacket([]byte{4: mysql.COM_RESET_CONNECTION}))
		_, err := conn.ReadOKPacket()
		require.NoError(t, err)
		requireCode(t, conn, "SET @a = app.scribble()", mysql.ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION)
		require.Equal(t, before.String(), source.Executed(t).String())
		require.NoFileExists(t, filepath.Join(files, "out"))
	})
	t.Run("a large result", func(t *testing.T) {
		// With its length, the first value just fills a packet. The third row starts like an EOF packet.
		sizes := []int{mysql.MaxPayloadLen - 4, 0, 40 << 20, 1}
		conn := connect(t)
		result, err := conn.Execute(fmt.Sprintf("SELECT REPEAT('x', column_0) FROM (VALUES ROW(%d), ROW(%d), ROW(%d), ROW(%d)) sizes", sizes[0], sizes[1], sizes[2], sizes[3]))
		require.NoError(t, err)
		require.Len(t, result.Values, len(sizes))
		for i, size := range sizes {
			require.True(t, strings.Repeat("x", size) == string(result.Values[i][0].AsString()), "row %d", i)
		}
		require.Len(t, testbed.Query(t, conn, "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300) SELECT a.i FROM n a, n b"), 90_000)
	})
	t.Run("KILL QUERY reaches the source", func(t *testing.T) {
		conn, interrupted := connect(t), make(chan error, 1)
		id := conn.GetConnectionID()
		go func() {
			_, err := conn.Execute("SELECT SLEEP(600)")
			interrupted <- err
		}()
		testbed.Eventually(t, "the statement to run", func() error {
			if len(source.Query(t, "SELECT id FROM information_schema.processlist WHERE info = 'SELECT SLEEP(600)'")) == 0 {
				return fmt.Errorf("it is not on %s", source)
			}
			return nil
		})
		testbed.Query(t, connect(t), fmt.Sprint("KILL QUERY ", id))
		require.NoError(t, testbed.Receive(t, "the statement's end", interrupted), "an interrupted SLEEP returns 1")
		require.NoError(t, conn.Ping())
	})
	t.Run("a member that is behind gives no position", func(t *testing.T) {
		cluster.StopSyncer(t)
		missing := insertFew(t, source)
		conn := connect(t)
		_, err := conn.Execute("SHOW BINARY LOG STATUS")
		require.ErrorContains(t, err, missing.String())
		cluster.Follow(t, source.Addr)
		cluster.WaitFor(t, missing)
		require.Equal(t, source.Executed(t).String(), testbed.Value(t, conn, "SELECT @@GLOBAL.gtid_executed"))
	})
}
