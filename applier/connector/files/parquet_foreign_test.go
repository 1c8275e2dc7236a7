package files

import (
	"bytes"
	"encoding/binary"
	"math"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
	"github.com/stretchr/testify/require"
)

// oneColumn returns a file with a column v. Retype may give that a type that the library does not write.
func oneColumn(t testing.TB, node parquet.Node, retype func(*format.SchemaElement, *format.ColumnMetaData), values ...parquet.Value) []byte {
	var file bytes.Buffer
	writer := parquet.NewWriter(&file, parquet.NewSchema("row", parquet.Group{"v": node}))
	for _, value := range values {
		_, err := writer.WriteRows([]parquet.Row{{value.Level(0, 0, 0)}})
		require.NoError(t, err)
	}
	require.NoError(t, writer.Close())
	if retype == nil {
		return file.Bytes()
	}
	metadata := writer.File().Metadata()
	retype(&metadata.Schema[1], &metadata.RowGroups[0].Columns[0].MetaData)
	retyped, err := appendFooter(file.Bytes(), metadata)
	require.NoError(t, err)
	return retyped
}

func readParquet(t *testing.T, file []byte) (content, error) {
	f := newFolder(t, formatParquet)
	f.put("s.t.parquet", string(file))
	return f.tryRead("", taskBytes)
}

// wideDeltas returns an INT32 column with deltas that were computed in 64 bits, as DuckDB's are.
func wideDeltas(t testing.TB, converted deprecated.ConvertedType, numbers ...int64) []byte {
	var values []parquet.Value
	for _, number := range numbers {
		values = append(values, parquet.Int64Value(number))
	}
	node := parquet.Encoded(parquet.Leaf(parquet.Int64Type), &parquet.DeltaBinaryPacked)
	return oneColumn(t, node, func(element *format.SchemaElement, chunk *format.ColumnMetaData) {
		element.LogicalType, chunk.Type = format.LogicalType{}, format.Int32
		element.Type.Set(format.Int32)
		element.ConvertedType.Set(converted)
	}, values...)
}

func lz4Text(t testing.TB) []byte {
	return oneColumn(t, parquet.Compressed(parquet.String(), &parquet.Lz4Raw), nil, parquet.ValueOf(strings.Repeat("abc", 30)))
}

func TestOtherWritersParquet(t *testing.T) {
	half := func(bits uint16) parquet.Value {
		return parquet.FixedLenByteArrayValue(binary.LittleEndian.AppendUint16(nil, bits))
	}
	halves := oneColumn(t, parquet.Leaf(parquet.FixedLenByteArrayType(2)), func(element *format.SchemaElement, _ *format.ColumnMetaData) {
		element.LogicalType.Value = &format.Float16Type{}
	}, half(0xBE00), half(0x7BFF), half(0x0001), half(0x7C00))
	interval := oneColumn(t, parquet.Leaf(parquet.FixedLenByteArrayType(12)), func(element *format.SchemaElement, _ *format.ColumnMetaData) {
		element.ConvertedType.Set(deprecated.Interval)
	}, parquet.FixedLenByteArrayValue([]byte{1, 0, 0, 0, 2, 0, 0, 0, 0, 1, 0, 0}))
	narrowDeltas := oneColumn(t, parquet.Encoded(parquet.Int(32), &parquet.DeltaBinaryPacked), nil,
		parquet.Int32Value(math.MinInt32), parquet.Int32Value(math.MaxInt32), parquet.Int32Value(0))
	for name, c := range map[string]struct {
		file             []byte
		types, want, bad string
	}{
		"FLOAT16":         {halves, "float", "v / -1.5 / 65504 / 5.9604645e-08", `"+Inf"`},
		"INTERVAL":        {interval, "json", `v / {"months":1,"days":2,"milliseconds":256}`, ""},
		"end of the day":  {oneColumn(t, parquet.Time(parquet.Millisecond), nil, parquet.Int32Value(secondsPerDay*1000)), "time(6)", "v / 24:00:00.000000", ""},
		"wide deltas":     {wideDeltas(t, deprecated.Int32, math.MinInt32, math.MaxInt32, math.MinInt32, 5), "int", "v / -2147483648 / 2147483647 / -2147483648 / 5", ""},
		"unsigned deltas": {wideDeltas(t, deprecated.Uint32, math.MaxUint32, 0, 1<<31), "int unsigned", "v / 4294967295 / 0 / 2147483648", ""},
		"narrow deltas":   {narrowDeltas, "int", "v / -2147483648 / 2147483647 / 0", ""},
		"LZ4":             {lz4Text(t), "longtext", "v / " + strings.Repeat("abc", 30), ""},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := readParquet(t, c.file)
			require.NoError(t, err)
			require.Equal(t, c.types, got.types())
			require.Equal(t, c.want, got.String())
			require.Len(t, got.bad, min(len(c.bad), 1))
			require.Contains(t, strings.Join(got.bad, ""), c.bad)
		})
	}
}

func TestRefusedParquet(t *testing.T) {
	// The match that follows the literals now starts before the page does.
	damaged := bytes.Replace(lz4Text(t), []byte("abc\x03\x00"), []byte("abc\xff\xff"), 1)
	var variant bytes.Buffer
	require.NoError(t, parquet.NewWriter(&variant, parquet.NewSchema("row", parquet.Group{"v": parquet.Variant()})).Close())
	for cause, file := range map[string][]byte{
		`it is damaged: a page of column "v"`: damaged,
		"its type VARIANT is not supported":   variant.Bytes(),
		"compressed with Hadoop's LZ4": oneColumn(t, parquet.String(), func(_ *format.SchemaElement, chunk *format.ColumnMetaData) {
			chunk.Codec = format.Lz4
		}, parquet.ValueOf("a")),
	} {
		_, err := readParquet(t, file)
		require.ErrorContains(t, err, cause)
	}
}
