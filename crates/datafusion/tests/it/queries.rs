use super::*;

#[tokio::test]
async fn tables_and_files_are_joined_by_name_path_or_url_in_any_letter_case() {
    let t = Fixture::new("CityId INT, Count INT", "CityId,Count 1,3 1,4 2,5").await;
    std::fs::write(t.folder.path().join("cities.csv"), "id;Name\n1;Oslo\n2;Lima\n").unwrap();
    for table in ["T", "'{}/t'", "\"file://{}/t\"", "delta.`{}/t`"] {
        let query = format!(
            "WITH large AS (SELECT * FROM {table} WHERE t.count > 0)
             SELECT cities.name, count(*), sum(count) FROM large JOIN '{{}}/cities.csv' ON cityid = id GROUP BY 1"
        );
        assert_eq!(t.run(&query).await, "Lima,1,5 Oslo,2,7");
    }
    assert_eq!(t.run("SELECT count(*) FROM generate_series(1, 3)").await, "3");
    assert!(t.refusal("SELECT * FROM '{}/absent'").await.contains("absent"));
    assert!(t.refusal("SELECT nothing FROM t").await.contains("nothing"));
    assert!(t.refusal("CREATE TABLE u AS SELECT 1").await.contains("use create"));
}

#[tokio::test]
async fn the_past_and_the_changes_can_be_queried() {
    let t = Fixture::new("id INT", "id 1 2").await;
    t.run("DELETE FROM t WHERE id = 1").await;
    assert_eq!(t.run("SELECT * FROM t VERSION AS OF 1 EXCEPT SELECT * FROM t").await, "1");
    assert_eq!(t.run("SELECT count(*) FROM t TIMESTAMP AS OF '2999-01-01'").await, "1");
    let changes = "SELECT id, _change_type FROM table_changes('t', 1) WHERE _commit_version = 2";
    assert_eq!(t.run(changes).await, "1,delete");
}

#[tokio::test]
async fn a_plan_reads_only_what_it_needs_and_counts_from_the_log() {
    let t = Fixture::new("id INT, name STRING", "id,name 1,a").await;
    t.table.write(Data::csv("id,name\n2,b")).await.unwrap();
    let plan = t.run("EXPLAIN SELECT name FROM t WHERE id = 2 LIMIT 1").await;
    assert!(plan.contains("files=1, columns=[name], filter=id = Int32(2), limit=1"), "{plan}");
    std::fs::remove_dir_all(t.folder.path().join("t/data")).unwrap();
    assert_eq!(t.run("SELECT count(*) FROM t").await, "2");
    assert!(t.refusal("SELECT max(id) FROM t").await.contains(".parquet"));
}

#[tokio::test]
async fn results_have_a_tables_types_and_distinct_names() {
    let query =
        "SELECT *, now() - now() AS span, [arrow_cast('x', 'Utf8View')] AS list, 0.1 + 0.2 AS sum
                 FROM (SELECT 1 AS id) a, (SELECT 2 AS id) b";
    let rows = Sql::default().run(query).await.unwrap();
    let schema = rows.schema();
    let names: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    assert_eq!(names, ["id", "id_1", "span", "list", "sum"]);
    assert_eq!(text(&rows.into_vec().await.unwrap()), "1,2,P0D,[x],0.3");
}
