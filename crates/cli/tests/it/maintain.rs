//! `create`, `alter`, `restore` and `vacuum`.

use serde_json::json;

use crate::common::Sandbox;

#[test]
fn a_table_is_created_altered_restored_and_vacuumed() {
    let sandbox = Sandbox::new();
    let create = ["create", "t", "--schema", "id INT NOT NULL, p STRING", "--partition-by", "p"];
    assert_eq!(sandbox.json(&create), json!({"version": 0, "created": true}));
    assert!(sandbox.fails(1, &create).contains("already a table"));
    assert!(sandbox.ok(&[&create[..], &["--if-not-exists"]].concat()).contains("exists already"));

    sandbox.ok(&["write", "t", sandbox.file("a.csv", "id,p\n1,a\n")]);
    assert!(
        sandbox.fails(1, &["alter", "t", "ADD CONSTRAINT big CHECK (id > 3)"]).contains("id = 1")
    );
    let altered = sandbox.json(&["alter", "t", "ADD COLUMN v INT", "ALTER COLUMN v SET DEFAULT 7"]);
    assert_eq!(altered, json!({"version": 2, "committed": true}));
    assert!(sandbox.ok(&["alter", "t", "ALTER", "COLUMN", "v", "FIRST"]).contains("version 3"));
    sandbox.ok(&["write", "t", "a.csv"]);
    assert_eq!(sandbox.rows("t"), [",1,a", "7,1,a"]);

    assert_eq!(sandbox.json(&["restore", "t", "--version", "1"])["files_removed"], 1);
    assert_eq!(sandbox.rows("t"), ["1,a"]);

    assert!(sandbox.ok(&["vacuum", "t"]).starts_with("Deleted 0 files"));
    assert!(sandbox.fails(1, &["vacuum", "t", "--retain", "0s"]).contains("force"));
    let listing = sandbox.ok(&["vacuum", "t", "--retain", "0s", "--force", "--dry-run"]);
    let path = sandbox.path("t").join(listing.lines().next().unwrap());
    assert!(path.exists() && listing.contains("Would delete 1 file"));
    assert_eq!(sandbox.json(&["vacuum", "t", "--retain", "0s", "--force"])["files_deleted"], 1);
    assert!(
        !path.exists()
            && sandbox.fails(1, &["restore", "t", "--version", "4"]).contains("vacuumed")
    );
}

#[test]
fn wrong_usage_and_a_missing_table_create_nothing() {
    let sandbox = Sandbox::new();
    sandbox.fails(2, &["restore", "t"]);
    sandbox.fails(2, &["restore", "t", "--version", "1", "--timestamp", "2025-01-01"]);
    sandbox.fails(2, &["vacuum", "t", "--retain", "7"]);
    sandbox.fails(2, &["alter", "t"]);
    sandbox.fails(1, &["vacuum", "t"]);
    sandbox.fails(1, &["alter", "t", "ADD COLUMN a INT"]);
    sandbox.fails(1, &["create", "t", "--schema", "a INTEGRAL"]);
    assert!(!sandbox.path("t").exists());
}
