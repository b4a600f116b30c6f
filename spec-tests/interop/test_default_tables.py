"""Old and strict readers read tables of default settings, after each operation that writes files.

The table is large enough for every encoding that we choose: a dictionary, plain values, and a
dictionary that overflows into plain values, over several pages.
"""

import shutil
from datetime import UTC, date, datetime
from decimal import Decimal

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import operations as op
from peers import Refused
from peers.readers import read_with_pyarrow_engine
from rows import ids
from samples import NESTED, PRIMITIVES, TIMESTAMP, ddl, in_small_files, rows_of

LARGE, SMALL = 100_000, 2_000

# TIMESTAMP_NTZ needs a table feature, so the page's own test has it.
FLAT = {name: column for name, column in PRIMITIVES.items() if name != "ntz"} | {
    "first_day": ("DATE", pa.date32(), [date.min]),
    "first_moment": ("TIMESTAMP", TIMESTAMP, [datetime(1, 1, 1, tzinfo=UTC)]),
}
# These come last: fastparquet takes a column's place for that of its statistics.
INNER = {name: NESTED[name] for name in ("grid", "lookup")} | {
    "list": ("ARRAY<DOUBLE>", pa.list_(pa.float64()), [[1.0, None], [], [None]]),
    "pair": ("STRUCT<x: INT>", pa.struct({"x": pa.int32()}), [{"x": 1}, {}]),
}
SERIES = (
    "step INT, today DATE, now TIMESTAMP, noise BIGINT, ratio DOUBLE, price DECIMAL(18,2), "
    "total DECIMAL(38,0), label STRING, overflow STRING"
)


def rows_from(keys: np.ndarray) -> pa.Table:
    """The few values of each sample over and over, and series that seldom repeat."""
    random, samples = np.random.default_rng(len(keys)), rows_of(FLAT | INNER).drop_columns("id")
    noise = random.integers(-(2**62), 2**62, len(keys))
    series = {
        "step": pa.array((keys * 3).astype(np.int32)),
        "today": pa.array((keys // 2).astype(np.int32), pa.date32()),
        "now": pa.array(1_700_000_000_000_000 + keys * 1_000_003, TIMESTAMP),
        "noise": pa.array(noise, mask=keys % 11 == 0),
        "ratio": pa.array(keys / 8),
        "price": pa.array([Decimal(int(key)) / 4 for key in keys], pa.decimal128(18, 2)),
        "total": pa.array([Decimal(int(key)) for key in keys], pa.decimal128(38, 0)),
        "label": [f"{value:x}" for value in noise],
        "overflow": [f"{key // 4:060}" for key in keys],
    }
    repeated = samples.take(random.integers(0, len(samples), len(keys)))
    columns = dict(zip(repeated.column_names, repeated.columns, strict=True))
    return pa.table({"id": pa.array(keys, pa.int32())} | columns | series)


@pytest.fixture(scope="module")
def stages(deltaic, tmp_path_factory):
    """A copy of the table after each operation, with the rows that it must have."""
    folder, found = tmp_path_factory.mktemp("default"), {}
    first, changes = rows_from(np.arange(LARGE)), rows_from(np.arange(LARGE - 9, LARGE + SMALL))
    merged = pa.concat_tables([first.slice(0, LARGE - 9), changes])
    columns = ddl(FLAT | INNER).replace("id INT", f"id INT, {SERIES}", 1)
    deltaic.apply(folder / "table", op.create(columns))
    for name, operation, rows in [
        ("write", op.append(first), first),
        ("merge", op.merge(changes), merged),
        ("optimize", op.optimize(), merged),
    ]:
        deltaic.apply(folder / "table", operation)
        found[name] = shutil.copytree(folder / "table", folder / name), rows
    assert len(deltaic.files(folder / "optimize")) == 1 < len(deltaic.files(folder / "merge"))
    return found


@pytest.fixture(params=["write", "merge", "optimize"])
def stage(request, stages):
    return stages[request.param]


def different_columns(found: pa.Table, expected: pa.Table) -> set[str]:
    found = found.sort_by("id")

    def is_same(name):
        ours, theirs = expected[name], found[name]
        if pa.types.is_floating(ours.type):
            is_null_alike = ours.is_null().equals(theirs.is_null())
            return is_null_alike and np.array_equal(ours, theirs, equal_nan=True)
        return ours.equals(theirs.cast(ours.type))

    return {name for name in expected.column_names if not is_same(name)}


def test_the_files_have_only_the_encodings_of_parquet_1(deltaic, stage):
    encodings = {}
    for footer in map(pq.read_metadata, deltaic.files(stage[0])):
        for group in map(footer.row_group, range(footer.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                encodings.setdefault(chunk.path_in_schema, set()).update(chunk.encodings)
    assert set.union(*encodings.values()) == {"PLAIN", "RLE", "RLE_DICTIONARY"}
    assert "RLE_DICTIONARY" in encodings["overflow"] - encodings["step"]


def test_spark_3_2_reads_every_value(old_spark, stage):
    table, rows = stage
    assert not different_columns(old_spark.read(table), rows)


def test_the_pyarrow_engine_reads_every_value(stage):
    table, rows = stage
    assert not different_columns(read_with_pyarrow_engine(table), rows)


def test_clickhouse_reads_every_value(clickhouse, stage, tmp_path):
    """Its arrays, maps and structs cannot be null, so for those the judge is deltalake's table."""
    table, rows = stage
    found = clickhouse.read(table)
    assert not different_columns(found, rows.drop_columns([*INNER]))
    deltalake.write_deltalake(tmp_path, rows.select(["id", *INNER]))
    assert not different_columns(found, clickhouse.read(tmp_path).sort_by("id"))


def test_fastparquet_reads_the_flat_columns_as_it_reads_pyarrows(
    fastparquet, deltaic, stage, tmp_path
):
    """It gives pandas' types, which lose digits and far dates, so the judge is a file of pyarrow's."""
    table, rows = stage
    flat = [name for name in rows.column_names if name not in INNER]
    pq.write_table(rows.select(flat), tmp_path / "rows.parquet", store_schema=False)

    def values(files):
        columns = {name: fastparquet.ask(([*map(str, files)], name)) for name in flat}
        return pa.table(columns).sort_by("id")

    ours, theirs = values(deltaic.files(table)), values([tmp_path / "rows.parquet"])
    assert not different_columns(ours, theirs)
    assert not different_columns(ours, rows.select(["id", "step", "noise", "ratio", "label"]))


def test_the_pyarrow_engine_filters_by_our_bounds(deltaic, table):
    """Its comparisons find nothing in a file with a NaN in the column, as the page says."""
    floats = {"f64": ("DOUBLE", pa.float64(), [1.0, 0.0, -np.inf, np.inf, -0.0])}
    columns = {name: column for name, column in PRIMITIVES.items() if name != "f32"} | floats
    rows = rows_of(columns)
    deltaic.apply(table, op.create(ddl(columns)), *map(op.append, in_small_files(rows)))
    dataset = deltalake.DeltaTable(table).to_pyarrow_dataset()
    for name in columns:
        column = pc.field(name)
        conditions = [column.is_null(), column.is_valid()]
        for value in rows[name].drop_null():
            conditions += [column == value, column < value, column >= value]
        for condition in conditions:
            found = dataset.to_table(["id"], filter=condition)
            assert ids(found) == ids(rows.filter(condition)), condition


def test_parquet_2_is_for_tables_that_ask(deltaic, spark, old_spark, table):
    rows = pa.table({"id": np.arange(5000)})
    deltaic.write(table, rows, "--property", "delta.parquet.format.version=2.12.0")
    assert ids(spark.read(table)) == ids(rows)
    with pytest.raises(Refused, match="DELTA_BINARY_PACKED"):
        old_spark.read(table)
