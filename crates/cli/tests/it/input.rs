//! The flags that say how records are read.

use std::io::Write;
use std::process::Stdio;

use crate::common::Sandbox;

#[test]
fn each_flag_reaches_the_reader() {
    let sandbox = Sandbox::new();
    let file = sandbox
        .file("export.txt", b"junk\n01/02/2024~1,234~\xc4\xe0~-~2024-01-31 10:00:00.000000001~7\n");
    let flags = "--format csv --skip-lines 1 --header day,x,word,gap,at,code --delimiter ~ --date-order dmy \
        --decimal comma --encoding windows-1251 --null - --timezone -02:00 --truncate-nanos";
    let mut arguments = vec!["write", "t", file, "--schema", "code DOUBLE"];
    arguments.extend(flags.split(' '));
    sandbox.ok(&arguments);
    assert_eq!(sandbox.rows("t"), ["2024-02-01,1.234,Да,,2024-01-31T12:00:00Z,7.0"]);
}

#[test]
fn a_bad_value_commits_nothing_unless_it_can_be_rejected() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["write", "t", sandbox.file("first.csv", "id\n1\n")]);
    let second = sandbox.file("second.ndjson", "{\"id\":\"2\"}\n{\"id\":2.5}\n");
    let refusal = sandbox.fails(1, &["write", "t", second]);
    assert!(
        refusal.contains("second.ndjson, line 2, column `id`") && refusal.contains("2.5"),
        "{refusal}"
    );
    assert_eq!(sandbox.rows("t"), ["1"]);

    let report = sandbox.json(&["write", "t", second, "--rejects", "bad.ndjson"]);
    assert_eq!(report["rows_rejected"], 1);
    assert_eq!(sandbox.rows("t"), ["1", "2"]);
    assert_eq!(std::fs::read_to_string(sandbox.path("bad.ndjson")).unwrap().lines().count(), 1);
}

#[test]
fn the_reason_of_a_reject_names_flags() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["write", "t", sandbox.file("first.csv", "id\n1\n")]);
    let second = sandbox.file("second.ndjson", "{\"id\":2}\n{\"id\":3,\"new\":1}\n");
    sandbox.ok(&["write", "t", second, "--rejects", "bad.ndjson"]);
    let reject = std::fs::read_to_string(sandbox.path("bad.ndjson")).unwrap();
    assert!(reject.contains("pass --evolve"), "{reject}");
}

#[test]
fn a_decimal_in_the_last_row_of_a_pipe_makes_a_double_and_leaves_no_stray_file() {
    let sandbox = Sandbox::new();
    let mut child = sandbox
        .command(&["write", "t", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let text = format!("n,pad\n{}0.5,x\n", format!("1,{}\n", "x".repeat(2000)).repeat(600));
    child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    assert!(child.wait().unwrap().success());
    let rows = sandbox.rows("t");
    assert_eq!((rows.len(), &*rows[0], &rows[1][..4]), (601, "0.5,x", "1.0,"));
    assert_eq!(std::fs::read_dir(sandbox.path("t/data")).unwrap().count(), 1);
}

#[test]
fn what_is_taken_on_trust_is_said() {
    let sandbox = Sandbox::new();
    let file = sandbox.file("saved.csv", b"Sales\n\nid,name,none\n1,Zo\xc3\xab,\n2,Al,\nTotal,,\n");
    let output = sandbox.run(&["write", "t", file]);
    let warnings = String::from_utf8(output.stderr).unwrap();
    for part in ["line 3", "`none` has no value", "\"Total\" at saved.csv, line 6"] {
        assert!(warnings.contains(part), "{warnings}");
    }
    assert_eq!(sandbox.rows("t"), ["1,Zoë,", "2,Al,", "Total,,"]);
}

#[test]
fn the_flag_that_an_error_names_is_the_one_that_works() {
    let cases: [(&[u8], _, _, _); 4] = [
        (b"city\n\xa3\xf3d\x9f\n", "--encoding", Some("windows-1250"), vec!["Łódź"]),
        (b"Staff,\nname,city\nAnn,Oslo\n", "--skip-lines 1", None, vec!["Ann,Oslo"]),
        (b"Ann,4\nBob,5\n", "--header", Some("name,age"), vec!["Ann,4", "Bob,5"]),
        (b"10:00 up\n10:01 down\n", "--format lines", None, vec!["10:00 up", "10:01 down"]),
    ];
    for (content, flag, value, rows) in cases {
        let sandbox = Sandbox::new();
        let mut write = vec!["write", "t", sandbox.file("export", content)];
        let refusal = sandbox.fails(1, &write);
        assert!(refusal.contains(flag) && refusal.contains("line "), "{refusal}");
        write.extend(flag.split(' ').chain(value));
        sandbox.ok(&write);
        assert_eq!(sandbox.rows("t"), rows);
    }
}

#[test]
fn drift_stops_no_ingest() {
    let sandbox = Sandbox::new();
    let file = sandbox.file("in.ndjson", "{\"n\":1}\n{\"n\":\"two\",\"new\":2}\n{oops}\n");
    let ingest = ["ingest", "t", file, "--rows-per-commit", "1", "--rejects", "bad"];
    let report =
        sandbox.json(&[&ingest[..], &["--rescue", "extra", "--max-rejects", "1"]].concat());
    assert_eq!((&report["rows_written"], &report["rows_rejected"]), (&2.into(), &1.into()));
    assert_eq!(sandbox.rows("t"), [r#","{""n"":""two"",""new"":2}""#, "1,"]);

    let whole = ["--record-column", "raw", "--schema", "raw VARIANT", "--rejects", "bad"];
    sandbox.ok(&[&["write", "raw", file][..], &whole].concat());
    let printed = sandbox.ok(&["read", "raw", "--format", "ndjson", "--variant", "json"]);
    assert_eq!(printed, "{\"raw\":{\"n\":1}}\n{\"raw\":{\"n\":\"two\",\"new\":2}}\n");
}

#[test]
fn what_read_prints_can_be_written_again() {
    let sandbox = Sandbox::new();
    let schema = "s STRING, d DOUBLE, m DECIMAL(9,2), b BINARY, t TIMESTAMP, z TIMESTAMP_NTZ, \
        o STRUCT<l: ARRAY<DATE>>, k MAP<INT, STRING>, v VARIANT";
    let records = r#"{"s":"a,\"\n","d":NaN,"m":-0.5,"b":"AP8=","t":"0001-01-01T00:00:00.000001Z","z":"2024-01-31T10:00:00","o":{"l":["2024-01-31",null]},"k":{"1":"x"},"v":{"a":[1]}}
        {"s":"","d":-Infinity,"o":{},"k":{},"v":"text"}
        {"s":"NULL","d":1e300}"#;
    sandbox.ok(&["write", "t", sandbox.file("in.ndjson", records), "--schema", schema]);
    for format in ["ndjson", "csv"] {
        let printed = sandbox.ok(&["read", "t", "--format", format, "--variant", "json"]);
        sandbox.ok(&["write", format, sandbox.file("printed", printed), "--schema", schema]);
        assert_eq!(sandbox.rows(format), sandbox.rows("t"), "{format}");
    }
}

#[test]
fn the_reply_of_a_failed_export_replaces_no_rows() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["write", "t", sandbox.file("first.csv", "id\n1\n")]);
    for (reply, flag) in [
        ("{\"data\":[]}\n", "--finished"),
        ("[{}]", "--finished"),
        ("{\"error\":\"rate limit\"}\n", "--rescue=rest"),
        ("<html>\n<body>502</body>\n</html>\n", "--evolve"),
    ] {
        let write = ["write", "t", sandbox.file("reply", reply), "--mode=overwrite", flag];
        assert!(sandbox.fails(1, &write).contains("--allow-empty"), "{reply}");
    }
    assert_eq!(sandbox.rows("t"), ["1"]);
}

#[test]
fn our_csv_gives_a_new_table_the_same_values_whatever_they_look_like() {
    for records in [
        "{\"s\":\"\"}\n{\"s\":\"a;b\"}\n{\"s\":\"c;d\"}\n",
        "{\"id\":1,\"a\":\" x\"}\n{\"id\":2,\"a\":\" y\"}\n",
        "{\"a;b;c\":\"x;y;z\",\"n\":1}\n",
    ] {
        let sandbox = Sandbox::new();
        sandbox.ok(&["write", "t", sandbox.file("in.ndjson", records)]);
        sandbox.ok(&["read", "t", "--output", "out.csv"]);
        sandbox.ok(&["write", "again", "out.csv"]);
        assert_eq!(sandbox.ok(&["read", "again", "--json"]), records);
    }
}
