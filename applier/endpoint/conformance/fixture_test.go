package conformance

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"

	"binraft/applier/connector"
	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

const null = "NULL"

// fixture plays a job with one table, SCHEMA.items, whose name is the schema's.
type fixture struct {
	*testing.T
	place
	can     capability
	job     *jobfile.Job
	log     *logrus.Logger
	catalog *catalog.Catalog
	table   *model.Table
	writer  endpoint.WriterParts
	epoch   int64
	// last numbers the latest transaction, and done has those that were applied.
	last int
	done gtid.Set
}

func newFixture(t *testing.T, can capability, schema string, at place) *fixture {
	// Nothing listens at the source: no case needs a row from it.
	text := fmt.Appendf(nil, "name: %s\nsource: {url: 'mysql://nobody@%s'}\ntables: ['%[1]s.*']\ntarget: {url: %[3]q, %[4]s}\n", schema, testbed.FreeAddr(t), at.url, at.keys)
	job, err := jobfile.Parse(text, t.TempDir(), os.LookupEnv)
	require.NoError(t, err)
	f := &fixture{T: t, place: at, can: can, job: job, log: logrus.New(), catalog: catalog.New(nil)}
	declared := job.Targets[0].Can()
	require.Equal(t, can&changes != 0, declared.Changes, "whether it declares Changes")
	require.Equal(t, can&reads != 0, declared.Source, "whether it declares Source")
	f.log.SetOutput(t.Output())
	f.follow("CREATE DATABASE " + schema)
	f.follow("CREATE TABLE items (id INT PRIMARY KEY, note VARCHAR(100))")
	f.restart()
	require.False(t, f.prepare().HasRows)
	return f
}

func (f *fixture) follow(sql string) *model.DDL {
	const collation = "utf8mb4_0900_ai_ci"
	session := model.Session{Schema: f.job.Name, ServerCollation: collation, ConnectionCollation: collation, Micros: time.Now().UnixMicro()}
	next, ddl, err := f.catalog.Follow(sql, session, func(string) bool { return true })
	require.NoError(f, err)
	f.catalog, f.table = next, next.Table(model.Name{Schema: f.job.Name, Table: "items"})
	return ddl
}

func (f *fixture) open() endpoint.WriterParts {
	settings := f.job.WriterSettings(0, 0)
	settings.Log = f.log
	writer, err := connector.Table{}.OpenWriter(f.Context(), settings)
	require.NoError(f, err)
	require.Equal(f, f.can&fences != 0, writer.Fencer != nil, "whether the writer has a Fencer")
	require.Equal(f, f.can&shadows != 0, writer.Shadows != nil, "whether the writer has Shadows")
	require.Equal(f, settings.URL.Can.TwoWay, writer.Peer != nil, "whether the writer has a Peer")
	return writer
}

// restart goes on with a new writer, as a job does after a failure. It returns the transactions that the target reports.
func (f *fixture) restart() (has gtid.Set) {
	if f.writer.Writer == nil {
		f.Cleanup(func() { f.writer.Close() })
	} else {
		f.writer.Close()
	}
	f.writer, f.epoch = f.open(), f.epoch+1
	if f.writer.Fencer != nil {
		sets, err := f.writer.Fencer.Fence(f.Context(), f.epoch)
		require.NoError(f, err)
		if len(sets) > 0 {
			has = sets[0]
		}
	}
	return has
}

func (f *fixture) prepare() endpoint.Found {
	found, err := f.writer.Prepare(f.Context(), f.table)
	require.NoError(f, err)
	return found
}

// rowOf is the inverse of lineOf.
func rowOf(line string) model.Row {
	id, note, _ := strings.Cut(line, " ")
	if note == null {
		return model.Row{model.Of(id), {Kind: model.Null}}
	}
	return model.Row{model.Of(id), model.Of(note)}
}

func lineOf(row model.Row) string {
	if row[1].Kind == model.Null {
		return row[0].Text + " " + null
	}
	return row[0].Text + " " + row[1].Text
}

func numbered(from, count int) (lines []string) {
	for id := from; id < from+count; id++ {
		lines = append(lines, fmt.Sprintf("%d note %[1]d", id))
	}
	return lines
}

func (f *fixture) chunk(task, page int, lines ...string) endpoint.Chunk {
	chunk := endpoint.Chunk{Table: f.table, Task: task, Page: page, Time: time.Now(), Reject: func(_ int, cause error) error { return cause }}
	for _, line := range lines {
		chunk.Rows = append(chunk.Rows, rowOf(line))
	}
	return chunk
}

func (f *fixture) copy(chunk endpoint.Chunk) { require.NoError(f, f.writer.Copy(f.Context(), chunk)) }

func (f *fixture) finish() { require.NoError(f, f.writer.Finish(f.Context(), []*model.Table{f.table})) }

// change takes an empty line for no image.
func (f *fixture) change(before, after string) model.Change {
	change := model.Change{Table: f.table}
	if before != "" {
		change.Before = rowOf(before)
	}
	if after != "" {
		change.After = rowOf(after)
	}
	return change
}

func (f *fixture) transaction(changes ...model.Change) model.Transaction {
	f.last++
	id, err := gtid.ParseGTID(fmt.Sprint("7d1c0a52-0000-4000-8000-000000000001:", f.last))
	require.NoError(f, err)
	for i := range changes {
		changes[i].Index = i
	}
	return model.Transaction{GTID: id, Time: time.Now(), Changes: changes}
}

func (f *fixture) tryApply(transactions ...model.Transaction) error {
	after := f.done.Clone()
	for i := range transactions {
		transactions[i].AddTo(&after)
	}
	outcome, err := f.writer.Apply(f.Context(), endpoint.Batch{Transactions: transactions, Before: []gtid.Set{f.done}, After: []gtid.Set{after},
		Reject: func(_ *model.Transaction, _ *model.Change, cause error) error { return cause }})
	if err == nil {
		require.Zero(f, outcome.Missing)
		f.done = after
	}
	return err
}

func (f *fixture) apply(transactions ...model.Transaction) {
	require.NoError(f, f.tryApply(transactions...))
}

func (f *fixture) requireRows(want ...string) {
	f.Helper()
	require.Equal(f, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(f.rows())))
}

// source is a reader, with its tasks for a schema's table.
type source struct {
	*testing.T
	reader endpoint.Reader
	table  *model.Table
	tasks  []endpoint.Cursor
}

func openSource(t *testing.T, address, schema string) *source {
	url, err := connector.ParseURL(address, endpoint.Origin{})
	require.NoError(t, err)
	reader, err := connector.OpenReader(t.Context(), endpoint.ReaderSettings{URL: url, Workers: 2})
	require.NoError(t, err)
	t.Cleanup(reader.Close)
	found, err := reader.Tables(t.Context(), func(name model.Name) bool { return name.Schema == schema })
	require.NoError(t, err)
	require.Len(t, found, 1)
	tasks, _, err := reader.Split(t.Context(), found[0])
	require.NoError(t, err)
	return &source{t, reader, found[0], tasks}
}

// pages reads the rest of a task, which must keep to the bounds of a page.
func (s *source) pages(from endpoint.Cursor) (pages []endpoint.Page) {
	require.NoError(s, s.reader.Read(s.Context(), s.table, from, func(page endpoint.Page) error {
		pages = append(pages, page)
		return nil
	}))
	require.NotEmpty(s, pages)
	for i, page := range pages {
		require.Empty(s, page.Bad)
		require.LessOrEqual(s, len(page.Rows), endpoint.PageRows)
		require.Equal(s, i == len(pages)-1, page.Last)
	}
	return pages
}

func linesOf(pages []endpoint.Page) (lines []string) {
	for _, page := range pages {
		for _, row := range page.Rows {
			lines = append(lines, lineOf(row))
		}
	}
	slices.Sort(lines)
	return lines
}

func (s *source) all() []string {
	var pages []endpoint.Page
	for _, task := range s.tasks {
		pages = append(pages, s.pages(task)...)
	}
	return linesOf(pages)
}
