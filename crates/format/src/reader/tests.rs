use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Date32Array, Int32Array, Int64Array, RecordBatch, StringArray,
    TimestampMillisecondArray, TimestampNanosecondArray,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::{
    DataType, Date32Type, Field, Int32Type, Schema, TimeUnit, TimestampMicrosecondType,
};
use deltaic_protocol::{ErrorKind, Result};
use deltaic_storage::{Context, StoredFile, TableStore};
use deltaic_testkit::generate::{Generator, cases, every_type};
use deltaic_testkit::store::CountingStore;
use futures::TryStreamExt;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::data_type::{self, Int96};
use parquet::file::metadata::{KeyValue, ParquetMetaDataWriter};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;

use super::*;

fn encode(batch: &RecordBatch, properties: WriterPropertiesBuilder) -> Vec<u8> {
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn one_column(array: ArrayRef, properties: WriterPropertiesBuilder) -> Vec<u8> {
    encode(&RecordBatch::try_from_iter([("c", array)]).unwrap(), properties)
}

/// A file of one leaf, in a form that the Arrow writer does not make.
fn handmade(message: &str, write: impl FnOnce(&mut SerializedColumnWriter)) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(message).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    write(&mut column);
    column.close().unwrap();
    group.close().unwrap();
    file.into_inner().unwrap()
}

async fn open(bytes: Vec<u8>) -> Result<ParquetFile> {
    ParquetFile::open(StoredFile::from_bytes("a.parquet", bytes.into()), &Context::simulated(1))
        .await
}

async fn read(file: &ParquetFile, schema: Arc<Schema>) -> Result<RecordBatch> {
    let batches: Vec<_> =
        file.read(&file.project(schema.clone(), MatchBy::Name)?).try_collect().await?;
    Ok(concat_batches(&schema, &batches)?)
}

async fn read_as(bytes: Vec<u8>, data_type: DataType) -> Result<ArrayRef> {
    let schema = Arc::new(Schema::new(vec![Field::new("c", data_type, true)]));
    Ok(read(&open(bytes).await?, schema).await?.column(0).clone())
}

async fn micros(bytes: Vec<u8>) -> Vec<i64> {
    let array =
        read_as(bytes, DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))).await;
    array.unwrap().as_primitive::<TimestampMicrosecondType>().values().to_vec()
}

#[tokio::test]
async fn every_type_is_read_in_every_codec_and_page_version() {
    let batch = Generator::new(1).batch(&every_type(), 50);
    for codec in ["uncompressed", "snappy", "gzip(1)", "brotli(1)", "lz4", "lz4_raw", "zstd(1)"] {
        for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
            let codec: Compression = codec.parse().unwrap();
            let properties =
                WriterProperties::builder().set_compression(codec).set_writer_version(version);
            let file = open(encode(&batch, properties)).await.unwrap();
            assert_eq!(read(&file, batch.schema()).await.unwrap(), batch, "{codec}");
        }
    }
}

#[tokio::test]
async fn int96_reaches_the_year_9999() {
    let file = handmade("message m { required int96 c; }", |column| {
        let last_day = Int96::from(vec![1000, 0, 5_373_484]);
        column.typed::<data_type::Int96Type>().write_batch(&[last_day], None, None).unwrap();
    });
    assert_eq!(micros(file).await, [253_402_214_400_000_001]);
}

#[tokio::test]
async fn other_time_units_become_microseconds_rounding_down() {
    let millis = one_column(
        Arc::new(TimestampMillisecondArray::from(vec![-1, 2])),
        WriterProperties::builder(),
    );
    assert_eq!(micros(millis).await, [-1000, 2000]);
    let nanos = one_column(
        Arc::new(TimestampNanosecondArray::from(vec![-1, 1999])),
        WriterProperties::builder(),
    );
    assert_eq!(micros(nanos).await, [-1, 1]);
}

#[tokio::test]
async fn lists_in_the_old_layouts_are_lists() {
    let list = DataType::List(Arc::new(Field::new("element", DataType::Int32, true)));
    for layout in ["required group c (LIST) { repeated int32 array; }", "repeated int32 c;"] {
        let file = handmade(&format!("message m {{ {layout} }}"), |column| {
            let column = column.typed::<data_type::Int32Type>();
            column.write_batch(&[4, 5], Some(&[1, 1, 0]), Some(&[0, 1, 0])).unwrap();
        });
        let lists = read_as(file, list.clone()).await.unwrap();
        assert_eq!(lists.as_list::<i32>().value_offsets(), [0, 2, 2]);
        assert_eq!(lists.as_list::<i32>().values().as_primitive::<Int32Type>().values(), &[4, 5]);
    }
}

#[tokio::test]
async fn dates_that_spark_wrote_in_the_hybrid_calendar_keep_their_names() {
    for (version, marker, day) in
        [("2.4.8", "", -719_162), ("3.5.0", "legacyDateTime", -719_162), ("3.5.0", "", -719_164)]
    {
        let entry = |key: &str, value: &str| {
            KeyValue::new(format!("org.apache.spark.{key}"), value.to_owned())
        };
        let entries = vec![entry("version", version), entry(marker, "")];
        let properties = WriterProperties::builder().set_key_value_metadata(Some(entries));
        let file = one_column(Arc::new(Date32Array::from(vec![-719_164])), properties);
        assert_eq!(
            read_as(file, DataType::Date32).await.unwrap().as_primitive::<Date32Type>().value(0),
            day
        );
    }
}

#[tokio::test]
async fn a_value_is_never_changed_to_fit_another_type() {
    let longs = one_column(Arc::new(Int64Array::from(vec![1 << 40])), WriterProperties::builder());
    for wanted in [DataType::Int32, DataType::Float64, DataType::Utf8, DataType::Decimal128(10, 0)]
    {
        let error = read_as(longs.clone(), wanted).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains("`c`"), "{error}");
    }
}

#[tokio::test]
async fn strings_can_be_decoded_as_views() {
    let file = one_column(Arc::new(StringArray::from(vec!["a"])), WriterProperties::builder());
    assert_eq!(read_as(file, DataType::Utf8View).await.unwrap().as_string_view().value(0), "a");
}

#[tokio::test]
async fn damage_anywhere_in_a_file_never_panics_and_any_error_names_the_file() {
    let batch = Generator::new(2).batch(&every_type(), 20);
    let sound = encode(&batch, WriterProperties::builder());
    let (context, mut errors) = (Context::simulated(3), 0);
    for _ in 0..cases(300) {
        let mut bytes = sound.clone();
        bytes[context.random_u64() as usize % sound.len()] ^= 1 << (context.random_u64() % 8);
        let answer = async { read(&open(bytes).await?, batch.schema()).await }.await;
        if let Err(error) = answer {
            assert!(
                error.to_string().starts_with("a.parquet") && error.kind() != ErrorKind::Internal,
                "{error:?}"
            );
            errors += 1;
        }
    }
    assert!(errors > 0);
    for length in [0, 11, sound.len() - 1] {
        assert_eq!(open(sound[..length].to_vec()).await.err().unwrap().kind(), ErrorKind::Corrupt);
    }
}

#[test]
fn a_panic_in_a_decoder_is_an_error() {
    let error = guarded::<()>(|| panic!("index out of bounds")).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Corrupt && error.to_string().contains("index out of bounds")
    );
}

/// Three columns of 2.4 MB in all a row group, in pages of 1,000 rows.
async fn large_file(
    row_groups: i32,
    context: &Context,
) -> (Arc<CountingStore>, ParquetFile, RecordBatch) {
    const ROWS: i32 = 200_000;
    let column =
        |name| (name, Arc::new(Int32Array::from_iter_values(0..ROWS * row_groups)) as ArrayRef);
    let batch = RecordBatch::try_from_iter(["a", "b", "c"].map(column)).unwrap();
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_max_row_group_row_count(Some(ROWS as usize))
        .set_write_batch_size(1000)
        .set_data_page_row_count_limit(1000);
    let (counting, bytes) = (CountingStore::in_memory(), encode(&batch, properties));
    let (store, size) = (TableStore::in_store(counting.clone(), context), bytes.len() as u64);
    store.put("f", bytes.into()).await.unwrap();
    counting.reset();
    let file = ParquetFile::open(store.file_at("f", Some(size)).unwrap(), context).await.unwrap();
    (counting, file, batch)
}

#[tokio::test]
async fn threads_give_the_rows_in_order_with_one_request_a_row_group() {
    let context = Context::builder().threads(3).build();
    let (counting, file, batch) = large_file(2, &context).await;
    assert_eq!(read(&file, batch.schema()).await.unwrap(), batch);
    assert_eq!(counting.counts().total(), 3);
}

#[tokio::test]
async fn a_row_group_larger_than_the_budget_is_fetched_in_windows_as_it_is_consumed() {
    let context = Context::builder().threads(2).memory_budget(1 << 20).build();
    let (counting, file, batch) = large_file(1, &context).await;
    let windows = file.windows(0, &file.project_all());
    assert!(windows.len() > 4 && windows.iter().all(|window| window.bytes < 1 << 18));
    let mut batches = file.read(&file.project_all());
    let mut found = vec![batches.try_next().await.unwrap().unwrap()];
    // The footer, and for one or two windows their page index and their pages.
    assert!(counting.counts().gets <= 5, "{:?}", counting.counts());
    found.extend(batches.try_collect::<Vec<_>>().await.unwrap());
    assert_eq!(concat_batches(&batch.schema(), &found).unwrap(), batch);
}

#[tokio::test]
async fn a_dictionary_offset_of_zero_means_no_dictionary() {
    let values: ArrayRef = Arc::new(Int32Array::from(vec![1, 2]));
    let plain = WriterProperties::builder().set_dictionary_enabled(false);
    let mut bytes = one_column(values.clone(), plain);
    let mut footer = open(bytes.clone()).await.unwrap().metadata().clone().into_builder();
    let mut groups = footer.take_row_groups();
    let chunk = &mut groups[0].columns_mut()[0];
    *chunk = chunk.clone().into_builder().set_dictionary_page_offset(Some(0)).build().unwrap();
    ParquetMetaDataWriter::new(&mut bytes, &footer.set_row_groups(groups).build())
        .finish()
        .unwrap();
    assert_eq!(&read_as(bytes, DataType::Int32).await.unwrap(), &values);
}

#[tokio::test]
async fn only_the_pages_of_selected_rows_are_fetched() {
    let (_, file, batch) = large_file(1, &Context::simulated(1)).await;
    let selected =
        BooleanBuffer::collect_bool(batch.num_rows(), |row| row % 50_000 < 100 && row % 2 == 1);
    let decoding = file.fetch(0, &file.project_all(), Some(selected.clone())).await.unwrap();
    assert!(decoding.fetched_bytes() < 50_000, "{}", decoding.fetched_bytes());
    let found = concat_batches(&batch.schema(), &decoding.collect::<Result<Vec<_>>>().unwrap());
    assert_eq!(found.unwrap(), filter_record_batch(&batch, &selected.into()).unwrap());
}

#[tokio::test]
async fn a_large_local_file_reads_the_same_page_by_page_and_says_when_it_is_cut() {
    let rows = 0..300_000i64;
    let noise = rows.clone().map(|row| row.wrapping_mul(0x2545_f491_4f6c_dd1d));
    let codes = rows.map(|row| (row % 11 > 0).then(|| format!("é{}", row % 300)));
    let batch = RecordBatch::try_from_iter([
        ("noise", Arc::new(Int64Array::from_iter_values(noise)) as ArrayRef),
        ("code", Arc::new(codes.collect::<StringArray>())),
    ])
    .unwrap();
    let stored = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&stored, encode(&batch, WriterProperties::builder())).unwrap();
    let context = Context::default();
    let file =
        ParquetFile::open(StoredFile::local(stored.path(), &context), &context).await.unwrap();
    assert_eq!(read(&file, batch.schema()).await.unwrap(), batch);

    stored.as_file().set_len(1 << 20).unwrap();
    let error = read(&file, batch.schema()).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Corrupt && error.to_string().contains("cut short"),
        "{error}"
    );
}
