#!/usr/bin/env python3
"""Merge a million changes into 50 million rows within a memory budget of 512 MB.

    merge_within_budget.py --deltaic BINARY [--rows N] [--changes N] [--budget MB] [--directory DIR]

It runs once on a table that is rewritten and once on one with deletion vectors, checks the result,
and exits 1 if the process ever held more than the budget. It needs pyarrow, numpy and 6 GB of disk.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROWS_PER_BATCH = 1_000_000
NEW_SHARE = 10


def make_inputs(deltaic: str, table: Path, source: Path, rows: int, changes: int) -> None:
    """Write the table, and changes that are scattered over all of it, a tenth of them new rows."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    rng = np.random.default_rng(1)

    def events(ids: np.ndarray, revision: int) -> pa.RecordBatch:
        def text(prefix: str, limit: int, suffix: str) -> pa.Array:
            numbers = pa.array(rng.integers(0, limit, len(ids))).cast(pa.string())
            return pc.binary_join_element_wise(prefix, numbers, suffix, "")

        return pa.record_batch(
            {
                "id": ids,
                "ts": pa.array(1_767_225_600_000_000 + ids * 1_000_000, pa.timestamp("us", "UTC")),
                "country": text("c", 200, ""),
                "email": text("user", 10**9, "@example.com"),
                "amount": rng.integers(1, 10**7, len(ids)) / 100,
                "revision": np.full(len(ids), revision),
            }
        )

    new = changes // NEW_SHARE
    changed = events(
        np.concatenate([rng.choice(rows, changes - new, replace=False), rows + np.arange(new)]),
        1,
    )
    pq.write_table(pa.table(changed), source)
    with (
        subprocess.Popen(
            [deltaic, "write", table, "-", "--format", "arrow"], stdin=subprocess.PIPE
        ) as write,
        pa.ipc.new_stream(write.stdin, changed.schema) as stream,
    ):
        for start in range(0, rows, ROWS_PER_BATCH):
            stream.write_batch(events(np.arange(start, min(start + ROWS_PER_BATCH, rows)), 0))
    sys.exit(write.returncode)


def check(deltaic: str, table: Path, rows: int, changes: int) -> None:
    """Every id is there once, and as many rows are revised as there were changes."""
    import numpy as np
    import pyarrow as pa

    seen, count, revised = np.zeros(rows + changes // NEW_SHARE, bool), 0, 0
    command = [deltaic, "read", table, "--columns", "id,revision", "--format", "arrow"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as read:
        for batch in pa.ipc.open_stream(read.stdout):
            seen[batch["id"].to_numpy()] = True
            count += len(batch)
            revised += int(batch["revision"].to_numpy().sum())
    if not seen.all() or count != len(seen) or revised != changes:
        sys.exit(f"wrong result: {count} rows, {revised} of them revised")


def apart(step: Callable[..., None], *arguments: object) -> None:
    """Run a step in another process, because a child's peak memory starts at its parent's."""
    process = multiprocessing.Process(target=step, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(1)


def merge(
    deltaic: str, table: Path, source: Path, budget: int
) -> tuple[float, float, dict[str, int]]:
    """The seconds, the peak megabytes and the report of one merge."""
    command = [
        deltaic,
        "merge",
        str(table),
        str(source),
        "--on",
        "id",
        "--memory",
        f"{budget}MB",
        "--json",
    ]
    with tempfile.TemporaryFile() as report:
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=report).pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit("the merge failed")
        report.seek(0)
        return seconds, usage.ru_maxrss / 1024, json.load(report)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--deltaic", required=True, metavar="BINARY")
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--changes", type=int, default=1_000_000)
    parser.add_argument("--budget", type=int, default=512, metavar="MB")
    parser.add_argument("--directory", metavar="DIR", help="where the tables are made")
    options = parser.parse_args()

    over = False
    with tempfile.TemporaryDirectory(dir=options.directory) as scratch:
        start, source = Path(scratch, "start"), Path(scratch, "changes.parquet")
        apart(make_inputs, options.deltaic, start, source, options.rows, options.changes)
        for name, vectors in ("copy on write", "false"), ("deletion vectors", "true"):
            table = Path(scratch, "table")
            shutil.copytree(start, table, copy_function=os.link)
            setting = f"SET TBLPROPERTIES ('delta.enableDeletionVectors' = '{vectors}')"
            subprocess.run(
                [options.deltaic, "alter", table, setting],
                check=True,
                capture_output=True,
            )
            seconds, peak, report = merge(options.deltaic, table, source, options.budget)
            apart(check, options.deltaic, table, options.rows, options.changes)
            print(
                f"{name:17} {seconds:6.1f} s {peak:5.0f} MB of {options.budget}: "
                f"{report['rows_updated']} updated, {report['rows_inserted']} inserted, "
                f"{report['rows_copied']} copied"
            )
            over |= peak > options.budget
            shutil.rmtree(table)
    return int(over)


if __name__ == "__main__":
    sys.exit(main())
