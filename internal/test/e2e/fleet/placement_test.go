package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/offline"
	"binraft/internal/test/testbed"
)

// startLossless has a source's commits wait for a channel.
func startLossless(t *testing.T, channel *testbed.Cluster, source *testbed.MySQL) {
	t.Helper()
	source.RequireSemiSyncAcks(t)
	channel.FollowSemiSync(t, source.Addr)
	channel.WaitUntilLossless(t)
}

func awaitGone(t *testing.T, name string, members ...*testbed.Member) {
	t.Helper()
	testbed.Eventually(t, "the directories of "+name+" to go", func() error {
		for _, m := range members {
			if dirs := m.ChannelDirs(name); len(dirs) > 0 {
				return fmt.Errorf("%s has %s", m, dirs)
			}
		}
		return nil
	})
}

func TestAChannelMovesUnderLoad(t *testing.T) {
	t.Parallel()
	servers := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{SemiSync: testbed.SourcePlugins()})
	source, replica := servers[0], servers[1]
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 5, Flags: []string{"--binlog-file-size", "64KiB"}})
	n := cluster.Members
	orders := cluster.AddChannel(t, "orders", n[0], n[1], n[2])
	startLossless(t, orders, source)
	// The replica's member first lacks the channel, then has it, and then lacks it again.
	orders.Attach(t, replica, n[4])
	source.Exec(t, "CREATE DATABASE bulk", "CREATE TABLE bulk.t (id INT PRIMARY KEY, body LONGBLOB)", "INSERT INTO bulk.t VALUES (1, REPEAT('x', 3000000))")
	writers := testbed.StartWriters(t, source, 2, 10*time.Millisecond)
	writers.WaitForMore(t, 20)
	replica.WaitFor(t, source.Executed(t))
	require.Empty(t, n[4].ChannelDirs("orders"))
	sessions := testbed.MustCall(t, orders, (*apiclient.Client).Sessions)
	require.True(t, slices.ContainsFunc(sessions, func(s types.Session) bool { return s.Dumping && s.Via == "n5" && s.User == "to_orders" }), "%+v", sessions)

	for _, to := range [][]*testbed.Member{{n[2], n[3], n[4]}, {n[0], n[1], n[3]}} {
		cluster.Place(t, "orders", to...)
		orders.WaitUntilOn(t, to...)
		awaitGone(t, "orders", slices.DeleteFunc(slices.Clone(n), func(m *testbed.Member) bool { return slices.Contains(to, m) })...)
		writers.WaitForMore(t, 20)
		replica.WaitFor(t, source.Executed(t))
	}
	writers.Stop(t)
	testbed.RequireEqual(t, source, replica)
	writers.RequireOn(t, replica)
	require.Equal(t, "0", source.SemiSyncStatus(t, "no_tx"))

	t.Run("any member takes any call", func(t *testing.T) {
		stranger := n[4].API.In("orders")
		files, err := stranger.BinlogFiles(t.Context())
		require.NoError(t, err)
		reply, err := http.Get(n[4].AdminURL() + "/channels/orders/binlog/files/" + files[0].Name)
		require.NoError(t, err)
		defer reply.Body.Close()
		content, err := io.ReadAll(reply.Body)
		require.NoError(t, err)
		require.EqualValues(t, files[0].Size, len(content))
		require.NoError(t, stranger.Ready(t.Context()))
		require.NoError(t, stranger.SetHold(t.Context(), "restore", ""))
		_, err = stranger.SetRouter(t.Context(), types.RouterRequest{WriteAddr: new(testbed.FreeAddr(t))})
		require.ErrorContains(t, err, "does not have the channel orders")
		_, err = n[0].API.In("orders").SetRouter(t.Context(), types.RouterRequest{WriteAddr: new(testbed.FreeAddr(t))})
		require.NoError(t, err)
		_, err = stranger.Fleet().SetChannel(t.Context(), "orders", types.ChannelRequest{Members: &[]string{"n2"}})
		require.ErrorContains(t, err, "n1 has a write port")
	})

	t.Run("names that are refused", func(t *testing.T) {
		for name, want := range map[string]string{"nope": `no channel named "nope"`, "a b": "the channel's name", "..": "the channel's name"} {
			_, err := n[4].API.In(name).SyncerStatus(t.Context())
			require.ErrorContains(t, err, want)
		}
		for name, want := range map[string]string{"Orders": `a channel named "orders"`, "-x": "the channel's name", "default": "lives on every member", "new": `no member named "n9"`} {
			members := map[bool][]string{true: {"n9"}, false: {"n1"}}[name == "new"]
			_, err := n[0].API.Fleet().SetChannel(t.Context(), name, types.ChannelRequest{Members: &members})
			require.ErrorContains(t, err, want)
		}
	})

	t.Run("removal names what goes", func(t *testing.T) {
		remove := func(confirm string) error {
			_, err := n[4].API.Fleet().RemoveChannel(t.Context(), "orders", types.RemoveChannelRequest{Confirm: confirm})
			return err
		}
		require.ErrorContains(t, remove("orders"), "would hang")
		orders.StopSyncer(t)
		require.ErrorContains(t, remove(""), source.Executed(t).String())
		require.NoError(t, remove("orders"))
		awaitGone(t, "orders", n...)
		_, err := testbed.Dial(n[4].MySQLAddr, orders.Login())
		require.ErrorContains(t, err, "Access denied")
		require.Empty(t, cluster.AddChannel(t, "orders").SyncerStatus(t).ExecutedGTIDSet)
	})

	t.Run("a copy that is deleted while it runs is fetched again", func(t *testing.T) {
		orders.WaitUntilOn(t, n...)
		dir := n[0].ChannelDirs("orders")[0]
		require.NoError(t, os.Rename(dir, filepath.Join(t.TempDir(), "gone")))
		testbed.Eventually(t, "a new copy", func() error {
			_, err := os.Stat(filepath.Join(dir, "member.meta"))
			return err
		})
		orders.WaitUntilOn(t, n...)
	})
}

func TestChannelsFollowTheMembers(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	source, cluster := testbed.StartMySQL(t, testbed.MySQLOptions{}), testbed.StartCluster(t, testbed.ClusterOptions{})
	executed := source.Commit(t, "CREATE DATABASE shop", "CREATE TABLE shop.t (id INT PRIMARY KEY)", "INSERT INTO shop.t VALUES (1)")
	names := []string{"a", "b", "c", "d", "e", "f"}
	for _, name := range names {
		cluster.AddChannel(t, name).Follow(t, source.Addr)
	}
	awaitAll := func(members ...*testbed.Member) {
		t.Helper()
		for _, name := range names {
			cluster.In(name).WaitUntilOn(t, members...)
			for _, m := range members {
				testbed.Eventually(t, m.String()+" to hold "+name, func() error {
					status, err := m.API.In(name).ServerStatus(t.Context())
					if err == nil && (status.Addr != m.MySQLAddr || !testbed.ParseSet(t, status.ExecutedGTIDSet).ContainsSet(executed)) {
						err = fmt.Errorf("its status is %+v", status)
					}
					return err
				})
			}
		}
	}
	awaitEven := func() {
		t.Helper()
		testbed.Eventually(t, "the leaders to spread", func() error {
			channels, err := cluster.Leader(t).API.Fleet().Channels(t.Context())
			leads := map[string]int{}
			for _, c := range channels {
				if c.Name != types.DefaultChannel {
					leads[c.Leader]++
				}
			}
			if err == nil && !maps.Equal(leads, map[string]int{"n1": 2, "n2": 2, "n3": 2}) {
				err = fmt.Errorf("they lead %v", leads)
			}
			return err
		})
	}
	n := cluster.Members
	awaitAll(n...)
	awaitEven()

	// A member loses its whole disk, and then one channel's directory.
	n[1].Kill()
	require.NoError(t, os.RemoveAll(n[1].DataDir))
	testbed.MustCall(t, cluster, func(api *apiclient.Client, ctx context.Context) ([]types.Member, error) {
		return api.ReplaceMember(ctx, "n2")
	})
	n[1].Start(t)
	awaitAll(n...)
	n[1].Stop(t)
	require.NoError(t, os.RemoveAll(n[1].ChannelDirs("c")[0]))
	n[1].Start(t)
	awaitAll(n...)
	awaitEven()

	// A channel of two keeps its quorum when one of them is removed from the cluster.
	joined := cluster.Join(t)
	awaitAll(cluster.Members...)
	pair, lone := cluster.AddChannel(t, "pair", n[0], joined), cluster.AddChannel(t, "lone", joined)
	removeJoined := func(api *apiclient.Client, ctx context.Context) ([]types.Member, error) {
		return api.RemoveMember(ctx, joined.Name)
	}
	_, err := removeJoined(n[0].API, t.Context())
	require.ErrorContains(t, err, "the only voter of the channel lone")
	cluster.Place(t, "lone", n[2])
	lone.WaitUntilOn(t, n[2])
	testbed.MustCall(t, cluster, removeJoined)
	require.Zero(t, joined.Process().Wait(t))
	awaitAll(n...)
	pair.WaitForChannel(t, "to go on alone", func(c types.Channel) bool { return c.Leader == "n1" && len(c.Members) == 1 })

	// One member survives.
	cluster.Kill()
	var verified offline.VerifyReport
	require.NoError(t, json.Unmarshal([]byte(testbed.MustRun(t, testbed.Command(t, "verify", "--json", n[0].DataDir))), &verified))
	require.Len(t, verified.Channels, len(names)+1)
	require.Equal(t, executed.String(), verified.Channels[0].ExecutedGTIDSet)
	testbed.MustRun(t, testbed.Command(t, "recover", "--yes", n[0].DataDir))
	n[0].Start(t)
	executed = source.Commit(t, "INSERT INTO shop.t VALUES (2)")
	awaitAll(n[0])
	require.Equal(t, "lone", testbed.MustCall(t, cluster, func(api *apiclient.Client, ctx context.Context) ([]types.Channel, error) {
		return api.Fleet().Channels(ctx)
	})[0].Name)
}

func TestAFullShareOrABrokenCopyStopsNoOtherChannel(t *testing.T) {
	t.Parallel()
	servers := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{SemiSync: testbed.SourcePlugins()})
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1, Flags: []string{"--disk-budget", "6MiB", "--binlog-file-size", "64KiB"}})
	flood, quiet, m := cluster.AddChannel(t, "flood"), cluster.AddChannel(t, "quiet"), cluster.Members[0]
	startLossless(t, quiet, servers[1])
	writers := testbed.StartWriters(t, servers[1], 1, 20*time.Millisecond)
	flood.Follow(t, servers[0].Addr)
	servers[0].Exec(t, "CREATE DATABASE bulk", "CREATE TABLE bulk.t (body LONGBLOB)", "INSERT INTO bulk.t VALUES (REPEAT('x', 5800000))")
	flood.WaitForChannel(t, "to pause", func(c types.Channel) bool {
		return strings.Contains(strings.Join(c.Problems, ""), "its share of the disk")
	})
	held := servers[0].Commit(t, "INSERT INTO bulk.t VALUES ('late')")
	writers.WaitForMore(t, 20)
	require.False(t, testbed.ParseSet(t, flood.SyncerStatus(t).ExecutedGTIDSet).ContainsSet(held))

	writers.Stop(t)
	m.Stop(t)
	require.NoError(t, os.WriteFile(filepath.Join(m.ChannelDirs("flood")[0], "member.meta"), []byte("damaged"), 0o600))
	m.Start(t)
	quiet.WaitUntilLossless(t)
	servers[1].Exec(t, "CREATE DATABASE after")
	flood.WaitForChannel(t, "to say why it is down", func(c types.Channel) bool {
		return c.Health == types.ChannelDown && strings.Contains(strings.Join(c.Problems, ""), "member.meta")
	})
	require.Regexp(t, `binraft_channel_running\{channel="flood".*\} 0`, get(t, m.AdminURL()+"/metrics"))
}

func get(t *testing.T, url string) string {
	t.Helper()
	reply, err := http.Get(url)
	require.NoError(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return string(text)
}
