//! The bytes of objects in a store: small ones are fetched whole and early, large ones in ranges.

use std::collections::VecDeque;
use std::io::{self, Read};

use bytes::{Buf, Bytes};
use deltaic_protocol::{Error, Result, bail, err};
use deltaic_storage::{FileMeta, TableStore, detached};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;

use super::bytes::Opened;

/// An object up to this size takes one request.
const RANGE_BYTES: u64 = 8 << 20;
const RANGES_AHEAD: usize = 3;

/// How far ahead of their turn small objects are fetched.
const OBJECTS_AHEAD: usize = 64;
const BYTES_AHEAD: u64 = 32 << 20;

#[derive(Clone)]
pub(crate) struct Object {
    store: TableStore,
    key: String,
    /// As it was listed.
    pub size: u64,
    fetched: Option<Shared<BoxFuture<'static, Result<Bytes>>>>,
}

impl Object {
    pub fn new(store: &TableStore, key: &str, size: u64) -> Self {
        Self { store: store.clone(), key: key.to_owned(), size, fetched: None }
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.store, self.key)
    }

    /// Starts to fetch it if it is small, and returns the bytes that it will then hold.
    pub fn fetch_early(&mut self) -> u64 {
        if self.size > RANGE_BYTES {
            return 0;
        }
        let (store, key) = (self.store.clone(), self.key.clone());
        let fetch = move || detached(async move { store.get(&key).await }).boxed().shared();
        self.fetched.get_or_insert_with(fetch);
        self.size
    }

    /// An object appears whole or not at all, so its last line needs no end.
    pub async fn open(mut self) -> Result<Opened> {
        self.fetch_early();
        let name = self.name();
        if let Some(fetched) = self.fetched {
            let bytes = fetched.await?;
            let size = Some(bytes.len() as u64);
            return Ok(Opened::new(&name, Box::new(bytes.reader()), size).finished());
        }
        let meta = self.look().await?;
        let (size, (sender, ranges)) = (meta.size, mpsc::channel(1));
        tokio::spawn(async move {
            if let Err(error) = self.send_ranges(&meta, &sender).await {
                _ = sender.send(Err(error)).await;
            }
        });
        let reader = Ranges { ranges, current: Bytes::new(), missing: size };
        Ok(Opened::new(&name, Box::new(reader), Some(size)).finished())
    }

    async fn look(&self) -> Result<FileMeta> {
        let meta = self.store.head(&self.key).await?;
        meta.ok_or_else(|| err!(NotFound, "{} has been deleted", self.name()))
    }

    async fn send_ranges(
        &self,
        meta: &FileMeta,
        sender: &mpsc::Sender<Result<Bytes>>,
    ) -> Result<()> {
        let file = &self.store.file_at(&self.key, Some(meta.size))?;
        let fetch = |start: u64| async move {
            let bytes = file.get_range(start..meta.size.min(start + RANGE_BYTES)).await;
            if !self.look().await?.is_same_object(meta) {
                bail!(Storage, "it was replaced while it was read; run this again");
            }
            bytes
        };
        let starts = stream::iter((0..meta.size).step_by(RANGE_BYTES as usize));
        let mut ranges = starts.map(fetch).buffered(RANGES_AHEAD);
        while let Some(bytes) = ranges.try_next().await? {
            if sender.send(Ok(bytes)).await.is_err() {
                break;
            }
        }
        Ok(())
    }
}

/// The reading end, for a thread that may block.
struct Ranges {
    ranges: mpsc::Receiver<Result<Bytes>>,
    current: Bytes,
    missing: u64,
}

impl Read for Ranges {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() && self.missing > 0 {
            let cut = || Err::<_, Error>(err!(Storage, "the download was cut short"));
            self.current =
                self.ranges.blocking_recv().unwrap_or_else(cut).map_err(io::Error::other)?;
            self.missing -= self.current.len() as u64;
        }
        let count = buffer.len().min(self.current.len());
        self.current.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}

/// The items of `waiting`, each of which is started some time before its turn.
pub struct Ahead<T> {
    waiting: VecDeque<T>,
    /// Each with the bytes that it holds.
    started: VecDeque<(T, u64)>,
    start: fn(&mut T) -> u64,
}

impl<T> Ahead<T> {
    /// `start` returns the bytes that its item holds from then on.
    pub fn new(items: Vec<T>, start: fn(&mut T) -> u64) -> Self {
        Self { waiting: items.into(), started: VecDeque::new(), start }
    }

    /// Makes `item` the next.
    pub fn push_front(&mut self, item: T) {
        self.started.push_front((item, 0));
    }
}

impl<T> Iterator for Ahead<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let mut held: u64 = self.started.iter().map(|(_, bytes)| bytes).sum();
        while self.started.len() < OBJECTS_AHEAD
            && held < BYTES_AHEAD
            && let Some(mut item) = self.waiting.pop_front()
        {
            let bytes = (self.start)(&mut item);
            held += bytes;
            self.started.push_back((item, bytes));
        }
        self.started.pop_front().map(|(item, _)| item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let count = self.waiting.len() + self.started.len();
        (count, Some(count))
    }
}

impl<T> ExactSizeIterator for Ahead<T> {}
