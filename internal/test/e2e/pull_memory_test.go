package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
	"binraft/internal/units"
)

func (m *mirror) awaitStatus(what string, ok func(types.Subscription) bool) (status types.Subscription) {
	m.t.Helper()
	testbed.Eventually(m.t, "subscription "+m.name+" "+what, func() error {
		if status = m.status(); !ok(status) {
			return fmt.Errorf("it is %+v", status)
		}
		return nil
	})
	return status
}

// awaitFailure gets until a get fails.
func (m *mirror) awaitFailure() (err error) {
	m.t.Helper()
	testbed.Eventually(m.t, "subscription "+m.name+" to stop", func() error {
		if _, err = m.api.Get(m.t.Context(), m.name, m.request); err == nil {
			return fmt.Errorf("it is %+v", m.status())
		}
		return nil
	})
	return err
}

func TestSubscriptionsAreIsolated(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	source := startSource(t)
	source.Exec(t, "CREATE TABLE app.stock (id INT PRIMARY KEY, qty INT NOT NULL)", "CREATE TABLE app.big (id INT PRIMARY KEY, b LONGTEXT)")
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1, Prepare: func(m *testbed.Member) {
		m.Env = append(m.Env, "BINRAFT_SUBSCRIPTION_MEMORY=256MiB")
	}})
	cluster.Follow(t, source.Addr)
	leader := cluster.Leader(t)
	subscribe := func(t *testing.T, name, table, rules string) *mirror {
		request := types.SubscriptionRequest{Source: types.SubscriptionSource{URL: source.URL()}, Tables: []string{table}, Mode: "incremental", Rules: json.RawMessage(rules)}
		_, err := leader.API.SetSubscription(t.Context(), name, request)
		require.NoError(t, err)
		return newMirror(t, leader, name, "c")
	}
	healthy, stocked := subscribe(t, "healthy", "app.stock", ""), 0
	goesOn := func(t *testing.T) {
		stocked++
		source.Exec(t, fmt.Sprintf("INSERT INTO app.stock VALUES (%d, 1)", stocked))
		healthy.t = t
		healthy.catchUp(source)
	}

	t.Run("the lag grows without a consumer", func(t *testing.T) {
		healthy.t = t
		source.Exec(t, "INSERT INTO app.stock VALUES (0, 1)")
		status := healthy.awaitStatus("to lag", func(s types.Subscription) bool { return s.LagSeconds != nil && *s.LagSeconds > 0.5 })
		require.Equal(t, types.SubscriptionIdle, status.State)
		goesOn(t)
		require.Equal(t, new(0.0), healthy.status().LagSeconds)
		require.Positive(t, healthy.status().MemoryBytes)
	})

	t.Run("a rule that builds too much fails alone", func(t *testing.T) {
		rule := "let v0 = b + b; "
		for i := range 22 {
			rule += fmt.Sprintf("let v%d = v%d + v%[2]d; ", i+1, i)
		}
		m := subscribe(t, "doubling", "app.big", fmt.Sprintf(`[{"table": "app.big", "where": "%s len(v22) > 0"}]`, rule))
		source.Exec(t, "INSERT INTO app.big VALUES (0, REPEAT('x', 20))")
		requireStatus(t, m.awaitFailure(), http.StatusConflict, "has stopped", "builds more than")
		require.Contains(t, m.status().LastError, "builds more than")
		goesOn(t)
	})

	t.Run("a rule that is too costly to compile is refused", func(t *testing.T) {
		rules := fmt.Sprintf(`[{"table": "app.big", "where": "b matches '%s'"}]`, strings.Repeat("x{1000}", 3000))
		_, err := leader.API.SetSubscription(t.Context(), "costly", types.SubscriptionRequest{
			Source: types.SubscriptionSource{URL: source.URL()}, Tables: []string{"app.big"}, Rules: json.RawMessage(rules)})
		requireStatus(t, err, http.StatusConflict, "cannot start", "--subscription-memory")
		goesOn(t)
	})

	t.Run("a process that is stopped or killed hurts no other", func(t *testing.T) {
		m := subscribe(t, "frozen", "app.stock", "")
		goesOn(t)
		first := m.get()
		pid := leader.SubscriptionPID(t, m.name)
		require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
		goesOn(t)
		require.Equal(t, 1, m.status().OutstandingBatches)
		require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
		requireStatus(t, m.ack(first), http.StatusConflict, "is not outstanding")
		requireStatus(t, m.awaitFailure(), http.StatusConflict, "crashed")
		m.apply(m.get())
		require.Contains(t, m.rows, fmt.Sprint(stocked-1))
		require.NoError(t, m.api.DeleteSubscription(t.Context(), m.name))
	})

	t.Run("consumers that never acknowledge give way, and lose nothing", func(t *testing.T) {
		const count, rows = 12, 10
		var stuck []*mirror
		for i := range count {
			stuck = append(stuck, subscribe(t, fmt.Sprint("stuck", i), "app.big", ""))
		}
		for id := range rows {
			source.Exec(t, fmt.Sprintf("INSERT INTO app.big VALUES (%d, REPEAT('x', 1 << 20))", id+1))
		}
		var dropped *mirror
		testbed.Eventually(t, "a subscription to give way", func() error {
			for _, m := range stuck {
				m.request.Wait, m.request.Lease = new(units.Duration(20*time.Millisecond)), units.Duration(time.Hour)
				_, err := m.api.Get(t.Context(), m.name, m.request)
				require.NoError(t, err)
			}
			i := slices.IndexFunc(stuck, func(m *mirror) bool { return strings.Contains(m.status().LastError, "roll back") })
			if i < 0 {
				return fmt.Errorf("the last is %+v", stuck[count-1].status())
			}
			dropped = stuck[i]
			return nil
		})
		require.Equal(t, types.SubscriptionWaiting, dropped.status().State)
		require.Contains(t, dropped.status().LastError, "--subscription-memory")
		goesOn(t)

		dropped.rollback(types.RollbackRequest{})
		for len(dropped.rows) < rows {
			batch := dropped.get()
			if dropped.apply(batch); dropped.ack(batch) != nil {
				dropped.rollback(types.RollbackRequest{})
			}
		}
	})
	require.True(t, leader.Live())
}
