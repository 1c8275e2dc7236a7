package postgres

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// testRandomChanges moves keys about, and then replays the whole history as upserts over its end.
func testRandomChanges(f *fixture) {
	table := f.prepare("CREATE TABLE t (id INT PRIMARY KEY, u INT UNIQUE, n INT)")
	random := rand.New(rand.NewPCG(1, 2))
	var rows []model.Row
	var history []model.Change
	for len(history) < 1500 {
		change, others := model.Change{Table: table}, slices.Clone(rows)
		if at := random.IntN(len(rows) + 4); at < len(rows) {
			change.Before, others = rows[at], slices.Delete(others, at, at+1)
		}
		if change.Before == nil || random.IntN(5) > 0 {
			change.After = row(random.IntN(30), random.IntN(30), len(history))
			if change.Before != nil {
				copy(change.After, change.Before[:random.IntN(3)])
			}
			if slices.ContainsFunc(others, func(r model.Row) bool { return r[0] == change.After[0] || r[1] == change.After[1] }) {
				continue
			}
			others = append(others, change.After)
		}
		rows, history = others, append(history, change)
	}
	var want []string
	for _, r := range rows {
		want = append(want, r[0].Text+"|"+r[1].Text+"|"+r[2].Text)
	}
	for _, upsert := range []bool{false, true} {
		merged := 0
		for rest := history; len(rest) > 0; {
			batch := slices.Clone(rest[:min(1<<random.IntN(7), len(rest))])
			for i := range batch {
				batch[i].Upsert = upsert
			}
			outcome := f.apply(batch...)
			require.Zero(f, outcome.Missing)
			merged, rest = merged+outcome.Merged, rest[len(batch):]
		}
		require.Positive(f, merged)
		f.holds("TABLE s.t", want...)
	}
	f.wasRejected()
}

func testParts(f *fixture) {
	table := f.prepare("CREATE TABLE t (n INT)")
	first := f.transaction(model.Change{Table: table, After: row(1)})
	last := first
	first.More, last.Changes = true, []model.Change{{Table: table, After: row(2)}}
	apply := func(parts ...model.Transaction) {
		for _, part := range parts {
			_, err := f.tryApply(part)
			require.NoError(f, err)
		}
	}
	apply(first)
	f.holds("TABLE s.t")
	require.True(f, f.reopen(2).Empty(), "a takeover undoes the open transaction")
	apply(first, last)
	require.Equal(f, f.done.String(), f.reopen(3).String())
	apply(first, last)
	f.holds("TABLE s.t", "1", "2")
}

func testMissingRows(f *fixture) {
	table := f.prepare("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
	outcome := f.apply(model.Change{Table: table, After: row(1, 1)}, model.Change{Table: table, Before: row(2, 0), After: row(2, 2)},
		model.Change{Table: table, Before: row(3, 0)}, model.Change{Table: table, Before: row(2, 2), After: row(4, 4)})
	require.Equal(f, 2, outcome.Missing)
	f.holds("TABLE s.t", "1|1", "4|4")

	f.writer.policy.StopOnMissingRow = true
	transaction := f.transaction(model.Change{Table: table, Before: row(1, 1)}, model.Change{Table: table, Before: row(7, 0), After: row(7, 1)})
	_, err := f.tryApply(transaction)
	require.ErrorContains(f, err, fmt.Sprintf("table s.t, row (id = 7), transaction %s: the target has no such row", transaction.GTID))
	require.False(f, endpoint.IsRetryable(err))
	require.False(f, f.reopen(2).Contains(transaction.GTID))
	f.holds("TABLE s.t", "1|1", "4|4")
}

func testRefusedChanges(f *fixture) {
	table := f.prepare("CREATE TABLE t (id INT PRIMARY KEY, day DATE)")
	f.pg.Exec(f, "ALTER TABLE s.t ADD CHECK (id <> 3)")
	var changes []model.Change
	for id, day := range []string{"2024-01-01", "0000-00-00", "2024-01-02", "2024-01-03", "2024-01-04"} {
		changes = append(changes, model.Change{Table: table, After: row(id, day)})
	}
	f.apply(append(changes, model.Change{Table: table, After: row(4, nil)})...)
	f.wasRejected("^1: column day", "^3: .*check constraint", "^4: duplicate key")
	// Mending the row on the source brings it over.
	f.apply(model.Change{Table: table, Before: row(1, "0000-00-00"), After: row(1, nil)})
	f.holds("TABLE s.t", "0|2024-01-01", "1|NULL", "2|2024-01-02", "4|2024-01-04")
}

func testImages(f *fixture) {
	var absent model.Value
	table := f.prepare("CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9) DEFAULT 'it''s', b INT, doc JSON)")
	f.apply(model.Change{Table: table, After: row(1, absent, absent, absent)}, model.Change{Table: table, After: row(2, "x", 2, "{}")},
		model.Change{Table: table, Before: row(1, absent, absent, absent), After: row(5, absent, 7, absent)},
		model.Change{Table: table, Before: row(2, absent, absent, absent)})
	f.holds("TABLE s.t", "5|it's|7|NULL")

	keyless := f.prepare("CREATE TABLE k (a VARCHAR(9), b INT)")
	f.copy(keyless, row("a", nil), row("a", nil), row("a", nil), row("A", nil))
	f.apply(model.Change{Table: keyless, Before: row("a", nil)}, model.Change{Table: keyless, Before: row("a", nil), After: row("", 1)})
	f.holds("TABLE s.k", "a|NULL", "A|NULL", "|1")

	patch := model.Value{Kind: model.Patch, Text: "JSON_REMOVE(", SQL: ", '$.a')"}
	_, err := f.tryApply(f.transaction(model.Change{Table: table, Before: row(5, absent, absent, absent), After: row(5, absent, absent, patch)}))
	require.ErrorContains(f, err, "column doc has a partial JSON update")
}

// testLinkedTables has foreign keys of the user's own, which net changes would break.
func testLinkedTables(f *fixture) {
	parent, child := f.prepare("CREATE TABLE parent (id INT PRIMARY KEY, u INT UNIQUE)"), f.prepare("CREATE TABLE child (id INT PRIMARY KEY, parent INT)")
	f.pg.Exec(f, "ALTER TABLE s.child ADD FOREIGN KEY (parent) REFERENCES s.parent ON DELETE CASCADE")
	f.reopen(2)
	found, err := f.writer.Prepare(f.Context(), child)
	require.NoError(f, err)
	require.Equal(f, []model.ForeignKey{{Name: "child_parent_fkey", Columns: []string{"parent"}, Parent: parent.Name, ParentColumns: []string{"id"}, OnDelete: "CASCADE"}}, found.Table.ForeignKeys)
	require.ErrorContains(f, f.writer.Copy(f.Context(), f.chunk(child, row(1, 1))), "add foreign keys after the copy")

	f.apply(model.Change{Table: parent, After: row(1, 1)}, model.Change{Table: child, After: row(1, 1)})
	f.apply(model.Change{Table: parent, Before: row(1, 1), After: row(1, 2)}, model.Change{Table: parent, After: row(2, 1)})
	f.holds("TABLE s.child", "1|1")
}
