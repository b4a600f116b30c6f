"""Unity Catalog: the real server if DELTAIC_UNITY_CLASSPATH names its jars, or else a mock."""

import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .minio import BUCKET, client, temporary_keys
from .process import is_listening, java, running
from .store import Store
from .unity_mock import API, UnityMock
from .web import Request, forward, serving

SCHEMA = "/delta/v1/catalogs/main/schemas/shop"

# The real server takes the next port too, so this one lies outside the range of `free_port`.
PORT = 8080

COLUMNS = {
    "type": "struct",
    "fields": [{"name": "id", "type": "long", "nullable": True, "metadata": {}}],
}
READER_FEATURES = ["catalogManaged", "deletionVectors", "v2Checkpoint", "vacuumProtocolCheck"]
WRITER_FEATURES = [*READER_FEATURES, "inCommitTimestamp", "domainMetadata", "rowTracking"]
PROPERTIES = {
    "delta.checkpointPolicy": "v2",
    "delta.checkpoint.writeStatsAsJson": "true",
    "delta.checkpoint.writeStatsAsStruct": "true",
    "delta.checkpointInterval": "5",
    "delta.enableDeletionVectors": "true",
    "delta.enableInCommitTimestamps": "true",
    "delta.enableRowTracking": "true",
    "delta.rowTracking.materializedRowIdColumnName": "_row-id",
    "delta.rowTracking.materializedRowCommitVersionColumnName": "_row-version",
}


@dataclass(frozen=True)
class Unity:
    """A catalog whose schema `main.shop` keeps its tables in MinIO."""

    endpoint: str
    minio: Store

    @property
    def options(self) -> dict[str, str]:
        """No keys: the catalog vends them."""
        return {"unity_url": self.endpoint, "aws_endpoint": self.minio.endpoint}

    def call(self, path: str, body: Any = None) -> Any:
        request = Request("POST" if body else "GET", API + path)
        if body:
            request.headers["content-type"] = "application/json"
            request.body = json.dumps(body).encode()
        reply = forward(request, self.endpoint)
        assert reply.status in (200, 201), reply
        return json.loads(reply.body)

    def state(self, table: str) -> Any:
        return self.call(f"{SCHEMA}/tables/{table.rpartition('.')[2]}")

    def external_table(self, location: str) -> str:
        protocol = {"min-reader-version": 1, "min-writer-version": 7, "writer-features": []}
        return self._register(f"t{uuid.uuid4().hex}", location, "EXTERNAL", protocol, {})

    def managed_table(self) -> tuple[str, str]:
        """Creates an empty catalog-managed table as an engine would. Gives name and location."""
        name = f"t{uuid.uuid4().hex}"
        staged = self.call(f"{SCHEMA}/staging-tables", {"name": name})
        id, location, now = staged["table-id"], staged["location"], int(time.time() * 1000)
        properties = PROPERTIES | {"io.unitycatalog.tableId": id}
        features = {"readerFeatures": READER_FEATURES, "writerFeatures": WRITER_FEATURES}
        metadata = {"id": id, "format": {"provider": "parquet", "options": {}}}
        metadata |= {"schemaString": json.dumps(COLUMNS), "partitionColumns": []}
        actions = [
            {"commitInfo": {"inCommitTimestamp": now, "txnId": str(uuid.uuid4())}},
            {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}},
            {"metaData": metadata | {"configuration": properties}},
        ]
        key = location.removeprefix(f"{self.minio.root}/") + f"/_delta_log/{0:020}.json"
        body = "\n".join(map(json.dumps, actions))
        client(self.minio.endpoint).put_object(Bucket=BUCKET, Key=key, Body=body)
        protocol: dict[str, Any] = {"min-reader-version": 3, "min-writer-version": 7}
        protocol |= {"reader-features": READER_FEATURES, "writer-features": WRITER_FEATURES}
        return self._register(name, location, "MANAGED", protocol, properties), location

    def _register(self, name: str, location: str, kind: str, protocol: Any, properties: Any) -> str:
        table = {"name": name, "location": location, "table-type": kind, "columns": COLUMNS}
        table |= {"protocol": protocol, "properties": properties}
        self.call(f"{SCHEMA}/tables", table | {"last-commit-timestamp-ms": int(time.time() * 1000)})
        return f"uc://main.shop.{name}"


def _configure(directory: Path, root: str, keys: dict[str, str]) -> None:
    settings = {
        "server.env": "test",
        "server.authorization": "disable",
        "storage-root.tables": root,
        "s3.bucketPath.0": f"s3://{BUCKET}",
        "s3.region.0": "us-east-1",
        # With all three of these, the server vends them as they are and calls no STS.
        "s3.accessKey.0": keys["aws_access_key_id"],
        "s3.secretKey.0": keys["aws_secret_access_key"],
        "s3.sessionToken.0": keys["aws_session_token"],
    }
    (directory / "etc/conf").mkdir(parents=True)
    lines = (f"{name}={value}\n" for name, value in settings.items())
    (directory / "etc/conf/server.properties").write_text("".join(lines))


@contextmanager
def start(directory: Path, minio: Store) -> Iterator[Unity]:
    root, keys = f"{minio.root}/managed", temporary_keys(minio)
    with ExitStack() as stack:
        if classpath := os.environ.get("DELTAIC_UNITY_CLASSPATH"):
            _configure(directory, root, keys)
            main = "io.unitycatalog.server.UnityCatalogServer"
            command = java(directory, classpath, main, "--port", str(PORT))
            stack.enter_context(
                running(command, directory, lambda _: is_listening(PORT) and is_listening(PORT + 1))
            )
            endpoint = f"http://127.0.0.1:{PORT}"
        else:
            endpoint = stack.enter_context(serving(UnityMock(root, keys)))
        unity = Unity(endpoint, minio)
        unity.call("/catalogs", {"name": "main"})
        unity.call("/schemas", {"name": "shop", "catalog_name": "main"})
        yield unity
