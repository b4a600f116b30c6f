//! The credentials that a request carries, which no error repeats and no redirect passes on.

use http::header::CONTENT_TYPE;
use object_store::client::HttpRequest;
use url::{Position, Url, form_urlencoded};

const HEADERS: [&str; 7] = [
    "authorization",
    "x-amz-security-token",
    "x-amz-s3session-token",
    "x-amz-server-side-encryption-customer-key",
    "x-amz-sso_bearer_token",
    "x-identity-header",
    "x-ms-encryption-key",
];

/// In a query or a form.
const PARAMETERS: [&str; 11] = [
    "client_assertion",
    "client_secret",
    "delegation",
    "refresh_token",
    "sig",
    "signature",
    "subject_token",
    "webidentitytoken",
    "x-amz-security-token",
    "x-amz-signature",
    "x-goog-signature",
];

/// Blanking a shorter text would garble the words that happen to hold it.
const SHORTEST_BLANKED: usize = 5;

#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(request: &HttpRequest) -> Self {
        let mut secrets = Self::default();
        for name in HEADERS {
            let value = request.headers().get(name).and_then(|value| value.to_str().ok());
            // The last word, which leaves out a scheme such as `Bearer`.
            secrets.add(value.unwrap_or_default().rsplit(' ').next().unwrap_or_default());
        }
        secrets.add_parameters(request.uri().query().unwrap_or_default().as_bytes());
        let content_type = request.headers().get(CONTENT_TYPE);
        if content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/x-www-form"))
            && let Some(form) = request.body().as_bytes()
        {
            secrets.add_parameters(form);
        }
        secrets
    }

    pub fn add(&mut self, secret: &str) {
        if !secret.is_empty() {
            self.0.push(secret.to_owned());
        }
    }

    fn add_parameters(&mut self, encoded: &[u8]) {
        for (name, value) in form_urlencoded::parse(encoded) {
            if PARAMETERS.contains(&name.to_ascii_lowercase().as_str()) {
                self.add(&value);
            }
        }
    }

    /// `text`, from a server or a client, without the secrets, plain or encoded.
    pub fn scrub(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for secret in self.0.iter().filter(|secret| secret.len() >= SHORTEST_BLANKED) {
            let encoded: String = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            text = text.replace(secret, "***").replace(&encoded, "***");
        }
        text
    }

    pub fn are_in(&self, url: &Url) -> bool {
        url.query_pairs().any(|(_, value)| self.0.iter().any(|secret| *secret == value))
            || self.scrub(url.as_str()) != url.as_str()
    }
}

/// A URL without the parts that may be secret.
pub fn public_url(url: &str) -> String {
    match Url::parse(url) {
        Ok(url) if url.has_host() => {
            format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
        }
        // Where a password ends cannot be told in a broken URL, so none of that one is shown.
        _ if url.split_once('@').is_some_and(|(user, _)| user.contains(':')) => "***".to_owned(),
        _ => url.split(['?', '#']).next().unwrap_or_default().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_not_shown_even_if_its_url_is_broken() {
        assert_eq!(public_url("https://me:hidden@host/a?sig=hidden"), "https://host/a");
        for url in ["https://me:hidden@host:99999", "https://me:hidden#1@host", "me:hidden@host"] {
            assert_eq!(public_url(url), "***");
        }
    }
}
