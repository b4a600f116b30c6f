//! The Delta Sharing client, against a mock written from the protocol.

mod calls;
mod reading;

use deltaic::Context;
use deltaic::sharing::{Client, ClientBuilder, SharedTable};
use deltaic_testkit::http::{MockServer, Reply, Request};
use serde_json::{Value, json};

const TOKEN: &str = "the-bearer-token";

fn builder(server: &MockServer) -> ClientBuilder {
    Client::with_token(&format!("{}/api/", server.url()), TOKEN)
        .unwrap()
        .context(Context::simulated(1))
}

fn table_on(server: &MockServer) -> SharedTable {
    builder(server).retries(1).build().table("share", "schema", "table")
}

fn body(request: &Request) -> Value {
    serde_json::from_str(&request.body).unwrap_or_default()
}

/// A reply of actions, which promises to end with an end-of-stream action.
fn actions(version: u64, lines: impl IntoIterator<Item = Value>) -> Reply {
    Reply::new(200, String::from_iter(lines.into_iter().map(|line| format!("{line}\n"))))
        .header("Delta-Table-Version", version)
        .header("delta-sharing-capabilities", "responseformat=delta;includeEndStreamAction=true")
}

fn end(fields: Value) -> Value {
    json!({"endStreamAction": fields})
}
