"""Rows that hold every type, with the values that engines most often get wrong."""

from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

NAN, INFINITY = float("nan"), float("inf")
TIMESTAMP, TIMESTAMP_NTZ = pa.timestamp("us", "UTC"), pa.timestamp("us")

MOMENTS = [
    datetime(2024, 2, 29, 23, 59, 59, 999999),
    datetime(1970, 1, 1, 0, 0, 0, 902),
    datetime(1969, 12, 31, 23, 59, 59, 999001),
    datetime(1901, 1, 1),
    datetime(9999, 12, 31, 23, 59, 59, 999999),
]

Columns = dict[str, tuple[str, pa.DataType, list[Any]]]
"""For each name: the type in Spark's DDL, the type in Arrow, and values."""

PRIMITIVES: Columns = {
    "text": ("STRING", pa.string(), ["plain", "", "a" * 40, "é" * 31 + "😀😀", '"\\\n\0']),
    "i64": ("BIGINT", pa.int64(), [0, -(2**63), 2**63 - 1, 2**53 + 1, -1]),
    "i32": ("INT", pa.int32(), [0, -(2**31), 2**31 - 1, 12, -1]),
    "i16": ("SMALLINT", pa.int16(), [0, -(2**15), 2**15 - 1, 12, -1]),
    "i8": ("TINYINT", pa.int8(), [0, -128, 127, 12, -1]),
    "f32": ("FLOAT", pa.float32(), [0.1, NAN, INFINITY, -INFINITY, 3.4028234e38]),
    "f64": ("DOUBLE", pa.float64(), [1.0, NAN, -INFINITY, INFINITY, 5e-324]),
    "flag": ("BOOLEAN", pa.bool_(), [True, False, True, True, False]),
    "bytes": ("BINARY", pa.binary(), [b"\x01a", b"", b"\xff\x00", b"abc", b"%"]),
    "day": (
        "DATE",
        pa.date32(),
        [date(2024, 2, 29), date(1970, 1, 1), date(1969, 12, 31), date(1600, 1, 1), date.max],
    ),
    "ts": ("TIMESTAMP", TIMESTAMP, [moment.replace(tzinfo=UTC) for moment in MOMENTS]),
    "ntz": ("TIMESTAMP_NTZ", TIMESTAMP_NTZ, MOMENTS),
    "d9": ("DECIMAL(9,2)", pa.decimal128(9, 2), ["0.00", "-0.01", "9999999.99", "1.50", "-7.00"]),
    "d18": ("DECIMAL(18,18)", pa.decimal128(18, 18), ["0", "1e-18", "-0.5", "0.25", "-1e-18"]),
    "d38": (
        "DECIMAL(38,2)",
        pa.decimal128(38, 2),
        ["1234567890123456789.01", "9" * 36 + ".99", "-" + "9" * 36 + ".99", "0.00", "1.10"],
    ),
}

NESTED: Columns = {
    "point": (
        "STRUCT<x: INT, inner: STRUCT<name: STRING, at: TIMESTAMP_NTZ>>",
        pa.struct(
            {"x": pa.int32(), "inner": pa.struct({"name": pa.string(), "at": TIMESTAMP_NTZ})}
        ),
        [{"x": 1, "inner": {"name": "a", "at": MOMENTS[0]}}, {}, {"x": 3, "inner": {}}, {"x": -4}],
    ),
    "list": ("ARRAY<DOUBLE>", pa.list_(pa.float64()), [[1.0, None], [], [NAN, -0.0], [None]]),
    "grid": (
        "ARRAY<ARRAY<STRUCT<n: BIGINT>>>",
        pa.list_(pa.list_(pa.struct({"n": pa.int64()}))),
        [[[{"n": 1}, None], [], None], [], [[{}]]],
    ),
    "lookup": (
        "MAP<STRING, ARRAY<INT>>",
        pa.map_(pa.string(), pa.list_(pa.int32())),
        [[("a", [1]), ("b", None)], [], [("", [])]],
    ),
}

EVERY_TYPE = PRIMITIVES | NESTED

# The protocol reads an empty partition value as null, and a binary one must be text.
PARTITION_TYPES: Columns = PRIMITIVES | {
    "text": ("STRING", pa.string(), ["a", "b", "c", "d", "e"]),
    "bytes": ("BINARY", pa.binary(), [b"\x01a", b"abc", b"%", "é".encode()]),
}

# Each sits on the edge of a small file's bounds, and keeps the rows of `EVERY_TYPE` with these ids.
EDGE_PREDICATES = {
    f"text = '{'a' * 40}'": [2],
    f"text > '{'é' * 31}😀'": [3],
    "text = ''": [1],
    "i64 = 9007199254740993": [3],
    "i64 < -9223372036854775807": [1],
    "i32 IS NULL": [5],
    "i8 = -1": [4],
    "f64 > 5": [1, 3],
    "f64 <> 1": [1, 2, 3, 4],
    "f64 < 0": [2],
    "f64 = 4.9E-324": [4],
    "f32 = CAST(0.1 AS FLOAT)": [0],
    "f32 = CAST('NaN' AS FLOAT)": [1],
    "NOT flag": [1, 4],
    "bytes = X'FF00'": [2],
    "day < DATE '1700-01-01'": [3],
    "ts > TIMESTAMP '2024-02-29 23:59:59.9995'": [0, 4],
    "ts = TIMESTAMP '1969-12-31 23:59:59.999001'": [2],
    "ts = TIMESTAMP '9999-12-31 23:59:59.999999'": [4],
    "ntz = TIMESTAMP_NTZ '1969-12-31 23:59:59.999001'": [2],
    "ntz > TIMESTAMP_NTZ '2024-02-29 23:59:59.9995'": [0, 4],
    "d18 = 0.000000000000000001": [1],
    "d38 = 1234567890123456789.01": [0],
    "point.x = 3": [2],
    "point.inner.name IS NOT NULL": [0],
    "list IS NULL": [4, 5],
}


def ddl(columns: Columns) -> str:
    return ", ".join(["id INT", *(f"{name} {sql}" for name, (sql, _, _) in columns.items())])


def rows_of(columns: Columns) -> pa.Table:
    """Numbers the rows in `id`, and pads with nulls so that the last row has nothing else."""
    count = max(len(values) for _, _, values in columns.values()) + 1
    arrays = {"id": pa.array(range(count), pa.int32())}
    for name, (_, data_type, values) in columns.items():
        exact = [Decimal(value) for value in values] if pa.types.is_decimal(data_type) else values
        arrays[name] = pa.array(exact + [None] * (count - len(values)), data_type)
    return pa.table(arrays)


def in_small_files(rows: pa.Table) -> list[pa.Table]:
    """NaN shares a file with a number, and null with a value."""
    return [rows.slice(0, 2), rows.slice(2, 1), rows.slice(3, 1), rows.slice(4)]
