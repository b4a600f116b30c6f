"""The part of Unity Catalog that deltaic and the tests use, from its OpenAPI specification."""

import json
import re
import threading
import uuid
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from .web import Reply, Request, json_reply

API = "/api/2.1/unity-catalog"
MAX_UNPUBLISHED = 10

Json = dict[str, Any]


def refusal(status: int, kind: str) -> Reply:
    return json_reply({"error": {"message": kind, "type": kind, "code": status}}, status)


@dataclass
class Table:
    metadata: Json
    commits: list[Json] = field(default_factory=list)
    latest: int = 0

    def state(self) -> Reply:
        log = {"commits": self.commits[::-1], "latest-table-version": self.latest}
        return json_reply({"metadata": self.metadata} | log)

    def summary(self) -> Reply:
        names = {"table_id": "table-uuid", "table_type": "table-type"}
        names |= {"storage_location": "location", "properties": "properties"}
        summary = {name: self.metadata[key] for name, key in names.items()}
        return json_reply(summary | {"data_source_format": "DELTA"})

    def update(self, body: Json) -> Reply:
        wanted = {"type": "assert-table-uuid", "uuid": self.metadata["table-uuid"]}
        if wanted not in body["requirements"]:
            return refusal(409, "UpdateRequirementConflictException")
        updates = {update["action"]: update for update in body["updates"]}
        if commit := updates.get("add-commit", {}).get("commit"):
            if commit["version"] <= self.latest:
                return refusal(409, "CommitVersionConflictException")
            if commit["version"] > self.latest + 1:
                return refusal(400, "InvalidParameterValueException")
            if len(self.commits) >= MAX_UNPUBLISHED:
                return refusal(429, "ResourceExhaustedException")
            self.commits.append(commit)
            self.latest += 1
        for update in updates.values():
            self.apply(update)
        return self.state()

    def apply(self, update: Json) -> None:
        properties = self.metadata["properties"]
        match update["action"]:
            case "set-latest-backfilled-version":
                published = update["latest-published-version"]
                self.commits = [c for c in self.commits if c["version"] > published]
            case "set-columns":
                self.metadata["columns"] = update["columns"]
            case "set-properties":
                properties.update(update["updates"])
            case "remove-properties":
                for name in update["removals"]:
                    del properties[name]
            case "set-protocol":
                for feature in update["protocol"]["writer-features"]:
                    properties[f"delta.feature.{feature}"] = "supported"


class UnityMock:
    """Keeps managed tables below `root`, and vends `keys` for every table."""

    def __init__(self, root: str, keys: dict[str, str]) -> None:
        self.root, self.lock = root, threading.Lock()
        self.keys = {name.removeprefix("aws_"): value for name, value in keys.items()}
        self.tables: dict[str, Table] = {}

    def __call__(self, request: Request) -> Reply:
        with self.lock:
            path = request.path.removeprefix(API)
            return self.route(request.method, path, json.loads(request.body or "{}"))

    def route(self, method: str, path: str, body: Json) -> Reply:
        if path in ("/catalogs", "/schemas"):
            return json_reply(body)
        if path == "/temporary-table-credentials":
            return json_reply({"aws_temp_credentials": self.keys})
        if path.endswith("/staging-tables"):
            id = str(uuid.uuid4())
            return json_reply({"table-id": id, "location": f"{self.root}/{id}"})
        if path.endswith("/tables"):
            return self.create(body)
        name = unquote(re.split("[/.]", path)[-1])
        if (table := self.tables.get(name)) is None:
            return refusal(404, "NoSuchTableException")
        if path.startswith("/tables/"):
            return table.summary()
        return table.update(body) if method == "POST" else table.state()

    def create(self, body: Json) -> Reply:
        id = body["properties"].get("io.unitycatalog.tableId") or str(uuid.uuid4())
        table = self.tables[body["name"]] = Table(body | {"table-uuid": id})
        table.apply({"action": "set-protocol", "protocol": body["protocol"]})
        return table.state()
