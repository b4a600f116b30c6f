//! Rolling, codecs, cost, and what a failure leaves behind.

use std::sync::Arc;

use arrow::array::RecordBatch;
use deltaic_protocol::{ErrorKind, err};
use deltaic_storage::{Context, TableStore};
use deltaic_testkit::generate::{Generator, cases, every_type};
use deltaic_testkit::store::{CountingStore, Fault, FaultyStore, Op};
use deltaic_write::{WriteOptions, Writer, write_stream};
use futures::{FutureExt, StreamExt, stream};

use crate::fixture::*;

/// Values that no codec can shrink.
fn noise(rows: std::ops::Range<i64>) -> RecordBatch {
    let mix = |n: i64| (n ^ (n as u64 >> 29) as i64).wrapping_mul(0x2545_f491_4f6c_dd1d);
    batch([("id", longs(rows.map(|row| mix(mix(row + 1)))))])
}

#[tokio::test]
async fn random_tables_read_back_as_written() {
    for seed in 0..cases(40) {
        let mut generator = Generator::new(seed);
        let mapping = ["none", "name", "id"][seed as usize % 3];
        let table =
            Table::of(generator.schema(5, 3), &[], &[("delta.columnMapping.mode", mapping)]);
        let rows = generator.batch(table.config.schema(), 200);
        let batches =
            vec![rows.slice(0, 1), rows.slice(1, 0), rows.slice(1, 130), rows.slice(131, 69)];
        let options = WriteOptions { max_rows_per_file: Some(64), ..Default::default() };
        let written = table.write_with(batches, options).await.unwrap();
        assert_eq!(
            written.adds.iter().map(|add| add.num_records().unwrap()).collect::<Vec<_>>(),
            [64, 64, 64, 8]
        );
        assert_eq!(table.read(&written.adds).await, rows, "seed {seed}");
    }
}

#[tokio::test]
async fn every_codec_writes_every_type() {
    for (codec, extension) in [
        ("uncompressed", "UNCOMPRESSED"),
        ("snappy", "SNAPPY"),
        ("GZIP", "GZIP"),
        ("lz4", "LZ4"),
        ("lz4_raw", "LZ4_RAW"),
        ("zstd", "ZSTD"),
    ] {
        let table = Table::of(every_type(), &[], &[("delta.parquet.compression.codec", codec)]);
        let rows = Generator::new(1).batch(table.config.schema(), 50);
        let written = table.write(rows.clone()).await.unwrap();
        assert_eq!(table.read(&written.adds).await, rows);
        let file = table.parquet(&written.adds[0].path).await;
        assert_eq!(
            format!("{:?}", file.metadata().row_group(0).column(0).compression_codec()),
            extension
        );
    }
}

#[tokio::test]
async fn files_roll_near_the_target_size() {
    let table = Table::with("id BIGINT", &[], &[("delta.targetFileSize", "200000")]);
    let written = table.write(noise(0..130_000)).await.unwrap();
    let sizes: Vec<_> = written.adds.iter().map(|add| add.size).collect();
    assert!(
        sizes[..sizes.len() - 1].iter().all(|size| (150_000..205_000).contains(size)),
        "{sizes:?}"
    );
    assert_eq!((written.rows, written.bytes), (130_000, sizes.iter().sum()));
    assert_eq!(table.read(&written.adds).await.columns(), noise(0..130_000).columns());
}

#[tokio::test]
async fn a_small_write_is_one_request_and_an_empty_one_none() {
    let counting = CountingStore::in_memory();
    let mut table = Table::new("id BIGINT");
    table.store = TableStore::in_store(counting.clone(), &Context::default());
    assert!(table.write(noise(0..0)).await.unwrap().adds.is_empty());
    assert_eq!(counting.take().total(), 0);
    let one_by_one = (0..600).map(|row| noise(row..row + 1)).collect();
    let written = table.write_with(one_by_one, WriteOptions::default()).await.unwrap();
    assert_eq!((counting.counts().total(), counting.counts().bytes_written), (1, written.bytes));
    assert_eq!(table.read(&written.adds).await.columns(), noise(0..600).columns());
}

#[tokio::test]
async fn the_input_waits_for_the_store() {
    let counting = CountingStore::in_memory();
    let table = Table::new("id BIGINT");
    let store = TableStore::in_store(counting.clone(), table.store.context());
    let options = WriteOptions {
        memory: Some(deltaic_storage::Memory::new(1 << 20)),
        target_file_size: Some(300_000),
        ..Default::default()
    };
    let mut writer = Writer::new(store, table.config, options).unwrap();
    for taken in 1..=60 {
        writer.write(noise(0..10_000)).await.unwrap();
        assert!(taken * 80_000 < counting.counts().bytes_written + (1 << 20));
    }
    assert_eq!(writer.finish().await.unwrap().rows, 600_000);
}

#[tokio::test]
async fn a_failure_of_any_request_leaves_nothing_behind() {
    for (fault, failing) in [Fault::Fail, Fault::LoseReply]
        .into_iter()
        .flat_map(|fault| (0..8).map(move |n| (fault, n)))
    {
        let faulty = FaultyStore::in_memory();
        let mut table = Table::with("id BIGINT, p BIGINT", &["p"], &[]);
        table.store = TableStore::in_store(faulty.clone(), table.store.context());
        let mut puts = 0..;
        faulty.inject(move |request| {
            (request.op == Op::Put && puts.next() == Some(failing)).then_some(fault)
        });
        let rows = batch([("id", longs(0..80)), ("p", longs((0..80).map(|row| row % 2)))]);
        let options = WriteOptions { max_rows_per_file: Some(10), ..Default::default() };
        let error = table.write_with(vec![rows], options).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Storage);
        assert_mentions(&error.to_string(), &["data/p="]);
        assert_eq!(table.keys().await, [""; 0]);
    }
}

#[tokio::test]
async fn a_failing_input_aborts_the_upload_in_parts() {
    let counting = CountingStore::in_memory();
    let table =
        Table::with("id BIGINT", &[], &[("delta.parquet.compression.codec", "uncompressed")]);
    let store = TableStore::in_store(counting.clone(), table.store.context());
    let input = stream::repeat(Ok(noise(0..50_000)))
        .take(35)
        .chain(stream::iter([Err(err!(InvalidData, "line 7"))]));
    let options =
        WriteOptions { memory: Some(deltaic_storage::Memory::new(8 << 20)), ..Default::default() };
    let error = write_stream(store, table.config, options, input.boxed()).await.unwrap_err();
    assert_eq!(error.to_string(), "line 7");
    let count = |op| counting.requests().iter().filter(|request| request.op == op).count();
    assert_eq!([Op::StartUpload, Op::AbortUpload, Op::CompleteUpload].map(count), [1, 1, 0]);
}

#[tokio::test]
async fn a_writer_that_has_failed_cannot_be_finished() {
    let table = Table::new("id BIGINT");
    let mut writer =
        Writer::new(table.store.clone(), Arc::clone(&table.config), WriteOptions::default())
            .unwrap();
    writer.write(noise(0..10)).await.unwrap();
    writer.write(batch([("other", longs([1]))])).await.unwrap_err();
    assert_mentions(&writer.finish().await.unwrap_err().to_string(), &["other"]);
}

#[tokio::test]
async fn a_write_that_was_cancelled_midway_cannot_be_finished() {
    let table = Table::new("id BIGINT");
    let options =
        WriteOptions { memory: Some(deltaic_storage::Memory::new(64_000)), ..Default::default() };
    let mut writer = Writer::new(table.store.clone(), table.config.clone(), options).unwrap();
    assert!(writer.write(noise(0..50_000)).now_or_never().is_none());
    assert_mentions(&writer.finish().await.unwrap_err().to_string(), &["cancelled"]);
    assert!(table.keys().await.is_empty());
}
