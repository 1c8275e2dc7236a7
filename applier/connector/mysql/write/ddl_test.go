package write

import (
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

func TestDDLRunsOnce(t *testing.T) {
	const alter, intend, forget = "ALTER TABLE d.t ADD c INT", "REPLACE INTO binraft.intents", "DELETE FROM binraft.intents"
	w, fake := openOnFake(t)
	id, err := gtid.ParseGTID("11111111-1111-1111-1111-111111111111:5")
	require.NoError(t, err)
	ddl := &model.DDL{Kind: model.AlterTable, Tables: []model.TableChange{{Before: tableOf(), After: tableOf()}}}
	run := func(statement string) ([]string, error) {
		err := w.once(&model.Transaction{GTID: id, DDL: ddl}, nil, statement)
		return fake.take("ALTER", intend, forget), err
	}
	define := func(text string) { fake.answer("SHOW CREATE TABLE", reply{column: "Create Table", value: text}) }

	define("old AUTO_INCREMENT=3")
	first, err := run(alter)
	require.NoError(t, err)
	require.Len(t, first, 2)
	digest, found := strings.CutPrefix(first[0], intend+" VALUES ('j', '0.0', '"+id.String()+"', '")
	require.True(t, found, first[0])
	assert.Equal(t, alter, first[1])

	// From here on the target has the intent, as after a crash.
	fake.answer("SELECT definitions", reply{column: "definitions", value: strings.TrimSuffix(digest, "')")})
	define("new")
	sent, err := run(alter)
	require.NoError(t, err)
	assert.Empty(t, sent, "the definition has changed")

	define("old AUTO_INCREMENT=9")
	sent, err = run(alter)
	require.NoError(t, err)
	assert.Equal(t, first, sent, "only the counter has changed")

	fake.answer("ALTER", reply{code: mysql.ER_DUP_FIELDNAME})
	sent, err = run(alter)
	require.ErrorContains(t, err, "1060")
	require.ErrorAs(t, err, new(*endpoint.Unrepeatable))
	assert.Equal(t, append(first, forget+" WHERE job = 'j' AND shard = '0.0'"), sent)

	for _, code := range []uint16{mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_OPTION_PREVENTS_STATEMENT, mysql.ER_RECORD_FILE_FULL, mysql.ER_LOCK_WAIT_TIMEOUT} {
		fake.answer("ALTER", reply{code: code})
		_, err = run(alter)
		require.Error(t, err)
		require.NotErrorAs(t, err, new(*endpoint.Unrepeatable), "a new copy would meet error %d too", code)
	}

	fake.answer("UPDATE binraft.checkpoints", reply{rows: 0})
	sent, err = run(alter)
	require.ErrorIs(t, err, endpoint.ErrTakenOver)
	assert.NotContains(t, sent, alter)

	ddl.MovesRows = true
	sent, err = run("ALTER TABLE d.t EXCHANGE PARTITION p WITH TABLE d.u")
	require.ErrorContains(t, err, "it may have run just before the job stopped")
	require.ErrorAs(t, err, new(*endpoint.Unrepeatable))
	assert.Empty(t, sent)
}
