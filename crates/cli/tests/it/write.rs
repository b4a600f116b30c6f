//! `write`: flags, reports, exit statuses, and racing processes.

use serde_json::json;

use crate::common::Sandbox;

#[test]
fn a_write_reports_in_one_line_and_a_replay_exits_with_0() {
    let sandbox = Sandbox::new();
    let write =
        ["write", "t", sandbox.file("a.csv", "id\n1\n2\n"), "--writer-id", "w", "--epoch", "1"];
    assert!(sandbox.ok(&write).starts_with("version 0: wrote 2 rows in 1 file"));
    assert!(sandbox.ok(&write).starts_with("skipped"));
    assert_eq!(sandbox.json(&write)["skipped"], json!(true));
    assert_eq!(sandbox.rows("t"), ["1", "2"]);
}

#[test]
fn each_mode_has_its_flag() {
    let sandbox = Sandbox::new();
    let write = |csv: &str, flags: &[&str]| {
        sandbox.ok(&[&["write", "t", sandbox.file("in.csv", csv)], flags].concat());
        sandbox.rows("t").join(" ")
    };
    assert_eq!(write("id,p\n1,a\n2,b\n", &["--mode", "create", "--partition-by", "p"]), "1,a 2,b");
    assert!(
        sandbox.fails(1, &["write", "t", "in.csv", "--mode", "create"]).contains("exists already")
    );
    assert_eq!(write("id,p\n3,a\n", &["--replace-partitions"]), "2,b 3,a");
    assert_eq!(
        write("id,p\n4,c\n", &["--mode", "overwrite", "--replace-where", "id > 2"]),
        "2,b 4,c"
    );
    assert_eq!(write("id,p\n5,a\n", &["--mode", "overwrite"]), "5,a");
    assert_eq!(write("x\nsix\n", &["--replace-schema"]), "six");
    assert_eq!(write("y\n7\n", &["--mode", "reset"]), "7");
    assert_eq!(sandbox.json(&["describe", "t"])["version"], json!(0));
}

#[test]
fn contradicting_flags_are_wrong_usage() {
    let sandbox = Sandbox::new();
    for flags in [
        &["--epoch", "1"][..],
        &["--writer-id", "w"],
        &["--mode", "append", "--replace-where", "true"],
    ] {
        sandbox.fails(2, &[&["write", "t", sandbox.file("a.csv", "id\n1\n")], flags].concat());
    }
    assert!(!sandbox.path("t").exists());
}

#[test]
fn files_of_a_first_write_that_died_do_not_stop_the_next() {
    let sandbox = Sandbox::new();
    sandbox.file("t/data/part-1.snappy.parquet", "half a file");
    assert_eq!(
        sandbox.json(&["write", "t", sandbox.file("a.csv", "id\n1\n")])["version"],
        json!(0)
    );
    assert_eq!(sandbox.rows("t"), ["1"]);
}

#[test]
fn sixteen_processes_land_25_appends_each_in_contiguous_versions() {
    let sandbox = &Sandbox::new();
    let append = |id: usize| {
        let name = format!("{id}.csv");
        sandbox.json(&["write", "t", sandbox.file(&name, format!("id\n{id}\n"))])["version"]
            .as_u64()
            .unwrap()
    };
    let mut versions: Vec<_> = std::thread::scope(|scope| {
        let writer =
            |first: usize| scope.spawn(move || (first..first + 25).map(append).collect::<Vec<_>>());
        let writers: Vec<_> = (0..16).map(|index| writer(100 + index * 25)).collect();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    versions.sort();
    assert_eq!(versions, (0..400).collect::<Vec<_>>());
    assert_eq!(sandbox.rows("t"), (100..500).map(|id| id.to_string()).collect::<Vec<_>>());
}
