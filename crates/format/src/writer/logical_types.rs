//! Parquet's logical types for what Arrow marks as an extension: variants and spatial values.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use deltaic_protocol::{Spatial, is_variant};
use parquet::basic::LogicalType;
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

/// What a leaf says of itself or of its group.
enum LeafMark {
    Plain,
    PartOfVariant,
    Spatial(Spatial),
}

/// `parquet` with the spatial leaves of `arrow` marked, and its variants too if `with_variants`.
pub(super) fn marked(
    parquet: SchemaDescriptor,
    arrow: &Schema,
    with_variants: bool,
) -> Result<SchemaDescriptor> {
    let mut leaves = Vec::new();
    arrow.fields().iter().for_each(|field| note_leaves(field, false, with_variants, &mut leaves));
    if leaves.iter().all(|leaf| matches!(leaf, LeafMark::Plain)) {
        return Ok(parquet);
    }
    mark(&parquet.root_schema_ptr(), &mut leaves.into_iter()).map(SchemaDescriptor::new)
}

fn note_leaves(field: &Field, in_variant: bool, with_variants: bool, leaves: &mut Vec<LeafMark>) {
    match field.data_type() {
        DataType::Struct(children) => {
            let in_variant = with_variants && is_variant(field);
            children.iter().for_each(|child| note_leaves(child, in_variant, with_variants, leaves));
        }
        DataType::List(child) | DataType::Map(child, _) => {
            note_leaves(child, false, with_variants, leaves);
        }
        _ if in_variant => leaves.push(LeafMark::PartOfVariant),
        _ => leaves.push(Spatial::of(field).map_or(LeafMark::Plain, LeafMark::Spatial)),
    }
}

fn mark(group: &TypePtr, leaves: &mut std::vec::IntoIter<LeafMark>) -> Result<TypePtr> {
    let info = group.get_basic_info();
    let mut logical = info.logical_type_ref().cloned();
    let mut children = Vec::new();
    for child in group.get_fields() {
        if child.is_group() {
            children.push(mark(child, leaves)?);
            continue;
        }
        children.push(match leaves.next() {
            Some(LeafMark::Spatial(spatial)) => mark_spatial(child, spatial)?,
            Some(LeafMark::PartOfVariant) => {
                logical = Some(LogicalType::variant(Some(1)));
                child.clone()
            }
            Some(LeafMark::Plain) | None => child.clone(),
        });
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

fn mark_spatial(leaf: &Type, Spatial { crs, edges }: Spatial) -> Result<TypePtr> {
    let logical = match edges {
        None => LogicalType::geometry(Some(crs)),
        Some(edges) => LogicalType::geography(Some(crs), Some(edges.parse()?)),
    };
    let info = leaf.get_basic_info();
    Type::primitive_type_builder(info.name(), leaf.get_physical_type())
        .with_id(info.has_id().then(|| info.id()))
        .with_repetition(info.repetition())
        .with_logical_type(Some(logical))
        .build()
        .map(Arc::new)
}
