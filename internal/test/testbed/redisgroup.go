package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// SentinelPassword is the password of every sentinel, and SentinelMaster the name of the master that they watch.
const SentinelPassword, SentinelMaster = "sentinel-Secret-2", "main"

// RedisSlots is the number of slots in a Redis Cluster.
const RedisSlots = 16384

// RedisNode is a server or a sentinel with no proxy before it, as its peers tell clients its own address. It saves only when told to.
type RedisNode struct {
	*Process
	Addr   string
	Client *redis.Client
	config string
}

func startRedisNode(t testing.TB, password string, settings ...string) *RedisNode {
	t.Helper()
	dir := t.TempDir()
	n := &RedisNode{Addr: FreeAddr(t), config: filepath.Join(dir, "redis.conf")}
	host, port := SplitAddr(t, n.Addr)
	settings = append([]string{"bind " + host, "port " + port, "dir " + dir, "requirepass " + password}, settings...)
	require.NoError(t, os.WriteFile(n.config, []byte(strings.Join(settings, "\n")+"\n"), 0o600))
	n.Client = redis.NewClient(&redis.Options{Addr: n.Addr, Password: password, ReadTimeout: Patience})
	t.Cleanup(func() { _ = n.Client.Close() })
	n.Start(t)
	return n
}

// StartRedisServer starts a server with further lines for its redis.conf.
func StartRedisServer(t testing.TB, settings ...string) *RedisNode {
	t.Helper()
	return startRedisNode(t, RedisPassword, append(settings, `save ""`, "masterauth "+RedisPassword, "repl-diskless-sync-delay 0")...)
}

// Start starts a node that was killed again, with what it has saved.
func (n *RedisNode) Start(t testing.TB) {
	t.Helper()
	args := []string{n.config}
	if strings.Contains(readText(t, n.config), "sentinel monitor") {
		args = append(args, "--sentinel")
	}
	n.Process = StartLogged(t, "Redis at "+n.Addr, exec.Command(install(t, "redis"), args...))
	Eventually(t, "Redis to answer", func() error { return n.Client.Ping(t.Context()).Err() })
}

// Do runs a command that must succeed, and returns its reply as text.
func (n *RedisNode) Do(t testing.TB, args ...any) string {
	t.Helper()
	reply, err := n.Client.Do(t.Context(), args...).Result()
	require.NoError(t, err, args)
	return fmt.Sprint(reply)
}

// Await waits until the reply to a command holds a text.
func (n *RedisNode) Await(t testing.TB, text string, args ...any) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%s to answer %v with %s", n.Addr, args, text), func() error {
		if reply, err := n.Client.Do(t.Context(), args...).Result(); err != nil || !strings.Contains(fmt.Sprint(reply), text) {
			return fmt.Errorf("it says %v (%w)", reply, err)
		}
		return nil
	})
}

// RedisCluster is a Redis Cluster. Masters and Replicas have the roles that the nodes had when they joined.
type RedisCluster struct {
	Masters, Replicas []*RedisNode
	// Client follows the slots.
	Client *redis.ClusterClient
}

// StartRedisCluster starts masters that share the slots evenly, in their order.
func StartRedisCluster(t testing.TB, masters int) *RedisCluster {
	t.Helper()
	c := &RedisCluster{}
	var addrs []string
	for i := range masters {
		n := c.join(t)
		n.Do(t, "CLUSTER", "ADDSLOTSRANGE", i*RedisSlots/masters, (i+1)*RedisSlots/masters-1)
		c.Masters, addrs = append(c.Masters, n), append(addrs, n.Addr)
	}
	for _, n := range c.Masters {
		n.Await(t, "cluster_state:ok", "CLUSTER", "INFO")
	}
	c.Client = redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, Password: RedisPassword, ReadTimeout: Patience, MaxRedirects: 20})
	t.Cleanup(func() { _ = c.Client.Close() })
	return c
}

// join starts a node, and introduces it to all others.
func (c *RedisCluster) join(t testing.TB) *RedisNode {
	t.Helper()
	host, bus := SplitAddr(t, FreeAddr(t))
	n := StartRedisServer(t, "cluster-enabled yes", "cluster-port "+bus, "cluster-node-timeout 3000", "cluster-replica-validity-factor 0", "cluster-allow-replica-migration no")
	n.Do(t, "CLUSTER", "SET-CONFIG-EPOCH", len(c.Masters)+len(c.Replicas)+1)
	_, port := SplitAddr(t, n.Addr)
	for _, other := range slices.Concat(c.Masters, c.Replicas) {
		other.Do(t, "CLUSTER", "MEET", host, port, bus)
	}
	for _, other := range slices.Concat(c.Masters, c.Replicas) {
		other.Await(t, n.ID(t), "CLUSTER", "NODES")
		n.Await(t, other.ID(t), "CLUSTER", "NODES")
	}
	return n
}

// ID is a node's name in its cluster.
func (n *RedisNode) ID(t testing.TB) string {
	t.Helper()
	return n.Do(t, "CLUSTER", "MYID")
}

// AddMaster adds a master without slots.
func (c *RedisCluster) AddMaster(t testing.TB) *RedisNode {
	t.Helper()
	n := c.join(t)
	n.Await(t, "cluster_state:ok", "CLUSTER", "INFO")
	c.Masters = append(c.Masters, n)
	return n
}

// AddReplica gives a master a replica, and waits until all masters know of it.
func (c *RedisCluster) AddReplica(t testing.TB, master *RedisNode) *RedisNode {
	t.Helper()
	n := c.join(t)
	n.Do(t, "CLUSTER", "REPLICATE", master.ID(t))
	n.Await(t, "master_link_status:up", "INFO", "replication")
	for _, other := range c.Masters {
		other.Await(t, n.ID(t), "CLUSTER", "REPLICAS", master.ID(t))
	}
	c.Replicas = append(c.Replicas, n)
	return n
}

// URL is the cluster's address in a job file, with only its first master.
func (c *RedisCluster) URL() string { return "redis://:" + RedisPassword + "@" + c.Masters[0].Addr }

// SlotOf returns the slot of a key, and the one of Masters that serves it.
func (c *RedisCluster) SlotOf(t testing.TB, key string) (int, *RedisNode) {
	t.Helper()
	slot := int(c.Masters[0].Client.ClusterKeySlot(t.Context(), key).Val())
	for _, r := range c.Masters[0].Client.ClusterSlots(t.Context()).Val() { //nolint:staticcheck // it lists the slots range by range
		if i := slices.IndexFunc(c.Masters, func(n *RedisNode) bool { return n.Addr == r.Nodes[0].Addr }); i >= 0 && r.Start <= slot && slot <= r.End {
			return slot, c.Masters[i]
		}
	}
	require.FailNow(t, "no master serves "+key)
	return 0, nil
}

// SlotMove is a slot on its way to another master, in the steps of redis-cli --cluster reshard.
type SlotMove struct {
	cluster  *RedisCluster
	slot     int
	from, to *RedisNode
}

// BeginMove opens the slot of a key for a move to the next master, or to the given one.
func (c *RedisCluster) BeginMove(t testing.TB, key string, to *RedisNode) SlotMove {
	t.Helper()
	slot, from := c.SlotOf(t, key)
	if to == nil {
		to = c.Masters[(slices.Index(c.Masters, from)+1)%len(c.Masters)]
	}
	to.Do(t, "CLUSTER", "SETSLOT", slot, "IMPORTING", from.ID(t))
	from.Do(t, "CLUSTER", "SETSLOT", slot, "MIGRATING", to.ID(t))
	return SlotMove{c, slot, from, to}
}

// Carry moves some of the slot's keys.
func (m SlotMove) Carry(t testing.TB, keys ...string) {
	t.Helper()
	host, port := SplitAddr(t, m.to.Addr)
	for _, key := range keys {
		m.from.Do(t, "MIGRATE", host, port, key, 0, Patience.Milliseconds(), "AUTH", RedisPassword)
	}
}

// Finish moves the other keys, and gives the slot to its new master.
func (m SlotMove) Finish(t testing.TB) {
	t.Helper()
	m.Carry(t, m.from.Client.ClusterGetKeysInSlot(t.Context(), m.slot, 1<<20).Val()...)
	for _, n := range append([]*RedisNode{m.to, m.from}, m.cluster.Masters...) {
		n.Do(t, "CLUSTER", "SETSLOT", m.slot, "NODE", m.to.ID(t))
	}
}

// RedisSentinels are sentinels with a master and its replica, in the roles that those had at first.
type RedisSentinels struct {
	Master, Replica *RedisNode
	Sentinels       []*RedisNode
}

// StartRedisSentinels starts so many sentinels, of which a majority must agree on a failover.
func StartRedisSentinels(t testing.TB, count int) *RedisSentinels {
	t.Helper()
	s := &RedisSentinels{Master: StartRedisServer(t)}
	master := strings.Replace(s.Master.Addr, ":", " ", 1)
	s.Replica = StartRedisServer(t, "replicaof "+master)
	s.Replica.Await(t, "master_link_status:up", "INFO", "replication")
	for range count {
		s.Sentinels = append(s.Sentinels, startRedisNode(t, SentinelPassword,
			fmt.Sprintf("sentinel monitor %s %s %d", SentinelMaster, master, count/2+1), "sentinel auth-pass "+SentinelMaster+" "+RedisPassword,
			"sentinel down-after-milliseconds "+SentinelMaster+" 3000", "sentinel failover-timeout "+SentinelMaster+" 10000"))
	}
	for _, n := range s.Sentinels {
		n.Await(t, "master-link-status:ok", "SENTINEL", "REPLICAS", SentinelMaster)
		n.Await(t, fmt.Sprint("num-other-sentinels:", count-1), "SENTINEL", "MASTER", SentinelMaster)
	}
	return s
}

// URL is the master's address in a job file.
func (s *RedisSentinels) URL() string {
	var addrs []string
	for _, n := range s.Sentinels {
		addrs = append(addrs, n.Addr)
	}
	return "redis://:" + RedisPassword + "@" + strings.Join(addrs, ",") + "?master_name=" + SentinelMaster + "&sentinel_password=" + SentinelPassword
}

// AwaitMaster waits until all sentinels name a node as the master.
func (s *RedisSentinels) AwaitMaster(t testing.TB, master *RedisNode) {
	t.Helper()
	_, port := SplitAddr(t, master.Addr)
	for _, n := range s.Sentinels {
		n.Await(t, port, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", SentinelMaster)
	}
}

// RedisCLI returns a command of redis-cli that logs in to the servers.
func RedisCLI(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(filepath.Join(filepath.Dir(install(t, "redis")), "redis-cli"), args...)
	cmd.Env = append(os.Environ(), "REDISCLI_AUTH="+RedisPassword)
	return cmd
}

// ServeTLS opens a second port, with the authority's certificate, and returns its address.
func (n *RedisNode) ServeTLS(t testing.TB, authority Authority) string {
	t.Helper()
	addr := FreeAddr(t)
	_, port := SplitAddr(t, addr)
	n.Do(t, "CONFIG", "SET", "tls-cert-file", authority.Cert, "tls-key-file", authority.Key, "tls-auth-clients", "no", "tls-port", port)
	return addr
}
