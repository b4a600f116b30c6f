//! `ingest` as a process: killed, signalled, and following.
#![cfg(unix)]

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::common::Sandbox;

fn records(ids: std::ops::Range<usize>) -> String {
    ids.map(|id| format!("{{\"id\":{id}}}\n")).collect()
}

fn ids(ids: std::ops::Range<usize>) -> Vec<String> {
    ids.map(|id| id.to_string()).collect()
}

fn commits(sandbox: &Sandbox) -> usize {
    let files = std::fs::read_dir(sandbox.path("t/_delta_log")).into_iter().flatten();
    files
        .filter(|file| file.as_ref().unwrap().path().extension().is_some_and(|e| e == "json"))
        .count()
}

fn wait_for_commits(sandbox: &Sandbox, child: &mut Child, count: usize) {
    while commits(sandbox) < count {
        assert_eq!(child.try_wait().unwrap(), None, "it ended before commit {count}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn signal(child: &Child, name: &str) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -{name} {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn a_hundred_kills_each_followed_by_a_rerun_leave_every_record_once() {
    let sandbox = Sandbox::new();
    let ingest =
        ["ingest", "t", sandbox.file("in.ndjson", records(100_000..130_000)), "--writer-id", "w"];
    for kill in 0..100u64 {
        let batch = (1 + kill % 7).to_string();
        let mut command = sandbox.command(&[&ingest[..], &["--rows-per-commit", &batch]].concat());
        let mut child = command.stdout(Stdio::null()).spawn().unwrap();
        // Most kills wait for the first commit, so that they hit the work and not the start-up.
        if kill % 10 != 0 {
            wait_for_commits(&sandbox, &mut child, commits(&sandbox) + 1);
        }
        std::thread::sleep(Duration::from_micros(kill * 7_919 % 10_000));
        child.kill().unwrap();
        assert_eq!(child.wait().unwrap().code(), None, "kill {kill} came too late");
    }
    sandbox.ok(&ingest);
    assert_eq!(sandbox.rows("t"), ids(100_000..130_000));
    sandbox.ok(&["verify", "t", "--data"]);
}

#[test]
fn a_signal_commits_what_was_read_from_a_pipe_that_stays_open() {
    for name in ["INT", "TERM"] {
        let sandbox = Sandbox::new();
        let mut command =
            sandbox.command(&["ingest", "t", "-", "--rows-per-commit", "3", "--interval", "1h"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        let mut pipe = child.stdin.take().unwrap();
        pipe.write_all(records(0..5).as_bytes()).unwrap();
        wait_for_commits(&sandbox, &mut child, 1);
        signal(&child, name);
        assert!(child.wait().unwrap().success());
        assert_eq!(sandbox.rows("t"), ids(0..5));
    }
}

#[test]
fn follow_commits_new_records_by_the_interval_and_leaves_a_half_written_line() {
    let sandbox = Sandbox::new();
    let file = sandbox.file("in.ndjson", records(0..2));
    let mut command = sandbox.command(&[
        "ingest",
        "t",
        file,
        "--writer-id",
        "w",
        "--follow",
        "--interval",
        "20ms",
    ]);
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    wait_for_commits(&sandbox, &mut child, 1);
    let mut growing = std::fs::File::options().append(true).open(sandbox.path(file)).unwrap();
    growing.write_all((records(2..3) + "{\"id\"").as_bytes()).unwrap();
    wait_for_commits(&sandbox, &mut child, 2);
    signal(&child, "TERM");
    assert!(child.wait().unwrap().success());
    assert_eq!(sandbox.rows("t"), ids(0..3));

    growing.write_all(b":3}\n").unwrap();
    sandbox.ok(&["ingest", "t", file, "--writer-id", "w"]);
    assert_eq!(sandbox.rows("t"), ids(0..4));
}

#[test]
fn json_gives_a_line_for_each_commit_and_for_the_error() {
    let sandbox = Sandbox::new();
    let input = sandbox.file("in.ndjson", records(0..4) + "{\"id\":\"x\"}\n");
    let done = sandbox.run(&["ingest", "t", input, "--rows-per-commit", "2", "--json"]);
    let lines = |bytes: Vec<u8>| -> Vec<serde_json::Value> {
        String::from_utf8(bytes).unwrap().lines().map(|line| line.parse().unwrap()).collect()
    };
    let versions: Vec<_> = lines(done.stdout).iter().map(|line| line["version"].clone()).collect();
    assert_eq!(versions, [0, 1]);
    assert_eq!(lines(done.stderr)[0]["kind"], "InvalidData");
}

#[test]
fn the_summary_names_new_columns() {
    let sandbox = Sandbox::new();
    let input = sandbox.file("in.ndjson", records(0..2) + "{\"id\":2,\"note\":\"x\"}\n");
    let summary = sandbox.ok(&["ingest", "t", input, "--rows-per-commit", "2", "--evolve"]);
    assert!(summary.contains("3 rows in 2 commits; added note"), "{summary}");
}

#[test]
fn a_table_that_is_made_of_debeziums_messages_comes_with_a_warning() {
    let sandbox = Sandbox::new();
    let change = r#"{"op": "c", "before": null, "after": {"id": 1}, "source": {"lsn": 1}}"#;
    let bare = sandbox.file("bare.ndjson", format!("{change}\n"));
    let wrapped = sandbox.file("wrapped.ndjson", format!("{{\"payload\": {change}}}\n"));
    let warns = |arguments: &[&str]| {
        let done = sandbox.run(&[&["ingest", "--writer-id", "w"], arguments].concat());
        assert!(done.status.success());
        String::from_utf8(done.stderr).unwrap().contains("begin a new table with --key")
    };
    assert!(warns(&["a", bare]) && warns(&["b", wrapped]));
    assert!(!warns(&["c", bare, "--key", "id"]));
    assert!(!warns(&["d", sandbox.file("plain.ndjson", records(0..1))]));
}

#[test]
fn only_a_new_writer_warns_of_a_source_without_files() {
    let sandbox = Sandbox::new();
    let file = sandbox.file("in/a.ndjson", records(0..1));
    let warnings =
        |glob| String::from_utf8(sandbox.run(&["ingest", "t", glob, "--writer-id", "w"]).stderr);
    assert!(warnings("in/*.jsno").unwrap().contains("in/*.jsno has no files"));
    assert!(!warnings("in/*.ndjson").unwrap().contains("has no files"));
    std::fs::remove_file(sandbox.path(file)).unwrap();
    assert!(!warnings("in/*.ndjson").unwrap().contains("has no files"));
}

#[test]
fn changes_from_a_time_to_come_are_waited_for_if_the_table_is_there() {
    let sandbox = Sandbox::new();
    let follow = ["changes", "t", "--since", "2999-01-01", "--follow"];
    assert!(!sandbox.fails(1, &follow).contains("future"));

    sandbox.ok(&["write", "t", sandbox.file("in.ndjson", records(0..1))]);
    let mut child = sandbox.command(&follow).stderr(Stdio::piped()).spawn().unwrap();
    let warning = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(warning.contains("--since is in the future"), "{warning}");
    assert!(child.try_wait().unwrap().is_none());
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn changes_are_followed_from_a_time_on() {
    let sandbox = Sandbox::new();
    let write = ["write", "t", sandbox.file("in.ndjson", records(0..1))];
    sandbox.ok(&[&write[..], &["--property", "delta.enableChangeDataFeed=true"]].concat());
    assert_eq!(sandbox.ok(&["changes", "t", "--since", "2999-01-01"]), "");
    let follow = ["changes", "t", "--since", "2000-01-01", "--follow", "--format", "csv"];
    let mut command = sandbox.command(&[&follow[..], &["--columns", "_commit_version"]].concat());
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.by_ref().take(2).collect::<Vec<_>>(), ["_commit_version", "0"]);
    sandbox.ok(&write);
    assert_eq!(lines.next().unwrap(), "1");
    signal(&child, "TERM");
    assert!(child.wait().unwrap().success());
}
