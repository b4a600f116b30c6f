"""PostgreSQL, with logical decoding."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .install import CACHE
from .process import free_port, running

BIN = CACHE / "postgres/env/bin"
USER = "postgres"

# It refuses to run as root, so it runs where root has another number.
NOT_ROOT = ["unshare", "--user", "--map-user=65534", "--map-group=65534"]


@dataclass(frozen=True)
class Postgres:
    port: int

    def __call__(self, sql: str) -> str:
        """Runs statements, each in a transaction of its own, and gives the rows, one a line."""
        place = ["--host=127.0.0.1", f"--port={self.port}", f"--username={USER}"]
        done = subprocess.run(
            [BIN / "psql", *place, "-XqAt", "--set=ON_ERROR_STOP=1"],
            input=sql,
            env=os.environ | {"PGTZ": "UTC", "PGCLIENTENCODING": "UTF8"},
            capture_output=True,
            encoding="utf-8",
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout


@contextmanager
def start(directory: Path) -> Iterator[Postgres]:
    port, data = free_port(), directory / "data"
    create = ["--no-sync", "--auth=trust", f"--username={USER}", "--encoding=UTF8", "--no-locale"]
    subprocess.run([*NOT_ROOT, BIN / "initdb", *create, data], check=True, capture_output=True)
    settings = {
        "port": port,
        "listen_addresses": "127.0.0.1",
        "unix_socket_directories": "",
        "wal_level": "logical",
        "fsync": "off",
    }
    flags = [f"--{name}={value}" for name, value in settings.items()]
    command = [*NOT_ROOT, BIN / "postgres", "-D", data, *flags]
    with running(command, directory, lambda output: "ready to accept connections" in output):
        yield Postgres(port)
