package binlog

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

func endpoints(addrs ...string) (members []client.Endpoint) {
	for _, addr := range addrs {
		members = append(members, client.Endpoint{Addr: addr, User: testbed.User, Password: testbed.Password})
	}
	return members
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	t.Cleanup(cancel)
	return ctx
}

// fixture is a schema of its own on a shared server, which is also the default of the statements that run.
type fixture struct {
	*testing.T
	db     *testbed.MySQL
	schema string
	config Config
}

func newFixture(t *testing.T, db *testbed.MySQL, statements ...string) *fixture {
	schema := strings.ToLower(t.Name()[strings.LastIndex(t.Name(), "/")+1:])
	f := &fixture{T: t, db: db, schema: schema}
	db.Exec(t, "CREATE DATABASE "+schema)
	f.run(statements...)
	f.config = Config{Members: endpoints(db.Addr), Schemas: func(name string) bool { return strings.HasPrefix(name, schema) },
		Selects: func(name model.Name) bool {
			return strings.HasPrefix(name.Schema, schema) && name.Table != "unselected"
		}}
	require.NoError(t, f.define(nil))
	return f
}

func (f *fixture) run(statements ...string) gtid.Set {
	f.Helper()
	return f.db.Commit(f, append([]string{"USE " + f.schema}, statements...)...)
}

// define moves the start to a position, or to the present.
func (f *fixture) define(from *gtid.Set) (err error) {
	conn, err := client.ConnectBulk(patient(f.T), client.Endpoint{Addr: f.db.Addr, User: testbed.AdminUser, Password: testbed.AdminPassword})
	require.NoError(f, err)
	defer conn.Quit()
	f.config.Catalog, f.config.From, err = Definitions(patient(f.T), conn, f.config, from)
	return err
}

// tryRead returns the items from the start to the server's present position.
func (f *fixture) tryRead() (items []Item, err error) {
	err = Open(patient(f.T), f.config).scan(f.db.Executed(f), func(item *Item) { items = append(items, *item) })
	return items, err
}

func (f *fixture) read() []Item {
	f.Helper()
	items, err := f.tryRead()
	require.NoError(f, err)
	return items
}

// summarize gives a line for each item, such as "+t(1,a) t(1,a)>(1,b) -t(1,b)". "?t" is a write whose rows are not in the log.
func summarize(items []Item) (lines []string) {
	image := func(row model.Row) string {
		texts := make([]string, len(row))
		for i, value := range row {
			texts[i] = value.Text
		}
		return "(" + strings.Join(texts, ",") + ")"
	}
	for _, item := range items {
		var words []string
		if item.Prepared {
			words = append(words, "prepared")
		}
		if item.DDL != nil {
			words = append(words, string(item.DDL.Kind))
		}
		for _, write := range item.Unlogged {
			for _, name := range write.Tables {
				words = append(words, "?"+name.Table)
			}
		}
		for _, c := range item.Changes {
			switch name := c.Table.Name.Table; {
			case c.Before == nil:
				words = append(words, "+"+name+image(c.After))
			case c.After == nil:
				words = append(words, "-"+name+image(c.Before))
			default:
				words = append(words, fmt.Sprintf("%s%s>%s", name, image(c.Before), image(c.After)))
			}
		}
		if item.More {
			words = append(words, "...")
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return lines
}

// fill inserts the ids from first to last into t(id, v), each with a kilobyte that compresses by a quarter at most.
func fill(first, last int) []string {
	return []string{"SET cte_max_recursion_depth = 1000000", fmt.Sprintf("INSERT INTO t WITH RECURSIVE n(i) AS "+
		"(SELECT %d UNION ALL SELECT i + 1 FROM n WHERE i < %d) SELECT i, TO_BASE64(RANDOM_BYTES(750)) FROM n", first, last)}
}

// requireFilled requires the items to be the parts of one transaction that fill made.
func requireFilled(t *testing.T, items []Item, first, last int) {
	t.Helper()
	count := 0
	for i, item := range items {
		require.Equal(t, items[0].GTID, item.GTID)
		require.Equal(t, i < len(items)-1, item.More)
		require.Less(t, item.Bytes, partBytes+64<<10)
		for _, change := range item.Changes {
			require.Equal(t, count, change.Index)
			require.Equal(t, fmt.Sprint(first+count), change.After[0].Text)
			count++
		}
	}
	require.Equal(t, last-first+1, count)
}
