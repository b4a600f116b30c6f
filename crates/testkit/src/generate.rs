//! Seeded random schemas and batches of every Delta type, rich in the values that break things.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::DataType as Arrow;
use deltaic_protocol::{DataType, Field, Schema, TableConfig};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// Strings that paths, JSON and statistics each find difficult. None is empty.
pub const AWKWARD_STRINGS: &[&str] = &[
    "a:b c",
    "%20",
    "100%",
    "a/b",
    "a=b",
    "a+b",
    "a#b?c",
    "..",
    " lead",
    "trail ",
    "null",
    "it's",
    "\"quoted\"",
    "back\\slash",
    "tab\there",
    "line\nbreak",
    "é",
    "日本語",
    "😀",
    "\u{10ffff}",
    "\u{7f}",
    "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
    "€€€€€€€€€€€€€€€€€€€€€€€€€€€€€€€€€€€€€€€€",
];

/// 0001-01-01 and 9999-12-31, the range that every engine can show.
const DAYS: (i64, i64) = (-719_162, 2_932_896);
const MICROS_PER_DAY: i64 = 86_400_000_000;

/// How many cases a seeded test runs: `PROPTEST_CASES`, or else `default`.
pub fn cases(default: u64) -> u64 {
    std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok()).unwrap_or(default)
}

/// The types that are not nested, variant and void aside. Each can partition a table.
pub fn primitive_types() -> Vec<DataType> {
    use DataType::*;
    let decimals = [(5, 2), (18, 0), (20, 20), (38, 10)]
        .map(|(precision, scale)| Decimal { precision, scale });
    let plain = [
        String,
        Long,
        Integer,
        Short,
        Byte,
        Float,
        Double,
        Boolean,
        Binary,
        Date,
        Timestamp,
        TimestampNtz,
    ];
    plain.into_iter().chain(decimals).collect()
}

/// A schema with a nullable column of each primitive type, then a struct, an array and a map.
pub fn every_type() -> Schema {
    let name = |data_type: &DataType| {
        format!("c_{data_type}").replace(['(', ','], "_").replace([')', ' '], "")
    };
    let primitives = primitive_types().into_iter().map(|of| Field::new(name(&of), of, true));
    let point = Schema::new([
        Field::new("x", DataType::Double, true),
        Field::new("label", DataType::String, true),
    ]);
    let nested = [
        Field::new("c_struct", DataType::Struct(point.clone()), true),
        Field::new("c_array", DataType::array(DataType::Long), true),
        Field::new("c_map", DataType::map(DataType::String, DataType::Struct(point)), true),
    ];
    Schema::new(primitives.chain(nested))
}

/// Makes schemas and data. The same seed and calls give the same results.
pub struct Generator {
    rng: StdRng,
}

impl Generator {
    /// A generator that `seed` determines.
    pub fn new(seed: u64) -> Self {
        Self { rng: StdRng::seed_from_u64(seed) }
    }

    /// Its random numbers, for a test's other choices.
    pub fn rng(&mut self) -> &mut StdRng {
        &mut self.rng
    }

    /// A schema of the columns `c0`, `c1` and so on, some NOT NULL, nested at most `depth` deep.
    pub fn schema(&mut self, columns: usize, depth: usize) -> Schema {
        let field = |index| {
            let field =
                Field::new(format!("c{index}"), self.data_type(depth), self.rng.random_bool(0.8));
            // The way through Arrow lifts every NOT NULL that a table may not have.
            Field::from_arrow(&field.to_arrow()).expect("a generated type is a Delta type")
        };
        Schema::new((0..columns).map(field))
    }

    /// Any type but variant and void, nested at most `depth` deep.
    pub fn data_type(&mut self, depth: usize) -> DataType {
        match self.rng.random_range(if depth == 0 { 3..9 } else { 0..9 }) {
            0 => {
                let columns = self.rng.random_range(1..4);
                DataType::Struct(self.schema(columns, depth - 1))
            }
            1 => DataType::Array {
                element: Box::new(self.data_type(depth - 1)),
                contains_null: self.rng.random(),
            },
            2 => DataType::Map {
                key: Box::new(self.pick(&[DataType::String, DataType::Long])),
                value: Box::new(self.data_type(depth - 1)),
                value_contains_null: self.rng.random(),
            },
            _ => self.pick(&primitive_types()),
        }
    }

    /// A batch of `schema` in canonical Arrow types.
    pub fn batch(&mut self, schema: &Schema, rows: usize) -> RecordBatch {
        let columns =
            schema.fields.iter().map(|field| self.array(&field.data_type, field.nullable, rows));
        RecordBatch::try_new(schema.to_arrow(), columns.collect())
            .expect("the columns match the schema")
    }

    /// A batch that a table gives back unchanged: its partition columns have a few values each, and
    /// none that the log cannot hold.
    pub fn table_batch(&mut self, config: &TableConfig, rows: usize) -> RecordBatch {
        let mut columns = self.batch(config.schema(), rows).columns().to_vec();
        for &index in config.partition_indices() {
            let Field { data_type, nullable, .. } = &config.schema().fields[index];
            let texts: Vec<_> = (0..3).map(|_| self.pick(AWKWARD_STRINGS)).collect();
            let few: ArrayRef = match data_type {
                DataType::String => Arc::new(StringArray::from(texts)),
                DataType::Binary => Arc::new(BinaryArray::from_iter_values(texts)),
                other => self.array(other, false, 3),
            };
            let nulls = self.nulls(*nullable, rows);
            let picks =
                UInt32Array::new((0..rows).map(|_| self.rng.random_range(0..3)).collect(), nulls);
            columns[index] = take(&few, &picks, None).expect("the picks are in range");
        }
        RecordBatch::try_new(config.arrow_schema().clone(), columns)
            .expect("the columns match the schema")
    }

    /// An array of the canonical Arrow type, with no, some or only nulls if it is `nullable`.
    pub fn array(&mut self, data_type: &DataType, nullable: bool, rows: usize) -> ArrayRef {
        let nulls = self.nulls(nullable, rows);
        match (data_type, data_type.to_arrow()) {
            (DataType::Struct(schema), Arrow::Struct(fields)) => Arc::new(StructArray::new(
                fields,
                self.batch(schema, rows).columns().to_vec(),
                nulls,
            )),
            (DataType::Array { element, contains_null }, Arrow::List(field)) => {
                let offsets = self.offsets(nulls.as_ref(), rows);
                let values = self.array(element, *contains_null, offsets[rows] as usize);
                Arc::new(ListArray::new(field, offsets, values, nulls))
            }
            (DataType::Map { key, value, value_contains_null }, Arrow::Map(entries, _)) => {
                let Arrow::Struct(fields) = entries.data_type().clone() else {
                    unreachable!("entries are a struct")
                };
                let offsets = self.offsets(nulls.as_ref(), rows);
                // A map's keys must differ.
                let numbers = Int64Array::from_iter_values(
                    offsets.lengths().flat_map(|length| 0..length as i64),
                );
                let keys =
                    arrow::compute::cast(&numbers, &key.to_arrow()).expect("a number makes a key");
                let values = self.array(value, *value_contains_null, keys.len());
                let pairs = StructArray::new(fields, vec![keys, values], None);
                Arc::new(MapArray::new(entries, offsets, pairs, nulls, false))
            }
            (DataType::Variant, Arrow::Struct(fields)) => {
                let values: [&[u8]; 4] = [&[0x00], &[0x04], &[0x0c, 42], b"\x09hi"];
                let values = BinaryArray::from_iter_values((0..rows).map(|_| self.pick(&values)));
                let no_keys = BinaryArray::from_iter_values(vec![[1, 0, 0]; rows]);
                Arc::new(StructArray::new(fields, vec![Arc::new(no_keys), Arc::new(values)], nulls))
            }
            (DataType::Void, _) => Arc::new(NullArray::new(rows)),
            _ => {
                // Few distinct values lead a writer to a dictionary, many away from it.
                let distinct = self.pick(&[1, 4, rows.max(1), rows.max(1)]);
                let values = self.values(data_type, distinct);
                let picks = (0..rows).map(|_| self.rng.random_range(0..distinct as u32)).collect();
                take(&values, &UInt32Array::new(picks, nulls), None)
                    .expect("the picks are in range")
            }
        }
    }

    fn values(&mut self, data_type: &DataType, count: usize) -> ArrayRef {
        let mut integers =
            |min: i128, max: i128| (0..count).map(|_| self.integer(min, max)).collect::<Vec<_>>();
        macro_rules! within {
            ($array:ty, $min:expr, $max:expr) => {
                <$array>::from_iter_values(
                    integers($min.into(), $max.into()).into_iter().map(|n| n as _),
                )
            };
        }
        let micros = (DAYS.0 * MICROS_PER_DAY, (DAYS.1 + 1) * MICROS_PER_DAY - 1);
        match *data_type {
            DataType::Long => Arc::new(within!(Int64Array, i64::MIN, i64::MAX)),
            DataType::Integer => Arc::new(within!(Int32Array, i32::MIN, i32::MAX)),
            DataType::Short => Arc::new(within!(Int16Array, i16::MIN, i16::MAX)),
            DataType::Byte => Arc::new(within!(Int8Array, i8::MIN, i8::MAX)),
            DataType::Date => Arc::new(within!(Date32Array, DAYS.0, DAYS.1)),
            DataType::Timestamp => Arc::new(
                within!(TimestampMicrosecondArray, micros.0, micros.1).with_timezone("UTC"),
            ),
            DataType::TimestampNtz => {
                Arc::new(within!(TimestampMicrosecondArray, micros.0, micros.1))
            }
            DataType::Decimal { precision, .. } => {
                let most = 10i128.pow(precision.into()) - 1;
                Arc::new(
                    Decimal128Array::from(integers(-most, most))
                        .with_data_type(data_type.to_arrow()),
                )
            }
            DataType::Float => {
                Arc::new(Float32Array::from_iter_values((0..count).map(|_| self.float() as f32)))
            }
            DataType::Double => {
                Arc::new(Float64Array::from_iter_values((0..count).map(|_| self.float())))
            }
            DataType::Boolean => Arc::new(BooleanArray::from_iter(
                (0..count).map(|_| Some(self.rng.random::<bool>())),
            )),
            DataType::String => {
                Arc::new(StringArray::from_iter_values((0..count).map(|_| self.text())))
            }
            DataType::Binary => {
                Arc::new(BinaryArray::from_iter_values((0..count).map(|_| self.bytes())))
            }
            _ => unreachable!("{data_type} is not primitive"),
        }
    }

    fn integer(&mut self, min: i128, max: i128) -> i128 {
        match self.rng.random_range(0..10) {
            0 => self.pick(&[min, max, 0, -1]),
            1..5 => self.rng.random_range(-100..=100).clamp(min, max),
            _ => self.rng.random_range(min..=max),
        }
    }

    fn float(&mut self) -> f64 {
        match self.rng.random_range(0..20) {
            0 => self.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]),
            1 => self.pick(&[0.0, -0.0, f64::MAX, f64::MIN_POSITIVE, 5e-324, 0.1]),
            2..10 => f64::from(self.rng.random_range(-400..400)) / 4.0,
            _ => self.rng.random_range(-1.0..1.0) * 10f64.powi(self.rng.random_range(-30..30)),
        }
    }

    fn text(&mut self) -> String {
        match self.rng.random_range(0..10) {
            0 => String::new(),
            1..4 => (0..self.rng.random_range(1..4)).map(|_| self.pick(AWKWARD_STRINGS)).collect(),
            _ => (0..self.rng.random_range(1..12))
                .map(|_| self.rng.random_range('a'..='z'))
                .collect(),
        }
    }

    fn bytes(&mut self) -> Vec<u8> {
        let length = self.pick(&[0, 1, 3, 8, 70]);
        (0..length).map(|_| self.pick(&[0x00, 0x01, 0x61, 0x80, 0xff])).collect()
    }

    fn nulls(&mut self, nullable: bool, rows: usize) -> Option<NullBuffer> {
        let share = self.pick(&[0.0, 0.0, 0.1, 0.1, 0.1, 0.5, 0.5, 1.0]);
        (nullable && share > 0.0).then(|| (0..rows).map(|_| !self.rng.random_bool(share)).collect())
    }

    fn offsets(&mut self, nulls: Option<&NullBuffer>, rows: usize) -> OffsetBuffer<i32> {
        let length = |row| {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                0
            } else {
                self.rng.random_range(0..4)
            }
        };
        OffsetBuffer::from_lengths((0..rows).map(length))
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).expect("there are choices").clone()
    }
}
