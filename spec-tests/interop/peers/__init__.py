"""The engines, each behind a small class or function that answers in Arrow."""

import os
from pathlib import Path


class Refused(Exception):
    """An engine declined an operation, and said why."""


def installed(name: str) -> Path:
    """A folder that the `run` script filled."""
    return Path(os.environ["DELTAIC_PEERS"]) / name
