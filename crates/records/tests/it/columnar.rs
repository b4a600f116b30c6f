//! Arrow and Parquet inputs.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Decimal256Array, Float64Array, Int32Array, Int64Array, LargeStringArray, ListArray,
    RecordBatch, RecordBatchIterator, TimestampNanosecondArray, UInt8Array,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{Field, i256};
use arrow::ipc::writer::{FileWriter, StreamWriter};
use deltaic_records::{Data, Format};
use parquet::data_type::ByteArrayType;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::common::*;
use crate::saved_files::gzip;

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

pub fn sample(ids: std::ops::Range<u8>) -> RecordBatch {
    let names = LargeStringArray::from_iter_values(ids.clone().map(|id| format!("n{id}")));
    batch([("ID", Arc::new(UInt8Array::from_iter_values(ids))), ("name", Arc::new(names))])
}

/// The batches as a Parquet file, an Arrow file and an Arrow stream.
pub fn encoded(batches: &[RecordBatch]) -> [Vec<u8>; 3] {
    let schema = batches[0].schema();
    let mut parquet =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), schema.clone(), None).unwrap();
    let mut file = FileWriter::try_new(Vec::new(), &schema).unwrap();
    let mut stream = StreamWriter::try_new(Vec::new(), &schema).unwrap();
    for batch in batches {
        parquet.write(batch).unwrap();
        file.write(batch).unwrap();
        stream.write(batch).unwrap();
    }
    [parquet.into_inner().unwrap(), file.into_inner().unwrap(), stream.into_inner().unwrap()]
}

#[test]
fn every_format_is_known_by_its_content_from_files_and_pipes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("input");
    for bytes in encoded(&[sample(199..200), sample(200..201)]) {
        for bytes in [gzip(&bytes), bytes] {
            std::fs::write(&path, &bytes).unwrap();
            for data in [Data::file(path.clone()), piped(bytes)] {
                let read = infer(data);
                assert_eq!(read.table_schema, "ID short NOT NULL, name string NOT NULL");
                assert_eq!(read.rows, ["199|n199", "200|n200"]);
            }
        }
    }
}

#[test]
fn a_file_that_is_cut_short_is_an_error() {
    for bytes in encoded(&[sample(0..200)]) {
        assert_has(&error(piped(&bytes[..bytes.len() - 100]), &new_table()), &["pipe"]);
    }
}

#[test]
fn files_joined_end_to_end_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("joined");
    let numbers = |ids| batch([("id", Arc::new(Int64Array::from_iter_values(ids)))]);
    let sizes = [(0..10, 10..20), (0..300_000, 0..1), (0..1, 0..300_000), (0..10, 0..0)];
    for (first, last) in sizes {
        for (first, last) in encoded(&[numbers(first)]).into_iter().zip(encoded(&[numbers(last)])) {
            let joined = [first, last].concat();
            std::fs::write(&path, &joined).unwrap();
            assert_has(&error(Data::file(path.clone()), &new_table()), &["joined", "of its own"]);
            assert_has(&error(piped(joined), &new_table()), &["pipe", "of its own"]);
        }
    }
}

#[test]
fn a_value_that_spells_the_magic_number_twice_is_no_joint() {
    let values = ["PAR1PAR1", "two: PAR1PAR1", "ARROW1ARROW1", "two: ARROW1ARROW1"];
    let texts = batch([("text", Arc::new(LargeStringArray::from_iter_values(values)))]);
    for bytes in encoded(&[texts]) {
        assert_eq!(infer(piped(bytes)).rows, values);
    }
}

#[test]
fn batches_take_the_names_and_types_of_the_table() {
    let read =
        read(Data::batches([sample(1..2)]), &table("name string, other date, id long")).unwrap();
    assert_eq!((read.schema.as_str(), read.rows[0].as_str()), ("name string, id long", "n1|1"));
    assert_has(
        &error(Data::batches([sample(1..2)]), &table("id long")),
        &["`name`", "evolve(true)"],
    );
    assert_has(&error(Data::batches([sample(1..2)]), &table("id date, name string")), &["`id`"]);
}

#[test]
fn a_double_with_a_fraction_never_becomes_a_long() {
    let data =
        || Data::batches([batch([("a", Arc::new(Float64Array::from(vec![1.0, 2.7, 3.0, 4.5])))])]);
    assert_has(&error(data(), &evolving("a long")), &["row 2", "`a`", "2.7"]);
    let rejects = tempfile::NamedTempFile::new().unwrap();
    let read = read(
        with(data(), |options| options.rejects = Some(rejects.path().into())),
        &table("a long"),
    )
    .unwrap();
    assert_eq!((read.rows, read.rejected), (vec!["1".to_owned(), "3".to_owned()], 2));
}

#[test]
fn inputs_of_different_schemas_are_joined() {
    let [narrow, ..] = encoded(&[batch([("a", Arc::new(Int32Array::from(vec![1])))])]);
    let [wide, ..] = encoded(&[batch([
        ("A", Arc::new(Int64Array::from(vec![1 << 40]))),
        ("b", Arc::new(Int32Array::from(vec![2]))),
    ])]);
    let read = infer(piped(narrow).chain(piped(wide)).chain(csv("c,b\nx,3")));
    assert_eq!(read.table_schema, "a long, b integer, c string");
    assert_eq!(read.rows, ["1|~|~", "1099511627776|2|~", "~|3|x"]);
}

#[test]
fn a_reader_that_fails_or_panics_is_not_taken_for_finished() {
    let batches =
        (0..3).map(|index| if index < 2 { Ok(sample(0..1)) } else { panic!("broken reader") });
    let reader = RecordBatchIterator::new(batches, sample(0..1).schema());
    assert_has(&error(Data::reader(Box::new(reader)), &new_table()), &["gave up"]);
}

#[test]
fn strings_and_numbers_are_coerced_as_in_text() {
    let data = |id: &str| {
        let data = Data::batches([batch([
            ("id", Arc::new(LargeStringArray::from(vec!["1", id]))),
            ("code", Arc::new(Int32Array::from(vec![Some(5), None]))),
            ("at", Arc::new(arrow::array::TimestampSecondArray::from(vec![0, 3600]))),
        ])]);
        with(data, |options| options.timezone = Some("+01:00".into()))
    };
    let target = table("id long, code string, at timestamp");
    let rows = read(data("42"), &target).unwrap().rows;
    assert_eq!(rows, ["1|5|1969-12-31T23:00:00Z", "42|~|1970-01-01T00:00:00Z"]);
    assert_has(&error(data("007"), &target), &["row 2", "`id`", "007"]);
}

#[test]
fn a_stream_is_whole_only_with_its_end_marker() {
    let [.., stream] = encoded(&[sample(0..2), sample(2..4)]);
    for length in 8..stream.len() {
        let cut = with(piped(&stream[..length]), |options| options.format = Some(Format::Arrow));
        assert_has(&error(cut, &new_table()), &["cut short"]);
    }
    assert_has(&error(piped(stream.repeat(2)), &new_table()), &["more data follows"]);
}

#[test]
fn a_stream_of_the_other_byte_order_is_refused() {
    // The continuation, the length, and a message whose schema says only that it is big-endian.
    let words: [u32; 15] = [
        !0,
        52,
        16,
        0x000c_000a,
        0x0006_0004,
        8,
        12,
        0x0001_0004,
        12,
        0x000c_0008,
        0x0008_0004,
        8,
        1,
        4,
        0,
    ];
    let stream: Vec<u8> =
        words.iter().chain(&[!0, 0]).flat_map(|word| word.to_le_bytes()).collect();
    assert_has(&error(piped(stream), &new_table()), &["byte order"]);
}

#[test]
fn nanoseconds_are_refused_at_any_depth_unless_they_are_zero_or_may_go() {
    let nested = |nanos: i64| {
        let times: ArrayRef = Arc::new(TimestampNanosecondArray::from(vec![0, nanos]));
        let element = Field::new("item", times.data_type().clone(), true);
        let lists = ListArray::new(element.into(), OffsetBuffer::from_lengths([1, 1]), times, None);
        encoded(&[batch([("at", Arc::new(lists))])])
    };
    for (whole, finer) in nested(-1000).into_iter().zip(nested(-1)) {
        let expected = ["[1970-01-01T00:00:00]", "[1969-12-31T23:59:59.999999]"];
        assert_eq!(infer(piped(whole)).rows, expected);
        assert_has(&error(piped(finer.clone()), &new_table()), &["row 2", "truncate_nanos(true)"]);
        assert_eq!(infer(with(piped(finer), |it| it.truncate_nanos = true)).rows, expected);
    }
}

#[test]
fn a_decimal_too_wide_for_delta_lands_where_its_values_fit() {
    let wide = |text: &str| {
        let value = i256::from_string(text).unwrap();
        let array = Decimal256Array::from(vec![value]).with_precision_and_scale(76, 32).unwrap();
        Data::batches([batch([("d", Arc::new(array))])])
    };
    let one_and_a_half = format!("15{}", "0".repeat(31));
    assert_eq!(
        read(wide(&one_and_a_half), &table("d decimal(38,10)")).unwrap().rows,
        ["1.5000000000"]
    );
    assert_has(&error(wide("1"), &table("d decimal(38,10)")), &["row 1", "without loss"]);
    assert_has(&error(wide(&one_and_a_half), &new_table()), &["38 digits", "schema(..)"]);
}

/// A Parquet file of one row, whose one column of bytes has this Parquet type.
fn annotated(column: &str) -> Data {
    let schema = parse_message_type(&format!("message m {{ required {column}; }}")).unwrap();
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut writer = group.next_column().unwrap().unwrap();
    writer.typed::<ByteArrayType>().write_batch(&["red".into()], None, None).unwrap();
    writer.close().unwrap();
    group.close().unwrap();
    piped(file.into_inner().unwrap())
}

#[test]
fn logical_types_of_parquet_land_as_what_they_mean_or_are_refused_by_name() {
    let read = infer(annotated("binary x (ENUM)"));
    assert_eq!((read.schema.as_str(), read.rows[0].as_str()), ("x string", "red"));
    let bson = || annotated("binary x (BSON)");
    assert_has(&error(bson(), &new_table()), &["`x`", "BSON", "schema(..)"]);
    assert_has(&error(bson(), &table("x binary")), &["`x`", "BSON"]);
    assert_eq!(infer(with(bson(), |it| it.schema = Some(ddl("x binary")))).rows, ["726564"]);
    let other_system = error(annotated("binary x (GEOMETRY)"), &table("x geometry(3857)"));
    assert_has(&other_system, &["`x`", "OGC:CRS84", "EPSG:3857"]);
}
