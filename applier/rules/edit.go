package rules

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// The parts of a rule other than its columns.
const (
	PartTo     = "to"
	PartWhere  = "where"
	PartShards = "shard_by"
)

// ColumnPart names the part of a rule that is about one column.
func ColumnPart(name string) string { return "column " + strings.ToLower(name) }

// Edit is a changed part of a rule, which gives a table other rows than before.
type Edit struct {
	Part string
	// Column is set if the edit changes what rows hold, and not which go where. Drops tells that it is no longer sent.
	Column string
	Drops  bool
}

// Outline returns the summary of the rules that a checkpoint stores, for Former to read.
func (r *Rules) Outline() (outline []checkpoint.Rule) {
	for _, rule := range r.rules {
		outline = append(outline, rule.outline())
	}
	return outline
}

func digest(expression string, detail any) string {
	if expression == "" {
		return ""
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q %v", expression, detail)))
}

func (r *rule) outline() checkpoint.Rule {
	o := checkpoint.Rule{Table: r.Table, To: r.To, Where: digest(r.Where, ""), Shards: digest(r.ShardBy, r.Buckets), Broadcast: r.Broadcast}
	for i, column := range r.Columns {
		if r.copies[i] != "" {
			column.Expression = strings.ToLower(r.copies[i])
		}
		o.Columns = append(o.Columns, checkpoint.ColumnRule{Name: column.Name, Value: digest(column.Expression, column.Type), Copies: r.copies[i]})
	}
	return o
}

// Former rebuilds a checkpoint's selection and rules. They bind no table, as they hold digests in place of expressions.
func (r *Rules) Former(scope checkpoint.Scope) *Rules {
	former := &Rules{source: r.source, database: r.database, tables: patterns(scope.Tables), exclude: patterns(scope.Exclude)}
	for _, o := range scope.Outline {
		old := &rule{Rule: jobfile.Rule{Table: o.Table, To: o.To, Where: o.Where, ShardBy: o.Shards, Broadcast: o.Broadcast}, pattern: newPattern(o.Table)}
		for _, column := range o.Columns {
			old.Columns, old.copies = append(old.Columns, jobfile.ColumnRule{Name: column.Name, Expression: column.Value}), append(old.copies, column.Copies)
		}
		former.rules = append(former.rules, old)
	}
	former.CopyMatching(r)
	return former
}

// Edits lists how a table's rule differs from the one that it had under the Former rules.
func (r *Rules) Edits(former *Rules, table *model.Table) (edits []Edit) {
	was, is := former.ruled(table).rule, r.ruled(table).rule
	now := is.outline()
	if former.Rename(table.Name) != r.Rename(table.Name) {
		edits = append(edits, Edit{Part: PartTo})
	}
	if was.Where != now.Where {
		edits = append(edits, Edit{Part: PartWhere})
	}
	if was.ShardBy != now.Shards || was.Broadcast != now.Broadcast {
		edits = append(edits, Edit{Part: PartShards})
	}
	// Without an entry a column is sent as it is, if the table has it.
	plain := func(name string) string {
		if table.Index(name) < 0 {
			return ""
		}
		return digest(strings.ToLower(name), "")
	}
	for _, column := range slices.Concat(was.Columns, is.Columns) {
		before, after := plain(column.Name), plain(column.Name)
		if i := was.entry(column.Name); i >= 0 {
			before = was.Columns[i].Expression
		}
		if i := is.entry(column.Name); i >= 0 {
			after = now.Columns[i].Value
		}
		if edit := (Edit{Part: ColumnPart(column.Name), Column: column.Name, Drops: after == ""}); before != after && !slices.Contains(edits, edit) {
			edits = append(edits, edit)
		}
	}
	return edits
}

// Sketch returns what Former rules tell of a table's definition after them: its name, and those of the columns that it may have.
func (r *Rules) Sketch(table *model.Table) *model.Table {
	sketch := &model.Table{Name: r.Rename(table.Name), Unknown: "its rule has changed"}
	for _, column := range table.Columns {
		sketch.Columns = append(sketch.Columns, model.Column{Name: column.Name})
	}
	for _, column := range r.ruled(table).rule.Columns {
		sketch.Columns = append(sketch.Columns, model.Column{Name: column.Name})
	}
	return sketch
}
