package message

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

func lifeOfARow(t *testing.T, options Options) []Message {
	t.Helper()
	table := items()
	return mustApply(t, options,
		model.Change{Table: table, After: rowOf("1", "NULL")},
		model.Change{Table: table, Before: rowOf("1", "NULL"), After: rowOf("1", "pen")},
		model.Change{Table: table, Before: rowOf("1", "pen")})
}

func TestCanalRows(t *testing.T) {
	const shared = `"database":"shop","table":"items","es":1700000000123,"ts":NOW,"gtid":"GTID","id":23,"isDdl":false,"sql":"",
		"pkNames":["ID"],"mysqlType":{"ID":"int","name":"varchar(20)"},"sqlType":{"ID":4,"name":12}}`
	m := lifeOfARow(t, Options{})
	requireMessage(t, `{"type":"INSERT","data":[{"ID":"1","name":null}],"old":null,"message_id":"0/GTID/0i",`+shared, m[0].Value)
	requireMessage(t, `{"type":"UPDATE","data":[{"ID":"1","name":"pen"}],"old":[{"name":null}],"message_id":"0/GTID/1u",`+shared, m[1].Value)
	requireMessage(t, `{"type":"DELETE","data":[{"ID":"1","name":"pen"}],"old":null,"message_id":"0/GTID/2d",`+shared, m[2].Value)
}

func TestMaxwellRows(t *testing.T) {
	const shared = `"database":"shop","table":"items","ts":1700000000,"xid":91,"position":"binlog.000002:800","gtid":"GTID","server_id":7}`
	m := lifeOfARow(t, Options{Format: Maxwell, Partitioned: true})
	requireMessage(t, `{"type":"insert","xoffset":0,"data":{"ID":1,"name":null},"message_id":"0/GTID/0i",`+shared, m[0].Value)
	requireMessage(t, `{"type":"update","xoffset":1,"data":{"ID":1,"name":"pen"},"old":{"name":null},"message_id":"0/GTID/1u",`+shared, m[1].Value)
	requireMessage(t, `{"type":"delete","commit":true,"data":{"ID":1,"name":"pen"},"message_id":"0/GTID/2d",`+shared, m[2].Value)
	require.Equal(t, `{"database":"shop","table":"items","pk.id":1}`, string(m[0].Key))
}

func TestDebeziumRows(t *testing.T) {
	shared := func(row string) string {
		return `"transaction":null,"ts_ms":NOW,"ts_us":NOW,"ts_ns":NOW,"source":{"version":"binraft","connector":"mysql","name":"job",
			"ts_ms":1700000000123,"ts_us":1700000000123456,"ts_ns":1700000000123456000,"snapshot":"false","db":"shop","sequence":null,
			"table":"items","server_id":7,"gtid":"GTID","file":"binlog.000002","pos":800,"thread":null,"query":null,"row":` + row + `}}`
	}
	m := lifeOfARow(t, Options{Format: Debezium, Partitioned: true})
	requireMessage(t, `{"op":"c","before":null,"after":{"ID":1,"name":null},"message_id":"0/GTID/0i",`+shared("0"), m[0].Value)
	requireMessage(t, `{"op":"u","before":{"ID":1,"name":null},"after":{"ID":1,"name":"pen"},"message_id":"0/GTID/1u",`+shared("1"), m[1].Value)
	requireMessage(t, `{"op":"d","before":{"ID":1,"name":"pen"},"after":null,"message_id":"0/GTID/2d",`+shared("2"), m[2].Value)
	require.Equal(t, Message{Kind: Tombstone, Table: items().Name, ID: []byte("0/" + testGTID + "/2t"), Key: []byte(`{"ID":1}`)}, m[3])
	require.Len(t, lifeOfARow(t, Options{Format: Debezium}), 3, "tombstones are for Kafka")
}

// connectSchema is a schema of Kafka Connect.
type connectSchema struct {
	Type, Field, Name string
	Optional          bool
	Fields            []connectSchema
	Items, Values     *connectSchema
}

// requireFits checks a value against its schema, and that the schema names each of its members.
func requireFits(t *testing.T, schema connectSchema, value any) {
	t.Helper()
	if value == nil {
		require.True(t, schema.Optional, "%s is required", schema.Field)
		return
	}
	switch schema.Type {
	case "struct":
		members := maps.Clone(value.(map[string]any))
		for _, field := range schema.Fields {
			requireFits(t, field, members[field.Field])
			delete(members, field.Field)
		}
		require.Empty(t, members)
	case "array":
		for _, item := range value.([]any) {
			requireFits(t, *schema.Items, item)
		}
	case "map":
		for _, item := range value.(map[string]any) {
			requireFits(t, *schema.Values, item)
		}
	case "string", "bytes":
		require.IsType(t, "", value, schema.Field)
	case "boolean":
		require.IsType(t, true, value, schema.Field)
	default:
		require.Contains(t, []string{"int8", "int16", "int32", "int64", "float", "double"}, schema.Type)
		require.IsType(t, 0.0, value, schema.Field)
	}
}

func requireSelfDescribing(t *testing.T, data []byte) connectSchema {
	t.Helper()
	var parts map[string]any
	require.NoError(t, json.Unmarshal(data, &parts))
	require.ElementsMatch(t, []string{"schema", "payload"}, slices.Collect(maps.Keys(parts)))
	var schema connectSchema
	require.NoError(t, json.Unmarshal([]byte(at(t, data, "schema")), &schema))
	requireFits(t, schema, parts["payload"])
	return schema
}

func TestDebeziumSchemas(t *testing.T) {
	options := Options{Format: Debezium, MessageOptions: endpoint.MessageOptions{Schema: true}, Partitioned: true}
	m := lifeOfARow(t, options)[1]
	require.Equal(t, "job.shop.items.Key", requireSelfDescribing(t, m.Key).Name)
	envelope := requireSelfDescribing(t, m.Value)
	require.Equal(t, "job.shop.items.Envelope", envelope.Name)
	require.Equal(t, "job.shop.items.Value", envelope.Fields[1].Name)

	step := []model.TableChange{{Before: tableOf(), After: items()}}
	m = alter(t, options, model.DDL{Kind: model.AlterTable, Tables: step})[0]
	require.Equal(t, "io.debezium.connector.mysql.SchemaChangeKey", requireSelfDescribing(t, m.Key).Name)
	requireSelfDescribing(t, m.Value)
	requireSelfDescribing(t, alter(t, options, model.DDL{Kind: model.TruncateTable, Tables: step})[0].Value)
	requireSelfDescribing(t, alter(t, options, model.DDL{Kind: model.CreateDatabase, Database: "shop"})[0].Value)
}

func TestValues(t *testing.T) {
	const point = "\xe6\x10\x00\x00\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\xf0\x3f\x00\x00\x00\x00\x00\x00\x04\x40"
	labels := []string{"a", `"b"`, "c"}
	type c = model.Column
	for _, test := range []struct {
		column                                             c
		text, canal, sqlType, maxwell, debezium, connectAs string
	}{
		{c{Type: "tinyint", Unsigned: true}, "127", `"127"`, "-6", "127", "127", "int16"},
		{c{Type: "tinyint", Unsigned: true}, "128", `"128"`, "5", "128", "128", "int16"},
		{c{Type: "int", Unsigned: true}, "4294967295", `"4294967295"`, "-5", "4294967295", "4294967295", "int64"},
		{c{Type: "bigint", Unsigned: true}, "18446744073709551615", `"18446744073709551615"`, "3", "18446744073709551615", `"AP//////////"`, "bytes"},
		{c{Type: "decimal", Length: 5, Scale: 2}, "1.28", `"1.28"`, "3", "1.28", `"AIA="`, "org.apache.kafka.connect.data.Decimal"},
		{c{Type: "decimal", Length: 5, Scale: 2}, "-1.28", `"-1.28"`, "3", "-1.28", `"gA=="`, "org.apache.kafka.connect.data.Decimal"},
		{c{Type: "decimal", Length: 5, Scale: 2}, "-1.29", `"-1.29"`, "3", "-1.29", `"/38="`, "org.apache.kafka.connect.data.Decimal"},
		{c{Type: "decimal", Length: 5, Scale: 2}, "0.00", `"0.00"`, "3", "0.00", `"AA=="`, "org.apache.kafka.connect.data.Decimal"},
		{c{Type: "float"}, "3", `"3.0"`, "7", "3.0", "3.0", "float"},
		{c{Type: "double"}, "1e+10", `"1.0E10"`, "8", "1.0E10", "1.0E10", "double"},
		{c{Type: "double"}, "-1.5e-07", `"-1.5E-7"`, "8", "-1.5E-7", "-1.5E-7", "double"},
		{c{Type: "bit", Length: 1}, "1", `"1"`, "-7", "1", "true", "boolean"},
		{c{Type: "bit", Length: 9}, "258", `"258"`, "-7", "258", `"AgE="`, "io.debezium.data.Bits"},
		{c{Type: "year"}, "0", `"0000"`, "12", "0", "0", "io.debezium.time.Year"},
		{c{Type: "date"}, "1969-12-30", `"1969-12-30"`, "91", `"1969-12-30"`, "-2", "io.debezium.time.Date"},
		{c{Type: "time", Scale: 1}, "-00:00:00.5", `"-00:00:00.5"`, "92", `"-00:00:00.5"`, "-500000", "io.debezium.time.MicroTime"},
		{c{Type: "time", Scale: 6}, "838:00:00.000001", `"838:00:00.000001"`, "92", `"838:00:00.000001"`, "3016800000001", "io.debezium.time.MicroTime"},
		{c{Type: "datetime"}, "2018-06-20 06:37:03", `"2018-06-20 06:37:03"`, "93", `"2018-06-20 06:37:03"`, "1529476623000", "io.debezium.time.Timestamp"},
		{c{Type: "datetime", Scale: 4}, "2018-06-20 06:37:03.0001", `"2018-06-20 06:37:03.0001"`, "93", `"2018-06-20 06:37:03.0001"`, "1529476623000100", "io.debezium.time.MicroTimestamp"},
		{c{Type: "timestamp"}, "2018-06-20 13:37:03", `"2018-06-20 13:37:03"`, "93", `"2018-06-20 13:37:03"`, `"2018-06-20T13:37:03Z"`, "io.debezium.time.ZonedTimestamp"},
		{c{Type: "text", Charset: "utf8mb4"}, "🛶\"\\\n\x00", `"🛶\"\\\n\u0000"`, "2005", `"🛶\"\\\n\u0000"`, `"🛶\"\\\n\u0000"`, "string"},
		{c{Type: "char", Charset: "latin1"}, "\xfc\x80", `"ü€"`, "1", `"ü€"`, `"ü€"`, "string"},
		{c{Type: "varbinary"}, "\xff\x00", `"ÿ\u0000"`, "2004", `"/wA="`, `"/wA="`, "bytes"},
		{c{Type: "enum", Labels: labels}, "2", `"2"`, "4", `"\"b\""`, `"\"b\""`, "io.debezium.data.Enum"},
		{c{Type: "set", Labels: labels}, "5", `"5"`, "-7", `["a","c"]`, `"a,c"`, "io.debezium.data.EnumSet"},
		{c{Type: "set", Labels: labels}, "0", `"0"`, "-7", `[]`, `""`, "io.debezium.data.EnumSet"},
		{c{Type: "json"}, `{"a": 1.50}`, `"{\"a\": 1.50}"`, "12", `{"a": 1.50}`, `"{\"a\": 1.50}"`, "io.debezium.data.Json"},
		{c{Type: "vector"}, "\x00\x00\xc0\x3f", `"\u0000\u0000À?"`, "2004", `[1.5]`, `[1.5]`, "io.debezium.data.FloatVector"},
		{c{Type: "point"}, point, string(appendLatin1(nil, point)), "2004", `"POINT (1 2.5)"`,
			`{"x":1.0,"y":2.5,"wkb":"AQEAAAAAAAAAAADwPwAAAAAAAARA","srid":4326}`, "io.debezium.data.geometry.Point"},
	} {
		t.Run(test.column.Type, func(t *testing.T) {
			test.column.Name = "v"
			change := model.Change{Table: tableOf(test.column), After: rowOf("1", test.text)}
			canal := mustApply(t, Options{}, change)[0].Value
			require.Equal(t, test.canal, at(t, canal, "data", "v"))
			require.Equal(t, test.sqlType, at(t, canal, "sqlType", "v"))
			require.Equal(t, test.maxwell, at(t, mustApply(t, Options{Format: Maxwell}, change)[0].Value, "data", "v"))
			debezium := mustApply(t, Options{Format: Debezium, MessageOptions: endpoint.MessageOptions{Schema: true}}, change)[0].Value
			require.Equal(t, test.debezium, at(t, debezium, "payload", "after", "v"))
			schema := requireSelfDescribing(t, debezium).Fields[1].Fields[1]
			require.Contains(t, []string{schema.Type, schema.Name}, test.connectAs)
		})
	}
}

func TestWhatAFormatLosesIsKeptBesideIt(t *testing.T) {
	table := tableOf(model.Column{Name: "day", Type: "date", Nullable: true}, model.Column{Name: "at", Type: "timestamp"},
		model.Column{Name: "doc", Type: "json"}, model.Column{Name: "area", Type: "geometry"})
	change := model.Change{Table: table, After: rowOf("1", "1999-07-00", "0000-00-00 00:00:00", "null", "\x01\x00\x00\x00\x01\x07\x00\x00\x00\x00\x00\x00\x00")}

	value := mustApply(t, Options{Format: Debezium, MessageOptions: endpoint.MessageOptions{Schema: true}}, change)[0].Value
	requireSelfDescribing(t, value)
	require.Equal(t, "null", at(t, value, "payload", "after", "day"))
	require.Equal(t, `"1970-01-01T00:00:00Z"`, at(t, value, "payload", "after", "at"))
	require.JSONEq(t, `{"after.day":"1999-07-00","after.at":"0000-00-00 00:00:00"}`, at(t, value, "payload", "source_values"))

	value = mustApply(t, Options{Format: Maxwell}, change)[0].Value
	require.JSONEq(t, `{"data.doc":"null","data.area":"SRID=1;GEOMETRYCOLLECTION EMPTY"}`, at(t, value, "source_values"))

	plain, err := new(Objects).Append(nil, table, change.After)
	require.NoError(t, err)
	require.JSONEq(t, `{"ID":1,"day":"1999-07-00","at":"0000-00-00 00:00:00","doc":null,"area":"SRID=1;GEOMETRYCOLLECTION EMPTY"}`, string(plain))
}

func TestAlterTable(t *testing.T) {
	ddl := model.DDL{Kind: model.AlterTable, SQL: "ALTER TABLE items\nADD name VARCHAR(20)", Tables: []model.TableChange{{Before: tableOf(), After: items()}}}
	const sql, id = `"ALTER TABLE items\nADD name VARCHAR(20)"`, `"message_id":"0/GTID/ddl0"`
	requireMessage(t, `{"data":null,"database":"shop","es":1700000000123,"gtid":"GTID","id":23,"isDdl":true,"mysqlType":null,"old":null,
		"pkNames":null,"sql":`+sql+`,"sqlType":null,"table":"items","ts":NOW,"type":"ALTER",`+id+`}`, alter(t, Options{}, ddl)[0].Value)

	const definition = `{"database":"shop","charset":"utf8mb4","table":"items","primary-key":["ID"],"columns":[{"type":"int","name":"ID","signed":true}`
	requireMessage(t, `{"type":"table-alter","database":"shop","table":"items","old":`+definition+`]},
		"def":`+definition+`,{"type":"varchar","name":"name","charset":"utf8mb4"}]},
		"ts":1700000000123,"sql":`+sql+`,"position":"binlog.000002:800","gtid":"GTID",`+id+`}`, alter(t, withDDL(Maxwell), ddl)[0].Value)

	value := alter(t, Options{Format: Debezium}, ddl)[0].Value
	require.Equal(t, sql, at(t, value, "ddl"))
	require.Equal(t, `"shop"`, at(t, value, "databaseName"))
	require.JSONEq(t, `[{"type":"ALTER","id":"\"shop\".\"items\"","table":{"defaultCharsetName":"utf8mb4","comment":null,"primaryKeyColumnNames":["ID"],"columns":[
		{"name":"ID","jdbcType":4,"nativeType":null,"typeName":"INT","typeExpression":"INT","charsetName":null,"length":null,"scale":null,
			"position":1,"optional":false,"autoIncremented":false,"generated":false,"comment":null,"defaultValueExpression":null,"enumValues":null},
		{"name":"name","jdbcType":12,"nativeType":null,"typeName":"VARCHAR","typeExpression":"VARCHAR","charsetName":"utf8mb4","length":20,"scale":null,
			"position":2,"optional":true,"autoIncremented":false,"generated":false,"comment":null,"defaultValueExpression":null,"enumValues":null}]}}]`, at(t, value, "tableChanges"))
}

func TestEachTableOfAStatementHasItsMessage(t *testing.T) {
	table := items()
	old := table.Named(model.Name{Schema: "shop", Table: "old"})
	field := func(format, name string, ddl model.DDL) (values []string) {
		for _, m := range alter(t, withDDL(format), ddl) {
			values = append(values, at(t, m.Value, name))
		}
		return values
	}
	swap := model.DDL{Kind: model.RenameTable, Tables: []model.TableChange{{Before: table, After: old}, {Before: old, After: table}}}
	require.Equal(t, []string{"\"RENAME TABLE `shop`.`items` TO `shop`.`old`\"", "\"RENAME TABLE `shop`.`old` TO `shop`.`items`\""}, field(Canal, "sql", swap))
	require.Equal(t, `"\"shop\".\"items\",\"shop\".\"old\""`, at(t, alter(t, Options{Format: Debezium}, swap)[0].Value, "tableChanges", "id"))

	drop := model.DDL{Kind: model.DropDatabase, Database: "shop", Tables: []model.TableChange{{Before: table}, {Before: old}}}
	require.Equal(t, []string{`"ERASE"`, `"ERASE"`, `"QUERY"`}, field(Canal, "type", drop))
	require.Equal(t, []string{`"table-drop"`, `"table-drop"`, `"database-drop"`}, field(Maxwell, "type", drop))
	require.Len(t, slices.Compact(field(Debezium, "message_id", drop)), 3)

	same := []model.TableChange{{Before: table, After: table}}
	truncate := model.DDL{Kind: model.TruncateTable, Tables: same}
	require.Equal(t, []string{`"TRUNCATE"`}, field(Canal, "type", truncate))
	require.Equal(t, []string{`"table-truncate"`}, field(Maxwell, "type", truncate))
	require.Equal(t, []string{`"t"`}, field(Debezium, "op", truncate))
	require.Equal(t, []string{`"CINDEX"`}, field(Canal, "type", model.DDL{Kind: model.AlterTable, SQL: "create index i on items (name)", Tables: same}))
	require.Empty(t, field(Maxwell, "type", model.DDL{Kind: model.DefineObject, Database: "shop"}))
}
