//! `sql`, in a build with its feature and in one without.

use crate::common::Sandbox;

#[cfg(not(feature = "sql"))]
#[test]
fn a_build_without_the_engine_says_how_to_get_it() {
    assert!(Sandbox::new().fails(1, &["sql", "SELECT 1"]).contains("--features sql"));
}

#[cfg(feature = "sql")]
#[test]
fn a_table_is_joined_with_a_file_changed_and_exported() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["write", "t", sandbox.file("rows.csv", "id,total\n1,5\n1,6\n2,7\n")]);
    sandbox.file("names.csv", "id,name\n1,ada\n2,bo\n");
    sandbox.ok(&["sql", "DELETE FROM 't' WHERE total = 7"]);

    let query = "SELECT name, sum(total) AS total FROM 't' VERSION AS OF 0 \
                 JOIN names USING (id) GROUP BY name ORDER BY name";
    sandbox.ok(&["sql", query, "--table", "names=names.csv", "--output", "totals.csv"]);
    let totals = std::fs::read_to_string(sandbox.path("totals.csv")).unwrap();
    assert_eq!(totals, "name,total\nada,11\nbo,7\n");
    assert_eq!(sandbox.rows("t"), ["1,5", "1,6"]);
}
