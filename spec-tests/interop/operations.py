"""Table operations, each spelled once for Spark and once for deltaic."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa


@dataclass(frozen=True)
class Operation:
    sql: str
    """The Spark statement. `{t}` is the table, and the view `source` holds the rows."""
    command: Sequence[str]
    """The deltaic command without its table and its input file."""
    source: pa.Table | None = None

    def __str__(self) -> str:
        return self.sql + (f" with {self.source.to_pylist()}" if self.source else "")


def repeated(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def enabled(*names: str) -> dict[str, str]:
    """Table properties that are set to true."""
    return {f"delta.{name}": "true" for name in names}


def create(
    columns: str,
    properties: Mapping[str, str] | None = None,
    partition_by: str = "",
    cluster_by: str = "",
) -> Operation:
    sql = f"CREATE TABLE {{t}} ({columns}) USING delta"
    command = ["create", "--schema", columns]
    if partition_by:
        sql += f" PARTITIONED BY ({partition_by})"
        command += ["--partition-by", partition_by]
    if cluster_by:
        sql += f" CLUSTER BY ({cluster_by})"
        command += ["--cluster-by", cluster_by]
    if properties:
        sql += f" TBLPROPERTIES ({quoted_pairs(properties)})"
        command += repeated("--property", (f"{key}={value}" for key, value in properties.items()))
    return Operation(sql, command)


def quoted_pairs(properties: Mapping[str, str]) -> str:
    return ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())


def column_list(rows: pa.Table) -> str:
    return ", ".join(f"`{name}`" for name in rows.column_names)


def append(rows: pa.Table) -> Operation:
    """Columns that `rows` lacks are left for the engine to fill."""
    return Operation(
        f"INSERT INTO {{t}} ({column_list(rows)}) SELECT * FROM source", ["write"], rows
    )


def overwrite(rows: pa.Table) -> Operation:
    sql = f"INSERT OVERWRITE {{t}} ({column_list(rows)}) SELECT * FROM source"
    return Operation(sql, ["write", "--mode", "overwrite"], rows)


def replace_where(rows: pa.Table, predicate: str) -> Operation:
    """For Spark, `rows` must have all the table's columns in their order."""
    sql = f"INSERT INTO {{t}} REPLACE WHERE {predicate} SELECT * FROM source"
    return Operation(sql, ["write", "--mode", "overwrite", "--replace-where", predicate], rows)


UPSERT = ("MATCHED THEN UPDATE SET *", "NOT MATCHED THEN INSERT *")


def merge(
    rows: pa.Table, *clauses: str, on: str = "t.id = s.id", evolve: bool = False
) -> Operation:
    whens = " ".join(f"WHEN {clause}" for clause in clauses or UPSERT)
    verb = "MERGE WITH SCHEMA EVOLUTION" if evolve else "MERGE"
    command = ["merge", "--on", on, *repeated("--when", clauses), *(["--evolve"] if evolve else [])]
    return Operation(f"{verb} INTO {{t}} t USING source s ON {on} {whens}", command, rows)


def update(*assignments: str, where: str) -> Operation:
    sql = f"UPDATE {{t}} SET {', '.join(assignments)} WHERE {where}"
    return Operation(sql, ["update", *repeated("--set", assignments), "--where", where])


def delete(where: str) -> Operation:
    return Operation(f"DELETE FROM {{t}} WHERE {where}", ["delete", "--where", where])


def alter(clause: str) -> Operation:
    return Operation(f"ALTER TABLE {{t}} {clause}", ["alter", clause])


def set_properties(properties: Mapping[str, str]) -> Operation:
    return alter(f"SET TBLPROPERTIES ({quoted_pairs(properties)})")


def optimize(zorder_by: str = "") -> Operation:
    if zorder_by:
        sql = f"OPTIMIZE {{t}} ZORDER BY ({zorder_by})"
        return Operation(sql, ["optimize", "--zorder-by", zorder_by])
    return Operation("OPTIMIZE {t}", ["optimize"])


def restore(version: int) -> Operation:
    sql = f"RESTORE TABLE {{t}} TO VERSION AS OF {version}"
    return Operation(sql, ["restore", "--version", str(version)])


def vacuum_everything() -> Operation:
    return Operation("VACUUM {t} RETAIN 0 HOURS", ["vacuum", "--retain", "0s", "--force"])
