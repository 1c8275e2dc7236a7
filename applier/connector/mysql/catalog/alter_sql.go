package catalog

import (
	"cmp"
	"slices"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// AlterSQL returns the one ALTER TABLE that turns a known definition into another, for a session like CreateSQL's,
// or "" if they do not differ. Columns correspond by ID. The table keeps before's name, and constraints get the very
// names that after has. What is the same is not mentioned, so that MySQL rebuilds no more than it has to.
//
// A foreign key that changes under one name is dropped and added, which MySQL refuses if it has to copy the table.
func AlterSQL(before, after *model.Table) string {
	d := difference{before: before, after: after}
	clauses := strings.Join(slices.Concat(d.columns(), d.keys(), d.foreignKeys(), d.checks(), d.options()), ", ")
	// No comma may come before this clause.
	if clauses = strings.TrimSpace(clauses + " " + d.partitions()); clauses == "" {
		return ""
	}
	return "ALTER TABLE " + before.Name.Quoted() + " " + clauses
}

// Aligned returns after, whose columns have the IDs of before's columns of the same names, and otherwise IDs that before lacks.
func Aligned(before, after *model.Table) *model.Table {
	last := 0
	for _, c := range before.Columns {
		last = max(last, c.ID)
	}
	aligned := after.Named(after.Name)
	aligned.Columns = slices.Clone(after.Columns)
	for i := range aligned.Columns {
		c := &aligned.Columns[i]
		if at := before.Index(c.Name); at >= 0 {
			c.ID = before.Columns[at].ID
		} else {
			last++
			c.ID = last
		}
	}
	return aligned
}

// difference compares two definitions. Its methods return clauses of ALTER TABLE.
type difference struct{ before, after *model.Table }

// survives tells whether one column can be changed into the other. MySQL makes none virtual, or a virtual one stored.
func survives(old, now *model.Column) bool {
	isVirtual := func(c *model.Column) bool { return c.Generated == model.Virtual && c.Definition != "" }
	return old != nil && now != nil && old.ID == now.ID && isVirtual(old) == isVirtual(now)
}

// sameColumn tells whether a name in before and one in after mean one column.
func (d difference) sameColumn(old, now string) bool {
	i, j := d.before.Index(old), d.after.Index(now)
	if i < 0 && j < 0 {
		return strings.EqualFold(old, now)
	}
	return i >= 0 && j >= 0 && survives(&d.before.Columns[i], &d.after.Columns[j])
}

func (d difference) sameExpression(old, now model.Expression) bool {
	return old.Same(now) && slices.EqualFunc(old.Inputs(), now.Inputs(), d.sameColumn)
}

func definitionOf(c model.Column) string {
	if c.Definition == "" {
		c.Define(model.Clauses{})
	}
	return c.Definition
}

// sameDefinition lets a default be spelt in two ways, such as 3 and '3': SHOW CREATE TABLE does not keep the user's.
func (d difference) sameDefinition(old, now model.Column) bool {
	was, wasPlain := literalDefault(&old)
	if is, isPlain := literalDefault(&now); wasPlain && isPlain && was == is {
		clauses := old.Clauses()
		clauses.Default = now.Clauses().Default
		old.Define(clauses)
	}
	return definitionOf(old) == definitionOf(now) && d.sameExpression(old.Computation(), now.Computation())
}

// literalDefault returns the value of a default that is no expression, if that can be told without a server.
func literalDefault(c *model.Column) (value model.Value, known bool) {
	given := c.Clauses().Default
	if given.Constant == nil || strings.HasPrefix(given.SQL, "(") {
		return value, false
	}
	text, err := c.ConstantText(given.Constant)
	if err == nil {
		value, err = c.Parse(text)
	}
	return value, err == nil
}

func (d difference) columns() (clauses []string) {
	for i := range d.before.Columns {
		if old := &d.before.Columns[i]; !survives(old, d.after.ColumnByID(old.ID)) {
			clauses = append(clauses, "DROP COLUMN "+sqllex.QuoteName(old.Name))
		}
	}
	// origins has each column's old position, or -1.
	origins := make([]int, len(d.after.Columns))
	for i := range origins {
		origins[i] = slices.IndexFunc(d.before.Columns, func(old model.Column) bool { return survives(&old, &d.after.Columns[i]) })
	}
	unmoved := longestAscent(origins)
	for i, now := range d.after.Columns {
		sql := sqllex.QuoteName(now.Name) + " " + definitionOf(now)
		switch {
		case unmoved[i], slices.Max(origins[i:]) < 0:
		case i == 0:
			sql += " FIRST"
		default:
			sql += " AFTER " + sqllex.QuoteName(d.after.Columns[i-1].Name)
		}
		if origins[i] < 0 {
			clauses = append(clauses, "ADD COLUMN "+sql)
		} else if old := d.before.Columns[origins[i]]; old.Name != now.Name {
			clauses = append(clauses, "CHANGE COLUMN "+sqllex.QuoteName(old.Name)+" "+sql)
		} else if !unmoved[i] || !d.sameDefinition(old, now) {
			clauses = append(clauses, "MODIFY COLUMN "+sql)
		}
	}
	return clauses
}

// longestAscent marks as many of the numbers as are in ascending order, leaving out negative ones.
func longestAscent(numbers []int) []bool {
	length, previous, end := make([]int, len(numbers)), make([]int, len(numbers)), -1
	for i, number := range numbers {
		if number < 0 {
			continue
		}
		length[i], previous[i] = 1, -1
		for j := range i {
			if numbers[j] < number && length[j] >= length[i] {
				length[i], previous[i] = length[j]+1, j
			}
		}
		if end < 0 || length[i] > length[end] {
			end = i
		}
	}
	marked := make([]bool, len(numbers))
	for i := end; i >= 0; i = previous[i] {
		marked[i] = true
	}
	return marked
}

func (d difference) options() (clauses []string) {
	if d.after.Engine != "" && d.after.Engine != d.before.Engine {
		clauses = append(clauses, "ENGINE="+d.after.Engine)
	}
	if collation := d.after.Collation; collation != "" && collation != d.before.Collation {
		clauses = append(clauses, "DEFAULT CHARSET="+Charset(collation)+" COLLATE="+model.CollationSQL(collation))
	}
	for _, option := range d.before.Options {
		name, _, _ := strings.Cut(option, "=")
		if !slices.ContainsFunc(d.after.Options, func(other string) bool { return strings.HasPrefix(other, name+"=") }) {
			clauses = append(clauses, name+"="+unsetOption(name))
		}
	}
	for _, option := range d.after.Options {
		if !slices.Contains(d.before.Options, option) {
			clauses = append(clauses, option)
		}
	}
	return clauses
}

// unsetOption returns the value that takes a table option away.
func unsetOption(name string) string {
	switch name {
	case "PACK_KEYS", "ROW_FORMAT", "STATS_AUTO_RECALC", "STATS_PERSISTENT", "STATS_SAMPLE_PAGES":
		return "DEFAULT"
	case "COMMENT", "COMPRESSION", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE":
		return "''"
	case "ENCRYPTION":
		return "'N'"
	case "INSERT_METHOD":
		return "NO"
	case "SECONDARY_ENGINE":
		return "NULL"
	case "UNION":
		return "()"
	}
	return "0"
}

func (d difference) partitions() string {
	if d.sameExpression(d.before.Partitions, d.after.Partitions) {
		return ""
	}
	return cmp.Or(d.after.Partitions.SQL, "REMOVE PARTITIONING")
}
