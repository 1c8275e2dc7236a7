package decode_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// sample is a column, with edge values and a source of others, all as SQL.
type sample struct {
	definition string
	edges      []string
	random     func() string
}

func samples(s *server) []sample {
	r := rand.New(rand.NewPCG(5, 6))
	digits := func(n int) (text string) {
		for range n {
			text += string(rune('0' + r.IntN(10)))
		}
		return text
	}
	sign := func() string { return []string{"", "-"}[r.IntN(2)] }
	bits := func(n int) func() string {
		return func() string { return fmt.Sprint(r.Uint64() >> (64 - n + r.IntN(n))) }
	}
	bytes := func(most int) func() string {
		return func() string {
			data := make([]byte, r.IntN(most+1))
			for i := range data {
				data[i] = []byte{0, ' ', '\'', '\\', 0xe0, byte(r.Uint32()), byte(r.Uint32())}[r.IntN(7)]
			}
			return fmt.Sprintf("x'%x'", data)
		}
	}
	text := func(alphabet string, most int) func() string {
		letters := []rune(alphabet + " a'\\\x00\t")
		return func() string {
			picked := make([]rune, r.IntN(most+1))
			for i := range picked {
				picked[i] = letters[r.IntN(len(letters))]
			}
			return string(sqllex.AppendString(nil, string(picked)))
		}
	}
	clock := func(hours int) string {
		return fmt.Sprintf("%02d:%02d:%02d.%s", r.IntN(hours), r.IntN(60), r.IntN(59), digits(6))
	}
	date := func(from, years int) string {
		return fmt.Sprintf("%04d-%02d-%02d", from+r.IntN(years), 1+r.IntN(12), 1+r.IntN(28))
	}
	labels := func(n int) string {
		list := make([]string, n)
		for i := range list {
			list[i] = fmt.Sprintf("'%d'", n-i)
		}
		return "(" + strings.Join(list, ",") + ")"
	}
	float := func() string { return fmt.Sprintf("%e", float64(math.Float32frombits(r.Uint32()&^(1<<23)))) }
	double := func() string { return fmt.Sprintf("%.17e", math.Float64frombits(r.Uint64()&^(1<<52))) }
	point := func() string { return "POINT(" + float() + "," + float() + ")" }

	all := []sample{
		{"INT(8) ZEROFILL", []string{"0", "10"}, bits(32)},
		{"DECIMAL(9,3) ZEROFILL", []string{"0", "0.5", "100"}, bits(19)},
		{"FLOAT", []string{"-0e0", "3.4028234e38", "-3.4028234e38", "1e-45", "16777217", "1.2345678"}, float},
		{"FLOAT(9,4) ZEROFILL", []string{"0", "99999.99", "0.0001"}, func() string { return digits(4) + "." + digits(4) }},
		{"DOUBLE", []string{"-0e0", "1.7976931348623157e308", "-5e-324", "0.1", "-0.000000000000001234567890123456e0"}, double},
		{"DOUBLE(16,6)", []string{"0", "0.1"}, func() string { return sign() + digits(9) + "." + digits(6) }},
		{"YEAR", []string{"0", "1901", "2155", "2000"}, func() string { return fmt.Sprint(1901 + r.IntN(255)) }},
		{"DATE", []string{"'0000-00-00'", "'2020-00-00'", "'2021-02-31'", "'9999-12-31'"}, func() string { return "'" + date(1, 9999) + "'" }},
		{"ENUM('b','é','1')", []string{"1", "2", "3"}, func() string { return fmt.Sprint(1 + r.IntN(3)) }},
		{"ENUM" + labels(300) + " CHARSET latin1", []string{"1", "300"}, func() string { return fmt.Sprint(1 + r.IntN(300)) }},
		{"SET" + labels(20), []string{"0"}, bits(20)},
		{"SET" + labels(64), []string{"0", "18446744073709551615", "9223372036854775809"}, bits(64)},
		{"BINARY(5)", []string{"''", "'a '", "x'0000000001'"}, bytes(5)},
		{"BINARY(0)", nil, bytes(0)},
		{"VARBINARY(255)", []string{"''", "REPEAT('a', 255)"}, bytes(20)},
		{"VARBINARY(256)", []string{"''", "REPEAT('a', 256)"}, bytes(20)},
		{"TINYBLOB", []string{"''"}, bytes(20)},
		{"BLOB", []string{"''"}, bytes(300)},
		{"MEDIUMBLOB", []string{"REPEAT(x'00ff', 40000)"}, bytes(20)},
		{"LONGBLOB", []string{"''"}, bytes(20)},
		{"CHAR(255)", []string{"REPEAT('😀', 255)", "'  '"}, text("é😀", 9)},
		{"CHAR(100) CHARSET utf8", []string{"REPEAT('語', 100)"}, text("é語", 9)},
		{"VARCHAR(20) CHARSET latin1", []string{"x'818d8f909dff'"}, bytes(20)},
		{"TINYTEXT", []string{"''"}, text("é😀", 9)},
		{"TEXT CHARSET utf16", []string{"''"}, text("é😀", 9)},
		{"MEDIUMTEXT CHARSET koi8r", []string{"''"}, text("яж", 9)},
		{"LONGTEXT COLLATE utf8mb4_bin", []string{"''"}, text("é😀", 9)},
		{"GEOMETRY", []string{"ST_GeomFromText('POLYGON((0 0,1 0,1 1,0 0))', 4326)"}, point},
		{"POINT", nil, point},
		{"JSON", []string{"'null'", "'{}'", "JSON_ARRAY(1.50, CURDATE())"}, func() string { return "JSON_ARRAY(" + text("é", 5)() + ")" }},
	}
	for i, name := range []string{"TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT"} {
		n := []int{8, 16, 24, 32, 64}[i]
		most := uint64(math.MaxUint64) >> (64 - n)
		all = append(all, sample{name + " UNSIGNED", []string{"0", fmt.Sprint(most)}, bits(n)},
			sample{name, []string{"-1", fmt.Sprint(most / 2), fmt.Sprint("-", most/2+1)}, func() string { return sign() + bits(n-1)() }})
	}
	for _, size := range [][2]int{{1, 0}, {1, 1}, {9, 0}, {10, 2}, {18, 9}, {30, 30}, {27, 13}, {65, 0}, {65, 30}} {
		whole, scale := size[0]-size[1], size[1]
		most := "0" + strings.Repeat("9", whole) + "." + strings.Repeat("9", scale)
		all = append(all, sample{fmt.Sprintf("DECIMAL(%d,%d)", size[0], scale), []string{"0", most, "-" + most},
			func() string { return sign() + "0" + digits(r.IntN(whole+1)) + "." + digits(scale) }})
	}
	for _, n := range []int{1, 8, 13, 64} {
		all = append(all, sample{fmt.Sprintf("BIT(%d)", n), []string{"0", "b'" + strings.Repeat("1", n) + "'"}, bits(n)})
	}
	for scale := range 7 {
		all = append(all,
			sample{fmt.Sprintf("TIME(%d)", scale), []string{"'-838:59:59'", "'838:59:59'", "'-00:00:00.000001'", "'-00:00:00.1'", "'-00:00:01'", "0"},
				func() string { return "'" + sign() + clock(838) + "'" }},
			sample{fmt.Sprintf("DATETIME(%d)", scale), []string{"0", "'9999-12-31 23:59:59'", "'2020-00-05 01:02:03'"},
				func() string { return "'" + date(1, 9999) + " " + clock(24) + "'" }},
			sample{fmt.Sprintf("TIMESTAMP(%d) NULL", scale), []string{"0", "'1970-01-01 00:00:01'", "'2038-01-19 03:14:07'"},
				func() string { return "'" + date(1971, 66) + " " + clock(24) + "'" }})
	}
	// Each alphabet has characters with a byte that looks like a space, a quote or a backslash.
	for _, c := range [][2]string{{"ucs2", "†Ġ✧"}, {"utf16", "†Ġ😀"}, {"utf16le", "†\u2000😀"}, {"utf32", "†Ġ😀"}, {"sjis", "表ソ"}, {"gbk", "乗語"}, {"gb18030", "乗😀"}, {"ujis", "語"}} {
		all = append(all, sample{"CHAR(6) CHARSET " + c[0], []string{"''", "'a  '"}, text(c[1], 6)}, sample{"VARCHAR(6) CHARSET " + c[0], []string{"' '"}, text(c[1], 6)})
	}
	if s.conn.AtLeast(8, 0, 23) {
		all = append(all, sample{"INT INVISIBLE", nil, bits(31)})
	}
	if s.conn.AtLeast(9, 0, 0) {
		all = append([]sample{{"VECTOR(3)", []string{"STRING_TO_VECTOR('[0]')"}, func() string { return "STRING_TO_VECTOR('[1.5,-2," + digits(1) + "]')" }}}, all...)
	}
	return all
}

// createTypes makes a table of every type, and returns the statement that fills it.
func createTypes(t *testing.T, s *server, name string, rows int) (insert string) {
	all := samples(s)
	create, insert := "CREATE TABLE "+name+" (id INT PRIMARY KEY, twice BIGINT AS (id * 2), label VARCHAR(20) AS (CONCAT('é', id)) STORED", "INSERT "+name+" (id"
	for i, sample := range all {
		column := fmt.Sprintf("`%d %.20s`", i, strings.Fields(sample.definition)[0])
		create, insert = create+", "+column+" "+sample.definition, insert+","+column
	}
	s.exec(t, create+")", "SET sql_mode = 'ALLOW_INVALID_DATES'")
	values := make([]string, rows)
	for n := range values {
		row := []string{fmt.Sprint(n)}
		for i, sample := range all {
			switch {
			case n < len(sample.edges):
				row = append(row, sample.edges[n])
			case (n+i)%11 == 0:
				row = append(row, "NULL")
			default:
				row = append(row, sample.random())
			}
		}
		values[n] = "(" + strings.Join(row, ",") + ")"
	}
	return insert + ") VALUES " + strings.Join(values, ",")
}

func testTypes(t *testing.T, s *server) {
	rows := s.requireRoundTrip(t, "types", createTypes(t, s, "types", 300))
	table := s.table(t, "types")
	for _, column := range table.Columns {
		name := sqllex.QuoteName(column.Name)
		require.Equal(t, []string{"300"}, s.texts(t, fmt.Sprintf("SELECT SUM(CAST(a.%s AS BINARY) <=> CAST(b.%[1]s AS BINARY)) FROM types a JOIN types_copy b USING (id)", name)), name)
	}
	found, err := s.reader.Find(t.Context(), table, []int{0}, []model.Row{{model.Of("2")}, {model.Of("-1")}, {{Kind: model.Null}}, {model.Of("2")}})
	require.NoError(t, err)
	requireSameRows(t, table, rows[2:3], found)

	for n, change := range s.changes(t, "UPDATE types SET id = id - 1000 ORDER BY id") {
		require.Equal(t, rows[n], change.Before)
		require.Equal(t, rows[n][3:], change.After[3:])
	}

	s.exec(t, "CREATE TABLE forms (i INT(5) ZEROFILL, d DECIMAL(4,2), f FLOAT, z DOUBLE, b BIT(64), y YEAR, t TIME(1), c CHAR(3) CHARSET utf16, p BINARY(3), e ENUM('a'))")
	want := model.Row{}
	for _, text := range []string{"7", "-0.50", "1.2345678", "-0", "18446744073709551615", "0", "-00:00:00.5", "\x00a", "a\x00\x00", "0"} {
		want = append(want, model.Of(text))
	}
	require.Equal(t, []model.Row{want}, s.inserted(t, "INSERT forms VALUES (7, -0.5, 1.2345678, -0e0, ~0, 0, '-0:0:0.5', 'a ', 'a', 'invalid')"))
	require.Equal(t, []model.Row{want}, s.read(t, "forms"))
}

func testFullMetadata(t *testing.T, s *server) {
	s.exec(t, "SET GLOBAL binlog_row_metadata = FULL", "CREATE TABLE prefixed (a TEXT, b INT, c VARCHAR(3), d CHAR(2) CHARSET latin1, PRIMARY KEY (b, a(7)))")
	events := s.logged(t, createTypes(t, s, "described", 1), "INSERT prefixed VALUES ('a', 1, '', '')",
		"SET GLOBAL binlog_row_metadata = MINIMAL", "DELETE FROM prefixed")
	for _, event := range events[:2] {
		want := s.table(t, event.tableMap.Name.Table)
		got, ok := event.tableMap.Definition()
		require.True(t, ok)
		require.Len(t, got.Columns, len(want.Columns))
		for i, column := range want.Columns {
			column.Generated, column.ID = "", i+1
			column.Undefine()
			require.Equal(t, column, got.Columns[i])
		}
		require.Equal(t, want.Keys, got.Keys)
	}
	_, ok := events[2].tableMap.Definition()
	require.False(t, ok)
}
