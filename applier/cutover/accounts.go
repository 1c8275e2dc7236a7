package cutover

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/cutover/accounts"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/mysql/client"
)

// Accounts tells what became of the accounts that have grants on the job's schemas.
type Accounts struct {
	// Created are new on some target. Granted have got grants or roles, be they new or not.
	Created []string `json:"created,omitempty"`
	Granted []string `json:"granted,omitempty"`
	// Lacking is what the targets still lack.
	Lacking []accounts.Gap `json:"lacking,omitempty"`
	// Notes also say why the accounts of a server could not be compared.
	Notes []string `json:"notes,omitempty"`
}

// readAccounts returns nil if it cannot, which refuses only a cutover that is to carry them.
func (v *inspection) readAccounts(conn *client.Bulk, on server) *accounts.Book {
	fix := on.account.GrantsFor(accounts.ReadNeed())
	book, err := accounts.Read(conn)
	switch {
	case err == nil:
		return book
	case v.options.Accounts && fix != nil:
		v.report.Require(on.account, accounts.ReadNeed())
	case v.options.Accounts:
		v.report.Note(fmt.Errorf("cannot read the accounts: %w", err))
	case fix != nil:
		add(&v.accounts.Notes, fmt.Sprintf("not compared, as %s may not see them on %s; for that, run there: %s", on.account.Name, conn.Addr(), strings.Join(fix, " ")))
	default:
		add(&v.accounts.Notes, fmt.Sprintf("not compared, as they cannot be read: %v", err))
	}
	return nil
}

// planAccounts works out what a shard lacks of them. It follows planObjects, as only an object that the shard will have can have grants.
func (v *inspection) planAccounts(conn *client.Bulk, s *shard, has existing) {
	target := v.readAccounts(conn, s.server)
	var sources []*accounts.Source
	for _, in := range v.inventories {
		sources = append(sources, in.placeOn(s, has))
	}
	if target == nil || len(sources) < len(v.job.Sources) || slices.ContainsFunc(sources, func(from *accounts.Source) bool { return from.Book == nil }) {
		// What the unseen accounts may take is listed now, so that one round of grants is enough.
		if v.options.Accounts {
			v.mayRequire(s.server.account, accounts.MostNeeds(s.server.version, accounts.Schemas(sources))...)
		}
		return
	}
	plan := accounts.Compare(sources, target, s.url.String(), v.options.LeaveOutAccounts)
	if !v.options.Accounts {
		v.accounts.Lacking = slices.Concat(v.accounts.Lacking, plan.Gaps(), plan.Left)
		return
	}
	s.accounts, v.accounts.Lacking = plan, append(v.accounts.Lacking, plan.Left...)
	plan.Require(&v.report, s.server.account)
	for _, note := range plan.Notes() {
		add(&v.accounts.Notes, note)
	}
}

// placeOn says where the schemas and objects of a source are on a shard.
func (in *inventory) placeOn(s *shard, has existing) *accounts.Source {
	source := &accounts.Source{Book: in.accounts, Schemas: map[string]string{}}
	for _, schema := range in.schemas {
		source.Schemas[schema] = s.url.Place(in.selection.Rename(model.Name{Schema: schema})).Schema
	}
	stays := map[string]bool{}
	for _, route := range in.routes {
		to := s.url.Place(route.To.Name)
		source.Objects = append(source.Objects, accounts.Object{From: route.From.Name, To: to, Columns: columnOrigins(route)})
		stays[route.From.Name.Schema] = stays[route.From.Name.Schema] || to.Schema == source.Schemas[route.From.Name.Schema]
	}
	// Where rules take each of a schema's tables elsewhere, a schema of its name on the shard is not the job's.
	for schema, some := range stays {
		if !some {
			source.Schemas[schema] = ""
		}
	}
	for _, o := range in.objects {
		to := in.placed(o, s.url)
		if o.Kind == "view" || isRoutine(o.Kind) {
			if indexOf(has.objects, o.Kind, to) >= 0 || indexOf(s.viewsAndRoutines, o.Kind, to) >= 0 {
				source.Objects = append(source.Objects, accounts.Object{Routine: routineWord(o), From: o.Name, To: to})
			}
		}
	}
	return source
}

func routineWord(o catalog.Object) string {
	if isRoutine(o.Kind) {
		return strings.ToUpper(o.Kind)
	}
	return ""
}

// columnOrigins lets a copy of a column have its grants, and a computed one those of the column that it replaces.
func columnOrigins(route *rules.Route) map[string]string {
	origins := map[string]string{}
	for i, column := range route.To.Columns {
		if !route.Reshaped || route.Origin[i] < 0 && route.From.Index(column.Name) >= 0 {
			origins[column.Name] = column.Name
		} else if route.Origin[i] >= 0 {
			origins[column.Name] = route.From.Columns[route.Origin[i]].Name
		}
	}
	return origins
}

// requireNamedAccountsExist refuses a typing error in Options.LeaveOutAccounts.
func (v *inspection) requireNamedAccountsExist() {
	for _, name := range v.options.LeaveOutAccounts {
		if len(v.inventories) == len(v.job.Sources) && !slices.ContainsFunc(v.inventories, func(in *inventory) bool { return in.accounts == nil || in.accounts.Has(name) }) {
			v.report.Refuse("--leave-out-accounts %q names no account of a source: give USER or USER@HOST", name)
		}
	}
}

// lacksAccounts tells that the shard is still to get accounts or grants.
func (s *shard) lacksAccounts() bool { return s.accounts != nil && s.accounts.Gaps() != nil }

// carryAccounts runs one step of their plans on the shards, and lists the accounts that it names.
func (c *cutover) carryAccounts(ctx context.Context, step func(*accounts.Plan, *client.Bulk) ([]string, error), done string, list *[]string) error {
	for _, s := range c.shards {
		if !s.lacksAccounts() {
			continue
		}
		if err := withSession(ctx, s.url, func(conn *client.Bulk) error {
			names, err := step(s.accounts, conn)
			for _, name := range names {
				c.log.Infof("%s the account %s on %s", done, name, s.url)
				add(list, name)
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// noteAccounts takes a preflight's findings into the result, and logs those that are new, as there is still time to stop.
func (c *cutover) noteAccounts(found Accounts) {
	known := &c.result.Accounts
	for _, gap := range found.Lacking {
		if !slices.ContainsFunc(known.Lacking, func(other accounts.Gap) bool { return other.String() == gap.String() }) {
			c.log.Warnf("the account %s", gap)
		}
	}
	known.Lacking = found.Lacking
	for _, note := range found.Notes {
		add(&known.Notes, note)
	}
}
