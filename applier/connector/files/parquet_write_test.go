package files

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
)

func (f *folder) parquetFooter() *format.FileMetaData {
	text := f.get("s.t.parquet")
	file, err := parquet.OpenFile(strings.NewReader(text), int64(len(text)))
	require.NoError(f, err)
	return file.Metadata()
}

// olderType spells a column's type as a reader sees it that knows converted types, and no logical ones.
func olderType(element format.SchemaElement) string {
	names := map[deprecated.ConvertedType]string{
		deprecated.UTF8: "UTF8", deprecated.Json: "JSON", deprecated.Date: "DATE", deprecated.TimeMicros: "TIME_MICROS",
		deprecated.TimestampMicros: "TIMESTAMP_MICROS", deprecated.Int16: "INT_16", deprecated.Int32: "INT_32", deprecated.Int64: "INT_64",
		deprecated.Uint8: "UINT_8", deprecated.Uint64: "UINT_64", deprecated.Decimal: fmt.Sprintf("DECIMAL(%d,%d)", element.Precision.V, element.Scale.V),
	}
	text := element.Type.V.String()
	if element.TypeLength.Valid {
		text += fmt.Sprintf("(%d)", element.TypeLength.V)
	}
	if element.ConvertedType.Valid {
		text += " " + names[element.ConvertedType.V]
	}
	return text
}

func TestParquetTypes(t *testing.T) {
	const text, most64 = "BYTE_ARRAY UTF8", "18446744073709551615"
	for _, c := range []struct{ query, sqlType, value, want string }{
		{"", "TINYINT UNSIGNED", "255", "INT32 INT_16"},
		{"", "SMALLINT UNSIGNED", "65535", "INT32 INT_32"},
		{"", "MEDIUMINT UNSIGNED", "16777215", "INT32 INT_32"},
		{"", "INT UNSIGNED", "4294967295", "INT64 INT_64"},
		{"", "BIGINT UNSIGNED", most64, "FIXED_LEN_BYTE_ARRAY(9) DECIMAL(20,0)"},
		{"", "BIT(63)", "9223372036854775807", "INT64 INT_64"},
		{"", "BIT(64)", most64, "FIXED_LEN_BYTE_ARRAY(9) DECIMAL(20,0)"},
		{"", "YEAR", "2155", "INT32 INT_16"},
		{"", "DECIMAL(38,2)", "-1.50", "FIXED_LEN_BYTE_ARRAY(16) DECIMAL(38,2)"},
		{"", "DECIMAL(39,2)", "-1.50", text},
		{"", "DATE", "2020-01-01", "INT32 DATE"},
		{"", "DATE", "0000-00-00", text},
		{"", "TIME", "08:00:00", text},
		{"", "DATETIME", "1000-01-01 00:00:00", "INT64 TIMESTAMP_MICROS"},
		{"", "TIMESTAMP NULL", "2020-01-01 00:00:00", "INT64 TIMESTAMP_MICROS"},
		{"", "JSON", "[]", "BYTE_ARRAY JSON"},
		{"", "BINARY(1)", "\xff", "BYTE_ARRAY"},
		{"types=native", "TINYINT UNSIGNED", "255", "INT32 UINT_8"},
		{"types=native", "BIGINT UNSIGNED", most64, "INT64 UINT_64"},
		{"types=native", "DECIMAL(39,2)", "-1.50", "FIXED_LEN_BYTE_ARRAY(17) DECIMAL(39,2)"},
		{"types=native", "TIME", "08:00:00", "INT64 TIME_MICROS"},
		{"types=native", "TIME", "-08:00:00", text},
		{"timestamps=int96", "DATETIME(6)", "1000-01-01 23:59:59.000001", "INT96"},
		{"timestamps=int96", "DATETIME", "0000-01-01 08:00:00", "INT96"},
		{"timestamps=int96", "DATETIME", "0000-00-00 00:00:00", text},
	} {
		t.Run(c.query+" "+c.sqlType, func(t *testing.T) {
			f := newFolder(t, formatParquet)
			f.write(c.query, define(t, "a "+c.sqlType), rowOf(c.value))
			require.Equal(t, c.want, olderType(f.parquetFooter().Schema[1]))
			require.Equal(t, []model.Row{rowOf(c.value)}, f.read("").rows)
		})
	}
}

func TestParquetSuitsOlderReaders(t *testing.T) {
	f := newFolder(t, formatParquet)
	f.write("", define(t, "n INT, short VARCHAR(9), body TEXT, sum DECIMAL(5,2), g DOUBLE"),
		rowOf("7", "a", "b", "-1.00", "1"), rowOf("9", "é", "c", "1.00", "2"), rowOf(null, null, null, null, null))
	footer := f.parquetFooter()
	require.EqualValues(t, 1, footer.Version)
	require.Empty(t, footer.CreatedBy)
	chunks := footer.RowGroups[0].Columns
	for _, chunk := range chunks {
		require.Equal(t, format.Snappy, chunk.MetaData.Codec)
		require.ElementsMatch(t, []format.Encoding{format.Plain, format.RLE}, chunk.MetaData.Encoding)
		require.Equal(t, []format.PageEncodingStats{{PageType: format.DataPage, Encoding: format.Plain, Count: 1}}, []format.PageEncodingStats(chunk.MetaData.EncodingStats))
		require.Zero(t, chunk.ColumnIndexOffset, "an index without bounds hides every page from a filter")
	}
	require.EqualValues(t, 7, binary.LittleEndian.Uint32(chunks[0].MetaData.Statistics.Min))
	require.EqualValues(t, 9, binary.LittleEndian.Uint32(chunks[0].MetaData.Statistics.Max))
	require.Empty(t, chunks[1].MetaData.Statistics.Max, "the older bounds are in signed order, in which é is below a")
}
