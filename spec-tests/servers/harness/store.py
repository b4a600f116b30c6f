"""How a test reaches a store."""

import json
import uuid
from dataclasses import dataclass


@dataclass(frozen=True)
class Store:
    root: str
    endpoint: str
    options: dict[str, str]

    def new_table(self) -> str:
        return f"{self.root}/{uuid.uuid4().hex}"

    def variables(self) -> dict[str, str]:
        return {"DELTAIC_TEST_URL": self.root, "DELTAIC_TEST_OPTIONS": json.dumps(self.options)}
