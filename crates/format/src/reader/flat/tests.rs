//! Holds the flat decoder to the rows that the `parquet` crate's writer was given.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, concat_batches, filter_record_batch};
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use deltaic_protocol::Result;
use deltaic_storage::{Context, StoredFile};
use deltaic_testkit::generate::cases;
use parquet::arrow::ArrowWriter;
use parquet::basic::Encoding;
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::reader::{MatchBy, ParquetFile};

struct Chance(Context);

impl Chance {
    fn below(&self, end: usize) -> usize {
        self.0.random_u64() as usize % end
    }

    fn one_of<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Bits in runs of some length, of which some share is set.
    fn bits(&self, rows: usize) -> Vec<bool> {
        let (run, per_hundred) =
            (self.one_of(&[1, 1, 13, 2500]), self.one_of(&[0, 2, 50, 97, 100]));
        let runs = (0..rows.div_ceil(run)).map(|_| self.below(100) < per_hundred);
        runs.flat_map(|bit| std::iter::repeat_n(bit, run)).take(rows).collect()
    }

    fn numbers(&self, rows: usize) -> Int64Array {
        let (distinct, run) =
            (self.one_of(&[1, 2, 7, 300, 5000, 900_000]), self.one_of(&[1, 1, 40]));
        let runs = (0..rows.div_ceil(run)).map(|_| self.below(distinct) as i64 - 3);
        let numbers = runs.flat_map(|number| std::iter::repeat_n(number, run));
        numbers.zip(self.bits(rows)).map(|(number, valid)| valid.then_some(number)).collect()
    }

    fn column(&self, data_type: &DataType, rows: usize) -> ArrayRef {
        let numbers = self.numbers(rows);
        let text =
            |number: i64| format!("{}{number}", "é".repeat(number.unsigned_abs() as usize % 40));
        let values: ArrayRef = match data_type {
            DataType::Utf8 | DataType::Binary => {
                Arc::new(numbers.iter().map(|number| number.map(text)).collect::<StringArray>())
            }
            _ => Arc::new(numbers),
        };
        cast(&values, data_type).unwrap()
    }

    fn file(&self, batch: &RecordBatch) -> Vec<u8> {
        let properties = WriterProperties::builder()
            .set_writer_version(
                self.one_of(&[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]),
            )
            .set_encoding(Encoding::PLAIN)
            .set_dictionary_enabled(self.below(4) > 0)
            .set_dictionary_page_size_limit(self.one_of(&[2000, 1 << 20]))
            .set_write_batch_size(self.one_of(&[97, 1024]))
            .set_data_page_row_count_limit(self.one_of(&[100, 3000, 1 << 20]));
        let mut writer =
            ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
        writer.write(batch).unwrap();
        writer.into_inner().unwrap()
    }
}

fn with_views(batch: &RecordBatch) -> RecordBatch {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, column)| {
        let wanted = if *field.data_type() == DataType::Utf8 {
            &DataType::Utf8View
        } else {
            field.data_type()
        };
        (field.name(), cast(column, wanted).unwrap())
    });
    RecordBatch::try_from_iter(columns).unwrap()
}

#[tokio::test]
async fn any_selection_of_any_flat_column_gives_the_rows_that_were_written() {
    use DataType::*;
    let types = [
        Int32,
        Date32,
        Int64,
        Timestamp(TimeUnit::Microsecond, None),
        Float32,
        Float64,
        Decimal128(9, 2),
        Decimal128(18, 4),
        Utf8,
        Binary,
        Boolean,
    ];
    for seed in 0..cases(40) {
        let chance = Chance(Context::simulated(seed));
        let rows = chance.one_of(&[1, 9, 500, 20_000]) + chance.below(64);
        let columns: Vec<_> =
            types.iter().map(|data_type| chance.column(data_type, rows)).collect();
        let fields = columns.iter().zip(0..).map(|(column, number)| {
            let is_nullable = column.null_count() > 0 || chance.below(2) == 0;
            Field::new(format!("c{number}"), column.data_type().clone(), is_nullable)
        });
        let batch =
            RecordBatch::try_new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), columns)
                .unwrap();
        let stored = StoredFile::from_bytes("a.parquet", chance.file(&batch).into());
        let file = ParquetFile::open(stored, &chance.0).await.unwrap();

        for wanted in [batch.clone(), with_views(&batch)] {
            let selected = BooleanBuffer::from(chance.bits(rows));
            let projection = file.project(wanted.schema(), MatchBy::Name).unwrap();
            let decoding = file.fetch(0, &projection, Some(selected.clone())).await.unwrap();
            let found = decoding.collect::<Result<Vec<_>>>().unwrap();
            let expected = filter_record_batch(&wanted, &BooleanArray::from(selected)).unwrap();
            assert!(concat_batches(&wanted.schema(), &found).unwrap() == expected, "seed {seed}");
        }
    }
}

#[test]
fn more_text_than_an_array_holds_is_refused() {
    use super::values::{Strings, Values};
    let word = [&(1u32 << 20).to_le_bytes()[..], &vec![b'a'; 1 << 20]].concat();
    let mut strings = Strings::default();
    strings.set_dictionary(&word.into(), 1).unwrap();
    strings.reserve(2048);
    let error = strings.add_keys(&[0; 2048]).unwrap_err();
    assert!(error.to_string().contains("more than 2 GiB"), "{error}");
}
