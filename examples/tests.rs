//! Each program does what its header says.

use std::path::Path;
use std::process::Command;

fn run(program: &str, table: &Path) -> String {
    let output = Command::new(program).arg(table).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_sink_commits_each_epoch_once() {
    let (sink, table) = (env!("CARGO_BIN_EXE_sink"), tempfile::tempdir().unwrap());
    assert_eq!(run(sink, table.path()).lines().count(), 5);
    assert_eq!(run(sink, table.path()), "");
}

#[test]
fn the_source_lands_each_reading_once() {
    let (source, table) = (env!("CARGO_BIN_EXE_source"), tempfile::tempdir().unwrap());
    assert_eq!(run(source, table.path()), "landed 1000 readings\n");
    assert_eq!(run(source, table.path()), "landed 0 readings\n");
}

#[cfg(feature = "sql")]
#[test]
fn the_query_counts_what_the_sink_wrote() {
    let table = tempfile::tempdir().unwrap();
    run(env!("CARGO_BIN_EXE_sink"), table.path());
    let shown = run(env!("CARGO_BIN_EXE_query"), table.path());
    assert!(shown.contains("| /page/0 | 68 |") && shown.contains("| /page/2 | 66 |"), "{shown}");
}
