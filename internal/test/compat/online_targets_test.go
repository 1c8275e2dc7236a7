//go:build compat

package compat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// watchedTarget is a target, or one of its shards, as seen from outside.
type watchedTarget interface {
	// mark returns the value in the table marks, or "" before that is there.
	mark(*testing.T) string
	// columns returns those of each table.
	columns(*testing.T) map[string][]string
	// news returns what has arrived since the last call: each piece of DDL, and all the bytes that can be seen.
	news(*testing.T) (ddl []string, all string)
}

func columnsOf(t *testing.T, server *testbed.MySQL, schema string) map[string][]string {
	t.Helper()
	columns := map[string][]string{}
	for _, row := range server.Query(t, "SELECT table_name AS t, column_name AS c FROM information_schema.columns WHERE table_schema = '"+schema+"' ORDER BY ordinal_position") {
		columns[row["t"]] = append(columns[row["t"]], row["c"])
	}
	return columns
}

// mysqlTarget is a schema, whose server's binlog tells what it was sent.
type mysqlTarget struct {
	server *testbed.MySQL
	schema string
	seen   gtid.Set
}

func (m *mysqlTarget) mark(t *testing.T) string {
	if m.server.TryExec("SELECT 1 FROM "+m.schema+".marks") != nil {
		return ""
	}
	return m.server.Value(t, "SELECT COALESCE(MAX(mark), '') FROM "+m.schema+".marks")
}

func (m *mysqlTarget) columns(t *testing.T) map[string][]string {
	return columnsOf(t, m.server, m.schema)
}

func (m *mysqlTarget) news(t *testing.T) (ddl []string, all string) {
	var text strings.Builder
	reader := testbed.Dump(t, m.server.Addr, testbed.DumpOptions{Has: m.seen, NonBlocking: true})
	defer reader.Close()
	for ours := false; ; {
		event, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return ddl, text.String()
		}
		require.NoError(t, err)
		switch event.Type() {
		case replication.GTID_EVENT:
			id, err := event.GTID()
			require.NoError(t, err)
			m.seen.Add(id)
		case replication.QUERY_EVENT:
			var query replication.QueryEvent
			require.NoError(t, query.Decode(event.Body()))
			sql := string(query.Query)
			if ours = strings.Contains(sql, "`"+m.schema+"`.") || string(query.Schema) == m.schema && sql != "BEGIN"; ours {
				ddl = append(ddl, sql)
			}
		case replication.TABLE_MAP_EVENT:
			ours = bytes.Contains(event.Body(), []byte(m.schema+"\x00"))
		}
		if ours {
			text.Write(event.Body())
		}
	}
}

// postgresTarget is the schema shop, whose DDL an event trigger records.
type postgresTarget struct{ *testbed.Postgres }

func watchPostgres(t *testing.T, server *testbed.Postgres) postgresTarget {
	t.Helper()
	server.Exec(t, "CREATE TABLE public.seen (n serial, transaction bigint DEFAULT txid_current(), statement text)",
		`CREATE FUNCTION public.note() RETURNS event_trigger SECURITY DEFINER LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO public.seen (statement) SELECT command_tag || ' ' || object_identity FROM pg_event_trigger_ddl_commands()
				WHERE schema_name = 'shop' AND command_tag <> 'COMMENT';
		END $$`, "CREATE EVENT TRIGGER note ON ddl_command_end EXECUTE FUNCTION public.note()")
	return postgresTarget{server}
}

func (p postgresTarget) mark(t *testing.T) string {
	if p.Value(t, "SELECT to_regclass('shop.marks')") == "NULL" {
		return ""
	}
	return strings.Join(p.Query(t, "SELECT mark FROM shop.marks"), "")
}

func (p postgresTarget) columns(t *testing.T) map[string][]string {
	columns := map[string][]string{}
	for _, row := range p.Query(t, "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'shop' ORDER BY ordinal_position") {
		table, column, _ := strings.Cut(row, "|")
		columns[table] = append(columns[table], column)
	}
	return columns
}

// news takes the statements of one transaction as one piece, since PostgreSQL needs several for some ALTERs.
func (p postgresTarget) news(t *testing.T) (ddl []string, all string) {
	ddl = p.Query(t, "WITH taken AS (DELETE FROM public.seen RETURNING *) SELECT string_agg(statement, '; ' ORDER BY n) FROM taken GROUP BY transaction ORDER BY min(n)")
	return ddl, strings.Join(ddl, "\n")
}

// messageTarget is a consumer of a file of Canal's messages. It runs their DDL, and writes their rows, in the schema shop of a server.
type messageTarget struct {
	path   string
	server *testbed.MySQL
	conn   *client.Conn
	read   int
	seen   map[string]bool
	ddl    []string
	all    strings.Builder
}

func consumeMessages(t *testing.T, path string, server *testbed.MySQL) *messageTarget {
	t.Helper()
	m := &messageTarget{path: path, server: server, conn: server.Connect(t), seen: map[string]bool{}}
	for _, statement := range []string{"SET sql_log_bin = 0, foreign_key_checks = 0, time_zone = '+00:00'", "CREATE DATABASE shop", "USE shop"} {
		testbed.Query(t, m.conn, statement)
	}
	return m
}

// consume takes the whole lines that are new, and drops those that a runner has repeated after a crash.
func (m *messageTarget) consume(t *testing.T) {
	t.Helper()
	data, _ := os.ReadFile(m.path)
	data = data[m.read : bytes.LastIndexByte(data, '\n')+1]
	m.read += len(data)
	testbed.Query(t, m.conn, "SET autocommit = 0")
	defer testbed.Query(t, m.conn, "COMMIT")
	for line := range bytes.Lines(data) {
		var message struct {
			ID               string `json:"message_id"`
			Table, Type, SQL string
			IsDDL            bool
			Data             []map[string]any
		}
		require.NoError(t, json.Unmarshal(line, &message), "%s", line)
		if m.all.Write(line); m.seen[message.ID] {
			continue
		}
		m.seen[message.ID] = true
		if message.IsDDL {
			m.ddl = append(m.ddl, message.SQL)
			testbed.Query(t, m.conn, message.SQL)
		}
		for _, row := range message.Data {
			statement, values := "DELETE FROM "+message.Table+" WHERE id = ?", []any{row["id"]}
			if message.Type != "DELETE" {
				var assignments []string
				values = nil
				for column, value := range row {
					assignments, values = append(assignments, column+" = ?"), append(values, value)
				}
				statement = fmt.Sprintf("REPLACE INTO %s SET %s", message.Table, strings.Join(assignments, ", "))
			}
			_, err := m.conn.Execute(statement, values...)
			require.NoError(t, err, "%s", line)
		}
	}
}

func (m *messageTarget) mark(t *testing.T) string {
	m.consume(t)
	return (&mysqlTarget{server: m.server, schema: "shop"}).mark(t)
}

func (m *messageTarget) columns(t *testing.T) map[string][]string {
	return columnsOf(t, m.server, "shop")
}

func (m *messageTarget) news(t *testing.T) (ddl []string, all string) {
	m.consume(t)
	ddl, all, m.ddl = m.ddl, m.all.String(), nil
	m.all.Reset()
	return ddl, all
}
