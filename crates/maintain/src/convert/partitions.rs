//! Partition columns and their values, from folders named `column=value`.

use deltaic_protocol::{
    DataType, Field, PartitionValues, Result, ResultExt, Scalar, Schema, bail, decimal,
    parse_partition_directory, remedy, same_name,
};
use deltaic_storage::FileMeta;

use super::footer::StoredPartition;

pub(super) struct Partitions {
    pub fields: Vec<Field>,
    is_declared: bool,
}

impl Partitions {
    /// Every file must lie in folders of the same columns.
    pub fn of(files: &[FileMeta], declared: Option<&Schema>) -> Result<Self> {
        let first = files.first().map_or("", |file| &file.key);
        let mut fields: Vec<_> = match declared {
            Some(schema) => schema.fields.clone(),
            None => {
                folders(first).map(|(name, _)| Field::new(name, DataType::String, true)).collect()
            }
        };
        for file in files {
            let names: Vec<_> = folders(&file.key).map(|(name, _)| name).collect();
            let has = |field: &Field| names.iter().any(|name| same_name(name, &field.name));
            if names.len() != fields.len() || !fields.iter().all(has) {
                let expected: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
                let source = if declared.is_some() { "the partition schema" } else { first };
                bail!(
                    InvalidInput,
                    "{} is partitioned by ({}), and {source} by ({}); all files must be partitioned \
                     alike",
                    file.key,
                    names.join(", "),
                    expected.join(", ")
                );
            }
        }
        for field in &mut fields {
            check_null_is_spelled_one_way(files, &field.name)?;
            if declared.is_none() {
                field.data_type = inferred_type(files, &field.name);
            }
            *field = Field::new(field.name.clone(), field.data_type.clone(), true);
        }
        Ok(Self { fields, is_declared: declared.is_some() })
    }

    pub fn names(&self) -> Vec<String> {
        self.fields.iter().map(|field| field.name.clone()).collect()
    }

    /// Readers take a partition's value from the log, so a file must hold no other.
    pub fn check_stored(&mut self, stored: &[StoredPartition], key: &str) -> Result<()> {
        for StoredPartition { field, bounds } in stored {
            let own = self.fields.iter_mut().find(|own| same_name(&own.name, &field.name));
            let Some(own) = own else { continue };
            if field.data_type == DataType::Void {
                continue;
            }
            if !self.is_declared {
                own.data_type = field.data_type.clone();
            }
            let text = folder_text(key, &field.name);
            let value = Scalar::from_partition_text(text.as_deref(), &field.data_type);
            if bounds.iter().any(|bound| value.as_ref().ok() != Some(bound)) {
                bail!(
                    InvalidInput,
                    "{key} holds other values of `{}` than its folder names; write the folder to a \
                     new table instead",
                    field.name
                );
            }
        }
        Ok(())
    }
}

/// The partition values of the file at `key`, as the protocol spells them.
pub(super) fn values(key: &str, fields: &[Field]) -> Result<PartitionValues> {
    let value = |field: &Field| {
        let text = folder_text(key, &field.name);
        let Ok(value) = Scalar::from_partition_text(text.as_deref(), &field.data_type) else {
            bail!(
                InvalidInput,
                "its folder's `{}` is not of the type {}; give another with {}",
                field.name,
                field.data_type,
                remedy!(partition_schema(..))
            );
        };
        if let (Some(text), DataType::Decimal { scale, .. }) = (&text, &field.data_type)
            && decimal::parse_exact(text.trim().as_bytes(), (*scale).into()).is_none()
        {
            bail!(
                InvalidInput,
                "as a {}, its folder's `{}` would be rounded; give another type with {}",
                field.data_type,
                field.name,
                remedy!(partition_schema(..))
            );
        }
        // A time without a zone stays without, as it is in the zone of whoever wrote it.
        let text = match field.data_type {
            DataType::Timestamp => text,
            _ => value.to_partition_text()?,
        };
        Ok((field.name.clone(), text))
    };
    fields.iter().map(value).collect::<Result<_>>().context(|| key)
}

fn folders(key: &str) -> impl Iterator<Item = (String, Option<String>)> {
    let directory = key.rsplit_once('/').map_or("", |(directory, _)| directory);
    directory.split('/').filter_map(parse_partition_directory)
}

/// DuckDB spells a null `NULL`.
fn folder_text(key: &str, column: &str) -> Option<String> {
    let (_, text) = folders(key).find(|(name, _)| same_name(name, column))?;
    text.filter(|text| !text.is_empty() && text != "NULL")
}

/// Beside Hive's spelling of null, `NULL` may be a word.
fn check_null_is_spelled_one_way(files: &[FileMeta], column: &str) -> Result<()> {
    let spelled = |spelling: Option<&str>| {
        let is_it = |(name, text): (String, Option<String>)| {
            same_name(&name, column) && text.as_deref() == spelling
        };
        files.iter().find(|file| folders(&file.key).any(is_it))
    };
    if let Some(word) = spelled(Some("NULL"))
        && let Some(null) = spelled(None)
    {
        bail!(
            InvalidInput,
            "in {}, NULL may be a null or a word, since {} spells null otherwise; rename its folder",
            word.key,
            null.key
        );
    }
    Ok(())
}

/// The first type that gives every folder's text back, so that `01` stays `01`.
fn inferred_type(files: &[FileMeta], column: &str) -> DataType {
    let texts = || files.iter().filter_map(|file| folder_text(&file.key, column));
    let keeps = |data_type: &DataType, text: String| {
        let value = Scalar::from_partition_text(Some(&text), data_type);
        value.and_then(|value| value.to_partition_text()).ok() == Some(Some(text))
    };
    let fits = |data_type: &DataType| {
        texts().next().is_some() && texts().all(|text| keeps(data_type, text))
    };
    [DataType::Long, DataType::Date].into_iter().find(fits).unwrap_or(DataType::String)
}
