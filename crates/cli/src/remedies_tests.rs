//! The library's messages and options, held against the flags that exist.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{Command, CommandFactory};
use deltaic::{Error, ErrorKind};

use super::flag;
use crate::commands::Arguments;

fn crates() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Each file of the library, without its comments and its tests.
fn library_code() -> Vec<(PathBuf, String)> {
    let is_library =
        |path: &PathBuf| !["cli", "python", "testkit"].iter().any(|it| path.ends_with(it));
    let mut waiting: Vec<_> =
        entries(crates()).into_iter().filter(is_library).map(|path| path.join("src")).collect();
    let mut files = Vec::new();
    while let Some(path) = waiting.pop() {
        if path.is_dir() {
            waiting.extend(entries(&path));
        } else if !path.to_string_lossy().ends_with("tests.rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
            files.push((path, lines.collect::<Vec<_>>().join("\n")));
        }
    }
    assert!(files.len() > 100);
    files
}

fn flags(command: &Command) -> Vec<String> {
    let own = command.get_arguments().filter_map(|it| Some(format!("--{}", it.get_long()?)));
    own.chain(command.get_subcommands().flat_map(flags)).collect()
}

/// The flag, without its value, for a call such as `evolve(true)`.
fn flag_for(call: &str) -> String {
    let marked = Error::new(ErrorKind::InvalidInput, format!("\u{FDD0}{call}\u{FDD0}"));
    marked.worded(flag).split(' ').next().unwrap().to_owned()
}

#[test]
fn no_message_of_the_library_names_a_flag() {
    let flags = flags(&Arguments::command());
    for (path, code) in library_code() {
        let mut words = code.split(|c: char| !c.is_ascii_lowercase() && c != '-');
        let named = words.find(|word| flags.iter().any(|flag| flag == word));
        assert_eq!(named, None, "{} should use remedy!", path.display());
    }
}

#[test]
fn every_remedy_is_a_method_of_the_library_and_a_flag() {
    let (flags, files) = (flags(&Arguments::command()), library_code());
    let mut seen = 0;
    for (path, code) in &files {
        for rest in code.split("remedy!(").skip(1).map(str::trim_start) {
            let call = match rest.split_once(['(', ' ']).unwrap() {
                (name, after) if after.starts_with('=') => format!("{name}(..)"),
                _ => rest[..=rest.find(')').unwrap()].to_owned(),
            };
            let method = format!("pub fn {}(", call.split('(').next().unwrap());
            let place = format!("{call} in {}", path.display());
            let is_method = files.iter().any(|(_, code)| code.contains(&method));
            assert!(is_method || call.starts_with("option("), "no method for {place}");
            assert!(flags.contains(&flag_for(&call)), "no flag for {place}");
            seen += 1;
        }
    }
    assert!(seen > 50);
}

#[test]
fn every_command_that_reads_records_has_every_data_option() {
    let source = fs::read_to_string(crates().join("deltaic/src/data/options.rs")).unwrap();
    let methods = source.split("pub fn ").skip(1).filter_map(|rest| rest.split_once("(mut self"));
    let needs_no_flag = |name: &str| ["storage", "word_remedies"].contains(&name);
    let methods: Vec<_> =
        methods.map(|(name, _)| name).filter(|name| !needs_no_flag(name)).collect();
    assert!(methods.len() > 15);
    for name in ["write", "ingest", "merge", "apply"] {
        let flags = flags(Arguments::command().find_subcommand(name).unwrap());
        for method in &methods {
            let has = |argument| flags.contains(&flag_for(&format!("{method}({argument})")));
            assert!(has("..") || has("false"), "{name} lacks {method}");
        }
    }
}
