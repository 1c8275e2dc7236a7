package message

import (
	"strconv"
	"strings"

	"binraft/applier/model"
)

// This file has the Kafka Connect schemas of Debezium's keys and values.

func required(kind, field string) object {
	return object{"type", kind, "optional", false, "field", field}
}

func optional(kind, field string) object {
	return object{"type", kind, "optional", true, "field", field}
}

func structure(name string, optional bool, fields ...object) object {
	return object{"type", "struct", "fields", fields, "optional", optional, "name", name}
}

func arrayOf(items object, optional bool) object {
	return object{"type", "array", "items", items, "optional", optional}
}

func (o object) as(field string) object { return append(o, "field", field) }

func (o object) version(number int) object { return append(o, "version", number) }

func scalar(kind string) object { return object{"type", kind, "optional", false} }

func (d debezium) schemaName(s *shape, suffix string) string {
	return d.name + "." + s.table.Name.String() + "." + suffix
}

func (d debezium) keySchema(s *shape) object {
	var fields []object
	for _, i := range s.identity {
		fields = append(fields, columnSchema(&s.columns[i]))
	}
	return structure(d.schemaName(s, "Key"), false, fields...)
}

func (d debezium) envelopeSchema(s *shape) object {
	var fields []object
	for i := range s.columns {
		fields = append(fields, columnSchema(&s.columns[i]))
	}
	block := structure("event.block", true, required("string", "id"), required("int64", "total_order"), required("int64", "data_collection_order"))
	return structure(d.schemaName(s, "Envelope"), false,
		structure(d.schemaName(s, "Value"), true, fields...).as("before"),
		structure(d.schemaName(s, "Value"), true, fields...).as("after"),
		sourceSchema(), block.version(1).as("transaction"), required("string", "op"),
		optional("int64", "ts_ms"), optional("int64", "ts_us"), optional("int64", "ts_ns"), optional("string", "message_id"),
		object{"type", "map", "keys", scalar("string"), "values", scalar("string"), "optional", true, "field", "source_values"},
	).version(2)
}

func sourceSchema() object {
	snapshot := object{
		"type", "string", "optional", true, "name", "io.debezium.data.Enum", "version", 1,
		"parameters", object{"allowed", "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"}, "default", "false", "field", "snapshot",
	}
	return structure("io.debezium.connector.mysql.Source", false,
		required("string", "version"), required("string", "connector"), required("string", "name"),
		required("int64", "ts_ms"), optional("int64", "ts_us"), optional("int64", "ts_ns"), snapshot,
		required("string", "db"), optional("string", "sequence"), optional("string", "table"), required("int64", "server_id"),
		optional("string", "gtid"), required("string", "file"), required("int64", "pos"), required("int32", "row"),
		optional("int64", "thread"), optional("string", "query"),
	).version(1).as("source")
}

func changeKeySchema() object {
	return structure("io.debezium.connector.mysql.SchemaChangeKey", false, required("string", "databaseName")).version(1)
}

func changeSchema() object {
	const family = "io.debezium.connector.schema."
	column := structure(family+"Column", false,
		required("string", "name"), required("int32", "jdbcType"), optional("int32", "nativeType"), required("string", "typeName"),
		optional("string", "typeExpression"), optional("string", "charsetName"), optional("int32", "length"), optional("int32", "scale"),
		required("int32", "position"), optional("boolean", "optional"), optional("boolean", "autoIncremented"), optional("boolean", "generated"),
		optional("string", "comment"), optional("string", "defaultValueExpression"), arrayOf(scalar("string"), true).as("enumValues"),
	).version(1)
	table := structure(family+"Table", true,
		optional("string", "defaultCharsetName"), arrayOf(scalar("string"), true).as("primaryKeyColumnNames"), arrayOf(column, false).as("columns"),
		optional("string", "comment"),
	).version(1)
	change := structure(family+"Change", false, required("string", "type"), required("string", "id"), table.as("table")).version(1)
	return structure("io.debezium.connector.mysql.SchemaChangeValue", false,
		sourceSchema(), required("int64", "ts_ms"), optional("string", "databaseName"), optional("string", "schemaName"),
		optional("string", "ddl"), arrayOf(change, false).as("tableChanges"), optional("string", "message_id"),
	).version(1)
}

func columnSchema(c *column) object {
	// The log may leave a generated column out.
	nullable := c.Nullable || c.Generated != ""
	plain := func(kind string) object { return object{"type", kind, "optional", nullable, "field", c.Name} }
	named := func(kind, name string, more ...any) object {
		return append(append(plain(kind), "name", name, "version", 1), more...)
	}
	const decimal = "org.apache.kafka.connect.data.Decimal"
	switch {
	case c.decimals == decimalString:
		return plain("string")
	case c.decimals == decimalPrecise && c.class == model.Integer:
		return named("bytes", decimal, "parameters", object{"scale", "0"})
	case c.decimals == decimalPrecise:
		return named("bytes", decimal, "parameters", object{"scale", strconv.Itoa(c.Scale), "connect.decimal.precision", strconv.Itoa(c.Length)})
	}
	switch c.class {
	case model.Integer:
		rank := integerRank(c)
		if c.Unsigned && c.Type != "mediumint" && c.Type != "bigint" {
			rank++
		}
		return plain("int" + strconv.Itoa(8<<max(rank, 1)))
	case model.Float:
		return plain("float")
	case model.Double, model.Decimal:
		return plain("double")
	case model.Bit:
		if c.Length <= 1 {
			return plain("boolean")
		}
		return named("bytes", "io.debezium.data.Bits", "parameters", object{"length", strconv.Itoa(c.Length)})
	case model.Year:
		return named("int32", "io.debezium.time.Year")
	case model.Date:
		return named("int32", "io.debezium.time.Date")
	case model.Time:
		return named("int64", "io.debezium.time.MicroTime")
	case model.DateTime:
		if c.Scale <= maxMilliScale {
			return named("int64", "io.debezium.time.Timestamp")
		}
		return named("int64", "io.debezium.time.MicroTimestamp")
	case model.Timestamp:
		return named("string", "io.debezium.time.ZonedTimestamp")
	case model.Binary:
		return plain("bytes")
	case model.Enum:
		return named("string", "io.debezium.data.Enum", "parameters", object{"allowed", strings.Join(c.Labels, ",")})
	case model.Set:
		return named("string", "io.debezium.data.EnumSet", "parameters", object{"allowed", strings.Join(c.Labels, ",")})
	case model.JSON:
		return named("string", "io.debezium.data.Json")
	case model.Vector:
		return named("array", "io.debezium.data.FloatVector", "items", scalar("float"))
	case model.Geometry:
		if c.Type == "point" {
			return named("struct", "io.debezium.data.geometry.Point", "doc", "Geometry (POINT)",
				"fields", []object{required("double", "x"), required("double", "y"), optional("bytes", "wkb"), optional("int32", "srid")})
		}
		return named("struct", "io.debezium.data.geometry.Geometry", "doc", "Geometry", "fields", []object{required("bytes", "wkb"), optional("int32", "srid")})
	}
	return plain("string")
}
