package accounts

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"binraft/internal/mysql/grants"
)

// Gap is what a target lacks of an account. It holds no secret.
type Gap struct {
	Account string `json:"account"`
	Target  string `json:"target"`
	// Exists tells that the target has the account itself.
	Exists bool `json:"exists"`
	// Lacks has grants as GRANT writes them, and roles.
	Lacks []string `json:"lacks"`
	// Reason is there if no cutover carries these.
	Reason string `json:"reason,omitempty"`
}

func (g Gap) String() string {
	text := g.Account + " on " + g.Target + " lacks "
	if !g.Exists {
		text = g.Account + " is not on " + g.Target + ", and has "
	}
	if text += strings.Join(g.Lacks, "; "); g.Reason != "" {
		text += " (" + g.Reason + ")"
	}
	return text
}

// Plan is what one shard lacks of the sources' accounts.
type Plan struct {
	// Left has what no cutover carries.
	Left []Gap

	scope   *scope
	target  *Book
	label   string
	changes []*change
	// translations has every account that is on some source.
	translations map[Name]translation
}

// change is what one account is to get.
type change struct {
	Name
	// from is the account on the first source that has it, and present that on the target, or nil.
	from, present *account
	translation
	// roles tells of each role that it lacks whether that is WITH ADMIN OPTION, and defaults which are to be active at its login.
	roles    map[Name]bool
	defaults []Name
}

// Compare holds a shard's accounts against the sources'. label names the shard, and leaveOut accounts as USER or USER@HOST.
func Compare(sources []*Source, target *Book, label string, leaveOut []string) *Plan {
	p := &Plan{scope: newScope(sources), target: target, label: label, translations: map[Name]translation{}}
	for _, source := range sources {
		for name := range source.Book.accounts {
			if _, known := p.translations[name]; !known {
				p.translations[name] = p.scope.translate(name)
			}
		}
	}
	whyLeft := func(name Name) string {
		switch {
		case slices.ContainsFunc(leaveOut, name.is):
			return "--leave-out-accounts names it"
		case name.User == "":
			return "an anonymous account would catch other accounts' logins, so it is not carried"
		case name.isBuiltIn() || slices.ContainsFunc(p.onSources(name), (*account).isSystem) || target.accounts[name] != nil && target.accounts[name].isSystem():
			return "a system account is not carried"
		}
		return ""
	}
	for _, name := range sortedNames(p.translations) {
		// The job's own account has other work on each side, and so other grants.
		if name.isBuiltIn() || name.User == target.self.User && slices.ContainsFunc(sources, func(s *Source) bool { return s.Book.self == name }) {
			continue
		}
		if c := p.changeOf(name, func(role Name) bool { return whyLeft(role) == "" }); c != nil && whyLeft(name) != "" {
			p.Left = append(p.Left, p.gap(name, c.lacks(), whyLeft(name)))
		} else if c != nil {
			p.changes = append(p.changes, c)
		}
		p.listGlobal(name)
	}
	return p
}

func (p *Plan) onSources(name Name) (all []*account) {
	for _, source := range p.scope.sources {
		if a := source.Book.accounts[name]; a != nil {
			all = append(all, a)
		}
	}
	return all
}

// through returns the grants on the job's schemas that an account has, with those of all its roles.
func (p *Plan) through(name Name) grantSet {
	all := grantSet{}
	for _, source := range p.scope.sources {
		for _, a := range source.Book.closure(name) {
			for _, set := range []grantSet{p.translations[a.Name].wanted, p.translations[a.Name].tooWide} {
				for on, names := range set {
					all.add(on, names.sorted()...)
				}
			}
		}
	}
	return all
}

// lacking returns the part of some grants that none of the holders has on the target.
func (p *Plan) lacking(holders []*account, set grantSet) grantSet {
	rest := grantSet{}
	for on, names := range set {
		for privilege := range names {
			if !p.target.holds(holders, privilege, on) {
				rest.add(on, privilege)
			}
		}
	}
	return rest
}

// changeOf returns nil if the target lacks nothing of an account that concerns the job. carried tells the roles that the target will have.
func (p *Plan) changeOf(name Name, carried func(role Name) bool) *change {
	if len(p.through(name)) == 0 {
		return nil
	}
	session, own := p.target.session(name), p.translations[name]
	c := &change{Name: name, from: p.onSources(name)[0], present: p.target.accounts[name], roles: map[Name]bool{},
		translation: translation{p.lacking(session, own.wanted), p.lacking(session, own.tooWide)}}
	isRole := false
	for _, source := range p.scope.sources {
		for _, holder := range source.Book.accounts {
			_, holds := holder.roles[name]
			isRole = isRole || holds && c.from.login.row["account_locked"] == "Y"
		}
		if a := source.Book.accounts[name]; a != nil {
			p.addRoles(c, a, source.Book.activeRoles(a), carried)
		}
	}
	if isRole && !p.target.hasRoles() || len(c.lacks()) == 0 {
		return nil
	}
	return c
}

// addRoles gives a change the roles of an account that lead to grants on the job's schemas, unless it has those grants some other way.
func (p *Plan) addRoles(c *change, a *account, active []Name, carried func(Name) bool) {
	for _, role := range sortedNames(a.roles) {
		given := p.lacking(p.target.session(c.Name), p.through(role))
		if len(given) == 0 {
			continue
		} else if !carried(role) || !p.target.hasRoles() {
			// Without the role, the account gets what that would give it.
			for _, source := range p.scope.sources {
				for _, r := range source.Book.closure(role) {
					c.merge(p, p.translations[r.Name])
				}
			}
			continue
		}
		held, isDefault := false, false
		if c.present != nil {
			_, held = c.present.roles[role]
			isDefault = slices.Contains(c.present.defaults, role)
		}
		if !held {
			c.roles[role] = c.roles[role] || a.roles[role]
		}
		if slices.Contains(active, role) && !isDefault && !slices.Contains(c.defaults, role) {
			c.defaults = append(c.defaults, role)
		}
	}
}

func (c *change) merge(p *Plan, other translation) {
	session := p.target.session(c.Name)
	for on, names := range p.lacking(session, other.wanted) {
		c.wanted.add(on, names.sorted()...)
	}
	for on, names := range p.lacking(session, other.tooWide) {
		c.tooWide.add(on, names.sorted()...)
	}
}

func (c *change) lacks() []string {
	all := slices.Concat(c.wanted.clauses(), c.tooWide.clauses())
	for _, role := range sortedNames(c.roles) {
		all = append(all, "the role "+role.String())
	}
	for _, role := range c.defaults {
		all = append(all, "the default role "+role.String())
	}
	return all
}

func (p *Plan) gap(name Name, lacks []string, reason string) Gap {
	return Gap{Account: name.String(), Target: p.label, Exists: p.target.accounts[name] != nil, Lacks: lacks, Reason: reason}
}

// listGlobal lists the global privileges that an account lacks on the target, if they or its other grants reach the job's schemas.
func (p *Plan) listGlobal(name Name) {
	lacks, concerned, session := grantSet{}, len(p.through(name)) > 0, p.target.closure(name)
	for _, source := range p.scope.sources {
		for _, a := range source.Book.closure(name) {
			for privilege := range a.granted[object{}] {
				if !isSchemaPrivilege(privilege) && !p.target.holds(session, privilege, object{}) {
					lacks.add(object{}, privilege)
				}
				for schema, placed := range source.Schemas {
					to := object{schema: placed}
					if isSchemaPrivilege(privilege) && source.Book.reaches(a, privilege, schema) && !p.target.holds(session, privilege, to) && !p.through(name)[to][privilege] {
						lacks.add(object{}, privilege)
						concerned = concerned || privilege != grantOption
					}
				}
			}
		}
	}
	if names := lacks[object{}].sorted(); concerned && names != nil {
		// An administrator has scores of them, of which those for schemas matter most.
		slices.SortStableFunc(names, func(a, b string) int { return rank(b) - rank(a) })
		p.Left = append(p.Left, p.gap(name, []string{grants.Some(names) + " ON *.*"}, "global privileges are not carried"))
	}
}

func rank(privilege string) int {
	if slices.Contains([]string{"SELECT", "INSERT", "UPDATE", "DELETE"}, privilege) {
		return 2
	} else if isSchemaPrivilege(privilege) {
		return 1
	}
	return 0
}

// Gaps returns what Create and Grant would mend.
func (p *Plan) Gaps() (all []Gap) {
	for _, c := range p.changes {
		all = append(all, p.gap(c.Name, c.lacks(), ""))
	}
	return all
}

// Creates tells whether Create makes an account. A nil Plan makes none.
func (p *Plan) Creates(name Name) bool {
	name.Host = strings.ToLower(name.Host)
	return p != nil && slices.ContainsFunc(p.changes, func(c *change) bool { return c.Name == name && c.present == nil })
}

// Notes returns what the operator should know about the accounts that are to be created.
func (p *Plan) Notes() (notes []string) {
	for _, c := range p.changes {
		if c.present == nil && slices.ContainsFunc(p.onSources(c.Name), func(a *account) bool { return a.login.row["hash"] != c.from.login.row["hash"] }) {
			notes = append(notes, fmt.Sprintf("%s gets the password that it has on the first of its sources, which may not be that on the others", c.Name))
		}
	}
	for _, source := range p.scope.sources {
		if roles := source.Book.mandatoryRoles; roles != "" && roles != p.target.mandatoryRoles {
			notes = append(notes, fmt.Sprintf("every account on %s has the roles %s, and on %s it does not: set mandatory_roles there", source.Book.addr, roles, p.label))
		}
	}
	return notes
}

// Has tells whether a server has an account that text, as USER or USER@HOST, means.
func (b *Book) Has(text string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(b.accounts)), func(name Name) bool { return name.is(text) })
}
