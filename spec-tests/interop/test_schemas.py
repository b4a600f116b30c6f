"""Changes of schema, nested columns, and tables that only Spark can make."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import delta_log
import operations as op
from lockstep import Lockstep
from operations import enabled
from peers import Refused
from peers.spark import sql_name
from rows import assert_same_rows, ids

NESTED = "id BIGINT, st STRUCT<a: BIGINT, b: STRING>, list ARRAY<STRUCT<x: BIGINT>>"
NESTED_ROWS = pa.table(
    {"id": [1, 2, 3], "st": [{"a": 1, "b": "x"}, None, {"a": 3}], "list": [[{"x": 1}], [], None]}
)


def declared_schema(table):
    """The schema without its physical names, which are random."""

    def without_physical_name(fields):
        return {key: value for key, value in fields.items() if not key.endswith("physicalName")}

    text = delta_log.actions(table, "metaData")[-1]["schemaString"]
    return json.loads(text, object_hook=without_physical_name)


def test_alterations_leave_the_schema_that_sparks_leave(deltaic, spark, tmp_path):
    properties = enabled("enableTypeWidening") | {
        "delta.columnMapping.mode": "name",
        "delta.feature.allowColumnDefaults": "supported",
    }
    script = [
        op.create(f"{NESTED}, n INT NOT NULL COMMENT 'count', m MAP<INT, FLOAT>", properties),
        op.alter("ADD COLUMNS (st.c DATE AFTER a, first STRING COMMENT 'it\\'s' FIRST)"),
        op.alter("ADD COLUMN list.element.y DECIMAL(5,2)"),
        op.alter("RENAME COLUMN st.b TO `b 2`"),
        op.alter("DROP COLUMN st.a"),
        op.alter("ALTER COLUMN n DROP NOT NULL"),
        op.alter("ALTER COLUMN n TYPE BIGINT"),
        op.alter("ALTER COLUMN m.value TYPE DOUBLE"),
        op.alter("ALTER COLUMN list.element.y TYPE DECIMAL(9,3)"),
        op.alter("ALTER COLUMN first SET DEFAULT 'x'"),
        op.alter("ALTER COLUMN id AFTER st"),
    ]
    for engine in (deltaic, spark):
        engine.apply(tmp_path / engine.name, *script)
    assert declared_schema(tmp_path / "deltaic") == declared_schema(tmp_path / "spark")


def test_nested_changes_agree_with_spark(deltaic, spark, table):
    wider = pa.table(
        {
            "id": [1, 4],
            "st": [{"b": "y", "c": 0.5, "a": 9}, None],
            "list": [[{"y": "n", "x": 2}], []],
        }
    )
    deltaic.apply(table, op.create(NESTED, enabled("enableChangeDataFeed")), op.append(NESTED_ROWS))
    lockstep = Lockstep(deltaic, spark, table)
    assert lockstep.step(op.update("st.a = id * 10", where="st.b IS NULL"), keep=deltaic)
    assert lockstep.step(op.merge(wider, evolve=True), keep=deltaic)


def test_we_keep_to_the_lengths_of_sparks_text_columns(deltaic, spark, table):
    spark.run(table, "CREATE TABLE {t} (id INT, code VARCHAR(3)) USING delta")
    lockstep = Lockstep(deltaic, spark, table)
    for code, accepted in (("abcd", False), ("éèê", True)):
        rows = pa.table({"id": [1], "code": [code]})
        assert lockstep.step(op.append(rows), keep=deltaic) == accepted


def test_fields_are_added_beside_a_declared_length_as_spark_adds_them(deltaic, spark, tmp_path):
    def rows(code):
        return pa.table({"id": [1], "st": [{"code": code, "x": 1, "y": 2}]})

    for engine in (deltaic, spark):
        table = tmp_path / engine.name
        spark.apply(table, op.create("id BIGINT, st STRUCT<code: VARCHAR(2)>"))
        engine.apply(table, op.alter("ADD COLUMN st.x BIGINT"), op.merge(rows("ab"), evolve=True))
        assert_same_rows(spark.read(table), rows("ab"))
        with pytest.raises(Refused, match="at most 2 characters"):
            deltaic.apply(table, op.append(rows("abc")))
    assert declared_schema(tmp_path / "deltaic") == declared_schema(tmp_path / "spark")


def test_we_change_a_shallow_clone_and_spare_its_source(deltaic, spark, table, tmp_path):
    source = tmp_path / "the source"
    deltaic.apply(source, op.create(NESTED, enabled("enableDeletionVectors")))
    deltaic.apply(source, op.append(NESTED_ROWS), op.delete("id = 1"))
    spark.run(table, f"CREATE TABLE {{t}} SHALLOW CLONE {sql_name(source)}")
    deltaic.apply(table, op.delete("id = 2"))
    deltaic.checkpoint(table)
    spark.assert_accepts_checksum(table)
    assert ids(spark.read(table)) == [3]
    deltaic.apply(table, op.append(NESTED_ROWS[:1]), op.optimize(), op.vacuum_everything())
    assert ids(spark.read(table)) == [1, 3]
    assert ids(deltaic.read(source)) == [2, 3]
    deltaic.verify(table)


def test_we_change_a_table_that_spark_converted(deltaic, spark, table):
    pq.write_to_dataset(pa.table({"id": [1, 2, 3], "part": ["a b", "a b", "c"]}), table, ["part"])
    spark.run(
        table, f"CONVERT TO DELTA parquet.`{table}` NO STATISTICS PARTITIONED BY (part STRING)"
    )
    deltaic.apply(table, op.set_properties(enabled("enableDeletionVectors")), op.delete("id = 1"))
    deltaic.apply(table, op.vacuum_everything())
    assert_same_rows(spark.read(table), pa.table({"id": [2, 3], "part": ["a b", "c"]}))
    deltaic.verify(table)


def test_we_write_after_spark_drops_a_feature(deltaic, spark, table):
    deltaic.apply(table, op.create(NESTED, enabled("enableDeletionVectors")))
    deltaic.apply(table, op.append(NESTED_ROWS), op.delete("id = 1"))
    spark.apply(table, op.alter("DROP FEATURE deletionVectors"))
    deltaic.apply(table, op.delete("id = 2"))
    deltaic.checkpoint(table)
    assert ids(spark.read(table)) == [3]
    deltaic.verify(table)


def test_supplied_and_generated_identities_mix(engines, table):
    first, second = engines
    first.apply(table, op.create("serial BIGINT GENERATED BY DEFAULT AS IDENTITY, id BIGINT"))
    first.apply(table, op.append(pa.table({"serial": [500], "id": [1]})))
    for engine, key in ((second, 2), (first, 3)):
        engine.apply(table, op.append(pa.table({"id": [key]})))
    serials = second.read(table).sort_by("id")["serial"].to_pylist()
    assert serials[0] == 500
    assert 0 < serials[1] < serials[2] < 500


def test_spark_reads_a_restore_to_before_it_dropped_features(deltaic, spark, table):
    features = enabled("enableDeletionVectors", "enableTypeWidening")
    rows = pa.table({"id": pa.array([1, 2, 3], pa.int32())})
    deltaic.apply(table, op.create("id INT", features), op.append(rows), op.delete("id = 1"))
    deltaic.apply(table, op.alter("ALTER COLUMN id TYPE BIGINT"))
    deltaic.apply(table, op.set_properties(dict.fromkeys(features, "false")))
    before = delta_log.latest_version(table)
    for feature in ("deletionVectors", "typeWidening"):
        spark.apply(table, op.alter(f"DROP FEATURE {feature}"))
    deltaic.apply(table, op.restore(before))
    assert ids(spark.read(table)) == [2, 3]
    deltaic.verify(table)


def test_spark_alters_and_writes_the_tables_that_we_make(deltaic, spark, tmp_path):
    required = pa.struct([pa.field("a", pa.int32(), nullable=False)])
    columns = {
        "id": pa.array([1, 2]),
        "items": pa.array([[{"a": 1}], None], pa.list_(required)),
        "grid": pa.array([[[1]], None], pa.list_(pa.list_(pa.field("n", pa.int32(), False)))),
        "by_name": pa.array([[("k", {"a": 1})], None], pa.map_(pa.string(), required)),
        "one": pa.array([{"a": 1}, None], required),
    }
    deltaic.write(tmp_path / "arrow", pa.table(columns))
    deltaic.apply(
        tmp_path / "generated",
        op.create(
            "id BIGINT, day DATE, year BIGINT GENERATED ALWAYS AS (year(day))",
            {"delta.parquet.format.version": "2.12.0"},
        ),
    )
    deltaic.write(tmp_path / "spaces", pa.table({"id": [1], "Order Date": ["x"]}))
    mapping = op.set_properties({"delta.columnMapping.mode": "name"})
    with pytest.raises(Refused, match="INVALID_CHARACTERS"):
        spark.apply(tmp_path / "spaces", op.alter("ADD COLUMNS (extra INT)"))
    deltaic.apply(tmp_path / "spaces", mapping)
    for table in (tmp_path / name for name in ("arrow", "generated", "spaces")):
        spark.apply(table, op.alter("ADD COLUMNS (extra INT)"))
        spark.run(table, "INSERT INTO {t} BY NAME SELECT * FROM {t}")
        deltaic.verify(table)


def test_a_char_column_is_compared_as_spark_compares_it(deltaic, spark, table):
    spark.run(table, "CREATE TABLE {t} (id BIGINT, code CHAR(3)) USING delta")
    spark.run(table, "INSERT INTO {t} VALUES (1, 'a'), (2, 'ab')")
    deltaic.write(table, pa.table({"id": [3], "code": ["a"]}))
    for where in ("code = 'a'", "code IN ('ab ', 'x')", "code <= 'a'", "code <> 'a    '"):
        expected = spark.query(f"SELECT id FROM {{t}} WHERE {where}", table)
        assert ids(deltaic.read(table, "--where", where)) == ids(expected), where
