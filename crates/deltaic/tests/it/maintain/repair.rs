use super::*;

#[tokio::test]
async fn lost_files_are_named_and_given_up_only_when_forced() {
    let t = Fixture::new("id INT, p STRING", &[VECTORS]).await;
    t.append("id,p 1,a 2,a 3,a 4,a 5,b 6,b 7,c").await;
    t.table.delete("id = 1").await.unwrap();
    assert!(t.table.repair().force(true).await.unwrap().files.is_empty());
    for key in t.keys().iter().filter(|key| key.contains("p=b") || key.ends_with(".bin")) {
        std::fs::remove_file(t.path(key)).unwrap();
    }

    let found = t.table.repair().await.unwrap();
    assert_eq!((found.committed, found.files.len(), found.rows_lost), (false, 2, Some(5)));
    assert_eq!(found.files.iter().filter(|file| file.missing.ends_with(".bin")).count(), 1);
    assert!(rows(t.table.scan()).await.is_err());
    let done = t.table.repair().force(true).await.unwrap();
    assert_eq!((done.committed, done.version), (true, found.version + 1));
    assert_eq!(t.rows().await, "7,c");
}
