//! Where the values of a scan's columns come from.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, Float32Array, Int32Array, Int64Array, RecordBatch, StructArray,
};
use arrow::datatypes::{DataType, Field, Schema};
use deltaic_protocol::{Add, ErrorKind, FIELD_ID_KEY, keys};
use deltaic_scan::ScanOptions;

use crate::fixture::{Fixture, all, filtered, layout, longs, only};

fn partitioned(file: &Add, values: &[(&str, Option<&str>)]) -> Add {
    let value = |(name, text): &(&str, Option<&str>)| ((*name).to_owned(), text.map(str::to_owned));
    Add { partition_values: values.iter().map(value).collect(), ..file.clone() }
}

#[tokio::test]
async fn partition_values_come_from_the_task_and_are_not_decoded() {
    let table = Fixture::new("p STRING, id BIGINT", &["p"], &[]);
    // Neither the directory nor a column of that name in the file counts.
    let file = table.file([("id", longs([1])), ("p", longs([9]))]).await;
    let files = [Some("%20"), Some(""), None].map(|value| partitioned(&file, &[("p", value)]));
    assert_eq!(table.rows(&files, all()).await, ["%20,1", "null,1", "null,1"]);
    let (rows, metrics) = table.scan(&files, filtered("p IS NULL", all())).await.unwrap();
    assert_eq!((rows.num_rows(), metrics.files_skipped), (2, 1));
}

#[tokio::test]
async fn timestamp_and_binary_partition_values_are_read_in_each_form() {
    let table = Fixture::new("id BIGINT, t TIMESTAMP, b BINARY", &["t", "b"], &[]);
    let file = table.file([("id", longs([1]))]).await;
    for time in ["2024-01-01 10:00:00.123456", "2024-01-01T10:00:00.123456Z"] {
        let file = partitioned(&file, &[("t", Some(time)), ("b", Some("\u{1}a"))]);
        assert_eq!(
            table.rows([file], only(&["t", "b"])).await,
            ["2024-01-01T10:00:00.123456Z,0161"]
        );
    }
    let error = table.scan([partitioned(&file, &[("t", Some("noon"))])], all()).await.unwrap_err();
    assert!(
        error.to_string().contains(".parquet") && error.to_string().contains("noon"),
        "{error}"
    );
}

#[tokio::test]
async fn names_match_in_any_letter_case_and_a_dot_is_part_of_a_name() {
    let table = Fixture::new(
        "sentAt BIGINT NOT NULL, `a.b` BIGINT, a STRUCT<b: BIGINT>, `x y` BIGINT",
        &[],
        &[],
    );
    let nested = Arc::new(StructArray::try_from(vec![("B", longs([3]))]).unwrap());
    let file = table
        .file([
            ("SENTAT", longs([1])),
            ("a.b", longs([2])),
            ("a", nested as _),
            ("x y", longs([4])),
        ])
        .await;
    let options = filtered("SentAT = 1 AND `a.b` = 2 AND a.b = 3", only(&["X Y", "a.b", "sentat"]));
    assert_eq!(table.rows([&file], options).await, ["4,2,1"]);
    for wrong in [only(&["nope"]), only(&["a", "A"]), filtered("nope = 1", all())] {
        assert_eq!(table.scan([&file], wrong).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[tokio::test]
async fn columns_and_fields_that_a_file_lacks_are_null_and_so_is_a_void() {
    let table = Fixture::new("id BIGINT, later STRING, s STRUCT<new: INT>, v VOID", &[], &[]);
    let old = vec![Field::new("old", DataType::Int64, false)].into();
    let nested =
        Arc::new(StructArray::new(old, vec![longs([1, 2])], Some(vec![true, false].into())));
    let file = table.file([("id", longs([1, 2])), ("s", nested as _)]).await;
    let options = filtered("later IS NULL AND v IS NULL", only(&["later", "s"]));
    assert_eq!(table.rows([&file], options).await, ["null,{new: null}", "null,null"]);
    assert_eq!(
        table.scan([&file], only(&["v"])).await.unwrap().0.column(0).logical_null_count(),
        2
    );
}

#[tokio::test]
async fn old_files_are_widened_and_so_are_their_bounds() {
    let table = Fixture::new("a BIGINT, b DOUBLE, c DECIMAL(12,2), d TIMESTAMP_NTZ", &[], &[]);
    let int = || Arc::new(Int32Array::from(vec![7])) as ArrayRef;
    let (float, date) =
        (Arc::new(Float32Array::from(vec![0.1])), Arc::new(Date32Array::from(vec![1])));
    let file = table.file([("a", int()), ("b", float as _), ("c", int()), ("d", date as _)]).await;
    let options =
        filtered("a < 4000000000 AND b > 0.1D AND c > 6.99 AND d > '1970-01-01 23:00:00'", all());
    assert_eq!(
        table.rows([file], options).await,
        ["7,0.10000000149011612,7.00,1970-01-02T00:00:00"]
    );
}

#[tokio::test]
async fn nulls_in_a_not_null_column_are_refused_unless_all_is_nullable() {
    let table = Fixture::new("id BIGINT NOT NULL", &[], &[]);
    let file = table.file([("id", Arc::new(Int64Array::from(vec![None])) as _)]).await;
    assert!(
        table
            .scan([&file], all())
            .await
            .unwrap_err()
            .to_string()
            .contains("`id` is declared NOT NULL")
    );
    assert_eq!(table.rows([&file], ScanOptions { all_nullable: true, ..all() }).await, ["null"]);
}

#[tokio::test]
async fn mapping_by_name_uses_physical_names_for_columns_and_partitions() {
    let table =
        Fixture::new("p INT, a BIGINT, c BIGINT", &["p"], &[(keys::COLUMN_MAPPING_MODE, "name")]);
    let physical = |place: usize| table.config.schema().fields[place].physical_name();
    // The file's `c` is a column that was dropped before the present `c` was added.
    let file = table.file([(physical(1), longs([1])), ("c", longs([2]))]).await;
    let file = partitioned(&file, &[(physical(0), Some("5"))]);
    assert_eq!(table.rows([file], filtered("p = 5 AND a = 1", all())).await, ["5,1,null"]);
}

#[tokio::test]
async fn mapping_by_id_ignores_names_at_every_depth() {
    let table = Fixture::new(
        "a BIGINT, s STRUCT<x: BIGINT, y: BIGINT>",
        &[],
        &[(keys::COLUMN_MAPPING_MODE, "id")],
    );
    let with_id = |name: &str, data_type, path: &[&str]| {
        let column =
            table.config.resolve(&deltaic_protocol::ColumnPath::new(path.iter().copied())).unwrap();
        let id = std::collections::HashMap::from([(
            FIELD_ID_KEY.to_owned(),
            column.field.column_id().unwrap().to_string(),
        )]);
        Field::new(name, data_type, true).with_metadata(id)
    };
    let swapped = vec![
        with_id("x", DataType::Int64, &["s", "y"]),
        with_id("y", DataType::Int64, &["s", "x"]),
    ];
    let nested = StructArray::new(swapped.clone().into(), vec![longs([2]), longs([1])], None);
    let schema = Schema::new(vec![with_id("a", DataType::Struct(swapped.into()), &["s"])]);
    let batch = RecordBatch::try_new(Arc::new(schema), vec![Arc::new(nested)]).unwrap();
    let file = table.store_batch(&batch, layout(10, 10)).await;
    assert_eq!(table.rows([file], filtered("s.x = 1", all())).await, ["null,{x: 1, y: 2}"]);

    let without_ids = table.file([("a", longs([1]))]).await;
    assert!(
        table.scan([without_ids], all()).await.unwrap_err().to_string().contains("no field ids")
    );
}
