"""Reads files with the calls that docs/files.md gives, and prints each one's rows as texts.

Standard input has a list of {"library", "format", "path", "columns"}. A column is a name and its
MySQL type, which stands for what a user knows of the table.
"""

import base64
import datetime
import decimal
import json
import re
import sys

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet


def pyarrow_parquet(path, columns):
    return pa.parquet.read_table(path)


def pyarrow_csv(path, columns):
    # This reader has no decimal256.
    column_types = {f.name: pa.string() if pa.types.is_decimal256(f.type) else f.type for f in arrow_schema(columns)}
    return pa.csv.read_csv(
        path,
        parse_options=pa.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        convert_options=pa.csv.ConvertOptions(
            column_types=column_types, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False))


def pyarrow_jsonl(path, columns):
    options = pa.json.ParseOptions(explicit_schema=arrow_schema(columns), unexpected_field_behavior="ignore")
    return pa.json.read_json(path, parse_options=options)


def duckdb_parquet(path, columns):
    return duckdb.sql("FROM read_parquet(?)", params=[path])


def duckdb_csv(path, columns):
    return duckdb.sql("FROM read_csv(?, header = true, allow_quoted_nulls = false, types = ?)", params=[path, duckdb_types(columns)])


def duckdb_jsonl(path, columns):
    return duckdb.sql("FROM read_json(?, format = 'newline_delimited', columns = ?)", params=[path, duckdb_types(columns)])


def types(sql):
    """Returns the Arrow type and the DuckDB type for a MySQL type. Dates are text, as some are zero."""
    if sizes := re.match(r"decimal\((\d+),(\d+)\)", sql):
        digits, scale = map(int, sizes.groups())
        return (pa.decimal128(digits, scale), sql) if digits <= 38 else (pa.decimal256(digits, scale), "VARCHAR")
    if re.match(r"bigint unsigned|bit", sql):
        return pa.uint64(), "UBIGINT"
    if re.match(r"(tiny|small|medium|big)?int|year", sql):
        return pa.int64(), "BIGINT"
    others = {"float": (pa.float32(), "FLOAT"), "double": (pa.float64(), "DOUBLE"), "json": (pa.string(), "JSON")}
    return others.get(sql, (pa.string(), "VARCHAR"))


def arrow_schema(columns):
    return pa.schema({name: types(sql)[0] for name, sql in columns})


def duckdb_types(columns):
    return {name: types(sql)[1] for name, sql in columns}


def text(value, sql, file_format):
    """Spells a value as the test has MySQL spell it."""
    if isinstance(value, str) and re.search("binary|blob|point", sql):
        value = bytes.fromhex(value.removeprefix("\\x")) if file_format == "csv" else base64.b64decode(value)
    if isinstance(value, bytes):
        return value.hex().upper()
    if isinstance(value, decimal.Decimal):
        return format(value, "f")
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.timezone.utc).replace(tzinfo=None)
    if isinstance(value, (datetime.datetime, datetime.time)):
        return value.isoformat(timespec="microseconds" if "(6)" in sql else "seconds").replace("T", " ")
    return value if value is None else str(value)


def read(library, format, path, columns):
    table = globals()[f"{library}_{format}"](path, columns)
    if library == "duckdb":
        rows = [dict(zip(table.columns, row)) for row in table.fetchall()]
    else:
        rows = table.to_pylist()
    return [[text(row[name], sql, format) for name, sql in columns] for row in rows]


for request in json.load(sys.stdin):
    try:
        print(json.dumps({"rows": read(**request)}))
    except (pa.ArrowException, duckdb.Error) as error:
        print(json.dumps({"error": str(error)}))
