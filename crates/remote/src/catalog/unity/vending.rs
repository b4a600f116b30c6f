//! The credentials for a table's storage that the catalog hands out.

use std::sync::{Arc, Mutex, PoisonError};

use deltaic_protocol::{Error, Result, err, remedy};
use deltaic_storage::{Credentials, StorageOptions};
use serde_json::Value;

use super::client::Client;

/// The setting by which a server refuses the older call for managed tables. Its refusal names it.
const DELTA_API_ONLY: &str = "use-delta-api-only";

pub(super) struct Vendor {
    pub client: Arc<Client>,
    pub table_id: String,
    pub location: String,
    /// Why the credentials in use are only for reading.
    pub write_refusal: Mutex<Option<Error>>,
}

impl Vendor {
    pub fn add_to(self, options: StorageOptions) -> StorageOptions {
        let vendor = Arc::new(self);
        let for_refusal = vendor.clone();
        options.with_vended_credentials(
            move || {
                let vendor = vendor.clone();
                async move { vendor.credentials().await }
            },
            move || {
                for_refusal.write_refusal.lock().unwrap_or_else(PoisonError::into_inner).clone()
            },
        )
    }

    /// Credentials for writing, or only for reading if that is all the catalog allows.
    async fn credentials(&self) -> Result<Credentials> {
        let (credentials, refusal) = match self.ask("READ_WRITE").await {
            Err(error) if matches!(error.status(), Some(400 | 403)) => {
                tracing::debug!("asking for credentials that only read: {error}");
                (self.ask("READ").await?, Some(error))
            }
            answer => (answer?, None),
        };
        *self.write_refusal.lock().unwrap_or_else(PoisonError::into_inner) = refusal;
        credentials.ok_or_else(|| {
            err!(
                Unsupported,
                "the catalog vends no credentials for this table: pass your own as options, or {} \
                 to use those of the environment",
                remedy!(option("unity_vend_credentials", "false"))
            )
        })
    }

    async fn ask(&self, operation: &str) -> Result<Option<Credentials>> {
        match self.client.table_credentials(&self.table_id, operation).await {
            Err(error) if error.body().is_some_and(|body| body.contains(DELTA_API_ONLY)) => {
                let reply = self.client.delta_credentials(operation).await?;
                Ok(of_delta_api(&reply, &self.location))
            }
            reply => Ok(of_table_api(&reply?)),
        }
    }
}

fn aws([id, secret, token]: [&Value; 3]) -> Option<Credentials> {
    let token = token.as_str().filter(|token| !token.is_empty());
    Some(Credentials::aws(id.as_str()?, secret.as_str()?, token.map(str::to_owned)))
}

fn expiring(credentials: Credentials, expiry: &Value) -> Credentials {
    match expiry.as_i64() {
        Some(expiry) => credentials.expiring_at_ms(expiry),
        None => credentials,
    }
}

fn of_table_api(reply: &Value) -> Option<Credentials> {
    let keys = |kind: &str| {
        aws(["access_key_id", "secret_access_key", "session_token"].map(|name| &reply[kind][name]))
    };
    let credentials = keys("aws_temp_credentials")
        .or_else(|| keys("r2_temp_credentials"))
        .or_else(|| {
            reply["azure_user_delegation_sas"]["sas_token"].as_str().map(Credentials::azure_sas)
        })
        .or_else(|| reply["azure_aad"]["aad_token"].as_str().map(Credentials::token))
        .or_else(|| reply["gcp_oauth_token"]["oauth_token"].as_str().map(Credentials::token))?;
    Some(expiring(credentials, &reply["expiration_time"]))
}

/// The entry with the longest prefix of `location`.
fn of_delta_api(reply: &Value, location: &str) -> Option<Credentials> {
    let matched = |entry: &Value| {
        let prefix = entry["prefix"].as_str()?.trim_end_matches('/');
        location.starts_with(prefix).then_some(prefix.len())
    };
    let entries = reply["storage-credentials"].as_array()?.iter();
    let entry =
        entries.filter(|entry| matched(entry).is_some()).max_by_key(|entry| matched(entry))?;
    let config = &entry["config"];
    let keys = ["s3.access-key-id", "s3.secret-access-key", "s3.session-token"];
    let credentials = aws(keys.map(|name| &config[name]))
        .or_else(|| config["azure.sas-token"].as_str().map(Credentials::azure_sas))
        .or_else(|| config["gcs.oauth-token"].as_str().map(Credentials::token))?;
    Some(expiring(credentials, &entry["expiration-time-ms"]))
}
