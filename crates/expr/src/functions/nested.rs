//! Making structs, arrays and maps, and looking inside them.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int32Array, ListArray, MapArray, StructArray, UInt32Array,
    make_comparator,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, interleave, take};
use arrow::datatypes::DataType as ArrowType;
use deltaic_protocol::{DataType, Field, Result, Schema, bail, err};

use super::definition::{ANY, Definition, Param, conform, custom, not_constant, wrong_type};
use crate::arrays::{expand, row_count, struct_field};
use crate::cells::{Cell, map_rows};
use crate::compare::{normalize, repeated_key};
use crate::node::{Node, Op};
use crate::unify::{unify, unify_ordered, widen_all};

pub(super) const FUNCTIONS: &[Definition] = &[
    custom("[]", 2..=2, |name, args| element(name, args, 0)),
    custom("element_at", 2..=2, |name, args| element(name, args, 1)),
    custom("size cardinality array_size", 1..=1, size),
    custom("array_contains", 2..=2, array_contains),
    custom("array", 0..=ANY, array),
    custom("map", 0..=ANY, map),
    custom("struct", 1..=ANY, |name, args| {
        let field_name = |(index, arg): (usize, &Node)| match arg.op() {
            Op::Column(column) => column.parts().last().cloned().unwrap_or_default(),
            _ => format!("col{}", index + 1),
        };
        make_struct(name, args.iter().enumerate().map(field_name).collect(), args)
    }),
    custom("named_struct", 2..=ANY, |name, args| {
        let (names, values) = alternate(name, args)?;
        let names = names
            .iter()
            .map(|field| field.constant_text().ok_or_else(|| not_constant(name, "field names")));
        make_struct(name, names.collect::<Result<_>>()?, values)
    }),
];

/// The offsets of a list or a map, and its elements or its keys.
fn entries(array: &ArrayRef) -> (&[i32], &ArrayRef) {
    match array.as_map_opt() {
        Some(map) => (map.value_offsets(), map.keys()),
        None => (array.as_list::<i32>().value_offsets(), array.as_list::<i32>().values()),
    }
}

/// The number of entries in each row.
fn lengths(array: &ArrayRef) -> ArrayRef {
    Arc::new(Int32Array::new(
        entries(array).0.windows(2).map(|ends| ends[1] - ends[0]).collect(),
        array.nulls().cloned(),
    ))
}

/// Where in each row's entries its `wanted` value is.
fn search(array: &ArrayRef, wanted: &ArrayRef) -> Result<UInt32Array> {
    let (offsets, candidates) = entries(array);
    let order =
        make_comparator(&normalize(candidates), &normalize(wanted), SortOptions::default())?;
    let find = |row: usize| {
        if array.is_null(row) || wanted.is_null(row) {
            return None;
        }
        (offsets[row] as u32..offsets[row + 1] as u32).find(|at| order(*at as usize, row).is_eq())
    };
    Ok((0..array.len()).map(find).collect())
}

fn expand_all(args: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    let rows = row_count(args);
    args.iter().map(|arg| expand(arg.clone(), rows)).collect()
}

fn size(name: &str, args: Vec<Node>) -> Result<Node> {
    match args[0].data_type() {
        DataType::Array { .. } | DataType::Map { .. } => {
            Node::call(name, args, DataType::Integer, |args| Ok(lengths(&args[0])))
        }
        other => Err(wrong_type(name, other)),
    }
}

/// A field of a struct, a value of a map, or an element of an array counted from `first`.
fn element(name: &str, mut args: Vec<Node>, first: i64) -> Result<Node> {
    let (container, key) = (args.remove(0), args.remove(0));
    match container.data_type().clone() {
        DataType::Struct(schema) => {
            let wanted = key.constant_text().ok_or_else(|| not_constant(name, "field name"))?;
            let Some(Field { name: field, data_type, .. }) = schema.field(&wanted).cloned() else {
                bail!(InvalidInput, "there is no field `{wanted}` in {}", container.data_type());
            };
            Node::call(name, vec![container], data_type, move |args| {
                struct_field(&args[0], &field)
                    .ok_or_else(|| err!(Internal, "a struct lacks its field {field}"))?
            })
        }
        DataType::Map { key: key_type, value, .. } => {
            Node::call(name, vec![container, key.widen(&key_type)?], *value, |args| {
                let args = expand_all(args)?;
                Ok(take(args[0].as_map().values(), &search(&args[0], &args[1])?, None)?)
            })
        }
        DataType::Array { element, .. } => {
            let args =
                [container].into_iter().chain(conform(name, vec![key], &[Param::Int])?).collect();
            Node::call(name, args, *element, move |args| by_index(&expand_all(args)?, first))
        }
        other => bail!(InvalidInput, "a value of type {} has no fields or elements", other),
    }
}

fn by_index(args: &[ArrayRef], first: i64) -> Result<ArrayRef> {
    let (offsets, elements) = entries(&args[0]);
    let positions = map_rows(&[lengths(&args[0]), args[1].clone()], &DataType::Long, &|row| {
        let (length, index) = (row.int(0), row.int(1));
        let at = if first == 1 && index < 0 { length + index } else { index - first };
        if !(0..length).contains(&at) {
            bail!(
                InvalidData,
                "the index {index} is outside an array of {length} elements, counted from {first}"
            );
        }
        Ok(Cell::Int(i64::from(offsets[row.index]) + at))
    })?;
    Ok(take(elements, &positions, None)?)
}

fn array_contains(name: &str, mut args: Vec<Node>) -> Result<Node> {
    let (list, wanted) = (args.remove(0), args.remove(0));
    let DataType::Array { element, .. } = list.data_type() else {
        return Err(wrong_type(name, list.data_type()));
    };
    let (mut operands, element) = unify_ordered(vec![Node::null((**element).clone()), wanted])?;
    let list = list.widen(&DataType::array(element))?;
    Node::call(name, vec![list, operands.remove(1)], DataType::Boolean, |args| {
        let args = expand_all(args)?;
        let found = search(&args[0], &args[1])?;
        let (offsets, elements) = entries(&args[0]);
        map_rows(&args, &DataType::Boolean, &|row| {
            let mut range = offsets[row.index] as usize..offsets[row.index + 1] as usize;
            let is_found = found.is_valid(row.index);
            Ok(if !is_found && range.any(|at| elements.is_null(at)) {
                Cell::Null
            } else {
                is_found.into()
            })
        })
    })
}

/// The values of `columns` row after row.
fn row_major(columns: &[ArrayRef], rows: usize, data_type: &ArrowType) -> Result<ArrayRef> {
    if columns.is_empty() {
        return Ok(arrow::array::new_empty_array(data_type));
    }
    let indices: Vec<_> =
        (0..rows).flat_map(|row| (0..columns.len()).map(move |column| (column, row))).collect();
    Ok(interleave(&columns.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &indices)?)
}

fn array(name: &str, args: Vec<Node>) -> Result<Node> {
    let (args, element) = unify(args, "put in one array")?;
    let returns = DataType::array(element);
    let ArrowType::List(field) = returns.to_arrow() else {
        bail!(Internal, "an array is not a list")
    };
    Node::call(name, args, returns, move |args| {
        let rows = row_count(args);
        let values = row_major(&expand_all(args)?, rows, field.data_type())?;
        Ok(Arc::new(ListArray::try_new(
            field.clone(),
            OffsetBuffer::from_repeated_length(args.len(), rows),
            values,
            None,
        )?))
    })
}

fn alternate(name: &str, args: Vec<Node>) -> Result<(Vec<Node>, Vec<Node>)> {
    if !args.len().is_multiple_of(2) {
        bail!(InvalidInput, "{name}() takes pairs of arguments");
    }
    let mut args = args.into_iter();
    Ok(std::iter::from_fn(|| args.next().zip(args.next())).unzip())
}

fn map(name: &str, args: Vec<Node>) -> Result<Node> {
    let (keys, values) = alternate(name, args)?;
    let (keys, key) = unify(keys, "use as keys of one map")?;
    // Arrow cannot hold a map whose keys have no type, even an empty one.
    let key = if key == DataType::Void { DataType::String } else { key };
    let mut args = widen_all(keys, &key)?;
    let (values, value) = unify(values, "put in one map")?;
    args.extend(values);
    let returns = DataType::map(key, value);
    let ArrowType::Map(field, sorted) = returns.to_arrow() else {
        bail!(Internal, "a map is not a map")
    };
    let ArrowType::Struct(fields) = field.data_type().clone() else {
        bail!(Internal, "a map has no entries")
    };
    Node::call(name, args, returns, move |args| {
        let rows = row_count(args);
        let args = expand_all(args)?;
        let (keys, values) = args.split_at(args.len() / 2);
        let columns = vec![
            row_major(keys, rows, fields[0].data_type())?,
            row_major(values, rows, fields[1].data_type())?,
        ];
        let entries = StructArray::try_new(fields.clone(), columns, None)?;
        let offsets = OffsetBuffer::from_repeated_length(keys.len(), rows);
        if repeated_key(entries.column(0), &offsets)?.is_some() {
            bail!(InvalidData, "map() was given the same key twice");
        }
        Ok(Arc::new(MapArray::try_new(field.clone(), offsets, entries, None, sorted)?))
    })
}

fn make_struct(name: &str, names: Vec<String>, args: Vec<Node>) -> Result<Node> {
    let fields = names
        .into_iter()
        .zip(&args)
        .map(|(name, arg)| Field::new(name, arg.data_type().clone(), true))
        .collect();
    let returns = DataType::Struct(Schema { fields });
    let ArrowType::Struct(fields) = returns.to_arrow() else {
        bail!(Internal, "a struct is not a struct")
    };
    Node::call(name, args, returns, move |args| {
        Ok(Arc::new(StructArray::try_new(fields.clone(), expand_all(args)?, None)?))
    })
}
