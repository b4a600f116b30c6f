//! `convert`, `clone`, `purge` and `repair`.

use crate::common::Sandbox;

fn with_table() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok(&["write", "t", sandbox.file("rows.csv", "id,name\n1,ada\n2,bo\n")]);
    sandbox
}

#[test]
fn an_export_is_converted_with_its_folders_as_partitions() {
    let sandbox = with_table();
    sandbox.ok(&["read", "t", "--output", "export/year=2025/rows.parquet"]);
    sandbox.file("export/notes.txt", "not Parquet");
    assert!(sandbox.fails(1, &["convert", "export"]).contains("notes.txt"));
    assert!(!sandbox.path("export/_delta_log/00000000000000000000.json").exists());

    std::fs::remove_file(sandbox.path("export/notes.txt")).unwrap();
    assert_eq!(sandbox.json(&["convert", "export"])["rows_added"], 2);
    assert_eq!(sandbox.rows("export"), ["1,ada,2025", "2,bo,2025"]);
}

#[test]
fn a_clone_follows_its_source_and_spares_another_table() {
    let sandbox = with_table();
    sandbox.ok(&["clone", "t", "copy"]);
    sandbox.ok(&["delete", "t", "--where", "id = 1"]);
    sandbox.ok(&["clone", "t", "copy"]);
    assert_eq!(sandbox.rows("copy"), ["2,bo"]);

    sandbox.ok(&["write", "other", "rows.csv"]);
    sandbox.fails(1, &["clone", "t", "other", "--force"]);
    assert_eq!(sandbox.rows("other"), ["1,ada", "2,bo"]);
}

#[test]
fn purge_and_repair_change_nothing_unless_forced() {
    let sandbox = with_table();
    let first_file = sandbox.json(&["files", "t"])["path"].as_str().unwrap().to_owned();
    sandbox.ok(&["write", "t", sandbox.file("more.csv", "id,name\n3,cy\n")]);
    std::fs::remove_file(sandbox.path("t").join(first_file)).unwrap();

    assert_eq!(sandbox.json(&["repair", "t"])["rows_lost"], 2);
    sandbox.fails(1, &["read", "t"]);
    sandbox.ok(&["repair", "t", "--force"]);
    assert_eq!(sandbox.rows("t"), ["3,cy"]);

    sandbox.ok(&["purge", "t"]);
    sandbox.ok(&["describe", "t", "--version", "0"]);
    sandbox.ok(&["purge", "t", "--force"]);
    sandbox.fails(1, &["describe", "t", "--version", "0"]);
    assert_eq!(sandbox.rows("t"), ["3,cy"]);
}
