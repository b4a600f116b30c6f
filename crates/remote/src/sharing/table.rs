//! The name of a shared table, and the handle on it.

use std::fmt;

use chrono::{DateTime, SecondsFormat};
use deltaic_protocol::{Result, Version, bail, err};
use deltaic_storage::http::{Method, Reply, Request};

use super::Client;

/// The three names of a shared table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName {
    /// The share.
    pub share: String,
    /// The schema in it.
    pub schema: String,
    /// The table in that.
    pub table: String,
}

impl TableName {
    /// Parses `share.schema.table`. Only a share's name may hold a dot.
    pub fn parse(text: &str) -> Result<Self> {
        match text.rsplitn(3, '.').collect::<Vec<_>>()[..] {
            [table, schema, share] if ![table, schema, share].contains(&"") => {
                Ok(Self { share: share.into(), schema: schema.into(), table: table.into() })
            }
            _ => bail!(InvalidInput, "`{text}` is not of the form share.schema.table"),
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.share, self.schema, self.table)
    }
}

/// A table on a Sharing server.
#[derive(Clone)]
pub struct SharedTable {
    pub(super) client: Client,
    name: TableName,
}

impl Client {
    /// A handle on a table, made without a request.
    pub fn table(&self, name: TableName) -> SharedTable {
        SharedTable { client: self.clone(), name }
    }
}

impl SharedTable {
    /// Its names.
    pub fn name(&self) -> &TableName {
        &self.name
    }

    /// The newest version, or the first one made at or after `since_ms`.
    pub async fn version(&self, since_ms: Option<i64>) -> Result<Version> {
        let since = since_ms.map(iso_time).transpose()?;
        let query = Vec::from_iter(since.map(|time| ("startingTimestamp", time)));
        let request = self.request(Method::GET, "version", &query)?;
        let fetch = |request| async move { self.client.http().fetch(&request).await };
        let reply = self.client.authorized(&request, fetch).await?;
        stated_version(&reply)
            .ok_or_else(|| err!(Corrupt, "{request}: the reply states no version"))
    }

    pub(super) fn request(
        &self,
        method: Method,
        call: &str,
        query: &[(&str, String)],
    ) -> Result<Request> {
        let TableName { share, schema, table } = &self.name;
        let path = ["shares", share, "schemas", schema, "tables", table, call];
        self.client.request(method, &path, query)
    }
}

pub(super) fn stated_version<B>(reply: &Reply<B>) -> Option<Version> {
    reply.header("delta-table-version")?.trim().parse().ok()
}

pub(super) fn iso_time(ms: i64) -> Result<String> {
    let time = DateTime::from_timestamp_millis(ms);
    let time = time.ok_or_else(|| err!(InvalidInput, "{ms} ms is not a time in the calendar"))?;
    Ok(time.to_rfc3339_opts(SecondsFormat::AutoSi, true))
}
