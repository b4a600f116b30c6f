//! The commands in the manual work as they are written.
#![cfg(unix)]

use std::path::Path;
use std::process::Command;

use deltaic_testkit::manual::{Page, pages};

use crate::common::Sandbox;

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

fn run(script: &str) {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(root().join("samples"), sandbox.path("samples")).unwrap();
    let binaries = Path::new(env!("CARGO_BIN_EXE_deltaic")).parent().unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-exc", script]).current_dir(sandbox.path("")).env_clear().env("PATH", binaries);
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_commands_of_each_page_run_on_the_first_table() {
    let first = Page(root().join("docs/getting-started.md")).blocks("sh").remove(0);
    let scripts = pages(root()).map(|page| {
        page.blocks("sh").into_iter().filter(|block| block.starts_with("deltaic ")).collect()
    });
    let scripts: Vec<String> = scripts.filter(|script: &String| !script.is_empty()).collect();
    assert!(scripts.len() > 8);
    // `-e` alone would let a command before `&&` fail.
    scripts.iter().for_each(|script| run(&(first.clone() + &script.replace(" && ", "\n"))));
}

#[test]
fn the_commands_that_need_a_server_have_flags_that_exist() {
    let blocks: String = pages(root()).flat_map(|page| page.blocks("console")).collect();
    let commands: Vec<_> = blocks.lines().filter_map(|line| line.strip_prefix("$ ")).collect();
    assert!(!commands.is_empty());
    commands.iter().for_each(|command| run(&format!("{command} --help")));
}
