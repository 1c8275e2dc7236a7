package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// subscribed is the source and the cluster that every subscription test shares.
type subscribed struct {
	source  *testbed.MySQL
	cluster *testbed.Cluster
}

func TestSubscriptionTargets(t *testing.T) {
	t.Parallel()
	cluster, _ := startSingle(t)
	s := subscribed{source: startSource(t), cluster: cluster}
	cluster.Follow(t, s.source.Addr)

	t.Run("kinds", s.testKinds)
	t.Run("start from", s.testStartFrom)
	t.Run("redis restart", s.testRedisRestart)
	for name, start := range map[string]func(*testing.T) subscriber{
		"file": fileSubscriber, "stdout": stdoutSubscriber, "webhook": webhookSubscriber,
		"kafka": kafkaSubscriber, "stream": streamSubscriber, "cache": cacheSubscriber,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s.testFaults(t, "to_"+name, start(t))
		})
	}
}

// writeJob writes a job file with the source filled in.
func (s subscribed) writeJob(t *testing.T, name, rest string) *testbed.Job {
	t.Helper()
	return testbed.NewJob(t, "name: %s\nsource: {url: %q, binlog: %q}\n%s\n", name, s.source.URL(), s.cluster.BinlogURL(), rest)
}

// catchUp runs a job until it has sent all that the source has, and returns its standard output.
func (s subscribed) catchUp(t *testing.T, job *testbed.Job) string {
	t.Helper()
	executed := s.source.Executed(t)
	s.cluster.WaitFor(t, executed)
	return testbed.MustRun(t, testbed.Command(t, "job", "run", job.Path, "--until", executed.String()))
}

// wholeLines leaves out a last line that is unfinished.
func wholeLines(data []byte) [][]byte {
	lines := bytes.Split(data, []byte("\n"))
	return lines[:len(lines)-1]
}

func linesOfFiles(t *testing.T, pattern string) (lines [][]byte) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		lines = append(lines, wholeLines(data)...)
	}
	return lines
}

// testKinds sends every kind of value, key, DDL and transaction in each format, once by stream and once by copy.
func (s subscribed) testKinds(t *testing.T) {
	before := s.source.Executed(t)
	for _, name := range []string{"types", "keys", "schema", "transactions"} {
		s.source.ExecFile(t, "testdata/"+name+".sql")
	}
	// No job can send the one change that is logged as a statement.
	statement := s.gtidOfStatement(t, "RAND()")
	s.source.Exec(t, "DELETE FROM shapes.ledger WHERE note LIKE 'from a variable%'")

	for mode, rest := range map[string]string{"incremental": fmt.Sprintf("start_from: %q\nskip: %q\n", before, statement), "all": ""} {
		dir, formats := t.TempDir(), []string{"canal", "maxwell", "debezium", "debezium, schema: true"}
		rest += "mode: " + mode + "\ntables: [edges.*, ordering.*, evolving.*, shapes.*]\naccept: [lost_cascades]\ntargets:\n"
		for i, format := range formats {
			rest += fmt.Sprintf("  - {url: 'file://%s/%d.jsonl', format: %s}\n", dir, i, format)
		}
		s.catchUp(t, s.writeJob(t, "kinds_"+mode, rest))
		for i, format := range formats {
			format, _, _ = strings.Cut(format, ",")
			want := readSourceTables(t, s.source, format, "edges", "ordering", "evolving", "shapes")
			require.Len(t, want, 16)
			if mode == "incremental" { // without what the cascades did
				want["ordering.tracks"].rows = []string{"id=10 album=1", "id=20 album=2", "id=30 album=3"}
			}
			requireRebuilds(t, format, [][][]byte{linesOfFiles(t, fmt.Sprintf("%s/%d.jsonl", dir, i))}, want)
		}
	}
}

func (s subscribed) gtidOfStatement(t *testing.T, part string) (id string) {
	t.Helper()
	for _, file := range s.source.Query(t, "SHOW BINARY LOGS") {
		for _, event := range s.source.Query(t, "SHOW BINLOG EVENTS IN '"+file["Log_name"]+"'") {
			if event["Event_type"] == "Gtid" {
				id = strings.Split(event["Info"], "'")[1]
			} else if event["Event_type"] == "Query" && strings.Contains(event["Info"], part) {
				return id
			}
		}
	}
	require.Fail(t, "no statement in the log holds "+part)
	return ""
}

func (s subscribed) testStartFrom(t *testing.T) {
	s.source.Exec(t, "CREATE DATABASE rewound", "CREATE TABLE rewound.t (id INT PRIMARY KEY)", "INSERT INTO rewound.t VALUES (1)")
	position := s.source.Executed(t)
	second := s.source.Commit(t, "INSERT INTO rewound.t VALUES (2)")
	moment := time.Now().UTC().Format(time.RFC3339Nano)
	third := s.source.Commit(t, "INSERT INTO rewound.t VALUES (3)")

	send := func(name, from string) (ids []string) {
		job := s.writeJob(t, name, fmt.Sprintf("mode: incremental\nstart_from: %q\ntables: [rewound.*]\ntarget: {url: 'stdout:'}", from))
		for _, line := range wholeLines([]byte(s.catchUp(t, job))) {
			c := consume(t, "canal", line)
			require.Equal(t, "0/"+c.gtid+"/0i", c.id)
			ids = append(ids, c.gtid+" "+string(c.after["id"]))
		}
		require.Empty(t, s.catchUp(t, job), "a job resumes from its checkpoint")
		return ids
	}
	want := []string{second.String() + ` "2"`, third.String() + ` "3"`}
	require.Equal(t, want, send("by_set", position.String()))
	require.Equal(t, want[1:], send("by_time", moment))
}

// writeAround changes a schema's tables at random until it is told to stop.
func (s subscribed) writeAround(t *testing.T, schema string) *testbed.Load {
	n := 0
	return testbed.StartLoad(t, s.source, testbed.LoadOptions{Seed: 1, Pause: 15 * time.Millisecond, Database: schema}, func(random *rand.Rand) []string {
		a, b := random.IntN(1500), random.IntN(1500)
		statements := []string{
			fmt.Sprintf("UPDATE accounts SET balance = balance + 0.01, note = 'n%d' WHERE id BETWEEN %d AND %[2]d + 3", n, a),
			fmt.Sprintf("UPDATE IGNORE accounts SET id = %d WHERE id = %d", a, b),
			fmt.Sprintf("DELETE FROM accounts WHERE id = %d", a),
			fmt.Sprintf("REPLACE INTO accounts VALUES (%d, -%d, NULL)", a, b),
			fmt.Sprintf("REPLACE INTO queue VALUES (%d, %d)", a, b),
			fmt.Sprintf("INSERT INTO visits VALUES (%d)", a%5),
			fmt.Sprintf("DELETE FROM visits WHERE page = %d LIMIT 1", a%5),
		}
		if n++; n%100 == 0 {
			return []string{"TRUNCATE queue"}
		}
		return []string{statements[random.IntN(len(statements))]}
	})
}

// testFaults kills a job in its copy and in its stream, and takes its target away, all under load.
func (s subscribed) testFaults(t *testing.T, schema string, to subscriber) {
	s.source.Exec(t, "CREATE DATABASE "+schema, "USE "+schema,
		"CREATE TABLE accounts (id INT PRIMARY KEY, balance DECIMAL(12,2), note VARCHAR(20))",
		"CREATE TABLE queue (id INT PRIMARY KEY, item INT)", "CREATE TABLE visits (page INT)",
		"INSERT INTO accounts WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900) SELECT i, i / 4, 'née' FROM n",
		"INSERT INTO queue SELECT id, 0 FROM accounts LIMIT 50", "INSERT INTO visits SELECT id % 5 FROM accounts LIMIT 300")
	rest := fmt.Sprintf("tables: [%s.*]\ntarget: {%s, format: %s}\n", schema, to.target, to.format)
	if to.needsKeys {
		rest += "exclude: [" + schema + ".visits]\n"
	}
	job := s.writeJob(t, schema, rest)
	load, runs := s.writeAround(t, schema), 0
	run := func(flags ...string) {
		if runs++; to.output != "" {
			file, err := os.Create(fmt.Sprint(to.output, "/run", runs))
			require.NoError(t, err)
			defer file.Close()
			job.Stdout = file
		}
		job.Start(t, flags...)
	}
	waitFor := func(part string) {
		job.Await(t, "a message with "+part, func() error {
			require.True(t, job.Running(), "the job has ended")
			if !slices.ContainsFunc(slices.Concat(to.arrived()...), func(m []byte) bool { return bytes.Contains(m, []byte(part)) }) {
				return errors.New("none has arrived")
			}
			return nil
		})
	}
	flows := func(id int) {
		s.source.Exec(t, fmt.Sprintf("INSERT INTO %s.accounts VALUES (%d, 0, 'mark%[2]d')", schema, id))
		waitFor(fmt.Sprint("mark", id))
	}

	// The limit holds the first run inside its copy.
	const slowly = "limit: {rows_per_second: 300}"
	job.Add(t, slowly)
	run()
	waitFor("née")
	job.Kill()
	job.Remove(t, slowly)

	run()
	flows(9001)
	flows(9002)
	to.outage(func() {
		for id := 9100; id < 9120; id++ {
			s.cluster.WaitFor(t, s.source.Commit(t, fmt.Sprintf("INSERT INTO %s.accounts VALUES (%d, 0, 'unheard')", schema, id)))
		}
	})
	flows(9003)
	job.Kill()

	load.Stop()
	run("--until", s.source.Executed(t).String())
	require.Zero(t, job.Wait(t))
	want := readSourceTables(t, s.source, to.format, schema)
	if to.needsKeys {
		delete(want, schema+".visits")
	}
	requireRebuilds(t, to.format, to.arrived(), want)
}
