use super::*;

#[tokio::test]
async fn a_folder_of_differing_files_becomes_a_table_where_it_is() {
    let t = Fixture::empty().await;
    t.put_parquet("year=2024/month=01/a.parquet", "id INT, name STRING", "id,name 1,x 2,y").await;
    t.put_parquet("year=2025/month=12/b%.parquet", "ID INT, n BIGINT", "ID,n 30,7").await;
    t.put_parquet("year=__HIVE_DEFAULT_PARTITION__/month=a%3Ab/c", "id INT", "id 4").await;
    for passed_over in ["_SUCCESS", ".a.parquet.crc", "_temporary/0/d.parquet"] {
        t.put(passed_over, b"no rows");
    }
    let before = t.keys();

    let report = t.table.convert().await.unwrap();
    assert_eq!((report.version, report.files_added, report.rows_added), (0, 3, 4));
    assert_eq!(t.columns().await, "id,name,n,year,month");
    assert_eq!(t.rows().await, "1,x,,2024,01 2,y,,2024,01 30,,7,2025,12 4,,,,a:b");
    assert!(t.keys().iter().all(|key| key.starts_with("_delta_log") || before.contains(key)));
    let mut skipping = t.table.scan().filter("id > 10").await.unwrap();
    while skipping.next_batch().await.unwrap().is_some() {}
    assert_eq!(skipping.report().files_read, 1);
    t.assert_sound().await;
    assert!(!t.table.convert().await.unwrap().committed);
}

#[tokio::test]
async fn declared_partitions_mapping_and_widening_apply() {
    let t = Fixture::empty().await;
    t.put_parquet("month=01/a.parquet", "id INT, month INT", "id,month 1,1").await;
    t.put_parquet("month=02/b.parquet", "id BIGINT", "id 5000000000").await;
    let convert = t.table.convert().partition_schema("month INT").property(MAPPING.0, MAPPING.1);
    convert.property("delta.enableTypeWidening", "true").await.unwrap();
    t.alter("RENAME COLUMN id TO key").await;
    assert_eq!(t.rows().await, "1,1 5000000000,2");
    t.assert_sound().await;
}

#[tokio::test]
async fn what_would_give_a_wrong_table_is_refused_by_name() {
    for (key, ddl, csv, words) in [
        (
            "p=2/b.parquet",
            "id STRING",
            "id x",
            "integer in p=1/a.parquet and string in p=2/b.parquet",
        ),
        ("p=2/b.parquet", "id BIGINT", "id 1", "delta.enableTypeWidening=true"),
        ("q=2/b.parquet", "id INT", "id 1", "q=2/b.parquet is partitioned by (q)"),
        ("p=2/b.parquet", "id INT, p BIGINT", "id,p 1,3", "holds other values of `p`"),
        ("p=2/notes.txt", "", "", "notes.txt"),
        ("p=2/t/_delta_log/00000000000000000000.json", "", "", "a table of Delta"),
        ("metadata/v1.metadata.json", "", "", "a table of Iceberg"),
    ] {
        let t = Fixture::empty().await;
        t.put_parquet("p=1/a.parquet", "id INT", "id 1").await;
        match ddl {
            "" => t.put(key, b"this is long enough, and not Parquet"),
            _ => t.put_parquet(key, ddl, csv).await,
        }
        let before = t.keys();
        assert_fails(t.table.convert().await, ErrorKind::InvalidInput, words);
        assert_eq!(t.keys(), before);
    }
    assert_fails(
        Fixture::empty().await.table.convert().await,
        ErrorKind::NotFound,
        "no Parquet file",
    );
}

#[tokio::test]
async fn files_that_a_stream_of_spark_never_committed_are_left_out() {
    let t = Fixture::empty().await;
    t.put_parquet("a.parquet", "id INT", "id 1").await;
    t.put_parquet("failed.parquet", "id INT", "id 1").await;
    t.put(
        "_spark_metadata/0",
        b"v1\n{\"path\":\"file:///elsewhere/a.parquet\",\"action\":\"add\"}",
    );
    t.table.convert().await.unwrap();
    assert_eq!(t.rows().await, "1");
}

#[tokio::test]
async fn files_of_the_caller_join_once_and_keep_the_rules() {
    let t = Fixture::new("id INT NOT NULL, p STRING", &[]).await;
    t.alter("ADD CONSTRAINT small CHECK (id < 10)").await;
    for (key, ddl, csv) in [
        ("p=a/good.parquet", "id INT", "id 1 2"),
        ("p=a/large.parquet", "id INT", "id 11"),
        ("p=a/wide.parquet", "id INT, n INT", "id,n 1,1"),
        ("p=a/text.parquet", "id STRING", "id x"),
    ] {
        t.put_parquet(key, ddl, csv).await;
    }
    let add = |name: &str| t.table.add_files([format!("p=a/{name}.parquet")]);
    assert_eq!(add("good").epoch("engine", 1).await.unwrap().rows_added, 2);
    assert!(!add("good").epoch("engine", 1).await.unwrap().committed);
    assert_fails(add("good").await, ErrorKind::InvalidInput, "already");
    assert_fails(add("large").await, ErrorKind::InvalidData, "`small`");
    assert_fails(add("wide").await, ErrorKind::InvalidInput, "the column n");
    assert_fails(add("text").await, ErrorKind::InvalidInput, "string in p=a/text.parquet");
    assert_fails(add("absent").await, ErrorKind::NotFound, "absent.parquet");
    assert_eq!(t.rows().await, "1,a 2,a");
    assert!(t.path("p=a/large.parquet").exists());
    t.assert_sound().await;
}
