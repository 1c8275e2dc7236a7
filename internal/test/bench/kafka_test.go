//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// measureKafka sends one backlog to one broker, in Debezium's format without schemas. Debezium gets the larger batches and the
// compression that our producer has. Each side's time is the broker's, from its first record to its last, and the first rounds only warm the JVMs.
func measureKafka(t *testing.T, results *table) {
	source := startBacklogSource(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1, Stock: true})
	cluster.StartSyncer(t, plainRequest(source))
	end := source.Executed(t)
	cluster.WaitFor(t, end)
	broker := testbed.StartBroker(t, map[string]string{"num.partitions": "3", "log.message.timestamp.type": "LogAppendTime", "log.segment.delete.delay.ms": "0"})
	connect := testbed.StartConnect(t, broker, map[string]string{
		"key.converter.schemas.enable": "false", "value.converter.schemas.enable": "false",
		"producer.batch.size": "1000000", "producer.linger.ms": "10", "producer.compression.type": "snappy",
	})
	// Debezium cannot start from an empty GTID set. One change in each transaction is a delete, which a tombstone follows.
	skipped, transactions := source.UUID+":1", end.Count()-1
	changes, records := float64(changesPerTransaction*transactions), (changesPerTransaction+1)*transactions
	sent := func(prefix string) (sum int64) {
		for _, table := range sysbenchTableNames() {
			for _, offset := range broker.Ends(t, prefix+"."+table) {
				sum += offset
			}
		}
		return sum
	}
	rate := func(prefix string) float64 {
		require.GreaterOrEqual(t, sent(prefix), records)
		var times []time.Time
		for _, table := range sysbenchTableNames() {
			times = append(times, broker.Times(t, prefix+"."+table)...)
			broker.DeleteTopic(t, prefix+"."+table) // so that each turn finds the broker as the last did
		}
		return changes / slices.MaxFunc(times, time.Time.Compare).Sub(slices.MinFunc(times, time.Time.Compare)).Seconds()
	}
	const warmUps, measured = 2, 5
	var ours, exact, peer, ourPeaks []float64
	for round := range warmUps + measured {
		prefix := fmt.Sprint("-debezium", round)
		syscall.Sync()
		startDebezium(t, connect, source, broker.Prefix+prefix, skipped)
		for began := time.Now(); sent(prefix) < records; time.Sleep(2 * time.Second) {
			require.Less(t, time.Since(began), longRun, "Debezium does not finish")
			require.NotContains(t, connect.Call(t, http.MethodGet, "/connectors?expand=status", nil), "FAILED")
		}
		connect.Call(t, http.MethodDelete, "/connectors/"+broker.Prefix+prefix, nil)
		peer = append(peer, rate(prefix))

		for _, rates := range []*[]float64{&exact, &ours} {
			once := rates == &exact
			prefix = fmt.Sprintf("-job%d-%t", round, once)
			job := newJob(t, source, cluster, "kafka://"+broker.Direct+"/"+broker.Prefix+prefix+".{schema}.{table}",
				"  format: debezium", fmt.Sprint("  exactly_once: ", once), "mode: incremental", "start_from: "+skipped)
			syscall.Sync()
			ourPeaks = append(ourPeaks, peakOfRun(t, job, "--until", end.String()))
			*rates = append(*rates, rate(prefix))
			testbed.MustRun(t, testbed.Command(t, "job", "reset", job.Path))
		}
	}
	t.Logf("rows/s of the job: %.0f, exactly once: %.0f, of Debezium: %.0f", ours, exact, peer)
	ours, exact, peer = ours[warmUps:], exact[warmUps:], peer[warmUps:]
	results.add(result{
		measure: fmt.Sprintf("Send %.0f changes to Kafka", changes),
		unit:    "rows/s", ours: median(ours), peer: median(peer), peerName: "Debezium",
		target: "at least 3×", holds: median(ours) >= 3*median(peer),
	})
	results.add(result{measure: "The same, exactly once", unit: "rows/s", ours: median(exact), peer: median(peer), peerName: "Debezium, at least once"})
	member, _ := privateBytes(cluster.Members[0].Process().PID())
	ourPeak, peerPeak := slices.Max(ourPeaks)+member, peakResidentBytes(t, connect.PID())
	results.add(result{
		measure: "Peak resident memory for that, of the job with the member's private memory",
		unit:    "MB", ours: ourPeak / megabyte, peer: peerPeak / megabyte, peerName: "Debezium",
		target: "under 0.5×", holds: ourPeak < peerPeak/2,
	})
}

// startDebezium starts a connector after the first transaction of the source's log, with the tables' present definitions.
func startDebezium(t *testing.T, connect *testbed.KafkaConnect, source *testbed.MySQL, name, first string) {
	t.Helper()
	host, port := testbed.SplitAddr(t, source.Addr)
	connect.Call(t, http.MethodPost, "/connectors", map[string]any{"name": name, "initial_state": "STOPPED", "config": map[string]string{
		"connector.class": "io.debezium.connector.mysql.MySqlConnector", "topic.prefix": name, "database.include.list": "sbtest", "snapshot.mode": "recovery",
		"database.hostname": host, "database.port": port, "database.user": testbed.AdminUser, "database.password": testbed.AdminPassword,
		"database.server.id": "5401", "database.ssl.mode": "disabled", "database.allowPublicKeyRetrieval": "true",
		"schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory", "schema.history.internal.file.filename": filepath.Join(t.TempDir(), "history"),
		"max.batch.size": "8192", "max.queue.size": "32768", "poll.interval.ms": "10", "extended.headers.enabled": "false",
	}})
	connect.Call(t, http.MethodPatch, "/connectors/"+name+"/offsets", map[string]any{"offsets": []map[string]any{{
		"partition": map[string]any{"server": name},
		"offset":    map[string]any{"file": source.Query(t, "SHOW BINARY LOGS")[0]["Log_name"], "pos": 4, "gtids": first},
	}}})
	connect.Call(t, http.MethodPut, "/connectors/"+name+"/resume", nil)
}
