//! Digests, and the hashes that Spark users bucket by.

use deltaic_protocol::{DataType, Result, bail};
use md5::Md5;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::definition::Param::{Bytes, Int};
use super::definition::{ANY, Definition, Returns, custom, rows, wrong_type};
use crate::cells::{Cell, map_all_rows};
use crate::coerce::is_nested;
use crate::compare::normalize;
use crate::node::Node;

/// Where both of Spark's hashes start.
const SEED: i64 = 42;

pub(super) const FUNCTIONS: &[Definition] = &[
    rows("md5", &[Bytes], Returns::Text, |row| Ok(hex(&Md5::digest(row.bytes(0))).into())),
    rows("sha2", &[Bytes, Int], Returns::Text, |row| {
        Ok(Cell::from(match row.int(1) {
            224 => hex(&Sha224::digest(row.bytes(0))),
            0 | 256 => hex(&Sha256::digest(row.bytes(0))),
            384 => hex(&Sha384::digest(row.bytes(0))),
            512 => hex(&Sha512::digest(row.bytes(0))),
            bits => bail!(InvalidData, "sha2() makes 224, 256, 384 or 512 bits, not {bits}"),
        }))
    }),
    rows("crc32", &[Bytes], Returns::Long, |row| {
        Ok(Cell::Int(crc32fast::hash(row.bytes(0)).into()))
    }),
    custom("hash", 1..=ANY, |name, args| chain(name, args, DataType::Integer, murmur3)),
    custom("xxhash64", 1..=ANY, |name, args| {
        chain(name, args, DataType::Long, |bytes, seed| {
            twox_hash::XxHash64::oneshot(seed as u64, bytes) as i64
        })
    }),
];

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

/// Hashes each argument that is not null, seeded by the hash of those before it.
fn chain(
    name: &str,
    args: Vec<Node>,
    returns: DataType,
    hash: fn(&[u8], i64) -> i64,
) -> Result<Node> {
    let types: Vec<_> = args.iter().map(|arg| arg.data_type().clone()).collect();
    if let Some(nested) = types.iter().find(|data_type| is_nested(data_type)) {
        return Err(wrong_type(name, nested));
    }
    Node::call(name, args, returns.clone(), move |args| {
        map_all_rows(&args.iter().map(normalize).collect::<Vec<_>>(), &returns, &|row| {
            let present = (0..row.count()).filter(|arg| !row.is_null(*arg));
            Ok(Cell::Int(
                present.fold(SEED, |seed, arg| hash(&java_bytes(row.cell(arg), &types[arg]), seed)),
            ))
        })
    })
}

/// The bytes that Spark hashes for a value.
fn java_bytes(cell: Cell, data_type: &DataType) -> Vec<u8> {
    match (cell, data_type) {
        (Cell::Int(value), DataType::Long | DataType::Timestamp | DataType::TimestampNtz) => {
            value.to_le_bytes().into()
        }
        (Cell::Int(value), _) => (value as i32).to_le_bytes().into(),
        (Cell::Float(value), DataType::Float) => (value as f32).to_le_bytes().into(),
        (Cell::Float(value), _) => value.to_le_bytes().into(),
        (Cell::Decimal(value), DataType::Decimal { precision: ..=18, .. }) => {
            (value as i64).to_le_bytes().into()
        }
        (Cell::Decimal(value), _) => {
            let sign_bits = if value < 0 { value.leading_ones() } else { value.leading_zeros() };
            value.to_be_bytes()[(sign_bits as usize - 1) / 8..].into()
        }
        (Cell::Text(text), _) => text.as_bytes().into(),
        (Cell::Bytes(bytes), _) => bytes.into(),
        (Cell::Null, _) => Vec::new(),
    }
}

/// Spark's Murmur3, which unlike the standard one mixes each trailing byte as a word of its own.
fn murmur3(bytes: &[u8], seed: i64) -> i64 {
    let (words, tail) = bytes.as_chunks::<4>();
    let words = words
        .iter()
        .map(|word| u32::from_le_bytes(*word))
        .chain(tail.iter().map(|byte| *byte as i8 as u32));
    let mut hash = words.fold(seed as u32, |hash, word| {
        let mixed = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (hash ^ mixed).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    });
    hash ^= bytes.len() as u32;
    hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    ((hash ^ (hash >> 16)) as i32).into()
}
