//go:build chaos

package binlog

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"binraft/internal/test/testbed"
)

func TestRepeatTracesInOtherVersions(t *testing.T) {
	for _, version := range []string{testbed.MySQL57, testbed.MySQL80, testbed.MySQL96} {
		t.Run(version, func(t *testing.T) {
			db := testbed.StartMySQL(t, testbed.MySQLOptions{Version: version, Flags: []string{"--secure-file-priv="}})
			t.Run("traced", func(t *testing.T) { testTraced(t, db) })
			t.Run("unseen", func(t *testing.T) { testUnseen(t, db) })
			t.Run("later_ddl", func(t *testing.T) { testLaterDDL(t, db) })
			t.Run("temporary", func(t *testing.T) { testTemporary(t, db) })
		})
	}
}

func TestRepeatTracesInAnyCaseAndAfterARestart(t *testing.T) {
	db := testbed.StartMySQL(t, testbed.MySQLOptions{Version: testbed.MySQL57, Flags: []string{"--lower-case-table-names=1"}})
	t.Run("folded", func(t *testing.T) {
		f := newTracing(t, db, createTable, "CREATE TABLE u (id INT)", "CREATE TABLE w (id INT)", "CREATE TABLE m (id INT) ENGINE = MEMORY", "CREATE TABLE @@.Fires (id INT)",
			"CREATE TRIGGER @@.Copies AFTER INSERT ON @@.FIRES FOR EACH ROW INSERT INTO FOLDED.U VALUES (1)")
		tables, causes := f.unlogged("INSERT INTO O_FOLDED.fIRES VALUES (1)", "UPDATE Folded.T A, W SET a.v = 1")
		assert.Equal(t, "t u", tables, causes)
		tables, causes = f.unlogged("DROP TRIGGER @@.Copies", "INSERT INTO @@.fires SELECT id FROM T")
		assert.Empty(t, tables, causes)

		db.Stop(t)
		db.Start(t)
		tables, causes = f.unlogged("SELECT * FROM m")
		assert.Equal(t, "m", tables)
		assert.Contains(t, causes, "MEMORY")
	})
}
