//go:build chaos

package accounts

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/test/testbed"
)

func TestRepeatAccountsAcrossVersions(t *testing.T) {
	old := testbed.StartMySQL(t, testbed.MySQLOptions{Version: testbed.MySQL57})
	middle := testbed.StartMySQL(t, testbed.MySQLOptions{Version: testbed.MySQL80, Flags: []string{"--partial-revokes=ON", "--activate-all-roles-on-login=ON"}})
	current := testbed.StartMySQL(t, testbed.MySQLOptions{Flags: []string{"--mysql-native-password=OFF"}})
	for _, server := range []*testbed.MySQL{old, middle, current} {
		server.Exec(t, "CREATE DATABASE a_1", "CREATE DATABASE b_2", "CREATE TABLE a_1.t (id INT)", "CREATE TABLE b_2.t (id INT)", "INSERT INTO b_2.t VALUES (7)")
	}
	connect := func(server *testbed.MySQL) *client.Bulk {
		conn, err := client.ConnectBulk(t.Context(), client.Endpoint{Addr: server.Addr, User: testbed.AdminUser, Password: testbed.AdminPassword})
		require.NoError(t, err)
		return conn
	}
	compare := func(from, to *testbed.MySQL, leaveOut ...string) *Plan {
		source, err := Read(connect(from))
		require.NoError(t, err)
		target, err := Read(connect(to))
		require.NoError(t, err)
		return Compare([]*Source{{Book: source, Schemas: map[string]string{"a_1": "b_2"}, Objects: []Object{moved("a_1", "t", "b_2", "t")}}}, target, to.Addr, leaveOut)
	}
	carry := func(from, to *testbed.MySQL, user string, leaveOut ...string) error {
		plan, conn := compare(from, to, leaveOut...), connect(to)
		var report grants.Report
		if plan.Require(&report, report.Check(conn)); !report.Empty() {
			return report.Err()
		}
		for range 2 {
			_, err := plan.Create(conn)
			require.NoError(t, err)
			_, err = plan.Grant(conn)
			require.NoError(t, err)
		}
		require.Empty(t, compare(from, to, leaveOut...).Gaps())
		require.Equal(t, "7", testbed.Value(t, testbed.Connect(t, to.Addr, testbed.Login{User: user, Password: "pw", TLS: to != old}), "SELECT id FROM b_2.t"))
		return nil
	}

	old.Exec(t, "CREATE USER native IDENTIFIED BY 'pw' REQUIRE SSL", "CREATE USER salted IDENTIFIED WITH sha256_password BY 'pw'", "CREATE USER expired PASSWORD EXPIRE",
		"GRANT ALL ON a_1.* TO native, expired WITH GRANT OPTION", "GRANT SELECT (id) ON a_1.t TO salted")
	require.ErrorContains(t, carry(old, current, "native"), "mysql_native_password=ON")
	require.NoError(t, carry(old, current, "salted", "native"))
	require.Equal(t, "Y", current.Value(t, "SELECT password_expired FROM mysql.user WHERE user = 'expired'"))
	require.NoError(t, carry(old, middle, "native"))

	middle.Exec(t, "CREATE ROLE reads_all", "GRANT SELECT ON a_1.* TO reads_all", "CREATE USER holder IDENTIFIED WITH sha256_password BY 'pw' PASSWORD HISTORY 3", "GRANT reads_all TO holder",
		"CREATE USER plain IDENTIFIED WITH mysql_native_password BY 'pw'", "GRANT reads_all TO plain",
		"CREATE USER wide, barred", "GRANT SELECT ON *.* TO wide, barred", "REVOKE SELECT ON a_1.* FROM barred")
	require.NoError(t, carry(middle, current, "holder", "plain"))
	require.NoError(t, carry(middle, old, "plain"))
	var listed []string
	for _, gap := range compare(middle, current).Left {
		listed = append(listed, gap.Account)
	}
	require.Contains(t, listed, "'wide'@'%'")
	require.NotContains(t, listed, "'barred'@'%'")
}
