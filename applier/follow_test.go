package applier

import (
	"fmt"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// PostgreSQL commits a batch only with the last part of its last transaction. A whole transaction that
// shared a batch with a first part would count as applied, and be lost in a crash before the last part.
func TestTheCheckpointNeverPassesAnUncommittedTransaction(t *testing.T) {
	server, ctx := testbed.StartPostgres(t), t.Context()
	// Nothing listens at the source: the test plays its log.
	job, err := jobfile.Parse(fmt.Appendf(nil, "name: parts\nsource: {url: 'mysql://nobody@%s', binlog: 'mysql://nobody@%[1]s'}\ntables: [s.t]\ntarget: {url: %q}",
		testbed.FreeAddr(t), server.URL()), t.TempDir(), nil)
	require.NoError(t, err)
	table := &model.Table{Name: model.Name{Schema: "s", Table: "t"}, Columns: []model.Column{{Name: "id", Type: "int"}}}
	r := newRunner(ctx, job, Options{Log: logrus.New()}, newProgress())
	defer r.close()
	require.NoError(t, r.claim(ctx))
	routing, err := rules.New(ctx, job, 0)
	require.NoError(t, err)
	r.inputs = []*input{{rules: routing}}
	r.state = &checkpoint.State{Phase: checkpoint.Streaming, Sources: []checkpoint.Source{{Catalog: catalog.New([]*model.Table{table})}}}
	require.NoError(t, r.openOutlets(anyTarget))
	require.NoError(t, r.fence(ctx))
	r.indexFeeders()
	require.NoError(t, r.admitTables(ctx))

	const origin = "7d1c0a52-0000-4000-8000-000000000001:"
	f := &follower{runner: r, next: r.positions(), seen: r.positions(), doubted: r.positions(), batch: newBatch(1), unrecorded: true}
	take := func(number, id string, more bool) {
		transaction := model.Transaction{More: more, Changes: []model.Change{{Table: table, After: model.Row{model.Of(id)}}}}
		transaction.GTID, err = gtid.ParseGTID(origin + number)
		require.NoError(t, err)
		require.NoError(t, f.take(ctx, &endpoint.Item{Transaction: transaction}))
	}
	take("1", "10", false)
	take("2", "20", true)
	at := &r.state.Sources[0]
	require.Equal(t, origin+"1", at.Position.String())
	require.Equal(t, []string{"10"}, server.Query(t, "TABLE s.t"))
	require.Equal(t, origin+"2", at.Attempted.String())

	take("2", "21", false)
	require.Equal(t, origin+"1-2", at.Position.String())
	require.Equal(t, []string{"10", "20", "21"}, server.Query(t, "TABLE s.t ORDER BY id"))
	require.True(t, at.Attempted.Empty())
}
