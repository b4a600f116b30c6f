"""Each engine skips files by the other's statistics, and loses no row by it."""

from datetime import date

import deltalake
import pyarrow as pa
import pytest

import delta_log
import operations as op
from rows import ids
from samples import EDGE_PREDICATES, EVERY_TYPE, ddl, in_small_files, rows_of

STRUCT_STATISTICS = {
    "delta.checkpoint.writeStatsAsJson": "false",
    "delta.checkpoint.writeStatsAsStruct": "true",
}


def write_files(engine, folder, properties=None):
    table = folder / "table"
    engine.apply(
        table,
        op.create(ddl(EVERY_TYPE), properties),
        *map(op.append, in_small_files(rows_of(EVERY_TYPE))),
    )
    return table


@pytest.fixture(scope="module", params=["commits", "struct-checkpoint"])
def our_table(request, deltaic, tmp_path_factory):
    table = write_files(deltaic, tmp_path_factory.mktemp("ours"), STRUCT_STATISTICS)
    if request.param == "struct-checkpoint":
        deltaic.checkpoint(table)
        delta_log.keep_only_the_checkpoint(table)
    return table


def test_spark_finds_rows_on_the_edges_of_our_bounds(spark, our_table):
    found = {
        where: ids(spark.query(f"SELECT id FROM {{t}} WHERE {where}", our_table))
        for where in EDGE_PREDICATES
    }
    assert found == EDGE_PREDICATES


def test_spark_skips_files_by_our_bounds(spark, our_table):
    frame = spark.session.read.format("delta").load(str(our_table))
    for where in ("i32 = 12 AND id = 3", "point.x = 3 AND text < 'b'", "day = DATE '1600-01-01'"):
        assert len(frame.where(where).inputFiles()) == 1, where


def test_spark_answers_aggregates_from_our_statistics(spark, our_table):
    answer = spark.query("SELECT count(*), min(i64), max(i64), max(day) FROM {t}", our_table)
    assert [column[0].as_py() for column in answer] == [6, -(2**63), 2**63 - 1, date.max]


def test_we_find_rows_on_the_edges_of_our_bounds(deltaic, our_table):
    assert {
        where: ids(deltaic.read(our_table, "--where", where)) for where in EDGE_PREDICATES
    } == EDGE_PREDICATES


def test_we_find_rows_on_the_edges_of_sparks_bounds(deltaic, spark, tmp_path):
    table = write_files(spark, tmp_path, STRUCT_STATISTICS)
    assert {
        where: ids(deltaic.read(table, "--where", where)) for where in EDGE_PREDICATES
    } == EDGE_PREDICATES
    spark.checkpoint(table)
    delta_log.keep_only_the_checkpoint(table)
    assert {
        where: ids(deltaic.read(table, "--where", where)) for where in EDGE_PREDICATES
    } == EDGE_PREDICATES
    assert len(deltaic.run("files", table, "--where", "id = 3").splitlines()) == 1


def test_sparks_minimum_has_the_sign_of_our_zero(deltaic, spark, table):
    deltaic.write(table, pa.table({"x": [0.0, 1.0], "y": [-1.0, -0.0]}))
    answer = spark.query("SELECT min(x), max(y) FROM {t}", table)
    assert [repr(column[0].as_py()) for column in answer] == ["0.0", "-0.0"]


def test_we_find_the_nan_that_deltalake_leaves_out_of_its_maximum(deltaic, table):
    deltalake.write_deltalake(table, pa.table({"id": [1, 2], "x": [1.0, float("nan")]}))
    assert ids(deltaic.read(table, "--where", "x > 5")) == [2]
    deltaic.apply(table, op.delete("x > 5"))
    assert ids(deltaic.read(table)) == [1]
