"""A scan as a Polars source, with the query's columns and filter pushed into it."""

import datetime
import json
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars
from polars.io.plugins import register_io_source

from deltaic._scan import Scan

COMPARISONS = {"Eq": "=", "NotEq": "<>", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
NULL_TESTS = {"IsNull": "IS NULL", "IsNotNull": "IS NOT NULL"}
BOUNDS = {"Both": (">=", "<="), "Left": (">=", "<"), "Right": (">", "<="), "None": (">", "<")}


def lazy_frame(scan: Scan) -> polars.LazyFrame:
    schema = polars.DataFrame(scan._open().empty()).schema

    def read(
        columns: list[str] | None,
        predicate: polars.Expr | None,
        rows: int | None,
        batch_size: int | None,
    ) -> Iterator[polars.DataFrame]:
        narrowed = scan
        if columns is not None:
            filtered = [] if predicate is None else predicate.meta.root_names()
            needed = [name for name in schema if name in {*columns, *filtered}]
            narrowed = replace(narrowed, _columns=needed or scan._columns)
        # Polars applies its limit before its filter, as the scan's own limit must be too.
        limits = [limit for limit in (scan._limit, rows) if limit is not None]
        if limits:
            narrowed = replace(narrowed, _limit=min(limits))
        elif predicate is not None and (sql := implied_sql(predicate, schema)):
            both = f"({scan._filter}\n) AND {sql}" if scan._filter else sql
            narrowed = replace(narrowed, _filter=both)
        for batch in narrowed:
            frame = polars.DataFrame(batch)
            frame = frame if predicate is None else frame.filter(predicate)
            yield frame if columns is None else frame.select(columns)

    return register_io_source(read, schema=schema)


def implied_sql(predicate: polars.Expr, schema: polars.Schema) -> str | None:
    """SQL that is true of every row that `predicate` keeps, or None if none is known.

    Polars filters the rows again, so what cannot be translated is simply left out.
    """
    try:
        node = json.loads(predicate.meta.serialize(format="json"))
    except polars.exceptions.PolarsError:
        return None
    if not isinstance(node, dict):
        return None
    inputs = predicate.meta.pop()[::-1]
    operator = node.get("BinaryExpr", {}).get("op")
    function = node.get("Function", {}).get("function")
    test = function.get("Boolean") if isinstance(function, dict) else None

    if operator in ("And", "LogicalAnd", "Or", "LogicalOr"):
        sides = [implied_sql(side, schema) for side in inputs]
        known = [side for side in sides if side]
        if not known or (operator.endswith("Or") and known != sides):
            return None
        return "(" + (" OR " if operator.endswith("Or") else " AND ").join(known) + ")"
    if operator in COMPARISONS:
        left, right = inputs
        flipped = COMPARISONS[operator].translate(str.maketrans("<>", "><")).replace("><", "<>")
        direct = _compare(left, COMPARISONS[operator], right, schema)
        return direct or _compare(right, flipped, left, schema)
    if isinstance(test, str) and test in NULL_TESTS and inputs[0].meta.is_column():
        return f"{_name(inputs[0])} {NULL_TESTS[test]}"
    if isinstance(test, dict) and "IsBetween" in test:
        above, below = BOUNDS[test["IsBetween"]["closed"]]
        low = _compare(inputs[0], above, inputs[1], schema)
        high = _compare(inputs[0], below, inputs[2], schema)
        return f"({low} AND {high})" if low and high else low or high
    if isinstance(test, dict) and "IsIn" in test:
        return _is_in(inputs[0], inputs[1], schema)
    return None


def _name(column: polars.Expr) -> str:
    return "`" + column.meta.output_name().replace("`", "``") + "`"


def _constant(expression: polars.Expr) -> polars.Series | None:
    if not expression.meta.is_literal():
        return None
    values = polars.select(expression).to_series()
    return values if len(values) == 1 else None


def _compare(
    column: polars.Expr, operator: str, other: polars.Expr, schema: polars.Schema
) -> str | None:
    constant = _constant(other)
    if constant is None or not column.meta.is_column():
        return None
    literal = _literal(constant, 0, schema[column.meta.output_name()])
    return literal and f"{_name(column)} {operator} {literal}"


def _is_in(column: polars.Expr, other: polars.Expr, schema: polars.Schema) -> str | None:
    constant = _constant(other)
    if constant is None or constant.dtype != polars.List or not column.meta.is_column():
        return None
    values, kind = constant[0], schema[column.meta.output_name()]
    literals = [_literal(values, index, kind) for index in range(len(values))]
    known = [literal for literal in literals if literal]
    return f"{_name(column)} IN ({', '.join(known)})" if known and known == literals else None


def _literal(values: polars.Series, index: int, column: Any) -> str | None:
    """Only for a value of the column's own type, where both engines surely compare alike."""
    value = values[index]
    if isinstance(value, bool):
        return str(value) if column == polars.Boolean else None
    if isinstance(value, int):
        return str(value) if column.is_integer() and abs(value) < 2**63 else None
    if isinstance(value, float):
        return (
            f"CAST('{value!r}' AS DOUBLE)"
            if column == polars.Float64 and math.isfinite(value)
            else None
        )
    if isinstance(value, str) and column == polars.String:
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    if isinstance(value, datetime.datetime) and values.dtype == column:
        kind = "TIMESTAMP" if value.tzinfo else "TIMESTAMP_NTZ"
        return f"CAST('{value.isoformat()}' AS {kind})"
    if isinstance(value, datetime.date) and values.dtype == column:
        return f"DATE '{value.isoformat()}'"
    return None
