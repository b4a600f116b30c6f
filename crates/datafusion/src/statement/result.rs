//! A statement's rows, in the types that a table's have. What a table has no type for is text.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use datafusion::execution::SendableRecordBatchStream;
use deltaic::{Batches, Context, Result};
use futures::StreamExt;

use crate::errors::from_engine;

pub(super) fn batches(context: &Context, rows: SendableRecordBatchStream) -> Batches {
    let fields: Fields = rows.schema().fields().iter().map(plain_field).collect();
    let schema = Arc::new(Schema::new(distinctly_named(&fields)));
    let target = schema.clone();
    let batches = rows.map(move |batch| converted(&batch.map_err(from_engine)?, &target));
    Batches::from_stream(context, schema, batches)
}

/// A join may give two columns one name, of which JSON and Parquet would keep one.
fn distinctly_named(fields: &Fields) -> Vec<FieldRef> {
    let mut named: Vec<FieldRef> = Vec::new();
    for field in fields {
        let mut name = field.name().clone();
        let mut number = 0;
        while named.iter().any(|other| *other.name() == name) {
            number += 1;
            name = format!("{}_{number}", field.name());
        }
        named.push(Arc::new(field.as_ref().clone().with_name(name)));
    }
    named
}

fn converted(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let strict = CastOptions { safe: false, ..Default::default() };
    let columns = batch.columns().iter().zip(schema.fields());
    let columns =
        columns.map(|(column, field)| cast_with_options(column, field.data_type(), &strict));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    let columns = columns.collect::<Result<_, _>>()?;
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

fn plain_field(field: &FieldRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(plain_type(field.data_type())))
}

fn plain_type(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Null | Boolean | Float32 | Float64 | Decimal128(..) => data_type.clone(),
        _ if data_type.is_integer() => data_type.clone(),
        Float16 => Float32,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date32 | Date64 => Date32,
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.as_ref().map(|_| "UTC".into())),
        Dictionary(_, values) => plain_type(values),
        List(element) | LargeList(element) | ListView(element) | FixedSizeList(element, _) => {
            List(plain_field(element))
        }
        Struct(fields) => Struct(fields.iter().map(plain_field).collect()),
        Map(entries, sorted) => Map(plain_field(entries), *sorted),
        _ => Utf8,
    }
}
