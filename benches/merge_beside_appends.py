#!/usr/bin/env python3
"""Merge 100 keys into 5 million rows, alone and beside an appender that commits 20 times a second.

    merge_beside_appends.py --deltaic BINARY [--rows N] [--runs N] [--directory DIR]

The appender's keys are random, over the range of the table's and the merge's, so statistics rule
out none of its files. It exits 1 if the merge takes over three times as long beside it. It needs
pyarrow and numpy.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

KEYS = 100
COMMITS_A_SECOND = 20
ROWS_PER_COMMIT = 500
GOAL = 3


def events(ids: np.ndarray, revision: int) -> pa.Table:
    amounts = np.random.default_rng(revision).integers(1, 10**7, len(ids))
    return pa.table({"id": ids, "amount": amounts, "revision": np.full(len(ids), revision)})


def feed(pipe: IO[bytes], key_range: int, stop: threading.Event) -> None:
    """Send one commit's records at a steady rate."""
    rng, due = np.random.default_rng(2), time.perf_counter()
    while not stop.is_set():
        ids = rng.integers(0, key_range, ROWS_PER_COMMIT)
        pipe.write("".join(f'{{"id":{id},"amount":0,"revision":0}}\n' for id in ids).encode())
        pipe.flush()
        due += 1 / COMMITS_A_SECOND
        stop.wait(due - time.perf_counter())
    pipe.close()


def run(deltaic: str, *arguments: object) -> str:
    command = [deltaic, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def merge(deltaic: str, table: Path, source: Path) -> float:
    """The seconds of one merge, after which each of its keys must have only revised rows."""
    start = time.perf_counter()
    report = json.loads(run(deltaic, "merge", table, source, "--on", "id", "--json"))
    seconds = time.perf_counter() - start
    keys = ",".join(map(str, pq.read_table(source)["id"].to_pylist()))
    chosen = ["--version", report["version"], "--where", f"id IN ({keys})", "--format", "ndjson"]
    rows = [json.loads(line) for line in run(deltaic, "read", table, *chosen).splitlines()]
    if len({row["id"] for row in rows}) != KEYS or any(row["revision"] != 1 for row in rows):
        sys.exit("wrong result")
    return seconds


def merge_beside_appender(
    deltaic: str, table: Path, source: Path, key_range: int
) -> tuple[float, float]:
    """The merge's seconds, and the commits a second that the appender made."""
    command = [deltaic, "ingest", str(table), "-", "--format", "ndjson", "--json"]
    command += ["--rows-per-commit", str(ROWS_PER_COMMIT)]
    stop, start = threading.Event(), time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as appender:
        feeder = threading.Thread(target=feed, args=(appender.stdin, key_range, stop))
        feeder.start()
        time.sleep(1)
        try:
            seconds = merge(deltaic, table, source)
        finally:
            stop.set()
            feeder.join()
        commits = json.loads(appender.stdout.read().splitlines()[-1])["commits"]
    return seconds, commits / (time.perf_counter() - start)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--deltaic", required=True, metavar="BINARY")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--directory", metavar="DIR", help="where the tables are made")
    options = parser.parse_args()
    deltaic = options.deltaic
    # A tenth of the merge's keys are new, and the appender may bring those too.
    key_range = options.rows + options.rows // 9

    is_slow = False
    with tempfile.TemporaryDirectory(dir=options.directory) as scratch:
        rows, source = Path(scratch, "rows.parquet"), Path(scratch, "keys.parquet")
        pq.write_table(events(np.arange(options.rows), 0), rows)
        keys = np.random.default_rng(1).choice(key_range, KEYS, replace=False)
        pq.write_table(events(keys, 1), source)
        for name, vectors in ("copy on write", "false"), ("deletion vectors", "true"):
            start, table = Path(scratch, name), Path(scratch, "table")
            setting = f"delta.enableDeletionVectors={vectors}"
            run(deltaic, "write", start, rows, "--property", setting)
            alone, beside, rates = [], [], []
            for _ in range(options.runs):
                shutil.copytree(start, table, copy_function=os.link)
                alone.append(merge(deltaic, table, source))
                shutil.rmtree(table)
                shutil.copytree(start, table, copy_function=os.link)
                seconds, rate = merge_beside_appender(deltaic, table, source, key_range)
                beside.append(seconds)
                rates.append(rate)
                shutil.rmtree(table)
            ratio = statistics.median(beside) / statistics.median(alone)
            print(
                f"{name:17} alone {statistics.median(alone):.3f} s, "
                f"beside {statistics.median(rates):.0f} commits a second "
                f"{statistics.median(beside):.3f} s "
                f"(at most {max(beside):.3f} s): {ratio:.2f} times"
            )
            is_slow |= ratio > GOAL
    return int(is_slow)


if __name__ == "__main__":
    sys.exit(main())
