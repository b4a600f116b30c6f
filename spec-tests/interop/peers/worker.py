"""Answers the pickled requests of `apart.py`, as the peer that its argument names."""

import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Answer = Callable[[Any], Any]

# Spark 3.2 is older than Java 17, which closes these packages to it.
OPENED = ["java.lang", "java.lang.invoke", "java.net", "java.nio", "java.util"]
OPENED += ["sun.nio.ch", "sun.security.action", "sun.util.calendar"]

OLD_SPARK = {
    "spark.master": "local[2]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.extraJavaOptions": " ".join(
        ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.timezone=UTC"]
        + [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED]
    ),
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    # These shape only the file that holds the answer. Reading is left at its defaults.
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    # The rest only saves time.
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "1",
    "spark.databricks.delta.snapshotPartitions": "1",
}


def old_spark() -> Answer:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.config("spark.sql.warehouse.dir", os.getcwd())
    for key, value in OLD_SPARK.items():
        builder = builder.config(key, value)
    session = builder.getOrCreate()
    session.sparkContext.setLogLevel("OFF")

    def answer(request: tuple[str, str]) -> bytes:
        sql, table = request
        rows = session.sql(sql.replace("{t}", f"delta.`{table}`"))
        rows.coalesce(1).write.mode("overwrite").parquet("answer")
        (file,) = Path("answer").glob("*.parquet")
        return file.read_bytes()

    return answer


def clickhouse() -> Answer:
    import chdb

    def answer(request: tuple[str, str]) -> bytes:
        sql, table = request
        return chdb.query(sql.replace("{t}", f"deltaLakeLocal('{table}')"), "Parquet").bytes()

    return answer


def fastparquet() -> Answer:
    import pandas
    from fastparquet import ParquetFile

    def answer(request: tuple[list[str], str]) -> list[Any]:
        """The values of one column in some data files; times as microseconds."""
        files, column = request
        values = pandas.concat(ParquetFile(file).to_pandas([column])[column] for file in files)
        is_null = values.isna().tolist()
        if values.dtype.kind == "M":
            values = values.dt.as_unit("us").astype("int64")
        return [
            None if null else value for value, null in zip(values.tolist(), is_null, strict=True)
        ]

    return answer


def main() -> None:
    # Whatever the peer prints must not get among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    peers = {peer.__name__: peer for peer in (old_spark, clickhouse, fastparquet)}
    answer = peers[sys.argv[1]]()
    while sys.stdin.buffer.peek(1):
        request = pickle.load(sys.stdin.buffer)
        try:
            reply = answer(request), None
        except Exception as refusal:  # noqa: BLE001 - each engine has errors of its own
            lines = [line for line in str(refusal).splitlines() if not line.startswith("\t")]
            reply = None, f"{sys.argv[1]}: {' '.join(lines):.3000}"
        pickle.dump(reply, answers)
        answers.flush()


if __name__ == "__main__":
    main()
