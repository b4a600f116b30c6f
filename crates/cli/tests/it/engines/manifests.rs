//! Symlink manifests always list exactly the table's files.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Table;

const MANIFESTS: &str = "delta.compatibility.symlinkFormatManifest.enabled=true";

/// The files that the manifests list, each with the folder of its manifest.
fn listed(table: &Table) -> BTreeMap<String, String> {
    let root = format!("file:{}/", table.0.path("t").canonicalize().unwrap().display());
    let mut files = BTreeMap::new();
    for key in table.keys("/manifest") {
        let folder = &key["_symlink_format_manifest/".len()..key.len() - "manifest".len()];
        for line in table.text(&key).lines() {
            files.insert(line.strip_prefix(&root).unwrap().to_owned(), folder.to_owned());
        }
    }
    files
}

#[track_caller]
fn assert_current(table: &Table) {
    let listed = listed(table);
    let live = table.ok("files", &["--json"]);
    assert_eq!(listed.len(), live.lines().count());
    for (key, folder) in listed {
        let name = key.strip_prefix(&format!("data/{folder}")).unwrap();
        let is_it = |line: &str| {
            serde_json::from_str::<Value>(line).unwrap()["path"].as_str().unwrap().ends_with(name)
        };
        assert!(live.lines().any(is_it) && table.0.path("t").join(&key).exists(), "{key}");
    }
}

#[test]
fn every_kind_of_commit_updates_them() {
    for columns in ["id INT, p STRING", "p STRING, id INT"] {
        let table = Table::create(columns, &[MANIFESTS]);
        let rows = table.csv("id,p;1,a;2,a;3,b: c%;4,");
        let changes: [(&str, &[&str]); 9] = [
            ("write", &[rows]),
            ("write", &[rows]),
            ("delete", &["--where", "id = 1"]),
            ("update", &["--set", "p = 'z'", "--where", "id = 3"]),
            ("optimize", &[]),
            ("restore", &["--version", "1"]),
            ("vacuum", &["--retain", "0s", "--force"]),
            ("write", &[rows, "--mode", "reset", "--property", MANIFESTS]),
            ("delete", &["--where", "true"]),
        ];
        for (verb, arguments) in changes {
            table.ok(verb, arguments);
            assert_current(&table);
        }
        assert_eq!(table.keys("/manifest"), ["_symlink_format_manifest/manifest"]);
    }
}

#[test]
fn a_commit_mends_what_an_earlier_writer_left_undone() {
    let table = Table::create("id INT, p STRING", &["undone=true"]);
    table.append("id,p;1,a;2,b");
    table.forge("undone", "delta.compatibility.symlinkFormatManifest.enabled");
    table.0.file("t/_symlink_format_manifest/p=gone/manifest", "file:/gone\n");
    table.append("id,p;3,c");
    assert_current(&table);
}

#[test]
fn racing_writers_leave_them_current() {
    let table = Table::create("id INT, p STRING", &[MANIFESTS]);
    let rows = table.csv("id,p;1,a;2,b");
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| table.ok("write", &[rows]));
        }
    });
    assert_current(&table);
}

#[test]
fn what_a_manifest_cannot_express_is_refused() {
    let table = Table::create("id INT", &[MANIFESTS]);
    for property in
        ["'delta.enableDeletionVectors' = 'true'", "'delta.columnMapping.mode' = 'name'"]
    {
        table.refuses(
            "alter",
            &[&format!("SET TBLPROPERTIES ({property})")],
            "symlinkFormatManifest",
        );
    }
}

#[test]
fn they_wait_until_no_file_has_a_deletion_vector() {
    let table = Table::create("id INT, p STRING", &["delta.enableDeletionVectors=true"]);
    table.append("id,p;1,a;2,a");
    table.ok("delete", &["--where", "id = 1"]);
    table.ok("alter", &["SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'false')"]);
    let clause = "SET TBLPROPERTIES ('delta.compatibility.symlinkFormatManifest.enabled' = 'true')";
    table.refuses("alter", &[clause], "optimize the table first");
    table.ok("optimize", &[]);
    table.ok("alter", &[clause]);
    assert_current(&table);
}
