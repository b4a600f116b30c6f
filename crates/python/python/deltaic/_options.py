"""The keywords of each call, as the native module takes them. It checks their values."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Literal, TypedDict, TypeVar, cast

from deltaic._arguments import Changelog, Mode, Names, Properties, SchemaMode
from deltaic.reports import IngestCommit

Unit = Literal["s", "ms", "us", "ns"]


class CommitOptions(TypedDict, total=False):
    """The keywords of every call that commits.

    With `if_version`, the call raises `ConflictError` unless the table is still at that version.
    `note` and the fields of `meta` appear in the history. `conflict_timeout` is how long to go on
    after conflicts with other writers.
    """

    if_version: int | None
    note: str | None
    meta: Properties | None
    conflict_timeout: timedelta | None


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


class ConnectKeywords(TypedDict):
    storage_options: Properties
    threads: int | None
    memory_budget: int | None
    conflict_timeout: timedelta | None


class ScanKeywords(TypedDict):
    columns: Names | None
    filter: str | None
    limit: int | None
    variants_as_json: bool
    string_views: bool


class NewTableKeywords(CommitOptions, total=False):
    partition_by: Names | None
    configuration: Properties | None


class CreateKeywords(NewTableKeywords):
    cluster_by: Names | None
    name: str | None
    description: str | None
    exist_ok: bool


class ChangeKeywords(CommitOptions, total=False):
    writer_id: str | None
    epoch: int | None


class CreatingKeywords(ChangeKeywords, NewTableKeywords):
    """Those of a change that creates a missing table."""


class WriteKeywords(CreatingKeywords, total=False):
    mode: Mode
    schema_mode: SchemaMode | None
    predicate: str | None
    replace_partitions: bool
    target_file_size: int | None
    max_rows_per_file: int | None
    statistics: bool


class MergeKeywords(TypedDict):
    on: Names | None
    predicate: str | None
    when: Names | None
    schema_mode: SchemaMode | None


class StreamKeywords(NewTableKeywords):
    schema_mode: SchemaMode | None
    changelog: Changelog | None
    compact: bool


class IngestKeywords(StreamKeywords):
    writer_id: str | None
    rows_per_commit: int
    position_column: str | None
    follow: bool
    interval: timedelta | None
    start: Literal["earliest", "latest"] | int | None
    start_ms: int | None
    on_commit: Callable[[IngestCommit], object] | None


class SinkKeywords(StreamKeywords, DataOptions):
    flush_rows: int
    flush_bytes: int
    flush_interval: timedelta | None


class KafkaKeywords(DataOptions):
    address: str
    config: Properties | None
    registry: str | None
    message_schema: str | os.PathLike[str] | None
    columns: Names


class OptimizeKeywords(CommitOptions):
    filter: str | None
    z_order_by: Names | None
    target_size: int | None


class VacuumKeywords(TypedDict):
    retain: timedelta | None
    force: bool
    dry_run: bool


class SharingKeywords(TypedDict):
    timeout: timedelta | None
    retries: int | None
    retry_timeout: timedelta | None


NAMES = DataOptions.__optional_keys__
Reading = TypeVar("Reading", bound=DataOptions)


def refuse_unknown(options: DataOptions) -> None:
    """For options that are kept for later, so that the line with the mistake is the one to fail."""
    for name in options.keys() - NAMES:
        raise TypeError(f"unexpected keyword argument {name!r}")


def with_storage(options: Reading, of_table: Properties | None) -> Reading:
    """The options with the table's way to reach URLs, unless they have their own."""
    own = options.get("storage_options")
    return cast(Reading, {**options, "storage_options": own or of_table})
