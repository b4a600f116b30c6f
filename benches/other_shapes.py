"""Whether the gains are general: deltaic beside deltalake on other data, and on a distant store.

    other_shapes.py BINARY [SHAPE...]
    spec-tests/servers/run --with minio python benches/other_shapes.py BINARY events

Each engine writes a table, reads it, upserts one row in 200, and appends 20 batches exactly once.
Beside a store, 30 ms are added to every request. deltaic is timed as a whole process.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import slow_link
from deltalake import CommitProperties, DeltaTable, Transaction, write_deltalake
from side_by_side import SCRATCH
from workloads import arrow, events

DELAY_SECONDS = 0.03
COMMITS, COMMIT_ROWS = 20, 100
random = np.random.default_rng(1)
WORDS = pa.array("".join(random.choice(list("etaoinshrdlu"), 2 + n % 8)) for n in range(20_000))


def words(count: int) -> pa.Array:
    return WORDS.take(random.zipf(1.3, count) % len(WORDS))


def lists(values: Callable[[int], pa.Array], rows: int, longest: int) -> pa.Array:
    ends = np.cumsum(np.r_[0, random.integers(0, longest, rows)]).astype("int32")
    return pa.ListArray.from_arrays(ends, values(ends[-1]))


def narrow(ids: np.ndarray) -> pa.Table:
    return arrow(events(ids, int(ids[0])))


def wide(ids: np.ndarray) -> pa.Table:
    kinds = [random.random, words, lambda n: random.integers(0, 1000, n)]
    return pa.table({"id": ids} | {f"c{n}": kinds[n % 3](len(ids)) for n in range(200)})


def nested(ids: np.ndarray) -> pa.Table:
    def pairs(count: int) -> pa.Array:
        return pa.StructArray.from_arrays([words(count), random.random(count)], ["name", "value"])

    rows = len(ids)
    columns = {"owner": pairs(rows), "items": lists(pairs, rows, 6), "tags": lists(words, rows, 4)}
    return pa.table({"id": ids} | columns)


def text(ids: np.ndarray) -> pa.Table:
    title, body = (pc.binary_join(lists(words, len(ids), most), " ") for most in (10, 200))
    return pa.table({"id": ids, "title": title, "body": body})


SHAPES = {
    "events": (narrow, 1_000_000),
    "wide": (wide, 200_000),
    "nested": (nested, 2_000_000),
    "text": (text, 500_000),
    "tenfold": (narrow, 50_000_000),
}


def make_inputs(shape: str, folder: Path) -> None:
    make, rows = SHAPES[shape]
    parts = {
        "rows": np.array_split(np.arange(rows), max(rows // 65_536, 20)),
        "changes": [random.choice(rows, rows // 200, replace=False)],
        "trickle": np.split(rows + np.arange(COMMITS * COMMIT_ROWS), COMMITS),
    }
    for name, batches in parts.items():
        with pa.ipc.new_stream(folder / name, make(batches[0]).schema) as out:
            for ids in batches:
                out.write_table(make(ids))


def deltaic_jobs(binary: str, table: str, inputs: Path, options: dict[str, str]) -> list[Callable]:
    def job(verb: str, *arguments: object) -> Callable:
        flags = [f"--option={name}={value}" for name, value in options.items()]
        command = [binary, verb, table, *map(str, arguments), "--format=arrow", *flags]
        return lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True)

    return [
        job("write", inputs / "rows"),
        job("read"),
        job("merge", inputs / "changes", "--on=id"),
        job("ingest", inputs / "trickle", "--writer-id=w", f"--rows-per-commit={COMMIT_ROWS}"),
    ]


def peer_jobs(table: str, inputs: Path, options: dict[str, str]) -> list[Callable]:
    def stream(name: str) -> pa.RecordBatchReader:
        return pa.ipc.open_stream(pa.OSFile(str(inputs / name)))

    def opened() -> DeltaTable:
        return DeltaTable(table, storage_options=options)

    def upsert() -> None:
        merge = opened().merge(stream("changes"), "t.id = s.id", source_alias="s", target_alias="t")
        merge.when_matched_update_all().when_not_matched_insert_all().execute()

    def trickle() -> None:
        target = opened()
        for epoch, batch in enumerate(stream("trickle")):
            marker = CommitProperties(app_transactions=[Transaction("w", epoch)])
            write_deltalake(target, batch, mode="append", commit_properties=marker)

    return [
        lambda: write_deltalake(table, stream("rows"), storage_options=options),
        lambda: sum(batch.num_rows for batch in opened().scan()),
        upsert,
        trickle,
    ]


def timed(jobs: list[Callable], table: str, options: dict[str, str], rows: int) -> list[float]:
    times = []
    for job in jobs:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    ids = pa.table(DeltaTable(table, storage_options=options).scan(columns=["id"]))["id"]
    if not np.array_equal(np.sort(ids.to_numpy()), np.arange(rows + COMMITS * COMMIT_ROWS)):
        raise SystemExit(f"{table} does not hold each row once")
    shutil.rmtree(table, ignore_errors=True)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("deltaic", help="a release build")
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    options = json.loads(os.environ.get("DELTAIC_TEST_OPTIONS", "{}"))
    if options:
        options["aws_endpoint"] = slow_link.before(options["aws_endpoint"], DELAY_SECONDS)
    for shape in given.shapes or SHAPES:
        with tempfile.TemporaryDirectory(dir=SCRATCH.parent) as folder:
            inputs, rows, ours, theirs = Path(folder), SHAPES[shape][1], [], []
            make_inputs(shape, inputs)
            for _ in range(given.runs):
                table = f"{os.environ.get('DELTAIC_TEST_URL', folder)}/{uuid.uuid4().hex}"
                jobs = deltaic_jobs(given.deltaic, table, inputs, options)
                ours.append(timed(jobs, table, options, rows))
                table += "-peer"
                theirs.append(timed(peer_jobs(table, inputs, options), table, options, rows))
        for place, job in enumerate(["write", "scan", "merge", "commits"]):
            mine, peer = (statistics.median(run[place] for run in runs) for runs in (ours, theirs))
            print(f"{shape:8} {job:8} {mine:7.3f} s, deltalake {peer:7.3f} s: {peer / mine:.2f}x")


if __name__ == "__main__":
    main()
