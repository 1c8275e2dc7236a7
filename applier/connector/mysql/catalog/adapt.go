package catalog

import (
	"cmp"
	"slices"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// Adaptation is what Adapt has to know of a target.
type Adaptation struct {
	// Found is the table as the target has it, or nil. With it, clauses get the target's names of keys and constraints.
	Found *model.Table
	// First are clauses to run before the statement's own.
	First []string
	// Knows0900 tells a target with the collations of MySQL 8.
	Knows0900 bool
}

// noClause is valid wherever a clause of ALTER TABLE is, and does nothing.
const noClause = "LOCK=DEFAULT"

// span is the bytes of a statement from start to end.
type span struct{ start, end int }

// versionPlaces has the parts of a statement that another server may read otherwise than the source did.
type versionPlaces struct {
	// identifiers are the starts of names, and operands the words that an expression takes for columns.
	identifiers []int
	operands    []sqllex.Token
	// hints are the starts of the values of ALGORITHM and LOCK.
	hints            []int
	checks           []span
	inlineReferences []inlineReference
	keyClauses       []keyClause
	// standsAlone tells a clause on partitions or the tablespace, which no other may accompany.
	standsAlone bool
	// indexEnd is where the ALGORITHM and LOCK of a CREATE INDEX or DROP INDEX begin.
	indexEnd int
}

// inlineReference is a column's REFERENCES.
type inlineReference struct {
	span
	column string
}

// keyClause is a clause that names a key or a constraint which the table has. Kind is INDEX, FOREIGN KEY, CHECK or CONSTRAINT.
type keyClause struct {
	span
	kind string
	name sqllex.Token
}

// Adapt returns an ALTER TABLE, from Rewrite, in a form that does on another server what it did on the source.
// The versions may differ in their reserved words, their default collations, what they ignore, and the names that they make up.
func Adapt(ddl *model.DDL, to Adaptation) string {
	p := newParser(ddl.SQL, ddl.Session)
	s, err := readStatement(p)
	if err != nil || s.problem != nil || s.kind != model.AlterTable {
		return ddl.SQL
	}
	a := adapter{text: newText(ddl.SQL, ddl.Session.SQLMode), versionPlaces: &p.places, alteration: &s.alteration, before: ddl.Tables[0].Before, after: ddl.Tables[0].After}
	a.quoteNames(a.versionPlaces, a.before, a.after)
	a.nameCollations(cmp.Or(ddl.Session.UTF8MB4Collation, "utf8mb4_general_ci"), to.Knows0900)
	for _, start := range a.hints {
		// What one version does in place another may have to copy. Only COPY can change the outcome.
		if i := a.at(start); !a.tokens[i].Is("COPY") {
			a.out[i] = "DEFAULT"
		}
	}
	first := to.First
	if a.before.Unknown == "" && a.after.Unknown == "" {
		a.removeIgnored()
		if to.Found != nil && to.Found.Unknown == "" {
			a.useTargetNames(to.Found, !ddl.Again)
			first = slices.Concat(first, a.dropSuperseded(to.Found))
		}
	}
	a.lead(first, p.names[0])
	return a.String()
}

// QuoteNames returns a statement on a table, in the zero dialect, with the columns in its expressions quoted, as a later version may have reserved their names.
func QuoteNames(sql string, table *model.Table) string {
	p := newParser(sql, model.Session{})
	if s, err := readStatement(p); err != nil || s.problem != nil {
		return sql
	}
	t := newText(sql, 0)
	t.quoteNames(&p.places, table)
	return t.String()
}

func (t *text) quoteNames(places *versionPlaces, tables ...*model.Table) {
	for _, start := range places.identifiers {
		if i := t.at(start); !t.tokens[i].Is("ALL") { // as in TRUNCATE PARTITION ALL
			t.quote(i)
		}
	}
	for _, word := range places.operands {
		if slices.ContainsFunc(tables, func(table *model.Table) bool { return table.Index(word.Text) >= 0 }) {
			t.quote(t.at(word.Start))
		}
	}
}

// adapter edits the text of one ALTER TABLE.
type adapter struct {
	*text
	*versionPlaces
	alteration    *alteration
	before, after *model.Table
}

// nameCollations spells out what utf8mb4 stood for on the source.
func (a *adapter) nameCollations(collation string, knows0900 bool) {
	if !knows0900 && strings.Contains(collation, "_0900_") {
		return
	}
	encodings := []encoding{a.alteration.options.encoding}
	for _, c := range a.alteration.columns {
		if !c.binaryOrder {
			encodings = append(encodings, c.encoding)
		}
	}
	for _, e := range encodings {
		if e.charset == "utf8mb4" && e.collation == "" {
			a.out[a.at(e.charsetEnd)-1] += " COLLATE " + collation
		}
	}
}

// removeIgnored takes out what the source has parsed and ignored: CHECK before MySQL 8.0.16, and a column's REFERENCES before 9.0.
func (a *adapter) removeIgnored() {
	for _, r := range a.inlineReferences {
		count := func(table *model.Table) int {
			return len(slices.DeleteFunc(slices.Clone(table.ForeignKeys), func(k model.ForeignKey) bool {
				return len(k.Columns) > 1 || !strings.EqualFold(k.Columns[0], r.column) || model.HasName(a.alteration.dropForeignKeys, k.Name)
			}))
		}
		named := len(slices.DeleteFunc(slices.Clone(a.alteration.foreignKeys), func(k foreignKey) bool {
			return k.inline || len(k.Columns) > 1 || !strings.EqualFold(k.Columns[0], r.column)
		}))
		if count(a.after) <= count(a.before)+named {
			a.replace(r.span, "")
		}
	}
	if len(a.after.Checks) > 0 {
		return
	}
	for _, check := range a.checks {
		a.replace(check, "")
		before := a.at(check.start) - 1
		for a.out[before] == "" {
			before--
		}
		switch t := a.tokens[before]; {
		case t.Is("ADD"):
			a.out[before] = noClause
		case t.Is(","):
			a.out[before] = ""
		case t.Is("(") && a.tokens[a.at(check.end)].Is(","):
			a.out[a.at(check.end)] = ""
		}
	}
}

// useTargetNames makes each clause name what the target has in place of the source's key or constraint.
// If it has nothing, the clause goes, provided that the statement is known not to have run.
func (a *adapter) useTargetNames(found *model.Table, mayRemove bool) {
	keys, foreignKeys, checks := PairKeys(a.before, found), PairForeignKeys(a.before, found), pairChecks(a.before, found)
	for _, clause := range a.keyClauses {
		name := ""
		for _, kind := range []struct {
			name  string
			pairs Pairs
		}{{"CHECK", checks}, {"FOREIGN KEY", foreignKeys}, {"INDEX", keys}} {
			if name == "" && (clause.kind == kind.name || clause.kind == "CONSTRAINT") {
				name = kind.pairs.On(clause.name.Text)
			}
		}
		if name != "" {
			a.out[a.at(clause.name.Start)] = sqllex.QuoteName(name)
		} else if mayRemove {
			a.replace(clause.span, noClause)
		}
	}
}

// dropSuperseded returns the clauses that drop the keys which a foreign key had brought on the source, and which
// gave way to a new one there. The target may have them as keys like any other, and would keep them and their names.
func (a *adapter) dropSuperseded(found *model.Table) (clauses []string) {
	pairs := PairKeys(a.before, found)
	for _, old := range a.before.Keys {
		named := slices.ContainsFunc(a.keyClauses, func(c keyClause) bool { return c.kind != "FOREIGN KEY" && strings.EqualFold(c.name.Text, old.Name) })
		columns := columnIDs(a.before, old)
		if old.Unique || named || slices.ContainsFunc(columns, func(id int) bool { return a.after.ColumnByID(id) == nil }) {
			continue
		}
		stays := slices.ContainsFunc(a.after.Keys, func(k model.Key) bool {
			return k.Name == old.Name && !k.Unique && k.Implicit == old.Implicit && slices.Equal(columnIDs(a.after, k), columns)
		})
		nameTaken := slices.ContainsFunc(a.alteration.keys, func(k key) bool { return !k.Implicit && strings.EqualFold(k.Name, old.Name) })
		if name := pairs.On(old.Name); name != "" && (!stays || nameTaken) {
			clauses = append(clauses, "DROP INDEX "+sqllex.QuoteName(name))
		}
	}
	return clauses
}

// columnIDs has -1 for a part that is an expression.
func columnIDs(table *model.Table, k model.Key) []int {
	ids := table.Positions(k)
	for i, position := range ids {
		if position >= 0 {
			ids[i] = table.Columns[position].ID
		}
	}
	return ids
}

// lead puts clauses before the statement's own. CREATE INDEX and DROP INDEX become the ALTER TABLE that they stand for.
func (a *adapter) lead(clauses []string, table namePlace) {
	list, next := strings.Join(clauses, ", "), a.at(table.end)
	if a.indexEnd == 0 {
		if list == "" || a.standsAlone {
			return
		}
		if next < len(a.tokens) && !a.tokens[next].Is("PARTITION", "REMOVE", ";") {
			list += ","
		}
		a.out[next-1] += " " + list
		return
	}
	if a.tokens[0].Is("CREATE") {
		a.out[0] = "ADD"
	}
	if list != "" {
		list += ", "
	}
	a.out[0] = "ALTER TABLE " + table.table.Quoted() + " " + list + a.out[0]
	a.replace(span{a.tokens[a.at(table.start)-1].Start, table.end}, "") // from ON
	a.replace(span{a.indexEnd, len(a.sql)}, "")
}
