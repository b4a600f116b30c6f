//! The bearer token of each request: one that was given, or one from an OAuth server.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use deltaic_protocol::{Result, bail};
use deltaic_storage::detached;
use deltaic_storage::http::{Http, Request};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;

/// The life of a token whose server states none.
const DEFAULT_LIFE_SECONDS: i64 = 300;

/// A token is replaced this long before its end, or at half its life if that is later.
const RENEW_EARLY_MS: i64 = 600_000;

#[derive(Clone)]
pub(crate) enum Credentials {
    Bearer {
        token: String,
        expires_ms: Option<i64>,
    },
    OAuth {
        token_endpoint: url::Url,
        client_id: String,
        client_secret: String,
        scope: Option<String>,
    },
}

pub(crate) struct Tokens {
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

    /// Sends `request` with a token, and once more with a new one if that was refused.
    pub async fn authorize<T, F: Future<Output = Result<T>>>(
        self: &Arc<Self>,
        http: &Http,
        request: &Request,
        send: impl Fn(Request) -> F,
    ) -> Result<T> {
        match send(request.clone().bearer(&self.get(http).await?)).await {
            Err(error) if error.status() == Some(401) && self.discard().await => {
                send(request.clone().bearer(&self.get(http).await?)).await
            }
            answer => answer,
        }
    }

    async fn get(self: &Arc<Self>, http: &Http) -> Result<String> {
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
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(scope.as_deref().map(|scope| ("scope", scope)));
        let basic = STANDARD.encode(format!("{client_id}:{client_secret}"));
        let request = Request::post(token_endpoint.as_str())
            .header("authorization", format!("Basic {basic}"))
            .header("accept", "application/json")
            .secret(client_secret)
            .form(form);
        let Grant { access_token, expires_in } = http.fetch_json(&request).await?;
        let seconds = expires_in.as_i64().or_else(|| expires_in.as_str()?.parse().ok());
        let life_ms = seconds.unwrap_or(DEFAULT_LIFE_SECONDS).max(0).saturating_mul(1000);
        let renew_at = now.saturating_add(life_ms - RENEW_EARLY_MS.min(life_ms / 2));
        *current = Some((access_token.clone(), renew_at));
        Ok(access_token)
    }

    /// Forgets a token that the server refused. Returns whether another can be had.
    async fn discard(self: &Arc<Self>) -> bool {
        let tokens = self.clone();
        let take = async move { Ok(tokens.current.lock().await.take()) };
        matches!(detached(take).await, Ok(Some(_)))
    }
}
