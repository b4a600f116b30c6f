//! `read`, `changes` and `share`.

use std::io::Read;
use std::process::Stdio;

use deltaic_testkit::http::{MockServer, Reply};
use serde_json::json;

use crate::common::Sandbox;

const SCHEMA: &str = "id BIGINT, `a,b` STRING, x DOUBLE, d DECIMAL(38,2), t TIMESTAMP, raw BINARY, \
    s STRUCT<l: ARRAY<INT>, m: MAP<INT, DATE>>, v VARIANT";

const NDJSON: &str = r#"{"id":1,"a,b":"say \"hi\"\n\u0001é","x":"NaN","d":1234567890123456789.01,"t":"2024-01-01T10:00:00.123456Z","raw":"AWE=","s":{"l":[1,null],"m":{"7":"2024-02-29"}},"v":{"k":[1,"two"]}}
{"id":2,"a,b":"","x":"-Infinity","d":null,"t":null,"raw":null,"s":{"l":[],"m":null},"v":"text"}
{"id":3,"a,b":null,"x":0.5,"d":null,"t":null,"raw":null,"s":null,"v":null}
"#;

fn with_awkward_table() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok(&["write", "t", sandbox.file("in.ndjson", NDJSON), "--schema", SCHEMA]);
    sandbox
}

#[test]
fn every_format_but_the_table_is_written_back_without_loss() {
    let sandbox = with_awkward_table();
    assert_eq!(sandbox.ok(&["read", "t", "--json"]), NDJSON);
    for format in ["ndjson", "csv", "parquet", "arrow"] {
        let printed = sandbox.run(&["read", "t", "--format", format]);
        let name = format!("out.{format}");
        sandbox.ok(&["write", format, sandbox.file(&name, printed.stdout), "--schema", SCHEMA]);
        assert_eq!(sandbox.ok(&["read", format, "--format", "ndjson"]), NDJSON, "{format}");
    }
}

#[test]
fn a_row_of_nulls_survives_csv() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["write", "t", sandbox.file("in.ndjson", "{\"a\":\"x\",\"b\":1}\n{}\n")]);
    let csv = sandbox.ok(&["read", "t", "--format", "csv"]);
    assert_eq!(csv, "a,b\nx,1\n,\"\"\n");
    sandbox.ok(&["write", "again", sandbox.file("out.csv", csv)]);
    assert_eq!(sandbox.ok(&["read", "again", "--json"]), sandbox.ok(&["read", "t", "--json"]));
}

#[test]
fn the_table_is_aligned_and_holds_no_control_character() {
    let printed = with_awkward_table().ok(&["read", "t", "--columns", "X, `a,b`,id"]);
    let expected = [
        "        x  a,b               id",
        "---------  ----------------  --",
        r#"      NaN  say "hi"\n\u{1}é   1"#,
        "-Infinity                     2",
        "      0.5  null               3",
    ];
    assert_eq!(Vec::from_iter(printed.lines()), expected);
}

#[test]
fn filter_limit_version_and_changes_choose_the_rows() {
    let sandbox = Sandbox::new();
    sandbox.ok(&[
        "write",
        "t",
        sandbox.file("a.csv", "id\n1\n2\n3\n"),
        "--property",
        "delta.enableChangeDataFeed=true",
    ]);
    sandbox.ok(&["write", "t", sandbox.file("b.csv", "id\n9\n")]);
    let csv = |arguments: &[&str]| sandbox.ok(&[arguments, &["--format", "csv"]].concat());
    assert_eq!(
        csv(&["read", "t", "--version", "0", "--where", "-id < -1", "--limit", "1"]),
        "id\n2\n"
    );
    assert_eq!(csv(&["read", "t", "--limit", "0"]), "id\n");
    assert_eq!(
        csv(&["changes", "t", "--from", "1", "--columns", "id,_change_type"]),
        "id,_change_type\n9,insert\n"
    );
    let stats = sandbox.run(&["read", "t", "--where", "id = 9", "--stats"]).stderr;
    assert!(String::from_utf8(stats).unwrap().contains("skipped 1 file,"));
    assert!(sandbox.fails(1, &["read", "t", "--version", "2"]).contains('2'));
    assert!(sandbox.fails(1, &["read", "t", "--columns", "nope"]).contains("`nope`"));
    sandbox.fails(2, &["read", "t", "--version", "0", "--timestamp", "2020-01-01"]);
    sandbox.fails(1, &["read", "missing"]);
    assert!(!sandbox.path("missing").exists());
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let sandbox = Sandbox::new();
    let rows = String::from_iter(
        (0..30_000u64).map(|id| format!("{}\n", id.wrapping_mul(0x9e37_79b9_7f4a) >> 1)),
    );
    sandbox.ok(&["write", "t", sandbox.file("a.csv", format!("id\n{rows}"))]);
    for format in ["table", "ndjson", "csv", "parquet", "arrow"] {
        let mut command = sandbox.command(&["read", "t", "--format", format]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{format}: {output:?}");
    }
}

#[test]
fn a_shared_table_is_listed_and_read_and_no_secret_is_printed() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["write", "odd#a.b", sandbox.file("a.csv", "id\n1\n2\n")]);
    let parquet = sandbox.run(&["read", "odd#a.b", "--format", "parquet"]).stdout;
    let server = MockServer::start(move |request| {
        let schema = r#"{"type":"struct","fields":[{"name":"id","type":"long","nullable":true,"metadata":{}}]}"#;
        let url = format!("http://{}/file?secret-signature", request.headers["host"]);
        let lines = [
            json!({"protocol": {"minReaderVersion": 1}}),
            json!({"metaData": {"id": "t", "schemaString": schema}}),
            json!({"file": {"id": "f", "url": url, "size": parquet.len(), "partitionValues": {}}}),
        ];
        match request.path() {
            "/shares" => Reply::new(200, r#"{"items": [{"name": "s"}]}"#),
            "/shares/s/all-tables" => {
                Reply::new(200, r#"{"items": [{"name": "t", "schema": "x", "share": "s"}]}"#)
            }
            "/file" => Reply::range_of(&parquet, request),
            _ => Reply::new(200, lines.map(|line| line.to_string()).join("\n"))
                .header("delta-table-version", 3),
        }
    });
    let profile = json!({"shareCredentialsVersion": 1, "endpoint": server.url(), "bearerToken": "secret-token"});
    sandbox.file("p.share", profile.to_string());
    assert_eq!(sandbox.ok(&["share", "list", "p.share"]), "s.x.t\n");
    assert_eq!(sandbox.rows("p.share#s.x.t"), ["1", "2"]);
    assert_eq!(sandbox.json(&["describe", "p.share#s.x.t"])["version"], 3);
    for command in ["read", "files"] {
        let output = format!("{:?}", sandbox.run(&[command, "p.share#s.x.t", "--verbose"]));
        assert!(
            output.contains("debug: POST http://")
                && output.contains("/file")
                && !output.contains("secret"),
            "{output}"
        );
    }
    sandbox.run(&["changes", "p.share#s.x.t", "--since", "2025-01-01T00:00:00Z"]);
    assert_eq!(server.requests("/changes")[0].parameter("startingVersion"), Some("3"));
    let follow = ["changes", "p.share#s.x.t", "--from", "0", "--follow"];
    assert!(sandbox.fails(1, &follow).contains("leave out --follow"));
    assert!(sandbox.fails(1, &["read", "gone.share#s.x.t"]).contains("gone.share"));
    assert!(sandbox.fails(1, &["write", "p.share#s.x.t", "a.csv"]).contains("shared table"));
}
