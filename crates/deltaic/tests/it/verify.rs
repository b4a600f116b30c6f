//! `verify` finds each kind of damage that is planted, and nothing in a sound table.

use std::fs;
use std::path::PathBuf;

use deltaic::{Data, ErrorKind, Rule, Table, Verification};
use futures::TryStreamExt;

/// A table on disk, to tamper with.
struct Specimen(tempfile::TempDir);

impl Specimen {
    /// Version 0 creates it; 1, 2 and 4 add a file each; 3 deletes a row; 3 has a checkpoint, and
    /// 1 to 2 a compaction file.
    async fn new(properties: &[(&str, &str)]) -> Self {
        let specimen = Self(tempfile::tempdir().unwrap());
        let table = specimen.table().await;
        let mut create = table
            .create("id BIGINT, name STRING, x DOUBLE, at STRUCT<t: TIMESTAMP>, p INT")
            .partition_by(["p"])
            .property("delta.checkpointInterval", "3")
            .property("delta.enableDeletionVectors", "true");
        for &(key, value) in properties {
            create = create.property(key, value);
        }
        create.await.unwrap();
        table.write(rows(1)).epoch("writer", 1).await.unwrap();
        table.write(rows(2)).await.unwrap();
        table.delete("id = 11").await.unwrap();
        table.write(rows(4)).await.unwrap();
        table.compact_log(1..=2).await.unwrap();
        specimen
    }

    async fn table(&self) -> Table {
        Table::connect(self.0.path().to_str().unwrap()).await.unwrap()
    }

    async fn verify(&self, data: bool) -> Verification {
        self.table().await.verify().data(data).await.unwrap()
    }

    /// A log file, by a name such as `4.json`.
    fn log(&self, name: &str) -> PathBuf {
        let name = match name.split_once('.') {
            Some((version, rest)) => format!("{version:0>20}.{rest}"),
            None => name.to_owned(),
        };
        self.0.path().join("_delta_log").join(name)
    }

    #[track_caller]
    fn edit(&self, name: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.log(name)).unwrap();
        assert!(text.contains(from), "{from} is not in {text}");
        fs::write(self.log(name), text.replacen(from, to, 1)).unwrap();
    }

    fn line(&self, name: &str, action: &str) -> String {
        let text = fs::read_to_string(self.log(name)).unwrap();
        format!("{}\n", text.lines().find(|line| line[2..].starts_with(action)).unwrap())
    }

    fn append(&self, name: &str, line: &str) {
        fs::write(self.log(name), fs::read_to_string(self.log(name)).unwrap() + line).unwrap();
    }

    fn copy(&self) -> Self {
        let copy = Self(tempfile::tempdir().unwrap());
        for file in self.all_files() {
            let to = copy.0.path().join(file.strip_prefix(self.0.path()).unwrap());
            fs::create_dir_all(to.parent().unwrap()).unwrap();
            fs::copy(file, to).unwrap();
        }
        copy
    }

    fn all_files(&self) -> Vec<PathBuf> {
        let (mut waiting, mut files) = (vec![self.0.path().to_owned()], Vec::new());
        while let Some(path) = waiting.pop() {
            match fs::read_dir(&path) {
                Ok(entries) => waiting.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) => files.push(path),
            }
        }
        files
    }

    /// The one file outside the log whose path holds `text`.
    fn data(&self, text: &str) -> PathBuf {
        self.all_files().into_iter().find(|path| path.to_str().unwrap().contains(text)).unwrap()
    }
}

fn rows(p: u8) -> Data {
    let long = "é".repeat(40);
    Data::ndjson(format!(
        r#"{{"id":{p}0,"name":"{long}","x":"NaN","at":{{"t":"2026-01-01T00:00:00.000902Z"}},"p":{p}}}
           {{"id":{p}1,"name":"b","x":1.5,"p":{p}}}
           {{"id":{p}2,"p":{p}}}"#
    ))
}

/// Damage, and the rule, version and file that must be named for it.
type Case = (fn(&Specimen), Rule, u64, &'static str);

async fn assert_found(sound: &Specimen, data: bool, cases: &[Case]) {
    for (index, &(plant, rule, version, file)) in cases.iter().enumerate() {
        let specimen = sound.copy();
        plant(&specimen);
        let findings = specimen.verify(data).await.findings;
        let found = findings
            .iter()
            .any(|f| (f.rule, f.version) == (rule, version) && f.file.contains(file));
        assert!(found, "case {index}: no {rule:?} at version {version} among {findings:#?}");
    }
}

fn remove(path: PathBuf) {
    fs::remove_file(path).unwrap();
}

fn change_bytes(path: PathBuf, change: fn(&mut Vec<u8>)) {
    let mut bytes = fs::read(&path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

const COMPACTION: &str = "1.00000000000000000002.compacted.json";

const MANY_FEATURES: &[(&str, &str)] = &[
    ("delta.enableRowTracking", "true"),
    ("delta.enableInCommitTimestamps", "true"),
    ("delta.columnMapping.mode", "name"),
    ("delta.checkpointPolicy", "v2"),
    ("delta.checkpoint.writeStatsAsStruct", "true"),
    ("delta.checkpoint.writeStatsAsJson", "false"),
];

#[tokio::test]
async fn a_sound_table_has_no_findings_also_once_its_early_commits_are_gone() {
    for properties in [&[], MANY_FEATURES] {
        let specimen = Specimen::new(properties).await;
        let report = specimen.verify(true).await;
        assert_eq!(report.findings, []);
        let checked =
            (report.commits, report.checkpoints, report.checksums, report.files, report.rows);
        assert_eq!(checked, (5, 1, 5, 3, 8));
        ["0.json", "1.json", "2.json", COMPACTION]
            .iter()
            .for_each(|name| remove(specimen.log(name)));
        assert_eq!(specimen.verify(true).await.findings, []);
        let files: Vec<_> =
            specimen.table().await.snapshot().await.unwrap().files().try_collect().await.unwrap();
        assert_eq!(files.len(), 3);
    }
}

#[tokio::test]
async fn no_table_is_an_error_rather_than_a_finding() {
    let empty = Specimen(tempfile::tempdir().unwrap());
    assert_eq!(empty.table().await.verify().await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn damage_to_commits_is_found() {
    let cases: &[Case] = &[
        (|t| remove(t.log("1.json")), Rule::MissingCommit, 1, "1.json"),
        (|t| remove(t.log("4.json")), Rule::MissingCommit, 4, "4.json"),
        (
            |t| ["0.json", "3.checkpoint.parquet"].into_iter().for_each(|n| remove(t.log(n))),
            Rule::MissingCommit,
            0,
            "0.json",
        ),
        (|t| change_bytes(t.log("2.json"), Vec::clear), Rule::Unreadable, 2, "2.json"),
        (|t| t.append("4.json", "{\"add\":"), Rule::Unreadable, 4, "4.json"),
        (|t| t.append("4.json", &t.line("4.json", "add")), Rule::Actions, 4, "4.json"),
        (|t| t.append("0.json", &t.line("0.json", "metaData")), Rule::Actions, 0, "0.json"),
        (|t| t.append("4.json", r#"{"sidecar":{"path":"s"}}"#), Rule::Actions, 4, "4.json"),
        (|t| t.edit("3.json", &t.line("3.json", "remove"), ""), Rule::Actions, 3, "3.json"),
        (|t| t.edit("0.json", &t.line("0.json", "protocol"), ""), Rule::Protocol, 0, "0.json"),
        (
            |t| t.edit("0.json", r#""minReaderVersion":3"#, r#""minReaderVersion":1"#),
            Rule::Protocol,
            0,
            "0.json",
        ),
        (|t| t.edit("0.json", r#"["p"]"#, r#"["q"]"#), Rule::Metadata, 0, "0.json"),
        (
            |t| t.edit("0.json", r#"\"name\":\"x\""#, r#"\"name\":\"ID\""#),
            Rule::Metadata,
            0,
            "0.json",
        ),
        (
            |t| t.edit("0.json", r#"\"timestamp\""#, r#"\"timestamp_ntz\""#),
            Rule::Feature,
            0,
            "0.json",
        ),
        (
            |t| t.append("4.json", r#"{"domainMetadata":{"domain":"d"}}"#),
            Rule::Feature,
            4,
            "4.json",
        ),
        (|t| t.edit("4.json", r#"{"p":"4"}"#, "{}"), Rule::PartitionValues, 4, "4.json"),
        (
            |t| t.edit("4.json", r#"{"p":"4"}"#, r#"{"p":"four"}"#),
            Rule::PartitionValues,
            4,
            "4.json",
        ),
        (|t| t.edit("4.json", r#""stats":"{"#, r#""stats":"["#), Rule::Statistics, 4, "4.json"),
        (
            |t| t.edit("3.json", r#""cardinality":1"#, r#""cardinality":9"#),
            Rule::DeletionVector,
            3,
            "3.json",
        ),
    ];
    assert_found(&Specimen::new(&[]).await, false, cases).await;
}

#[tokio::test]
async fn damage_to_checkpoints_checksums_and_compaction_files_is_found() {
    let cases: &[Case] = &[
        (
            |t| change_bytes(t.log("3.checkpoint.parquet"), |b| b.truncate(99)),
            Rule::Checkpoint,
            3,
            "checkpoint",
        ),
        (|t| t.edit("2.json", &t.line("2.json", "add"), ""), Rule::Checkpoint, 3, "checkpoint"),
        (|t| t.append("2.json", &t.line("4.json", "add")), Rule::Checkpoint, 3, "checkpoint"),
        (|t| t.edit("2.json", r#"{"p":"2"}"#, r#"{"p":"3"}"#), Rule::Checkpoint, 3, "checkpoint"),
        (|t| t.edit("1.json", &t.line("1.json", "txn"), ""), Rule::Checkpoint, 3, "checkpoint"),
        (
            |t| fs::write(t.log("2.checkpoint.0000000001.0000000002.parquet"), "").unwrap(),
            Rule::Checkpoint,
            2,
            "checkpoint",
        ),
        (
            |t| t.edit("_last_checkpoint", r#""version":3"#, r#""version":2"#),
            Rule::LastCheckpoint,
            2,
            "_last",
        ),
        (|t| t.edit("_last_checkpoint", "{", ""), Rule::LastCheckpoint, 4, "_last"),
        (|t| t.edit("2.crc", r#""numFiles":2"#, r#""numFiles":3"#), Rule::Checksum, 2, "2.crc"),
        (
            |t| t.edit("4.crc", r#""appId":"writer""#, r#""appId":"other""#),
            Rule::Checksum,
            4,
            "4.crc",
        ),
        (|t| t.edit("1.crc", r#"Interval":"3""#, r#"Interval":"4""#), Rule::Checksum, 1, "1.crc"),
        (|t| t.edit("1.crc", "{", ""), Rule::Checksum, 1, "1.crc"),
        (|t| t.edit(COMPACTION, &t.line(COMPACTION, "add"), ""), Rule::Compaction, 2, "compacted"),
    ];
    assert_found(&Specimen::new(&[]).await, false, cases).await;
}

#[tokio::test]
async fn a_checksum_too_large_to_read_is_left_out() {
    let specimen = Specimen::new(&[]).await;
    let checksums = specimen.verify(false).await.checksums;
    specimen.edit("1.crc", "{", &format!(r#"{{"more":[{}0],"#, "0,".repeat(500_000)));
    let report = specimen.verify(false).await;
    assert_eq!((report.is_sound(), report.checksums), (true, checksums - 1));
}

#[tokio::test]
async fn damage_to_files_is_found_and_to_their_content_when_rows_are_read() {
    let sound = Specimen::new(&[]).await;
    let outside: &[Case] = &[
        (|t| remove(t.data("p=2")), Rule::MissingFile, 2, "p=2"),
        (|t| change_bytes(t.data("p=4"), |bytes| bytes.push(0)), Rule::FileSize, 4, "p=4"),
        (|t| remove(t.data("deletion_vector")), Rule::MissingFile, 3, "deletion_vector"),
        (
            |t| change_bytes(t.data("deletion_vector"), |b| b.truncate(9)),
            Rule::FileSize,
            3,
            "deletion_vector",
        ),
    ];
    assert_found(&sound, false, outside).await;
    let inside: &[Case] = &[
        (
            |t| change_bytes(t.data("p=4"), |bytes| bytes[4..30].fill(255)),
            Rule::Unreadable,
            4,
            "p=4",
        ),
        (
            |t| change_bytes(t.data("deletion_vector"), |bytes| bytes[20] ^= 1),
            Rule::DeletionVector,
            3,
            "p=1",
        ),
        (
            |t| t.edit("4.json", r#"numRecords\":3"#, r#"numRecords\":4"#),
            Rule::Statistics,
            4,
            "p=4",
        ),
        (|t| t.edit("4.json", r#"\"id\":40"#, r#"\"id\":41"#), Rule::Statistics, 4, "p=4"),
        (|t| t.edit("4.json", r#"\"id\":42"#, r#"\"id\":43"#), Rule::Statistics, 4, "p=4"),
        (
            |t| t.edit("4.json", r#"\"name\":\"b\""#, r#"\"name\":\"c\""#),
            Rule::Statistics,
            4,
            "p=4",
        ),
        (|t| t.edit("4.json", "2026-01-01", "2026-01-02"), Rule::Statistics, 4, "p=4"),
        (|t| t.edit("4.json", r#"\"t\":2"#, r#"\"t\":0"#), Rule::Statistics, 4, "p=4"),
    ];
    assert_found(&sound, true, inside).await;
}

#[tokio::test]
async fn breaches_of_writer_features_are_found() {
    let cases: &[Case] = &[
        (
            |t| t.edit("4.json", r#""inCommitTimestamp":"#, r#""inCommitTimestamp":-"#),
            Rule::CommitTimestamp,
            4,
            "4.json",
        ),
        (
            |t| t.edit("4.json", &t.line("4.json", "commitInfo"), ""),
            Rule::CommitTimestamp,
            4,
            "4.json",
        ),
        (|t| t.edit("4.json", "baseRowId", "noRowId"), Rule::RowTracking, 4, "4.json"),
        (
            |t| t.edit("4.json", &t.line("4.json", "domainMetadata"), ""),
            Rule::RowTracking,
            4,
            "4.json",
        ),
        (
            |t| t.edit("4.json", r#""baseRowId":6"#, r#""baseRowId":5"#),
            Rule::RowTracking,
            4,
            ".parquet",
        ),
        (|t| remove(t.data("_sidecars")), Rule::Checkpoint, 3, "checkpoint"),
        (
            |t| {
                t.edit("0.json", r#""writerFeatures":["#, r#""writerFeatures":["appendOnly","#);
                t.edit(
                    "0.json",
                    r#""configuration":{"#,
                    r#""configuration":{"delta.appendOnly":"true","#,
                );
            },
            Rule::AppendOnly,
            3,
            "3.json",
        ),
    ];
    assert_found(&Specimen::new(MANY_FEATURES).await, false, cases).await;
}
