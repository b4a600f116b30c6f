"""Land five million JSON messages from Kafka, beside Spark Structured Streaming.

    spec-tests/interop/run --install
    spec-tests/servers/run --with kafka target/peers/venv/bin/python benches/kafka_stream.py BINARY

The binary needs the feature `kafka`. Both engines commit to a table on disk at least every 500,000
messages. deltaic is measured as a whole process, and infers its types. Spark is given the schema,
and is measured warm: on its second run in one JVM. The broker's work counts for neither.
It exits 1 unless deltaic takes a tenth of Spark's CPU time, in under 256 MB.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from measured import Cost, measured

PER_COMMIT = 500_000
GOAL_RATIO, GOAL_MB = 10, 256
SCHEMA = "id BIGINT, ts TIMESTAMP, country STRING, email STRING, amount DOUBLE"
EVENT = """to_json(named_struct(
    'id', id,
    'ts', timestamp_micros(1767225600000000 + id * 1000000 + pmod(hash(id, 1), 1000000)),
    'country', concat('c', pmod(hash(id, 2), 200)),
    'email', concat('user', pmod(hash(id, 3), 1000000000), '@example.com'),
    'amount', double(pmod(hash(id, 4), 10000000) / 100)
)) AS value"""

BROKERS, TOPIC = os.environ["DELTAIC_TEST_URL"].removeprefix("kafka://").split("/")
PEERS = Path(os.environ.get("DELTAIC_PEERS", Path(__file__).parent.parent / "target/peers"))


def session():
    """Spark with its defaults, in the process that calls this."""
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost")
    settings = {
        "spark.master": "local[*]",
        "spark.driver.extraClassPath": f"{PEERS}/jars/*",
        "spark.log.level": "ERROR",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.config(map=settings).getOrCreate()


def produce(messages: int) -> None:
    out = session().range(messages).selectExpr(EVENT).write.format("kafka")
    out.option("kafka.bootstrap.servers", BROKERS).option("topic", TOPIC).save()


def land_with_spark(table: Path) -> Cost:
    spark = session()
    process = Path("/proc", str(spark._jvm.ProcessHandle.current().pid()))

    def cpu_seconds() -> float:
        user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    start, cpu_start = time.perf_counter(), cpu_seconds()
    source = {"kafka.bootstrap.servers": BROKERS, "subscribe": TOPIC}
    source |= {"startingOffsets": "earliest", "maxOffsetsPerTrigger": str(PER_COMMIT)}
    messages = spark.readStream.format("kafka").options(**source).load()
    rows = messages.selectExpr(f"from_json(string(value), '{SCHEMA}') AS row").select("row.*")
    out = rows.writeStream.format("delta").option("checkpointLocation", f"{table}-progress")
    out.trigger(availableNow=True).start(str(table)).awaitTermination()
    peak_kb = (process / "status").read_text().partition("VmHWM:")[2].split()[0]
    return Cost(time.perf_counter() - start, cpu_seconds() - cpu_start, int(peak_kb) / 1024)


def digest(table: Path) -> tuple[int, int]:
    rows = session().read.format("delta").load(str(table))
    return tuple(rows.selectExpr("count(*)", "sum(hash(id, ts, country, email, amount))").first())


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("deltaic", help="a release build")
    parser.add_argument("--messages", type=int, default=5_000_000)
    given = parser.parse_args()

    apart = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with tempfile.TemporaryDirectory() as scratch, apart:
        folder = Path(scratch)
        apart.submit(produce, given.messages).result()
        command = [given.deltaic, "ingest", folder / "ours", os.environ["DELTAIC_TEST_URL"]]
        apart.submit(land_with_spark, folder / "warm-up").result()
        theirs = apart.submit(land_with_spark, folder / "theirs").result()
        ours = measured([*command, "--writer-id=bench", f"--rows-per-commit={PER_COMMIT}"])
        digests = set(apart.map(digest, [folder / "ours", folder / "theirs"]))
    if len(digests) != 1 or digests.pop()[0] != given.messages:
        sys.exit("the two tables do not hold each message once")

    ratio = theirs.cpu_seconds / ours.cpu_seconds
    print(f"deltaic {ours}\nSpark   {theirs}")
    print(f"{ratio:.1f} times fewer CPU-seconds; the goal is {GOAL_RATIO}, in {GOAL_MB} MB")
    return ratio < GOAL_RATIO or ours.megabytes >= GOAL_MB


if __name__ == "__main__":
    sys.exit(main())
