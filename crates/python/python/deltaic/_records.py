"""Dictionaries as JSON records."""

import base64
import datetime
import decimal
import itertools
import json
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from deltaic._frames import is_a
from deltaic.errors import InvalidInputError

RECORDS_AT_ONCE = 2_000


def _plain(value: Any) -> Any:
    pandas = sys.modules.get("pandas")
    if pandas and (value is pandas.NaT or value is pandas.NA):
        return None
    if is_a(value, "numpy", "datetime64"):
        # Its `tolist` gives a bare number for nanoseconds.
        return None if value != value else str(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, decimal.Decimal):
        return format(value, "f")
    if isinstance(value, uuid.UUID):
        return str(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, Mapping):
        return dict(value)
    if is_a(value, "numpy", "ndarray") and value.dtype.kind in "mM":
        return list(value)
    if hasattr(value, "tolist") and not is_a(value, "numpy", "timedelta64"):
        return value.tolist()
    raise TypeError(f"a record holds a {type(value).__name__}, which has no Delta type")


_json = json.JSONEncoder(default=_plain, ensure_ascii=False, separators=(",", ":")).encode


def _with_plain_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {
            key if isinstance(key, str | int | float) else _plain(key): _with_plain_keys(item)
            for key, item in value.items()
        }
    return list(map(_with_plain_keys, value)) if isinstance(value, list | tuple) else value


def _encode(record: Any) -> str:
    try:
        return _json(record)
    except TypeError:
        # The encoder asks `_plain` about values, but not about a map's keys.
        return _json(_with_plain_keys(record))


def json_lines(records: Iterable[Any]) -> Iterator[bytes]:
    """The records as NDJSON, some at a time. Each is encoded before the next is made."""
    lines = map(_encode, records)
    while some := list(itertools.islice(lines, RECORDS_AT_ONCE)):
        yield "\n".join([*some, ""]).encode()


def _could_be_a_column(value: Any) -> bool:
    if isinstance(value, Mapping):
        # As pandas' `to_dict()` gives them: values by their row's label.
        return any(not isinstance(label, str) for label in value)
    is_scalar = isinstance(value, str | bytes | bytearray | memoryview)
    return hasattr(value, "__len__") and not is_scalar


def refuse_columns(record: Mapping[str, Any]) -> None:
    """Data frame libraries take a dictionary of lists for columns, and JSON takes it for a row."""
    if record and all(map(_could_be_a_column, record.values())):
        raise InvalidInputError(
            "a dictionary of only lists could be columns or one row: for columns, pass "
            "pyarrow.table(data), polars.DataFrame(data) or pandas.DataFrame(data); "
            "for one row, pass [data]"
        )
