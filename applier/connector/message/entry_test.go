package message

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/test/testbed"
)

// startEntries returns a stream without the table "hidden", and what gives its entries so far.
func startEntries() (*EntryStream, func() []testbed.Proto) {
	sink := &recorder{}
	stream := NewEntryStream(sink, func(_ context.Context, name model.Name) (bool, error) { return name.Table != "hidden", nil })
	return stream, func() (entries []testbed.Proto) {
		for _, m := range sink.messages {
			entries = append(entries, m.Value)
		}
		return entries
	}
}

func openEntries(t *testing.T, stream *EntryStream, options Options) *EntryWriter {
	t.Helper()
	w, err := stream.Open(options)
	require.NoError(t, err)
	return w
}

func applyEntries(t *testing.T, w *EntryWriter, transaction model.Transaction) {
	t.Helper()
	_, err := w.Apply(t.Context(), endpoint.Batch{Transactions: []model.Transaction{transaction}})
	require.NoError(t, err)
}

func TestEntriesOfATransaction(t *testing.T) {
	stream, entries := startEntries()
	table, long := items(), strings.Repeat("é", entryBytes)
	hidden := table.Named(model.Name{Schema: "shop", Table: "hidden"})
	applyEntries(t, openEntries(t, stream, Options{}), transactionOf(t,
		model.Change{Table: table, After: rowOf("1", "a")}, model.Change{Table: table, After: rowOf("2", long)}, model.Change{Table: table, After: rowOf("3", "")},
		model.Change{Table: hidden, After: rowOf("4", "d")},
		model.Change{Table: table, Before: rowOf("1", "a"), After: rowOf("1", "NULL")}, model.Change{Table: table, Before: rowOf("3", "ABSENT")}))
	got := entries()
	require.Equal(t, []string{"BEGIN", "items INSERT 1 a", "items INSERT 2 " + long, "items INSERT 3 ", "items UPDATE 1 ", "items DELETE 3", "END"}, testbed.DescribeEntries(got))
	var offsets []int64
	for _, entry := range got {
		offsets = append(offsets, entry.Number(entryHeader, headerOffset))
		require.Equal(t, testGTID, string(entry.At(entryHeader, headerGTID)))
	}
	require.Equal(t, []int64{800, 801, 803, 805, 806, 807}, offsets)
	require.Equal(t, "91", string(got[5].At(entryStoreValue, endTransactionID)))

	after := got[3].At(entryStoreValue, changeRows).All(rowAfter)
	flags := func(c testbed.Proto) []int64 {
		return []int64{c.Number(columnIndex), c.Number(columnSQLType), c.Number(columnIsKey), c.Number(columnUpdated), c.Number(columnIsNull)}
	}
	require.Equal(t, [][]int64{{0, jdbcInteger, 1, 0, 0}, {1, jdbcVarChar, 0, 1, 1}}, [][]int64{flags(after[0]), flags(after[1])})
}

func TestACopyWaitsForTheEndOfAnotherWritersTransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream, entries := startEntries()
		job, resync, table := openEntries(t, stream, Options{}), openEntries(t, stream, Options{}), items()
		part := transactionOf(t, model.Change{Table: table, After: rowOf("1", "a")})
		part.More = true
		applyEntries(t, job, part)
		copied := make(chan error)
		go func() {
			copied <- resync.Copy(t.Context(), endpoint.Chunk{Table: table, Rows: []model.Row{rowOf("2", "b")}})
		}()
		synctest.Wait()
		applyEntries(t, job, transactionOf(t))
		require.NoError(t, <-copied)
		require.Equal(t, []string{"BEGIN", "items INSERT 1 a", "END", "BEGIN", "items INSERT 2 b", "END"}, testbed.DescribeEntries(entries()))

		applyEntries(t, job, part)
		job.Close()
		require.NoError(t, resync.Empty(t.Context(), table), "a writer that has failed holds nobody up")
	})
}

func TestARowThatHasNoEntry(t *testing.T) {
	stream, entries := startEntries()
	var rejected []int
	chunk := endpoint.Chunk{Table: items(), Rows: []model.Row{rowOf("1", "\xff"), rowOf("2", "b"), rowOf("3", strings.Repeat("x", 300)), rowOf("4", "PATCH")},
		Reject: func(row int, _ error) error {
			rejected = append(rejected, row)
			return nil
		}}
	require.NoError(t, openEntries(t, stream, Options{MaxBytes: 200}).Copy(t.Context(), chunk))
	require.Equal(t, []int{0, 2, 3}, rejected)
	require.Equal(t, []string{"BEGIN", "items INSERT 2 b", "END"}, testbed.DescribeEntries(entries()))
	chunk.Reject = nil
	require.ErrorContains(t, openEntries(t, stream, Options{}).Copy(t.Context(), chunk), "UTF-8")
}

func TestCanalsNamesForAnAlterTable(t *testing.T) {
	before, wider := items(), items()
	wider.Columns = append(slices.Clone(wider.Columns), model.Column{Name: "n", Type: "int"})
	for sql, want := range map[string]string{
		"/* app */ CREATE INDEX i ON items (name)": "CINDEX", "alter table shop.`items` add key (name)": "CINDEX",
		"ALTER TABLE items ADD CONSTRAINT u UNIQUE (name)": "CINDEX", "ALTER TABLE items DROP INDEX i": "DINDEX",
		"ALTER TABLE items ADD CONSTRAINT c CHECK (ID > 0)": "ALTER", "ALTER TABLE items ENGINE = InnoDB": "ALTER",
	} {
		require.Equal(t, want, canalEventType(&tableEvent{kind: model.AlterTable, sql: sql, before: before, after: before}), sql)
	}
	require.Equal(t, "ALTER", canalEventType(&tableEvent{kind: model.AlterTable, sql: "ALTER TABLE items ADD KEY (name), ADD n INT", before: before, after: wider}))
}

func TestCopyUnderAFilterThatMatchesNothingIsRefused(t *testing.T) {
	stream, entries := startEntries()
	w, hidden := openEntries(t, stream, Options{}), items()
	hidden.Name.Table = "hidden"
	chunk := endpoint.Chunk{Table: hidden, Rows: []model.Row{rowOf("1", "a")}}
	require.NoError(t, w.CheckNames(t.Context(), []*model.Table{hidden}))
	require.ErrorContains(t, w.Copy(t.Context(), chunk), "matches none")
	require.NoError(t, w.CheckNames(t.Context(), []*model.Table{hidden, items()}))
	require.NoError(t, w.Copy(t.Context(), chunk))
	require.Empty(t, entries())
}
