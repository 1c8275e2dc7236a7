package accounts

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/sqllex"
)

const passOn = "to pass grants on"

var (
	createUsers = grants.Need{Privilege: "CREATE USER", Reason: "to create accounts"}
	grantRoles  = grants.Need{Privilege: "ROLE_ADMIN", Reason: "to grant roles"}
)

// MostNeeds is what any plan for some schemas may take on a target of that version.
func MostNeeds(version string, schemas []string) []grants.Need {
	needs := []grants.Need{ReadNeed(), createUsers}
	if client.VersionAtLeast(version, 8, 0, 0) {
		needs = append(needs, grantRoles)
	}
	for _, schema := range schemas {
		needs = append(needs, grants.Each(grants.Schema(schema), passOn, schemaPrivileges...)...)
	}
	return needs
}

// Require reports all that keeps the plan from being carried out by an account of the target.
func (p *Plan) Require(report *grants.Report, by *grants.Account) {
	for _, c := range p.changes {
		refuse := func(format string, args ...any) {
			report.Refuse("the account %s cannot be carried to %s, as %s. To go on without it, name it in --leave-out-accounts", c.Name, p.label, fmt.Sprintf(format, args...))
		}
		if c.present == nil {
			if why := c.from.login.whyNotOn(p.target); why != "" {
				refuse("%s", why)
			}
			if other, found := p.eclipsed(c.Name); found {
				refuse("it would take over logins of %s, which has a password of its own there: create it there yourself", other)
			}
		}
		if len(c.tooWide) > 0 {
			refuse("the job merges what it may use with what it may not: if it is to have %s there, grant that yourself", strings.Join(c.tooWide.clauses(), "; "))
		}
		for _, role := range sortedNames(c.roles) {
			if p.exceedsScope(role) {
				refuse("the target's role %s has privileges outside the job's schemas: if it is to have those, GRANT %[1]s TO %s yourself", role, c.Name)
			}
			report.Require(by, grantRoles)
		}
		if c.present == nil || c.defaults != nil {
			report.Require(by, createUsers)
		}
		for _, on := range c.wanted.objects() {
			_, names := p.spell(c, on)
			report.Require(by, grants.Each(grants.Schema(on.schema), passOn, append(names, grantOption)...)...)
		}
	}
}

// eclipsed finds an account that only the target has, some of whose logins would match a new one better.
func (p *Plan) eclipsed(name Name) (Name, bool) {
	for _, other := range sortedNames(p.target.accounts) {
		covers := grants.Like(other.Host, name.Host) || other.Host == "" || strings.Contains(other.Host, "/") && !strings.ContainsAny(name.Host, "%_")
		if other.User == name.User && covers && p.onSources(other) == nil {
			return other, true
		}
	}
	return Name{}, false
}

// exceedsScope tells whether a role that the target has would open more than the job's schemas.
func (p *Plan) exceedsScope(role Name) bool {
	schemas := Schemas(p.scope.sources)
	for _, a := range p.target.closure(role) {
		for on := range a.granted {
			if !slices.ContainsFunc(schemas, func(schema string) bool {
				schema = p.target.key(object{schema: schema}).schema
				return on.schema == schema || on.name == "" && on.schema == p.target.pattern(schema)
			}) {
				return true
			}
		}
	}
	return false
}

// spell returns the object and the privileges of the GRANT for one of a change's objects.
func (p *Plan) spell(c *change, on object) (object, []string) {
	if on.name != "" {
		return on, c.wanted[on].sorted()
	}
	var pattern string
	names := maps.Clone(c.wanted[on])
	// Written without escapes, my_shop is a pattern, but it is how most accounts have it. Only one who has it so can pass it on.
	plain := p.onSourcesHave(c.Name, on)
	if c.present != nil {
		var held privileges
		held, pattern = p.target.onSchema(c.present, on.schema)
		plain = pattern == on.schema
		if pattern != p.target.pattern(on.schema) && !(plain && p.mayGrantPlain(on)) {
			maps.Copy(names, held) // the new grant hides that on a wider pattern
		}
	}
	if !plain || !p.mayGrantPlain(on) {
		on.schema = p.target.pattern(on.schema)
	}
	return on, names.sorted()
}

func (p *Plan) onSourcesHave(name Name, schema object) bool {
	return slices.ContainsFunc(p.scope.sources, func(s *Source) bool {
		return !s.Book.literalSchemas && s.Book.accounts[name] != nil && s.Book.accounts[name].granted[schema] != nil
	})
}

func (p *Plan) mayGrantPlain(schema object) bool {
	return slices.ContainsFunc(p.target.session(p.target.self), func(a *account) bool { return a.granted[object{}][grantOption] || a.granted[schema][grantOption] })
}

// Create makes the accounts that the shard lacks, without grants, and returns them. Shards may share a server, so one may have come since the plan.
func (p *Plan) Create(conn *client.Bulk) (created []string, err error) {
	for _, c := range p.changes {
		if c.present != nil {
			continue
		}
		rows, err := conn.Query("SELECT 1 FROM mysql.user WHERE user = " + sqllex.QuoteString(c.User) + " AND host = " + sqllex.QuoteString(c.Host))
		if err == nil && len(rows) == 0 {
			err = p.create(conn, c)
		}
		if err != nil {
			return created, fmt.Errorf("cannot create the account %s on %s: %w", c.Name, p.label, withoutHash(err))
		} else if len(rows) == 0 {
			created = append(created, c.String())
		}
	}
	return created, nil
}

// create leaves an account either whole or absent, as a later cutover would not mend its login. One that takes
// several statements is made under another name, on a host that no client has, and then renamed.
func (p *Plan) create(conn *client.Bulk, c *change) error {
	if statements := c.from.login.createSQL(c.Name, p.target); len(statements) == 1 {
		return conn.Exec(statements...)
	}
	draft := Name{fmt.Sprintf("binraft_%.8x", sha256.Sum256([]byte(c.String()))), "draft.invalid"}
	drop := "DROP USER IF EXISTS " + draft.String()
	err := conn.Exec(slices.Concat([]string{drop}, c.from.login.createSQL(draft, p.target), []string{fmt.Sprintf("RENAME USER %s TO %s", draft, c.Name)})...)
	if err != nil {
		_ = conn.Exec(drop) // the next cutover drops it otherwise
	}
	return err
}

// withoutHash drops the text of the one kind of error that quotes its statement.
func withoutHash(err error) error {
	if client.ErrorCode(err) == mysql.ER_PARSE_ERROR {
		return errors.New("the server does not take the statement for its login (error 1064): create it there yourself")
	}
	return err
}

// Grant gives the accounts their grants and roles, and returns those that got some. It comes after Create, and after the shard has its tables, views and routines.
func (p *Plan) Grant(conn *client.Bulk) (granted []string, err error) {
	for _, c := range p.changes {
		if err := conn.Exec(p.grantSQL(c)...); err != nil {
			return granted, fmt.Errorf("cannot give the account %s its grants on %s: %w", c.Name, p.label, err)
		}
		granted = append(granted, c.String())
	}
	return granted, nil
}

func (p *Plan) grantSQL(c *change) (statements []string) {
	for _, on := range c.wanted.objects() {
		statements = append(statements, fmt.Sprintf("GRANT %s TO %s", clause(p.spell(c, on)), c.Name))
	}
	for _, role := range sortedNames(c.roles) {
		sql := fmt.Sprintf("GRANT %s TO %s", role, c.Name)
		if c.roles[role] {
			sql += " WITH ADMIN OPTION"
		}
		statements = append(statements, sql)
	}
	if c.defaults == nil {
		return statements
	}
	all := slices.Clone(c.defaults)
	if c.present != nil {
		all = append(all, slices.DeleteFunc(slices.Clone(c.present.defaults), func(role Name) bool {
			_, held := c.present.roles[role]
			return !held
		})...)
	}
	names := make([]string, len(all))
	for i, role := range all {
		names[i] = role.String()
	}
	return append(statements, fmt.Sprintf("SET DEFAULT ROLE %s TO %s", strings.Join(names, ", "), c.Name))
}
