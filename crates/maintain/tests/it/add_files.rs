use deltaic_land::{Landing, Start};
use deltaic_maintain::add_files;
use deltaic_protocol::ErrorKind;

use crate::fixture::*;

/// If both committed, the checksum would count the file twice, and every read would fail.
#[tokio::test]
async fn of_two_writers_that_add_one_file_only_the_first_commits() {
    let table = Table::new("id BIGINT", &[], &[]).await;
    table.append(rows(0..2, &[]), 2).await;
    let file = table.files().await.remove(0);
    table.commit(vec![file.to_remove(0, true).into()]).await;
    let keys = vec![table.store().key_of(&file.path).unwrap().unwrap()];

    let read = table.snapshot().await;
    let start = Start::At { table_id: read.table_id().to_owned(), version: read.version() };
    add_files(&table.log, keys.clone(), Landing::default()).await.unwrap();
    let overtaken = add_files(&table.log, keys, Landing { start, ..Landing::default() }).await;
    assert_eq!(overtaken.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(table.rows(["id"]).await, [[Some(0)], [Some(1)]]);
}
