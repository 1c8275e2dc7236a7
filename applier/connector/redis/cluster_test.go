package redis

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	goredis "github.com/redis/go-redis/v9"
	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/test/testbed"
)

func tryOpen(t *testing.T, url endpoint.URL, target endpoint.TargetOptions) (endpoint.WriterParts, *test.Hook, error) {
	t.Helper()
	log, logged := test.NewNullLogger()
	w, err := Open(t.Context(), endpoint.WriterSettings{Job: "job", Options: target, URL: url, Log: log})
	if err == nil {
		t.Cleanup(w.Close)
	}
	return w, logged, err
}

func openURL(t *testing.T, url string, target endpoint.TargetOptions) endpoint.WriterParts {
	t.Helper()
	w, _, err := tryOpen(t, urlOf(t, url), target)
	require.NoError(t, err)
	return w
}

// requireRefused requires an error that stops the job, and shows no password.
func requireRefused(t *testing.T, url, part string) {
	t.Helper()
	_, _, err := tryOpen(t, urlOf(t, url), endpoint.TargetOptions{})
	require.ErrorContains(t, err, part)
	require.NotContains(t, err.Error(), "Secret")
	require.False(t, endpoint.IsRetryable(err), err)
}

func requireRetryable(t *testing.T, err error, part string) {
	t.Helper()
	require.ErrorContains(t, err, part)
	require.True(t, endpoint.IsRetryable(err), err)
}

func inserts(name string, ids ...int) (changes []model.Change) {
	for _, id := range ids {
		changes = append(changes, model.Change{After: rowOf(id, name)})
	}
	return changes
}

func upTo(n int) (ids []int) {
	for id := range n {
		ids = append(ids, id)
	}
	return ids
}

func progress(text string) map[string][]byte { return map[string][]byte{"progress": []byte(text)} }

// clusterTest is a cluster that several tests use in turn.
type clusterTest struct{ *testbed.RedisCluster }

func TestCluster(t *testing.T) {
	t.Parallel()
	c := clusterTest{testbed.StartRedisCluster(t, 3)}
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"slots", c.testSlots}, {"urls", c.testURLs}, {"accounts", c.testAccounts}, {"tls", c.testTLS}, {"truncate", c.testTruncate},
		{"moving cache keys", c.testMovingKeys}, {"moving stream", c.testMovingStream}, {"moving checkpoint", c.testMovingCheckpoint},
		{"replaced writer", c.testReplacedWriter}, {"new master", c.testNewMaster}, {"dead seed", c.testDeadSeed},
	} {
		for _, master := range c.Masters {
			master.Do(t, "FLUSHALL")
		}
		t.Run(step.name, step.run)
	}
}

func (c clusterTest) keys(t *testing.T, glob string) (keys []string) {
	for _, master := range c.Masters {
		keys = append(keys, master.Client.Keys(t.Context(), glob).Val()...)
	}
	return keys
}

func (c clusterTest) testSlots(t *testing.T) {
	for _, key := range []string{"", "123456789", "{a}b", "a{b}{c}", "{}a", "a{}{b}", "{{a}}", "}{a", "订单\xff"} {
		slot, _ := c.SlotOf(t, key)
		require.Equal(t, slot, slotOf(key), key)
	}
}

func (c clusterTest) testURLs(t *testing.T) {
	several := strings.Replace(c.URL(), "@", "@"+testbed.FreeAddr(t)+",", 1)
	require.NoError(t, apply(t.Context(), openURL(t, several+"/0?protocol=2", endpoint.TargetOptions{}), inserts("ann", 1)...))
	require.EqualValues(t, 1, c.Client.XLen(t.Context(), "job").Val())
	requireRefused(t, c.URL()+"/1", "only database 0")
	requireRefused(t, c.URL()+"?master_name=main", "is no sentinel")
	requireRefused(t, c.URL()+"?sentinel_pasword=Secret", "sentinel_password=")

	require.NoError(t, c.Client.Set(t.Context(), "text", "", 0).Err())
	err := apply(t.Context(), openURL(t, c.URL(), endpoint.TargetOptions{Stream: "text"}), inserts("ann", 1)...)
	require.ErrorContains(t, err, `XADD "text": WRONGTYPE`)
	require.False(t, endpoint.IsRetryable(err))
}

func (c clusterTest) testAccounts(t *testing.T) {
	for _, master := range c.Masters {
		master.Do(t, "ACL", "SETUSER", "cdc", "on", ">pass", "+@all", "-@dangerous", "~user:*", "~binraft:job:job*")
		master.Do(t, "ACL", "SETUSER", "narrow", "on", ">pass", "+@all", "~job")
	}
	w := openURL(t, "redis://cdc:pass@"+c.Masters[0].Addr, endpoint.TargetOptions{Key: "user:{id}"})
	require.NoError(t, apply(t.Context(), w, inserts("ann", upTo(10)...)...))
	require.NoError(t, w.Marks.Put(t.Context(), progress("1")))
	require.NoError(t, w.Empty(t.Context(), users()))
	require.Empty(t, c.keys(t, "user:*"))
	requireRefused(t, "redis://narrow:pass@"+c.Masters[0].Addr, "~binraft:job:job*")
}

func (c clusterTest) testTLS(t *testing.T) {
	authority := testbed.NewAuthority(t)
	var addrs []string
	for _, master := range c.Masters {
		addrs = append(addrs, master.ServeTLS(t, authority))
	}
	url := "rediss://:" + testbed.RedisPassword + "@" + addrs[0]
	for _, addr := range addrs {
		_, port := testbed.SplitAddr(t, addr)
		c.Masters[0].Await(t, "tls-port:"+port, "CLUSTER", "SHARDS")
	}
	requireRefused(t, url, "unknown authority")
	require.NoError(t, apply(t.Context(), openURL(t, url+"?skip_verify=true", endpoint.TargetOptions{Key: "user:{id}"}), inserts("ann", upTo(20)...)...))
	require.Len(t, c.keys(t, "user:*"), 20)

	// A node goes by a name that its certificate lacks.
	alias := strings.Replace(addrs[1], "127.0.0.1", "localhost", 1)
	options := goredis.Options{Password: testbed.RedisPassword, TLSConfig: authority.Trust(t)}
	_, err := dial(t.Context(), alias, options, []string{alias})
	require.ErrorContains(t, err, "certificate")
	n, err := dial(t.Context(), alias, options, addrs[:1])
	require.NoError(t, err)
	n.close()
}

func (c clusterTest) testTruncate(t *testing.T) {
	w := openURL(t, c.URL(), endpoint.TargetOptions{Key: "user:{id}"})
	require.NoError(t, apply(t.Context(), w, inserts("ann", upTo(2500)...)...))
	require.NoError(t, c.Client.Set(t.Context(), "user:1:session", "", 0).Err())
	require.Len(t, c.keys(t, "user:*"), 2501)
	move := c.BeginMove(t, "user:7", nil)
	move.Carry(t, "user:7")
	require.NoError(t, alter(t, w, model.DDL{Kind: model.TruncateTable}, users()))
	require.Equal(t, []string{"user:1:session"}, c.keys(t, "user:*"))
	move.Finish(t)
}

func (c clusterTest) testMovingKeys(t *testing.T) {
	w := openURL(t, c.URL(), endpoint.TargetOptions{Key: "{{users}}:{id}"})
	// Each key is written twice in one call, and the last is deleted in between.
	write := func(name string) {
		t.Helper()
		changes := append(inserts("stale", 1, 2, 3), model.Change{Before: rowOf(3, "")})
		require.NoError(t, apply(t.Context(), w, append(changes, inserts(name, 1, 2, 3)...)...))
		require.Len(t, c.keys(t, "{users}:*"), 3)
		for id := 1; id <= 3; id++ {
			require.Equal(t, fmt.Sprintf(`{"id":%d,"name":%q}`, id, name), c.Client.Get(t.Context(), "{users}:"+strconv.Itoa(id)).Val())
		}
	}
	write("before")
	move := c.BeginMove(t, "{users}", nil)
	move.Carry(t, "{users}:1")
	write("during")
	move.Finish(t)
	write("after")
}

func (c clusterTest) testMovingStream(t *testing.T) {
	w, sent := openURL(t, c.URL(), endpoint.TargetOptions{Stream: "changes", Format: "maxwell"}), 0
	send := func() {
		require.NoError(t, apply(t.Context(), w, inserts("ann", sent, sent+1, sent+2)...))
		sent += 3
	}
	send()
	move := c.BeginMove(t, "changes", nil)
	send()
	move.Carry(t, "changes")
	send()
	move.Finish(t)
	send()
	entries := c.Client.XRange(t.Context(), "changes", "-", "+").Val()
	require.Len(t, entries, sent)
	for id, entry := range entries {
		require.Contains(t, entry.Values["message"], fmt.Sprintf(`"data":{"id":%d,`, id))
	}
}

func (c clusterTest) testMovingCheckpoint(t *testing.T) {
	open := func() *Store {
		store, err := OpenStore(t.Context(), urlOf(t, c.URL()), "job")
		require.NoError(t, err)
		t.Cleanup(store.Close)
		return store
	}
	store := open()
	_, err := store.Claim(t.Context(), 0)
	require.NoError(t, err)
	save := func(text string) {
		t.Helper()
		require.NoError(t, store.Save(t.Context(), progress(text)))
		documents, err := open().Load(t.Context())
		require.NoError(t, err)
		require.Equal(t, progress(text), documents)
	}
	move := c.BeginMove(t, store.key, nil)
	save("before")
	move.Carry(t, store.key)
	save("during")
	move.Finish(t)
	save("after")

	w := openURL(t, c.URL(), endpoint.TargetOptions{})
	require.NoError(t, open().Reset(t.Context()))
	require.Equal(t, []string{store.key}, c.keys(t, "*"))
	require.ErrorIs(t, apply(t.Context(), w, inserts("ann", 1)...), errFenced)
}

// The earlier writer's mark stays on its master, but is no longer the one that a writer would choose there.
func (c clusterTest) testReplacedWriter(t *testing.T) {
	target := endpoint.TargetOptions{Key: "user:{id}"}
	first := openURL(t, c.URL(), target)
	require.NoError(t, first.Marks.Put(t.Context(), progress("1")))
	const lowest = "binraft:job:job#mark:0.0{0}"
	c.BeginMove(t, lowest, nil).Finish(t)
	requireRetryable(t, first.Marks.Put(t.Context(), nil), "MOVED")
	requireRetryable(t, first.Marks.Put(t.Context(), progress("2")), "MOVED")

	second := openURL(t, c.URL(), target)
	require.NotEqual(t, first.Marks.Names(), second.Marks.Names())
	moved, err := second.Marks.Get(t.Context(), lowest)
	require.NoError(t, err)
	require.Equal(t, progress("1"), moved)
	require.NoError(t, apply(t.Context(), second, inserts("new", upTo(20)...)...))
	for id := range 20 {
		require.True(t, endpoint.IsRetryable(apply(t.Context(), first, inserts("old", id)...)))
		require.Contains(t, c.Client.Get(t.Context(), "user:"+strconv.Itoa(id)).Val(), "new")
	}
}

func (c clusterTest) testNewMaster(t *testing.T) {
	target := endpoint.TargetOptions{Key: "user:{id}"}
	w, added := openURL(t, c.URL(), target), c.AddMaster(t)
	require.NoError(t, apply(t.Context(), w, inserts("ann", 1)...))
	move := c.BeginMove(t, "user:1", added)
	move.Carry(t, "user:1")
	requireRetryable(t, apply(t.Context(), w, inserts("bob", 1)...), "new master")
	requireRetryable(t, w.Empty(t.Context(), users()), "new master")
	move.Finish(t)
	requireRetryable(t, w.Empty(t.Context(), users()), "disagree")

	w = openURL(t, c.URL(), target)
	require.NoError(t, apply(t.Context(), w, inserts("bob", 1)...))
	require.Contains(t, added.Do(t, "GET", "user:1"), "bob")
	require.Len(t, w.Marks.Names(), 4)
	c.BeginMove(t, "user:1", c.Masters[0]).Finish(t)
	c.Masters = c.Masters[:3] // it ends with this test
}

func (c clusterTest) testDeadSeed(t *testing.T) {
	url := urlOf(t, c.URL())
	for range 2 {
		conn, err := connect(t.Context(), url)
		require.NoError(t, err)
		require.Contains(t, conn.masters, c.Masters[1].Addr)
		conn.close()
		c.Masters[0].Kill()
	}
}

func TestClusterWaitsForReplicas(t *testing.T) {
	t.Parallel()
	c := testbed.StartRedisCluster(t, 1)
	replica := c.AddReplica(t, c.Masters[0])
	w, logged, err := tryOpen(t, urlOf(t, c.URL()), endpoint.TargetOptions{})
	require.NoError(t, err)
	requireWaitsFor(t, w, logged, c.Masters[0], replica)
}

// requireWaitsFor requires that a writer waits for a replica, but not for one that is stalled, and again once that is back.
func requireWaitsFor(t *testing.T, w endpoint.WriterParts, logged *test.Hook, master, replica *testbed.RedisNode) {
	t.Helper()
	for range 2 {
		testbed.Eventually(t, "the replica to be waited for", func() error {
			require.NoError(t, w.Marks.Put(t.Context(), progress("1")))
			if r := w.Marks.(marks).nodes[master.Addr].replicas; r.healthy != 1 || r.stalled != 0 {
				return fmt.Errorf("the writer has %+v", r)
			}
			return nil
		})
		logged.Reset()
		replica.Signal(t, syscall.SIGSTOP)
		for range 3 {
			require.NoError(t, w.Marks.Put(t.Context(), progress("2")))
		}
		require.Len(t, logged.AllEntries(), 1)
		require.Contains(t, logged.LastEntry().Message, "only 0 of 1 replicas")
		replica.Signal(t, syscall.SIGCONT)
	}
}

func TestPassesOfAScan(t *testing.T) {
	a, b, c, open := placement{{0}}, placement{{1}}, placement{{2}}, placement{{0, 1}}
	require.True(t, atRest(a, a))
	require.False(t, atRest(a, b))
	require.False(t, atRest(open, open))
	require.True(t, movedOnce(a, open, b))
	require.True(t, movedOnce(open, open, open))
	require.False(t, movedOnce(a, b, c))
	require.False(t, movedOnce(a, b, a))
}

const someNodes = `a 127.0.0.1:1@2 myself,master - 0 0 1 connected 0-9 12 [3->-b] [20-<-b]
b 127.0.0.1:3@4 master - 0 0 2 connected 13-16383
c 127.0.0.1:5@6 slave,fail? a 0 0 1 connected
d 127.0.0.1:7@8 slave,fail a 0 0 1 disconnected
e 127.0.0.1:9@10 slave b 0 0 2 connected
`

func TestParseNodes(t *testing.T) {
	view, err := parseNodes(someNodes)
	require.NoError(t, err)
	require.Equal(t, nodeView{id: "a", isMaster: true, replicas: 1, holds: []slotRange{{0, 9}, {12, 12}, {20, 20}}, exportsTo: []string{"b"}}, view)
}

func FuzzParseNodes(f *testing.F) {
	f.Add(someNodes)
	f.Fuzz(func(t *testing.T, text string) {
		view, _ := parseNodes(text)
		for _, held := range view.holds {
			require.True(t, held.first >= 0 && held.last < slotCount, held)
		}
	})
}
