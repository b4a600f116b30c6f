//! The keywords with which a table is opened.

use std::sync::Arc;

use deltaic::{
    Context, ContextBuilder, Credentials, Error, ErrorKind, Result, StorageOptions, Table,
    TableBuilder,
};
use pyo3::prelude::*;

use crate::keywords::{Keywords, Set};
use crate::runtime::{threads, wait};

pub fn connect(
    py: Python<'_>,
    location: String,
    credentials: Option<Py<PyAny>>,
    keywords: Keywords<'_>,
) -> PyResult<Table> {
    let context = match (keywords.take("threads")?, keywords.take("memory_budget")?) {
        (None, None) => threads(py)?.context.clone(),
        (thread_count, memory_budget) => Context::builder()
            .set(thread_count, ContextBuilder::threads)
            .set(memory_budget, ContextBuilder::memory_budget)
            .build(),
    };
    let options: StorageOptions = keywords.properties("storage_options")?.into_iter().collect();
    let builder = Table::at(location)
        .options(options.set(credentials, with_provider))
        .context(context)
        .set(keywords.duration("conflict_timeout")?, TableBuilder::conflict_timeout);
    keywords.finish()?;
    wait(py, builder.connect())
}

fn with_provider(options: StorageOptions, provider: Py<PyAny>) -> StorageOptions {
    let provider = Arc::new(provider);
    options.with_credentials(move || {
        let provider = provider.clone();
        let asked = tokio::task::spawn_blocking(move || ask(&provider));
        async { asked.await.map_err(|cause| Error::new(ErrorKind::Internal, cause.to_string()))? }
    })
}

/// Asks a Python function, which returns a token or the parts of an AWS key, and when they expire.
fn ask(provider: &Py<PyAny>) -> Result<Credentials> {
    type Answer = (String, Vec<String>, Option<i64>);
    let answer = Python::attach(|py| provider.call0(py)?.extract::<Answer>(py));
    let denied = |cause| {
        Error::new(ErrorKind::PermissionDenied, format!("the credentials function failed: {cause}"))
    };
    let (kind, secrets, expires_ms) = answer.map_err(denied)?;
    let mut secrets = secrets.into_iter();
    let first = secrets.next().unwrap_or_default();
    let credentials = match kind.as_str() {
        "aws" => Credentials::aws(first, secrets.next().unwrap_or_default(), secrets.next()),
        "azure_sas" => Credentials::azure_sas(first),
        _ => Credentials::token(first),
    };
    Ok(credentials.set(expires_ms, Credentials::expiring_at_ms))
}
