use super::*;

#[tokio::test]
async fn an_insert_leaves_omitted_columns_to_the_table() {
    let ddl = "id BIGINT GENERATED ALWAYS AS IDENTITY, n INT NOT NULL, \
               twice INT GENERATED ALWAYS AS (n * 2), Kind STRING DEFAULT 'plain'";
    let t = Fixture::new(ddl, "n 1").await;
    assert_eq!(t.run("INSERT INTO t (n) VALUES (2), (3)").await, "2");
    assert_eq!(t.run("INSERT INTO '{}/t' (n, kind) SELECT max(n) + 1, NULL FROM t").await, "1");
    assert_eq!(t.run("SELECT * FROM t").await, "1,1,2,plain 2,2,4,plain 3,3,6,plain 4,4,8,");
    assert!(t.refusal("INSERT INTO t (n) VALUES (NULL)").await.contains("NOT NULL"));
    assert_eq!(t.run("INSERT OVERWRITE t (n) SELECT n FROM t WHERE n > 9").await, "0");
    assert_eq!(t.run("SELECT count(*) FROM t").await, "0");
}

#[tokio::test]
async fn updates_and_deletes_compute_what_a_query_would() {
    let ddl = "id INT, n BIGINT, s STRING, d DECIMAL(9,2), at TIMESTAMP";
    let rows =
        "id,n,s,d,at 1,7,a'b,1.25,2025-01-01T00:00:00Z 2,-7,,,2025-06-01T00:00:00Z 3,,C_\\,9.99,";
    for (column, value, condition) in [
        ("n", "n / 2 + id % 2", "n IS NOT NULL"),
        ("n", "CASE WHEN s LIKE 'a%' THEN -n ELSE coalesce(n, 0) END", "id IN (1, 2, 3, 4, 5)"),
        ("s", "concat(upper(s), '''\\', id)", "s IS DISTINCT FROM 'a''b'"),
        ("s", "s || 'x'", "NOT (id BETWEEN 2 AND 2)"),
        ("d", "d * 2 + 0.01", "d > 1.2 OR at >= '2025-03-01'"),
        ("at", "'2030-01-01T12:00:00Z'", "at < now() + INTERVAL '100 years' AND length(s) > 1"),
    ] {
        let t = Fixture::new(ddl, rows).await;
        let kind = ddl.split(", ").find_map(|it| it.strip_prefix(&format!("{column} "))).unwrap();
        let kind = kind.replace("TIMESTAMP", "TIMESTAMPTZ");
        let new = format!("CASE WHEN {condition} THEN CAST({value} AS {kind}) ELSE {column} END");
        let expected = t.run(&format!("SELECT id, {new} FROM t")).await;
        let kept = t.run(&format!("SELECT id FROM t WHERE ({condition}) IS NOT TRUE")).await;
        t.run(&format!("UPDATE t SET {column} = {value} WHERE {condition}")).await;
        assert_eq!(t.run(&format!("SELECT id, {column} FROM t")).await, expected, "{value}");

        let t = Fixture::new(ddl, rows).await;
        t.run(&format!("DELETE FROM t WHERE {condition}")).await;
        assert_eq!(t.run("SELECT id FROM t").await, kept, "{condition}");
    }
}

#[tokio::test]
async fn what_the_table_cannot_compute_changes_nothing() {
    let t = Fixture::new("id INT", "id 1 2 3").await;
    for statement in [
        "DELETE FROM t WHERE id IN (SELECT max(id) FROM t)",
        "DELETE FROM t WHERE id = (SELECT max(id) FROM t)",
        "DELETE FROM t WHERE id > 0 LIMIT 1",
        "UPDATE t SET id = ascii(id::text)",
        "UPDATE t SET id = 0 FROM (SELECT 1 AS n) s WHERE id = n",
        "DELETE FROM t VERSION AS OF 1",
    ] {
        t.refusal(statement).await;
    }
    assert_eq!(t.table.version().await.unwrap(), 1);
}

#[tokio::test]
async fn a_merge_takes_any_query_as_its_source() {
    let t = Fixture::new("id INT, Name STRING", "id,Name 1,a 2,b 3,c").await;
    std::fs::write(
        t.folder.path().join("new.ndjson"),
        r#"{"id":1,"name":"x"} {"id":2} {"id":4,"name":"y"}"#,
    )
    .unwrap();
    let merge = "MERGE INTO t AS old USING (SELECT id, initcap(name) AS fresh FROM '{}/new.ndjson') s ON old.id = s.id
        WHEN MATCHED AND s.fresh IS NULL THEN DELETE
        WHEN MATCHED THEN UPDATE SET Name = old.Name || s.fresh
        WHEN NOT MATCHED THEN INSERT (id, Name) VALUES (s.id, s.fresh)";
    assert_eq!(t.run(merge).await, "3");
    assert_eq!(t.run("SELECT * FROM t").await, "1,aX 3,c 4,Y");
}

#[tokio::test]
async fn a_change_made_from_the_table_loses_no_row_that_came_meanwhile() {
    let t = Fixture::new("id INT", "id 1").await;
    let sql = Sql::default().table("t", t.table.url());
    let planned = sql.run("INSERT OVERWRITE t SELECT id + 1 FROM t").await.unwrap();
    t.table.write(Data::csv("id\n5")).await.unwrap();
    assert_eq!(planned.into_vec().await.unwrap_err().kind(), deltaic::ErrorKind::Conflict);
    assert_eq!(t.run("SELECT * FROM t").await, "1 5");
}
