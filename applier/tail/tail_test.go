package tail

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// changeLines leaves out the headings, which have the time.
func changeLines(output string) (lines []string) {
	for line := range strings.Lines(output) {
		if change, found := strings.CutPrefix(line, "  "); found {
			lines = append(lines, strings.TrimSuffix(change, "\n"))
		}
	}
	return lines
}

func TestCommand(t *testing.T) {
	db := testbed.StartMySQL(t, testbed.MySQLOptions{})
	binlog := "--binlog=mysql://" + testbed.User + ":" + testbed.Password + "@" + db.Addr
	source := "--source=mysql://" + testbed.AdminUser + "@" + db.Addr
	run := func(t *testing.T, from gtid.Set, flags ...string) testbed.Result {
		cmd := testbed.Command(t, append([]string{"tail", binlog, "--start-from", from.String(), "--until", db.Executed(t).String()}, flags...)...)
		cmd.Env = append(cmd.Env, "BINRAFT_SOURCE_PASSWORD="+testbed.AdminPassword)
		return testbed.Run(t, cmd)
	}
	db.Exec(t, "CREATE DATABASE shop")
	beforeTables := db.Executed(t)
	db.Exec(t, "USE shop", "CREATE TABLE orders (id INT PRIMARY KEY,\nstate ENUM('new', 'paid'), note TEXT, code BLOB) CHARSET utf8mb4", "CREATE TABLE other (id INT)")
	beforeRows := db.Executed(t)
	first := db.Commit(t, "INSERT INTO shop.orders VALUES (7, 'new', 'a\x1b[2J\nb', X'00FF')")
	db.Exec(t, "INSERT INTO shop.other VALUES (1)", "UPDATE shop.orders SET state = 'paid', note = NULL", "DELETE FROM shop.orders")
	rows := []string{
		`INSERT shop.orders id=7, state="new", note="a\x1b[2J\nb", code=0x00FF`,
		`UPDATE shop.orders (id=7) state: "new" -> "paid", note: "a\x1b[2J\nb" -> NULL`,
		`DELETE shop.orders id=7, state="paid", note=NULL, code=0x00FF`,
	}

	t.Run("definitions from the source", func(t *testing.T) {
		result := run(t, beforeRows, source, "--tables", "shop.ord*")
		require.Zero(t, result.ExitCode, result.Stderr)
		assert.Equal(t, rows, changeLines(result.Stdout))
		assert.Contains(t, result.Stdout, " "+first.String()+"\n")
		assert.NotContains(t, result.Stdout, "\x1b")
	})
	t.Run("definitions from the log", func(t *testing.T) {
		result := run(t, beforeTables, "--tables", "shop.orders")
		ddl := `DDL    (in shop) CREATE TABLE orders (id INT PRIMARY KEY,\nstate ENUM('new', 'paid'), note TEXT, code BLOB) CHARSET utf8mb4`
		assert.Equal(t, append([]string{ddl}, rows...), changeLines(result.Stdout), result.Stderr)
	})
	t.Run("no definitions", func(t *testing.T) {
		result := run(t, beforeRows)
		assert.Equal(t, 1, result.ExitCode)
		assert.Contains(t, result.Stderr, "give --source")
	})
	t.Run("json", func(t *testing.T) {
		result := run(t, beforeRows, source, "--json", "--tables", "shop.other")
		var got record
		require.NoError(t, json.Unmarshal([]byte(result.Stdout), &got), result.Stderr)
		assert.Equal(t, record{GTID: got.GTID, Time: got.Time, Type: "insert", Schema: "shop", Table: "other", After: map[string]*string{"id": new("1")}}, got)
	})
	t.Run("live with full metadata", func(t *testing.T) {
		output, input, err := os.Pipe()
		require.NoError(t, err)
		defer output.Close()
		cmd := testbed.Command(t, "tail", binlog)
		cmd.Stdout, cmd.Stderr = input, input
		process := testbed.StartProcess(t, cmd)
		require.NoError(t, input.Close())
		lines := make(chan string, 10)
		go func() {
			for scanner := bufio.NewScanner(output); scanner.Scan(); {
				lines <- scanner.Text()
			}
		}()
		require.Contains(t, testbed.Receive(t, "the start", lines), "following the log")
		db.Exec(t, "SET GLOBAL binlog_row_metadata = FULL", "INSERT INTO shop.other VALUES (2)")
		testbed.Receive(t, "the heading", lines)
		assert.Equal(t, "  INSERT shop.other id=2", testbed.Receive(t, "the row", lines))
		process.Signal(t, syscall.SIGINT)
		assert.Zero(t, process.Wait(t))
	})
	t.Run("a statement", func(t *testing.T) {
		before := db.Executed(t)
		db.Exec(t, "SET binlog_format = STATEMENT", "INSERT INTO shop.other VALUES (3)", "SET binlog_format = ROW", "INSERT INTO shop.other VALUES (4)")
		result := run(t, before, source)
		assert.Equal(t, []string{"INSERT shop.other id=4"}, changeLines(result.Stdout), result.Stderr)
		assert.Contains(t, result.Stderr, "cannot show the rows of shop.other")
	})
	t.Run("bad flags", func(t *testing.T) {
		for flag, want := range map[string]string{
			"--tables=orders": "orders", "--until=soon": "--until", "--start-from=soon": "soon", "--source=stdout:": "--source",
			"--binlog=mysql://repl:wrong-Secret@" + db.Addr: "no member in --binlog answers: " + db.Addr + " refused the login",
		} {
			result := run(t, beforeRows, flag)
			assert.Equal(t, 1, result.ExitCode, flag)
			assert.Contains(t, result.Stderr, want)
			assert.NotContains(t, result.Stderr, "Secret")
		}
	})
}

func TestColoursLongValuesAndPartialImages(t *testing.T) {
	table := &model.Table{Name: model.Name{Schema: "s", Table: "t\a"}, Columns: []model.Column{
		{Name: "id", Type: "int"}, {Name: "text", Type: "text", Charset: "utf8mb4"}, {Name: "left_out", Type: "int"}}}
	change := model.Change{Table: table, Before: model.Row{model.Of("1"), {}, {}}, After: model.Row{model.Of("1"), model.Of(strings.Repeat("é", 300)), {}}}
	var out bytes.Buffer
	require.NoError(t, newPrinter(&out, Coloured).print(&model.Transaction{Changes: []model.Change{change}}))
	assert.Equal(t, []string{"\x1b[33mUPDATE\x1b[0m s.t\\a (id=1) text: ? -> \"" + strings.Repeat("é", 200) + `"... (600 bytes)`}, changeLines(out.String()))
}
