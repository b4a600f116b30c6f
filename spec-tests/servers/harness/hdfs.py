"""A Hadoop mini cluster, for WebHDFS."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .install import CACHE
from .process import free_port, java, running
from .store import Store

USER = "alice"


@contextmanager
def start(directory: Path) -> Iterator[Store]:
    port, jars = free_port(), CACHE / "hdfs/lib"
    command = java(directory, f"{jars}:{jars}/*", "MiniCluster", "data", str(port), USER)
    with running(command, directory, lambda output: "cluster is ready" in output):
        address = f"127.0.0.1:{port}"
        yield Store(f"webhdfs://{address}/tables", f"http://{address}", {"webhdfs_user": USER})
