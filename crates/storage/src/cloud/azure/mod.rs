//! Azure Blob Storage, Data Lake Storage and OneLake.

mod delete;

use std::collections::HashMap;

use deltaic_protocol::{Result, bail, err, remedy};
use object_store::ClientOptions;
use object_store::azure::{AzureCredential, MicrosoftAzureBuilder, split_sas};
use object_store::client::HttpConnector;
use url::Url;

use self::delete::Deleter;
use super::connector::Connector;
use super::{misconfigured, plain_name};
use crate::Context;
use crate::credentials::Secret;
use crate::http::Connections;
use crate::object::ObjectBackend;
use crate::settings::Settings;

const CONNECTION_STRING: &str = "azure_storage_connection_string";
const ACCOUNT: &str = "azure_storage_account_name";
const KEY: &str = "azure_storage_account_key";
const SAS: &str = "azure_storage_sas_key";
const ENDPOINT: &str = "azure_storage_endpoint";
const EMULATOR: &str = "azure_storage_use_emulator";

const PUBLIC_CLOUD: &str = "core.windows.net";
const ONELAKE: &str = "fabric.microsoft.com";

/// What the host in a URL may end in.
const SUFFIXES: [&str; 4] =
    [PUBLIC_CLOUD, "core.chinacloudapi.cn", "core.usgovcloudapi.net", ONELAKE];

const ADVICE: &str = concat!(
    "no Azure credentials were found: set AZURE_STORAGE_CONNECTION_STRING, an account key, a SAS \
     token or a service principal, or ",
    remedy!(option("azure_use_azure_cli", "true"))
);

pub(crate) fn open(url: &Url, mut settings: Settings, context: &Context) -> Result<ObjectBackend> {
    expand_connection_string(&mut settings)?;
    let own_endpoint = super::take_in_endpoint(&mut settings, ENDPOINT)?.is_some();
    super::take_in_endpoint(&mut settings, "azure_storage_authority_host")?;
    let container = take_in_url(url, &mut settings)?;
    let is_emulator = settings.is_on(EMULATOR)?;
    if is_emulator {
        settings.set("allow_http", "true");
        settings.set_default(ACCOUNT, "devstoreaccount1");
    }
    if let Some(endpoint) = settings.variable("IDENTITY_ENDPOINT").map(str::to_owned) {
        settings.set_default("azure_msi_endpoint", endpoint);
    }
    let unusable = |error| misconfigured(url, &error);
    let connected = |builder: MicrosoftAzureBuilder, connector: Connector| {
        builder.with_retry(connector.retry_config()).with_http_connector(connector)
    };
    let mut builder = settings
        .known()
        .fold(MicrosoftAzureBuilder::new(), |builder, (key, value)| builder.with_config(key, value))
        .with_container_name(container);
    if let Some(provider) = settings.provider.clone() {
        builder = builder.with_credentials(super::renewing(provider, context, convert));
    } else if !has_credentials(&settings)? {
        let metadata = connected(builder.clone(), Connector::to_metadata(&settings, context)?);
        let machine = metadata.build().map_err(unusable)?.credentials().clone();
        builder = builder.with_credentials(super::last_resort(machine, ADVICE));
    }
    let connector = Connector::new(Connections::open(&settings, context)?, &settings, context)?;
    let client = connector.connect(&ClientOptions::new()).map_err(unusable)?;
    let store = connected(builder, connector).build().map_err(unusable)?;
    let is_signed = !settings.is_on("azure_skip_signature")?;
    let deleter = Deleter {
        container: container_url(container, &settings)?,
        account: settings.get(ACCOUNT).unwrap_or_default().to_owned(),
        credentials: is_signed.then(|| store.credentials().clone()),
        client,
    };
    let mut backend = super::backend(store, url, own_endpoint, &settings, context);
    backend.deleter = Some(Box::new(deleter));
    if is_emulator {
        backend.pages = None;
    }
    Ok(backend)
}

/// Whether `settings` are for the account that `url` names, or have an endpoint to use in its place.
pub(crate) fn is_for_account_in(url: &Url, mut settings: Settings) -> Result<bool> {
    expand_connection_string(&mut settings)?;
    let (account, suffix) = account_and_suffix(url)?;
    let has_endpoint = settings.has(ENDPOINT) || settings.is_on(EMULATOR)?;
    Ok(match settings.get(ACCOUNT) {
        Some(given) => given == account && (has_endpoint || suffix == usual_suffix(&settings)?),
        None => has_endpoint,
    })
}

fn usual_suffix(settings: &Settings) -> Result<&'static str> {
    Ok(if settings.is_on("azure_use_fabric_endpoint")? { ONELAKE } else { PUBLIC_CLOUD })
}

/// The same address that `object_store` works out for its own requests.
fn container_url(container: &str, settings: &Settings) -> Result<Url> {
    let account = settings.get(ACCOUNT).unwrap_or_default();
    let endpoint = if settings.is_on(EMULATOR)? {
        let server =
            settings.variable("AZURITE_BLOB_STORAGE_URL").unwrap_or("http://127.0.0.1:10000");
        format!("{}/{account}", server.trim_end_matches('/'))
    } else if let Some(endpoint) = settings.get(ENDPOINT) {
        endpoint.to_owned()
    } else {
        format!("https://{account}.blob.{}", usual_suffix(settings)?)
    };
    Url::parse(&format!("{endpoint}/{container}"))
        .map_err(|cause| err!(InvalidInput, "the address of `{container}` is not a URL: {cause}"))
}

/// The two parts of `ACCOUNT.dfs.SUFFIX`.
fn account_and_suffix(url: &Url) -> Result<(&str, &str)> {
    let host = url.host_str().unwrap_or_default();
    let parts = host.split_once(".dfs.").or_else(|| host.split_once(".blob."));
    parts.filter(|(_, suffix)| SUFFIXES.contains(suffix)).ok_or_else(|| {
        err!(
            InvalidInput,
            "`{host}` is not a host of Azure Storage: use an `az://` URL with {}",
            remedy!(option("azure_storage_endpoint", ..))
        )
    })
}

/// Reads `az://container` or `abfss://container@account.dfs.SUFFIX`, and returns the container.
fn take_in_url<'a>(url: &'a Url, settings: &mut Settings) -> Result<&'a str> {
    let host = url.host_str().unwrap_or_default();
    if url.username().is_empty() {
        match settings.get(ACCOUNT) {
            Some(account) => drop(plain_name("storage account name", account)?),
            None if settings.is_on(EMULATOR)? => {}
            None => bail!(
                InvalidInput,
                "the storage account of the container `{host}` is not known: set {}, or write \
                 `abfss://{host}@ACCOUNT.dfs.core.windows.net/...`",
                remedy!(option("azure_storage_account_name", ..))
            ),
        }
        return plain_name("container name", host);
    }
    let (account, suffix) = account_and_suffix(url)?;
    if let Some(other) = settings.get(ACCOUNT).filter(|other| *other != account)
        && [KEY, SAS, ENDPOINT].into_iter().any(|name| settings.has(name))
    {
        bail!(
            InvalidInput,
            "the URL names the account `{account}`, but the settings are for `{other}`"
        );
    }
    settings.set(ACCOUNT, plain_name("storage account name", account)?);
    settings.set_default(ENDPOINT, format!("https://{account}.blob.{suffix}"));
    plain_name("container name", url.username())
}

fn expand_connection_string(settings: &mut Settings) -> Result<()> {
    let Some(text) = settings.take(CONNECTION_STRING) else { return Ok(()) };
    let mut fields = HashMap::new();
    for field in text.split(';').filter(|field| !field.trim().is_empty()) {
        let Some((name, value)) = field.split_once('=') else {
            bail!(InvalidInput, "the Azure connection string is not of the form `Name=value;...`");
        };
        fields.entry(name.trim().to_ascii_lowercase()).or_insert(value.trim());
    }
    let field = |name: &str| fields.get(&name.to_ascii_lowercase()).copied();
    let endpoint = field("BlobEndpoint").map(str::to_owned).or_else(|| {
        let protocol = field("DefaultEndpointsProtocol").unwrap_or("https");
        let suffix = field("EndpointSuffix").filter(|suffix| *suffix != PUBLIC_CLOUD)?;
        Some(format!("{protocol}://{}.blob.{suffix}", field("AccountName")?))
    });
    // One that holds a SAS names the account only in its endpoint: `https://ACCOUNT.blob...`.
    let account =
        field("AccountName").or_else(|| endpoint.as_deref()?.split(['/', '.', ':']).nth(3));
    let values = [
        (ACCOUNT, account),
        (KEY, field("AccountKey")),
        (SAS, field("SharedAccessSignature")),
        (ENDPOINT, endpoint.as_deref()),
        (EMULATOR, field("UseDevelopmentStorage")),
    ];
    if values.iter().all(|(_, value)| value.is_none()) {
        bail!(InvalidInput, "the Azure connection string has no `AccountName` or `BlobEndpoint`");
    }
    for (name, value) in values {
        if !settings.is_explicit(name)
            && let Some(value) = value
        {
            settings.set(name, value);
        }
    }
    Ok(())
}

fn has_credentials(settings: &Settings) -> Result<bool> {
    let names = [
        KEY,
        SAS,
        "azure_storage_token",
        "azure_federated_token_file",
        "azure_fabric_session_token",
        "azure_credential_type",
    ];
    for flag in [EMULATOR, "azure_use_azure_cli", "azure_skip_signature"] {
        if settings.is_on(flag)? {
            return Ok(true);
        }
    }
    if names.into_iter().any(|name| settings.has(name)) {
        return Ok(true);
    }
    let is_principal = settings.has("azure_storage_client_secret");
    if is_principal
        && !(settings.has("azure_storage_client_id") && settings.has("azure_storage_tenant_id"))
    {
        bail!(InvalidInput, "`azure_client_secret` needs `azure_client_id` and `azure_tenant_id`");
    }
    Ok(is_principal)
}

fn convert(secret: Secret) -> Result<AzureCredential> {
    match secret {
        Secret::Token(token) => Ok(AzureCredential::BearerToken(token)),
        Secret::AzureSas(sas) => split_sas(&sas)
            .map(AzureCredential::SASToken)
            .map_err(|_| err!(InvalidInput, "the SAS token is not of the form `name=value&...`")),
        Secret::Aws { .. } => bail!(InvalidInput, "Azure takes a token or a SAS, and got AWS keys"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StorageOptions;
    use crate::service::Service;

    fn resolved(url: &str, connection_string: &str) -> Result<[Option<String>; 4]> {
        let options = StorageOptions::new().with("connection_string", connection_string);
        let mut settings = Settings::new(Service::Azure, &options, Default::default())?;
        expand_connection_string(&mut settings)?;
        take_in_url(&Url::parse(url).unwrap(), &mut settings)?;
        Ok([ACCOUNT, KEY, SAS, ENDPOINT].map(|name| settings.take(name)))
    }

    #[test]
    fn connection_strings_give_account_secret_and_endpoint() {
        let cases = [
            ("AccountName=a;AccountKey=k==;", [Some("a"), Some("k=="), None, None]),
            (
                "AccountName=a;AccountKey=k;EndpointSuffix=core.chinacloudapi.cn",
                [Some("a"), Some("k"), None, Some("https://a.blob.core.chinacloudapi.cn")],
            ),
            (
                "BlobEndpoint=https://a.example/;SharedAccessSignature=sv=1&sig=x",
                [Some("a"), None, Some("sv=1&sig=x"), Some("https://a.example/")],
            ),
        ];
        for (text, expected) in cases {
            assert_eq!(resolved("az://c/t", text).unwrap(), expected.map(|v| v.map(String::from)));
        }
    }

    #[test]
    fn a_url_cannot_lead_a_key_to_another_account_or_host() {
        for url in ["abfss://c@b.dfs.core.windows.net/t", "abfss://c@a.dfs.example/t"] {
            let error = resolved(url, "AccountName=a;AccountKey=hidden").unwrap_err();
            assert_eq!(error.kind(), deltaic_protocol::ErrorKind::InvalidInput);
            assert!(!error.to_string().contains("hidden"));
        }
    }
}
