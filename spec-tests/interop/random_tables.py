"""Seeded random tables, and operations on them."""

from datetime import UTC, datetime
from random import Random

import pyarrow as pa

import operations as op
from operations import Operation
from samples import EVERY_TYPE, NESTED, PRIMITIVES, TIMESTAMP, Columns, ddl, rows_of

KEYS = range(24)
PARTITIONABLE = ("i8", "i64", "flag", "day", "ts", "d9")

ZONES = ["America/Los_Angeles", "Asia/Kolkata", "Australia/Lord_Howe"]
GENERATED = {
    "DATE": "CAST(seen AS DATE)",
    "INT": "hour(seen)",
    "STRING": "date_format(seen, 'yyyy-MM')",
}

# Each is in another day or month in some of the zones. The third is when a clock is put back.
MOMENTS = [datetime(2024, 1, 1, 4), datetime(2024, 6, 30, 20), datetime(2024, 11, 3, 9, 30)]
SEEN = ("TIMESTAMP", TIMESTAMP, [moment.replace(tzinfo=UTC) for moment in MOMENTS])
VALUES = rows_of(EVERY_TYPE | {"seen": SEEN})

OPTIONAL_PROPERTIES = {
    "delta.enableDeletionVectors": ["true"],
    "delta.enableRowTracking": ["true"],
    "delta.enableInCommitTimestamps": ["true"],
    "delta.columnMapping.mode": ["name", "id"],
    "delta.checkpointPolicy": ["v2"],
    "delta.checkpointInterval": ["1", "2", "3"],
    "delta.checkpoint.writeStatsAsJson": ["false"],
    "delta.dataSkippingNumIndexedCols": ["0", "2"],
}


class RandomTable:
    """Has `id`, a counter `n` and a few columns of any type.

    A `foreign` one is in a zone other than UTC, with a partition that is generated from a time.
    """

    def __init__(self, seed: int, foreign: bool = False) -> None:
        self.random = random = Random(seed)
        names = random.sample(list(EVERY_TYPE), 4)
        self._columns: Columns = {name: EVERY_TYPE[name] for name in names[:3]}
        self._spare = names[3:]
        self._properties = {"delta.enableChangeDataFeed": "true"} | {
            key: random.choice(values)
            for key, values in OPTIONAL_PROPERTIES.items()
            if random.random() < 0.4
        }
        if any("TIMESTAMP_NTZ" in EVERY_TYPE[name][0] for name in self._spare):
            # Spark evolves to this type only if the feature is there; deltaic would add it.
            self._properties["delta.feature.timestampNtz"] = "supported"
        self._partitions = [
            n for n in self._columns if n in PARTITIONABLE and random.random() < 0.6
        ]
        self._restorable_from = 1
        self.zone, self._generated = "UTC", ""
        if foreign:
            self.zone = self._properties["deltaic.timeZone"] = random.choice(ZONES)
            data_type, sql = random.choice(list(GENERATED.items()))
            self._generated = f", part {data_type} GENERATED ALWAYS AS ({sql})"
            self._columns["seen"] = SEEN
            self._partitions.append("part")

    def pin(self, version: int) -> None:
        """Rules out restores to before `version`, whose schema is not the earlier ones'."""
        self._restorable_from = version

    def create(self) -> Operation:
        columns = ddl({"n": EVERY_TYPE["i32"]} | self._columns) + self._generated
        return op.create(columns, self._properties, ",".join(self._partitions))

    def rows(self, keys: list[int] | None = None) -> pa.Table:
        keys = keys or self.random.sample(KEYS, self.random.randint(1, 8))
        counters = [self.random.choice([None, *range(5)]) for _ in keys]
        columns = {"id": pa.array(keys, pa.int32()), "n": pa.array(counters, pa.int32())}
        for name in self._columns:
            values = VALUES[name]
            columns[name] = values.take(self.random.choices(range(len(values)), k=len(keys)))
        return pa.table(columns)

    def operation(self, version: int) -> Operation:
        """Something to do to the table, which is at `version`."""
        kinds = {"merge": 6, "update": 3, "delete": 3, "append": 1, "replace": 1, "optimize": 1}
        # Spark replaces rows only from a source that has every column.
        kinds["replace"] = int(not self._generated)
        kinds |= {"restore": int(version > self._restorable_from), "evolve": len(self._spare)}
        match self.random.choices(list(kinds), list(kinds.values()))[0]:
            case "merge":
                return self._merge()
            case "update":
                return op.update(*self._assignments(""), where=self._predicate(""))
            case "delete":
                return op.delete(self._predicate(""))
            case "append":
                return op.append(self.rows())
            case "replace":
                low = self.random.choice(KEYS)
                return op.replace_where(
                    self.rows([low, low + 2]), f"id BETWEEN {low} AND {low + 6}"
                )
            case "optimize":
                # Spark refuses to order by columns that have no statistics.
                can_order = self._properties.get("delta.dataSkippingNumIndexedCols") != "0"
                return op.optimize("id,n" if can_order and self.random.random() < 0.5 else "")
            case "restore":
                return op.restore(self.random.randrange(self._restorable_from, version))
            case _:
                name = self._spare.pop()
                self._columns[name] = EVERY_TYPE[name]
                self._restorable_from = version + 1
                return op.merge(self.rows(), evolve=True)

    def _merge(self) -> Operation:
        def clauses(when: str, scope: str, actions: list[str]) -> list[str]:
            """Only the last clause of a kind may lack a condition."""
            chosen = self.random.sample(actions, self.random.randint(0, 2))
            conditions = [f" AND {self._predicate(scope)}" for _ in chosen]
            if chosen and "SOURCE" not in when and self.random.random() < 0.6:
                conditions[-1] = ""
            return [
                f"{when}{c} THEN {action}" for c, action in zip(conditions, chosen, strict=True)
            ]

        def update(scope: str) -> str:
            return "UPDATE SET " + ", ".join(self._assignments(scope))

        partial_insert = "INSERT (id, n) VALUES (s.id, s.n * 2)"
        return op.merge(
            self.rows(),
            *clauses(
                "MATCHED",
                self.random.choice(["s.", "t."]),
                ["DELETE", "UPDATE SET *", update("s.")],
            ),
            *clauses("NOT MATCHED", "s.", ["INSERT *", partial_insert]),
            *clauses("NOT MATCHED BY SOURCE", "t.", ["DELETE", update("t.")])[
                : self.random.randint(0, 1)
            ],
            on=self.random.choice(
                ["t.id = s.id", "t.id <=> s.id", "t.id = s.id AND t.n > s.n - 2"]
            ),
        )

    def _assignments(self, scope: str) -> list[str]:
        name = self.random.choice(list(self._columns))
        choices = [f"n = {scope}n + {scope}id", f"{name} = {self._literal(name)}"]
        return self.random.sample(choices, self.random.randint(1, 2))

    def _predicate(self, scope: str, depth: int = 0) -> str:
        random = self.random
        if depth < 2 and random.random() < 0.35:
            left, right = (self._predicate(scope, depth + 1) for _ in range(2))
            return f"{random.choice(['', 'NOT '])}({left} {random.choice(['AND', 'OR'])} {right})"
        name = random.choice(list(self._columns))
        comparison = random.choice(["=", "<>", "<", "<=", ">", ">=", "<=>"])
        choices = [
            f"{scope}id {comparison} {random.choice(KEYS)}",
            f"{scope}id % 3 = {random.randrange(3)}",
            f"{scope}n IN ({random.randrange(5)}, {random.randrange(5)})",
            f"{scope}{name} IS {random.choice(['', 'NOT '])}NULL",
        ]
        if name in PRIMITIVES:
            choices += [f"{scope}{name} {comparison} {self._literal(name)}"] * 3
        return random.choice(choices)

    def _literal(self, name: str) -> str:
        value = self.random.choice(VALUES[name].to_pylist())
        if value is None or name in NESTED:
            return "NULL"
        if isinstance(value, bytes):
            return f"X'{value.hex()}'"
        text = str(value).replace("\\", "\\\\").replace("\0", "\\0")
        return f"CAST('{text}' AS {self._columns[name][0]})"
