"""Peers whose packages clash with the others', each in a process of its own."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from peers import Refused, installed

WORKER = Path(__file__).with_name("worker.py")


class Apart:
    """Sends requests to the function of `worker.py` that is named after the peer."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process

    def ask(self, request: Any) -> Any:
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        answer, refusal = pickle.load(self._process.stdout)
        if refusal:
            raise Refused(refusal)
        return answer


class SqlPeer(Apart):
    """In SQL, `{t}` stands for the table."""

    def query(self, sql: str, table: Path) -> pa.Table:
        return pq.read_table(pa.BufferReader(self.ask((sql, str(table)))))

    def read(self, table: Path) -> pa.Table:
        return self.query("SELECT * FROM {t}", table)


@contextmanager
def running(name: str, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    """The peer works in `folder`. ClickHouse reads only the tables inside it."""
    packages = installed(name.replace("_", "-"))
    environment = {**os.environ, "PYTHONPATH": str(packages), "AWS_EC2_METADATA_DISABLED": "true"}
    environment.pop("SPARK_HOME", None)
    # Without site-packages, so that it finds none of the other peers.
    command = [sys.executable, "-S", "-P", str(WORKER), name]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=folder, env=environment) as process:
        yield process
