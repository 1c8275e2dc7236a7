package rules_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"binraft/applier/jobfile"
)

// evaluate returns the type and the value of a new column, or the error.
func evaluate(t testing.TB, expression string) string {
	from := table(t, "id:int", "big:bigint unsigned", "price:decimal(30,2)", "name:varchar(10)", "type:enum('a','b')", "none:int",
		"at:datetime(3)", "order total:float", "on:bool", "bytes:blob")
	from.Columns[3].Charset = "latin1"
	route, err := bindIn(t, job(jobfile.Rule{Table: "*.*", Columns: columns("out", expression)}), from)
	if err != nil {
		return err.Error()
	}
	out, _, err := route.Row(row("7,18446744073709551615,12345678901234567890.10,Zo\xeb,2,NULL,2026-01-31 00:00:00.000,0.1,1,\xff\x00"), 0)
	if err != nil {
		return err.Error()
	}
	return route.To.Columns[len(out)-1].SQLType() + " " + text(out[len(out)-1:])
}

// expressions has each with its result or, after "!", a part of its error.
func expressions() [][2]string {
	const yes, no, unknown = "tinyint(1) 1", "tinyint(1) 0", "tinyint(1) NULL"
	return [][2]string{
		{"big == 18446744073709551615", yes}, {"big == 18446744073709551614", no}, {"big % 1024", "bigint unsigned 1023"},
		{"big - 1", "bigint unsigned 18446744073709551614"}, {"big + 1", "!out of range"}, {"-id * 3 % 4", "bigint -1"},
		{"9223372036854775807 + id > 0", yes}, {"4294967296 * 4294967296 > big", yes}, {"2 ** 64 - 1 == big", yes},
		{"price + 0.01", "decimal(65,2) 12345678901234567890.11"}, {"price > 12345678901234567890.09", yes}, {"0.1 + .2 == 0.3", yes},
		{"price * 1.5", "decimal(65,3) 18518518351851851835.150"}, {"round(price / 3, 1)", "decimal(65,1) 4115226300411522630.0"},
		{"floor(big / 10)", "bigint 1844674407370955161"}, {"int(-id / 2)", "bigint -3"}, {"id / 0", "!division by zero"},
		{"abs(-price) == price", yes}, {"max(id, 2.5)", "decimal(65,1) 7.0"}, {"float(id) / 2", "double 3.5"},
		{`$env["Order Total"] == 0.1`, yes}, {"on == true and on", yes}, {"1 < id <= 7", yes}, {"id in 1..7", yes},
		{`name + "é" + type`, "varchar(15) Zoëéb"}, {`"é" + string(1.50)`, "varchar(69) é1.50"}, {"upper(name[1:])", "varchar(10) OË"},
		{"len(name)", "bigint 3"}, {"bytes[:1]", "longblob \xff"}, {`type not in ["a", nil]`, yes}, {`name matches "^Z" && name contains "o"`, yes},
		{`split("a-b", "-")[1]`, "longtext b"}, {"any([1, 7], # == id)", "longtext 1"}, {"let x = id * 2; x + id", "longtext 21"},
		{`at == "2026-01-31"`, yes}, {`at <= "2026-01-31 00:00"`, yes}, {"date(at).Year()", "longtext 2026"},
		{"date(none)?.Year() ?? 0", "longtext 0"}, {`date(at).Format("Jan 2")`, "longtext Jan 31"},
		{`date(at) + duration("1h") > date(at)`, yes}, {`fromJSON('{"a": 2}').a + 1`, "longtext 3"},
		{"none == nil", yes}, {"none != 1", yes}, {"none > 1", unknown}, {"not (none > 1)", unknown}, {"none > 1 or true", yes},
		{"none > 1 and false", no}, {"none > 1 and true", unknown}, {"false and id / 0 > 1", no}, {"none + 1", "bigint NULL"},
		{"none ?? id", "int 7"}, {`none > 1 ? "a" : "bc"`, "varchar(2) bc"}, {"id > 1 ? nil : id", "int NULL"}, {"crc32(none)", "int unsigned NULL"},
		{`crc32("MySQL")`, "int unsigned 3259397556"}, {`java_hash("hello world")`, "int 1794106052"}, {`java_hash("😀")`, "int 1772899"},
		{"java_hash(id)", "int 55"}, {`abs(java_hash("polygenelubricants"))`, "bigint 2147483648"},
		{"now()", "!another result"}, {"namw", "!did you mean name?"}, {"crc23(id)", "!did you mean crc32?"}, {"id = 1", "!not SQL"},
		{`id == "7"`, "!cannot compare"}, {"name and true", "!neither true nor false"}, {"upper(name, 1)", "!2 arguments"},
		{"[id]", "!neither text nor a number"}, {`lookup(name, "a", {"b": 1})`, "!names in quotes"}, {"$env[name]", "!in quotes"},
	}
}

func TestExpressions(t *testing.T) {
	for _, c := range expressions() {
		if cause, fails := strings.CutPrefix(c[1], "!"); fails {
			assert.Contains(t, evaluate(t, c[0]), cause, c[0])
		} else {
			assert.Equal(t, c[1], evaluate(t, c[0]), c[0])
		}
	}
}

func FuzzExpression(f *testing.F) {
	for _, c := range expressions() {
		f.Add(c[0])
	}
	f.Fuzz(func(t *testing.T, expression string) {
		assert.Equal(t, evaluate(t, expression), evaluate(t, expression))
	})
}
