package compat

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// cdcLogin is an account of both the source and the cluster, with passthrough.
func cdcLogin() testbed.Login { return testbed.Login{User: "cdc", Password: "cdc-Secret-1"} }

// startForCDC starts a source and one member that both know cdcLogin.
func startForCDC(t *testing.T) (*topology, *testbed.Member) {
	t.Helper()
	top, login := follow(t, testbed.StartMySQL(t, testbed.MySQLOptions{}), 1), cdcLogin()
	top.commit(t, fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", login.User, login.Password),
		"GRANT SELECT, RELOAD, SHOW DATABASES, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO "+login.User)
	top.cluster.SetUser(t, login.User, types.UserRequest{Password: &login.Password, Passthrough: new(true)})
	top.cluster.Members[0].WaitForLogin(t, login)
	return top, top.cluster.Members[0]
}

// start is one place in the log, in both of the ways that a client can name it.
type start struct {
	at  position
	has gtid.Set
}

// change is a row change, with the column names that the client found for it.
type change struct {
	Action string
	Row    map[string]string
}

// requireChangesArrive has a client start in the middle of a file, catch up and
// then follow. The log holds no column names, and the table changes on the way.
func requireChangesArrive(t *testing.T, top *topology, connect func(start) <-chan change) {
	t.Helper()
	top.commit(t, "DROP TABLE IF EXISTS app.pets", "CREATE TABLE app.pets (id INT UNSIGNED PRIMARY KEY, name VARCHAR(20))",
		"INSERT INTO app.pets VALUES (1, 'before the start')")
	from := start{logEnd(t, top.cluster.Members[0]), top.source.Executed(t)}
	top.commit(t, "INSERT INTO app.pets VALUES (4000000000, 'Zoë')")
	changes := connect(from)
	expect := func(action string, row map[string]string) {
		t.Helper()
		require.Equal(t, change{action, row}, testbed.Receive(t, "the "+action, changes))
	}
	expect("insert", map[string]string{"id": "4000000000", "name": "Zoë"})
	top.commit(t, "FLUSH BINARY LOGS", "UPDATE app.pets SET name = 'renamed' WHERE id = 1")
	expect("update", map[string]string{"id": "1", "name": "renamed"})
	top.commit(t, "ALTER TABLE app.pets ADD COLUMN legs INT DEFAULT 4 FIRST", "DELETE FROM app.pets WHERE id = 1")
	expect("delete", map[string]string{"legs": "4", "id": "1", "name": "renamed"})
}
