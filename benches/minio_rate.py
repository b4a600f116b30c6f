"""Rows a second that `deltaic ingest` lands in an object store, one commit a batch.

    spec-tests/servers/run --with minio python3 benches/minio_rate.py target/release/deltaic

The time is that of the whole process, from NDJSON on disk to the last commit. The server shares
this machine's cores, and there is no network between them.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
import uuid
from datetime import datetime, timedelta
from pathlib import Path


def write_events(path: Path, rows: int) -> None:
    noise, start = random.Random(1), datetime(2026, 1, 1)
    with path.open("w") as file:
        for id in range(rows):
            event = {
                "id": id,
                "ts": (start + timedelta(seconds=id + noise.random())).isoformat() + "Z",
                "country": f"c{noise.randrange(200)}",
                "email": f"user{noise.randrange(10**9)}@example.com",
                "amount": noise.randrange(1, 10**7) / 100,
            }
            print(json.dumps(event), file=file)


def measure(binary: str, events: Path, rows: int, batch: int) -> float:
    settings = json.loads(os.environ["DELTAIC_TEST_OPTIONS"])
    options = [f"--option={name}={value}" for name, value in settings.items()]
    table = f"{os.environ['DELTAIC_TEST_URL']}/{uuid.uuid4().hex}"

    def deltaic(command: str, *arguments: str) -> bytes:
        return subprocess.check_output([binary, command, table, *arguments, *options])

    started = time.perf_counter()
    deltaic("ingest", str(events), "--writer-id=bench", f"--rows-per-commit={batch}")
    seconds = time.perf_counter() - started

    ids = deltaic("read", "--columns=id", "--format=csv").split()[1:]
    if sorted(map(int, ids)) != list(range(rows)):
        raise SystemExit("the table does not hold each row once")
    if json.loads(deltaic("describe", "--json"))["version"] + 1 < rows // batch:
        raise SystemExit("there are fewer commits than batches")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("deltaic", help="a release build")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--batch", type=int, default=50_000)
    parser.add_argument("--runs", type=int, default=5)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        events = Path(directory) / "events.ndjson"
        write_events(events, given.rows)
        times = [measure(given.deltaic, events, given.rows, given.batch) for _ in range(given.runs)]
    median = statistics.median(times)
    print(f"{given.rows / median:,.0f} rows a second in batches of {given.batch:,}")
    print(f"median {median:.2f} s of {given.runs} runs, from {min(times):.2f} to {max(times):.2f}")


if __name__ == "__main__":
    main()
