"""Public arguments, and the JSON in which the native module takes them."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from deltaic import _native
from deltaic.errors import InvalidInputError

if TYPE_CHECKING:
    from typing_extensions import Unpack

Names = str | Sequence[str]
Mode = Literal["append", "overwrite", "create", "reset"]
SchemaMode = Literal["merge", "overwrite"]
Properties = Mapping[str, str | int | bool]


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


@dataclass(frozen=True)
class Changelog:
    """How records describe inserts, updates and deletes.

    Changes to one `key` count in the order of `order_by`, also across commits, or else of arrival.
    Positions are remembered for `order_retention`, a week by default, under the name `stream`.
    `op_column` holds I/U/D, insert/update/delete or c/r/u/d; Debezium, AWS DMS and change feeds
    need none. `source_table` chooses among the tables of a mixed stream. Deleted rows stay, marked
    in the column `soft_delete`, or with `keep_history` every version of a row does.
    """

    key: Names
    op_column: str | None = None
    order_by: Names | None = None
    _: KW_ONLY
    order_retention: timedelta | None = None
    stream: str | None = None
    source_table: Names | None = None
    soft_delete: str | None = None
    keep_history: bool = False


@dataclass(frozen=True)
class Credentials:
    """What a `credentials` function returns. It is asked again shortly before `expires_at`."""

    _kind: str
    _secrets: tuple[str, ...] = field(repr=False)
    expires_at: datetime | None

    @classmethod
    def aws(
        cls,
        access_key_id: str,
        secret_access_key: str,
        session_token: str | None = None,
        *,
        expires_at: datetime | None = None,
    ) -> "Credentials":
        """Keys for S3 and Glue."""
        token = (session_token,) if session_token else ()
        return cls("aws", (access_key_id, secret_access_key, *token), expires_at)

    @classmethod
    def token(cls, token: str, *, expires_at: datetime | None = None) -> "Credentials":
        """An OAuth access token for GCS or Azure, or a delegation token for WebHDFS."""
        return cls("token", (token,), expires_at)

    @classmethod
    def azure_sas(cls, signature: str, *, expires_at: datetime | None = None) -> "Credentials":
        """A shared access signature for Azure."""
        return cls("azure_sas", (signature,), expires_at)


def provider(ask: Callable[[], Credentials]) -> Callable[[], tuple[str, list[str], int | None]]:
    def answer() -> tuple[str, list[str], int | None]:
        credentials = ask()
        return credentials._kind, list(credentials._secrets), moment_ms(credentials.expires_at)

    return answer


def pack(**arguments: Any) -> str:
    return json.dumps(arguments)


def unpack(report: str) -> Any:
    return json.loads(report)


def names(columns: Names | None) -> list[str] | None:
    if columns is None:
        return None
    return [columns] if isinstance(columns, str) else list(columns)


def texts(properties: Properties | None) -> dict[str, str]:
    return {
        key: json.dumps(value) if isinstance(value, bool) else str(value)
        for key, value in (properties or {}).items()
    }


def moment_ms(moment: datetime | str | None) -> int | None:
    """A time without a zone is in UTC, as it is everywhere in deltaic."""
    if moment is None:
        return None
    if isinstance(moment, str):
        return _native.parse_timestamp(moment)
    since = moment.replace(tzinfo=moment.tzinfo or timezone.utc) - datetime.fromtimestamp(
        0, timezone.utc
    )
    return since // timedelta(milliseconds=1)


def length_ms(length: timedelta | None) -> int | None:
    if length is not None and length < timedelta(0):
        raise InvalidInputError(f"a length of time cannot be negative: {length}")
    return None if length is None else length // timedelta(milliseconds=1)


def start(where: str | int | datetime) -> str | dict[str, int | None]:
    if isinstance(where, datetime):
        return {"time": moment_ms(where)}
    return {"position": where} if isinstance(where, int) else where


def position(writer_id: str | None, epoch: int | None) -> tuple[str, int] | None:
    if writer_id is None and epoch is None:
        return None
    if writer_id is None or epoch is None:
        raise InvalidInputError("give both writer_id and epoch, or neither")
    return writer_id, epoch


def evolves(schema_mode: SchemaMode | None, *, may_overwrite: bool = False) -> bool:
    if schema_mode not in (None, "merge") and not (may_overwrite and schema_mode == "overwrite"):
        raise InvalidInputError(
            f"schema_mode={schema_mode!r} is not possible here; use 'merge', or 'overwrite' in a "
            "write with mode='overwrite'"
        )
    return schema_mode == "merge"


def commit_options(options: CommitOptions) -> dict[str, Any]:
    for name in options.keys() - CommitOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {name!r}")
    return {
        "if_version": options.get("if_version"),
        "note": options.get("note"),
        "meta": texts(options.get("meta")),
        "conflict_timeout_ms": length_ms(options.get("conflict_timeout")),
    }


def commit(options: CommitOptions) -> str:
    return pack(**commit_options(options))


def new_table(partition_by: Names | None, configuration: Properties | None) -> dict[str, Any]:
    return {"partition_by": names(partition_by), "properties": texts(configuration)}


def layout(
    partition_by: Names | None,
    configuration: Properties | None,
    evolve: bool,
    target_file_size: int | None = None,
    max_rows_per_file: int | None = None,
    statistics: bool = True,
) -> dict[str, Any]:
    return {
        "new_table": new_table(partition_by, configuration),
        "evolve": evolve,
        "target_file_size": target_file_size,
        "max_rows_per_file": max_rows_per_file,
        "statistics": statistics,
    }


def change(
    writer_id: str | None,
    epoch: int | None,
    commit: CommitOptions,
    partition_by: Names | None = None,
    configuration: Properties | None = None,
) -> str:
    return pack(
        new_table=new_table(partition_by, configuration),
        epoch=position(writer_id, epoch),
        commit=commit_options(commit),
    )


def write(
    *,
    mode: Mode = "append",
    partition_by: Names | None = None,
    schema_mode: SchemaMode | None = None,
    predicate: str | None = None,
    replace_partitions: bool = False,
    configuration: Properties | None = None,
    writer_id: str | None = None,
    epoch: int | None = None,
    target_file_size: int | None = None,
    max_rows_per_file: int | None = None,
    statistics: bool = True,
    **commit: "Unpack[CommitOptions]",
) -> str:
    if mode not in ("append", "overwrite", "create", "reset"):
        raise InvalidInputError(f"mode={mode!r} is not append, overwrite, create or reset")
    overwrites: list[Any] = [
        *([{"ReplaceWhere": predicate}] if predicate is not None else []),
        *(["OverwritePartitions"] if replace_partitions else []),
        *(["OverwriteSchema"] if schema_mode == "overwrite" else []),
    ]
    if len(overwrites) > (mode == "overwrite"):
        raise InvalidInputError(
            "predicate, replace_partitions and schema_mode='overwrite' each need "
            "mode='overwrite', and exclude one another"
        )
    evolve = evolves(schema_mode, may_overwrite=True)
    files = (target_file_size, max_rows_per_file, statistics)
    return pack(
        mode=overwrites[0] if overwrites else mode.capitalize(),
        layout=layout(partition_by, configuration, evolve, *files),
        epoch=position(writer_id, epoch),
        commit=commit_options(commit),
    )


def merge(
    on: Names | None, predicate: str | None, when: Names | None, schema_mode: SchemaMode | None
) -> str:
    if (on is None) == (predicate is None):
        raise InvalidInputError("give either the key columns as `on`, or SQL as `predicate`")
    keys, clauses = names(on) or [], names(when) or []
    return pack(keys=keys, predicate=predicate, when=clauses, evolve=evolves(schema_mode))


def changelog(changes: Changelog, schema_mode: SchemaMode | None) -> dict[str, Any]:
    return {
        "keys": names(changes.key),
        "op_column": changes.op_column,
        "order_by": names(changes.order_by) or [],
        "order_retention_ms": length_ms(changes.order_retention),
        "stream": changes.stream,
        "source_tables": names(changes.source_table) or [],
        "soft_delete": changes.soft_delete,
        "keep_history": changes.keep_history,
        "evolve": evolves(schema_mode),
    }


def optimize(
    filter: str | None, z_order_by: Names | None, target_size: int | None, commit: CommitOptions
) -> str:
    return pack(
        filter=filter,
        z_order_by=names(z_order_by),
        target_size=target_size,
        commit=commit_options(commit),
    )
