//! ALTER TABLE.

use deltaic_testkit::store::CountingStore;
use serde_json::json;

use super::*;
use crate::common::table_in;

#[tokio::test]
async fn columns_are_added_moved_and_commented_at_any_depth() {
    let t = Fixture::new("a INT, l ARRAY<STRUCT<x: INT>>", &[]).await;
    t.table.write(Data::ndjson(r#"{"a": 1, "l": [{"x": 2}]}"#)).await.unwrap();
    t.alter("ADD COLUMNS (b STRING COMMENT 'new' FIRST, L.element.y DATE FIRST)").await;
    t.table
        .alter([
            "ALTER COLUMN b AFTER a",
            "ALTER COLUMN l.element.x COMMENT 'old'",
            "COMMENT 'mine'",
        ])
        .await
        .unwrap();
    assert_eq!((&*t.columns().await, &*t.rows().await), ("a,b,l", "1,,[{y: , x: 2}]"));
    let snapshot = t.table.snapshot().await.unwrap();
    assert!(
        snapshot.schema_json().contains(r#"{"comment":"old"}"#)
            && snapshot.comment() == Some("mine")
    );

    t.refuses("ADD COLUMN A INT", "exists already").await;
    t.refuses("ADD COLUMN c INT NOT NULL", "SET NOT NULL").await;
    t.refuses("ADD COLUMN c INT DEFAULT 1", "SET DEFAULT").await;
    t.refuses("ADD COLUMN c INT GENERATED ALWAYS AS (a)", "when the table is created").await;
    t.refuses("ADD COLUMN l.z INT", "`element`").await;
    t.refuses("ALTER COLUMN b AFTER nothing", "no column `nothing`").await;
}

#[tokio::test]
async fn clauses_commit_together_or_not_at_all() {
    let t = Fixture::new("a INT", &[]).await;
    assert_fails(
        t.table.alter(["ADD COLUMN b INT", "DROP CONSTRAINT c"]).await,
        ErrorKind::InvalidInput,
        "IF EXISTS",
    );
    let nothing = [
        "DROP CONSTRAINT IF EXISTS c",
        "DROP COLUMN IF EXISTS b",
        "UNSET TBLPROPERTIES IF EXISTS (k)",
        "CLUSTER BY NONE",
    ];
    let report = t.table.alter(nothing).await.unwrap();
    assert_eq!((report.version, report.committed, &*t.columns().await), (0, false, "a"));
}

#[tokio::test]
async fn a_renamed_partition_column_still_filters_after_optimize_and_a_checkpoint() {
    let t = Fixture::new("v INT, p STRING", &[]).await;
    t.append("v,p 1,a 2,b").await;
    t.refuses("RENAME COLUMN p TO part", "column mapping").await;
    let clauses = [
        "SET TBLPROPERTIES (delta.columnMapping.mode = 'name')",
        "RENAME COLUMN P TO part",
        "RENAME COLUMN v TO p",
    ];
    t.table.alter(clauses).await.unwrap();
    t.append("p,part 3,a").await;
    t.table.optimize().await.unwrap();
    t.table.checkpoint().await.unwrap();
    let reopened = Table::open(t.table.url()).await.unwrap();
    assert_eq!(rows(reopened.scan().filter("part = 'a' AND p > 0")).await.unwrap(), "1,a 3,a");
    t.refuses("RENAME COLUMN p TO PART", "exists already").await;
    t.refuses("DROP COLUMN part", "partition column").await;
    t.assert_sound().await;
}

#[tokio::test]
async fn a_dropped_column_does_not_come_back_under_its_name() {
    for mode in ["name", "id"] {
        let t = Fixture::new("a INT, c INT, s STRUCT<c: INT, d: INT>", &[(MAPPING.0, mode)]).await;
        t.table.write(Data::ndjson(r#"{"a": 1, "c": 2, "s": {"c": 3, "d": 4}}"#)).await.unwrap();
        t.table.alter(["DROP COLUMNS (c, s.c)", "ADD COLUMNS (c INT, s.c INT)"]).await.unwrap();
        assert_eq!(t.rows().await, "1,{d: 4, c: },");
        assert_eq!(
            rows(t.table.scan().columns(["a"]).filter("c IS NULL AND s.c IS NULL")).await.unwrap(),
            "1"
        );
        assert_eq!(t.property("delta.columnMapping.maxColumnId").await.unwrap(), "7");
        t.refuses("DROP COLUMNS (s.c, s.d)", "only field").await;
        t.refuses("SET TBLPROPERTIES (delta.columnMapping.mode = 'none')", "column mapping").await;
    }
}

#[tokio::test]
async fn a_column_that_sql_reads_keeps_its_name_and_type() {
    let properties =
        [MAPPING, ("delta.enableTypeWidening", "true"), ("delta.constraints.c", "S.x > 0")];
    let t = Fixture::new(
        "a INT, g INT GENERATED ALWAYS AS (a * 2), s STRUCT<x: INT, y: INT>",
        &properties,
    )
    .await;
    for clause in ["DROP COLUMN a", "RENAME COLUMN a TO b", "ALTER COLUMN a TYPE BIGINT"] {
        t.refuses(clause, "definition of `g`").await;
    }
    for clause in ["DROP COLUMN s.x", "RENAME COLUMN s TO r"] {
        t.refuses(clause, "constraint `c`").await;
    }
    t.table
        .alter(["RENAME COLUMN s.y TO z", "DROP COLUMN g", "DROP CONSTRAINT C", "DROP COLUMN s"])
        .await
        .unwrap();
    assert_eq!(t.columns().await, "a");
}

#[tokio::test]
async fn the_list_of_statistics_columns_follows_its_columns() {
    let key = "delta.dataSkippingStatsColumns";
    let t = Fixture::new("a INT, b INT, s STRUCT<x: INT>", &[MAPPING, (key, "a, b, s.x")]).await;
    t.table.alter(["RENAME COLUMN s TO `s s`", "DROP COLUMN a"]).await.unwrap();
    assert_eq!(t.property(key).await.unwrap(), "b,`s s`.x");
}

#[tokio::test]
async fn old_files_read_in_the_widened_type() {
    let t = Fixture::new("a INT, f FLOAT, m MAP<STRING, INT>, v VOID, c VARCHAR(2)", &[]).await;
    t.table.write(Data::ndjson(r#"{"a": 1, "f": 0.1, "m": {"k": 2}}"#)).await.unwrap();
    t.refuses("ALTER COLUMN a TYPE BIGINT", "delta.enableTypeWidening").await;
    t.table.alter(["ALTER COLUMN v TYPE STRING", "ALTER COLUMN c TYPE VARCHAR(3)"]).await.unwrap();
    t.alter("SET TBLPROPERTIES (delta.enableTypeWidening = true)").await;
    t.table
        .alter(["ALTER a TYPE BIGINT", "ALTER f TYPE DOUBLE", "ALTER m.value TYPE DECIMAL(11,1)"])
        .await
        .unwrap();
    t.append("a,v,c 1099511627776,x,abc").await;
    assert_eq!(t.rows().await, "1,0.10000000149011612,{k: 2.0},, 1099511627776,,,x,abc");
    assert_eq!(rows(t.table.scan().columns(["a"]).filter("f > 0.1")).await.unwrap(), "1");
    assert!(t.table.snapshot().await.unwrap().schema_json().contains(r#""fieldPath":"value""#));
    t.refuses("ALTER COLUMN a TYPE INT", "does not widen").await;
    t.refuses("ALTER COLUMN a TYPE DOUBLE", "only to a decimal").await;
    t.refuses("ALTER COLUMN c TYPE VARCHAR(2)", "may not fit").await;
    t.refuses("ALTER COLUMN m TYPE MAP<STRING, DOUBLE>", "`value`").await;
    t.assert_sound().await;
}

/// A table whose struct `s` has Spark's record of its type.
async fn declared_by_spark(declared: &str) -> Fixture {
    let (key, t) = ("_delta_log/00000000000000000000.json", Fixture::empty().await);
    let ddl = format!("s STRUCT<n: STRING, code: STRING> COMMENT '{declared}'");
    let commit = std::fs::read_to_string(Fixture::new(&ddl, &[MAPPING]).await.path(key)).unwrap();
    std::fs::create_dir_all(t.path("_delta_log")).unwrap();
    std::fs::write(t.path(key), commit.replace("comment", "__CHAR_VARCHAR_TYPE_STRING")).unwrap();
    t
}

#[tokio::test]
async fn lengths_that_spark_declared_inside_a_struct_stay_with_their_fields() {
    let t = declared_by_spark("struct<n:string,code:varchar(2)>").await;
    for clause in [
        "ADD COLUMN s.x INT FIRST",
        "DROP COLUMN s.n",
        "RENAME COLUMN s.code TO other",
        "ALTER COLUMN s.code TYPE STRING",
        "ALTER COLUMN s.code FIRST",
    ] {
        t.refuses(clause, "with Spark").await;
    }
    t.table.alter(["ALTER COLUMN s.n COMMENT 'free'", "RENAME COLUMN s TO r"]).await.unwrap();
    let written = t.table.write(Data::ndjson(r#"{"r": {"code": "abc"}}"#)).await;
    assert_fails(written, ErrorKind::InvalidData, "at most 2");
}

#[tokio::test]
async fn a_declared_type_that_cannot_be_read_does_not_stop_writes() {
    let t = declared_by_spark("struct<first name:string,code:varchar(2)>").await;
    t.table.write(Data::ndjson(r#"{"s": {"code": "ab"}}"#)).await.unwrap();
    assert_eq!(t.rows().await, "{n: , code: ab}");
}

#[tokio::test]
async fn a_new_rule_checks_the_live_rows_and_null_breaks_it() {
    let t = Fixture::new("id INT, x INT", &[VECTORS]).await;
    t.append("id,x 1,5 2, 3,1").await;
    t.refuses("ADD CONSTRAINT big CHECK (x > 3 OR id = 3)", "x = NULL").await;
    t.refuses("SET TBLPROPERTIES ('delta.constraints.big' = 'x > 3')", "existing row").await;
    t.refuses("ADD CONSTRAINT never CHECK (1 = 2)", "existing row").await;
    t.refuses("ALTER COLUMN x SET NOT NULL", "x = NULL").await;
    t.table.delete("id > 1").await.unwrap();
    t.table
        .alter(["ADD CONSTRAINT big CHECK (x > 3)", "ALTER COLUMN id SET NOT NULL"])
        .await
        .unwrap();
    t.refuses("ADD CONSTRAINT BIG CHECK (x > 0)", "exists already").await;
    assert_fails(t.table.write(Data::csv("id,x\n4,3")).await, ErrorKind::InvalidData, "big");
    assert!(t.table.write(Data::csv("id,x\n,4")).await.is_err());
    t.table.alter(["DROP CONSTRAINT big", "ALTER COLUMN id DROP NOT NULL"]).await.unwrap();
    t.append("id,x ,3").await;
}

#[tokio::test]
async fn not_null_can_be_set_once_the_nulls_are_deleted() {
    let t = Fixture::new("id INT, x INT", &[VECTORS]).await;
    t.append("id,x 1,5 2,").await;
    t.table.delete("x IS NULL").await.unwrap();
    t.alter("ALTER COLUMN x SET NOT NULL").await;
    assert_eq!(t.rows().await, "1,5");
    t.assert_sound().await;
}

#[tokio::test]
async fn a_constraint_and_a_racing_row_that_breaks_it_never_both_commit() {
    for _ in 0..5 {
        let t = Fixture::new("x INT", &[]).await;
        t.append("x 5").await;
        let other = Table::open(t.table.url()).await.unwrap();
        let (altered, written) = tokio::join!(
            t.table.alter(["ADD CONSTRAINT big CHECK (x > 3)"]),
            other.write(Data::csv("x\n1"))
        );
        assert_ne!(altered.is_ok(), written.is_ok());
    }
}

#[tokio::test]
async fn statistics_spare_the_reading_of_files_that_keep_a_new_rule() {
    let store = CountingStore::in_memory();
    let table = table_in(store.clone()).await;
    table.write(Data::csv("a\n1")).await.unwrap();
    store.reset();
    table
        .alter(["ALTER COLUMN a SET NOT NULL", "ADD CONSTRAINT c CHECK (a BETWEEN 0 AND 9)"])
        .await
        .unwrap();
    assert_eq!(store.counts_for(".parquet").total(), 0);
}

#[tokio::test]
async fn a_default_reaches_only_later_rows() {
    let t = Fixture::new("a INT, b STRING", &[]).await;
    t.append("a 1").await;
    t.alter("ALTER COLUMN b SET DEFAULT 'x'").await;
    t.append("a 2").await;
    t.alter("ALTER COLUMN b DROP DEFAULT").await;
    t.append("a 3").await;
    assert_eq!(t.rows().await, "1, 2,x 3,");
    t.refuses("ALTER COLUMN a SET DEFAULT 1099511627776", "to integer").await;
}

#[tokio::test]
async fn properties_are_checked_and_raise_the_protocol_without_losing_features() {
    let t =
        Fixture::new("a INT NOT NULL, _change_type STRING", &[("delta.constraints.c", "a > 0")])
            .await;
    t.refuses("SET TBLPROPERTIES (delta.enableDeletionVector = true)", "not a Delta property")
        .await;
    t.refuses("SET TBLPROPERTIES (delta.checkpointInterval = 0)", "not an integer from 1").await;
    t.refuses("SET TBLPROPERTIES (delta.enableChangeDataFeed = true)", "_change_type").await;
    t.refuses("UNSET TBLPROPERTIES (owner)", "not set").await;
    t.table.set_properties([VECTORS, ("owner", "o'); --")]).await.unwrap();
    assert_eq!(
        t.logged("protocol").await[0]["writerFeatures"],
        json!(["appendOnly", "checkConstraints", "invariants", "deletionVectors"])
    );
    assert_eq!(t.property("owner").await.unwrap(), "o'); --");
}

#[tokio::test]
async fn clustering_is_logged_by_physical_name() {
    let t = Fixture::new("a INT, s STRUCT<b: INT>", &[]).await;
    t.table
        .alter([
            "SET TBLPROPERTIES (delta.columnMapping.mode 'name')",
            "RENAME COLUMN s TO r",
            "CLUSTER BY (R.b, a)",
        ])
        .await
        .unwrap();
    let columns = async || {
        let domain = t.logged("domainMetadata").await.remove(0);
        serde_json::from_str::<Value>(domain["configuration"].as_str().unwrap()).unwrap()["clusteringColumns"].clone()
    };
    assert_eq!(columns().await, json!([["s", "b"], ["a"]]));
    t.refuses("DROP COLUMN r", "clustered by it").await;
    t.refuses("SET TBLPROPERTIES (delta.dataSkippingNumIndexedCols = 1)", "r.b gets no statistics")
        .await;
    t.alter("CLUSTER BY NONE").await;
    assert_eq!(columns().await, json!([]));
    Fixture::new("a INT, p INT", &[]).await.refuses("CLUSTER BY (a)", "partitioned").await;
}

#[tokio::test]
async fn turning_row_tracking_on_numbers_the_existing_rows() {
    let t = Fixture::new("a INT", &[VECTORS]).await;
    t.append("a 1 2").await;
    t.append("a 3").await;
    t.table.delete("a = 1").await.unwrap();
    t.table.set_properties([ROW_TRACKING]).await.unwrap();
    assert!(t.logged("add").await.iter().all(|add| add["dataChange"] == false));
    t.append("a 4").await;
    let ids = rows(t.table.scan().columns(["_metadata.row_id"])).await.unwrap();
    assert!(["1 2 3", "0 2 3"].contains(&&*ids), "{ids}");
    assert_eq!(t.rows().await, "2 3 4");
    t.assert_sound().await;
}

#[tokio::test]
async fn iceberg_compatibility_waits_for_deletion_vectors_to_be_purged() {
    let t = Fixture::new("a INT", &[VECTORS]).await;
    t.append("a 1 2").await;
    t.table.delete("a = 1").await.unwrap();
    t.table.set_properties([(VECTORS.0, "false")]).await.unwrap();
    t.refuses("SET TBLPROPERTIES (delta.enableIcebergCompatV2 = true)", "deletion vector").await;
    t.table.optimize().await.unwrap();
    t.alter("SET TBLPROPERTIES (delta.enableIcebergCompatV2 = true)").await;
    assert_eq!(t.rows().await, "2");
}
