//! Writing one file in pieces.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use deltaic_protocol::Result;

use crate::backend::{Backend, Parts, PutMode};

/// A file being written. It appears whole and durable at [`Upload::finish`], or not at all.
///
/// It buffers less than one part (1 MiB on local disk, 8 MiB elsewhere) besides those in flight,
/// and holds no file open. A failure or a drop removes the parts that were sent.
pub struct Upload {
    /// Holds the first error, so that a file with a hole cannot be finished.
    target: Result<(Arc<dyn Backend>, String)>,
    pending: VecDeque<Bytes>,
    buffered: usize,
    size: u64,
    parts: Option<Box<dyn Parts>>,
}

impl Upload {
    pub(crate) fn new(target: Result<(Arc<dyn Backend>, String)>) -> Self {
        Self { target, pending: VecDeque::new(), buffered: 0, size: 0, parts: None }
    }

    /// The bytes written so far.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Appends `bytes`. Full parts are sent in the background; this waits only if they pile up.
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.size += bytes.len() as u64;
        self.buffered += bytes.len();
        self.pending.push_back(bytes);
        let sent = self.send_full_parts().await;
        if let Err(error) = &sent {
            self.target = Err(error.clone());
            self.abort_parts().await;
        }
        sent
    }

    /// Publishes the file and returns its size.
    pub async fn finish(mut self) -> Result<u64> {
        let published = self.publish().await;
        match published {
            Ok(()) => self.parts = None,
            Err(_) => self.abort_parts().await,
        }
        published.map(|()| self.size)
    }

    /// Gives up, and removes the parts that were sent.
    pub async fn abort(mut self) {
        self.abort_parts().await;
    }

    async fn send_full_parts(&mut self) -> Result<()> {
        let part_size = self.target.as_ref().map_err(Clone::clone)?.0.part_size();
        while self.buffered > part_size {
            let part = self.take(part_size);
            let parts = match &mut self.parts {
                Some(parts) => parts,
                None => {
                    let (backend, path) = self.target.clone()?;
                    self.parts.insert(backend.start_parts(&path).await?)
                }
            };
            parts.write(part).await?;
        }
        Ok(())
    }

    async fn publish(&mut self) -> Result<()> {
        let (backend, path) = self.target.clone()?;
        let last = self.take(self.buffered);
        match &mut self.parts {
            None => backend.put(&path, last, PutMode::Replace).await.map(drop),
            Some(parts) => {
                parts.write(last).await?;
                parts.finish().await
            }
        }
    }

    /// Takes exactly `length` bytes: some stores insist on parts of equal size.
    fn take(&mut self, mut length: usize) -> Vec<Bytes> {
        self.buffered -= length;
        let mut part = Vec::new();
        while let Some(mut chunk) = self.pending.pop_front() {
            if chunk.len() > length {
                part.push(chunk.split_to(length));
                self.pending.push_front(chunk);
                break;
            }
            length -= chunk.len();
            part.push(chunk);
        }
        part
    }

    async fn abort_parts(&mut self) {
        if let Some(parts) = self.parts.take() {
            parts.abort().await;
        }
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(parts) = self.parts.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(parts.abort());
        }
    }
}

impl fmt::Debug for Upload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upload").field("size", &self.size).finish_non_exhaustive()
    }
}
