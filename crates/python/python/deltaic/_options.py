"""The keywords that say how records are read."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from deltaic._arguments import CommitOptions, Properties, names, texts

Unit = Literal["s", "ms", "us", "ns"]


class DataOptions(TypedDict, total=False):
    """How to read records: the keywords of `Source` and `Table.sink`, named as the command's flags.

    `schema` is DDL for some or all columns. Records that do not fit the table go to the file or
    URL `rejects`, or their misfits to the column `rescue`, instead of failing the write.
    `epoch_unit` is the unit of numbers that stand for times, for all columns or by column.
    `storage_options` say how to reach URLs, where the table's own do not.
    """

    schema: str | None
    rejects: str | os.PathLike[str] | None
    max_rejects: int | None
    rescue: str | None
    record_column: str | None
    file_column: str | None
    finished: bool
    allow_empty: bool
    folder_columns: bool
    timezone: str | None
    truncate_nanos: bool
    epoch_unit: Unit | Mapping[str, Unit] | None
    format: Literal["ndjson", "json", "csv", "tsv", "parquet", "arrow", "lines"] | None
    null: Sequence[str]
    quotes: bool
    delimiter: str | None
    encoding: str | None
    header: Sequence[str] | None
    skip_lines: int | None
    day_first: bool | None
    decimal_comma: bool | None
    storage_options: Properties | None


class SinkOptions(CommitOptions, DataOptions, total=False):
    """The keywords of a sink's records and of its commits."""


NAMES = DataOptions.__optional_keys__


def plain(options: Mapping[str, Any], storage_options: Properties | None = None) -> dict[str, Any]:
    """The options as JSON can hold them. `storage_options` are those of the table."""
    for name in options.keys() - NAMES:
        raise TypeError(f"unexpected keyword argument {name!r}")
    rejects = options.get("rejects")
    return {
        **options,
        "rejects": rejects and os.fspath(rejects),
        "null": names(options.get("null")) or [],
        "storage_options": texts(options.get("storage_options") or storage_options),
    }
