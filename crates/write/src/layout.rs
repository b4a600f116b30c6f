//! Which columns a file has, under which names, and how a table's batch becomes them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StructArray, new_null_array,
};
use arrow::datatypes::{DataType as Arrow, Field, FieldRef, Schema, SchemaRef};
use deltaic_format::shredding::Shredding;
use deltaic_protocol::{
    DataType, FIELD_ID_KEY, Feature, Result, ResultExt, TableConfig, bail, columns, keys,
};

use crate::cast::{cast_lossless, position};
use crate::conform::batch_of;

/// The first rows of a writer, which decide how its variants are shredded.
const SAMPLED_ROWS: usize = 4096;

/// Where a file's column comes from.
enum ColumnSource {
    Table(usize),
    Shredded(usize, Shredding),
    Hidden(&'static str),
}

/// A partition column of the table.
pub(crate) struct PartitionColumn {
    pub index: usize,
    pub name: String,
    pub physical_name: String,
}

/// The columns of a writer's files.
pub(crate) struct FileLayout {
    pub schema: SchemaRef,
    pub partition_columns: Vec<PartitionColumn>,
    sources: Vec<ColumnSource>,
}

impl FileLayout {
    /// Where the table shreds variants, `sample` decides how.
    pub fn new(
        config: &TableConfig,
        change_data: bool,
        row_ids: bool,
        sample: Option<&RecordBatch>,
    ) -> Result<Self> {
        let logical = &config.schema().fields;
        let physical = config.physical_schema();
        let partition_columns: Vec<_> = config
            .partition_indices()
            .iter()
            .map(|&index| PartitionColumn {
                index,
                name: logical[index].name.clone(),
                physical_name: physical.field(index).name().clone(),
            })
            .collect();
        let partitions = config.partition_indices();
        let mut stored: Vec<_> =
            (0..logical.len()).filter(|index| !partitions.contains(index)).collect();
        if config.stores_partition_columns() {
            stored.extend(partitions);
        }

        let sample = if shreds_variants(config) && !change_data { sample } else { None };
        let (mut fields, mut sources) = (Vec::new(), Vec::new());
        for index in stored {
            let place = || format!("column `{}`", logical[index].name);
            if let Some(shredding) = shredding_of(&logical[index], sample).context(place)? {
                let field = physical.field(index).clone().with_data_type(shredding.stored_type());
                fields.push(Arc::new(field));
                sources.push(ColumnSource::Shredded(index, shredding));
            } else if let Some(field) = without_void(&physical.fields()[index]).context(place)? {
                fields.push(field);
                sources.push(ColumnSource::Table(index));
            }
        }
        if fields.is_empty() {
            bail!(
                InvalidData,
                "every column is a partition column or void; a data file needs one that is neither"
            );
        }
        let mut add = |source, name: &str, data_type| {
            let id = iceberg_field_id(config, source);
            let metadata =
                HashMap::from_iter(id.map(|id| (FIELD_ID_KEY.to_owned(), id.to_string())));
            fields.push(Arc::new(Field::new(name, data_type, true).with_metadata(metadata)));
            sources.push(ColumnSource::Hidden(source));
        };
        if change_data {
            add(columns::CHANGE_TYPE, columns::CHANGE_TYPE, Arrow::Utf8);
        } else if row_ids {
            for (source, name) in row_tracking_columns(config) {
                add(source, name, Arrow::Int64);
            }
        }
        Ok(Self { schema: Arc::new(Schema::new(fields)), partition_columns, sources })
    }

    pub fn is_partitioned(&self) -> bool {
        !self.partition_columns.is_empty()
    }

    pub fn is_shredded(&self) -> bool {
        self.sources.iter().any(|source| matches!(source, ColumnSource::Shredded(..)))
    }

    /// The file's columns of a conformed batch. Only shredding copies any.
    pub fn project(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns =
            self.sources.iter().zip(self.schema.fields()).map(|(source, field)| match source {
                ColumnSource::Table(index) => relabel(batch.column(*index), field.data_type()),
                ColumnSource::Shredded(index, shredding) => shredding.apply(batch.column(*index)),
                ColumnSource::Hidden(name) => match batch.column_by_name(name) {
                    Some(array) => Ok(array.clone()),
                    None if *name == columns::CHANGE_TYPE => {
                        bail!(Internal, "change data lacks `{name}`")
                    }
                    None => Ok(new_null_array(field.data_type(), batch.num_rows())),
                },
            });
        batch_of(self.schema.clone(), columns.collect::<Result<_>>()?, batch.num_rows())
    }
}

pub(crate) fn shreds_variants(config: &TableConfig) -> bool {
    config.is_active(Feature::VariantShredding)
}

fn shredding_of(
    column: &deltaic_protocol::Field,
    sample: Option<&RecordBatch>,
) -> Result<Option<Shredding>> {
    let (Some(sample), DataType::Variant) = (sample, &column.data_type) else { return Ok(None) };
    let Some(place) = position(sample.schema_ref().fields(), &column.name)? else {
        return Ok(None);
    };
    let values = sample.column(place).slice(0, sample.num_rows().min(SAMPLED_ROWS));
    Ok(Shredding::for_sample(&cast_lossless(&values, &DataType::Variant)?))
}

/// The ids that Iceberg reserves for the lineage of rows.
fn iceberg_field_id(config: &TableConfig, hidden_column: &str) -> Option<i32> {
    match hidden_column {
        _ if !config.is_active(Feature::IcebergCompatV3) => None,
        columns::ROW_ID => Some(2_147_483_540),
        columns::ROW_COMMIT_VERSION => Some(2_147_483_539),
        _ => None,
    }
}

/// The hidden columns in which this table keeps stable row ids and versions, with their names in files.
pub(crate) fn row_tracking_columns(
    config: &TableConfig,
) -> impl Iterator<Item = (&'static str, &str)> {
    let hidden = [
        (columns::ROW_ID, keys::ROW_ID_COLUMN),
        (columns::ROW_COMMIT_VERSION, keys::ROW_COMMIT_VERSION_COLUMN),
    ];
    let properties = &config.metadata().configuration;
    hidden.into_iter().filter_map(|(column, key)| Some((column, properties.get(key)?.as_str())))
}

/// The field as files store it: a void column is left out, wherever that can be undone on reading.
fn without_void(field: &FieldRef) -> Result<Option<FieldRef>> {
    let data_type = match field.data_type() {
        Arrow::Null => return Ok(None),
        Arrow::Struct(fields) => {
            let kept = fields.iter().filter_map(|field| without_void(field).transpose());
            let kept = kept.collect::<Result<Vec<_>>>()?;
            if kept.is_empty() {
                bail!(
                    InvalidData,
                    "a struct with no fields, or only void ones, cannot be stored; give a field a type"
                );
            }
            Arrow::Struct(kept.into())
        }
        Arrow::List(inner) | Arrow::Map(inner, _) if has_void(inner) => {
            bail!(
                InvalidData,
                "void inside an array or map cannot be stored; declare the element's type"
            )
        }
        Arrow::List(inner) | Arrow::Map(inner, _) => {
            return Ok(without_void(inner)?.map(|_| field.clone()));
        }
        _ => return Ok(Some(field.clone())),
    };
    Ok(Some(Arc::new(field.as_ref().clone().with_data_type(data_type))))
}

fn has_void(field: &FieldRef) -> bool {
    match field.data_type() {
        Arrow::Null => true,
        Arrow::Struct(fields) => fields.iter().any(has_void),
        Arrow::List(inner) | Arrow::Map(inner, _) => has_void(inner),
        _ => false,
    }
}

/// The same values under the physical names and ids of `target`, less any void fields.
fn relabel(array: &ArrayRef, target: &Arrow) -> Result<ArrayRef> {
    let nulls = || array.nulls().cloned();
    Ok(match target {
        _ if array.data_type() == target => array.clone(),
        Arrow::Struct(_) => Arc::new(relabel_struct(array.as_struct(), target)?),
        Arrow::List(field) => {
            let list = array.as_list::<i32>();
            let values = relabel(list.values(), field.data_type())?;
            Arc::new(ListArray::try_new(field.clone(), list.offsets().clone(), values, nulls())?)
        }
        Arrow::Map(field, sorted) => {
            let map = array.as_map();
            let entries = relabel_struct(map.entries(), field.data_type())?;
            let offsets = map.offsets().clone();
            Arc::new(MapArray::try_new(field.clone(), offsets, entries, nulls(), *sorted)?)
        }
        _ => bail!(Internal, "a column of {} cannot be stored as {target}", array.data_type()),
    })
}

fn relabel_struct(array: &StructArray, target: &Arrow) -> Result<StructArray> {
    let Arrow::Struct(fields) = target else { bail!(Internal, "{target} is not a struct") };
    let stored = array.columns().iter().filter(|column| column.data_type() != &Arrow::Null);
    let columns = stored.zip(fields).map(|(column, field)| relabel(column, field.data_type()));
    let columns = columns.collect::<Result<_>>()?;
    Ok(StructArray::try_new(fields.clone(), columns, array.nulls().cloned())?)
}
