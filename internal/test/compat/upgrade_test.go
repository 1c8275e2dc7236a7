//go:build compat

package compat

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/clock"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
	"binraft/internal/trust"
	"binraft/internal/units"
	"binraft/raftnode"
)

const (
	upgradeToken = "token-Secret-1"
	longestStall = 2 * time.Second
)

// TestRollingUpgrade is not parallel, as it bounds a stall.
func TestRollingUpgrade(t *testing.T) {
	// The manual upgrades the leader last. With the leader first, upgraded and released members take turns to lead.
	t.Run("the leader last", func(t *testing.T) { upgradeUnderLoad(t, false) })
	t.Run("the leader first", func(t *testing.T) { upgradeUnderLoad(t, true) })
}

func upgradeUnderLoad(t *testing.T, leaderFirst bool) {
	testbed.Binary(t) // is built before the load starts
	servers := testbed.StartMySQLs(t, 3, testbed.MySQLOptions{SemiSync: testbed.SourcePlugins()})
	source, replica, target := servers[0], servers[1], servers[2]
	archive := t.TempDir()
	cluster := startReleased(t, "--archive", "file://"+archive, "--binlog-file-size", "16KiB", "--retain-size", "64KiB")
	cluster.FollowSemiSync(t, source.Addr)
	source.RequireSemiSyncAcks(t)
	cluster.WaitUntilLossless(t)
	replica.ReplicateFrom(t, cluster.Members[0].MySQLAddr)

	// A table without a key shows whatever is applied twice.
	source.Exec(t, "CREATE DATABASE heap", "CREATE TABLE heap.rows_ (n INT)")
	writers := testbed.StartWriters(t, source, 3, 20*time.Millisecond)
	load := testbed.StartLoad(t, source, testbed.LoadOptions{Pause: 20 * time.Millisecond, Database: "heap"}, func(r *rand.Rand) []string {
		return []string{fmt.Sprintf("INSERT INTO rows_ VALUES (%d)", r.IntN(7))}
	})
	file := fmt.Sprintf(`{"name": "move", "source": {"url": %q}, "tables": ["heap.*", "writers.*"], "target": {"url": %q}}`, source.URL(), target.URL())
	testbed.MustCall(t, cluster, func(api *apiclient.Client, ctx context.Context) (types.Job, error) {
		return api.SubmitJob(ctx, "move", json.RawMessage(file))
	})
	testbed.MustCall(t, cluster, func(api *apiclient.Client, ctx context.Context) (types.Subscription, error) {
		return api.SetSubscription(ctx, "feed", types.SubscriptionRequest{Source: types.SubscriptionSource{URL: source.URL()}, Tables: []string{"writers.written"}})
	})
	consumer := startConsumer(t, cluster, "feed")
	awaitAll := func() {
		writers.WaitForMore(t, 50)
		executed, written := source.Executed(t), writers.Acknowledged()
		cluster.WaitFor(t, executed)
		awaitJob(t, cluster, "move", executed)
		consumer.await(t, written)
	}
	awaitAll()

	began := time.Now()
	leader := cluster.Leader(t)
	order := append(cluster.Others(leader), leader)
	if leaderFirst {
		order = append([]*testbed.Member{leader}, cluster.Others(leader)...)
	}
	for i, m := range order {
		m.Stop(t)
		m.Start(t)
		m.WaitReady(t)
		awaitAll()
		if i == 0 && leaderFirst {
			testbed.MustCall(t, cluster, func(api *apiclient.Client, ctx context.Context) ([]types.Member, error) {
				return api.TransferLeader(ctx, m.Name)
			})
			awaitAll()
			status := testbed.MustRun(t, m.CLI(t, "status"))
			require.Regexp(t, `stays at version 1 until these are upgraded: n\d, n\d\n`, status)
			err := cluster.TrySetInstance(t, "db1", types.InstanceRequest{MySQLAddr: source.Addr})
			require.ErrorContains(t, err, "needs cluster version 3, and the cluster is at 1: upgrade and start ")
			require.ErrorContains(t, err, order[1].Name)
			require.ErrorContains(t, err, order[2].Name)
			_, err = m.API.Fleet().SetChannel(t.Context(), "second", types.ChannelRequest{})
			require.ErrorContains(t, err, "a second channel needs cluster version 4")
		}
	}
	testbed.Eventually(t, "the cluster version to rise", func() error {
		for _, m := range testbed.MustCall(t, cluster, (*apiclient.Client).Cluster) {
			if m.ClusterVersion != raftnode.LatestVersion || !m.Healthy {
				return fmt.Errorf("a member is %+v", m)
			}
		}
		return nil
	})
	cluster.SetInstance(t, "db1", types.InstanceRequest{MySQLAddr: source.Addr})
	second := cluster.AddChannel(t, "second")
	second.Follow(t, target.Addr)
	require.Equal(t, source.Addr, cluster.In(types.DefaultChannel).SyncerStatus(t).MySQLAddr)
	awaitAll()
	cluster.WaitUntilLossless(t)
	load.Stop()
	writers.Stop(t)
	stall := longestGap(writers.Acknowledged(), began)
	t.Logf("the longest stall of %d commits was %v", len(writers.Acknowledged()), stall)
	require.Less(t, stall, longestStall)

	// What the upgraded members saved opens again.
	cluster.Kill()
	cluster.Start(t)
	source.Exec(t, "INSERT INTO heap.rows_ VALUES (7)")
	executed := source.Executed(t)
	cluster.WaitFor(t, executed)
	testbed.RequireEqual(t, source, replica)
	awaitJob(t, cluster, "move", executed)
	require.Equal(t, source.Checksums(t), target.Checksums(t))
	consumer.await(t, writers.Acknowledged())
	consumer.requireEachChangeOnce(t)
	copied := target.Executed(t)
	second.WaitForSyncer(t, "to hold the second source's history", func(s types.SyncerStatus) bool { return testbed.ParseSet(t, s.ExecutedGTIDSet).ContainsSet(copied) })

	// The first files are only in the archive, so the whole history passes through it.
	testbed.Eventually(t, "a purge", func() error {
		if files := testbed.MustCall(t, cluster, (*apiclient.Client).BinlogFiles); files[0].PreviousGTIDSet == "" {
			return fmt.Errorf("all %d files are held", len(files))
		}
		return nil
	})
	_, err := os.Stat(filepath.Join(archive, "binraft-bin.000001"))
	require.NoError(t, err)
	testbed.RequireSameHistory(t, source, gtid.Set{}, cluster.Members...)
}

// startReleased starts three members of the released build. A member's next start is with today's.
// The test calls them in plain HTTP, as a program written for that release does.
func startReleased(t *testing.T, flags ...string) *testbed.Cluster {
	t.Helper()
	cluster := testbed.NewCluster(testbed.ClusterOptions{Token: upgradeToken, Flags: flags})
	var peers []string
	for range 3 {
		m := cluster.NewMember(t)
		m.API = apiclient.New(m.AdminURL(), upgradeToken, &trust.Dialer{})
		peers = append(peers, m.Name+"="+m.PeerURL)
	}
	released := testbed.ReleasedBinary(t)
	for _, m := range cluster.Members {
		m.Flags = append(m.Flags, "--initial-cluster", strings.Join(peers, ","))
		m.LaunchProgram(t, released)
	}
	cluster.Start(t)
	cluster.SetUser(t, testbed.User, types.UserRequest{Password: new(testbed.Password)})
	return cluster
}

func awaitJob(t *testing.T, cluster *testbed.Cluster, name string, want gtid.Set) {
	t.Helper()
	testbed.Eventually(t, "job "+name+" to catch up", func() error {
		job, err := cluster.Leader(t).API.Job(t.Context(), name)
		if err != nil {
			return err
		}
		require.NotEqual(t, types.JobFailed, job.State, job.LastError)
		if job.Phase != "streaming" || !testbed.ParseSet(t, job.ExecutedGTIDSet).ContainsSet(want) {
			return fmt.Errorf("it is %+v", job)
		}
		return nil
	})
}

func longestGap(commits []testbed.Commit, since time.Time) (longest time.Duration) {
	for i := 1; i < len(commits); i++ {
		if commits[i].Returned.After(since) {
			longest = max(longest, commits[i].Returned.Sub(commits[i-1].Returned))
		}
	}
	return longest
}

// consumer reads a subscription of writers.written as the manual says, at whichever member answers.
type consumer struct {
	mu sync.Mutex
	// streamed has, for each row that came, the ids of the messages that brought it as a change.
	streamed map[string]map[string]bool
	lastErr  error
}

func startConsumer(t *testing.T, cluster *testbed.Cluster, name string) *consumer {
	c := &consumer{streamed: map[string]map[string]bool{}}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for turn := 0; t.Context().Err() == nil; turn++ {
			err := c.consume(t.Context(), cluster.Members[turn%len(cluster.Members)].API, name)
			c.mu.Lock()
			c.lastErr = err
			c.mu.Unlock()
			_ = clock.Sleep(t.Context(), 100*time.Millisecond)
		}
	})
	return c
}

func (c *consumer) consume(ctx context.Context, api *apiclient.Client, name string) error {
	if err := api.Rollback(ctx, name, types.RollbackRequest{Consumer: "test"}); err != nil {
		return err
	}
	for {
		batch, err := api.Get(ctx, name, types.GetRequest{Consumer: "test", Wait: new(units.Duration(time.Second))})
		if err != nil {
			return err
		}
		for _, text := range batch.Messages {
			if err := c.take(text); err != nil {
				return err
			}
		}
		if err := api.Ack(ctx, name, types.AckRequest{Consumer: "test", BatchID: batch.BatchID}); err != nil {
			return err
		}
	}
}

func (c *consumer) take(text []byte) error {
	var message struct {
		ID   string `json:"message_id"`
		GTID string
		Data []map[string]string
	}
	err := json.Unmarshal(text, &message)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, row := range message.Data {
		if c.streamed[row["id"]] == nil {
			c.streamed[row["id"]] = map[string]bool{}
		}
		if message.GTID != "" {
			c.streamed[row["id"]][message.ID] = true
		}
	}
	return err
}

func (c *consumer) await(t *testing.T, commits []testbed.Commit) {
	t.Helper()
	testbed.Eventually(t, "the subscription to bring every row", func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, commit := range commits {
			if c.streamed[commit.Key] == nil {
				return fmt.Errorf("it lacks %s; the last error was %v", commit.Key, c.lastErr)
			}
		}
		return nil
	})
}

// requireEachChangeOnce allows a message to come again, since a consumer knows it by its id.
func (c *consumer) requireEachChangeOnce(t *testing.T) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	changes := 0
	for key, ids := range c.streamed {
		require.LessOrEqual(t, len(ids), 1, "the row %s came under two ids", key)
		changes += len(ids)
	}
	require.Positive(t, changes)
}
