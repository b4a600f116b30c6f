use deltaic::Changelog;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::*;

const SECRET: &str = "ada@example.com";

/// The files whose name, bytes or decoded values hold `value`.
fn holders(t: &Fixture, value: &str) -> Vec<String> {
    let hex: String = value.bytes().map(|byte| format!("{byte:02x}")).collect();
    let holds = |key: &String| {
        let bytes = std::fs::read(t.path(key)).unwrap();
        let mut text = format!("{key}{}", String::from_utf8_lossy(&bytes));
        if key.ends_with(".parquet") {
            let file = ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(bytes)).unwrap();
            for batch in file.build().unwrap() {
                for column in batch.unwrap().columns() {
                    let values = ArrayFormatter::try_new(column, &FormatOptions::new()).unwrap();
                    text.extend((0..column.len()).map(|row| values.value(row).to_string()));
                }
            }
        }
        text.contains(value) || text.contains(&hex)
    };
    t.keys().into_iter().filter(holds).collect()
}

#[tokio::test]
async fn no_file_holds_an_erased_value() {
    let feed = ("delta.enableChangeDataFeed", "true");
    let often = ("delta.checkpointInterval", "1");
    let v2 = ("delta.checkpointPolicy", "v2");
    for properties in [
        &[MAPPING][..],
        &[MAPPING, VECTORS, feed, often],
        &[MAPPING, VECTORS, ROW_TRACKING, v2, often],
    ] {
        let t = Fixture::new("mail STRING, note STRING, at BIGINT, p STRING", properties).await;
        t.append(&format!("mail,note,p {SECRET},-,a b,-,a c,-,a d,{SECRET},b e,-,{SECRET}")).await;
        let changelog = Changelog::new(["mail"]).op_column("op").order_by("at");
        let change = |csv: String| t.table.apply(Data::csv(csv), changelog.clone());
        change(format!("op,mail,at,p\nd,{SECRET},5,a")).await.unwrap();
        t.table.delete(format!("p = '{SECRET}'")).await.unwrap();
        t.alter("DROP COLUMN note").await;
        t.put_parquet(
            "data/part-00000000-0000-4000-8000-000000000000.parquet",
            "m STRING",
            &format!("m {SECRET}"),
        )
        .await;
        let (rows_before, files_before) = (t.rows().await, t.keys());

        let plan = t.table.purge().await.unwrap();
        assert_eq!((plan.committed, plan.versions_lost, plan.files_rewritten), (false, 5, 2));
        assert_eq!(t.keys(), files_before);
        assert!(holders(&t, SECRET).len() > 5);

        let report = t.table.purge().force(true).await.unwrap();
        assert_eq!(holders(&t, SECRET), [""; 0], "{properties:?}");
        assert!(!t.path("data").read_dir().unwrap().any(|it| format!("{it:?}").contains("ada")));
        assert_eq!(t.rows().await, rows_before);
        assert!(t.table.snapshot_at(report.version - 1).await.is_err());
        t.assert_sound().await;

        assert!(change(format!("op,mail,at,p\nu,{SECRET},4,a")).await.is_err());
        change("op,mail,at,p\nu,f,6,a".into()).await.unwrap();
        assert_eq!(t.table.purge().force(true).await.unwrap().files_rewritten, 0);
    }
}

#[tokio::test]
async fn converted_files_are_erased_and_other_files_stay() {
    let t = Fixture::empty().await;
    t.put_parquet("a.parquet", "mail STRING", &format!("mail {SECRET} b")).await;
    t.table.convert().await.unwrap();
    t.put("README.txt", b"mine");
    t.table.delete("mail <> 'b'").await.unwrap();
    t.table.purge().force(true).await.unwrap();
    assert_eq!(holders(&t, SECRET), [""; 0]);
    assert!(t.path("README.txt").exists());
}

#[tokio::test]
async fn a_write_under_way_commits_no_file_that_a_purge_took() {
    let t = Fixture::new("id INT", &[]).await;
    t.append("id 1").await;
    let plan = t.table.write(Data::csv("id\n2")).plan(1).await.unwrap();
    let result = t.table.run_write_task(&plan, 0, Data::csv("id\n2")).await.unwrap();
    t.table.purge().force(true).await.unwrap();
    assert!(t.table.commit_write(&plan, &[result]).await.is_err());
    t.append("id 3").await;
    assert_eq!(t.rows().await, "1 3");
    t.assert_sound().await;
}
