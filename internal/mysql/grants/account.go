package grants

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"binraft/internal/mysql/sqllex"
)

// Account is what a session may do: its account's own privileges and those of its active roles.
type Account struct {
	// Name is the account that the login matched, as GRANT takes it.
	Name string
	// Addr is the server's address.
	Addr string

	version string
	// granted has patterns for schemas, unless literalSchemas is set. revoked has the partial revokes.
	granted, revoked map[Object]privileges
	// literalSchemas is partial_revokes, under which _ and % in a grant are no wildcards.
	literalSchemas bool
	foldsNames     bool
	// hasRoles tells that roles were granted to the account, and activeRoles that the session has some in effect.
	hasRoles, activeRoles bool
}

// Read asks the server. It needs no privilege, and changes nothing.
func Read(conn Conn) (*Account, error) {
	a := &Account{Addr: conn.Addr(), version: conn.Version(), granted: map[Object]privileges{}, revoked: map[Object]privileges{}}
	query := "SELECT CURRENT_USER() AS account, @@lower_case_table_names AS folds /*!80000 , CURRENT_ROLE() AS roles */ /*!80016 , @@partial_revokes AS literal */ LIMIT 1"
	rows, err := conn.Query(query)
	if err != nil {
		return nil, err
	}
	at := -1
	if len(rows) == 1 {
		at = strings.LastIndex(rows[0]["account"], "@")
	}
	if at < 0 {
		return nil, fmt.Errorf("%s does not tell which account the login matched", a.Addr)
	}
	row := rows[0]
	a.Name = sqllex.QuoteString(row["account"][:at]) + "@" + sqllex.QuoteString(row["account"][at+1:])
	a.foldsNames, a.literalSchemas, a.activeRoles = row["folds"] != "0", row["literal"] == "1", row["roles"] != "" && row["roles"] != "NONE"
	// Without FOR, the answer includes what the active roles give.
	if rows, err = conn.Query("SHOW GRANTS"); err != nil {
		return nil, err
	}
	for _, row := range rows {
		for _, line := range row {
			a.add(line)
		}
	}
	return a, nil
}

// A name is quoted as the session's sql_mode and sql_quote_show_create have it.
const shownName = "(?:`(?:[^`]|``)*`|\"(?:[^\"]|\"\")*\"|[^\\s`\".,()]+)"

// These are patterns, and not a parser over sqllex, because a line need not be valid SQL: MySQL 5.7 quotes no column, whatever its name.
var (
	shownColumns   = `\((?:` + shownName + `|[^)])*?\)`
	shownPrivilege = regexp.MustCompile(`([A-Z][A-Z_ ]*?)( ` + shownColumns + `)?(?:, ?|$)`)
	shownGrant     = regexp.MustCompile(`^(GRANT|REVOKE) ((?:[A-Z_, ]|` + shownColumns + `)+?) ON (` + shownName + `)\.(` + shownName + `) (?:TO|FROM) `)
)

// add takes in a line of SHOW GRANTS. Grants on columns, routines and proxies satisfy no Need.
func (a *Account) add(line string) {
	match := shownGrant.FindStringSubmatch(line)
	if match == nil {
		a.hasRoles = a.hasRoles || !strings.Contains(line, " ON ")
		return
	}
	into, on := a.granted, a.fold(Object{Schema: unquote(match[3]), Table: unquote(match[4])})
	if match[1] == "REVOKE" {
		into = a.revoked
	}
	for _, privilege := range shownPrivilege.FindAllStringSubmatch(match[2], -1) {
		if privilege[2] == "" {
			into[on] = append(into[on], privilege[1])
		}
	}
	if strings.HasSuffix(line, " WITH GRANT OPTION") {
		into[on] = append(into[on], "GRANT OPTION")
	}
}

func unquote(name string) string {
	if name == "*" {
		return ""
	}
	return sqllex.UnquoteName(name)
}

func (a *Account) fold(o Object) Object {
	if a.foldsNames {
		return Object{Schema: strings.ToLower(o.Schema), Table: strings.ToLower(o.Table)}
	}
	return o
}

// Has tells whether the account has the privilege, or one that does as well.
func (a *Account) Has(privilege string, on Object) bool {
	return a.Meets(Need{Privilege: privilege, On: on})
}

// Meets tells whether the account has what the need asks for.
func (a *Account) Meets(need Need) bool {
	need, needed := need.forVersion(a.version)
	return !needed || a.holds(need.Privilege, a.fold(need.On)) || slices.ContainsFunc(need.Or, a.Meets) ||
		slices.ContainsFunc(includedIn(need.Privilege), func(wider string) bool { return a.holds(wider, Object{}) })
}

func (a *Account) holds(privilege string, on Object) bool {
	global := a.granted[Object{}].has(privilege)
	if on.Schema == "" {
		// What is revoked in one schema is not held on the whole server.
		for _, revoked := range a.revoked {
			global = global && !revoked.has(privilege)
		}
		return global
	}
	if global && !a.revoked[Schema(on.Schema)].has(privilege) || on.Table != "" && a.granted[on].has(privilege) {
		return true
	}
	patterns := a.patternsFor(on.Schema)
	gives := func(pattern string) bool { return a.granted[Schema(pattern)].has(privilege) }
	// Which of several equally specific patterns MySQL takes is not defined.
	return len(patterns) > 0 && !slices.ContainsFunc(patterns, func(pattern string) bool { return !gives(pattern) })
}

// patternsFor returns the schema-level grants that count for a schema. They do not add up:
// MySQL takes the most specific one. With active roles, it takes the first in byte order of those that have wildcards.
func (a *Account) patternsFor(schema string) (patterns []string) {
	best := -1
	for on := range a.granted {
		if on.Schema == "" || on.Table != "" || a.literalSchemas && on.Schema != schema {
			continue
		}
		matches, specificity := MatchSchema(on.Schema, schema)
		if a.activeRoles {
			specificity = 0
			if on.Schema == schema && !strings.ContainsAny(schema, "_%") {
				specificity = 1
			}
		}
		switch {
		case !matches && !a.literalSchemas || specificity < best:
		case specificity > best:
			best, patterns = specificity, []string{on.Schema}
		default:
			patterns = append(patterns, on.Schema)
		}
	}
	if slices.Sort(patterns); a.activeRoles && patterns != nil {
		return patterns[:1]
	}
	return patterns
}

// Like tells whether a name matches a pattern with % and _, as those of grants and replication filters do.
func Like(pattern, name string) bool {
	matches, _ := MatchSchema(pattern, name)
	return matches
}

// MatchSchema compares byte by byte, as MySQL does. The later a pattern's first wildcard, the more specific it is.
func MatchSchema(pattern, schema string) (matches bool, specificity int) {
	const noWildcard = 1 << 10
	specificity = noWildcard
	// reached[n] tells that the pattern so far matches schema[:n].
	reached := make([]bool, len(schema)+1)
	reached[0] = true
	for i := 0; i < len(pattern); i++ {
		c := pattern[i]
		wild := c == '%' || c == '_'
		if wild {
			specificity = min(specificity, i)
		} else if c == '\\' && i+1 < len(pattern) {
			i++
			c = pattern[i]
		}
		if wild && c == '%' {
			for n := range len(schema) {
				reached[n+1] = reached[n+1] || reached[n]
			}
			continue
		}
		for n := len(schema); n > 0; n-- {
			reached[n] = reached[n-1] && (wild || schema[n-1] == c)
		}
		reached[0] = false
	}
	return reached[len(schema)], specificity
}

// EscapeSchema returns the pattern that matches one schema alone.
func EscapeSchema(schema string) string {
	return strings.NewReplacer(`\`, `\\`, "_", `\_`, "%", `\%`).Replace(schema)
}

// grantOn returns the objects to name in a GRANT that is to take effect on the given one, and the
// privileges to repeat in it: a grant on a schema hides those on the patterns that matched it before.
func (a *Account) grantOn(on Object) (objects []Object, repeated privileges) {
	if on.Schema == "" || on.Table != "" || a.literalSchemas {
		return []Object{on}, nil
	}
	schema := a.fold(on).Schema
	for _, pattern := range a.patternsFor(schema) {
		takesPrecedence := a.activeRoles && strings.ContainsAny(schema, "_%") && pattern < EscapeSchema(schema)
		if pattern == schema || pattern == EscapeSchema(schema) || takesPrecedence {
			objects = append(objects, Schema(pattern))
		} else {
			repeated = append(repeated, a.granted[Schema(pattern)]...)
		}
	}
	if objects == nil || repeated != nil {
		objects = []Object{Schema(EscapeSchema(on.Schema))}
	}
	return objects, slices.DeleteFunc(repeated, func(privilege string) bool { return privilege == "GRANT OPTION" || privilege == "USAGE" })
}
