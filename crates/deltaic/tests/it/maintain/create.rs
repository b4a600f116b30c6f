//! Creating tables, and applications' metadata domains.

use serde_json::json;

use super::*;

#[tokio::test]
async fn the_protocol_is_the_lowest_that_serves() {
    let listed = |reader: &[&str], writer: &[&str]| match reader {
        [] => json!({"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": writer}),
        _ => {
            json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": reader, "writerFeatures": writer})
        }
    };
    let legacy = |writer: i32| json!({"minReaderVersion": 1, "minWriterVersion": writer});
    for (ddl, expected) in [
        ("a INT NOT NULL", legacy(2)),
        ("a INT, b INT GENERATED ALWAYS AS (a * 2)", legacy(4)),
        ("a BIGINT GENERATED ALWAYS AS IDENTITY", legacy(6)),
        ("a INT DEFAULT 1", listed(&[], &["appendOnly", "invariants", "allowColumnDefaults"])),
        (
            "a TIMESTAMP_NTZ NOT NULL",
            listed(&["timestampNtz"], &["appendOnly", "invariants", "timestampNtz"]),
        ),
    ] {
        assert_eq!(Fixture::new(ddl, &[]).await.logged("protocol").await, [expected], "{ddl}");
    }
}

#[tokio::test]
async fn writes_follow_the_definition() {
    let ddl = "id BIGINT GENERATED ALWAYS AS IDENTITY (START WITH 10 INCREMENT BY 5), at TIMESTAMP_NTZ, \
               p DATE GENERATED ALWAYS AS (CAST(at AS DATE)), state STRING DEFAULT upper('new')";
    let t = Fixture::new(ddl, &[("delta.constraints.recent", "year(at) > 2000")]).await;
    t.append("at 2024-01-31T10:00:00").await;
    assert_eq!(t.rows().await, "10,2024-01-31T10:00:00,2024-01-31,NEW");
    assert_fails(
        t.table.write(Data::csv("at\n1999-01-01T00:00:00")).await,
        ErrorKind::InvalidData,
        "recent",
    );
    t.assert_sound().await;
}

#[tokio::test]
async fn a_definition_that_could_not_be_written_creates_nothing() {
    let t = Fixture::empty().await;
    let create = |ddl| t.table.create(ddl);
    for (create, words) in [
        (create("a INT, A INT"), "appears twice"),
        (create("a DECIMAL(39,0)"), "precision"),
        (create("a INT GENERATED ALWAYS AS (b)"), "no column `b`"),
        (create("a INT GENERATED ALWAYS AS (a + 1)"), "generated too"),
        (create("a INT, b INT GENERATED ALWAYS AS (a / 2)"), "write CAST(a / 2 AS integer)"),
        (create("a INT, b DATE GENERATED ALWAYS AS (current_date())"), "changes with time"),
        (create("a STRING, b STRING GENERATED ALWAYS AS (soundex(a))"), "soundex()"),
        (create("a INT DEFAULT 'x'"), "'x' to integer"),
        (create("a INT, b INT DEFAULT a"), "only constants"),
        (create("a VARIANT DEFAULT 1"), "cannot cast"),
        (create("a INT GENERATED ALWAYS AS IDENTITY"), "BIGINT"),
        (create("a BIGINT DEFAULT 1 GENERATED ALWAYS AS IDENTITY"), "only one of"),
        (create("a BIGINT GENERATED ALWAYS AS IDENTITY, b INT").partition_by(["a"]), "identity"),
        (create("a INT").property("delta.constraints.c", "a + 1"), "true or false"),
        (create("a INT").property("delta.apendOnly", "true"), "not a Delta property"),
        (create("a INT").property("delta.deletedFileRetentionDuration", "a while"), "a while"),
        (
            create("a INT, b INT").partition_by(["a"]).cluster_by(["b"]),
            "both partitioned and clustered",
        ),
        (create("a BOOLEAN").cluster_by(["a"]), "no bounds"),
        (
            create("a INT, b INT")
                .cluster_by(["b"])
                .property("delta.dataSkippingNumIndexedCols", "1"),
            "no statistics",
        ),
    ] {
        let error = create.await.expect_err(words);
        assert!(error.to_string().contains(words), "{error}");
    }
    assert_eq!(std::fs::read_dir(t.path("")).unwrap().count(), 0);
}

#[tokio::test]
async fn of_racing_creators_one_wins_and_the_table_stays_its() {
    let t = Fixture::empty().await;
    let racers = (0..6).map(|n| {
        let location = t.table.url();
        async move {
            Table::connect(location).await?.create(format!("c{n} INT")).if_not_exists(true).await
        }
    });
    let reports = futures::future::try_join_all(racers).await.unwrap();
    let winners: Vec<_> = (0..6).filter(|n| reports[*n].created).map(|n| format!("c{n}")).collect();
    assert_eq!(winners, [t.columns().await]);
    assert_fails(t.table.create("other INT").await, ErrorKind::AlreadyExists, "already a table");
    assert_eq!(t.table.version().await.unwrap(), 0);
}

#[tokio::test]
async fn a_domain_outlives_checkpoints_until_it_is_removed() {
    let t = Fixture::new("a INT", &[ROW_TRACKING]).await;
    t.append("a 1").await;
    assert!(t.table.set_domain("com.example", "one").await.unwrap().committed);
    assert!(!t.table.set_domain("com.example", "one").await.unwrap().committed);
    t.table.checkpoint().await.unwrap();
    let reopened = Table::open(t.table.url()).await.unwrap().snapshot().await.unwrap();
    assert_eq!(reopened.domains().collect::<Vec<_>>(), [("com.example", "one")]);

    t.table.remove_domain("com.example").await.unwrap();
    assert_eq!(
        t.logged("domainMetadata").await,
        [json!({"domain": "com.example", "configuration": "one", "removed": true})]
    );
    assert_eq!(t.table.snapshot().await.unwrap().domain("com.example"), None);
    assert!(!t.table.remove_domain("com.example").await.unwrap().committed);
    assert_fails(
        t.table.remove_domain("delta.rowTracking").await,
        ErrorKind::InvalidInput,
        "outside `delta.`",
    );
}

#[tokio::test]
async fn the_first_domain_adds_its_feature_and_keeps_the_others() {
    let t = Fixture::new("a INT", &[("delta.enableChangeDataFeed", "true")]).await;
    t.table.set_domain("app", "").await.unwrap();
    let features = [
        "appendOnly",
        "changeDataFeed",
        "checkConstraints",
        "generatedColumns",
        "invariants",
        "domainMetadata",
    ];
    assert_eq!(t.logged("protocol").await[0]["writerFeatures"], json!(features));
}
