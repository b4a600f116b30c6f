"""Delta Spark, the reference implementation, in one JVM that is tuned for tiny tables."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.logger import PySparkLogger
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import array, col, lit, to_json, unwrap_udt
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import UserDefinedType, VariantType

from operations import Operation
from peers import Refused, installed

JVM_OPTIONS = [
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:ReservedCodeCacheSize=256m",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-Xms2g",
    "-Xss16m",
    "-Duser.timezone=UTC",
    f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}",
]

SETTINGS = {
    "spark.master": "local[2]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.session.timeZone": "UTC",
    "spark.databricks.delta.retentionDurationCheck.enabled": "false",
    # The rest only saves time.
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.ui.retainedJobs": "1",
    "spark.ui.retainedStages": "1",
    "spark.sql.ui.retainedExecutions": "1",
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.maxPlanStringLength": "0",
    "spark.default.parallelism": "1",
    "spark.broadcast.compress": "false",
    "spark.shuffle.compress": "false",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.files.openCostInBytes": "1024",
    "spark.sql.lightweightPlanChangeValidation": "false",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.subexpressionElimination.enabled": "false",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "10000",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.databricks.delta.merge.materializeSource": "none",
    "spark.databricks.delta.snapshotPartitions": "1",
}


def sql_name(table: Path) -> str:
    """How Spark SQL names the table at a path."""
    return f"delta.`{table}`"


@contextmanager
def refusals() -> Iterator[None]:
    """Turns Spark's errors into `Refused`, without their pages of stack."""
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        lines = [line for line in str(error).splitlines() if not line.startswith("\t")]
        raise Refused("Spark: " + "\n".join(lines)[:2000]) from None


def collect(frame: DataFrame) -> pa.Table:
    """The rows, with variant columns as JSON text and user-defined types as they are stored."""
    for field in frame.schema:
        if isinstance(field.dataType, UserDefinedType):
            # pyarrow takes no null struct whose fields are required.
            nullable = field.dataType.sqlType().simpleString()
            frame = frame.withColumn(field.name, unwrap_udt(field.name).cast(nullable))
    variants = [field.name for field in frame.schema if field.dataType == VariantType()]
    if variants:
        frame = frame.withColumns({name: to_json(col(name)) for name in variants})
    return frame.toArrow()


class Spark:
    """A Spark session. In SQL given with a table, `{t}` stands for that table."""

    name = "spark"

    def __init__(self) -> None:
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        os.environ["SPARK_LOCAL_HOSTNAME"] = "localhost"
        os.environ["PYSPARK_PYTHON"] = sys.executable
        self._scratch = tempfile.TemporaryDirectory(prefix="spark-")
        settings: dict[str, Any] = {
            **SETTINGS,
            "spark.driver.extraClassPath": f"{installed('jars')}/*:{installed('jars')}",
            "spark.driver.extraJavaOptions": " ".join(JVM_OPTIONS),
            "spark.sql.warehouse.dir": self._scratch.name,
        }
        self.session = SparkSession.builder.config(map=settings).getOrCreate()
        self._jvm: Any = self.session._jvm
        PySparkLogger.getLogger("SQLQueryContextLogger").disabled = True

    @contextmanager
    def configured(self, settings: dict[str, str]) -> Iterator[None]:
        """Holds settings for a while."""
        for key, value in settings.items():
            self.session.conf.set(key, value)
        try:
            yield
        finally:
            for key in settings:
                if key in SETTINGS:
                    self.session.conf.set(key, SETTINGS[key])
                else:
                    self.session.conf.unset(key)

    def generating_code(self) -> AbstractContextManager[None]:
        """Spark's scan takes paths out of shredded variants only with generated code."""
        return self.configured({"spark.sql.codegen.factoryMode": "FALLBACK"})

    def frame(self, rows: pa.Table) -> DataFrame:
        file = Path(tempfile.mkdtemp(dir=self._scratch.name)) / "rows.parquet"
        pq.write_table(rows, file)
        schema = from_arrow_schema(rows.schema, prefer_timestamp_ntz=True)
        return self.session.read.schema(schema).parquet(str(file))

    def run(self, table: Path, *statements: str) -> None:
        for statement in statements:
            with refusals():
                self.session.sql(statement.replace("{t}", sql_name(table)))

    def apply(self, table: Path, *operations: Operation) -> None:
        for operation in operations:
            if operation.source is not None:
                self.frame(operation.source).createOrReplaceTempView("source")
            self.run(table, operation.sql)

    def add_vectors(self, table: Path, name: str) -> None:
        """Adds a column of ML vectors, the commonest user-defined type, and one row that has one."""
        column = array_to_vector(array(lit(1.0), lit(2.5))).alias(name)
        # Spark fills in no column that it partitions by, or that the generated `part` reads.
        fields = self.session.read.format("delta").load(str(table)).schema
        others = [
            lit(None).cast(field.dataType).alias(field.name)
            for field in fields
            if field.name not in ("id", "part")
        ]
        row = self.session.range(1).select(lit(-1).alias("id"), *others, column)
        with refusals():
            row.write.format("delta").mode("append").option("mergeSchema", True).save(str(table))

    def query(self, sql: str, table: Path | None = None) -> pa.Table:
        if table:
            sql = sql.replace("{t}", sql_name(table))
        with refusals():
            return collect(self.session.sql(sql))

    def read(self, table: Path) -> pa.Table:
        return self.query("SELECT * FROM {t}", table)

    def changes(self, table: Path, first: int, last: int) -> pa.Table:
        feed = f"table_changes_by_path('{table}', {first}, {last})"
        return self.query(f"SELECT * EXCEPT (_commit_timestamp) FROM {feed}")

    def log(self, table: Path) -> Any:
        """The table's `DeltaLog` object in the JVM, for what SQL cannot ask."""
        delta_log = self._jvm.org.apache.spark.sql.delta.DeltaLog
        return delta_log.forTable(self.session._jsparkSession, str(table))

    def snapshot(self, table: Path, version: int | None = None) -> Any:
        nothing = self._jvm.scala.Option.empty()
        if version is None:
            return self.log(table).update(False, nothing, nothing)
        return self.log(table).getSnapshotAt(version, nothing, nothing, nothing, False)

    def as_python(self, collection: Any) -> Any:
        """A Scala map or sequence, made iterable."""
        return self._jvm.scala.jdk.javaapi.CollectionConverters.asJava(collection)

    def commit_domain(
        self, table: Path, name: str, configuration: str, removed: bool = False
    ) -> None:
        delta = self._jvm.org.apache.spark.sql.delta
        action = delta.actions.DomainMetadata(name, configuration, removed)
        operation = getattr(getattr(delta, "DeltaOperations$ManualUpdate$"), "MODULE$")
        self.log(table).startTransaction().commit(self._jvm.PythonUtils.toSeq([action]), operation)

    def checkpoint(self, table: Path) -> None:
        with refusals():
            self.snapshot(table)
            self.log(table).checkpoint()

    def assert_accepts_checksum(self, table: Path) -> None:
        """Has Spark replay the log and compare the result with the newest version's checksum."""
        with refusals():
            snapshot = self.snapshot(table)
            assert snapshot.checksumOpt().isDefined(), "Spark found no checksum that it could read"
            assert snapshot.validateChecksum(self._jvm.PythonUtils.toScalaMap({}))

    def forget(self) -> None:
        """Drops every cached snapshot, so that the next read starts from the files."""
        self._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
        self.session.catalog.clearCache()
