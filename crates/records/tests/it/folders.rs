//! Folders named `name=value`.

use std::fs;

use deltaic_records::{Data, Format};
use tempfile::TempDir;

use crate::columnar::{encoded, sample};
use crate::common::*;

/// A file with this content in each of the folders.
fn files(root: &TempDir, folders: &[&str], content: &[u8]) -> Data {
    let file = |folder: &&str| {
        let folder = root.path().join(folder);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("id=9"), content).unwrap();
        Data::file(folder.join("id=9"))
    };
    folders.iter().map(file).fold(Data::default(), Data::chain)
}

/// The one record `1,n1` in each format.
fn every_format() -> Vec<Vec<u8>> {
    let texts = ["ID,name\n1,n1\n", "{\"ID\":1,\"name\":\"n1\"}\n", "[{\"ID\":1,\"name\":\"n1\"}]"];
    texts.map(Vec::from).into_iter().chain(encoded(&[sample(1..2)])).collect()
}

#[test]
fn a_column_has_the_type_that_all_of_its_folders_have() {
    let cases: [(&[&str], &str, &[&str]); 7] = [
        (&["p=NO", "p=NA", "p=a%2Fb%3D%22%C3%A9", "p="], "string", &["NO", "NA", "a/b=\"é", ""]),
        (&["p=-1", "p=__HIVE_DEFAULT_PARTITION__", "p=NULL", "x"], "long", &["-1", "~", "~", "~"]),
        (&["p=1", "P=x", "p=50%"], "string", &["1", "x", "50%"]),
        (&["p=12", "p=01"], "string", &["12", "01"]),
        (&["p=2024-01-31"], "date", &["2024-01-31"]),
        (&["p=2024-01-31 10%3A00%3A00"], "timestamp", &["2024-01-31T10:00:00Z"]),
        (&["q=1/../p=1/x==/=y/p=1"], "long", &["1"]),
    ];
    for content in every_format() {
        for (folders, data_type, values) in cases {
            let root = TempDir::new().unwrap();
            let read = infer(files(&root, folders, &content));
            assert_has(&read.schema, &[&format!("name string, p {data_type}")]);
            let rows: Vec<_> = values.iter().map(|value| format!("1|n1|{value}")).collect();
            assert_eq!(read.rows, rows);
        }
    }
}

#[test]
fn a_table_takes_a_folder_as_its_own_type() {
    let root = TempDir::new().unwrap();
    let target = table("id INT, name STRING, month INT NOT NULL, zip STRING, rate DECIMAL(3,1)");
    let target = target.appending();
    for content in every_format() {
        let found = read(files(&root, &["month=01/zip=01/rate=1.5"], &content), &target);
        assert_eq!(found.unwrap().rows, ["1|n1|1|01|1.5"]);
        let message = error(files(&root, &["month=May"], &content), &target);
        assert_has(&message, &["month=May", "`month`", "\"May\""]);
    }
}

#[test]
fn a_value_in_the_file_comes_before_that_of_its_folder() {
    let root = TempDir::new().unwrap();
    for content in every_format() {
        assert_eq!(infer(files(&root, &["NAME=x"], &content)).rows, ["1|n1"]);
    }
    let sparse = files(&root, &["p=x"], b"{\"id\":1,\"p\":\"own\"}\n{\"id\":2}\n");
    assert_eq!(infer(sparse).rows, ["1|own", "2|x"]);
}

#[test]
fn a_folder_that_the_table_lacks_is_added_rescued_left_out_or_refused() {
    let (root, columns) = (TempDir::new().unwrap(), "id INT, name STRING");
    for content in every_format() {
        let data = || files(&root, &["p=7"], &content);
        assert_has(
            &error(data(), &table(columns)),
            &["p=7", "evolve(true)", "folder_columns(false)"],
        );
        assert_eq!(read(data(), &evolving(columns)).unwrap().rows, ["1|n1|7"]);
        let plain = with(data(), |options| options.no_folder_columns = true);
        assert_eq!(read(plain, &table(columns)).unwrap().rows, ["1|n1"]);
        let rescued = with(data(), |options| options.rescue = Some("rest".into()));
        assert_eq!(read(rescued, &table(columns)).unwrap().rows, [r#"1|n1|{"p":7}"#]);
        let whole = with(data(), |options| options.record_column = Some("all".into()));
        assert_has(&error(whole, &new_table()), &["p=7", "folder_columns(false)"]);
    }
}

#[test]
fn two_values_for_one_column_are_refused() {
    let root = TempDir::new().unwrap();
    assert_has(
        &error(files(&root, &["p=1/p=2"], b"id\n1\n"), &new_table()),
        &["two of its folders"],
    );
}

#[test]
fn the_lines_of_a_log_stay_text_beside_their_folders() {
    let root = TempDir::new().unwrap();
    let log = with(files(&root, &["p=1"], b"42\n"), |options| options.format = Some(Format::Lines));
    assert_eq!(infer(log).schema, "line string, p long");
}
