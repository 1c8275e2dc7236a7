package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
)

// Listing is the names that a source has, as far as the account may see them.
type Listing struct {
	Tables, Views []model.Name
	// Collations has the default of every schema.
	Collations map[string]string
	// LowerCase is the server's lower_case_table_names.
	LowerCase int
}

// List reads a server's names, and none of its definitions.
func List(conn *client.Bulk) (l Listing, err error) {
	if l.Collations, err = schemaCollations(conn); err != nil {
		return l, err
	}
	setting, err := conn.Value("@@lower_case_table_names")
	if err != nil {
		return l, err
	}
	l.LowerCase, _ = strconv.Atoi(setting)
	tables, err := rows(conn, "SELECT table_schema, table_name, table_type FROM information_schema.tables")
	if err != nil {
		return l, fmt.Errorf("listing tables: %w", err)
	}
	for _, row := range tables {
		if name := (model.Name{Schema: row[0], Table: row[1]}); row[2] == "BASE TABLE" {
			l.Tables = append(l.Tables, name)
		} else {
			l.Views = append(l.Views, name)
		}
	}
	return l, nil
}

// Denied tells whether the server refuses the account a read of the table. Only a transient failure is an error.
func Denied(conn *client.Bulk, name model.Name) (bool, error) {
	err := conn.Exec("SELECT 1 FROM " + name.Quoted() + " LIMIT 0")
	if client.Retryable(err) {
		return false, err
	}
	return client.ErrorCode(err) == mysql.ER_TABLEACCESS_DENIED_ERROR, nil
}

func schemaCollations(conn *client.Bulk) (map[string]string, error) {
	schemas, err := rows(conn, "SELECT schema_name, default_collation_name FROM information_schema.schemata")
	if err != nil {
		return nil, fmt.Errorf("listing schemas: %w", err)
	}
	collations := map[string]string{}
	for _, row := range schemas {
		collations[row[0]] = modernName(row[1])
	}
	return collations, nil
}

// Listing returns the catalog's own names.
func (c *Catalog) Listing() Listing {
	l := Listing{Views: slices.Collect(maps.Keys(c.views)), Collations: c.collations, LowerCase: c.lowerCase}
	for _, table := range c.Tables() {
		l.Tables = append(l.Tables, table.Name)
	}
	return l
}

// On completes a catalog from New with a server's lower_case_table_names, and the default collations of the tables' schemas.
func (c *Catalog) On(server Listing) *Catalog {
	next := New(nil)
	next.lowerCase = server.LowerCase
	for _, table := range c.tables {
		next.tables[next.Fold(table.Name)] = table
		if collation := server.Collations[table.Name.Schema]; collation != "" {
			next.collations[next.foldSchema(table.Name.Schema)] = collation
		}
	}
	return next
}

// IgnoresCase tells whether the server takes names of schemas and tables in any case.
func (c *Catalog) IgnoresCase() bool { return c.lowerCase != 0 }
