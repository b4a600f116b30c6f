"""The command under test."""

import json
import os
import subprocess
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

Rows = Iterable[dict[str, Any]]


def rows(*ids: int) -> list[dict[str, Any]]:
    return [{"id": id} for id in ids]


@dataclass(frozen=True)
class Deltaic:
    """Runs commands with fixed storage options and environment variables."""

    options: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)

    def command(self, *arguments: str) -> list[str]:
        options = [f"--option={name}={value}" for name, value in self.options.items()]
        return [os.environ["DELTAIC"], *arguments, *options]

    @contextmanager
    def running(self, *arguments: str) -> Iterator[subprocess.Popen[str]]:
        """The command in the background. It is killed when the block ends."""
        pipes: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(self.command(*arguments), text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def ids(self, table: str) -> list[int]:
        """Empty if there is no table yet."""
        done = self.attempt("read", table, "--columns=id", "--format=csv")
        return sorted(map(int, done.stdout.split()[1:]))

    def wait_for_rows(self, table: str, count: int, *running: subprocess.Popen[str]) -> None:
        deadline = time.monotonic() + 120
        while len(self.ids(table)) < count:
            for process in running:
                assert process.poll() is None, process.communicate()[1]
            assert time.monotonic() < deadline, f"{len(self.ids(table))} rows of {count}"
            time.sleep(0.1)

    def attempt(self, *arguments: str, input: Rows = ()) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            self.command(*arguments),
            input="".join(json.dumps(row) + "\n" for row in input),
            env=os.environ | self.variables,
            capture_output=True,
            text=True,
            timeout=240,
        )

    def __call__(self, *arguments: str, input: Rows = ()) -> str:
        done = self.attempt(*arguments, input=input)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refusal(self, *arguments: str, input: Rows = (), status: int = 1) -> str:
        """What a command that has to fail says."""
        done = self.attempt(*arguments, input=input)
        assert done.returncode == status, (done.returncode, done.stdout, done.stderr)
        return done.stderr

    def report(self, *arguments: str, input: Rows = ()) -> Any:
        return json.loads(self(*arguments, "--json", input=input).splitlines()[-1])

    def write(self, table: str, input: Rows, *arguments: str) -> Any:
        return self.report("write", table, "-", "--format=ndjson", *arguments, input=input)

    def refused_write(self, table: str, *arguments: str, status: int = 1) -> str:
        arguments = ("write", table, "-", "--format=ndjson", *arguments)
        return self.refusal(*arguments, input=rows(-1), status=status)

    def read(self, table: str, *arguments: str) -> list[dict[str, Any]]:
        lines = self("read", table, "--format=ndjson", *arguments).splitlines()
        return sorted(map(json.loads, lines), key=lambda row: row["id"])

    def version(self, table: str) -> int:
        return int(self.report("describe", table)["version"])

    def race(self, table: str, writers: int, appends: int, first_id: int = 0) -> list[int]:
        """Appends rows with consecutive ids, one a process, and gives the versions made."""

        def writer(first: int) -> list[int]:
            ids = range(first, first + appends)
            return [self.write(table, rows(id))["version"] for id in ids]

        with ThreadPoolExecutor(writers) as pool:
            made = pool.map(writer, range(first_id, first_id + writers * appends, appends))
            return sorted(version for versions in made for version in versions)
