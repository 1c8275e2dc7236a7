//go:build compat

package kafka

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// publish runs jobs under load through a copy, a truncate and DDL, and kills them in the copy and after the truncate.
// Each writes to the topics .NAME.TABLE.
func publish(t *testing.T, s *shop, broker *testbed.Broker, keysByName map[string]string) map[string]*testbed.Job {
	t.Helper()
	const pace = "limit: {rows_per_second: 1000}"
	jobs, load := map[string]*testbed.Job{}, s.load(t)
	for name, keys := range keysByName {
		jobs[name] = s.job(t, name, broker.URL("."+name+".{table}?partitions=3"), keys)
		jobs[name].Add(t, pace)
		jobs[name].Start(t)
		awaitMore(t, jobs[name], broker.Kafka, "."+name+".items", 100)
		jobs[name].Kill()
		jobs[name].Remove(t, pace)
	}
	for _, job := range jobs {
		job.Start(t)
		job.AwaitLog(t, "the copy is complete", 1)
	}
	s.source.Exec(t, "ALTER TABLE shop.items ADD KEY (name)", "TRUNCATE shop.items", "TRUNCATE shop.visits")
	s.fill(t, "items", 1000, 50)
	for name, job := range jobs {
		awaitMore(t, job, broker.Kafka, "."+name+".items", 100)
		job.Kill()
	}
	load.WaitForMore(t, 20)
	load.Stop()
	s.source.Exec(t, "UPDATE shop.items SET id = 2000 WHERE id = 1000")
	for _, job := range jobs {
		job.RunUntil(t, s.source.Executed(t))
	}
	return jobs
}

func TestFlinkRebuildsTablesFromEachFormat(t *testing.T) {
	broker, s := testbed.StartBroker(t, nil), startShop(t, 3000)
	formats, jobs := []string{"canal", "debezium", "maxwell"}, map[string]string{}
	for _, format := range formats {
		jobs[format], jobs[format+"_once"] = "format: "+format, "exactly_once: true, format: "+format
	}
	publish(t, s, broker, jobs)

	// Flink cannot tell a repeat in a table without a key, so that one is read exactly once.
	for _, c := range []struct{ table, suffix, key, options string }{
		{"items", "", ", PRIMARY KEY (id) NOT ENFORCED", ""},
		{"visits", "_once", "", ", 'properties.isolation.level' = 'read_committed'"},
	} {
		const columns = "id INT, name STRING, price DECIMAL(24, 4)"
		var statements []string
		for _, format := range formats {
			statements = append(statements,
				fmt.Sprintf("CREATE TABLE %s (%s%s) WITH ('connector' = 'kafka', 'topic' = 'cdc.%[1]s%[4]s.%s', 'format' = '%[1]s-json', "+
					"'properties.bootstrap.servers' = '%[6]s', 'scan.startup.mode' = 'earliest-offset'%s)", format, columns, c.key, c.suffix, c.table, broker.Direct, c.options),
				fmt.Sprintf("CREATE TABLE %s_out (%s) WITH ('connector' = 'print', 'print-identifier' = '%[1]s')", format, columns),
				fmt.Sprintf("INSERT INTO %s_out SELECT * FROM %[1]s", format))
		}
		printed, err := os.Create(filepath.Join(t.TempDir(), "printed"))
		require.NoError(t, err)
		cmd := testbed.JavaProgram(t, "flink", "testdata/Flink.java",
			[]string{fmt.Sprint("-Dduplicates=", c.key != ""), "-Dfile.encoding=UTF-8", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"}, statements...)
		cmd.Stdout = printed
		flink, want := testbed.StartLogged(t, "Flink", cmd), s.rows(t, c.table)
		require.NoError(t, printed.Close())
		for _, format := range formats {
			testbed.Eventually(t, "Flink's "+c.table+" from "+format, func() error {
				require.True(t, flink.Running(), "Flink exited")
				return compareRows(want, changelogRows(t, printed.Name(), format))
			})
		}
		flink.Kill()
	}
}

// changelogRows adds up what Flink's print connector has written. A row that is retracted more often than it came stays, with a minus.
func changelogRows(t *testing.T, path, identifier string) (rows []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	counts := map[string]int{}
	for _, line := range regexp.MustCompile(`(?m)^`+identifier+`> ([+-])[IUD]\[(.*)\]$`).FindAllStringSubmatch(string(text), -1) {
		counts[line[2]] += map[string]int{"+": 1, "-": -1}[line[1]]
	}
	for row, count := range counts {
		rows = slices.Concat(rows, slices.Repeat([]string{row}, max(count, 0)), slices.Repeat([]string{"-" + row}, max(-count, 0)))
	}
	return rows
}

func TestDebeziumsJDBCSinkRebuildsTables(t *testing.T) {
	broker, s := testbed.StartBroker(t, nil), startShop(t, 3000)
	const typed = `(id BIGINT UNSIGNED, part CHAR(1), tiny TINYINT, big BIGINT UNSIGNED, amount DECIMAL(30,10), f FLOAT, d DOUBLE, flag BIT(1), day DATE,
		clock TIME(6), at DATETIME(6), stamp TIMESTAMP(3) NULL, y YEAR, e ENUM('a','b'), s SET('a','b'), doc JSON, raw VARBINARY(9), words TEXT CHARSET utf8mb4,
		PRIMARY KEY (id, part))`
	s.source.Exec(t, "SET NAMES utf8mb4", "CREATE TABLE shop.typed "+typed, "INSERT INTO shop.typed (id, part) VALUES (1, 'a')",
		`INSERT INTO shop.typed VALUES (18446744073709551615, 'a', -128, 9223372036854775808, -12345678901234567890.0000000001, 0.5, 0.1, 1, '2024-02-29',
			'23:59:59.999999', '2025-10-26 02:30:00.000001', '2025-10-26 00:30:00.123', 2155, 'b', 'a,b', '{"a": [1, "é"]}', 0x005C27FF, '😀')`)
	job := publish(t, s, broker, map[string]string{"sink": "format: debezium, schema: true"})["sink"]
	s.source.Exec(t, "UPDATE shop.typed SET part = 'b'")
	job.RunUntil(t, s.source.Executed(t))

	s.source.Exec(t, "SET sql_log_bin = 0", "CREATE DATABASE rebuilt", "CREATE TABLE rebuilt.items LIKE shop.items", "CREATE TABLE rebuilt.typed LIKE shop.typed")
	connect := testbed.StartConnect(t, broker, nil)
	connect.Call(t, http.MethodPut, "/connectors/sink/config", map[string]any{
		"connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector", "topics": "cdc.sink.items,cdc.sink.typed",
		"connection.url": "jdbc:mysql://" + s.source.Addr + "/rebuilt", "connection.username": testbed.AdminUser, "connection.password": testbed.AdminPassword,
		"insert.mode": "upsert", "delete.enabled": "true", "primary.key.mode": "record_key", "collection.name.format": "${source.table}",
	})
	for _, table := range []string{"typed", "items"} {
		testbed.Eventually(t, "the sink's "+table, func() error {
			require.NotContains(t, connect.Call(t, http.MethodGet, "/connectors?expand=status", nil), "FAILED")
			rows := func(schema string) (all []string) {
				for _, row := range s.source.Query(t, "SELECT * FROM "+schema+"."+table) {
					all = append(all, fmt.Sprint(row))
				}
				return all
			}
			return compareRows(rows("shop"), rows("rebuilt"))
		})
	}
}
