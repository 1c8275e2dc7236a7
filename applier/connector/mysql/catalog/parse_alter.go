package catalog

import "binraft/applier/model"

// alteration is all that a statement does to one table. CREATE TABLE is an alteration of a table without columns.
type alteration struct {
	elements
	options tableOptions
	convert bool // CONVERT TO CHARACTER SET, whose target is in options

	dropColumns, dropKeys, dropForeignKeys, dropChecks, dropConstraints []string

	columnEdits []columnEdit
	keyEdits    []keyEdit
	// enforcement has the checks that ALTER CHECK names, without their expressions.
	enforcement []model.Check

	partitioning    *partitioning
	unpartition     bool
	partitionChange *partitionChange
	movesRows       bool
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

func (p *parser) alterClauses(a *alteration) {
	start := p.at
	for count := 0; !p.atEnd(); count++ {
		if count > maxClauses {
			p.refuse("it has over %d clauses", maxClauses)
		}
		p.alterClause(a)
		p.bound(&a.elements)
		p.accept(",")
	}
	if problem := p.err; problem != nil {
		// The table is lost, but its next name can still be told.
		for p.at, p.err = start, nil; !p.atEnd(); {
			if p.take().is("RENAME") && !p.seesAny("COLUMN", "INDEX", "KEY") {
				p.renameClause(a)
			}
		}
		p.err = problem
	}
}

func (p *parser) alterClause(a *alteration) {
	switch {
	case p.partitionClause(a), p.tableOption(&a.options, a.schema):
	case p.accept("ADD"):
		p.addClause(a)
	case p.accept("DROP"):
		p.dropClause(a)
	case p.accept("CHANGE"):
		p.accept("COLUMN")
		old := p.columnName()
		p.placeColumn(old, p.columnName(), a)
	case p.accept("MODIFY"):
		p.accept("COLUMN")
		name := p.columnName()
		p.placeColumn(name, name, a)
	case p.accept("RENAME"):
		p.renameClause(a)
	case p.accept("ALTER", "INDEX"):
		a.keyEdits = append(a.keyEdits, keyEdit{name: p.name(), visibility: p.oneOf("VISIBLE", "INVISIBLE")})
	case p.accept("ALTER", "CHECK"), p.accept("ALTER", "CONSTRAINT"):
		a.enforcement = append(a.enforcement, model.Check{Name: p.constraintName(), Unenforced: p.enforcement()})
	case p.accept("ALTER"):
		p.accept("COLUMN")
		a.columnEdits = append(a.columnEdits, columnEdit{p.columnName(), p.columnEdit()})
	case p.accept("CONVERT", "TO"):
		a.convert = true
	case p.acceptAny("ALGORITHM", "LOCK"):
		p.optionValue()
	case p.accept("ORDER", "BY"):
		for more := true; more; more = p.accept(",") {
			p.columnName()
			p.acceptAny("ASC", "DESC")
		}
	case p.accept("ENABLE", "KEYS"), p.accept("DISABLE", "KEYS"), p.accept("WITH", "VALIDATION"), p.accept("WITHOUT", "VALIDATION"),
		p.accept("UPGRADE", "PARTITIONING"), p.acceptAny("FORCE", "SECONDARY_UNLOAD"):
	default:
		p.unexpected()
	}
}

func (p *parser) addClause(a *alteration) {
	switch {
	case !p.accept("COLUMN") && p.keyOrConstraint(&a.elements):
	case p.sees("("):
		p.list(func() { p.element(&a.elements) })
	default:
		p.placeColumn("", p.columnName(), a)
	}
}

func (p *parser) placeColumn(replaces, name string, a *alteration) {
	c := placed{column: p.columnDefinition(name, &a.elements), replaces: replaces, first: p.accept("FIRST")}
	if start := p.peek().start; p.accept("AFTER") {
		if c.after = p.columnName(); p.err == nil {
			p.anchors = append(p.anchors, anchor{start, p.tokens[p.at-1].end, c.after})
		}
	}
	a.columns = append(a.columns, c)
}

func (p *parser) dropClause(a *alteration) {
	switch {
	case p.accept("PRIMARY", "KEY"):
		a.dropKeys = append(a.dropKeys, primaryName)
	case p.acceptAny("INDEX", "KEY"):
		a.dropKeys = append(a.dropKeys, p.name())
	case p.accept("FOREIGN", "KEY"):
		a.dropForeignKeys = append(a.dropForeignKeys, p.constraintName())
	case p.accept("CHECK"):
		a.dropChecks = append(a.dropChecks, p.constraintName())
	case p.accept("CONSTRAINT"):
		a.dropConstraints = append(a.dropConstraints, p.constraintName())
	default:
		p.accept("COLUMN")
		a.dropColumns = append(a.dropColumns, p.columnName())
		p.acceptAny("RESTRICT", "CASCADE")
	}
}

func (p *parser) renameClause(a *alteration) {
	switch {
	case p.accept("COLUMN"):
		old := p.columnName()
		p.expect("TO")
		name := p.columnName()
		a.columnEdits = append(a.columnEdits, columnEdit{old, func(c *column) { c.Name = name }})
	case p.acceptAny("INDEX", "KEY"):
		old := p.name()
		p.expect("TO")
		a.keyEdits = append(a.keyEdits, keyEdit{name: old, newName: p.name()})
	default:
		p.acceptAny("TO", "AS", "=")
		if name := p.tableName(p.session.Schema); p.err == nil {
			a.renameTo = name
		}
	}
}

func (p *parser) columnEdit() func(*column) {
	var said column
	switch {
	case p.accept("SET", "DEFAULT"):
		p.defaultValue(&said)
	case p.accept("SET", "VISIBLE"):
		return func(c *column) { c.Invisible = false }
	case p.accept("SET", "INVISIBLE"):
		return func(c *column) { c.Invisible = true }
	default:
		p.expect("DROP", "DEFAULT")
	}
	return func(c *column) {
		if c.defaultSQL = said.defaultSQL; said.defaultValue != nil {
			c.defaultSQL = c.literalSQL(*said.defaultValue)
		}
		c.defaultToUTC(p.session.TimeZone)
	}
}

// partitionClause reads a clause on partitions or on the tablespace, if one is next.
func (p *parser) partitionClause(a *alteration) bool {
	names := func() (list []string) {
		for more := true; more; more = p.accept(",") {
			list = append(list, p.name())
		}
		return list
	}
	verb := func(verbs ...string) bool {
		if !p.ahead(1).is("PARTITION") || !p.acceptAny(verbs...) {
			return false
		}
		p.take()
		p.acceptAny("NO_WRITE_TO_BINLOG", "LOCAL")
		return true
	}
	switch {
	case p.sees("PARTITION", "BY"):
		a.partitioning = p.partitioning()
	case p.accept("REMOVE", "PARTITIONING"):
		a.unpartition = true
	case verb("ADD"):
		if a.partitionChange = new(partitionChange); p.accept("PARTITIONS") {
			a.partitionChange.grow = p.partitionCount()
		} else {
			a.partitionChange.added = p.partitionList()
		}
	case verb("DROP"):
		a.partitionChange, a.movesRows = &partitionChange{removed: names()}, true
	case verb("COALESCE"):
		a.partitionChange = &partitionChange{grow: -p.partitionCount()}
	case verb("REORGANIZE"):
		if !p.atEnd() {
			a.partitionChange = &partitionChange{removed: names()}
			p.expect("INTO")
			a.partitionChange.added = p.partitionList()
		}
	case verb("EXCHANGE"):
		p.name()
		p.expect("WITH", "TABLE")
		if name := p.tableName(p.session.Schema); p.err == nil {
			a.exchangeWith, a.movesRows = name, true
		}
	case verb("TRUNCATE", "DISCARD", "IMPORT"):
		names()
		p.accept("TABLESPACE")
		a.movesRows = true
	case p.accept("DISCARD", "TABLESPACE"), p.accept("IMPORT", "TABLESPACE"):
		a.movesRows = true
	case verb("ANALYZE", "CHECK", "OPTIMIZE", "REBUILD", "REPAIR"):
		names()
		p.skipItem()
	default:
		return false
	}
	return true
}
