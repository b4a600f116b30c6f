//! Whether stored files still fit a table whose schema or properties changed meanwhile.
//!
//! If they do, the write is run again without writing them again. That matters most where the rows
//! cannot be read twice: a stream, or a prepared epoch.

use std::sync::Arc;

use deltaic_protocol::{DataType, Feature, Field, MappingMode, Result, Schema, TableConfig};
use deltaic_storage::Context;

use super::draft::Draft;
use super::settings::WriteMode;

impl Draft {
    /// The configuration to commit on top of `current`, or `None` if the files do not fit it.
    pub fn config_on(
        &self,
        current: Option<&Arc<TableConfig>>,
        context: &Context,
    ) -> Result<Option<Arc<TableConfig>>> {
        if current == self.base.as_ref() {
            return Ok(Some(self.config.clone()));
        }
        let Some(current) = current else { return Ok(None) };
        let was_replaced = self.base.as_ref().is_some_and(|base| {
            base.metadata().id != current.metadata().id
                || base.partition_columns() != current.partition_columns()
        });
        if was_replaced {
            return Ok(None);
        }
        self.settings.check(current, context)?;
        let plain = matches!(
            self.settings.mode,
            WriteMode::Append | WriteMode::Overwrite | WriteMode::OverwritePartitions
        );
        // Another writer may have given out the same identity values.
        if !plain || self.gave_out_identities() {
            return Ok(None);
        }
        // Under column mapping, it may have given our new columns' ids to its own.
        let may_add = self.settings.evolve && current.mapping_mode() == MappingMode::None;
        let config = if may_add {
            let merged = current.schema().merge(self.config.schema());
            self.settings.config(Some(current), &merged, context)?
        } else {
            current.clone()
        };
        Ok(fits(&self.config, &config).then_some(config))
    }

    fn gave_out_identities(&self) -> bool {
        let mark = |field: &Field| field.identity()?.high_water_mark;
        self.config.schema().fields.iter().any(|field| {
            let before = self.base.as_ref().and_then(|base| base.schema().field(&field.name));
            mark(field) != before.and_then(mark)
        })
    }
}

/// Whether files written under `old` are what would have been written under `new`.
fn fits(old: &TableConfig, new: &TableConfig) -> bool {
    let shape_files = [
        Feature::IcebergCompatV1,
        Feature::IcebergCompatV2,
        Feature::IcebergCompatV3,
        Feature::VariantShredding,
        Feature::Clustering,
        Feature::MaterializePartitionColumns,
    ];
    let was_checked = |constraint| old.properties().constraints().any(|known| known == constraint);
    old.partition_columns() == new.partition_columns()
        && old.mapping_mode() == new.mapping_mode()
        && shape_files
            .iter()
            .all(|f| (old.supports(*f), old.is_active(*f)) == (new.supports(*f), new.is_active(*f)))
        && new.properties().constraints().all(was_checked)
        && only_adds_nulls(old.schema(), new.schema())
}

fn only_adds_nulls(old: &Schema, new: &Schema) -> bool {
    let kept = |old: &Field| {
        new.field(&old.name).is_some_and(|new| {
            (&old.name, old.nullable, &old.metadata) == (&new.name, new.nullable, &new.metadata)
                && same_type(&old.data_type, &new.data_type)
        })
    };
    let reads_as_null = |field: &Field| {
        field.nullable
            && field.default_expression().or(field.generation_expression()).is_none()
            && field.identity().is_none()
            && matches!(field.invariant(), Ok(None))
    };
    old.fields.iter().all(kept)
        && new.fields.iter().all(|f| old.field(&f.name).is_some() || reads_as_null(f))
}

fn same_type(old: &DataType, new: &DataType) -> bool {
    match (old, new) {
        (DataType::Struct(old), DataType::Struct(new)) => only_adds_nulls(old, new),
        _ => old == new,
    }
}
