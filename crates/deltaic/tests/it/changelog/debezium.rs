//! What Debezium captured from PostgreSQL gives PostgreSQL's rows.

use std::fs::{self, File};
use std::io;

use arrow::datatypes::TimeUnit;
use deltaic::{Changelog, Data, DataOptions};
use flate2::read::GzDecoder;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::fixture::{BOTH_WAYS, Fixture, refusal};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/debezium");
const FORMS: [&str; 4] = ["schema", "plain", "tuned", "flat"];

const ORDERS: &str = "id long, customer string, amount decimal(12,2), ratio string, \
    ordered_on date, created_ms timestamp_ntz, updated_us timestamp_ntz, paid_at timestamp, \
    slot string, tags array<string>, attrs string, uid string, blob binary, active boolean";

const ORDERS_ROWS: &str = "1,Ann,20.49,0.125,2024-01-31,2024-01-31T10:30:00.123,\
    2025-07-01T01:02:03.000004,2024-01-31T09:30:00.123456Z,10:30:00,[a, b],{\"k\": 1},\
    49a5e92c-05d6-4a75-89ae-344378b64060,deadbeef,true \
    30,Cyd,1234567.89,1.5,2025-06-30,2025-06-30T12:00:00.500,2025-06-30T12:00:00.654321,\
    2025-06-30T12:00:00Z,23:59:59,[c],{\"z\": [1, 2]},704713d3-952f-46dd-9707-7d97c5c77bda,00,true";

fn messages(table: &str, form: &str) -> Vec<String> {
    let file = File::open(format!("{FOLDER}/{table}.{form}.ndjson.gz")).unwrap();
    io::read_to_string(GzDecoder::new(file)).unwrap().lines().map(str::to_owned).collect()
}

fn final_rows(table: &str) -> String {
    let text = fs::read_to_string(format!("{FOLDER}/{table}.csv")).unwrap();
    let mut rows: Vec<_> = text.lines().skip(1).collect();
    rows.sort_unstable();
    rows.join(" ")
}

fn by_arrival() -> Changelog {
    Changelog::new(["id"]).evolve(true)
}

fn by_lsn(form: &str) -> Changelog {
    by_arrival().order_by(if form == "flat" { "__lsn" } else { "source.lsn" })
}

/// A table for each way to apply the messages in their order.
async fn applied(table: &str, form: &str, options: &DataOptions) -> Vec<(String, Fixture)> {
    let (messages, mut tables) = (messages(table, form), Vec::new());
    for (order, changelog) in [("arrival", by_arrival()), ("position", by_lsn(form))] {
        for size in [messages.len(), 1] {
            let way = format!("{table}.{form} by {order}, {size} at a time");
            let t = Fixture::missing().await;
            for batch in messages.chunks(size) {
                let changes = Data::ndjson(batch.join("\n")).options(options.clone());
                let report = t.table.apply(changes, changelog.clone()).await;
                report.unwrap_or_else(|error| panic!("{way}: {error}"));
            }
            t.verify().await;
            tables.push((way, t));
        }
    }
    tables
}

#[tokio::test]
async fn a_schema_in_the_messages_gives_the_types() {
    for (way, t) in applied("orders", "schema", &DataOptions::new()).await {
        assert_eq!(t.ddl().await, ORDERS, "{way}");
        assert_eq!(t.rows().await, ORDERS_ROWS, "{way}");
    }
}

#[tokio::test]
async fn without_a_schema_the_declared_types_and_units_decide() {
    let declared = DataOptions::new().schema(ORDERS);
    let units = (declared.clone())
        .epoch_unit_of("created_ms", TimeUnit::Millisecond)
        .epoch_unit_of("updated_us", TimeUnit::Microsecond)
        .epoch_unit_of("slot", TimeUnit::Microsecond);
    for (form, options) in [("plain", &units), ("tuned", &declared), ("flat", &declared)] {
        for (way, t) in applied("orders", form, options).await {
            // As text, a time of day keeps the `Z` that the connector gives it.
            let rows = t.rows().await.replace("10:30:00Z", "10:30:00").replace("59:59Z", "59:59");
            assert_eq!(rows, ORDERS_ROWS, "{way}");
        }
    }
}

#[tokio::test]
async fn what_stays_ambiguous_is_refused_with_the_connectors_setting() {
    let plain = || Data::ndjson(messages("orders", "plain").join("\n"));
    let missing = Fixture::missing().await;
    let (_, new_columns) = refusal(missing.table.apply(plain(), by_arrival()).await);
    for named in ["schemas.enable=true", "`amount`", "`blob`", "`ordered_on`", "`updated_us`"] {
        assert!(new_columns.contains(named), "{new_columns}");
    }

    let t = Fixture::new(ORDERS, &[]).await;
    let one_unit = DataOptions::new().epoch_unit(TimeUnit::Microsecond);
    for options in [DataOptions::new(), one_unit] {
        let (_, units) = refusal(t.table.apply(plain().options(options), by_arrival()).await);
        assert!(units.contains("created_ms") && units.contains("time.precision.mode"), "{units}");
    }
    assert_eq!(t.rows().await, "");
}

#[tokio::test]
async fn large_values_that_an_update_leaves_out_are_kept() {
    for form in FORMS {
        for (way, t) in applied("docs", form, &DataOptions::new()).await {
            assert!(t.rows().await == final_rows("docs"), "{way}");
        }
    }
}

#[tokio::test]
async fn a_truncate_takes_all_rows() {
    // The flattening transform drops a truncate.
    for form in ["schema", "plain", "tuned"] {
        for (way, t) in applied("items", form, &DataOptions::new()).await {
            assert_eq!(t.rows().await, "10,pan,1", "{way}");
        }
    }
}

#[tokio::test]
async fn columns_come_and_go_and_text_stays_text() {
    for form in FORMS {
        for (way, t) in applied("drift", form, &DataOptions::new()).await {
            let rows = t.columns(&["id", "name", "full_name", "code", "note", "tier"]).await;
            assert_eq!(rows, "1,a2,,N/A,hello,7 2,b2,,2024-01-02,,7 3,,c,x,,8", "{way}");
        }
    }
}

#[tokio::test]
async fn shuffled_and_repeated_batches_give_the_same_rows() {
    let mut random = StdRng::seed_from_u64(1);
    for (form, way) in ["schema", "plain", "flat"].into_iter().zip(BOTH_WAYS.iter().cycle()) {
        let messages = messages("churn", form);
        let mut batches: Vec<_> = messages.chunks(250).chain(messages.chunks(900)).collect();
        batches.shuffle(&mut random);
        let t = Fixture::new("id INT, v INT, s STRING", way).await;
        for batch in batches {
            t.table.apply(Data::ndjson(batch.join("\n")), by_lsn(form)).await.unwrap();
            if random.random_bool(0.3) {
                t.tidy().await;
            }
        }
        assert!(t.rows().await == final_rows("churn"), "{form}");

        let again = t.table.apply(Data::ndjson(messages.join("\n")), by_lsn(form)).await.unwrap();
        let changes = messages.iter().filter(|message| *message != "null").count() as u64;
        let changed = again.rows_inserted + again.rows_updated + again.rows_deleted;
        assert_eq!((changed, again.changes_ignored), (0, changes), "{form}");
    }
}

#[tokio::test]
async fn a_mix_of_tables_is_refused_unless_one_is_chosen() {
    let mixed = [messages("docs", "schema"), messages("items", "schema")].concat().join("\n");
    let t = Fixture::missing().await;
    let (_, message) = refusal(t.table.apply(Data::ndjson(&*mixed), by_arrival()).await);
    assert!(message.contains("public.docs") && message.contains("source_table"), "{message}");

    t.table.apply(Data::ndjson(mixed), by_arrival().source_table("items")).await.unwrap();
    assert_eq!(t.rows().await, "10,pan,1");
    let other = Data::ndjson(messages("docs", "schema").join("\n"));
    assert!(refusal(t.table.apply(other, by_arrival()).await).1.contains("earlier ones were of"));
}
