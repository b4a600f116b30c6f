use deltaic::Changelog;

use super::*;

async fn source() -> Fixture {
    let t = Fixture::new("id INT, p STRING", &[MAPPING, VECTORS, ROW_TRACKING]).await;
    t.alter("ADD CONSTRAINT positive CHECK (id > 0)").await;
    t.append("id,p 1,a 2,a 3,a 4,a 5,a 6,b:c%").await;
    t.table.delete("id = 2").await.unwrap();
    t.table.set_domain("com.example", "kept").await.unwrap();
    t
}

async fn row_ids(t: &Fixture) -> String {
    rows(t.table.scan().columns(["id", Scan::ROW_ID])).await.unwrap()
}

#[tokio::test]
async fn a_clone_has_the_rows_and_rules_and_goes_its_own_way() {
    for shallow in [false, true] {
        let (from, to) = (source().await, Fixture::empty().await);
        let report = from.table.clone_to(&to.table).shallow(shallow).await.unwrap();
        assert_eq!((report.version, report.files_copied == 0), (0, shallow));
        assert_eq!(
            (to.rows().await, row_ids(&to).await),
            (from.rows().await, row_ids(&from).await)
        );
        assert_eq!(to.table.snapshot().await.unwrap().domains().count(), 1);
        assert_fails(
            to.table.write(Data::csv("id,p\n0,a")).await,
            ErrorKind::InvalidData,
            "positive",
        );

        to.append("id,p 7,a").await;
        to.table.delete("id = 1").await.unwrap();
        to.table.optimize().await.unwrap();
        to.table.vacuum().retain(Duration::ZERO).force(true).await.unwrap();
        assert_eq!(to.rows().await, "3,a 4,a 5,a 6,b:c% 7,a");
        assert!(row_ids(&to).await.ends_with("7,6"));
        to.assert_sound().await;
        from.assert_sound().await;
    }
}

#[tokio::test]
async fn a_deep_clone_of_a_shallow_one_needs_neither() {
    let (first, second, third) = (source().await, Fixture::empty().await, Fixture::empty().await);
    let expected = first.rows().await;
    first.table.clone_to(&second.table).shallow(true).await.unwrap();
    second.table.clone_to(&third.table).await.unwrap();
    drop((first, second));
    assert_eq!(third.rows().await, expected);
}

#[tokio::test]
async fn a_second_clone_copies_only_what_changed() {
    let (from, to) = (source().await, Fixture::empty().await);
    let old_rows = from.rows().await;
    from.table.clone_to(&to.table).await.unwrap();
    assert!(!from.table.clone_to(&to.table).await.unwrap().committed);

    from.append("id,p 7,c").await;
    from.table.delete("p = 'b:c%'").await.unwrap();
    from.alter("RENAME COLUMN p TO part").await;
    let report = from.table.clone_to(&to.table).await.unwrap();
    assert_eq!((report.version, report.files_copied, report.files_removed), (1, 1, 1));
    assert_eq!((to.rows().await, to.columns().await), (from.rows().await, "id,part".into()));
    assert_eq!(rows(to.table.snapshot_at(0).await.unwrap().scan()).await.unwrap(), old_rows);
    to.assert_sound().await;

    to.append("id,part 8,c").await;
    assert_fails(from.table.clone_to(&to.table).await, ErrorKind::InvalidInput, "version 2 of");
    from.table.clone_to(&to.table).force(true).await.unwrap();
    assert_eq!(to.rows().await, from.rows().await);
}

#[tokio::test]
async fn a_backup_takes_over_with_its_writers_positions() {
    let (from, to) = (Fixture::empty().await, Fixture::empty().await);
    let change = |table: &Table, csv: &str| {
        table.apply(Data::csv(csv), Changelog::new(["id"]).op_column("op").order_by("at"))
    };
    change(&from.table, "op,id,at\nu,1,5").epoch("stream", 3).await.unwrap();
    from.table.clone_to(&to.table).await.unwrap();
    drop(from);
    assert_eq!(to.table.last_epoch("stream").await.unwrap(), Some(3));
    assert_eq!(change(&to.table, "op,id,at\nd,1,4").await.unwrap().changes_ignored, 1);
}

#[tokio::test]
async fn a_clone_that_stopped_goes_on_and_other_targets_are_refused() {
    let (from, to) = (source().await, Fixture::empty().await);
    let key = from.keys().into_iter().rfind(|key| key.ends_with(".parquet")).unwrap();
    let bytes = std::fs::read(from.path(&key)).unwrap();
    std::fs::remove_file(from.path(&key)).unwrap();
    assert_fails(from.table.clone_to(&to.table).await, ErrorKind::NotFound, "is gone");
    assert!(!to.table.exists().await.unwrap());
    from.put(&key, &bytes);
    from.table.clone_to(&to.table).await.unwrap();
    assert_eq!(to.rows().await, from.rows().await);

    let (other, folder) = (Fixture::new("id INT", &[]).await, Fixture::empty().await);
    folder.put("notes.txt", b"mine");
    for (target, kind, words) in [
        (&other, ErrorKind::AlreadyExists, "another table"),
        (&from, ErrorKind::AlreadyExists, "another table"),
        (&folder, ErrorKind::InvalidInput, "notes.txt"),
    ] {
        let before = target.keys();
        assert_fails(from.table.clone_to(&target.table).force(true).await, kind, words);
        assert_eq!(target.keys(), before);
    }
}
