package kafka

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// shop is a source with its cluster. Its table items has a key, and visits has none.
type shop struct {
	source  *testbed.MySQL
	cluster *testbed.Cluster
	// account has the manual's grants.
	account string
}

func startShop(t *testing.T, items int) *shop {
	t.Helper()
	s := &shop{
		source:  testbed.StartMySQL(t, testbed.MySQLOptions{Flags: []string{"--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0"}}),
		cluster: testbed.StartCluster(t, testbed.ClusterOptions{Size: 1}),
	}
	s.cluster.Follow(t, s.source.Addr)
	s.account = s.source.CreateAccount(t, testbed.Account{User: "migrate", Password: "migrate-Secret-1", Grants: []string{"job-source"}, Schemas: []string{"shop"}})
	s.source.Exec(t, "CREATE DATABASE shop", "CREATE TABLE shop.visits (id INT, name VARCHAR(40), price DECIMAL(24,4))",
		"CREATE TABLE shop.items (id INT PRIMARY KEY, name VARCHAR(40), price DECIMAL(24,4))")
	s.fill(t, "items", 0, items)
	s.fill(t, "visits", 0, 20)
	return s
}

// fill inserts rows in one transaction. Their prices have more digits than a double.
func (s *shop) fill(t *testing.T, table string, from, count int) {
	t.Helper()
	s.source.Exec(t, fmt.Sprintf("INSERT /*+ SET_VAR(cte_max_recursion_depth = 1M) */ INTO shop.%s (id, name, price) WITH RECURSIVE n (i) AS "+
		"(SELECT %d UNION ALL SELECT i + 1 FROM n WHERE i + 1 < %d) SELECT i, IF(i %% 7, CONCAT('é', i), NULL), 12345678901234567890.0001 - i FROM n", table, from, from+count))
}

// load changes rows of both tables, and keys.
func (s *shop) load(t *testing.T) *testbed.Load {
	t.Helper()
	return testbed.StartLoad(t, s.source, testbed.LoadOptions{Database: "shop", Pause: 10 * time.Millisecond, MayConflict: true}, func(r *rand.Rand) []string {
		id := func() int { return r.IntN(300) }
		return []string{"BEGIN",
			fmt.Sprintf("INSERT IGNORE INTO items (id, name, price) VALUES (%d, 'new', -0.5)", id()),
			fmt.Sprintf("UPDATE items SET price = price + 1, name = IF(name IS NULL, 'named', NULL) WHERE id = %d", id()),
			fmt.Sprintf("UPDATE IGNORE items SET id = %d WHERE id = %d", id(), id()),
			fmt.Sprintf("DELETE FROM items WHERE id = %d", id()),
			fmt.Sprintf("INSERT INTO visits VALUES (%d, 'same', 1)", id()%5),
			fmt.Sprintf("UPDATE visits SET price = 2 WHERE id = %d AND price = 1 LIMIT 1", id()%10),
			fmt.Sprintf("DELETE FROM visits WHERE id = %d LIMIT 1", id()%10),
			"COMMIT"}
	})
}

// job publishes the shop. Keys are the target's further ones.
func (s *shop) job(t *testing.T, name, url, keys string) *testbed.Job {
	t.Helper()
	return testbed.NewJob(t, "name: %s\nsource: {url: '%s', binlog: '%s'}\ntables: [shop.*]\ntarget: {url: '%s', %s}\n", name, s.account, s.cluster.BinlogURL(), url, keys)
}

// rows returns a table's, each as "ID, NAME, PRICE", in order.
func (s *shop) rows(t *testing.T, table string) (rows []string) {
	t.Helper()
	conn := s.source.Connect(t)
	defer conn.Close()
	testbed.Query(t, conn, "SET NAMES utf8mb4")
	for _, row := range testbed.Query(t, conn, "SELECT CONCAT_WS(', ', id, IFNULL(name, 'null'), price) AS line FROM shop."+table) {
		rows = append(rows, row["line"])
	}
	slices.Sort(rows)
	return rows
}

// awaitMore waits until a job has sent more to a topic, committed or not.
func awaitMore(t *testing.T, job *testbed.Job, broker *testbed.Kafka, topic string, count int64) {
	t.Helper()
	total := func() (sum int64) {
		for _, end := range broker.Ends(t, topic) {
			sum += end
		}
		return sum
	}
	want := total() + count
	job.Await(t, "more records", func() error {
		if got := total(); got < want {
			return fmt.Errorf("%d to go", want-got)
		}
		return nil
	})
}

func requireSameRows(t *testing.T, want, got []string) {
	t.Helper()
	require.NoError(t, compareRows(want, got))
}

func compareRows(want, got []string) error {
	surplus := map[string]int{}
	for _, row := range got {
		surplus[row]++
	}
	for _, row := range want {
		surplus[row]--
	}
	for row, n := range surplus {
		if n != 0 {
			return fmt.Errorf("%d rows for the source's %d, and %+d of %q", len(got), len(want), n, row)
		}
	}
	return nil
}
