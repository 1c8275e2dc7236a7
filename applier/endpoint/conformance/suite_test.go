package conformance

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

func TestConformance(t *testing.T) {
	cases := []struct {
		name  string
		needs capability
		run   func(*fixture)
	}{
		{"concurrent_copy", 0, testConcurrentCopy},
		{"repeated_chunk", 0, testRepeatedChunk},
		{"emptied", 0, testEmpty},
		{"null_and_empty", 0, testNullAndEmpty},
		{"store_epochs", 0, testStore},
		{"store_requests", 0, testRequests},
		{"has_rows", tables, testHasRows},
		{"key_change", changes, testKeyChange},
		{"upserts", changes, testUpserts},
		{"transaction_in_parts", changes, testParts},
		{"ddl_twice", changes, testDDLTwice},
		{"fence", fences, testFence},
		{"applied_transactions", recordsApplied, testRecordsApplied},
		{"swap", shadows, testSwap},
		{"swap_mends", shadows, testSwapMends},
		{"own_columns", shadows, testOwnColumns},
		{"set_aside", shadows, testDropAndSetAside},
		{"lanes", shadows, testLanes},
		{"resume", reads, testResume},
		{"no_rows", reads, testNoRows},
	}
	for _, system := range systems() {
		t.Run(system.name, func(t *testing.T) {
			placeFor := system.start(t)
			for _, c := range cases {
				if system.can&c.needs == c.needs {
					t.Run(c.name, func(t *testing.T) { c.run(newFixture(t, system.can, c.name, placeFor(t, c.name))) })
				}
			}
		})
	}
}

func testConcurrentCopy(f *fixture) {
	const tasks, pages, rows = 4, 3, 50
	var workers errgroup.Group
	for task := range tasks {
		workers.Go(func() (err error) {
			for page := 0; page < pages && err == nil; page++ {
				err = f.writer.Copy(f.Context(), f.chunk(task+1, page, numbered((task*pages+page)*rows, rows)...))
			}
			return err
		})
	}
	require.NoError(f, workers.Wait())
	f.finish()
	f.requireRows(numbered(0, tasks*pages*rows)...)
	f.restart()
	f.finish()
	f.requireRows(numbered(0, tasks*pages*rows)...)
}

func testRepeatedChunk(f *fixture) {
	f.copy(f.chunk(1, 0, "1 a"))
	f.copy(f.chunk(1, 1, "2 old"))
	f.copy(f.chunk(1, 2, "3 old"))
	f.copy(f.chunk(2, 0, "9 z"))
	f.restart()
	f.prepare()
	again := f.chunk(1, 1, "2 new", "3 new", "4 new")
	again.Mode = endpoint.Upsert
	f.copy(again)
	f.finish()
	f.requireRows("1 a", "2 new", "3 new", "4 new", "9 z")
}

func testEmpty(f *fixture) {
	f.copy(f.chunk(1, 0, "1 old", "2 old"))
	f.restart()
	f.prepare()
	require.NoError(f, f.writer.Empty(f.Context(), f.table))
	f.copy(f.chunk(2, 0, "2 new"))
	f.finish()
	f.requireRows("2 new")
}

func testNullAndEmpty(f *fixture) {
	lines := []string{"1 " + null, "2 ", "3  ", `4 \N`, "5 '\"\\,;\t\r\n=é🛶", "6 =1+1"}
	f.copy(f.chunk(1, 0, lines...))
	f.finish()
	f.requireRows(lines...)
	if f.can&reads != 0 {
		require.Equal(f, lines, openSource(f.T, f.url, f.job.Name).all())
	}
	if f.can&changes != 0 {
		f.apply(f.transaction(f.change(lines[0], "1 "), f.change(lines[1], "2 "+null)))
		f.requireRows(append(lines[2:], "1 ", "2 "+null)...)
	}
}

func testHasRows(f *fixture) {
	require.False(f, f.prepare().HasRows)
	f.copy(f.chunk(1, 0, "1 a"))
	f.finish()
	f.restart()
	require.True(f, f.prepare().HasRows)
}

func testKeyChange(f *fixture) {
	f.copy(f.chunk(1, 0, "1 a", "2 b", "3 c"))
	f.finish()
	f.apply(
		f.transaction(f.change("1 a", "10 a"), f.change("2 b", "1 b"), f.change("10 a", "2 a")),
		f.transaction(f.change("3 c", ""), f.change("", "4 d")),
		f.transaction(f.change("4 d", "3 e")))
	f.requireRows("1 b", "2 a", "3 e")
}

// The copy has seen the outcome of these changes already.
func testUpserts(f *fixture) {
	f.copy(f.chunk(1, 0, "1 last", "5 moved"))
	transaction := f.transaction(f.change("", "1 first"), f.change("1 first", "1 last"), f.change("2 gone", ""), f.change("3 moved", "5 moved"))
	for i := range transaction.Changes {
		transaction.Changes[i].Upsert = true
	}
	f.apply(transaction)
	f.requireRows("1 last", "5 moved")
}

func testParts(f *fixture) {
	const rows = 600
	f.finish()
	var all []model.Change
	for _, line := range numbered(0, rows) {
		all = append(all, f.change("", line))
	}
	whole := f.transaction(append(all, f.change("0 note 0", ""))...)
	var parts []model.Transaction
	for changes := range slices.Chunk(whole.Changes, rows/2) {
		part := whole
		part.Changes, part.More = changes, len(changes) > 1
		parts = append(parts, part)
	}
	f.apply(parts[0])
	require.True(f, f.restart().Empty(), "half a transaction does not count")
	if f.can&recordsApplied != 0 {
		f.requireRows()
	}
	for _, part := range parts {
		f.apply(part)
	}
	f.requireRows(numbered(1, rows-1)...)
}

func testDDLTwice(f *fixture) {
	f.copy(f.chunk(1, 0, "1 a"))
	f.finish()
	transaction := f.transaction()
	transaction.DDL = f.follow("ALTER TABLE " + f.table.Name.Quoted() + " ADD COLUMN extra INT")
	require.NoError(f, f.writer.Alter(f.Context(), &transaction))
	f.restart()
	transaction.DDL.Again = true
	require.NoError(f, f.writer.Alter(f.Context(), &transaction))
	transaction.AddTo(&f.done)
	f.apply(f.transaction(model.Change{Table: f.table, After: append(rowOf("2 b"), model.Of("7"))}))
	f.requireRows("1 a", "2 b")
}

// write is a call that a runner which has been shut out must not get through.
func (f *fixture) write(line string) error {
	if f.can&changes != 0 {
		return f.tryApply(f.transaction(f.change("", line)))
	}
	return f.writer.Copy(f.Context(), f.chunk(9, 0, line))
}

func testFence(f *fixture) {
	f.copy(f.chunk(1, 0, "1 a"))
	successor, late := f.open(), f.open()
	defer successor.Close()
	defer late.Close()
	_, err := successor.Fencer.Fence(f.Context(), f.epoch+1)
	require.NoError(f, err)
	// The old runner may just lose its connection, and learn why when it fences again.
	err = f.write("2 stale")
	require.True(f, errors.Is(err, endpoint.ErrTakenOver) || endpoint.IsRetryable(err), "%v", err)
	_, err = late.Fencer.Fence(f.Context(), f.epoch)
	require.ErrorIs(f, err, endpoint.ErrTakenOver)

	f.epoch++
	f.restart()
	f.finish()
	resetter := f.open()
	defer resetter.Close()
	require.NoError(f, resetter.Fencer.Forget(f.Context()))
	err = f.write("3 forgotten")
	require.True(f, errors.Is(err, endpoint.ErrTakenOver) || endpoint.IsRetryable(err), "%v", err)
	f.requireRows("1 a")
}

func testRecordsApplied(f *fixture) {
	f.finish()
	f.apply(f.transaction(f.change("", "1 a")), f.transaction(f.change("", "2 b")))
	require.Equal(f, f.done.String(), f.restart().String())
	require.NoError(f, f.writer.Fencer.Forget(f.Context()))
	require.True(f, f.restart().Empty())
}

func testStore(f *fixture) {
	type documents = map[string][]byte
	ctx := f.Context()
	open := func() endpoint.Store {
		store, err := connector.OpenStore(ctx, f.job.StoreURL(), f.job.Name)
		require.NoError(f, err)
		f.Cleanup(store.Close)
		return store
	}
	claim := func(store endpoint.Store) int64 {
		epoch, err := store.Claim(ctx, 0)
		require.NoError(f, err)
		return epoch
	}
	load := func() documents {
		loaded, err := open().Load(ctx)
		require.NoError(f, err)
		return loaded
	}
	shutOut := func(store endpoint.Store, had int64) {
		err := store.Save(ctx, documents{"a": []byte(`"stale"`)})
		require.True(f, errors.Is(err, endpoint.ErrTakenOver) || endpoint.IsRetryable(err), "%v", err)
		_, err = open().Claim(ctx, had)
		require.ErrorIs(f, err, endpoint.ErrTakenOver)
	}
	require.Empty(f, load())
	first, second := open(), open()
	firstEpoch := claim(first)
	require.NoError(f, first.Save(ctx, documents{"a": []byte("1"), "b": []byte("2")}))
	require.NoError(f, first.Save(ctx, documents{"b": []byte("3")}))

	secondEpoch := claim(second)
	require.Greater(f, secondEpoch, firstEpoch)
	shutOut(first, firstEpoch)
	require.NoError(f, second.Save(ctx, nil))
	require.Equal(f, documents{"a": []byte("1"), "b": []byte("3")}, load())

	require.NoError(f, open().Reset(ctx))
	shutOut(second, secondEpoch)
	require.Empty(f, load())
	require.Greater(f, claim(open()), secondEpoch)
}

func testResume(f *fixture) {
	lines := numbered(0, 2*endpoint.PageRows+5)
	f.copy(f.chunk(1, 0, lines...))
	f.finish()
	first, second := openSource(f.T, f.url, f.job.Name), openSource(f.T, f.url, f.job.Name)
	var all []endpoint.Page
	for _, task := range first.tasks {
		pages := first.pages(task)
		for i, page := range pages[:len(pages)-1] {
			require.True(f, slices.Equal(linesOf(pages[i+1:]), linesOf(second.pages(page.Rest))), "the rows after %s", page.Rest)
		}
		all = append(all, pages...)
	}
	require.Greater(f, len(all), len(first.tasks), "some task has a cursor to resume from")
	slices.Sort(lines)
	require.True(f, slices.Equal(lines, linesOf(all)), "the tasks hold each row once")

	enough, calls := errors.New("enough"), 0
	require.ErrorIs(f, first.reader.Read(f.Context(), first.table, first.tasks[0], func(endpoint.Page) error {
		calls++
		return enough
	}), enough)
	require.Equal(f, 1, calls)
}

func testNoRows(f *fixture) {
	f.finish()
	s := openSource(f.T, f.url, f.job.Name)
	require.Equal(f, []int{0}, s.table.Identity())
	require.Empty(f, s.all())
}
