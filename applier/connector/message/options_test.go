package message

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

type given = endpoint.MessageOptions

func withDDL(format string) Options {
	return Options{Format: format, MessageOptions: given{OutputDDL: true}}
}

func TestDecimalsCanBeReadWithOrWithoutTheirSchema(t *testing.T) {
	change := model.Change{Table: tableOf(model.Column{Name: "v", Type: "decimal", Length: 5, Scale: 2}), After: rowOf("1", "-1.50")}
	value := func(options given, path ...string) string {
		return at(t, mustApply(t, Options{Format: Debezium, MessageOptions: options}, change)[0].Value, append(path, "after", "v")...)
	}
	require.Equal(t, `"-1.50"`, value(given{}))
	require.Equal(t, `"/2o="`, value(given{DecimalHandling: "precise"}))
	require.Equal(t, `-1.5`, value(given{DecimalHandling: "double"}))
	require.Equal(t, `"/2o="`, value(given{Schema: true}, "payload"))
	require.Equal(t, `"-1.50"`, value(given{Schema: true, DecimalHandling: "string"}, "payload"))
}

func TestUnsignedValueNeverOverflowsItsSchema(t *testing.T) {
	table := tableOf(model.Column{Name: "v", Type: "bigint", Unsigned: true})
	options := Options{Format: Debezium, Partitioned: true, MessageOptions: given{Schema: true}}
	m := mustApply(t, options, model.Change{Table: table, After: rowOf("1", "9223372036854775807")},
		model.Change{Table: table, Before: rowOf("1", "9223372036854775807"), After: rowOf("1", "9223372036854775808")})
	require.Equal(t, `9223372036854775807`, at(t, m[0].Value, "payload", "after", "v"))
	require.NotContains(t, string(m[0].Value), "Decimal")
	require.Equal(t, `"AIAAAAAAAAAA"`, at(t, m[1].Value, "payload", "after", "v"))
	require.Contains(t, string(m[1].Value), "Decimal")
	require.Equal(t, m[0].Key, m[1].Key, "the row stays in its partition")
}

func TestHeadersHaveKeysWithoutTheirSchema(t *testing.T) {
	m := mustApply(t, Options{Format: Debezium, Partitioned: true, MessageOptions: given{Schema: true}},
		model.Change{Table: items(), Before: rowOf("1", "pen"), After: rowOf("2", "pen")})
	require.Equal(t, []string{`{"ID":2}`, `{"ID":2}`, `{"ID":1}`}, []string{string(m[0].NewKey), string(m[1].NewKey), string(m[2].OldKey)})
}

func TestCanalPrintsATimestampInItsZone(t *testing.T) {
	table := tableOf()
	table.Columns[0] = model.Column{Name: "ID", Type: "timestamp", Scale: 2}
	for _, c := range [][4]string{
		{"", "2024-11-03 05:15:00.50", "2024-11-03 05:15:00.50"},
		{"+08:00", "2024-11-03 20:15:00.50", "2024-11-04 04:15:00.50"},
		{"Asia/Shanghai", "0000-00-00 00:00:00.00", "0000-00-00 00:00:00.00"},
		{"America/New_York", "2024-11-03 04:59:59.00", "2024-11-03 00:59:59.00"},
		{"America/New_York", "2024-11-03 05:15:00.50", "2024-11-03 01:15:00.50", `{"data.ID":"2024-11-03T05:15:00.50Z"}`},
		{"America/New_York", "2024-11-03 06:15:00.50", "2024-11-03 01:15:00.50", `{"data.ID":"2024-11-03T06:15:00.50Z"}`},
		{"America/New_York", "2024-03-10 07:00:00.00", "2024-03-10 03:00:00.00"},
	} {
		m := mustApply(t, Options{Partitioned: true, MessageOptions: given{TimeZone: c[0]}}, model.Change{Table: table, After: rowOf(c[1])})[0]
		require.Equal(t, []string{quoted(c[1]), quoted(c[2]), c[3]}, []string{at(t, m.Key, "pk.id"), at(t, m.Value, "data", "ID"), at(t, m.Value, "source_values")})
	}
}

func TestSkippedOperations(t *testing.T) {
	sent := func(options given) (letters string) {
		w, sink := start(t, Options{Format: Debezium, Partitioned: true, MessageOptions: options})
		require.NoError(t, w.Copy(t.Context(), endpoint.Chunk{Table: items(), Rows: []model.Row{rowOf("9", "ink")}}))
		_, err := w.Apply(t.Context(), endpoint.Batch{Transactions: []model.Transaction{transactionOf(t, model.Change{Table: items(), After: rowOf("1", "a")},
			model.Change{Table: items(), Before: rowOf("1", "a"), After: rowOf("1", "b")}, model.Change{Table: items(), Before: rowOf("1", "b")})}})
		require.NoError(t, errors.Join(err, w.Empty(t.Context(), items())))
		for _, m := range sink.messages {
			if m.Value == nil {
				letters += "-"
			} else {
				letters += strings.Trim(at(t, m.Value, "op"), `"`)
			}
		}
		return letters
	}
	require.Equal(t, "rcud-t", sent(given{SkippedOperations: "none"}))
	require.Equal(t, "ru", sent(given{SkippedOperations: "C, d,t"}))
	require.Equal(t, "rcud", sent(given{Truncate: endpoint.TruncateSkip, Tombstones: new(false)}))
	for _, bad := range []string{"r", "cu", "c,", "none,t"} {
		_, err := endpoint.ParseSkipped(bad)
		require.ErrorContains(t, err, "want none", bad)
	}
}

// Without DDL, nothing else would tell a consumer that rows have gone or come.
func TestStatementsThatMoveRowsReachAConsumerWithoutDDL(t *testing.T) {
	renamed := items()
	renamed.Name.Table = "things"
	for name, c := range map[string]struct {
		ddl     model.DDL
		types   []string
		resyncs bool
	}{
		"alter":     {ddl: model.DDL{Kind: model.AlterTable, Tables: []model.TableChange{{Before: items(), After: items()}}}},
		"drop":      {model.DDL{Kind: model.DropTable, Tables: []model.TableChange{{Before: items()}}}, []string{`"table-truncate"`}, false},
		"rename":    {model.DDL{Kind: model.RenameTable, Tables: []model.TableChange{{Before: items(), After: renamed}}}, []string{`"table-truncate"`}, true},
		"partition": {model.DDL{Kind: model.AlterTable, MovesRows: true, Tables: []model.TableChange{{Before: items(), After: items()}}}, nil, true},
	} {
		w, sink := start(t, Options{Format: Maxwell})
		transaction := transactionOf(t)
		transaction.DDL = &c.ddl
		err := w.Alter(t.Context(), &transaction)
		_, resyncs := errors.AsType[*endpoint.Unrepeatable](err)
		require.True(t, resyncs == c.resyncs && (resyncs || err == nil), "%s: %v", name, err)
		var types []string
		for _, m := range sink.messages {
			require.Equal(t, `"items"`, at(t, m.Value, "table"))
			types = append(types, at(t, m.Value, "type"))
		}
		require.Equal(t, c.types, types, name)
	}
}

func TestAlterThatChangesKeysNeedsAResync(t *testing.T) {
	for name, c := range map[string]struct {
		edit             func(*model.Table)
		bare, withSchema bool
	}{
		"another column":  {func(table *model.Table) { table.Columns[1].Name = "title" }, false, false},
		"a wider integer": {func(table *model.Table) { table.Columns[0].Type = "bigint" }, false, true},
		"text":            {func(table *model.Table) { table.Columns[0].Type = "varchar" }, true, true},
		"another name":    {func(table *model.Table) { table.Columns[0].Name, table.Keys[0].Parts[0].Column = "n", "n" }, true, true},
		"no key":          {func(table *model.Table) { table.Keys = nil }, true, true},
	} {
		for schema, want := range map[bool]bool{false: c.bare, true: c.withSchema} {
			w, _ := start(t, Options{Format: Debezium, Partitioned: true, MessageOptions: given{Schema: schema}})
			after, transaction := items(), transactionOf(t)
			c.edit(after)
			transaction.DDL = &model.DDL{Kind: model.AlterTable, Tables: []model.TableChange{{Before: items(), After: after}}}
			_, resyncs := errors.AsType[*endpoint.Unrepeatable](w.Alter(t.Context(), &transaction))
			require.Equal(t, want, resyncs, "%s, schema: %t", name, schema)
		}
	}
}
