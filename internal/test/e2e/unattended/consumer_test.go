package unattended

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// consumer rebuilds tables from a file of Canal's messages, as a user's would: it runs their DDL and writes their rows on a MySQL server.
type consumer struct {
	server *testbed.MySQL
	path   string
	// seen has the IDs so far, and taken the messages without their repeats.
	seen  map[string]bool
	taken []message
}

type message struct {
	ID                         string `json:"message_id"`
	Database, Table, Type, SQL string
	IsDDL                      bool
	PKNames                    []string
	MySQLType                  map[string]string
	Data, Old                  []map[string]*string
}

// replay takes the messages that have come since the last call.
func (c *consumer) replay(t *testing.T, schema string) {
	t.Helper()
	text, err := os.ReadFile(c.path)
	require.NoError(t, err)
	conn := c.server.Connect(t)
	defer conn.Close()
	for _, setup := range []string{"CREATE DATABASE IF NOT EXISTS " + schema, "USE " + schema, "SET NAMES utf8mb4, sql_log_bin = 0, foreign_key_checks = 0, sql_mode = 'NO_AUTO_VALUE_ON_ZERO'"} {
		testbed.Query(t, conn, setup)
	}
	for line := range bytes.Lines(text) {
		var m message
		require.NoError(t, json.Unmarshal(line, &m), "%.300s", line)
		if c.seen[m.ID] {
			continue
		}
		c.seen[m.ID], c.taken = true, append(c.taken, m)
		for _, statement := range m.statements() {
			_, err := conn.Execute(statement)
			require.NoError(t, err, "%.300s", statement)
		}
	}
}

// statements has REPLACE for each row, as a copy and the log may both bring one.
func (m message) statements() (all []string) {
	if m.IsDDL {
		return []string{m.SQL}
	}
	table := fmt.Sprintf("`%s`.`%s`", m.Database, m.Table)
	for i, row := range m.Data {
		if before := maps.Clone(row); m.Type != "INSERT" {
			if m.Old != nil {
				maps.Copy(before, m.Old[i])
			}
			all = append(all, fmt.Sprintf("DELETE FROM %s WHERE %s LIMIT 1", table, strings.Join(m.terms(before, " <=> ", m.PKNames), " AND ")))
		}
		if m.Type != "DELETE" {
			all = append(all, fmt.Sprintf("REPLACE INTO %s SET %s", table, strings.Join(m.terms(row, " = ", nil), ", ")))
		}
	}
	return all
}

// terms pairs the named columns of a row, or all, with their values.
func (m message) terms(row map[string]*string, operator string, only []string) (terms []string) {
	for name, value := range row {
		if len(only) > 0 && !slices.Contains(only, name) || strings.HasPrefix(name, generatedPrefix) {
			continue
		}
		literal := "NULL"
		if value != nil && strings.HasSuffix(m.MySQLType[name], "blob") {
			literal = fmt.Sprintf("CONVERT(_utf8mb4 x'%x' USING latin1)", *value)
		} else if value != nil {
			literal = fmt.Sprintf("CONVERT(x'%x' USING utf8mb4)", *value)
		}
		terms = append(terms, "`"+name+"`"+operator+literal)
	}
	return terms
}

// generatedPrefix begins the names of the tests' generated columns.
const generatedPrefix = "gen"

// count returns how many of the messages so far are of a type.
func (c *consumer) count(kind string) (n int) {
	for _, m := range c.taken {
		if m.Type == kind {
			n++
		}
	}
	return n
}
