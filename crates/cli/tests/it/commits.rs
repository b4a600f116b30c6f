//! The flags of every command that commits, and folders that hold files before their table does.

use std::fs::File;
use std::time::{Duration, SystemTime};

use crate::common::Sandbox;

#[test]
fn every_command_that_commits_takes_a_version_a_note_and_fields() {
    let commands: [&[&str]; 9] = [
        &["write", "t", "rows.csv"],
        &["ingest", "t", "rows.csv", "--writer-id", "w"],
        &["merge", "t", "rows.csv", "--on", "id"],
        &["apply", "t", "rows.csv", "--key", "id"],
        &["delete", "t", "--where", "id = 1"],
        &["update", "t", "--set", "v = 'c'", "--where", "true"],
        &["optimize", "t"],
        &["restore", "t", "--version", "1"],
        &["alter", "t", "ADD COLUMN x INT"],
    ];
    for command in commands {
        let sandbox = Sandbox::new();
        sandbox.ok(&["write", "t", sandbox.file("rows.csv", "id,v\n1,a\n")]);
        sandbox.ok(&["write", "t", sandbox.file("rows.csv", "id,v\n2,b\n")]);
        sandbox.fails(3, &[command, &["--if-version", "0"]].concat());

        let flags = ["--if-version=1", "--note=why", "--meta=ticket=4711", "--conflict-timeout=0s"];
        sandbox.ok(&[command, &flags].concat());
        let history = sandbox.ok(&["history", "t", "--limit", "1", "--json"]);
        for field in [r#""version":2"#, r#""userMetadata":"why""#, r#""ticket":"4711""#] {
            assert!(history.contains(field), "{command:?}: {history}");
        }
    }
}

#[test]
fn a_merge_creates_a_missing_table() {
    let sandbox = Sandbox::new();
    let rows = sandbox.file("rows.csv", "id,p\n1,a\n");
    sandbox.ok(&["merge", "t", rows, "--on", "id", "--partition-by", "p"]);
    assert_eq!(sandbox.rows("t"), ["1,a"]);
    assert_eq!(sandbox.json(&["describe", "t"])["partition_columns"][0], "p");
}

#[test]
fn files_from_before_the_table_are_named_by_the_write_and_left_by_vacuum() {
    let sandbox = Sandbox::new();
    let earlier = [sandbox.file("t/old.parquet", "PAR1"), sandbox.file("t/notes.txt", "mine")];
    let last_month = SystemTime::now() - Duration::from_hours(30 * 24);
    for name in earlier {
        File::open(sandbox.path(name)).unwrap().set_modified(last_month).unwrap();
    }

    let write = sandbox.run(&["write", "t", sandbox.file("rows.csv", "id\n1\n")]);
    let warning = String::from_utf8(write.stderr).unwrap();
    assert!(warning.contains("old.parquet") && warning.contains("convert"), "{warning}");
    sandbox.ok(&["vacuum", "t"]);
    assert!(earlier.iter().all(|name| sandbox.path(name).exists()));
    assert_eq!(sandbox.rows("t"), ["1"]);
}
