package applier

import (
	"slices"

	"binraft/applier/model"
	"binraft/applier/rules"
)

// feed is the way from one version of a source table to every outlet.
type feed struct {
	source int
	from   *model.Table
	// route is nil for a table of which only the name is known.
	route *rules.Route
	// shape is the table after the rules, and placed the same under each outlet's names.
	shape  *model.Table
	placed []*model.Table
	keyed  bool
	// lag is set while the target table has had an ALTER that this one has not.
	lag *projection
}

// feeder is a source table.
type feeder struct {
	source int
	name   model.Name
}

func (r *runner) selected(source int) []*model.Table {
	tables := slices.Clone(r.state.Sources[source].Catalog.Tables())
	return slices.DeleteFunc(tables, func(t *model.Table) bool { return !r.inputs[source].rules.Selects(t.Name) })
}

// mergeName is equal for target tables that are one on some outlet.
func (r *runner) mergeName(target model.Name) model.Name {
	if slices.ContainsFunc(r.outlets, func(o *outlet) bool { return o.URL.Can.PathIsSchema && o.URL.Database() != "" }) {
		target.Schema = ""
	}
	return target
}

func (r *runner) targetOf(f feeder) model.Name {
	return r.mergeName(r.inputs[f.source].rules.Rename(f.name))
}

// indexFeeders derives anew what depends on the catalogs.
func (r *runner) indexFeeders() {
	r.feeders = map[model.Name][]feeder{}
	for i, in := range r.inputs {
		known := in.feeds
		in.feeds = map[*model.Table]*feed{}
		for _, table := range r.selected(i) {
			// A feed that stays spares the writers a new look at their table.
			if f := known[table]; f != nil && f.lag == nil && len(r.state.Sources[i].Leads) == 0 {
				in.feeds[table] = f
			}
			from := feeder{i, table.Name}
			r.feeders[r.targetOf(from)] = append(r.feeders[r.targetOf(from)], from)
		}
	}
}

func (r *runner) shared(target model.Name) bool { return len(r.feeders[r.mergeName(target)]) > 1 }

func (r *runner) feedOf(f feeder) (*feed, error) {
	return r.feed(f.source, r.state.Sources[f.source].Catalog.Table(f.name))
}

func (r *runner) feed(source int, table *model.Table) (*feed, error) {
	in := r.inputs[source]
	if f := in.feeds[table]; f != nil {
		return f, nil
	}
	f := &feed{source: source, from: table, shape: table.Named(in.rules.Rename(table.Name))}
	if table.Unknown == "" {
		var err error
		if f.route, err = in.rules.Bind(table); err != nil {
			return nil, err
		}
		f.shape, f.lag = project(f.route.To, table.Name, r.state.Sources[source].Leads)
	}
	f.keyed = f.shape.Identity() != nil
	for _, o := range r.outlets {
		placed := f.shape.Named(o.URL.Place(f.shape.Name))
		placed.ForeignKeys, placed.SchemaCollation = slices.Clone(placed.ForeignKeys), r.state.Sources[source].Catalog.SchemaCollation(table.Name.Schema)
		for i := range placed.ForeignKeys {
			key := &placed.ForeignKeys[i]
			if j := slices.IndexFunc(table.ForeignKeys, func(k model.ForeignKey) bool { return k.Name == key.Name }); j >= 0 {
				key.Parent = r.place(source, o, table.ForeignKeys[j].Parent)
			}
		}
		f.placed = append(f.placed, placed)
	}
	in.feeds[table] = f
	return f, nil
}

// place returns a source table's name on an outlet.
func (r *runner) place(source int, o *outlet, name model.Name) model.Name {
	return o.URL.Place(r.inputs[source].rules.Rename(name))
}

// eachTarget calls do with the place of each target's first outlet, and its number of shards as rules count them.
func (r *runner) eachTarget(do func(first, shards int) error) error {
	first := 0
	for i := range r.job.Targets {
		target, shards := &r.job.Targets[i], 0
		if target.Sharded {
			shards = len(target.Shards)
		}
		if err := do(first, shards); err != nil {
			return err
		}
		first += len(target.Shards)
	}
	return nil
}
