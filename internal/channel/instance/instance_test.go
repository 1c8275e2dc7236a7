package instance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/test/testbed"
)

func TestInstancesOnMySQL(t *testing.T) { testInstances(t, testbed.MySQL84) }

// The scenarios share two servers, and each begins where the last one ended. The source stands in for the cluster's members.
func testInstances(t *testing.T, version string) {
	source, replica := startServers(t, version)
	// The build of MySQL 5.7 under test cannot load its semi-sync plugin.
	modern := version != testbed.MySQL57
	_ = t.Run("claim", func(t *testing.T) { testClaim(t, source) }) &&
		t.Run("grants", func(t *testing.T) { testGrants(t, source) }) &&
		t.Run("prepare", func(t *testing.T) { testPrepare(t, source, replica, modern) }) &&
		t.Run("attach", func(t *testing.T) { testAttach(t, source, replica, modern) }) &&
		modern && t.Run("fence", func(t *testing.T) { testFence(t, source) })
}

func testClaim(t *testing.T, s server) {
	first := s.sessionWith(t, "plain", "RELOAD")
	require.NoError(t, Claim(first))
	require.NoError(t, Claim(first))
	second := login(t, client.Endpoint{Addr: s.Addr, User: "plain", Password: "secret"})
	require.NoError(t, Claim(second), "an account may end its own sessions")
	require.Error(t, first.Exec("DO 0"))

	admin := s.session(t)
	require.NoError(t, Claim(admin))
	require.Error(t, second.Exec("DO 0"))
	require.ErrorContains(t, Claim(login(t, client.Endpoint{Addr: s.Addr, User: "plain", Password: "secret"})), "grant CONNECTION_ADMIN")
	require.NoError(t, admin.Exec("DO 0"))
}

func testGrants(t *testing.T, s server) {
	var report grants.Report
	admin := s.session(t)
	CheckAdmin(admin, &report)
	CheckSettings(admin, &report)
	require.NoError(t, report.Err())
	hasData, err := HasData(admin)
	require.NoError(t, err)
	assert.False(t, hasData)

	watcher := s.sessionWith(t, "watcher", "REPLICATION CLIENT")
	status, err := ReadStatus(watcher)
	require.NoError(t, err)
	assert.Equal(t, s.UUID, status.UUID.String())
	assert.Equal(t, s.status(t).Boot, status.Boot)
	setup, err := ReadSetup(watcher, 0)
	require.NoError(t, err)
	assert.True(t, setup.Unmanaged)
	assert.Regexp(t, `^[^\n]*GRANT [^\n]*PROCESS[^\n]* TO 'watcher'@'%';$`, setup.Unfit)
	CheckAdmin(watcher, &report)
	assert.True(t, report.LacksPrivileges())
	hasData, err = HasData(watcher)
	require.NoError(t, err)
	assert.True(t, hasData, "it cannot tell")
}

func testPrepare(t *testing.T, source, replica server, modern bool) {
	if modern {
		source.Exec(t, "SET PERSIST super_read_only = OFF", "SET PERSIST read_only = OFF")
	}
	replica.fence(t)
	// Whatever took the global read lock, and so stalled the source's commits, would wait for this.
	writer := login(t, source.root())
	defer writer.Close()
	require.NoError(t, writer.Exec("LOCK TABLES mysql.help_topic WRITE"))
	for _, s := range []server{source, replica} {
		before := s.status(t)
		fresh := s.setup(t)
		require.False(t, fresh.Prepared)
		assert.Equal(t, modern, fresh.NoClone == "", "a new server can be added with a clone")
		s.do(t, Prepare)
		setup, after := s.setup(t), s.status(t)
		assert.True(t, setup.Prepared)
		assert.False(t, setup.Unmanaged)
		assert.Equal(t, modern, setup.Unfit == "", setup.Unfit)
		assert.Equal(t, modern, setup.NoClone == "", setup.NoClone)
		assert.Equal(t, before.Access, after.Access)
		assert.Equal(t, before.Boot, after.Boot)
		assert.True(t, after.Executed.Empty())
	}
	if !modern {
		return
	}
	boot := source.status(t).Boot
	await(t, source.session(t), fmt.Sprint("UNIX_TIMESTAMP() > ", boot), "1")
	source.Kill()
	source.Start(t)
	source.requireFenced(t)
	assert.Greater(t, source.status(t).Boot, boot)
	assert.True(t, source.setup(t).Prepared)

	source.Exec(t, "SET GLOBAL event_scheduler = OFF")
	source.do(t, func(conn *client.Conn) error { return Open(conn, client.SemiSync{}, "ON") })
	assert.Equal(t, client.Access{}, source.status(t).Access)
	assert.Equal(t, "ON", source.Value(t, "SELECT @@event_scheduler"))
	assert.True(t, source.setup(t).Prepared, "it still starts read-only")
	source.do(t, Release)
	assert.Empty(t, source.Query(t, "SELECT 1 FROM performance_schema.persisted_variables WHERE "+AccessVariables))
	source.do(t, Prepare)
}

func attach(t *testing.T, replica server, members ...string) {
	t.Helper()
	replica.do(t, func(conn *client.Conn) error {
		return Attach(t.Context(), conn, Upstream{Addr: members[0], Members: members, User: User, Password: "secret"})
	})
}

func testAttach(t *testing.T, source, replica server, modern bool) {
	source.sessionWith(t, User, "REPLICATION SLAVE")
	source.Exec(t, "CREATE DATABASE shop", "CREATE TABLE shop.orders (id SERIAL)")
	first, second := testbed.StartProxy(t, source.Addr), testbed.StartProxy(t, source.Addr)
	requireFollows := func(t *testing.T) {
		t.Helper()
		source.Exec(t, "INSERT INTO shop.orders VALUES ()")
		replica.WaitFor(t, source.Executed(t))
		require.Equal(t, source.Executed(t).String(), replica.Executed(t).String(), "it has errant transactions")
	}
	attach(t, replica, first.Addr)
	requireFollows(t)
	hasData, err := HasData(replica.session(t))
	require.NoError(t, err)
	assert.True(t, hasData)
	if !modern {
		attach(t, replica, second.Addr)
		requireFollows(t)
		assert.Equal(t, second.Addr, replica.status(t).Channels[0].Addr)
		return
	}

	t.Run("it takes over a channel, with its name and delay", func(t *testing.T) {
		replica.do(t, Detach)
		replica.Exec(t, "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_USER = 'other', SOURCE_DELAY = 3600, SOURCE_SSL_VERIFY_SERVER_CERT = 1 FOR CHANNEL 'east'")
		replica.do(t, func(conn *client.Conn) error {
			return StartFailoverChannel(t.Context(), conn, first.Addr, FailoverChannel, "secret")
		})
		attach(t, replica, first.Addr)
		received := source.Commit(t, "INSERT INTO shop.orders VALUES ()")
		await(t, replica.session(t), "(SELECT received_transaction_set FROM performance_schema.replication_connection_status)", received.String())

		second.Cut()
		attach(t, replica, second.Addr)
		channels := replica.status(t).Channels
		require.Len(t, channels, 1)
		assert.Equal(t, []any{"east", User, second.Addr, 3600}, []any{channels[0].Name, channels[0].User, channels[0].Addr, channels[0].DelaySeconds})
		assert.Equal(t, received.String(), channels[0].Retrieved.String(), "a change of member keeps the relay log")
		setup := replica.setup(t)
		assert.Equal(t, []string{second.Addr}, setup.Members)
		assert.Contains(t, setup.Unfit, "SOURCE_DELAY")
		second.Heal()
		replica.do(t, Detach)
	})

	t.Run("it moves to another member by itself", func(t *testing.T) {
		attach(t, replica, first.Addr, "127.0.0.1:1")
		requireFollows(t)
		members := slices.Sorted(slices.Values([]string{first.Addr, second.Addr}))
		replica.do(t, func(conn *client.Conn) error { return UpdateMembers(conn, members) })
		assert.Equal(t, members, replica.setup(t).Members)
		first.Cut()
		requireFollows(t)
		assert.Equal(t, second.Addr, replica.status(t).Channels[0].Addr)
		first.Heal()
	})

	t.Run("a former candidate's applier waits for ACKs", func(t *testing.T) {
		replica.do(t, func(conn *client.Conn) error { return SetSemiSync(conn, lossless()) })
		source.Exec(t, "INSERT INTO shop.orders VALUES ()")
		reader := login(t, replica.root())
		await(t, reader, inState("Waiting for semi-sync%"), "1")
		replica.fence(t)
		require.NoError(t, reader.Exec("DO 0"))
		requireFollows(t)
	})
}
