//! Which server to call, and as whom. A secret in the environment goes only to the server that
//! the variables of the same prefix name.

use deltaic_protocol::{Result, bail, err, remedy};
use deltaic_storage::StorageOptions;
use url::Url;

use crate::catalog::OPTIONS;
use crate::token::Credentials;

pub(super) const API: &str = "/api/2.1/unity-catalog";

/// A place that may hold a setting, by its name without a prefix.
type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The server's address without the API's path, and the credentials for it.
pub(super) fn choose(options: &StorageOptions) -> Result<(String, Option<Credentials>)> {
    let variable = |name: String| non_empty(&std::env::var(name.to_ascii_uppercase()).ok()?);
    let option = |name: &str| {
        let names = OPTIONS.iter().find(|names| names[0] == format!("unity_{name}"))?;
        names.iter().find_map(|name| non_empty(options.get(name)?))
    };
    let of_unity = variable("unity_url".into()).map(|url| address(&url));
    let of_workspace = variable("databricks_host".into()).map(|url| address(&url));
    let given = option("url").map(|url| address(&url));
    let Some(server) = given.or(of_unity.clone()).or(of_workspace.clone()) else {
        bail!(
            InvalidInput,
            "the catalog's address is not known: set {}, or UNITY_URL or DATABRICKS_HOST in the \
             environment",
            remedy!(option("unity_url", ..))
        );
    };
    let is_unitys = of_unity.is_none_or(|url| url == server);
    let is_workspaces = of_workspace.is_some_and(|url| url == server);
    let unity = |name: &str| if is_unitys { variable(format!("unity_{name}")) } else { None };
    let workspace =
        |name: &str| if is_workspaces { variable(format!("databricks_{name}")) } else { None };
    let setting = |name| option(name).or_else(|| unity(name)).or_else(|| workspace(name));

    let sources: [Lookup; 3] = [&option, &unity, &workspace];
    for source in sources {
        if let Some(token) = source("token") {
            return Ok((server, Some(Credentials::Bearer { token, expires_ms: None })));
        }
        let Some(client_secret) = source("client_secret") else { continue };
        let Some(client_id) = setting("client_id") else {
            bail!(
                InvalidInput,
                "a client's secret needs {}",
                remedy!(option("unity_client_id", ..))
            );
        };
        let issuer = setting("oauth_url").unwrap_or_else(|| format!("{server}/oidc/v1/token"));
        let token_endpoint = Url::parse(&issuer)
            .map_err(|cause| err!(InvalidInput, "`unity_oauth_url` is not a URL: {cause}"))?;
        let scope = Some("all-apis".to_owned());
        let credentials = Credentials::OAuth { token_endpoint, client_id, client_secret, scope };
        return Ok((server, Some(credentials)));
    }
    Ok((server, None))
}

fn non_empty(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn address(url: &str) -> String {
    let scheme = if url.contains("://") { "" } else { "https://" };
    format!("{scheme}{}", url.trim_end_matches('/').trim_end_matches(API))
}
