//! Azure Blob Storage and Data Lake Storage.

use deltaic_protocol::{Result, bail, err};
use object_store::azure::{AzureConfigKey, AzureCredential, MicrosoftAzureBuilder, split_sas};
use url::Url;

use super::{LazyConnector, misconfigured, plain_name};
use crate::Context;
use crate::credentials::Secret;
use crate::object::ObjectBackend;
use crate::settings::Settings;

const CONNECTION_STRING: &str = "azure_storage_connection_string";
const ACCOUNT: &str = "azure_storage_account_name";
const KEY: &str = "azure_storage_account_key";
const SAS: &str = "azure_storage_sas_key";
const ENDPOINT: &str = "azure_storage_endpoint";
const EMULATOR: &str = "azure_storage_use_emulator";

/// The only hosts that a URL can send our credentials to, since a table's log may supply the URL.
const SUFFIXES: [&str; 4] =
    ["core.windows.net", "core.chinacloudapi.cn", "core.usgovcloudapi.net", "fabric.microsoft.com"];

const ADVICE: &str = "no Azure credentials were found: set AZURE_STORAGE_CONNECTION_STRING, an \
                      account key, a SAS token or a service principal, or `azure_use_azure_cli=true`";

pub(crate) fn canonical(name: &str) -> Option<String> {
    let name = match name {
        CONNECTION_STRING | "azure_connection_string" | "connection_string" => CONNECTION_STRING,
        // The names that the Azure CLI reads.
        "azure_storage_account" => ACCOUNT,
        "azure_storage_key" => KEY,
        _ => return Some(name.parse::<AzureConfigKey>().ok()?.as_ref().to_owned()),
    };
    Some(name.to_owned())
}

pub(crate) fn open(url: &Url, mut settings: Settings, context: &Context) -> Result<ObjectBackend> {
    expand_connection_string(&mut settings)?;
    let own_endpoint = super::take_in_endpoint(&mut settings, ENDPOINT)?.is_some();
    super::take_in_endpoint(&mut settings, "azure_storage_authority_host")?;
    let container = take_in_url(url, &mut settings)?;
    if let Some(endpoint) = settings.variable("IDENTITY_ENDPOINT").map(str::to_owned) {
        settings.set_default("azure_msi_endpoint", endpoint);
    }
    let builder = MicrosoftAzureBuilder::new()
        .with_client_options(super::client_options(&settings)?)
        .with_retry(super::retry_config(&settings)?)
        .with_http_connector(LazyConnector);
    let mut builder = settings
        .known()
        .fold(builder, |builder, (key, value)| builder.with_config(key, value))
        .with_container_name(container);
    if let Some(provider) = settings.provider.clone() {
        builder = builder.with_credentials(super::renewing(provider, context, convert));
    } else if !has_credentials(&settings)? {
        let machine = builder.clone().with_retry(super::metadata_retry_config()).build();
        let machine = machine.map_err(|error| misconfigured(url, &error))?.credentials().clone();
        builder = builder.with_credentials(super::last_resort(machine, ADVICE));
    }
    let store = builder.build().map_err(|error| misconfigured(url, &error))?;
    let backend = super::backend(store, url, own_endpoint, context);
    Ok(if settings.flag(EMULATOR)? == Some(true) { backend.with_pages(None) } else { backend })
}

/// Reads `az://container` or `abfss://container@account.dfs.SUFFIX`, and returns the container.
fn take_in_url<'a>(url: &'a Url, settings: &mut Settings) -> Result<&'a str> {
    let host = url.host_str().unwrap_or_default();
    if url.username().is_empty() {
        match settings.get(ACCOUNT) {
            Some(account) => drop(plain_name("storage account name", account)?),
            None if settings.flag(EMULATOR)? == Some(true) => {}
            None => bail!(
                InvalidInput,
                "the storage account of the container `{host}` is not known: set `{ACCOUNT}`, or \
                 write `abfss://{host}@ACCOUNT.dfs.core.windows.net/...`"
            ),
        }
        return plain_name("container name", host);
    }
    let (account, suffix) = host
        .split_once(".dfs.")
        .or_else(|| host.split_once(".blob."))
        .filter(|(_, suffix)| SUFFIXES.contains(suffix))
        .ok_or_else(|| {
            err!(InvalidInput, "`{host}` is not a host of Azure Storage: set `{ENDPOINT}` instead")
        })?;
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
    let mut fields = Vec::new();
    for field in text.split(';').filter(|field| !field.trim().is_empty()) {
        let Some((name, value)) = field.split_once('=') else {
            bail!(InvalidInput, "the Azure connection string is not of the form `Name=value;...`");
        };
        fields.push((name.trim(), value.trim()));
    }
    let field = |name: &str| fields.iter().find(|f| f.0.eq_ignore_ascii_case(name)).map(|f| f.1);
    let endpoint = field("BlobEndpoint").map(str::to_owned).or_else(|| {
        let protocol = field("DefaultEndpointsProtocol").unwrap_or("https");
        let suffix = field("EndpointSuffix").filter(|suffix| *suffix != SUFFIXES[0])?;
        Some(format!("{protocol}://{}.blob.{suffix}", field("AccountName")?))
    });
    // One that holds a SAS names the account only in its endpoint.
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
        if let Some(value) = value.filter(|_| !settings.is_explicit(name)) {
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
        if settings.flag(flag)? == Some(true) {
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
