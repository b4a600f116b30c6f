"""Merge, update and delete give the rows and the change feed that Spark's give."""

import deltalake
import pyarrow as pa
import pytest

import delta_log
import operations as op
from lockstep import Lockstep
from peers.readers import READERS
from rows import assert_same_records, assert_same_rows, ids

COLUMNS = "id INT, part STRING, a INT, b INT"
SCHEMA = pa.schema({"id": pa.int32(), "part": pa.string(), "a": pa.int32(), "b": pa.int32()})
FEED = op.enabled("enableChangeDataFeed")
VECTORS = op.enabled("enableDeletionVectors")


def rows(*tuples):
    return pa.Table.from_pylist(
        [dict(zip(SCHEMA.names, row, strict=True)) for row in tuples], SCHEMA
    )


START = [
    op.append(rows((1, "x", 1, 10), (2, "x", None, 20), (3, "y", 3, 30), (4, None, 4, None))),
    op.append(rows((5, "x", 5, 50), (6, "y", 6, 60), (None, "y", 7, 70), (8, "z", 8, 80))),
    op.append(rows((9, "x", 9, 90), (9, "x", 9, 90), (100, "z", 0, 0), (11, "y", 1, 1))),
]

SCRIPT = [
    op.merge(
        rows((1, "y", 0, 0), (9, "x", -9, 0), (12, "w", 1, 1), (12, "w", 1, 1), (None, "x", 0, 0))
    ),
    op.update("a = b", "b = a", "part = upper(part)", where="a > 4 OR b IS NULL"),
    op.delete("a = 3 OR a NOT IN (1, NULL)"),
    op.merge(
        rows((2, "x", 1, 1), (5, "x", 2, 2), (None, "n", 3, 3), (13, "x", 4, 4), (14, "x", 5, 5)),
        "MATCHED AND s.a = 1 THEN DELETE",
        "MATCHED AND s.a < 3 THEN UPDATE SET a = t.a + s.a",
        "MATCHED THEN UPDATE SET b = coalesce(t.b, 0) - 1, part = s.part",
        "NOT MATCHED AND s.a = 4 THEN INSERT (id, a) VALUES (s.id, s.a * 2)",
        "NOT MATCHED BY SOURCE AND t.id > 50 THEN DELETE",
        "NOT MATCHED BY SOURCE AND t.part = 'w' THEN UPDATE SET a = t.a + 100",
        on="t.id <=> s.id",
    ),
    op.replace_where(rows((20, "y", 2, 2), (21, "y", 2, None)), "part = 'y'"),
    op.delete("part IS NULL"),
    op.merge(
        rows((20, "y", 0, 0), (22, "y", 0, 0)).append_column("extra", [["p", "q"]]), evolve=True
    ),
]

LAYOUTS = {
    "copy-on-write": op.create(COLUMNS, FEED),
    "partitioned-vectors-mapped": op.create(
        COLUMNS, FEED | VECTORS | {"delta.columnMapping.mode": "name"}, partition_by="part"
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_script_agrees_with_spark_at_every_turn(deltaic, spark, table, layout):
    deltaic.apply(table, LAYOUTS[layout], *START)
    lockstep = Lockstep(deltaic, spark, table)
    for turn, operation in enumerate(SCRIPT):
        assert lockstep.step(operation, keep=(spark, deltaic)[turn % 2]), (
            f"both refused {operation}"
        )

    # The same script by us alone ends in the same rows, by way of the same feed.
    deltaic.apply(table, *SCRIPT)
    assert_same_rows(spark.read(table), deltaic.read(lockstep.table))
    last = len(START) + len(SCRIPT)
    assert_same_rows(
        spark.changes(table, 0, last), deltaic.changes(lockstep.table, 0, last), "feed"
    )


TWICE = rows((1, "x", 0, 0), (1, "x", 1, 1))
CORNERS = {
    "two sources for one row": (op.merge(TWICE), False),
    "two sources for a plain delete": (op.merge(TWICE, "MATCHED THEN DELETE"), True),
    "two sources, insert only": (op.merge(TWICE, "NOT MATCHED THEN INSERT *"), True),
    "two sources, one passes": (op.merge(TWICE, "MATCHED AND s.a = 1 THEN UPDATE SET *"), None),
    "overflow in an update": (op.update("a = 1099511627776", where="id = 1"), False),
    "a row outside the replaced range": (op.replace_where(TWICE, "part = 'y'"), False),
}


@pytest.mark.parametrize("corner", CORNERS)
def test_we_refuse_what_spark_refuses(deltaic, spark, table, corner):
    operation, accepted = CORNERS[corner]
    deltaic.apply(table, op.create(COLUMNS), *START)
    outcome = Lockstep(deltaic, spark, table).step(operation, keep=spark)
    assert accepted is None or outcome == accepted


@pytest.fixture(scope="module")
def table_with_vectors(deltaic, tmp_path_factory):
    """Its vectors hold sparse rows, a dense stretch and a long run, in several containers."""
    table = tmp_path_factory.mktemp("vectors") / "table"
    count = 150_000
    deltaic.write(
        table,
        pa.table({"id": range(count), "n": [0] * count}),
        "--property",
        "delta.enableDeletionVectors=true",
    )
    deltaic.apply(
        table,
        op.delete("id % 1000 = 1"),
        op.delete("id BETWEEN 70000 AND 90000 OR (id > 131072 AND id % 2 = 0)"),
        op.merge(pa.table({"id": [5, count], "n": [1, 1]})),
        op.update("n = 2", where="id = 6"),
    )
    assert any(add.get("deletionVector") for add in delta_log.actions(table, "add"))
    return table


def test_every_peer_reads_our_deletion_vectors(table_with_vectors, read_with_peer):
    def is_deleted(i):
        return i % 1000 == 1 or 70_000 <= i <= 90_000 or (i > 131_072 and i % 2 == 0)

    found = read_with_peer(table_with_vectors).sort_by("id")
    assert ids(found) == [*(i for i in range(150_000) if not is_deleted(i)), 150_000]
    assert found["n"].to_pylist()[:7] == [0, 0, 0, 0, 1, 2, 0]


@pytest.mark.parametrize("properties", [FEED, FEED | VECTORS], ids=["rewrites", "vectors"])
def test_deltalake_reads_our_change_feed(deltaic, table, properties):
    deltaic.apply(table, op.create(COLUMNS, properties, partition_by="part"), *START, *SCRIPT[:4])
    ours = deltaic.changes(table, 0, delta_log.latest_version(table))
    theirs = pa.table(deltalake.DeltaTable(table).load_cdf(starting_version=0).read_all())
    assert_same_rows(theirs.select(ours.column_names), ours)


def test_we_and_deltalake_take_turns(deltaic, table):
    deltalake.write_deltalake(table, START[0].source, partition_by="part", configuration=FEED)
    deltaic.apply(table, op.update("a = 0", where="id < 3"))
    deltalake.DeltaTable(table).delete("id = 1")
    deltalake.DeltaTable(table).create_checkpoint()
    deltaic.apply(table, op.merge(rows((3, "x", 0, 0), (5, "x", 5, 5))), op.optimize())
    deltaic.checkpoint(table)
    deltalake.write_deltalake(table, rows((6, "y", 6, 6)), mode="append")
    expected = rows(
        (2, "x", 0, 20), (3, "x", 0, 0), (4, None, 4, None), (5, "x", 5, 5), (6, "y", 6, 6)
    )
    assert_same_rows(deltaic.read(table), expected)
    assert_same_records(READERS["deltalake"](table).to_pylist(), expected.to_pylist())
    deltaic.verify(table)
