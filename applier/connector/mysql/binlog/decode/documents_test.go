package decode_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/model"
)

// scalars has every type that a document can hold, as SQL.
func scalars() []string {
	return []string{"NULL", "TRUE", "FALSE", "0", "-1", "32768", "-2147483649", "4294967295", "4294967296", "9223372036854775807", "18446744073709551615",
		"CAST(1 AS UNSIGNED)", "CAST(70000 AS UNSIGNED)", "CAST(4294967295 AS UNSIGNED)", "CAST(4294967296 AS UNSIGNED)",
		"1e0", "-0e0", "1.5e0", "1e14", "1e15", "1234567890123456.7e0", "1e-15", "1e-16", "1e23", "5e-324", "-1.7976931348623157e308",
		"1.5", "1.50", "-0.001", "0.00", "CAST(7 AS DECIMAL)", "123456789012345678901234567890", "CAST(1.5 AS DECIMAL(65,30))",
		"DATE'2020-02-29'", "CAST('0000-00-00' AS DATE)", "TIMESTAMP'2020-02-29 01:02:03.5'", "TIME'-01:02:03.000004'", "TIME'31:00:00'", "TIME'40:00:00'", "TIME'-838:00:00'",
		"'2020-02-29'", "'01:02:03.000000'", "'base64:type15:YQ=='", "''", `'é😀 "\\/\b\t\n\r\0\Z'', ]}'`}
}

func insertDocuments(name string, documents []string) string {
	values := make([]string, len(documents))
	for i, document := range documents {
		values[i] = fmt.Sprintf("(%d,%s)", i, document)
	}
	return "INSERT " + name + " VALUES " + strings.Join(values, ",")
}

// requireDocuments also requires the server's own text, where that is the one that values have.
func (s *server) requireDocuments(t *testing.T, name string, inserts ...string) []model.Row {
	t.Helper()
	rows := s.requireRoundTrip(t, name, inserts...)
	if s.conn.AtLeast(8, 4, 0) {
		for i, text := range s.texts(t, "SELECT j FROM "+name+" ORDER BY id") {
			require.Equal(t, text, rows[i][1].Text)
		}
	}
	return rows
}

func testDocuments(t *testing.T, s *server) {
	documents := []string{`'{"a": [1, 2.5, "x"], "b": 5000000000}'`, "JSON_ARRAY(1.50)", "'[]'", "JSON_ARRAY(REPEAT('x', 70000), 70000, CAST(70000 AS UNSIGNED), TRUE)",
		"JSON_ARRAY(_binary'', REPEAT(_binary'\xff', 57), REPEAT(_binary'\xff', 115))",
		strings.Repeat("JSON_ARRAY(JSON_OBJECT('a',", 49) + "JSON_ARRAY(1.50, 1)" + strings.Repeat("))", 49)}
	for _, scalar := range scalars() {
		documents = append(documents, "JSON_EXTRACT(JSON_ARRAY("+scalar+"), '$[0]')", `JSON_OBJECT('k"\\\n''é', JSON_ARRAY('[', `+scalar+"), 'z', JSON_OBJECT())")
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		number := math.Float64frombits(random.Uint64() &^ (1 << 52))
		documents = append(documents, fmt.Sprintf("JSON_ARRAY(%.17e, %.17e, %.*e)", number, random.Float64(), random.IntN(17), math.Pow(10, 60*random.Float64()-30)))
	}
	if s.conn.AtLeast(8, 0, 0) {
		s.exec(t, "CREATE TABLE typed (a TIMESTAMP(3), b BIT(10), c BIT(64), d BINARY(3), e TINYBLOB, f BLOB, g MEDIUMBLOB, h LONGBLOB, i VARBINARY(9), y YEAR, z BLOB)",
			"INSERT typed VALUES ('2020-01-02 03:04:05.678', 5, ~0, 'a', x'ff', x'00', 'g', 'h', 'i', 2020, '')")
		documents = append(documents, "(SELECT JSON_ARRAY(a, b, c, d, e, f, g, h, i, y, z) FROM typed)", "JSON_OBJECT('', 1.0)",
			strings.Repeat("JSON_ARRAY(", 100)+strings.Repeat(")", 100), strings.Repeat("JSON_ARRAY(1.0,", 99)+"JSON_ARRAY()"+strings.Repeat(")", 99))
	}
	s.exec(t, "CREATE TABLE documents (id INT PRIMARY KEY, j JSON)", "CREATE TABLE keyless (id INT, j JSON)")
	rows := s.requireDocuments(t, "documents", insertDocuments("documents", documents))
	require.Empty(t, rows[0][1].SQL, "plain text needs no expression")
	require.Equal(t, model.Value{Kind: model.Present, Text: "[1.50]", SQL: "JSON_ARRAY(1.50)"}, rows[1][1])
	require.Equal(t, []string{fmt.Sprint(len(documents))}, s.texts(t, "SELECT SUM(a.j = b.j) FROM documents a JOIN documents_copy b USING (id)"))
	require.Equal(t, rows, s.requireDocuments(t, "keyless", insertDocuments("keyless", documents)))

	s.exec(t, "CREATE TABLE unset (id INT PRIMARY KEY, j JSON NOT NULL)")
	require.Equal(t, "null", s.requireDocuments(t, "unset", "INSERT unset (id) VALUES (1)")[0][1].Text)
}

func testDocumentShapes(t *testing.T, s *server) {
	random, scalars := rand.New(rand.NewPCG(3, 4)), scalars()
	var document func(depth int) string
	document = func(depth int) string {
		if depth > 0 && random.IntN(5) < depth {
			return scalars[random.IntN(len(scalars))]
		}
		object, members := random.IntN(2) == 0, make([]string, random.IntN(5))
		for i := range members {
			if members[i] = document(depth + 1); object {
				members[i] = fmt.Sprintf("'%x',%s", random.IntN(300), members[i])
			}
		}
		if object {
			return "JSON_OBJECT(" + strings.Join(members, ",") + ")"
		}
		return "JSON_ARRAY(" + strings.Join(members, ",") + ")"
	}
	documents := make([]string, 300)
	for i := range documents {
		documents[i] = document(0)
	}
	s.exec(t, "CREATE TABLE shapes (id INT PRIMARY KEY, j JSON)")
	s.requireDocuments(t, "shapes", insertDocuments("shapes", documents))
}

func testPartialJSON(t *testing.T, s *server) {
	const partialUpdate = 39
	const document = `JSON_OBJECT('a', JSON_ARRAY(1, 'two', 3.50, 4), 'b c', 'some text to make room', 'é"', JSON_OBJECT('x', 1, 'yy', 2), 'pad', REPEAT('p', 500))`
	s.exec(t, "CREATE TABLE partial (id INT PRIMARY KEY, other JSON, n INT, j JSON, whole JSON, KEY ((CAST(other->'$.a' AS CHAR(9) ARRAY))))",
		"SET binlog_row_value_options = PARTIAL_JSON")
	table := s.table(t, "partial")
	for _, image := range []string{"FULL", "MINIMAL"} {
		for _, update := range []string{
			`JSON_SET(j, '$.a[0]', 7, '$."b c"', 1.25, '$."é\\"".yy', TRUE)`,
			`JSON_REMOVE(JSON_REPLACE(JSON_REMOVE(j, '$.a[1]', '$."é\\"".x'), '$.a[last]', 9, '$.a[last-2]', NULL), '$."b c"')`,
			`JSON_SET(j, '$.a[9]', 5, '$.aa', JSON_OBJECT('k', DATE'2020-01-02'), '$.aa.j', 1, '$.a[0][0]', 8)`,
			`JSON_SET(j, '$.a[0]', 1)`,
		} {
			s.exec(t, "DELETE FROM partial", "INSERT partial VALUES (1, '{\"a\": [\"x\"]}', 0, "+document+", '1'), (2, NULL, 0, "+document+", NULL)", "SET binlog_row_image = "+image)
			before := s.read(t, "partial")
			events := s.logged(t, "UPDATE partial SET n = 1, j = "+update+", whole = '[2]'")
			require.EqualValues(t, partialUpdate, events[0].kind)
			changes, after := s.decoded(t, events), s.read(t, "partial")
			require.Len(t, changes, 2)
			for n, change := range changes {
				require.Equal(t, model.Of("[2]"), change.After[4])
				switch patch := change.After[3]; {
				case image == "FULL":
					require.Equal(t, after[n], change.After, update)
				case before[n][3] == after[n][3]:
					require.Equal(t, model.Absent, patch.Kind)
				default:
					require.Equal(t, model.Patch, patch.Kind, update)
					old := string(table.Columns[3].AppendSQL(nil, before[n][3]))
					s.exec(t, "UPDATE partial SET j = "+patch.Text+old+patch.SQL)
					require.Equal(t, after, s.read(t, "partial"), update)
				}
			}
		}
	}
}
