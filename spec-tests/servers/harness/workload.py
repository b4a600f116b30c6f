"""A PostgreSQL table of all common column types, and random changes to it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from random import Random
from struct import pack, unpack
from typing import Any
from uuid import UUID

from .postgres import Postgres


def text(random: Random) -> str:
    return random.choice(["", "2024-01-31", "N/A", "007", "it's", 'a "b"\n\\c', "Łódź 日本 🙂"])


def moment(random: Random) -> datetime:
    microseconds = random.randrange(-80 * 365 * 86_400_000_000, 80 * 365 * 86_400_000_000)
    return datetime(1980, 1, 1) + timedelta(microseconds=microseconds)


def number(whole: int, fraction: int) -> Callable[[Random], Decimal]:
    def make(random: Random) -> Decimal:
        limit = 10 ** random.randint(1, whole + fraction)
        return Decimal(f"{random.randrange(1 - limit, limit)}E-{fraction}")

    return make


def array(items: list[Any]) -> str:
    return "{" + ",".join("NULL" if item is None else json.dumps(item) for item in items) + "}"


def large(random: Random) -> str:
    """Text that PostgreSQL stores apart from its row, and so leaves out of updates."""
    return random.choice("abcdef0123") * random.choice([2, 2100, 2400])


def same(value: Any) -> Any:
    return value


def single(value: Any) -> float:
    return float(unpack("f", pack("f", float(value)))[0])


def binary(value: str) -> bytes:
    return bytes.fromhex(value.removeprefix("\\x"))


@dataclass(frozen=True)
class Column:
    name: str
    source_type: str
    delta_type: str
    make: Callable[[Random], Any]
    # From PostgreSQL's JSON to what the Delta table must hold.
    expect: Callable[[Any], Any] = same


COLUMNS = [
    Column("yes", "boolean", "BOOLEAN", lambda r: r.random() < 0.5),
    Column("small", "smallint", "SMALLINT", lambda r: r.randint(-(2**15), 2**15 - 1)),
    Column("big", "bigint", "BIGINT", lambda r: r.randint(-(2**63), 2**63 - 1)),
    Column("single", "real", "FLOAT", lambda r: r.uniform(-1, 1) * 10 ** r.randint(-9, 30), single),
    Column("dual", "float8", "DOUBLE", lambda r: r.uniform(-1, 1) * 10 ** r.randint(-9, 30), float),
    Column("price", "numeric(12,2)", "DECIMAL(12,2)", number(10, 2), Decimal),
    Column("wide", "numeric(38,10)", "DECIMAL(38,10)", number(28, 10), Decimal),
    Column("ratio", "numeric", "STRING", number(25, 25), Decimal),
    Column("name", "varchar(20)", "STRING", text),
    Column("day", "date", "DATE", lambda r: moment(r).date(), date.fromisoformat),
    Column("milli", "timestamp(3)", "TIMESTAMP_NTZ", moment, datetime.fromisoformat),
    Column("micro", "timestamp", "TIMESTAMP_NTZ", moment, datetime.fromisoformat),
    Column("zoned", "timestamptz", "TIMESTAMP", moment, datetime.fromisoformat),
    Column("slot", "time", "STRING", lambda r: moment(r).time()),
    Column("uid", "uuid", "STRING", lambda r: UUID(int=r.getrandbits(128))),
    Column("mood", "mood", "STRING", lambda r: r.choice(["sad", "glad"])),
    Column("host", "inet", "STRING", lambda r: f"10.0.0.{r.randrange(256)}"),
    Column("days", "date[]", "ARRAY<DATE>", lambda r: array([str(moment(r).date())]),
           lambda days: [date.fromisoformat(day) for day in days]),
    Column("body", "text", "STRING", large),
    Column("blob", "bytea", "BINARY", lambda r: "\\x" + large(r) * 2, binary),
    Column("attrs", "jsonb", "STRING", lambda r: json.dumps({"k": large(r)}), json.dumps),
    Column("tags", "text[]", "ARRAY<STRING>", lambda r: array([large(r), None, ""])),
    Column("counts", "int[]", "ARRAY<INT>", lambda r: array([r.randrange(9)] * r.choice([0, 520]))),
]  # fmt: skip
LARGE = ["body", "blob", "attrs", "tags", "counts"]

DDL = "id INT, " + ", ".join(f"{column.name} {column.delta_type}" for column in COLUMNS)


def create(database: Postgres) -> None:
    columns = ", ".join(f"{column.name} {column.source_type}" for column in COLUMNS)
    uncompressed = ", ".join(f"ALTER {name} SET STORAGE EXTERNAL" for name in LARGE)
    database(f"""
        CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE TABLE things (id int PRIMARY KEY, {columns});
        ALTER TABLE things {uncompressed};
        CREATE TABLE others (id int PRIMARY KEY, other text);
    """)


def literal(random: Random, column: Column) -> str:
    if random.random() < 0.1:
        return "NULL"
    return "'" + str(column.make(random)).replace("'", "''") + "'"


def insert(random: Random, key: int) -> str:
    values = ", ".join(literal(random, column) for column in COLUMNS)
    return f"INSERT INTO things VALUES ({key}, {values}) ON CONFLICT DO NOTHING;"


def change(random: Random, keys: int) -> str:
    """One statement, which may find no row to change."""
    key, other, dice = random.randrange(keys), random.randrange(keys), random.random()
    if dice < 0.35:
        return insert(random, key)
    if dice < 0.75:
        chosen = random.sample(COLUMNS, 3)
        values = ", ".join(f"{column.name} = {literal(random, column)}" for column in chosen)
        return f"UPDATE things SET {values} WHERE id IN ({key}, {other});"
    if dice < 0.87:
        is_free = f"NOT EXISTS (SELECT FROM things WHERE id = {other})"
        return f"UPDATE things SET id = {other} WHERE id = {key} AND {is_free};"
    if dice < 0.97:
        return f"DELETE FROM things WHERE id = {key};"
    return f"INSERT INTO others VALUES ({key}, 'not ours') ON CONFLICT DO NOTHING;"


def rows(database: Postgres) -> list[dict[str, Any]]:
    """The rows that the Delta table must have, by key."""
    found = []
    for line in database("SELECT to_jsonb(things) FROM things ORDER BY id").splitlines():
        row = json.loads(line, parse_float=str)
        for column in COLUMNS:
            if row[column.name] is not None:
                row[column.name] = column.expect(row[column.name])
        found.append(row)
    return found
