//! The bearer token of each request: the profile's own, or one from its OAuth server.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use deltaic_protocol::{Result, bail};
use deltaic_storage::detached;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;

use super::profile::Credentials;
use crate::http::{Http, Request};

/// The life of a token whose server states none.
const DEFAULT_LIFE_SECONDS: i64 = 300;

/// A token is replaced this long before its end, or at half its life if that is later.
const RENEW_EARLY_MS: i64 = 600_000;

pub(super) struct Tokens {
    credentials: Credentials,
    /// An OAuth token, and when to replace it.
    current: Mutex<Option<(String, i64)>>,
}

#[derive(Deserialize)]
struct Grant {
    access_token: String,
    /// Some servers send this number as a string.
    #[serde(default)]
    expires_in: Value,
}

impl Tokens {
    pub fn new(credentials: Credentials) -> Arc<Self> {
        Arc::new(Self { credentials, current: Mutex::default() })
    }

    pub async fn get(self: &Arc<Self>, http: &Http) -> Result<String> {
        detached(self.clone().held_or_renewed(http.clone())).await
    }

    async fn held_or_renewed(self: Arc<Self>, http: Http) -> Result<String> {
        let now = http.context().now_ms();
        let (token_endpoint, client_id, client_secret, scope) = match &self.credentials {
            Credentials::Bearer { expires_ms: Some(end), .. } if *end <= now => {
                bail!(PermissionDenied, "the profile's token has expired; ask for a new profile")
            }
            Credentials::Bearer { token, .. } => return Ok(token.clone()),
            Credentials::OAuth { token_endpoint, client_id, client_secret, scope } => {
                (token_endpoint, client_id, client_secret, scope)
            }
        };
        let mut current = self.current.lock().await;
        if let Some((token, _)) = current.as_ref().filter(|(_, renew_at)| now < *renew_at) {
            return Ok(token.clone());
        }
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .extend_pairs(scope.iter().map(|scope| ("scope", scope)))
            .finish();
        let basic = STANDARD.encode(format!("{client_id}:{client_secret}"));
        let request = Request::post(token_endpoint.as_str())
            .header("authorization", format!("Basic {basic}"))
            .header("accept", "application/json")
            .secret(&basic)
            .secret(client_secret)
            .body("application/x-www-form-urlencoded", form);
        let Grant { access_token, expires_in } = http.fetch_json(&request).await?;
        let seconds = expires_in.as_i64().or_else(|| expires_in.as_str()?.parse().ok());
        let life_ms = seconds.unwrap_or(DEFAULT_LIFE_SECONDS).max(0).saturating_mul(1000);
        let renew_at = now.saturating_add(life_ms - RENEW_EARLY_MS.min(life_ms / 2));
        *current = Some((access_token.clone(), renew_at));
        Ok(access_token)
    }

    /// Forgets a token that the server refused. Returns whether another can be had.
    pub async fn discard(self: &Arc<Self>) -> bool {
        let tokens = self.clone();
        let take = async move { Ok(tokens.current.lock().await.take()) };
        matches!(detached(take).await, Ok(Some(_)))
    }
}
