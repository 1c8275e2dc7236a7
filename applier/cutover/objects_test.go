package cutover

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

func shop(name string) model.Name { return model.Name{Schema: "shop", Table: name} }

func TestAnObjectThatTheTargetHasMayDiffer(t *testing.T) {
	now := catalog.Object{Kind: "procedure", Name: shop("CalcTotal"), SQL: "CREATE DEFINER=`a`@`%` PROCEDURE new"}
	old := catalog.Object{SQL: "old"}
	changed := []checkpoint.Omission{{Kind: "procedure", Name: shop("calctotal"), Change: true}}
	uncopied := []checkpoint.Omission{{Kind: now.Kind, Name: now.Name}}

	assert.True(t, mayDiffer(now, old, "", false, false, changed), "a routine's name has no case")
	assert.False(t, mayDiffer(now, catalog.Object{SQL: "CREATE DEFINER=`b`@`%` PROCEDURE\n new"}, "", true, true, changed))
	assert.False(t, mayDiffer(now, old, now.SQL, true, true, changed), "the target only spells it differently")
	assert.True(t, mayDiffer(now, old, "old", false, true, changed), "it changed after the cutover had created it")
	assert.False(t, mayDiffer(now, old, "", false, false, uncopied), "rewritten by hand for other tables")
	assert.True(t, mayDiffer(now, old, "", false, true, uncopied), "it was there before the job")
	assert.True(t, mayDiffer(now, old, "", true, true, nil), "the same version would print the same text")
	assert.False(t, mayDiffer(now, old, "", false, true, nil), "another version prints the job's copy")
	assert.True(t, mayDiffer(now, old, "", false, false, []checkpoint.Omission{{Unlisted: true}}))
}

func inventoryOf(t *testing.T, tables ...string) *inventory {
	selection, err := rules.New(t.Context(), &jobfile.Job{Sources: []jobfile.Source{{}}, Tables: []string{"shop.*"}}, 0)
	assert.NoError(t, err)
	in := &inventory{selection: selection}
	for _, name := range tables {
		table := &model.Table{Name: shop(name)}
		in.routes = append(in.routes, &rules.Route{From: table, To: table, Reshaped: name == "users"})
	}
	return in
}

func TestAnObjectFitsUnlessItNamesATableThatChanges(t *testing.T) {
	in := inventoryOf(t, "orders", "users", "parts")
	in.others = []model.Name{{Schema: "audit", Table: "log"}, shop("a`b"), shop("there")}
	for sql, named := range map[string]string{
		"CREATE DEFINER=`users`@`%` TRIGGER t ON orders SET NEW.users_seen = log": "",
		"SELECT * FROM there":             "",
		"SELECT * FROM `USERS`":           "shop.users",
		"PREPARE s FROM 'DELETE users'":   "shop.users",
		"PREPARE s FROM @text":            "shop.users",
		"UPDATE parts SET n = 0":          "shop.parts",
		"INSERT INTO audit.log SET n = 0": "audit.log",
		"SELECT * FROM `a``b`":            "shop.a`b",
	} {
		why := in.whyNotCopyable(catalog.Object{Name: shop("o"), SQL: sql}, endpoint.URL{}, map[model.Name]bool{shop("parts"): true}, map[model.Name]bool{shop("there"): false})
		assert.Equal(t, named == "", why == "", sql)
		assert.Contains(t, why, named, sql)
	}
}

func TestAnOnlineSchemaChangeIsRecognised(t *testing.T) {
	in := inventoryOf(t, "orders", "_orders_new", "orders_new", "_carts_new", "_orders_del", "_orders_old")
	in.others = []model.Name{shop("_orders_gho"), shop("__orders_new"), shop("lhmn_orders"), {Schema: "other", Table: "_orders_gho"}}
	in.objects = []catalog.Object{{Kind: "trigger", Name: shop("pt_osc_shop_orders_ins")}, {Kind: "trigger", Name: shop("audit")}}
	triggers, tables := in.schemaChanges()
	assert.Equal(t, []model.Name{shop("pt_osc_shop_orders_ins")}, triggers)
	assert.ElementsMatch(t, []model.Name{shop("_orders_new"), shop("_orders_gho"), shop("__orders_new"), shop("lhmn_orders")}, tables)
}

func TestSeriesOfIDsOverlap(t *testing.T) {
	assert.True(t, series{1, 1}.overlaps(series{1, 1}))
	assert.False(t, series{1, 3}.overlaps(series{3, 3}))
	assert.True(t, series{1, 2}.overlaps(series{2, 3}))
	assert.False(t, series{1, 2}.overlaps(series{2, 4}))
	assert.True(t, series{1, 2}.overlaps(series{4, 2}))
}
