"""Writes files with pyarrow and DuckDB.

Standard input has a list of {"library", "format", "path", "options", "value", "without"}. Options and
value are expressions in the library's own language. A file has that one value, or else the sample table
without the named columns.
"""

import datetime as dt
import json
import sys
import uuid
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

ROWS = 1000
SHANGHAI = dt.timezone(dt.timedelta(hours=8))

# Row n of the sample has the value n % 4 of each column. The last is NULL.
SAMPLE = {
    "flag": (pa.bool_(), [True, False, True]),
    "tiny": (pa.int8(), [127, -128, 0]),
    "i32": (pa.int32(), [-2**31, 2**31 - 1, 1 - 2**31]),
    "u32": (pa.uint32(), [2**32 - 1, 0, 2**31]),
    "i64": (pa.int64(), [2**63 - 1, -2**63, 2**53 + 1]),
    "u64": (pa.uint64(), [2**64 - 1, 0, 2**63]),
    "f": (pa.float32(), [0.1, 16777215, -1.5]),
    "g": (pa.float64(), [sys.float_info.max, -5e-324, 0.1 + 0.2]),
    "d9": (pa.decimal128(9, 3), [Decimal("999999.999"), Decimal("-0.001"), Decimal("1.25")]),
    "d18": (pa.decimal128(18, 2), [Decimal("9999999999999999.99"), Decimal("-1234567890123456.78"), 0]),
    "d38": (pa.decimal128(38, 10), [Decimal("9" * 28 + "." + "9" * 10), Decimal("-1E-10"), 0]),
    "note": (pa.string(), ['🛶 "a",b\r\nc\\', "", "NULL"]),
    "day": (pa.date32(), [dt.date(9999, 12, 31), dt.date(1000, 1, 1), dt.date(1969, 12, 31)]),
    "clock": (pa.time64("us"), [dt.time(23, 59, 59, 999999), dt.time(0), dt.time(8)]),
    "civil": (pa.timestamp("us"), [dt.datetime(9999, 12, 31, 23, 59, 59, 999999), dt.datetime(1000, 1, 1), dt.datetime(1969, 12, 31, 23, 59, 59, 500000)]),
    "instant": (pa.timestamp("ns", "Asia/Shanghai"), [dt.datetime(2024, 1, 31, hour, 0, 0, 1, SHANGHAI) for hour in (0, 8, 23)]),
    "nothing": (pa.int32(), [None] * 3),
    "raw": (pa.binary(), [b"\x00\xff\\'\"a", b"", b"\x0012"]),
    "items": (pa.list_(pa.int32()), [[1, None, 3], [], [4]]),
    "pair": (pa.struct({"x": pa.int32(), "tags": pa.list_(pa.string())}), [{"x": 1, "tags": ["a", ""]}, {"x": None, "tags": None}, {"x": 2, "tags": []}]),
}


def sample(without):
    columns = {"id": pa.array(range(ROWS)), "label": pa.array([f"row {n}" for n in range(ROWS)])}
    for name, (arrow_type, values) in SAMPLE.items():
        if name not in without.split():
            columns[name] = pa.array((values + [None]) * (ROWS // 4), arrow_type)
    return pa.table(columns)


def write(library, format, path, options, value, without):
    if library == "pyarrow":
        table = pa.table({"id": [1], "v": eval(value)}) if value else sample(without)
        eval(f"pa.{format}.write_{'table' if format == 'parquet' else format}(table, path, {options})")
        return
    duckdb.register("sample", sample(without))
    query = f"SELECT 1 AS id, {value} AS v" if value else "FROM sample"
    duckdb.execute(f"COPY ({query}) TO '{path}' {f'({options})' if options else ''}")


duckdb.execute("SET TimeZone = 'Asia/Kolkata'")
for request in json.load(sys.stdin):
    write(**request)
