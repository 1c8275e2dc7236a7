package postgres

import (
	"strings"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/test/testbed"
)

func testFence(f *fixture) {
	table := f.prepare("CREATE TABLE t (id INT PRIMARY KEY)")
	f.apply(model.Change{Table: table, After: row(1)})
	f.copy(table, row(2))
	old := f.writer
	require.Equal(f, f.done.String(), f.reopen(5).String())
	require.Error(f, old.Copy(f.Context(), f.chunk(table, row(3))), "its session has been ended")
	require.ErrorIs(f, old.Copy(f.Context(), f.chunk(table, row(3))), endpoint.ErrTakenOver)
	require.Error(f, old.Empty(f.Context(), table))
	_, err := f.open().Fence(f.Context(), 4)
	require.ErrorIs(f, err, endpoint.ErrTakenOver)

	require.NoError(f, f.open().Forget(f.Context()))
	_, err = f.tryApply(f.transaction(model.Change{Table: table, After: row(4)}))
	require.Error(f, err)
	require.True(f, f.reopen(6).Empty())
	f.holds("TABLE s.t", "1", "2")
}

func testStore(f *fixture) {
	f.pg.Exec(f, "DROP SCHEMA binraft CASCADE")
	ctx := f.Context()
	open := func() *Store {
		store, err := OpenStore(ctx, f.url, jobName)
		require.NoError(f, err)
		f.Cleanup(store.Close)
		return store
	}
	first, second, watcher := open(), open(), open()
	expect := func(running bool, documents map[string][]byte) {
		f.Helper()
		is, err := watcher.Running(ctx)
		require.NoError(f, err)
		require.Equal(f, running, is)
		loaded, err := watcher.Load(ctx)
		require.NoError(f, err)
		require.Equal(f, documents, loaded)
	}
	expect(false, map[string][]byte{})
	require.NoError(f, watcher.Reset(ctx))
	f.holds("SELECT FROM pg_namespace WHERE nspname = 'binraft'")

	had, err := first.Claim(ctx, 0)
	require.NoError(f, err)
	require.NoError(f, first.Save(ctx, map[string][]byte{"a": []byte("old"), "b": []byte("\x00\xff")}))
	require.NoError(f, first.Save(ctx, map[string][]byte{"a": []byte("new")}))
	saved := map[string][]byte{"a": []byte("new"), "b": []byte("\x00\xff")}
	expect(true, saved)
	for range 2 { // the second time as if the reply had been lost
		_, err = first.Claim(ctx, had)
		require.NoError(f, err)
	}

	later, err := second.Claim(ctx, 0)
	require.NoError(f, err)
	require.ErrorIs(f, first.Save(ctx, map[string][]byte{"a": []byte("late")}), endpoint.ErrTakenOver)
	require.ErrorIs(f, first.Save(ctx, nil), endpoint.ErrTakenOver)
	_, err = first.Claim(ctx, had)
	require.ErrorIs(f, err, endpoint.ErrTakenOver)
	expect(true, saved)

	require.NoError(f, watcher.Reset(ctx))
	require.ErrorIs(f, second.Save(ctx, nil), endpoint.ErrTakenOver)
	expect(false, map[string][]byte{})
	latest, err := first.Claim(ctx, 0)
	require.NoError(f, err)
	require.Greater(f, latest, later)
}

func testErrors(f *fixture) {
	for wrong, part := range map[string]string{
		strings.Replace(f.pg.URL(), testbed.PostgresPassword, testbed.PostgresPassword+"x", 1): "password authentication failed",
		strings.Replace(f.pg.URL(), "db_errors", "absent", 1):                                  `"absent" does not exist`,
		f.pg.URL() + "&connect_timeout=soon":                                                   "check its parameters",
	} {
		url, err := Connectors()[0].ParseURL(wrong, endpoint.Origin{})
		require.NoError(f, err)
		_, err = Connect(f.Context(), url)
		require.ErrorContains(f, err, part)
		require.NotContains(f, err.Error(), testbed.PostgresPassword)
		require.False(f, endpoint.IsRetryable(err))
	}

	table := f.prepare("CREATE TABLE t (id INT PRIMARY KEY)")
	f.pg.Drop()
	f.pg.Cut()
	_, err := f.tryApply(f.transaction(model.Change{Table: table, After: row(1)}))
	require.True(f, endpoint.IsRetryable(err), err)
}
