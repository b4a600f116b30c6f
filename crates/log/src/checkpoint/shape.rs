//! The columns that one table's checkpoints have, and how a replay's rows fill them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, Int64Array, MapArray, RecordBatch, StringViewArray, StructArray, UInt32Array,
    new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use deltaic_protocol::{Result, TableConfig, bail, keys};

use super::schema::{self, group};
use crate::checksum::Totals;
use crate::index::columns::{self, Rows, STATS_PARSED, concatenate};
use crate::snapshot::Snapshot;

const PARTITION_VALUES_PARSED: &str = "partitionValues_parsed";

pub(super) struct CheckpointShape {
    config: Arc<TableConfig>,
    pub schema: SchemaRef,
    add_fields: Fields,
    /// Tombstones from this time or before have expired.
    expired_ms: i64,
}

impl CheckpointShape {
    pub fn new(snapshot: &Snapshot, is_v2: bool) -> Result<Self> {
        let config = snapshot.config().clone();
        let properties = config.properties();
        let mut add_fields = columns::add_fields();
        if properties.flag(keys::CHECKPOINT_STATS_AS_JSON)? == Some(false) {
            add_fields.retain(|field| field.name() != "stats");
        }
        // A file with a deletion vector must keep its row count in one form or the other.
        let has_json = add_fields.iter().any(|field| field.name() == "stats");
        let as_struct = properties.flag(keys::CHECKPOINT_STATS_AS_STRUCT)?;
        if as_struct.unwrap_or(!has_json) {
            add_fields.extend(partition_field(&config));
            let stats = DataType::Struct(deltaic_stats::struct_fields(&config)?);
            add_fields.push(columns::field(STATS_PARSED, stats));
        }
        let mut fields =
            vec![group("add", add_fields.clone()), group("remove", columns::remove_fields())];
        if !is_v2 {
            fields.extend(schema::header_fields());
        }
        let retained_ms = snapshot.ms_ago(properties.deleted_file_retention()?);
        Ok(Self {
            expired_ms: retained_ms.max(snapshot.purged_until_ms().unwrap_or(i64::MIN)),
            schema: Arc::new(Schema::new(fields)),
            add_fields: add_fields.into(),
            config,
        })
    }

    /// The batches for some pieces of a replay, and the totals of their adds.
    pub fn batches(&self, pieces: &[Rows]) -> Result<(Vec<RecordBatch>, Totals)> {
        let (mut adds, mut removes) = (Vec::new(), Vec::new());
        let mut totals = Totals::default();
        let plain = columns::add_fields().into();
        for piece in pieces {
            if !piece.adds.is_empty() {
                totals.merge(columns::totals(&piece.adds, &columns::present(&piece.adds))?);
                adds.push(self.pick(&piece.adds, &plain)?);
            }
            if !piece.removes.is_empty() {
                removes.push(self.unexpired(&piece.removes)?);
            }
        }
        removes.retain(|removes| !removes.is_empty());
        let mut batches = Vec::new();
        if !adds.is_empty() {
            batches.push(self.batch("add", self.pick(&concatenate(&adds)?, &self.add_fields)?)?);
        }
        if !removes.is_empty() {
            batches.push(self.batch("remove", concatenate(&removes)?)?);
        }
        Ok((batches, totals))
    }

    /// The columns of `adds` that `fields` names, the parsed ones derived from their text.
    fn pick(&self, adds: &StructArray, fields: &Fields) -> Result<StructArray> {
        let column = |field: &FieldRef| -> Result<ArrayRef> {
            Ok(match (field.name().as_str(), field.data_type()) {
                (STATS_PARSED, _) => {
                    let json = columns::column::<StringViewArray>(adds, "stats")?;
                    Arc::new(deltaic_stats::to_struct(json, &self.config)?)
                }
                (PARTITION_VALUES_PARSED, DataType::Struct(fields)) => {
                    Arc::new(self.parse_partition_values(adds, fields)?)
                }
                (name, _) => match adds.column_by_name(name) {
                    Some(column) => column.clone(),
                    None => bail!(Internal, "the replay has no column `{name}`"),
                },
            })
        };
        let columns = fields.iter().map(column).collect::<Result<_>>()?;
        Ok(StructArray::try_new(fields.clone(), columns, None)?)
    }

    fn parse_partition_values(&self, adds: &StructArray, fields: &Fields) -> Result<StructArray> {
        let maps = columns::column::<MapArray>(adds, "partitionValues")?;
        // Files share few partitions, so each is parsed once.
        let (mut places, mut partitions) = (HashMap::new(), Vec::new());
        let place = |row| {
            *places.entry(columns::map(maps, row).unwrap_or_default()).or_insert_with_key(
                |values| {
                    partitions.push(values.clone());
                    partitions.len() as u32 - 1
                },
            )
        };
        let rows = UInt32Array::from_iter_values((0..maps.len()).map(place));
        let zone = self.config.partition_zone()?;
        let column = |field: &deltaic_protocol::Field| {
            let parse = |values| {
                Ok(TableConfig::partition_value_in(field, values, zone)?
                    .to_array(&field.data_type, 1))
            };
            let values: Vec<ArrayRef> = partitions.iter().map(parse).collect::<Result<_>>()?;
            Ok(take(&concat(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>())?, &rows, None)?)
        };
        let columns = self.config.partition_fields().into_iter().map(column);
        Ok(StructArray::try_new(fields.clone(), columns.collect::<Result<_>>()?, None)?)
    }

    fn unexpired(&self, removes: &StructArray) -> Result<StructArray> {
        let times = columns::column::<Int64Array>(removes, "deletionTimestamp")?;
        let kept: BooleanBuffer =
            times.iter().map(|ms| ms.unwrap_or(0) > self.expired_ms).collect();
        columns::filter(removes, &kept)
    }

    /// Rows of one kind of action, with every other column null.
    fn batch(&self, kind: &str, rows: StructArray) -> Result<RecordBatch> {
        let rows: ArrayRef = Arc::new(rows);
        let nulls = |field: &FieldRef| new_null_array(field.data_type(), rows.len());
        let fields = self.schema.fields().iter();
        let columns =
            fields.map(|field| if field.name() == kind { rows.clone() } else { nulls(field) });
        Ok(RecordBatch::try_new(self.schema.clone(), columns.collect())?)
    }
}

/// The typed partition values, by physical name; none for a table that is not partitioned.
fn partition_field(config: &TableConfig) -> Option<Field> {
    let typed = |&index: &usize| {
        let physical = config.physical_schema().field(index);
        columns::field(physical.name(), physical.data_type().clone())
    };
    let fields: Vec<_> = config.partition_indices().iter().map(typed).collect();
    (!fields.is_empty()).then(|| group(PARTITION_VALUES_PARSED, fields))
}
