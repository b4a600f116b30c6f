"""The keys of the dictionaries that operations return. The command's `--json` has the same."""

from typing import Any, TypedDict


class Protocol(TypedDict):
    """What an engine must support to use a table."""

    min_reader_version: int
    min_writer_version: int
    features: list[str]


class Metadata(TypedDict):
    """A version's header."""

    id: str
    name: str | None
    comment: str | None
    version: int
    timestamp_ms: int
    protocol: Protocol
    partition_columns: list[str]
    properties: dict[str, str]
    domains: dict[str, str]


class DataFile(TypedDict):
    """A live data file."""

    path: str
    size: int
    modified_ms: int
    partition_values: dict[str, str | None]
    num_rows: int | None
    num_deleted_rows: int
    stats: dict[str, Any] | None


class CreateReport(TypedDict):
    """What `create` did."""

    version: int
    created: bool


class WriteReport(TypedDict):
    """What a write or a sink's epoch did. `skipped` says that it was a replay."""

    version: int
    committed: bool
    skipped: bool
    rows_written: int
    rows_deleted: int
    rows_rejected: int
    changes_ignored: int
    files_added: int
    files_removed: int
    bytes_written: int
    new_columns: list[str]


class IngestCommit(TypedDict):
    """One commit of `Table.ingest`."""

    version: int
    rows_written: int
    rows_deleted: int
    changes_ignored: int
    rows_rejected: int
    new_columns: list[str]
    duration_ms: int


class IngestReport(TypedDict):
    """What `ingest` did."""

    version: int | None
    commits: int
    rows_written: int
    rows_deleted: int
    changes_ignored: int
    rows_rejected: int
    rows_skipped: int
    new_columns: list[str]
    resumed_after: int | None
    position: int | None


class ChangeReport(TypedDict):
    """What a merge, changelog, delete or update did."""

    version: int
    committed: bool
    skipped: bool
    source_rows: int
    rows_rejected: int
    changes_ignored: int
    rows_inserted: int
    rows_updated: int
    rows_deleted: int
    rows_copied: int
    files_added: int
    files_removed: int
    files_skipped: int
    deletion_vectors_added: int


class OptimizePlan(TypedDict):
    """What a dry run would rewrite."""

    version: int
    files: int
    bytes: int


class OptimizeReport(TypedDict):
    """What `optimize` did."""

    version: int
    committed: bool
    skipped: bool
    files_removed: int
    files_added: int
    bytes_removed: int
    bytes_added: int
    rows: int
    deletion_vectors_removed: int
    deleted_rows_purged: int
    tasks_lost: int


class VacuumReport(TypedDict):
    """What `vacuum` deleted, or would delete."""

    dry_run: bool
    retention_seconds: int
    files_deleted: int
    bytes_deleted: int
    paths: list[str]


class ConvertReport(TypedDict):
    """What `convert` did."""

    version: int
    committed: bool
    files_added: int
    rows_added: int
    bytes_added: int


class CloneReport(TypedDict):
    """What `clone` did."""

    version: int
    committed: bool
    source_version: int
    files_added: int
    files_removed: int
    files_copied: int
    bytes_copied: int


class PurgeReport(TypedDict):
    """What `purge` did, or would do."""

    version: int
    committed: bool
    versions_lost: int
    files_rewritten: int
    files_deleted: int
    bytes_deleted: int


class LostFile(TypedDict):
    """A data file that cannot be read, as it or its deletion vector is `missing`."""

    path: str
    missing: str
    rows: int | None


class RepairReport(TypedDict):
    """What `repair` found."""

    version: int
    committed: bool
    rows_lost: int | None
    files: list[LostFile]


class RestoreReport(TypedDict):
    """What `restore` did."""

    version: int
    restored_version: int
    files_restored: int
    bytes_restored: int
    files_removed: int
    bytes_removed: int


class AlterReport(TypedDict):
    """What a change of schema, properties or domains did."""

    version: int
    committed: bool


class Finding(TypedDict):
    """One breach of the protocol."""

    version: int
    file: str
    rule: str
    message: str


class Verification(TypedDict):
    """What `verify` checked and found."""

    version: int
    commits: int
    checkpoints: int
    checksums: int
    files: int
    rows: int
    num_findings: int
    findings: list[Finding]
