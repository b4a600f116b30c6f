//! Where a Sharing server is, and how to prove who we are.

use std::fmt;

use deltaic_protocol::{Result, ResultExt, bail, err};
use deltaic_storage::http::public_url;
use serde_json::Value;
use url::Url;

use crate::token::Credentials;

/// The newest `shareCredentialsVersion` that is understood.
const NEWEST_VERSION: u64 = 2;

/// A server's endpoint and the recipient's credentials.
#[derive(Clone)]
pub struct Profile {
    pub(super) endpoint: Url,
    pub(super) credentials: Credentials,
}

impl Profile {
    /// An endpoint and a bearer token.
    pub fn new(endpoint: &str, token: &str) -> Result<Self> {
        let token = required("bearer token", token)?;
        let credentials = Credentials::Bearer { token, expires_ms: None };
        Ok(Self { endpoint: http_url("endpoint", endpoint)?, credentials })
    }

    /// An endpoint and OAuth client credentials, which are exchanged for tokens as needed.
    pub fn oauth(
        endpoint: &str,
        token_endpoint: &str,
        client_id: &str,
        client_secret: &str,
        scope: Option<&str>,
    ) -> Result<Self> {
        let credentials = Credentials::OAuth {
            token_endpoint: http_url("token endpoint", token_endpoint)?,
            client_id: required("client id", client_id)?,
            client_secret: required("client secret", client_secret)?,
            scope: scope.map(str::to_owned),
        };
        Ok(Self { endpoint: http_url("endpoint", endpoint)?, credentials })
    }

    /// Parses the text of a profile file.
    pub fn parse(text: &[u8]) -> Result<Self> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let json: Value = serde_json::from_slice(text)
            .map_err(|cause| err!(InvalidInput, "the profile is not JSON: {cause}"))?;
        let text = |field: &str| {
            json[field].as_str().ok_or_else(|| err!(InvalidInput, "the profile has no `{field}`"))
        };
        let version = &json["shareCredentialsVersion"];
        match version.as_u64().or_else(|| version.as_str()?.parse().ok()) {
            Some(1..=NEWEST_VERSION) => {}
            Some(other) => bail!(
                Unsupported,
                "the profile has version {other}, and deltaic reads up to {NEWEST_VERSION}; upgrade"
            ),
            None => bail!(InvalidInput, "the profile has no `shareCredentialsVersion`"),
        }
        match json["type"].as_str().unwrap_or("bearer_token") {
            "bearer_token" => {
                let mut profile = Self::new(text("endpoint")?, text("bearerToken")?)?;
                if let Credentials::Bearer { expires_ms, .. } = &mut profile.credentials {
                    // This time only makes for a better message, so one in another form is ignored.
                    let expiry = text("expirationTime").ok();
                    let expiry = expiry.and_then(|t| chrono::DateTime::parse_from_rfc3339(t).ok());
                    *expires_ms = expiry.map(|time| time.timestamp_millis());
                }
                Ok(profile)
            }
            "oauth_client_credentials" => Self::oauth(
                text("endpoint")?,
                text("tokenEndpoint")?,
                text("clientId")?,
                text("clientSecret")?,
                json["scope"].as_str(),
            ),
            other => bail!(
                Unsupported,
                "profiles of type `{other}` are not supported; ask the provider for a bearer token \
                 or OAuth client credentials"
            ),
        }
    }

    /// Reads a profile file.
    pub fn read(path: &std::path::Path) -> Result<Self> {
        let text = std::fs::read(path).map_err(|cause| match cause.kind() {
            std::io::ErrorKind::NotFound => err!(NotFound, "there is no such profile file"),
            _ => err!(InvalidInput, "the profile cannot be read: {cause}"),
        });
        text.and_then(|text| Self::parse(&text)).context(|| path.display())
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let endpoint = public_url(self.endpoint.as_str());
        f.debug_struct("Profile").field("endpoint", &endpoint).finish_non_exhaustive()
    }
}

fn required(what: &str, text: &str) -> Result<String> {
    match text.trim() {
        "" => bail!(InvalidInput, "the {what} is empty; a Sharing server needs one"),
        text => Ok(text.to_owned()),
    }
}

fn http_url(what: &str, text: &str) -> Result<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        err!(InvalidInput, "the {what} `{}` is not an http or https URL", public_url(text))
    })
}
