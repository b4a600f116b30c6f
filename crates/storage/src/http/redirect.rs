//! Where a redirect may lead. A secret goes only to the server that it was given for, so another
//! server gets nothing but a bare read.

use deltaic_protocol::{Result, bail, err};
use http::header::{ACCEPT, HeaderName, IF_MATCH, LOCATION, RANGE};
use http::{Method, StatusCode};
use object_store::client::{HttpRequest, HttpRequestBody, HttpResponse};
use url::Url;

use super::secrets::Secrets;

/// The headers that say what to read, and nothing of who reads it.
const HARMLESS_HEADERS: [HeaderName; 3] = [ACCEPT, IF_MATCH, RANGE];

/// The request that `reply` asks for in place of `request`, if it is a redirect.
pub(super) fn follow(request: &HttpRequest, reply: &HttpResponse) -> Result<Option<HttpRequest>> {
    let status = reply.status();
    if !status.is_redirection() {
        return Ok(None);
    }
    let Some(location) = reply.headers().get(LOCATION) else { return Ok(None) };
    let unusable = || err!(Request, "the server redirects to an address that is not a URL");
    let from = Url::parse(&request.uri().to_string()).map_err(|_| unusable())?;
    let to = from.join(&String::from_utf8_lossy(location.as_bytes())).map_err(|_| unusable())?;
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);

    let mut next = HttpRequest::new(HttpRequestBody::empty());
    if to.origin() == from.origin() {
        let keeps_method =
            matches!(status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        if !is_read && !keeps_method {
            bail!(Request, "the server answers a {} with the redirect {status}", request.method());
        }
        next = request.clone();
    } else {
        let server = to.origin().ascii_serialization();
        if to.scheme() != "https" && to.scheme() != from.scheme() {
            bail!(Request, "the server redirects to {server}, which does not use HTTPS");
        }
        if !is_read || Secrets::of(request).are_in(&to) {
            bail!(
                Request,
                "the server redirects to {server}, and credentials and data go only where they \
                 were meant to. If that server is right, give its address instead"
            );
        }
        *next.method_mut() = request.method().clone();
        for name in HARMLESS_HEADERS {
            next.headers_mut().extend(request.headers().get(&name).map(|it| (name, it.clone())));
        }
    }
    *next.uri_mut() = to.as_str().parse().map_err(|_| unusable())?;
    Ok(Some(next))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The names of the headers that go to `location`.
    fn sent_on(method: Method, status: u16, location: &str) -> Result<Vec<String>> {
        let request = http::Request::builder()
            .method(method)
            .uri("https://store.test/f?sv=1&sig=a%2Fb")
            .header("authorization", "Bearer the-token")
            .header("range", "bytes=0-9")
            .header("x-novel-secret", "s")
            .body(HttpRequestBody::empty());
        let reply = http::Response::builder().status(status).header(LOCATION, location);
        let next = follow(&request.unwrap(), &reply.body(String::new().into()).unwrap())?;
        Ok(next.unwrap().headers().keys().map(ToString::to_string).collect())
    }

    #[test]
    fn only_the_same_server_gets_more_than_a_bare_read() {
        assert_eq!(sent_on(Method::PUT, 307, "/g?sig=a%2Fb").unwrap().len(), 3);
        for elsewhere in ["https://cache.test/f?sig=its-own", "https://store.test:444/f"] {
            assert_eq!(sent_on(Method::GET, 302, elsewhere).unwrap(), ["range"]);
        }
        let refused = [
            (Method::PUT, 307, "https://other.test/f"),
            (Method::PUT, 303, "/g"),
            (Method::GET, 307, "http://store.test/f"),
            (Method::GET, 307, "file:///etc/passwd"),
            (Method::GET, 307, "https://other.test/f?sv=1&sig=a%2Fb"),
            (Method::GET, 307, "https://other.test/the-token/f"),
        ];
        for (method, status, location) in refused {
            assert!(sent_on(method, status, location).is_err(), "{location}");
        }
    }
}
