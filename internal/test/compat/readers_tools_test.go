//go:build compat

package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// reader is a real CDC tool or library that reads shop.items from a member.
type reader struct {
	*testbed.Original
	name   string
	decode func(t *testing.T, line string) []rowChange
	// exits tells that it gives up when its member is down, and needs a supervisor to start it again.
	exits bool
}

// image is a row as a tool prints it.
type image map[string]any

// rowChange has no Before for an insert or a row of a snapshot, and no After for a delete.
type rowChange struct{ Before, After image }

func decodeLine[T any](t *testing.T, line string) (message T) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&message), line)
	return message
}

func startDebeziumReader(t *testing.T, addr string, login testbed.Login, settings map[string]string) *reader {
	t.Helper()
	options := testbed.OriginalOptions{Addr: addr, Login: login, Settings: map[string]string{"database.include.list": "shop", "converter.schemas.enable": "false"}}
	maps.Copy(options.Settings, settings)
	return &reader{Original: testbed.StartDebezium(t, options), name: "Debezium", decode: func(t *testing.T, line string) []rowChange {
		record := decodeLine[struct {
			Topic string
			Value *rowChange
		}](t, line)
		if record.Topic != "source.shop.items" || record.Value == nil {
			return nil
		}
		return []rowChange{*record.Value}
	}}
}

func startCanalReader(t *testing.T, name, addr string, login testbed.Login, settings map[string]string) *reader {
	t.Helper()
	options := testbed.OriginalOptions{Addr: addr, Login: login, Settings: map[string]string{"canal.instance.filter.regex": `shop\..*`}}
	maps.Copy(options.Settings, settings)
	return &reader{Original: testbed.StartCanal(t, options), name: name, decode: func(t *testing.T, line string) (changes []rowChange) {
		message := decodeLine[struct {
			Table, Type string
			Data, Old   []image
		}](t, line)
		for i, data := range message.Data {
			var old image
			if i < len(message.Old) {
				old = message.Old[i]
			}
			changes = append(changes, changeOf(message.Type, data, old))
		}
		return changes
	}}
}

func startMaxwellReader(t *testing.T, name string, options testbed.OriginalOptions, store *testbed.MySQL) *reader {
	t.Helper()
	return &reader{Original: testbed.StartMaxwell(t, options, store), name: name, exits: true, decode: func(t *testing.T, line string) []rowChange {
		message := decodeLine[struct {
			Table, Type string
			Data, Old   image
		}](t, line)
		if message.Table != "items" || len(message.Data) == 0 {
			return nil
		}
		return []rowChange{changeOf(message.Type, message.Data, message.Old)}
	}}
}

// changeOf reads Canal's and Maxwell's form, in which old has only the columns that changed.
func changeOf(kind string, data, old image) rowChange {
	switch strings.ToLower(kind) {
	case "delete":
		return rowChange{Before: data}
	case "update":
		before := maps.Clone(data)
		maps.Copy(before, old)
		return rowChange{before, data}
	}
	return rowChange{After: data}
}

// library is a program of testdata around a binlog library.
type library struct {
	name, streaming string
	command         func(t *testing.T, args ...string) *exec.Cmd
	exits           bool
}

func libraries() []library {
	return []library{
		{name: "mysql-binlog-connector-java", streaming: "Connected to ", command: func(t *testing.T, args ...string) *exec.Cmd {
			return testbed.JavaProgram(t, "binlog-connector", "testdata/BinlogConnector.java", []string{"-Dfile.encoding=UTF-8", "-Duser.language=en"}, args...)
		}},
		{name: "python-mysql-replication", streaming: "streaming", exits: true, command: func(t *testing.T, args ...string) *exec.Cmd {
			program, err := filepath.Abs("testdata/binlog_stream.py")
			require.NoError(t, err)
			return testbed.Python(t, append([]string{program}, args...)...)
		}},
	}
}

// start reads after the GTID set, or if there is none, by position from the end of the log. Its account has no passthrough.
func (l library) start(t *testing.T, addr string, serverID int, after string) *reader {
	t.Helper()
	by, saved := "position", filepath.Join(t.TempDir(), "place")
	if after != "" {
		by = "GTID"
		require.NoError(t, os.WriteFile(saved, []byte(after), 0o600))
	}
	name := l.name + " by " + by
	original := testbed.StartOriginal(t, name, l.streaming, addr, func(addr string) *exec.Cmd {
		host, port := testbed.SplitAddr(t, addr)
		return l.command(t, host, port, testbed.User, testbed.Password, fmt.Sprint(serverID), by, saved)
	})
	return &reader{Original: original, name: name, exits: l.exits, decode: func(t *testing.T, line string) []rowChange {
		return []rowChange{decodeLine[rowChange](t, line)}
	}}
}

func (r *reader) changes(t *testing.T) (changes []rowChange) {
	t.Helper()
	for _, line := range r.Lines(t) {
		changes = append(changes, r.decode(t, line)...)
	}
	return changes
}

// rebuild applies changes in order, as a consumer would, and returns the rows by id.
func rebuild(changes []rowChange) map[string]image {
	rows := map[string]image{}
	for _, change := range changes {
		if change.Before != nil {
			delete(rows, change.Before.text("id"))
		}
		if change.After != nil {
			rows[change.After.text("id")] = change.After
		}
	}
	return rows
}

// text reads NULL, and a column that was added after the row's last change, as "".
func (i image) text(column string) string {
	if i[column] == nil {
		return ""
	}
	return fmt.Sprint(i[column])
}

// requireRows waits until what the reader has printed rebuilds the source's rows.
func (r *reader) requireRows(t *testing.T, source *testbed.MySQL) {
	t.Helper()
	want := source.Query(t, "SELECT * FROM shop.items")
	require.NotEmpty(t, want)
	testbed.Eventually(t, r.name+" to give the source's rows", func() error {
		require.True(t, r.Running(), "%s exited", r.name)
		rows := rebuild(r.changes(t))
		for _, row := range want {
			for column, value := range row {
				if got := rows[row["id"]]; got.text(column) != value {
					return fmt.Errorf("it gives %v for %v", got, row)
				}
			}
		}
		if len(rows) != len(want) {
			return fmt.Errorf("it gives %d rows for %d", len(rows), len(want))
		}
		return nil
	})
}

// requireEachChangeOnce requires every change to begin at the row that those before it have left.
func (r *reader) requireEachChangeOnce(t *testing.T) {
	t.Helper()
	rows := map[string]image{}
	for i, change := range r.changes(t) {
		if change.Before != nil {
			id := change.Before.text("id")
			require.Equal(t, rows[id].text("version"), change.Before.text("version"), "change %d of %s, to row %s", i, r.name, id)
			delete(rows, id)
		}
		if change.After != nil {
			require.Nil(t, rows[change.After.text("id")], "change %d of %s repeats a row", i, r.name)
			rows[change.After.text("id")] = change.After
		}
	}
}
