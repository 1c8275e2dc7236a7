package cutover

import (
	"slices"

	"binraft/applier/check"
	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
	"binraft/internal/mysql/grants"
)

// cannotCreate is a format that takes a server, and what is to be created there.
const cannotCreate = "%s does not let its account create %s: SET GLOBAL log_bin_trust_function_creators = 1 there, or grant it SUPER"

// needsToSee is what it takes to list the objects of a kind, and to read their definitions.
func needsToSee(kind, schema string) []grants.Need {
	on, reason := grants.Schema(schema), "to see "+kind+"s"
	switch kind {
	case "view":
		return grants.Each(on, reason, "SELECT", "SHOW VIEW")
	case "event":
		return grants.Each(on, reason, "EVENT")
	case "trigger":
		// Its table is one of the job's, for which that is required anyway.
		return nil
	}
	return grants.Each(grants.Object{}, "to see routines", "SHOW_ROUTINE")
}

// needsToCreate is what it takes to create an object of a kind, besides seeing it.
func needsToCreate(kind, schema string) []grants.Need {
	if kind == "view" {
		return grants.Each(grants.Schema(schema), "to create views", "CREATE VIEW")
	} else if isRoutine(kind) {
		return grants.Each(grants.Schema(schema), "to create routines", "CREATE ROUTINE")
	}
	return nil
}

// requireOfSource requires the grants for the guards, and for seeing all that the job's schemas hold: what the account does not see may exist.
func (v *inspection) requireOfSource(in *inventory) {
	account := in.server.account
	v.report.Require(account, grants.Need{Privilege: "REPLICATION CLIENT", Reason: "to see that the server is no replica, and that it logs every table"})
	v.report.Require(account, grants.Each(grants.Schema(model.OwnSchema), "for the table that the guards read", "CREATE", "DROP", "SELECT", "INSERT", "UPDATE", "LOCK TABLES")...)
	if !in.server.mayCreateTriggers() {
		v.report.Refuse(cannotCreate, in.url, "the triggers that guard its tables")
	}
	for _, route := range in.routes {
		table := route.From.Name
		if !v.report.Require(account, grants.OnTable(table.Schema, table.Table, "to see triggers, and to guard the tables", "TRIGGER")...) {
			add(&v.unlisted, unlisted{table.Schema, "trigger"})
		}
		if route.From.Identity() == nil || route.Reshaped {
			v.mayRequire(account, grants.OnTable(table.Schema, table.Table, "to check tables without a key while they are written", "LOCK TABLES")...)
		}
	}
	for _, schema := range in.schemas {
		if slices.Contains(v.options.LeaveOut, schema+".*") {
			continue
		}
		if !v.report.Require(account, grants.Need{Privilege: "SELECT", On: grants.Schema(schema), Reason: "to see views"}) {
			add(&v.unlisted, unlisted{schema, "view"})
			v.mayRequire(account, needsToSee("view", schema)...)
		} else if slices.ContainsFunc(in.objects, func(o catalog.Object) bool { return o.Kind == "view" && o.Name.Schema == schema }) {
			v.report.Require(account, needsToSee("view", schema)...)
		}
		for _, kind := range []string{"function", "event"} {
			if !v.report.Require(account, needsToSee(kind, schema)...) {
				add(&v.unlisted, unlisted{schema, kind})
				if kind == "event" {
					v.mayRequire(account, anyDefiner, systemDefiner)
				}
			}
		}
	}
}

// requireOfTarget requires the grants on a shard's copies of one source's tables.
func (v *inspection) requireOfTarget(in *inventory, s *shard) {
	for _, route := range in.routes {
		table := s.url.Place(route.To.Name)
		v.report.Require(s.server.account, grants.OnTable(table.Schema, table.Table, "to check the rows", "SELECT")...)
		v.report.Require(s.server.account, grants.OnTable(table.Schema, table.Table, "to see triggers, and to create them", "TRIGGER")...)
		if counterOf(route.To) >= 0 {
			v.report.Require(s.server.account, grants.OnTable(table.Schema, table.Table, "to raise AUTO_INCREMENT counters", "ALTER")...)
		}
	}
	v.mayRequire(s.server.account, check.TargetLogNeeds()...)
	for _, u := range v.unlisted {
		v.expect(s, s.url.Place(model.Name{Schema: u.schema}).Schema, u.kind)
	}
}

// expect lists what a shard would need if the source had objects of a kind that its account cannot list, so that one round of grants is enough.
func (v *inspection) expect(s *shard, schema, kind string) {
	v.mayRequire(s.server.account, slices.Concat(needsToSee(kind, schema), needsToCreate(kind, schema), []grants.Need{anyDefiner, systemDefiner})...)
	if kind == "view" || kind == "function" {
		v.mayRequire(s.server.account, grants.Need{Privilege: "EXECUTE", On: grants.Schema(schema), Reason: "to create views that call functions"})
	}
	if (kind == "trigger" || kind == "function") && !s.server.trustsCreators {
		v.report.Refuse(cannotCreate, s.url, "triggers and functions, which the source may have")
	}
}
