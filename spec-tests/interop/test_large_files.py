"""The peers read and filter files of many pages, as we encode them and as compaction joins them."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import operations as op
from peers.readers import duckdb_connection
from rows import ids

COUNT = 240_000
ID = np.arange(COUNT)
NOISE = np.random.default_rng(1).integers(0, 2**62, COUNT)
IS_NAN = ID % 50_000 == 49_999
ROWS = pa.table(
    {
        "id": ID,
        "noise": NOISE,
        "city": [f"city {i // 7000:02}" for i in ID],
        "long": [f"{'x' * 70}{i:06}" for i in ID],
        "ratio": np.where(IS_NAN, np.nan, ID / 8),
        "late": pa.array(ID.astype(np.int32), mask=(ID < 45_000) | (ID % 3 == 0)),
        "falling": pa.array((7 - ID).astype(np.int32)),
        "day": pa.array((ID // 9 - 100).astype(np.int32), pa.date32()),
        "moment": pa.array(ID * 1_000_000 + NOISE % 1000, pa.timestamp("us", "UTC")),
        "flag": pa.array(ID % 5 == 0, mask=ID % 7 == 0),
    }
)
FILTERS = {
    "city = 'city 17'": ID // 7000 == 17,
    f"long = '{'x' * 70}130001'": ID == 130_001,
    "falling = -130000": ID == 130_007,
    "day = DATE '1970-01-01'": ID // 9 == 100,
    "moment < TIMESTAMP '1970-01-01 00:00:03'": ID < 3,
    "ratio = 100.5": ID == 804,
    "late < 45005": (ID >= 45_000) & (ID < 45_005) & (ID % 3 != 0),
    "late IS NULL AND id BETWEEN 44998 AND 45004": np.isin(ID, [44_998, 44_999, 45_000, 45_003]),
}


@pytest.fixture(scope="module", params=["written", "compacted"])
def large_table(request, deltaic, tmp_path_factory):
    table = tmp_path_factory.mktemp("large") / "table"
    for start, end in pairwise([0, 115_000, 230_000, COUNT]):
        deltaic.write(table, ROWS.slice(start, end - start))
    if request.param == "compacted":
        deltaic.apply(table, op.optimize())
        assert deltaic.describe(table)["num_files"] == 1
        # The large pieces were copied, and the small one was encoded anew.
        (joined,) = map(pq.read_metadata, table.rglob("*.zstd.parquet"))
        codecs = {joined.row_group(i).column(0).compression for i in range(joined.num_row_groups)}
        assert codecs == {"SNAPPY", "ZSTD"}
    return table


def test_every_peer_reads_every_value(large_table, read_with_peer):
    found = read_with_peer(large_table).cast(ROWS.schema).sort_by("id")
    assert found.drop_columns("ratio").equals(ROWS.drop_columns("ratio"))
    assert np.array_equal(found["ratio"], ROWS["ratio"], equal_nan=True)


def test_spark_filters_by_our_page_bounds(spark, large_table):
    for where, kept in (FILTERS | {"ratio > 1e9": IS_NAN}).items():
        found = spark.query(f"SELECT id FROM {{t}} WHERE {where}", large_table)
        assert ids(found) == ID[kept].tolist(), where


def test_duckdb_filters_by_our_row_group_bounds(large_table):
    for where, kept in FILTERS.items():
        query = f"SELECT id FROM delta_scan('{large_table}') WHERE {where}"
        assert ids(duckdb_connection().execute(query).to_arrow_table()) == ID[kept].tolist(), where
