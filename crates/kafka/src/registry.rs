//! The client of a schema registry that has Confluent's API.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use deltaic::{Context, Error, ErrorKind, Result};
use deltaic_protocol::bail;
use deltaic_storage::http::{Http, HttpOptions, Request};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use url::Url;

use crate::settings::{REGISTRY_TOKEN, REGISTRY_USER, Settings};

/// The registry's own code for an id that it does not have. Any other 404 is a wrong URL.
const SCHEMA_NOT_FOUND: i64 = 40403;
const MAX_REFERENCES: usize = 1000;

pub(crate) struct Registry {
    http: Http,
    /// Without credentials.
    url: String,
    authorization: Option<String>,
}

/// A schema, and all that it refers to by the names that it uses.
pub(crate) struct Registered {
    /// `AVRO`, `PROTOBUF` or `JSON`.
    pub kind: String,
    pub text: String,
    pub references: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

impl Registry {
    pub fn new(url: &str, settings: &Settings, context: &Context) -> Result<Self> {
        let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let Some(mut url) = parsed else {
            bail!(InvalidInput, "the schema registry's URL must begin with http:// or https://");
        };
        let in_url = url.password().map(|password| {
            percent_decode_str(&format!("{}:{password}", url.username()))
                .decode_utf8_lossy()
                .into_owned()
        });
        let user = settings.client.get(REGISTRY_USER).cloned().or(in_url);
        let basic = user.map(|user| format!("Basic {}", STANDARD.encode(user)));
        let bearer = settings.client.get(REGISTRY_TOKEN).map(|token| format!("Bearer {token}"));
        _ = url.set_password(None).and(url.set_username(""));
        // The caller does the waiting, which a stop can end.
        let options = HttpOptions { max_retries: Some(1), ..HttpOptions::default() };
        let url = url.as_str().trim_end_matches('/').to_owned();
        Ok(Self { http: Http::new(options, context), url, authorization: bearer.or(basic) })
    }

    /// `None` if the registry has no such id. An outage is a `Transport` error.
    pub async fn schema(&self, id: u32) -> Result<Option<Registered>> {
        let reply = match self.get(&format!("schemas/ids/{id}")).await {
            Err(error) if code_of(&error) == Some(SCHEMA_NOT_FOUND) => return Ok(None),
            reply => reply?,
        };
        let mut references = BTreeMap::new();
        let mut waiting = reply.references.unwrap_or_default();
        while let Some(Reference { name, subject, version }) = waiting.pop() {
            if references.contains_key(&name) {
                continue;
            }
            if references.len() == MAX_REFERENCES {
                bail!(LimitExceeded, "schema {id} refers to over {MAX_REFERENCES} others");
            }
            let subject = utf8_percent_encode(&subject, NON_ALPHANUMERIC);
            let found =
                self.get(&format!("subjects/{subject}/versions/{version}?deleted=true")).await?;
            waiting.extend(found.references.unwrap_or_default());
            references.insert(name, found.schema);
        }
        let kind = reply.schema_type.unwrap_or_else(|| "AVRO".to_owned());
        Ok(Some(Registered { kind, text: reply.schema, references }))
    }

    async fn get(&self, path: &str) -> Result<Reply> {
        let mut request = Request::get(format!("{}/{path}", self.url));
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        self.http.fetch_json(&request).await.map_err(|error| {
            let is_outage = matches!(error.status(), Some(408 | 429 | 500..));
            let error = error.context("the schema registry");
            if is_outage { error.with_kind(ErrorKind::Transport) } else { error }
        })
    }
}

fn code_of(error: &Error) -> Option<i64> {
    serde_json::from_str::<serde_json::Value>(error.body()?).ok()?["error_code"].as_i64()
}
