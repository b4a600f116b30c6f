//! The calls to Unity Catalog about one table.

use std::collections::BTreeMap;
use std::sync::Arc;

use deltaic_protocol::{Error, ErrorKind, Result, Version, remedy};
use deltaic_storage::http::{ConditionalWrite, Failure, Http, Request};
use deltaic_storage::{Context, StorageOptions};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::server::{self, API};
use crate::token::Tokens;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

#[derive(Deserialize)]
pub(super) struct TableInfo {
    pub table_id: String,
    pub table_type: Option<String>,
    pub data_source_format: Option<String>,
    pub storage_location: Option<String>,
    pub properties: Option<BTreeMap<String, Value>>,
}

/// The end of a catalog-managed table's log.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct LogState {
    pub metadata: TableIdentity,
    pub commits: Option<Vec<StagedCommit>>,
    /// Absent or negative while only the commit that created the table exists.
    pub latest_table_version: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct TableIdentity {
    pub table_uuid: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct StagedCommit {
    pub version: Version,
    pub timestamp: i64,
    pub file_name: String,
    pub file_size: u64,
}

pub(super) struct Client {
    http: Http,
    base: String,
    tokens: Option<Arc<Tokens>>,
    /// Catalog, schema and table, encoded for a URL.
    name: [String; 3],
}

impl Client {
    pub fn new(name: [&str; 3], options: &StorageOptions, context: &Context) -> Result<Self> {
        let (server, credentials) = server::choose(options)?;
        Ok(Self {
            http: Http::for_catalog(options, context)?,
            base: format!("{server}{API}"),
            tokens: credentials.map(Tokens::new),
            name: name.map(|part| utf8_percent_encode(part, ESCAPED).to_string()),
        })
    }

    pub async fn table(&self) -> Result<TableInfo> {
        self.fetch(Request::get(format!("{}/tables/{}", self.base, self.name.join(".")))).await
    }

    pub async fn table_credentials(&self, table_id: &str, operation: &str) -> Result<Value> {
        let request = Request::post(format!("{}/temporary-table-credentials", self.base));
        self.fetch(request.json(&json!({ "table_id": table_id, "operation": operation }))?).await
    }

    pub async fn delta_credentials(&self, operation: &str) -> Result<Value> {
        let url = format!("{}/credentials?operation={operation}", self.delta_url());
        self.fetch(Request::get(url)).await
    }

    pub async fn log_state(&self) -> Result<LogState> {
        self.fetch(Request::get(self.delta_url())).await
    }

    /// Sends `updates`, and again for as long as the catalog is busy. Whether it is, and what must
    /// happen first, is for `judge` to say of each failure.
    pub async fn update<F: Future<Output = Failure>>(
        &self,
        table_id: &str,
        updates: &[Value],
        judge: impl Fn(Failure) -> F,
    ) -> Result<()> {
        let requirements = [json!({ "type": "assert-table-uuid", "uuid": table_id })];
        let body = json!({ "requirements": requirements, "updates": updates });
        let judge = &judge;
        let write = &ConditionalWrite::default();
        let send = |request: Request| async move {
            let attempt = || async {
                match self.http.try_fetch(&request).await {
                    Ok(_) => Ok(()),
                    Err(failure) => Err(write.judge(judge(failure).await)),
                }
            };
            self.http.retry(attempt).await
        };
        let answer = self.authorized(Request::post(self.delta_url()).json(&body)?, send).await;
        answer.map_err(|error| write.conclude(error))
    }

    fn delta_url(&self) -> String {
        let [catalog, schema, table] = &self.name;
        format!("{}/delta/v1/catalogs/{catalog}/schemas/{schema}/tables/{table}", self.base)
    }

    async fn fetch<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.authorized(request, |request| async move { self.http.fetch_json(&request).await })
            .await
    }

    async fn authorized<T, F: Future<Output = Result<T>>>(
        &self,
        request: Request,
        send: impl Fn(Request) -> F,
    ) -> Result<T> {
        let answer = match &self.tokens {
            Some(tokens) => tokens.authorize(&self.http, &request, send).await,
            None => send(request).await,
        };
        answer.map_err(classify)
    }
}

fn classify(error: Error) -> Error {
    const NO_TOKEN: &str = concat!(
        "the catalog needs a valid ",
        remedy!(option("unity_token", ..)),
        ", or for tokens that are renewed, ",
        remedy!(option("unity_client_id", ..)),
        " and ",
        remedy!(option("unity_client_secret", ..))
    );
    const NO_PRIVILEGE: &str = "the catalog denied access, which takes USE CATALOG, USE SCHEMA and \
                                SELECT, MODIFY to write, and on Databricks EXTERNAL USE SCHEMA";
    let (kind, gist) = match error.status() {
        Some(401) => (ErrorKind::PermissionDenied, NO_TOKEN),
        Some(403) => (ErrorKind::PermissionDenied, NO_PRIVILEGE),
        Some(404) => (ErrorKind::NotFound, "the catalog has no such table; create it there first"),
        _ => return error,
    };
    error.with_kind(kind).context(gist)
}
