package message

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

const testGTID = "3e11fa47-71ca-11e1-9e33-c80aa9429562:23"

// recorder is a sink that keeps what it gets.
type recorder struct {
	messages []Message
	// sends has the size of each Send, and unconfirmed counts the messages since the last Confirm.
	sends       []int
	unconfirmed int
	failure     error
}

func (r *recorder) Send(_ context.Context, messages []Message) error {
	size := 0
	for _, m := range messages {
		m.ID, m.Key, m.Value = slices.Clone(m.ID), slices.Clone(m.Key), slices.Clone(m.Value)
		m.OldKey, m.NewKey = slices.Clone(m.OldKey), slices.Clone(m.NewKey)
		r.messages, size = append(r.messages, m), size+len(m.Value)
	}
	r.sends, r.unconfirmed = append(r.sends, size), r.unconfirmed+len(messages)
	return r.failure
}

func (r *recorder) Confirm(context.Context) error {
	r.unconfirmed = 0
	return nil
}

func (*recorder) Close() {}

func start(t testing.TB, options Options) (*Writer, *recorder) {
	t.Helper()
	options.Name = "job"
	sink := &recorder{}
	w, err := NewWriter(sink, options)
	require.NoError(t, err)
	return w, sink
}

func tableOf(columns ...model.Column) *model.Table {
	return &model.Table{
		Name: model.Name{Schema: "shop", Table: "items"}, Collation: "utf8mb4_bin",
		Columns: append([]model.Column{{Name: "ID", Type: "int"}}, columns...),
		Keys:    []model.Key{{Name: "PRIMARY", Primary: true, Unique: true, Parts: []model.KeyPart{{Column: "ID"}}}},
	}
}

func items() *model.Table {
	return tableOf(model.Column{Name: "name", Type: "varchar", Length: 20, Charset: "utf8mb4", Nullable: true})
}

// rowOf takes NULL, ABSENT and PATCH for those kinds.
func rowOf(values ...string) (row model.Row) {
	for _, text := range values {
		value := model.Of(text)
		if kind, is := map[string]model.Kind{"NULL": model.Null, "ABSENT": model.Absent, "PATCH": model.Patch}[text]; is {
			value = model.Value{Kind: kind}
		}
		row = append(row, value)
	}
	return row
}

func transactionOf(t testing.TB, changes ...model.Change) model.Transaction {
	t.Helper()
	id, err := gtid.ParseGTID(testGTID)
	require.NoError(t, err)
	for i := range changes {
		changes[i].Index = i
	}
	return model.Transaction{GTID: id, Time: time.UnixMicro(1700000000123456), ServerID: 7, File: "binlog.000002", Offset: 800, XID: 91, Changes: changes}
}

func apply(t testing.TB, options Options, changes ...model.Change) ([]Message, error) {
	t.Helper()
	w, sink := start(t, options)
	_, err := w.Apply(t.Context(), endpoint.Batch{Transactions: []model.Transaction{transactionOf(t, changes...)}})
	return sink.messages, err
}

func mustApply(t testing.TB, options Options, changes ...model.Change) []Message {
	t.Helper()
	messages, err := apply(t, options, changes...)
	require.NoError(t, err)
	return messages
}

func alter(t *testing.T, options Options, ddl model.DDL) []Message {
	t.Helper()
	w, sink := start(t, options)
	transaction := transactionOf(t)
	transaction.DDL = &ddl
	require.NoError(t, w.Alter(t.Context(), &transaction))
	return sink.messages
}

// at returns the JSON at a path of members, byte for byte. It steps into an array's first element by itself.
func at(t testing.TB, value []byte, path ...string) string {
	t.Helper()
	for _, name := range path {
		if value[0] == '[' {
			var elements []json.RawMessage
			require.NoError(t, json.Unmarshal(value, &elements))
			value = elements[0]
		}
		var members map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(value, &members), "%s", value)
		value = members[name]
	}
	return string(value)
}

// requireMessage compares JSON in which GTID stands for testGTID, and NOW for a time after the transaction's.
func requireMessage(t *testing.T, want string, got []byte) {
	t.Helper()
	text := regexp.MustCompile(`"(ts|ts_[mun]s)":(\d+)`).ReplaceAllStringFunc(string(got), func(field string) string {
		if name, number, _ := strings.Cut(field, ":"); !strings.HasPrefix(number, "1700000000") {
			return name + `:"NOW"`
		}
		return field
	})
	require.JSONEq(t, strings.NewReplacer("GTID", testGTID, "NOW", `"NOW"`).Replace(want), text)
}
