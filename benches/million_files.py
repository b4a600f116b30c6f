"""The peak memory of each operation on a table of a million files, with `--memory 64MB`.

    million_files.py BINARY [--files N]

The table is one commit of that many files, in 200 partitions. The files are links to a few of one
row each. Each operation finds the table as the one before has left it. It exits 1 above 300 MB.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from measured import measured

GOAL_MB = 300
PARTITIONS = 200
STEPS = [
    "describe {t}",
    "checkpoint {t}",
    "files {t}",
    "verify {t}",
    "optimize {t} --dry-run",
    "clone {t} {t}-clone --shallow",
    "merge {t} {d}/one.csv --on id",
    "delete {t} --where \"country < 'c2'\"",
    "write {t} {d}/one.csv --mode overwrite",
    "describe {t}",
    "history {t}",
    "vacuum {t} --retain 0s --force --dry-run",
    "restore {t} --version 1",
    "verify {t}",
]


def make_table(deltaic: str, folder: Path, files: int) -> Path:
    table = folder / "table"
    (folder / "one.csv").write_text("id,email,country\n-1,a@example.com,c0\n")
    command = [deltaic, "write", table, folder / "one.csv", "--partition-by=country"]
    subprocess.run(command, check=True, capture_output=True)
    row = next(table.glob("**/part-*.parquet")).read_bytes()
    for partition in range(PARTITIONS):
        (table / f"country=c{partition}").mkdir()
        (folder / f"{partition}.parquet").write_bytes(row)

    with (table / "_delta_log" / f"{1:020}.json").open("w") as commit:
        for number in range(files):
            partition = number % PARTITIONS
            name = f"{number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}"
            path = f"country=c{partition}/part-{name}.snappy.parquet"
            os.link(folder / f"{partition}.parquet", table / path)
            bounds = {"id": number, "email": f"user{name[:12]}@example.com"}
            stats = {"numRecords": 1, "minValues": bounds, "maxValues": bounds}
            stats["nullCount"] = dict.fromkeys(bounds, 0)
            add = {"path": path, "partitionValues": {"country": f"c{partition}"}, "size": len(row)}
            add |= {"modificationTime": 0, "dataChange": True, "stats": json.dumps(stats)}
            print(json.dumps({"add": add}), file=commit)
    return table


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("deltaic", help="a release build")
    parser.add_argument("--files", type=int, default=1_000_000)
    given = parser.parse_args()
    peak = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        table = make_table(given.deltaic, Path(scratch), given.files)
        for step in STEPS:
            arguments = shlex.split(step.format(t=table, d=scratch))
            cost = measured([given.deltaic, *arguments, "--memory=64MB"])
            print(f"{step.format(t='T', d='.'):45} {cost}", flush=True)
            peak = max(peak, cost.megabytes)
    return peak > GOAL_MB


if __name__ == "__main__":
    sys.exit(main())
