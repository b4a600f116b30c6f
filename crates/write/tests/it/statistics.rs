//! What the log says of a file's values.

use arrow::array::*;
use arrow::datatypes::Int64Type;
use deltaic_expr::{Comparison, Expr};
use deltaic_protocol::{ColumnPath, DataType, Field, Scalar, Schema};
use deltaic_stats::{Collector, Pruner};
use deltaic_testkit::generate::{Generator, cases, every_type};
use deltaic_write::WriteOptions;
use serde_json::json;

use crate::fixture::*;

async fn logged(ddl: &str, column: ArrayRef) -> String {
    Table::new(ddl).write(batch([("x", column)])).await.unwrap().adds[0].stats.clone().unwrap()
}

#[tokio::test]
async fn statistics_keep_the_file_for_each_of_its_values() {
    for seed in 0..cases(10) {
        let table = Table::of(every_type(), &[], &[]);
        let rows = Generator::new(seed).batch(table.config.schema(), 12);
        // A few rows a group, so that bounds are folded.
        let options = WriteOptions {
            memory: Some(deltaic_storage::Memory::new(8_000)),
            ..Default::default()
        };
        let add = &table.write_with(vec![rows.clone()], options).await.unwrap().adds[0];
        assert!(table.parquet(&add.path).await.metadata().num_row_groups() > 1);
        for (field, values) in table.config.schema().fields.iter().zip(rows.columns()) {
            for row in (0..rows.num_rows()).filter(|_| !field.data_type.is_nested()) {
                let column = Expr::column(ColumnPath::from(field.name.as_str()));
                let predicate = match Scalar::from_array(values, row).unwrap() {
                    Scalar::Null => column.is_null(),
                    value => column.compare(Comparison::Eq, Expr::literal(value)),
                };
                let kept = Pruner::new(&predicate, &table.config).unwrap().keep_file(add).unwrap();
                assert!(kept, "seed {seed}: {predicate} skips {:?}", add.stats);
            }
        }
    }
}

#[tokio::test]
async fn the_encoder_gives_the_statistics_that_a_pass_over_the_rows_does() {
    for seed in 0..cases(60) {
        let mut generator = Generator::new(seed);
        let table = Table::of(generator.schema(6, 2), &[], &[]);
        let rows = generator.batch(table.config.schema(), 30);
        let mut collector = Collector::new(&table.config).unwrap();
        collector.update(&rows).unwrap();
        let mut expected: serde_json::Value = serde_json::from_str(&collector.finish()).unwrap();
        let mut got = stats(&table.write(rows).await.unwrap().adds[0]);
        // The encoder cuts long text its own way, and has no bounds beside a NaN.
        for column in table.config.leaf_columns() {
            if matches!(column.data_type, DataType::String | DataType::Float | DataType::Double) {
                for (all, side) in [(&mut expected, "minValues"), (&mut got, "minValues")] {
                    all[side]
                        .as_object_mut()
                        .map(|values| values.remove(&column.physical.parts()[0]));
                    all["maxValues"]
                        .as_object_mut()
                        .map(|values| values.remove(&column.physical.parts()[0]));
                }
            }
        }
        let side = |all: &serde_json::Value, name: &str| {
            all[name].as_object().cloned().unwrap_or_default()
        };
        for name in ["minValues", "maxValues", "nullCount"] {
            assert_eq!(side(&got, name), side(&expected, name), "seed {seed}");
        }
    }
}

#[tokio::test]
async fn a_nan_leaves_no_upper_bound() {
    let text = logged("x DOUBLE", array(Float64Array::from(vec![1.0, f64::NAN]))).await;
    let all: serde_json::Value = serde_json::from_str(&text).unwrap();
    assert_eq!((&all["maxValues"]["x"], &all["nullCount"]["x"]), (&json!(null), &json!(0)));
}

#[tokio::test]
async fn decimals_are_logged_digit_for_digit() {
    let values = Decimal128Array::from(vec![123456789012345678901, -5])
        .with_precision_and_scale(38, 2)
        .unwrap();
    assert_mentions(
        &logged("x DECIMAL(38,2)", array(values)).await,
        &[":1234567890123456789.01}", ":-0.05}"],
    );
}

#[tokio::test]
async fn timestamps_are_cut_down_to_milliseconds() {
    let values = TimestampMicrosecondArray::from(vec![902]).with_timezone("UTC");
    assert_mentions(
        &logged("x TIMESTAMP", array(values)).await,
        &[r#""minValues":{"x":"1970-01-01T00:00:00.000Z"}"#],
    );
}

#[tokio::test]
async fn a_cut_maximum_is_still_an_upper_bound() {
    for value in ["a".repeat(40), "a".repeat(100), "€".repeat(25), "😀".repeat(40)] {
        let all: serde_json::Value =
            serde_json::from_str(&logged("x STRING", texts([&*value])).await).unwrap();
        let (min, max) =
            (all["minValues"]["x"].as_str().unwrap(), all["maxValues"]["x"].as_str().unwrap());
        assert!(
            min <= value.as_str() && value.as_str() <= max && max.chars().count() <= 33,
            "{all}"
        );
    }
}

#[tokio::test]
async fn a_row_group_of_nulls_adds_no_bound() {
    let table = Table::new("x BIGINT");
    let values = (0..300).map(|row| (row >= 200).then_some(row));
    let options =
        WriteOptions { memory: Some(deltaic_storage::Memory::new(6_400)), ..Default::default() };
    let all = stats(
        &table.write_with(vec![batch([("x", longs(values))])], options).await.unwrap().adds[0],
    );
    assert_eq!(
        [&all["minValues"]["x"], &all["maxValues"]["x"], &all["nullCount"]["x"]],
        [200, 299, 200]
    );
}

#[tokio::test]
async fn the_first_32_leaves_have_statistics_and_an_array_is_one() {
    let numbers = (0..40).map(|index| Field::new(format!("n{index}"), DataType::Long, true));
    let first = [
        Field::new("list", DataType::array(DataType::Long), true),
        Field::new("flag", DataType::Boolean, true),
    ];
    let table = Table::of(Schema::new(first.into_iter().chain(numbers)), &[], &[]);
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>([
        None,
        Some(vec![]),
        Some(vec![None, None]),
    ]);
    let rows = batch([
        ("list", array(lists)),
        ("flag", array(BooleanArray::from(vec![true; 3]))),
        ("n29", longs(1..4)),
        ("n30", longs(1..4)),
    ]);
    let all = stats(&table.write(rows).await.unwrap().adds[0]);
    assert_eq!(
        (all["nullCount"].as_object().unwrap().len(), &all["nullCount"]["list"]),
        (32, &json!(1))
    );
    assert_eq!(all["maxValues"], json!({"flag": true, "n29": 3}));
}

#[tokio::test]
async fn a_dotted_name_is_not_a_nested_field() {
    let table = Table::new("`a.b` BIGINT, a STRUCT<b: BIGINT>");
    let inner = StructArray::from(batch([("b", longs([2]))]));
    let all = stats(
        &table.write(batch([("a.b", longs([1])), ("a", array(inner))])).await.unwrap().adds[0],
    );
    assert_eq!(all["minValues"], json!({"a.b": 1, "a": {"b": 2}}));
}

#[tokio::test]
async fn without_statistics_only_rows_and_clustering_columns_are_counted() {
    let rows = batch([("a", longs([1])), ("b", longs([2]))]);
    let off = WriteOptions {
        stats: false,
        clustering_columns: Some(vec!["b".into()]),
        ..Default::default()
    };
    let plain =
        Table::new("a BIGINT, b BIGINT").write_with(vec![rows.clone()], off.clone()).await.unwrap();
    assert_eq!(stats(&plain.adds[0]), json!({"numRecords": 1}));
    let clustered =
        Table::with("a BIGINT, b BIGINT", &[], &[("delta.feature.clustering", "supported")]);
    assert_eq!(
        stats(&clustered.write_with(vec![rows], off).await.unwrap().adds[0])["maxValues"],
        json!({"b": 2})
    );
}
