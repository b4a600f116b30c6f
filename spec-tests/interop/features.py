"""For each writer feature: a table that uses it, and what must hold of that table's rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

import operations as op
from operations import Operation, enabled

Row = dict[str, Any]

FIRST_ROWS = {1: 10, 2: 20, 3: 30, 4: 40}
"""The values of `n` by id that a table's creator writes."""


@dataclass(frozen=True)
class Feature:
    """A table of `id INT, n INT` and whatever else the feature needs."""

    names: Sequence[str]
    """What the protocol must support once the table is set up."""
    columns: str = "id INT, n INT"
    properties: Mapping[str, str] = field(default_factory=dict)
    partition_by: str = ""
    cluster_by: str = ""
    alterations: Sequence[Operation] = ()
    """Made after the first rows are in."""
    supplied: Mapping[str, tuple[pa.DataType, Callable[[int], Any]]] = field(default_factory=dict)
    """Further columns that writes supply: a type, and the value for an id."""
    computed: Callable[[Row], Row] = lambda row: {}
    """What the engine must have put in a row's other columns."""
    violations: Sequence[Operation] = ()

    def create(self) -> Operation:
        return op.create(self.columns, self.properties, self.partition_by, self.cluster_by)

    def rows(self, values: Mapping[int, int]) -> pa.Table:
        """The rows to write for these values of `n` by id."""
        columns = {"id": pa.array(values, pa.int32()), "n": pa.array(values.values(), pa.int32())}
        for name, (data_type, value_for) in self.supplied.items():
            columns[name] = pa.array([value_for(key) for key in values], data_type)
        return pa.table(columns)


def plain_rows(key: int | None, n: int | None) -> pa.Table:
    return pa.table({"id": pa.array([key], pa.int32()), "n": pa.array([n], pa.int32())})


NESTED_COLUMNS = "id INT, n INT, part STRING, st STRUCT<a: INT, b: ARRAY<INT>>, m MAP<STRING, INT>"
NESTED_VALUES: dict[str, tuple[pa.DataType, Callable[[int], Any]]] = {
    "part": (pa.string(), lambda key: "odd" if key % 2 else None),
    "st": (
        pa.struct({"a": pa.int32(), "b": pa.list_(pa.int32())}),
        lambda key: {"a": key, "b": [key, None]},
    ),
    "m": (pa.map_(pa.string(), pa.int32()), lambda key: [("k", key)]),
}


def nested(names: Sequence[str], properties: Mapping[str, str], **more: Any) -> Feature:
    return Feature(names, NESTED_COLUMNS, properties, "part", supplied=NESTED_VALUES, **more)


def mapped(mode: str) -> Feature:
    """Writes go by name to `m`, which is not the column that first had that name."""
    return nested(
        ["columnMapping"],
        {"delta.columnMapping.mode": mode},
        alterations=[
            op.alter("RENAME COLUMN m TO `old m`"),
            op.alter("ADD COLUMN m MAP<STRING, INT>"),
        ],
        computed=lambda row: (
            {"old m": [("k", row["id"])], "m": None} if row["id"] in FIRST_ROWS else {"old m": None}
        ),
    )


FEATURES = {
    "constraints": Feature(
        ["invariants", "checkConstraints"],
        "id INT NOT NULL, n INT",
        alterations=[op.alter("ADD CONSTRAINT positive CHECK (n > 0 AND id < 100)")],
        violations=[
            op.append(plain_rows(None, 1)),
            op.append(plain_rows(50, None)),
            op.update("n = -1", where="id = 1"),
        ],
    ),
    "generatedColumns": Feature(
        ["generatedColumns"],
        "id INT, n INT, twice BIGINT GENERATED ALWAYS AS (CAST(n AS BIGINT) * 2), "
        "parity INT GENERATED ALWAYS AS (id % 2)",
        partition_by="parity",
        computed=lambda row: {"twice": row["n"] * 2, "parity": row["id"] % 2},
        violations=[op.append(plain_rows(50, 1).append_column("twice", [[3]]))],
    ),
    "allowColumnDefaults": Feature(
        ["allowColumnDefaults"],
        "id INT, n INT, state STRING DEFAULT 'new', weight DOUBLE DEFAULT 1 + 0.5",
        {"delta.feature.allowColumnDefaults": "supported"},
        computed=lambda row: {"state": "new", "weight": 1.5},
    ),
    "identityColumns": Feature(
        ["identityColumns"],
        "id INT, n INT, "
        "serial BIGINT GENERATED ALWAYS AS IDENTITY (START WITH 100 INCREMENT BY -3)",
        violations=[op.append(plain_rows(50, 1).append_column("serial", [[1]]))],
    ),
    "changeDataFeed": nested(["changeDataFeed"], enabled("enableChangeDataFeed")),
    "columnMapping-name": mapped("name"),
    "columnMapping-id": mapped("id"),
    "deletionVectors": Feature(["deletionVectors"], properties=enabled("enableDeletionVectors")),
    "rowTracking": Feature(
        ["rowTracking", "domainMetadata"], properties=enabled("enableRowTracking")
    ),
    "v2Checkpoint": Feature(
        ["v2Checkpoint", "vacuumProtocolCheck", "inCommitTimestamp"],
        properties={
            "delta.checkpointPolicy": "v2",
            "delta.feature.vacuumProtocolCheck": "supported",
            "delta.enableInCommitTimestamps": "true",
        },
    ),
    "clustering": Feature(["clustering", "domainMetadata"], cluster_by="n,id"),
    "typeWidening": Feature(
        ["typeWidening", "timestampNtz"],
        "id INT, n INT, born DATE",
        enabled("enableTypeWidening") | {"delta.feature.timestampNtz": "supported"},
        alterations=[
            op.alter("ALTER COLUMN n TYPE BIGINT"),
            op.alter("ALTER COLUMN born TYPE TIMESTAMP_NTZ"),
        ],
    ),
    "icebergCompatV1": Feature(
        ["icebergCompatV1", "columnMapping"],
        "id INT, n INT, part STRING",
        enabled("enableIcebergCompatV1"),
        partition_by="part",
        supplied={"part": NESTED_VALUES["part"]},
        violations=[op.alter("ADD COLUMN list ARRAY<INT>")],
    ),
    "icebergCompatV2": nested(
        ["icebergCompatV2", "columnMapping"], enabled("enableIcebergCompatV2")
    ),
    "together": nested(
        ["rowTracking", "deletionVectors", "changeDataFeed", "columnMapping", "v2Checkpoint"],
        enabled("enableRowTracking", "enableDeletionVectors", "enableChangeDataFeed")
        | {"delta.columnMapping.mode": "name", "delta.checkpointPolicy": "v2"},
    ),
}
