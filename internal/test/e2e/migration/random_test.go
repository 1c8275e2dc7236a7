package migration

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

const (
	accounts = 1500
	opening  = 100
)

func createBank(t *testing.T, source *testbed.MySQL, schema string) {
	source.Exec(t, "CREATE DATABASE "+schema, "USE "+schema,
		"CREATE TABLE accounts (id INT PRIMARY KEY, balance INT NOT NULL)",
		fmt.Sprintf("INSERT INTO accounts SELECT n, %d FROM %s", opening, numbers(accounts)),
		"CREATE TABLE seats (id INT PRIMARY KEY, seat INT UNIQUE, v INT)", "INSERT INTO seats SELECT n, n, 0 FROM "+numbers(600),
		"CREATE TABLE words (word VARCHAR(20) COLLATE utf8mb4_general_ci, n INT, tag VARCHAR(20), PRIMARY KEY (word, n), UNIQUE (tag(6)))",
		"INSERT INTO words SELECT CONCAT('word', n DIV 3), n % 3, CONCAT(n, 'tag') FROM "+numbers(600),
		"CREATE TABLE parents (id INT PRIMARY KEY, v INT)", "INSERT INTO parents SELECT n, 0 FROM "+numbers(40),
		"CREATE TABLE children (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES parents (id) ON DELETE CASCADE ON UPDATE CASCADE)",
		"INSERT INTO children SELECT n, n % 40 FROM "+numbers(200),
		"CREATE TABLE heap (a INT, b VARCHAR(5))", "INSERT INTO heap SELECT n % 5, 'x' FROM "+numbers(100),
		"CREATE TABLE shifting (id INT PRIMARY KEY, v INT)", "INSERT INTO shifting SELECT n, n FROM "+numbers(600),
		"CREATE TABLE one (id INT PRIMARY KEY, v INT)", "CREATE TABLE other LIKE one")
}

func transfers(schema string) testbed.Script {
	return func(r *rand.Rand) []string {
		const move = "UPDATE %s.accounts SET balance = balance + %d WHERE id = %d"
		amount := r.IntN(50)
		return []string{fmt.Sprintf(move, schema, -amount, r.IntN(accounts)), fmt.Sprintf(move, schema, amount, r.IntN(accounts))}
	}
}

// collisions changes keys in the ways that reordering and merging get wrong.
func collisions(schema string) testbed.Script {
	return func(r *rand.Rand) []string {
		a, b, few := r.IntN(600), r.IntN(600), r.IntN(50)
		word := fmt.Sprint([]string{"word", "WORD", "wörd"}[r.IntN(3)], few)
		scripts := []string{
			"SELECT (SELECT seat FROM seats WHERE id = %[1]d), (SELECT seat FROM seats WHERE id = %[2]d) INTO @a, @b; UPDATE seats SET seat = NULL WHERE id = %[1]d; " +
				"UPDATE seats SET seat = @a WHERE id = %[2]d; UPDATE seats SET seat = @b WHERE id = %[1]d",
			"DELETE FROM seats WHERE id = %[1]d; UPDATE seats SET id = %[1]d, v = v + 1 WHERE id = %[2]d",
			"REPLACE INTO seats VALUES (%[1]d, %[2]d, 0)",
			"DELETE FROM words WHERE word = '%[4]s' AND n = 1; INSERT INTO words VALUES ('%[4]s', 1, '%[1]dTAG%[2]d')",
			"UPDATE words SET word = '%[4]s' WHERE word = '%[4]s'",
			"REPLACE INTO words VALUES ('%[4]s', 2, '%[3]dtag')",
			"DELETE FROM parents WHERE id = %[3]d; INSERT INTO parents VALUES (%[3]d, %[1]d)",
			"UPDATE parents SET id = %[1]d %% 50 WHERE id = %[3]d",
			"UPDATE parents SET v = v + 1 WHERE id = %[3]d; REPLACE INTO children VALUES (%[1]d, %[3]d)",
			"INSERT INTO heap VALUES (%[3]d %% 5, 'x'), (%[3]d %% 5, 'X'); DELETE FROM heap WHERE a = %[1]d %% 5 LIMIT 1",
			"UPDATE heap SET b = 'y' WHERE a = %[3]d %% 5 LIMIT 1",
			"REPLACE INTO shifting (id, v) VALUES (%[1]d, %[2]d); DELETE FROM shifting WHERE id = %[2]d",
			"REPLACE INTO one VALUES (%[3]d, %[1]d)",
		}
		return strings.Split(fmt.Sprintf("USE %[5]s; "+scripts[r.IntN(len(scripts))], a, b, few, word, schema), "; ")
	}
}

func alterations(schema string) testbed.Script {
	return func(r *rand.Rand) []string {
		scripts := []string{
			"ALTER TABLE shifting ADD c%[1]d INT DEFAULT %[2]d FIRST", "ALTER TABLE shifting ADD c%[1]d VARCHAR(9) DEFAULT 'é%[2]d'",
			"ALTER TABLE shifting DROP c%[1]d", "ALTER TABLE shifting RENAME COLUMN c%[1]d TO c%[2]d",
			"ALTER TABLE shifting MODIFY id BIGINT", "ALTER TABLE shifting MODIFY id INT", "CREATE INDEX i%[1]d ON seats (v)", "DROP INDEX i%[1]d ON seats",
			"RENAME TABLE one TO spare, other TO one, spare TO other", "RENAME TABLE one TO spare, other TO one, spare TO other",
			"TRUNCATE other", "CREATE TABLE made%[1]d (PRIMARY KEY (id)) SELECT * FROM one", "DROP TABLE made%[1]d",
		}
		return strings.Split(fmt.Sprintf("USE %[3]s; "+scripts[r.IntN(len(scripts))], r.IntN(3), r.IntN(3), schema), "; ")
	}
}

// watchSum reads the target's sum of balances until the function that it returns is called.
func watchSum(t *testing.T, target *testbed.MySQL, schema string) (stop func()) {
	conn, stopped := target.Connect(t), make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		for tick := time.Tick(5 * time.Millisecond); ; {
			result, err := conn.Execute("SELECT SUM(balance) FROM " + schema + ".accounts")
			if err != nil {
				t.Error(err)
				return
			}
			if sum, _ := result.GetString(0, 0); sum != fmt.Sprint(accounts*opening) {
				t.Errorf("the target showed part of a transfer: the sum is %s", sum)
				return
			}
			select {
			case <-tick:
			case <-stopped:
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		watching.Wait()
	})
}

func TestRandomWorkloadWithKillsInEveryPhase(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	runRandom(t, startBed(t, 1), 0, "transaction")
}

func runRandom(t *testing.T, b *bed, seed uint64, consistency string) {
	schema, random := fmt.Sprint("bank", seed), rand.New(rand.NewPCG(seed, 99))
	createBank(t, b.source, schema)
	writes := startLoad(t, b.source, seed, 8*time.Millisecond, transfers(schema), collisions(schema), collisions(schema))
	// DDL comes in bursts, as a table that is altered without pause could never be copied.
	alter := func() {
		for done := 0; done < 2; {
			if b.source.TryExec(alterations(schema)(random)...) == nil {
				done++
			}
		}
	}
	// At first the limit makes the copy last until it is killed.
	job := b.job(t, schema, "consistency: "+consistency+"\nlimit: {rows_per_second: 100}")
	// Each kill comes a random number of commits after the job has said what it is doing.
	killAfter := func(text string, commits int) {
		times := strings.Count(job.Log(), text)
		job.Start(t)
		alter()
		job.AwaitLog(t, text, times+1)
		if text == "tables to copy" {
			alter()
		}
		writes.WaitForMore(t, random.IntN(commits))
		require.True(t, job.Running(), "the job ended")
		job.Kill()
	}
	killAfter("tables to copy", 200)
	job = b.job(t, schema, "consistency: "+consistency+"\nlimit: {rows_per_second: 5000}")
	killAfter("catching up with", 5)
	killAfter("following the log", 30)
	stop := func() {}
	if consistency == "transaction" {
		stop = watchSum(t, b.target, schema)
		defer stop()
	}
	for range 2 {
		b.source.Exec(t, "RENAME TABLE "+schema+".one TO "+schema+".spare, "+schema+".other TO "+schema+".one, "+schema+".spare TO "+schema+".other")
		killAfter("applying", 4)
		killAfter("following the log", 100)
	}
	writes.Stop()
	b.finish(t, job, schema)
	stop()
	require.NotContains(t, job.Log(), "was missing")
}
