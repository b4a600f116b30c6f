"""The exceptions of deltaic. After any but `CommitUnknownError`, nothing was committed."""


class DeltaError(Exception):
    """The base of them all. Raised itself only for a bug in deltaic."""


class NotFoundError(DeltaError):
    """There is no such table, version or file."""


class AlreadyExistsError(DeltaError):
    """The table exists already."""


class InvalidInputError(DeltaError, ValueError):
    """An argument or an expression is wrong, or past a stated limit."""


class InvalidDataError(DeltaError, ValueError):
    """Rows do not fit the table's types or constraints."""


class UnsupportedError(DeltaError):
    """The table or the store needs something that deltaic does not do."""


class CorruptTableError(DeltaError):
    """Stored files break the protocol."""


class ConflictError(DeltaError):
    """Another writer's commit invalidated this one. Run it again."""


class CommitUnknownError(DeltaError):
    """The commit may have landed. Replay it with the same writer id and epoch."""


class StorageError(DeltaError):
    """A store, catalog or Sharing server failed or could not be reached. Trying again is safe."""


class PermissionDeniedError(StorageError):
    """The credentials are missing, or not allowed to do this."""

    status: int | None = None
    body: str | None = None


class RequestError(StorageError):
    """A catalog or Sharing server refused the request, with this HTTP status and body."""

    status: int | None = None
    body: str | None = None


_BY_KIND: dict[str, type[DeltaError]] = {
    "NotFound": NotFoundError,
    "AlreadyExists": AlreadyExistsError,
    "InvalidInput": InvalidInputError,
    "LimitExceeded": InvalidInputError,
    "InvalidData": InvalidDataError,
    "Unsupported": UnsupportedError,
    "Corrupt": CorruptTableError,
    "Conflict": ConflictError,
    "CommitUnknown": CommitUnknownError,
    "Storage": StorageError,
    "Transport": StorageError,
    "PermissionDenied": PermissionDeniedError,
    "Request": RequestError,
}


def _make(kind: str, message: str, status: int | None, body: str | None) -> DeltaError:
    error = _BY_KIND.get(kind, DeltaError)(message)
    if isinstance(error, PermissionDeniedError | RequestError):
        error.status, error.body = status, body
    return error
