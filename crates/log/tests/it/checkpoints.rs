//! What checkpoints and checksums hold.

use arrow::array::{Array, AsArray, RecordBatch};
use deltaic_format::reader::ParquetFile;
use deltaic_log::{Checksum, Hint, Totals, write_checkpoint};
use deltaic_protocol::{Action, Add, Cdc, ConfigEditor};
use deltaic_storage::Resources;
use futures::TryStreamExt;

use crate::common::*;

async fn open(log: &Log, name: &str) -> ParquetFile {
    let file = log.store.file_at(&key(name), None).unwrap();
    ParquetFile::open(file, log.store.context()).await.unwrap()
}

async fn read_parquet(log: &Log, name: &str) -> RecordBatch {
    let file = open(log, name).await;
    let batches: Vec<_> = file.read(&file.project_all()).try_collect().await.unwrap();
    arrow::compute::concat_batches(&batches[0].schema(), &batches).unwrap()
}

/// The path and the Parquet type of each leaf column.
async fn leaves(log: &Log, name: &str) -> Vec<(String, String)> {
    let file = open(log, name).await;
    let mut leaves = Vec::new();
    for leaf in file.metadata().file_metadata().schema_descr().columns() {
        let kind = format!("{:?} {:?}", leaf.physical_type(), leaf.converted_type());
        leaves.push((leaf.path().string(), kind));
    }
    leaves
}

fn values(rows: &RecordBatch, action: &str, field: &str) -> Option<usize> {
    let column = rows[action].as_struct().column_by_name(field)?;
    Some(column.len() - column.null_count())
}

#[tokio::test]
async fn a_plain_table_has_null_feature_lists_and_null_deletion_vectors() {
    let mut log = Log::new();
    write_checkpoint(&log.grow(&[], 2).await).await.unwrap();
    let rows = read_parquet(&log, "2.checkpoint.parquet").await;
    assert_eq!(values(&rows, "protocol", "readerFeatures"), Some(0));
    assert_eq!(values(&rows, "protocol", "writerFeatures"), Some(0));
    assert_eq!(values(&rows, "add", "deletionVector"), Some(0));
    assert_eq!(
        (values(&rows, "add", "stats"), values(&rows, "add", "stats_parsed")),
        (Some(2), None)
    );
    let hint = Hint::read(&log.store).await.unwrap().unwrap();
    assert_eq!((hint.version, hint.size, hint.num_of_add_files), (2, 4, Some(2)));
}

#[tokio::test]
async fn a_checkpoint_keeps_live_domains_and_unexpired_tombstones_and_no_provenance() {
    let mut log = Log::new();
    log.grow(&[("delta.feature.domainMetadata", "")], 2).await;
    let remove = |n, days| Action::from(add(n).to_remove(log.now_ms() - days * DAY_MS, true));
    let actions =
        vec![remove(1, 8), remove(2, 6), domain("a", "1", false), domain("b", "2", false)];
    log.commit(actions).await;
    write_checkpoint(&log.commit(vec![domain("a", "1", true), Cdc::default().into()]).await)
        .await
        .unwrap();
    log.delete(|name| !name.contains("checkpoint")).await;

    let rows = read_parquet(&log, "4.checkpoint.parquet").await;
    assert_eq!(rows.num_rows(), 4);
    assert!(rows.column_by_name("commitInfo").or(rows.column_by_name("cdc")).is_none());
    assert_eq!((values(&rows, "remove", "stats"), values(&rows, "remove", "tags")), (None, None));
    let snapshot = log.load().await.unwrap();
    assert_eq!(snapshot.domains().map(|domain| &domain.domain).collect::<Vec<_>>(), ["b"]);
    assert_eq!(snapshot.tombstones().try_concat().await.unwrap()[0].path, add(2).path);
}

#[tokio::test]
async fn statistics_kept_only_as_structs_still_prune_and_survive_the_next_checkpoint() {
    let mut log = Log::new();
    let properties = [
        ("delta.checkpoint.writeStatsAsJson", "false"),
        ("delta.checkpoint.writeStatsAsStruct", "true"),
        ("delta.checkpointInterval", "2"),
    ];
    log.grow(&properties, 3).await;
    log.commit(vec![Add { stats: None, ..add(4) }.into()]).await;
    log.delete(|name| !name.starts_with("4.checkpoint")).await;

    let rows = read_parquet(&log, "4.checkpoint.parquet").await;
    assert_eq!(
        (values(&rows, "add", "stats"), values(&rows, "add", "stats_parsed")),
        (None, Some(3))
    );
    assert_eq!(values(&rows, "add", "partitionValues_parsed"), Some(4));
    let snapshot = log.load().await.unwrap();
    assert_eq!(numbers(&snapshot, Some("id = 15")).await.unwrap(), [1, 4]);
    assert_eq!(files(&snapshot, Some("p = 0")).await.unwrap()[0].num_records(), Some(10));
}

#[tokio::test]
async fn a_v2_checkpoint_has_its_files_in_a_sidecar() {
    let mut log = Log::new();
    let snapshot =
        log.grow(&[("delta.feature.v2Checkpoint", ""), ("delta.checkpointPolicy", "v2")], 2).await;
    write_checkpoint(&snapshot).await.unwrap();
    log.delete(|name| !name.contains("checkpoint") && !name.contains("_sidecars")).await;

    let names = log.names().await;
    let [top, _hint, sidecar] = &names[..] else { panic!("{names:?}") };
    let actions = deltaic_log::parse_actions(top, &log.read(top).await).unwrap();
    use Action::{CheckpointMetadata, Metadata, Protocol, Sidecar};
    let [CheckpointMetadata(about), Protocol(_), Metadata(_), Sidecar(named)] = &actions[..] else {
        panic!("{actions:?}")
    };
    assert_eq!((about.version, named.size_in_bytes), (2, log.read(sidecar).await.len() as u64));
    assert_eq!(read_parquet(&log, sidecar).await.num_columns(), 2);
    assert_eq!(log.numbers().await.unwrap(), [1, 2]);
}

#[tokio::test]
async fn a_json_checkpoint_may_hold_its_files_itself() {
    let log = Log::new();
    let about = deltaic_protocol::CheckpointMetadata { version: 5, ..Default::default() };
    let files = vec![about.into(), add(1).into(), add(2).into(), add(3).into()];
    log.write(
        "5.checkpoint.a-b.json",
        encode(&[create(&[("delta.feature.v2Checkpoint", "")]), files].concat()),
    )
    .await;
    log.put(6, &[add(3).to_remove(0, true).into()]).await;
    assert_eq!(numbers(&log.load().await.unwrap(), Some("id >= 20")).await.unwrap(), [2]);
}

#[tokio::test]
async fn checkpointing_again_writes_nothing_unless_the_checkpoint_is_broken() {
    let mut log = Log::new();
    log.grow(&[("delta.checkpointInterval", "2")], 2).await;
    let again = async || write_checkpoint(&log.load().await.unwrap()).await.unwrap();
    assert!(!again().await.is_new);
    log.write("2.checkpoint.parquet", "broken").await;
    assert!(again().await.is_new);
    assert!(!again().await.is_new);

    write_checkpoint(&log.load_at(1).await.unwrap()).await.unwrap();
    assert_eq!(Hint::read(&log.store).await.unwrap().unwrap().version, 2);
}

#[tokio::test]
async fn checksums_follow_our_commits_and_resume_at_a_checkpoint_after_other_writers() {
    let mut log = Log::new();
    log.grow(&[("delta.checkpointInterval", "6")], 2).await;
    log.commit(vec![add(1).to_remove(0, true).into(), txn("x", 1)]).await;
    let checksum = Checksum::read(&log.store, 3).await.unwrap().unwrap();
    assert_eq!(checksum.totals(), Totals { files: 1, bytes: 1002 });
    assert_eq!(checksum.set_transactions.unwrap()[0].app_id, "x");

    // This adds a live file again, which only the whole list of files could show.
    log.put(4, &[add(2).into()]).await;
    log.known = log.load().await.ok();
    for n in 5..=7 {
        log.commit(vec![add(n).into()]).await;
    }
    assert!(Checksum::read(&log.store, 5).await.unwrap().is_none());
    assert_eq!(Checksum::read(&log.store, 6).await.unwrap().unwrap().num_files, 3);
    assert_eq!(Checksum::read(&log.store, 7).await.unwrap().unwrap().num_files, 4);
}

#[tokio::test]
async fn a_checksum_that_another_engine_stored_first_stays_if_it_is_of_our_commit() {
    let mut log = Log::new();
    log.grow(&[], 1).await;
    let mut theirs = Checksum::read(&log.store, 1).await.unwrap().unwrap();
    theirs.txn_id = None;
    let theirs = serde_json::to_vec_pretty(&theirs).unwrap();
    log.write("2.crc", &theirs).await;
    log.commit(Vec::new()).await;
    assert_eq!(log.read("2.crc").await, theirs);

    log.write("3.crc", &theirs).await;
    log.commit(vec![add(3).into()]).await;
    assert_eq!(Checksum::read(&log.store, 3).await.unwrap().unwrap().num_files, 2);
}

#[tokio::test]
async fn every_column_of_a_checkpoint_has_the_type_that_the_protocol_gives_it() {
    let mut log = Log::new();
    write_checkpoint(&log.grow(&[], 1).await).await.unwrap();
    let leaves = leaves(&log, "1.checkpoint.parquet").await;
    for (path, kind) in &leaves {
        let expected = match path.rsplit('.').next().unwrap() {
            "minReaderVersion" | "minWriterVersion" | "offset" | "sizeInBytes" => "INT32 NONE",
            "size" | "cardinality" | "version" | "baseRowId" | "defaultRowCommitVersion" => {
                "INT64 NONE"
            }
            "modificationTime" | "deletionTimestamp" | "createdTime" | "lastUpdated" => {
                "INT64 NONE"
            }
            "dataChange" | "extendedFileMetadata" | "removed" => "BOOLEAN NONE",
            _ => "BYTE_ARRAY UTF8",
        };
        assert_eq!(kind, expected, "{path}");
    }
    for collection in [
        "add.partitionValues.key_value.value",
        "add.tags.key_value.value",
        "metaData.configuration.key_value.value",
        "metaData.format.options.key_value.value",
        "metaData.partitionColumns.list.element",
        "protocol.writerFeatures.list.element",
    ] {
        assert!(leaves.iter().any(|(path, _)| path == collection), "{collection}: {leaves:?}");
    }
}

#[tokio::test]
async fn feature_lists_and_wide_bounds_outlive_a_checkpoint_of_either_kind_with_only_structs() {
    for policy in ["classic", "v2"] {
        let mut log = Log::new();
        let properties = [
            ("delta.feature.deletionVectors", ""),
            ("delta.feature.v2Checkpoint", ""),
            ("delta.checkpointPolicy", policy),
            ("delta.checkpoint.writeStatsAsJson", "false"),
            ("delta.checkpoint.writeStatsAsStruct", "true"),
        ];
        log.grow(&properties, 1).await;
        let stats = Some(deltaic_stats::with_wide_bounds(add(2).stats.as_deref(), 10));
        let before = log.commit(vec![with_vector(Add { stats, ..add(2) }, 1).into()]).await;
        write_checkpoint(&before).await.unwrap();
        log.delete(|name| !name.contains("checkpoint") && !name.contains("_sidecars")).await;

        let after = log.load().await.unwrap();
        assert_eq!(after.config().protocol(), before.config().protocol());
        assert_eq!(numbers(&after, Some("id = 25")).await.unwrap(), [2], "{policy}");
        let stats = files(&after, Some("id = 25")).await.unwrap().remove(0).stats.unwrap();
        assert!(stats.contains(r#""tightBounds":false"#), "{policy}: {stats}");
    }
}

#[tokio::test]
async fn the_structs_of_a_mapped_table_have_physical_names() {
    let mut log = Log::new();
    let context = log.store.context().clone();
    let schema = deltaic_expr::parse_schema("id BIGINT, p INT").unwrap();
    let mut editor = ConfigEditor::new_table(context.random_uuid(), 0, schema);
    editor.set_partition_columns(vec!["p".into()]);
    editor.set_property("delta.columnMapping.mode", "name").unwrap();
    editor.set_property("delta.checkpoint.writeStatsAsJson", "false").unwrap();
    editor.set_property("delta.checkpoint.writeStatsAsStruct", "true").unwrap();
    let config = editor.finish(&mut || context.random_uuid()).unwrap();
    let [id, p] = [0, 1].map(|place: usize| config.schema().fields[place].physical_name());
    let file = |n: u64| {
        Action::from(Add {
            partition_values: [(p.to_owned(), Some(n.to_string()))].into(),
            stats: add(n).stats.map(|stats| stats.replace(r#""id""#, &format!(r#""{id}""#))),
            ..add(n)
        })
    };
    log.commit(vec![config.protocol().clone().into(), config.metadata().clone().into()]).await;
    write_checkpoint(&log.commit(vec![file(1), file(2)]).await).await.unwrap();
    log.delete(|name| !name.contains("checkpoint")).await;

    let leaves = leaves(&log, "1.checkpoint.parquet").await;
    for wanted in
        [format!("add.partitionValues_parsed.{p}"), format!("add.stats_parsed.minValues.{id}")]
    {
        assert!(leaves.iter().any(|(path, _)| *path == wanted), "{wanted}: {leaves:?}");
    }
    let snapshot = log.load().await.unwrap();
    for predicate in ["p = 2", "id = 25"] {
        assert_eq!(numbers(&snapshot, Some(predicate)).await.unwrap(), [2], "{predicate}");
    }
}

#[tokio::test]
async fn files_without_bounds_are_kept_before_and_after_a_checkpoint() {
    let null = r#"{"numRecords":10,"minValues":{"id":null},"maxValues":{"id":null}}"#;
    for (json, structs) in [("true", "false"), ("true", "true"), ("false", "true")] {
        let mut log = Log::new();
        let properties = [
            ("delta.checkpoint.writeStatsAsJson", json),
            ("delta.checkpoint.writeStatsAsStruct", structs),
        ];
        log.grow(&properties, 1).await;
        let adds = [(2, None), (3, Some(r#"{"numRecords":10}"#)), (4, Some(null))]
            .map(|(n, stats)| Action::from(Add { stats: stats.map(Into::into), ..add(n) }));
        let before = log.commit(adds.into()).await;
        assert_eq!(numbers(&before, Some("id = 99")).await.unwrap(), [2, 3, 4]);
        write_checkpoint(&before).await.unwrap();
        log.delete(|name| !name.contains("checkpoint")).await;
        let after = log.load().await.unwrap();
        assert_eq!(numbers(&after, Some("id = 99")).await.unwrap(), [2, 3, 4], "{properties:?}");
    }
}

#[tokio::test]
async fn a_checkpoint_has_the_codec_that_the_table_names() {
    let named = [("delta.parquet.compression.codec", "gzip")];
    for (properties, codec) in [(&named[..], "GZIP"), (&[], "SNAPPY")] {
        let mut log = Log::new();
        write_checkpoint(&log.grow(properties, 1).await).await.unwrap();
        let file = open(&log, "1.checkpoint.parquet").await;
        let used = file.metadata().row_group(0).column(0).compression_codec();
        assert_eq!(format!("{used:?}"), codec);
    }
}
