package catalog

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"binraft/applier/model"
)

// An automatic name is the table's, one of these, and a number.
const (
	foreignKeyInfix = "_ibfk_"
	checkInfix      = "_chk_"
)

// classifyDroppedConstraints finds out what kind each DROP CONSTRAINT names.
func (b *builder) classifyDroppedConstraints() error {
	for _, name := range b.dropConstraints {
		switch {
		case b.hadCheck(name):
			b.dropChecks = append(b.dropChecks, name)
		case b.hadForeignKey(name):
			b.dropForeignKeys = append(b.dropForeignKeys, name)
		default:
			b.dropKeys = append(b.dropKeys, name)
		}
	}
	return nil
}

func (b *builder) hadCheck(name string) bool {
	return slices.ContainsFunc(b.before.Checks, func(c model.Check) bool { return strings.EqualFold(c.Name, name) })
}

func (b *builder) hadForeignKey(name string) bool {
	return slices.ContainsFunc(b.before.ForeignKeys, func(k model.ForeignKey) bool { return strings.EqualFold(k.Name, name) })
}

func (b *builder) buildForeignKeys() error {
	b.table.ForeignKeys = nil
	if b.table.Engine != "innodb" && b.table.Engine != "ndbcluster" {
		return nil
	}
	for _, name := range b.dropForeignKeys {
		if !b.hadForeignKey(name) {
			return fmt.Errorf("it drops the unknown foreign key %s", name)
		}
	}
	last := 0
	for _, k := range b.before.ForeignKeys {
		if last = max(last, automaticNumber(k.Name, b.table.Name.Table+foreignKeyInfix)); !model.HasName(b.dropForeignKeys, k.Name) {
			k.Columns = renameAll(k.Columns, b.renamed)
			b.table.ForeignKeys = append(b.table.ForeignKeys, k)
		}
	}
	for _, k := range b.foreignKeys {
		if k.inline && b.server.major < 9 {
			continue
		}
		if k.indexName != "" && b.namesByIndex() {
			k.Name = k.indexName
		}
		if k.Name == "" {
			last++
			k.Name = b.table.Name.Table + foreignKeyInfix + strconv.Itoa(last)
		}
		if err := b.resolveForeignKey(&k.ForeignKey); err != nil {
			return err
		}
		b.table.ForeignKeys = append(b.table.ForeignKeys, k.ForeignKey)
	}
	sortConstraints(&b.table)
	return nil
}

// namesByIndex tells an ALTER that MySQL 5.7 runs in place, which takes foreign_key_checks = OFF if it adds a foreign key.
// The name after FOREIGN KEY is then the constraint's, even if CONSTRAINT gives another.
func (b *builder) namesByIndex() bool {
	retypes := slices.ContainsFunc(b.columns, func(c placed) bool {
		i := b.before.Index(c.replaces)
		if i < 0 {
			return c.Generated == model.Stored
		}
		old := &b.before.Columns[i]
		return old.Type != c.Type || old.Unsigned != c.Unsigned || old.Charset != c.Charset || old.Scale != c.Scale || old.Length > c.Length
	})
	return b.server.major < 8 && b.server.NoForeignKeyChecks && len(b.before.Columns) > 0 && !b.copies && !b.convert && !retypes
}

// resolveForeignKey spells a new foreign key's names as their tables do. Without a list of columns it refers to the primary key.
func (b *builder) resolveForeignKey(k *model.ForeignKey) error {
	k.Parent = b.catalog.stored(k.Parent)
	useTableSpelling(k.Columns, &b.table)
	parent := b.catalog.Table(k.Parent)
	if b.catalog.Fold(k.Parent) == b.catalog.Fold(b.table.Name) {
		parent = &b.table
	}
	if parent != nil {
		useTableSpelling(k.ParentColumns, parent)
	}
	if k.ParentColumns == nil {
		if parent == nil || len(parent.Keys) == 0 {
			return fmt.Errorf("the primary key of its parent %s is not known", k.Parent)
		}
		for _, part := range parent.Keys[0].Parts {
			k.ParentColumns = append(k.ParentColumns, part.Column)
		}
	}
	return nil
}

func useTableSpelling(names []string, table *model.Table) {
	for i, name := range names {
		if at := table.Index(name); at >= 0 {
			names[i] = table.Columns[at].Name
		}
	}
}

func (b *builder) buildChecks() error {
	if b.table.Checks = nil; b.server.major < 8 {
		return nil
	}
	last := 0
	for _, check := range b.before.Checks {
		if !model.HasName(b.dropChecks, check.Name) && !b.losesColumns(check) {
			last = max(last, automaticNumber(check.Name, b.table.Name.Table+checkInfix))
			b.table.Checks = append(b.table.Checks, check)
		}
	}
	for _, check := range b.checks {
		if check.Name == "" {
			last++
			check.Name = b.table.Name.Table + checkInfix + strconv.Itoa(last)
		}
		b.table.Checks = append(b.table.Checks, check)
	}
	for _, edit := range b.enforcement {
		if i := slices.IndexFunc(b.table.Checks, func(c model.Check) bool { return strings.EqualFold(c.Name, edit.Name) }); i >= 0 {
			b.table.Checks[i].Unenforced = edit.Unenforced
		}
	}
	sortConstraints(&b.table)
	return nil
}

// losesColumns tells a check that goes with the only column that it reads.
func (b *builder) losesColumns(check model.Check) bool {
	if len(b.dropColumns) == 0 {
		return false
	}
	read := slices.DeleteFunc(check.Expression.Inputs(), func(name string) bool { return b.before.Index(name) < 0 })
	return len(read) > 0 && !slices.ContainsFunc(read, func(name string) bool { return !model.HasName(b.dropColumns, name) })
}

func automaticNumber(name, prefix string) int {
	digits, found := strings.CutPrefix(name, prefix)
	if number, err := strconv.Atoi(digits); found && err == nil {
		return number
	}
	return 0
}

func sortConstraints(table *model.Table) {
	order := func(a, b string) int { return strings.Compare(strings.ToUpper(a), strings.ToUpper(b)) }
	slices.SortFunc(table.ForeignKeys, func(a, b model.ForeignKey) int { return order(a.Name, b.Name) })
	slices.SortFunc(table.Checks, func(a, b model.Check) int { return order(a.Name, b.Name) })
}

// constraintNameAfter returns a constraint's name after its table's has changed. MySQL renames only one that looks automatic.
func constraintNameAfter(constraint, from, to string, infixes ...string) string {
	for _, infix := range infixes {
		if rest, found := strings.CutPrefix(constraint, from+infix); found && rest != "" {
			return to + infix + rest
		}
	}
	return constraint
}

// renamed returns a table under another name, as RENAME TABLE leaves it.
func renamed(table *model.Table, name model.Name) *model.Table {
	next := table.Named(name)
	next.ForeignKeys, next.Checks = slices.Clone(table.ForeignKeys), slices.Clone(table.Checks)
	for i, k := range next.ForeignKeys {
		next.ForeignKeys[i].Name = constraintNameAfter(k.Name, table.Name.Table, name.Table, foreignKeyInfix)
	}
	for i, check := range next.Checks {
		next.Checks[i].Name = constraintNameAfter(check.Name, table.Name.Table, name.Table, checkInfix)
	}
	sortConstraints(next)
	return next
}

// like returns the copy that CREATE TABLE ... LIKE makes: it has no foreign keys, and its checks get automatic names.
func like(original *model.Table, name model.Name) *model.Table {
	if original.Unknown != "" {
		return &model.Table{Name: name, Unknown: fmt.Sprintf("it was created like %s, which is not known: %s", original.Name, original.Unknown)}
	}
	table := original.Named(name)
	table.ForeignKeys, table.Checks = nil, slices.Clone(original.Checks)
	for i := range table.Checks {
		table.Checks[i].Name = name.Table + checkInfix + strconv.Itoa(i+1)
	}
	sortConstraints(table)
	return table
}
