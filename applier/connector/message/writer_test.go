package message

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

func TestChangeOfKey(t *testing.T) {
	change := model.Change{Table: items(), Before: rowOf("1", "pen"), After: rowOf("2", "pen")}
	letters := func(options Options) (text string) {
		for _, m := range mustApply(t, options, change) {
			text += string(m.ID[len(m.ID)-1])
		}
		return text
	}
	require.Equal(t, "u", letters(Options{Format: Canal}))
	require.Equal(t, "u", letters(Options{Format: Maxwell}))
	require.Equal(t, "di", letters(Options{Format: Debezium}))
	require.Equal(t, "di", letters(Options{Format: Canal, Partitioned: true}))
	require.Equal(t, "dti", letters(Options{Format: Debezium, Partitioned: true}))

	m := mustApply(t, Options{Format: Maxwell, Partitioned: true}, change)
	require.Equal(t, m[0].NewKey, m[1].Key)
	require.Equal(t, m[1].OldKey, m[0].Key)
	require.Empty(t, at(t, m[0].Value, "commit"))
	require.Equal(t, "true", at(t, m[1].Value, "commit"))
}

func TestIncompleteImages(t *testing.T) {
	minimal := model.Change{Table: items(), Before: rowOf("1", "ABSENT"), After: rowOf("1", "pen")}
	value := mustApply(t, Options{}, minimal)[0].Value
	require.Equal(t, `[{}]`, at(t, value, "old"), "an unknown value is not NULL")
	require.Equal(t, `{}`, at(t, mustApply(t, Options{Format: Maxwell}, minimal)[0].Value, "old"))
	_, err := apply(t, Options{Format: Debezium}, minimal)
	require.ErrorContains(t, err, "binlog_row_image = FULL")

	_, err = apply(t, Options{Partitioned: true}, model.Change{Table: items(), Before: rowOf("1", "ABSENT"), After: rowOf("2", "ABSENT")})
	require.ErrorContains(t, err, "changes the key")
	_, err = apply(t, Options{}, model.Change{Table: items(), Before: rowOf("1", "ABSENT"), After: rowOf("1", "PATCH")})
	require.ErrorContains(t, err, "partial update of column name")
}

func TestRejectedChangeLeavesNoMessage(t *testing.T) {
	w, sink := start(t, Options{Format: Debezium, Partitioned: true, MaxBytes: 1000})
	table := items()
	var rejected []int
	_, err := w.Apply(t.Context(), endpoint.Batch{
		Transactions: []model.Transaction{transactionOf(t,
			model.Change{Table: table, Before: rowOf("1", "pen"), After: rowOf("2", strings.Repeat("x", 1000))},
			model.Change{Table: table, After: rowOf("3", "not UTF-8: \xff")},
			model.Change{Table: table, After: rowOf("4", "ink")})},
		Reject: func(_ *model.Transaction, change *model.Change, _ error) error {
			rejected = append(rejected, change.Index)
			return nil
		},
	})
	require.NoError(t, err)
	require.Equal(t, []int{0, 1}, rejected)
	require.Len(t, sink.messages, 1)
	require.JSONEq(t, `{"ID":4,"name":"ink"}`, at(t, sink.messages[0].Value, "after"))
}

func TestNoTwoCopiedRowsShareAnID(t *testing.T) {
	w, sink := start(t, Options{Format: Maxwell, MessageOptions: endpoint.MessageOptions{OutputBootstrap: true}})
	keyless := &model.Table{Name: items().Name, Columns: items().Columns}
	chunk := endpoint.Chunk{Table: keyless, Rows: []model.Row{rowOf("1", "pen"), rowOf("1", "pen")}, Time: time.Unix(1, 0)}
	require.NoError(t, w.Copy(t.Context(), chunk))
	require.NoError(t, w.Empty(t.Context(), keyless))
	chunk.Time = time.Unix(2, 0)
	require.NoError(t, w.Copy(t.Context(), chunk))
	chunk.Source = 1
	require.NoError(t, w.Copy(t.Context(), chunk))
	require.NoError(t, w.Finish(t.Context(), []*model.Table{keyless}))

	var types string
	seen := map[string]bool{}
	for _, m := range sink.messages {
		require.NotContains(t, seen, string(m.ID))
		require.Equal(t, strconv.Quote(string(m.ID)), at(t, m.Value, "message_id"))
		seen[string(m.ID)] = true
		types += strings.TrimPrefix(strings.Trim(at(t, m.Value, "type"), `"`), "bootstrap-") + " "
	}
	require.Equal(t, "start insert insert table-truncate start insert insert insert insert complete ", types)
}

func TestCopiedRows(t *testing.T) {
	copied := func(format string) []byte {
		w, sink := start(t, Options{Format: format})
		require.NoError(t, w.Copy(t.Context(), endpoint.Chunk{Table: items(), Rows: []model.Row{rowOf("1", "pen")}, Time: time.Unix(5, 0)}))
		return sink.messages[0].Value
	}
	require.Equal(t, `"INSERT"`, at(t, copied(Canal), "type"))
	require.Equal(t, `"insert"`, at(t, copied(Maxwell), "type"))
	require.Equal(t, `"r"`, at(t, copied(Debezium), "op"))
	require.Equal(t, `"true"`, at(t, copied(Debezium), "source", "snapshot"))
	require.Equal(t, `null`, at(t, copied(Debezium), "source", "gtid"))
}

func TestLargeBatchIsSentInPartsAndConfirmed(t *testing.T) {
	w, sink := start(t, Options{Format: Maxwell})
	table, changes := items(), make([]model.Change, 3000)
	for i := range changes {
		changes[i] = model.Change{Table: table, After: rowOf(strconv.Itoa(i), strings.Repeat("x", 500))}
	}
	batch := endpoint.Batch{Transactions: []model.Transaction{transactionOf(t, changes...)}}
	batch.Transactions[0].More = true
	_, err := w.Apply(t.Context(), batch)
	require.NoError(t, err)
	require.Zero(t, sink.unconfirmed)
	for _, size := range sink.sends {
		require.Less(t, size, BatchBytes+1000)
	}
	require.Len(t, sink.messages, len(changes))
	for i, m := range sink.messages {
		require.Equal(t, strconv.Itoa(i), at(t, m.Value, "data", "ID"))
		require.NotContains(t, string(m.Value), "commit", "the transaction goes on")
	}

	sink.failure, sink.sends = errors.New("down"), nil
	for range 2 {
		_, err = w.Apply(t.Context(), batch)
		require.ErrorIs(t, err, sink.failure)
	}
	require.Len(t, sink.sends, 1, "nothing may follow what was lost")
}

func wkb(kind uint32, parts ...any) []byte {
	data := binary.LittleEndian.AppendUint32([]byte{1}, kind)
	for _, part := range parts {
		switch part := part.(type) {
		case int:
			data = binary.LittleEndian.AppendUint32(data, uint32(part))
		case float64:
			data = binary.LittleEndian.AppendUint64(data, math.Float64bits(part))
		case []byte:
			data = append(data, part...)
		}
	}
	return data
}

func TestWellKnownText(t *testing.T) {
	const noSRID = "\x00\x00\x00\x00"
	point, ring := wkb(wkbPoint, 1.0, -0.25), wkb(wkbPolygon, 1, 3, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0)
	all := wkb(wkbCollection, 3, wkb(wkbLineString, 2, 1.0, 2.0, 3.0, 4.0), wkb(wkbMultiPoint, 2, point, point), wkb(wkbMultiPolygon, 1, ring))
	_, text, err := wellKnownText(noSRID + string(all))
	require.NoError(t, err)
	require.Equal(t, "GEOMETRYCOLLECTION (LINESTRING (1 2, 3 4), MULTIPOINT ((1 -0.25), (1 -0.25)), MULTIPOLYGON (((0 0, 1 1, 0 0))))", text)
	for _, bad := range [][]byte{all[:len(all)-1], wkb(wkbLineString, math.MaxInt32), wkb(wkbMultiPoint, 1, ring), wkb(9)} {
		_, _, err = wellKnownText(noSRID + string(bad))
		require.ErrorIs(t, err, errGeometry)
	}
}

// Whatever bytes a column holds, there is either an error or one line of JSON.
func FuzzBytes(f *testing.F) {
	f.Add("\x00\x00\x00\x00" + string(wkb(wkbPoint, 1.0, 2.0)))
	f.Add("\x00\x00\x00\x00" + string(wkb(wkbCollection, 1, wkb(wkbPolygon, 0))))
	f.Add("a\n\"\\\xff")
	f.Add("NaN")
	f.Fuzz(func(t *testing.T, text string) {
		for kind := range strings.FieldsSeq("point geometry vector blob text double") {
			change := model.Change{Table: tableOf(model.Column{Name: "v", Type: kind, Charset: "utf8mb4"}), After: model.Row{model.Of("1"), model.Of(text)}}
			for _, format := range []string{Canal, Debezium, Maxwell} {
				if messages, err := apply(t, Options{Format: format}, change); err == nil {
					require.True(t, json.Valid(messages[0].Value), "%s", messages[0].Value)
					require.NotContains(t, string(messages[0].Value), "\n")
				}
			}
		}
	})
}

func TestTemplate(t *testing.T) {
	template, err := ParseNameTemplate("{{cdc}}.{schema}.{table}")
	require.NoError(t, err)
	require.Equal(t, "{cdc}.shop.items", template.Name(items().Name))
	require.Empty(t, template.Name(model.Name{Schema: "shop"}))
	for _, bad := range []string{"{id}", "a{", "a}b", "{}", "{a{b}"} {
		_, err := ParseNameTemplate(bad)
		require.ErrorContains(t, err, "template", bad)
	}
}

func FuzzTemplate(f *testing.F) {
	f.Add("user:{{{id}}}:{table}")
	f.Add("}{")
	f.Fuzz(func(t *testing.T, text string) {
		template, err := ParseTemplate(text)
		if err != nil {
			return
		}
		var written string
		for _, part := range template {
			if part.Field {
				written += "{" + part.Text + "}"
			} else {
				written += strings.NewReplacer("{", "{{", "}", "}}").Replace(part.Text)
			}
		}
		require.Equal(t, text, written)
	})
}

func BenchmarkApply(b *testing.B) {
	text := model.Column{Name: "c", Type: "char", Length: 120, Charset: "utf8mb4"}
	table, changes := tableOf(model.Column{Name: "k", Type: "int"}, text, text), make([]model.Change, 1000)
	for i := range changes {
		changes[i] = model.Change{Table: table, After: rowOf("123456", "654321", strings.Repeat("1", 120), strings.Repeat("2", 60))}
	}
	for _, format := range []string{Canal, Debezium, Maxwell} {
		b.Run(format, func(b *testing.B) {
			w, _ := start(b, Options{Format: format})
			transaction := transactionOf(b, changes...)
			from, s, out := originOf(&transaction, time.Now()), w.shapes.of(table, w.format), w.batches.Get().(*batch)
			for b.Loop() {
				out.buf, out.messages = out.buf[:0], out.messages[:0]
				for i := range changes {
					if err := out.add(&from, s, &changes[i], false); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}

func FuzzString(f *testing.F) {
	for i := range 24 {
		for _, special := range []string{"\"", "\\", "\x1f", "\x00", "é", " #]\x7f"} {
			f.Add(strings.Repeat("x", i) + special + strings.Repeat("é", 9))
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		var got string
		require.NoError(t, json.Unmarshal(appendString(nil, text), &got))
		require.Equal(t, text, got)
	})
}
