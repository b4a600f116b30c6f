"""What every call that commits takes, and what it does beside other writers."""

import datetime

import pytest

import deltaic


def rows(*ids):
    return [{"id": id, "p": "a"} for id in ids]


def ingest(table, **options):
    table.ingest(deltaic.Source(b"id,p\n7,a\n", format="csv"), **options)


def sink(table, **options):
    with table.sink("w", **options) as opened:
        opened.push(rows(7))
        opened.commit(1)


CALLS = {
    "write": lambda table, **options: table.write(rows(7), **options),
    "ingest": ingest,
    "sink": sink,
    "merge": lambda table, **options: table.merge(rows(7), on="id", **options),
    "apply": lambda table, **options: table.apply(rows(7), deltaic.Changelog("id"), **options),
    "delete": lambda table, **options: table.delete("id = 1", **options),
    "update": lambda table, **options: table.update({"p": "'b'"}, **options),
    "optimize": lambda table, **options: table.optimize(**options),
    "restore": lambda table, **options: table.restore(0, **options),
    "alter": lambda table, **options: table.alter("ADD COLUMN x INT", **options),
    "set_properties": lambda table, **options: table.set_properties({"a": "b"}, **options),
    "set_domain": lambda table, **options: table.set_domain("mine", "{}", **options),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_version_a_note_and_fields_of_ones_own(table, call):
    table.write(rows(1))
    table.write(rows(2))
    with pytest.raises(deltaic.ConflictError):
        call(table, if_version=0)
    with pytest.raises(TypeError, match="'notes'"):
        call(table, notes="misspelt")
    assert table.version() == 1

    patience = datetime.timedelta(seconds=1)
    call(table, if_version=1, note="why", meta={"ticket": 4711}, conflict_timeout=patience)
    (commit,) = table.history(1)
    assert (commit["version"], commit["userMetadata"], commit["ticket"]) == (2, "why", "4711")


def test_create_leaves_a_note(table):
    table.create("id BIGINT", note="why")
    assert table.history()[0]["userMetadata"] == "why"


def test_a_merge_creates_a_missing_table(table, ids):
    table.merge(rows(1, 2), on="id", partition_by="p", configuration={"a": "b"})
    metadata = table.metadata()
    assert (metadata["partition_columns"], metadata["properties"]["a"]) == (["p"], "b")
    assert ids(table) == [1, 2]


@pytest.mark.parametrize("wrapped", [lambda scan: scan, lambda scan: [scan], deltaic.Source])
def test_overwriting_with_an_old_scan_is_a_conflict(table, ids, wrapped):
    table.write(rows(1))
    scan = table.scan()
    table.write(rows(2))
    with pytest.raises(deltaic.ConflictError):
        table.write(wrapped(scan), mode="overwrite")
    assert ids(table) == [1, 2]

    table.write(wrapped(table.scan(filter="id = 2")), mode="overwrite")
    assert ids(table) == [2]


def test_a_scan_of_a_chosen_version_may_overwrite(table, ids):
    table.write(rows(1))
    table.write(rows(2))
    table.write(deltaic.Table(table.url, version=0).scan(), mode="overwrite")
    assert ids(table) == [1]


def test_a_restore_that_vacuum_could_break_needs_force(table, ids):
    table.write(rows(1), configuration={"delta.deletedFileRetentionDuration": "interval 0 seconds"})
    table.delete("true")
    with pytest.raises(deltaic.InvalidInputError, match="force=True"):
        table.restore(0)
    table.restore(0, force=True)
    assert ids(table) == [1]


def test_a_failed_commit_of_a_sink_is_raised_once(table, ids):
    table.write(rows(1))
    table.alter("ADD CONSTRAINT small CHECK (id < 5)")
    with table.sink("w") as opened:
        opened.push(rows(9))
        with pytest.raises(deltaic.InvalidDataError):
            opened.commit(1)
    assert ids(table) == [1]
