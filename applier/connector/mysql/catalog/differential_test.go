package catalog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
	"binraft/internal/test/testbed"
)

// TestAgainstMySQL takes another server version from CATALOG_MYSQL, and other random statements from CATALOG_SEED.
func TestAgainstMySQL(t *testing.T) {
	server := testbed.StartMySQL(t, testbed.MySQLOptions{Version: os.Getenv("CATALOG_MYSQL"), Flags: []string{"--character-set-server=utf8mb4"}})
	server.Exec(t, "CREATE DATABASE copies", "CREATE DATABASE mirror")

	t.Run("listed statements", func(t *testing.T) {
		d := newDifferential(t, server, "one")
		script, err := os.ReadFile("testdata/statements.sql")
		require.NoError(t, err)
		for line := range strings.Lines(string(script)) {
			if line[1] == ':' && int(line[0]-'0') <= d.catalog.major {
				line = line[2:]
			}
			if line = strings.TrimSpace(line); line[1] != ':' && line[0] != '-' {
				assert.NoError(t, d.run(line), line)
			}
		}
		loaded := d.checkAll("at the end")
		for _, table := range loaded.Tables() {
			d.checkCopy(table, table, "a loaded table")
		}
		for name, wants := range map[string][]string{"numbers": {"'1.2345677614212036'"}, "labels": {"DEFAULT '😁'", "DEFAULT '😀,z'"},
			"defaults": {"X'FF0041'", "X'F09F9880'", "'😀?'", "utf16_general_ci DEFAULT '😀'", "X'C3A9'"}} {
			for _, want := range wants {
				assert.Contains(t, CreateSQL(loaded.Table(model.Name{Schema: "one", Table: name}), nil), want)
			}
		}

		if loaded.major >= 8 {
			assert.Contains(t, CreateSQL(loaded.Table(model.Name{Schema: "one", Table: "numbers"}), nil), "'16777215'")
		}

		data, err := json.Marshal(d.catalog)
		require.NoError(t, err)
		var back *Catalog
		require.NoError(t, json.Unmarshal(data, &back))
		assert.Equal(t, d.catalog, back)

		objects, err := Objects(d.reader, d.schemas)
		require.NoError(t, err)
		var names []string
		for _, o := range objects {
			names = append(names, o.Kind+" "+o.Name.Table+prefixed(" on ", o.Table))
			require.NoError(t, d.run(fmt.Sprintf("DROP %s %s", o.Kind, o.Name.Quoted())))
			require.NoError(t, d.run(o.SQL), o.Problem)
		}
		assert.Equal(t, []string{"function answer", "procedure answer", "view z_base", "view b_top", "trigger stamp on t", "event nightly"}, names)
	})

	t.Run("random statements", func(t *testing.T) {
		seed, err := strconv.ParseUint(cmp.Or(os.Getenv("CATALOG_SEED"), "1"), 10, 64)
		require.NoError(t, err)
		d, g := newDifferential(t, server, "random"), newGenerator(seed)
		for accepted := 0; accepted < 80 && !t.Failed(); {
			sql := g.statement(d.catalog)
			if err := d.run(sql); err == nil {
				d.checkAll(sql)
				accepted++
			} else {
				require.False(t, client.Retryable(err), err)
			}
		}
	})

	t.Run("a rewritten ALTER does the same to a renamed copy", func(t *testing.T) {
		d := newDifferential(t, server, "rewritten")
		require.NoError(t, d.run("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, FOREIGN KEY (a) REFERENCES t (id), CONSTRAINT up FOREIGN KEY (b) REFERENCES t (id))"))
		beside := func(name model.Name) model.Name { return model.Name{Schema: "mirror", Table: "new_" + name.Table} }
		require.NoError(t, d.reader.Exec(CreateSQL(d.catalog.Tables()[0], beside)))
		for _, sql := range []string{"ALTER TABLE t DROP FOREIGN KEY t_ibfk_1, ADD c INT AS (t.id + 1)", "CREATE INDEX up ON t (b, a)",
			"ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES t (id)", "ALTER TABLE t RENAME TO u"} {
			_, ddl, err := d.catalog.Follow(sql, d.session, d.schemas)
			require.NoError(t, err)
			rewritten, err := Rewrite(ddl, beside)
			require.NoError(t, err)
			require.NoError(t, d.run(sql))
			require.NoError(t, d.reader.Exec(rewritten))
			original := d.load().Tables()[0]
			assert.Equal(t, shown(original, beside), shown(d.loadTable(beside(original.Name)), nil))
		}
	})

	t.Run("an account that may only read", func(t *testing.T) {
		server.Exec(t, "SET NAMES utf8mb4", "CREATE DATABASE narrow", "CREATE USER reader IDENTIFIED BY 'reader-Secret-1'", "GRANT SELECT ON narrow.* TO reader",
			"CREATE TABLE narrow.used (a ENUM('x', '😀'))", "CREATE TABLE narrow.unused LIKE narrow.used", "INSERT INTO narrow.used VALUES (2)")
		conn, err := client.ConnectBulk(t.Context(), client.Endpoint{Addr: server.Addr, User: "reader", Password: "reader-Secret-1"})
		require.NoError(t, err)
		defer conn.Close()
		c, err := Load(conn, func(schema string) bool { return schema == "narrow" })
		require.NoError(t, err)
		assert.Contains(t, c.Tables()[0].Unknown, "grant CREATE TEMPORARY TABLES")
		assert.Equal(t, []string{"x", "😀"}, c.Tables()[1].Columns[0].Labels)
		missing, err := LoadTable(conn, model.Name{Schema: "narrow", Table: "missing"})
		require.NoError(t, err)
		assert.Nil(t, missing)
	})

	t.Run("collations", func(t *testing.T) {
		for _, row := range server.Query(t, "SELECT id AS i, collation_name AS n, character_set_name AS c FROM information_schema.collations") {
			id, _ := strconv.Atoi(row["i"])
			assert.Equal(t, modernName(row["n"]), CollationName(id))
			assert.Equal(t, modernName(row["c"]), Charset(row["n"]))
		}
	})
}

// differential runs statements on a server, and follows what it logs.
type differential struct {
	t              *testing.T
	writer, reader *client.Bulk
	schemas        func(string) bool
	session        model.Session
	catalog        *Catalog
	file, position string
}

func newDifferential(t *testing.T, server *testbed.MySQL, schema string) *differential {
	connect := func() *client.Bulk {
		conn, err := client.ConnectBulk(t.Context(), client.Endpoint{Addr: server.Addr, User: testbed.AdminUser, Password: testbed.AdminPassword})
		require.NoError(t, err)
		t.Cleanup(conn.Close)
		require.NoError(t, conn.Exec("SET explicit_defaults_for_timestamp = 1"))
		return conn
	}
	d := &differential{t: t, writer: connect(), reader: connect(), session: model.Session{Schema: schema},
		schemas: func(name string) bool { return name == schema || name == "two" }}
	require.NoError(t, d.reader.Exec("SET sql_log_bin = 0, foreign_key_checks = 0", "CREATE DATABASE "+schema))
	require.NoError(t, d.writer.Exec("USE "+schema))
	logs, err := rows(d.reader, "SHOW BINARY LOGS")
	require.NoError(t, err)
	d.file, d.position, d.catalog = logs[len(logs)-1][0], logs[len(logs)-1][1], d.load()
	return d
}

func (d *differential) load() *Catalog {
	c, err := Load(d.reader, d.schemas)
	require.NoError(d.t, err)
	return c
}

func (d *differential) loadTable(name model.Name) *model.Table {
	table, err := LoadTable(d.reader, name)
	require.NoError(d.t, err)
	require.NotNil(d.t, table)
	return table
}

// run returns the server's refusal, or else checks the catalog that follows the statement.
func (d *differential) run(sql string) error {
	if _, err := d.writer.Run([]byte(sql)); err != nil {
		return err
	}
	before := d.catalog
	for _, logged := range d.logged() {
		var err error
		d.catalog, _, err = d.catalog.Follow(logged, d.session, d.schemas)
		require.NoError(d.t, err, logged)
	}
	d.readSession()
	for name, table := range d.catalog.tables {
		was, story := before.Table(name), sql
		if table == was {
			continue
		}
		if was != nil {
			story = CreateSQL(was, nil) + ";\n" + sql
		}
		require.Empty(d.t, table.Unknown, story)
		loaded := d.loadTable(name)
		require.Empty(d.t, loaded.Unknown, story)
		if assert.Equal(d.t, outline(loaded), outline(table), story) {
			d.checkCopy(table, loaded, story)
			d.checkAlterSQL(was, table, loaded)
		} else {
			d.catalog = d.catalog.With(loaded) // so that one fault is reported once
		}
	}
	return nil
}

// checkAll compares the whole catalog with a fresh one, which it returns.
func (d *differential) checkAll(story string) *Catalog {
	loaded := d.load()
	assert.Equal(d.t, loaded.collations, d.catalog.collations, story)
	assert.Equal(d.t, loaded.views, d.catalog.views, story)
	require.Len(d.t, d.catalog.tables, len(loaded.tables), story)
	for name, table := range d.catalog.tables {
		require.Equal(d.t, outline(loaded.Table(name)), outline(table), story)
	}
	return loaded
}

func (d *differential) logged() (statements []string) {
	require.NoError(d.t, d.reader.Exec("SET character_set_results = binary"))
	events, err := rows(d.reader, fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %s", d.file, d.position))
	require.NoError(d.t, err)
	for _, event := range events {
		if d.position = event[4]; event[2] == "Query" {
			statements = append(statements, regexp.MustCompile(`^use \S+; `).ReplaceAllString(event[5], ""))
		}
	}
	return statements
}

func (d *differential) readSession() {
	settings, err := rows(d.writer, "SELECT @@sql_mode, @@explicit_defaults_for_timestamp, @@time_zone")
	require.NoError(d.t, err)
	d.session.SQLMode, d.session.ImplicitTimestamps, d.session.TimeZone = 0, settings[0][1] == "0", settings[0][2]
	for mode := range strings.SplitSeq(settings[0][0], ",") {
		d.session.SQLMode |= map[string]uint64{"ANSI_QUOTES": sqllex.ANSIQuotes, "NO_BACKSLASH_ESCAPES": sqllex.NoBackslashEscapes,
			"REAL_AS_FLOAT": sqllex.RealAsFloat, "PIPES_AS_CONCAT": sqllex.PipesAsConcat, "IGNORE_SPACE": sqllex.IgnoreSpace}[mode]
	}
}

// checkCopy requires the server to show the table that CreateSQL makes as it shows the original.
func (d *differential) checkCopy(table, loaded *model.Table, story string) {
	rename := func(name model.Name) model.Name { return model.Name{Schema: "copies", Table: "copy_" + name.Table} }
	create := CreateSQL(table, rename)
	_, err := d.reader.Run([]byte(create))
	if !assert.NoError(d.t, err, "%s\n%s", story, create) {
		return
	}
	assert.Equal(d.t, shown(loaded, rename), shown(d.loadTable(rename(table.Name)), nil), story)
	require.NoError(d.t, d.reader.Exec("DROP TABLE "+rename(table.Name).Quoted()))
}

// shown is a table's SQL with its keys sorted, as an implicit key that is made anew comes last.
func shown(table *model.Table, rename func(model.Name) model.Name) string {
	table = table.Named(table.Name)
	table.Keys = slices.SortedFunc(slices.Values(table.Keys), func(a, b model.Key) int { return strings.Compare(a.Name, b.Name) })
	return CreateSQL(table, rename)
}

// outline is a table without the SQL that the server restates, and without what it does not show.
func outline(table *model.Table) model.Table {
	out := *table
	out.Columns, out.Keys, out.Checks, out.Partitions = slices.Clone(out.Columns), slices.Clone(out.Keys), slices.Clone(out.Checks), model.Expression{}
	for i := range out.Columns {
		out.Columns[i].ID = 0
		out.Columns[i].Undefine()
	}
	for i := range out.Keys {
		k := &out.Keys[i]
		k.Implicit, k.MayBeImplicit, k.Parts = false, false, slices.Clone(k.Parts)
		for j := range k.Parts {
			k.Parts[j].Expression = model.Expression{}
		}
	}
	for i := range out.Checks {
		out.Checks[i].Expression = model.Expression{}
	}
	return out
}
