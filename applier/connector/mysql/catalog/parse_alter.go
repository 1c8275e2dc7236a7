package catalog

import (
	"strings"

	"binraft/applier/model"
)

// alteration is all that a statement does to one table. CREATE TABLE is an alteration of a table without columns.
type alteration struct {
	elements
	options tableOptions
	copies  bool // ALGORITHM = COPY
	convert bool // CONVERT TO CHARACTER SET, whose target is in options

	dropColumns, dropKeys, dropForeignKeys, dropChecks, dropConstraints []string

	columnEdits []columnEdit
	keyEdits    []keyEdit
	// enforcement has the checks that ALTER CHECK names, without their expressions.
	enforcement []model.Check

	partitioning    *partitioning
	unpartition     bool
	partitionChange *partitionChange
	// movesRows and tablespace are as in model.DDL.
	movesRows, tablespace bool
	// renameTo and exchangeWith are zero if there is no such clause.
	renameTo, exchangeWith model.Name
}

// columnEdit is RENAME COLUMN or ALTER COLUMN.
type columnEdit struct {
	name  string
	apply func(*column)
}

// keyEdit is RENAME INDEX or ALTER INDEX.
type keyEdit struct{ name, newName, visibility string }

func (a *alteration) read(p *parser) {
	rewind := p.Mark()
	for count := 0; !p.AtEnd(); count++ {
		if count > maxClauses {
			p.Fail("it has over %d clauses", maxClauses)
		}
		a.readClause(p)
		a.elements.checkLimits(p)
		p.Accept(",")
	}
	if problem := p.Err; problem != nil {
		// The table's definition becomes unknown, but a RENAME clause still gives its new name.
		for rewind(); !p.AtEnd(); {
			if p.Take().Is("RENAME") && !p.Sees("COLUMN", "INDEX", "KEY") {
				a.readRename(p)
			}
		}
		p.Err = problem
	}
}

func (a *alteration) readClause(p *parser) {
	start := p.Peek().Start
	if p.Sees("DROP INDEX", "DROP KEY", "DROP FOREIGN KEY", "DROP CHECK", "DROP CONSTRAINT", "RENAME INDEX", "RENAME KEY", "ALTER INDEX", "ALTER CHECK", "ALTER CONSTRAINT") {
		kind, name := strings.ToUpper(p.Ahead(1).Text), p.Ahead(2)
		switch kind {
		case "KEY":
			kind = "INDEX"
		case "FOREIGN":
			kind, name = "FOREIGN KEY", p.Ahead(3)
		}
		defer p.noteKeyClause(start, kind, name)
	}
	switch {
	case a.readPartitionClause(p), a.options.readOption(p, a.schema):
	case p.Accept("ADD"):
		a.readAdd(p)
	case p.Accept("DROP"):
		a.readDrop(p)
	case p.Accept("CHANGE"):
		p.Accept("COLUMN")
		old := p.columnName()
		a.readPlacedColumn(p, old, p.columnName())
	case p.Accept("MODIFY"):
		p.Accept("COLUMN")
		name := p.columnName()
		a.readPlacedColumn(p, name, name)
	case p.Accept("RENAME"):
		a.readRename(p)
	case p.Accept("ALTER INDEX"):
		a.keyEdits = append(a.keyEdits, keyEdit{name: p.name(), visibility: p.OneOf("VISIBLE", "INVISIBLE")})
	case p.Accept("ALTER CHECK", "ALTER CONSTRAINT"):
		a.enforcement = append(a.enforcement, model.Check{Name: p.constraintName(), Unenforced: p.enforcement()})
	case p.Accept("ALTER"):
		p.Accept("COLUMN")
		a.columnEdits = append(a.columnEdits, columnEdit{p.columnName(), readColumnEdit(p)})
	case p.Accept("CONVERT TO"):
		a.convert = true
	case p.Accept("ALGORITHM", "LOCK"):
		p.Accept("=")
		p.places.hints = append(p.places.hints, p.Peek().Start)
		a.copies = p.optionValue() == "COPY" || a.copies
	case p.Accept("ORDER BY"):
		for more := true; more; more = p.Accept(",") {
			p.columnName()
			p.Accept("ASC", "DESC")
		}
	case p.Accept("ENABLE KEYS", "DISABLE KEYS", "WITH VALIDATION", "WITHOUT VALIDATION"),
		p.Accept("UPGRADE PARTITIONING", "FORCE", "SECONDARY_UNLOAD"):
	default:
		p.Unexpected()
	}
}

func (a *alteration) readAdd(p *parser) {
	switch {
	case !p.Accept("COLUMN") && a.elements.readKeyOrConstraint(p):
	case p.Sees("("):
		p.List(func() { a.elements.readElement(p) })
	default:
		a.readPlacedColumn(p, "", p.columnName())
	}
}

func (a *alteration) readPlacedColumn(p *parser, replaces, name string) {
	c := placed{column: a.elements.readColumn(p, name), replaces: replaces, first: p.Accept("FIRST")}
	if start := p.Peek().Start; p.Accept("AFTER") {
		if c.after = p.columnName(); p.Err == nil {
			p.afters = append(p.afters, afterPlace{start, p.Offset(), c.after})
		}
	}
	a.columns = append(a.columns, c)
}

func (a *alteration) readDrop(p *parser) {
	switch {
	case p.Accept("PRIMARY KEY"):
		a.dropKeys = append(a.dropKeys, primaryName)
	case p.Accept("INDEX", "KEY"):
		a.dropKeys = append(a.dropKeys, p.name())
	case p.Accept("FOREIGN KEY"):
		a.dropForeignKeys = append(a.dropForeignKeys, p.constraintName())
	case p.Accept("CHECK"):
		a.dropChecks = append(a.dropChecks, p.constraintName())
	case p.Accept("CONSTRAINT"):
		a.dropConstraints = append(a.dropConstraints, p.constraintName())
	default:
		p.Accept("COLUMN")
		a.dropColumns = append(a.dropColumns, p.columnName())
		p.Accept("RESTRICT", "CASCADE")
	}
}

func (a *alteration) readRename(p *parser) {
	switch {
	case p.Accept("COLUMN"):
		old := p.columnName()
		p.Expect("TO")
		name := p.columnName()
		a.columnEdits = append(a.columnEdits, columnEdit{old, func(c *column) { c.Name = name }})
	case p.Accept("INDEX", "KEY"):
		old := p.name()
		p.Expect("TO")
		a.keyEdits = append(a.keyEdits, keyEdit{name: old, newName: p.name()})
	default:
		p.Accept("TO", "AS", "=")
		if name := p.tableName(p.session.Schema); p.Err == nil {
			a.renameTo = name
		}
	}
}

func readColumnEdit(p *parser) func(*column) {
	var said column
	switch {
	case p.Accept("SET DEFAULT"):
		said.readDefault(p)
	case p.Accept("SET VISIBLE"):
		return func(c *column) { c.Invisible = false }
	case p.Accept("SET INVISIBLE"):
		return func(c *column) { c.Invisible = true }
	default:
		p.Expect("DROP DEFAULT")
	}
	return func(c *column) {
		if c.clauses.Default = said.clauses.Default; said.defaultValue != nil {
			c.setDefault(c.literalSQL(*said.defaultValue))
		}
		c.defaultToUTC(p.session.TimeZone)
	}
}

// readPartitionClause reads a clause on partitions or on the tablespace, if one is next.
func (a *alteration) readPartitionClause(p *parser) bool {
	names := func() (list []string) {
		for more := true; more; more = p.Accept(",") {
			list = append(list, p.name())
		}
		return list
	}
	verb := func(verbs ...string) bool {
		if !p.Ahead(1).Is("PARTITION") || !p.Accept(verbs...) {
			return false
		}
		p.Take()
		p.places.standsAlone = true
		p.Accept("NO_WRITE_TO_BINLOG", "LOCAL")
		return true
	}
	switch {
	case p.Sees("PARTITION BY"):
		a.partitioning = readPartitioning(p)
	case p.Accept("REMOVE PARTITIONING"):
		a.unpartition = true
	case verb("ADD"):
		if a.partitionChange = new(partitionChange); p.Accept("PARTITIONS") {
			a.partitionChange.grow = readPartitionCount(p)
		} else {
			a.partitionChange.added = readPartitionList(p)
		}
	case verb("DROP"):
		a.partitionChange, a.movesRows = &partitionChange{removed: names()}, true
	case verb("COALESCE"):
		a.partitionChange = &partitionChange{grow: -readPartitionCount(p)}
	case verb("REORGANIZE"):
		if !p.AtEnd() {
			a.partitionChange = &partitionChange{removed: names()}
			p.Expect("INTO")
			a.partitionChange.added = readPartitionList(p)
		}
	case verb("EXCHANGE"):
		p.name()
		p.Expect("WITH TABLE")
		if name := p.tableName(p.session.Schema); p.Err == nil {
			a.exchangeWith, a.movesRows = name, true
		}
	case verb("TRUNCATE", "DISCARD", "IMPORT"):
		names()
		a.movesRows, a.tablespace = true, p.Accept("TABLESPACE")
	case p.Accept("DISCARD TABLESPACE", "IMPORT TABLESPACE"):
		a.movesRows, a.tablespace, p.places.standsAlone = true, true, true
	case verb("ANALYZE", "CHECK", "OPTIMIZE", "REBUILD", "REPAIR"):
		names()
		p.skipItem()
	default:
		return false
	}
	return true
}
