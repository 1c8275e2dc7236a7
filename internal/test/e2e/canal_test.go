package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/jobs/subscription"
	"binraft/internal/test/testbed"
)

// canalBed is a cluster with a token, which follows a source with the tables app.stock and app.other.
type canalBed struct {
	source  *testbed.MySQL
	cluster *testbed.Cluster
	// secret is that of the token "reader".
	secret string
}

const canalRootToken = "the-root-token-of-this-test"

func (b *canalBed) createToken(t *testing.T, name, role, channel string) string {
	t.Helper()
	secret := testbed.MustCall(t, b.cluster, func(api *apiclient.Client, ctx context.Context) (types.Token, error) {
		return api.Fleet().CreateToken(ctx, types.TokenRequest{Name: name, Role: role, Channel: channel})
	}).Secret
	for _, m := range b.cluster.Live() {
		testbed.Eventually(t, m.String()+" to know the token", func() error {
			tokens, err := m.API.Fleet().Tokens(t.Context())
			if err == nil && !slices.ContainsFunc(tokens, func(token types.Token) bool { return token.Name == name }) {
				err = fmt.Errorf("it has %v", tokens)
			}
			return err
		})
	}
	return secret
}

// subscribe makes a subscription in a format that is not Canal's, which must make no difference.
func (b *canalBed) subscribe(t *testing.T, in *testbed.Cluster, name, mode string) {
	t.Helper()
	testbed.MustCall(t, in, func(api *apiclient.Client, ctx context.Context) (types.Subscription, error) {
		return api.SetSubscription(ctx, name, types.SubscriptionRequest{Source: types.SubscriptionSource{URL: b.source.URL()},
			Tables: []string{"app.stock", "app.other"}, Mode: mode, Format: "maxwell"})
	})
}

func (b *canalBed) connect(t *testing.T, m *testbed.Member, destination, filter string) *testbed.CanalConn {
	t.Helper()
	conn := testbed.DialCanal(t, m.CanalAddr, destination)
	require.NoError(t, conn.LogIn("reader", b.secret))
	require.NoError(t, conn.Rollback(0))
	require.NoError(t, conn.Subscribe(filter))
	return conn
}

func (b *canalBed) awaitConsumer(t *testing.T, name string, wanted bool) (status types.Subscription) {
	t.Helper()
	testbed.Eventually(t, "the lease to change hands", func() (err error) {
		if status, err = b.cluster.Leader(t).API.Subscription(t.Context(), name); err == nil && (status.Consumer != "") != wanted {
			err = fmt.Errorf("it is %+v", status)
		}
		return err
	})
	return status
}

func (b *canalBed) insert(t *testing.T, table string, id int) {
	t.Helper()
	b.source.Exec(t, fmt.Sprintf("INSERT INTO app.%s VALUES (%d)", table, id))
}

// requireEntries gets entries one at a time, and returns the ids of their batches.
func requireEntries(t *testing.T, conn *testbed.CanalConn, want ...string) (ids []int64) {
	t.Helper()
	var got []string
	for len(got) < len(want) {
		batch, err := conn.Get(1, 0)
		require.NoError(t, err, "after %v", got)
		require.Len(t, batch.Entries, 1)
		got, ids = append(got, testbed.DescribeEntries(batch.Entries)...), append(ids, batch.ID)
	}
	require.Equal(t, want, got)
	return ids
}

func ackAll(t *testing.T, conn *testbed.CanalConn, ids []int64) {
	t.Helper()
	for _, id := range ids {
		require.NoError(t, conn.Ack(id))
	}
}

func requireNoEntries(t *testing.T, conn *testbed.CanalConn) {
	t.Helper()
	batch, err := conn.Get(10, -1)
	require.NoError(t, err)
	require.Equal(t, testbed.CanalBatch{ID: -1}, batch)
}

// awaitEntry acknowledges batches until one has the entry. What was acknowledged may come again before it.
func awaitEntry(t *testing.T, conn *testbed.CanalConn, want string) {
	t.Helper()
	for {
		batch, err := conn.Get(100, 0)
		require.NoError(t, err)
		require.NoError(t, conn.Ack(batch.ID))
		if slices.Contains(testbed.DescribeEntries(batch.Entries), want) {
			return
		}
	}
}

func TestCanalProtocol(t *testing.T) {
	t.Parallel()
	b := &canalBed{source: startSource(t), cluster: testbed.StartCluster(t, testbed.ClusterOptions{Token: canalRootToken, Canal: true})}
	b.source.Exec(t, "CREATE TABLE app.stock (id INT PRIMARY KEY)", "CREATE TABLE app.other (id INT PRIMARY KEY)", "INSERT INTO app.stock VALUES (1), (2)")
	b.cluster.Follow(t, b.source.Addr)
	b.cluster.WaitFor(t, b.source.Executed(t))
	b.secret = b.createToken(t, "reader", types.RoleConsumer, "")

	t.Run("a copy and changes, with rollbacks, at a follower", func(t *testing.T) {
		b.subscribe(t, b.cluster, "all", "all")
		conn := b.connect(t, b.cluster.Follower(t), "all", "")
		ackAll(t, conn, requireEntries(t, conn, "BEGIN", "stock INSERT 1", "stock INSERT 2", "END"))
		requireNoEntries(t, conn)
		b.source.Exec(t, "BEGIN", "UPDATE app.stock SET id = 3 WHERE id = 1", "DELETE FROM app.stock WHERE id = 2", "COMMIT", "TRUNCATE app.stock")
		awaitEntry(t, conn, "TRUNCATE app.stock")

		b.source.Exec(t, "BEGIN", "INSERT INTO app.stock VALUES (4)", "INSERT INTO app.other VALUES (5)", "COMMIT")
		ids := requireEntries(t, conn, "BEGIN", "stock INSERT 4", "other INSERT 5")
		require.NoError(t, conn.Rollback(ids[1]))
		require.NoError(t, conn.Ack(ids[0]))
		requireEntries(t, conn, "stock INSERT 4")
		require.NoError(t, conn.Rollback(0))
		ids = requireEntries(t, conn, "stock INSERT 4", "other INSERT 5")
		require.NoError(t, conn.Ack(ids[1]))
		_, err := conn.Get(1, -1)
		require.ErrorContains(t, err, "acknowledge it first")
	})

	t.Run("a standby takes over right after the last acknowledgement", func(t *testing.T) {
		b.subscribe(t, b.cluster, "shared", "incremental")
		active := b.connect(t, b.cluster.Follower(t), "shared", "")
		standby := b.connect(t, b.cluster.Leader(t), "shared", "")
		b.insert(t, "stock", 10)
		ids := requireEntries(t, active, "BEGIN", "stock INSERT 10")
		requireNoEntries(t, standby)
		_, err := b.cluster.Leader(t).API.Get(t.Context(), "shared", types.GetRequest{Consumer: "rest"})
		requireRefusal(t, err, "canal-127.0.0.1-", "is active")
		require.NoError(t, active.Ack(ids[0]))
		require.NoError(t, active.Close())
		requireEntries(t, standby, "stock INSERT 10", "END")

		require.NoError(t, standby.Unsubscribe())
		require.Contains(t, string(newMirror(t, b.cluster.Leader(t), "shared", "rest").get().Messages[0]), `"data":{"id":10}`)
	})

	t.Run("a filter stays, and passes over nothing while its client is away", func(t *testing.T) {
		b.subscribe(t, b.cluster, "narrow", "incremental")
		require.NoError(t, b.connect(t, b.cluster.Follower(t), "narrow", `nothing\..*,APP\.(?!stock).*`).Unsubscribe())
		conn := b.connect(t, b.cluster.Follower(t), "narrow", "")
		b.insert(t, "stock", 20)
		b.insert(t, "other", 21)
		ackAll(t, conn, requireEntries(t, conn, "BEGIN", "other INSERT 21", "END"))
		require.NoError(t, conn.Close())
		require.Contains(t, b.awaitConsumer(t, "narrow", false).CanalFilter, "(?!stock)")

		b.cluster.WaitFor(t, b.source.Commit(t, "INSERT INTO app.stock VALUES (22)", "INSERT INTO app.notes (body) VALUES ('not subscribed')"))
		conn = b.connect(t, b.cluster.Follower(t), "narrow", `.*\..*`)
		awaitEntry(t, conn, "stock INSERT 22")
		require.ErrorContains(t, conn.Subscribe("app.(stock"), "no regular expression")
	})

	t.Run("only a consumer's token gets in, and only until it is revoked", func(t *testing.T) {
		member := b.cluster.Follower(t)
		logIn := func(user, password string) error {
			return testbed.DialCanal(t, member.CanalAddr, "").LogIn(user, password)
		}
		require.ErrorContains(t, logIn("", ""), "401")
		require.ErrorContains(t, logIn(b.secret, "wrong"), "401")
		require.ErrorContains(t, logIn("dashboard", b.createToken(t, "dashboard", types.RoleViewer, "")), "needs consumer")
		require.ErrorContains(t, logIn("dashboard", b.secret), "401")
		require.NoError(t, logIn("canal", canalRootToken))
		require.ErrorContains(t, b.connect(t, member, "all", "").Subscribe("a(b"), "400")
		unknown := testbed.DialCanal(t, member.CanalAddr, "missing")
		require.NoError(t, unknown.LogIn("reader", b.secret))
		require.ErrorContains(t, unknown.Subscribe(""), `404: the cluster has no subscription named "missing"`)

		conn := testbed.DialCanal(t, member.CanalAddr, "all")
		require.NoError(t, conn.LogIn("brief", b.createToken(t, "brief", types.RoleConsumer, "")))
		require.NoError(t, conn.Subscribe(""))
		require.NoError(t, member.API.Fleet().RevokeToken(t.Context(), "brief"))
		_, err := conn.Receive()
		require.ErrorContains(t, err, "has been revoked")

		trail, err := member.API.Fleet().Audit(t.Context(), url.Values{"limit": {"1000"}})
		require.NoError(t, err)
		require.Contains(t, fmt.Sprint(trail), "a Canal login")
		require.Contains(t, fmt.Sprint(trail), "a Canal client: the user or password is wrong")
		require.NotContains(t, fmt.Sprint(trail)+member.Log(t), b.secret)
	})

	t.Run("a channel is reached at a member that lacks it", func(t *testing.T) {
		members := b.cluster.Members
		orders := b.cluster.AddChannel(t, "orders", members[0], members[1])
		orders.Follow(t, b.source.Addr)
		b.subscribe(t, orders, "feed", "incremental")
		secret := b.createToken(t, "orders-app", types.RoleConsumer, "orders")
		b.insert(t, "stock", 30)
		for _, destination := range []string{"feed", "orders/feed", "default/all"} {
			conn := testbed.DialCanal(t, members[2].CanalAddr, destination)
			require.NoError(t, conn.LogIn("orders-app", secret))
			if destination == "default/all" {
				require.ErrorContains(t, conn.Subscribe(""), "for the channel orders alone")
			} else {
				requireEntries(t, conn, "BEGIN", "stock INSERT 30")
				require.NoError(t, conn.Close())
			}
		}
	})

	t.Run("a slow batch keeps its lease", func(t *testing.T) {
		testbed.Long(t)
		b.subscribe(t, b.cluster, "slow", "incremental")
		slow := b.connect(t, b.cluster.Follower(t), "slow", "")
		standby := b.connect(t, b.cluster.Leader(t), "slow", "")
		b.insert(t, "stock", 40)
		ids := requireEntries(t, slow, "BEGIN")
		batch, err := standby.Get(1, int(2*subscription.CanalLease/time.Millisecond))
		require.NoError(t, err)
		require.Empty(t, batch.Entries)
		ackAll(t, slow, ids)
		requireEntries(t, slow, "stock INSERT 40")
	})

	t.Run("a member that hangs keeps no subscription, and a leader that hangs no client", func(t *testing.T) {
		testbed.Long(t)
		b.subscribe(t, b.cluster, "hanging", "incremental")
		leader := b.cluster.Leader(t)
		followers := b.cluster.Others(leader)
		first := b.connect(t, followers[0], "hanging", "")
		second := b.connect(t, followers[1], "hanging", "")
		b.insert(t, "stock", 45)
		requireEntries(t, first, "BEGIN", "stock INSERT 45")
		followers[0].Pause(t)
		requireEntries(t, second, "BEGIN", "stock INSERT 45")
		followers[0].Resume(t)
		requireNoEntries(t, first)
		require.NoError(t, first.Close())

		leader.Pause(t)
		requireEntries(t, second, "BEGIN", "stock INSERT 45", "END")
		leader.Resume(t)
	})

	t.Run("a connection outlasts the subscription's process and the leader", func(t *testing.T) {
		b.subscribe(t, b.cluster, "lasting", "incremental")
		conn := b.connect(t, b.cluster.Follower(t), "lasting", "")
		b.insert(t, "stock", 50)
		ids := requireEntries(t, conn, "BEGIN", "stock INSERT 50")
		pid := b.cluster.Leader(t).SubscriptionPID(t, "lasting")
		require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
		testbed.AwaitExit(t, pid)
		ackAll(t, conn, ids)
		ids = requireEntries(t, conn, "BEGIN", "stock INSERT 50")
		b.cluster.Leader(t).Kill()
		ackAll(t, conn, ids)
		requireEntries(t, conn, "BEGIN", "stock INSERT 50", "END")
	})

	t.Run("a member without a quorum sends its client away", func(t *testing.T) {
		testbed.Long(t)
		live := b.cluster.Live()
		conn := b.connect(t, live[0], "all", "")
		live[1].Kill()
		testbed.Eventually(t, "an error", func() error {
			if _, err := conn.Get(100, 100); err != nil {
				require.ErrorContains(t, err, "connect again, or to another member")
				return nil
			}
			return errors.New("the get has succeeded")
		})
	})
}
