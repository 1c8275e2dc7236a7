package catalog

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// generator writes DDL over few names, so that clauses often meet. The server refuses much of it.
type generator struct {
	random *rand.Rand
	holes  *regexp.Regexp
	table  *model.Table
}

func newGenerator(seed uint64) *generator {
	return &generator{random: rand.New(rand.NewPCG(seed, 0)), holes: regexp.MustCompile(`\{\w+\}`)}
}

func (g *generator) pick(choices ...string) string {
	return g.holes.ReplaceAllStringFunc(choices[g.random.IntN(len(choices))], g.fill)
}

func (g *generator) statement(c *Catalog) string {
	name := g.fill("{table}")
	if g.table = c.Table(model.Name{Schema: "random", Table: name}); g.table == nil {
		return "CREATE TABLE " + name + g.pick(" LIKE {table}", " (a INT PRIMARY KEY, b {type}, c {type}, d INT, {key})", " (a INT, b INT, c {type}, {key}, {key}) CHARSET {charset}")
	}
	if g.random.IntN(15) == 0 {
		return g.pick("DROP TABLE "+name, "RENAME TABLE "+name+" TO {table}", "RENAME TABLE t1 TO swap, t2 TO t1, swap TO t2", "CREATE INDEX {name} ON "+name+" ({old})")
	}
	return "ALTER TABLE " + name + g.pick(" {clause}", " {clause}, {clause}", " {clause}, {clause}, {clause}", " {clause}, {clause}, {clause}, {clause}")
}

func (g *generator) fill(hole string) string {
	switch strings.Trim(hole, "{}") {
	case "table":
		return g.pick("t1", "t2", "t3")
	case "name":
		return g.pick("a", "b", "c", "d", "e", "f", "g", "B")
	case "old":
		if g.table == nil {
			return g.pick("a", "b", "c")
		}
		return g.table.Columns[g.random.IntN(len(g.table.Columns))].Name
	case "index":
		if g.table == nil || len(g.table.Keys) == 0 {
			return "none"
		}
		return sqllex.QuoteName(g.table.Keys[g.random.IntN(len(g.table.Keys))].Name)
	case "charset":
		return g.pick("latin1", "utf8mb4", "utf8", "utf8mb4 COLLATE utf8mb4_bin")
	case "type":
		return g.pick("INT", "INT", "INT NOT NULL", "INT UNIQUE", "BIGINT DEFAULT 7", "VARCHAR(3)", "VARCHAR(9) NOT NULL", "CHAR(5) CHARSET {charset}", "TEXT", "TINYTEXT", "ENUM('1','2')", "DATETIME(2)")
	case "place":
		return g.pick("", "", " FIRST", " AFTER {old}", " AFTER {name}")
	case "part":
		return g.pick("{old}", "{old}", "{old}", "{name}", "{old}(3)")
	case "key":
		return g.pick("KEY ({part})", "KEY ({part}, {part})", "UNIQUE ({part})", "UNIQUE {name} ({part}, {part})", "PRIMARY KEY ({part})", "CHECK ({old} <> 1)",
			"FOREIGN KEY ({old}) REFERENCES {table} (a)", fmt.Sprintf("CONSTRAINT fk%d FOREIGN KEY ({old}) REFERENCES {table} (a)", g.random.IntN(1000)))
	}
	own := g.table.Name.Table
	return g.pick("ADD {name} {type}{place}", "ADD {name} {type}{place}", "DROP {old}", "DROP {old}", "CHANGE {old} {name} {type}{place}", "MODIFY {old} {type}{place}",
		"RENAME COLUMN {old} TO {name}", "ALTER {old} SET DEFAULT '1'", "ADD {key}", "ADD {key}", "ADD {key}", "DROP KEY {index}", "RENAME KEY {index} TO {name}",
		g.pick("DROP FOREIGN KEY "+own+"_ibfk_1", "DROP CHECK "+own+"_chk_1", "RENAME TO {table}"), g.pick("CONVERT TO CHARSET {charset}", "DEFAULT CHARSET {charset}"))
}
