"""Delta Lake tables from Python: exactly-once writes, merges and fast scans, with no JVM.

    import deltaic

    deltaic.write("sales", [{"id": 1, "item": "kettle"}], writer_id="loader", epoch=1)
    table = deltaic.Table("sales")
    table.merge([{"id": 1, "item": "teapot"}], on=["id"])
    print(table.scan(filter="id = 1").to_pylist())

Rows go in and out by the Arrow PyCapsule interface, so pyarrow, Polars, pandas and DuckDB all
work, and none is required. Warnings go to the `deltaic` logger.
"""

from deltaic import reports
from deltaic._arguments import Changelog, Credentials
from deltaic._data import Source
from deltaic._kafka import Kafka
from deltaic._native import VERSION as __version__
from deltaic._native import Rows
from deltaic._options import CommitOptions, DataOptions
from deltaic._scan import Scan
from deltaic._schema import Column, Schema
from deltaic._sharing import SharedTable, SharingClient
from deltaic._sink import Sink
from deltaic._table import Table, write
from deltaic.errors import (
    AlreadyExistsError,
    CommitUnknownError,
    ConflictError,
    CorruptTableError,
    DeltaError,
    InvalidDataError,
    InvalidInputError,
    NotFoundError,
    PermissionDeniedError,
    RequestError,
    StorageError,
    UnsupportedError,
)

__all__ = [
    "AlreadyExistsError",
    "Changelog",
    "Column",
    "CommitOptions",
    "CommitUnknownError",
    "ConflictError",
    "CorruptTableError",
    "Credentials",
    "DataOptions",
    "DeltaError",
    "InvalidDataError",
    "InvalidInputError",
    "Kafka",
    "NotFoundError",
    "PermissionDeniedError",
    "RequestError",
    "Rows",
    "Scan",
    "Schema",
    "SharedTable",
    "SharingClient",
    "Sink",
    "Source",
    "StorageError",
    "Table",
    "UnsupportedError",
    "__version__",
    "reports",
    "write",
]
