//go:build compat

package kafka

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// The tools and our jobs run in a zone whose clocks go back.
const zone = "America/New_York"

const lastRow, partialJSON = "the last row", "SET binlog_row_value_options = 'PARTIAL_JSON';"

// comparison is a source that an original and a job both read. It is MySQL 8.0, the latest that Canal and Maxwell know.
type comparison struct {
	source  *testbed.MySQL
	cluster *testbed.Cluster
}

func startComparison(t *testing.T) *comparison {
	t.Helper()
	t.Setenv("TZ", zone)
	c := &comparison{
		source: testbed.StartMySQL(t, testbed.MySQLOptions{Version: testbed.MySQL80,
			Flags: []string{"--character-set-server=utf8mb4", "--collation-server=utf8mb4_0900_ai_ci", "--default-time-zone=+00:00"}}),
		cluster: testbed.StartCluster(t, testbed.ClusterOptions{Size: 1}),
	}
	c.cluster.Follow(t, c.source.Addr)
	c.source.Exec(t, "CREATE DATABASE earlier") // Debezium fails on an empty GTID set
	return c
}

func (c *comparison) options(login testbed.Login, settings map[string]string) testbed.OriginalOptions {
	return testbed.OriginalOptions{Addr: c.source.Addr, Login: login, Settings: settings, JVM: []string{"-Duser.timezone=" + zone}}
}

// run runs the workloads, with old texts replaced by new ones in turn, which takes out what the original stops at.
func (c *comparison) run(t *testing.T, edits ...string) {
	t.Helper()
	edits = append(edits,
		"AUTOMATIC:nightly", "AUTOMATIC", ":only_tagged", "", // tags need a later MySQL
		"binlog_format = STATEMENT", "binlog_format = ROW", // the originals leave such a row out
		"250000", "2500", // within a Kafka message
	)
	for _, path := range []string{"testdata/ordinary.sql", "../testdata/types.sql", "../testdata/keys.sql", "../testdata/schema.sql", "../testdata/transactions.sql"} {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		fit := filepath.Join(t.TempDir(), "fit.sql")
		require.NoError(t, os.WriteFile(fit, []byte(strings.NewReplacer(edits...).Replace(string(text))), 0o600))
		c.source.ExecFile(t, fit)
	}
	c.source.Exec(t, "CREATE TABLE ordinary.zz (note VARCHAR(20) PRIMARY KEY)", "INSERT INTO ordinary.zz VALUES ('"+lastRow+"')")
}

// publish runs a job up to the end of the log. Its name is the topic prefix that Debezium has.
func (c *comparison) publish(t *testing.T, url, keys, mode string) {
	t.Helper()
	job := testbed.NewJob(t, "name: source\nsource: {url: '%s', binlog: '%s'}\ntables: [ordinary.*, edges.*, ordering.*, evolving.*, shapes.*]\n"+
		"target: {url: '%s', %s}\naccept: [lost_cascades]\n%s", c.source.URL(), c.cluster.BinlogURL(), url, keys, mode)
	job.RunUntil(t, c.source.Executed(t))
	testbed.MustRun(t, testbed.Command(t, "job", "reset", job.Path))
}

const fromTheStart = "mode: incremental\nstart_from: earliest"

func (c *comparison) lines(t *testing.T, keys string) []string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "messages")
	c.publish(t, "file://"+path, keys, fromTheStart)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

// streamsOf sorts Canal's or Maxwell's messages. One of Canal's with several rows stands for one message for each.
func streamsOf(t *testing.T, lines []string) streams {
	t.Helper()
	sorted := streams{}
	for _, line := range lines {
		var m map[string]json.RawMessage
		var rows, olds []json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(line), &m))
		_, _ = json.Unmarshal(m["data"], &rows), json.Unmarshal(m["old"], &olds) // only Canal has lists
		for i := range max(len(rows), 1) {
			if len(rows) > 1 {
				m["data"] = slices.Concat([]byte("["), rows[i], []byte("]"))
			}
			if len(olds) > 1 {
				m["old"] = slices.Concat([]byte("["), olds[i], []byte("]"))
			}
			text, err := json.Marshal(m)
			require.NoError(t, err)
			name := strings.ReplaceAll(string(m["database"])+"."+string(m["table"])+"#"+strings.ToLower(string(m["type"])), `"`, "")
			sorted[name] = append(sorted[name], flatten(t, text))
		}
	}
	return sorted
}

func TestMessagesAreCanals(t *testing.T) {
	c := startComparison(t)
	canal := testbed.StartCanal(t, c.options(c.source.CreateMaxwellAccount(t), map[string]string{"canal.instance.gtidon": "true"}))
	canal.WaitUntilStreaming(t)
	c.run(t, " SRID 4326", "", partialJSON, "")
	testbed.Eventually(t, "Canal's last row", func() error {
		// After an error it starts over, and repeats messages.
		_, failure, failed := strings.Cut(canal.Log(t), "has an error, retrying")
		require.False(t, failed, "%.3000s", failure)
		if !strings.Contains(strings.Join(canal.Lines(t), ""), lastRow) {
			return errors.New("it has not come")
		}
		return nil
	})
	requireExplained(t, streamsOf(t, canal.Lines(t)), streamsOf(t, c.lines(t, "format: canal")), canalReasons())
}

func TestMessagesAreMaxwells(t *testing.T) {
	c := startComparison(t)
	maxwell := testbed.StartMaxwell(t, c.options(c.source.CreateMaxwellAccount(t),
		map[string]string{"output_ddl": "true", "output_binlog_position": "true", "output_server_id": "true", "gtid_mode": "true", "output_gtid_position": "true"}), c.source)
	maxwell.WaitUntilStreaming(t)
	c.run(t, partialJSON, "", "compression = ON", "compression = OFF", ", ADD INDEX ((bin_no * 2))", "", " SRID 4326", "", "0xCAFE", "4", "XA ", "-- ",
		"(PRIMARY KEY (id)) SELECT id, note FROM ledger", "LIKE ledger")
	requireExplained(t, streamsOf(t, maxwell.WaitForLine(t, lastRow)), streamsOf(t, c.lines(t, "format: maxwell, output_ddl: true")), maxwellReasons())
}

// debeziumStreams sorts records by topic. Schema changes go by their table and first word.
func debeziumStreams(t *testing.T, records []testbed.DebeziumRecord) streams {
	t.Helper()
	sorted := streams{}
	for _, record := range records {
		text, err := json.Marshal(map[string]any{"key": record.Key, "value": record.Value, "headers": record.Headers})
		require.NoError(t, err)
		flat, name := flatten(t, text), strings.TrimPrefix(record.Topic, "source.")
		if verb, _, isDDL := strings.Cut(flat["/value/payload/ddl"], " "); isDDL {
			name = strings.ReplaceAll(flat["/value/payload/source/db"]+"."+flat["/value/payload/source/table"]+"#"+strings.ToLower(verb), `"`, "")
		}
		sorted[name] = append(sorted[name], flat)
	}
	return sorted
}

func recordsOf(t *testing.T, debezium *testbed.Original, last string) []testbed.DebeziumRecord {
	t.Helper()
	lines := debezium.WaitForLine(t, last)
	records := make([]testbed.DebeziumRecord, len(lines))
	for i, line := range lines {
		require.NoError(t, json.Unmarshal([]byte(line), &records[i]))
	}
	return records
}

// records returns what a job sends to the topics that Debezium has used.
func (c *comparison) records(t *testing.T, theirs []testbed.DebeziumRecord, keys, mode string) (ours []testbed.DebeziumRecord) {
	t.Helper()
	broker, read := testbed.StartKafka(t), map[string]bool{}
	broker.Prefix = ""
	c.publish(t, broker.URL("?partitions=1"), keys, mode)
	for _, their := range theirs {
		if read[their.Topic] {
			continue
		}
		read[their.Topic] = true
		for _, record := range slices.Concat(broker.Records(t, their.Topic)...) {
			headers := map[string]json.RawMessage{}
			for _, header := range record.Headers[2:] {
				headers[header.Key] = header.Value
			}
			ours = append(ours, testbed.DebeziumRecord{Topic: record.Topic, Key: record.Key, Value: record.Value, Headers: headers})
		}
	}
	return ours
}

func TestMessagesAreDebeziums(t *testing.T) {
	c := startComparison(t)
	admin := testbed.Login{User: testbed.AdminUser, Password: testbed.AdminPassword}
	// The headers are as Kafka Connect writes them, without those that describe the connector's process.
	start := func(snapshot string) *testbed.Original {
		return testbed.StartDebezium(t, c.options(admin, map[string]string{"snapshot.mode": snapshot, "skipped.operations": "none",
			"header.converter.schemas.enable": "false", "extended.headers.enabled": "false"}))
	}
	debezium := start("no_data")
	debezium.WaitUntilStreaming(t)
	// Debezium goes on under a key of another type, and so in other partitions, where a job resyncs the table.
	c.run(t, partialJSON, "", "MODIFY sku BIGINT UNSIGNED", "MODIFY name VARCHAR(40)")
	theirs := recordsOf(t, debezium, lastRow)
	debezium.Kill()
	ours := c.records(t, theirs, "format: debezium, schema: true, skipped.operations: none", fromTheStart)
	requireExplained(t, debeziumStreams(t, theirs), debeziumStreams(t, ours), debeziumReasons())

	debezium = start("initial")
	debezium.WaitUntilStreaming(t)
	c.source.Exec(t, "INSERT INTO ordinary.zz VALUES ('after the snapshot')")
	theirs = recordsOf(t, debezium, "after the snapshot")
	c.source.Exec(t, "DELETE FROM ordinary.zz WHERE note != '"+lastRow+"'")
	ours = c.records(t, theirs, "format: debezium, schema: true", "mode: all")
	requireExplained(t, debeziumStreams(t, theirs[:len(theirs)-1]), debeziumStreams(t, ours), snapshotReasons())
}
