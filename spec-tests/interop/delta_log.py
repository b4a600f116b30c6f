"""Looks at a table's log directly, so that a check does not rest on either engine."""

import json
from pathlib import Path
from typing import Any


def commit_file(table: Path, version: int) -> Path:
    return table / "_delta_log" / f"{version:020}.json"


def versions(table: Path) -> list[int]:
    stems = (file.stem for file in (table / "_delta_log").glob("*.json"))
    return sorted(int(stem) for stem in stems if stem.isdigit())


def latest_version(table: Path) -> int:
    return versions(table)[-1]


def actions(table: Path, kind: str, version: int | None = None) -> list[Any]:
    """The actions of one kind in one commit, or else in all of them, oldest first."""
    chosen = versions(table) if version is None else [version]
    lines = (line for v in chosen for line in commit_file(table, v).read_bytes().splitlines())
    return [action[kind] for action in map(json.loads, lines) if kind in action]


def drop_commits_before(table: Path, version: int) -> None:
    """Does what log clean-up would, which leaves a checkpoint as the only record."""
    for file in (table / "_delta_log").iterdir():
        number = file.name.lstrip(".")[:20]
        if number.isdigit() and int(number) < version:
            file.unlink()


def drop_checksums(table: Path) -> None:
    """Readers take metadata and even files from a checksum, where they can, and not the log."""
    for file in (table / "_delta_log").glob("*.crc"):
        file.unlink()


def keep_only_the_checkpoint(table: Path) -> None:
    """Makes a checkpoint of the newest version the only thing that a reader can go by."""
    drop_commits_before(table, latest_version(table))
    drop_checksums(table)
