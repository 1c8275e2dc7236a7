package conformance

import (
	"context"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

func (f *fixture) openStore() endpoint.StoreParts {
	store, err := connector.OpenStore(f.Context(), f.job.StoreURL(), f.job.Name)
	require.NoError(f, err)
	f.Cleanup(store.Close)
	return store
}

func requestFor(id, table string) endpoint.ResyncRequest {
	return endpoint.ResyncRequest{ID: id, Tables: []model.Name{{Schema: "shop", Table: table}}}
}

func testRequests(f *fixture) {
	ctx, runner, operator := f.Context(), f.openStore(), f.openStore()
	list := func() []endpoint.ResyncRequest {
		waiting, err := runner.Requests.ListRequests(ctx)
		require.NoError(f, err)
		return waiting
	}
	require.Empty(f, list())
	_, err := runner.Claim(ctx, 0)
	require.NoError(f, err)

	// The second is too large to be inside a state file.
	odd, large := requestFor("z", `it's \ "ü" 😀`), requestFor("a", strings.Repeat("x", 100<<10))
	for _, request := range []endpoint.ResyncRequest{odd, large, odd} {
		require.NoError(f, operator.Requests.AddRequest(ctx, request))
	}
	require.True(f, len(list()) == 2 && list()[0].Tables[0] == odd.Tables[0] && list()[1].Tables[0] == large.Tables[0], "each once, from the oldest on")
	documents, err := operator.Load(ctx)
	require.NoError(f, err)
	require.Empty(f, documents, "requests are no checkpoint")
	require.ErrorIs(f, operator.Requests.AddRequest(ctx, requestFor("huge", strings.Repeat("x", 1<<20))), endpoint.ErrQueueFull)

	ended, cancel := context.WithCancel(ctx)
	cancel()
	_, _ = runner.Requests.ListRequests(ended)
	require.NoError(f, runner.Save(ctx, map[string][]byte{"progress": []byte("1")}), "a look that was cancelled has cost the runner its store")
	for _, id := range []string{"a", "a", "z"} {
		require.NoError(f, runner.Requests.RemoveRequest(ctx, id))
	}
	require.Empty(f, list())

	var all errgroup.Group
	for i := range 4 {
		own := f.openStore()
		all.Go(func() (err error) {
			for n := 0; n < endpoint.MostRequests/4 && err == nil; n++ {
				err = own.Requests.AddRequest(ctx, requestFor(fmt.Sprint(i, "-", n), "t"))
			}
			return err
		})
	}
	all.Go(func() error { return runner.Save(ctx, map[string][]byte{"resync1.progress": []byte("2")}) })
	require.NoError(f, all.Wait())
	require.Len(f, list(), endpoint.MostRequests, "operators have overwritten each other")
	require.ErrorIs(f, operator.Requests.AddRequest(ctx, odd), endpoint.ErrQueueFull)
	documents, err = operator.Load(ctx)
	require.NoError(f, err)
	require.Equal(f, map[string][]byte{"progress": []byte("1"), "resync1.progress": []byte("2")}, documents)

	require.NoError(f, operator.Reset(ctx))
	waiting, err := operator.Requests.ListRequests(ctx)
	require.NoError(f, err)
	require.Empty(f, waiting)
}
