//! The three calls that a server answers with lines of actions: metadata, query and changes.

use deltaic_protocol::{Error, ErrorKind, Result, ResultExt, Version, err};
use deltaic_storage::http::{BodyStream, Method, Reply, Request};
use futures::StreamExt;
use serde_json::json;

use super::client::PageTokens;
use super::manifest::ManifestBuilder;
use super::page::Page;
use super::table::{iso_time, stated_version};
use super::wire::EndStream;
use super::{Manifest, SharedTable};

const CAPABILITIES_HEADER: &str = "delta-sharing-capabilities";
const CAPABILITIES: &str = "responseformat=delta,parquet;readerfeatures=deletionvectors,\
    columnmapping,timestampntz,typewidening,typewidening-preview,varianttype,varianttype-preview,\
    variantshredding,variantshredding-preview;includeendstreamaction=true";

/// A point in a table's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// A version.
    Version(Version),
    /// A time, in milliseconds since the epoch.
    Time(i64),
}

/// What to ask a server for. The server may ignore the hints.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// The version whose files, or up to which the changes, are wanted. `None` is the newest.
    pub at: Option<Moment>,
    /// Ask for the changes from here on instead of the files of one version.
    pub changes_from: Option<Moment>,
    /// Conditions in SQL, all of which hold for the wanted rows.
    pub predicate_hints: Vec<String>,
    /// A condition in the protocol's JSON form.
    pub json_predicate_hints: Option<String>,
    /// How many rows are wanted.
    pub limit_hint: Option<u64>,
    /// Ask for new URLs of an earlier answer.
    pub refresh_token: Option<String>,
}

impl SharedTable {
    /// The newest protocol and metadata, in a manifest without files.
    pub async fn metadata(&self) -> Result<Manifest> {
        self.manifest(&|_| self.request(Method::GET, "metadata", &[])).await
    }

    /// The files that `query` asks for, from all pages of the answer.
    pub async fn query(&self, query: &Query) -> Result<Manifest> {
        self.manifest(&|page| match query.changes_from {
            Some(from) => self.changes_request(from, query.at, page),
            None => self.query_request(query, page),
        })
        .await
    }

    fn query_request(&self, query: &Query, page: Option<String>) -> Result<Request> {
        let mut body = json!({});
        match query.at {
            Some(Moment::Version(version)) => body["version"] = json!(version),
            Some(Moment::Time(ms)) => body["timestamp"] = json!(iso_time(ms)?),
            None if page.is_none() => body["includeRefreshToken"] = json!(true),
            None => {}
        }
        if !query.predicate_hints.is_empty() {
            body["predicateHints"] = json!(query.predicate_hints);
        }
        if let Some(hint) = &query.json_predicate_hints {
            body["jsonPredicateHints"] = json!(hint);
        }
        if let Some(Ok(limit)) = query.limit_hint.map(i32::try_from) {
            body["limitHint"] = json!(limit);
        }
        // A page token stands for the whole query, the refresh included.
        if let Some(token) = page {
            body["pageToken"] = json!(token);
        } else if let Some(token) = &query.refresh_token {
            body["refreshToken"] = json!(token);
        }
        self.request(Method::POST, "query", &[])?.json(&body)
    }

    fn changes_request(
        &self,
        from: Moment,
        to: Option<Moment>,
        page: Option<String>,
    ) -> Result<Request> {
        let bound = |moment, [by_version, by_time]: [&'static str; 2]| match moment {
            Moment::Version(version) => Ok((by_version, version.to_string())),
            Moment::Time(ms) => iso_time(ms).map(|time| (by_time, time)),
        };
        let mut query = vec![bound(from, ["startingVersion", "startingTimestamp"])?];
        query.extend(to.map(|to| bound(to, ["endingVersion", "endingTimestamp"])).transpose()?);
        query.push(("includeHistoricalMetadata", "true".into()));
        query.push(("includeHistoricalProtocol", "true".into()));
        query.extend(page.map(|token| ("pageToken", token)));
        self.request(Method::GET, "changes", &query)
    }

    async fn manifest(
        &self,
        request: &(dyn Fn(Option<String>) -> Result<Request> + Sync),
    ) -> Result<Manifest> {
        let mut manifest = ManifestBuilder::default();
        let mut pages = PageTokens::default();
        loop {
            let request = request(pages.token())?.header(CAPABILITIES_HEADER, CAPABILITIES);
            let (page, end) =
                self.client.authorized(&request, |request| self.page(request)).await?;
            manifest.append(page, end.refresh_token).context(|| &request)?;
            if !pages.advance(end.next_page_token, &request)? {
                return manifest.finish().context(|| &request);
            }
        }
    }

    /// One whole page. A reply that is cut short is dropped and asked for again.
    async fn page(&self, request: Request) -> Result<(ManifestBuilder, EndStream)> {
        let http = self.client.http();
        let attempt = || async { Ok(read_page(http.try_start(&request).await?, &request).await?) };
        http.retry(attempt).await
    }
}

async fn read_page(
    mut reply: Reply<BodyStream>,
    request: &Request,
) -> Result<(ManifestBuilder, EndStream)> {
    let stated = reply.header(CAPABILITIES_HEADER).unwrap_or_default().to_lowercase();
    let promises_end = stated.replace(' ', "").contains("includeendstreamaction=true");
    let mut page = Page::new(stated_version(&reply));
    let refused = |error: Error| match error.kind() {
        ErrorKind::Request => {
            let message = request.scrub(&error.to_string());
            err!(Request, "{request}: the server failed while answering: {message}")
                .with_reply(reply.status, message)
        }
        _ => error.context(request),
    };
    while let Some(part) = reply.body.next().await {
        page.push(&part?).map_err(refused)?;
    }
    page.finish(promises_end).map_err(refused)
}
