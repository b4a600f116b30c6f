#!/usr/bin/env python3
"""Apply a million changes to 10 million rows, in commits of 50,000, beside deltalake's merge.

    apply_changes.py --deltaic BINARY [--rows N] [--changes N] [--directory DIR]

The changes are Debezium's envelopes, with keys from all over the table: 80% updates, 10% inserts
and 10% deletes. deltaic parses them and remembers their positions. deltalake gets each batch as
Arrow, with only the last change of each key. Both tables must end with the same rows. It exits 1
below 200,000 changes a second or above 512 MB. It needs deltalake, pyarrow and numpy.
"""

import argparse
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PER_COMMIT = 50_000
GOAL_RATE = 200_000
GOAL_MB = 512
COLUMNS = ["id", "country", "email", "amount"]


def make_inputs(deltaic: str, folder: Path, rows: int, changes: int) -> None:
    """The table, the messages, and the same changes as a Parquet file for each batch."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    rng = np.random.default_rng(1)

    def customers(ids: np.ndarray) -> pa.Table:
        def text(prefix: str, limit: int, suffix: str) -> pa.Array:
            numbers = pa.array(rng.integers(0, limit, len(ids))).cast(pa.string())
            return pc.binary_join_element_wise(prefix, numbers, suffix, "")

        amounts = rng.integers(1, 10**7, len(ids)) / 100
        return pa.table([ids, text("c", 200, ""), text("user", 10**9, "@x.org"), amounts], COLUMNS)

    pq.write_table(customers(np.arange(rows)), folder / "rows.parquet")
    for table, vectors in ("ours", "true"), ("theirs", "false"):
        setting = f"--property=delta.enableDeletionVectors={vectors}"
        command = [deltaic, "write", folder / table, folder / "rows.parquet", setting]
        subprocess.run(command, check=True, capture_output=True)

    ops = rng.choice(["u", "c", "d"], changes, p=[0.8, 0.1, 0.1])
    ids = np.where(ops == "c", rows + np.arange(changes), rng.integers(0, rows, changes))
    changed = customers(ids).append_column("op", pa.array(ops))
    with (folder / "changes.ndjson").open("w") as messages:
        for start in range(0, changes, PER_COMMIT):
            batch = changed.slice(start, PER_COMMIT)
            messages.writelines(map(message, batch.to_pylist(), range(start, changes)))
            _, from_end = np.unique(batch["id"].to_numpy()[::-1], return_index=True)
            pq.write_table(batch.take(len(batch) - 1 - from_end), folder / f"{start:09}.batch")


def message(row: dict[str, Any], number: int) -> str:
    if row["op"] == "d":
        images = '"before":{{"id":{id}}},"after":null'
    else:
        images = (
            '"before":null,'
            '"after":{{"id":{id},"country":"{country}","email":"{email}","amount":{amount}}}'
        )
    now = 1_767_225_600_000 + number
    source = (
        f'"version":"3.7.1.Final","connector":"postgresql","name":"shop","ts_ms":{now},'
        f'"snapshot":"false","db":"shop","schema":"public","table":"customers",'
        f'"txId":{number // 10},"lsn":{22_000_000 + 160 * number},"xmin":null'
    )
    return f'{{{images.format(**row)},"source":{{{source}}},"op":"{row["op"]}","ts_ms":{now}}}\n'


def apply_with_deltaic(deltaic: str, folder: Path) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    command = [deltaic, "ingest", folder / "ours", folder / "changes.ndjson", "--writer-id=shop"]
    command += ["--key=id", "--order-by=source.lsn", f"--rows-per-commit={PER_COMMIT}"]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("the ingest failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def apply_with_deltalake(folder: Path) -> tuple[float, float]:
    import deltalake
    import pyarrow.parquet as pq

    values = {name: f"s.{name}" for name in COLUMNS}
    start = time.perf_counter()
    table = deltalake.DeltaTable(folder / "theirs")
    for batch in sorted(folder.glob("*.batch")):
        merge = table.merge(pq.read_table(batch), "t.id = s.id", source_alias="s", target_alias="t")
        merge = merge.when_matched_delete("s.op = 'd'").when_matched_update(values)
        merge.when_not_matched_insert(values, "s.op <> 'd'").execute()
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def have_same_rows(deltaic: str, folder: Path) -> bool:
    import pyarrow as pa

    def rows(table: str) -> pa.Table:
        output = subprocess.check_output([deltaic, "read", folder / table, "--format=arrow"])
        return pa.ipc.open_stream(output).read_all().sort_by("id")

    return bool(rows("ours").equals(rows("theirs")))


def apart(step: Callable[..., Any], *arguments: object) -> Any:
    """Run a step in another process, because a child's peak memory starts at its parent's."""
    with multiprocessing.Pool(1) as pool:
        return pool.apply(step, arguments)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--deltaic", required=True, metavar="BINARY")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--changes", type=int, default=1_000_000)
    parser.add_argument("--directory", metavar="DIR", help="where the tables are made")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=options.directory) as scratch:
        folder = Path(scratch)
        apart(make_inputs, options.deltaic, folder, options.rows, options.changes)
        shutil.copytree(folder / "ours", folder / "start", copy_function=os.link)
        runs = []
        for _ in range(3):
            shutil.rmtree(folder / "ours")
            shutil.copytree(folder / "start", folder / "ours", copy_function=os.link)
            runs.append(apply_with_deltaic(options.deltaic, folder))
        ours, theirs = sorted(runs)[1], apart(apply_with_deltalake, folder)
        if not apart(have_same_rows, options.deltaic, folder):
            sys.exit("the tables differ")
    for name, (seconds, megabytes) in ("deltaic", ours), ("deltalake", theirs):
        rate = options.changes / seconds
        print(f"{name:10} {seconds:6.2f} s {rate:9,.0f} changes a second {megabytes:6.0f} MB")
    return int(options.changes / ours[0] < GOAL_RATE or ours[1] > GOAL_MB)


if __name__ == "__main__":
    sys.exit(main())
