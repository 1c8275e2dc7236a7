package binlog

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// nextTransaction returns all parts of the next transaction.
func nextTransaction(s *Stream) (items []Item, err error) {
	for len(items) == 0 || items[len(items)-1].More {
		item, err := s.Next()
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

func testCutConnections(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, createTable)
	proxy := testbed.StartProxy(t, db.Addr)
	f.config.Members = endpoints(testbed.FreeAddr(t), proxy.Addr)
	s := Open(patient(t), f.config)
	defer s.Close()
	const rows = 1000
	for i, setting := range []string{"DO 0", compress} {
		cut := proxy.CutAfter(testbed.ToClient, 300<<10)
		f.run(append([]string{setting}, fill(i*rows+1, (i+1)*rows)...)...)
		items, err := nextTransaction(s)
		require.NoError(t, err)
		testbed.Receive(t, "the cut", cut)
		requireFilled(t, items, i*rows+1, (i+1)*rows)
	}
}

func testMembers(t *testing.T, db *testbed.MySQL) {
	db.PurgeAll(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Partitionable: true})
	cluster.Follow(t, db.Addr)
	f := newFixture(t, db, createTable)
	f.prepare("'x'", "INSERT INTO t VALUES (0, 'before the start')")
	f.run("FLUSH BINARY LOGS")
	leader := cluster.Leader(t)
	followers := cluster.Others(leader)
	proxy := testbed.StartProxy(t, followers[1].MySQLAddr)
	f.config.Members = endpoints(followers[0].MySQLAddr, leader.MySQLAddr)
	require.NoError(t, f.define(nil))
	cluster.WaitFor(t, db.Executed(t))

	// A member that is cut off goes on sending heartbeats for its time of grace.
	s := Open(patient(t), f.config)
	defer s.Close()
	cluster.Isolate(t, followers[0])
	f.run("XA COMMIT 'x'")
	items, err := nextTransaction(s)
	require.NoError(t, err)
	assert.Equal(t, []string{"+t(0,before the start)"}, summarize(items))
	cluster.Heal()

	const rows = 9000
	f.config.Members, f.config.From = endpoints(proxy.Addr, leader.MySQLAddr), db.Executed(t)
	f.run(append(fill(1, rows), "DELETE FROM t WHERE id = 0")...)
	cluster.WaitFor(t, db.Executed(t))
	inside := proxy.BlackholeAfter(testbed.ToClient, spoolBytes+1<<20)
	read := make(chan []Item, 1)
	go func() {
		var items []Item
		assert.NoError(t, Open(patient(t), f.config).scan(db.Executed(t), func(item *Item) { items = append(items, *item) }))
		read <- items
	}()
	testbed.Receive(t, "a part of the transaction to pass", inside)
	followers[1].Kill()
	proxy.Cut()
	items = testbed.Receive(t, "the rest from another member", read)
	require.Len(t, items, 4)
	requireFilled(t, items[:3], 1, rows)
	assert.Equal(t, []string{"-t(0,before the start)"}, summarize(items[3:]))

	f.config.Members, f.config.From = endpoints(followers[0].MySQLAddr, leader.MySQLAddr), testbed.ParseSet(t, "")
	_, err = f.tryRead()
	assert.ErrorContains(t, err, "no member still holds the transactions")
}

func testRefusals(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, createTable)
	missing := f.run("INSERT INTO t VALUES (1, 'a')")
	f.config.Members = endpoints(db.Addr, db.Addr)
	f.config.Members[0].Password = "wrong-Secret"
	assert.Len(t, f.read(), 1, "one member that accepts the login is enough")

	db.PurgeAll(t)
	f.config.Members = endpoints(db.Addr, db.Addr)
	_, err := f.tryRead()
	assert.ErrorContains(t, err, "no member still holds the transactions "+missing.String()+"; reset the job")

	f.config.Members[0].Password, f.config.Members[1].Password = "wrong-Secret", "wrong-Secret"
	_, err = f.tryRead()
	require.ErrorContains(t, err, "refused the login")
	assert.NotContains(t, err.Error(), "Secret")
}

func TestAnUnknownUserIsNotRetried(t *testing.T) {
	members := rotation{members: endpoints("127.0.0.1:1"), log: Config{}.withDefaults().Log}
	decoy := mysql.NewError(1524, "Plugin 'mysql_native_password' is not loaded")
	assert.ErrorIs(t, members.failed(t.Context(), decoy), decoy)
}
