//! A temporary working directory in which the command runs.

use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;

pub struct Sandbox(tempfile::TempDir, Option<&'static str>);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap(), None)
    }

    /// Runs every command under these options of the shell's `ulimit`.
    pub fn limited(self, limit: &'static str) -> Self {
        Self(self.0, Some(limit))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and returns its name.
    pub fn file<'a>(&self, name: &'a str, content: impl AsRef<[u8]>) -> &'a str {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        name
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let binary = env!("CARGO_BIN_EXE_deltaic");
        let mut command = Command::new(if self.1.is_some() { "/bin/sh" } else { binary });
        if let Some(limit) = self.1 {
            command.args(["-c", &format!("ulimit {limit} && exec \"$0\" \"$@\""), binary]);
        }
        command.args(arguments).current_dir(self.0.path()).env_clear();
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// The standard output of a run that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert!(
            output.status.success(),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// The standard error of a run that must exit with `status`.
    #[track_caller]
    pub fn fails(&self, status: i32, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments:?}: {stderr}");
        stderr
    }

    /// The report of a run with `--json`.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        let lines = self.ok(&[arguments, &["--json"]].concat());
        serde_json::from_str(lines.lines().last().unwrap()).unwrap()
    }

    /// A table's rows as sorted lines of CSV, without the header.
    #[track_caller]
    pub fn rows(&self, table: &str) -> Vec<String> {
        let csv = self.ok(&["read", table, "--format", "csv"]);
        let mut rows: Vec<_> = csv.lines().skip(1).map(str::to_owned).collect();
        rows.sort();
        rows
    }
}
