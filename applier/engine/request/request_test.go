package request

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/applier/connector"
	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// jobAt returns a job with that checkpoint in a state file, and its runner's store. It connects to no server.
func jobAt(t *testing.T, more string, state *checkpoint.State) (*Job, endpoint.StoreParts) {
	dir := t.TempDir()
	file, err := jobfile.Parse([]byte("name: j\nsource: {url: 'mysql://u@db1', binlog: 'mysql://u@n1'}\ntables: [shop.*, crm.*]\nexclude: [shop.secrets]\n"+
		"target: {url: 'mysql://u@db2'}\nconsistency: row\ncheckpoint: file://"+filepath.Join(dir, "state")+"\n"+more), dir, nil)
	require.NoError(t, err)
	job := &Job{File: file, Open: func() (endpoint.StoreParts, error) { return connector.OpenStore(t.Context(), file.StoreURL(), "j") }}
	t.Cleanup(job.Close)
	runner, err := job.Open()
	require.NoError(t, err)
	t.Cleanup(runner.Close)
	if state != nil {
		_, err = runner.Claim(t.Context(), 0)
		require.NoError(t, err)
		save(t, runner, state)
	}
	return job, runner
}

func save(t *testing.T, store endpoint.Store, state *checkpoint.State) {
	documents, err := state.Documents(true)
	require.NoError(t, err)
	require.NoError(t, store.Save(t.Context(), documents))
}

func shop(phase string) *checkpoint.State {
	var tables []*model.Table
	for _, name := range strings.Fields("shop.orders shop.Items shop.notes crm.notes shop.log_1 shop.log_2 shop.secrets shop._orders_gho shop.a*b shop.axb") {
		schema, table, _ := strings.Cut(name, ".")
		tables = append(tables, &model.Table{Name: model.Name{Schema: schema, Table: table}})
	}
	return &checkpoint.State{ID: "id", Phase: phase, Sources: []checkpoint.Source{{Catalog: catalog.New(tables),
		Lineage: checkpoint.Lineage{Working: []model.Name{{Schema: "shop", Table: "_orders_gho"}}}}}}
}

func TestNames(t *testing.T) {
	job, _ := jobAt(t, "", nil)
	for names, want := range map[string]string{
		"shop.orders":                   "shop.orders",
		"orders Items shop.orders":      "shop.Items shop.orders",
		"shop.log_* log_?":              "shop.log_1 shop.log_2",
		"*.notes":                       "crm.notes shop.notes",
		"shop.*s*":                      "shop.Items shop.notes shop.orders",
		"shop._orders_gho":              "shop._orders_gho",
		"shop.a*b":                      "shop.a*b",
		"notes":                         "such as crm.notes and shop.notes: give the schema too",
		"shop.items":                    "did you mean shop.Items?",
		"shop.orders ordres":            "did you mean shop.orders?",
		"shop.secrets":                  "does not select shop.secrets: to have it copied, add it to `tables` or take it out of `exclude`",
		"shop.x*":                       "give names as the source has them",
		"shop.orders;DROP/**/TABLE/**/": "give names as the source has them",
	} {
		tables, err := resolve(t.Context(), job.File, shop(checkpoint.Streaming), strings.Fields(names))
		if err != nil {
			assert.True(t, strings.HasSuffix(err.Error(), want), "%s: %v", names, err)
			assert.Equal(t, http.StatusBadRequest, types.StatusOf(err))
			continue
		}
		var found []string
		for _, table := range tables {
			found = append(found, table.String())
		}
		assert.Equal(t, want, strings.Join(found, " "), names)
	}
}

func TestNamesOfASourceThatIgnoresCase(t *testing.T) {
	job, _ := jobAt(t, "", nil)
	state := shop(checkpoint.Streaming)
	state.Sources[0].Catalog = state.Sources[0].Catalog.On(catalog.Listing{LowerCase: 2})
	tables, err := resolve(t.Context(), job.File, state, []string{"SHOP.items", "ORDERS"})
	require.NoError(t, err)
	text, _ := json.Marshal(tables)
	assert.JSONEq(t, `[{"schema": "shop", "table": "Items"}, {"schema": "shop", "table": "orders"}]`, string(text))
}

func TestARefusedRequestIsNotStored(t *testing.T) {
	for want, c := range map[string]struct {
		more  string
		state *checkpoint.State
	}{
		"has no checkpoint": {"", nil},
		"has been cut over": {"", shop(checkpoint.CutOver)},
		"kept_rows":         {"accept: [kept_rows]", shop(checkpoint.Streaming)},
		"other sources":     {"", &checkpoint.State{}},
	} {
		job, runner := jobAt(t, c.more, c.state)
		_, err := job.Leave(t.Context(), []string{"shop.orders"})
		assert.ErrorContains(t, err, want)
		assert.Equal(t, http.StatusConflict, types.StatusOf(err))
		waiting, err := runner.Requests.ListRequests(t.Context())
		require.NoError(t, err)
		assert.Empty(t, waiting)
	}
}

func TestARequestIsFollowedThroughTheCheckpoint(t *testing.T) {
	ctx, state := t.Context(), shop(checkpoint.Streaming)
	job, runner := jobAt(t, "", state)
	left, err := job.Leave(ctx, []string{"orders"})
	require.NoError(t, err)
	waiting, err := runner.Requests.ListRequests(ctx)
	require.NoError(t, err)
	orders := model.Name{Schema: "shop", Table: "orders"}
	require.Equal(t, []endpoint.ResyncRequest{{ID: left.ID, Tables: []model.Name{orders}}}, waiting)

	state.Answers, state.Resyncs = []checkpoint.Answer{{ID: left.ID, Tables: []model.Name{orders}}}, []*checkpoint.Resync{{Table: orders}}
	save(t, runner, state)
	accepted, err := AwaitAnswer(ctx, left, job.Look, time.Minute)
	require.NoError(t, err)
	require.Equal(t, types.Resync{Job: "j", ID: left.ID, State: types.ResyncAccepted, Tables: []string{"shop.orders"}}, accepted)

	state.Resyncs[0].Table.Table = "another"
	save(t, runner, state)
	done, err := AwaitEnd(ctx, accepted, job.Look)
	require.NoError(t, err)
	require.Equal(t, types.ResyncDone, done.State)

	state.Answers[0] = checkpoint.Answer{ID: left.ID, Refusal: "it has a column of its own"}
	save(t, runner, state)
	_, err = AwaitAnswer(ctx, left, job.Look, time.Minute)
	require.ErrorContains(t, err, "refuses the resync: it has a column of its own")

	runner.Close()
	left, err = job.Leave(ctx, []string{"orders"})
	require.NoError(t, err)
	kept, err := AwaitAnswer(ctx, left, job.Look, time.Minute)
	require.NoError(t, err)
	require.Equal(t, types.ResyncQueued, kept.State)
	require.Contains(t, kept.Note, "not running")

	require.NoError(t, runner.Reset(ctx))
	_, err = AwaitEnd(ctx, kept, job.Look)
	require.ErrorContains(t, err, "has been reset")
}

func TestTheWaitForTheEndOutlastsOnlyARestart(t *testing.T) {
	done := Sight{Answers: []types.ResyncAnswer{{ID: "a", State: types.ResyncDone}}}
	for name, c := range map[string]struct {
		meanwhile Sight
		err       error
		lasts     time.Duration
		ends      bool
	}{
		"a long copy":      {Sight{Phase: checkpoint.Streaming, Resyncing: true}, nil, time.Hour, true},
		"a restart":        {Sight{Phase: checkpoint.Streaming, Stopped: "stopped"}, nil, restartPatience / 2, true},
		"a short outage":   {Sight{}, errors.New("down"), restartPatience / 2, true},
		"no runner":        {Sight{Phase: checkpoint.Streaming, Stopped: "stopped"}, nil, 2 * restartPatience, false},
		"a long outage":    {Sight{}, errors.New("down"), 2 * restartPatience, false},
		"a job that fails": {Sight{Stopped: "failed", Halted: true}, nil, time.Second, false},
		"a deletion":       {Sight{}, types.NotFound("no job"), time.Second, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			_, err := AwaitEnd(t.Context(), types.Resync{ID: "a", State: types.ResyncAccepted}, func(context.Context) (Sight, error) {
				if time.Since(began) < c.lasts {
					return c.meanwhile, c.err
				}
				return done, nil
			})
			assert.Equal(t, c.ends, err == nil, "%s: %v", name, err)
			assert.Equal(t, c.ends, time.Since(began) >= c.lasts, name)
		})
	}
}
