//go:build compat

package compat

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// ghostImitation is not gh-ost. It takes the same steps on a table of shop whose key is its first column, id: it copies
// chunks, applies the table's changes from the binlog, keeps a changelog, and cuts over under a lock.
type ghostImitation struct {
	table, alter string
	twoStep      bool

	source *testbed.MySQL
	conn   *client.Conn
	stream *replication.BinlogStreamer
	// columns are the table's, and shared those that the ghost has too.
	columns, shared []string
	beats           int
}

func (g *ghostImitation) name(suffix string) string {
	return "`shop`.`_" + g.table + "_" + suffix + "`"
}

func (g *ghostImitation) original() string { return "`shop`.`" + g.table + "`" }

func (g *ghostImitation) exec(t *testing.T, statement string, args ...any) {
	t.Helper()
	_, err := g.conn.Execute(statement, args...)
	require.NoError(t, err, statement)
}

// run calls midway when half of the rows are copied.
func (g *ghostImitation) run(t *testing.T, source *testbed.MySQL, midway func()) {
	t.Helper()
	g.source, g.conn = source, source.Connect(t)
	addr := netip.MustParseAddrPort(source.Addr)
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: 78, Host: addr.Addr().String(), Port: addr.Port(), User: testbed.User, Password: testbed.Password,
		Logger: slog.New(slog.DiscardHandler), DisableRetrySync: true,
	})
	defer syncer.Close()
	var err error
	g.stream, err = syncer.StartSyncGTID(start{has: source.Executed(t)}.goMySQLSet(t))
	require.NoError(t, err)

	g.exec(t, "drop /* gh-ost */ table if exists "+g.name("ghc"))
	g.exec(t, "create /* gh-ost */ table "+g.name("ghc")+" (id bigint auto_increment primary key, hint varchar(64) unique, value varchar(4096))")
	g.exec(t, "create /* gh-ost */ table "+g.name("gho")+" like "+g.original())
	g.exec(t, "alter /* gh-ost */ table "+g.name("gho")+" "+g.alter)
	g.columns = columnsOf(t, source, "shop")[g.table]
	g.shared = slices.DeleteFunc(columnsOf(t, source, "shop")["_"+g.table+"_gho"], func(name string) bool { return !slices.Contains(g.columns, name) })

	const chunks = 8
	last, err := strconv.Atoi(source.Value(t, "SELECT MAX(id) FROM "+g.original()))
	require.NoError(t, err)
	for chunk, size := 0, last/chunks+1; chunk < chunks; chunk++ {
		if chunk == chunks/2 {
			midway()
		}
		g.catchUp(t)
		g.exec(t, fmt.Sprintf("insert /* gh-ost */ ignore into %s (%s) (select %[2]s from %s where id > %d and id <= %d lock in share mode)",
			g.name("gho"), strings.Join(g.shared, ", "), g.original(), chunk*size, (chunk+1)*size))
	}
	if g.twoStep {
		g.cutOverInTwoSteps(t)
	} else {
		g.cutOverAtomically(t)
	}
	g.exec(t, "drop /* gh-ost */ table if exists "+g.name("ghc"))
	g.exec(t, "drop /* gh-ost */ table if exists "+g.name("del"))
}

// catchUp writes to the changelog, and applies the table's changes until that write comes back.
func (g *ghostImitation) catchUp(t *testing.T) {
	t.Helper()
	g.beats++
	g.exec(t, "insert /* gh-ost */ into "+g.name("ghc")+" values (1, 'heartbeat', ?) on duplicate key update value = values(value)", g.beats)
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	g.exec(t, "BEGIN")
	defer g.exec(t, "COMMIT")
	for {
		event, err := g.stream.GetEvent(ctx)
		require.NoError(t, err)
		if rows, is := event.Event.(*replication.RowsEvent); is && string(rows.Table.Table) == "_"+g.table+"_ghc" {
			return
		} else if is && string(rows.Table.Table) == g.table {
			g.apply(t, event.Header.EventType, rows.Rows)
		}
	}
}

func (g *ghostImitation) apply(t *testing.T, kind replication.EventType, rows [][]any) {
	t.Helper()
	assignments := strings.Join(g.shared, " = ?, ") + " = ?"
	for i, row := range rows {
		var values []any
		for _, name := range g.shared {
			values = append(values, row[slices.Index(g.columns, name)])
		}
		switch {
		case kind == replication.WRITE_ROWS_EVENTv2:
			g.exec(t, "replace /* gh-ost */ into "+g.name("gho")+" set "+assignments, values...)
		case kind == replication.DELETE_ROWS_EVENTv2:
			g.exec(t, "delete /* gh-ost */ from "+g.name("gho")+" where id = ?", row[0])
		case i%2 == 1: // the row after an update
			g.exec(t, "update /* gh-ost */ "+g.name("gho")+" set "+assignments+" where id = ?", append(values, row[0])...)
		}
	}
}

// cutOverAtomically queues one RENAME behind a lock. A sentry under the old table's new name would fail it if the lock ended early.
func (g *ghostImitation) cutOverAtomically(t *testing.T) {
	t.Helper()
	locker := g.source.Connect(t)
	g.exec(t, "create /* gh-ost */ table "+g.name("del")+" (id int auto_increment primary key) engine=InnoDB comment='ghost-cut-over-sentry'")
	testbed.Query(t, locker, "lock /* gh-ost */ tables "+g.original()+" write, "+g.name("del")+" write")
	g.catchUp(t)
	renamed := make(chan error, 1)
	go func() {
		renamed <- g.source.TryExec(fmt.Sprintf("rename /* gh-ost */ table %s to %s, %s to %[1]s", g.original(), g.name("del"), g.name("gho")))
	}()
	awaitRename := func(table string) {
		testbed.Eventually(t, "the RENAME to wait for "+table, func() error {
			if len(g.source.Query(t, "SELECT 1 FROM performance_schema.metadata_locks WHERE lock_type = 'EXCLUSIVE' AND lock_status = 'PENDING' AND object_name = '"+table+"'")) == 0 {
				return errors.New("it does not")
			}
			return nil
		})
	}
	awaitRename("_" + g.table + "_del")
	testbed.Query(t, locker, "drop /* gh-ost */ table if exists "+g.name("del"))
	awaitRename(g.table)
	testbed.Query(t, locker, "unlock tables")
	require.NoError(t, testbed.Receive(t, "the RENAME", renamed))
}

// cutOverInTwoSteps leaves a moment without the table.
func (g *ghostImitation) cutOverInTwoSteps(t *testing.T) {
	t.Helper()
	locker := g.source.Connect(t)
	testbed.Query(t, locker, "lock /* gh-ost */ tables "+g.original()+" write")
	g.catchUp(t)
	testbed.Query(t, locker, "alter /* gh-ost */ table "+g.original()+" rename "+g.name("del"))
	g.exec(t, "alter /* gh-ost */ table "+g.name("gho")+" rename "+g.original())
	testbed.Query(t, locker, "unlock /* gh-ost */ tables")
}
