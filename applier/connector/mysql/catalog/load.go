package catalog

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// Load reads every base table of the schemas. One that cannot be shown or parsed gets Table.Unknown.
func Load(conn *client.Bulk, schemas func(string) bool) (*Catalog, error) {
	return load(conn, func(c *Catalog) error {
		all, err := rows(conn, "SELECT schema_name, default_collation_name FROM information_schema.schemata")
		if err != nil {
			return err
		}
		for _, row := range all {
			if schema := row[0]; schemas(schema) {
				c.collations[c.foldSchema(schema)] = modernName(row[1])
				if err := c.loadSchema(conn, schema); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// LoadTable reads one base table, or returns nil if there is none.
func LoadTable(conn *client.Bulk, name model.Name) (*model.Table, error) {
	c, err := load(conn, func(c *Catalog) error { return c.loadTable(conn, name) })
	if err != nil {
		return nil, err
	}
	return c.Table(name), nil
}

// load has fill read into an empty catalog, in a session that shows definitions whole.
func load(conn *client.Bulk, fill func(*Catalog) error) (*Catalog, error) {
	settings, err := rows(conn, "SELECT @@lower_case_table_names, @@sql_mode")
	if err != nil {
		return nil, err
	}
	c := New(nil)
	major, _, _ := strings.Cut(conn.Version(), ".")
	c.major, _ = strconv.Atoi(major)
	c.lowerCase, _ = strconv.Atoi(settings[0][0])
	// Converting the results would spoil the strings of expressions.
	if _, err := conn.Run([]byte("SET character_set_results = binary, sql_mode = '' /*!80030 , show_gipk_in_create_table_and_information_schema = ON */")); err != nil {
		return nil, err
	}
	err = fill(c)
	if _, restoring := conn.Run([]byte("SET character_set_results = utf8mb4, sql_mode = " + sqllex.QuoteString(settings[0][1]))); err == nil {
		err = restoring
	}
	if err != nil {
		return nil, fmt.Errorf("reading table definitions: %w", err)
	}
	return c, nil
}

func (c *Catalog) loadSchema(conn *client.Bulk, schema string) error {
	tables, err := rows(conn, "SHOW FULL TABLES FROM "+sqllex.QuoteName(schema))
	if IsMissing(err) {
		return nil
	}
	for _, row := range tables {
		if name := (model.Name{Schema: schema, Table: row[0]}); row[1] != "BASE TABLE" {
			c.views[c.Fold(name)] = true
		} else if err := c.loadTable(conn, name); err != nil {
			return err
		}
	}
	return err
}

func (c *Catalog) loadTable(conn *client.Bulk, name model.Name) error {
	table, err := c.show(conn, c.stored(name))
	switch {
	case IsMissing(err):
	case client.Retryable(err):
		return err
	case err != nil:
		c.tables[c.Fold(name)] = &model.Table{Name: c.stored(name), Unknown: "its definition cannot be read: " + err.Error()}
	case table != nil:
		c.tables[c.Fold(name)] = table
	}
	return nil
}

// show returns nil for a view.
func (c *Catalog) show(conn *client.Bulk, name model.Name) (*model.Table, error) {
	shown, err := rows(conn, "SHOW CREATE TABLE "+name.Quoted())
	if err != nil || len(shown) == 0 || len(shown[0]) != 2 {
		return nil, err
	}
	s, err := readStatement(newParser(shown[0][1], model.Session{Schema: name.Schema}))
	if err == nil {
		err = s.problem
	}
	if err != nil {
		return nil, err
	}
	b := builder{alteration: &s.alteration, catalog: c, server: c.serverOf(model.Session{}), before: &model.Table{Name: name}}
	if err := b.build(); err != nil {
		return nil, err
	}
	markMayBeImplicit(&b.table)
	return &b.table, readLostValues(conn, &b.table)
}

// IsMissing tells MySQL's error for a table or a schema that is not there.
func IsMissing(err error) bool {
	code := client.ErrorCode(err)
	return code == mysql.ER_NO_SUCH_TABLE || code == mysql.ER_BAD_DB_ERROR
}

// rows returns the rows of a query, with "" for NULL.
func rows(conn *client.Bulk, query string) (all [][]string, err error) {
	err = conn.Scan(query, func(columns [][]byte) error {
		if len(columns) < 2 {
			return errors.New("the server sent too few columns")
		}
		row := make([]string, len(columns))
		for i, value := range columns {
			row[i] = string(value)
		}
		all = append(all, row)
		return nil
	})
	return all, err
}
