//! Conformance to what other engines wrote and answered.

mod manual;

use std::path::Path;

fn assert_all_pass(folder: &Path) {
    let failures = deltaic_spec_tests::failures(&deltaic_spec_tests::run(folder, "").unwrap());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_golden_tables_read_as_spark_reads_them() {
    assert_all_pass(&Path::new(env!("CARGO_MANIFEST_DIR")).join("golden/cases"));
}

#[test]
#[ignore = "needs DELTAIC_CASES, a folder of cases"]
fn the_cases_of_another_corpus_pass() {
    assert_all_pass(Path::new(&std::env::var_os("DELTAIC_CASES").expect("DELTAIC_CASES is set")));
}

#[test]
fn a_folder_without_cases_is_not_a_pass() {
    assert!(deltaic_spec_tests::run(tempfile::tempdir().unwrap().path(), "").is_err());
}
