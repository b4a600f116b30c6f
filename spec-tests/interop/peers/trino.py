"""A Trino server with only its Delta Lake connector, on local files."""

import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import trino

from peers import installed

PORT = 8080
START_SECONDS = 600

SERVER = {
    "coordinator": "true",
    "node.environment": "test",
    "node.internal-address": "127.0.0.1",
    "http-server.http.port": PORT,
    "http-server.log.enabled": "false",
    "discovery.uri": f"http://127.0.0.1:{PORT}",
    "plugin.dir": "plugin",
    "catalog.config-dir": "catalog",
}
CATALOG = {
    "connector.name": "delta_lake",
    "hive.metastore": "file",
    "delta.register-table-procedure.enabled": "true",
}
JVM_OPTIONS = [
    "-Xmx2g",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseG1GC",
    "-Djdk.attach.allowAttachSelf=true",
    "-Dfile.encoding=UTF-8",
    "-Duser.timezone=UTC",
]


class Trino:
    def __init__(self) -> None:
        self._connection = trino.dbapi.connect(
            host="127.0.0.1",
            port=PORT,
            user="test",
            catalog="delta",
            schema="sales",
            timezone="UTC",
        )

    def query(self, sql: str) -> list[dict[str, Any]]:
        cursor = self._connection.cursor().execute(sql)
        rows = cursor.fetchall()
        names = [column.name for column in cursor.description or []]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def can_scan(self) -> bool:
        """A node is listed as active some seconds before it is given the catalog's work."""
        try:
            self.query("CREATE SCHEMA IF NOT EXISTS sales")
            self.query("CREATE TABLE IF NOT EXISTS ready AS SELECT 1 AS id")
            return bool(self.query("SELECT * FROM ready"))
        except trino.exceptions.TrinoQueryError:
            return False

    def register(self, table: Path) -> str:
        """A new name each time, so that nothing is answered from a cache."""
        name = f"t{uuid.uuid4().hex}"
        self.query(f"CALL system.register_table('sales', '{name}', 'file://{table}')")
        return name

    def read(self, table: Path) -> pa.Table:
        return pa.Table.from_pylist(self.query(f"SELECT * FROM {self.register(table)}"))


def write_properties(file: Path, properties: dict[str, Any]) -> None:
    file.parent.mkdir(exist_ok=True)
    file.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))


@contextmanager
def running_trino(folder: Path) -> Iterator[Trino]:
    home, log = installed("trino") / "opt/trino-server", folder / "server.log"
    write_properties(folder / "config.properties", SERVER)
    metastore = {"hive.metastore.catalog.dir": f"file://{folder}/metastore"}
    write_properties(folder / "catalog/delta.properties", CATALOG | metastore)
    (folder / "plugin").mkdir()
    (folder / "plugin/delta-lake").symlink_to(home / "plugin/delta-lake")
    command = ["java", *JVM_OPTIONS, "-Dconfig=config.properties", "-cp", f"{home}/lib/*"]
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, "io.trino.server.TrinoServer"], cwd=folder, stdout=output, stderr=output
        )
    try:
        client, deadline = Trino(), time.monotonic() + START_SECONDS
        while "SERVER STARTED" not in log.read_text() or not client.can_scan():
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Trino did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.5)
        yield client
    finally:
        server.kill()
        server.wait()
