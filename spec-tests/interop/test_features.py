"""Every writer feature, both ways: one engine creates the table, and then both work on it."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from delta import DeltaTable
from pyspark.sql.types import StructType

import delta_log
import operations as op
from features import FEATURES, FIRST_ROWS, plain_rows
from operations import enabled
from peers import Refused
from peers.readers import READERS
from rows import assert_same_records, assert_same_rows, ids, parsed

LEGACY_WRITER_VERSIONS = {
    "appendOnly": 2,
    "invariants": 2,
    "checkConstraints": 3,
    "changeDataFeed": 4,
    "generatedColumns": 4,
    "columnMapping": 5,
    "identityColumns": 6,
}


def supported_features(table):
    protocol = delta_log.actions(table, "protocol")[-1]
    if "writerFeatures" in protocol:
        return set(protocol["writerFeatures"])
    version = protocol["minWriterVersion"]
    return {name for name, since in LEGACY_WRITER_VERSIONS.items() if since <= version}


def upsert(rows):
    """Names its columns, which leaves the others for the engine to keep or fill."""
    values = ", ".join(f"s.{name}" for name in rows.column_names)
    insert = f"NOT MATCHED THEN INSERT ({op.column_list(rows)}) VALUES ({values})"
    return op.merge(rows, "MATCHED THEN UPDATE SET n = s.n", insert)


def assert_rows(feature, found, values):
    expected = [row | feature.computed(row) for row in feature.rows(values).to_pylist()]
    assert_same_records(found.select(list(expected[0])).to_pylist(), expected)
    if "identityColumns" in feature.names:
        serials = found["serial"].to_pylist()
        assert len(set(serials)) == len(serials), serials
        assert all(serial <= 100 and serial % 3 == 1 for serial in serials), serials


@pytest.mark.parametrize("name", FEATURES)
def test_both_engines_work_on_a_table_with(engines, deltaic, spark, table, name):
    creator, feature = engines[0], FEATURES[name]
    creator.apply(
        table, feature.create(), op.append(feature.rows(FIRST_ROWS)), *feature.alterations
    )
    assert supported_features(table) >= set(feature.names)
    for violation in feature.violations:
        with pytest.raises(Refused):
            deltaic.apply(table, violation)

    def apply_and_verify(*operations):
        for operation in operations:
            deltaic.apply(table, operation)
            deltaic.verify(table)

    apply_and_verify(
        op.append(feature.rows({5: 50, 6: 60})),
        upsert(feature.rows({2: 21, 7: 70})),
        op.delete("id = 3"),
    )
    before_overwrite = delta_log.latest_version(table)
    apply_and_verify(
        op.overwrite(feature.rows({9: 90})),
        op.restore(before_overwrite),
        op.optimize(),
        op.update("n = n + 1", where="id = 5"),
        op.vacuum_everything(),
    )
    deltaic.checkpoint(table)
    delta_log.drop_commits_before(table, delta_log.latest_version(table))
    values = {1: 10, 2: 21, 4: 40, 5: 51, 6: 60, 7: 70}

    spark.forget()
    spark.assert_accepts_checksum(table)
    assert_rows(feature, spark.read(table), values)
    spark.apply(table, upsert(feature.rows({6: 61, 8: 80})))
    apply_and_verify(op.append(feature.rows({10: 100})))
    assert_rows(feature, deltaic.read(table), values | {6: 61, 8: 80, 10: 100})


def test_an_append_only_table_takes_only_appends(engines, deltaic, spark, table):
    creator, other = engines
    creator.apply(table, op.create("id INT, n INT", enabled("appendOnly")))
    deltaic.apply(table, op.append(plain_rows(1, 1)), op.append(plain_rows(2, 2)), op.optimize())
    for change in (
        op.delete("id = 1"),
        op.update("n = 0", where="true"),
        op.overwrite(plain_rows(3, 3)),
    ):
        with pytest.raises(Refused, match="(?i)append"):
            other.apply(table, change)
    spark.assert_accepts_checksum(table)
    spark.apply(table, op.append(plain_rows(3, 3)))
    assert ids(deltaic.read(table)) == [1, 2, 3]
    deltaic.verify(table)


def test_spark_enforces_our_constraints(deltaic, spark, table):
    feature = FEATURES["constraints"]
    deltaic.apply(table, feature.create(), *feature.alterations)
    for violation in feature.violations[:2]:
        with pytest.raises(Refused, match="constraint"):
            spark.apply(table, violation)


def test_both_engines_enforce_the_nested_lengths_that_spark_declared(deltaic, spark, table):
    def rows(in_array, in_struct):
        pair = pa.StructArray.from_arrays([["long"], [in_struct]], ["free", "code"])
        return pa.table({"a": [["x", in_array]], "s": pair})

    spark.apply(table, op.create("a ARRAY<VARCHAR(2)>, s STRUCT<free: STRING, code: CHAR(2)>"))
    for engine in deltaic, spark:
        engine.apply(table, op.append(rows("éé", "éé")))
        for too_long in rows("abc", "ab"), rows("ab", "abc"):
            with pytest.raises(Refused, match=r"(?i)at most 2 characters|exceed"):
                engine.apply(table, op.append(too_long))
    assert deltaic.read(table).num_rows == 2


@pytest.mark.parametrize("vectors", ["false", "true"], ids=["rewrites", "vectors"])
def test_row_ids_survive_our_rewrites(deltaic, spark, table, vectors):
    def tracked():
        columns = "id, _metadata.row_id, _metadata.row_commit_version"
        found = spark.query(f"SELECT {columns} FROM {{t}}", table).to_pylist()
        return {row["id"]: (row["row_id"], row["row_commit_version"]) for row in found}

    feature = FEATURES["rowTracking"]
    properties = {**feature.properties, "delta.enableDeletionVectors": vectors}
    deltaic.apply(
        table, op.create(feature.columns, properties), op.append(feature.rows(FIRST_ROWS))
    )
    spark.apply(table, op.update("n = 0", where="id = 4"))
    before = tracked()
    deltaic.apply(
        table,
        op.update("n = 0", where="id = 1"),
        upsert(feature.rows({2: 0, 5: 0})),
        op.optimize(),
    )
    with ThreadPoolExecutor() as racers:
        list(racers.map(lambda key: deltaic.write(table, plain_rows(key, 0)), range(6, 12)))
    after = tracked()
    assert [after[key] for key in FIRST_ROWS] == [
        (before[1][0], 3),
        (before[2][0], 4),
        before[3],
        before[4],
    ]
    assert len({row_id for row_id, _ in after.values()}) == 11


def test_spark_travels_by_our_commit_timestamps(deltaic, spark, table):
    deltaic.apply(
        table,
        op.create("id INT, n INT"),
        op.set_properties(enabled("enableInCommitTimestamps")),
        *(op.append(plain_rows(key, 0)) for key in (1, 2, 3)),
    )
    millis = delta_log.actions(table, "commitInfo", 3)[0]["inCommitTimestamp"]
    for moment, expected in ((millis, [1, 2]), (millis - 1, [1])):
        text = datetime.fromtimestamp(moment / 1000, UTC).isoformat(timespec="milliseconds")
        assert ids(spark.query(f"SELECT id FROM {{t}} TIMESTAMP AS OF '{text}'", table)) == expected
        assert ids(deltaic.read(table, "--timestamp", text)) == expected
    history = spark.query("DESCRIBE HISTORY {t}", table)
    operations = history.sort_by("version")["operation"].to_pylist()
    assert operations == ["CREATE TABLE", "SET TBLPROPERTIES", "WRITE", "WRITE", "WRITE"]


@pytest.mark.parametrize("shredding", ["false", "true"], ids=["whole", "shredded"])
def test_variants_go_both_ways(engines, deltaic, spark, table, tmp_path, shredding):
    engines[0].apply(
        table, op.create("id INT, v VARIANT", {"delta.enableVariantShredding": shredding})
    )
    spark.run(
        table,
        """INSERT INTO {t} SELECT id, parse_json(text) FROM
        VALUES (1, '{"a": 1, "b": [true, null]}'), (2, '{"a": 2.5}'), (3, '"x"') AS v(id, text)""",
    )
    records = tmp_path / "records.ndjson"
    records.write_text('{"id": 4, "v": {"z": {"é": []}, "a": 12345678901}}\n{"id": 5}\n')
    deltaic.run("write", table, records)
    deltaic.apply(table, op.delete("id = 2"), op.update("id = 6", where="id = 3"), op.optimize())
    deltaic.apply(table, op.vacuum_everything())
    deltaic.checkpoint(table)
    spark.assert_accepts_checksum(table)
    expected = {
        1: {"a": 1, "b": [True, None]},
        4: {"a": 12345678901, "z": {"é": []}},
        5: None,
        6: "x",
    }
    for reader in engines:
        assert {row["id"]: parsed(row["v"]) for row in reader.read(table).to_pylist()} == expected
    with spark.generating_code():
        by_key = spark.query(
            "SELECT id FROM {t} WHERE try_variant_get(v, '$.a', 'long') > 5", table
        )
    assert ids(by_key) == [4]
    deltaic.verify(table)


def test_spark_reads_features_that_we_turn_on_later(deltaic, spark, table):
    rows = pa.table({"id": [1, 2, 3], "st": [{"a": 1}, {"a": 2}, None]})
    deltaic.write(table, rows)
    deltaic.apply(
        table,
        op.set_properties({"delta.columnMapping.mode": "name"}),
        op.alter("RENAME COLUMN st.a TO b"),
        op.set_properties(enabled("enableDeletionVectors", "enableRowTracking")),
        op.delete("id = 2"),
        op.alter("CLUSTER BY (id)"),
    )
    deltaic.checkpoint(table)
    spark.assert_accepts_checksum(table)
    expected = pa.table({"id": [1, 3], "st": [{"b": 1}, None], "row_id": [0, 2]})
    assert_same_rows(spark.query("SELECT *, _metadata.row_id FROM {t}", table), expected)
    assert spark.query("DESCRIBE DETAIL {t}", table)["clusteringColumns"].to_pylist() == [["id"]]


def test_we_enforce_an_invariant_of_an_old_writer(deltaic, spark, table):
    """SQL cannot declare these any more, but tables still have them."""
    invariant = {"delta.invariants": '{"expression": {"expression": "n < 10"}}'}
    schema = StructType().add("id", "integer").add("n", "integer", metadata=invariant)
    DeltaTable.create(spark.session).location(str(table)).addColumns(schema).execute()
    deltaic.apply(table, op.append(plain_rows(1, 9)))
    for violation in (op.append(plain_rows(2, 10)), op.update("n = n + 1", where="true")):
        with pytest.raises(Refused, match="n < 10"):
            deltaic.apply(table, violation)
    assert_same_rows(spark.read(table), plain_rows(1, 9))


def test_a_domain_of_sparks_outlives_our_checkpoint(deltaic, spark, table):
    deltaic.apply(table, op.create("id INT, n INT", {"delta.feature.domainMetadata": "supported"}))
    spark.commit_domain(table, "app", '{"k":1}')
    deltaic.apply(table, op.append(plain_rows(1, 1)), op.overwrite(plain_rows(2, 2)))
    spark.assert_accepts_checksum(table)
    deltaic.checkpoint(table)
    delta_log.keep_only_the_checkpoint(table)
    spark.forget()
    domains = spark.as_python(spark.snapshot(table).domainMetadata())
    assert [(domain.domain(), domain.configuration()) for domain in domains] == [("app", '{"k":1}')]


def test_spark_streams_our_appends_once_despite_compaction(deltaic, spark, table, tmp_path):
    def drain():
        stream = spark.session.readStream.format("delta").load(str(table))
        sink = stream.writeStream.format("delta").trigger(availableNow=True)
        sink.option("checkpointLocation", str(tmp_path / "offsets"))
        sink.start(str(tmp_path / "copy")).awaitTermination()

    deltaic.write(table, plain_rows(1, 1))
    drain()
    deltaic.apply(table, op.append(plain_rows(2, 2)), op.optimize(), op.append(plain_rows(3, 3)))
    drain()
    assert ids(deltaic.read(tmp_path / "copy")) == [1, 2, 3]


def test_each_engine_clusters_after_the_other(engines, deltaic, table):
    first, second = engines
    feature = FEATURES["clustering"]
    deltaic.apply(table, feature.create(), *(op.append(plain_rows(key, 9 - key)) for key in (1, 2)))
    first.apply(table, op.optimize())
    deltaic.apply(table, op.append(plain_rows(3, 0)))
    second.apply(table, op.optimize())
    assert ids(first.read(table)) == [1, 2, 3]
    assert deltaic.describe(table)["num_files"] == 1
    deltaic.verify(table)


def test_spark_replays_our_log_compaction(deltaic, spark, table):
    deltaic.apply(
        table,
        op.create("id INT, n INT", enabled("enableDeletionVectors", "enableRowTracking")),
        op.append(FEATURES["rowTracking"].rows(FIRST_ROWS)),
        op.append(plain_rows(5, 0)),
        op.delete("id IN (1, 5)"),
        op.alter("ADD COLUMN note STRING"),
        op.delete("id = 2"),
        op.append(plain_rows(6, 0)),
    )
    deltaic.run("checkpoint", table, "--compact", "2..5")
    assert "compacted" in spark.snapshot(table).logSegment().deltas().toString()
    spark.assert_accepts_checksum(table)
    assert ids(spark.read(table)) == [3, 4, 6]


def test_our_manifests_are_those_that_spark_generates(deltaic, spark, table):
    def manifests():
        files = (table / "_symlink_format_manifest").rglob("manifest")
        return {file: sorted(file.read_text().splitlines()) for file in files}

    rows = pa.table({"id": [1, 2, 3, 4], "part": ["a b", "a b", "k=v:%é", None]})
    property = enabled("compatibility.symlinkFormatManifest.enabled")
    deltaic.apply(table, op.create("id BIGINT, part STRING", property, partition_by="part"))
    deltaic.apply(table, op.append(rows), op.append(rows), op.delete("id = 1"))
    ours = manifests()
    spark.run(table, "GENERATE symlink_format_manifest FOR TABLE {t}")
    assert len(ours) == 3
    assert ours == manifests()


def test_an_old_engine_is_told_that_a_cleaned_v2_log_is_too_new(deltaic, spark, old_spark, table):
    properties = {"delta.checkpointPolicy": "v2", "delta.logRetentionDuration": "0 seconds"}
    deltaic.apply(table, op.create("id BIGINT", properties), op.append(pa.table({"id": [1]})))
    deltaic.checkpoint(table)
    delta_log.drop_checksums(table)
    (table / "_delta_log/_last_checkpoint").unlink()
    with pytest.raises(Refused, match="protocol version"):
        old_spark.read(table)
    for named_by_uuid in (table / "_delta_log").glob("*.checkpoint.*.json"):
        named_by_uuid.unlink()
    for read in (spark.read, READERS["deltalake"], READERS["duckdb"]):
        assert ids(read(table)) == [1]
