package migration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

const asStatements = "SET binlog_format = STATEMENT"

// testStatementsElsewhere has an account that sees nothing of the schema that the statements write.
func testStatementsElsewhere(t *testing.T, b *bed) {
	b.source.Exec(t, "CREATE DATABASE tools", "CREATE TABLE tools.beat (n INT)", "INSERT INTO tools.beat VALUES (0)",
		"CREATE TABLE tools.checksums (db TEXT, tbl TEXT, chunk INT, chunk_index TEXT, lower_boundary TEXT, upper_boundary TEXT, this_cnt INT, this_crc TEXT)")
	b.source.Exec(t, "CREATE DATABASE summed", "USE summed", "CREATE TABLE t (id INT PRIMARY KEY, v INT)", "CREATE TABLE beat SELECT * FROM tools.beat",
		"CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id))")
	job := b.job(t, "summed", "exclude: [summed.beat]\nresync_limit: 0")
	job.RunUntil(t, b.source.Executed(t))
	statements := []string{asStatements}
	for chunk := range 100 {
		statements = append(statements, "UPDATE tools.beat SET n = n + 1", "UPDATE summed.beat SET n = UNIX_TIMESTAMP()",
			fmt.Sprintf("REPLACE INTO tools.checksums (db, tbl, chunk, chunk_index, lower_boundary, upper_boundary, this_cnt, this_crc) "+
				"SELECT 'summed', 't', %d, NULL, NULL, NULL, COUNT(*), BIT_XOR(CRC32(v)) FROM summed.t /*checksum table*/", chunk))
	}
	b.source.Exec(t, statements...)
	b.source.Exec(t, "DROP TABLE summed.beat", "INSERT INTO summed.t VALUES (7, 7)")
	b.finish(t, job, "summed")
}

func testStatementsOnTheJob(t *testing.T, b *bed) {
	b.source.Exec(t, "CREATE DATABASE hiding", "CREATE TABLE hiding.fires (id INT)",
		"CREATE TRIGGER hiding.copies AFTER INSERT ON hiding.fires FOR EACH ROW INSERT INTO stated.t VALUES (NEW.id, 0)")
	job := b.following(t, "stated", "")
	job.Start(t)
	awaitRows := func(table, want string) {
		b.awaitValue(t, job, "SELECT GROUP_CONCAT(id, ':', v ORDER BY id) FROM stated."+table, want)
	}

	b.source.Exec(t, "CREATE TABLE stated.u (id INT PRIMARY KEY, v INT)")
	b.source.Exec(t, "SET binlog_format = MIXED", "BEGIN", "INSERT INTO stated.u VALUES (1, LENGTH(UUID()))", "DELETE FROM stated.t", "INSERT INTO stated.t VALUES (1, 424242)", "COMMIT")
	awaitRows("u", "1:36")
	awaitRows("t", "1:424242")
	b.source.Exec(t, asStatements, "CREATE TABLE stated.made (PRIMARY KEY (id)) SELECT id, v + 424242 AS v FROM stated.u")
	awaitRows("made", "1:424278")
	b.source.Exec(t, asStatements, "INSERT INTO hiding.fires VALUES (2)")
	awaitRows("t", "1:424242,2:0")
	assert.Contains(t, job.Log(), "GRANT TRIGGER ON `hiding`.*")
	assert.NotContains(t, job.Log(), "424242")
}
