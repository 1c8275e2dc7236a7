package preflight

import (
	"slices"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

// checkReplicaFilters refuses a copy from a replica that may not have applied every change of the selected tables.
func (in *inspection) checkReplicaFilters(s server) error {
	if !in.Require(s.account, grants.Need{Privilege: "REPLICATION CLIENT", Reason: "to see whether this replica's filters hold back changes of the tables"}) {
		return nil
	}
	channels, err := s.Query("SHOW " + s.ReplicaWord() + " STATUS")
	if err != nil {
		return err
	}
	visible, err := in.visibleTables(s.Conn)
	for _, channel := range channels {
		if option := in.blockingFilter(channel, visible); option != "" {
			in.Refuse("%s replicates with %s=%s, so its selected tables may be missing or stale: name the cluster's source in source.url, or a replica without that filter",
				s.Addr(), strings.ReplaceAll(option, "_", "-"), channel[option])
		}
	}
	return err
}

// blockingFilter returns a column of SHOW REPLICA STATUS whose filter may hold back a selected table.
// The replica lacks what it filters, so the job file's patterns count as well as the tables that it has.
func (in *inspection) blockingFilter(channel client.Row, visible []model.Name) string {
	list := func(column string) []string {
		return strings.FieldsFunc(channel[column], func(r rune) bool { return strings.ContainsRune(",()", r) })
	}
	tables, whole := in.named()
	schemas, open := in.schemas(visible), len(in.schemaPatterns()) > 0
	selected := func(entry string) bool {
		schema, table, _ := strings.Cut(entry, ".")
		return in.Selection.Selects(model.Name{Schema: schema, Table: table})
	}
	mayBeSelected := func(entry string) bool {
		schema, table, _ := strings.Cut(entry, ".")
		return open && (in.Selection.SelectsSchema(schema) || strings.ContainsAny(schema, "%_")) ||
			slices.ContainsFunc(whole, func(name model.Name) bool { return grants.Like(schema, name.Schema) }) && (strings.ContainsAny(table, "%_") || selected(entry)) ||
			slices.ContainsFunc(tables, func(name model.Name) bool { return grants.Like(entry, name.String()) })
	}
	passes := func(name model.Name) bool {
		return slices.Contains(list("replicate_do_table"), name.String()) ||
			slices.ContainsFunc(list("replicate_wild_do_table"), func(entry string) bool { return grants.Like(entry, name.String()) })
	}
	tables = append(tables, whole...)
	allPass := !open && !slices.ContainsFunc(tables, func(name model.Name) bool { return !passes(name) })
	switch only := list("replicate_do_db"); {
	case len(only) > 0 && (open || slices.ContainsFunc(schemas, func(schema string) bool { return !slices.Contains(only, schema) })):
		return "replicate_do_db"
	case len(only) == 0 && slices.ContainsFunc(list("replicate_ignore_db"), in.Selection.SelectsSchema):
		return "replicate_ignore_db"
	case slices.ContainsFunc(list("replicate_rewrite_db"), in.Selection.SelectsSchema):
		return "replicate_rewrite_db"
	case slices.ContainsFunc(list("replicate_ignore_table"), selected):
		return "replicate_ignore_table"
	case slices.ContainsFunc(list("replicate_wild_ignore_table"), mayBeSelected):
		return "replicate_wild_ignore_table"
	case channel["replicate_do_table"] != "" && !allPass:
		return "replicate_do_table"
	case channel["replicate_wild_do_table"] != "" && !allPass:
		return "replicate_wild_do_table"
	}
	return ""
}
