//! Writing a file under a temporary name, and giving it its real one.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use deltaic_protocol::{ErrorKind, Result, bail, err};
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::task::JoinHandle;

use super::client::{Call, Client};
use crate::backend::{Parts, PutMode};
use crate::http::Method;

pub(super) struct Staged {
    client: Arc<Client>,
    temporary: String,
    target: String,
    /// The bytes sent so far, or `None` before the file is created.
    size: Option<u64>,
    /// Known from the second part on.
    is_erasure_coded: Option<bool>,
    in_flight: Option<JoinHandle<Result<()>>>,
}

impl Staged {
    pub fn new(client: &Arc<Client>, target: &str) -> Self {
        Self {
            client: client.clone(),
            temporary: client.temporary_name(target),
            target: target.into(),
            size: None,
            is_erasure_coded: None,
            in_flight: None,
        }
    }

    /// Sends `chunks` in the background, once the part before them has arrived.
    pub async fn append(&mut self, chunks: Vec<Bytes>) -> Result<()> {
        self.settle().await?;
        let body = match &chunks[..] {
            [only] => only.clone(),
            _ => chunks.concat().into(),
        };
        let is_first = self.size.is_none();
        *self.size.get_or_insert(0) += body.len() as u64;
        if !is_first && self.is_erasure_coded.is_none() {
            self.is_erasure_coded = Some(self.client.status(&self.temporary).await?.ec_bit);
        }
        let (client, path) = (self.client.clone(), self.temporary.clone());
        self.in_flight = Some(match self.is_erasure_coded {
            None => tokio::spawn(async move { create(&client, &path, body).await }),
            Some(false) => tokio::spawn(async move {
                let call = Call::new(Method::POST, "APPEND", &path, &[]);
                client.call(Call { body: Some(body), ..call }).await.map(drop)
            }),
            Some(true) => tokio::spawn(async move { concatenate(&client, &path, body).await }),
        });
        Ok(())
    }

    pub async fn publish(&mut self, mode: PutMode) -> Result<bool> {
        self.settle().await?;
        if self.rename(mode).await? {
            return Ok(true);
        }
        // A refusal gives no reason, and may answer the retry of a rename that succeeded.
        let name = self.client.name(&self.target);
        let Some(existing) = self.client.head(&self.target).await? else {
            bail!(Storage, "the name node refused to rename a temporary file to {name}");
        };
        if mode.keeps_existing() {
            return Ok(false);
        }
        if self.client.head(&self.temporary).await?.is_none() && Some(existing.size) == self.size {
            return Ok(true);
        }
        // A gateway that ignores `renameoptions` cannot replace, but a hint may be briefly absent.
        if mode == PutMode::Hint {
            self.client.remove(&self.target).await?;
            if self.rename(mode).await? {
                return Ok(true);
            }
        }
        bail!(Storage, "the name node refused to replace {name}")
    }

    pub async fn discard(mut self) {
        let _ = self.settle().await;
        remove_temporary(&self.client, &self.temporary).await;
    }

    async fn rename(&self, mode: PutMode) -> Result<bool> {
        let destination = format!("/{}", self.target);
        let mut parameters = vec![("destination", destination.as_str())];
        if !mode.keeps_existing() {
            parameters.push(("renameoptions", "OVERWRITE"));
        }
        let call = Call::new(Method::PUT, "RENAME", &self.temporary, &parameters);
        match self.client.call(call).await {
            // With options, success is an empty reply. Without, a refusal is a 200 too.
            Ok(reply) if reply.is_empty() => Ok(!mode.keeps_existing()),
            Ok(reply) => {
                Ok(serde_json::from_slice::<Value>(&reply).is_ok_and(|r| r["boolean"] == true))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn settle(&mut self) -> Result<()> {
        let Some(sending) = self.in_flight.take() else { return Ok(()) };
        sending
            .await
            .map_err(|cause| err!(Internal, "a part of {} was not sent: {cause}", self.target))?
    }
}

/// The name is ours alone, so a retry may overwrite.
async fn create(client: &Client, path: &str, body: Bytes) -> Result<()> {
    let call = Call::new(Method::PUT, "CREATE", path, &[("overwrite", "true")]);
    client.call(Call { body: Some(body), ..call }).await.map(drop)
}

/// An erasure-coded file refuses APPEND, but takes over the blocks of another file in its folder.
async fn concatenate(client: &Client, path: &str, body: Bytes) -> Result<()> {
    if path.contains(',') {
        bail!(
            Unsupported,
            "{} is erasure-coded and has a comma in its path, so WebHDFS cannot write more than \
             8 MiB of it: set a smaller target file size, or have the folder replicated",
            client.name(path)
        );
    }
    let part = client.temporary_name(path);
    let source = format!("/{part}");
    let mut joined = create(client, &part, body).await;
    if joined.is_ok() {
        let parameters = [("sources", source.as_str())];
        joined = client.call(Call::new(Method::POST, "CONCAT", path, &parameters)).await.map(drop);
    }
    if joined.is_err() {
        remove_temporary(client, &part).await;
    }
    joined
}

async fn remove_temporary(client: &Client, path: &str) {
    if let Err(error) = client.remove(path).await {
        tracing::debug!("a temporary file is left for vacuum: {error}");
    }
}

#[async_trait]
impl Parts for Staged {
    async fn write(&mut self, part: Vec<Bytes>) -> Result<()> {
        self.append(part).await
    }

    async fn finish(&mut self) -> Result<()> {
        self.publish(PutMode::Replace).await.map(drop)
    }

    fn abort(self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(self.discard())
    }
}
