//! What users type means the same wherever they type it.

use crate::common::Sandbox;

fn with_engines() -> Sandbox {
    let sandbox = Sandbox::new();
    let csv = sandbox.file("in.csv", "id,a,Engine Type\n1,x,fan\n2,y,jet\n");
    sandbox.ok(&["write", "t", csv, "--partition-by", "a"]);
    sandbox
}

#[test]
fn the_name_of_a_column_in_double_quotes_is_refused_everywhere() {
    let sandbox = with_engines();
    sandbox.file("source.csv", "id,extra\n1,z\n");
    let condition = r#"lower("engine type") <> 'fan'"#;
    let check = format!("ADD CONSTRAINT c CHECK ({condition})");
    let commands: [&[&str]; 11] = [
        &["read", "t", "--where", condition],
        &["files", "t", "--where", condition],
        &["delete", "t", "--where", condition],
        &["update", "t", "--set", r#"`Engine Type` = "a""#, "--where", "true"],
        &["optimize", "t", "--where", r#""a" <> 'x'"#],
        &["write", "t", "in.csv", "--replace-where", condition],
        &[
            "merge",
            "t",
            "source.csv",
            "--on",
            "id",
            "--when",
            r#"MATCHED AND "extra" <> '' THEN DELETE"#,
        ],
        &[
            "merge",
            "t",
            "source.csv",
            "--on",
            "id",
            "--when",
            r#"MATCHED THEN UPDATE SET a = "s.extra""#,
        ],
        &["alter", "t", &check],
        &["create", "u", "--schema", r#"a STRING, b STRING GENERATED ALWAYS AS (upper("a"))"#],
        &["create", "u", "--schema", r#"a STRING, b STRING DEFAULT "a""#],
    ];
    for command in commands {
        let error = sandbox.fails(1, command);
        assert!(error.contains("backticks"), "{command:?}: {error}");
    }
    sandbox.ok(&["delete", "t", "--where", r#"`Engine Type` = "jet""#]);
    assert_eq!(sandbox.rows("t"), ["1,x,fan"]);
}

#[test]
fn stored_text_in_double_quotes_stays_text_when_a_column_takes_its_name() {
    let sandbox = with_engines();
    sandbox.ok(&["alter", "t", r#"ADD CONSTRAINT c CHECK (a <> "b")"#]);
    sandbox.ok(&["write", "t", sandbox.file("same.csv", "a,b\nz,z\n"), "--evolve"]);
    let error = sandbox.fails(1, &["write", "t", sandbox.file("bad.csv", "a,b\nb,z\n")]);
    assert!(error.contains("CHECK"), "{error}");
}

#[test]
fn a_flag_takes_the_times_that_sql_takes() {
    let sandbox = with_engines();
    for time in ["2000-01-01T10:00", "2000-01-01 10", "2000-1-1", "2000-01-01 10:00:00 Europe/Oslo"]
    {
        let condition = format!("TIMESTAMP '{time}' < TIMESTAMP '2000-01-02'");
        assert_eq!(sandbox.ok(&["read", "t", "--json", "--where", &condition]).lines().count(), 2);
        let error = sandbox.fails(1, &["read", "t", "--timestamp", time]);
        assert!(error.contains("2000-01-01"), "{time}: {error}");
    }
    sandbox.fails(2, &["read", "t", "--timestamp", "1700000"]);
}

#[test]
fn a_remedy_is_worded_as_a_flag() {
    let sandbox = with_engines();
    let error = sandbox.fails(1, &["write", "t", sandbox.file("new.csv", "id,new\n1,2\n")]);
    assert!(error.contains("pass --evolve"), "{error}");
}
