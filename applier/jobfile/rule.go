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

func readPatterns(f field) []string {
	var patterns []string
	for _, item := range f.list() {
		patterns = append(patterns, readPattern(item))
	}
	return patterns
}

func readPattern(f field) string {
	pattern := f.text()
	schema, table, _ := strings.Cut(pattern, ".")
	if !isIdentifier(schema) || !isIdentifier(table) {
		f.fail(`want SCHEMA.TABLE, such as shop.orders, "shop.*" or "*.orders"`)
	} else if strings.ContainsAny(pattern, ",`") {
		f.fail("want one pattern, without backticks: list several as [shop.a, shop.b], and match such a character with ?")
	}
	return pattern
}

func readRules(f field, targets []Target) []Rule {
	fewestShards := math.MaxInt
	for _, target := range targets {
		if target.Sharded {
			fewestShards = min(fewestShards, len(target.Shards))
		}
	}
	var rules []Rule
	lines := map[string]int{}
	for _, item := range f.list() {
		keys := item.object("table", "to", "where", "columns", "shard_by", "buckets", "broadcast")
		rule := Rule{
			Table: readPattern(keys["table"]), To: readNewName(keys["to"]), Where: keys["where"].text(),
			Columns: readColumns(keys["columns"]), ShardBy: keys["shard_by"].text(), Broadcast: keys["broadcast"].boolean(),
		}
		switch line, repeated := lines[rule.Table]; {
		case repeated:
			item.fail("the rule on line %d has the same table, and only the first applies: merge them, or use two jobs", line)
		case rule.ShardBy != "" && rule.Broadcast:
			keys["broadcast"].fail("a row goes either to every shard or to that of shard_by: keep one of the two")
		case rule.ShardBy != "" && fewestShards == math.MaxInt:
			keys["shard_by"].fail("no target is sharded: list the target's URLs under shards")
		case keys["buckets"].given() && (rule.ShardBy == "" || len(keys["buckets"].list()) == 0):
			keys["buckets"].fail("want shard_by, which gives a row's bucket, and here the shard of each bucket")
		}
		for _, shard := range keys["buckets"].list() {
			rule.Buckets = append(rule.Buckets, shard.integer(0, fewestShards-1))
		}
		rules, lines[rule.Table] = append(rules, rule), item.line
	}
	return rules
}

func readNewName(f field) string {
	name := f.text()
	schema, table, qualified := strings.Cut(name, ".")
	wellFormed := isIdentifier(schema) && !strings.ContainsAny(schema, "*?`") &&
		(!qualified || table == "*" || isIdentifier(table) && !strings.ContainsAny(table, "*?`"))
	if f.given() && !wellFormed {
		f.fail("want TABLE, SCHEMA.TABLE or SCHEMA.*, with names of at most %d characters", maxIdentifier)
	} else if qualified && schema == model.OwnSchema {
		f.fail("the schema %s holds checkpoints: choose another", model.OwnSchema)
	}
	return name
}

func readColumns(f field) []ColumnRule {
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
			column.Expression, column.Type = readTypedColumn(value)
		default:
			column.Expression = value.text()
		}
		columns, seen[strings.ToLower(column.Name)] = append(columns, column), true
	}
	return columns
}

func readTypedColumn(f field) (expression, sqlType string) {
	keys := f.object("value", "type")
	if !keys["value"].given() {
		f.fail(`want an expression, null, or {value: EXPRESSION, type: "varchar(20)"}`)
	}
	if sqlType = keys["type"].text(); sqlType != "" {
		if _, err := model.ParseType(sqlType); err != nil {
			keys["type"].fail("%w", err)
		}
	}
	return keys["value"].text(), sqlType
}
