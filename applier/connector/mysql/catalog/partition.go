package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

const maxPartitions = 8192

// partitioning is a PARTITION BY clause.
type partitioning struct {
	method, subMethod string // as SQL
	// count is the number of partitions while they have no list.
	count int
	list  []partition
}

type partition struct{ name, sql string }

// partitionChange is a clause of ALTER TABLE that edits the partitions.
type partitionChange struct {
	// added takes the place of removed, or else goes last.
	removed []string
	added   []partition
	grow    int
}

func readPartitioning(p *parser) *partitioning {
	p.Expect("PARTITION BY")
	out := &partitioning{method: readPartitionMethod(p)}
	if p.Accept("PARTITIONS") {
		out.count = readPartitionCount(p)
	}
	if p.Accept("SUBPARTITION BY") {
		if out.subMethod = readPartitionMethod(p); p.Accept("SUBPARTITIONS") {
			out.subMethod += fmt.Sprintf(" SUBPARTITIONS %d", readPartitionCount(p))
		}
	}
	if p.Sees("( PARTITION") {
		out.list = readPartitionList(p)
	}
	return out
}

func readPartitionCount(p *parser) int {
	count := p.number()
	if count > maxPartitions {
		p.Fail("it has over %d partitions", maxPartitions)
	}
	return count
}

func readPartitionMethod(p *parser) string {
	var words []string
	for p.Sees("LINEAR", "HASH", "KEY", "RANGE", "LIST", "COLUMNS", "FIELDS") {
		words = append(words, strings.ToUpper(p.Take().Text))
	}
	if p.Accept("ALGORITHM =") && p.number() == 1 {
		words = append(words, "ALGORITHM = 1")
	}
	if p.Accept("( )") {
		return strings.Join(append(words, "()"), " ")
	}
	return strings.Join(append(words, "("+p.expression().SQL+")"), " ")
}

func readPartitionList(p *parser) (list []partition) {
	p.List(func() {
		p.Expect("PARTITION")
		name := p.name()
		sql := "PARTITION " + sqllex.QuoteName(name) + readPartitionOptions(p)
		if p.Sees("(") {
			var subs []string
			p.List(func() {
				p.Expect("SUBPARTITION")
				p.places.identifiers = append(p.places.identifiers, p.Peek().Start)
				subs = append(subs, "SUBPARTITION "+sqllex.QuoteName(p.nameOrString())+readPartitionOptions(p))
			})
			sql += " (" + strings.Join(subs, ", ") + ")"
		}
		if list = append(list, partition{name, sql}); len(list) > maxPartitions {
			p.Fail("it has over %d partitions", maxPartitions)
		}
	})
	return list
}

// readPartitionOptions leaves out the engine, which is the table's, and where the server keeps the partition.
func readPartitionOptions(p *parser) string {
	var sql strings.Builder
	for !p.atItemEnd() && !p.Sees("(") {
		switch {
		case p.Accept("VALUES LESS THAN MAXVALUE"):
			sql.WriteString(" VALUES LESS THAN MAXVALUE")
		case p.Accept("VALUES LESS THAN"):
			sql.WriteString(" VALUES LESS THAN (" + p.expression().SQL + ")")
		case p.Accept("VALUES IN"):
			sql.WriteString(" VALUES IN (" + p.expression().SQL + ")")
		case p.Accept("STORAGE ENGINE", "DATA DIRECTORY", "INDEX DIRECTORY", "ENGINE", "TABLESPACE", "NODEGROUP"):
			p.optionValue()
		case p.Sees("COMMENT", "MAX_ROWS", "MIN_ROWS"):
			if name, value := strings.ToUpper(p.Take().Text), p.optionValue(); value != "" {
				sql.WriteString(" " + name + " = " + value)
			}
		default:
			p.Unexpected()
		}
	}
	return sql.String()
}

func (g *partitioning) clause() model.Expression {
	sql := "PARTITION BY " + g.method
	if len(g.list) == 0 && g.count > 0 {
		sql += fmt.Sprintf(" PARTITIONS %d", g.count)
	}
	if g.subMethod != "" {
		sql += " SUBPARTITION BY " + g.subMethod
	}
	if len(g.list) == 0 {
		return model.ParseExpression(sql)
	}
	each := make([]string, len(g.list))
	for i, one := range g.list {
		each[i] = one.sql
	}
	return model.ParseExpression(sql + " (" + strings.Join(each, ", ") + ")")
}

// applyTo returns a PARTITION BY clause after the change.
func (c *partitionChange) applyTo(clause model.Expression) (model.Expression, error) {
	p := newParser(clause.SQL, model.Session{})
	g := readPartitioning(p)
	if p.Err != nil {
		return clause, errors.New("the table is not known to have partitions")
	}
	count := max(g.count, len(g.list), 1) + c.grow
	if count < 1 {
		return clause, errors.New("no partition would be left")
	}
	if g.count = count; len(g.list)+len(c.added)+len(c.removed) == 0 {
		return g.clause(), nil
	}
	for i := len(g.list); i < count; i++ {
		g.list = append(g.list, partition{fmt.Sprintf("p%d", i), fmt.Sprintf("PARTITION `p%d`", i)})
	}
	removed := map[string]bool{}
	for _, name := range c.removed {
		removed[strings.ToLower(name)] = true
	}
	isRemoved := func(one partition) bool { return removed[strings.ToLower(one.name)] }
	at := slices.IndexFunc(g.list[:count], isRemoved)
	if g.list = slices.DeleteFunc(g.list[:count], isRemoved); at < 0 {
		at = len(g.list)
	}
	g.list = slices.Insert(g.list, at, c.added...)
	return g.clause(), nil
}
