"""Runs a command beside one store: `run --with STORE COMMAND...`.

The command finds the store's root in DELTAIC_TEST_URL, and its options, as JSON, in
DELTAIC_TEST_OPTIONS. For `kafka`, the root is an empty topic.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from harness import azurite, gcs, hdfs, kafka, minio
from harness.process import isolate_environment
from harness.store import Store


def start(name: str, stack: ExitStack, directory: Path) -> Store:
    if name == "gcs":
        return stack.enter_context(gcs.start(start("minio", stack, directory)))
    if name == "kafka":
        broker = stack.enter_context(kafka.start(directory))
        return Store(broker.address(broker.new_topic(partitions=4)), broker.brokers, {})
    starters = {"minio": minio.start, "azurite": azurite.start, "hdfs": hdfs.start}
    return stack.enter_context(starters[name](directory))


def main() -> int:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        isolate_environment(directory)
        store = start(sys.argv[1], stack, directory)
        return subprocess.call(sys.argv[2:], env=os.environ | store.variables())


if __name__ == "__main__":
    sys.exit(main())
