package kafka

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"binraft/internal/test/testbed"
)

type image struct {
	ID    int
	Name  *string
	Price string
}

func (i *image) String() string {
	if i.Name == nil {
		return fmt.Sprintf("%d, null, %s", i.ID, i.Price)
	}
	return fmt.Sprintf("%d, %s, %s", i.ID, *i.Name, i.Price)
}

// requireEachOnce rebuilds a table from Debezium's committed messages, without forgiving a repeat:
// no row may come that is there, and a change must find the row as its before has it.
func requireEachOnce(t *testing.T, s *shop, broker *testbed.Kafka, table string) {
	t.Helper()
	rows, seen := map[string][]string{}, map[string]bool{}
	keyOf := func(row *image) string {
		if table == "visits" {
			return row.String()
		}
		return fmt.Sprint(row.ID)
	}
	for _, record := range slices.Concat(broker.Committed(t, "."+table)...) {
		id := string(record.Headers[0].Value)
		require.False(t, seen[id], "%s comes twice", id)
		if seen[id] = true; record.Value == nil {
			continue
		}
		var m struct {
			Before, After *image
			Source        struct{ GTID string }
		}
		require.NoError(t, json.Unmarshal(record.Value, &m))
		if m.Before != nil {
			has := rows[keyOf(m.Before)]
			// A copy that resumes deletes what may have changed since its first snapshot.
			require.True(t, m.Source.GTID == "" || slices.Contains(has, m.Before.String()), "%s meets %q", record.Value, has)
			rows[keyOf(m.Before)] = has[min(1, len(has)):]
		}
		if m.After != nil {
			require.True(t, table == "visits" || len(rows[keyOf(m.After)]) == 0, "%s meets %q", record.Value, rows[keyOf(m.After)])
			rows[keyOf(m.After)] = append(rows[keyOf(m.After)], m.After.String())
		}
	}
	requireSameRows(t, s.rows(t, table), slices.Concat(slices.Collect(maps.Values(rows))...))
}

// exactlyOnce takes a job through every kind of write, and ends it in the middle of each. outage takes the broker away for a while.
func exactlyOnce(t *testing.T, broker *testbed.Kafka, outage func()) {
	const pace = "limit: {rows_per_second: 8000}"
	s := startShop(t, 25_000)
	job := s.job(t, "once", broker.URL(".{table}?partitions=3"), "format: debezium, exactly_once: true")
	job.Add(t, pace)
	load := s.load(t)
	killAfter := func(records int64) {
		awaitMore(t, job, broker, ".items", records)
		job.Kill()
		job.Start(t)
	}
	job.Start(t)
	killAfter(3000)
	job.AwaitLog(t, "following the log", 1)
	require.Contains(t, job.Log(), "the copy of shop.items resumes")
	killAfter(100)

	t.Log("a transaction in parts, under a runner that is paused and replaced")
	awaitMore(t, job, broker, ".items", 10)
	s.fill(t, "items", 100_000, 20_000)
	awaitMore(t, job, broker, ".items", 2000)
	paused := job.Process
	t.Cleanup(paused.Kill)
	paused.Signal(t, syscall.SIGSTOP)
	job.Start(t)
	awaitMore(t, job, broker, ".items", 2000)
	paused.Signal(t, syscall.SIGCONT)
	require.NotZero(t, paused.Wait(t))
	require.Contains(t, job.Log(), "another runner has taken this job over")

	t.Log("an outage, a truncate and a resync")
	outage()
	s.source.Exec(t, "TRUNCATE shop.visits")
	require.Zero(t, testbed.Run(t, testbed.Command(t, "job", "resync", job.Path, "shop.items")).ExitCode)
	killAfter(20_000)
	job.AwaitLog(t, "the resync of shop.items is complete", 1)

	t.Log("a swap of two tables")
	s.source.Exec(t, "CREATE TABLE shop.next LIKE shop.items")
	s.fill(t, "next", 0, 400)
	s.source.Exec(t, "DELETE FROM shop.items WHERE id > 1000", "RENAME TABLE shop.items TO shop.old, shop.next TO shop.items")
	load.WaitForMore(t, 20)
	load.Stop()
	job.Remove(t, pace)
	job.RunUntil(t, s.source.Executed(t))
	for _, table := range []string{"items", "visits", "old"} {
		requireEachOnce(t, s, broker, table)
	}
	require.NoFileExists(t, filepath.Join(filepath.Dir(job.Path), "once.state"))
}

func TestExactlyOnce(t *testing.T) {
	testbed.Long(t)
	broker := testbed.StartKafka(t)
	exactlyOnce(t, broker, func() { testbed.Receive(t, "a reply of the broker", broker.CutAfter(testbed.ToClient, 1)) })
}

// A submitted job has its checkpoint in Kafka too.
func TestExactlyOnceMovesFromACommandToTheCluster(t *testing.T) {
	broker, s := testbed.StartKafka(t), startShop(t, 500)
	job := s.job(t, "once", broker.URL(".{table}?partitions=3"), "format: debezium, exactly_once: true")
	load := s.load(t)
	job.Start(t)
	job.AwaitLog(t, "following the log", 1)
	awaitMore(t, job, broker, ".items", 20)
	testbed.MustRun(t, s.cluster.Members[0].CLI(t, "job", "submit", job.Path))
	require.NotZero(t, job.Wait(t), "the first runner is replaced")
	s.source.Exec(t, "TRUNCATE shop.items")
	load.WaitForMore(t, 20)
	load.Stop()
	s.source.Exec(t, "INSERT INTO shop.items VALUES (7777, 'last', 0)")
	testbed.Eventually(t, "the last row", func() error {
		if !slices.ContainsFunc(slices.Concat(broker.Records(t, ".items")...), func(r *kgo.Record) bool { return string(r.Key) == `{"id":7777}` }) {
			return errors.New("it has not come")
		}
		return nil
	})
	requireEachOnce(t, s, broker, "items")
	requireEachOnce(t, s, broker, "visits")
}

func TestConsumersStayEqualThroughAResetAndANewKey(t *testing.T) {
	broker, s := testbed.StartKafka(t), startShop(t, 50)
	job := s.job(t, "again", broker.URL(".{table}?partitions=3"), "format: debezium")
	job.RunUntil(t, s.source.Executed(t))
	testbed.MustRun(t, testbed.Command(t, "job", "reset", job.Path))
	s.source.Exec(t, "DELETE FROM shop.items WHERE id < 10")
	job.RunUntil(t, s.source.Executed(t))
	requireEachOnce(t, s, broker, "items")
	requireEachOnce(t, s, broker, "visits")

	s.source.Exec(t, "ALTER TABLE shop.items DROP PRIMARY KEY, ADD PRIMARY KEY (id, price)", "DELETE FROM shop.items WHERE id < 30")
	job.RunUntil(t, s.source.Executed(t))
	live := map[string]bool{}
	for _, record := range slices.Concat(broker.Records(t, ".items")...) {
		if live[string(record.Key)] = true; record.Value == nil {
			delete(live, string(record.Key))
		}
	}
	require.Len(t, live, 20, "the keys that a compaction keeps")
}
