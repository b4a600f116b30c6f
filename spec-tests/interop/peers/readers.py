"""The peers that need no JVM. Each reads a whole table."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import deltalake
import duckdb
import duckdb_extension_delta
import polars
import pyarrow as pa

from peers import installed


def read_with_deltalake(table: Path) -> pa.Table:
    query = deltalake.QueryBuilder().register("t", deltalake.DeltaTable(table))
    return pa.table(query.execute("SELECT * FROM t").read_all())


def read_with_pyarrow_engine(table: Path) -> pa.Table:
    """deltalake's older engine, which hands the files and their bounds to pyarrow."""
    return deltalake.DeltaTable(table).to_pyarrow_dataset().to_table()


@cache
def duckdb_connection() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    extension = next(Path(duckdb_extension_delta.__path__[0]).rglob("delta.duckdb_extension"))
    connection.execute(f"LOAD '{extension}'; SET TimeZone = 'UTC'")
    return connection


def read_with_duckdb(table: Path) -> pa.Table:
    query = duckdb_connection().execute("SELECT * FROM delta_scan(?)", [str(table)])
    return query.to_arrow_table()


def read_with_polars(table: Path) -> pa.Table:
    return polars.read_delta(str(table)).to_arrow()


READERS: dict[str, Callable[[Path], pa.Table]] = {
    "deltalake": read_with_deltalake,
    "duckdb": read_with_duckdb,
    "polars": read_with_polars,
}

OLD_POLARS_SCRIPT = """
import sys, polars
assert polars.__version__.startswith("1.35."), polars.__version__
polars.scan_parquet(sys.argv[2:]).filter(polars.sql_expr(sys.argv[1])).collect().write_ipc_stream(
    sys.stdout.buffer, compat_level=polars.CompatLevel.oldest()
)
"""


def read_files_with_old_polars(files: list[Path], where: str = "true") -> pa.Table:
    """Polars 1.35, whose Parquet reader is stricter about footers, in a process of its own."""
    output = subprocess.check_output(
        [sys.executable, "-c", OLD_POLARS_SCRIPT, where, *map(str, files)],
        env={**os.environ, "PYTHONPATH": str(installed("old-polars"))},
    )
    return pa.ipc.open_stream(output).read_all()
