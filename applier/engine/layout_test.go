package engine_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// layout is what a seed's tables and rules have, beyond plain tables that are copied as they are.
type layout struct {
	// pinsAll makes the job copy every table from a snapshot, and thin makes the log give only keys and changed columns.
	pinsAll, thin bool
	// resyncs brings requests for them, statements without rows, and ALTERs that a target refuses.
	resyncs bool
	// steady tells that no DDL comes. Each of the rest implies it.
	steady bool
	// cascades gives the tables foreign keys, whose cascades are not logged.
	cascades bool
	// merges fills the target table "merged" from two tables, between which keys may pass.
	merges bool
	// shardBy is the column whose parity is a row's shard, if the first target has two.
	shardBy string
	// filters leaves out the rows where u is 3, and computes gives the targets other ids.
	filters, computes bool
}

var mergedTables = []string{"m0", "m1"}

// newLayout draws one. recorded tells that the targets record their transactions.
func newLayout(random *rand.Rand, recorded bool) (l layout) {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	l.resyncs, l.steady = oneIn(2), oneIn(2)
	l.cascades = l.steady && oneIn(2)
	l.pinsAll = oneIn(5) || l.steady && (!l.cascades || oneIn(2))
	l.thin = l.pinsAll && recorded && oneIn(2)
	if l.steady && !l.cascades {
		l.merges, l.filters, l.computes = recorded && oneIn(2), !l.thin && oneIn(3), oneIn(3)
	}
	// A thin image cannot move a row to another shard.
	if l.steady && !l.thin && oneIn(2) {
		l.shardBy = []string{"id", "u"}[random.IntN(2)]
	}
	return l
}

func (l layout) rules() (rules []jobfile.Rule) {
	for i, pattern := range []string{"s." + mergedTables[0], "s." + mergedTables[1], "s.*"} {
		rule := jobfile.Rule{Table: pattern}
		if i < len(mergedTables) {
			rule.To = "merged"
		}
		if l.shardBy != "" {
			rule.ShardBy = l.shardBy + " % 2"
		}
		if l.filters {
			rule.Where = "u != 3"
		}
		if l.computes {
			rule.Columns = []jobfile.ColumnRule{{Name: "id", Expression: "id + 100"}}
		}
		if rule.To != "" && l.merges || rule.To == "" && (l.shardBy != "" || l.filters || l.computes) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// expect returns what a shard must have of the source's tables. It is -1 for a target that is not sharded.
func (l layout) expect(source database, shard int) database {
	want := database{}
	for name, t := range source {
		if slices.Contains(mergedTables, name) {
			name = "merged"
		}
		if want[name] == nil {
			want[name] = &table{definition: t.definition}
		}
		for _, row := range t.rows {
			if l.filters && number(row[1]) == 3 || shard >= 0 && number(row[t.definition.Index(l.shardBy)])%2 != shard {
				continue
			} else if l.computes {
				row = slices.Concat(model.Row{model.Of(strconv.Itoa(number(row[0]) + 100))}, row[1:])
			}
			want[name].rows = append(want[name].rows, row)
		}
	}
	return want
}

func number(v model.Value) int {
	n, _ := strconv.Atoi(v.Text)
	return n
}

// mayStartOver tells a target table that the job may empty although no DDL comes.
func (l layout) mayStartOver(source database, name string) bool {
	t := source[name]
	if t == nil || t.definition.Identity() == nil {
		return t != nil
	}
	return slices.ContainsFunc(t.definition.ForeignKeys, func(key model.ForeignKey) bool {
		// A refresh that is cut short may have removed the only trace of a parent's u, and nothing else tells of a cascade that changes it.
		follows := slices.ContainsFunc(source[key.Parent.Table].definition.ForeignKeys, func(above model.ForeignKey) bool { return above.Columns[0] == key.ParentColumns[0] })
		return follows && (l.thin && key.ParentColumns[0] == "u" || l.mayStartOver(source, key.Parent.Table))
	})
}

// createFamily creates tables that each refer to an earlier one, or to themselves, by any of their columns.
func (s *source) createFamily() {
	pick := func(choices ...string) string { return choices[s.random.IntN(len(choices))] }
	var parents []string
	for i := range 3 + s.random.IntN(3) {
		name, keys := s.newName(), ", PRIMARY KEY (id), UNIQUE KEY (u)"
		if i > 0 {
			parent, column := pick(parents[len(parents)-1], pick(parents...)), pick("id", "u", "v", "v")
			onDelete, onUpdate := "CASCADE", "CASCADE"
			if column == "v" {
				onDelete, onUpdate = pick("CASCADE", "CASCADE", "SET NULL"), pick("CASCADE", "CASCADE", "SET NULL")
			}
			switch kind := s.random.IntN(10); {
			case kind < 2:
				parent, column, onUpdate = name, "v", "RESTRICT"
			case kind == 2 && s.keyless:
				keys = ""
			}
			keys += fmt.Sprintf(", FOREIGN KEY (%s) REFERENCES %s (%s) ON DELETE %s ON UPDATE %s", column, parent, pick("id", "id", "u"), onDelete, onUpdate)
		}
		s.run("CREATE TABLE " + name + " (id INT NOT NULL, u INT NOT NULL, v INT" + keys + ")")
		if strings.Contains(keys, "PRIMARY") {
			parents = append(parents, name)
		}
	}
}

// changeParent commits a delete of a row that has children, or an update of the column that they refer to, if it finds one.
func (s *source) changeParent() {
	for range 20 {
		child := s.anyTable()
		if len(child.definition.ForeignKeys) == 0 || len(child.rows) == 0 {
			continue
		}
		key := child.definition.ForeignKeys[0]
		parent, value := s.tables[key.Parent.Table], child.rows[s.random.IntN(len(child.rows))][child.definition.Index(key.Columns[0])]
		for _, row := range parent.having(key.ParentColumns[0], value) {
			change := model.Change{Table: parent.definition, Before: row, Cascades: true}
			if i := parent.definition.Index(key.ParentColumns[0]); s.random.IntN(4) > 0 {
				change.After = slices.Clone(row)
				change.After[i] = s.anyRow(parent)[i]
			}
			if s.change(parent, change.Before, change.After) == nil {
				s.commit(logged{changes: []model.Change{s.asLogged(change)}})
				return
			}
		}
	}
}

var errRefused = errors.New("a foreign key or a merge does not allow the change")

// change makes a change with all its cascades, or fails and changes nothing.
func (s *source) change(t *table, before, after model.Row) error {
	tables := s.tables.clone()
	t = tables[t.definition.Name.Table]
	if err := tables.cascade(t, before, after); err != nil {
		return err
	}
	for _, key := range t.definition.ForeignKeys {
		if i := t.definition.Index(key.Columns[0]); after != nil && after[i].Kind != model.Null && tables[key.Parent.Table].having(key.ParentColumns[0], after[i]) == nil {
			return errRefused
		}
	}
	if i := slices.Index(mergedTables, t.definition.Name.Table); i >= 0 && after != nil {
		if other := tables[mergedTables[1-i]]; slices.ContainsFunc(other.rows, func(row model.Row) bool { return t.clash(row, after) }) {
			return errRefused
		}
	}
	for name, changed := range tables {
		s.tables[name].rows = changed.rows
	}
	return nil
}

func (d database) cascade(t *table, before, after model.Row) error {
	if err := t.write(before, after, false); err != nil || before == nil {
		return err
	}
	for _, child := range d {
		for _, key := range child.definition.ForeignKeys {
			i := t.definition.Index(key.ParentColumns[0])
			if key.Parent != t.definition.Name || after != nil && after[i] == before[i] {
				continue
			}
			for rows := child.having(key.Columns[0], before[i]); rows != nil; rows = child.having(key.Columns[0], before[i]) {
				now, j := slices.Clone(rows[0]), child.definition.Index(key.Columns[0])
				switch {
				case after == nil && key.OnDelete == model.Cascade:
					now = nil
				case after == nil || key.OnUpdate == model.SetNull:
					now[j] = model.Value{Kind: model.Null}
				case key.OnUpdate == model.Cascade:
					now[j] = after[i]
				default:
					return errRefused
				}
				if err := d.cascade(child, rows[0], now); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (t *table) having(column string, value model.Value) (rows []model.Row) {
	for _, row := range t.rows {
		if row[t.definition.Index(column)] == value {
			rows = append(rows, row)
		}
	}
	return rows
}

// asLogged gives a change the images of binlog_row_image = MINIMAL, if the source is thin.
func (s *source) asLogged(change model.Change) model.Change {
	if !s.thin || change.Before == nil || change.Table.Identity() == nil {
		return change
	}
	whole := change.Before
	change.Before, change.After = make(model.Row, len(whole)), slices.Clone(change.After)
	change.Before[0] = whole[0]
	for i := 1; i < len(change.After); i++ {
		if change.After[i] == whole[i] {
			change.After[i] = model.Value{}
		}
	}
	return change
}
