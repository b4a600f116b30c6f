"""Tables that Spark writes in a session whose zone is not UTC."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

import delta_log
import operations as op
from peers import Refused
from rows import assert_same_records, assert_same_rows, ids
from samples import TIMESTAMP

ZONE = "America/Los_Angeles"
SESSION = "spark.sql.session.timeZone"
NAMED = {"deltaic.timeZone": ZONE}

# An evening there, both ends of summer time, and a time from before the zone had its offset.
MOMENTS = [
    datetime(2024, 1, 1, 4, tzinfo=UTC),
    datetime(2024, 3, 9, 10, 30, tzinfo=UTC),
    datetime(2024, 3, 10, 10, tzinfo=UTC),
    *(datetime(2024, 11, 2, 8, 30, tzinfo=UTC) + timedelta(hours=n) for n in (0, 24, 25, 47)),
    datetime(1880, 6, 1, 7, 55, 1, 5, tzinfo=UTC),
]
ROWS = pa.table(
    {"id": pa.array(range(len(MOMENTS)), pa.int32()), "ts": pa.array(MOMENTS, TIMESTAMP)}
)

ZONED_EXPRESSIONS = {
    "CAST(ts AS DATE)": "DATE",
    "CAST(ts AS STRING)": "STRING",
    "CAST(CAST(ts AS DATE) AS TIMESTAMP)": "TIMESTAMP",
    "CAST(CAST(ts AS STRING) AS TIMESTAMP)": "TIMESTAMP",
    "CAST(ts AS BIGINT)": "BIGINT",
    "year(ts) * 10000 + month(ts) * 100 + day(ts)": "INT",
    "hour(ts) * 10000 + minute(ts) * 100 + second(ts)": "INT",
    "date_format(ts, 'yyyy-MM-dd HH X xxx Z')": "STRING",
    "date_format(CAST(ts AS DATE), 'yyyy-MM-dd HH XXX')": "STRING",
    "date_trunc('hour', ts)": "TIMESTAMP",
    "date_trunc('day', ts)": "TIMESTAMP",
    "date_trunc('week', ts)": "TIMESTAMP",
    "date_trunc('year', ts)": "TIMESTAMP",
    "trunc(ts, 'month')": "DATE",
    "ts + INTERVAL 1 DAY": "TIMESTAMP",
    "ts + INTERVAL 25 HOURS": "TIMESTAMP",
    "ts - INTERVAL 2 HOURS": "TIMESTAMP",
    "ts + INTERVAL 4 MONTHS": "TIMESTAMP",
    "CAST(ts AS DATE) + INTERVAL 3 HOURS": "TIMESTAMP",
    "timestampadd(HOUR, 30, ts)": "TIMESTAMP",
    "timestampdiff(HOUR, TIMESTAMP '2024-01-01 00:00:00', ts)": "BIGINT",
    "months_between(ts, DATE '2024-01-15')": "DOUBLE",
    "datediff(ts, DATE '2024-01-01')": "INT",
    "unix_timestamp(CAST(ts AS DATE))": "BIGINT",
    "from_unixtime(unix_seconds(ts))": "STRING",
    "to_timestamp(date_format(ts, 'yyyyMMddHH'), 'yyyyMMddHH')": "TIMESTAMP",
    "to_date(date_format(ts, 'yyyyMMddHH'), 'yyyyMMddHH')": "DATE",
    "from_utc_timestamp(ts, 'Asia/Tokyo')": "TIMESTAMP",
    "ts >= '2024-01-01'": "BOOLEAN",
    "ts < DATE '2024-01-01'": "BOOLEAN",
}


@pytest.fixture
def spark_in_zone(spark):
    with spark.configured({SESSION: ZONE}):
        yield spark


def test_generated_values_are_those_of_spark_in_the_tables_zone(deltaic, spark_in_zone, table):
    columns = [
        f"c{number} {data_type} GENERATED ALWAYS AS ({sql})"
        for number, (sql, data_type) in enumerate(ZONED_EXPRESSIONS.items())
    ]
    deltaic.apply(table, op.create(f"id INT, ts TIMESTAMP, {', '.join(columns)}", NAMED))
    deltaic.apply(table, op.append(ROWS))
    ours = deltaic.read(table).sort_by("id").columns[2:]
    theirs = spark_in_zone.query(
        f"SELECT {', '.join(ZONED_EXPRESSIONS)} FROM {{t}} ORDER BY id", table
    ).columns

    def cells(columns):
        for sql, column in zip(ZONED_EXPRESSIONS, columns, strict=True):
            yield from ([sql, row, value] for row, value in enumerate(column.to_pylist()))

    assert_same_records(cells(ours), cells(theirs))


def test_rows_stay_in_their_partition_and_new_ones_wait_for_the_zone(deltaic, spark_in_zone, table):
    spark = spark_in_zone
    columns = "id INT, n INT, ts TIMESTAMP, day DATE GENERATED ALWAYS AS (CAST(ts AS DATE))"
    spark.apply(table, op.create(columns, partition_by="day"), op.append(ROWS))
    deltaic.apply(table, op.update("n = 1", where="true"), op.optimize())
    with pytest.raises(Refused, match=r"deltaic\.timeZone"):
        deltaic.apply(table, op.append(ROWS))
    deltaic.apply(table, op.set_properties(NAMED), op.append(ROWS))
    # Spark turns a filter on the time into one on the partition.
    evening = spark.query("SELECT id FROM {t} WHERE ts = '2023-12-31 20:00:00'", table)
    assert ids(evening) == [0, 0]


def test_a_partition_value_without_a_zone_keeps_its_meaning(deltaic, spark_in_zone, table):
    spark, rows = spark_in_zone, ROWS.slice(0, 3)
    later = rows.set_column(0, "id", pa.array([10, 11, 12], pa.int32()))
    with spark.configured({"spark.databricks.delta.write.utcTimestampPartitionValues": "false"}):
        spark.apply(table, op.create("id INT, ts TIMESTAMP", partition_by="ts"))
        spark.apply(table, op.append(pa.concat_tables([rows, later])), op.append(rows))
    assert "Z" not in delta_log.actions(table, "add")[0]["partitionValues"]["ts"]
    deltaic.apply(table, op.delete("id >= 10"), op.optimize())
    twice = pa.concat_tables([rows, rows])
    assert_same_rows(spark.read(table), twice)
    deltaic.apply(table, op.set_properties(NAMED))
    assert_same_rows(deltaic.read(table), twice)


@pytest.mark.parametrize("stored_as", ["INT96", "TIMESTAMP_MICROS"])
def test_old_times_in_the_hybrid_calendar_are_read_and_rewritten(
    deltaic, spark_in_zone, table, stored_as
):
    spark = spark_in_zone
    times = [datetime(year, 1, 2, 3, tzinfo=UTC) for year in (1, 1500, 1880, 1899, 1900, 1950)]
    rows = pa.table({"id": pa.array(range(6), pa.int32()), "ts": pa.array(times, TIMESTAMP)})
    rows = rows.append_column("day", pa.array([time.date() for time in times]))
    deltaic.write(table.with_name("source"), rows)
    legacy = {
        "spark.sql.parquet.outputTimestampType": stored_as,
        "spark.sql.parquet.int96RebaseModeInWrite": "LEGACY",
        "spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY",
    }
    with spark.configured(legacy):
        source = f"delta.`{table.with_name('source')}`"
        spark.run(table, f"CREATE TABLE {{t}} USING delta AS SELECT * FROM {source}")
    assert_same_rows(deltaic.read(table), rows)
    deltaic.apply(table, op.delete("id = 5"))
    assert_same_rows(spark.read(table), rows.slice(0, 5))
