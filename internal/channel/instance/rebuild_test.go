//go:build chaos || compat

package instance

import (
	"errors"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/client"
	"binraft/internal/test/testbed"
)

// testRebuilds has the slow scenarios. supervised has MySQL take the test for a supervisor, which would restart it.
func testRebuilds(t *testing.T, version string, supervised bool) {
	if supervised {
		t.Setenv("MYSQLD_PARENT_PID", strconv.Itoa(os.Getpid()))
	}
	source, replica := startServers(t, version)
	source.sessionWith(t, User, "REPLICATION SLAVE")
	source.Exec(t, "CREATE DATABASE shop", "CREATE TABLE shop.orders (id SERIAL)", "CREATE TABLE shop.big (id SERIAL, b BLOB)")
	source.do(t, Prepare)
	replica.fence(t)
	replica.do(t, Prepare)
	_ = t.Run("half a transaction", func(t *testing.T) { testHalfTransaction(t, source, replica) }) &&
		version != testbed.MySQL57 && t.Run("clone", func(t *testing.T) { testClone(t, source, replica, supervised) })
}

func testHalfTransaction(t *testing.T, source, replica server) {
	// freeze has the replica's link stall within a statement that its applier has begun.
	freeze := func(t *testing.T, link *testbed.Proxy) {
		replica.WaitFor(t, source.Executed(t))
		await(t, source.session(t), inState("% has sent all binlog%"), "1")
		link.BlackholeAfter(testbed.ToClient, 1<<20)
		half := source.Commit(t, "INSERT INTO shop.big (b) SELECT REPEAT('x', 20000) FROM mysql.help_topic LIMIT 100")
		await(t, login(t, replica.root()), "@@GLOBAL.gtid_owned LIKE '"+half.String()+"#%'", "1")
	}
	t.Run("from a member that has frozen", func(t *testing.T) {
		link := testbed.StartProxy(t, source.Addr)
		attach(t, replica, link.Addr, source.Addr)
		freeze(t, link)
		if !replica.setup(t).HasMemberList {
			attach(t, replica, source.Addr)
		}
		testbed.RequireEqual(t, source.MySQL, replica.MySQL)
	})
	t.Run("from a member that the cluster replaces", func(t *testing.T) {
		link := testbed.StartProxy(t, source.Addr)
		attach(t, replica, link.Addr)
		freeze(t, link)
		attach(t, replica, source.Addr)
		testbed.RequireEqual(t, source.MySQL, replica.MySQL)
	})
	t.Run("from a source, on a replica that is not fenced yet", func(t *testing.T) {
		link := testbed.StartProxy(t, source.Addr)
		replica.do(t, Detach)
		replica.Exec(t, "SET GLOBAL read_only = OFF")
		replica.ReplicateFromMySQL(t, &testbed.MySQL{Addr: link.Addr})
		freeze(t, link)
		replica.fence(t)
		attach(t, replica, source.Addr)
		testbed.RequireEqual(t, source.MySQL, replica.MySQL)
	})
}

func testClone(t *testing.T, source, replica server, supervised bool) {
	clone := func(donor client.Endpoint) (bool, error) {
		conn := replica.session(t)
		defer conn.Close()
		return Clone(t.Context(), conn, donor)
	}
	source.Exec(t, "SET sql_log_bin = 0", "CREATE DATABASE engines", "CREATE TABLE engines.cache (id INT) ENGINE = MEMORY",
		"CREATE VIEW engines.one AS SELECT 1", "CREATE TABLE engines.old (id INT) ENGINE = MyISAM")
	require.ErrorContains(t, CheckDonor(t.Context(), source.admin), "a clone would leave engines.old (MyISAM) empty")
	source.Exec(t, "SET sql_log_bin = 0", "DROP DATABASE engines")
	require.NoError(t, CheckDonor(t.Context(), source.admin))

	wrong := source.admin
	wrong.Password = "mistaken"
	_, err := clone(wrong)
	require.ErrorContains(t, err, "Access denied")
	replica.requireFenced(t)
	setup := replica.setup(t)
	require.Equal(t, []any{"", false, false}, []any{setup.LastClone, setup.Cloning, setup.HalfCloned})

	// The donor is slow, so that the clone can be ended halfway.
	slow := source.admin
	proxy := testbed.StartProxy(t, source.Addr)
	slow.Addr = proxy.Addr
	reached := proxy.BlackholeAfter(testbed.ToClient, 1<<20)
	outcome := make(chan error, 1)
	conn := replica.session(t)
	require.NoError(t, Claim(conn))
	go func() {
		_, err := Clone(t.Context(), conn, slow)
		outcome <- err
	}()
	testbed.Receive(t, "the copy to begin", reached)
	require.True(t, replica.setup(t).Cloning)
	require.NoError(t, endHolder(replica.session(t), claimLock))
	proxy.Heal()
	require.Error(t, testbed.Receive(t, "the clone to end", outcome))
	testbed.Eventually(t, "the clone to have failed", func() error {
		if !replica.setup(t).HalfCloned {
			return errors.New("it has not")
		}
		return nil
	})
	assert.True(t, replica.status(t).Executed.Empty(), "it must not pass for a replica that has the data")
	replica.fence(t)

	// The donor has a channel, as a replica has.
	source.Exec(t, "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = 1, SOURCE_USER = '"+User+"', SOURCE_AUTO_POSITION = 1", "START REPLICA")
	restarts, err := clone(source.admin)
	require.NoError(t, err)
	require.Equal(t, supervised, restarts)
	source.do(t, Detach)
	testbed.AwaitExit(t, replica.PID())
	replica.Kill()
	identity := replica.UUID
	replica.Start(t)
	replica.requireFenced(t)
	setup = replica.setup(t)
	assert.Equal(t, identity, replica.UUID)
	assert.NotEmpty(t, setup.LastClone)
	assert.Equal(t, []any{true, false, false}, []any{setup.Prepared, setup.Cloning, setup.HalfCloned})
	assert.Empty(t, source.setup(t).LastClone)
	attach(t, replica, source.Addr)
	source.Exec(t, "INSERT INTO shop.orders VALUES ()")
	testbed.RequireEqual(t, source.MySQL, replica.MySQL)
	replica.Kill()
}
