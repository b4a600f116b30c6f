//! The calls to Unity Catalog about one table.

use std::collections::BTreeMap;

use deltaic_protocol::{Error, ErrorKind, Result, Version, bail, err};
use deltaic_storage::{Context, Credentials, StorageOptions};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::http::{Http, HttpOptions, Request};

const API: &str = "/api/2.1/unity-catalog";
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
    pub metadata: Identity,
    pub commits: Option<Vec<StagedCommit>>,
    /// Absent or negative while only the commit that created the table exists.
    pub latest_table_version: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Identity {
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
    token: Option<String>,
    /// Catalog, schema and table, encoded for a URL.
    name: [String; 3],
}

impl Client {
    pub fn new(name: [&str; 3], options: &StorageOptions, context: &Context) -> Result<Self> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let setting = |name: &str| {
            options.get(name).map(str::to_owned).or_else(|| variable(&name.to_ascii_uppercase()))
        };
        let (url, token) = match (setting("unity_url"), variable("DATABRICKS_HOST")) {
            (Some(url), _) => (url, setting("unity_token")),
            // A workspace's token goes to no other server.
            (None, Some(host)) => (host, setting("unity_token").or(variable("DATABRICKS_TOKEN"))),
            (None, None) => bail!(
                InvalidInput,
                "the catalog's address is not known: set the option `unity_url`, or UNITY_URL or \
                 DATABRICKS_HOST in the environment"
            ),
        };
        let scheme = if url.contains("://") { "" } else { "https://" };
        let server = url.trim().trim_end_matches('/').trim_end_matches(API);
        Ok(Self {
            http: Http::new(HttpOptions::default(), context),
            base: format!("{scheme}{server}{API}"),
            token: token.map(|token| token.trim().to_owned()),
            name: name.map(|part| utf8_percent_encode(part, ESCAPED).to_string()),
        })
    }

    pub async fn table(&self) -> Result<TableInfo> {
        self.fetch(Request::get(format!("{}/tables/{}", self.base, self.name.join(".")))).await
    }

    /// Credentials for writing, or only for reading if that is all the catalog allows.
    pub async fn credentials(&self, table_id: &str) -> Result<Credentials> {
        let ask = async |operation: &str| {
            let request = Request::post(format!("{}/temporary-table-credentials", self.base));
            self.fetch::<Value>(
                request.json(&json!({ "table_id": table_id, "operation": operation }))?,
            )
            .await
        };
        let reply = match ask("READ_WRITE").await {
            Err(error) if matches!(error.status(), Some(400 | 403)) => {
                tracing::debug!("asking for credentials that only read: {error}");
                ask("READ").await?
            }
            reply => reply?,
        };
        vended(&reply).ok_or_else(|| {
            err!(
                Unsupported,
                "the catalog vends no credentials for this table: pass your own as options, or set \
                 `unity_vend_credentials=false` to use those of the environment"
            )
        })
    }

    pub async fn log_state(&self) -> Result<LogState> {
        self.fetch(Request::get(self.delta_url())).await
    }

    /// Sent once: after a failure the caller finds out what happened.
    pub async fn update(&self, table_id: &str, updates: &[Value]) -> Result<()> {
        let requirements = [json!({ "type": "assert-table-uuid", "uuid": table_id })];
        let body = json!({ "requirements": requirements, "updates": updates });
        let request = self.authorized(Request::post(self.delta_url()).json(&body)?.once());
        self.http.fetch(&request).await.map(drop).map_err(classify)
    }

    fn delta_url(&self) -> String {
        let [catalog, schema, table] = &self.name;
        format!("{}/delta/v1/catalogs/{catalog}/schemas/{schema}/tables/{table}", self.base)
    }

    async fn fetch<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.http.fetch_json(&self.authorized(request)).await.map_err(classify)
    }

    fn authorized(&self, request: Request) -> Request {
        match &self.token {
            Some(token) => request.bearer(token),
            None => request,
        }
    }
}

fn classify(error: Error) -> Error {
    let (kind, gist) = match error.status() {
        Some(401) => (ErrorKind::PermissionDenied, "the catalog needs a valid `unity_token`"),
        Some(403) => (
            ErrorKind::PermissionDenied,
            "the catalog denied access, which takes USE CATALOG, USE SCHEMA and SELECT, and MODIFY to write",
        ),
        Some(404) => (ErrorKind::NotFound, "the catalog has no such table; create it there first"),
        _ => return error,
    };
    error.with_kind(kind).context(gist)
}

fn vended(reply: &Value) -> Option<Credentials> {
    let aws = |keys: &Value| {
        let token = keys["session_token"].as_str().filter(|token| !token.is_empty());
        let (id, secret) = (keys["access_key_id"].as_str()?, keys["secret_access_key"].as_str()?);
        Some(Credentials::aws(id, secret, token.map(str::to_owned)))
    };
    let credentials = aws(&reply["aws_temp_credentials"])
        .or_else(|| aws(&reply["r2_temp_credentials"]))
        .or_else(|| {
            reply["azure_user_delegation_sas"]["sas_token"].as_str().map(Credentials::azure_sas)
        })
        .or_else(|| reply["azure_aad"]["aad_token"].as_str().map(Credentials::token))
        .or_else(|| reply["gcp_oauth_token"]["oauth_token"].as_str().map(Credentials::token))?;
    Some(match reply["expiration_time"].as_i64() {
        Some(expiry) => credentials.expiring_at_ms(expiry),
        None => credentials,
    })
}
