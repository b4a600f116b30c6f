"""A real PostgreSQL, followed through real Debezium by an `ingest` that is killed at random."""

import os
import subprocess
import time
from decimal import Decimal
from random import Random

import pyarrow as pa
import pytest
from harness import debezium, postgres, workload
from harness.command import Deltaic

KEYS = 40
ROUNDS = 12
LAST_KEY = 1_000_000
DECLARED = ["--schema", workload.DDL]

# Without a schema in the messages, the user says what the columns are.
FLAGS = {
    "schema": ["--order-by=source.lsn"],
    "connect": ["--order-by=source.lsn"],
    "structured": ["--order-by=source.lsn", *DECLARED],
    "plain": ["--order-by=source.lsn", *DECLARED, "--epoch-unit=milli=ms,micro=us,slot=us"],
    "tuned": ["--order-by=source.lsn", *DECLARED],
    "flat": ["--order-by=__lsn", *DECLARED],
}
# This mode of the connector sends no more than milliseconds.
LOST = {"connect": ["micro", "slot"]}


def ingest(table, messages, form, *flags):
    return [
        *("ingest", str(table), str(messages), "--writer-id=postgres", "--key=id", "--evolve"),
        *("--source-table=things", "--property=delta.enableDeletionVectors=true"),
        *FLAGS[form],
        *flags,
    ]


def kill_soon_after_a_commit(table, arguments, random):
    def commits():
        return len(list(table.glob("_delta_log/*.json")))

    before, deadline = commits(), time.monotonic() + 5
    with subprocess.Popen([os.environ["DELTAIC"], *arguments], stderr=subprocess.PIPE) as process:
        while commits() == before and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(random.uniform(0, 0.2))
        assert process.poll() is None, process.stderr.read().decode()
        process.kill()


def wait_for_last_change(messages):
    deadline = time.monotonic() + 60
    while f'"id":{LAST_KEY},' not in (text := messages.read_text()) or not text.endswith("\n"):
        assert time.monotonic() < deadline, f"Debezium did not finish {messages}"
        time.sleep(0.1)


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """PostgreSQL's rows at the end, and the table and messages of each form."""
    random, folder = Random(1), tmp_path_factory.mktemp("debezium")
    with postgres.start(tmp_path_factory.mktemp("postgres")) as database:
        workload.create(database)
        database("".join(workload.insert(random, key) for key in range(0, KEYS, 2)))
        with debezium.start(folder, database, list(FLAGS)) as files:
            for number in range(ROUNDS):
                if number == ROUNDS // 3:
                    database("TRUNCATE things")
                database("\n".join(workload.change(random, KEYS) for _ in range(30)))
                for form, messages in files.items():
                    batch = f"--rows-per-commit={random.choice([1, 7, 50])}"
                    flags = ["--follow", "--interval=50ms", batch]
                    table = folder / form
                    kill_soon_after_a_commit(table, ingest(table, messages, form, *flags), random)
            database(workload.insert(random, LAST_KEY))
            for messages in files.values():
                wait_for_last_change(messages)
        return workload.rows(database), {form: (folder / form, files[form]) for form in files}


def read(table):
    command = [os.environ["DELTAIC"], "read", table, "--format=arrow"]
    rows = pa.ipc.open_stream(subprocess.check_output(command)).read_all().sort_by("id").to_pylist()
    # Some of the connector's modes drop a number's trailing zeros, or end a time of day with Z.
    for row in rows:
        row["ratio"] = row["ratio"] and Decimal(row["ratio"])
        row["slot"] = row["slot"] and row["slot"].removesuffix("Z")
    return rows


def without(rows, columns):
    return [{name: row[name] for name in row if name not in columns} for row in rows]


def assert_same_rows(found, expected):
    assert [row["id"] for row in found] == [row["id"] for row in expected]
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.keys() == theirs.keys()
        for name in theirs:
            assert ours[name] == theirs[name], f"{name} of row {ours['id']}"


# The transform that flattens records drops truncates, so that form has a test of its own.
@pytest.mark.parametrize("form", [form for form in FLAGS if form != "flat"])
def test_the_table_has_the_rows_of_the_database(followed, form):
    expected, (table, messages) = followed[0], followed[1][form]
    Deltaic()(*ingest(table, messages, form))
    lost = LOST.get(form, [])
    assert_same_rows(without(read(table), lost), without(expected, lost))
    assert Deltaic().version(str(table)) > ROUNDS // 2
    Deltaic()("verify", str(table), "--data")


def test_flattened_records_give_every_row_of_the_database(followed):
    expected, (table, messages) = followed[0], followed[1]["flat"]
    Deltaic()(*ingest(table, messages, "flat"))
    keys = {row["id"] for row in expected}
    assert_same_rows([row for row in read(table) if row["id"] in keys], expected)
