package preflight

import (
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/catalog"
	"binraft/applier/model"
	"binraft/internal/source"
)

// statementTimeout allows for the listing of a server with very many tables.
const statementTimeout = 2 * time.Minute

// absentTable is asked for to learn of a grant on a whole schema: only with one does MySQL admit that it is not there.
const absentTable = "binraft preflight"

// checkTables tries each table, as SHOW GRANTS does not tell what roles, wildcards and partial revokes add up to.
func (in *inspection) checkTables(conn *source.Conn) error {
	if err := conn.Exec("SET NAMES utf8mb4, lock_wait_timeout = 20, sql_select_limit = 18446744073709551615"); err != nil {
		return err
	}
	account, err := currentAccount(conn)
	if err != nil {
		return err
	}
	tables, err := in.visibleTables(conn)
	if err != nil {
		return err
	}
	named, schemas := in.named()
	var unreadable []string
	for _, name := range sorted(append(named, tables...)) {
		// SELECT * leaves out invisible columns, and SHOW CREATE TABLE wants a grant on more than columns.
		switch err := conn.Exec("SELECT * FROM "+name.Quoted()+" LIMIT 0", "SHOW CREATE TABLE "+name.Quoted()); {
		case denied(err):
			unreadable = append(unreadable, name.Quoted())
		case err != nil && !catalog.IsMissing(err):
			return err
		}
	}
	for _, schema := range schemas {
		err := conn.Exec("SELECT 1 FROM " + model.Name{Schema: schema, Table: absentTable}.Quoted() + " LIMIT 0")
		switch {
		case err == nil || catalog.IsMissing(err):
		case !denied(err):
			return err
		case slices.ContainsFunc(tables, func(name model.Name) bool { return name.Schema == schema }):
			in.log.Warnf("%s has no SELECT on all of %s, so the job copies only the tables that it can see there; if there are others: GRANT SELECT ON %[2]s.* TO %[1]s",
				account, model.Quote(schema))
		default:
			unreadable = append(unreadable, model.Quote(schema)+".*")
		}
	}
	if len(unreadable) > 0 {
		in.refuse("%s may not read all columns of %s. For each, run: GRANT SELECT ON %s TO %[1]s. If a role has that grant, make it active with SET DEFAULT ROLE ALL TO %[1]s. "+
			"MySQL answers the same for a schema or a table that does not exist, so check the spelling in `tables` too",
			account, some(unreadable), unreadable[0])
	}
	return nil
}

// visibleTables lists the selected tables on which the account has any privilege at all.
func (in *inspection) visibleTables(conn *source.Conn) ([]model.Name, error) {
	rows, err := conn.Query("SELECT table_schema AS s, table_name AS t FROM information_schema.tables WHERE table_type = 'BASE TABLE'")
	var names []model.Name
	for _, row := range rows {
		if name := (model.Name{Schema: row["s"], Table: row["t"]}); in.rules.Selects(name) {
			names = append(names, name)
		}
	}
	return names, err
}

// named returns the tables that the patterns spell out, and the schemas that they spell out with a wildcard for the table.
func (in *inspection) named() (tables []model.Name, schemas []string) {
	const special = "*?"
	for _, pattern := range in.job.Tables {
		schema, table, _ := strings.Cut(pattern, ".")
		if schema == "*" {
			schema = in.source.URL.Database()
		}
		switch name := (model.Name{Schema: schema, Table: table}); {
		case schema == "" || strings.ContainsAny(schema, special) || !in.rules.SelectsSchema(schema):
		case strings.ContainsAny(table, special):
			schemas = append(schemas, schema)
		case in.rules.Selects(name):
			tables = append(tables, name)
		}
	}
	slices.Sort(schemas)
	return tables, slices.Compact(schemas)
}

func sorted(names []model.Name) []model.Name {
	slices.SortFunc(names, model.Name.Compare)
	return slices.Compact(names)
}

// currentAccount is the account that the login matched, as GRANT takes it.
func currentAccount(conn *source.Conn) (string, error) {
	account, err := conn.Value("CURRENT_USER()")
	at := strings.LastIndex(account, "@")
	if at < 0 {
		return account, err
	}
	return source.Quote(account[:at]) + "@" + source.Quote(account[at+1:]), err
}

func denied(err error) bool {
	switch source.ErrorCode(err) {
	case mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR, mysql.ER_DBACCESS_DENIED_ERROR, mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR:
		return true
	}
	return false
}
