//! The values at which a version of a row starts and ends: those of the ordering columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::compute::concat;
use arrow::datatypes::DataType as Arrow;
use deltaic_expr::struct_field;
use deltaic_protocol::{DataType, Result, ResultExt, Scalar, err};
use deltaic_write::cast_lossless;

use crate::columns::START_AT;

/// The values of an ordering column, as the table has them.
pub(super) fn fitted(values: &ArrayRef, part: &DataType) -> Result<ArrayRef> {
    let fitted = if *values.data_type() == Arrow::Utf8 || *part == DataType::String {
        deltaic_expr::cast(values, part)
    } else {
        cast_lossless(values, part)
    };
    fitted.context(|| format!("a position for the column `{START_AT}`"))
}

/// One column of the type `bound` from the values of each ordering column.
pub(super) fn join(bound: &DataType, mut parts: Vec<ArrayRef>) -> Result<ArrayRef> {
    match bound.to_arrow() {
        Arrow::Struct(fields) => Ok(Arc::new(StructArray::try_new(fields, parts, None)?)),
        _ => parts.pop().ok_or_else(|| err!(Internal, "a version has no ordering column")),
    }
}

pub(super) fn split(bounds: &ArrayRef) -> Result<Vec<ArrayRef>> {
    let Some(parts) = bounds.as_struct_opt() else { return Ok(vec![bounds.clone()]) };
    parts.fields().iter().filter_map(|part| struct_field(bounds, part.name())).collect()
}

/// The values of each ordering column in a list of bounds, which must not be empty.
pub(super) fn columns_of(bounds: &[Vec<Scalar>], types: &[&DataType]) -> Result<Vec<ArrayRef>> {
    let column = |(part, data_type): (usize, &&DataType)| {
        let values: Vec<_> = bounds.iter().map(|own| own[part].to_array(data_type, 1)).collect();
        Ok(concat(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    };
    types.iter().enumerate().map(column).collect()
}

/// The bound in one `row` as the detail of a mark: a JSON list, spelled as partition values are.
pub(super) fn encode(order_columns: &[ArrayRef], row: usize) -> Result<Vec<u8>> {
    let text = |values: &ArrayRef| Scalar::from_array(values, row)?.to_partition_text();
    let texts = order_columns.iter().map(text).collect::<Result<Vec<_>>>()?;
    Ok(serde_json::Value::from(texts).to_string().into_bytes())
}

pub(super) fn decode(detail: &[u8], types: &[&DataType]) -> Result<Vec<Scalar>> {
    let texts = serde_json::from_slice::<Vec<Option<String>>>(detail).ok();
    let texts = texts.filter(|texts| texts.len() >= types.len());
    let texts = texts.ok_or_else(|| err!(Corrupt, "a position in the writer state is damaged"))?;
    let parse = |(text, data_type): (&Option<String>, &&DataType)| {
        Scalar::from_partition_text(text.as_deref(), data_type)
    };
    texts.iter().zip(types).map(parse).collect()
}
