"""Has Spark write the tables in `cases`. Run it by `spec-tests/interop/run --golden [CASE...]`.

Each function here is a case: its name is the folder's and its docstring the description.
"""

import shutil
import sys
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

import delta_log
import operations as op
from case import Case
from operations import enabled
from peers.spark import Spark, sql_name
from samples import (
    EDGE_PREDICATES,
    EVERY_TYPE,
    PARTITION_TYPES,
    Columns,
    ddl,
    in_small_files,
    rows_of,
)

CASES: dict[str, Callable[[Case], None]] = {}
NEW_YEAR_MS = 1_704_067_200_000
# Spark refuses to travel further back than the table keeps its removed files.
KEEP_FOR_A_CENTURY = {
    f"delta.{kind}RetentionDuration": "interval 36500 days" for kind in ("deletedFile", "log")
}


def golden(build: Callable[[Case], None]) -> Callable[[Case], None]:
    CASES[build.__name__.replace("_", "-")] = build
    return build


def iso(millis: int) -> str:
    moment = datetime.fromtimestamp(millis / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def insert(*keys: int) -> op.Operation:
    return op.append(pa.table({"id": keys, "n": [key * 10 for key in keys]}))


@golden
def every_type_filtered(case: Case) -> None:
    """Extreme values of every type, and filters that sit on the edges of the files' bounds."""
    case.do(op.create(ddl(EVERY_TYPE)), *map(op.append, in_small_files(rows_of(EVERY_TYPE))))
    case.expect_version()
    for number, where in enumerate(EDGE_PREDICATES):
        case.expect_query(f"{number:02}", where=where, columns=["id"])


@golden
def every_partition_type(case: Case) -> None:
    """Partition values of every type, binary among them."""
    short_paths = enabled("randomizeFilePrefixes")
    case.do(op.create(ddl(PARTITION_TYPES), short_paths, partition_by=",".join(PARTITION_TYPES)))
    case.do(op.append(rows_of(PARTITION_TYPES)))
    case.expect_version()
    case.expect_query("binary", where="bytes = X'0161' OR bytes = X'C3A9'", columns=["id", "bytes"])
    case.expect_query("not-a-number", where="f64 > 5 AND f32 <> 0", columns=["id"])


@golden
def escaped_partition_paths(case: Case) -> None:
    """Partition values that are escaped once in the folder's name and twice in the log."""
    columns: Columns = {"text": ("STRING", pa.string(), ["a:b c", "%20", "a+b", "a/b", ""])}
    case.do(op.create(ddl(columns), partition_by="text"), op.append(rows_of(columns)))
    case.expect_version()
    case.expect_query("null", where="text IS NULL")


@golden
def time_travel_by_file_times(case: Case) -> None:
    """Commit files whose times go backwards once, which readers force to increase."""
    case.do(op.create("id INT, n INT", KEEP_FOR_A_CENTURY), insert(1), insert(2), insert(3))
    offsets = [0, 2000, 1000, 5000]
    case.set_file_times({version: NEW_YEAR_MS + offset for version, offset in enumerate(offsets)})
    case.expect_version()
    case.expect_query("too-early", timestamp=iso(NEW_YEAR_MS - 1))
    for offset in (1999, 2000, 2001, 5000):
        case.expect_query(f"at-{offset}", timestamp=iso(NEW_YEAR_MS + offset))


@golden
def in_commit_timestamps(case: Case) -> None:
    """In-commit timestamps turned on at version 2. The later files' own times mislead."""
    case.do(op.create("id INT, n INT", KEEP_FOR_A_CENTURY), insert(1))
    case.do(op.set_properties(enabled("enableInCommitTimestamps")), insert(2), insert(3))
    case.set_file_times({version: NEW_YEAR_MS + 1000 * version for version in range(5)})
    third = delta_log.actions(case.table, "commitInfo", 3)[0]["inCommitTimestamp"]
    case.expect_version()
    case.expect_query("before-enablement", timestamp=iso(NEW_YEAR_MS + 4000))
    case.expect_query("just-before-a-commit", timestamp=iso(third - 1))
    case.expect_query("at-a-commit", timestamp=iso(third))


@golden
def row_tracking(case: Case) -> None:
    """Row ids that are stored in rewritten files, or implied by position past a deletion vector."""
    case.do(op.create("id INT, n INT", enabled("enableRowTracking", "enableDeletionVectors")))
    case.do(insert(1, 2, 3), insert(4, 5), op.update("n = 0", where="id = 2"), op.optimize())
    case.do(insert(6, 7, 8), op.delete("id IN (1, 6)"))
    case.expect_version()
    columns = ["id", "_metadata.row_id", "_metadata.row_commit_version"]
    case.expect_query("row-ids", columns=columns)
    case.expect_query("row-ids-filtered", columns=columns, where="id IN (2, 8)")


@golden
def clustering(case: Case) -> None:
    """A clustered table whose clustering columns, kept in a metadata domain, change."""
    case.do(op.create("id INT, n INT", cluster_by="id"), insert(3, 1), insert(2), op.optimize())
    case.spark.checkpoint(case.table)
    case.do(op.alter("CLUSTER BY (n, id)"), insert(4))
    case.expect_version()
    case.expect_version(3)


@golden
def cleaned_log(case: Case) -> None:
    """A checkpoint, with transactions and domains, is all that is left of the early commits."""
    case.do(op.create("id INT, n INT", {"delta.feature.domainMetadata": "supported"}))
    for application, epoch in (("first", 5), ("second", 1)):
        rows = case.spark.session.sql(f"SELECT {epoch} AS id, 0 AS n").write.format("delta")
        rows.options(txnAppId=application, txnVersion=epoch).mode("append").save(str(case.table))
    for domain in ("kept", "removed"):
        case.spark.commit_domain(case.table, domain, '{"k":1}')
    case.do(op.delete("id = 1"))
    case.spark.checkpoint(case.table)
    case.spark.commit_domain(case.table, "removed", "{}", removed=True)
    case.do(insert(7))
    delta_log.drop_commits_before(case.table, 5)
    delta_log.drop_checksums(case.table)
    case.spark.forget()
    for version in (None, 5, 4):
        case.expect_version(version)


@golden
def default_columns(case: Case) -> None:
    """A default that is set and then changed. Rows older than the column stay null."""
    case.do(
        op.create("id INT, n INT", {"delta.feature.allowColumnDefaults": "supported"}), insert(1)
    )
    case.do(op.alter("ADD COLUMN state STRING"), op.alter("ALTER COLUMN state SET DEFAULT 'new'"))
    case.do(insert(2), op.alter("ALTER COLUMN state SET DEFAULT 'newer'"), insert(3))
    case.expect_version()


@golden
def absolute_paths(case: Case) -> None:
    """A shallow clone, with data files and a deletion vector in another table's folder."""
    source = case.folder / "source table"
    case.spark.apply(source, op.create("id INT, n INT", enabled("enableDeletionVectors")))
    case.spark.apply(source, insert(1, 2, 3), insert(4, 5), op.delete("id = 2"))
    case.do(f"CREATE TABLE {{t}} SHALLOW CLONE {sql_name(source)}", op.delete("id = 5"), insert(6))
    case.expect_version()
    case.expect_version(0)
    shutil.rmtree(source / "_delta_log")
    # Only the paths in commits can be relocated.
    for file in (case.table / "_delta_log").glob("*checkpoint*"):
        file.unlink()
    delta_log.drop_checksums(case.table)


@golden
def type_widening(case: Case) -> None:
    """Files from before their columns were widened, under the feature's stable name."""
    changes = {
        "a": ("TINYINT", "BIGINT", "-128", "4000000000"),
        "b": ("FLOAT", "DOUBLE", "0.1F", "0.1D"),
        "c": ("INT", "DECIMAL(12,2)", "7", "7.25"),
        "d": ("DECIMAL(4,2)", "DECIMAL(22,4)", "12.34", "1.2345"),
        "e": ("DATE", "TIMESTAMP_NTZ", "DATE '2024-01-02'", "TIMESTAMP_NTZ '2024-01-03 04:05:06'"),
        "f": ("INT", "DOUBLE", "16777217", "0.5D"),
    }
    columns = ", ".join(f"{name} {change[0]}" for name, change in changes.items())
    old, new = (", ".join(change[i] for change in changes.values()) for i in (2, 3))
    case.do(
        op.create(
            f"{columns}, list ARRAY<SMALLINT>, g TIMESTAMP_NTZ", enabled("enableTypeWidening")
        )
    )
    case.do(f"INSERT INTO {{t}} VALUES ({old}, array(1S), NULL)")
    case.do(
        *(op.alter(f"ALTER COLUMN {name} TYPE {change[1]}") for name, change in changes.items())
    )
    case.do(op.alter("ALTER COLUMN list.element TYPE INT"))
    case.do(f"INSERT INTO {{t}} VALUES ({new}, array(70000), NULL)")
    case.expect_version()
    case.expect_query("old-bounds", where="b > 0.1D AND c = 7 AND e < '2024-01-02 00:00:01'")


@golden
def variant_shredding(case: Case) -> None:
    """Shredded variants, some of which do not fit the shredded type, under the stable name."""
    documents = ['{"a":1,"b":["x"]}', '{"a":"one","c":null}', '{"b":[2,"y"]}', "[1]", "null"]
    values = ", ".join(f"({key}, parse_json('{text}'))" for key, text in enumerate(documents))
    stable_name = {"delta.feature.variantShredding": "supported"}
    case.do(op.create("id INT, v VARIANT", stable_name | enabled("enableVariantShredding")))
    shape = {"spark.sql.variant.forceShreddingSchemaForTest": "a BIGINT, b ARRAY<STRING>"}
    with case.spark.configured(shape):
        case.do(f"INSERT INTO {{t}} VALUES {values}, (9, NULL)")
    case.info["json_columns"] = ["v"]
    case.expect_version()


@golden
def variant_beyond_json(case: Case) -> None:
    """Variant values that JSON has no type for, as Spark's `to_json` spells them."""
    literals = [
        *["DATE '2024-01-02'", "TIMESTAMP '2024-01-02 03:04:05.123456'", "X'00FF10'"],
        *["TIMESTAMP '1969-12-31 23:59:59'", "TIMESTAMP_NTZ '2024-01-02 03:04:05.12'"],
        *["CAST('NaN' AS DOUBLE)", "CAST('-Infinity' AS FLOAT)", "0.1F", "1.50", "9" * 30 + ".5"],
    ]
    values = ", ".join(f"({key}, CAST({sql} AS VARIANT))" for key, sql in enumerate(literals))
    case.do(op.create("id INT, v VARIANT"), f"INSERT INTO {{t}} VALUES {values}")
    case.info["json_columns"] = ["v"]
    case.expect_version()


@golden
def change_feed(case: Case) -> None:
    """A feed turned on late, over deletion vectors, column mapping and a V2 checkpoint."""
    properties = {"delta.columnMapping.mode": "id", "delta.checkpointPolicy": "v2"}
    case.do(op.create("id INT, n INT", properties | enabled("enableDeletionVectors")))
    case.do(insert(1, 2, 3, 4), op.set_properties(enabled("enableChangeDataFeed")))
    case.do(op.delete("id = 1"), op.merge(pa.table({"id": [2, 5], "n": [0, 0]})))
    case.spark.checkpoint(case.table)
    case.do(op.delete("id = 4"), op.optimize(), op.restore(3))
    case.expect_version()
    for first, last in ((2, 7), (5, 5), (1, 3)):
        case.expect_changes(first, last)


def main(names: list[str]) -> None:
    if unknown := set(names) - set(CASES):
        sys.exit(f"no such case: {', '.join(sorted(unknown))}")
    spark = Spark()
    cases = Path(__file__).with_name("cases")
    cases.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name in names or CASES:
            print(name)
            case = Case(spark, Path(scratch) / name, CASES[name].__doc__ or "")
            CASES[name](case)
            case.save(cases / name)


if __name__ == "__main__":
    main(sys.argv[1:])
