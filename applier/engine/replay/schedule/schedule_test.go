package schedule

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/model"
)

func folding(collation string, prefix int) *model.Table {
	return &model.Table{Name: model.Name{Schema: "s", Table: "t"},
		Columns: []model.Column{{Name: "id", Type: "int"}, {Name: "u", Type: "varchar", Charset: "utf8mb4", Collation: collation, Nullable: true}, {Name: "v", Type: "int"}},
		Keys: []model.Key{{Name: "PRIMARY", Primary: true, Unique: true, Parts: []model.KeyPart{{Column: "id"}}},
			{Name: "u", Unique: true, Parts: []model.KeyPart{{Column: "u", Prefix: prefix}}}}}
}

func rowOf(id int, u string, v int) model.Row {
	return model.Row{model.Of(fmt.Sprint(id)), model.Of(u), model.Of(fmt.Sprint(v))}
}

// rowSet is a table with the keys of folding("utf8mb4_general_ci", 0), by id.
type rowSet map[string]model.Row

func (s rowSet) holder(u string) (id string) {
	fold := strings.NewReplacer("é", "e", " ", "")
	for id, row := range s {
		if strings.EqualFold(fold.Replace(row[1].Text), fold.Replace(u)) {
			return id
		}
	}
	return ""
}

func (s rowSet) apply(change model.Change) error {
	if change.Before != nil {
		if s[change.Before[0].Text] == nil {
			return fmt.Errorf("row %s is missing", change.Before[0].Text)
		}
		delete(s, change.Before[0].Text)
	}
	if change.After != nil {
		if s[change.After[0].Text] != nil || s.holder(change.After[1].Text) != "" {
			return fmt.Errorf("row %v has a key that is taken", change.After)
		}
		s[change.After[0].Text] = change.After
	}
	return nil
}

func (s rowSet) applyNet(t *testing.T, net *Net) {
	for _, changes := range net.Tables() {
		for _, row := range changes.Removes {
			delete(s, row[0].Text)
		}
		for _, row := range changes.Deletes {
			require.NoError(t, s.apply(model.Change{Before: row}))
		}
		for _, row := range changes.Upserts {
			delete(s, s.holder(row[1].Text))
			s[row[0].Text] = row
		}
		for _, row := range changes.Updates {
			require.NoError(t, s.apply(model.Change{Before: row, After: row}))
		}
		for _, row := range changes.Inserts {
			require.NoError(t, s.apply(model.Change{After: row}))
		}
	}
}

// history changes rows at random, and returns the changes that their keys allowed.
func history(random *rand.Rand, table *model.Table, rows rowSet, count int) (changes []model.Change) {
	spellings := []string{"key", "KEY", "key ", "Key"}
	if random.IntN(4) == 0 {
		spellings = append(spellings, "kéy")
	}
	for len(changes) < count {
		id := random.IntN(200)
		change := model.Change{Table: table, Before: rows[fmt.Sprint(id)],
			After: rowOf(id, fmt.Sprint(random.IntN(200), spellings[random.IntN(len(spellings))]), random.IntN(3))}
		if change.Before != nil {
			switch random.IntN(4) {
			case 0:
				change.After = nil
			case 1:
				change.After[0], change.After[1] = model.Of(fmt.Sprint(random.IntN(200))), change.Before[1]
			case 2:
				change.After[1] = change.Before[1]
			}
		}
		if trial := maps.Clone(rows); trial.apply(change) == nil {
			_ = rows.apply(change)
			changes = append(changes, change)
		}
	}
	return changes
}

// seeds returns all in make quick, and a quarter in make test, where the race detector makes each many times slower.
func seeds(all uint64) uint64 {
	if testing.Short() {
		return all
	}
	return all / 4
}

func TestGroupsInAnyOrderGiveTheSourcesRows(t *testing.T) {
	table, parallel := folding("utf8mb4_general_ci", 0), 0
	for seed := range seeds(60) {
		random, source := rand.New(rand.NewPCG(seed, 0)), rowSet{}
		history(random, table, source, 80)
		target := maps.Clone(source)
		changes := history(random, table, source, 60)

		graph, keys := NewGraph(len(changes)), NewKeys(table, "")
		for i := range changes {
			graph.Add(i, keys, &changes[i])
		}
		groups := graph.Groups(4, 1)
		require.LessOrEqual(t, len(groups), 4)
		parallel += len(groups) - 1
		slices.Reverse(groups)
		for _, group := range groups {
			net := NewNet()
			for _, i := range group {
				require.True(t, net.Add(&changes[i]), "seed %d", seed)
			}
			target.applyNet(t, net)
		}
		require.Equal(t, source, target, "seed %d", seed)
	}
	require.Greater(t, parallel, int(seeds(60)), "independent changes must get groups of their own")
}

func TestUpsertsConvergeOverRowsOfAnyAge(t *testing.T) {
	table := folding("utf8mb4_general_ci", 0)
	for seed := range seeds(40) {
		random, source, target := rand.New(rand.NewPCG(seed, 1)), rowSet{}, rowSet{}
		history(random, table, source, 80)
		var log []model.Change
		for start := 0; start < 200; start += 50 {
			log = append(log, history(random, table, source, 30)...)
			for id := start; id < start+50; id++ {
				if row := source[fmt.Sprint(id)]; row != nil {
					delete(target, target.holder(row[1].Text))
					target[row[0].Text] = row
				}
			}
		}
		for batch := range slices.Chunk(log, 1+random.IntN(40)) {
			net := NewNet()
			for _, change := range batch {
				change.Upsert = true
				require.True(t, net.Add(&change))
			}
			target.applyNet(t, net)
		}
		require.Equal(t, source, target, "seed %d", seed)
	}
}

func TestNetLeavesASecondInsertToTheTarget(t *testing.T) {
	table, net := folding("utf8mb4_bin", 0), NewNet()
	require.True(t, net.Add(&model.Change{Table: table, After: rowOf(1, "a", 0)}))
	require.False(t, net.Add(&model.Change{Table: table, After: rowOf(1, "b", 0)}))
	require.Equal(t, []model.Row{rowOf(1, "a", 0)}, net.Tables()[0].Inserts)
}

func TestWhichInsertsDependOnEachOther(t *testing.T) {
	for _, c := range []struct {
		collation string
		prefix    int
		a, b      string
		tied      bool
	}{
		{"utf8mb4_0900_ai_ci", 0, "kiwi", "KIWI", true},
		{"utf8mb4_0900_ai_ci", 0, "kiwi", "lime", false},
		{"utf8mb4_0900_ai_ci", 0, "strasse", "straße", true},
		{"utf8mb4_0900_ai_ci", 0, "ab", "a\x01b", true},
		{"utf8mb4_0900_ai_ci", 0, "北京", "上海", false},
		{"utf8mb4_0900_ai_ci", 3, "kiwi", "kiwano", true},
		{"utf8mb4_roman_ci", 0, "ius", "jvs", true},
		{"utf8mb4_bin", 0, "é", "é  ", true},
		{"utf8mb4_bin", 0, "é", "É", false},
	} {
		table, graph := folding(c.collation, c.prefix), NewGraph(2)
		for i, u := range []string{c.a, c.b} {
			graph.Add(i, NewKeys(table, ""), &model.Change{Table: table, After: rowOf(i, u, 0)})
		}
		require.Equal(t, c.tied, len(graph.Groups(2, 1)) == 1, "%+v", c)
	}
}

func TestMirrors(t *testing.T) {
	plain := folding("utf8mb4_general_ci", 0)
	stricter := folding("utf8mb4_general_ci", 0)
	stricter.Keys = append(stricter.Keys, model.Key{Name: "v", Unique: true, Parts: []model.KeyPart{{Column: "v"}}})
	require.True(t, Mirrors(stricter, plain))
	require.False(t, Mirrors(plain, stricter))
	require.True(t, Mirrors(plain, folding("utf8mb4_bin", 0)))
	require.False(t, Mirrors(folding("utf8mb4_bin", 0), plain))
	require.False(t, Mirrors(plain, folding("utf8mb4_general_ci", 3)))
}
