//! Keeps the text of partition values for rows that come from the table.
//!
//! One value has many spellings, and engines need not agree on what each means: a timestamp without
//! a zone is local time to Spark. So a row that stays in its partition keeps the text that it had.

use deltaic_protocol::{PartitionValues, Result, TableConfig};

/// The partition values of one file that the log spells otherwise than we would.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Spelling(Vec<Respelled>);

#[derive(Debug, PartialEq)]
struct Respelled {
    /// Its place among the partition columns.
    column: usize,
    ours: Option<String>,
    logged: Option<String>,
}

impl Spelling {
    pub fn of(config: &TableConfig, values: &PartitionValues) -> Result<Self> {
        let zone = config.partition_zone()?;
        let mut differences = Vec::new();
        for (column, field) in config.partition_fields().into_iter().enumerate() {
            let ours = TableConfig::partition_value_in(field, values, zone)?.to_partition_text()?;
            let logged =
                TableConfig::partition_text(field.physical_name(), values).map(str::to_owned);
            if ours != logged {
                differences.push(Respelled { column, ours, logged });
            }
        }
        Ok(Self(differences))
    }

    /// Gives the values in `key` that are the file's own their logged text.
    pub fn restore(&self, key: &mut [Option<String>]) {
        for Respelled { column, ours, logged } in &self.0 {
            if key[*column] == *ours {
                key[*column].clone_from(logged);
            }
        }
    }
}
