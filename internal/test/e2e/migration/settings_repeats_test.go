//go:build chaos

package migration

import (
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

func TestRepeatStrictTarget(t *testing.T) {
	for _, pair := range [][2]string{{testbed.MySQL57, testbed.MySQL80}, {testbed.MySQL57, testbed.MySQL96}, {testbed.MySQL80, testbed.MySQL84}, {testbed.MySQL84, testbed.MySQL96}} {
		t.Run(pair[0]+" to "+pair[1], func(t *testing.T) { testStrictTarget(t, pair[0], pair[1]) })
	}
}

// foldingServer is a MySQL 8.4 with lower_case_table_names = 1, which its data folder must have had from the start.
func foldingServer(t *testing.T) testbed.MySQLOptions {
	const flag = "--lower-case-table-names=1"
	accounts := t.TempDir() + "/accounts.sql"
	require.NoError(t, os.WriteFile(accounts, []byte(testbed.AccountsSQL(t)), 0o600))
	return testbed.MySQLOptions{Flags: []string{flag}, Data: func(dir string) {
		testbed.MustRun(t, exec.Command(testbed.Tool(t, testbed.MySQL84, "mysqld"), "--no-defaults", "--user=root", "--datadir="+dir, "--initialize-insecure", "--init-file="+accounts, flag))
	}}
}

func TestRepeatLetterCase(t *testing.T) {
	b := startPair(t, testbed.MySQLOptions{}, foldingServer(t))
	script := []string{
		"CREATE TABLE Lines_ (id INT PRIMARY KEY, o INT, p INT CHECK (p > 0), FOREIGN KEY (o) REFERENCES Orders (id) ON DELETE CASCADE)",
		"ALTER TABLE Lines_ ADD FOREIGN KEY (p) REFERENCES Orders (id), ADD CHECK (o < 9)", "INSERT INTO Lines_ VALUES (1, 1, 2), (2, 2, 2)",
		"RENAME TABLE Lines_ TO Items, Orders TO ORDERS", "ALTER TABLE Items ADD q INT",
		"ALTER TABLE Items DROP FOREIGN KEY Items_ibfk_2, DROP CHECK Items_chk_1", "INSERT INTO Items VALUES (3, 2, -1, 0)", "DELETE FROM ORDERS WHERE id = 1",
	}
	begin := func(b *bed, schema, url string) *testbed.Job {
		b.source.Exec(t, "CREATE DATABASE "+schema, "CREATE TABLE "+schema+".Orders (id INT PRIMARY KEY)", "INSERT INTO "+schema+".Orders VALUES (1), (2)")
		job := b.jobAs(t, url, schema, "'*"+schema[1:]+".*'")
		job.RunUntil(t, b.source.Executed(t))
		if b.source.Value(t, "SELECT @@lower_case_table_names") == "1" {
			runFor(t, b.source, schema, slices.Concat(script[:3], []string{"RENAME TABLE LINES_ TO Items"}, script[4:]))
		} else {
			runFor(t, b.source, schema, append(script, "RENAME TABLE ORDERS TO orders", "ALTER TABLE orders RENAME TO Orders, ADD n INT"))
		}
		return job
	}

	job := begin(b, "Bazaar", b.target.URL())
	// A schema without tables is no clash, and must not take its twin with it.
	job.RunUntil(t, b.source.Commit(t, "CREATE DATABASE bazaar", "DROP DATABASE bazaar"))
	require.Equal(t, describe(t, b.source, "Bazaar"), describe(t, b.target, "Bazaar"))

	b.source.Exec(t, "CREATE TABLE Bazaar.items (id INT PRIMARY KEY)")
	job.Fails(t, "Bazaar.Items and Bazaar.items would be one table")
	b.source.Exec(t, "CREATE DATABASE pair", "CREATE TABLE pair.a (id INT PRIMARY KEY)", "CREATE TABLE pair.A (id INT PRIMARY KEY)")
	b.jobAs(t, b.target.URL(), "tables", "pair.*").Fails(t, "pair.A and pair.a would be one table")
	b.source.Exec(t, "CREATE DATABASE Twin", "CREATE DATABASE twin", "CREATE TABLE Twin.a (id INT PRIMARY KEY)", "CREATE TABLE twin.b (id INT PRIMARY KEY)")
	b.jobAs(t, b.target.URL(), "schemas", "Twin.*, twin.*").Fails(t, "Twin and twin would be one schema")

	// The other way round, the log spells names as the statements did, and the tables have them in lower case.
	back := &bed{source: b.target, target: b.source, cluster: testbed.StartCluster(t, testbed.ClusterOptions{Size: 1})}
	back.cluster.Follow(t, back.source.Addr)
	begin(back, "Market", back.target.URL()).RunUntil(t, back.source.Executed(t))
	require.Equal(t, describe(t, back.source, "market"), describe(t, back.target, "market"))
}
