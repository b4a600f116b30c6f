"""Every type and awkward partition values go both ways, before and after a checkpoint."""

import pyarrow as pa
import pytest

import delta_log
import operations as op
from peers.readers import READERS
from rows import assert_same_rows
from samples import EVERY_TYPE, PARTITION_TYPES, ddl, rows_of

AWKWARD_TEXT = [
    *["a:b c", "%20", "100%", "a+b", "a/b", "a\\b", "k=v", "#?&", "[*]{^}", "\"'`", "<|>", "~$;,@"],
    *[" padded ", ".", "..", "_hidden", "é😀", "tab\tnew\nline", "null", "NULL"],
]
AWKWARD = {"text": ("STRING", pa.string(), AWKWARD_TEXT)}

LAYOUTS = {
    "every-type": (EVERY_TYPE, ""),
    "every-partition-type": (PARTITION_TYPES, ",".join(PARTITION_TYPES)),
    "awkward-partitions": (AWKWARD, "text"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_values_survive_both_ways(engines, deltaic, spark, table, layout):
    writer, reader = engines
    columns, partition_by = LAYOUTS[layout]
    rows = rows_of(columns)
    writer.apply(table, op.create(ddl(columns), partition_by=partition_by), op.append(rows))
    assert_same_rows(reader.read(table), rows, "rows from commits")

    writer.checkpoint(table)
    delta_log.keep_only_the_checkpoint(table)
    spark.forget()
    assert_same_rows(reader.read(table), rows, "rows from a checkpoint")

    reader.apply(table, op.append(rows))
    assert_same_rows(writer.read(table), pa.concat_tables([rows, rows]), "rows of both")
    deltaic.verify(table)


def test_maintenance_finds_files_in_awkward_partitions(engines, table):
    """Each engine compacts and vacuums what both wrote, and loses nothing."""
    first, second = engines
    rows = rows_of(AWKWARD)
    first.apply(table, op.create(ddl(AWKWARD), partition_by="text"), op.append(rows))
    second.apply(table, op.append(rows), op.optimize(), op.vacuum_everything())
    assert_same_rows(first.read(table), pa.concat_tables([rows, rows]))
    assert len([file for file in table.rglob("*.parquet") if file.is_file()]) == rows.num_rows


def test_an_empty_partition_value_is_null(engines, table):
    writer, reader = engines
    columns = {"text": ("STRING", pa.string(), ["", "x"])}
    writer.apply(table, op.create(ddl(columns), partition_by="text"), op.append(rows_of(columns)))
    assert reader.read(table).sort_by("id")["text"].to_pylist() == [None, "x", None]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("layout", ["every-type", "awkward-partitions"])
def test_the_other_peers_read_our_values(deltaic, table, layout, reader):
    columns, partition_by = LAYOUTS[layout]
    rows = rows_of(columns)
    deltaic.apply(table, op.create(ddl(columns), partition_by=partition_by), op.append(rows))
    assert_same_rows(READERS[reader](table), rows, "rows from commits")
    deltaic.checkpoint(table)
    delta_log.keep_only_the_checkpoint(table)
    assert_same_rows(READERS[reader](table), rows, "rows from a checkpoint")


def test_spark_reads_its_table_after_our_reset(deltaic, spark, table):
    """Spark keeps a checksum beside each local file, and refuses a file that outdates its own."""
    spark.run(table, "CREATE TABLE {t} USING delta AS SELECT 1 AS old")
    spark.checkpoint(table)
    rows = pa.table({"new": ["a", "b"]})
    deltaic.write(table, rows, "--mode", "reset")
    spark.forget()
    assert_same_rows(spark.read(table), rows)


def test_spark_follows_our_checkpoint_hint_over_its_own(deltaic, spark, table):
    spark.run(table, "CREATE TABLE {t} USING delta AS SELECT 1L AS id")
    spark.checkpoint(table)
    deltaic.write(table, pa.table({"id": [2]}))
    deltaic.checkpoint(table)
    assert spark.log(table).readLastCheckpointFile().get().version() == 1
