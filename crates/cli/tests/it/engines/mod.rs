//! Tables that other engines wrote or will read. `spec-tests/interop` asks those engines themselves.

mod log;
mod manifests;
mod properties;
mod schemas;
mod zones;

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::common::Sandbox;

/// The table `t` in a folder of its own.
struct Table(Sandbox);

impl Table {
    /// The table is partitioned by `p`, if it has that column.
    #[track_caller]
    fn create(columns: &str, properties: &[&str]) -> Self {
        let table = Self(Sandbox::new());
        let mut arguments = vec!["--schema", columns];
        if columns.contains(", p ") {
            arguments.extend(["--partition-by", "p"]);
        }
        arguments.extend(properties.iter().flat_map(|property| ["--property", property]));
        table.ok("create", &arguments);
        table
    }

    #[track_caller]
    fn ok(&self, verb: &str, arguments: &[&str]) -> String {
        self.0.ok(&[&[verb, "t"], arguments].concat())
    }

    fn accepts(&self, verb: &str, arguments: &[&str]) -> bool {
        self.0.run(&[&[verb, "t"], arguments].concat()).status.success()
    }

    /// Asserts that the command fails in these words, and commits nothing.
    #[track_caller]
    fn refuses(&self, verb: &str, arguments: &[&str], words: &str) {
        let before = self.commits().len();
        let message = self.0.fails(1, &[&[verb, "t"], arguments].concat());
        assert!(message.contains(words), "{verb} {arguments:?}: {message}");
        assert_eq!(self.commits().len(), before);
    }

    /// A file of CSV, from lines that are separated by semicolons.
    fn csv(&self, lines: &str) -> &'static str {
        self.0.file("rows.csv", lines.replace(';', "\n") + "\n")
    }

    #[track_caller]
    fn append(&self, lines: &str) {
        self.ok("write", &[self.csv(lines)]);
    }

    /// The sorted rows, separated by semicolons.
    #[track_caller]
    fn rows(&self) -> String {
        self.0.rows("t").join(";")
    }

    /// The values of `id` in the rows that satisfy a condition.
    #[track_caller]
    fn ids(&self, condition: &str) -> String {
        let csv = self.ok("read", &["--columns", "id", "--where", condition, "--format", "csv"]);
        let mut ids: Vec<_> = csv.lines().skip(1).collect();
        ids.sort();
        ids.join(",")
    }

    /// The sorted keys of the files that have `part` in theirs.
    fn keys(&self, part: &str) -> Vec<String> {
        fn walk(folder: &Path, root: &Path, keys: &mut Vec<String>) {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    walk(&path, root, keys);
                } else {
                    keys.push(path.strip_prefix(root).unwrap().to_str().unwrap().to_owned());
                }
            }
        }
        let (root, mut keys) = (self.0.path("t"), Vec::new());
        walk(&root, &root, &mut keys);
        keys.retain(|key| key.contains(part));
        keys.sort();
        keys
    }

    fn text(&self, key: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.0.path("t").join(key)).unwrap()).into_owned()
    }

    fn commits(&self) -> Vec<String> {
        let mut keys = self.keys(".json");
        keys.retain(|key| !key.contains("checkpoint"));
        keys
    }

    fn last_commit(&self) -> String {
        self.text(self.commits().last().unwrap())
    }

    /// The actions of one kind in the newest commit.
    fn logged(&self, kind: &str) -> Vec<Value> {
        let action = |line: &str| serde_json::from_str::<Value>(line).unwrap().get(kind).cloned();
        self.last_commit().lines().filter_map(action).collect()
    }

    /// Makes the log what another engine would have written, by replacing text in its commits.
    #[track_caller]
    fn forge(&self, ours: &str, theirs: &str) {
        let commits = self.commits();
        assert!(commits.iter().any(|key| self.text(key).contains(ours)), "the log lacks {ours}");
        for key in commits {
            fs::write(self.0.path("t").join(&key), self.text(&key).replace(ours, theirs)).unwrap();
        }
        for key in self.keys(".crc") {
            fs::remove_file(self.0.path("t").join(key)).unwrap();
        }
    }

    /// [`forge`](Self::forge) for a piece of the schema, which the log holds as a string.
    #[track_caller]
    fn forge_schema(&self, ours: &str, theirs: &str) {
        self.forge(&ours.replace('"', "\\\""), &theirs.replace('"', "\\\""));
    }
}
