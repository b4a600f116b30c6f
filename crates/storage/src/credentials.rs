//! The credentials that a provider gives, and when they expire.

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
