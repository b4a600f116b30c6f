"""A mock of the two calls that consumers make, from Confluent's "Schema Registry API Reference"."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from .web import Reply, Request, json_reply


@dataclass
class Registry:
    schemas: list[dict[str, Any]] = field(default_factory=list)
    subjects: dict[str, dict[str, Any]] = field(default_factory=dict)
    authorization: str | None = None
    # So many requests fail before it answers again.
    outages: int = 0

    def add(self, text: str, kind: str = "AVRO", references: dict[str, str] | None = None) -> bytes:
        """Registers a schema and those that it names, and gives the frame of its messages."""
        schema: dict[str, Any] = {"schema": text} | ({} if kind == "AVRO" else {"schemaType": kind})
        for name, other in (references or {}).items():
            self.subjects[name] = {"schema": other}
            schema.setdefault("references", []).append(
                {"name": name, "subject": name, "version": 1}
            )
        self.schemas.append(schema)
        return b"\0" + len(self.schemas).to_bytes(4, "big")

    def __call__(self, request: Request) -> Reply:
        if self.outages > 0:
            self.outages -= 1
            return json_reply({"error_code": 50001, "message": "Error in the backend"}, 500)
        if request.headers.get("authorization") != self.authorization:
            return json_reply({"error_code": 401, "message": "Unauthorized"}, 401)
        match request.path.split("/")[1:]:
            case ["schemas", "ids", id] if 0 < int(id) <= len(self.schemas):
                return json_reply(self.schemas[int(id) - 1])
            case ["schemas", "ids", _]:
                return json_reply({"error_code": 40403, "message": "Schema not found"}, 404)
            case ["subjects", subject, "versions", "1"]:
                return json_reply(self.subjects[unquote(subject)])
        return json_reply({"error_code": 404, "message": "HTTP 404 Not Found"}, 404)
