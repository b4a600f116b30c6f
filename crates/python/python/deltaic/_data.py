"""Turns what users have (frames, streams, dictionaries, files) into the native module's input."""

import base64
import datetime
import decimal
import importlib.util
import itertools
import json
import os
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path
from typing import Any, Literal, Protocol

from deltaic import _native

RECORDS_AT_ONCE = 2_000
BYTES_IN_MEMORY = 32 << 20


class ArrowStream(Protocol):
    """Anything with the Arrow PyCapsule interface: a table, data frame, relation or reader."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class ArrowSchema(Protocol):
    """A schema with the Arrow PyCapsule interface."""

    def __arrow_c_schema__(self) -> Any: ...


FilePath = str | os.PathLike[str]
InMemory = ArrowStream | Mapping[str, Any] | Iterable[Mapping[str, Any]] | Iterable[ArrowStream]


@dataclass(frozen=True)
class Source:
    """Rows, or the paths of files that hold them, with options for reading them.

    `schema` is DDL for some or all columns. Records that do not fit the table go to the file
    `rejects` instead of failing the write. `timezone` is that of times without one. The other
    options concern text files, whose format and dialect are otherwise detected.
    """

    data: InMemory | FilePath | Sequence[FilePath]
    _: KW_ONLY
    schema: str | None = None
    rejects: FilePath | None = None
    timezone: str | None = None
    truncate_nanos: bool = False
    format: Literal["ndjson", "json", "csv", "tsv", "parquet", "arrow"] | None = None
    null: Sequence[str] = ()
    delimiter: str | None = None
    encoding: str | None = None
    header: Sequence[str] | None = None
    skip_lines: int | None = None
    day_first: bool | None = None
    decimal_comma: bool | None = None


Data = InMemory | FilePath | Sequence[FilePath] | Source


def _is(value: Any, module: str, kind: str) -> bool:
    """`isinstance`, without importing a package that the user has not."""
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def _plain(value: Any) -> Any:
    pandas = sys.modules.get("pandas")
    if pandas and (value is pandas.NaT or value is pandas.NA):
        return None
    if _is(value, "numpy", "datetime64"):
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
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a record holds a {type(value).__name__}, which has no Delta type")


_encode = json.JSONEncoder(default=_plain, ensure_ascii=False, separators=(",", ":")).encode


def json_lines(records: Iterable[Any]) -> Iterator[bytes]:
    """The records as NDJSON, some at a time. Each is encoded before the next is made."""
    lines = map(_encode, records)
    while some := list(itertools.islice(lines, RECORDS_AT_ONCE)):
        yield "\n".join([*some, ""]).encode()


def is_arrow(data: Any) -> bool:
    return hasattr(data, "__arrow_c_stream__")


def index_columns(frame: Any) -> list[Any]:
    """The levels of a pandas index that hold data: those that are named, and not columns too."""
    return [name for name in frame.index.names if name is not None and name not in frame.columns]


def _exportable(frame: Any) -> Any:
    if _is(frame, "pandas", "DataFrame"):
        # pandas would export row numbers with gaps as a column, and drop named ids without gaps.
        named = index_columns(frame)
        return (frame.reset_index(named) if named else frame).reset_index(drop=True)
    if _is(frame, "polars", "DataFrame") and sys.modules["polars"].Null in frame.dtypes:
        # Polars exports such a column with a buffer too many, which only pyarrow forgives.
        return frame.to_arrow() if importlib.util.find_spec("pyarrow") else frame
    return frame


def items(data: Any) -> tuple[Any, Iterator[Any]]:
    """The first record, batch or path, or None if there is none, and the others."""
    if _is(data, "dask.dataframe", "DataFrame"):
        # Iterating over it gives the names of its columns, which would pass for paths.
        raise TypeError("a Dask frame is written with deltaic.dask.write or deltaic.dask.merge")
    if hasattr(data, "collect_batches"):
        # A Polars LazyFrame. The empty frame gives the columns even if there are no rows.
        data = itertools.chain([data.clear().collect()], data.collect_batches())
    elif is_arrow(data) or isinstance(data, Mapping | str | os.PathLike):
        data = [data]
    rest = iter(data)
    first = next(rest, None)
    if first is None and next(rest, rest) is not rest:
        raise TypeError("None is not a record")
    return _exportable(first), map(_exportable, rest) if is_arrow(first) else rest


@contextmanager
def opened(data: Data) -> Iterator[_native.Input]:
    source = data if isinstance(data, Source) else Source(data)
    given = {option.name: getattr(source, option.name) for option in fields(Source)[1:]}
    given["null"] = [source.null] if isinstance(source.null, str) else source.null
    options = json.dumps(given, default=os.fspath)

    first, rest = items(source.data)
    if type(source.data).__name__ in ("Table", "RecordBatch", "DataFrame") and is_arrow(first):
        yield _native.Input.frame(first, options)
    elif is_arrow(first):
        yield _native.Input.stream(first, rest, options)
    elif first is None:
        yield _native.Input.files([], options)
    elif isinstance(first, str | os.PathLike):
        yield _native.Input.files([first, *rest], options)
    else:
        with _spooled(json_lines(itertools.chain([first], rest)), options) as records:
            yield records


@contextmanager
def _spooled(chunks: Iterator[bytes], options: str) -> Iterator[_native.Input]:
    """Inference may need records twice, so those that outgrow memory go to a temporary file."""
    held = bytearray()
    for chunk in chunks:
        held += chunk
        if len(held) > BYTES_IN_MEMORY:
            break
    else:
        yield _native.Input.ndjson(bytes(held), options)
        return
    with tempfile.TemporaryDirectory(prefix="deltaic-") as directory:
        path = Path(directory) / "records.ndjson"
        with path.open("wb") as file:
            file.writelines(itertools.chain([bytes(held)], chunks))
        held.clear()
        yield _native.Input.files([path], options)
