"""Turns what users have (frames, streams, dictionaries, files) into the native module's input."""

import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol

from deltaic import _native
from deltaic._arguments import Properties
from deltaic._frames import exportable, is_a
from deltaic._options import DataOptions, refuse_unknown, with_storage
from deltaic._records import json_lines, refuse_columns
from deltaic._scan import Scan

if TYPE_CHECKING:
    from typing_extensions import Unpack

BYTES_IN_MEMORY = 32 << 20
COPIED_AT_ONCE = 1 << 20


class ArrowStream(Protocol):
    """Anything with the Arrow PyCapsule interface: a table, data frame, relation or reader."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class ArrowArray(Protocol):
    """One batch of rows with the Arrow PyCapsule interface."""

    def __arrow_c_array__(self, requested_schema: Any = None) -> Any: ...


class ArrowSchema(Protocol):
    """A schema with the Arrow PyCapsule interface."""

    def __arrow_c_schema__(self) -> Any: ...


FilePath = str | os.PathLike[str]
Arrow = ArrowStream | ArrowArray
InMemory = Arrow | Iterable[Arrow] | Mapping[str, Any] | Iterable[Mapping[str, Any] | None]
Files = FilePath | Sequence[FilePath] | bytes | IO[bytes] | IO[str]


class Source:
    """Rows, or the files that hold them, with `DataOptions` for reading them."""

    def __init__(self, data: InMemory | Files, **options: "Unpack[DataOptions]") -> None:
        refuse_unknown(options)
        self.data, self.options = data, options


Data = InMemory | Files | Source


def is_arrow(data: Any) -> bool:
    return hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _is_content(data: Any) -> bool:
    """Whether it is what a file holds, or an open file."""
    is_bytes = isinstance(data, bytes | bytearray | memoryview)
    return is_bytes or (not is_arrow(data) and hasattr(data, "read"))


def items(data: Any) -> tuple[Any, Iterator[Any]]:
    """The first record, batch or path, and all of them. The first is None if there is no such."""
    if is_a(data, "dask.dataframe", "DataFrame"):
        # Iterating over it gives the names of its columns, which would pass for paths.
        raise TypeError("a Dask frame is written with deltaic.dask.write or deltaic.dask.merge")
    if data is None or _is_content(data):
        raise TypeError(f"expected dictionaries or Arrow data, not {type(data).__name__}")
    if isinstance(data, Mapping):
        refuse_columns(data)
    if hasattr(data, "collect_batches"):
        # A Polars LazyFrame. The empty frame gives the columns even if there are no rows.
        data = itertools.chain([data.clear().collect()], data.collect_batches())
    elif is_arrow(data) or is_path(data) or isinstance(data, Mapping):
        data = [data]

    # None is a changelog's tombstone, which is passed over like a line of JSON that is `null`.
    rest, tombstones, first = iter(data), 0, None
    for first in rest:
        if first is not None:
            break
        tombstones += 1
    if first is None:
        return None, itertools.repeat(None, tombstones)
    if _is_content(first):
        raise TypeError(
            "a list cannot hold bytes or open files: pass one of them alone, "
            "paths, or the dictionaries that json.loads makes of messages"
        )
    if is_arrow(first):
        return first, map(exportable, itertools.chain([first], rest))
    return first, itertools.chain(itertools.repeat(None, tombstones), [first], rest)


@contextmanager
def opened(
    data: Data, storage_options: Properties | None = None, *, read_once: bool = False
) -> Iterator[_native.Input]:
    """With `read_once`, a temporary copy is a pipe, so an ingest does not remember its name."""
    source = data if isinstance(data, Source) else Source(data)
    options = with_storage(source.options, storage_options)
    if _is_content(source.data):
        with _temporary_file(*_content(source.data)) as path:
            yield _copy(path, options, read_once)
        return

    if scans := _scans(source.data):
        yield _native.Input.scans([(scan._origin, scan._options()) for scan in scans], options)
        return

    first, everything = items(source.data)
    if is_arrow(first) and _is_in_memory(source.data):
        yield _native.Input.frame(next(everything), options)
    elif is_arrow(first):
        yield _native.Input.stream(next(everything), everything, options)
    elif is_path(first):
        yield _native.Input.files(list(everything), options)
    else:
        with _spooled(json_lines(everything), options, read_once) as records:
            yield records


def _scans(data: Any) -> Sequence[Scan]:
    """The scans that make up the data, if nothing else does."""
    parts = data if isinstance(data, list | tuple) else [data]
    return parts if all(isinstance(part, Scan) for part in parts) else []


def _is_in_memory(data: Any) -> bool:
    is_frame = type(data).__name__ in ("Table", "DataFrame")
    return is_frame or hasattr(data, "__arrow_c_array__")


def _content(data: Any) -> tuple[str, Iterable[bytes]]:
    """A name whose extension may tell the format, and the bytes."""
    if not hasattr(data, "read"):
        return "bytes", [data]
    name = getattr(data, "name", None)
    name = Path(name).name if name and is_path(name) else "stream"

    def chunks() -> Iterator[bytes]:
        while chunk := data.read(COPIED_AT_ONCE):
            yield chunk.encode() if isinstance(chunk, str) else chunk

    return name, chunks()


@contextmanager
def _spooled(
    chunks: Iterator[bytes], options: DataOptions, read_once: bool
) -> Iterator[_native.Input]:
    """Inference may need records twice, so those that outgrow memory go to a temporary file."""
    held = bytearray()
    for chunk in chunks:
        held += chunk
        if len(held) > BYTES_IN_MEMORY:
            break
    else:
        # An empty list says that there are no rows; empty text might be what a failure left.
        if held:
            yield _native.Input.ndjson(bytes(held), options)
        else:
            yield _native.Input.files([], options)
        return
    with _temporary_file("records.ndjson", itertools.chain([held], chunks)) as path:
        held.clear()
        yield _copy(path, options, read_once)


def _copy(path: Path, options: DataOptions, read_once: bool) -> _native.Input:
    return _native.Input.pipe(path, options) if read_once else _native.Input.files([path], options)


@contextmanager
def _temporary_file(name: str, chunks: Iterable[bytes | bytearray]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="deltaic-") as directory:
        path = Path(directory) / name
        with path.open("wb") as file:
            file.writelines(chunks)
        yield path
