"""Ingest very many small files.

    many_files.py BINARY remembered
    spec-tests/servers/run --with minio python3 benches/many_files.py BINARY distant

`remembered` lands a million local files, and then measures a run that finds ten new ones among
them. It exits 1 above 200 MB. `distant` lands 10,000 objects, with each request held for 30 ms.
It needs pyarrow, and exits 1 above 15 s.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import slow_link
from measured import measured

GOAL_MB, GOAL_SECONDS = 200, 15
DELAY = 0.03


def name_of(number: int) -> str:
    """Names are in no order, and spread over a thousand folders."""
    scrambled = number * 0x9E3779B97F4A7C15 % 2**64
    return f"{scrambled % 1000:03}/events-{scrambled:016x}.ndjson"


def record(number: int) -> bytes:
    return json.dumps({"id": number, "email": f"user{number}@example.com"}).encode() + b"\n"


def check(deltaic: str, table: str | Path, files: int, *options: str) -> None:
    command = [deltaic, "read", table, "--columns=id", "--format=csv", *options]
    if sorted(map(int, subprocess.check_output(command).split()[1:])) != list(range(files)):
        sys.exit("the table does not hold each record once")


def add_files(folder: Path, numbers: Iterable[int]) -> None:
    for number in numbers:
        file = folder / name_of(number)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(record(number))


def bytes_in(table: Path) -> int:
    return sum(file.stat().st_size for file in table.rglob("*") if file.is_file())


def remembered(deltaic: str, files: int) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        table, landing = Path(scratch, "table"), Path(scratch, "landing")
        command = [deltaic, "ingest", table, landing, "--writer-id=bench"]
        landed = 0
        for many in files // 1000, files:
            add_files(landing, range(landed, many))
            print(f"landing {many - landed:,} files: {measured(command)}")
            before, landed = bytes_in(table), many + 10
            add_files(landing, range(many, landed))
            cost = measured(command)
            print(f"ten more: {cost}; the commit stores {bytes_in(table) - before:,} bytes")
        check(deltaic, table, landed)
    return cost.megabytes < GOAL_MB


def distant(deltaic: str, files: int) -> bool:
    import pyarrow.fs

    root, settings = os.environ["DELTAIC_TEST_URL"], json.loads(os.environ["DELTAIC_TEST_OPTIONS"])
    slow = settings | {"aws_endpoint": slow_link.before(settings["aws_endpoint"], DELAY)}
    store = pyarrow.fs.S3FileSystem(
        access_key=settings["aws_access_key_id"],
        secret_key=settings["aws_secret_access_key"],
        region="us-east-1",
        endpoint_override=settings["aws_endpoint"],
        allow_delayed_open=True,
    )

    def upload(number: int) -> None:
        key = f"{root.removeprefix('s3://')}/landing/{name_of(number)}"
        with store.open_output_stream(key) as out:
            out.write(record(number))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(upload, range(files)))
    options = [f"--option={name}={value}" for name, value in slow.items()]
    table = f"{root}/table"
    cost = measured([deltaic, "ingest", table, f"{root}/landing/", "--writer-id=bench", *options])
    print(f"landing {files:,} objects: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} CPU-s")
    check(deltaic, table, files, *options)
    return cost.seconds < GOAL_SECONDS


def main() -> int:
    jobs = {"remembered": (remembered, 1_000_000), "distant": (distant, 10_000)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("deltaic", help="a release build")
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--files", type=int)
    given = parser.parse_args()
    job, files = jobs[given.job]
    return not job(given.deltaic, given.files or files)


if __name__ == "__main__":
    sys.exit(main())
