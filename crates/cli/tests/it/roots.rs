//! Every command takes every spelling of a table's root.

use crate::common::Sandbox;

/// Each follows the table's location, and suits the table that the ones before it leave.
const COMMANDS: [&[&str]; 15] = [
    &["merge", "rows.csv", "--on", "id"],
    &["apply", "changes.csv", "--key", "id", "--op-column", "op"],
    &["update", "--set", "n = 7", "--where", "id = 1"],
    &["delete", "--where", "id = 2"],
    &["alter", "SET TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true')"],
    &["changes", "--from", "7"],
    &["optimize"],
    &["restore", "--version", "6"],
    &["checkpoint"],
    &["vacuum", "--retain", "0s", "--force"],
    &["verify", "--data"],
    &["describe"],
    &["files"],
    &["history"],
    &["read"],
];

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.file("rows.csv", "id,n\n1,10\n");
    sandbox.file("more.csv", "id,n\n2,20\n");
    sandbox.file("changes.csv", "id,n,op\n3,30,insert\n");
    sandbox
}

#[test]
fn relative_roots_with_slashes_spaces_and_tildes_work_for_every_command() {
    let sandbox = sandbox();
    let root = "./my t~1/";
    sandbox.ok(&["create", root, "--schema", "id BIGINT, n BIGINT"]);
    sandbox.ok(&["write", root, "rows.csv"]);
    sandbox.ok(&["ingest", root, "more.csv"]);
    for command in COMMANDS {
        sandbox.ok(&[&[command[0], root], &command[1..]].concat());
    }
    assert_eq!(sandbox.rows("my t~1"), ["1,7", "3,30"]);
}

#[test]
fn a_missing_table_is_an_error_and_stays_missing() {
    let sandbox = sandbox();
    // `apply` and `merge` may create their table.
    for command in &COMMANDS[2..] {
        let message = sandbox.fails(1, &[&[command[0], "no/table"], &command[1..]].concat());
        assert!(message.contains("no/table"), "{message}");
        assert!(!sandbox.path("no").exists(), "{command:?}");
    }
}
