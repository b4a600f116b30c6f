//! What a change reads, and that it is right across batches, row groups and spills.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use deltaic::object_store::ObjectStoreExt;
use deltaic::{Changelog, Context, Data, Merge};
use parquet::file::metadata::ParquetMetaDataReader;

use crate::common::scaled;
use crate::fixture::{BOTH_WAYS, Fixture, VECTORS, csv};

const COLUMNS: &str = "id BIGINT, n BIGINT, text STRING";

fn rows(ids: impl Iterator<Item = i64>, n: i64) -> RecordBatch {
    let ids = Int64Array::from_iter_values(ids);
    let noise = |id: &i64| {
        format!("{:x}", (*id as u128 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15_F39C_C060_5CED_C835))
    };
    let text = StringArray::from_iter_values(ids.values().iter().map(noise));
    let n = Int64Array::from_value(n, ids.len());
    RecordBatch::try_from_iter([
        ("id", Arc::new(ids) as ArrayRef),
        ("n", Arc::new(n)),
        ("text", Arc::new(text)),
    ])
    .unwrap()
}

async fn ids_and_numbers(t: &Fixture) -> Vec<(i64, i64)> {
    let mut all = Vec::new();
    for batch in t.batches(None, Some(&["id", "n"])).await {
        let values =
            |column: usize| batch.column(column).as_primitive::<Int64Type>().values().to_vec();
        all.extend(values(0).into_iter().zip(values(1)));
    }
    all.sort_unstable();
    all
}

#[tokio::test]
async fn one_row_touches_one_file_of_a_hundred_and_no_row_touches_none() {
    let t = Fixture::new(COLUMNS, &[]).await;
    t.table.write(rows(0..200, 0)).max_rows_per_file(2).await.unwrap();
    t.store.reset();
    let report = t.table.upsert(rows(101..102, 1), ["id"]).await.unwrap();
    assert_eq!(
        (report.files_skipped, report.files_removed, report.files_added, report.rows_copied),
        (99, 1, 1, 1)
    );
    assert!(t.data_requests().gets <= 2, "{:?}", t.data_requests());

    let apart = t.table.upsert(rows([0, 199].into_iter(), 1), ["id"]).await.unwrap();
    assert_eq!(apart.files_skipped, 98);
    t.store.reset();
    assert!(!t.table.upsert(csv("id,n,text"), ["id"]).await.unwrap().committed);
    assert_eq!(t.data_requests().total(), 0);
}

#[tokio::test]
async fn with_deletion_vectors_an_upsert_reads_only_the_keys() {
    let t = Fixture::new(COLUMNS, &[VECTORS]).await;
    t.store.reset();
    t.table.write(rows(0..60_000, 0)).await.unwrap();
    let size = t.data_requests().bytes_written;
    t.store.reset();
    let report = t.table.upsert(rows((0..60_500).step_by(500), 1), ["id"]).await.unwrap();
    assert_eq!((report.rows_updated, report.files_added, report.rows_copied), (120, 1, 0));
    let requests = t.data_requests();
    assert!(
        requests.bytes_read < size / 3 && requests.bytes_written < size / 100,
        "{requests:?} of {size}"
    );
}

#[tokio::test]
async fn positions_are_right_where_pages_were_skipped() {
    let t = Fixture::new(COLUMNS, &[VECTORS]).await;
    t.table.write(rows(0..70_000, 0)).await.unwrap();
    t.table.delete("id < 2").await.unwrap();
    t.table.delete("id = 69000").await.unwrap();
    t.table.delete_keys(csv("id 45000"), ["id"]).await.unwrap();
    t.table.update(["n = id"], "id = 69001").await.unwrap();
    let expected = (2..70_000)
        .filter(|id| ![45_000, 69_000].contains(id))
        .map(|id| (id, if id == 69_001 { id } else { 0 }));
    assert!(ids_and_numbers(&t).await.into_iter().eq(expected));
}

#[tokio::test]
async fn a_source_beyond_the_budget_changes_its_rows_and_every_other_survives() {
    let count = scaled("DELTAIC_MERGE_ROWS", 40_000) as i64;
    // In no order, with some keys beyond the table's.
    let changed = |ids: Range<i64>| ids.map(move |id| id * 7919 % (count / 4) * 5);
    for way in BOTH_WAYS {
        let context = Context::builder().threads(2).memory_budget(count as usize * 12).build();
        let t = Fixture::in_context(&context, COLUMNS, "", way).await;
        t.table.write(rows(0..count, 0)).max_rows_per_file(count as u64 / 3).await.unwrap();
        let changes =
            Data::from(vec![rows(changed(0..count / 8), 1), rows(changed(0..count / 4), 2)]);
        t.table.apply(changes, Changelog::new(["id"])).await.unwrap();
        let ids = (0..count / 4 * 5).filter(|id| *id < count || id % 5 == 0);
        assert!(
            ids_and_numbers(&t)
                .await
                .into_iter()
                .eq(ids.map(|id| (id, if id % 5 == 0 { 2 } else { 0 })))
        );
    }
}

#[tokio::test]
async fn every_untouched_row_of_three_million_survives_the_rewriting_of_all_files() {
    const ROWS: i64 = 3_000_000;
    let batch = |ids: Vec<i64>, n: fn(i64) -> i64| {
        let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(ids.iter().copied().map(n)));
        let ids: ArrayRef = Arc::new(Int64Array::from(ids));
        RecordBatch::try_from_iter([("id", ids), ("n", numbers)]).unwrap()
    };
    let context = Context::builder().threads(2).build();
    let t = Fixture::in_context(&context, "id BIGINT, n BIGINT", "", &[]).await;
    let old =
        (0..ROWS).step_by(100_000).map(|start| batch((start..start + 100_000).collect(), |id| id));
    t.table.write(Vec::from_iter(old)).max_rows_per_file(300_000).await.unwrap();

    let changes = batch((0..ROWS).step_by(1_009).collect(), |_| -1);
    assert_eq!(t.table.upsert(changes, ["id"]).await.unwrap().files_removed, 10);

    let mut seen = vec![false; ROWS as usize];
    for batch in t.batches(None, None).await {
        let [ids, numbers] =
            [0, 1].map(|place| batch.column(place).as_primitive::<Int64Type>().values());
        for (&id, &n) in ids.iter().zip(numbers.iter()) {
            assert_eq!(n, if id % 1_009 == 0 { -1 } else { id });
            assert!(!std::mem::replace(&mut seen[id as usize], true), "{id} is there twice");
        }
    }
    assert!(!seen.contains(&false));
}

#[tokio::test]
async fn a_rewrite_copies_the_row_groups_in_which_nothing_changes() {
    let t = Fixture::new(COLUMNS, &[("delta.parquet.compression.codec", "none")]).await;
    let wide = |ids: Range<i64>| {
        let text = StringArray::from_iter_values(
            ids.clone().map(|id| id.to_string().repeat(20_000)[..20_000].to_owned()),
        );
        let narrow = rows(ids, 0);
        RecordBatch::try_new(
            narrow.schema(),
            [&narrow.columns()[..2], &[Arc::new(text) as ArrayRef]].concat(),
        )
        .unwrap()
    };
    t.table.write(wide(0..2_000)).await.unwrap();
    let mut groups = row_groups(&t, 1).await;
    let changed = (0..groups.len()).find(|at| groups[..=*at].iter().sum::<i64>() > 1_000).unwrap();
    assert!(0 < changed && changed + 1 < groups.len(), "{groups:?}");

    let merge = Merge::on_keys(["id"])
        .when("MATCHED AND s.n = 0 THEN DELETE")
        .when("MATCHED THEN UPDATE SET *");
    let report = t.table.merge(csv("id,n 1000,0 1001,7"), merge).await.unwrap();
    // Encoding anew would have filled that group up from the next.
    groups[changed] -= 1;
    assert_eq!((row_groups(&t, report.version).await, report.rows_copied), (groups, 1_998));
    let expected =
        (0..2_000).filter(|id| *id != 1_000).map(|id| (id, if id == 1_001 { 7 } else { 0 }));
    assert!(ids_and_numbers(&t).await.into_iter().eq(expected));
    t.verify().await;
}

/// The rows in each row group of the one file that a version added.
async fn row_groups(t: &Fixture, version: u64) -> Vec<i64> {
    let path = format!("table/{}", t.actions(version, "add").await[0]["path"].as_str().unwrap());
    let bytes = t.store.get(&path.into()).await.unwrap().bytes().await.unwrap();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes).unwrap();
    footer.row_groups().iter().map(|group| group.num_rows()).collect()
}
