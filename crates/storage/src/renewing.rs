//! Holds a provider's credentials, and renews them before they expire.

use std::sync::Arc;

use deltaic_protocol::{Result, bail};
use tokio::sync::Mutex;

use crate::credentials::{Credentials, Provider, Secret};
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

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
    use std::time::Duration;

    use deltaic_protocol::err;
    use futures::future::BoxFuture;

    use super::*;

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
