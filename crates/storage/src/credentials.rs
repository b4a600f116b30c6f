//! Credentials that expire, and the cache that renews them in time.

use std::fmt;
use std::sync::Arc;

use deltaic_protocol::Result;
use futures::future::BoxFuture;

/// One set of credentials, as a provider returns it. `Debug` shows no secret.
#[derive(Clone)]
#[cfg_attr(not(feature = "network"), allow(dead_code))]
pub struct Credentials {
    pub(crate) secret: Secret,
    pub(crate) expires_at_ms: Option<i64>,
}

#[derive(Clone)]
#[allow(dead_code, reason = "each store reads its own kind, and stores are features")]
pub(crate) enum Secret {
    Aws { key_id: String, secret_key: String, session_token: Option<String> },
    Token(String),
    AzureSas(String),
}

#[cfg(feature = "aws")]
impl Secret {
    /// The key's id, the key, and the session token.
    pub fn into_aws(self) -> Result<(String, String, Option<String>)> {
        let Self::Aws { key_id, secret_key, session_token } = self else {
            deltaic_protocol::bail!(
                InvalidInput,
                "AWS takes `Credentials::aws`, and got another kind"
            );
        };
        Ok((key_id, secret_key, session_token))
    }
}

impl Credentials {
    /// Keys for S3 and Glue.
    pub fn aws(
        access_key_id: impl Into<String>,
        secret_access_key: impl Into<String>,
        session_token: Option<String>,
    ) -> Self {
        let (key_id, secret_key) = (access_key_id.into(), secret_access_key.into());
        Self::of(Secret::Aws { key_id, secret_key, session_token })
    }

    /// An OAuth access token for GCS or Azure, or a delegation token for WebHDFS.
    pub fn token(token: impl Into<String>) -> Self {
        Self::of(Secret::Token(token.into()))
    }

    /// A shared access signature for Azure.
    pub fn azure_sas(signature: impl Into<String>) -> Self {
        Self::of(Secret::AzureSas(signature.into()))
    }

    /// Says when they expire, in milliseconds since 1970. Without this they are never renewed.
    #[must_use]
    pub fn expiring_at_ms(self, expires_at_ms: i64) -> Self {
        Self { expires_at_ms: Some(expires_at_ms), ..self }
    }

    fn of(secret: Secret) -> Self {
        Self { secret, expires_at_ms: None }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("expires_at_ms", &self.expires_at_ms)
            .finish_non_exhaustive()
    }
}

pub(crate) type Provider = Arc<dyn Fn() -> BoxFuture<'static, Result<Credentials>> + Send + Sync>;

#[cfg(feature = "network")]
pub(crate) use cache::Renewing;

#[cfg(feature = "network")]
mod cache {
    use std::sync::Arc;

    use deltaic_protocol::{Result, bail};
    use tokio::sync::Mutex;

    use super::{Credentials, Provider, Secret};
    use crate::{Context, detached};

    /// Longer than a request is retried, since a retry keeps its signature.
    const RENEWAL_MARGIN_MS: i64 = 5 * 60 * 1000;

    /// Calls a provider when there are no credentials yet, or they are about to expire.
    pub(crate) struct Renewing {
        provider: Provider,
        context: Context,
        /// The credentials, and when to ask again. Locked while asking, so that one task asks.
        held: Mutex<Option<(Credentials, i64)>>,
    }

    impl Renewing {
        pub fn new(provider: Provider, context: &Context) -> Arc<Self> {
            Arc::new(Self { provider, context: context.clone(), held: Mutex::new(None) })
        }

        pub async fn secret(self: &Arc<Self>) -> Result<Secret> {
            detached(self.clone().held_or_renewed()).await
        }

        async fn held_or_renewed(self: Arc<Self>) -> Result<Secret> {
            let mut held = self.held.lock().await;
            if let Some((credentials, renew_at)) = &*held
                && self.context.now_ms() < *renew_at
            {
                return Ok(credentials.secret.clone());
            }
            let renewed = (self.provider)().await.and_then(printable);
            let now = self.context.now_ms();
            let credentials = match (renewed, &*held) {
                (Ok(credentials), _) => credentials,
                (Err(error), Some((old, _))) if old.expires_at_ms > Some(now) => {
                    tracing::warn!("cannot renew the credentials, which are still valid: {error}");
                    old.clone()
                }
                (Err(error), _) => return Err(error.context("cannot get credentials")),
            };
            let renew_at = credentials.expires_at_ms.map_or(i64::MAX, |expiry| {
                expiry - (expiry.saturating_sub(now) / 2).clamp(0, RENEWAL_MARGIN_MS)
            });
            Ok(held.insert((credentials, renew_at)).0.secret.clone())
        }
    }

    /// A line break in a header would make the HTTP client panic.
    fn printable(credentials: Credentials) -> Result<Credentials> {
        let sent = match &credentials.secret {
            Secret::Aws { key_id, session_token, .. } => {
                [key_id, session_token.as_deref().unwrap_or_default()].concat()
            }
            Secret::Token(text) | Secret::AzureSas(text) => text.clone(),
        };
        if sent.contains(char::is_control) {
            bail!(InvalidInput, "they hold a line break or another control character");
        }
        Ok(credentials)
    }
}

#[cfg(all(test, feature = "network"))]
mod tests {
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
    use std::time::Duration;

    use deltaic_protocol::err;

    use super::*;
    use crate::Context;

    #[derive(Default)]
    struct Issuer {
        calls: AtomicUsize,
        down: AtomicBool,
    }

    fn hourly(issuer: &Arc<Issuer>, context: &Context) -> Arc<Renewing> {
        let (issuer, clock) = (issuer.clone(), context.clone());
        let provider = move || -> BoxFuture<'static, _> {
            let token = Credentials::token(issuer.calls.fetch_add(1, SeqCst).to_string());
            let token = token.expiring_at_ms(clock.now_ms() + 3_600_000);
            let down = issuer.down.load(SeqCst);
            Box::pin(async move {
                tokio::task::yield_now().await;
                if down { Err(err!(Transport, "the issuer is down")) } else { Ok(token) }
            })
        };
        Renewing::new(Arc::new(provider), context)
    }

    async fn token_after(minutes: u64, renewing: &Arc<Renewing>) -> Result<String> {
        tokio::time::sleep(Duration::from_secs(minutes * 60)).await;
        let Secret::Token(token) = renewing.secret().await? else { panic!("not a token") };
        Ok(token)
    }

    #[tokio::test(start_paused = true)]
    async fn credentials_are_renewed_once_and_before_they_expire() {
        let issuer = Arc::default();
        let renewing = hourly(&issuer, &Context::simulated(1));
        futures::future::try_join_all((0..8).map(|_| renewing.secret())).await.unwrap();
        assert_eq!(token_after(54, &renewing).await.unwrap(), "0");
        assert_eq!(token_after(2, &renewing).await.unwrap(), "1");
        assert_eq!(issuer.calls.load(SeqCst), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_is_no_longer_polled_holds_up_no_other() {
        let renewing = hourly(&Arc::default(), &Context::simulated(1));
        let mut paused = Box::pin(renewing.secret());
        assert!(futures::FutureExt::now_or_never(&mut paused).is_none());
        tokio::time::timeout(Duration::from_secs(1), renewing.secret()).await.unwrap().unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_renewal_matters_only_once_the_old_credentials_expire() {
        let issuer = Arc::<Issuer>::default();
        let renewing = hourly(&issuer, &Context::simulated(1));
        renewing.secret().await.unwrap();
        issuer.down.store(true, SeqCst);
        assert_eq!(token_after(56, &renewing).await.unwrap(), "0");
        let error = token_after(5, &renewing).await.unwrap_err();
        assert_eq!(error.to_string(), "cannot get credentials: the issuer is down");
    }
}
