package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/model"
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

func (p *parser) partitioning() *partitioning {
	p.expect("PARTITION", "BY")
	out := &partitioning{method: p.partitionMethod()}
	if p.accept("PARTITIONS") {
		out.count = p.partitionCount()
	}
	if p.accept("SUBPARTITION", "BY") {
		if out.subMethod = p.partitionMethod(); p.accept("SUBPARTITIONS") {
			out.subMethod += fmt.Sprintf(" SUBPARTITIONS %d", p.partitionCount())
		}
	}
	if p.sees("(", "PARTITION") {
		out.list = p.partitionList()
	}
	return out
}

func (p *parser) partitionCount() int {
	count := p.number()
	if count > maxPartitions {
		p.refuse("it has over %d partitions", maxPartitions)
	}
	return count
}

func (p *parser) partitionMethod() string {
	var words []string
	for p.seesAny("LINEAR", "HASH", "KEY", "RANGE", "LIST", "COLUMNS", "FIELDS") {
		words = append(words, strings.ToUpper(p.take().text))
	}
	if p.accept("ALGORITHM", "=") && p.number() == 1 {
		words = append(words, "ALGORITHM = 1")
	}
	if p.accept("(", ")") {
		return strings.Join(append(words, "()"), " ")
	}
	return strings.Join(append(words, "("+p.expression()+")"), " ")
}

func (p *parser) partitionList() (list []partition) {
	p.list(func() {
		p.expect("PARTITION")
		name := p.name()
		sql := "PARTITION " + model.Quote(name) + p.partitionOptions()
		if p.sees("(") {
			var subs []string
			p.list(func() {
				p.expect("SUBPARTITION")
				subs = append(subs, "SUBPARTITION "+model.Quote(p.nameOrString())+p.partitionOptions())
			})
			sql += " (" + strings.Join(subs, ", ") + ")"
		}
		if list = append(list, partition{name, sql}); len(list) > maxPartitions {
			p.refuse("it has over %d partitions", maxPartitions)
		}
	})
	return list
}

// partitionOptions leaves out the engine, which is the table's, and where the server keeps the partition.
func (p *parser) partitionOptions() string {
	var sql strings.Builder
	for !p.atItemEnd() && !p.sees("(") {
		switch {
		case p.accept("VALUES", "LESS", "THAN", "MAXVALUE"):
			sql.WriteString(" VALUES LESS THAN MAXVALUE")
		case p.accept("VALUES", "LESS", "THAN"):
			sql.WriteString(" VALUES LESS THAN (" + p.expression() + ")")
		case p.accept("VALUES", "IN"):
			sql.WriteString(" VALUES IN (" + p.expression() + ")")
		case p.accept("STORAGE", "ENGINE"), p.accept("DATA", "DIRECTORY"), p.accept("INDEX", "DIRECTORY"), p.acceptAny("ENGINE", "TABLESPACE", "NODEGROUP"):
			p.optionValue()
		case p.seesAny("COMMENT", "MAX_ROWS", "MIN_ROWS"):
			if name, value := strings.ToUpper(p.take().text), p.optionValue(); value != "" {
				sql.WriteString(" " + name + " = " + value)
			}
		default:
			p.unexpected()
		}
	}
	return sql.String()
}

func (g *partitioning) String() string {
	sql := "PARTITION BY " + g.method
	if len(g.list) == 0 && g.count > 0 {
		sql += fmt.Sprintf(" PARTITIONS %d", g.count)
	}
	if g.subMethod != "" {
		sql += " SUBPARTITION BY " + g.subMethod
	}
	if len(g.list) == 0 {
		return sql
	}
	each := make([]string, len(g.list))
	for i, one := range g.list {
		each[i] = one.sql
	}
	return sql + " (" + strings.Join(each, ", ") + ")"
}

// applyTo returns a PARTITION BY clause after the change.
func (c *partitionChange) applyTo(clause string) (string, error) {
	p := newParser(clause, model.Session{})
	g := p.partitioning()
	if p.err != nil {
		return "", errors.New("the table is not known to have partitions")
	}
	count := max(g.count, len(g.list), 1) + c.grow
	if count < 1 {
		return "", errors.New("no partition would be left")
	}
	if g.count = count; len(g.list)+len(c.added)+len(c.removed) == 0 {
		return g.String(), nil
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
	return g.String(), nil
}
