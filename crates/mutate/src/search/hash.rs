//! Hashes of key columns, a column at a time.
//!
//! Values that SQL holds equal hash alike. The reverse is checked by whoever uses the hashes.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimeUnit, TimestampMicrosecondType,
};
use foldhash::fast::FixedState;

const SEED: u64 = 0x243F_6A88_85A3_08D3;
const MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;
const NULL: u64 = 0x1319_8A2E_0370_7344;

/// One hash for each of `rows` rows. With no keys, all rows hash alike.
pub(crate) fn hash_rows(keys: &[ArrayRef], rows: usize) -> Vec<u64> {
    let mut hashes = vec![SEED; rows];
    for key in keys {
        mix_column(key, &mut hashes);
    }
    hashes
}

fn mix_column(column: &dyn Array, hashes: &mut [u64]) {
    let bytes = |value: &[u8]| FixedState::default().hash_one(value);
    match column.data_type() {
        DataType::Int8 => mix_numbers::<Int8Type>(column, hashes, |v| v as u64),
        DataType::Int16 => mix_numbers::<Int16Type>(column, hashes, |v| v as u64),
        DataType::Int32 => mix_numbers::<Int32Type>(column, hashes, |v| v as u64),
        DataType::Int64 => mix_numbers::<Int64Type>(column, hashes, |v| v as u64),
        DataType::Date32 => mix_numbers::<Date32Type>(column, hashes, |v| v as u64),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            mix_numbers::<TimestampMicrosecondType>(column, hashes, |v| v as u64);
        }
        DataType::Decimal128(..) => {
            mix_numbers::<Decimal128Type>(column, hashes, |v| {
                mix((v >> 64) as u64 ^ SEED, v as u64)
            });
        }
        DataType::Float32 => mix_numbers::<Float32Type>(column, hashes, |v| float_bits(v.into())),
        DataType::Float64 => mix_numbers::<Float64Type>(column, hashes, float_bits),
        DataType::Boolean => {
            mix_values(column, hashes, column.as_boolean().values().iter().map(u64::from))
        }
        DataType::Utf8 => {
            let strings = column.as_string::<i32>();
            let values = (0..strings.len()).map(|row| bytes(strings.value(row).as_bytes()));
            mix_values(column, hashes, values);
        }
        DataType::Binary => {
            let values = column.as_binary::<i32>();
            mix_values(column, hashes, (0..values.len()).map(|row| bytes(values.value(row))));
        }
        DataType::Struct(_) => {
            let of_fields = hash_rows(column.as_struct().columns(), column.len());
            mix_values(column, hashes, of_fields.into_iter());
        }
        DataType::List(_) => {
            let lists = column.as_list::<i32>();
            let elements = hash_rows(std::slice::from_ref(lists.values()), lists.values().len());
            let of_list = |ends: &[i32]| {
                elements[ends[0] as usize..ends[1] as usize].iter().copied().fold(SEED, mix)
            };
            mix_values(column, hashes, lists.value_offsets().windows(2).map(of_list));
        }
        // Maps have no equality and void has no values, so neither tells rows apart.
        _ => {}
    }
}

fn mix_numbers<T: ArrowPrimitiveType>(
    column: &dyn Array,
    hashes: &mut [u64],
    bits: impl Fn(T::Native) -> u64,
) {
    let values = column.as_primitive::<T>().values();
    mix_values(column, hashes, values.iter().map(|&value| bits(value)));
}

fn mix_values(column: &dyn Array, hashes: &mut [u64], values: impl Iterator<Item = u64>) {
    let pairs = hashes.iter_mut().zip(values);
    match column.nulls().filter(|nulls| nulls.null_count() > 0) {
        None => pairs.for_each(|(hash, value)| *hash = mix(*hash, value)),
        Some(nulls) => {
            pairs.zip(nulls).for_each(|((hash, value), valid)| {
                *hash = mix(*hash, if valid { value } else { NULL })
            });
        }
    }
}

#[inline(always)]
fn mix(hash: u64, value: u64) -> u64 {
    let product = u128::from(hash ^ value).wrapping_mul(u128::from(MULTIPLIER));
    (product >> 64) as u64 ^ product as u64
}

/// In SQL all NaNs are one value, and so are the two zeros.
fn float_bits(value: f64) -> u64 {
    if value.is_nan() { f64::NAN.to_bits() } else { (value + 0.0).to_bits() }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Float64Array, Int32Array, StringArray};

    use super::*;

    #[test]
    fn floats_that_sql_holds_equal_hash_alike() {
        let floats = Float64Array::from(vec![0.0, -0.0, f64::NAN, -f64::NAN, 1.0]);
        let hashes = hash_rows(&[Arc::new(floats)], 5);
        assert_eq!((hashes[0], hashes[2]), (hashes[1], hashes[3]));
        assert_ne!(hashes[0], hashes[4]);
    }

    #[test]
    fn a_null_hashes_alike_whatever_lies_under_it() {
        let numbers = Int32Array::new(vec![1, 2, 2].into(), Some(vec![false, false, true].into()));
        let hashes = hash_rows(&[Arc::new(numbers), Arc::new(StringArray::from(vec!["a"; 3]))], 3);
        assert_eq!(hashes[0], hashes[1]);
        assert_ne!(hashes[1], hashes[2]);
    }
}
