"""Debezium's PostgreSQL connector, which writes its messages to files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .install import CACHE
from .postgres import USER, Postgres
from .process import java, running

PLAIN = {"converter.schemas.enable": "false"}
TUNED = PLAIN | {"decimal.handling.mode": "string", "time.precision.mode": "isostring"}

# The connector's settings for each form of message.
FORMS: dict[str, dict[str, str]] = {
    "schema": {},
    "connect": {"time.precision.mode": "connect", "hstore.handling.mode": "map"},
    "structured": {"time.precision.mode": "structured", "decimal.handling.mode": "string"},
    "plain": PLAIN,
    "tuned": TUNED,
    "flat": TUNED
    | {
        "transforms": "flat",
        "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
        "transforms.flat.add.fields": "op,table,lsn",
        "transforms.flat.delete.tombstone.handling.mode": "rewrite",
    },
}


@contextmanager
def start(directory: Path, database: Postgres, forms: list[str]) -> Iterator[dict[str, Path]]:
    """Captures every table, from a snapshot on. Gives the growing file of each form."""
    database("CREATE PUBLICATION everything FOR ALL TABLES")
    for form in forms:
        settings = {
            "name": form,
            "topic.prefix": form,
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
            "database.hostname": "127.0.0.1",
            "database.port": database.port,
            "database.user": USER,
            "database.password": "unused",
            "database.dbname": "postgres",
            "plugin.name": "pgoutput",
            "publication.name": "everything",
            "slot.name": form,
            "skipped.operations": "none",
            "poll.interval.ms": 50,
        } | FORMS[form]
        lines = (f"{name}={value}\n" for name, value in settings.items())
        (directory / f"{form}.properties").write_text("".join(lines))

    def is_streaming(_: str) -> bool:
        streams = database("SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'")
        return int(streams) == len(forms)

    jars = CACHE / "debezium/lib"
    files = [f"{form}.properties" for form in forms]
    with running(java(directory, f"{jars}:{jars}/*", "Capture", *files), directory, is_streaming):
        yield {form: directory / f"{form}.ndjson" for form in forms}
