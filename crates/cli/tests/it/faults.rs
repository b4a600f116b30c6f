//! Faults of the local machine. Each gives a clear error or a quiet exit, and leaves a sound table.
#![cfg(target_os = "linux")]

use std::fs::File;
use std::path::Path;
use std::process::Command;

use crate::common::Sandbox;

const TABLE: &str = "disk/t";

/// Each changes the table that `fill` makes.
const CHANGES: [&[&str]; 8] = [
    &["write", TABLE, "rows.csv"],
    &["ingest", TABLE, "rows.csv", "--writer-id", "w"],
    &["delete", TABLE, "--where", "id = 2"],
    &["update", TABLE, "--set", "n = 7", "--where", "id = 1"],
    &["merge", TABLE, "rows.csv", "--on", "id"],
    &["alter", TABLE, "ADD COLUMN more STRING"],
    &["optimize", TABLE, "--zorder-by", "id"],
    &["restore", TABLE, "--version", "0"],
];

fn fill(sandbox: &Sandbox, partitions: usize) {
    let rows = (0..600).map(|id| format!("{id},{},{}\n", id * 7919 % 1009, id % partitions));
    sandbox.file("rows.csv", "id,n,p\n".to_owned() + &rows.collect::<String>());
    let vectors = "delta.enableDeletionVectors=true";
    sandbox.ok(&["write", TABLE, "rows.csv", "--partition-by", "p", "--property", vectors]);
    sandbox.ok(&["write", TABLE, "rows.csv"]);
}

fn version(sandbox: &Sandbox) -> u64 {
    sandbox.json(&["describe", TABLE])["version"].as_u64().unwrap()
}

fn count_files(path: &Path) -> usize {
    path.read_dir()
        .map_or(1, |entries| entries.map(|entry| count_files(&entry.unwrap().path())).sum())
}

/// Runs a change, which must commit or else fail for `cause`. Says whether it committed.
#[track_caller]
fn commits_or_says(sandbox: &Sandbox, change: &[&str], cause: &str) -> bool {
    let (before, files_before) = (version(sandbox), count_files(&sandbox.path(TABLE)));
    let output = sandbox.run(change);
    let message = String::from_utf8_lossy(&output.stderr);
    let committed = output.status.success();
    if !committed {
        assert_eq!(output.status.code(), Some(1), "{change:?}: {message}");
        assert!(message.contains(cause) && message.contains(TABLE), "{change:?}: {message}");
        assert_eq!(count_files(&sandbox.path(TABLE)), files_before, "{change:?} left files");
    }
    assert_eq!(version(sandbox), before + u64::from(committed), "{change:?}: {message}");
    committed
}

/// Runs the calling test again where it may mount file systems. True in that second run.
fn may_mount() -> bool {
    const MARK: &str = "DELTAIC_TEST_MAY_MOUNT";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let mut again = Command::new("unshare");
    again.args(["--mount", "--map-root-user"]).arg(std::env::current_exe().unwrap());
    again.args(["--ignored", "--exact", std::thread::current().name().unwrap()]).env(MARK, "1");
    let output = again.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(printed.contains("1 passed"), "{printed}");
    false
}

fn mount(sandbox: &Sandbox, options: &str) {
    std::fs::create_dir_all(sandbox.path("disk")).unwrap();
    let mut mount = Command::new("mount");
    mount.args(["-t", "tmpfs", "-o", options, "tmpfs"]).arg(sandbox.path("disk"));
    assert!(mount.status().unwrap().success(), "{options}");
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_disk_that_fills_at_any_point_fails_the_change_whole() {
    if !may_mount() {
        return;
    }
    let sandbox = Sandbox::new();
    mount(&sandbox, "size=1m");
    fill(&sandbox, 2);
    for change in CHANGES {
        let mut ballast = File::create(sandbox.path("disk/ballast")).unwrap();
        std::io::copy(&mut std::io::repeat(1), &mut ballast).unwrap_err();
        let mut failures = 0;
        while !commits_or_says(&sandbox, change, "No space left") {
            ballast.set_len(ballast.metadata().unwrap().len() - 4096).unwrap();
            failures += 1;
        }
        assert!(failures > 0, "{change:?}");
        sandbox.ok(&["verify", TABLE, "--data"]);
    }
    assert_eq!(sandbox.rows(TABLE).len(), 600);
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_read_only_folder_is_read_and_never_changed() {
    if !may_mount() {
        return;
    }
    let sandbox = Sandbox::new();
    mount(&sandbox, "size=1m");
    fill(&sandbox, 2);
    mount(&sandbox, "remount,ro");
    for change in CHANGES {
        assert!(!commits_or_says(&sandbox, change, "Read-only file system"));
    }
    assert_eq!(sandbox.rows(TABLE).len(), 1200);
    sandbox.ok(&["verify", TABLE, "--data"]);
}

#[test]
fn few_file_handles_serve_many_partitions() {
    let sandbox = Sandbox::new().limited("-n 32");
    fill(&sandbox, 100);
    assert_eq!(sandbox.rows(TABLE).len(), 1200);
    sandbox.ok(&["merge", TABLE, "rows.csv", "--on", "id"]);
    sandbox.ok(&["optimize", TABLE]);
    sandbox.ok(&["verify", TABLE, "--data"]);
}

#[test]
fn few_file_handles_serve_many_threads_on_large_files() {
    let sandbox = Sandbox::new();
    let noise = |id: u64| id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 1;
    let rows: String = (0..140_000).map(|id| format!("{id},{}\n", noise(id))).collect();
    sandbox.file("rows.csv", "id,n\n".to_owned() + &rows);
    sandbox.ok(&["write", TABLE, "rows.csv", "--property", "delta.enableDeletionVectors=true"]);
    for _ in 1..24 {
        sandbox.ok(&["write", TABLE, "rows.csv"]);
    }
    sandbox.ok(&["delete", TABLE, "--where", "id = 7"]);
    let sandbox = sandbox.limited("-n 32");
    assert!(sandbox.run(&["read", TABLE, "--threads", "2", "--format", "arrow"]).status.success());
    sandbox.ok(&["verify", TABLE, "--data", "--threads", "32"]);
}

#[test]
fn too_few_file_handles_are_an_error_that_says_so() {
    let mut sandbox = Sandbox::new();
    fill(&sandbox, 2);
    let mut committed = 0;
    for limit in ["-n 5", "-n 7", "-n 9", "-n 10", "-n 11", "-n 12", "-n 13"] {
        sandbox = sandbox.limited(limit);
        let output = sandbox.run(CHANGES[0]);
        let message = String::from_utf8_lossy(&output.stderr);
        let is_clear = output.status.code() == Some(1) && message.contains("Too many open files");
        assert!(output.status.success() || is_clear, "{limit}: {message}");
        committed += usize::from(output.status.success());
    }
    let sandbox = sandbox.limited("-n 256");
    assert!(committed < 7);
    assert_eq!(sandbox.rows(TABLE).len(), 600 * (2 + committed));
    sandbox.ok(&["verify", TABLE, "--data"]);
}

#[test]
fn a_closed_output_pipe_is_a_quiet_exit() {
    let sandbox = Sandbox::new();
    fill(&sandbox, 2);
    let formats = ["table", "ndjson", "csv", "parquet", "arrow"];
    let reads = formats.map(|format| vec!["read", TABLE, "--format", format]);
    let reports = ["describe", "files", "history", "verify"].map(|name| vec![name, TABLE]);
    for command in reads.iter().chain(&reports).map(Vec::as_slice).chain(CHANGES) {
        let (_, closed) = std::io::pipe().unwrap();
        let output = sandbox.command(command).stdout(closed).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && message.is_empty(), "{command:?}: {message}");
    }
    assert_eq!(version(&sandbox), 1 + CHANGES.len() as u64);
}

#[test]
fn a_full_output_fails_a_read_but_not_a_commit() {
    let sandbox = Sandbox::new();
    fill(&sandbox, 2);
    for (command, status) in [(&["read", TABLE][..], 1), (CHANGES[0], 0), (CHANGES[2], 0)] {
        let full = File::create("/dev/full").unwrap();
        let output = sandbox.command(command).stdout(full).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{command:?}: {message}");
        assert!(message.contains("No space left"), "{command:?}: {message}");
    }
    assert_eq!(version(&sandbox), 3);
}
