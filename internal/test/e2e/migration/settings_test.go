package migration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// strictSettings are those of a target that a replica's applier is not held to.
var strictSettings = []string{"sql_require_primary_key = ON", "sql_generate_invisible_primary_key = ON", "max_allowed_packet = 16384",
	"sql_safe_updates = ON", "autocommit = OFF", "completion_type = 'RELEASE'", "transaction_read_only = ON", "max_join_size = 1", "sql_select_limit = 1",
	"innodb_default_row_format = COMPACT", "default_storage_engine = CSV", "character_set_server = latin2", "old_alter_table = ON",
	"sql_mode = 'TRADITIONAL,ANSI_QUOTES,NO_BACKSLASH_ESCAPES'", "init_connect = 'SET NAMES cp1251, foreign_key_checks = 1'"}

// beforeTheJob is copied, and duringTheJob is streamed. A statement that starts with "5:" is for MySQL 5.7 alone, and one with "8:" for later versions.
var beforeTheJob = []string{
	"CREATE TABLE parent (id INT PRIMARY KEY, k INT, KEY (k))", "INSERT INTO parent VALUES (1, 1), (2, 1)",
	"CREATE TABLE child (id INT PRIMARY KEY, a INT, b INT, CONSTRAINT fk FOREIGN KEY (a) REFERENCES parent (id), FOREIGN KEY (b) REFERENCES parent (k))",
	"CREATE TABLE bare (v INT, body LONGBLOB, note LONGTEXT)", "INSERT INTO bare VALUES (1, REPEAT(0x00, 200000), REPEAT('é''', 50000)), (2, '', '')",
	"CREATE TABLE counted (n INT AUTO_INCREMENT, v INT, KEY (n))", "INSERT INTO counted (v) VALUES (1), (2)",
	"CREATE TABLE parted (y INT NOT NULL, v INT) PARTITION BY RANGE (y) (PARTITION old VALUES LESS THAN (5), PARTITION new VALUES LESS THAN MAXVALUE)",
	"INSERT INTO parted VALUES (1, 1), (9, 9), (9, 9)",
	"CREATE TABLE wide (w VARCHAR(700) CHARACTER SET utf8mb4 PRIMARY KEY)",
	"CREATE TABLE ledger (id INT PRIMARY KEY, my_row_id INT) ENGINE = MyISAM",
}

var duringTheJob = []string{
	// Values and statements beyond the packet limit.
	"INSERT INTO bare SELECT 3, body, note FROM bare WHERE v = 1", "UPDATE bare SET body = REPEAT(0x27, 3200000) WHERE v = 1", "DELETE FROM bare WHERE v = 3",
	"INSERT INTO wide SELECT CONCAT(REPEAT('😀', 600), a.id, b.id, c.id, d.id, e.id, f.id) FROM parent a, parent b, parent c, parent d, parent e, parent f",
	"DELETE FROM wide WHERE RIGHT(w, 1) = '1'",
	"ALTER TABLE wide ADD c INT /* " + strings.Repeat("long ", 20000) + "*/",

	// Primary keys that come and go.
	"CREATE TABLE loose (v INT, my_row_id INT)", "INSERT INTO loose VALUES (1, 1), (2, 2)", "ALTER TABLE loose ADD w INT, ALGORITHM = INPLACE, LOCK = NONE",
	"CREATE INDEX by_w ON loose (w) LOCK = NONE", "ALTER TABLE loose ADD PRIMARY KEY (v)", "UPDATE loose SET w = v",
	"ALTER TABLE loose DROP PRIMARY KEY, ALGORITHM = COPY", "INSERT INTO loose VALUES (1, 1, 1)", "DELETE FROM loose WHERE v = 1 LIMIT 1",
	"ALTER TABLE loose ADD PRIMARY KEY (w, v)", "DROP INDEX `PRIMARY` ON loose", "INSERT INTO loose VALUES (2, 2, 2)",
	"INSERT INTO counted (v) VALUES (3)", "ALTER TABLE counted ADD PRIMARY KEY (n)",
	"ALTER TABLE parted DROP PARTITION old", "DELETE FROM parted LIMIT 1",
	"CREATE TABLE twin LIKE bare", "ALTER TABLE parent ADD e INT, ENGINE = InnoDB", "ALTER TABLE wide ENGINE = InnoDB", "ALTER TABLE ledger ADD v INT, ENGINE = MyISAM",
	"8:SET sql_generate_invisible_primary_key = ON", "8:CREATE TABLE unseen (v INT)", "8:INSERT INTO unseen VALUES (4), (5)",
	"8:ALTER TABLE unseen DROP PRIMARY KEY, DROP my_row_id, ADD PRIMARY KEY (v)", "8:SET sql_generate_invisible_primary_key = OFF",

	// Words that later versions reserve.
	"5:CREATE TABLE groups (id INT PRIMARY KEY, rank INT, lead INT AS (rank + 1)) PARTITION BY HASH (id) (PARTITION window, PARTITION over)",
	"5:ALTER TABLE groups ADD system INT AFTER rank, ADD KEY cube (rank, system), ADD lag INT AS (groups.rank * 2) STORED",
	"5:ALTER TABLE groups CHANGE groups.system groups.row INT, RENAME INDEX cube TO empty", "5:INSERT INTO groups (id, rank) VALUES (1, 5), (2, 6)",
	"5:ALTER TABLE groups TRUNCATE PARTITION window", "5:CREATE INDEX of ON groups (row)", "5:DROP INDEX empty ON groups",
	"5:CREATE TABLE ranks (rank INT PRIMARY KEY) PARTITION BY KEY (rank)", "5:ALTER TABLE ranks PARTITION BY HASH (rank DIV 2) PARTITIONS 2",

	// What MySQL 5.7 parses and ignores, and its default collation.
	"5:ALTER TABLE child ADD c INT CHECK (c > 0), ADD CONSTRAINT never CHECK (id < 0), ADD (d INT REFERENCES parent (id) ON DELETE CASCADE, CHECK (d = 7))",
	"5:INSERT INTO child (id, c, d) VALUES (1, -1, 2)", "5:DELETE FROM parent WHERE id = 2",
	"ALTER TABLE child ADD s VARCHAR(9) CHARACTER SET utf8mb4",

	// Keys that a foreign key brought, and names that servers make up.
	"CREATE INDEX fk ON child (a, b)",
	"CREATE TABLE kid (id INT PRIMARY KEY, a INT, b INT, c INT, d INT, FOREIGN KEY (a) REFERENCES parent (id))",
	"ALTER TABLE kid ADD UNIQUE (a, b)", "ALTER TABLE kid ADD INDEX (a, c)", "ALTER TABLE kid DROP INDEX a", "INSERT INTO kid (id, a, b) VALUES (1, 1, 1), (2, 1, 1)",
	"SET foreign_key_checks = 0",
	"ALTER TABLE kid ADD FOREIGN KEY by_b (b) REFERENCES parent (id), ADD CONSTRAINT to_c FOREIGN KEY by_c (c) REFERENCES parent (k), ADD FOREIGN KEY by_d (d) REFERENCES parent (id)",
	"5:ALTER TABLE kid DROP FOREIGN KEY by_d", "ALTER TABLE kid ADD FOREIGN KEY (id) REFERENCES parent (id)",
	"SET foreign_key_checks = 1",
}

// runFor runs the statements that are for a source's version, in a schema.
func runFor(t *testing.T, source *testbed.MySQL, schema string, statements []string) {
	t.Helper()
	own, script := "8:", []string{"USE " + schema, "SET /*!80400 restrict_fk_on_non_standard_key = OFF, */ NAMES utf8mb4"}
	if source.Options.Version == testbed.MySQL57 {
		own = "5:"
	}
	for _, statement := range statements {
		if statement = strings.TrimPrefix(statement, own); statement[1] != ':' {
			script = append(script, statement)
		}
	}
	source.Exec(t, script...)
}

// describe lists a schema's keys, constraints and columns, and sums up each column. It leaves out surrogate keys.
func describe(t *testing.T, server *testbed.MySQL, schema string) (lines []string) {
	t.Helper()
	conn := server.Connect(t)
	testbed.Query(t, conn, "SET sql_select_limit = 99999, sql_big_selects = 1, autocommit = 1, sql_mode = ''")
	in := " WHERE table_schema = '" + schema + "'"
	for _, row := range testbed.Query(t, conn, "SELECT LOWER(CONCAT_WS(' ', table_name, index_name, non_unique, GROUP_CONCAT(column_name ORDER BY seq_in_index))) AS line "+
		"FROM information_schema.statistics"+in+" GROUP BY table_name, index_name, non_unique") {
		lines = append(lines, row["line"])
	}
	for _, row := range testbed.Query(t, conn, "SELECT LOWER(CONCAT_WS(' ', table_name, constraint_type, constraint_name)) AS line "+
		"FROM information_schema.table_constraints"+in+" AND constraint_type IN ('FOREIGN KEY', 'CHECK')") {
		lines = append(lines, row["line"])
	}
	for _, row := range testbed.Query(t, conn, "SELECT table_name AS t, column_name AS c, is_nullable AS n, REPLACE(collation_name, 'mb3', '') AS o FROM information_schema.columns"+in) {
		sum := testbed.Value(t, conn, fmt.Sprintf("SELECT CONCAT_WS(' ', COUNT(*), SUM(CRC32(`%s`))) FROM `%s`.`%s`", row["c"], schema, row["t"]))
		lines = append(lines, strings.ToLower(strings.Join([]string{row["t"], row["c"], row["n"], row["o"], sum}, " ")))
	}
	slices.Sort(lines)
	return slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, "binraft_row_id") })
}

func startPair(t *testing.T, source, target testbed.MySQLOptions) *bed {
	t.Helper()
	b := &bed{source: testbed.StartMySQL(t, source), target: testbed.StartMySQL(t, target), cluster: testbed.StartCluster(t, testbed.ClusterOptions{Size: 1})}
	b.cluster.Follow(t, b.source.Addr)
	return b
}

// jobAs is job with a given account on the target. It fails at the first table that it would have to copy again.
func (b *bed) jobAs(t *testing.T, url, name, tables string) *testbed.Job {
	t.Helper()
	return testbed.NewJob(t, "name: %s\nsource: {url: %q, binlog: %q}\ntables: [%s]\ntarget: {url: %q}\nresync_limit: 0\n", name, b.source.URL(), b.cluster.BinlogURL(), tables, url)
}

func TestStrictTargetOfALaterVersion(t *testing.T) {
	t.Parallel()
	testStrictTarget(t, testbed.MySQL57, testbed.MySQL84)
}

func testStrictTarget(t *testing.T, from, to string) {
	b := startPair(t, testbed.MySQLOptions{Version: from}, testbed.MySQLOptions{Version: to, Flags: []string{"--disabled-storage-engines=MyISAM"}})
	least := b.target.CreateAccount(t, testbed.Account{User: "migrate", Password: "migrate-Secret", Grants: []string{"job-target"}, Schemas: []string{"least", "generating", "nulls"}})
	b.target.Exec(t, "SET GLOBAL "+strings.Join(strictSettings, ", GLOBAL "))
	surrogates := func(schema string) string {
		return b.target.Value(t, "SELECT /*+ SET_VAR(sql_big_selects = 1) */ COUNT(*) FROM information_schema.columns WHERE column_name = 'binraft_row_id' AND table_schema = '"+schema+"'")
	}
	follow := func(t *testing.T, url, schema string) *testbed.Job {
		b.source.Exec(t, "CREATE DATABASE "+schema)
		runFor(t, b.source, schema, beforeTheJob)
		job := b.jobAs(t, url, schema, schema+".*")
		job.RunUntil(t, b.source.Executed(t))
		runFor(t, b.source, schema, duringTheJob)
		job.RunUntil(t, b.source.Executed(t))
		require.Equal(t, describe(t, b.source, schema), describe(t, b.target, schema))
		return job
	}

	t.Run("an administrator's account", func(t *testing.T) {
		testbed.Long(t)
		job := follow(t, b.target.URL(), "admin")
		require.Equal(t, "0", surrogates("admin"))

		runFor(t, b.source, "admin", []string{"5:CREATE VIEW best AS SELECT MAX(rank) AS rank FROM groups", "8:CREATE VIEW best AS SELECT 5 AS `rank`"})
		job.RunUntil(t, b.source.Executed(t))
		require.Equal(t, "5", b.target.Value(t, "SELECT /*+ SET_VAR(sql_big_selects = 1) */ `rank` FROM admin.best"))

		b.source.Exec(t, "CREATE TABLE admin.docs (id INT PRIMARY KEY, doc JSON)", "INSERT INTO admin.docs VALUES (1, JSON_ARRAY(REPEAT('x', 70000)))")
		job.Fails(t, "admin.docs", "raise the target's max_allowed_packet")
	})
	t.Run("the manual's grants", func(t *testing.T) {
		job := follow(t, least, "least")
		require.Equal(t, "4", surrogates("least"), "bare, loose, parted and twin")

		// Only the source knows these numbers, so the tables are copied again. One loses its surrogate key, and one gets another.
		job.Remove(t, "resync_limit: 0")
		job.RunUntil(t, b.source.Commit(t, "ALTER TABLE least.loose ADD id INT AUTO_INCREMENT PRIMARY KEY", "ALTER TABLE least.parted ADD n INT AUTO_INCREMENT, ADD KEY (n)"))
		require.Equal(t, describe(t, b.source, "least"), describe(t, b.target, "least"))
		require.Equal(t, "3", surrogates("least"))
		b.target.Exec(t, "SET GLOBAL max_allowed_packet = 1048576") // the least that a check takes
		testbed.MustRun(t, testbed.Command(t, "job", "check", job.Path))
		b.target.Exec(t, "SET transaction_read_only = OFF, autocommit = ON, sql_safe_updates = OFF, sql_big_selects = ON", "DELETE FROM least.bare WHERE v = 1")
		require.Contains(t, testbed.Run(t, testbed.Command(t, "job", "check", job.Path, "--repair")).Stdout, "least.bare")
		require.Equal(t, describe(t, b.source, "least"), describe(t, b.target, "least"))

		b.source.Exec(t, "CREATE DATABASE nulls", "CREATE TABLE nulls.t (y INT) PARTITION BY HASH (y) PARTITIONS 2", "INSERT INTO nulls.t VALUES (NULL), (1)")
		b.jobAs(t, least, "nulls", "nulls.*").Fails(t, "GRANT SESSION_VARIABLES_ADMIN ON *.*", "nulls.t")
	})
	t.Run("a target that only generates keys", func(t *testing.T) {
		b.target.Exec(t, "SET GLOBAL sql_require_primary_key = OFF")
		b.source.Exec(t, "CREATE DATABASE generating", "CREATE TABLE generating.t (v INT)", "INSERT INTO generating.t VALUES (1), (2)")
		// This table gets MySQL's own key.
		b.target.Exec(t, "SET transaction_read_only = OFF", "CREATE DATABASE generating", "CREATE TABLE generating.t (v INT) ENGINE = InnoDB")
		job := b.jobAs(t, least, "generating", "generating.*")
		job.RunUntil(t, b.source.Executed(t))
		runFor(t, b.source, "generating", []string{"ALTER TABLE t ADD PRIMARY KEY (v)", "ALTER TABLE t DROP PRIMARY KEY",
			"CREATE TABLE u (n INT AUTO_INCREMENT UNIQUE, my_row_id INT)", "INSERT INTO u VALUES ()"})
		job.RunUntil(t, b.source.Executed(t))
		require.Equal(t, describe(t, b.source, "generating"), describe(t, b.target, "generating"))
		require.Equal(t, "2", surrogates("generating"))
	})
}
