package files

import (
	"bufio"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

func TestUsersFiles(t *testing.T) {
	const (
		plain   = "id|name / 1|Zoë / 2|∅"
		defined = "CREATE TABLE anything (id INT PRIMARY KEY, day DATE, sum DECIMAL(8,2), note VARCHAR(5) NOT NULL)"
		typed   = "id|day|sum|note / 1|2024-02-01|1234.50|"
	)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("id\tname\r\n1\tZoë\r\n2\t\r\n")
	require.NoError(t, err)
	commented, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("CREATE TABLE t (a TEXT COMMENT '")
	require.NoError(t, err)
	for name, c := range map[string]struct{ file, text, sidecar, query, want, bad, failure string }{
		"BOM and CRLF":      {text: "\uFEFFid,name\r\n1,Zoë\r\n2,\r\n", want: plain},
		"CR":                {text: "id,name\r1,Zoë\r2,", want: plain},
		"typed spaces":      {text: "a, \"b\"\n1, \"x,y\"\n2, z\n3,\n", want: "a|b / 1|x,y / 2|z / 3|∅"},
		"own spaces":        {text: "a,b\n1, x\n2,y\n", want: "a|b / 1| x / 2|y"},
		"UTF-16":            {text: wide, want: plain},
		"half in UTF-16":    {text: wide + "3\x00\t\x00\x3d\xd8x\x00", want: plain, bad: "line 4: it has half of a UTF-16 surrogate pair"},
		"UTF-16, no BOM":    {text: wide[2:], failure: "encoding=utf-16le"},
		"named UTF-16":      {text: wide[2:], query: "encoding=utf-16le", want: plain},
		"Windows":           {text: "id,name\n1,Zo\xeb\n2,\n", want: "id|name / 2|∅", bad: "line 2: it is not UTF-8"},
		"named Windows":     {text: "id,name\n1,Zo\xeb\n2,\n", query: "encoding=windows-1252", want: plain},
		"upper case":        {file: "T.CSV", text: "id|name\n1|Zoë\n2|\n", want: plain},
		"sep line":          {text: "sep=;\r\nid;name\r\n1;Zoë\r\n2;\r\n", want: plain},
		"title":             {text: "People\nMade on May 1, 2024\n\nid;name\n1;Zoë\n2;\n", want: plain},
		"padded":            {text: "People,,\n,,\n id , name ,\n1,Zoë,\n\n,,\n2,,\n\n", want: plain},
		"title with comma":  {text: "People, 2024\n\na,b,c\n1,2,3\n", want: "a|b|c / 1|2|3"},
		"doubtful title":    {text: "People, 2024\na,b,c\n1,2,3\n", failure: "line 1 may not be the header"},
		"named header":      {text: "People, 2024\na,b,c\n1,2,3\n", query: "header=2", want: "a|b|c / 1|2|3"},
		"no header":         {text: "1,a\n2,b\n", failure: "starts with a number"},
		"header none":       {text: "1,a\n2,b\n", query: "header=none", want: "column_1|column_2 / 1|a / 2|b"},
		"unnamed index":     {text: ",a\n0,x\n", query: "header=1", want: "column_1|a / 0|x"},
		"decimal commas":    {text: "a;b\n1,5;2\n3,5;4\n", want: "a|b / 1,5|2 / 3,5|4"},
		"two delimiters":    {text: "a;b,c\n1;2,5\n", failure: "could be its delimiter"},
		"named delimiter":   {text: "a;b,c\n1;2,5\n", query: "delimiter=;&decimal=comma", want: "a|b,c / 1|2.5"},
		"quotes":            {text: "a,b\n\"x\r\n\"\"y\",5\" nail\n\"\",'=1\n", query: "header=1", want: "a|b / x\r\n\"y|5\" nail / |'=1"},
		"after a quote":     {text: "a,b\n\"x\"y,1\n2,3\n", want: "a|b / 2|3", bad: "line 2: field 1 goes on"},
		"open quote":        {text: "a,b\n1,2\n\"x,1\n2,3\n", failure: "line 3: a quote is never closed"},
		"short row":         {text: "a,b\n\"1\n\",2\n3\n", want: "a|b / 1\n|2", bad: "s.t.csv line 4: it has 1 fields"},
		"long row":          {text: "a,b\n1,2\n3,4,5\n", want: "a|b / 1|2", bad: "it has 3 fields"},
		"twin names":        {text: "a,A \n1,2\n", failure: "two columns are named"},
		"nothing":           {text: "", failure: "has no header"},
		"one column":        {text: "a\nx\n\ny\n\n", query: "header=1", want: "a / x / y", bad: "line 3: an empty line"},
		"one column, NULLs": {text: "a\nx\n\ny\n", query: "empty_rows=keep&header=1", want: "a / x / ∅ / y"},
		"empty beside null": {text: "a,b\nNULL,\n", query: "null=NULL&header=1", want: "a|b / ∅|"},
		"NULL beside empty": {text: "id,name\n,\"\"\n,\n\"\",\"\"\n", want: "id|name / ∅|"},
		"NaN":               {file: "s.t.jsonl", text: `{"a":1}` + "\n" + `{"a":NaN}`, want: "a / 1", bad: "line 2: it has NaN"},
		"infinity":          {file: "s.t.jsonl", text: `{"a":1}` + "\n" + `{"a":[-Infinity]}`, want: "a / 1", bad: "line 2: it has Infinity"},
		"null word":         {text: "a,b\nNULL,\"NULL\"\n", query: "null=NULL&header=1", want: "a|b / ∅|NULL"},
		"first row of text": {text: "ann,31\nbob,42\n", failure: `"31" looks like a value`},
		"repeated field":    {text: "ann,Oslo\nbob,Oslo\n", failure: "also in a row below"},
		"only words":        {text: "ann,Oslo\nbob,Rome\n", failure: "?header=1, or say ?header=none"},
		"one line of words": {text: "Kansas City,Missouri\n", failure: "nothing tells its words"},
		"words, no header":  {text: "ann,Oslo\nbob,Rome\n", query: "header=none", want: "column_1|column_2 / ann|Oslo / bob|Rome"},
		"usual names":       {text: "First Name,home_town,pet\nann,Oslo,cat\n", want: "First Name|home_town|pet / ann|Oslo|cat"},
		"years as names":    {text: "town,2023\nOslo,5\n", query: "header=1", want: "town|2023 / Oslo|5"},
		"column or title":   {text: "name\nLee,Ann\nRoe,Bob\nDoe,Cy\n", failure: "could be a title, or the header of one column"},
		"close title":       {text: "People\nid,name\n1,Zoë\n2,\n", want: plain},
		"spaces in values":  {text: "a,b\n1, x\n2, y\n", want: "a|b / 1| x / 2| y"},
		"sorted":            {text: "1,2024-02-01,5,x\nid,day,sum,note\n", sidecar: defined, failure: "line 1 looks like a row"},
		"long number":       {file: "t.jsonl", text: `{"a":[0.12345678901234567890123]}`, want: "a / [0.12345678901234567890123]"},
		"rounded number": {file: "t.jsonl", text: `{"a":[18446744073709551615,1e22,"1e999"]}` + "\n" + `{"a":[123456789012345678901234]}`, sidecar: "CREATE TABLE t (a JSON)",
			want: `a / [18446744073709551615,1e22,"1e999"]`, bad: "would round the number"},
		"unknown option": {text: "a\n", query: "sep=;", failure: "not one of"},

		"reordered":      {text: "Sums, all\n NOTE ;Sum;day;ID\n;1234.5;1 Feb 2024;1\n;;;\n", sidecar: defined, want: typed},
		"doubtful date":  {text: "id,day,sum,note\n1,01/02/2024,1,\n", sidecar: defined, want: "id|day|sum|note", bad: "could be the month"},
		"local":          {text: "id;day;sum;note\n1;1/2/2024;1.234,50;\n", sidecar: defined, query: "dates=dmy&decimal=comma", want: typed},
		"American":       {text: "id,day,sum,note\n1,02/01/2024,\"1,234.50\",\n", sidecar: defined, query: "dates=mdy&decimal=point", want: typed},
		"missing column": {text: "id,day,sum\n", sidecar: defined, failure: `column "note"`},
		"other column":   {text: "id,day,sum,note,x\n", sidecar: defined, failure: `no column "x"`},
		"a query":        {text: "a\n", sidecar: "CREATE TABLE t (a INT) SELECT 1 AS a", failure: "its definition"},
		"no table":       {text: "a\n", sidecar: "DROP TABLE t", failure: "want one CREATE TABLE"},
		"odd collation":  {text: "a\n", sidecar: "CREATE TABLE t (a TEXT COLLATE 'utf8mb4_bin, b INT')", failure: "its definition"},
		"UTF-16 sidecar": {text: "a\nx\n", sidecar: commented + "'\x00)\x00", want: "a / x"},
		"broken sidecar": {text: "a\nx\n", sidecar: commented + "\x3d\xd8x\x00'\x00)\x00", failure: "want UTF-8 text"},
		"huge size":      {text: "a\n", sidecar: "CREATE TABLE t (a BINARY(999999999))", failure: "its definition"},

		"objects":    {file: "t.NDJSON", text: "\uFEFF{\"id\":1,\"name\":\"Zo\\u00eb\"}\r\n\r\n { \"ID\" : 2 }", want: plain},
		"cut object": {file: "t.jsonl", text: "{\"a\":1}\n{\"a\":", want: "a / 1", bad: "t.jsonl line 2: want one whole JSON object"},
		"array":      {file: "t.jsonl", text: `[{"a":1}]`, failure: "no array around them"},
		"twin keys":  {file: "t.jsonl", text: `{"a":1,"a":2}`, want: "a", bad: "twice"},
		"half pair":  {file: "t.jsonl", text: `{"a":"\ud83d"}`, want: "a", bad: "half of a character"},
		"deep":       {file: "t.jsonl", text: `{"a":` + strings.Repeat("[", 101) + strings.Repeat("]", 101) + "}", want: "a", bad: "100 levels"},
		"SQL as types": {file: "t.jsonl", text: `{"a":[1],"a:types":"JSON_ARRAY(VERSION())"}`, sidecar: "CREATE TABLE t (a JSON)", want: "a",
			bad: "not a place and a type"},
		"not Parquet": {file: "t.parquet", text: "a,b\n1,2\n3,4\n5,6\n", failure: "not a whole Parquet file"},
	} {
		t.Run(name, func(t *testing.T) {
			f, file := newFolder(t, formatCSV), "s.t.csv"
			if c.file != "" {
				file = c.file
			}
			_, f.format = splitFileName(file)
			if f.put(file, c.text); c.sidecar != "" {
				f.put(file+sidecarSuffix, c.sidecar)
			}
			got, err := f.tryRead(c.query, taskBytes)
			if c.failure != "" {
				require.ErrorContains(t, err, c.failure)
				return
			}
			require.NoError(t, err)
			require.Equal(t, c.want, got.String(), got.bad)
			require.Len(t, got.bad, min(len(c.bad), 1))
			require.Contains(t, strings.Join(got.bad, ""), c.bad)
		})
	}
}

func TestDefinitionStaysInItsTable(t *testing.T) {
	table, err := parseDefinition("CREATE TABLE mysql.user (a INT) ENGINE=MERGE UNION=(other.t) DATA DIRECTORY='/data'; DROP TABLE u", model.Name{Schema: "s", Table: "t"})
	require.NoError(t, err)
	require.Equal(t, "CREATE TABLE `s`.`t` (\n  `a` int\n) ENGINE=innodb DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;\n", definitionSQL(table))
}

func TestInferredJSONTypes(t *testing.T) {
	f := newFolder(t, formatJSONL)
	f.put("t.jsonl", `{"a":1,"b":1,"c":true,"d":[1],"e":1,"f":9007199254740993,"g":null}`+"\n"+`{"a":5000000000,"b":0.5,"c":false,"d":null,"e":"x","f":0.5}`)
	got := f.read("schema=s")
	require.Equal(t, "s.t", got.table.Name.String())
	require.Equal(t, "bigint, double, tinyint(1), json, longtext, longtext, longtext", got.types())
	require.Equal(t, "a|b|c|d|e|f|g / 1|1|1|[1]|1|9007199254740993|∅ / 5000000000|0.5|0|∅|x|0.5|∅", got.String())
}

func TestTasksRespectQuotes(t *testing.T) {
	f, text := newFolder(t, formatCSV), "a,b\r\n"
	for i := range 40 {
		text += fmt.Sprintf("%d,\"x\r\n%d,y\"\r\n", i, i)
	}
	f.put("s.t.csv", "\uFEFF"+text)
	whole := f.read("")
	parts, err := f.tryRead("", 50)
	require.NoError(t, err)
	require.Greater(t, parts.tasks, 5)
	require.Len(t, parts.rows, 40)
	require.Equal(t, whole.rows, parts.rows)
	require.Equal(t, whole.places, parts.places)
	require.Equal(t, "s.t.csv line 80", parts.places[39])
}

func TestResumeInUTF16AndAfterAChange(t *testing.T) {
	f := newFolder(t, formatCSV)
	wide, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String("name\n" + strings.Repeat("é\n", endpoint.PageRows) + "last\n")
	require.NoError(t, err)
	f.put("s.t.csv", wide)
	r, err := OpenReader(f.settings(""))
	require.NoError(t, err)
	table := f.read("").table
	var pages []endpoint.Page
	read := func(from endpoint.Cursor) error {
		pages = nil
		return r.Read(t.Context(), table, from, func(page endpoint.Page) error {
			pages = append(pages, page)
			return nil
		})
	}
	tasks, _, err := r.Split(t.Context(), table)
	require.NoError(t, err)
	require.NoError(t, read(tasks[0]))
	rest := pages[0].Rest
	require.NoError(t, read(rest))
	require.Equal(t, []model.Row{rowOf("last")}, pages[0].Rows)
	f.put("s.t.csv", "name\nother\n")
	require.ErrorContains(t, read(rest), "has changed since")
}

func TestRowLimit(t *testing.T) {
	s := &scanner{in: bufio.NewReaderSize(strings.NewReader("1234\n\"12\n34"+strings.Repeat("5", 100)), 16), dialect: dialect{delimiter: ','}, limit: 4, line: 1}
	require.NoError(t, s.next())
	require.ErrorIs(t, s.next(), errRowTooLarge)
	require.Empty(t, s.text, "it stops before it has the row")
}
