"""Delta Sharing."""

import json
import os
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from deltaic import _native
from deltaic._arguments import Names, moment_ms, names
from deltaic._options import SharingKeywords
from deltaic._scan import Scan
from deltaic.errors import InvalidInputError


class SharingClient:
    """A Delta Sharing server, from a profile (a file or its content) or an endpoint and a token."""

    def __init__(
        self,
        profile: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        *,
        endpoint: str | None = None,
        token: str | None = None,
        timeout: timedelta | None = None,
        retries: int | None = None,
        retry_timeout: timedelta | None = None,
    ) -> None:
        if profile is None and endpoint and token:
            profile = {"shareCredentialsVersion": 1, "endpoint": endpoint, "bearerToken": token}
        elif profile is None or endpoint or token:
            raise InvalidInputError("give either a profile, or both an endpoint and a token")
        keywords = SharingKeywords(timeout=timeout, retries=retries, retry_timeout=retry_timeout)
        if isinstance(profile, Mapping):
            self._handle = _native.SharingClient.connect(None, json.dumps(dict(profile)), keywords)
        else:
            self._handle = _native.SharingClient.connect(profile, "", keywords)

    def shares(self) -> list[str]:
        """The names of the shares."""
        return self._handle.shares()

    def schemas(self, share: str) -> list[str]:
        """The names of a share's schemas."""
        return self._handle.schemas(share)

    def tables(self, share: str, schema: str | None = None) -> list["SharedTable"]:
        """The tables of one schema, or of a whole share."""
        return [self.table(*name) for name in self._handle.tables(share, schema)]

    def table(
        self,
        share: str,
        schema: str,
        name: str,
        *,
        version: int | None = None,
        timestamp: datetime | str | None = None,
    ) -> "SharedTable":
        """One table, as it is now or as it was at a version or a time."""
        native = self._handle.table((share, schema, name), version, moment_ms(timestamp))
        return SharedTable(share, schema, name, native)


class SharedTable:
    """A table on a Sharing server."""

    def __init__(self, share: str, schema: str, name: str, native: _native.SharedTable) -> None:
        self.share, self.schema, self.name, self._handle = share, schema, name, native

    def __repr__(self) -> str:
        return f"SharedTable({self.share}.{self.schema}.{self.name})"

    def version(self) -> int:
        """The newest version's number."""
        return self._handle.version()

    def metadata(self) -> dict[str, Any]:
        """The protocol, schema, partition columns and properties."""
        return self._handle.metadata()

    def manifest(self, *, filter: str | None = None, limit: int | None = None) -> dict[str, Any]:
        """The metadata and the files, with signed URLs. The arguments are hints to the server."""
        return self._handle.manifest(filter, limit)

    def scan(
        self,
        columns: Names | None = None,
        *,
        filter: str | None = None,
        limit: int | None = None,
        variants_as_json: bool = False,
    ) -> Scan:
        """The rows, as `Table.scan` gives them."""
        return Scan(self._handle.scan(), names(columns), filter, limit, variants_as_json)

    def changes(
        self,
        starting_version: int,
        ending_version: int | None = None,
        *,
        columns: Names | None = None,
        filter: str | None = None,
        variants_as_json: bool = False,
    ) -> Scan:
        """The change feed, as `Table.changes` gives it."""
        origin = self._handle.changes(starting_version, ending_version)
        return Scan(origin, names(columns), filter, None, variants_as_json)
