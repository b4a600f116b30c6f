//! The connection to a server, and the calls that list its shares, schemas and tables.

use std::collections::HashSet;
use std::sync::Arc;

use deltaic_protocol::{Result, bail};
use deltaic_storage::Context;
use deltaic_storage::http::{Http, HttpOptions, Method, Request};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use url::Url;

use super::Profile;
use crate::token::Tokens;

/// What a name may not hold as it stands in a URL's path.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A connection to a Sharing server. Clones share their token and connections.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    endpoint: Url,
    tokens: Arc<Tokens>,
    http: Http,
}

/// A share, schema or table in a listing.
#[derive(Clone, Debug, Deserialize)]
pub struct Listed {
    /// Its name.
    pub name: String,
    /// Its id, if the server gives one.
    pub id: Option<String>,
    /// The share of a schema or table.
    pub share: Option<String>,
    /// The schema of a table.
    pub schema: Option<String>,
}

impl Client {
    /// Makes no request.
    pub fn new(profile: Profile, options: HttpOptions, context: &Context) -> Self {
        let tokens = Tokens::new(profile.credentials);
        let http = Http::new(options, context);
        Self(Arc::new(Inner { endpoint: profile.endpoint, tokens, http }))
    }

    /// Every share.
    pub async fn shares(&self) -> Result<Vec<Listed>> {
        self.list(&["shares"]).await
    }

    /// Every schema of a share.
    pub async fn schemas(&self, share: &str) -> Result<Vec<Listed>> {
        self.list(&["shares", share, "schemas"]).await
    }

    /// Every table of a schema.
    pub async fn tables(&self, share: &str, schema: &str) -> Result<Vec<Listed>> {
        self.list(&["shares", share, "schemas", schema, "tables"]).await
    }

    /// Every table of a share.
    pub async fn all_tables(&self, share: &str) -> Result<Vec<Listed>> {
        match self.list(&["shares", share, "all-tables"]).await {
            // The first servers lack this call.
            Err(error) if error.status() == Some(404) => {
                let mut tables = Vec::new();
                for schema in self.schemas(share).await? {
                    for table in self.tables(share, &schema.name).await? {
                        tables.push(Listed { schema: Some(schema.name.clone()), ..table });
                    }
                }
                Ok(tables)
            }
            listed => listed,
        }
    }

    async fn list(&self, path: &[&str]) -> Result<Vec<Listed>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page {
            items: Option<Vec<Listed>>,
            next_page_token: Option<String>,
        }
        let mut all = Vec::new();
        let mut pages = PageTokens::default();
        loop {
            let query = Vec::from_iter(pages.token().map(|token| ("pageToken", token)));
            let request = self.request(Method::GET, path, &query)?;
            let fetch = |request| async move { self.http().fetch_json::<Page>(&request).await };
            let page = self.authorized(&request, fetch).await?;
            all.extend(page.items.into_iter().flatten());
            if !pages.advance(page.next_page_token, &request)? {
                return Ok(all);
            }
        }
    }

    pub(super) fn http(&self) -> &Http {
        &self.0.http
    }

    /// A request below the endpoint, as yet without a token.
    pub(super) fn request(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, String)],
    ) -> Result<Request> {
        let mut url = self.0.endpoint.clone();
        let mut full = url.path().trim_end_matches('/').to_owned();
        for name in path {
            // No escaping keeps these from being read as a step in the path.
            if matches!(*name, "" | "." | "..") {
                bail!(InvalidInput, "`{name}` cannot be the name of a share, schema or table");
            }
            full.push('/');
            full.extend(utf8_percent_encode(name, ESCAPED));
        }
        url.set_path(&full);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        Ok(Request::new(method, url))
    }

    pub(super) async fn authorized<T, F: Future<Output = Result<T>>>(
        &self,
        request: &Request,
        send: impl Fn(Request) -> F,
    ) -> Result<T> {
        self.0.tokens.authorize(self.http(), request, send).await
    }
}

/// The page tokens of one paged call.
#[derive(Default)]
pub(super) struct PageTokens {
    token: Option<String>,
    seen: HashSet<String>,
}

impl PageTokens {
    pub fn token(&self) -> Option<String> {
        self.token.clone()
    }

    /// Takes a reply's token, and says whether there is another page.
    pub fn advance(&mut self, token: Option<String>, request: &Request) -> Result<bool> {
        self.token = token.filter(|token| !token.is_empty());
        if self.token.as_ref().is_some_and(|token| !self.seen.insert(token.clone())) {
            bail!(Corrupt, "{request}: the server repeats a page token, so its pages never end");
        }
        Ok(self.token.is_some())
    }
}
