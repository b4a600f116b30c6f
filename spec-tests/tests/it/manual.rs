//! The manual says what the code does.

use std::path::Path;

use deltaic_protocol::{Feature, Support};

#[test]
fn the_table_of_features_is_the_one_in_the_code() {
    let page = include_str!("../../../docs/features.md");
    let rows: Vec<_> = page.lines().filter(|line| line.starts_with("| `")).collect();
    assert_eq!(rows.len(), Feature::TABLE.len());
    for (row, info) in rows.iter().zip(Feature::TABLE) {
        let names = info.names.join("`, `");
        let needed_by = if info.reader { "readers, writers" } else { "writers" };
        let write = if info.support == Support::Full { "yes" } else { "no" };
        let property = info.property.map(|key| format!(" `{key}` |")).unwrap_or_default();
        let expected = format!("| `{names}` | {needed_by} | yes | {write} |{property}");
        assert!(row.starts_with(&expected), "{row}\nshould begin with\n{expected}");
    }
}

#[test]
fn every_rust_example_is_one_that_the_tests_run() {
    let bare = |code: &str| code.split_whitespace().collect::<String>();
    let examples = bare(include_str!("../examples.rs"));
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let blocks = deltaic_testkit::manual::pages(&root).flat_map(|page| page.blocks("rust"));
    let blocks: Vec<_> = blocks.collect();
    assert!(blocks.len() > 10);
    for block in blocks {
        assert!(examples.contains(&bare(&block)), "tests/examples.rs lacks:\n{block}");
    }
}
