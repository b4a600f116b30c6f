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

#[test]
fn a_clone_that_is_run_again_mends_a_copy_that_was_lost_or_cut() {
    let sandbox = with_table();
    sandbox.ok(&["clone", "t", "copy"]);
    let file =
        sandbox.path("copy").join(sandbox.json(&["files", "copy"])["path"].as_str().unwrap());
    std::fs::remove_file(&file).unwrap();
    assert_eq!(sandbox.json(&["clone", "t", "copy"])["files_copied"], 1);
    std::fs::write(&file, "PAR1").unwrap();
    assert_eq!(sandbox.json(&["clone", "t", "copy"])["files_copied"], 1);
    assert_eq!(sandbox.json(&["clone", "t", "copy"])["files_copied"], 0);
    assert_eq!(sandbox.rows("copy"), ["1,ada", "2,bo"]);
}

#[test]
fn an_export_replaces_an_earlier_one_unless_that_has_become_a_table() {
    let sandbox = with_table();
    let export = ["read", "t", "--where", "id = 1", "--output", "export/year=2025/rows.parquet"];
    sandbox.ok(&["read", "t", "--output", export[5]]);
    sandbox.ok(&export);
    sandbox.ok(&["convert", "export"]);
    assert!(sandbox.fails(1, &export).contains("a file of the table"));
    assert_eq!(sandbox.rows("export"), ["1,ada,2025"]);
}

#[test]
fn convert_refuses_a_folder_whose_rows_it_would_change_or_miss() {
    let exported = |folders: &[&str]| {
        let sandbox = with_table();
        for folder in folders {
            sandbox.ok(&["read", "t", "--output", &format!("export/{folder}/rows.parquet")]);
        }
        sandbox
    };
    let convert = ["convert", "export", "--partition-schema", "p DECIMAL(4,2)"];
    assert!(exported(&["p=1.239"]).fails(1, &convert).contains("rounded"));
    let two_nulls = exported(&["p=NULL", "p=__HIVE_DEFAULT_PARTITION__"]);
    assert!(two_nulls.fails(1, &convert).contains("a null or a word"));

    let sandbox = exported(&["p=1"]);
    sandbox.file("export/p=1/failed.parquet", "");
    assert!(sandbox.fails(1, &convert).contains("failed.parquet"));
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(sandbox.path("t/data"), sandbox.path("export/p=2")).unwrap();
        assert!(sandbox.fails(1, &convert).contains("p=2 is a link"));
    }
}

#[test]
fn purge_reaches_former_partitions_unfinished_commits_and_stale_manifests() {
    let sandbox = Sandbox::new();
    let manifests = "delta.compatibility.symlinkFormatManifest.enabled";
    let old = sandbox.file("old.csv", "name,_day\nada,monday\n");
    sandbox.ok(&["write", "t", old, "--partition-by", "_day"]);
    sandbox.ok(&["alter", "t", &format!("SET TBLPROPERTIES ('{manifests}' = 'true')")]);
    sandbox.ok(&["alter", "t", &format!("UNSET TBLPROPERTIES ('{manifests}')")]);
    let new = sandbox.file("new.csv", "name,day\nbo,friday\n");
    sandbox.ok(&["write", "t", new, "--mode=overwrite", "--replace-schema", "--partition-by=day"]);
    let leftovers = [
        sandbox.file("t/_delta_log/00000000000000000003.json#42", "ada"),
        "t/data/_day=monday",
        "t/_symlink_format_manifest/_day=monday",
    ];
    assert!(leftovers.iter().all(|name| sandbox.path(name).exists()));

    sandbox.ok(&["purge", "t", "--force"]);
    for name in leftovers {
        assert!(!sandbox.path(name).exists(), "{name}");
    }
    assert_eq!(sandbox.rows("t"), ["bo,friday"]);
}
