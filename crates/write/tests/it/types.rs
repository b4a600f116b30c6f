//! Which Arrow data lands in which columns, and which is refused.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Field, Int64Type, TimeUnit};
use deltaic_protocol::DataType;
use deltaic_write::cast_lossless;
use parquet::basic::{LogicalType, TimeUnit as ParquetUnit};

use crate::fixture::*;

#[tokio::test]
async fn columns_are_found_in_any_order_and_case() {
    let table =
        Table::new("id BIGINT, absent STRING, `Order Date` STRUCT<x: BIGINT, y: STRING, z: DATE>");
    let inner = StructArray::from(batch([("Y", texts(["why"])), ("X", longs([2]))]));
    let rows = batch([("order date", array(inner)), ("ID", longs([1]))]);
    assert_eq!(table.round_trip(rows).await, ["1|NULL|{x: 2, y: why, z: NULL}"]);
}

#[tokio::test]
async fn unknown_and_repeated_columns_are_refused() {
    let table = Table::new("a BIGINT, s STRUCT<x: BIGINT>");
    assert_mentions(
        &table.refusal(batch([("a", longs([1])), ("A", longs([2]))])).await,
        &["`a`", "`A`"],
    );
    assert_mentions(&table.refusal(batch([("b", longs([1]))])).await, &["no column `b`"]);
    let inner = StructArray::from(batch([("y", longs([1]))]));
    assert_mentions(&table.refusal(batch([("s", array(inner))])).await, &["`s`", "`y`"]);
}

#[tokio::test]
async fn a_value_that_would_change_is_refused() {
    let decimal = Decimal128Array::from(vec![1_005]).with_precision_and_scale(9, 3).unwrap();
    let instant = TimestampSecondArray::from(vec![1]).with_timezone("UTC");
    for (data_type, column, shown) in [
        ("BIGINT", array(Float64Array::from(vec![2.0, 2.7])), "2.7"),
        ("BIGINT", array(Float64Array::from(vec![f64::NAN])), "NaN"),
        ("BIGINT", array(Float64Array::from(vec![2f64.powi(63)])), "9.223372036854776e18"),
        ("INT", longs([1 << 40]), "1099511627776"),
        ("BIGINT", array(UInt64Array::from(vec![u64::MAX])), "18446744073709551615"),
        ("DOUBLE", longs([(1 << 53) + 1]), "9007199254740993"),
        ("FLOAT", array(Float64Array::from(vec![0.1])), "0.1"),
        ("DECIMAL(9,2)", array(decimal), "1.005"),
        ("DECIMAL(3,0)", longs([1000]), "1000"),
        ("BIGINT", texts(["1"]), "Utf8"),
        ("STRING", longs([1]), "Int64"),
        ("TIMESTAMP_NTZ", array(instant), "UTC"),
        ("TIMESTAMP", array(TimestampSecondArray::from(vec![i64::MAX])), "verflow"),
    ] {
        let message = Table::new(&format!("x {data_type}")).refusal(batch([("x", column)])).await;
        assert_mentions(&message, &["`x`", shown]);
    }
}

#[tokio::test]
async fn every_arrow_flavour_appends_like_the_plain_one() {
    let text = texts([Some("a"), None, Some("a")]);
    let dictionary = Arrow::Dictionary(Box::new(Arrow::Int8), Box::new(Arrow::LargeUtf8));
    let run_ends = Arrow::RunEndEncoded(
        Field::new("run_ends", Arrow::Int32, false).into(),
        Field::new("values", Arrow::Utf8, true).into(),
    );
    let table = Table::new("x STRING");
    for flavour in [Arrow::LargeUtf8, Arrow::Utf8View, dictionary, run_ends] {
        assert_eq!(
            table.round_trip(batch([("x", cast(&text, &flavour).unwrap())])).await,
            ["a", "NULL", "a"]
        );
    }
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>([
        Some([Some(1), None]),
        None,
        Some([Some(3), Some(4)]),
    ]);
    let item = Arc::new(Field::new("item", Arrow::UInt8, true));
    let table = Table::new("x ARRAY<INT>");
    for flavour in [
        Arrow::LargeList(item.clone()),
        Arrow::ListView(item.clone()),
        Arrow::FixedSizeList(item, 2),
    ] {
        let column = cast(&lists, &flavour).unwrap().slice(1, 2);
        assert_eq!(table.round_trip(batch([("x", column)])).await, ["NULL", "[3, 4]"], "{flavour}");
    }
    for (data_type, column, expected) in [
        ("SMALLINT", array(UInt8Array::from(vec![200])), "200"),
        ("DECIMAL(20,0)", array(UInt64Array::from(vec![u64::MAX])), "18446744073709551615"),
        ("BIGINT", array(Float64Array::from(vec![-0.0])), "0"),
        ("FLOAT", array(Float64Array::from(vec![-f64::NAN])), "NaN"),
        ("DATE", array(Date64Array::from(vec![86_400_000])), "1970-01-02"),
        (
            "BINARY",
            array(FixedSizeBinaryArray::try_from_iter([[1, 2]].into_iter()).unwrap()),
            "0102",
        ),
        ("STRUCT<a: INT>", array(NullArray::new(1)), "NULL"),
        (
            "TIMESTAMP_NTZ",
            array(TimestampNanosecondArray::from(vec![-1000])),
            "1969-12-31T23:59:59.999999",
        ),
    ] {
        assert_eq!(
            Table::new(&format!("x {data_type}")).round_trip(batch([("x", column)])).await,
            [expected]
        );
    }
}

#[test]
fn values_that_no_row_shows_do_not_fail_a_cast() {
    let too_large = longs([1 << 40, 1 << 40, 7]);
    let item = Arc::new(Field::new("item", Arrow::Int64, true));
    let hidden = Some(NullBuffer::from(vec![true, false, true]));
    let lists = ListArray::new(
        item.clone(),
        OffsetBuffer::from_lengths([1; 3]),
        too_large.clone(),
        hidden.clone(),
    );
    let structs = StructArray::new(vec![item].into(), vec![too_large], hidden);
    let point = deltaic_expr::parse_type("STRUCT<item: INT NOT NULL>").unwrap();
    for (column, target) in
        [(array(lists), DataType::array(DataType::Integer)), (array(structs), point)]
    {
        assert_eq!(cast_lossless(&column.slice(1, 2), &target).unwrap().null_count(), 1);
        cast_lossless(&column, &target).unwrap_err();
    }
}

#[tokio::test]
async fn timestamps_are_stored_as_microseconds_of_utc() {
    let table = Table::new("x TIMESTAMP");
    let local =
        cast(&longs([1_500]), &Arrow::Timestamp(TimeUnit::Millisecond, Some("Asia/Tokyo".into())))
            .unwrap();
    let adds = table.write(batch([("x", local)])).await.unwrap().adds;
    assert_eq!(lines(&table.read(&adds).await), ["1970-01-01T00:00:01.500Z"]);
    let file = table.parquet(&adds[0].path).await;
    assert_eq!(
        file.parquet_schema().column(0).logical_type_ref(),
        Some(&LogicalType::timestamp(true, ParquetUnit::MICROS))
    );
}

#[tokio::test]
async fn not_null_holds_at_any_depth() {
    let table = Table::new("id BIGINT NOT NULL, s STRUCT<x: BIGINT NOT NULL>");
    assert_mentions(
        &table.refusal(batch([("id", longs([Some(1), None]))])).await,
        &["`id`", "NOT NULL"],
    );
    let inner = array(StructArray::from(batch([("x", longs([Some(1), None]))])));
    assert_mentions(&table.refusal(batch([("s", inner.slice(0, 1))])).await, &["`id`", "NOT NULL"]);
    assert_mentions(
        &table.refusal(batch([("id", longs([1, 2])), ("s", inner)])).await,
        &["`s`", "`x`", "NOT NULL"],
    );
    // As in Spark, the field of a null struct is null.
    assert_mentions(&table.refusal(batch([("id", longs([1]))])).await, &["s.x", "NOT NULL"]);
}

#[tokio::test]
async fn void_columns_are_left_out_of_files() {
    let table = Table::new("nothing VOID, s STRUCT<v: VOID, x: BIGINT>");
    let inner = StructArray::from(batch([("x", longs([1]))]));
    let adds = table
        .write(batch([("nothing", array(NullArray::new(1))), ("s", array(inner))]))
        .await
        .unwrap()
        .adds;
    assert_eq!(table.stored_columns(&adds[0].path).await, ["s.x"]);
    assert_eq!(table.read(&adds).await.column(0).logical_null_count(), 1);
    assert_mentions(&table.refusal(batch([("nothing", longs([1]))])).await, &["`nothing`", "void"]);
    for shape in ["ARRAY<VOID>", "MAP<STRING, STRUCT<a: INT, v: VOID>>", "STRUCT<v: VOID>"] {
        let table = Table::new(&format!("id BIGINT, x {shape}"));
        assert_mentions(&table.refusal(batch([("id", longs([1]))])).await, &["`x`", "void"]);
    }
}

#[tokio::test]
async fn values_that_break_their_own_arrow_type_are_refused() {
    let too_long =
        array(Decimal128Array::from(vec![1 << 40]).with_precision_and_scale(5, 2).unwrap());
    let nested = array(StructArray::from(batch([("d", too_long.clone())])));
    let junk = || array(BinaryArray::from_iter_values([[0xff]]));
    let variant = array(StructArray::from(batch([("metadata", junk()), ("value", junk())])));
    let keys = ["b", "b", "a", "c", "a"].into_iter();
    let values = Int64Array::from(vec![1, 2, 3, 4, 5]);
    let maps = array(MapArray::new_from_strings(keys, &values, &[0, 1, 5]).unwrap());
    for (data_type, column, cause) in [
        ("MAP<STRING, BIGINT>", maps, "the key a twice"),
        ("DECIMAL(5,2)", too_long, "too large"),
        ("STRUCT<d: DECIMAL(5,2)>", nested, "too large"),
        ("VARIANT", variant, "malformed"),
    ] {
        let message = Table::new(&format!("x {data_type}")).refusal(batch([("x", column)])).await;
        assert_mentions(&message, &["`x`", cause]);
    }
}
