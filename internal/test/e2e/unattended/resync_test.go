package unattended

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

func series(n int) string {
	return fmt.Sprintf("(WITH RECURSIVE d AS (SELECT 0 AS i UNION ALL SELECT i + 1 FROM d WHERE i < 99) SELECT a.i * 100 + b.i AS n FROM d a, d b WHERE a.i * 100 + b.i < %d) AS series", n)
}

// testResync mends a damaged table under writes, through a crash, while another table streams and readers watch.
func (b *bed) testResync(t *testing.T) {
	const rows = 1500
	s := b.scene(t, "again", []string{toMySQL, toPostgres, toMessages}, "CREATE TABLE big (id INT PRIMARY KEY, v INT, u INT UNIQUE)", "INSERT INTO big SELECT n, 0, n FROM "+series(rows),
		"CREATE TABLE other (id INT PRIMARY KEY, big INT, FOREIGN KEY (big) REFERENCES big (id))")
	s.write().run()
	b.mysql.Exec(t, "UPDATE again.big SET v = -1", "INSERT INTO again.big VALUES (-1, 0, -1)", "ALTER TABLE again.big ADD KEY own (v)")
	b.postgres.Exec(t, "DELETE FROM again.big WHERE id < 5")
	s.write("limit: {rows_per_second: 500}").follow()

	stop := make(chan struct{})
	var reading sync.WaitGroup
	reader := b.mysql.Connect(t)
	reading.Go(func() {
		for tick := time.Tick(5 * time.Millisecond); ; {
			if result, err := reader.Execute("SELECT 1 FROM again.big WHERE id = 700"); err != nil || result.RowNumber() != 1 {
				t.Errorf("a reader has missed a row of the table: %v", err)
				return
			}
			select {
			case <-tick:
			case <-stop:
				return
			}
		}
	})
	defer reading.Wait()
	defer close(stop)
	writes := testbed.StartLoad(t, b.source, testbed.LoadOptions{Pause: 30 * time.Millisecond}, func(r *rand.Rand) []string {
		return []string{fmt.Sprintf("UPDATE again.big SET v = v + 1 WHERE id = %d", r.IntN(rows))}
	})

	result := s.command("job", "resync", s.Path, "@.big")
	require.Zero(t, result.ExitCode, result.Stderr)
	s.AwaitLog(t, "tables to copy", 1)
	s.exec("INSERT INTO other VALUES (1, 1)")
	s.Await(t, "the other table to stream, and the copy to be saved", func() error {
		saved := b.mysql.Value(t, "SELECT IFNULL(MAX(JSON_EXTRACT(CONVERT(body USING utf8mb4), '$.read')), 0) FROM binraft.documents WHERE job = 'again' AND name = 'resync1.progress'")
		if b.mysql.Value(t, "SELECT COUNT(*) FROM again.other") != "1" || saved == "0" {
			return fmt.Errorf("it has saved %s rows", saved)
		}
		return nil
	})
	require.NotContains(t, s.Log(), "the resync of again.big is complete")
	shadow := b.mysql.Value(t, `SELECT table_name FROM information_schema.tables WHERE table_schema = 'again' AND table_name LIKE '\_binraft%'`)
	s.write().Start(t)
	s.AwaitLog(t, "the resync of again.big is complete", 1)
	writes.WaitForMore(t, 3)
	writes.Stop()
	s.run()
	s.requireEqual([]string{"big", "other"})
	require.NotContains(t, s.Log(), "starts over")
	require.Equal(t, 1, s.consumer.count("TRUNCATE"))
	require.Contains(t, b.mysql.Row(t, "SHOW CREATE TABLE again.big")["Create Table"], "KEY `own`")
	child := b.mysql.Row(t, "SHOW CREATE TABLE again.other")["Create Table"]
	require.Contains(t, child, "REFERENCES `big`")
	require.NotContains(t, child, shadow)
}

func (b *bed) testEdits(t *testing.T) {
	s := b.scene(t, "edited", []string{toMySQL, toPostgres, toMessages}, "CREATE TABLE kept (id INT PRIMARY KEY)", "CREATE TABLE users (id INT PRIMARY KEY, pin INT)", "CREATE TABLE xtra (id INT PRIMARY KEY)",
		"INSERT INTO kept VALUES (1)", "INSERT INTO users VALUES (1, 11), (2, 22), (3, 33)", "INSERT INTO xtra VALUES (1)")
	s.write("exclude: ['@.xtra']").run()
	s.exec("INSERT INTO kept VALUES (2)", "ALTER TABLE xtra ADD n INT", "INSERT INTO xtra VALUES (2, 2)")
	said := s.write().run()
	s.requireEqual([]string{"kept", "users", "xtra"})
	require.Equal(t, 1, strings.Count(said, "resyncing"), said)

	said = s.write("rules: [{table: '@.users', where: id > 1, columns: {pin: null, twice: id * 2}}]").run()
	require.Equal(t, 1, strings.Count(said, "resyncing"), said)
	s.exec("ALTER TABLE users ADD age INT DEFAULT 9, MODIFY pin BIGINT", "INSERT INTO users VALUES (4, 44, 4)")
	require.NotContains(t, s.run(), "resyncing")
	for _, target := range s.targets {
		require.Equal(t, []string{"age", "id", "twice"}, s.tablesOn(target)["users"], target)
		require.Equal(t, []string{"2|4|9", "3|6|9", "4|8|4"}, s.rows(target, "users", []string{"id", "twice", "age"}), target)
	}

	// A table that comes back has missed changes.
	s.write("exclude: ['@.kept']").run()
	s.exec("DELETE FROM kept WHERE id = 1")
	s.run()
	s.write().run()
	s.requireEqual([]string{"kept", "users", "xtra"})

	// A new schema brings its views.
	s.exec("CREATE TABLE @aside.t (id INT PRIMARY KEY)", "INSERT INTO @aside.t VALUES (5)", "CREATE VIEW @aside.v AS SELECT id + 1 AS n FROM @aside.t")
	s.write("tables: ['@.*', '@aside.*']").Fails(t, "GRANT SELECT")
	b.source.CreateAccount(t, testbed.Account{User: s.schema, Grants: []string{"job-source"}, Schemas: []string{"edited_aside"}})
	b.mysql.CreateAccount(t, testbed.Account{User: s.schema, Grants: []string{"job-target", "job-definers"}, Schemas: []string{"edited_aside"}})
	s.run()
	require.Equal(t, "6", b.mysql.Value(t, "SELECT n FROM edited_aside.v"))
	s.write("tables: [elsewhere.t]").Fails(t, "selects none of the tables")
}

// testShadowIsLost has a resync start over whose shadow is dropped, and a reset leave none behind.
func (b *bed) testShadowIsLost(t *testing.T) {
	s := b.scene(t, "lost", []string{toMySQL, toPostgres}, "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t SELECT n FROM "+series(2000))
	s.write().run()
	s.write("limit: {rows_per_second: 200}").follow()
	require.Zero(t, s.command("job", "resync", s.Path, "t").ExitCode)
	s.AwaitLog(t, "tables to copy", 1)
	b.mysql.Exec(t, "DROP TABLE lost."+b.mysql.Value(t, "SELECT table_name FROM information_schema.tables WHERE table_schema = 'lost' AND table_name != 't'"))
	s.AwaitLog(t, "is gone from", 1)
	s.AwaitLog(t, "tables to copy", 2)
	result := s.command("job", "reset", s.Path)
	require.Zero(t, result.ExitCode, result.Stderr)
	s.requireEqual([]string{"t"})
}

// testCrashAfterAnnouncing kills a job whose consumer has just had a resync's ALTER. The table changes again before the job is back.
func (b *bed) testCrashAfterAnnouncing(t *testing.T) {
	s := b.scene(t, "announced", []string{toMessages}, "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	file, err := os.Create(s.consumer.path)
	require.NoError(t, err)
	altered, killed := make(chan struct{}), make(chan struct{})
	var once sync.Once
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var messages []json.RawMessage
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&messages))
		for _, m := range messages {
			_, err := fmt.Fprintf(file, "%s\n", m)
			assert.NoError(t, err)
			if bytes.Contains(m, []byte("ALTER TABLE")) {
				once.Do(func() { close(altered); <-killed })
			}
		}
	}))
	defer hook.Close()
	s.webhook = hook.URL
	s.write().run()

	s.exec("SET binlog_format = STATEMENT", "UPDATE t SET id = 2", "ALTER TABLE t ADD a INT")
	s.Start(t)
	select {
	case <-altered:
	case <-time.After(testbed.Patience):
		t.Error("no ALTER has come")
	}
	s.Kill()
	close(killed)
	s.exec("ALTER TABLE t ADD b INT")
	s.run()
	s.requireEqual([]string{"t"})
}
