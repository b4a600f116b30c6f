//! Memory does not follow the size of the input or of the table. Each test does a job at two sizes.
#![cfg(target_os = "linux")]

use std::process::Stdio;
use std::time::Duration;

use crate::common::Sandbox;

/// The most memory that a successful run had resident.
fn peak_megabytes(sandbox: &Sandbox, arguments: &[&str]) -> usize {
    let mut command = sandbox.command(arguments);
    command.args(["--memory", "16MB", "--threads", "2"]).stdout(Stdio::null());
    let (mut child, mut peak_kilobytes) = (command.spawn().unwrap(), 0);
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        if let Some(line) = status.lines().find(|line| line.starts_with("VmHWM")) {
            peak_kilobytes = line.split_whitespace().nth(1).unwrap().parse().unwrap();
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success() && peak_kilobytes > 0, "{arguments:?}");
    peak_kilobytes / 1024
}

/// `job` handles so many megabytes. Holding even half of the further ones fails the test.
#[track_caller]
fn assert_bounded(job: impl Fn(Sandbox, usize) -> usize) {
    let [small, large] = [40, 160].map(|megabytes| job(Sandbox::new(), megabytes));
    assert!(large < small + 60, "{small} MB, and {large} MB for four times the data");
}

/// A thousand texts to a megabyte.
fn texts(megabytes: usize) -> impl Iterator<Item = (usize, String)> {
    (0..megabytes * 1000).map(|id| (id, format!("{id:01000}")))
}

fn rows(sandbox: &Sandbox, megabytes: usize) -> &'static str {
    let lines = texts(megabytes).map(|(id, text)| format!("{id},{},x{text}\n", id % 5000));
    sandbox.file("rows.csv", "id,p,text\n".to_owned() + &lines.collect::<String>())
}

#[test]
#[ignore = "syncs ten thousand files"]
fn a_stream_into_five_thousand_partitions_needs_little_memory_and_few_files_open() {
    assert_bounded(|sandbox, megabytes| {
        let (input, sandbox) = (rows(&sandbox, megabytes), sandbox.limited("-n 128"));
        peak_megabytes(&sandbox, &["write", "t", input, "--partition-by", "p"])
    });
}

#[test]
fn an_upsert_of_one_row_does_not_hold_the_file_that_it_rewrites() {
    assert_bounded(|sandbox, megabytes| {
        sandbox.ok(&["write", "t", rows(&sandbox, megabytes), "--memory", "16MB"]);
        let change = sandbox.file("one.csv", "id,p,text\n7,7,new\n");
        peak_megabytes(&sandbox, &["merge", "t", change, "--on", "id"])
    });
}

#[test]
fn a_checkpoint_streams_the_one_before_it() {
    assert_bounded(|sandbox, megabytes| {
        sandbox.ok(&["create", "t", "--schema", "id BIGINT"]);
        let add = |(id, text)| format!("{{\"add\":{{\"path\":\"{id}-{text}\",\"size\":1}}}}\n");
        let adds: String = texts(megabytes).map(add).collect();
        sandbox.file("t/_delta_log/00000000000000000001.json", adds);
        sandbox.ok(&["checkpoint", "t", "--memory", "16MB"]);
        sandbox.ok(&["write", "t", sandbox.file("one.csv", "id\n1\n")]);
        peak_megabytes(&sandbox, &["checkpoint", "t"])
    });
}
