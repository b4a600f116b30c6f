//! Checks that the changes of older versions can be read with the schema at the end of their range.

use deltaic_protocol::{
    DataType, Field, Result, TableConfig, Version, bail, columns, keys, same_name,
};

/// Checks that `version`, whose configuration is `then`, recorded its changes, and that they can
/// be read with the schema of `end`, the last version of the range.
pub fn check_changes_readable(
    version: Version,
    then: &TableConfig,
    end: &TableConfig,
) -> Result<()> {
    if !then.properties().is_true(keys::ENABLE_CHANGE_DATA_FEED) {
        bail!(
            InvalidInput,
            "the change data feed was off at version {version}; read only versions at which \
             delta.enableChangeDataFeed was true"
        );
    }
    check_columns_kept(version, then, end)
}

/// Checks that the changes of `version` can be read with the schema of `end`.
pub fn check_columns_kept(version: Version, then: &TableConfig, end: &TableConfig) -> Result<()> {
    for name in [columns::CHANGE_TYPE, columns::COMMIT_VERSION, columns::COMMIT_TIMESTAMP] {
        if end.schema().field(name).is_some() {
            bail!(
                Unsupported,
                "the table has a column `{name}`, which the change feed needs; rename it"
            );
        }
    }
    if let Some(lost) = misfit(then, end, lost_field) {
        bail!(
            Unsupported,
            "{lost} of version {version} is dropped or changed later in the range; read the \
             changes before and after that separately"
        );
    }
    Ok(())
}

/// Checks that the files which `version` removed, written under `before`, can be read with the schema
/// of `end`. A column that is gone is not asked for, so only those that stay matter.
pub fn check_removed_readable(
    version: Version,
    before: &TableConfig,
    end: &TableConfig,
) -> Result<()> {
    match misfit(before, end, narrowed_field) {
        Some(lost) => bail!(
            Unsupported,
            "version {version} changes {lost}, so the rows that it removed do not fit its schema; \
             read that version whole, and the changes after it"
        ),
        None => Ok(()),
    }
}

/// What of `old` does not fit `new`: the partitioning, or the field that `find_field` names.
fn misfit(
    old: &TableConfig,
    new: &TableConfig,
    find_field: fn(&[Field], &[Field]) -> Option<String>,
) -> Option<String> {
    if partitioning(old) != partitioning(new) {
        return Some("the partitioning".to_owned());
    }
    find_field(&old.schema().fields, &new.schema().fields)
}

fn partitioning(config: &TableConfig) -> Vec<String> {
    let mut names: Vec<_> =
        config.partition_fields().iter().map(|field| field.physical_name().to_owned()).collect();
    names.sort();
    names
}

/// The first of the `old` fields that is among the `new` ones with a type that cannot hold its values.
fn narrowed_field(old: &[Field], new: &[Field]) -> Option<String> {
    fn narrows(old: &DataType, new: &DataType) -> bool {
        match (old, new) {
            (DataType::Struct(old), DataType::Struct(new)) => {
                narrowed_field(&old.fields, &new.fields).is_some()
            }
            _ if old.is_nested() && std::mem::discriminant(old) == std::mem::discriminant(new) => {
                old.children().into_iter().zip(new.children()).any(|(old, new)| narrows(old, new))
            }
            _ => !holds(old, new),
        }
    }
    old.iter().find_map(|field| {
        let kept = new.iter().find(|new| same_name(new.physical_name(), field.physical_name()))?;
        narrows(&field.data_type, &kept.data_type).then(|| format!("the type of `{}`", field.name))
    })
}

/// The first of the `old` fields whose values the `new` ones cannot hold.
fn lost_field(old: &[Field], new: &[Field]) -> Option<String> {
    old.iter().find_map(|field| {
        let kept = new.iter().find(|new| same_name(new.physical_name(), field.physical_name()));
        let is_kept = kept.is_some_and(|new| {
            (new.nullable || !field.nullable) && holds(&field.data_type, &new.data_type)
        });
        (!is_kept).then(|| format!("the column `{}`", field.name))
    })
}

fn holds(old: &DataType, new: &DataType) -> bool {
    use DataType::*;
    match (old, new) {
        (Void, _) => true,
        (Struct(old), Struct(new)) => lost_field(&old.fields, &new.fields).is_none(),
        (Array { element: old, .. }, Array { element: new, .. }) => holds(old, new),
        (Map { key, value, .. }, Map { key: new_key, value: new_value, .. }) => {
            holds(key, new_key) && holds(value, new_value)
        }
        _ => old == new || old.widens_to(new),
    }
}
