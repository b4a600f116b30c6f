"""moto, for AWS Glue."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .process import free_port, is_listening, running


@contextmanager
def start(directory: Path) -> Iterator[str]:
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with running(command, directory, lambda _: is_listening(port)):
        yield f"http://127.0.0.1:{port}"
