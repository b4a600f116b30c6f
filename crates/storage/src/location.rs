//! From what a user types to a URL, and from a URL to a path in its store.

use std::path::{Component, Path, PathBuf};

use deltaic_protocol::{Result, bail, err};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

/// The URL of a table's root, ending in `/`. Text without a scheme is a local path, taken literally.
pub(crate) fn parse(location: &str) -> Result<Url> {
    if location.is_empty() {
        bail!(InvalidInput, "the table's location is empty: give a path or a URL");
    }
    let has_scheme = location.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/'));
    if !has_scheme && !location.starts_with("file:/") {
        if let Some((scheme, _)) = location.split_once(":/").filter(|(text, _)| is_scheme(text)) {
            crate::service::Service::of_scheme(&scheme.to_ascii_lowercase())?;
            bail!(
                InvalidInput,
                "a URL begins with `{scheme}://`, and a folder of that name with `./`"
            );
        }
        return local_url(Path::new(location));
    }
    // The text is not echoed: it may hold a password or a signature.
    let url = Url::parse(location)
        .map_err(|cause| err!(InvalidInput, "the table's location is not a valid URL: {cause}"))?;
    as_root(url)
}

/// One letter is a drive on Windows.
fn is_scheme(text: &str) -> bool {
    text.len() > 1
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric())
}

/// Checks that `url` holds no secret, and ends it with `/`.
pub(crate) fn as_root(mut url: Url) -> Result<Url> {
    if url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        bail!(
            InvalidInput,
            "a table's URL takes no password, `?` or `#`: pass credentials as storage options, \
             and write %3F or %23 for those characters in a name"
        );
    }
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    Ok(url)
}

fn local_url(path: &Path) -> Result<Url> {
    let invalid = |cause: &dyn std::fmt::Display| {
        err!(InvalidInput, "`{}` is not a usable path: {cause}", path.display())
    };
    let mut root = PathBuf::new();
    for component in std::path::absolute(path).map_err(|e| invalid(&e))?.components() {
        if component == Component::ParentDir {
            // The parent of a symbolic link is the parent of its target.
            root = root.canonicalize().unwrap_or(root);
            root.pop();
        } else {
            root.push(component);
        }
    }
    Url::from_directory_path(root).map_err(|()| invalid(&"it has no root"))
}

/// The decoded path of `url` within its bucket, without a leading `/`.
pub(crate) fn object_path(url: &Url) -> Result<String> {
    let path = percent_decode_str(url.path().trim_start_matches('/')).decode_utf8();
    let path = path.map_err(|_| err!(InvalidInput, "`{}` is not UTF-8", url.path()))?;
    Ok(path.into_owned())
}

/// The path of a `file:` URL on this machine.
pub(crate) fn local_path(url: &Url) -> Result<String> {
    let path = url.to_file_path().ok().and_then(|path| path.into_os_string().into_string().ok());
    path.ok_or_else(|| {
        err!(InvalidInput, "`{}` is not a local path: write `file:///path`", unsigned(url))
    })
}

/// The scheme and authority, the same for all spellings of one bucket.
pub(crate) fn bucket(url: &Url) -> String {
    let scheme = match url.scheme() {
        "s3a" | "s3n" => "s3",
        "abfss" => "abfs",
        other => other,
    };
    let user =
        if url.username().is_empty() { String::new() } else { format!("{}@", url.username()) };
    format!("{scheme}://{user}{}", &url[Position::BeforeHost..Position::AfterPort])
}

/// The `http://host:port` behind a `webhdfs` or `swebhdfs` URL.
#[cfg(feature = "network")]
pub(crate) fn webhdfs_server(url: &Url) -> String {
    let (scheme, port) = if url.scheme() == "swebhdfs" { ("https", 9871) } else { ("http", 9870) };
    let host = url.host_str().unwrap_or_default().to_ascii_lowercase();
    format!("{scheme}://{host}:{}", url.port().unwrap_or(port))
}

/// `url` without its password and query.
pub(crate) fn unsigned(url: &Url) -> String {
    format!("{}{}", bucket(url), url.path())
}
