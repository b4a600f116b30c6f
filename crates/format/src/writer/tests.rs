use std::sync::Arc;

use arrow::array::*;
use arrow::compute::concat_batches;
use arrow::datatypes::{Float64Type, Int32Type};
use bytes::Bytes;
use deltaic_storage::Context;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection, RowSelector,
};
use parquet::basic::{ColumnOrder, Compression};
use parquet::file::metadata::PageIndexPolicy;

use super::*;

fn open(bytes: Bytes) -> ParquetRecordBatchReaderBuilder<Bytes> {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
    ParquetRecordBatchReaderBuilder::try_new_with_options(bytes, options).unwrap()
}

fn read(file: ParquetRecordBatchReaderBuilder<Bytes>) -> RecordBatch {
    let schema = file.schema().clone();
    let batches: Vec<_> =
        file.with_batch_size(1 << 20).build().unwrap().map(Result::unwrap).collect();
    concat_batches(&schema, &batches).unwrap()
}

fn encode(batch: &RecordBatch, options: &EncodeOptions) -> Bytes {
    encode_file(batch.schema(), &split_by_weight(batch, 7_001, usize::MAX), options).unwrap()
}

fn one_column(array: impl Array + 'static) -> RecordBatch {
    RecordBatch::try_from_iter([("x", Arc::new(array) as ArrayRef)]).unwrap()
}

fn decimals(precision: u8, values: impl Iterator<Item = Option<i128>>) -> ArrayRef {
    let values: arrow::array::Decimal128Array = values.collect();
    Arc::new(values.with_precision_and_scale(precision, 2).unwrap())
}

/// Columns that between them take every path: plain, dictionary, runs, nulls, and a nested one.
fn mixed(rows: usize) -> RecordBatch {
    let noise = |row: usize| (row as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20;
    let sometimes = |row: usize| (noise(row) % 7 != 0).then_some(noise(row));
    let all = || 0..rows;
    let lists = all().map(|row| sometimes(row).map(|n| vec![Some(n as i32); row % 3]));
    let columns: [(_, ArrayRef); 12] = [
        ("id", Arc::new(Int64Array::from_iter_values(all().map(|row| row as i64 - 50)))),
        (
            "runs",
            Arc::new(Date32Array::from_iter_values(
                all().map(|row| (row / (1 + row % 997 / 20) % 300) as i32),
            )),
        ),
        (
            "late",
            Arc::new(Int32Array::from_iter(
                all().map(|row| (row > 20_500).then_some(row as i32 % 5)),
            )),
        ),
        (
            "double",
            Arc::new(Float64Array::from_iter(
                all().map(|row| sometimes(row).map(|n| n as f64 - 1e12)),
            )),
        ),
        (
            "float",
            Arc::new(Float32Array::from_iter_values(
                all().map(|row| (noise(row) % 9) as f32 - 4.5),
            )),
        ),
        (
            "few",
            Arc::new(StringArray::from_iter(
                all().map(|row| sometimes(row).map(|n| format!("é{}", n % 700))),
            )),
        ),
        (
            "many",
            Arc::new(StringArray::from_iter_values(
                all().map(|row| format!("user{}", noise(row) >> (row % 40))),
            )),
        ),
        ("price", decimals(15, all().map(|row| sometimes(row).map(|n| i128::from(n) - (1 << 43))))),
        ("rate", decimals(4, all().map(|row| sometimes(row).map(|n| i128::from(n % 11) - 5)))),
        (
            "tiny",
            Arc::new(arrow::array::Int8Array::from_iter_values(all().map(|row| noise(row) as i8))),
        ),
        ("none", Arc::new(BinaryArray::new_null(rows))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

#[test]
fn every_codec_and_page_version_reads_back() {
    let batch = mixed(300);
    let codecs = [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::GZIP(Default::default()),
        Compression::BROTLI(Default::default()),
        Compression::LZ4,
        Compression::LZ4_RAW,
        Compression::ZSTD(Default::default()),
    ];
    for (compression, page_v2) in
        codecs.into_iter().flat_map(|codec| [(codec, false), (codec, true)])
    {
        let file =
            open(encode(&batch, &EncodeOptions { compression, page_v2, ..Default::default() }));
        assert!(
            file.metadata()
                .row_group(0)
                .columns()
                .iter()
                .all(|chunk| chunk.compression() == compression)
        );
        assert_eq!(read(file).columns(), batch.columns(), "{compression:?}");
    }
}

#[test]
fn files_of_any_length_read_back() {
    for rows in [0, 1, 7, 8, 9, 15, 16, 17, 100, 20_000, 20_001] {
        let batch = mixed(rows + 3).slice(3, rows);
        assert_eq!(
            read(open(encode(&batch, &EncodeOptions::default()))).columns(),
            batch.columns()
        );
    }
}

#[test]
fn flat_columns_have_the_statistics_and_page_index_of_the_parquet_crate() {
    let batch = mixed(45_000).project(&Vec::from_iter(0..11)).unwrap();
    let ours = open(encode(&batch, &EncodeOptions::default()));
    let properties =
        parquet::file::properties::WriterProperties::builder().set_write_batch_size(1000).build();
    let mut theirs =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    theirs.write(&batch).unwrap();
    let theirs = open(theirs.into_inner().unwrap().into());
    let facts = |file: &ParquetRecordBatchReaderBuilder<Bytes>, name: &str| {
        let converter =
            StatisticsConverter::try_new(name, file.schema(), file.parquet_schema()).unwrap();
        let (groups, pages) =
            (file.metadata().row_groups(), file.metadata().page_index().unwrap().as_ref());
        vec![
            converter.row_group_mins(groups).unwrap(),
            converter.row_group_maxes(groups).unwrap(),
            Arc::new(converter.row_group_null_counts(groups).unwrap()),
            converter.data_page_mins(pages, &[0]).unwrap(),
            converter.data_page_maxes(pages, &[0]).unwrap(),
            Arc::new(converter.data_page_null_counts(pages, &[0]).unwrap()),
        ]
    };
    for name in ["id", "runs", "late", "double", "float", "few", "many", "price", "rate", "tiny"] {
        assert_eq!(facts(&ours, name), facts(&theirs, name), "{name}");
    }
}

#[tokio::test]
async fn pages_are_found_by_the_index_in_every_row_group() {
    let batch = mixed(50_000);
    let options = EncodeOptions { row_group_rows: 24_000, ..Default::default() };
    let mut writer = ParquetWriter::new(&Context::default(), batch.schema(), &options).unwrap();
    let mut parts = writer.write(batch.clone()).await.unwrap();
    parts.extend(writer.finish().await.unwrap());
    let file = open(parts.concat().into());
    assert_eq!(file.metadata().num_row_groups(), 3);
    let selection = RowSelection::from(vec![RowSelector::skip(45_000), RowSelector::select(4_000)]);
    assert_eq!(
        read(file.with_row_selection(selection)).columns(),
        batch.slice(45_000, 4_000).columns()
    );
}

#[test]
fn dictionaries_are_kept_for_columns_that_repeat() {
    let batch = mixed(10_000);
    let file = open(encode(&batch, &EncodeOptions::default()));
    let chunks = file.metadata().row_group(0).columns().iter();
    let names: Vec<_> = chunks
        .filter(|c| c.dictionary_page_offset().is_some())
        .map(|c| c.column_path().string())
        .collect();
    assert!(
        ["runs", "float", "few"].iter().all(|name| names.contains(&name.to_string())),
        "{names:?}"
    );
    assert!(["id", "double"].iter().all(|name| !names.contains(&name.to_string())), "{names:?}");
}

#[test]
fn a_dictionary_that_outgrows_its_limit_gives_way_to_plain_pages() {
    let values = (0..6_000).map(|row| format!("{:01000}", if row % 2 == 0 { 0 } else { row }));
    let batch = one_column(StringArray::from_iter_values(values));
    let file = open(encode(&batch, &EncodeOptions::default()));
    let chunk = file.metadata().row_group(0).column(0);
    assert!(chunk.dictionary_page_offset().is_some() && chunk.uncompressed_size() > 4_000_000);
    assert_eq!(read(file).columns(), batch.columns());
}

#[test]
fn floats_have_the_classic_order_and_no_bounds_beside_a_nan() {
    let nested = |values: [f64; 2]| {
        one_column(ListArray::from_iter_primitive::<Float64Type, _, _>([Some(values.map(Some))]))
    };
    let flat = |values: [f64; 2]| one_column(Float64Array::from(values.to_vec()));
    for column in [flat, nested] {
        let bounds = |values| {
            let file = open(encode(&column(values), &EncodeOptions::default()));
            assert!(matches!(
                file.metadata().file_metadata().column_order(0),
                ColumnOrder::TYPE_DEFINED_ORDER(_)
            ));
            let statistics = file.metadata().row_group(0).column(0).statistics().unwrap();
            [statistics.min_bytes_opt(), statistics.max_bytes_opt()]
                .map(|bound| bound.map(<[u8]>::to_vec))
        };
        assert_eq!(bounds([1.0, f64::NAN]), [None, None]);
        let bytes = |bound: f64| Some(bound.to_le_bytes().to_vec());
        for exact in [[0.0, 2.0], [-0.0, 2.0], [-2.0, -0.0], [-0.0, 0.0]] {
            assert_eq!(bounds(exact), exact.map(bytes));
            assert_eq!(bounds([exact[1], exact[0]]), exact.map(bytes));
        }
    }
}

#[test]
fn cut_bounds_still_bound() {
    for value in [
        "a".repeat(100),
        "€".repeat(40),
        "\u{d7ff}".repeat(40),
        format!("x{}", char::MAX.to_string().repeat(30)),
    ] {
        let file = open(encode(
            &one_column(StringArray::from(vec![value.clone()])),
            &EncodeOptions::default(),
        ));
        let statistics = file.metadata().row_group(0).column(0).statistics().unwrap();
        let (min, max) = (statistics.min_bytes_opt().unwrap(), statistics.max_bytes_opt().unwrap());
        assert!(
            str::from_utf8(min).unwrap() < value.as_str()
                && value.as_str() < str::from_utf8(max).unwrap()
        );
        assert!(min.len() <= 64 && !statistics.min_is_exact() && !statistics.max_is_exact());
    }
}

#[test]
fn row_groups_end_at_their_limits_and_at_boundaries() {
    let sizes = |mut grouper: Grouper| {
        let batch = one_column(Int64Array::from_iter_values(0..7));
        let mut groups: Vec<_> = (0..3).flat_map(|_| grouper.push(batch.clone())).collect();
        groups.extend(grouper.flush());
        groups.iter().map(|rows| rows.count).collect::<Vec<_>>()
    };
    assert_eq!(sizes(Grouper::new(1000, 9, None)), [9, 9, 3]);
    assert_eq!(sizes(Grouper::new(8 * 5, 100, None)), [5, 5, 5, 5, 1]);
    assert_eq!(sizes(Grouper::new(1000, 6, Some(10))), [6, 4, 6, 4, 1]);
    assert_eq!(sizes(Grouper::new(1, 100, None)), [1; 21]);
}

#[test]
fn differences_are_stored_and_copied_only_under_parquet_2() {
    let batch = one_column(Int64Array::from_iter_values(0..100_000));
    let (classic, newer) =
        (EncodeOptions::default(), EncodeOptions { page_v2: true, ..Default::default() });
    let metadata = |options| open(encode(&batch, options)).metadata().as_ref().clone();
    let has_differences = |options| {
        let mut encodings =
            metadata(options).row_group(0).column(0).encodings().collect::<Vec<_>>().into_iter();
        encodings.any(|encoding| encoding == parquet::basic::Encoding::DELTA_BINARY_PACKED)
    };
    assert!(!has_differences(&classic) && has_differences(&newer));

    // Files of version 1 that hold differences exist, and must be encoded anew.
    let about = metadata(&classic).file_metadata().clone();
    let mixed = parquet::file::metadata::ParquetMetaData::new(
        about,
        metadata(&newer).row_groups().to_vec(),
    );
    let encoder = Encoder::new(batch.schema(), &classic).unwrap();
    assert!(encoder.can_copy(&metadata(&classic)) && !encoder.can_copy(&mixed));
}

#[test]
fn a_dictionary_tells_apart_strings_with_like_ends() {
    let alike =
        ["", "\0", "a", "aa", "aaa", "aba", "aaaa", "aaaaa", "aaaaaaaa", "aaaaaaaaa", "aaaabaaaa"];
    let batch = one_column(StringArray::from_iter_values(alike.repeat(50)));
    assert_eq!(read(open(encode(&batch, &EncodeOptions::default()))).columns(), batch.columns());
}
