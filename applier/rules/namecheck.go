package rules

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/suggest"
)

// The keys of a job file that name tables.
const (
	keyTables  = "tables"
	keyExclude = "exclude"
	keyRules   = "rules"
)

// NameCheck finds the names in a job file that match nothing, as after a typing error. Such a name
// would leave a table behind, or let through what it was meant to withhold.
type NameCheck struct {
	entries []*entry
	// fresh tells that no name was checked before. missing has an error for each source URL whose schema does not exist.
	fresh   bool
	missing []error
	// tables are those that were counted, and schemas have names with an empty Table.
	tables, views, schemas []model.Name
}

// entry is one name or pattern of the job file.
type entry struct {
	key, text string
	pattern   pattern
	matched   bool
	// why says what kept a rule from a table that it matches.
	why string
}

// NewNameCheck checks all names of a job but those in checked, which may be nil. These have matched before, and their tables may be gone.
func NewNameCheck(job *jobfile.Job, checked *checkpoint.Scope) *NameCheck {
	c := &NameCheck{fresh: checked == nil}
	checked = cmp.Or(checked, &checkpoint.Scope{})
	add := func(key, text string, matched bool) {
		c.entries = append(c.entries, &entry{key: key, text: text, pattern: newPattern(text), matched: matched})
	}
	for _, text := range job.Tables {
		add(keyTables, text, slices.Contains(checked.Tables, text))
	}
	for _, text := range job.Exclude {
		add(keyExclude, text, slices.Contains(checked.Exclude, text))
	}
	sameRules := checked.Rules != "" && checked.Rules == job.RulesDigest()
	for _, rule := range job.Rules {
		add(keyRules, rule.Table, sameRules)
	}
	return c
}

// Count takes the names of the source whose rules are r.
func (c *NameCheck) Count(r *Rules, names catalog.Listing) {
	for _, name := range names.Tables {
		c.CountTable(r, name)
	}
	for _, child := range r.Inherited() {
		c.match(r, child.From, func(e *entry) bool { return e.key != keyRules || r.ruleFor(child.From).Table == e.text })
	}
	for _, name := range names.Views {
		c.views = append(c.views, name)
		c.match(r, name, func(e *entry) bool { return e.key == keyExclude })
	}
	for schema := range names.Collations {
		name := model.Name{Schema: schema}
		c.schemas = append(c.schemas, name)
		c.match(r, name, func(e *entry) bool { return e.key != keyRules })
	}
}

// CountTable takes a table that the source has, has had, or will have further on in the log.
func (c *NameCheck) CountTable(r *Rules, name model.Name) {
	c.tables = append(c.tables, name)
	c.match(r, name, func(e *entry) bool {
		if e.key != keyRules {
			return e.key == keyExclude || r.reachesSchema(e.pattern, name.Schema)
		}
		switch applies := r.ruleFor(name); {
		case applies.Table != e.text:
			e.why = fmt.Sprintf("the rule for %s comes first and takes %s, and only one applies: put it before that one, or merge them", applies.Table, name)
		// A foreign key follows the `to` of a parent outside the job.
		case r.included(name), !applies.transformsRows() && applies.To != "":
			return true
		case e.why == "":
			e.why = fmt.Sprintf("%s is not in `tables`: add it there, or correct or remove the rule", name)
		}
		return false
	})
}

func (c *NameCheck) match(r *Rules, name model.Name, counts func(*entry) bool) {
	for _, e := range c.entries {
		e.matched = e.matched || r.matches(e.pattern, name) && counts(e)
	}
}

// CountServer takes the names of a MySQL source, and makes its rules match names as that server does.
func (c *NameCheck) CountServer(r *Rules, conn *client.Bulk) (catalog.Listing, error) {
	names, err := catalog.List(conn)
	if err != nil {
		return names, err
	}
	return names, c.CountListing(r, names, conn.Addr(), func(name model.Name) (bool, error) { return catalog.Denied(conn, name) })
}

// CountListing is CountServer for names that the server at addr has listed. denied tells a table that the account may not read.
func (c *NameCheck) CountListing(r *Rules, names catalog.Listing, addr string, denied func(model.Name) (bool, error)) (err error) {
	r.IgnoreCase(names.LowerCase != 0)
	c.Count(r, names)
	schemas := slices.Sorted(maps.Keys(names.Collations))
	if c.fresh && r.database != "" && !slices.ContainsFunc(schemas, func(schema string) bool { return r.foldPart(schema) == r.foldPart(r.database) }) {
		c.missing = append(c.missing, fmt.Errorf("the source %s has no schema %s that its account sees: did you mean %s in its URL?", addr, r.database, suggest.Nearest(r.database, schemas)))
	}
	// An account with grants on single tables may not see the very one that is excluded, and is not told whether it exists.
	for _, e := range c.entries {
		if _, visible := names.Collations[e.pattern.schema]; visible && e.key == keyExclude && !e.matched && e.pattern.literal() && c.misspelling(e, nearMiss) == "" {
			if e.matched, err = denied(model.Name{Schema: e.pattern.schema, Table: e.pattern.table}); err != nil {
				return err
			}
		}
	}
	return nil
}

// Open tells whether counting another source could change Err.
func (c *NameCheck) Open() bool {
	return c.fresh || slices.ContainsFunc(c.entries, func(e *entry) bool { return !e.matched })
}

// Err lists the names that match nothing. A wildcard in `tables` or `exclude` may be meant
// for future tables, so it is refused only if it looks like a misspelling of an existing one.
func (c *NameCheck) Err() error {
	problems := slices.Clone(c.missing)
	for _, e := range c.entries {
		if e.matched {
			continue
		}
		misspelling := c.misspelling(e, nearMiss)
		switch {
		case e.why != "":
			problems = append(problems, fmt.Errorf("the rule for %s applies to no table, as %s", e.text, e.why))
		case misspelling != "":
			problems = append(problems, e.misses(misspelling))
		case e.key != keyRules && !e.pattern.literal():
		case slices.Contains(c.views, model.Name{Schema: e.pattern.schema, Table: e.pattern.table}):
			problems = append(problems, fmt.Errorf("%s is a view, which has no rows of its own: name its tables in `%s`", e.text, e.key))
		default:
			problems = append(problems, e.misses(c.nearest(e.text)))
		}
	}
	return errors.Join(problems...)
}

// CaseErr lists only the names that differ from a table by letter case, which a dropped table cannot explain.
func (c *NameCheck) CaseErr() error {
	var problems []error
	for _, e := range c.entries {
		if misspelling := c.misspelling(e, strings.EqualFold); !e.matched && misspelling != "" {
			problems = append(problems, e.misses(misspelling))
		}
	}
	return errors.Join(problems...)
}

// LeakErr lists the unmatched rules whose dropped columns the job sends in a table without a rule. That may be the table which
// was meant, or the same under a new name. Like CaseErr, it is for a checkpoint whose names were never checked.
func (c *NameCheck) LeakErr(r *Rules, tables *catalog.Catalog) error {
	var problems []error
	for _, rule := range r.rules {
		if !slices.ContainsFunc(c.entries, func(e *entry) bool { return e.key == keyRules && e.text == rule.Table && !e.matched }) {
			continue
		}
		for _, table := range tables.Tables() {
			hidden := ruledTable{table, rule}.hidden()
			if len(hidden) == 0 || !r.Selects(table.Name) || r.ruled(table).rule.overridesInherited() {
				continue
			}
			if _, err := r.bind(table, rule, nil); err == nil {
				problems = append(problems, fmt.Errorf("the rule for %s applies to no table, and the job sends column %s of %s: correct the rule, or remove it", rule.Table, hidden[0], table.Name))
				break
			}
		}
	}
	return errors.Join(problems...)
}

func (e *entry) misses(nearest string) error {
	what := fmt.Sprintf("%s in `%s`", e.text, e.key)
	if e.key == keyRules {
		what = "the rule for " + e.text
	}
	if nearest == "" {
		return fmt.Errorf("%s matches no table, as the source's account sees none: check its grants", what)
	}
	return fmt.Errorf("%s matches no table that the source's account sees: did you mean %s? Correct it, or remove it", what, nearest)
}

// misspelling returns a name that an entry seems to misspell and that no other entry of its key matches, or "".
func (c *NameCheck) misspelling(e *entry, near func(written, actual string) bool) string {
	if e.matched {
		return ""
	}
	part := func(glob, name string) bool {
		return match(strings.ToLower(glob), strings.ToLower(name)) || !hasWildcard(glob) && near(glob, name)
	}
	for _, name := range slices.Concat(c.schemas, c.tables) {
		if !e.pattern.matches(name) && part(e.pattern.schema, name.Schema) && part(e.pattern.table, name.Table) &&
			!slices.ContainsFunc(c.entries, func(other *entry) bool { return other.key == e.key && other.pattern.matches(name) }) {
			return name.Schema + "." + cmp.Or(name.Table, "*")
		}
	}
	return ""
}

func (c *NameCheck) nearest(text string) string {
	var names []string
	for _, name := range c.tables {
		if !isSystemSchema(name.Schema) && name.Schema != model.OwnSchema {
			names = append(names, name.String())
		}
	}
	return suggest.Nearest(text, names)
}

// nearMiss tells whether names differ by letter case, or by one letter that is wrong, missing, extra or swapped with the next.
// Digits and the last character do not count, as tables of a series differ in those.
func nearMiss(written, actual string) bool {
	const shortest = 3
	a, b := []rune(strings.ToLower(written)), []rune(strings.ToLower(actual))
	if min(len(a), len(b)) < shortest {
		return slices.Equal(a, b)
	}
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	atEnd := true
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b, atEnd = a[:len(a)-1], b[:len(b)-1], false
	}
	swapped := len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
	return len(a)+len(b) == 0 || (swapped || len(a) <= 1 && len(b) <= 1 && !atEnd) && !strings.ContainsAny(string(a)+string(b), "0123456789")
}

// CheckFolding refuses a checkpoint that was made while names matched by exact case, if the job now selects more tables or
// other rules, since it has not copied them so. It comes before IgnoreCase.
func (r *Rules) CheckFolding(tables *catalog.Catalog) error {
	exact := map[model.Name]*rule{}
	for _, table := range tables.Tables() {
		if r.Selects(table.Name) {
			exact[table.Name] = r.ruleFor(table.Name)
		}
	}
	const fix = "start over with `binraft job reset`, or remove the name that is in another case"
	for _, p := range r.tables {
		// Such a schema's definitions were never read.
		if _, read := tables.Listing().Collations[strings.ToLower(p.schema)]; !read && p.schema != strings.ToLower(p.schema) {
			return fmt.Errorf("the source ignores the case of names, and the job began without the tables of %s: %s", p.schema, fix)
		}
	}
	r.IgnoreCase(true)
	for _, table := range tables.Tables() {
		if was := exact[table.Name]; r.Selects(table.Name) && (was == nil || was.Table != r.ruleFor(table.Name).Table) {
			return fmt.Errorf("the source ignores the case of names, and the job began without %s or without its rule: %s", table.Name, fix)
		}
	}
	return nil
}
