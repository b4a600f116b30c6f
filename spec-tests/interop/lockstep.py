"""Runs each operation with both engines, on two copies of one table, and compares the results."""

import shutil
from pathlib import Path
from typing import Any

import delta_log
from operations import Operation
from peers import Refused
from peers.deltaic import Deltaic
from peers.spark import Spark
from rows import assert_same_records, assert_same_rows

Engine = Deltaic | Spark

# The other metrics depend on how an engine lays out its files.
ROW_METRICS = (
    "numTargetRowsInserted",
    "numTargetRowsUpdated",
    "numTargetRowsDeleted",
    "numUpdatedRows",
    "numDeletedRows",
)


class Lockstep:
    """Each engine reads the copy that the other changed, so a step tests writing and reading."""

    def __init__(self, deltaic: Deltaic, spark: Spark, table: Path) -> None:
        self.table = table
        self._deltaic, self._spark = deltaic, spark
        self._steps = 0

    def step(self, operation: Operation, keep: Engine) -> bool:
        """Goes on with the copy that `keep` changed. Returns false if both engines refused."""
        self._steps += 1
        what = f"step {self._steps}, {operation}"
        before = delta_log.latest_version(self.table)
        ours, our_refusal = self._apply_to_copy(self._deltaic, operation)
        theirs, their_refusal = self._apply_to_copy(self._spark, operation)
        if our_refusal or their_refusal:
            assert our_refusal and their_refusal, f"{what}: only {our_refusal or their_refusal}"
            assert delta_log.latest_version(ours) == before, f"{what}: refused, yet committed"
            return False

        assert_same_rows(self._spark.read(ours), self._deltaic.read(theirs), f"{what}: rows")
        if self._has_feed():
            our_feed = changes_after(self._spark, ours, before)
            their_feed = changes_after(self._deltaic, theirs, before)
            assert_same_records(our_feed, their_feed, f"{what}: feed")
        if operation.command[0] in ("merge", "update", "delete"):
            counts = row_metrics(ours, before), row_metrics(theirs, before)
            assert counts[0] == counts[1], f"{what}: our metrics and Spark's are {counts}"
        self._deltaic.verify(ours)
        self._deltaic.verify(theirs)
        self.table = ours if keep is self._deltaic else theirs
        return True

    def _apply_to_copy(self, engine: Engine, operation: Operation) -> tuple[Path, Refused | None]:
        copy = self.table.with_name(f"step-{self._steps}-{engine.name}")
        shutil.copytree(self.table, copy)
        try:
            engine.apply(copy, operation)
        except Refused as refusal:
            return copy, refusal
        return copy, None

    def _has_feed(self) -> bool:
        properties = delta_log.actions(self.table, "metaData")[-1]["configuration"]
        return bool(properties.get("delta.enableChangeDataFeed") == "true")


def changes_after(reader: Engine, table: Path, version: int) -> list[Any]:
    """An engine may or may not commit an operation that changes nothing."""
    latest = delta_log.latest_version(table)
    if latest == version:
        return []
    feed = reader.changes(table, version + 1, latest)
    return list(feed.drop_columns("_commit_version").to_pylist())


def row_metrics(table: Path, version: int) -> dict[str, int]:
    if delta_log.latest_version(table) == version:
        return {}
    metrics = delta_log.actions(table, "commitInfo", version + 1)[0]["operationMetrics"]
    return {name: int(metrics[name]) for name in ROW_METRICS if int(metrics.get(name, 0))}
