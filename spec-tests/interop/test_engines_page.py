"""The table of what each engine reads, in `docs/engines.md`, is true."""

import re
from pathlib import Path

import pyarrow as pa
import pytest

import operations as op
from operations import enabled
from peers.readers import READERS, duckdb_connection, read_with_pyarrow_engine

PAGE = Path(__file__).parents[2] / "docs/engines.md"
ROWS = pa.table({"id": [1, 2, 3], "part": ["a", "a", "b"]})
# Enough for the encoding that stores differences.
MORE_ROWS = pa.table({"id": range(4, 20_000, 4), "part": ["c"] * 4999})
COLUMNS = "id INT, part STRING"
MAPPED = {"delta.columnMapping.mode": "name"}

TABLES = {
    "Plain": op.create(COLUMNS),
    "Plain, partitioned": op.create(COLUMNS, partition_by="part"),
    "Names such as `Order Date`": op.create(f"{COLUMNS}, `Order Date` DATE"),
    "`TIMESTAMP_NTZ`": op.create(f"{COLUMNS}, seen TIMESTAMP_NTZ"),
    "Deletion vectors": op.create(COLUMNS, enabled("enableDeletionVectors")),
    "Deletion vectors, partitioned": op.create(
        COLUMNS, enabled("enableDeletionVectors"), partition_by="part"
    ),
    "Column mapping": op.create(COLUMNS, MAPPED),
    "Column mapping, partitioned": op.create(COLUMNS, MAPPED, partition_by="part"),
    "V2 checkpoints": op.create(COLUMNS, {"delta.checkpointPolicy": "v2"}),
    "Vacuum protocol check": op.create(COLUMNS, {"delta.feature.vacuumProtocolCheck": "supported"}),
    "Type widening": op.create(COLUMNS, enabled("enableTypeWidening")),
    "Variant shredding": op.create(f"{COLUMNS}, v VARIANT", enabled("enableVariantShredding")),
    "Parquet format 2": op.create(COLUMNS, {"delta.parquet.format.version": "2.12.0"}),
    "Codec `lz4`": op.create(COLUMNS, {"delta.parquet.compression.codec": "lz4"}),
}


def documented():
    section = PAGE.read_text().split("## What each engine reads")[1].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("|")][2:]
    cells = ([cell.strip(" *") for cell in line.strip("|").split("|")] for line in lines)
    return {name: verdicts for name, *verdicts in cells}


def verdict(read, table, expected):
    try:
        rows = read(table).select(ROWS.column_names).to_pylist()
    except Exception as refusal:  # noqa: BLE001 - each engine has errors of its own
        print(refusal)
        return "no"
    return "yes" if sorted(rows, key=lambda row: row["id"]) == expected.to_pylist() else "wrong"


@pytest.fixture(scope="module")
def readers(deltaic, spark, old_spark, trino, clickhouse, fastparquet):
    """In the order of the page's columns."""

    def read_files_with_fastparquet(table):
        files = [*map(str, deltaic.files(table))]
        return pa.table({name: fastparquet.ask((files, name)) for name in ROWS.column_names})

    return [
        *[spark.read, old_spark.read, READERS["deltalake"], read_with_pyarrow_engine],
        *[READERS["duckdb"], READERS["polars"], trino.read, clickhouse.read],
        read_files_with_fastparquet,
    ]


@pytest.mark.parametrize(("name", "verdicts"), documented().items(), ids=documented())
def test_the_page_says_who_reads(deltaic, readers, table, name, verdicts):
    rows = pa.concat_tables([ROWS, MORE_ROWS]) if name == "Parquet format 2" else ROWS
    deltaic.apply(table, TABLES[name], op.append(rows), op.delete("id = 1"))
    deltaic.checkpoint(table)
    found = [verdict(read, table, rows[1:]) for read in readers]
    assert found == verdicts, f"{name}: {found}"


def test_the_examples_of_the_page_read_a_table(deltaic, spark, trino, clickhouse, table):
    rows = pa.table({"id": [1, 2, 3], "country": ["NO", "NO", "DE"]})
    create = op.create("id INT, country STRING", enabled("enableChangeDataFeed"))
    deltaic.apply(table, create, op.append(rows))
    page = PAGE.read_text().replace("/data/orders", str(table))
    examples = re.findall(r"```(?:sql|python)\n(.*?)```", page, re.DOTALL)
    for_spark, for_duckdb, for_polars, for_trino, for_clickhouse = examples

    assert [len(spark.query(line)) for line in for_spark.splitlines()] == [3, 3, 3]
    # The extension is loaded from its package, since installing it needs the network.
    query = for_duckdb.removeprefix("INSTALL delta;")
    assert len(duckdb_connection().sql(query).fetchall()) == 3
    register, query = for_trino.replace("s3://bucket/orders", table.as_uri()).split(";")[:2]
    trino.query(register)
    assert len(trino.query(query)) == 3
    assert len(clickhouse.query(for_clickhouse, table)) == 3
    *setup, result = for_polars.splitlines()
    scope = {}
    exec("\n".join(setup), scope)  # noqa: S102 - the example is the test
    assert eval(result, scope).height == 2
