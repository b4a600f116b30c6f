//! Tables on a [Delta Sharing](https://delta.io/sharing/) server.
//!
//! ```no_run
//! use deltaic::sharing::Client;
//!
//! # async fn example() -> deltaic::Result<()> {
//! let client = Client::from_profile("acme.share")?.build();
//! for share in client.shares().await? {
//!     for table in client.all_tables(&share).await? {
//!         println!("{table}");
//!     }
//! }
//! let orders = client.table("sales", "eu", "orders");
//! let batches = orders.scan().filter("day >= '2025-01-01'").await?;
//! # Ok(()) }
//! ```
//!
//! A server that cannot be reached, or whose reply is cut short, is an error of kind
//! [`Transport`](crate::ErrorKind::Transport). One that refuses is of kind
//! [`Request`](crate::ErrorKind::Request), with its [status](crate::Error::status) and
//! [body](crate::Error::body).

mod manifest;
mod table;

use std::fmt;
use std::path::Path;
use std::time::Duration;

use deltaic_remote::sharing::{self as remote, Listed, Profile, TableName};
use deltaic_storage::http::HttpOptions;
use object_store::client::HttpClient;

pub use self::manifest::{FileAction, Manifest, ManifestQuery, SharedFile};
pub use self::table::SharedTable;
use crate::{Context, Result};

/// A connection to a Sharing server. Clones are cheap and share their connections.
#[derive(Clone)]
pub struct Client {
    remote: remote::Client,
    context: Context,
}

/// Sets how a [`Client`] makes its requests.
#[derive(Clone, Debug)]
#[must_use = "call `build`"]
pub struct ClientBuilder {
    profile: Profile,
    http: HttpOptions,
    context: Option<Context>,
}

impl Client {
    /// Starts from a profile file, which holds a bearer token or OAuth client credentials.
    pub fn from_profile(path: impl AsRef<Path>) -> Result<ClientBuilder> {
        Profile::read(path.as_ref()).map(ClientBuilder::new)
    }

    /// Starts from the text of a profile.
    pub fn from_profile_json(json: &str) -> Result<ClientBuilder> {
        Profile::parse(json.as_bytes()).map(ClientBuilder::new)
    }

    /// Starts from an endpoint and a bearer token, neither of which may be empty.
    pub fn with_token(endpoint: &str, token: &str) -> Result<ClientBuilder> {
        Profile::new(endpoint, token).map(ClientBuilder::new)
    }

    /// Starts from an endpoint and OAuth client credentials. Tokens are renewed as they expire.
    pub fn with_oauth(
        endpoint: &str,
        token_endpoint: &str,
        client_id: &str,
        client_secret: &str,
        scope: Option<&str>,
    ) -> Result<ClientBuilder> {
        Profile::oauth(endpoint, token_endpoint, client_id, client_secret, scope)
            .map(ClientBuilder::new)
    }

    /// The names of all shares.
    pub async fn shares(&self) -> Result<Vec<String>> {
        Ok(self.remote.shares().await?.into_iter().map(|share| share.name).collect())
    }

    /// The names of the schemas of a share.
    pub async fn schemas(&self, share: &str) -> Result<Vec<String>> {
        Ok(self.remote.schemas(share).await?.into_iter().map(|schema| schema.name).collect())
    }

    /// The tables of a schema.
    pub async fn tables(&self, share: &str, schema: &str) -> Result<Vec<SharedTable>> {
        let listed = self.remote.tables(share, schema).await?;
        Ok(listed.iter().map(|table| self.listed_table(table, share, schema)).collect())
    }

    /// The tables of all schemas of a share.
    pub async fn all_tables(&self, share: &str) -> Result<Vec<SharedTable>> {
        let listed = self.remote.all_tables(share).await?;
        Ok(listed.iter().map(|table| self.listed_table(table, share, "")).collect())
    }

    /// A handle on a table. No request is made.
    pub fn table(&self, share: &str, schema: &str, table: &str) -> SharedTable {
        self.table_at(TableName { share: share.into(), schema: schema.into(), table: table.into() })
    }

    /// A handle on the table `share.schema.table`. No request is made.
    pub fn table_named(&self, name: &str) -> Result<SharedTable> {
        TableName::parse(name).map(|name| self.table_at(name))
    }

    fn table_at(&self, name: TableName) -> SharedTable {
        SharedTable::new(self.remote.table(name), self.context.clone())
    }

    fn listed_table(&self, table: &Listed, share: &str, schema: &str) -> SharedTable {
        let share = table.share.as_deref().unwrap_or(share);
        self.table(share, table.schema.as_deref().unwrap_or(schema), &table.name)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

impl ClientBuilder {
    fn new(profile: Profile) -> Self {
        Self { profile, http: HttpOptions::default(), context: None }
    }

    /// Sets the longest wait for a reply to start, and for each part of it: two minutes by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.http.timeout = timeout;
        self
    }

    /// Sets how often a request is repeated at most after a transport failure, 408, 429 or a passing
    /// 5xx, with back-off or as `Retry-After` asks. Zero turns retries off.
    ///
    /// By default a busy server is tried until the [time limit](Self::retry_timeout), and one that
    /// seems broken five more times.
    pub fn retries(mut self, retries: u32) -> Self {
        self.http.max_retries = Some(retries as usize);
        self
    }

    /// Sets the time after which a request is not repeated: three minutes by default.
    pub fn retry_timeout(mut self, timeout: Duration) -> Self {
        self.http.retry_timeout = Some(timeout);
        self
    }

    /// Sends every request through the caller's client, such as `HttpClient::new(reqwest_client)`.
    ///
    /// Turn its redirects off, or it decides where they take a token.
    pub fn http_client(mut self, client: HttpClient) -> Self {
        self.http.client = Some(client);
        self
    }

    /// Sets the threads and the memory budget of scans.
    pub fn context(self, context: Context) -> Self {
        Self { context: Some(context), ..self }
    }

    /// Makes the client. No request is made.
    pub fn build(self) -> Client {
        let context = self.context.unwrap_or_default();
        Client { remote: remote::Client::new(self.profile, self.http, &context), context }
    }
}
