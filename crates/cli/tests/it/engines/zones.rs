//! Tables that Spark wrote in a session whose zone was not UTC.

use super::Table;

const LOS_ANGELES: &str = "deltaic.timeZone=America/Los_Angeles";
const DAILY: &str = "id INT, n INT, ts TIMESTAMP, p DATE GENERATED ALWAYS AS (CAST(ts AS DATE))";
const VECTORS: [&str; 2] =
    ["delta.enableDeletionVectors=false", "delta.enableDeletionVectors=true"];

/// Row 1 is from 20:00 on 1 January there, and nothing in the log names the zone.
fn written_in_los_angeles(columns: &str, properties: &[&str]) -> Table {
    let table = Table::create(columns, &[properties, &[LOS_ANGELES]].concat());
    table.append("id,n,ts;1,0,2024-01-02T04:00:00Z");
    table.forge("deltaic.timeZone", "origin");
    table
}

#[test]
fn a_generated_value_stays_while_its_inputs_do() {
    for vectors in VECTORS {
        let table = written_in_los_angeles(DAILY, &[vectors]);
        table.ok("update", &["--set", "n = 1", "--where", "id = 1"]);
        table.ok(
            "merge",
            &[table.csv("id,n;1,2"), "--on", "id", "--when", "MATCHED THEN UPDATE SET *"],
        );
        assert_eq!(table.ids("n = 2 AND p = '2024-01-01'"), "1");
    }
}

#[test]
fn nothing_is_computed_in_utc_while_a_row_contradicts_it() {
    let evening = "delta.constraints.evening=hour(ts) >= 18";
    let tables: [(&str, &[&str]); 3] = [
        (DAILY, &[]),
        ("id INT, n INT, ts TIMESTAMP, h INT GENERATED ALWAYS AS (hour(ts))", &[]),
        ("id INT, n INT, ts TIMESTAMP", &[evening]),
    ];
    for (columns, properties) in tables {
        let table = written_in_los_angeles(columns, properties);
        let rows = table.csv("id,n,ts;2,0,2024-01-03T04:00:00Z");
        let changes: [(&str, &[&str]); 6] = [
            ("write", &[rows]),
            ("merge", &[rows, "--on", "id"]),
            ("apply", &[rows, "--key", "id"]),
            ("update", &["--set", "ts = ts + INTERVAL 1 HOUR", "--where", "true"]),
            ("write", &[rows, "--replace-where", "id = 2"]),
            ("write", &[rows, "--mode", "overwrite"]),
        ];
        // Rows that we have rewritten are still the other writer's.
        table.ok("optimize", &["--zorder-by", "id"]);
        for (verb, arguments) in changes {
            table.refuses(verb, arguments, "deltaic.timeZone");
        }
        table.refuses("ingest", &[rows], "deltaic.timeZone");
        table.ok("alter", &["SET TBLPROPERTIES ('deltaic.timeZone' = 'America/Los_Angeles')"]);
        for (verb, arguments) in changes {
            table.ok(verb, arguments);
        }
    }
}

#[test]
fn a_write_looks_only_at_the_files_that_have_come_since_the_last() {
    let table = Table::create("id INT, ts TIMESTAMP, h INT GENERATED ALWAYS AS (hour(ts))", &[]);
    let rows = "id,ts;1,2024-01-02T04:00:00Z";
    table.append(rows);
    let unreadable = table.0.path("t").join(&table.keys("part-")[0]);
    std::fs::write(&unreadable, "not Parquet").unwrap();
    table.append("id,ts;2,2024-01-02T04:00:00Z");

    let foreign = written_in_los_angeles(
        "id INT, n INT, ts TIMESTAMP, h INT GENERATED ALWAYS AS (hour(ts))",
        &[],
    );
    let add = serde_json::json!({"add": foreign.logged("add")[0]});
    let key = &foreign.keys("part-")[0];
    std::fs::copy(foreign.0.path("t").join(key), table.0.path("t").join(key)).unwrap();
    table.0.file("t/_delta_log/00000000000000000003.json", format!("{add}\n"));
    table.refuses("write", &[table.csv(rows)], "h = 20");

    table.ok("delete", &["--where", "h = 20"]);
    table.append(rows);
}

#[test]
fn generated_columns_and_constraints_are_computed_in_the_tables_zone() {
    let check =
        "delta.constraints.evening=hour(ts) >= 18 AND ts >= TIMESTAMP '2024-01-01 20:00:00'";
    let table = Table::create(DAILY, &[LOS_ANGELES, check]);
    table.append("id,ts;1,2024-01-02T04:00:00Z;2,2024-07-02T01:00:00Z");
    assert_eq!([table.ids("p = '2024-01-01'"), table.ids("p = '2024-07-01'")], ["1", "2"]);
    for outside in ["2024-01-02T20:00:00Z", "2024-01-02T03:00:00Z"] {
        table.refuses("write", &[table.csv(&format!("id,ts;3,{outside}"))], "evening");
    }
    table.ok("update", &["--set", "ts = ts + INTERVAL 24 HOURS", "--where", "id = 1"]);
    assert_eq!(table.ids("p = '2024-01-02'"), "1");
}

#[test]
fn rows_that_stay_keep_the_text_of_their_partition() {
    for vectors in VECTORS {
        let table = Table::create(
            "id INT, n INT, p TIMESTAMP",
            &[vectors, "delta.enableChangeDataFeed=true"],
        );
        table.append(
            "id,n,p;1,0,2024-01-01T20:00:00Z;2,0,2024-01-01T20:00:00Z;3,0,2024-01-01T20:00:00Z",
        );
        table.append("id,n,p;4,0,2024-01-01T20:00:00Z");
        table.forge(r#""p":"2024-01-01T20:00:00.000000Z""#, r#""p":"2024-01-01 20:00:00""#);
        let spellings = || {
            let files = [table.logged("add"), table.logged("cdc")].concat();
            let mut texts: Vec<_> =
                files.iter().map(|file| file["partitionValues"]["p"].to_string()).collect();
            texts.sort();
            texts.dedup();
            texts.join(" ").replace('"', "")
        };
        table.ok("delete", &["--where", "id = 1"]);
        assert_eq!(spellings(), "2024-01-01 20:00:00");
        table.ok("update", &["--set", "n = 1", "--where", "id = 2"]);
        assert_eq!(spellings(), "2024-01-01 20:00:00");
        table.ok("optimize", &[]);
        assert_eq!(spellings(), "2024-01-01 20:00:00");
        // A new row's value is an instant, even where it prints like the old ones.
        let rows = "id,n,p;3,1,2024-01-01T20:00:00Z;5,0,2024-01-01T20:00:00Z";
        table.ok("merge", &[table.csv(rows), "--on", "id"]);
        assert_eq!(spellings(), "2024-01-01 20:00:00 2024-01-01T20:00:00.000000Z");

        table.ok("alter", &["SET TBLPROPERTIES ('deltaic.timeZone' = 'America/Los_Angeles')"]);
        assert_eq!(table.ids("p = '2024-01-02 04:00:00'"), "2,3,4");
        assert_eq!(table.ids("p = '2024-01-01 20:00:00' AND id > 0"), "5");
    }
}
