package migration

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// slowly lets a test stop a copy within a table's third page, which begins after 1,088 rows. That much is saved by then.
const slowly = "limit: {rows_per_second: 4000}"

// killAfterSavedPages runs a job until the target has more than two pages of a table, and lifts the limit for the next run.
func (b *bed) killAfterSavedPages(t *testing.T, job *testbed.Job, table string) {
	t.Helper()
	job.Start(t)
	b.awaitValue(t, job, "SELECT COUNT(*) > 1200 FROM "+table, "1")
	job.Kill()
	job.Remove(t, slowly)
}

func requireResumed(t *testing.T, job *testbed.Job, table string) {
	t.Helper()
	require.Contains(t, job.Log(), "the copy of "+table+" resumes after")
	require.NotContains(t, job.Log(), "starts over")
}

// createFamily makes three levels of cascades, of which the last has a table that is large, and whose key follows its parent's.
func (b *bed) createFamily(t *testing.T, schema string) {
	t.Helper()
	b.source.Exec(t, "CREATE DATABASE "+schema, "USE "+schema,
		"CREATE TABLE shops (id INT PRIMARY KEY, name VARCHAR(20))",
		"CREATE TABLE orders (code VARCHAR(20) PRIMARY KEY, shop INT, turn INT UNIQUE, FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE CASCADE ON UPDATE CASCADE)",
		"CREATE TABLE reviews (id INT PRIMARY KEY, code VARCHAR(20), FOREIGN KEY (code) REFERENCES orders (code) ON DELETE SET NULL ON UPDATE CASCADE)",
		"CREATE TABLE items (code VARCHAR(20), n INT, doc JSON, PRIMARY KEY (code, n), FOREIGN KEY (code) REFERENCES orders (code) ON DELETE CASCADE ON UPDATE CASCADE)",
		"INSERT INTO shops SELECT n, 'old' FROM "+numbers(20),
		"INSERT INTO orders SELECT CONCAT('o', LPAD(n, 3, '0')), n % 20, n FROM "+numbers(100),
		"INSERT INTO reviews SELECT n, CONCAT('O', LPAD(n, 3, '0')) FROM "+numbers(100),
		"INSERT INTO items SELECT CONCAT('o', LPAD(n DIV 120, 3, '0')), n % 120, JSON_OBJECT('price', 1.50) FROM "+numbers(12_000))
}

// changeFamily changes rows that the copy has saved, has written since, and has not come to.
func (b *bed) changeFamily(t *testing.T, schema string) {
	t.Helper()
	b.source.Exec(t, "USE "+schema,
		"DELETE FROM shops WHERE id IN (1, 10)", "UPDATE shops SET id = 77 WHERE id = 2",
		"UPDATE orders SET code = 'zé' WHERE code = 'o003'", "UPDATE orders SET code = 'a' WHERE code = 'o099'", "UPDATE orders SET code = 'O004' WHERE code = 'o004'",
		"UPDATE orders SET shop = 19 WHERE code = 'o005'", "DELETE FROM shops WHERE id = 19",
		"UPDATE orders SET turn = -1 WHERE turn = 6", "UPDATE orders SET turn = 6 WHERE turn = 7", "UPDATE orders SET turn = 7 WHERE turn = -1",
		"UPDATE items SET doc = JSON_SET(doc, '$.price', 2.25) WHERE n = 5", "DELETE FROM items WHERE n = 6", "UPDATE items SET n = -n WHERE n = 7")
}

func testResumedCascades(t *testing.T, b *bed) {
	b.createFamily(t, "family")
	job := b.job(t, "family", "workers: 2\n"+slowly)
	b.killAfterSavedPages(t, job, "family.items")
	b.changeFamily(t, "family")
	// A row that is copied again loses its mark.
	b.target.Exec(t, "UPDATE family.shops SET name = 'marked' WHERE id = 0", "UPDATE family.items SET doc = NULL WHERE code = 'o000' AND n = 0")
	job.RunUntil(t, b.source.Executed(t))
	requireResumed(t, job, "family.items")
	require.Equal(t, "marked", b.target.Value(t, "SELECT name FROM family.shops WHERE id = 0"))
	require.Equal(t, "1", b.target.Value(t, "SELECT COUNT(*) FROM family.items WHERE doc IS NULL"))
	b.source.Exec(t, "UPDATE family.shops SET name = 'new' WHERE id = 0", "UPDATE family.items SET doc = '1' WHERE code = 'o000' AND n = 0")
	b.finish(t, job, "family")
}
