"""Compares tables by their values, whatever the order of rows or the Arrow encoding."""

import json
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

ROWS_SHOWN = 20


def spelled(value: Any) -> str:
    """Text that is equal for equal values: NaN equals NaN, but 0.0 is not -0.0 nor 1.0 1."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {spelled(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        items = [spelled(item) for item in value]
        is_map = all(isinstance(item, tuple) for item in value)
        return "[" + ", ".join(sorted(items) if is_map else items) + "]"
    if isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo else value).isoformat()
    return repr(value)


def assert_same_rows(actual: pa.Table, expected: pa.Table, what: str = "rows") -> None:
    assert actual.column_names == expected.column_names, (
        f"{what}: columns {actual.column_names}, expected {expected.column_names}"
    )
    assert_same_records(actual.to_pylist(), expected.to_pylist(), what)


def assert_same_records(actual: Iterable[Any], expected: Iterable[Any], what: str = "rows") -> None:
    found, wanted = Counter(map(spelled, actual)), Counter(map(spelled, expected))
    lines = [
        f"  {label} {row}"
        for label, rows in (("missing", wanted - found), ("surplus", found - wanted))
        for row in sorted(rows.elements())[:ROWS_SHOWN]
    ]
    assert not lines, "\n".join([f"{what} differ:", *lines])


def ids(table: pa.Table) -> list[int]:
    return sorted(table["id"].to_pylist())


def parsed(text: str | None) -> Any:
    """A variant's JSON text as a value."""
    return None if text is None else json.loads(text)
