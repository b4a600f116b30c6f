//! Input past a limit is refused in words, and input within it is taken, in 1 GB of memory.
#![cfg(target_os = "linux")]

use crate::common::Sandbox;

const FIRST_COMMIT: &str = "t/_delta_log/00000000000000000000.json";
const SECOND_COMMIT: &str = "t/_delta_log/00000000000000000001.json";

/// A sandbox with the table `t`, of one row.
fn capped() -> Sandbox {
    let sandbox = Sandbox::new().limited("-d 1048576");
    sandbox.ok(&["write", "t", sandbox.file("one.csv", "a\n1\n")]);
    sandbox
}

#[track_caller]
fn refused(sandbox: &Sandbox, arguments: &[&str], words: &[&str]) {
    let message = sandbox.fails(1, arguments);
    assert!(message.len() < 2000, "a message of {} bytes", message.len());
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
    assert!(!sandbox.path("new/_delta_log/00000000000000000000.json").exists());
}

fn nested(open: &str, middle: &str, close: &str, depth: usize) -> String {
    [open.repeat(depth), middle.into(), close.repeat(depth)].concat()
}

fn data_file(sandbox: &Sandbox) -> std::path::PathBuf {
    std::fs::read_dir(sandbox.path("t/data")).unwrap().next().unwrap().unwrap().path()
}

#[test]
fn a_record_without_an_end_is_refused_however_large_the_file() {
    let sandbox = capped();
    for (name, start) in [("big.ndjson", "{\"a\":1}\n{\"a\":\""), ("big.csv", "a\n1\n\"")] {
        sandbox.file(name, start.to_owned() + &"x".repeat(65 << 20));
        std::fs::File::options()
            .write(true)
            .open(sandbox.path(name))
            .unwrap()
            .set_len(4 << 30)
            .unwrap();
        refused(&sandbox, &["write", "new", name], &[name, "64 MiB"]);
    }
}

#[test]
fn deep_nesting_is_refused_wherever_it_comes() {
    let sandbox = capped();
    let json = format!("{{\"a\":{}}}\n", nested("[", "1", "]", 1_000_000));
    refused(
        &sandbox,
        &["write", "new", sandbox.file("deep.ndjson", json)],
        &["deep.ndjson", "nest"],
    );
    let predicate = nested("(", "a = 1", ")", 50_000);
    refused(&sandbox, &["read", "t", "--where", &predicate], &["200"]);
    let schema = format!("a {}", nested("ARRAY<", "INT", ">", 10_000));
    refused(&sandbox, &["create", "new", "--schema", &schema], &["nest"]);

    let action = format!("{{\"commitInfo\":{}}}\n", nested("[", "1", "]", 1_000_000));
    sandbox.file(SECOND_COMMIT, action);
    refused(&sandbox, &["read", "t"], &["00001.json", "limit"]);

    std::fs::remove_file(sandbox.path(SECOND_COMMIT)).unwrap();
    std::fs::remove_file(sandbox.path(&FIRST_COMMIT.replace("json", "crc"))).unwrap();
    let array = r#"{\"type\":\"array\",\"containsNull\":true,\"elementType\":"#;
    let deep = nested(array, r#"\"long\""#, "}", 100_000);
    let first = std::fs::read_to_string(sandbox.path(FIRST_COMMIT)).unwrap();
    sandbox.file(FIRST_COMMIT, first.replace(r#"\"long\""#, &deep));
    refused(&sandbox, &["read", "t"], &["schema", "40 levels"]);
}

#[test]
fn too_many_columns_are_refused() {
    let sandbox = capped();
    let names = || (0..200_000).map(|column| format!("c{column}"));
    let csv = names().collect::<Vec<_>>().join(",") + "\n";
    let json =
        format!("{{{}}}\n", names().map(|c| format!("\"{c}\":1")).collect::<Vec<_>>().join(","));
    for (name, text) in [("wide.csv", csv), ("wide.ndjson", json)] {
        refused(&sandbox, &["write", "new", sandbox.file(name, text)], &["20000"]);
    }
}

#[test]
fn a_log_line_past_the_limit_is_refused() {
    let sandbox = capped();
    sandbox.file(SECOND_COMMIT, format!("{{\"commitInfo\":[{}0]}}\n", "0,".repeat(33 << 20)));
    refused(&sandbox, &["read", "t"], &["00001.json, line 1", "64 MiB"]);
}

#[test]
fn a_log_line_of_many_small_values_is_read_or_refused_in_bounded_memory() {
    let sandbox = capped();
    let commit = |value: &str, count| {
        let values = format!("{value},").repeat(count);
        sandbox.file(SECOND_COMMIT, format!("{{\"commitInfo\":{{\"x\":[{values}0]}}}}\n"));
    };
    commit("0", 30 << 20);
    refused(&sandbox, &["history", "t"], &["00001.json, line 1", "500000 JSON values"]);
    for (value, count) in [(r#"{"a":0}"#, 249_000), (r#""\",[{,,,,,,""#, 400_000)] {
        commit(value, count);
        sandbox.ok(&["history", "t"]);
    }
}

#[test]
fn a_length_that_a_file_only_claims_is_not_allocated() {
    let sandbox = capped();
    let (path, huge) = (data_file(&sandbox), [0xfe, 0xff, 0xff, 0xff, 0x0f]);
    let sound = std::fs::read(&path).unwrap();
    let footer_length = sound.len() - 8;
    // The size of the first page follows the magic number and the page's type.
    for (at, claim) in [(7, &huge[..]), (footer_length, &huge[..4])] {
        let mut bytes = sound.clone();
        bytes[at..at + claim.len()].copy_from_slice(claim);
        std::fs::write(&path, bytes).unwrap();
        refused(&sandbox, &["read", "t"], &[".parquet", "damaged"]);
    }
    let arrow = [[0xff; 4], [0xf0, 0xff, 0xff, 0x7f]].concat();
    refused(&sandbox, &["write", "new", sandbox.file("huge.arrows", arrow)], &["huge.arrows"]);
}

#[test]
fn large_input_within_the_limits_is_taken() {
    let sandbox = capped();
    let record = format!("{{\"a\":\"{}\"}}\n", "x".repeat(32 << 20));
    let deep = nested("{\"a\":", "1", "}", 39) + "\n";
    let names: Vec<_> = (0..2000).map(|column| format!("c{column}")).collect();
    let wide = format!("{}\n{}\n", names.join(","), vec!["1"; 2000].join(","));
    for (name, text) in [("long.ndjson", record), ("deep.ndjson", deep), ("wide.csv", wide)] {
        let table = name.replace('.', "-");
        assert_eq!(sandbox.json(&["write", &table, sandbox.file(name, text)])["rows_written"], 1);
        sandbox.ok(&["verify", &table, "--data"]);
    }
}
