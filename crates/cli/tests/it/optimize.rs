//! `optimize`.

use crate::common::Sandbox;

/// A table `t` of two partitions with three files each.
fn fragmented() -> Sandbox {
    let sandbox = Sandbox::new();
    for id in 0..3 {
        let file = sandbox.file("rows.csv", format!("id,p\n{id},a\n{id},b\n"));
        sandbox.ok(&["write", "t", file, "--partition-by", "p"]);
    }
    sandbox
}

#[test]
fn it_reports_what_it_would_do_and_what_it_did() {
    let sandbox = fragmented();
    let rows = sandbox.rows("t");
    assert!(sandbox.ok(&["optimize", "t", "--dry-run"]).starts_with("Would rewrite 6 files"));
    let report = sandbox.json(&["optimize", "t", "--where", "p = 'a'", "--target-size", "1MB"]);
    assert_eq!([&report["version"], &report["files_removed"], &report["files_added"]], [3, 3, 1]);
    assert!(sandbox.ok(&["optimize", "t", "--zorder-by", "id"]).starts_with("Rewrote 4 files"));
    assert_eq!(sandbox.ok(&["optimize", "t"]), "Nothing to optimize in version 4\n");
    assert_eq!(sandbox.rows("t"), rows);
}

#[test]
fn what_it_cannot_do_is_refused() {
    let sandbox = fragmented();
    assert!(
        sandbox
            .fails(1, &["optimize", "t", "--where", "id = 1"])
            .contains("not a partition column")
    );
    assert!(sandbox.fails(1, &["optimize", "t", "--zorder-by", "id,nope"]).contains("nope"));
    sandbox.fails(2, &["optimize", "t", "--target-size", "large"]);
    sandbox.fails(1, &["optimize", "absent"]);
    assert!(!sandbox.path("absent").exists());
}
