#!/usr/bin/env python3
"""Run TPC-H's 22 queries with `deltaic sql`, beside DuckDB, deltalake and DataFusion.

    tpch_queries.py --deltaic BINARY [--scale 1] [--runs 3] [--answers-only]

The binary needs the feature `sql`. All engines read the same tables, which deltaic writes: DuckDB
by delta_scan, deltalake with its DataFusion, and DataFusion itself as bare Parquet. deltaic is
timed as a whole process, and the peers warm, in this one. It exits 1 if an answer is not DuckDB's,
or if all the queries together are below a goal.
"""

import argparse
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path

import datafusion
import duckdb
import duckdb_extensions
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

TABLES = ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"]
GOALS = {"deltalake": 1.2, "datafusion": 1.0}

Engine = Callable[[str], pa.Table]


def connect() -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"autoinstall_known_extensions": "false"})
    for extension in "delta", "tpch":
        duckdb_extensions.import_extension(extension, con=db)
        db.sql(f"load {extension}")
    return db


def engines(binary: str, folder: Path) -> dict[str, Engine]:
    db, builder, bare = connect(), QueryBuilder(), datafusion.SessionContext()
    for name in TABLES:
        db.sql(f"create view {name} as from delta_scan('{folder / name}')")
        builder.register(name, DeltaTable(folder / name))
        bare.register_parquet(name, str(folder / name / "data"))
    names = [f"--table={name}={folder / name}" for name in TABLES]

    def deltaic(query: str) -> pa.Table:
        command = [binary, "sql", *names, "--format=arrow", "--memory=4GB", query]
        return pa.ipc.open_stream(subprocess.check_output(command)).read_all()

    return {
        "deltaic": deltaic,
        "delta_scan": lambda query: db.sql(query).to_arrow_table(),
        "deltalake": lambda query: pa.table(builder.execute(query)),
        "datafusion": lambda query: bare.sql(query).to_arrow_table(),
    }


def same_value(ours: object, theirs: object) -> bool:
    # Where DuckDB divides to a double, DataFusion gives a decimal that is cut at its scale.
    if isinstance(theirs, float) and isinstance(ours, Decimal):
        return abs(float(ours) - theirs) <= 10.0 ** int(ours.as_tuple().exponent)
    if isinstance(theirs, float) and isinstance(ours, float):
        return math.isclose(ours, theirs, rel_tol=1e-9)
    return ours == theirs


def same_rows(ours: pa.Table, theirs: pa.Table) -> bool:
    return ours.shape == theirs.shape and all(
        all(map(same_value, our_column.to_pylist(), their_column.to_pylist()))
        for our_column, their_column in zip(ours.columns, theirs.columns, strict=True)
    )


def seconds_of(engine: Engine, query: str, runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        engine(query)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--deltaic", required=True)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--answers-only", action="store_true")
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder, source = Path(scratch), connect()
        source.sql(f"call dbgen(sf = {given.scale})")
        for name in TABLES:
            rows = folder / f"{name}.parquet"
            source.sql(f"copy {name} to '{rows}'")
            subprocess.run([given.deltaic, "write", folder / name, rows], check=True)
        everyone = engines(given.deltaic, folder)
        totals, wrong = dict.fromkeys(everyone, 0.0), []
        for number, query in source.sql("from tpch_queries()").fetchall():
            if not same_rows(everyone["deltaic"](query), source.sql(query).to_arrow_table()):
                wrong.append(number)
            if given.answers_only:
                continue
            times = {name: seconds_of(run, query, given.runs) for name, run in everyone.items()}
            print(number, ", ".join(f"{name} {taken:.3f} s" for name, taken in times.items()))
            totals = {name: totals[name] + times[name] for name in totals}

    print(f"these queries differ from DuckDB: {wrong}" if wrong else "all answers are DuckDB's")
    if given.answers_only:
        return bool(wrong)
    print("in all:", ", ".join(f"{name} {taken:.2f} s" for name, taken in totals.items()))
    ratios = {name: totals[name] / totals["deltaic"] for name in GOALS}
    for name, ratio in ratios.items():
        print(f"{ratio:.2f}x {name}, goal {GOALS[name]}x")
    return bool(wrong) or any(ratio < GOALS[name] for name, ratio in ratios.items())


if __name__ == "__main__":
    sys.exit(main())
