//! The logical types of Kafka Connect and Debezium, and the forms of other producers.

use deltaic::{Changelog, Data};
use serde_json::{Value, json};

use crate::fixture::{Fixture, csv};

fn with_schema(mut field: Value, value: Value) -> Data {
    field["field"] = json!("v");
    let row = json!({"type": "struct", "field": "after", "fields": [{"type": "int32", "field": "id"}, field]});
    Data::values([json!({
        "schema": {"type": "struct", "fields": [row, {"type": "string", "field": "op"}]},
        "payload": {"op": "c", "after": {"id": 1, "v": value}},
    })])
}

/// The values are spelled as the pages of the PostgreSQL, MySQL and SQL Server connectors say.
#[tokio::test]
async fn each_logical_type_lands_as_what_it_means() {
    let connect = |plain, name| json!({"type": plain, "name": format!("org.apache.kafka.connect.data.{name}")});
    let debezium = |plain, name| json!({"type": plain, "name": format!("io.debezium.{name}")});
    let mut decimal = connect("bytes", "Decimal");
    decimal["parameters"] = json!({"scale": "4", "connect.decimal.precision": "19"});
    for (field, value, expected) in [
        (decimal, json!("/2kZ"), "decimal(19,4) -3.8631"),
        (connect("int32", "Date"), json!(-1), "date 1969-12-31"),
        (connect("int32", "Time"), json!(1500), "string 00:00:01.5"),
        (connect("int64", "Timestamp"), json!(-1), "timestamp_ntz 1969-12-31T23:59:59.999"),
        (debezium("int64", "time.MicroTime"), json!(-3_020_399_000_000_i64), "string -838:59:59"),
        (debezium("int64", "time.NanoTime"), json!(100), "string 00:00:00.0000001"),
        (
            debezium("int64", "time.NanoTimestamp"),
            json!(1000),
            "timestamp_ntz 1970-01-01T00:00:00.000001",
        ),
        (
            debezium("string", "time.ZonedTimestamp"),
            json!("2024-01-31T10:30:00+01:00"),
            "timestamp 2024-01-31T09:30:00Z",
        ),
        (debezium("string", "time.ZonedTime"), json!("08:30:00Z"), "string 08:30:00Z"),
        (debezium("string", "time.IsoDate"), json!("2024-01-31Z"), "date 2024-01-31"),
        (debezium("int32", "time.Year"), json!(2024), "integer 2024"),
        (debezium("int64", "time.MicroDuration"), json!(5), "long 5"),
        (debezium("bytes", "data.Bits"), json!("AwI="), "binary 0302"),
        (debezium("string", "data.EnumSet"), json!("a,b"), "string a,b"),
        (debezium("string", "data.Json"), json!("[1, 2]"), "string [1, 2]"),
        (json!({"type": "int16"}), json!(-7), "short -7"),
        (json!({"type": "float"}), json!("NaN"), "float NaN"),
        (
            json!({"type": "array", "items": debezium("int32", "time.Date")}),
            json!([0, null]),
            "array<date> [1970-01-01, ]",
        ),
    ] {
        let t = Fixture::missing().await;
        t.table.apply(with_schema(field, value), Changelog::new(["id"])).await.unwrap();
        let found = format!("{} {}", t.ddl().await, t.columns(&["v"]).await);
        assert_eq!(found, format!("id integer, v {expected}"));
    }
}

#[tokio::test]
async fn flattened_deletes_need_no_op_column() {
    for delete in [json!({"id": 1, "v": null, "__deleted": "true"}), json!({"id": 1, "__op": "d"})]
    {
        let t = Fixture::with_rows("id BIGINT, v STRING", &[], &["1,a 2,b"]).await;
        t.table.apply(Data::values([delete]), Changelog::new(["id"])).await.unwrap();
        assert_eq!(t.rows().await, "2,b");
    }
}

#[tokio::test]
async fn the_files_and_messages_of_aws_dms_are_recognised() {
    let t = Fixture::missing().await;
    t.table.apply(csv("id,v 1,a 2,b 3,c"), Changelog::new(["id"])).await.unwrap();
    t.table.apply(csv("Op,id,v U,1,A D,2,b I,4,d"), Changelog::new(["id"])).await.unwrap();
    let message = |kind, operation, data: Value| json!({"data": data, "metadata": {"record-type": kind, "operation": operation}});
    let messages = [
        message("control", "create-table", json!(null)),
        message("data", "delete", json!({"id": 3})),
    ];
    t.table.apply(Data::values(messages), Changelog::new(["id"])).await.unwrap();
    assert_eq!(t.rows().await, "1,A 4,d");
}
