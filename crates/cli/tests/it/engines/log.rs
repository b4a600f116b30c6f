//! What other engines need to find in the log.

use serde_json::{Value, json};

use super::Table;

#[test]
fn statistics_bound_booleans_and_keep_the_sign_of_zero() {
    let table = Table::create("c BOOLEAN, x DOUBLE, y FLOAT, z DOUBLE", &[]);
    table.append("c,x,y,z;true,0.0,-0.0,1.0;true,1.0,-1.0,NaN");
    let text = table.logged("add")[0]["stats"].as_str().unwrap().to_owned();
    assert!(text.contains(r#""minValues":{"c":true,"x":0.0,"y":-1.0}"#), "{text}");
    assert!(text.contains(r#""maxValues":{"c":true,"x":1.0,"y":-0.0}"#), "{text}");
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["nanCount"], json!({"x": 0, "y": 0}));
}

#[test]
fn a_nan_behind_a_foreign_maximum_is_read_and_deleted() {
    let table = Table::create("id INT, x DOUBLE", &[]);
    table.append("id,x;1,1.0;2,NaN");
    table.forge_schema(r#""maxValues":{"id":2}"#, r#""maxValues":{"id":2,"x":1.0}"#);
    assert_eq!(table.ids("x > 5"), "2");
    table.ok("delete", &["--where", "x > 5"]);
    assert_eq!(table.rows(), "1,1.0");
    assert_eq!(
        table.ok("files", &["--where", "x > 5", "--json"]),
        "",
        "our own maximum is trusted"
    );
}

#[test]
fn clean_up_leaves_a_checkpoint_that_old_engines_can_see() {
    let table = Table::create(
        "id INT",
        &["delta.checkpointPolicy=v2", "delta.logRetentionDuration=0 seconds"],
    );
    for version in 1..=2 {
        table.append("id;1");
        table.ok("checkpoint", &[]);
        assert_eq!(
            table.keys(".checkpoint.parquet"),
            [format!("_delta_log/{version:020}.checkpoint.parquet")]
        );
        table.ok("verify", &[]);
    }
    for key in [table.keys(".crc"), table.keys("_last_checkpoint"), table.keys(".json")].concat() {
        if key.contains("checkpoint") || key.ends_with(".crc") {
            std::fs::remove_file(table.0.path("t").join(key)).unwrap();
        }
    }
    assert_eq!(table.rows(), "1;1");
}

#[test]
fn the_feed_of_a_restore_over_a_widening_is_refused_before_any_row() {
    let table = Table::create(
        "id INT",
        &["delta.enableTypeWidening=true", "delta.enableChangeDataFeed=true"],
    );
    table.append("id;1");
    table.ok("alter", &["ALTER COLUMN id TYPE BIGINT"]);
    table.append("id;5000000000");
    table.ok("restore", &["--version", "1"]);
    table.append("id;2");
    table.refuses("changes", &["--from", "4"], "version 4 changes the type of `id`");
    table.refuses("changes", &["--from", "1"], "`id`");
    assert_eq!(
        table.ok("changes", &["--from", "5", "--columns", "id", "--format", "csv"]),
        "id\n2\n"
    );
}

#[test]
fn verify_finds_a_widened_column_without_its_feature() {
    let table = Table::create("id INT", &["delta.enableTypeWidening=true"]);
    table.ok("alter", &["ALTER COLUMN id TYPE BIGINT"]);
    table.forge(r#""typeWidening""#, r#""timestampNtz""#);
    let findings = String::from_utf8(table.0.run(&["verify", "t"]).stdout).unwrap();
    assert!(findings.contains("needs the feature typeWidening"), "{findings}");
}

#[test]
fn a_restore_brings_back_the_features_that_were_dropped() {
    let properties = ["delta.enableDeletionVectors", "delta.enableTypeWidening"];
    let table = Table::create(
        "id INT",
        &properties.map(|key| format!("{key}=true")).each_ref().map(String::as_str),
    );
    table.append("id;1;2");
    table.ok("delete", &["--where", "id = 1"]);
    table.ok("alter", &["ALTER COLUMN id TYPE BIGINT"]);
    table.ok("alter", &[&format!("UNSET TBLPROPERTIES ('{}')", properties.join("', '"))]);
    table.ok("write", &[table.csv("id;3"), "--replace-schema"]);
    let dropped = json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}});
    table.0.file("t/_delta_log/00000000000000000006.json", format!("{dropped}\n"));

    table.ok("restore", &["--version", "4"]);
    let protocol = &table.logged("protocol")[0];
    assert_eq!(protocol["readerFeatures"], json!(["deletionVectors", "typeWidening"]));
    assert_eq!(table.rows(), "2");
    table.ok("verify", &["--data"]);
}
