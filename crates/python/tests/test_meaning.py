"""What other libraries mean by their data lands, or is refused by name."""

import datetime
import io
import logging
import uuid

import duckdb
import numpy
import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest

import deltaic

ROWS = [{"id": 1, "name": "a"}, {"id": 2, "name": None}]
UUID = uuid.UUID(int=0x1234)
DAYS = [datetime.datetime(2025, 1, day) for day in (1, 2)]


def types(table):
    return {column.name: column.type for column in table.schema()}


@pytest.fixture(params=["memory", "parquet"])
def given(request, tmp_path):
    """A pyarrow table as it is, or as a file."""

    def as_file(rows):
        pyarrow.parquet.write_table(rows, tmp_path / "in.parquet")
        return tmp_path / "in.parquet"

    return as_file if request.param == "parquet" else lambda rows: rows


@pytest.mark.parametrize(
    "columns",
    [
        {"a": [1, 2], "b": ["x", "y"]},
        {"a": numpy.arange(2), "b": range(2)},
        pandas.DataFrame(ROWS).to_dict(),
        pandas.DataFrame(ROWS).to_dict("series"),
    ],
)
def test_a_dictionary_of_columns_is_refused_with_both_spellings(table, columns):
    with pytest.raises(deltaic.InvalidInputError, match=r"pyarrow.table\(data\).*\[data\]"):
        table.write(columns)
    assert not table.exists()


def test_a_row_of_lists_can_be_said(table):
    table.write([{"a": [1, 2]}])
    table.write({"a": [3], "b": "x"}, schema_mode="merge")
    assert sorted(row["a"] for row in table.scan().to_pylist()) == [[1, 2], [3]]


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pandas.DatetimeIndex(DAYS), {"index": DAYS}),
        (pandas.Index(["x", "y"]), {"index": ["x", "y"]}),
        (pandas.MultiIndex.from_arrays([["x", "y"], [7, 9]]), {"level_0": ["x", "y"]}),
        (pandas.RangeIndex(5, 7, name="id"), {"id": [5, 6]}),
        (pandas.Index([3, 1]), {}),
    ],
)
def test_a_pandas_index_lands_unless_it_is_row_numbers(table, index, expected):
    table.write(pandas.DataFrame({"n": [1, 2]}, index=index))
    assert table.scan().to_arrow().to_pydict() == {**expected, "n": [1, 2]}


def test_an_index_that_contradicts_the_column_of_its_name_is_refused(table):
    with pytest.raises(deltaic.InvalidInputError, match="rename_axis"):
        table.write(pandas.DataFrame({"id": [1, 2]}, index=pandas.Index([8, 9], name="id")))


def test_an_index_that_pandas_only_notes_in_a_parquet_footer_lands(table, tmp_path):
    frame = pandas.DataFrame({"n": [1, 2, 3]}, index=pandas.RangeIndex(9, 3, -2, name="id"))
    frame.to_parquet(tmp_path / "in.parquet", row_group_size=2)
    table.write(tmp_path / "in.parquet")
    assert table.scan().to_arrow().to_pydict() == {"id": [9, 7, 5], "n": [1, 2, 3]}


def test_pandas_gets_integers_among_nulls_exactly(table):
    large = 2**62 + 1
    table.write([{"n": large, "list": [large, None], "full": 1}, {"n": None, "full": 2}])
    frame = table.scan().to_pandas()
    assert [str(dtype) for dtype in frame.dtypes] == ["Int64", "object", "int64"]
    assert (frame["n"].tolist(), list(frame["list"][0])) == ([large, pandas.NA], [large, None])


def test_extension_types_land_as_what_they_mean(table, given):
    ids = pyarrow.array([UUID.bytes, None], pyarrow.uuid())
    columns = {
        "id": ids,
        "flag": pyarrow.array([1, 0], pyarrow.int8()).cast(pyarrow.bool8()),
        "doc": pyarrow.array(["{}", None], pyarrow.json_()),
        "inner": pyarrow.StructArray.from_arrays(
            [pyarrow.ListArray.from_arrays([0, 2, 2], ids)], ["ids"]
        ),
    }
    table.write(given(pyarrow.table(columns)))
    assert table.scan().to_pylist() == [
        {"id": str(UUID), "flag": True, "doc": "{}", "inner": {"ids": [str(UUID), None]}},
        {"id": None, "flag": False, "doc": None, "inner": {"ids": []}},
    ]


def test_a_binary_column_takes_the_bytes_of_a_uuid(table, given):
    table.create("id BINARY")
    table.write(given(pyarrow.table({"id": pyarrow.array([UUID.bytes], pyarrow.uuid())})))
    assert table.scan().to_pylist() == [{"id": UUID.bytes}]


@pytest.mark.parametrize(
    ("values", "name"),
    [
        (pandas.period_range("2025-01", periods=2, freq="M"), "pandas.period"),
        (pandas.interval_range(0, 2), "pandas.interval"),
        (pandas.to_timedelta([1, 2], "s"), "Duration"),
        ([datetime.time(1), datetime.time(2)], "Time64"),
    ],
)
def test_types_that_delta_lacks_are_refused_by_name(table, given, values, name):
    with pytest.raises(deltaic.InvalidInputError, match=f"`x`.*{name}.*schema="):
        table.write(given(pyarrow.table(pandas.DataFrame({"x": values}))))


def test_a_declared_string_takes_a_time_of_day(table, given):
    table.write(deltaic.Source(given(pyarrow.table({"x": [datetime.time(1)]})), schema="x STRING"))
    assert table.scan().to_pylist() == [{"x": "01:00:00"}]


def test_logical_types_that_duckdb_writes(table, tmp_path):
    file = tmp_path / "in.parquet"
    rows = f"SELECT '{UUID}'::UUID AS id, {{'a': i}}::VARIANT AS v FROM range(2) t(i)"
    duckdb.sql(f"COPY ({rows}) TO '{file}'")
    table.write(file)
    assert types(table) == {"id": "string", "v": "variant"}
    expected = [{"id": str(UUID), "v": f'{{"a":{i}}}'} for i in range(2)]
    assert table.scan(variants_as_json=True).to_pylist() == expected

    duckdb.sql(f"COPY (SELECT INTERVAL 1 MONTH AS span) TO '{file}'")
    with pytest.raises(deltaic.InvalidInputError, match="`span`.*INTERVAL"):
        deltaic.write(tmp_path / "other", file)


def test_the_nanoseconds_of_int96_are_not_cut_unasked(table, tmp_path):
    file = tmp_path / "in.parquet"

    def write(times, **options):
        rows = pyarrow.table({"at": times})
        pyarrow.parquet.write_table(rows, file, use_deprecated_int96_timestamps=True)
        return table.write(deltaic.Source(file, **options))["rows_written"]

    assert write([datetime.datetime(9999, 12, 31), None]) == 2
    finer = pyarrow.array([None, 1001], pyarrow.timestamp("ns"))
    with pytest.raises(deltaic.InvalidDataError, match="`at`.*truncate_nanos=True"):
        write(finer)
    assert write(finer, truncate_nanos=True) == 2


NO_VALUES = [{"id": 1, "n": None, "s": {"a": 1, "b": None}, "l": [None]}]


@pytest.mark.parametrize("schema_mode", [None, "merge"])
@pytest.mark.parametrize("frame", [pyarrow.Table.from_pylist, pandas.DataFrame, polars.DataFrame])
def test_columns_of_only_none_land_as_they_do_from_dictionaries(
    table, tmp_path, caplog, frame, schema_mode
):
    plain = deltaic.Table(tmp_path / "plain", must_exist=False)
    plain.write(NO_VALUES, schema_mode=schema_mode)
    caplog.clear()
    with caplog.at_level(logging.WARNING, "deltaic"):
        table.write(frame(NO_VALUES), schema_mode=schema_mode)
    assert ('schema_mode="merge"' in caplog.text) == (schema_mode is None)
    assert table.schema() == plain.schema()
    assert "void" not in repr(table.schema())
    table.write(frame(NO_VALUES))
    assert table.scan().to_pylist() == plain.scan().to_pylist() * 2


@pytest.mark.parametrize("place", [0, 1])
def test_a_tombstone_may_come_anywhere(table, ids, place):
    table.write(ROWS)
    messages = [{"before": ROWS[0], "after": None, "op": "d"}]
    messages.insert(place, None)
    table.apply(messages, deltaic.Changelog("id"))
    assert ids(table) == [2]


CSV = "id,name\n1,a\n2,\n"


@pytest.mark.parametrize("content", [CSV.encode(), io.BytesIO(CSV.encode()), io.StringIO(CSV)])
def test_bytes_and_open_files_are_read_as_files_are(table, content):
    table.write(content)
    assert table.scan().to_pylist() == ROWS


def test_what_is_neither_rows_nor_files_is_named(table):
    for data, message in [(None, "NoneType"), ([b"{}"], "bytes"), (polars.Series([1]), "column")]:
        with pytest.raises(TypeError, match=message):
            table.write(data)


@pytest.mark.parametrize("wrap", [lambda rows: rows, lambda rows: pyarrow.chunked_array([rows])])
def test_a_null_row_of_a_struct_array_is_a_row_of_nulls(table, wrap):
    table.write(wrap(pyarrow.array([{"id": 0, "name": "z"}, *ROWS, None])[1:]))
    assert table.scan().to_pylist() == [*ROWS, {"id": None, "name": None}]


def test_a_schema_shows_its_columns(table):
    table.create("id BIGINT NOT NULL COMMENT 'key', tags ARRAY<STRING>")
    schema = table.schema()
    assert repr(schema) == "Schema(id long NOT NULL, tags array<string>)"
    assert (schema.names, schema["id"].comment) == (["id", "tags"], "key")


def test_integers_of_128_bits_do_not_land_as_bytes(tmp_path):
    file = tmp_path / "wide.parquet"
    polars.DataFrame({"v": polars.Series([-5], dtype=polars.Int128)}).write_parquet(file)
    with pytest.raises(deltaic.InvalidInputError, match="`v`.*128 bits"):
        deltaic.write(tmp_path / "table", file)
