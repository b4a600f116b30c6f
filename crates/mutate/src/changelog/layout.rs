//! Brings each form of changelog into one: the row's columns, whether it is a delete, and its rank.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, make_array, new_null_array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{filter_record_batch, is_not_null, not, or};
use deltaic_expr::cast;
use deltaic_protocol::columns::{CHANGE_TYPE, COMMIT_TIMESTAMP, COMMIT_VERSION};
use deltaic_protocol::{
    ColumnPath, DataType, Field, Result, Schema, TableConfig, bail, err, same_name,
};

use super::{Changelog, DELETES, keys, kinds};
use crate::bind::names;
use crate::columns::{batch_of, column};

/// Hidden columns that rank the changes of a key, the weightiest first.
const RANKS: [&str; 3] = ["__deltaic_order", "__deltaic_version", "__deltaic_stays"];

/// Names from the top of the input down to a value, as the input spells them.
type Path = Vec<String>;

/// Where the parts of a change lie in the input.
pub(super) struct Layout {
    /// The columns that [`flatten`](Self::flatten) gives.
    pub schema: Schema,
    /// Those of them that rank a key's changes.
    pub ranks: Vec<String>,
    /// The row's column that orders its changes, if one does.
    pub order_column: Option<String>,
    pub keys: Vec<String>,
    partition_keys: Vec<String>,
    row: Vec<Field>,
    images: Option<Images>,
    op: Option<Path>,
    order: Option<Order>,
    /// A change feed's commit version.
    version: Option<Path>,
}

/// The row before and after the change, in Debezium's envelope.
struct Images {
    before: Path,
    after: Path,
}

enum Order {
    InRow(String),
    Outside(Path),
}

impl Layout {
    pub fn of(changelog: &Changelog, input: &Schema, table: &TableConfig) -> Result<Self> {
        let target = table.schema();
        let envelope = envelope(input, target);
        let top = envelope.clone().unwrap_or_default();
        let locate = |name: &str| {
            let parts = if input.field(name).is_some() {
                vec![name.to_owned()]
            } else {
                ColumnPath::parse(name).ok()?.parts().to_vec()
            };
            find(input, top.iter().chain(&parts)).or_else(|| find(input, &parts))
        };
        let op = match &changelog.op_column {
            Some(name) => Some(locate(name).ok_or_else(|| no_column("op", name, input))?.0),
            None if envelope.is_some() => {
                Some(locate("op").ok_or_else(|| no_column("op", "op", input))?.0)
            }
            None => locate(CHANGE_TYPE).map(|found| found.0),
        };
        // Taking deletes for upserts would bring rows back.
        if op.is_none() && input.field("op").is_some() && target.field("op").is_none() {
            bail!(
                InvalidInput,
                "the changes have a column `op` that the table lacks; name the op column, or drop it"
            );
        }
        let is_feed = op.as_deref().is_some_and(|op| op == [CHANGE_TYPE]);
        let images = envelope.map(|top| {
            let image = |name: &str| top.iter().cloned().chain([name.to_owned()]).collect();
            Images { before: image("before"), after: image("after") }
        });
        let mut row = match &images {
            Some(images) => image_fields(input, images),
            None => input.fields.clone(),
        };
        row.retain(|field| {
            let of_feed =
                is_feed && [COMMIT_VERSION, COMMIT_TIMESTAMP].contains(&field.name.as_str());
            let is_op =
                images.is_none() && op.as_deref() == Some(std::slice::from_ref(&field.name));
            !is_op && (!of_feed || target.field(&field.name).is_some())
        });

        let mut schema = Schema::new(row.clone());
        let mut ranks = Vec::new();
        let order = match &changelog.order_by {
            None => None,
            Some(name) => Some(match (schema.field(name), locate(name)) {
                (Some(field), _) => {
                    ranks.push(field.name.clone());
                    Order::InRow(field.name.clone())
                }
                (None, Some((path, data_type))) => {
                    ranks.push(RANKS[0].to_owned());
                    schema.fields.push(Field::new(RANKS[0], data_type.clone(), true));
                    Order::Outside(path)
                }
                (None, None) => return Err(no_column("ordering", name, input)),
            }),
        };
        let version = locate(COMMIT_VERSION).filter(|_| is_feed).map(|(path, data_type)| {
            schema.fields.extend([
                Field::new(RANKS[1], data_type.clone(), true),
                Field::new(RANKS[2], DataType::Boolean, true),
            ]);
            ranks.extend([RANKS[1].to_owned(), RANKS[2].to_owned()]);
            path
        });
        schema.fields.push(Field::new(DELETES, DataType::Boolean, true));
        let order_column = match &order {
            Some(Order::InRow(name)) => Some(name.clone()),
            _ => None,
        };
        let key = |key: &String| {
            schema
                .field(key)
                .map(|field| field.name.clone())
                .ok_or_else(|| no_column("key", key, input))
        };
        let keys = changelog.keys.iter().map(key).collect::<Result<Vec<_>>>()?;
        let partitions =
            |key: &&String| table.partition_columns().iter().any(|name| same_name(name, key));
        let partition_keys = keys.iter().filter(partitions).cloned().collect();
        Ok(Self {
            schema,
            ranks,
            order_column,
            keys,
            partition_keys,
            row,
            images,
            op,
            order,
            version,
        })
    }

    /// Whether the column exists only to rank changes.
    pub fn is_rank(name: &str) -> bool {
        RANKS.contains(&name)
    }

    /// `first_row` counts the changes before those in `batch`.
    pub fn flatten(&self, batch: &RecordBatch, first_row: u64) -> Result<RecordBatch> {
        let batch = &self.without_tombstones(batch)?;
        let deletes = match &self.op {
            Some(path) => kinds::deletes(&required(batch, path)?, &path.join("."), first_row)?,
            None => vec![false; batch.num_rows()].into(),
        };
        let mut columns = Vec::with_capacity(self.schema.fields.len());
        for field in &self.row {
            let values = match &self.images {
                Some(images) => images.column(batch, field, &deletes)?,
                None => column(batch, &field.name)?.clone(),
            };
            columns.push((field.name.clone(), values));
        }
        if let Some(images) = &self.images {
            images.check(batch, &deletes, first_row)?;
        }
        match &self.order {
            Some(Order::InRow(name)) => {
                columns
                    .iter()
                    .filter(|column| column.0 == *name)
                    .try_for_each(|column| check_order(&column.1, name, first_row))?;
            }
            Some(Order::Outside(path)) => {
                let values = required(batch, path)?;
                check_order(&values, &path.join("."), first_row)?;
                columns.push((RANKS[0].to_owned(), values));
            }
            None => {}
        }
        if let Some(path) = &self.version {
            // A feed lists one commit's rows in no order, and a key that was both taken out and put in stays.
            columns.extend([
                (RANKS[1].to_owned(), required(batch, path)?),
                (RANKS[2].to_owned(), Arc::new(not(&deletes)?) as _),
            ]);
        }
        columns.push((DELETES.to_owned(), Arc::new(deletes)));
        let mut changes = batch_of(columns, batch.num_rows())?;
        if let Some(images) = &self.images {
            let old = |field: &Field| {
                Ok((field.name.clone(), image_column(batch, &images.before, field)?))
            };
            let old_keys = self.row.iter().filter(|field| self.keys.contains(&field.name)).map(old);
            changes = keys::with_moves(
                &changes,
                &batch_of(old_keys.collect::<Result<Vec<_>>>()?, batch.num_rows())?,
            )?;
        }
        keys::as_stored(&changes, &self.partition_keys)
    }

    /// Debezium follows a delete with an empty message, for Kafka's compaction.
    fn without_tombstones(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (Some(images), Some(op)) = (&self.images, &self.op) else { return Ok(batch.clone()) };
        let has_image = or(&present(batch, &images.before)?, &present(batch, &images.after)?)?;
        Ok(filter_record_batch(batch, &or(&has_image, &present(batch, op)?)?)?)
    }
}

impl Images {
    fn column(
        &self,
        batch: &RecordBatch,
        field: &Field,
        deletes: &BooleanArray,
    ) -> Result<ArrayRef> {
        let of = |image| image_column(batch, image, field);
        Ok(zip(deletes, &of(&self.before)?, &of(&self.after)?)?)
    }

    fn check(&self, batch: &RecordBatch, deletes: &BooleanArray, first_row: u64) -> Result<()> {
        let (before, after) = (present(batch, &self.before)?, present(batch, &self.after)?);
        let lacking = (0..batch.num_rows())
            .find(|&row| !if deletes.value(row) { &before } else { &after }.value(row));
        match lacking {
            Some(row) => {
                let (number, image) = (
                    first_row + row as u64 + 1,
                    if deletes.value(row) { "before" } else { "after" },
                );
                bail!(
                    InvalidData,
                    "change {number} has no `{image}`, so it names no row; have the connector send it"
                )
            }
            None => Ok(()),
        }
    }
}

fn image_column(batch: &RecordBatch, image: &Path, field: &Field) -> Result<ArrayRef> {
    match extract(batch, image.iter().chain([&field.name]))? {
        Some(values) => cast(&values, &field.data_type),
        None => Ok(new_null_array(&field.data_type.to_arrow(), batch.num_rows())),
    }
}

/// The path of the struct that holds `before` and `after`, if the input is Debezium's.
fn envelope(input: &Schema, target: &Schema) -> Option<Path> {
    let holds_image = |top: &Path| {
        ["before", "after"].map(str::to_owned).iter().any(|image| {
            let path: Vec<_> = top.iter().chain([image]).collect();
            target.field(path[0]).is_none()
                && matches!(find(input, path), Some((_, DataType::Struct(_))))
        })
    };
    [Vec::new(), vec!["payload".to_owned()]].into_iter().find(holds_image)
}

/// The columns that either image has.
fn image_fields(input: &Schema, images: &Images) -> Vec<Field> {
    let mut row = Schema::new(Vec::new());
    for image in [&images.after, &images.before] {
        if let Some((_, DataType::Struct(fields))) = find(input, image) {
            row = row.merge(fields);
        }
    }
    row.fields
}

fn find<'a, 'b>(
    schema: &'a Schema,
    names: impl IntoIterator<Item = &'b String>,
) -> Option<(Path, &'a DataType)> {
    let (mut path, mut found) = (Vec::new(), None::<&DataType>);
    for name in names {
        let field = match found {
            None => schema.field(name)?,
            Some(DataType::Struct(inner)) => inner.field(name)?,
            Some(_) => return None,
        };
        path.push(field.name.clone());
        found = Some(&field.data_type);
    }
    Some((path, found?))
}

/// The values at `path`, null where a struct above them is; none if the input has no such field.
fn extract<'a>(
    batch: &RecordBatch,
    path: impl IntoIterator<Item = &'a String>,
) -> Result<Option<ArrayRef>> {
    let mut path = path.into_iter();
    let Some(mut values) = path.next().and_then(|name| batch.column_by_name(name)).cloned() else {
        return Ok(None);
    };
    for name in path {
        let Some(child) = values.as_struct_opt().and_then(|parent| parent.column_by_name(name))
        else {
            return Ok(None);
        };
        values = match NullBuffer::union(values.nulls(), child.nulls()) {
            nulls @ Some(_) if !child.data_type().is_null() => {
                make_array(child.to_data().into_builder().nulls(nulls).build()?)
            }
            _ => child.clone(),
        };
    }
    Ok(Some(values))
}

fn required(batch: &RecordBatch, path: &Path) -> Result<ArrayRef> {
    extract(batch, path)?
        .ok_or_else(|| err!(Internal, "the changes lost their column `{}`", path.join(".")))
}

fn present(batch: &RecordBatch, path: &Path) -> Result<BooleanArray> {
    match extract(batch, path)? {
        Some(values) => Ok(is_not_null(&values)?),
        None => Ok(vec![false; batch.num_rows()].into()),
    }
}

fn check_order(values: &ArrayRef, name: &str, first_row: u64) -> Result<()> {
    match values.logical_nulls().and_then(|nulls| nulls.iter().position(|valid| !valid)) {
        Some(row) => bail!(
            InvalidData,
            "change {} has no value in the ordering column `{name}`; order by a column that every change has, deletes too",
            first_row + row as u64 + 1
        ),
        None => Ok(()),
    }
}

fn no_column(role: &str, name: &str, input: &Schema) -> deltaic_protocol::Error {
    err!(InvalidInput, "the changes have no {role} column `{name}`; they have {}", names(input))
}
