//! The manual says what the code does.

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
