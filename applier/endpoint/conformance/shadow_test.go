package conformance

import (
	"errors"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// openLane returns a fixture that writes the table's shadow, and what the Fence of its lane gave.
func (f *fixture) openLane(number int, epoch int64) (lane *fixture, has gtid.Set, err error) {
	settings := f.job.WriterSettings(0, 0)
	settings.Log, settings.Lane, settings.Epoch = f.log, number, epoch
	lane = new(*f)
	lane.table, lane.done = f.table.Named(f.shadowName()), gtid.Set{}
	lane.writer, err = connector.Table{}.OpenWriter(f.Context(), settings)
	require.NoError(f, err)
	f.Cleanup(lane.writer.Close)
	sets, err := lane.writer.Fencer.Fence(f.Context(), epoch)
	if err != nil {
		return lane, has, err
	}
	return lane, sets[0], nil
}

func (f *fixture) lane(number int) (*fixture, gtid.Set) {
	lane, has, err := f.openLane(number, f.epoch)
	require.NoError(f, err)
	return lane, has
}

func (f *fixture) shadowName() model.Name {
	return model.Name{Schema: f.table.Name.Schema, Table: "_binraft_0123456789abcdef"}
}

// fill makes a shadow as a resync does.
func (f *fixture) fill(was *model.Table, lines ...string) (*fixture, []endpoint.Shadow) {
	lane, _ := f.lane(1)
	shadow := endpoint.Shadow{Name: f.shadowName(), Table: f.table, Was: was}
	require.NoError(f, lane.writer.Shadows.CreateShadow(f.Context(), shadow))
	require.False(f, lane.prepare().HasRows)
	lane.copy(lane.chunk(1, 0, lines...))
	lane.finish()
	return lane, []endpoint.Shadow{shadow}
}

func (f *fixture) swap(shadows []endpoint.Shadow) {
	f.Helper()
	require.NoError(f, f.writer.Shadows.SwapShadows(f.Context(), shadows))
	f.requireTables("items")
}

func (f *fixture) requireTables(want ...string) {
	f.Helper()
	require.ElementsMatch(f, want, f.database.tables())
}

func testSwap(f *fixture) {
	f.copy(f.chunk(1, 0, "1 old", "2 old"))
	f.finish()
	require.NoError(f, f.writer.Shadows.CheckReplace(f.Context(), f.table))
	f.fill(f.table, "7 abandoned")
	lane, shadows := f.fill(f.table, "2 new", "3 new")
	lane.apply(lane.transaction(lane.change("3 new", "3 newer")))
	f.requireRows("1 old", "2 old")

	release := f.database.read("items")
	began := time.Now()
	require.ErrorIs(f, f.writer.Shadows.SwapShadows(f.Context(), shadows), endpoint.ErrTableBusy)
	require.Less(f, time.Since(began), 10*time.Second)
	release()
	f.requireRows("1 old", "2 old")

	f.swap(shadows)
	f.apply(f.transaction(f.change("2 new", "4 streamed")))
	f.restart()
	f.swap(shadows)
	f.requireRows("3 newer", "4 streamed")
}

// Whatever has become of the table, its successor has the source's definition.
func testSwapMends(f *fixture) {
	made, name := f.table, f.job.Name+".items"
	for damage, was := range map[string]*model.Table{
		"ALTER TABLE " + name + " DROP COLUMN note": made,
		"ALTER TABLE " + name + " DROP COLUMN id":   nil,
		"DELETE FROM " + name:                       {Name: made.Name, Unknown: "it is lost", Columns: []model.Column{{Name: "id"}, {Name: "note"}}},
		"DROP TABLE " + name:                        made,
		f.database.dropSchema:                       nil,
	} {
		f.database.exec(damage)
		require.NoError(f, f.writer.Shadows.CheckReplace(f.Context(), made), damage)
		_, shadows := f.fill(was, "1 a")
		f.swap(shadows)
		again := f.chunk(1, 0, "1 b")
		again.Mode = endpoint.Upsert
		f.copy(again)
		f.requireRows("1 b")
	}

	f.follow("ALTER TABLE items DROP PRIMARY KEY, MODIFY note VARCHAR(200) NOT NULL, ADD UNIQUE by_note (note)")
	_, shadows := f.fill(made, "1 a", "1 b")
	f.swap(shadows)
	f.requireRows("1 a", "1 b")
	transaction := f.transaction()
	transaction.DDL = f.follow("ALTER TABLE " + f.table.Name.Quoted() + " DROP KEY by_note")
	require.NoError(f, f.writer.Alter(f.Context(), &transaction))
	f.copy(f.chunk(1, 0, "2 a"))
}

func testOwnColumns(f *fixture) {
	f.copy(f.chunk(1, 0, "1 a"))
	f.database.exec("ALTER TABLE " + f.job.Name + ".items ADD twice INT GENERATED ALWAYS AS (id * 2) STORED")
	require.NoError(f, f.writer.Shadows.CheckReplace(f.Context(), f.table))
	f.database.exec("ALTER TABLE " + f.job.Name + ".items ADD remark INT")
	require.ErrorContains(f, f.writer.Shadows.CheckReplace(f.Context(), f.table), "columns of its own (remark)")
}

func testDropAndSetAside(f *fixture) {
	ctx, shadows, aside := f.Context(), f.writer.Shadows, model.Name{Schema: f.job.Name, Table: "aside"}
	f.fill(f.table, "1 a")
	for name, want := range map[model.Name][]bool{f.shadowName(): {true, true}, f.table.Name: {true, false}, aside: {false, false}} {
		exists, hasRows, err := shadows.Inspect(ctx, name)
		require.NoError(f, err)
		require.Equal(f, want, []bool{exists, hasRows}, name)
	}
	constrain := "ALTER TABLE " + f.job.Name + ".items ADD CONSTRAINT positive CHECK (id > 0), ADD CONSTRAINT own FOREIGN KEY (id) REFERENCES " + f.job.Name + ".parents (id)"
	f.database.exec("CREATE TABLE " + f.job.Name + ".parents (id INT PRIMARY KEY)")
	f.database.exec(constrain)
	for range 2 {
		require.NoError(f, shadows.DropShadow(ctx, f.shadowName()))
		require.NoError(f, shadows.SetAside(ctx, f.table.Name, aside))
		f.requireTables("parents", "aside")
	}
	f.prepare()
	f.database.exec(constrain)
	require.NoError(f, shadows.SetAside(ctx, f.table.Name, aside))
	f.requireTables("parents", "aside", "items")
	require.NoError(f, shadows.DropShadow(ctx, model.Name{Schema: "nowhere", Table: f.shadowName().Table}))
}

func testLanes(f *fixture) {
	shutOut := func(lane *fixture) {
		err := lane.write("9 stale")
		require.True(f, errors.Is(err, endpoint.ErrTakenOver) || endpoint.IsRetryable(err), "%v", err)
	}
	f.finish()
	first, _ := f.fill(f.table, "1 a")
	second, _ := f.lane(2)
	first.last, second.last = 10, 20
	for i, each := range []*fixture{f, first, second} {
		require.NoError(f, each.write(numbered(2+i, 1)[0]))
	}
	requireHas := func(job, one, two gtid.Set) {
		f.Helper()
		require.Equal(f, job.String(), f.restart().String())
		for i, want := range []gtid.Set{one, two} {
			_, has := f.lane(i + 1)
			require.Equal(f, want.String(), has.String(), "lane %d", i+1)
		}
	}

	f.restart()
	shutOut(first)
	_, _, err := f.openLane(2, f.epoch-1)
	require.ErrorIs(f, err, endpoint.ErrTakenOver)
	requireHas(f.done, first.done, second.done)

	forgetting, _ := f.lane(1)
	require.NoError(f, forgetting.writer.Fencer.Forget(f.Context()))
	require.NoError(f, f.write("5 on"))
	_, _, err = f.openLane(1, f.epoch-1)
	require.ErrorIs(f, err, endpoint.ErrTakenOver, "a lane without records")
	requireHas(f.done, gtid.Set{}, second.done)

	last, _ := f.lane(2)
	require.NoError(f, f.writer.Fencer.Forget(f.Context()))
	shutOut(last)
	requireHas(gtid.Set{}, gtid.Set{}, gtid.Set{})
}
