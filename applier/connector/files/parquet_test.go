package files

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
)

type foreignPoint struct {
	X    int32    `parquet:"x"`
	Tags []string `parquet:"tags,list"`
}

type foreignRow struct {
	ID     uint32           `parquet:"id"`
	Flag   bool             `parquet:"flag"`
	Name   *string          `parquet:"name"`
	Price  int32            `parquet:"price,decimal(2:9)"`
	At     time.Time        `parquet:"at,timestamp(nanosecond)"`
	Points []foreignPoint   `parquet:"points,list"`
	Counts map[string]int64 `parquet:"counts"`
	Origin *foreignPoint    `parquet:"origin"`
}

func foreignParquet(t testing.TB) []byte {
	at := time.Date(2050, 1, 2, 3, 4, 5, 6000, time.UTC)
	var file bytes.Buffer
	require.NoError(t, parquet.Write(&file, []foreignRow{
		{ID: 1 << 31, Flag: true, Name: new(""), Price: -5, At: at, Points: []foreignPoint{{1, []string{"a", "b"}}, {2, nil}}, Counts: map[string]int64{"k": 7}},
		{ID: 2, At: at.Add(time.Nanosecond)},
		{ID: 3, At: at, Origin: &foreignPoint{X: 9}},
	}, parquet.MaxRowsPerRowGroup(2)))
	return file.Bytes()
}

func TestForeignParquet(t *testing.T) {
	f := newFolder(t, formatParquet)
	f.put("s.t.parquet", string(foreignParquet(t)))
	got, err := f.tryRead("", 1)
	require.NoError(t, err)
	require.Equal(t, 2, got.tasks)
	require.Equal(t, "int unsigned, tinyint(1), longtext, decimal(9,2), datetime(6), json, json, json", got.types())
	require.Equal(t, "id|flag|name|price|at|points|counts|origin"+
		` / 2147483648|1||-0.05|2050-01-02 03:04:05.000006|[{"x":1,"tags":["a","b"]},{"x":2,"tags":[]}]|[{"key":"k","value":7}]|∅`+
		` / 3|0|∅|0.00|2050-01-02 03:04:05.000006|[]|[]|{"x":9,"tags":[]}`, got.String())
	require.Len(t, got.bad, 1)
	require.Contains(t, got.bad[0], "s.t.parquet row 2: column at")
}

func TestParquetRowGroupsAreBounded(t *testing.T) {
	f, row := newFolder(t, formatParquet), rowOf(strings.Repeat("x", rowGroupBytes/2))
	f.write("", define(t, "b LONGBLOB"), row, row, rowOf("last"))
	got := f.read("")
	require.Equal(t, 2, got.tasks)
	require.True(t, len(got.rows) == 3 && got.rows[1][0] == row[0] && got.rows[2][0] == model.Of("last"))
}
