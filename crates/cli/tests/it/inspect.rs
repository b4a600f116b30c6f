//! `describe`, `files`, `history`, `checkpoint` and `verify`.

use serde_json::{Value, json};

use crate::common::Sandbox;

/// The table `t`, with one file from each of two versions.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let first = sandbox.file("a.csv", "id,city\n1,San José\n2,San José\n");
    sandbox.ok(&["write", "t", first, "--partition-by", "city", "--property", "owner=me"]);
    sandbox.ok(&["write", "t", sandbox.file("b.csv", "id,city\n3,Oslo\n")]);
    sandbox
}

#[test]
fn describe_reports_any_version_for_people_and_for_programs() {
    let sandbox = sandbox();
    let report = sandbox.json(&["describe", "t", "--version", "0"]);
    let fields = ["version", "num_files", "min_reader_version", "min_writer_version", "properties"];
    assert_eq!(json!(fields.map(|field| &report[field])), json!([0, 1, 1, 2, { "owner": "me" }]));
    let text = sandbox.ok(&["describe", "t"]);
    assert!(text.contains("3 rows") && text.contains("city (2 partitions)"), "{text}");
    assert!(sandbox.fails(1, &["describe", "t", "--version", "2"]).contains("the newest is 1"));
}

#[test]
fn files_prints_one_line_a_file_that_names_it_on_disk() {
    let sandbox = sandbox();
    let listed = sandbox.ok(&["files", "t"]);
    assert_eq!(listed.lines().filter(|path| sandbox.path("t").join(path).is_file()).count(), 2);
    let file = sandbox.json(&["files", "t", "--where", "id < 3"]);
    assert_eq!(
        (&file["partition_values"], &file["num_rows"]),
        (&json!({ "city": "San José" }), &json!(2))
    );
    assert_eq!(sandbox.ok(&["files", "t", "--where", "id > 3"]), "");
}

#[test]
fn history_lists_the_newest_commit_first() {
    let sandbox = sandbox();
    let history = sandbox.json(&["history", "t"]);
    let versions: Vec<&Value> = history.as_array().unwrap().iter().map(|c| &c["version"]).collect();
    assert_eq!(versions, [1, 0]);
    let line = sandbox.ok(&["history", "t", "--limit", "1"]);
    assert!(
        line.trim_start().starts_with("1 ") && line.contains("WRITE") && line.lines().count() == 1
    );
}

#[test]
fn a_broken_checkpoint_is_a_warning_to_a_reader_and_a_finding_until_it_is_written_again() {
    let sandbox = sandbox();
    assert_eq!(sandbox.json(&["checkpoint", "t"])["num_files"], 2);
    assert!(sandbox.ok(&["verify", "t", "--data"]).contains("is sound"));

    sandbox.file("t/_delta_log/00000000000000000001.checkpoint.parquet", "broken");
    let files = sandbox.run(&["files", "t"]);
    assert_eq!(
        (files.status.code(), files.stdout.iter().filter(|&&b| b == b'\n').count()),
        (Some(0), 2)
    );
    assert!(String::from_utf8_lossy(&files.stderr).contains("1.checkpoint.parquet"));
    let verify = sandbox.run(&["verify", "t", "--json"]);
    let report: Value = serde_json::from_slice(&verify.stdout).unwrap();
    assert_eq!(
        (verify.status.code(), &report["findings"][0]["rule"]),
        (Some(1), &json!("checkpoint"))
    );

    sandbox.ok(&["checkpoint", "t"]);
    sandbox.ok(&["checkpoint", "t", "--compact", "0..1"]);
    sandbox.ok(&["verify", "t"]);
}

#[test]
fn a_missing_table_fails_and_is_not_created() {
    let sandbox = Sandbox::new();
    for command in ["describe", "files", "history", "checkpoint", "verify"] {
        assert!(sandbox.fails(1, &[command, "nowhere"]).contains("no Delta table"));
    }
    assert!(!sandbox.path("nowhere").exists());
}
