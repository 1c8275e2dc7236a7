package replay

import (
	"fmt"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"

	"binraft/applier/connector"
	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/progress"
	"binraft/applier/engine/snapshot"
	"binraft/applier/engine/throttle"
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
	selection, err := rules.New(ctx, job, 0)
	require.NoError(t, err)
	keeper := &checkpoint.Keeper{Publish: func(*checkpoint.State) {},
		State: &checkpoint.State{Phase: checkpoint.Streaming, Sources: []checkpoint.Source{{Catalog: catalog.New([]*model.Table{table})}}}}
	keeper.Store, err = connector.OpenStore(ctx, job.StoreURL(), job.Name)
	require.NoError(t, err)
	defer keeper.Store.Close()
	settings := job.WriterSettings(0, 0)
	settings.Claim, settings.Log = keeper, logrus.New()
	settings.Epoch, err = keeper.Store.Claim(ctx, 0)
	require.NoError(t, err)
	writer, err := connector.Table{}.OpenWriter(ctx, settings)
	require.NoError(t, err)
	defer writer.Close()
	router := &pipeline.Router{Job: job, Log: settings.Log, Checkpoint: keeper, Sources: []*pipeline.Source{{Rules: selection}},
		Shards: pipeline.Shards{{URL: settings.URL, Target: &job.Targets[0], Writer: writer, Applied: make([]gtid.Set, 1)}}}
	require.NoError(t, router.Shards.Fence(ctx, settings.Epoch))
	router.Reindex()
	require.NoError(t, (&snapshot.Copier{Router: router}).CreateTables(ctx))

	const origin = "7d1c0a52-0000-4000-8000-000000000001:"
	r := newReplayer(Config{Router: router, Progress: progress.New(),
		Throttle: throttle.New(job.Limit), Copies: &snapshot.Planner{}})
	r.unrecorded = true
	take := func(number, id string, more bool) {
		transaction := model.Transaction{More: more, Changes: []model.Change{{Table: table, After: model.Row{model.Of(id)}}}}
		transaction.GTID, err = gtid.ParseGTID(origin + number)
		require.NoError(t, err)
		require.NoError(t, r.take(ctx, &endpoint.Item{Transaction: transaction}))
	}
	take("1", "10", false)
	take("2", "20", true)
	at := &keeper.Sources[0]
	require.Equal(t, origin+"1", at.Position.String())
	require.Equal(t, []string{"10"}, server.Query(t, "TABLE s.t"))
	require.Equal(t, origin+"2", at.Attempted.String())

	take("2", "21", false)
	require.Equal(t, origin+"1-2", at.Position.String())
	require.Equal(t, []string{"10", "20", "21"}, server.Query(t, "TABLE s.t ORDER BY id"))
	require.True(t, at.Attempted.Empty())
}
