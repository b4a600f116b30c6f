"""The values that arguments can have."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Literal

from deltaic import _native

Names = str | Sequence[str]
Mode = Literal["append", "overwrite", "create", "reset"]
SchemaMode = Literal["merge", "overwrite"]
Properties = Mapping[str, str | int | bool]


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


def names(columns: Names | None) -> list[str] | None:
    if columns is None:
        return None
    return [columns] if isinstance(columns, str) else list(columns)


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
