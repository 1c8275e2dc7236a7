//go:build compat

package compat

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// readerBed is a lossless source with the table shop.items, a replica that can take its place, and three members.
type readerBed struct {
	*topology
	// member is the one that the readers use: at first, the leader.
	member *testbed.Member
	// columns are those that the load fills, besides id and version.
	columns []string
	lastID  int
}

func startReaderBed(t *testing.T, options testbed.ClusterOptions, version string, flags ...string) *readerBed {
	t.Helper()
	source, replica := startSemiSyncSource(t, version, flags...), startSemiSyncSource(t, version, flags...)
	// As on most sources, the log no longer goes back to the table's creation.
	source.Exec(t, "CREATE DATABASE shop CHARACTER SET utf8mb4", "CREATE TABLE shop.items (id INT PRIMARY KEY, name VARCHAR(40), colour VARCHAR(40), version INT NOT NULL)")
	replica.ReplicateFromMySQL(t, source)
	replica.WaitFor(t, source.Executed(t))
	source.PurgeAll(t)
	cluster := testbed.StartCluster(t, options)
	cluster.Follow(t, source.Addr)
	b := &readerBed{topology: &topology{source, cluster, []*testbed.MySQL{replica}}, member: cluster.Leader(t), columns: []string{"name", "colour"}}
	b.makeLossless(t)
	return b
}

// account creates a login with the grants that the manual gives the tool, on both servers, and with passthrough on the members.
func (b *readerBed) account(t *testing.T, tool string, request types.UserRequest) testbed.Login {
	t.Helper()
	login := testbed.Login{User: tool, Password: tool + "-Secret-1"}
	for _, server := range append([]*testbed.MySQL{b.source}, b.replicas...) {
		server.CreateAccount(t, testbed.Account{User: login.User, Password: login.Password, Grants: []string{tool}})
	}
	request.Password, request.Passthrough = &login.Password, new(true)
	b.cluster.SetUser(t, login.User, request)
	for _, m := range b.cluster.Members {
		m.WaitForLogin(t, login)
	}
	return login
}

// round returns a transaction that adds two rows, and changes, renumbers or deletes earlier ones.
func (b *readerBed) round(random *rand.Rand) []string {
	b.lastID += 2
	fill := func(id int) (assignments string) {
		for _, column := range b.columns {
			assignments += fmt.Sprintf(", %s = '%[1]s é %d'", column, id)
		}
		return assignments
	}
	earlier := func() int { return 1 + random.IntN(b.lastID) }
	last := fmt.Sprint("DELETE FROM shop.items WHERE id = ", earlier())
	if b.lastID%4 == 0 {
		last = fmt.Sprint("UPDATE shop.items SET id = -id WHERE id = ", earlier())
	}
	return []string{"BEGIN",
		fmt.Sprint("INSERT INTO shop.items SET version = 1, id = ", b.lastID-1, fill(b.lastID-1)),
		fmt.Sprint("INSERT INTO shop.items SET version = 1, id = ", b.lastID, fill(b.lastID)),
		fmt.Sprintf("UPDATE shop.items SET version = version + 1%s WHERE id IN (%d, %d)", fill(b.lastID), earlier(), earlier()),
		last, "COMMIT"}
}

// underLoad writes before, during and after the action.
func (b *readerBed) underLoad(t *testing.T, action func()) {
	t.Helper()
	load := testbed.StartLoad(t, b.source, testbed.LoadOptions{Seed: uint64(b.lastID), Pause: 30 * time.Millisecond}, b.round)
	load.WaitForMore(t, 10)
	action()
	load.WaitForMore(t, 10)
	load.Stop()
}

func (b *readerBed) write(t *testing.T) {
	t.Helper()
	b.underLoad(t, func() {})
}

// alter adds a column at the front and drops one, so that a reader with the wrong definition mixes up the values.
func (b *readerBed) alter(t *testing.T) {
	t.Helper()
	added := fmt.Sprint("added", b.lastID)
	b.source.Exec(t, fmt.Sprintf("ALTER TABLE shop.items ADD COLUMN %s VARCHAR(40) FIRST, DROP COLUMN %s", added, b.columns[0]))
	b.columns = append(b.columns[1:], added)
}

func (b *readerBed) requireRows(t *testing.T, readers []*reader) {
	t.Helper()
	for _, r := range readers {
		r.requireRows(t, b.source)
	}
}

// move stops the readers, changes the table while they are down, and starts them on another member.
func (b *readerBed) move(t *testing.T, readers []*reader) {
	t.Helper()
	b.underLoad(t, func() {
		for _, r := range readers {
			r.Stop(t)
		}
	})
	b.alter(t)
	members := b.cluster.Members
	b.member = members[(slices.Index(members, b.member)+1)%len(members)]
	b.write(t)
	for _, r := range readers {
		r.Start(t, b.member.MySQLAddr)
	}
	b.requireRows(t, readers)
}

// carryThrough takes readers that are streaming through all that the manual says they survive.
func (b *readerBed) carryThrough(t *testing.T, readers ...*reader) {
	t.Helper()
	t.Log("a changed table, and a new file")
	b.write(t)
	b.alter(t)
	b.underLoad(t, func() { b.source.Exec(t, "FLUSH BINARY LOGS") })
	b.requireRows(t, readers)

	t.Log("the death of the leader, which they read")
	b.underLoad(t, func() {
		b.member.Kill()
		b.cluster.Leader(t)
		for _, r := range readers {
			if r.exits {
				r.Wait(t)
			}
		}
		b.member.Start(t)
		b.member.WaitReady(t)
	})
	for _, r := range readers {
		if r.exits {
			r.Start(t, b.member.MySQLAddr)
		}
	}
	b.requireRows(t, readers)

	t.Log("a move to another member")
	b.move(t, readers)

	t.Log("the death of the source, and a failover")
	b.write(t)
	b.source.Kill()
	request := testbed.FailoverRequest(b.replicas[0])
	request.Force = true
	_, err := b.cluster.TryFailover(t, request)
	require.NoError(t, err)
	b.source = b.replicas[0]
	b.write(t)
	b.alter(t)
	b.write(t)
	b.requireRows(t, readers)

	t.Log("a move with a position that spans both sources")
	b.move(t, readers)
}

func waitUntilStreaming(t *testing.T, readers ...*reader) {
	t.Helper()
	for _, r := range readers {
		r.WaitUntilStreaming(t)
	}
}

func TestDebeziumReadsAMember(t *testing.T) {
	t.Parallel()
	b := startReaderBed(t, testbed.ClusterOptions{}, testbed.MySQL84)
	login := b.account(t, "debezium", types.UserRequest{})
	var debezium *reader
	b.underLoad(t, func() {
		// By default it takes up to two minutes to connect again.
		debezium = startDebeziumReader(t, b.member.MySQLAddr, login, map[string]string{"connect.keep.alive.interval.ms": "3000"})
		waitUntilStreaming(t, debezium)
	})
	debezium.requireRows(t, b.source)
	debezium.requireEachChangeOnce(t)
	b.carryThrough(t, debezium)
}

func TestDebeziumsSnapshotMeetsTheStreamOfAMemberThatLags(t *testing.T) {
	t.Parallel()
	b := startReaderBed(t, testbed.ClusterOptions{Partitionable: true}, testbed.MySQL84)
	login, behind := b.account(t, "debezium", types.UserRequest{}), b.cluster.Follower(t)
	b.cluster.Link(t, b.member, behind).Delay(testbed.ToServer, 2*time.Second)
	var debezium *reader
	b.underLoad(t, func() {
		committed := b.source.Executed(t)
		require.False(t, behind.Executed(t).ContainsSet(committed), "the member must lag")
		debezium = startDebeziumReader(t, behind.MySQLAddr, login, nil)
		waitUntilStreaming(t, debezium)
	})
	debezium.requireRows(t, b.source)
	debezium.requireEachChangeOnce(t)
	require.Contains(t, debezium.Log(t), "Releasing global read lock")
}

func TestCanalReadsAMember(t *testing.T) {
	t.Parallel()
	b := startReaderBed(t, testbed.ClusterOptions{}, testbed.MySQL84)
	login := b.account(t, "canal", types.UserRequest{})
	readers := []*reader{
		// At a new address Canal goes back by time, and by default further than this log does.
		startCanalReader(t, "Canal by position", b.member.MySQLAddr, login, map[string]string{"canal.instance.fallbackIntervalInSeconds": "2"}),
		startCanalReader(t, "Canal by GTID", b.member.MySQLAddr, login, map[string]string{
			"canal.instance.gtidon": "true", "canal.instance.master.gtid": b.source.Executed(t).String(), "canal.instance.mysql.slaveId": "5402",
			"canal.instance.master.timestamp": fmt.Sprint(time.Now().UnixMilli()),
		}),
	}
	waitUntilStreaming(t, readers...)
	b.carryThrough(t, readers...)
}

func TestMaxwellReadsAMember(t *testing.T) {
	t.Parallel()
	b := startReaderBed(t, testbed.ClusterOptions{}, testbed.MySQL84)
	login := b.account(t, "maxwell", types.UserRequest{AuthPlugin: new(mysql.AUTH_NATIVE_PASSWORD)})
	b.write(t)
	var readers []*reader
	for i, by := range []string{"position", "GTID"} {
		store := testbed.StartMySQL(t, testbed.MySQLOptions{Version: testbed.MySQL80})
		require.Equal(t, login, store.CreateMaxwellAccount(t))
		settings := map[string]string{"gtid_mode": fmt.Sprint(by == "GTID"), "replica_server_id": fmt.Sprint(5401 + i)}
		maxwell := startMaxwellReader(t, "Maxwell by "+by, testbed.OriginalOptions{Addr: b.member.MySQLAddr, Login: login, Settings: settings}, store)
		b.underLoad(t, func() {
			waitUntilStreaming(t, maxwell)
			store.BootstrapMaxwell(t, "shop", "items")
			maxwell.WaitForLine(t, "bootstrap-complete")
		})
		maxwell.requireRows(t, b.source)
		readers = append(readers, maxwell)
	}
	b.carryThrough(t, readers...)
}

func TestLibrariesReadAMember(t *testing.T) {
	t.Parallel()
	b := startReaderBed(t, testbed.ClusterOptions{}, testbed.MySQL84, "--binlog-row-metadata=FULL")
	var readers []*reader
	for _, library := range libraries() {
		for _, after := range []string{"", b.source.Executed(t).String()} {
			readers = append(readers, library.start(t, b.member.MySQLAddr, 5401+len(readers), after))
		}
	}
	waitUntilStreaming(t, readers...)
	b.carryThrough(t, readers...)
}

// A cluster that attaches to a source reads its old files, so its own files are younger than their transactions.
func TestReadersFindATimeInABacklog(t *testing.T) {
	t.Parallel()
	source := testbed.StartMySQL(t, testbed.MySQLOptions{})
	// nextSecond returns a whole second in which nothing commits.
	nextSecond := func() int64 {
		now := time.Now().Unix()
		testbed.Eventually(t, "the next second", func() error {
			if time.Now().Unix() <= now+1 {
				return errors.New("it has not come")
			}
			return nil
		})
		return now + 1
	}
	source.Exec(t, "CREATE DATABASE shop", "CREATE TABLE shop.items (id INT PRIMARY KEY)", "INSERT INTO shop.items VALUES (1)", "FLUSH BINARY LOGS",
		"INSERT INTO shop.items VALUES (2)", "DELETE FROM shop.items")
	early, between := source.Executed(t), nextSecond()
	late := source.Commit(t, "INSERT INTO shop.items VALUES (3)", "FLUSH BINARY LOGS", "INSERT INTO shop.items VALUES (4)")
	nextSecond()
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1})
	cluster.Follow(t, source.Addr)
	cluster.WaitFor(t, late)
	member := cluster.Members[0]

	for option, want := range map[string]gtid.Set{"--stop-datetime=": early, "--start-datetime=": late} {
		t.Run("mysqlbinlog "+option, func(t *testing.T) {
			command := remoteMysqlbinlog(t, testbed.MySQL84, member, "--read-from-remote-server", "--to-last-log",
				option+time.Unix(between, 0).Format(time.DateTime), logStart(t, member).file)
			require.Equal(t, inOrder(t, source, want), printedGTIDs(t, command))
		})
	}
	t.Run("Canal", func(t *testing.T) {
		b := &readerBed{topology: &topology{source: source, cluster: cluster}}
		canal := startCanalReader(t, "Canal", member.MySQLAddr, b.account(t, "canal", types.UserRequest{}),
			map[string]string{"canal.instance.master.timestamp": fmt.Sprint(between * 1000)})
		canal.requireRows(t, source)
		require.Len(t, canal.changes(t), 2)
	})
}

func TestAMemberThatCannotCatchUpDoesNotLockTheSource(t *testing.T) {
	t.Parallel()
	top, member := startForCDC(t)
	top.cluster.StopSyncer(t)
	top.source.Exec(t, "INSERT INTO app.notes (body) VALUES ('unread')")
	conn := testbed.Connect(t, member.MySQLAddr, cdcLogin())
	_, err := conn.Execute("FLUSH TABLES WITH READ LOCK")
	require.Equal(t, mysql.ER_LOCK_WAIT_TIMEOUT, testbed.ErrorCode(err), "%v", err)
	top.source.Exec(t, "SET lock_wait_timeout = 1", "INSERT INTO app.notes (body) VALUES ('not locked out')")

	top.cluster.StartSyncer(t, types.SyncerRequest{})
	execute(t, conn, "FLUSH TABLES WITH READ LOCK")
	err = top.source.TryExec("SET lock_wait_timeout = 1", "INSERT INTO app.notes (body) VALUES ('locked out')")
	require.Equal(t, mysql.ER_LOCK_WAIT_TIMEOUT, testbed.ErrorCode(err), "%v", err)
}

// The default account has no passthrough, and so cannot tell a tool its tables.
func TestToolsStopWithoutPassthrough(t *testing.T) {
	t.Parallel()
	top := follow(t, testbed.StartMySQL(t, testbed.MySQLOptions{}), 1)
	top.commit(t, "CREATE DATABASE shop", "CREATE TABLE shop.items (id INT PRIMARY KEY)")
	top.rotate(t) // Canal would learn the table from the newest file
	addr := top.cluster.Members[0].MySQLAddr
	t.Run("Debezium", func(t *testing.T) {
		debezium := startDebeziumReader(t, addr, testbed.Login{}, nil)
		require.NotZero(t, debezium.Wait(t))
		require.Empty(t, debezium.Lines(t))
	})
	t.Run("Canal", func(t *testing.T) {
		canal := startCanalReader(t, "Canal", addr, testbed.Login{}, nil)
		canal.WaitUntilStreaming(t)
		top.commit(t, "INSERT INTO shop.items VALUES (1)")
		testbed.Eventually(t, "Canal to report the table", func() error {
			if !strings.Contains(canal.Log(t), "fetch failed by table meta") {
				return errors.New("it has not")
			}
			return nil
		})
		require.Empty(t, canal.changes(t))
	})
}
