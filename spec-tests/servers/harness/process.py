"""Server processes, and the environment that keeps every client on loopback."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

START_TIMEOUT = 180

# Nothing listens here.
NOWHERE = "127.0.0.1:9"


def isolate_environment(directory: Path) -> None:
    """Hides the user's credentials, and points each cloud's fallback at loopback."""
    if len(subprocess.check_output(["ip", "-o", "link", "show", "up"]).splitlines()) > 1:
        raise RuntimeError("this needs a network namespace: start it with spec-tests/servers/run")
    prefixes = ("AWS_", "AZURE_", "GOOGLE_", "DATABRICKS_", "UNITY_", "HADOOP_", "WEBHDFS_")
    for name in list(os.environ):
        if name.startswith(prefixes) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.update(
        HOME=str(directory),
        RUST_BACKTRACE="0",
        AWS_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_EC2_METADATA_SERVICE_ENDPOINT=f"http://{NOWHERE}",
        AWS_METADATA_ENDPOINT=f"http://{NOWHERE}",
        GCE_METADATA_HOST=NOWHERE,
        GCE_METADATA_IP=NOWHERE,
        IDENTITY_ENDPOINT=f"http://{NOWHERE}",
    )


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def java(directory: Path, classpath: str, *arguments: str) -> list[str]:
    """A JVM that starts quickly, and resolves names without DNS."""
    hosts = directory / "hosts"
    hosts.write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    flags = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g"]
    return ["java", *flags, f"-Djdk.net.hosts.file={hosts}", "-cp", classpath, *arguments]


@contextmanager
def running(
    command: Sequence[str | Path],
    directory: Path,
    ready: Callable[[str], bool],
    **variables: str,
) -> Iterator[None]:
    """Runs a server in `directory`, from when `ready(its output)` until the block ends."""
    log = directory / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=directory,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + START_TIMEOUT
        while not ready(text := log.read_text(errors="replace")):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{text[-3000:]}")
            time.sleep(0.1)
        yield
    finally:
        process.kill()
        process.wait()
