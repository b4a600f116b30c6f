//! Parquet's logical type VARIANT, for files that have no table to say which columns are variants.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema};
use deltaic_protocol::is_variant;
use parquet::basic::LogicalType;
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

/// `parquet` with the groups marked that store the variants of `arrow`.
pub(super) fn marked(parquet: &SchemaDescriptor, arrow: &Schema) -> Result<SchemaDescriptor> {
    let mut in_variant = Vec::new();
    arrow.fields().iter().for_each(|field| leaves(field, false, &mut in_variant));
    mark(&parquet.root_schema_ptr(), &mut in_variant.into_iter()).map(SchemaDescriptor::new)
}

/// Notes for each leaf whether it is part of a variant.
fn leaves(field: &FieldRef, parent_is_variant: bool, in_variant: &mut Vec<bool>) {
    match field.data_type() {
        DataType::Struct(children) => {
            children.iter().for_each(|child| leaves(child, is_variant(field), in_variant));
        }
        DataType::List(child) | DataType::Map(child, _) => leaves(child, false, in_variant),
        _ => in_variant.push(parent_is_variant),
    }
}

fn mark(group: &TypePtr, in_variant: &mut std::vec::IntoIter<bool>) -> Result<TypePtr> {
    let info = group.get_basic_info();
    let mut logical = info.logical_type_ref().cloned();
    let mut children = Vec::new();
    for child in group.get_fields() {
        if child.is_group() {
            children.push(mark(child, in_variant)?);
            continue;
        }
        if in_variant.next() == Some(true) {
            logical = Some(LogicalType::variant(Some(1)));
        }
        children.push(child.clone());
    }
    let mut builder = Type::group_type_builder(info.name())
        .with_id(info.has_id().then(|| info.id()))
        .with_logical_type(logical)
        .with_fields(children);
    if info.has_repetition() {
        builder = builder.with_repetition(info.repetition());
    }
    builder.build().map(Arc::new)
}
