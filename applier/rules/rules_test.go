package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

func name(text string) model.Name {
	schema, table, _ := strings.Cut(text, ".")
	return model.Name{Schema: schema, Table: table}
}

func key(columns ...string) model.Key {
	k := model.Key{Name: strings.Join(columns, "_")}
	for _, column := range columns {
		k.Parts = append(k.Parts, model.KeyPart{Column: column})
	}
	return k
}

// table makes shop.t from columns written as "name:type", of which the first is the primary key.
func table(t testing.TB, columns ...string) *model.Table {
	made := &model.Table{Name: name("shop.t")}
	for i, text := range columns {
		columnName, sqlType, _ := strings.Cut(text, ":")
		column, err := model.ParseType(sqlType)
		require.NoError(t, err)
		column.ID, column.Name, column.Nullable, column.Definition = i+1, columnName, i > 0, sqlType
		made.Columns = append(made.Columns, column)
	}
	made.Keys = []model.Key{key(made.Columns[0].Name)}
	made.Keys[0].Primary, made.Keys[0].Unique = true, true
	return made
}

// row reads values between commas, with NULL, and _ for one that is absent.
func row(text string) (r model.Row) {
	if text == "" {
		return nil
	}
	for value := range strings.SplitSeq(text, ",") {
		if special, is := map[string]model.Value{"NULL": {Kind: model.Null}, "_": {}}[value]; is {
			r = append(r, special)
		} else {
			r = append(r, model.Of(value))
		}
	}
	return r
}

func text(r model.Row) string {
	values := make([]string, len(r))
	for i, v := range r {
		values[i] = map[model.Kind]string{model.Absent: "_", model.Null: "NULL", model.Present: v.Text}[v.Kind]
	}
	return strings.Join(values, ",")
}

func job(list ...jobfile.Rule) *jobfile.Job {
	return &jobfile.Job{Sources: []jobfile.Source{{URL: connector.Find("mysql").URL()}, {}}, Tables: []string{"*.*"}, Rules: list}
}

func bindIn(t testing.TB, j *jobfile.Job, from *model.Table) (*rules.Route, error) {
	r, err := rules.New(t.Context(), j, 0)
	if err != nil {
		return nil, err
	}
	t.Cleanup(r.Close)
	return r.Bind(from)
}

func bind(t *testing.T, from *model.Table, rule jobfile.Rule, others ...jobfile.Rule) *rules.Route {
	rule.Table = "shop.t"
	route, err := bindIn(t, job(append(others, rule)...), from)
	require.NoError(t, err)
	return route
}

// columns pairs names with expressions.
func columns(pairs ...string) (list []jobfile.ColumnRule) {
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, jobfile.ColumnRule{Name: pairs[i], Expression: pairs[i+1]})
	}
	return list
}

// routed lists what a change becomes as "shard:before>after", with ~ for Upsert, or else its error.
func routed(route *rules.Route, shards int, before, after string, upsert bool) string {
	var out []string
	err := route.Change(model.Change{Table: route.From, Before: row(before), After: row(after), Upsert: upsert}, shards, func(shard int, c model.Change) {
		out = append(out, fmt.Sprintf("%s%d:%s>%s", map[bool]string{true: "~"}[c.Upsert], shard, text(c.Before), text(c.After)))
	})
	if err != nil {
		out = append(out, err.Error())
	}
	return strings.Join(out, " ")
}

func TestSelectionAndNames(t *testing.T) {
	j := job(jobfile.Rule{Table: "shop.o_?", To: "o"}, jobfile.Rule{Table: "shop.geo", To: "all.geo", Broadcast: true}, jobfile.Rule{Table: "shop.*", To: "store.*"})
	j.Tables, j.Exclude = []string{"*.*", "mysql.time_zone"}, []string{"shop.*_t*p", "old.*"}
	r, err := rules.New(t.Context(), j, 0)
	require.NoError(t, err)
	for table, want := range map[string]bool{
		"shop.a/b": true, "shop.x_t_tmp": false, "shop.x_tmps": true, "old.a": false, "mysql.user": false, "mysql.time_zone": true, "binraft.jobs": false, "shop.geo": true,
	} {
		assert.Equal(t, want, r.Selects(name(table)), table)
	}
	for schema, want := range map[string][2]bool{"shop": {true, false}, "old": {}, "new": {true, true}, "sys": {}} {
		assert.Equal(t, want, [2]bool{r.SelectsSchema(schema), r.OwnsSchema(schema)}, schema)
	}
	for from, to := range map[string]string{"shop.o_é": "shop.o", "shop.o_12": "store.o_12", "shop.geo": "all.geo", "a.b": "a.b"} {
		assert.Equal(t, name(to), r.Rename(name(from)))
	}

	second, err := rules.New(t.Context(), j, 1)
	require.NoError(t, err)
	assert.False(t, second.Selects(name("shop.geo")))
	j.Sources[0].URL.Path = "/shop"
	narrow, err := rules.New(t.Context(), j, 0)
	require.NoError(t, err)
	assert.Equal(t, []bool{true, false}, []bool{narrow.Selects(name("shop.a")), narrow.Selects(name("new.a"))})
}

func TestTableWithoutRulePassesThrough(t *testing.T) {
	from, j := table(t, "id:int"), job()
	r, err := rules.New(t.Context(), j, 0)
	require.NoError(t, err)
	route, err := r.Bind(from)
	require.NoError(t, err)
	again, err := r.Bind(from)
	require.NoError(t, err)
	assert.Same(t, route, again)
	assert.Same(t, from, route.To)
	assert.Equal(t, "0:1>2", routed(route, 1, "1", "2", false))

	j.Targets = []jobfile.Target{{Sharded: true, Shards: make([]endpoint.URL, 2)}}
	_, err = bindIn(t, j, from)
	assert.ErrorContains(t, err, "table shop.t: the target has shards")
}

func TestUpdatesCrossFiltersAndShards(t *testing.T) {
	from := table(t, "id:int", "owner:int", "note:text")
	route := bind(t, from, jobfile.Rule{Where: "owner < 100", ShardBy: "OWNER", Buckets: []int{1, 0, 1}})
	assert.Equal(t, []string{"owner"}, route.Reads)
	for _, c := range [][3]string{
		{"", "1,0,a", "1:>1,0,a"}, {"1,1,a", "", "0:1,1,a>"}, {"1,0,a", "1,2,a", "1:1,0,a>1,2,a"}, {"1,0,a", "1,1,a", "1:1,0,a> 0:>1,1,a"},
		{"1,0,a", "1,NULL,a", "1:1,0,a>"}, {"1,100,a", "1,1,a", "0:>1,1,a"}, {"1,100,a", "1,101,a", ""}, {"1,0,_", "1,2,_", "1:1,0,_>1,2,_"},
	} {
		assert.Equal(t, c[2], routed(route, 2, c[0], c[1], false))
	}
	assert.Equal(t, "~1:1,0,a> ~0:>1,1,a", routed(route, 2, "1,0,a", "1,1,a", true))
	assert.Equal(t, "0:1,0,a>1,1,a", routed(route, 0, "1,0,a", "1,1,a", false))
	assert.Regexp(t, `^table shop.t, row \(id = 1\).*column owner.*binlog_row_image=FULL`, routed(route, 2, "1,_,_", "1,_,b", false))
	assert.Regexp(t, `^table shop.t.*column note.*binlog_row_image=FULL`, routed(route, 2, "1,0,_", "1,1,_", false))
	assert.Contains(t, routed(route, 2, "", "1,-1,a", false), "negative bucket")
	assert.Contains(t, routed(route, 2, "", "1,3,a", false), "buckets has 3 entries")

	broadcast := bind(t, from, jobfile.Rule{Broadcast: true})
	assert.Equal(t, "0:1,1,a> 1:1,1,a>", routed(broadcast, 2, "1,1,a", "", false))
	_, shard, err := broadcast.Row(row("1,1,a"), 2)
	require.NoError(t, err)
	assert.Equal(t, rules.Everywhere, shard)

	huge := bind(t, table(t, "id:bigint unsigned"), jobfile.Rule{ShardBy: "id"})
	assert.Equal(t, "5:>18446744073709551615", routed(huge, 10, "", "18446744073709551615", false))
}

func TestComputedColumnsUnderMinimalImages(t *testing.T) {
	from := table(t, "id:int", "a:int", "b:int", "c:int")
	route := bind(t, from, jobfile.Rule{Columns: columns("sum", "id + a + b")})
	assert.Equal(t, "0:1,_,_,_,_>1,_,_,5,_", routed(route, 0, "1,_,_,_", "1,_,_,5", false))
	assert.Equal(t, "0:1,_,_,_,_>1,2,3,_,6", routed(route, 0, "1,_,_,_", "1,2,3,_", false))
	assert.Contains(t, routed(route, 0, "1,_,_,_", "1,2,_,_", false), "needs column b")
	assert.Contains(t, routed(route, 0, "", "1,_,3,4", false), "needs column a")
	keyless := bind(t, from, jobfile.Rule{Columns: columns("id", "")})
	assert.Contains(t, routed(keyless, 0, "1,_,_,_", "", false), "needs column a")
}

func definitions(to *model.Table) (list []string) {
	for _, c := range to.Columns {
		list = append(list, c.Name+" "+c.Definition)
	}
	return list
}

func TestDefinitionFollowsRenamesAndDrops(t *testing.T) {
	from := table(t, "id:int", "born:date", "note:text", "year:int", "size:int", "twice:int")
	for i, sql := range map[int]string{3: "year(`born`)", 4: "length(note)", 5: "`size` * 2"} {
		from.Columns[i].Generated = model.Stored
		from.Columns[i].Define(model.Clauses{Expression: model.ParseExpression(sql), Attributes: "COMMENT 'born, note'"})
	}
	from.Keys = append(from.Keys, key("born", "id"), key("id", "note"), key("twice"), model.Key{Parts: []model.KeyPart{{Expression: model.ParseExpression("month(born)")}}})
	from.Checks = []model.Check{{Expression: model.ParseExpression("`born` > 'note'")}, {Expression: model.ParseExpression("note <> ''")}}
	from.Partitions = model.ParseExpression("PARTITION BY KEY (`note`)")
	from.ForeignKeys = []model.ForeignKey{
		{Columns: []string{"born"}, Parent: name("shop.days"), ParentColumns: []string{"day"}},
		{Columns: []string{"note"}, Parent: name("shop.notes"), ParentColumns: []string{"id"}},
	}
	route := bind(t, from, jobfile.Rule{To: "u", Columns: columns("note", "", "since", "BORN", "born", "")},
		jobfile.Rule{Table: "shop.days", To: "dates", Columns: columns("date", "day", "day", "")})
	to := route.To
	assert.Equal(t, name("shop.u"), to.Name)
	assert.Equal(t, []string{"id int", "since date", "year int GENERATED ALWAYS AS (year(`since`)) STORED COMMENT 'born, note'"}, definitions(to))
	assert.Equal(t, []int{0, 1, 3}, route.Origin)
	assert.Equal(t, []string{"born", "note"}, route.Reads)
	require.Len(t, to.Keys, 3)
	assert.Equal(t, key("since", "id").Parts, to.Keys[1].Parts)
	assert.Equal(t, "month(`since`)", to.Keys[2].Parts[0].Expression.SQL)
	assert.Equal(t, []model.Check{{Expression: model.ParseExpression("`since` > 'note'")}}, to.Checks)
	assert.Empty(t, to.Partitions)
	assert.Equal(t, []model.ForeignKey{{Columns: []string{"since"}, Parent: name("shop.dates"), ParentColumns: []string{"date"}}}, to.ForeignKeys)
	assert.Equal(t, "born", from.Keys[1].Parts[0].Column)
}

func TestSwapMakesAReverseTable(t *testing.T) {
	from := table(t, "user:int", "friend:bigint")
	from.Keys = []model.Key{key("user", "friend"), key("friend")}
	route := bind(t, from, jobfile.Rule{Columns: columns("user", "friend", "friend", "user"), ShardBy: "friend"})
	assert.Equal(t, []string{"user bigint", "friend int"}, definitions(route.To))
	assert.Equal(t, [][]model.KeyPart{key("user", "friend").Parts, key("user").Parts}, [][]model.KeyPart{route.To.Keys[0].Parts, route.To.Keys[1].Parts})
	assert.Equal(t, "0:>2,1", routed(route, 2, "", "1,2", false))
}

func TestKeysStayOnARecomputedColumn(t *testing.T) {
	from := table(t, "id:int", "price:decimal(5,2)")
	from.Columns[0].AutoIncrement = true
	list := append(columns("old", "id", "id", "id * 10"), jobfile.ColumnRule{Name: "price", Expression: "price * 100", Type: "int"})
	route := bind(t, from, jobfile.Rule{Columns: list})
	assert.Equal(t, []int{-1, -1, 0}, route.Origin)
	assert.Equal(t, []int{0}, route.To.Identity())
	assert.Equal(t, []bool{true, false}, []bool{route.To.Columns[0].AutoIncrement, route.To.Columns[2].AutoIncrement})
	assert.Equal(t, "0:>70,199,7", routed(route, 0, "", "7,1.99", false))
	assert.Contains(t, routed(route, 0, "", "2000000000,1.99", false), "out of range")

	for cause, list := range map[string][]jobfile.ColumnRule{"did you mean price?": columns("prise", ""), "every column": columns("id", "", "price", "")} {
		_, err := bindIn(t, job(jobfile.Rule{Table: "*.*", Columns: list}), from)
		assert.ErrorContains(t, err, cause)
	}
}
