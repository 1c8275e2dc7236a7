package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/test/testbed"
)

// memory is a checkpoint's notes.
type memory map[string][]byte

func (m memory) Note(_ context.Context, name string) ([]byte, error) { return m[name], nil }
func (m memory) SetNote(name string, body []byte)                    { m[name] = body }

func openWith(t *testing.T, address string, options endpoint.TargetOptions, kept memory) *message.Writer {
	t.Helper()
	w, err := Open(t.Context(), endpoint.WriterSettings{Job: "cdc", Options: options, URL: parseURL(t, address), Notes: kept})
	require.NoError(t, err)
	t.Cleanup(w.Close)
	return w
}

// sweptNotes returns the note of each row that a statement has deleted, and requires that all is valid JSON.
func sweptNotes(t *testing.T, partitions [][]*kgo.Record) (swept []string) {
	t.Helper()
	for _, record := range slices.Concat(partitions...) {
		if id := string(record.Headers[0].Value); regexp.MustCompile(`(ddl\d|truncate)/.*d$`).MatchString(id) {
			require.True(t, json.Valid(record.Value))
			require.Regexp(t, `"type":"DELETE"|"type":"delete"|"op":"d"`, string(record.Value))
			require.Contains(t, string(record.Value), `"message_id":"`+id+`"`)
			found := regexp.MustCompile(`"note":"(row \w+)"`).FindAllSubmatch(record.Value, -1)
			require.Len(t, found, 1, "%s", record.Value)
			swept = append(swept, string(found[0][1]))
		}
	}
	return swept
}

func TestTruncateDeletesEachRowThatIsLeft(t *testing.T) {
	broker := testbed.StartKafka(t)
	keyed, keyless, other := tableNamed("keyed"), tableNamed("keyless"), tableNamed("other")
	keyless.Keys = nil
	for name, options := range map[string]endpoint.TargetOptions{
		"canal": {Format: "canal"}, "maxwell": {Format: "maxwell"}, "bootstrap": {Format: "maxwell", MessageOptions: endpoint.MessageOptions{OutputBootstrap: true}},
		"debezium": {Format: "debezium"}, "schema": {Format: "debezium", MessageOptions: endpoint.MessageOptions{Schema: true}},
	} {
		w := openWith(t, broker.URL(name+"?partitions=3"), options, memory{})
		var changes []model.Change
		for _, table := range []*model.Table{keyed, keyless, other} {
			require.NoError(t, w.Copy(t.Context(), endpoint.Chunk{Table: table, Rows: []model.Row{rowOf(1, "row copied"), rowOf(2, "row old"), rowOf(3, "row gone")}}))
			changes = append(changes, model.Change{Table: table, Before: rowOf(2, "row old"), After: rowOf(2, "row new")},
				model.Change{Table: table, Before: rowOf(3, "row gone")}, model.Change{Table: table, After: rowOf(4, "row moved")},
				model.Change{Table: table, Before: rowOf(4, "row moved"), After: rowOf(5, "row moved")})
		}
		_, err := w.Apply(t.Context(), batchOf(append(changes, model.Change{Table: keyless, After: rowOf(1, "row copied")})...))
		require.NoError(t, err)

		want := []string{"row copied", "row new", "row moved"}
		for range 2 {
			require.NoError(t, w.Alter(t.Context(), ddlOf(model.TruncateTable, keyed, keyed)))
			require.ElementsMatch(t, want, sweptNotes(t, broker.Records(t, name)), name)
		}
		require.NoError(t, w.Empty(t.Context(), keyless))
		require.ElementsMatch(t, slices.Concat(want, want, []string{"row copied"}), sweptNotes(t, broker.Records(t, name)), name)
		for _, record := range slices.Concat(broker.Records(t, name)...) {
			require.NotRegexp(t, `TRUNCATE|"op":"t"`, string(record.Value))
		}
	}
}

func TestTruncateNeedsAllMessagesSinceTheLastOne(t *testing.T) {
	broker, table, kept := testbed.StartKafka(t), tableNamed("t"), memory{}
	reopen := func() *message.Writer {
		return openWith(t, broker.URL("?partitions=2"), endpoint.TargetOptions{}, kept)
	}
	insert := func(w *message.Writer, note string) {
		_, err := w.Apply(t.Context(), batchOf(model.Change{Table: table, After: rowOf(1, note)}))
		require.NoError(t, err)
	}
	w := reopen()
	insert(w, "row first")
	require.NoError(t, w.Empty(t.Context(), table))
	broker.Expire(t, "")
	insert(w, "row second")
	require.NoError(t, reopen().Empty(t.Context(), table), "what has expired was deleted before")
	require.Equal(t, []string{"row second"}, sweptNotes(t, broker.Records(t, "")))

	insert(w, "row lost")
	broker.Expire(t, "")
	insert(w, "row third")
	err := reopen().Empty(t.Context(), table)
	require.ErrorContains(t, err, "no longer has all their messages")
	require.False(t, endpoint.IsRetryable(err))
	require.Empty(t, sweptNotes(t, broker.Records(t, "")), "the refusal comes before any delete")

	// Rows of a table that is gone do harm only once its name is used again.
	require.NoError(t, w.Alter(t.Context(), ddlOf(model.DropTable, table, nil)))
	require.NoError(t, w.Alter(t.Context(), ddlOf(model.CreateTable, nil, tableNamed("new"))))
	require.NoError(t, w.Empty(t.Context(), tableNamed("new")))
	require.ErrorContains(t, reopen().Alter(t.Context(), ddlOf(model.CreateTable, nil, table)), "no longer has all their messages")
}

func copyNotes(t *testing.T, w *message.Writer, table *model.Table, notes ...string) {
	t.Helper()
	chunk := endpoint.Chunk{Table: table}
	for id, note := range notes {
		chunk.Rows = append(chunk.Rows, rowOf(id, note))
	}
	require.NoError(t, w.Copy(t.Context(), chunk))
}

func TestNewJobClearsOnlyWhatItsNamesakeHasLeft(t *testing.T) {
	broker, tables := testbed.StartKafka(t), []*model.Table{tableNamed("a"), tableNamed("b")}
	openAs := func(job string, accept ...string) *message.Writer {
		w, err := Open(t.Context(), endpoint.WriterSettings{Job: job, URL: parseURL(t, broker.URL("?partitions=2")), Options: endpoint.TargetOptions{Format: "debezium"},
			Notes: memory{}, Policy: endpoint.Policy{Accept: accept}, Log: logrus.New()})
		require.NoError(t, err)
		t.Cleanup(w.Close)
		return w
	}
	copyNotes(t, openAs("ours"), tables[0], "row a")
	copyNotes(t, openAs("ours"), tables[1], "row b")
	copyNotes(t, openAs("theirs"), tables[0], "row theirs", "row too")
	for range 2 {
		w := openAs("ours")
		require.NoError(t, errors.Join(w.Clear(t.Context(), tables), w.Empty(t.Context(), tables[0])))
		require.ElementsMatch(t, []string{"row a", "row b"}, sweptNotes(t, broker.Records(t, "")))
	}

	broker.Expire(t, "")
	w := openAs("ours")
	require.NoError(t, w.Clear(t.Context(), tables), "nothing tells that the expired messages were a namesake's")
	copyNotes(t, w, tables[0], "row new")
	require.ErrorContains(t, openAs("ours").Clear(t.Context(), tables), "accept: [expired_messages]")
	require.NoError(t, openAs("ours", endpoint.AcceptExpired).Clear(t.Context(), tables))
	require.Equal(t, []string{"row new"}, sweptNotes(t, broker.Records(t, "")))
}

func TestKeysStayInTheirPartitions(t *testing.T) {
	broker, table, kept := testbed.StartKafka(t), tableNamed("t"), memory{}
	reopen := func(rest string) *message.Writer {
		return openWith(t, broker.URL(rest), endpoint.TargetOptions{}, kept)
	}
	rows := slices.Repeat([]string{"row any"}, 40)
	copyNotes(t, reopen("?partitions=1"), table, rows...)
	broker.Grow(t, "", 3)
	copyNotes(t, reopen("?partitions=1"), table, rows...)
	require.Equal(t, []int{80, 0, 0}, sizes(broker.Records(t, "")))

	w := reopen("?partitions=3")
	require.NoError(t, w.Empty(t.Context(), table))
	require.Equal(t, []int{120, 0, 0}, sizes(broker.Records(t, "")), "a delete follows the message that it cancels")
	copyNotes(t, w, table, rows...)
	require.NotContains(t, sizes(broker.Records(t, "")), 0)

	for _, edited := range []endpoint.WriterSettings{{URL: parseURL(t, broker.URL(".new"))}, {URL: parseURL(t, broker.URL("")), Options: endpoint.TargetOptions{Format: "maxwell"}}} {
		edited.Notes = kept
		_, err := Open(t.Context(), edited)
		require.ErrorContains(t, err, "later changes would not replace them")
	}
}

func TestEqualRowsAreDeletedFromTheLast(t *testing.T) {
	broker, table := testbed.StartKafka(t), tableNamed("t")
	table.Keys = nil
	w := mustOpen(t, broker, "?partitions=1", "canal")
	require.NoError(t, w.Copy(t.Context(), endpoint.Chunk{Table: table, Rows: slices.Repeat([]model.Row{rowOf(1, "row same")}, 2)}))
	require.NoError(t, w.Empty(t.Context(), table))
	records := broker.Records(t, "")[0]
	require.Len(t, records, 4)
	require.Regexp(t, `\.1d .*\.0d$`, string(records[2].Headers[0].Value)+" "+string(records[3].Headers[0].Value))
}
