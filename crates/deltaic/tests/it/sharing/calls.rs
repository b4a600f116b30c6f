//! Profiles, listings, manifests, and replies that go wrong.

use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use deltaic::object_store::client::{ClientOptions, HttpConnector, ReqwestConnector};
use deltaic::sharing::Client;
use deltaic::{Context, Error, ErrorKind};
use deltaic_testkit::http::{MockServer, Reply};
use serde_json::{Value, json};

use super::{TOKEN, actions, body, builder, end, table_on};

fn header_lines() -> [Value; 2] {
    let field = json!({"name": "id", "type": "long", "nullable": true, "metadata": {}});
    let schema = json!({"type": "struct", "fields": [field]}).to_string();
    let metadata = json!({"id": "t", "format": {"provider": "parquet"}, "schemaString": schema, "partitionColumns": []});
    [json!({"protocol": {"minReaderVersion": 1}}), json!({"metaData": metadata})]
}

fn file(id: &str, url: &str) -> Value {
    json!({"file": {"id": id, "url": url, "size": 5, "partitionValues": {}, "stats": "{\"numRecords\":1}"}})
}

/// Answers with each of `replies` in turn, and then with the last for ever.
fn answering(replies: Vec<Reply>) -> MockServer {
    let count = AtomicUsize::new(0);
    MockServer::start(move |_| replies[count.fetch_add(1, SeqCst).min(replies.len() - 1)].clone())
}

async fn failure_of(reply: Reply) -> Error {
    let server = answering(vec![reply]);
    builder(&server).retries(0).build().table("a", "b", "c").manifest().await.unwrap_err()
}

#[test]
fn a_profile_needs_an_http_endpoint_a_token_and_a_known_version() {
    let profile = |version, endpoint, token| {
        let json =
            json!({"shareCredentialsVersion": version, "endpoint": endpoint, "bearerToken": token});
        Client::from_profile_json(&json.to_string())
    };
    assert!(!format!("{:?}", profile(1, "http://127.0.0.1:9", TOKEN).unwrap()).contains(TOKEN));
    assert_eq!(profile(3, "http://127.0.0.1:9", TOKEN).unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(profile(1, "http://127.0.0.1:9", " ").unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(profile(1, "file:///tmp", TOKEN).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(Client::from_profile("no-such.share").unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn an_expired_profile_is_refused_without_a_request() {
    let server = answering(vec![Reply::new(200, "{}")]);
    let json = json!({"shareCredentialsVersion": 1, "endpoint": server.url(), "bearerToken": TOKEN, "expirationTime": "2021-11-12T00:12:29.0Z"});
    let client = Client::from_profile_json(&json.to_string()).unwrap().build();
    assert_eq!(client.shares().await.unwrap_err().kind(), ErrorKind::PermissionDenied);
    assert!(server.requests("").is_empty());
}

#[tokio::test]
async fn listings_go_through_empty_pages_until_the_token_is_absent_or_empty() {
    for last in [json!(null), json!("")] {
        let server = MockServer::start(move |request| {
            let page = match request.parameter("pageToken") {
                None => json!({"items": [{"name": "a"}], "nextPageToken": "x&y"}),
                Some("x%26y") => json!({"nextPageToken": "z"}),
                Some(_) => json!({"items": [{"name": "b", "unknown": 1}], "nextPageToken": last}),
            };
            Reply::new(200, page.to_string())
        });
        assert_eq!(builder(&server).build().shares().await.unwrap(), ["a", "b"]);
        assert_eq!(
            server.requests("/api/shares")[0].headers["authorization"],
            format!("Bearer {TOKEN}")
        );
    }
    let endless = answering(vec![Reply::new(200, r#"{"nextPageToken": "again"}"#)]);
    assert_eq!(builder(&endless).build().shares().await.unwrap_err().kind(), ErrorKind::Corrupt);
}

#[tokio::test]
async fn names_stay_text_in_the_path() {
    let server = answering(vec![
        Reply::new(200, r#"{"items": [{"name": "t"}]}"#).header("delta-table-version", 7),
    ]);
    let client = builder(&server).build();
    let tables = client.tables("my share", "a/b?c#%").await.unwrap();
    assert_eq!(tables[0].version_since(1500).await.unwrap(), 7);
    let path = "/api/shares/my%20share/schemas/a%2Fb%3Fc%23%25/tables";
    let targets = Vec::from_iter(server.requests("").into_iter().map(|request| request.target));
    assert_eq!(
        targets,
        [path.into(), format!("{path}/t/version?startingTimestamp=1970-01-01T00%3A00%3A01.500Z")]
    );
    assert_eq!(client.schemas("..").await.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(client.table_named("a.b.c.d").unwrap().share(), "a.b");
}

#[tokio::test]
async fn all_tables_are_listed_by_schema_when_the_server_lacks_that_call() {
    let server = MockServer::start(|request| match request.path() {
        "/api/shares/s/schemas" => Reply::new(200, r#"{"items": [{"name": "x"}]}"#),
        "/api/shares/s/schemas/x/tables" => Reply::new(200, r#"{"items": [{"name": "t"}]}"#),
        _ => Reply::new(404, ""),
    });
    assert_eq!(builder(&server).build().all_tables("s").await.unwrap()[0].to_string(), "s.x.t");
}

#[tokio::test]
async fn a_manifest_is_gathered_from_all_pages_and_the_hints_are_sent() {
    let server = MockServer::start(|request| {
        let (id, fields) = match body(request)["pageToken"].as_str() {
            None => ("1", json!({"nextPageToken": "next"})),
            Some(_) => ("2", json!({"nextPageToken": ""})),
        };
        let lines =
            [file(id, "http://127.0.0.1:9/f?signature=secret"), json!({"novel": 1}), end(fields)];
        actions(4, header_lines().into_iter().chain(lines))
    });
    let query =
        table_on(&server).as_of(0).manifest().predicate_hint("id > 1").json_predicate_hint("{}");
    let manifest = query.limit_hint(9).await.unwrap();
    assert_eq!((manifest.version, manifest.schema.field(0).name().as_str()), (4, "id"));
    assert_eq!(Vec::from_iter(manifest.files.iter().map(|file| &file.id)), ["1", "2"]);
    assert!(manifest.files[0].url.ends_with("secret"));
    assert!(!format!("{manifest:?} {}", json!(manifest)).contains("secret"));
    let expected = json!({"predicateHints": ["id > 1"], "jsonPredicateHints": "{}", "limitHint": 9, "timestamp": "1970-01-01T00:00:00Z"});
    assert_eq!(body(&server.requests("/query")[0]), expected);
}

#[tokio::test]
async fn a_200_that_is_not_a_whole_answer_is_a_failure() {
    let [protocol, metadata] = header_lines();
    let with = |last: &[Value]| actions(1, [&header_lines(), last].concat());
    let plain = |text: String| Reply::new(200, text).header("delta-table-version", 1);
    for (reply, kind, text) in [
        (
            with(&[end(json!({"errorMessage": "out of memory"}))]),
            ErrorKind::Request,
            "out of memory",
        ),
        (with(&[json!({"error": {"message": "boom"}})]), ErrorKind::Request, "boom"),
        (with(&[]), ErrorKind::Transport, "promised end"),
        (with(&[end(json!({}))]).cut_short(30), ErrorKind::Transport, "no whole reply"),
        (with(&[end(json!({})), metadata.clone()]), ErrorKind::Corrupt, "after its end"),
        (
            plain(format!("{protocol}\n{metadata}\n{{\"file\": {{")),
            ErrorKind::Transport,
            "cut short",
        ),
        (plain(format!("{protocol}\n<html>\n")), ErrorKind::Corrupt, "line 2"),
        (plain(format!("{protocol}\n")), ErrorKind::Corrupt, "no metaData"),
        (
            plain(format!(
                "{protocol}\n{metadata}\n{{\"errorCode\": \"X\", \"message\": \"late\"}}"
            )),
            ErrorKind::Request,
            "late",
        ),
        (
            plain(json!({"protocol": {"minReaderVersion": 2}}).to_string()),
            ErrorKind::Unsupported,
            "upgrade",
        ),
    ] {
        let error = failure_of(reply).await;
        assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
    }
}

#[tokio::test]
async fn a_file_that_is_listed_twice_is_refused_and_not_read_twice() {
    let twice = file("1", "http://127.0.0.1:9/f");
    let lines = [twice.clone(), twice, end(json!({}))];
    let error = failure_of(actions(1, header_lines().into_iter().chain(lines))).await;
    assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains("same id"), "{error}");
}

#[tokio::test]
async fn a_server_cannot_name_a_local_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("private.parquet").display().to_string();
    for url in [path.clone(), format!("file://{path}"), "private.parquet".into()] {
        let vector = json!({"storageType": "p", "pathOrInlineDv": url, "offset": 1, "sizeInBytes": 1, "cardinality": 1});
        let add = json!({"path": "http://127.0.0.1:9/f", "size": 5, "deletionVector": vector});
        for line in
            [file("1", &url), json!({"file": {"id": "1", "deltaSingleAction": {"add": add}}})]
        {
            let error =
                failure_of(actions(1, header_lines().into_iter().chain([line, end(json!({}))])))
                    .await;
            assert!(error.to_string().contains("not at an http or https URL"), "{error}");
        }
    }
}

#[tokio::test]
async fn a_refusal_has_its_status_and_body_but_not_the_token_and_is_not_retried() {
    let server = answering(vec![Reply::new(403, format!("{TOKEN} may not"))]);
    let error = table_on(&server).version().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.status(), error.body()),
        (ErrorKind::Request, Some(403), Some("*** may not"))
    );
    assert!(!format!("{error:?}").contains(TOKEN));
    assert_eq!(server.requests("").len(), 1);
}

#[tokio::test]
async fn passing_failures_are_retried_a_bounded_number_of_times_or_not_at_all() {
    let whole = actions(
        1,
        header_lines().into_iter().chain([file("1", "http://127.0.0.1:9/f"), end(json!({}))]),
    );
    let busy = |status| Reply::new(status, "").header("retry-after", 0);
    let replies = vec![busy(429), busy(500), whole.clone().cut_short(5), whole];
    for (retries, requests, files) in [(0, 1, None), (1, 2, None), (3, 4, Some(1))] {
        let server = answering(replies.clone());
        let manifest =
            builder(&server).retries(retries).build().table("a", "b", "c").manifest().await;
        assert_eq!(
            (manifest.ok().map(|m| m.files.len()), server.requests("").len()),
            (files, requests)
        );
    }
}

#[tokio::test]
async fn retry_after_is_waited_for_unless_it_is_too_long() {
    let replies =
        |seconds| vec![Reply::new(429, "").header("retry-after", seconds), Reply::new(200, "{}")];
    let (server, start) = (answering(replies(1)), std::time::Instant::now());
    builder(&server).build().shares().await.unwrap();
    assert!(start.elapsed() >= Duration::from_secs(1));
    assert_eq!(
        builder(&answering(replies(3600))).build().shares().await.unwrap_err().status(),
        Some(429)
    );
}

#[tokio::test]
async fn a_silent_server_is_a_transport_failure() {
    let (_still_waiting, test_ended) = mpsc::channel::<()>();
    let test_ended = std::sync::Mutex::new(test_ended);
    let server = MockServer::start(move |_| {
        let _ = test_ended.lock().unwrap().recv();
        Reply::new(200, "{}")
    });
    let client = builder(&server).timeout(Duration::from_millis(50)).retries(0).build();
    let error = client.shares().await.unwrap_err();
    assert_eq!((error.kind(), error.status()), (ErrorKind::Transport, None));
}

#[tokio::test]
async fn the_callers_own_client_sends_the_requests() {
    let server = answering(vec![Reply::new(200, "{}")]);
    let options =
        ClientOptions::new().with_allow_http(true).with_user_agent("mine".parse().unwrap());
    let own = ReqwestConnector::default().connect(&options).unwrap();
    builder(&server).http_client(own).build().shares().await.unwrap();
    assert_eq!(server.requests("")[0].headers["user-agent"], "mine");
}

#[tokio::test]
async fn oauth_tokens_are_kept_until_they_near_their_end_or_are_refused() {
    let issued = AtomicUsize::new(0);
    let server = MockServer::start(move |request| {
        match (request.path(), &*request.headers["authorization"]) {
            ("/token", "Basic aWQ6c2VjcmV0") => {
                let token = format!("t{}", issued.fetch_add(1, SeqCst));
                Reply::new(200, json!({"access_token": token, "expires_in": "3600"}).to_string())
            }
            (_, "Bearer t0" | "Bearer t2") => Reply::new(200, "{}"),
            _ => Reply::new(401, ""),
        }
    });
    let profile = json!({
        "shareCredentialsVersion": 2, "type": "oauth_client_credentials", "endpoint": server.url(),
        "tokenEndpoint": format!("{}/token", server.url()), "clientId": "id", "clientSecret": "secret", "scope": "a b",
    });
    let now = Arc::new(AtomicI64::new(0));
    let clock = now.clone();
    let context = Context::builder().clock(move || clock.load(SeqCst)).build();
    let client = Client::from_profile_json(&profile.to_string()).unwrap().context(context).build();
    for (time_ms, tokens) in [(0, 1), (1_000_000, 1), (3_500_000, 3)] {
        now.store(time_ms, SeqCst);
        client.shares().await.unwrap();
        assert_eq!(server.requests("/token").len(), tokens);
    }
    assert_eq!(server.requests("/token")[0].body, "grant_type=client_credentials&scope=a+b");
}
