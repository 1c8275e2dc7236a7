//go:build bench

package bench

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"binraft/internal/test/testbed"
)

// group is three servers under Group Replication with a single primary, set to replace that as soon as it can.
type group struct {
	servers []*testbed.MySQL
	primary *testbed.MySQL
}

func startGroup(t *testing.T) *group {
	t.Helper()
	locals := []string{testbed.FreeAddr(t), testbed.FreeAddr(t), testbed.FreeAddr(t)}
	servers := testbed.StartMySQLs(t, len(locals), testbed.MySQLOptions{Stock: true, Flags: []string{
		"--plugin-load-add=group_replication.so", "--group-replication-group-name=" + uuid.NewString(), "--group-replication-start-on-boot=OFF",
		"--group-replication-ip-allowlist=127.0.0.1", "--group-replication-recovery-get-public-key=ON", "--report-host=127.0.0.1",
		"--group-replication-group-seeds=" + strings.Join(locals, ","), "--group-replication-member-expel-timeout=0",
	}})
	g := &group{servers: servers, primary: servers[0]}
	g.primary.Exec(t, "SET GLOBAL group_replication_bootstrap_group = ON")
	for i, server := range servers {
		server.Exec(t, fmt.Sprintf("SET PERSIST group_replication_local_address = '%s'", locals[i]))
		joinGroup(t, server)
	}
	app := testbed.Account{User: testbed.AppUser}.Name()
	g.primary.Exec(t, "SET GLOBAL group_replication_bootstrap_group = OFF",
		"CREATE USER "+app+" IDENTIFIED BY '"+testbed.AppPassword+"'", "GRANT ALL ON writers.* TO "+app)
	return g
}

func joinGroup(t *testing.T, server *testbed.MySQL) {
	t.Helper()
	server.Exec(t, fmt.Sprintf("START GROUP_REPLICATION USER = '%s', PASSWORD = '%s'", testbed.User, testbed.Password))
	testbed.Eventually(t, server.String()+" to join", func() error {
		if state := server.Value(t, "SELECT member_state FROM performance_schema.replication_group_members WHERE member_id = @@server_uuid"); state != "ONLINE" {
			return errors.New("it is " + state)
		}
		return nil
	})
}

// killPrimary times the outage of writers that try one server after another, with no router's delay. The server then joins again.
func (g *group) killPrimary(t *testing.T) outage {
	t.Helper()
	var addrs []string
	for _, server := range g.servers {
		addrs = append(addrs, server.Addr)
	}
	old := g.primary
	writers := testbed.StartWritersAt(t, old, addrs, failoverWriters, writerPause)
	o := timeOutage(t, writers, old, old.Kill)
	g.primary = g.servers[slices.IndexFunc(g.servers, func(server *testbed.MySQL) bool { return server.UUID == o.successor })]
	writers.RequireOn(t, g.primary)
	old.Start(t)
	joinGroup(t, old)
	return o
}
