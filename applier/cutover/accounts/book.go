package accounts

import (
	"slices"
	"strings"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

// ReadNeed is what Read takes.
func ReadNeed() grants.Need {
	return grants.Need{Privilege: "SELECT", On: grants.Schema("mysql"), Reason: "to see accounts and their grants"}
}

// Book has the accounts of one server.
type Book struct {
	addr, version string
	// self is the account that has read it.
	self     Name
	accounts map[Name]*account
	plugins  map[string]bool
	// literalSchemas is partial_revokes, under which _ and % in a grant are no wildcards.
	literalSchemas, foldsNames bool
	// activatesRoles is activate_all_roles_on_login, and mandatoryRoles the setting of that name.
	activatesRoles bool
	mandatoryRoles string
}

// Read reads the grant tables. They have names and hashes as they are, which SHOW GRANTS of MySQL 5.7 does not quote.
func Read(conn *client.Bulk) (*Book, error) {
	settings, err := conn.Pairs("SHOW GLOBAL VARIABLES WHERE variable_name IN ('partial_revokes', 'lower_case_table_names', 'activate_all_roles_on_login', 'mandatory_roles')")
	if err != nil {
		return nil, err
	}
	b := &Book{addr: conn.Addr(), version: conn.Version(), accounts: map[Name]*account{}, plugins: map[string]bool{}, literalSchemas: settings["partial_revokes"] == "ON",
		foldsNames: settings["lower_case_table_names"] != "0", activatesRoles: settings["activate_all_roles_on_login"] == "ON", mandatoryRoles: settings["mandatory_roles"]}
	each := func(query string, take func(client.Row)) {
		var rows []client.Row
		if err == nil {
			rows, err = conn.Query(query)
		}
		for _, row := range rows {
			take(row)
		}
	}
	// A row of an account that does not exist is passed over.
	ofAccount := func(query string, take func(*account, client.Row)) {
		each(query, func(row client.Row) {
			if a := b.accounts[nameIn(row, "user", "host")]; a != nil {
				take(a, row)
			}
		})
	}
	each("SELECT CURRENT_USER() AS account", func(row client.Row) {
		at := max(strings.LastIndex(row["account"], "@"), 0)
		b.self = Name{row["account"][:at], strings.TrimPrefix(row["account"][at:], "@")}
	})
	each("SELECT plugin_name AS name FROM information_schema.plugins WHERE plugin_type = 'AUTHENTICATION' AND plugin_status = 'ACTIVE'", func(row client.Row) { b.plugins[row["name"]] = true })
	each("SELECT *, CAST(authentication_string AS BINARY) AS hash FROM mysql.user", b.addAccount)
	ofAccount("SELECT * FROM mysql.db", func(a *account, row client.Row) { a.granted.add(b.key(object{schema: row["db"]}), flagged(row)...) })
	ofAccount("SELECT * FROM mysql.tables_priv", func(a *account, row client.Row) {
		a.granted.add(b.key(object{schema: row["db"], name: row["table_name"]}), listed(row["table_priv"])...)
	})
	ofAccount("SELECT * FROM mysql.columns_priv", func(a *account, row client.Row) {
		a.granted.add(b.key(object{schema: row["db"], name: row["table_name"], column: row["column_name"]}), listed(row["column_priv"])...)
	})
	ofAccount("SELECT * FROM mysql.procs_priv", func(a *account, row client.Row) {
		a.granted.add(b.key(object{routine: row["routine_type"], schema: row["db"], name: row["routine_name"]}), listed(row["proc_priv"])...)
	})
	if b.hasRoles() {
		ofAccount("SELECT * FROM mysql.global_grants", func(a *account, row client.Row) { a.granted.add(object{}, row["priv"]) })
		ofAccount("SELECT to_user AS user, to_host AS host, e.* FROM mysql.role_edges e", func(a *account, row client.Row) {
			a.roles[nameIn(row, "from_user", "from_host")] = row["with_admin_option"] == "Y"
		})
		ofAccount("SELECT * FROM mysql.default_roles", func(a *account, row client.Row) {
			a.defaults = append(a.defaults, nameIn(row, "default_role_user", "default_role_host"))
		})
	}
	return b, err
}

func nameIn(row client.Row, user, host string) Name {
	return Name{row[user], strings.ToLower(row[host])}
}

func (b *Book) addAccount(row client.Row) {
	a := &account{Name: nameIn(row, "user", "host"), login: readLogin(row), granted: grantSet{}, revoked: grantSet{}, roles: map[Name]bool{}}
	a.granted.add(object{}, flagged(row)...)
	for _, restriction := range a.login.attributes.Restrictions {
		for _, name := range restriction.Privileges {
			a.revoked.add(b.key(object{schema: restriction.Database}), privilegeName(name))
		}
	}
	b.accounts[a.Name] = a
}

// flagged returns the privileges of a row that has a column for each.
func flagged(row client.Row) (names []string) {
	for column, value := range row {
		if word, is := strings.CutSuffix(column, "_priv"); is && value == "Y" {
			names = append(names, privilegeName(word))
		}
	}
	return names
}

// listed returns the privileges in a SET column.
func listed(set string) (names []string) {
	for word := range strings.FieldsFuncSeq(set, func(r rune) bool { return r == ',' }) {
		names = append(names, privilegeName(word))
	}
	return names
}

func (b *Book) hasRoles() bool { return client.VersionAtLeast(b.version, 8, 0, 0) }

// key folds the parts of a name in which the server ignores letter case.
func (b *Book) key(o object) object {
	if o.column = strings.ToLower(o.column); b.foldsNames || o.routine != "" {
		o.name = strings.ToLower(o.name)
	}
	if b.foldsNames {
		o.schema = strings.ToLower(o.schema)
	}
	return o
}

// pattern spells a schema so that a grant reaches no other.
func (b *Book) pattern(schema string) string {
	if b.literalSchemas {
		return schema
	}
	return grants.EscapeSchema(schema)
}

// onSchema returns an account's own grant on a whole schema, and the pattern that gives it. Such grants do not add up: MySQL takes the most specific.
func (b *Book) onSchema(a *account, schema string) (held privileges, pattern string) {
	schema, best := b.key(object{schema: schema}).schema, -1
	for on, names := range a.granted {
		if on.schema == "" || on.name != "" || b.literalSchemas && on.schema != schema {
			continue
		}
		matches, specificity := grants.MatchSchema(on.schema, schema)
		if (matches || b.literalSchemas) && (specificity > best || specificity == best && on.schema > pattern) {
			held, pattern, best = names, on.schema, specificity
		}
	}
	return held, pattern
}

// reaches tells whether one of an account's own global privileges holds in a schema.
func (b *Book) reaches(a *account, privilege, schema string) bool {
	return a.granted[object{}][privilege] && !a.revoked[b.key(object{schema: schema})][privilege]
}

// holds tells whether one of some accounts has a privilege on an object, or on something that includes it.
func (b *Book) holds(holders []*account, privilege string, on object) bool {
	on = b.key(on)
	return slices.ContainsFunc(holders, func(a *account) bool {
		whole, _ := b.onSchema(a, on.schema)
		return b.reaches(a, privilege, on.schema) || on.schema != "" && whole[privilege] ||
			on.name != "" && (a.granted[on][privilege] || a.granted[object{on.routine, on.schema, on.name, ""}][privilege])
	})
}

// closure returns some accounts along with their roles, and those of these.
func (b *Book) closure(names ...Name) (all []*account) {
	for queue := slices.Clone(names); len(queue) > 0; queue = queue[1:] {
		if a := b.accounts[queue[0]]; a != nil && !slices.Contains(all, a) {
			all, queue = append(all, a), append(queue, sortedNames(a.roles)...)
		}
	}
	return all
}

// activeRoles returns the roles that an account's sessions start with.
func (b *Book) activeRoles(a *account) []Name {
	if b.activatesRoles {
		return sortedNames(a.roles)
	}
	// A default role need not have been granted.
	return slices.DeleteFunc(slices.Clone(a.defaults), func(role Name) bool {
		_, held := a.roles[role]
		return !held
	})
}

// session returns whose privileges a login to an account has, which is nobody's if there is no such account.
func (b *Book) session(name Name) []*account {
	a := b.accounts[name]
	if a == nil {
		return nil
	}
	return append(b.closure(b.activeRoles(a)...), a)
}
