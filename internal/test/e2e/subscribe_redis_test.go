package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// redisJob is a job under load that sends a schema to streams, to cache keys, or to both.
type redisJob struct {
	*testbed.Job
	subscribed
	schema  string
	load    *testbed.Load
	streams bool
	// masters are the servers that now take writes.
	masters []*testbed.RedisNode
	// sent counts the rows of the table ledger, each of which the streams must show.
	sent int
}

const (
	streamTarget = "{url: %[1]q, stream: 'cdc:{table}', format: maxwell}"
	cacheTarget  = "{url: %[1]q, key: 'row:{table}:{id}'}"
	bothTargets  = streamTarget + ", " + cacheTarget
)

func (s subscribed) newRedisJob(t *testing.T, schema, targets, url string) *redisJob {
	s.source.Exec(t, "CREATE DATABASE "+schema, "USE "+schema,
		"CREATE TABLE accounts (id INT PRIMARY KEY, balance DECIMAL(12,2), note VARCHAR(20))",
		"CREATE TABLE queue (id INT PRIMARY KEY, item INT)", "CREATE TABLE visits (page INT)", "CREATE TABLE ledger (id INT PRIMARY KEY, note TEXT)",
		"INSERT INTO accounts WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900) SELECT i, i / 4, 'née' FROM n")
	job := s.writeJob(t, schema, fmt.Sprintf("tables: [%[2]s.*]\nexclude: [%[2]s.visits]\ntargets: ["+targets+"]", url, schema))
	return &redisJob{Job: job, subscribed: s, schema: schema, load: s.writeAround(t, schema), streams: strings.Contains(targets, "stream:")}
}

func (j *redisJob) inCluster(c *testbed.RedisCluster) *redisJob {
	j.masters = slices.Clone(c.Masters)
	return j
}

func (j *redisJob) on(server *testbed.RedisNode) *redisJob {
	j.masters = []*testbed.RedisNode{server}
	return j
}

// flows commits rows whose keys are on all masters, and waits until the checkpoint has passed them.
func (j *redisJob) flows(t *testing.T) {
	t.Helper()
	for range 20 {
		j.sent++
		j.source.Exec(t, fmt.Sprintf("INSERT INTO %s.ledger VALUES (%d, 'entry')", j.schema, j.sent))
	}
	key := fmt.Sprint("row:ledger:", j.sent)
	j.Await(t, key, func() error {
		if !slices.ContainsFunc(j.masters, func(n *testbed.RedisNode) bool { return len(n.Client.Keys(t.Context(), key).Val()) > 0 }) {
			return errors.New("no master has it")
		}
		return nil
	})
	executed := j.source.Executed(t)
	j.Await(t, "the hold to pass the rows", func() error {
		holds, err := j.cluster.Members[0].API.Holds(t.Context())
		for _, hold := range holds {
			if at, _ := gtid.Parse(hold.GTIDSet); hold.Name == j.schema && at.ContainsSet(executed) {
				return nil
			}
		}
		return fmt.Errorf("the holds are %v (%w)", holds, err)
	})
}

// requireEqual ends the job with kill -9, lets it catch up, and requires that the streams and the cache each add up to the source.
func (j *redisJob) requireEqual(t *testing.T) {
	t.Helper()
	j.load.Stop()
	j.RunUntil(t, j.source.Executed(t))
	want := readSourceTables(t, j.source, "maxwell", j.schema)
	maps.DeleteFunc(want, func(name string, _ *sourceTable) bool { return name == j.schema+".visits" })
	var streams [][][]byte
	var cached [][]byte
	for _, master := range j.masters {
		for _, key := range master.Client.Keys(t.Context(), "cdc:*").Val() {
			var values [][]byte
			for _, entry := range master.Client.XRange(t.Context(), key, "-", "+").Val() {
				values = append(values, []byte(entry.Values["message"].(string)))
			}
			streams = append(streams, values)
		}
		for _, key := range master.Client.Keys(t.Context(), "row:*").Val() {
			cached = append(cached, fmt.Appendf(nil, `{"message_id":%q,"database":%q,"table":%q,"type":"insert","data":%s}`,
				key, j.schema, strings.Split(key, ":")[1], master.Do(t, "GET", key)))
		}
	}
	requireRebuilds(t, "maxwell", [][][]byte{cached}, want)
	if j.streams {
		requireRebuilds(t, "maxwell", streams, want)
		require.False(t, slices.ContainsFunc(slices.Concat(streams...), func(m []byte) bool {
			return bytes.Contains(m, []byte(`"table":"ledger"`)) && bytes.Contains(m, []byte("truncate"))
		}), "the lost changes must come from the log, and not from a new copy")
	}
	require.NotContains(t, j.Log(), "Secret")
}

func TestLongRedis(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	cluster, _ := startSingle(t)
	s := subscribed{source: startSource(t), cluster: cluster}
	cluster.Follow(t, s.source.Addr)
	t.Run("cluster failover", s.testRedisClusterFailover)
	t.Run("resharding", s.testRedisResharding)
	t.Run("shard restart", s.testRedisShardRestart)
	t.Run("emptied shard", s.testRedisEmptiedShard)
	t.Run("sentinel", s.testRedisSentinel)
	t.Run("submitted", s.testRedisSubmitted)
}

// cutOff stalls a replica, and drops what its master has sent it or will send.
func cutOff(t *testing.T, master, replica *testbed.RedisNode) {
	replica.Signal(t, syscall.SIGSTOP)
	master.Do(t, "CLIENT", "KILL", "TYPE", "replica")
}

// The URL's only host dies, and its replica lacks what the job has confirmed since it stalled.
func (s subscribed) testRedisClusterFailover(t *testing.T) {
	c := testbed.StartRedisCluster(t, 3)
	replica := c.AddReplica(t, c.Masters[0])
	j := s.newRedisJob(t, "redis_failover", bothTargets, c.URL()).inCluster(c)
	j.Add(t, "checkpoint: file://"+t.TempDir()+"/state")
	j.Start(t)
	j.flows(t)
	j.Kill()
	j.Start(t)
	j.flows(t)

	cutOff(t, c.Masters[0], replica)
	j.flows(t)
	c.Masters[0].Kill()
	replica.Signal(t, syscall.SIGCONT)
	j.masters[0] = replica
	j.AwaitLog(t, "has lost its latest writes", 1)
	j.flows(t)

	c.Masters[0].Start(t)
	c.Masters[0].Await(t, "master_link_status:up", "INFO", "replication")
	j.requireEqual(t)
}

func (s subscribed) testRedisResharding(t *testing.T) {
	c := testbed.StartRedisCluster(t, 3)
	added := c.AddMaster(t)
	j := s.newRedisJob(t, "redis_reshard", bothTargets, c.URL()).inCluster(c)
	j.Start(t)
	j.flows(t)
	c.BeginMove(t, "cdc:queue", added).Finish(t)
	for _, key := range []string{"cdc:accounts", "cdc:ledger", "binraft:job:redis_reshard", "{0}"} {
		move := c.BeginMove(t, key, nil)
		move.Carry(t, key)
		j.flows(t)
		move.Finish(t)
	}
	// Redis's own tool moves slots one by one, and then the server moves a range at once.
	testbed.MustRun(t, testbed.RedisCLI(t, "--cluster", "reshard", c.Masters[0].Addr, "--cluster-from", c.Masters[1].ID(t), "--cluster-to", added.ID(t),
		"--cluster-slots", "500", "--cluster-yes"))
	j.flows(t)
	for _, slots := range added.Client.ClusterSlots(t.Context()).Val() { //nolint:staticcheck // it lists the slots range by range
		if slots.Nodes[0].Addr == c.Masters[2].Addr && slots.End-slots.Start > 500 {
			c.Masters[0].Do(t, "CLUSTER", "MIGRATION", "IMPORT", slots.Start, slots.End-1)
			break
		}
	}
	c.Masters[0].Await(t, "completed", "CLUSTER", "MIGRATION", "STATUS", "ALL")
	j.flows(t)
	j.requireEqual(t)
	require.NotContains(t, j.Log(), "has lost")

	testbed.MustRun(t, testbed.Command(t, "job", "reset", j.Path))
	for _, master := range c.Masters {
		require.Empty(t, master.Client.Keys(t.Context(), "binraft:job:*#*").Val())
	}
}

// Each master in turn comes back with an old dump, once while the job is down. One of them has the checkpoint.
func (s subscribed) testRedisShardRestart(t *testing.T) {
	c := testbed.StartRedisCluster(t, 2)
	j := s.newRedisJob(t, "redis_restart", bothTargets, c.URL()).inCluster(c)
	j.Start(t)
	for i, master := range c.Masters {
		j.flows(t)
		master.Do(t, "SAVE")
		s.source.Exec(t, fmt.Sprintf("ALTER TABLE redis_restart.visits COMMENT '%d'", i), fmt.Sprintf("CREATE TABLE redis_restart.later%d (id INT PRIMARY KEY)", i),
			fmt.Sprintf("INSERT INTO redis_restart.later%d VALUES (1)", i))
		j.flows(t)
		if i == 0 {
			j.Kill()
		}
		master.Kill()
		if master.Start(t); i == 0 {
			master.Await(t, "cluster_state:ok", "CLUSTER", "INFO")
			j.Start(t)
		}
	}
	j.flows(t)
	j.requireEqual(t)
	require.Contains(t, j.Log(), "has lost its latest writes")
}

// No mark is left to go back to. A cache is filled again, and a job with streams stops.
func (s subscribed) testRedisEmptiedShard(t *testing.T) {
	for schema, targets := range map[string]string{"redis_refilled": cacheTarget, "redis_stopped": bothTargets} {
		c := testbed.StartRedisCluster(t, 2)
		j := s.newRedisJob(t, schema, targets, c.URL()).inCluster(c)
		j.Add(t, "checkpoint: file://"+t.TempDir()+"/state")
		j.Start(t)
		j.flows(t)
		c.Masters[1].Kill()
		c.Masters[1].Start(t)
		if j.streams {
			require.NotZero(t, j.Wait(t))
			require.Contains(t, j.Log(), "has lost writes that the job cannot send again")
			j.Fails(t, "binraft job reset")
			j.load.Stop()
			continue
		}
		j.AwaitLog(t, "so the job deletes its cache keys", 1)
		j.flows(t)
		j.requireEqual(t)
	}
}

func (s subscribed) testRedisSentinel(t *testing.T) {
	group := testbed.StartRedisSentinels(t, 3)
	j := s.newRedisJob(t, "redis_sentinel", bothTargets, group.URL()).on(group.Master)
	j.Start(t)
	j.flows(t)

	// The old master takes writes until the sentinels get round to it.
	testbed.Eventually(t, "a failover to begin", func() error {
		return group.Sentinels[0].Client.Do(t.Context(), "SENTINEL", "FAILOVER", testbed.SentinelMaster).Err()
	})
	group.AwaitMaster(t, group.Replica)
	j.on(group.Replica).flows(t)
	group.Master.Await(t, "master_link_status:up", "INFO", "replication")
	j.flows(t)

	// The checkpoint goes back behind the job's hold.
	group.Sentinels[0].Kill()
	group.Sentinels = group.Sentinels[1:]
	cutOff(t, group.Replica, group.Master)
	j.flows(t)
	group.Replica.Kill()
	group.Master.Signal(t, syscall.SIGCONT)
	group.AwaitMaster(t, group.Master)
	j.on(group.Master).flows(t)
	j.requireEqual(t)
}

// The checkpoint is elsewhere, and outlives what the server loses.
func (s subscribed) testRedisRestart(t *testing.T) {
	t.Parallel()
	server := testbed.StartRedisServer(t)
	j := s.newRedisJob(t, "redis_single", bothTargets, "redis://:"+testbed.RedisPassword+"@"+server.Addr).on(server)
	j.Add(t, "checkpoint: file://"+t.TempDir()+"/state")
	j.Start(t)
	j.flows(t)
	server.Do(t, "SAVE")
	j.flows(t)
	server.Kill()
	server.Start(t)
	j.AwaitLog(t, "has lost its latest writes", 1)
	j.requireEqual(t)
}

func (s subscribed) testRedisSubmitted(t *testing.T) {
	group, c, member := testbed.StartRedisSentinels(t, 1), testbed.StartRedisCluster(t, 2), s.cluster.Members[0]
	cli := func(args ...string) string {
		out := testbed.MustRun(t, member.CLI(t, args...))
		require.NotContains(t, out, "Secret")
		return out
	}
	for name, url := range map[string]string{"redis_in_cluster": c.URL(), "redis_by_sentinel": group.URL(), "redis_denied": group.URL() + "-wrong"} {
		j := s.newRedisJob(t, name, bothTargets, url)
		j.load.Stop()
		cli("job", "submit", j.Path)
		want := "streaming"
		if name == "redis_denied" {
			want = "give the URL its sentinel_password"
		}
		testbed.Eventually(t, name+" to show "+want, func() error {
			if status := cli("job", "status", name); !strings.Contains(status, want) {
				return errors.New(status)
			}
			return nil
		})
		cli("job", "list", "--json")
		cli("hold", "list", "--json")
		cli("job", "delete", name)
	}
	for _, master := range append(c.Masters, group.Master) {
		require.Empty(t, master.Client.Keys(t.Context(), "binraft:job:*#*").Val())
	}
	require.NotContains(t, member.Log(t), "Secret")
}
