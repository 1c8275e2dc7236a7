package cutover

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"binraft/applier/check"
	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/cutover/accounts"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// inventory is what one source has in the job's schemas.
type inventory struct {
	url       endpoint.URL
	server    server
	selection *rules.Rules
	// schemas are those of which the job takes a table, or would take any.
	schemas []string
	// routes has the job's tables, and others the other tables that the account sees, with the views of other schemas.
	routes []*rules.Route
	others []model.Name
	// objects lacks the guards, and the triggers of other tables.
	objects []catalog.Object
	events  map[model.Name]event
	// running has the enabled events that are not left out.
	running []model.Name
	// working has the tables that the job knows to be an online schema change's.
	working []model.Name
	// accounts is nil if they cannot be read.
	accounts *accounts.Book
}

// listTables returns the tables and views that the account sees outside MySQL's schemas and binraft's. A view is true.
func listTables(conn *client.Bulk) (map[model.Name]bool, error) {
	rows, err := conn.Query("SELECT table_schema AS s, table_name AS t, table_type AS kind FROM information_schema.tables " +
		"WHERE table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema', " + sqllex.QuoteString(model.OwnSchema) + ")")
	tables := map[model.Name]bool{}
	for _, row := range rows {
		tables[model.Name{Schema: row["s"], Table: row["t"]}] = row["kind"] == "VIEW"
	}
	return tables, err
}

func (in *inventory) read(conn *client.Bulk) (err error) {
	if in.server, err = describe(conn); err != nil {
		return err
	}
	if err := in.readTables(conn); err != nil {
		return err
	}
	if in.objects, err = catalog.Objects(conn, in.hasSchema); err != nil {
		return err
	}
	in.objects = slices.DeleteFunc(in.objects, func(o catalog.Object) bool {
		return o.Kind == "trigger" && (strings.HasPrefix(o.Name.Table, check.GuardPrefix) || !in.selection.Selects(tableOf(o)))
	})
	in.events, err = readEvents(conn)
	return err
}

func (in *inventory) readTables(conn *client.Bulk) error {
	definitions, err := catalog.Load(conn, in.selection.SelectsSchema)
	if err != nil {
		return err
	}
	for _, table := range definitions.Tables() {
		if !in.selection.Selects(table.Name) {
			continue
		}
		add(&in.schemas, table.Name.Schema)
		// The job's preflight and the check refuse a table that cannot be read.
		if table.Unknown == "" {
			route, err := in.selection.Bind(table)
			if err != nil {
				return err
			}
			in.routes = append(in.routes, route)
		}
	}
	schemas, err := conn.Query("SELECT schema_name AS s FROM information_schema.schemata")
	if err != nil {
		return err
	}
	for _, row := range schemas {
		if in.selection.OwnsSchema(row["s"]) {
			add(&in.schemas, row["s"])
		}
	}
	tables, err := listTables(conn)
	for name, isView := range tables {
		if isView && !in.hasSchema(name.Schema) || !isView && !in.selection.Selects(name) {
			in.others = append(in.others, name)
		}
	}
	slices.SortFunc(in.others, model.Name.Compare)
	return err
}

func (in *inventory) hasSchema(schema string) bool { return slices.Contains(in.schemas, schema) }

// placed returns the name that an object has on a shard. A trigger goes with its table.
func (in *inventory) placed(object catalog.Object, on endpoint.URL) model.Name {
	anchor := object.Name
	if object.Kind == "trigger" {
		anchor = tableOf(object)
	}
	return model.Name{Schema: on.Place(in.selection.Rename(anchor)).Schema, Table: object.Name.Table}
}

func tableOf(trigger catalog.Object) model.Name {
	return model.Name{Schema: trigger.Name.Schema, Table: trigger.Table}
}

// shadowName matches the tables that pt-online-schema-change, gh-ost, Spirit, LHM and Facebook's OnlineSchemaChange fill beside the one that they alter.
var shadowName = regexp.MustCompile(`(?s)^(?:(_+.+)_(?:new|gho|ghc|chkpnt)|lhmn_(.+)|__osc_(?:new|chg)_(.+))$`)

// schemaChanges returns the signs of an online schema change of one of the job's tables.
func (in *inventory) schemaChanges() (triggers, tables []model.Name) {
	for _, o := range in.objects {
		if o.Kind == "trigger" && slices.ContainsFunc([]string{"pt_osc_", "lhmt_", "__osc_"}, func(prefix string) bool { return strings.HasPrefix(o.Name.Table, prefix) }) {
			triggers = append(triggers, o.Name)
		}
	}
	candidates := slices.Clone(in.others)
	for _, route := range in.routes {
		candidates = append(candidates, route.From.Name)
	}
	for _, name := range candidates {
		if in.isHidden(name) {
			continue
		}
		match := shadowName.FindStringSubmatch(name.Table)
		// pt-online-schema-change adds underscores until the name is free.
		if match != nil && slices.ContainsFunc(in.routes, func(r *rules.Route) bool {
			original := r.From.Name
			return original.Schema == name.Schema && strings.TrimLeft(original.Table, "_") == strings.TrimLeft(match[1]+match[2]+match[3], "_")
		}) {
			tables = append(tables, name)
		}
	}
	return triggers, tables
}

// isHidden tells a table that the job takes for an online schema change's, and so does not copy.
func (in *inventory) isHidden(name model.Name) bool {
	return slices.Contains(in.working, name) && !in.selection.Selects(name)
}

// ghosts returns the hidden tables that a tool is filling. Without one, what else a tool has left is no sign of work.
func (in *inventory) ghosts() []model.Name {
	return slices.DeleteFunc(slices.Clone(in.others), func(name model.Name) bool {
		role, _ := rules.WorkingTable(name)
		return role != rules.Ghost || !in.isHidden(name)
	})
}

// mentions tells whether a statement, in lower case, may name something. It looks into strings too, which a routine may run.
func mentions(sql, name string) bool {
	isPart := func(at int) bool {
		return at >= 0 && at < len(sql) && (sql[at] >= 'a' && sql[at] <= 'z' || sql[at] >= '0' && sql[at] <= '9' || sql[at] == '_' || sql[at] == '$')
	}
	name = strings.ToLower(name)
	for _, spelled := range []string{name, strings.ReplaceAll(name, "`", "``")} {
		for from := 0; ; from++ {
			next := strings.Index(sql[from:], spelled)
			if next < 0 {
				break
			}
			if from += next; !isPart(from-1) && !isPart(from+len(spelled)) {
				return true
			}
		}
	}
	return false
}

// whyNotCopyable says why an object's text would not mean on a shard what it means on the source, or returns "".
// merged has the tables of the job that others merge with, by their names after the rules, and present those that the shard has.
func (in *inventory) whyNotCopyable(object catalog.Object, on endpoint.URL, merged, present map[model.Name]bool) string {
	if placed := in.placed(object, on); placed != object.Name {
		return "its schema is named " + placed.Schema + " there"
	}
	sql := strings.ToLower(withoutDefiner(object.SQL))
	named := func(table model.Name) bool {
		return mentions(sql, table.Table) && (table.Schema == object.Name.Schema || mentions(sql, table.Schema))
	}
	for _, route := range in.routes {
		from, to := route.From.Name, on.Place(route.To.Name)
		switch {
		case from == to && !route.Reshaped && !merged[to]:
		case named(from):
			return fmt.Sprintf("it names %s, which the job renames, merges or gives other columns", from)
		case from.Schema == object.Name.Schema && mentions(sql, "prepare"):
			return fmt.Sprintf("it prepares statements, and so may name %s, which the job renames, merges or gives other columns", from)
		}
	}
	for _, other := range in.others {
		if _, has := present[other]; !has && named(other) {
			return fmt.Sprintf("it names %s, which is not in the job, and which the target's account does not see there", other)
		}
	}
	return ""
}
