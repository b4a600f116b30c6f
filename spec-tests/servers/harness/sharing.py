"""A Delta Sharing server written from the protocol, for tables on local disk.

It stands in for the reference server, whose jar could not be installed. It reads only JSON commits,
ignores every hint, lists one item a page, and serves the files itself.
"""

import base64
import json
import string
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from .web import Reply, Request, json_reply, serving

TOKEN = "test-token"

_LETTERS = string.ascii_lowercase + string.ascii_uppercase
_Z85_TO_BASE85 = str.maketrans(
    string.digits + _LETTERS + ".-:+=^!/*?&<>()[]{}@%$#",
    string.digits + _LETTERS.swapcase() + "!#$%&()*+-;<=>?@^_`{|}~",
)

Action = tuple[int, str, dict[str, Any]]  # the version, the kind, and its fields


def _actions(table: Path) -> list[Action]:
    return [
        (int(commit.stem), kind, fields)
        for commit in sorted(table.glob("_delta_log/" + "[0-9]" * 20 + ".json"))
        for line in commit.read_text().splitlines()
        for kind, fields in json.loads(line).items()
    ]


def _live_files(actions: list[Action]) -> list[Action]:
    newest = {
        (fields["path"], str(fields.get("deletionVector"))): (version, kind, fields)
        for version, kind, fields in actions
        if kind in ("add", "remove")
    }
    return [action for action in newest.values() if action[1] == "add"]


def _changed_files(actions: list[Action], first: int) -> list[Action]:
    recorded = {version for version, kind, _ in actions if kind == "cdc"}
    return [
        (version, kind, fields)
        for version, kind, fields in actions
        if version >= first
        and (kind == "cdc" or (fields.get("dataChange") and version not in recorded))
    ]


def _file_line(action: Action, root: str, is_delta: bool, is_change: bool) -> dict[str, Any]:
    def url(path: str) -> str:
        return f"{root}/{path}?X-Amz-Signature=test"

    version, kind, fields = action
    line = {"id": fields["path"], "version": version, "timestamp": 1000 * version}
    if not is_delta:
        line |= {name: fields.get(name) for name in ("size", "partitionValues", "stats")}
        name = kind.replace("cdc", "cdf") if is_change else "file"
        return {name: line | {"url": url(fields["path"])}}
    fields = fields | {"path": url(fields["path"])}
    if (vector := fields.get("deletionVector")) and vector["storageType"] == "u":
        prefix, encoded = vector["pathOrInlineDv"][:-20], vector["pathOrInlineDv"][-20:]
        id = uuid.UUID(bytes=base64.b85decode(encoded.translate(_Z85_TO_BASE85)))
        path = f"{prefix}/deletion_vector_{id}.bin".lstrip("/")
        fields["deletionVector"] = vector | {
            "storageType": "p",
            "pathOrInlineDv": url(path),
        }
        line["deletionVectorFileId"] = path
    return {"file": line | {"deltaSingleAction": {kind: fields}}}


def _table_call(request: Request, table: Path, name: str, call: str) -> Reply:
    actions = _actions(table)
    asked = json.loads(request.body or "{}") | request.query
    last = int(asked.get("version", asked.get("endingVersion", actions[-1][0])))
    actions = [action for action in actions if action[0] <= last]
    newest = {kind: fields for _, kind, fields in actions}
    protocol, metadata = newest["protocol"], newest["metaData"]

    stated = request.headers.get("delta-sharing-capabilities", "").lower()
    capabilities = dict(part.partition("=")[::2] for part in stated.split(";"))
    formats = capabilities.get("responseformat", "parquet").split(",")
    is_delta = "parquet" not in formats or protocol["minReaderVersion"] > 1
    if is_delta and ("delta" not in formats or "readerfeatures" not in capabilities):
        return json_reply({"errorCode": "INVALID", "message": "this needs the delta format"}, 400)

    first = int(asked.get("startingVersion", last))
    lines = [{"protocol": {"minReaderVersion": 1}}, {"metaData": metadata}]
    if is_delta:
        wrapped = {"deltaMetadata": metadata, "version": first}
        lines = [{"protocol": {"deltaProtocol": protocol}}, {"metaData": wrapped}]
    files = {"query": _live_files(actions), "changes": _changed_files(actions, first)}
    root = f"http://{request.headers['host']}/files/{name}"
    lines += [_file_line(file, root, is_delta, call == "changes") for file in files.get(call, [])]
    headers = {
        "delta-table-version": str(first),
        "delta-sharing-capabilities": f"responseformat={'delta' if is_delta else 'parquet'}",
    }
    return Reply(200, "".join(json.dumps(line) + "\n" for line in lines).encode(), headers)


def _page(request: Request, items: list[dict[str, str]]) -> Reply:
    place = int(request.query.get("pageToken", 0))
    more = {"nextPageToken": str(place + 1)} if place + 1 < len(items) else {}
    return json_reply({"items": items[place : place + 1], **more})


def _file(request: Request, path: Path) -> Reply:
    content = path.read_bytes()
    if "range" not in request.headers:
        return Reply(200, content, {"accept-ranges": "bytes"})
    first, last = request.headers["range"].removeprefix("bytes=").split("-")
    start = int(first) if first else max(len(content) - int(last), 0)
    part = content[start : int(last) + 1 if first and last else None]
    stated = f"bytes {start}-{start + len(part) - 1}/{len(content)}"
    return Reply(206, part, {"content-range": stated})


@contextmanager
def start(tables: dict[str, Path]) -> Iterator[str]:
    """Shares each table as `share.schema.NAME`, and gives the endpoint."""

    def answer(request: Request) -> Reply:
        is_authorized = request.headers.get("authorization") == f"Bearer {TOKEN}"
        match [unquote(part) for part in request.path.split("/")[1:]]:
            case ["files", name, *path] if "authorization" not in request.headers:
                return _file(request, tables[name].joinpath(*path))
            case _ if not is_authorized:
                return json_reply({"errorCode": "UNAUTHENTICATED", "message": "bad token"}, 401)
            case ["api", "shares"]:
                return _page(request, [{"name": "share"}])
            case ["api", "shares", "share", "all-tables"]:
                place = {"share": "share", "schema": "schema"}
                return _page(request, [{"name": name, **place} for name in tables])
            case ["api", "shares", "share", "schemas", "schema", "tables", name, call]:
                return _table_call(request, tables[name], name, call)
        return json_reply({"errorCode": "NOT_FOUND", "message": request.path}, 404)

    with serving(answer) as url:
        yield f"{url}/api"
