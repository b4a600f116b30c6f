"""Rows going in and out."""

import datetime
import decimal
import math

import duckdb
import numpy
import pandas
import polars
import pyarrow
import pytest

import deltaic
from deltaic import _data

ROWS = [{"id": 1, "name": "a"}, {"id": 2, "name": None}]
ARROW = pyarrow.Table.from_pylist(ROWS)

SOURCES = {
    "dicts": lambda: ROWS,
    "generator of dicts": lambda: (row for row in ROWS),
    "pyarrow table": lambda: ARROW,
    "pyarrow batch": lambda: ARROW.to_batches()[0],
    "pyarrow reader": lambda: ARROW.to_reader(max_chunksize=1),
    "generator of batches": lambda: (batch for batch in ARROW.to_batches(max_chunksize=1)),
    "polars": lambda: polars.DataFrame(ROWS),
    "polars lazy": lambda: polars.LazyFrame(ROWS),
    "pandas": lambda: pandas.DataFrame(ROWS),
    "duckdb": lambda: duckdb.from_arrow(ARROW),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_kind_of_source_creates_and_appends(table, source):
    for _ in range(2):
        assert table.write(SOURCES[source]())["rows_written"] == 2
    assert table.scan().to_pylist() == ROWS + ROWS


@pytest.mark.parametrize("given", [lambda frame: frame, lambda frame: [frame[:0], frame]])
def test_a_pandas_index_of_integers_is_written_only_if_it_has_a_name(table, given):
    frame = pandas.DataFrame({"id": [1, 2, 3, 4], "n": 0})
    table.write(given(frame[frame.id != 2]))
    table.write(given(frame.set_index("id")))
    table.write(given(frame.set_index("id", drop=False)))
    assert table.scan().to_arrow().column_names == ["id", "n"]
    assert table.scan().to_polars()["id"].sum() == 28


def test_a_polars_column_of_only_nulls_is_written(table):
    table.create("id BIGINT, name STRING")
    table.write(polars.DataFrame(ROWS[1:]))
    assert table.scan().to_pylist() == ROWS[1:]


def test_records_keep_the_times_and_missing_values_of_pandas_and_numpy(table):
    times = [numpy.datetime64("2025-01-02", "ns"), numpy.datetime64("NaT"), pandas.NaT, pandas.NA]
    table.write({"at": at} for at in times)
    assert [row["at"] for row in table.scan().to_pylist()] == [SECOND, None, None, None]


def test_every_library_reads_a_scan(table):
    table.write(ROWS)
    scan = table.scan()
    assert scan.to_arrow().equals(ARROW)
    assert pyarrow.RecordBatchReader.from_stream(scan).read_all().equals(ARROW)
    assert scan.to_polars().to_dicts() == polars.DataFrame(scan).to_dicts() == ROWS
    assert scan.to_pandas()["id"].tolist() == [1, 2]
    assert duckdb.sql("SELECT sum(id) FROM scan").fetchall() == [(3,)]
    assert [len(batch) for batch in scan] == [2]
    assert pyarrow.schema(table.schema()).names == polars.Schema(table.schema()).names()


def test_a_batch_is_handed_over_without_a_copy(table):
    table.write(ROWS)
    (batch,) = table.scan("id")
    first, second = (pyarrow.table(batch)["id"].chunk(0).buffers()[1] for _ in range(2))
    assert first.address == second.address


def test_a_scan_is_a_source_for_another_table(table, tmp_path, ids):
    table.write(ROWS)
    deltaic.write(tmp_path / "copy", table.scan(filter="id > 1"))
    assert ids(deltaic.Table(tmp_path / "copy")) == [2]


def test_plain_values_of_every_type_come_back_as_they_went(table):
    table.create(
        "b BOOLEAN, i INT, f DOUBLE, d DECIMAL(20,2), raw BINARY, day DATE, at TIMESTAMP, "
        "local TIMESTAMP_NTZ, list ARRAY<INT>, map MAP<STRING, INT>, s STRUCT<x: STRING>"
    )
    row = {
        "b": True,
        "i": -1,
        "f": math.inf,
        "d": decimal.Decimal("123456789012345678.01"),
        "raw": b"\x00\xff",
        "day": datetime.date(1, 1, 1),
        "at": datetime.datetime(2025, 6, 30, 12, 0, 0, 1, tzinfo=datetime.timezone.utc),
        "local": datetime.datetime(9999, 12, 31, 23, 59, 59, 999999),
        "list": [1, None],
        "map": {"k": 1},
        "s": {"x": "é\n"},
    }
    table.write([row, dict.fromkeys(row)])
    assert table.scan().to_pylist() == [row, dict.fromkeys(row)]


def test_a_generator_that_reuses_its_dictionary_and_outgrows_memory_lands_whole(
    table, ids, monkeypatch
):
    def records():
        record = {}
        for record["id"] in range(5_000):
            yield record

    monkeypatch.setattr(_data, "BYTES_IN_MEMORY", 100)
    table.write(records())
    assert ids(table) == list(range(5_000))


def test_files_are_read_with_their_options(table, tmp_path):
    table.create("id BIGINT, n BIGINT")
    file, rejects = tmp_path / "in.csv", tmp_path / "rejects.ndjson"
    file.write_text("id;n\n1;NA\nx;2\n")
    report = table.write(deltaic.Source(file, null=["NA"], rejects=rejects))
    assert (report["rows_rejected"], len(rejects.read_text().splitlines())) == (1, 1)
    assert table.scan().to_pylist() == [{"id": 1, "n": None}]


def test_a_reject_names_its_way_out_as_a_keyword(table, tmp_path):
    table.create("id BIGINT, at TIMESTAMP")
    file, rejects = tmp_path / "in.csv", tmp_path / "rejects.ndjson"
    file.write_text("id,at\n1,2025-01-01T00:00:00Z\n2,2025-01-01T00:00:00.123456789Z\n")
    table.write(deltaic.Source(file, rejects=rejects))
    assert "Source(truncate_nanos=True)" in rejects.read_text()


@pytest.fixture
def three_files(table):
    for day in (1, 2, 3):
        at = datetime.datetime(2025, 1, day, tzinfo=datetime.timezone.utc)
        table.write([{"id": day, "it's": f"o'{day}\\", "x": day / 2, "day": at.date(), "at": at}])
    return table


ID, TEXT, X = polars.col("id"), polars.col("it's"), polars.col("x")
SECOND = datetime.datetime(2025, 1, 2, tzinfo=datetime.timezone.utc)


@pytest.mark.parametrize(
    "predicate",
    [
        ID > 1,
        polars.lit(1) < ID,
        ID != 1,
        ID.is_between(1, 3, closed="right"),
        ID.is_in([2, 3]),
        ID.is_null() | (ID == 2),
        (ID >= 2) & (ID % 2 == 1),
        TEXT == "o'2\\",
        X >= 1.0,
        polars.col("day") >= SECOND.date(),
        polars.col("at") >= SECOND,
    ],
    ids=str,
)
def test_a_lazy_frame_does_not_open_files_that_its_filter_rules_out(
    three_files, tmp_path, predicate
):
    expected = three_files.scan().to_polars().filter(predicate).select("x")
    (first,) = three_files.files("id = 1")
    (tmp_path / "table" / first["path"]).unlink()
    lazy = three_files.scan().to_polars_lazy()
    assert lazy.filter(predicate).select("x").collect().equals(expected)


@pytest.mark.parametrize(
    "query",
    [
        lambda frame: frame.filter((ID == 1) | (ID % 3 == 0)),
        lambda frame: frame.filter(ID > 1.5),
        lambda frame: frame.filter(~ID.is_in([2])),
        lambda frame: frame.filter(ID > 1).head(1),
        lambda frame: frame.head(2).filter(ID > 1),
        lambda frame: frame.select("x", "id"),
        lambda frame: frame.select(polars.len()),
    ],
)
def test_a_lazy_frame_agrees_with_an_eager_one(three_files, query):
    scan = three_files.scan()
    assert query(scan.to_polars_lazy()).collect().equals(query(scan.to_polars().lazy()).collect())


def test_a_lazy_frame_asks_only_for_the_columns_it_needs(three_files, monkeypatch):
    lazy, asked, options = three_files.scan().to_polars_lazy(), [], deltaic.Scan._options
    monkeypatch.setattr(
        deltaic.Scan, "_options", lambda scan: asked.append(scan._columns) or options(scan)
    )
    lazy.filter(ID > 1).select("x").collect()
    assert asked == [["id", "x"]]
