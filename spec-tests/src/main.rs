//! Runs a folder of cases and prints the checks that fail.

use std::path::PathBuf;
use std::process::ExitCode;

const USAGE: &str =
    "usage: deltaic-spec-tests FOLDER [PART_OF_A_NAME], or set DELTAIC_CASES=FOLDER";

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    let Some(folder) = arguments.next().or_else(|| std::env::var_os("DELTAIC_CASES")) else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    let only = arguments.next().unwrap_or_default();
    match deltaic_spec_tests::run(&PathBuf::from(folder), &only.to_string_lossy()) {
        Ok(outcomes) => {
            let failures = deltaic_spec_tests::failures(&outcomes);
            failures.iter().for_each(|failure| println!("FAIL {failure}"));
            println!("{} of {} checks pass", outcomes.len() - failures.len(), outcomes.len());
            ExitCode::from(u8::from(!failures.is_empty()))
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
