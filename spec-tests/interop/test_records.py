"""A file of records becomes a table that all four peers read."""

import zipfile
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import operations as op
from peers import installed
from peers.readers import read_files_with_old_polars
from rows import assert_same_records, assert_same_rows, ids


@pytest.fixture(scope="module")
def flights(deltaic, tmp_path_factory):
    folder = tmp_path_factory.mktemp("flights")
    with zipfile.ZipFile(installed("data") / "nycflights13/data/flights.csv.zip") as archive:
        csv = archive.extract("flights.csv", folder)
    deltaic.run("write", folder / "table", csv, "--partition-by", "origin", "--null", "NA")
    return folder / "table"


def assert_all_flights(rows):
    assert rows.num_rows == 336_776
    assert pc.sum(rows["distance"]).as_py() == 350_217_607
    assert pc.count(rows["dep_delay"]).as_py() == 328_521
    assert pc.min(rows["time_hour"]).as_py() == datetime(2013, 1, 1, 10, tzinfo=UTC)
    assert set(rows["origin"].to_pylist()) == {"EWR", "JFK", "LGA"}


def test_every_peer_reads_the_flights(flights, read_with_peer):
    assert_all_flights(read_with_peer(flights))


def test_we_read_the_flights_back(flights, deltaic):
    assert_all_flights(deltaic.read(flights))


def test_headers_keep_their_names(deltaic, table, tmp_path, read_with_peer):
    csv = tmp_path / "orders.csv"
    csv.write_text('Order Date,"Total (net, €)",a.b,k=v;{x},Ship Mode\n2024-03-01,1.5,7,x,By air\n')
    deltaic.run("write", table, csv, "--partition-by", "Ship Mode")
    expected = {
        "Order Date": date(2024, 3, 1),
        "Total (net, €)": 1.5,
        "a.b": 7,
        "k=v;{x}": "x",
        "Ship Mode": "By air",
    }
    assert_same_records(read_with_peer(table).to_pylist(), [expected])
    deltaic.checkpoint(table)
    assert_same_records(read_with_peer(table).to_pylist(), [expected])


def test_spark_filters_and_appends_by_a_name_with_a_space(deltaic, spark, table):
    first, second, third = (
        pa.table({"id": [day], "Order Date": [date(2024, 3, day)]}) for day in (1, 2, 3)
    )
    deltaic.write(table, first)
    deltaic.write(table, second)
    spark.apply(table, op.append(third))
    where = "`Order Date` > DATE '2024-03-01'"
    assert ids(spark.query(f"SELECT id FROM {{t}} WHERE {where}", table)) == [2, 3]
    assert ids(deltaic.read(table, "--where", where)) == [2, 3]


def test_every_peer_reads_records_that_drifted(deltaic, table, tmp_path, read_with_peer):
    batches = [
        '{"id": 1, "code": "007", "user": {"name": "a"}}',
        '{"ID": 2, "user": {"age": 30, "name": "b"}, "tags": ["x", null], "price": 2.5}',
    ]
    for batch in batches:
        (tmp_path / "batch.ndjson").write_text(batch)
        deltaic.run("write", table, tmp_path / "batch.ndjson", "--evolve")
    expected = [
        {"id": 1, "code": "007", "user": {"name": "a", "age": None}, "tags": None, "price": None},
        {
            "id": 2,
            "code": None,
            "user": {"name": "b", "age": 30},
            "tags": ["x", None],
            "price": 2.5,
        },
    ]
    assert_same_records(read_with_peer(table).to_pylist(), expected)


def test_polars_1_35_reads_our_floating_point_columns(deltaic, table):
    values = [1.5, -0.0, None, float("nan"), float("-inf")]
    rows = pa.table(
        {
            "id": range(len(values)),
            "double": values,
            "float": pa.array(values, pa.float32()),
            "nested": [{"x": [value]} for value in values],
        }
    )
    deltaic.write(table, rows)
    files = list((table / "data").rglob("*.parquet"))
    assert_same_rows(read_files_with_old_polars(files), rows)
    assert ids(read_files_with_old_polars(files, '"double" < 0')) == [4]


@pytest.mark.parametrize("codec", ["uncompressed", "gzip", "zstd", "lz4_raw"])
def test_every_peer_reads_each_codec(deltaic, table, read_with_peer, codec):
    rows = pa.table({"id": range(500), "text": [f"row {i % 7}" for i in range(500)]})
    deltaic.write(table, rows, "--property", f"delta.parquet.compression.codec={codec}")
    assert_same_rows(read_with_peer(table), rows)
