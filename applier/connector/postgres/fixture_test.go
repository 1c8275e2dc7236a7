package postgres

import (
	"errors"
	"fmt"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

func TestPostgres(t *testing.T) {
	server := testbed.StartPostgres(t)
	for name, test := range map[string]func(*fixture){
		"values": testValues, "names": testNames, "keys": testKeys, "rejects": testCopyRejects, "upsert": testUpsertCopy, "existing": testExistingTable,
		"random": testRandomChanges, "parts": testParts, "missing": testMissingRows, "refused": testRefusedChanges, "images": testImages, "linked": testLinkedTables,
		"fence": testFence, "store": testStore, "errors": testErrors,
		"tables": testTableDDL, "columns": testColumnDDL, "defaults": testNewColumns, "retype": testRetype,
		"mapping": testReverseMapping, "bad": testBadRows, "tasks": testTasks,
		"children": testInheritedRows, "partitions": testPartitionsElsewhere, "rewritten": testRewrittenTable, "policies": testRowSecurity,
		"pooler": testPooler, "sequences": testSequences, "serial": testSerialSource, "altering": testTargetsThatAlterRows, "later": testTargetChangedLater,
		"renamed": testShadowRenamed, "refilled": testShadowRefilled, "reshaped": testShadowReshaped, "snapshots": testShadowAndSnapshots,
		"grants": testMissingGrants, "moments": testTextAsMoments, "load": testLoad, "reserved": testReservedNames, "taken": testTakenNames,
	} {
		t.Run(name, func(t *testing.T) { test(newFixture(t, server.NewDatabase(t, "db_"+name))) })
	}
}

const jobName = "o'job"

// fixture is a fenced writer on a database of its own, and the MySQL catalog that gives it definitions.
type fixture struct {
	*testing.T
	pg      *testbed.Postgres
	url     endpoint.URL
	policy  endpoint.Policy
	writer  *Writer
	catalog *catalog.Catalog
	session model.Session
	// last numbers the latest transaction, and done has those that were applied.
	last int
	done gtid.Set
	// rejected has the causes that Reject was given.
	rejected []string
}

func newFixture(t *testing.T, pg *testbed.Postgres) *fixture {
	url, err := Connectors()[0].ParseURL(pg.URL(), endpoint.Origin{})
	require.NoError(t, err)
	f := &fixture{
		T: t, pg: pg, url: url, catalog: catalog.New(nil),
		session: model.Session{Schema: "s", ServerCollation: "utf8mb4_0900_ai_ci", ConnectionCollation: "utf8mb4_0900_ai_ci"},
	}
	f.follow("CREATE DATABASE s")
	f.reopen(1)
	return f
}

func (f *fixture) open() *Writer {
	writer, err := Open(f.Context(), endpoint.WriterSettings{Job: jobName, Sources: 1, Workers: 2, Policy: f.policy, URL: f.url, Log: logrus.New()})
	require.NoError(f, err)
	f.Cleanup(writer.Close)
	return writer
}

// reopen replaces the writer, and returns what the target has.
func (f *fixture) reopen(epoch int64) gtid.Set {
	f.writer = f.open()
	sets, err := f.writer.Fence(f.Context(), epoch)
	require.NoError(f, err)
	return sets[0]
}

func (f *fixture) follow(sql string) *model.DDL {
	next, ddl, err := f.catalog.Follow(sql, f.session, func(string) bool { return true })
	require.NoError(f, err)
	for _, change := range ddl.Tables {
		if change.After != nil {
			require.Empty(f, change.After.Unknown, sql)
		}
	}
	f.catalog = next
	return ddl
}

// prepare defines a table in MySQL's SQL, and readies it for a copy.
func (f *fixture) prepare(sql string) *model.Table {
	table := f.follow(sql).Tables[0].After
	_, err := f.writer.Prepare(f.Context(), table)
	require.NoError(f, err)
	return table
}

func (f *fixture) table(name string) *model.Table {
	return f.catalog.Table(model.Name{Schema: "s", Table: name})
}

func (f *fixture) transaction(changes ...model.Change) model.Transaction {
	f.last++
	id, err := gtid.ParseGTID(fmt.Sprint("3e11fa47-71ca-11e1-9e33-c80aa9429562:", f.last))
	require.NoError(f, err)
	return model.Transaction{GTID: id, Changes: changes}
}

// tryAlter leaves a new writer after a failure that a resync does not mend, as a job does.
func (f *fixture) tryAlter(sql string) error {
	transaction, before := f.transaction(), f.catalog
	transaction.DDL = f.follow(sql)
	err := f.writer.Alter(f.Context(), &transaction)
	if _, goesOn := errors.AsType[*endpoint.Unrepeatable](err); goesOn {
		f.catalog = before
		require.False(f, f.writer.applied[0].Contains(transaction.GTID))
	} else if err != nil {
		f.catalog = before
		require.False(f, f.reopen(1).Contains(transaction.GTID))
	}
	return err
}

func (f *fixture) alter(statements ...string) {
	for _, sql := range statements {
		require.NoError(f, f.tryAlter(sql))
	}
}

func (f *fixture) tryApply(transactions ...model.Transaction) (endpoint.Outcome, error) {
	after := f.done.Clone()
	for i := range transactions {
		transactions[i].AddTo(&after)
	}
	outcome, err := f.writer.Apply(f.Context(), endpoint.Batch{
		Transactions: transactions, Before: []gtid.Set{f.done}, After: []gtid.Set{after},
		Reject: func(_ *model.Transaction, c *model.Change, cause error) error {
			f.rejected = append(f.rejected, c.After[0].Text+": "+cause.Error())
			return nil
		},
	})
	if err == nil {
		f.done = after
	}
	return outcome, err
}

func (f *fixture) apply(changes ...model.Change) endpoint.Outcome {
	outcome, err := f.tryApply(f.transaction(changes...))
	require.NoError(f, err)
	return outcome
}

func (f *fixture) chunk(table *model.Table, rows ...model.Row) endpoint.Chunk {
	return endpoint.Chunk{Table: table, Rows: rows, Reject: func(row int, cause error) error {
		f.rejected = append(f.rejected, rows[row][0].Text+": "+cause.Error())
		return nil
	}}
}

func (f *fixture) copy(table *model.Table, rows ...model.Row) {
	require.NoError(f, f.writer.Copy(f.Context(), f.chunk(table, rows...)))
}

// holds requires a table, or a query, to have these rows in any order.
func (f *fixture) holds(query string, want ...string) {
	f.Helper()
	require.ElementsMatch(f, want, f.pg.Query(f, query))
}

// wasRejected requires the causes since the last call to match the patterns, in order.
func (f *fixture) wasRejected(patterns ...string) {
	f.Helper()
	require.Len(f, f.rejected, len(patterns))
	for i, pattern := range patterns {
		require.Regexp(f, pattern, f.rejected[i])
	}
	f.rejected = nil
}

func (f *fixture) reader() *Reader {
	reader, err := OpenReader(f.Context(), endpoint.ReaderSettings{URL: f.url, Workers: 2})
	require.NoError(f, err)
	f.Cleanup(reader.Close)
	return reader
}

// read returns a table as a new Reader gives it.
func (f *fixture) read(name string) (table *model.Table, rows []model.Row, bad []endpoint.BadRow) {
	reader := f.reader()
	defer reader.Close()
	tables, err := reader.Tables(f.Context(), func(n model.Name) bool { return n.Table == name })
	require.NoError(f, err)
	require.Len(f, tables, 1)
	tasks, _, err := reader.Split(f.Context(), tables[0])
	require.NoError(f, err)
	for _, task := range tasks {
		require.NoError(f, reader.Read(f.Context(), tables[0], task, func(page endpoint.Page) error {
			rows, bad = append(rows, page.Rows...), append(bad, page.Bad...)
			return nil
		}))
	}
	return tables[0], rows, bad
}

// row takes nil for NULL, and a model.Value as it is.
func row(values ...any) (r model.Row) {
	for _, value := range values {
		switch value := value.(type) {
		case nil:
			r = append(r, model.Value{Kind: model.Null})
		case model.Value:
			r = append(r, value)
		default:
			r = append(r, model.Of(fmt.Sprint(value)))
		}
	}
	return r
}
