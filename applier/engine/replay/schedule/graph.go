package schedule

import (
	"hash/maphash"

	"binraft/applier/model"
)

// Graph finds the units of a batch, be they transactions or single changes, that depend on each other.
// It knows keys by their hashes: a collision adds a needless dependency, and never hides one.
type Graph struct {
	seed    maphash.Seed
	parents []int // a forest, each of whose trees has its earliest unit at the root
	weights []int
	holders map[uint64]int
	indexes map[string]*indexUse
	folded  []byte
}

// indexUse lists the units that touch an index. One with a value that cannot be compared makes them all depend on each other.
type indexUse struct {
	units        []int
	incomparable bool
}

// NewGraph returns a graph of the units 0 to units-1.
func NewGraph(units int) *Graph {
	g := &Graph{seed: maphash.MakeSeed(), parents: make([]int, units), weights: make([]int, units),
		holders: make(map[uint64]int, units), indexes: map[string]*indexUse{}}
	for i := range g.parents {
		g.parents[i] = i
	}
	return g
}

// Add takes a change of a unit.
func (g *Graph) Add(unit int, keys *Keys, change *model.Change) {
	g.weights[unit]++
	if keys.family != "" {
		g.hold(unit, maphash.String(g.seed, keys.family))
		return
	}
	rows := g.use(unit, keys.table)
	for _, row := range [...]model.Row{change.Before, change.After} {
		if row == nil {
			continue
		}
		g.folded = append(g.folded[:0], keys.table...)
		for _, i := range keys.identity {
			rows.incomparable = rows.incomparable || !row[i].Known()
			g.folded = append(append(g.folded, 0), row[i].Text...)
		}
		g.hold(unit, maphash.Bytes(g.seed, g.folded))
	}
	for i := range keys.unique {
		key := &keys.unique[i]
		// An update that keeps its value is ordered by its row.
		if change.Before == nil || change.After == nil || !same(change.Before, change.After, key.columns) {
			g.addKey(unit, key, change.Before)
			g.addKey(unit, key, change.After)
		}
	}
}

// Chain makes a unit depend on all others that it is called for.
func (g *Graph) Chain(unit int) { g.hold(unit, maphash.String(g.seed, "")) }

func (g *Graph) addKey(unit int, key *uniqueKey, row model.Row) {
	if row == nil {
		return
	}
	g.folded = append(g.folded[:0], key.name...)
	comparable := true
	for j, i := range key.columns {
		switch {
		case i >= 0 && row[i].Kind == model.Null:
			return // it equals nothing
		case i < 0 || row[i].Kind != model.Present:
			comparable = false
		case comparable:
			g.folded, comparable = key.parts[j].fold(append(g.folded, 0), row[i].Text)
		}
	}
	if use := g.use(unit, key.name); comparable {
		g.hold(unit, maphash.Bytes(g.seed, g.folded))
	} else {
		use.incomparable = true
	}
}

func (g *Graph) use(unit int, index string) *indexUse {
	use := g.indexes[index]
	if use == nil {
		use = &indexUse{}
		g.indexes[index] = use
	}
	if n := len(use.units); n == 0 || use.units[n-1] != unit {
		use.units = append(use.units, unit)
	}
	return use
}

func (g *Graph) hold(unit int, key uint64) {
	if holder, held := g.holders[key]; held {
		g.join(holder, unit)
	} else {
		g.holders[key] = unit
	}
}

func (g *Graph) root(unit int) int {
	for g.parents[unit] != unit {
		g.parents[unit] = g.parents[g.parents[unit]]
		unit = g.parents[unit]
	}
	return unit
}

func (g *Graph) join(a, b int) {
	a, b = g.root(a), g.root(b)
	g.parents[max(a, b)] = min(a, b)
}

// Groups divides the units into at most `most` groups, none of which depends on another.
// A group's units are in their order. Each group but the last has at least `least` changes, as a commit is costly.
func (g *Graph) Groups(most, least int) [][]int {
	for _, use := range g.indexes {
		if use.incomparable {
			for _, unit := range use.units {
				g.join(use.units[0], unit)
			}
		}
	}
	left, trees := 0, make([]int, len(g.parents))
	for unit, weight := range g.weights {
		trees[g.root(unit)] += weight
		left += weight
	}
	// Neighbours stay together, which keeps each group's GTID set short.
	var groups [][]int
	groupOf, room := make([]int, len(g.parents)), 0
	for unit := range g.parents {
		root := g.root(unit)
		if root == unit {
			if room <= 0 && len(groups) < most {
				room = max(least, left/(most-len(groups)))
				groups = append(groups, nil)
			}
			groupOf[unit], room, left = len(groups)-1, room-trees[unit], left-trees[unit]
		}
		groups[groupOf[root]] = append(groups[groupOf[root]], unit)
	}
	return groups
}
