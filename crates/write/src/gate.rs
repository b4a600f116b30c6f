//! Bounds the bytes that are being encoded or uploaded, over all lanes of a writer.

use std::sync::Arc;

use deltaic_protocol::{Result, err};
use deltaic_storage::{Memory, Reservation};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) struct Gate {
    memory: Memory,
    free: Arc<Semaphore>,
    kilobytes: u32,
}

/// Some bytes' room in the gate, which is free again when this is dropped.
pub(crate) struct Pass {
    _permit: OwnedSemaphorePermit,
    _reservation: Reservation,
}

impl Gate {
    /// A gate of `wanted` bytes, if `memory` has that many.
    pub fn new(memory: Memory, wanted: usize) -> Self {
        let kilobytes = wanted.min(memory.bytes()).div_ceil(1024).clamp(1, 1 << 28) as u32;
        Self { memory, free: Arc::new(Semaphore::new(kilobytes as usize)), kilobytes }
    }

    /// Waits for room for `bytes`. What is larger than the gate, or than the memory that other work
    /// leaves, passes alone.
    pub async fn enter(&self, bytes: usize) -> Result<Pass> {
        if bytes > self.memory.available() {
            self.empty().await?;
        }
        let permit =
            self.take(bytes.div_ceil(1024).clamp(1, self.kilobytes as usize) as u32).await?;
        Ok(Pass { _permit: permit, _reservation: self.memory.reserve(bytes) })
    }

    /// Waits until nothing is on its way.
    pub async fn empty(&self) -> Result<()> {
        self.take(self.kilobytes).await.map(drop)
    }

    async fn take(&self, kilobytes: u32) -> Result<OwnedSemaphorePermit> {
        let permit = self.free.clone().acquire_many_owned(kilobytes).await;
        permit.map_err(|_| err!(Internal, "the writer's memory gate was closed"))
    }
}
