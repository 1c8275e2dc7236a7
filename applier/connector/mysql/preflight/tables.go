package preflight

import (
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/connector/mysql/write"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

// statementTimeout allows for the listing of a server with very many tables.
const statementTimeout = 2 * time.Minute

// absentTable tests for a grant on a whole schema: with one MySQL says that the table is missing, and without that access is denied.
const absentTable = "binraft preflight"

// wildcards are those of `tables`.
const wildcards = "*?"

// checkTables tries each table, which also finds grants on only some of its columns.
func (in *inspection) checkTables(s server) error {
	tables, err := in.visibleTables(s.Conn)
	if err != nil {
		return err
	}
	const reads = "to read all columns. MySQL answers the same for a name that does not exist, so check the spelling in `tables` too"
	named, _ := in.named()
	try := func(name model.Name, statements ...string) error {
		err := s.Exec(statements...)
		if denied(err) {
			need := grants.Need{Privilege: "SELECT", On: grants.Table(name.Schema, name.Table), Reason: reads}
			if name.Table == absentTable {
				need.On.Table, need.Reason = "", "to see every table that a wildcard selects. Or name the tables one by one, and check the spelling in `tables` too"
			}
			in.Missing(s.account, need)
		} else if !catalog.IsMissing(err) {
			return err
		}
		return nil
	}
	for _, name := range sorted(append(named, tables...)) {
		// SELECT * leaves out invisible columns, and SHOW CREATE TABLE wants a grant on more than columns.
		if err := try(name, "SELECT * FROM "+name.Quoted()+" LIMIT 0", "SHOW CREATE TABLE "+name.Quoted()); err != nil {
			return err
		}
	}
	probes, err := in.unseenTables(s)
	for i := 0; err == nil && i < len(probes); i++ {
		err = try(probes[i], "SELECT 1 FROM "+probes[i].Quoted()+" LIMIT 0")
	}
	return err
}

// unseenTables returns names to ask for, so as to find the tables that a wildcard selects and that
// the server hides from the account: absentTable for each schema in which a pattern leaves the table open.
func (in *inspection) unseenTables(s server) (probes []model.Name, err error) {
	_, probes = in.named()
	patterns := in.schemaPatterns()
	if len(patterns) == 0 {
		return probes, nil
	}
	rows, err := s.Query("SHOW DATABASES")
	for _, pattern := range patterns {
		schemas, table, _ := strings.Cut(pattern, ".")
		// A grant that covers a made-up match has the same wildcard.
		example := strings.NewReplacer("*", absentTable, "?", "~").Replace(schemas)
		in.Require(s.account, grants.Need{Privilege: "SHOW DATABASES", Or: []grants.Need{{Privilege: "SELECT", On: grants.Schema(example)}},
			Reason: "to see every schema that a wildcard selects. Or name the schemas one by one"})
		like := strings.NewReplacer("_", `\_`, "%", `\%`, `\`, `\\`, "*", "%", "?", "_").Replace(schemas)
		for _, row := range rows {
			name := model.Name{Schema: row["database"], Table: table}
			open := strings.ContainsAny(table, wildcards)
			if open {
				name.Table = absentTable
			}
			if grants.Like(like, name.Schema) && in.Selection.SelectsSchema(name.Schema) && (open || in.Selection.Selects(name)) {
				probes = append(probes, name)
			}
		}
	}
	return sorted(probes), err
}

// checkCopyGrants asks for what a copy needs besides SELECT.
func (in *inspection) checkCopyGrants(s server) {
	if !in.Copies {
		return
	}
	for _, table := range in.Tables {
		need := grants.Need{Privilege: "LOCK TABLES", On: grants.Schema(table.Name.Schema), Reason: "to copy tables from one snapshot"}
		// Otherwise the lock is taken only if the server never pauses.
		if pinned := !in.HasLog || table.Identity() == nil; pinned && (!s.hasGTIDs || !write.HasTransactions(table.Engine)) {
			in.Require(s.account, need)
		} else {
			in.Advise(s.account, need)
		}
	}
	for _, schema := range in.schemas(nil) {
		if !in.CopiesObjects(schema) {
			continue
		}
		in.Advise(s.account, grants.Each(grants.Schema(schema), "to see views and triggers", "SHOW VIEW", "TRIGGER")...)
		// A cutover looks for routines again. Without one, nothing would tell that they are missing.
		if need := (grants.Need{Privilege: "SHOW_ROUTINE", Reason: "to see the routines of a schema that is copied whole"}); in.Streams {
			in.Advise(s.account, need)
		} else {
			in.Require(s.account, need)
		}
	}
}

// visibleTables lists the selected tables on which the account has any privilege at all.
func (in *inspection) visibleTables(conn *client.Conn) ([]model.Name, error) {
	rows, err := conn.Query("SELECT table_schema AS s, table_name AS t FROM information_schema.tables WHERE table_type = 'BASE TABLE'")
	var names []model.Name
	for _, row := range rows {
		if name := (model.Name{Schema: row["s"], Table: row["t"]}); in.Selection.Selects(name) {
			names = append(names, name)
		}
	}
	return names, err
}

// named returns the tables that the patterns spell out, and absentTable in each schema that they spell out with a wildcard for the table.
func (in *inspection) named() (tables, whole []model.Name) {
	for _, pattern := range in.Patterns {
		schema, table, _ := strings.Cut(pattern, ".")
		if strings.ContainsAny(schema, wildcards) {
			schema = in.URL.Database()
		}
		switch name := (model.Name{Schema: schema, Table: table}); {
		case schema == "" || !in.Selection.SelectsSchema(schema):
		case strings.ContainsAny(table, wildcards):
			whole = append(whole, model.Name{Schema: schema, Table: absentTable})
		case in.Selection.Selects(name):
			tables = append(tables, name)
		}
	}
	return tables, sorted(whole)
}

func sorted(names []model.Name) []model.Name {
	slices.SortFunc(names, model.Name.Compare)
	return slices.Compact(names)
}

func denied(err error) bool {
	return slices.Contains([]uint16{mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR,
		mysql.ER_DBACCESS_DENIED_ERROR, mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR}, client.ErrorCode(err))
}
