//! Spark's order of values: NaN equals itself and is above everything, and -0.0 equals 0.0.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, StructArray, make_comparator,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;
use arrow::compute::{SortOptions, filter, sort};
use arrow::datatypes::{DataType as ArrowType, Float32Type, Float64Type};
use deltaic_protocol::Result;
use foldhash::{HashSet, HashSetExt};

use crate::Comparison;
use crate::arrays::{Broadcast, expand, row_count};
use crate::cells::{Argument, Cell};

/// Gives every NaN one bit pattern and turns -0.0 into 0.0, inside structs and lists too, so that
/// values are equal in Spark exactly when their bytes are. Other arrays come back as they are.
pub fn normalize(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        ArrowType::Float32 => Arc::new(
            array
                .as_primitive::<Float32Type>()
                .unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x + 0.0 }),
        ),
        ArrowType::Float64 => Arc::new(
            array
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x + 0.0 }),
        ),
        ArrowType::Struct(fields) if !fields.is_empty() => {
            let columns = array.as_struct().columns().iter().map(normalize).collect();
            Arc::new(StructArray::new(fields.clone(), columns, array.nulls().cloned()))
        }
        ArrowType::List(field) => {
            let list = array.as_list::<i32>();
            let values = normalize(list.values());
            Arc::new(ListArray::new(
                field.clone(),
                list.offsets().clone(),
                values,
                list.nulls().cloned(),
            ))
        }
        _ => array.clone(),
    }
}

/// The position among `keys` of one that occurs twice in its map. `offsets` bound the maps.
pub fn repeated_key(keys: &ArrayRef, offsets: &[i32]) -> Result<Option<usize>> {
    let keys = normalize(keys);
    let order = make_comparator(&keys, &keys, SortOptions::default())?;
    let mut positions = Vec::new();
    for bounds in offsets.windows(2) {
        positions.clear();
        positions.extend(bounds[0] as usize..bounds[1] as usize);
        positions.sort_unstable_by(|one, other| order(*one, *other));
        if let Some(pair) = positions.windows(2).find(|pair| order(pair[0], pair[1]).is_eq()) {
            return Ok(Some(pair[0]));
        }
    }
    Ok(None)
}

/// Compares two arrays of one type row by row. One of length 1 stands for every row.
pub fn compare(op: Comparison, left: &ArrayRef, right: &ArrayRef) -> Result<BooleanArray> {
    let (left, right) = (normalize(left), normalize(right));
    if left.data_type().is_nested() {
        return compare_nested(op, left, right);
    }
    let kernel = match op {
        Comparison::Eq => cmp::eq,
        Comparison::NotEq => cmp::neq,
        Comparison::Lt => cmp::lt,
        Comparison::LtEq => cmp::lt_eq,
        Comparison::Gt => cmp::gt,
        Comparison::GtEq => cmp::gt_eq,
        Comparison::NullSafeEq => cmp::not_distinct,
    };
    Ok(kernel(&Broadcast(&left), &Broadcast(&right))?)
}

fn compare_nested(op: Comparison, left: ArrayRef, right: ArrayRef) -> Result<BooleanArray> {
    let rows = row_count(&[left.clone(), right.clone()]);
    let (left, right) = (expand(left, rows)?, expand(right, rows)?);
    let order = make_comparator(&left, &right, SortOptions::default())?;
    let holds = match op {
        Comparison::Eq | Comparison::NullSafeEq => Ordering::is_eq,
        Comparison::NotEq => Ordering::is_ne,
        Comparison::Lt => Ordering::is_lt,
        Comparison::LtEq => Ordering::is_le,
        Comparison::Gt => Ordering::is_gt,
        Comparison::GtEq => Ordering::is_ge,
    };
    let known = |row| op == Comparison::NullSafeEq || (left.is_valid(row) && right.is_valid(row));
    Ok((0..rows).map(|row| known(row).then(|| holds(order(row, row)))).collect())
}

/// Up to this many constants, comparing with each is faster than hashing.
const MOST_COMPARED: usize = 8;

/// The constants of an `IN` list.
#[derive(Debug)]
pub struct ValueSet {
    sorted: ArrayRef,
    has_null: bool,
    numbers: HashSet<i128>,
    strings: HashSet<Box<[u8]>>,
}

impl ValueSet {
    pub(crate) fn new(values: &ArrayRef) -> Result<Self> {
        let present = filter(&normalize(values), &arrow::compute::is_not_null(values)?)?;
        let sorted = sort(&present, None)?;
        let (mut numbers, mut strings) = (HashSet::new(), HashSet::new());
        let cells = Argument::new(&sorted);
        for row in 0..sorted.len() {
            match cells.cell(row) {
                Cell::Text(text) => strings.insert(text.as_bytes().into()),
                Cell::Bytes(bytes) => strings.insert(bytes.into()),
                number => numbers.insert(number_key(&number)),
            };
        }
        Ok(Self { has_null: sorted.len() < values.len(), sorted, numbers, strings })
    }

    /// The values that are not null, [normalized](normalize), in ascending order.
    pub fn sorted(&self) -> &ArrayRef {
        &self.sorted
    }

    /// Whether the list holds a null, which makes `IN` null instead of false.
    pub fn has_null(&self) -> bool {
        self.has_null
    }

    pub(crate) fn contains(&self, values: &ArrayRef) -> Result<BooleanArray> {
        let values = normalize(values);
        let found = if self.sorted.len() <= MOST_COMPARED {
            let mut found = BooleanBuffer::new_unset(values.len());
            for index in 0..self.sorted.len() {
                found =
                    &found | cmp::eq(&values, &Broadcast(&self.sorted.slice(index, 1)))?.values();
            }
            found
        } else {
            let cells = Argument::new(&values);
            BooleanBuffer::collect_bool(values.len(), |row| match cells.cell(row) {
                Cell::Text(text) => self.strings.contains(text.as_bytes()),
                Cell::Bytes(bytes) => self.strings.contains(&*bytes),
                number => self.numbers.contains(&number_key(&number)),
            })
        };
        let nulls = match (values.logical_nulls(), self.has_null) {
            (nulls, false) => nulls,
            (Some(nulls), true) => Some((nulls.inner() & &found).into()),
            (None, true) => Some(found.clone().into()),
        };
        Ok(BooleanArray::new(found, nulls))
    }
}

fn number_key(cell: &Cell) -> i128 {
    match cell {
        Cell::Int(value) => (*value).into(),
        Cell::Float(value) => value.to_bits().into(),
        Cell::Decimal(value) => *value,
        _ => 0,
    }
}
