package accounts

import (
	"maps"
	"slices"
	"strings"

	"binraft/applier/model"
)

// Source is one of a job's sources, and where its parts go on one shard.
type Source struct {
	Book *Book
	// Schemas has the shard's name for each of the job's schemas, or "" for one whose grants go to its tables one by one.
	Schemas map[string]string
	// Objects has the job's tables, and the views and routines that the shard has or is to get.
	Objects []Object
}

// Object is a table, a view or a routine.
type Object struct {
	// Routine is PROCEDURE, FUNCTION or empty.
	Routine  string
	From, To model.Name
	// Columns has, for each column of To, the column of From whose grants it gets. It is nil if all keep their names.
	Columns map[string]string
}

// origin is an object of a source.
type origin struct {
	*Source
	Object
}

func (o origin) from(column string) object {
	return object{o.Routine, o.From.Schema, o.From.Table, column}
}

// scope takes grants from the sources' names to a shard's.
type scope struct {
	sources []*Source
	// origins has all that merges into each of the shard's objects, and inSchema all that goes into each of its schemas.
	origins  map[object][]origin
	inSchema map[string][]origin
}

func newScope(sources []*Source) *scope {
	s := &scope{sources: sources, origins: map[object][]origin{}, inSchema: map[string][]origin{}}
	for _, source := range sources {
		for _, o := range source.Objects {
			to := object{routine: o.Routine, schema: o.To.Schema, name: o.To.Table}
			s.origins[to], s.inSchema[to.schema] = append(s.origins[to], origin{source, o}), append(s.inSchema[to.schema], origin{source, o})
		}
	}
	return s
}

// Schemas returns those on the shard that some sources go into.
func Schemas(sources []*Source) (all []string) {
	for _, source := range sources {
		all = slices.AppendSeq(all, maps.Values(source.Schemas))
		for _, o := range source.Objects {
			all = append(all, o.To.Schema)
		}
	}
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(schema string) bool { return schema == "" })
}

// translation is an account's own grants on the job's schemas, under the shard's names.
type translation struct {
	// wanted has schemas by their names, and no patterns. tooWide would also open rows of the job that the account may not reach on the sources.
	wanted, tooWide grantSet
}

func (s *scope) translate(name Name) translation {
	t := translation{grantSet{}, grantSet{}}
	holders := map[*Source][]*account{}
	for _, source := range s.sources {
		holders[source] = source.Book.closure(name)
	}
	// Where things merge, a grant is carried only if the account has it on each of them.
	offer := func(to object, privilege string, origins []origin, from func(origin) object) bool {
		everywhere := !slices.ContainsFunc(origins, func(o origin) bool { return !o.Book.holds(holders[o.Source], privilege, from(o)) })
		if everywhere {
			t.wanted.add(to, privilege)
		}
		return everywhere
	}
	for _, source := range s.sources {
		a := source.Book.accounts[name]
		for schema, placed := range source.Schemas {
			if placed == "" {
				continue
			}
			for privilege := range source.wholeSchema(a, schema) {
				to := object{schema: placed}
				if !offer(to, privilege, s.inSchema[placed], func(o origin) object { return o.from("") }) && !isTablePrivilege(privilege) && !isRoutinePrivilege(privilege) {
					t.tooWide.add(to, privilege)
				}
			}
		}
	}
	for _, source := range s.sources {
		if a := source.Book.accounts[name]; a != nil {
			s.translateObjects(source, a, t, offer)
		}
	}
	return t
}

func (source *Source) wholeSchema(a *account, schema string) privileges {
	if a == nil {
		return nil
	}
	held, _ := source.Book.onSchema(a, schema)
	return held
}

// translateObjects offers an account's grants on single objects and columns, and what its grants on schemas give on objects that those do not reach on the shard.
func (s *scope) translateObjects(source *Source, a *account, t translation, offer func(object, string, []origin, func(origin) object) bool) {
	onSchemas, onColumns := map[string]privileges{}, map[object][]object{}
	for schema := range source.Schemas {
		onSchemas[schema] = source.wholeSchema(a, schema)
	}
	for on := range a.granted {
		if table := (object{schema: on.schema, name: on.name}); on.column != "" {
			onColumns[table] = append(onColumns[table], on)
		}
	}
	for _, o := range source.Objects {
		from, to := source.Book.key(origin{source, o}.from("")), object{routine: o.Routine, schema: o.To.Schema, name: o.To.Table}
		held := maps.Clone(a.granted[from])
		for privilege := range onSchemas[o.From.Schema] {
			applies := o.Routine == "" && isTablePrivilege(privilege) || o.Routine != "" && isRoutinePrivilege(privilege)
			if applies && !t.wanted[object{schema: to.schema}][privilege] {
				if held == nil {
					held = privileges{}
				}
				held[privilege] = true
			}
		}
		for privilege := range held {
			if !offer(to, privilege, s.origins[to], func(o origin) object { return o.from("") }) {
				t.tooWide.add(to, privilege)
			}
		}
		for _, on := range onColumns[from] {
			for _, column := range o.columnsFrom(on.column) {
				toColumn := object{schema: to.schema, name: to.name, column: column}
				for privilege := range a.granted[on] {
					if !offer(toColumn, privilege, s.origins[to], func(o origin) object { return o.from(o.originOf(column)) }) {
						t.tooWide.add(toColumn, privilege)
					}
				}
			}
		}
	}
}

// columnsFrom returns the columns of To that get the grants on a column of From.
func (o Object) columnsFrom(column string) (all []string) {
	if o.Columns == nil {
		return []string{column}
	}
	for to, from := range o.Columns {
		if strings.EqualFold(from, column) {
			all = append(all, to)
		}
	}
	return all
}

// originOf is "" for a column that only a grant on the whole table reaches.
func (o Object) originOf(column string) string {
	if o.Columns == nil {
		return column
	}
	for to, from := range o.Columns {
		if strings.EqualFold(to, column) {
			return from
		}
	}
	return ""
}
