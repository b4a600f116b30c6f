"""The deltaic command, with the same methods as the Spark peer."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from operations import Operation
from peers import Refused

TIMEOUT_SECONDS = 300


class Deltaic:
    name = "deltaic"

    def __init__(self) -> None:
        self._binary = os.environ["DELTAIC"]

    def run(self, *arguments: object) -> bytes:
        """Standard output. A refusal raises `Refused`; any other failure fails the test."""
        words = [str(argument) for argument in arguments]
        done = subprocess.run(
            [self._binary, *words], capture_output=True, timeout=TIMEOUT_SECONDS, check=False
        )
        message = f"deltaic {words}: {done.stderr.decode()}{done.stdout[:2000].decode('latin-1')}"
        if done.returncode == 1:
            raise Refused(message)
        assert done.returncode == 0, f"status {done.returncode} from {message}"
        return done.stdout

    def apply(self, table: Path, *operations: Operation) -> None:
        for operation in operations:
            verb, *options = operation.command
            if operation.source is None:
                self.run(verb, table, *options)
            else:
                self._run_with_rows(verb, table, operation.source, *options)

    def write(self, table: Path, rows: pa.Table, *options: object) -> None:
        self._run_with_rows("write", table, rows, *options)

    def _run_with_rows(self, verb: str, table: Path, rows: pa.Table, *options: object) -> None:
        with tempfile.NamedTemporaryFile(suffix=".parquet") as file:
            pq.write_table(rows, file.name)
            self.run(verb, table, file.name, *options)

    def _rows(self, *arguments: object) -> pa.Table:
        output = self.run(*arguments, "--format", "arrow", "--variant", "json")
        return pa.ipc.open_stream(output).read_all()

    def read(self, table: Path, *options: object) -> pa.Table:
        return self._rows("read", table, *options)

    def changes(self, table: Path, first: int, last: int) -> pa.Table:
        feed = self._rows("changes", table, "--from", first, "--to", last)
        return feed.drop_columns("_commit_timestamp")

    def describe(self, table: Path) -> Any:
        return json.loads(self.run("describe", table, "--json"))

    def files(self, table: Path) -> list[Path]:
        lines = self.run("files", table, "--json").splitlines()
        return [table / unquote(json.loads(line)["path"]) for line in lines]

    def checkpoint(self, table: Path) -> None:
        self.run("checkpoint", table)

    def verify(self, table: Path) -> None:
        self.run("verify", table, "--data")
