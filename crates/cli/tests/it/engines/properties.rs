//! Every property that deltaic knows is honoured, or refused by name.

use deltaic_protocol::keys;
use parquet::file::metadata::{FileMetaData, ParquetMetaDataReader};

use super::Table;

/// What a table of two rows in one file shows.
type Probe = fn(&Table) -> bool;

enum Case {
    /// With this value the probe holds, and without the property it does not.
    Changes(&'static str, Probe),
    /// The same, beside another property.
    ChangesWith(&'static str, &'static str, Probe),
    /// This value asks for what deltaic does in any case, or permits what it never does.
    Holds(&'static str, Probe),
    /// Setting this value is refused.
    Refused(&'static str),
}

use Case::*;

const ROWS: &str = "id,s,p;1,abc,a;2,abd,a";
const NO_LOG: &str = "delta.logRetentionDuration=0 seconds";
const PLAIN: &str = "delta.parquet.compression.codec=uncompressed";

fn logs(table: &Table, text: &str) -> bool {
    table.commits().iter().any(|key| table.text(key).contains(text))
}

fn footer(table: &Table) -> FileMetaData {
    let file = std::fs::File::open(table.0.path("t").join(&table.keys("part-")[0])).unwrap();
    ParquetMetaDataReader::new().parse_and_finish(&file).unwrap().file_metadata().clone()
}

fn stores_partitions(table: &Table) -> bool {
    footer(table).schema_descr().num_columns() == 3
}

fn checkpoint(table: &Table) -> String {
    table.ok("checkpoint", &[]);
    table.text(&table.keys(".checkpoint.")[0])
}

fn delete_a_row(table: &Table) -> String {
    table.ok("delete", &["--where", "id = 1"]);
    table.last_commit()
}

fn keeps_history(table: &Table) -> bool {
    table.ok("checkpoint", &[]);
    table.accepts("read", &["--version", "0"])
}

fn compacts(table: &Table) -> bool {
    (0..17).for_each(|_| table.append(ROWS));
    logs(table, "OPTIMIZE")
}

fn has_bounds_of_s(table: &Table) -> bool {
    logs(table, r#"abd\""#)
}

fn case(key: &str) -> Case {
    match key {
        keys::APPEND_ONLY => Changes("true", |t| !t.accepts("delete", &["--where", "id = 1"])),
        keys::AUTO_COMPACT | keys::AUTO_OPTIMIZE => Changes("true", compacts),
        keys::OPTIMIZE_WRITE => Holds("true", |t| t.keys("part-").len() == 1),
        keys::CHECKPOINT_INTERVAL => Changes("1", |t| !t.keys(".checkpoint.").is_empty()),
        keys::CHECKPOINT_POLICY => Changes("v2", |t| checkpoint(t).contains("sidecar")),
        keys::CHECKPOINT_RETENTION => ChangesWith("1 day", NO_LOG, keeps_history),
        keys::CHECKPOINT_STATS_AS_JSON => {
            ChangesWith("false", PLAIN, |t| !checkpoint(t).contains("{\"numRecords"))
        }
        keys::CHECKPOINT_STATS_AS_STRUCT => {
            Changes("true", |t| checkpoint(t).contains("stats_parsed"))
        }
        keys::COLUMN_MAPPING_MODE => {
            Changes("name", |t| footer(t).schema_descr().column(0).name().starts_with("col-"))
        }
        keys::COMPRESSION_CODEC => Changes("gzip", |t| !t.keys(".gz.parquet").is_empty()),
        keys::PARQUET_FORMAT_VERSION => Changes("2.12.0", |t| footer(t).version() == 2),
        keys::DELETED_FILE_RETENTION => Changes("0 seconds", |t| {
            delete_a_row(t);
            t.ok("vacuum", &[]);
            t.keys("part-").len() == 1
        }),
        keys::DROP_FEATURE_RETENTION | keys::SAMPLE_RETENTION => Holds("0 seconds", keeps_history),
        keys::ENABLE_FULL_RETENTION_ROLLBACK => Holds("true", keeps_history),
        keys::ENABLE_CHANGE_DATA_FEED | keys::ENABLE_CHANGE_DATA_CAPTURE => Changes("true", |t| {
            delete_a_row(t).contains("\"cdc\"") && t.accepts("changes", &["--from", "0"])
        }),
        keys::ENABLE_DELETION_VECTORS => {
            Changes("true", |t| delete_a_row(t).contains("\"deletionVector\""))
        }
        keys::ENABLE_EXPIRED_LOG_CLEANUP => ChangesWith("false", NO_LOG, keeps_history),
        keys::ENABLE_ICEBERG_COMPAT_V1
        | keys::ENABLE_ICEBERG_COMPAT_V2
        | keys::ENABLE_ICEBERG_COMPAT_V3 => Changes("true", |t| logs(t, "ICEBERG_COMPAT_VERSION")),
        keys::ENABLE_IN_COMMIT_TIMESTAMPS => Changes("true", |t| logs(t, "\"inCommitTimestamp\":")),
        keys::ENABLE_MATERIALIZE_PARTITION_COLUMNS | keys::WRITE_PARTITION_COLUMNS => {
            Changes("true", stores_partitions)
        }
        keys::ENABLE_ROW_TRACKING => Changes("true", |t| logs(t, "baseRowId")),
        keys::ROW_TRACKING_SUSPENDED => {
            ChangesWith("true", "delta.feature.rowTracking=supported", |t| !logs(t, "baseRowId"))
        }
        keys::ENABLE_TYPE_WIDENING => {
            Changes("true", |t| t.accepts("alter", &["ALTER COLUMN id TYPE BIGINT"]))
        }
        keys::ENABLE_VARIANT_SHREDDING => Changes("true", |t| logs(t, "\"variantShredding\"")),
        keys::ISOLATION_LEVEL => Changes("WriteSerializable", |t| {
            delete_a_row(t).contains("\"isolationLevel\":\"WriteSerializable\"")
        }),
        keys::LOG_RETENTION => Changes("0 seconds", |t| !keeps_history(t)),
        keys::MIN_READER_VERSION => Changes("2", |t| logs(t, "\"minReaderVersion\":2")),
        keys::MIN_WRITER_VERSION => Changes("4", |t| logs(t, "\"minWriterVersion\":4")),
        keys::RANDOMIZE_FILE_PREFIXES => {
            Changes("true", |t| t.keys("part-")[0].find('/') == Some(2))
        }
        keys::RANDOM_PREFIX_LENGTH => ChangesWith("7", "delta.randomizeFilePrefixes=true", |t| {
            t.keys("part-")[0].find('/') == Some(7)
        }),
        keys::STATS_COLUMNS => Changes("id", |t| !has_bounds_of_s(t)),
        keys::STATS_NUM_COLUMNS | keys::STATS_STRING_PREFIX_LENGTH => {
            Changes("1", |t| !has_bounds_of_s(t))
        }
        keys::SYMLINK_MANIFEST => Changes("true", |t| !t.keys("p=a/manifest").is_empty()),
        keys::TARGET_FILE_SIZE => Changes("1", |t| t.keys("part-").len() == 2),
        keys::TUNE_FILE_SIZES => Changes("true", |t| {
            t.append(ROWS);
            t.ok("optimize", &[]);
            logs(t, &(64 << 20).to_string())
        }),
        keys::TIME_ZONE => Changes("+01:00", |t| {
            t.ok(
                "alter",
                &["ADD COLUMNS (h INT)", "ALTER COLUMN h SET DEFAULT hour(timestamp_seconds(0))"],
            );
            t.append("id,s,p;3,x,a");
            t.ids("h = 1") == "3"
        }),
        keys::TRANSACTION_RETENTION => Changes("0 seconds", |t| {
            let write = [t.csv(ROWS), "--writer-id", "w", "--epoch", "1"];
            t.ok("write", &write);
            t.ok("write", &write);
            t.commits().len() == 4
        }),
        keys::UNIVERSAL_FORMATS => Refused("iceberg"),
        keys::CHECKPOINT_PROTECTION_VERSION
        | keys::MAX_COLUMN_ID
        | keys::IN_COMMIT_TIMESTAMP_SINCE_TIME
        | keys::IN_COMMIT_TIMESTAMP_SINCE_VERSION
        | keys::ROW_COMMIT_VERSION_COLUMN
        | keys::ROW_ID_COLUMN => Refused("1"),
        _ => panic!("nothing shows that {key} is honoured or refused"),
    }
}

fn table_with(properties: &[&str]) -> Table {
    let table = Table::create("id INT, s STRING, p STRING", properties);
    table.append(ROWS);
    table
}

#[test]
fn every_property_is_honoured_or_refused() {
    let mut broken = Vec::new();
    for key in keys::ALL {
        let set = |value: &str| format!("{key}={value}");
        let is_kept = match case(key) {
            Changes(value, probe) => probe(&table_with(&[&set(value)])) && !probe(&table_with(&[])),
            ChangesWith(value, other, probe) => {
                probe(&table_with(&[&set(value), other])) && !probe(&table_with(&[other]))
            }
            Holds(value, probe) => probe(&table_with(&[&set(value)])),
            Refused(value) => {
                let clause = format!("SET TBLPROPERTIES ('{key}' = '{value}')");
                table_with(&[]).0.fails(1, &["alter", "t", &clause]).contains(key)
            }
        };
        if !is_kept {
            broken.push(key);
        }
    }
    assert!(broken.is_empty(), "{broken:?}");
}

#[test]
fn the_manual_has_every_property_that_can_be_set() {
    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/properties.md");
    let page = std::fs::read_to_string(page).unwrap();
    for key in keys::ALL.iter().filter(|key| !matches!(case(key), Refused(_))) {
        assert!(page.contains(&format!("`{key}`")), "{key}");
    }
}

#[test]
fn every_kind_of_change_compacts_a_table_that_asks() {
    let changes: [(&str, &[&str]); 4] = [
        ("merge", &["rows.csv", "--on", "id"]),
        ("apply", &["rows.csv", "--key", "id"]),
        ("update", &["--set", "s = 'x'", "--where", "id = 1"]),
        ("delete", &["--where", "id = 1"]),
    ];
    for (verb, arguments) in changes {
        let table = table_with(&["delta.autoOptimize.autoCompact=true"]);
        (3..17).for_each(|id| table.append(&format!("id,s,p;{id},x,a")));
        table.ok(verb, arguments);
        assert_eq!(table.logged("commitInfo")[0]["operation"], "OPTIMIZE", "{verb}");
        assert_eq!(table.ok("files", &["--json"]).lines().count(), 1);
    }
}

#[test]
fn vacuum_leaves_the_files_that_icebergs_readers_may_need() {
    let table = table_with(&["foreign=iceberg", "delta.deletedFileRetentionDuration=0 seconds"]);
    delete_a_row(&table);
    table.forge("foreign", keys::UNIVERSAL_FORMATS);
    table.0.file("t/metadata/v1.metadata.json", "{}");
    table.refuses("vacuum", &["--force"], keys::UNIVERSAL_FORMATS);
    assert_eq!(table.keys("part-").len(), 2);
}

#[test]
fn the_feature_alone_puts_partition_columns_in_files() {
    assert!(stores_partitions(&table_with(&[
        "delta.feature.materializePartitionColumns=supported"
    ])));
}

#[test]
fn a_value_that_another_engine_set_and_we_cannot_honour_stops_writes_until_it_is_unset() {
    let foreign = [
        (keys::UNIVERSAL_FORMATS, "iceberg"),
        (keys::COMPRESSION_CODEC, "lzo"),
        (keys::PARQUET_FORMAT_VERSION, "2"),
    ];
    for (key, value) in foreign {
        let table = table_with(&[&format!("foreign={value}")]);
        table.forge("foreign", key);
        table.refuses("write", &[table.csv(ROWS)], key);
        assert_eq!(table.ids("true"), "1,2");
        table.ok("alter", &[&format!("UNSET TBLPROPERTIES ('{key}')")]);
        table.append(ROWS);
    }
}
