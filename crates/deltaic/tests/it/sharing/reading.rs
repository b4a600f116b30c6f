//! The rows of shared tables, from a mock that serves a table on disk.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};

use deltaic::{Context, Data, ErrorKind, Table};
use deltaic_protocol::{DeletionVector, LogPath, Resolved};
use deltaic_testkit::http::{MockServer, Reply, Request};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{TOKEN, actions, body, builder, end, table_on};
use crate::scan::sorted;

const HOUR_MS: i64 = 3_600_000;

#[derive(Clone, Copy, PartialEq)]
enum TokenFlaw {
    Expired,
    Ignored,
}

/// What the mock shares, and how it behaves.
struct Provider {
    folder: TempDir,
    version: u64,
    is_parquet_format: bool,
    gives_refresh_tokens: bool,
    /// The reference server's token does not hold its version, and expires with the URLs.
    token_flaw: Option<TokenFlaw>,
    omits_partition_values: bool,
    shares_history: bool,
    /// URLs of an earlier generation have expired.
    generation: u64,
    /// After this many more reads of files, all URLs expire and the table gets a newer version.
    reads_until_expiry: Option<u32>,
}

impl Provider {
    fn answer(&mut self, request: &Request) -> Reply {
        if let Some(path) = request.path().strip_prefix("/files/") {
            return self.file(path, request);
        }
        let asked = body(request);
        let by_token = asked["refreshToken"].as_str().and_then(|token| token.parse().ok());
        if by_token.is_some() && self.token_flaw == Some(TokenFlaw::Expired) {
            return Reply::new(400, "The refresh token has expired. Please restart the query.");
        }
        let by_token = by_token.filter(|_| self.token_flaw.is_none());
        if asked["version"].is_u64() && !self.shares_history {
            return Reply::new(400, "history is not shared");
        }
        let version = asked["version"].as_u64().or(by_token).unwrap_or(self.version);
        let number = |name| request.parameter(name).map(|text| text.parse::<u64>().unwrap());
        let (mut lines, mut live) = ([Value::Null, Value::Null].to_vec(), BTreeMap::new());
        for at in 0..=number("endingVersion").unwrap_or(version) {
            let commit =
                fs::read_to_string(self.folder.path().join(format!("_delta_log/{at:020}.json")));
            for line in commit.unwrap().lines() {
                let line: BTreeMap<String, Value> = serde_json::from_str(line).unwrap();
                let (kind, action) = line.into_iter().next().unwrap();
                let key = format!("{}{}", action["path"], action["deletionVector"]);
                match (&*kind, number("startingVersion")) {
                    ("protocol", _) if self.is_parquet_format => {
                        lines[0] = json!({"protocol": {"minReaderVersion": 1}})
                    }
                    ("metaData", _) if self.is_parquet_format => {
                        lines[1] = json!({"metaData": action})
                    }
                    ("protocol", _) => lines[0] = json!({"protocol": {"deltaProtocol": action}}),
                    ("metaData", _) => lines[1] = json!({"metaData": {"deltaMetadata": action}}),
                    ("add" | "remove" | "cdc", Some(first)) if at >= first => {
                        lines.push(self.line(&kind, action, at, request))
                    }
                    ("add", None) => drop(live.insert(key, self.line("add", action, at, request))),
                    ("remove", None) => drop(live.remove(&key)),
                    _ => {}
                }
            }
        }
        lines.extend(live.into_values().filter(|_| request.path().ends_with("/query")));
        lines.push(end(
            json!({"refreshToken": self.gives_refresh_tokens.then(|| version.to_string())}),
        ));
        actions(number("startingVersion").unwrap_or(version), lines)
    }

    fn line(&self, kind: &str, mut action: Value, version: u64, request: &Request) -> Value {
        let host = &request.headers["host"];
        let url =
            |path: &str| json!(format!("http://{host}/files/{path}?signature={}", self.generation));
        let id = action["path"].take();
        if self.omits_partition_values {
            action["partitionValues"].take();
        }
        let mut line = json!({"id": id, "version": version, "timestamp": 1000 * version});
        line["expirationTimestamp"] = json!(HOUR_MS);
        if self.is_parquet_format {
            line["url"] = url(id.as_str().unwrap());
            ["size", "partitionValues", "stats"]
                .iter()
                .for_each(|field| line[field] = action[field].take());
            let is_change = request.path().ends_with("/changes");
            return json!({if is_change { kind.replace("cdc", "cdf") } else { "file".into() }: line});
        }
        action["path"] = url(id.as_str().unwrap());
        if let Ok(vector) =
            serde_json::from_value::<DeletionVector>(action["deletionVector"].clone())
        {
            let path = vector.path().unwrap().unwrap();
            line["deletionVectorFileId"] = json!(path);
            action["deletionVector"]["storageType"] = json!("p");
            action["deletionVector"]["pathOrInlineDv"] = url(path.as_uri());
        }
        line["deltaSingleAction"] = json!({kind: action});
        json!({"file": line})
    }

    fn file(&mut self, path: &str, request: &Request) -> Reply {
        if self.reads_until_expiry == Some(0) {
            (self.generation, self.version) = (self.generation + 1, self.version + 1);
        }
        self.reads_until_expiry = self.reads_until_expiry.and_then(|reads| reads.checked_sub(1));
        if request.parameter("signature") != Some(&self.generation.to_string()) {
            return Reply::new(
                403,
                format!("<Code>Expired</Code><Request>{}</Request>", request.target),
            );
        }
        let Ok(Resolved::Relative(key)) = LogPath::from_uri(path).resolve() else {
            panic!("{path}")
        };
        match fs::read(self.folder.path().join(key)) {
            Ok(file) => Reply::range_of(&file, request),
            Err(_) => Reply::new(404, request.target.clone()),
        }
    }
}

struct Shared {
    table: Table,
    server: MockServer,
    provider: Arc<Mutex<Provider>>,
}

impl Shared {
    /// Shares version 2 of a table that has a version 3 as well.
    async fn new(is_parquet_format: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let table = Table::connect(folder.path().to_string_lossy()).await.unwrap();
        let mut create = table
            .create("id BIGINT, p STRING")
            .partition_by(["p"])
            .property("delta.enableChangeDataFeed", "true");
        if !is_parquet_format {
            create = create
                .property("delta.enableDeletionVectors", "true")
                .property("delta.columnMapping.mode", "name");
        }
        create.await.unwrap();
        table.write(Data::csv("id,p\n1,a\n2,a\n3,a\n4,b: c\n5,\n")).await.unwrap();
        table.delete("id = 2").await.unwrap();
        table.delete("id > 0").await.unwrap();
        let provider = Arc::new(Mutex::new(Provider {
            folder,
            version: 2,
            is_parquet_format,
            gives_refresh_tokens: true,
            token_flaw: None,
            omits_partition_values: false,
            shares_history: true,
            generation: 0,
            reads_until_expiry: None,
        }));
        let serving = provider.clone();
        let server = MockServer::start(move |request| serving.lock().unwrap().answer(request));
        Self { table, server, provider }
    }

    fn provider(&self) -> MutexGuard<'_, Provider> {
        self.provider.lock().unwrap()
    }
}

const ROWS: [&str; 4] = ["1,a", "3,a", "4,b: c", "5,null"];

#[tokio::test]
async fn both_formats_give_the_rows_and_changes_of_the_table_itself() {
    for is_parquet_format in [true, false] {
        let shared = Shared::new(is_parquet_format).await;
        let table = table_on(&shared.server);
        assert_eq!(sorted(table.scan()).await, ROWS);
        assert_eq!(sorted(table.at_version(1).scan()).await.len(), 5);
        let columns = ["_commit_version", "_change_type", "id", "p"];
        let expected = sorted(shared.table.changes(1..=3).columns(columns)).await;
        assert_eq!(sorted(table.changes(1..=3).columns(columns)).await, expected);
        assert_eq!(table.describe().await.unwrap().num_rows, Some(4));
        let files = table.files(Some("p IS NULL")).await.unwrap();
        assert!(files.len() == 1 && files[0].path().ends_with(".parquet"));

        for request in shared.server.requests("/api/") {
            let capabilities = &request.headers["delta-sharing-capabilities"];
            assert!(
                capabilities.contains("=delta,")
                    && capabilities.contains("=deletionvectors,columnmapping")
            );
        }
        for request in shared.server.requests("/files/") {
            assert!(
                request.headers.contains_key("range") && !format!("{request:?}").contains(TOKEN)
            );
        }
    }
}

#[tokio::test]
async fn hints_are_sent_and_applied_again_when_the_server_ignores_them() {
    let shared = Shared::new(true).await;
    let table = table_on(&shared.server);
    assert_eq!(sorted(table.scan().filter("P = 'a' AND id > 1").limit(5)).await, ["3,a"]);
    assert_eq!(shared.server.requests("/files/").len(), 1);
    assert_eq!(sorted(table.scan().filter("p = 'a' OR id = 5")).await.len(), 3);
    assert_eq!(sorted(table.scan().limit(3)).await.len(), 3);

    let queries = Vec::from_iter(shared.server.requests("/query").iter().map(body));
    let hint: Value =
        serde_json::from_str(queries[0]["jsonPredicateHints"].as_str().unwrap()).unwrap();
    let children = json!([{"op": "column", "name": "p", "valueType": "string"}, {"op": "literal", "value": "a", "valueType": "string"}]);
    assert_eq!(hint, json!({"op": "equal", "children": children}));
    assert!(queries[0]["limitHint"].is_null() && queries[1]["jsonPredicateHints"].is_null());
    assert_eq!(queries[2]["limitHint"], 3);
}

#[tokio::test]
async fn urls_that_expire_in_mid_read_are_renewed_once_and_for_the_same_version() {
    for gives_refresh_tokens in [true, false] {
        let shared = Shared::new(false).await;
        shared.provider().gives_refresh_tokens = gives_refresh_tokens;
        shared.provider().reads_until_expiry = Some(1);
        assert_eq!(sorted(table_on(&shared.server).scan()).await, ROWS);
        let renewal = match gives_refresh_tokens {
            true => json!({"refreshToken": "2", "includeRefreshToken": true}),
            false => json!({"version": 2}),
        };
        let queries = Vec::from_iter(shared.server.requests("/query").iter().map(body));
        assert_eq!(queries, [json!({"includeRefreshToken": true}), renewal]);
    }
}

/// As in the reference server's `DeltaSharedTableKernel.query` and `ServerConfig.refreshTokenTtlMs`.
#[tokio::test]
async fn a_refresh_token_that_fails_or_gives_a_newer_version_is_followed_by_the_version_itself() {
    for flaw in [TokenFlaw::Expired, TokenFlaw::Ignored] {
        let shared = Shared::new(false).await;
        shared.provider().token_flaw = Some(flaw);
        shared.provider().reads_until_expiry = Some(1);
        assert_eq!(sorted(table_on(&shared.server).scan()).await, ROWS);
        let queries = Vec::from_iter(shared.server.requests("/query").iter().map(body));
        assert_eq!(queries[2..], [json!({"version": 2})]);
    }
}

/// The protocol requires `partitionValues` of every kind of file.
#[tokio::test]
async fn a_file_without_partition_values_is_refused_and_not_read_as_nulls() {
    for is_parquet_format in [true, false] {
        let shared = Shared::new(is_parquet_format).await;
        shared.provider().omits_partition_values = true;
        let table = table_on(&shared.server);
        let errors = [
            table.scan().await.err(),
            table.scan().filter("p = 'a'").await.err(),
            table.changes(1..=3).await.err(),
            table.files(Some("p = 'a'")).await.err(),
        ];
        for error in errors.map(Option::unwrap) {
            assert_eq!(error.kind(), ErrorKind::Corrupt);
            assert!(error.to_string().contains("no `partitionValues`"), "{error}");
        }
    }
}

#[tokio::test]
async fn urls_past_their_stated_end_are_renewed_unasked_and_a_wrong_clock_causes_no_loop() {
    let (shared, now) = (Shared::new(true).await, Arc::new(AtomicI64::new(0)));
    let clock = now.clone();
    let context = Context::builder().clock(move || clock.load(SeqCst)).build();
    let client = builder(&shared.server).context(context).build();
    let batches = client.table("a", "b", "c").scan().await.unwrap();
    now.store(2 * HOUR_MS, SeqCst);
    shared.provider().generation = 1;
    assert_eq!(crate::scan::lines(batches).await.len(), ROWS.len());
    assert_eq!(shared.server.requests("/query").len(), 2);
    assert!(shared.server.requests("signature=0").is_empty());
}

#[tokio::test]
async fn a_version_that_cannot_be_had_again_fails_instead_of_mixing_in_a_newer_one() {
    let shared = Shared::new(true).await;
    shared.provider().gives_refresh_tokens = false;
    shared.provider().shares_history = false;
    shared.provider().reads_until_expiry = Some(1);
    let error = table_on(&shared.server).scan().await.unwrap().into_vec().await.unwrap_err();
    assert!(error.to_string().contains("now offers only version 3"), "{error}");
}

#[tokio::test]
async fn the_failure_of_a_file_names_it_without_its_signature() {
    let shared = Shared::new(true).await;
    fs::remove_dir_all(shared.provider().folder.path().join("data")).unwrap();
    let error = table_on(&shared.server).scan().await.unwrap().into_vec().await.unwrap_err();
    assert_eq!((error.kind(), error.status()), (ErrorKind::Request, Some(404)));
    let said = format!("{error} {:?}", error.body());
    assert!(said.contains(".parquet") && !said.contains("signature"), "{said}");
}

#[tokio::test]
async fn the_first_rows_come_before_the_last_files_are_fetched() {
    let shared = Shared::new(true).await;
    let rows = String::from_iter((0..400).map(|id| format!("{id},p{id}\n")));
    let version = shared.table.write(Data::csv(format!("id,p\n{rows}"))).await.unwrap().version;
    shared.provider().version = version;
    let mut batches = table_on(&shared.server).scan().await.unwrap();
    let first = batches.next_batch().await.unwrap().unwrap();
    assert!(shared.server.requests("/files/").len() < 400);
    assert_eq!(first.num_rows() + crate::scan::lines(batches).await.len(), 400);
}
