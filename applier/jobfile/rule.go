package jobfile

import (
	"math"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"binraft/applier/model"
)

// maxIdentifier is MySQL's limit on a name, in characters.
const maxIdentifier = 64

func isIdentifier(name string) bool {
	return name != "" && utf8.RuneCountInString(name) <= maxIdentifier
}

func (j *Job) checkTables(root field) {
	for i, item := range root.key("tables").list() {
		item.checkPattern(j.Tables[i])
	}
	for i, item := range root.key("exclude").list() {
		item.checkPattern(j.Exclude[i])
	}
	if tables := root.key("tables"); !tables.given() {
		j.Tables = []string{"*.*"}
	} else if j.Tables == nil {
		tables.fail(`want at least one pattern, such as "shop.*"`)
	}
}

func (f field) checkPattern(pattern string) {
	schema, table, _ := strings.Cut(pattern, ".")
	if !isIdentifier(schema) || !isIdentifier(table) {
		f.fail(`want SCHEMA.TABLE, such as shop.orders, "shop.*" or "*.orders"`)
	} else if strings.ContainsAny(pattern, ",`") {
		f.fail("want one pattern, without backticks: list several as [shop.a, shop.b], and match such a character with ?")
	}
}

func (j *Job) checkRules(f field) {
	fewestShards := math.MaxInt
	for _, target := range j.Targets {
		if target.Sharded {
			fewestShards = min(fewestShards, len(target.Shards))
		}
	}
	lines := map[string]int{}
	for i, item := range f.list() {
		rule := j.Rules[i]
		item.key("table").checkPattern(rule.Table)
		item.key("to").checkNewName(rule.To)
		switch line, repeated := lines[rule.Table]; {
		case repeated:
			item.fail("the rule on line %d has the same table, and only the first applies: merge them, or use two jobs", line)
		case rule.ShardBy != "" && rule.Broadcast:
			item.key("broadcast").fail("a row goes either to every shard or to that of shard_by: keep one of the two")
		case rule.ShardBy != "" && fewestShards == math.MaxInt:
			item.key("shard_by").fail("no target is sharded: list the target's URLs under shards")
		case item.key("buckets").given() && (rule.ShardBy == "" || len(rule.Buckets) == 0):
			item.key("buckets").fail("want shard_by, which gives a row's bucket, and here the shard of each bucket")
		}
		for i, shard := range item.key("buckets").list() {
			shard.checkRange(rule.Buckets[i], 0, fewestShards-1)
		}
		lines[rule.Table] = item.line
	}
}

func (f field) checkNewName(name string) {
	schema, table, qualified := strings.Cut(name, ".")
	wellFormed := isIdentifier(schema) && !strings.ContainsAny(schema, "*?`") &&
		(!qualified || table == "*" || isIdentifier(table) && !strings.ContainsAny(table, "*?`"))
	if f.given() && !wellFormed {
		f.fail("want TABLE, SCHEMA.TABLE or SCHEMA.*, with names of at most %d characters", maxIdentifier)
	} else if qualified && schema == model.OwnSchema {
		f.fail("the schema %s holds checkpoints: choose another", model.OwnSchema)
	}
}

// columns reads a mapping whose keys are the user's own, and whose order counts.
func (f field) columns() []ColumnRule {
	var columns []ColumnRule
	seen := map[string]bool{}
	for _, e := range f.entries() {
		column, value := ColumnRule{Name: e.key.node.Value}, e.value
		if !isIdentifier(column.Name) {
			e.key.fail("a column's name has 1 to %d characters", maxIdentifier)
		} else if seen[strings.ToLower(column.Name)] {
			e.key.fail("%s is given twice", column.Name)
		}
		value.path += "." + column.Name
		switch {
		case value.null() && value.node.Value == "" && f.node.Style&yaml.FlowStyle != 0:
			// This is what YAML makes of the rest of an expression after a comma.
			value.fail("the value is missing: write null to drop the column, and put an expression with a comma in quotes")
		case value.null():
		case value.node.Kind == yaml.MappingNode:
			value.decodeTypedColumn(&column)
		default:
			column.Expression = value.text()
		}
		columns, seen[strings.ToLower(column.Name)] = append(columns, column), true
	}
	return columns
}

func (f field) decodeTypedColumn(column *ColumnRule) {
	if f.decode(column); column.Expression == "" {
		f.fail(`want an expression, null, or {value: EXPRESSION, type: "varchar(20)"}`)
	} else if column.Type != "" {
		_, err := model.ParseType(column.Type)
		f.key("type").check(err)
	}
}
