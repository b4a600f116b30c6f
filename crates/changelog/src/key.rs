//! Keys as bytes that are equal exactly when the keys are.
//!
//! The bytes are stored, so they never change. They stay the same when a type is widened, unless that
//! changes its [`spelling`].

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use arrow::row::{RowConverter, SortField};
use deltaic_expr::normalize;
use deltaic_protocol::{DataType as DeltaType, Result};
use foldhash::fast::FixedState;
use hashbrown::HashTable;

const NULL: u8 = 0;
const INTEGER: u8 = 1;
const BYTES: u8 = 2;

type PushValue = Box<dyn Fn(usize, &mut Vec<u8>)>;

/// The key of each row. There is at least one column.
pub(crate) fn encode(columns: &[ArrayRef]) -> Result<BinaryArray> {
    let encoders = columns.iter().map(encoder).collect::<Result<Vec<_>>>()?;
    let nulls: Vec<_> = columns.iter().map(|column| column.logical_nulls()).collect();
    let rows = columns[0].len();
    let mut keys = BinaryBuilder::with_capacity(rows, rows * 9 * columns.len());
    let mut key = Vec::new();
    for row in 0..rows {
        key.clear();
        for (encoder, nulls) in encoders.iter().zip(&nulls) {
            match nulls {
                Some(nulls) if nulls.is_null(row) => key.push(NULL),
                _ => encoder(row, &mut key),
            }
        }
        keys.append_value(&key);
    }
    Ok(keys.finish())
}

/// Names how the values of a type are encoded. Where two types differ in it, so do equal keys.
pub(crate) fn spelling(data_type: &DeltaType) -> String {
    match data_type {
        DeltaType::Date => "days".to_owned(),
        DeltaType::Float | DeltaType::Double => "floating".to_owned(),
        nested if nested.is_nested() => nested.to_string(),
        _ => "exact".to_owned(),
    }
}

fn encoder(column: &ArrayRef) -> Result<PushValue> {
    use DataType::*;
    Ok(match column.data_type() {
        Null => Box::new(|_, _| {}),
        Boolean | Int8 | Int16 | Int32 | Int64 | Date32 | Timestamp(..) => {
            let values = cast(column, &Int64)?.as_primitive::<Int64Type>().clone();
            Box::new(move |row, key| push_integer(values.value(row), key))
        }
        Utf8 | Binary => {
            let values = cast(column, &Binary)?.as_binary::<i32>().clone();
            Box::new(move |row, key| push_bytes(values.value(row), key))
        }
        Float32 | Float64 => {
            let values = normalize(&cast(column, &Float64)?).as_primitive::<Float64Type>().clone();
            Box::new(move |row, key| push_bytes(&values.value(row).to_be_bytes(), key))
        }
        &Decimal128(_, scale) => {
            let values = column.as_primitive::<Decimal128Type>().clone();
            Box::new(move |row, key| push_decimal(values.value(row), scale, key))
        }
        nested => {
            let converter = RowConverter::new(vec![SortField::new(nested.clone())])?;
            let rows = converter.convert_columns(&[normalize(column)])?;
            Box::new(move |row, key| push_bytes(rows.row(row).data(), key))
        }
    })
}

fn push_integer(value: i64, key: &mut Vec<u8>) {
    key.push(INTEGER);
    key.extend(value.to_be_bytes());
}

fn push_bytes(value: &[u8], key: &mut Vec<u8>) {
    key.push(BYTES);
    key.extend((value.len() as u32).to_be_bytes());
    key.extend(value);
}

fn push_decimal(mut unscaled: i128, mut scale: i8, key: &mut Vec<u8>) {
    while scale > 0 && unscaled % 10 == 0 {
        unscaled /= 10;
        scale -= 1;
    }
    match i64::try_from(unscaled) {
        Ok(whole) if scale == 0 => push_integer(whole, key),
        _ => push_bytes(&[&unscaled.to_be_bytes()[..], &scale.to_be_bytes()].concat(), key),
    }
}

pub(crate) fn hash(key: &[u8]) -> u64 {
    FixedState::default().hash_one(key)
}

/// Byte strings, numbered in the order in which they were added.
#[derive(Clone, Default)]
pub(crate) struct Strings {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Strings {
    pub fn push(&mut self, value: &[u8]) -> usize {
        self.bytes.extend(value);
        self.ends.push(self.bytes.len());
        self.ends.len() - 1
    }

    pub fn get(&self, number: usize) -> &[u8] {
        let start = number.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[number]]
    }
}

/// Distinct byte strings, numbered in the order in which they were first seen.
#[derive(Clone, Default)]
pub(crate) struct Distinct {
    strings: Strings,
    numbers: HashTable<usize>,
}

impl Distinct {
    pub fn len(&self) -> usize {
        self.numbers.len()
    }

    pub fn get(&self, number: usize) -> &[u8] {
        self.strings.get(number)
    }

    pub fn find(&self, value: &[u8]) -> Option<usize> {
        self.numbers.find(hash(value), |&number| self.get(number) == value).copied()
    }

    pub fn number(&mut self, value: &[u8]) -> usize {
        self.find(value).unwrap_or_else(|| {
            let number = self.strings.push(value);
            self.numbers.insert_unique(hash(value), number, |&other| hash(self.strings.get(other)));
            number
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Decimal128Array, Int32Array, Int64Array, StringArray};

    use super::*;

    #[test]
    fn a_key_is_the_same_in_a_wider_type() {
        let decimal = Decimal128Array::from(vec![Some(-700), None]).with_precision_and_scale(9, 2);
        let narrow = encode(&[Arc::new(Int32Array::from(vec![Some(-7), None]))]).unwrap();
        assert_eq!(narrow, encode(&[Arc::new(Int64Array::from(vec![Some(-7), None]))]).unwrap());
        assert_eq!(narrow, encode(&[Arc::new(decimal.unwrap())]).unwrap());
        assert_eq!(narrow.value(0), [1, 255, 255, 255, 255, 255, 255, 255, 249]);
    }

    #[test]
    fn the_columns_of_a_key_do_not_run_together() {
        let first = StringArray::from(vec![Some("ab"), Some("a"), Some(""), None]);
        let second = StringArray::from(vec![Some(""), Some("b"), None, Some("")]);
        let keys = encode(&[Arc::new(first), Arc::new(second)]).unwrap();
        let mut distinct = Distinct::default();
        let numbers: Vec<_> = keys.iter().flatten().map(|key| distinct.number(key)).collect();
        assert_eq!(numbers, [0, 1, 2, 3]);
    }
}
