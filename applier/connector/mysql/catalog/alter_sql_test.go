package catalog

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
)

func followed(t *testing.T, c *Catalog, sql string) *Catalog {
	next, _, err := c.Follow(sql, model.Session{Schema: "random"}, func(string) bool { return true })
	require.NoError(t, err, sql)
	return next
}

func TestAlterSQLSaysNoMoreThanItMust(t *testing.T) {
	name := model.Name{Schema: "random", Table: "t"}
	start := followed(t, New(nil).WithSchema("random", "latin1_bin"), "CREATE TABLE t (a INT PRIMARY KEY, b INT, c INT, v INT AS (a + 1), KEY k (c), KEY onv (v), "+
		"CONSTRAINT f FOREIGN KEY (b) REFERENCES t (a), CONSTRAINT positive CHECK (c > 0)) COMMENT 'x'")
	for _, c := range [][2]string{
		{"FORCE", ""},
		{"ADD d INT, ADD e INT", "ADD COLUMN `d` int, ADD COLUMN `e` int"},
		{"ADD d INT FIRST", "ADD COLUMN `d` int FIRST"},
		{"MODIFY a INT NOT NULL AFTER v", "MODIFY COLUMN `a` int NOT NULL AFTER `v`"},
		{"RENAME COLUMN b TO parent", "CHANGE COLUMN `b` `parent` int"},
		{"RENAME KEY k TO l", "RENAME KEY `k` TO `l`"},
		{"ALTER INDEX k INVISIBLE", "ALTER INDEX `k` INVISIBLE"},
		{"ALTER CHECK positive NOT ENFORCED", "ALTER CHECK `positive` NOT ENFORCED"},
		{"MODIFY v INT AS (a + 1) STORED", "DROP COLUMN `v`, ADD COLUMN `v` int GENERATED ALWAYS AS (a + 1) STORED, DROP KEY `onv`, ADD KEY `onv` (`v`)"},
		{"RENAME KEY f TO f, DROP FOREIGN KEY f, ADD CONSTRAINT _f FOREIGN KEY (b) REFERENCES t (a)",
			"RENAME KEY `f` TO `f`, DROP FOREIGN KEY `f`, ADD CONSTRAINT `_f` FOREIGN KEY (`b`) REFERENCES `random`.`t` (`a`)"},
		{"COMMENT '', ROW_FORMAT = COMPACT PARTITION BY HASH (a)", "COMMENT='', ROW_FORMAT=COMPACT PARTITION BY HASH (a)"},
	} {
		assert.Equal(t, prefixed("ALTER TABLE `random`.`t` ", c[1]), AlterSQL(start.Table(name), followed(t, start, "ALTER TABLE t "+c[0]).Table(name)), c[0])
	}

	before := &model.Table{Name: name, Columns: []model.Column{{ID: 4, Name: "a", Type: "int"}, {ID: 7, Name: "b", Type: "int"}}}
	after := &model.Table{Name: name, Columns: []model.Column{{ID: 4, Name: "c", Type: "date"}, {ID: 1, Name: "B", Type: "bigint", Nullable: true}}}
	assert.Equal(t, "ALTER TABLE `random`.`t` DROP COLUMN `a`, ADD COLUMN `c` date NOT NULL FIRST, CHANGE COLUMN `b` `B` bigint", AlterSQL(before, Aligned(before, after)))
	assert.Equal(t, 4, after.Columns[0].ID)
}

func TestAlterSQLComparesDefaultsByValue(t *testing.T) {
	table := func(column string) *model.Table {
		return followed(t, New(nil).WithSchema("random", "latin1_bin"), "CREATE TABLE t (a "+column+")").Table(model.Name{Schema: "random", Table: "t"})
	}
	for _, c := range []struct {
		before, after string
		same          bool
	}{
		{"INT DEFAULT 3", "INT DEFAULT '3'", true},
		{"INT DEFAULT -3", "INT DEFAULT '-3'", true},
		{"BOOL DEFAULT TRUE", "BOOL DEFAULT '1'", true},
		{"DECIMAL(5, 2) DEFAULT 1.5", "DECIMAL(5, 2) DEFAULT '1.50'", true},
		{"DOUBLE DEFAULT 1.0", "DOUBLE DEFAULT '1'", true},
		{"BIT(2) DEFAULT 3", "BIT(2) DEFAULT b'11'", true},
		{"CHAR(2) DEFAULT 3", "CHAR(2) DEFAULT '3'", true},
		{"DATETIME DEFAULT '2020-01-02'", "DATETIME DEFAULT '2020-01-02 00:00:00'", true},
		{"INT DEFAULT 3", "INT DEFAULT '4'", false},
		{"INT DEFAULT 3", "INT DEFAULT (3)", false},
		{"INT DEFAULT 0", "INT", false},
		{"INT DEFAULT 3", "BIGINT DEFAULT '3'", false},
		{"INT DEFAULT 3", "INT DEFAULT '3' COMMENT 'x'", false},
		{"CHAR(2) DEFAULT '03'", "CHAR(2) DEFAULT 3", false},
		{"BIT(8) DEFAULT 3", "BIT(8) DEFAULT '3'", false},
		{"YEAR DEFAULT 0", "YEAR DEFAULT '0'", false},
	} {
		assert.Equal(t, c.same, AlterSQL(table(c.before), table(c.after)) == "", "%+v", c)
		assert.Equal(t, c.same, AlterSQL(table(c.after), table(c.before)) == "", "%+v, backwards", c)
	}
}

// plausible tells a table that a server might have, as the catalog follows much that a server refuses.
func plausible(table *model.Table) bool {
	var names []string
	for _, k := range table.Keys {
		names = append(names, k.Name)
	}
	for _, check := range table.Checks {
		names = append(names, "check "+check.Name)
	}
	for _, f := range table.ForeignKeys {
		names = append(names, "foreign key "+f.Name)
	}
	remade, _, _ := New(nil).Follow(CreateSQL(table, nil), model.Session{}, func(string) bool { return true })
	return table.Unknown == "" && len(slices.Compact(slices.Sorted(slices.Values(names)))) == len(names) &&
		!slices.ContainsFunc(table.Checks, func(c model.Check) bool { return table.Index(c.Expression.Inputs()[0]) < 0 }) &&
		withEveryKey(remade.Table(table.Name)) == withEveryKey(table)
}

// withEveryKey is shown with the implicit keys too, which AlterSQL may have to make explicit to keep them.
func withEveryKey(table *model.Table) string {
	table = table.Named(table.Name)
	table.Keys = slices.Clone(table.Keys)
	for i := range table.Keys {
		table.Keys[i].Implicit, table.Keys[i].MayBeImplicit = false, false
	}
	return shown(table, nil)
}

func TestAlterSQLLeadsFromAnyVersionToAnyOther(t *testing.T) {
	compared := 0
	for seed := range uint64(20) {
		g, c := newGenerator(seed), New(nil).WithSchema("random", "latin1_bin")
		var versions []*model.Table
		for range 150 {
			next := followed(t, c, g.statement(c))
			changed := slices.DeleteFunc(next.Tables(), func(table *model.Table) bool { return table == c.Table(table.Name) })
			if !slices.ContainsFunc(changed, func(table *model.Table) bool { return !plausible(table) }) {
				c, versions = next, append(versions, changed...)
			}
		}
		for range 100 {
			before, after := versions[g.random.IntN(len(versions))], versions[g.random.IntN(len(versions))]
			if before.Name != after.Name {
				continue
			} else if g.random.IntN(2) == 0 {
				after = Aligned(before, after)
			}
			sql, got := AlterSQL(before, after), before
			if strings.Contains(sql, "CHANGE") && strings.Contains(sql, "REFERENCES "+before.Name.Quoted()) {
				continue // Follow takes the parent's columns of a new reference to the table itself by their old names
			} else if sql != "" {
				got = followed(t, New([]*model.Table{before}), sql).Table(before.Name)
			}
			require.Equal(t, withEveryKey(after), withEveryKey(got), "seed %d\n%s\n%s\n%s", seed, CreateSQL(before, nil), sql, got.Unknown)
			compared++
		}
	}
	assert.Greater(t, compared, 400)
}

// checkAlterSQL requires AlterSQL to take a copy of a table from its last version to the one that the server shows now.
func (d *differential) checkAlterSQL(was, table, loaded *model.Table) {
	if was == nil {
		return
	}
	rename := func(name model.Name) model.Name { return model.Name{Schema: "copies", Table: "copy_" + name.Table} }
	copyOf := func(table *model.Table) *model.Table {
		table = renamed(table, rename(table.Name))
		for i, k := range table.ForeignKeys {
			table.ForeignKeys[i].Parent = rename(k.Parent)
		}
		return table
	}
	create, alter := CreateSQL(was, rename), AlterSQL(copyOf(was), copyOf(table))
	if alter == "" {
		return
	}
	require.NoError(d.t, d.reader.Exec(create))
	_, err := d.reader.Run([]byte(alter))
	const duplicateForeignKey = 1826
	code := client.ErrorCode(err)
	refusedAsDocumented := (code == duplicateForeignKey || code == mysql.ER_DUP_KEY) && strings.Contains(alter, "DROP FOREIGN KEY")
	if !refusedAsDocumented && assert.NoError(d.t, err, "%s\n%s", create, alter) {
		assert.Equal(d.t, shown(loaded, rename), shown(d.loadTable(rename(table.Name)), nil), "%s\n%s", create, alter)
	}
	require.NoError(d.t, d.reader.Exec("DROP TABLE "+rename(table.Name).Quoted()))
}
