package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
	"binraft/internal/units"
)

// canalMessage is what these tests read of Canal's flat message.
type canalMessage struct {
	Type  string
	IsDdl bool
	Data  []map[string]string
}

// mirror is a consumer that rebuilds app.stock, as the value of qty by id.
type mirror struct {
	t       *testing.T
	api     *apiclient.Client
	name    string
	request types.GetRequest
	rows    map[string]string
}

func newMirror(t *testing.T, m *testbed.Member, name, consumer string) *mirror {
	request := types.GetRequest{Consumer: consumer, BatchSize: 40, Wait: new(units.Duration(200 * time.Millisecond))}
	return &mirror{t: t, api: m.API, name: name, request: request, rows: map[string]string{}}
}

// get waits for a batch with messages.
func (m *mirror) get() (batch types.Batch) {
	m.t.Helper()
	testbed.Eventually(m.t, "a batch", func() (err error) {
		if batch, err = m.api.Get(m.t.Context(), m.name, m.request); err == nil && len(batch.Messages) == 0 {
			err = fmt.Errorf("there is no message: %+v", m.status())
		}
		return err
	})
	require.LessOrEqual(m.t, len(batch.Messages), int(m.request.BatchSize))
	return batch
}

func (m *mirror) ack(batch types.Batch) error {
	return m.api.Ack(m.t.Context(), m.name, types.AckRequest{Consumer: m.request.Consumer, BatchID: batch.BatchID})
}

func (m *mirror) rollback(request types.RollbackRequest) {
	m.t.Helper()
	request.Consumer = m.request.Consumer
	require.NoError(m.t, m.api.Rollback(m.t.Context(), m.name, request))
}

func (m *mirror) status() types.Subscription {
	m.t.Helper()
	status, err := m.api.Subscription(m.t.Context(), m.name)
	require.NoError(m.t, err)
	return status
}

func (m *mirror) apply(batch types.Batch) {
	for _, text := range batch.Messages {
		var message canalMessage
		require.NoError(m.t, json.Unmarshal(text, &message))
		if message.Type == "TRUNCATE" {
			clear(m.rows)
		}
		for _, row := range message.Data {
			if m.rows[row["id"]] = row["qty"]; message.Type == "DELETE" {
				delete(m.rows, row["id"])
			}
		}
	}
}

// catchUp consumes until the cursor has all of the source, and requires the same rows.
func (m *mirror) catchUp(source *testbed.MySQL) {
	m.t.Helper()
	end := source.Executed(m.t)
	testbed.Eventually(m.t, "the cursor to reach the end", func() error {
		for {
			batch, err := m.api.Get(m.t.Context(), m.name, m.request)
			require.NoError(m.t, err)
			m.apply(batch)
			require.NoError(m.t, m.ack(batch))
			if len(batch.Messages) == 0 {
				break
			}
		}
		if status := m.status(); status.State != "streaming" || !testbed.ParseSet(m.t, status.ExecutedGTIDSet).ContainsSet(end) {
			return fmt.Errorf("%+v", status)
		}
		return nil
	})
	want := map[string]string{}
	for _, row := range source.Query(m.t, "SELECT id, qty FROM app.stock") {
		want[row["id"]] = row["qty"]
	}
	require.Equal(m.t, want, m.rows)
}

// churn commits inserts, updates and deletes around the given id.
func churn(t *testing.T, source *testbed.MySQL, first int) {
	var statements []string
	for id := first; id < first+40; id++ {
		statements = append(statements, fmt.Sprintf("INSERT INTO app.stock (id, qty) VALUES (%d, 1)", id),
			fmt.Sprintf("UPDATE app.stock SET qty = qty + %d WHERE id IN (%[1]d, %d)", id, id%100), fmt.Sprintf("DELETE FROM app.stock WHERE id = %d", id*7%first))
	}
	source.Exec(t, statements...)
}

func requireStatus(t *testing.T, err error, status int, parts ...string) {
	t.Helper()
	requireRefusal(t, err, parts...)
	require.Equal(t, status, types.StatusOf(err), "%v", err)
	require.NotContains(t, err.Error(), "Secret")
}

func TestPullAPI(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	source.Exec(t, "CREATE TABLE app.stock (id INT PRIMARY KEY, qty INT NOT NULL)",
		"INSERT INTO app.stock WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200) SELECT i, i FROM n",
		fmt.Sprintf("CREATE USER app IDENTIFIED BY '%s'", appPassword), "GRANT SELECT ON app.* TO app")
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Flags: smallFiles()})
	cluster.Follow(t, source.Addr)
	cluster.WaitFor(t, source.Executed(t))
	from := types.SubscriptionSource{URL: fmt.Sprintf("mysql://app:%s@%s", appPassword, source.Addr)}
	subscribe := func(t *testing.T, name string, request types.SubscriptionRequest) (types.Subscription, error) {
		return testbed.Call(t, cluster, func(ctx context.Context, api *apiclient.Client) (types.Subscription, error) {
			return api.SetSubscription(ctx, name, request)
		})
	}
	stock := []string{"app.stock"}

	t.Run("a consumer rebuilds a table through a rollback and a killed leader", func(t *testing.T) {
		m := newMirror(t, cluster.Follower(t), "stock", "first")
		created := runJSON[types.Subscription](t, cluster.Follower(t), "subscription", "set", "stock",
			"--source-url", "mysql://app@"+source.Addr, "--mysql-password", appPassword, "--tables", "app.stock")
		require.Equal(t, "mysql://app@"+source.Addr, created.Source.URL)
		churn(t, source, 500)
		copied := m.get()
		m.rollback(types.RollbackRequest{BatchID: copied.BatchID})
		m.catchUp(source)

		t.Log("a table whose rows the log lacks comes again, between the changes")
		source.Commit(t, "SET binlog_format = 'STATEMENT'", "DELETE FROM app.stock WHERE id % 9 = 0")
		churn(t, source, 700)
		m.catchUp(source)

		t.Log("batches are acknowledged in order, or come again")
		churn(t, source, 1000)
		m.request.BatchSize = 1
		first, second, third := m.get(), m.get(), m.get()
		requireStatus(t, m.ack(second), http.StatusConflict, "acknowledge it first")
		m.apply(first)
		require.NoError(t, m.ack(first))
		m.rollback(types.RollbackRequest{})
		requireStatus(t, m.ack(third), http.StatusConflict, "is not outstanding")
		again := m.get()
		require.Equal(t, second.Messages, again.Messages)
		m.rollback(types.RollbackRequest{BatchID: again.BatchID})
		m.request.BatchSize = 40
		m.catchUp(source)

		t.Log("changes go out while earlier ones are unacknowledged, and the cursor stays behind them")
		cursor := m.status().ExecutedGTIDSet
		source.Exec(t, "ALTER TABLE app.stock ADD note TEXT FIRST")
		lost := m.get()
		churn(t, source, 2000)
		m.get()
		require.Equal(t, cursor, m.status().ExecutedGTIDSet)

		killed := cluster.Leader(t)
		killed.Kill()
		defer killed.Start(t)
		churn(t, source, 3000)
		m.api = cluster.Leader(t).API
		_, err := m.api.Get(t.Context(), "stock", types.GetRequest{Consumer: "second"})
		requireStatus(t, err, http.StatusConflict, `"first" is active`)
		requireStatus(t, m.ack(lost), http.StatusConflict, "is not outstanding")
		m.catchUp(source)

		t.Log("a release, and a lease that runs out, hand over")
		m.rollback(types.RollbackRequest{Release: true})
		churn(t, source, 4000)
		m.request.Consumer, m.request.Lease = "second", units.Duration(time.Second)
		m.get()
		testbed.Eventually(t, "the pipeline to stop with the lease", func() error {
			if status := m.status(); status.State != types.SubscriptionIdle || status.Consumer != "" {
				return fmt.Errorf("%+v", status)
			}
			return nil
		})

		t.Log("it holds history while idle")
		require.Equal(t, m.status().ExecutedGTIDSet, holdsOf(t, cluster)[0].GTIDSet)
		cluster.WaitFor(t, insertMebibytes(t, source, 2))
		files := sameFiles(t, cluster, anyFiles)
		purge := runJSON[types.PurgeResult](t, cluster.Leader(t), "binlog", "purge", "--to", files[len(files)-1].Name)
		require.Contains(t, purge.KeptBecause, "subscription:stock")
		m.request.Consumer, m.request.Lease = "third", 0
		m.catchUp(source)
		require.NoError(t, m.api.DeleteSubscription(t.Context(), "stock"))
		require.Empty(t, holdsOf(t, cluster))
		_, err = m.api.Get(t.Context(), "stock", m.request)
		requireStatus(t, err, http.StatusNotFound, "no subscription")
	})

	t.Run("now is the time of the PUT, and needs no open MySQL port", func(t *testing.T) {
		leader := cluster.Leader(t)
		_, err := leader.API.StopServer(t.Context())
		require.NoError(t, err)
		request := types.SubscriptionRequest{
			Source: from, Tables: stock, Mode: "incremental", Format: "maxwell",
			Rules: json.RawMessage(`[{"table": "app.stock", "where": "qty > 5", "columns": {"note": null}}]`),
		}
		_, err = subscribe(t, "big", request)
		require.NoError(t, err)
		m := newMirror(t, leader, "big", "cli")
		m.rollback(types.RollbackRequest{Release: true})
		source.Exec(t, "INSERT INTO app.stock (id, qty) VALUES (9001, 1), (9002, 6)", "ALTER TABLE app.stock ADD later INT")
		_, err = subscribe(t, "big", request)
		require.NoError(t, err)
		batch := runJSON[types.Batch](t, leader, "subscription", "get", "big", "--batch-size", "1", "--wait", "30s")
		var message struct{ Data json.RawMessage }
		require.NoError(t, json.Unmarshal(batch.Messages[0], &message))
		require.JSONEq(t, `{"id": 9002, "qty": 6}`, string(message.Data))
		require.Zero(t, runJSON[types.Subscription](t, leader, "subscription", "ack", "big", "--batch-id", fmt.Sprint(batch.BatchID)).OutstandingBatches)

		t.Log("a change that cannot be sent stops it, until it is skipped")
		bad := source.Commit(t, "SET binlog_row_image = MINIMAL", "UPDATE app.stock SET later = 7 WHERE id = 9001")
		source.Exec(t, "DELETE FROM app.stock WHERE id = 9002")
		testbed.Eventually(t, "the subscription to stop", func() error {
			if batch, err = m.api.Get(t.Context(), "big", m.request); err == nil {
				return fmt.Errorf("it goes on (%v)", m.ack(batch))
			}
			return nil
		})
		requireStatus(t, err, http.StatusConflict, "has stopped", bad.String())
		require.Equal(t, types.SubscriptionFailed, m.status().State)
		request.Skip = bad.String()
		_, err = subscribe(t, "big", request)
		require.NoError(t, err)
		for batch = m.get(); !strings.Contains(fmt.Sprintf("%s", batch.Messages), `"delete"`); batch = m.get() {
			require.NoError(t, m.ack(batch))
		}
		request.Tables = []string{"app.*"}
		_, err = subscribe(t, "big", request)
		requireStatus(t, err, http.StatusConflict, "delete it first")
		testbed.MustRun(t, leader.CLI(t, "subscription", "delete", "big"))
	})

	t.Run("mode full ends", func(t *testing.T) {
		_, err := subscribe(t, "once", types.SubscriptionRequest{Source: from, Tables: stock, Mode: "full"})
		require.NoError(t, err)
		m := newMirror(t, cluster.Follower(t), "once", "c")
		testbed.Eventually(t, "the copy to end", func() error {
			batch, err := m.api.Get(t.Context(), m.name, m.request)
			require.NoError(t, err)
			m.apply(batch)
			if err := m.ack(batch); err != nil || !batch.Done {
				return fmt.Errorf("it goes on (%v)", err)
			}
			return nil
		})
		require.Equal(t, source.Value(t, "SELECT COUNT(*) FROM app.stock"), fmt.Sprint(len(m.rows)))
		require.NoError(t, m.api.DeleteSubscription(t.Context(), m.name))
	})

	t.Run("bad input leaves nothing behind", func(t *testing.T) {
		api := cluster.Follower(t).API
		at := func(url string) types.SubscriptionSource { return types.SubscriptionSource{URL: url} }
		for want, request := range map[string]types.SubscriptionRequest{
			`field "source"`:    {Tables: stock},
			"debezium":          {Source: from, Tables: stock, Format: "avro"},
			"HOME":              {Source: at("mysql://${HOME}@" + source.Addr), Tables: stock},
			"refused the login": {Source: at("mysql://app:wrong-Secret@" + source.Addr), Tables: stock},
			"cannot connect":    {Source: at("mysql://app:app-Secret@" + testbed.FreeAddr(t)), Tables: stock},
			"GRANT SELECT":      {Source: from, Tables: []string{"hr.pay"}},
			"64 KiB":            {Source: from, Tables: []string{strings.Repeat("t", 64<<10)}},
		} {
			_, err := api.SetSubscription(t.Context(), "bad", request)
			requireRefusal(t, err, want)
			require.NotContains(t, err.Error(), "Secret")
		}
		_, err := api.SetSubscription(t.Context(), "a b", types.SubscriptionRequest{Source: from, Tables: stock})
		requireStatus(t, err, http.StatusBadRequest, "name")
		for want, request := range map[string]types.GetRequest{
			"consumer": {}, "batch_size": {Consumer: "c", BatchSize: 1 << 20}, "wait": {Consumer: "c", Wait: new(units.Duration(time.Minute))},
		} {
			_, err := api.Get(t.Context(), "bad", request)
			requireStatus(t, err, http.StatusBadRequest, want)
		}
		require.Empty(t, runJSON[[]types.Subscription](t, cluster.Follower(t), "subscription", "list"))
		require.Empty(t, holdsOf(t, cluster))
		for _, m := range cluster.Members {
			require.NotContains(t, m.Log(t), "Secret")
		}
	})
}
