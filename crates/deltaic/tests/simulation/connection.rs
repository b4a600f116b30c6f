//! A process's unreliable connection to the store.

use std::fmt;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use deltaic::object_store::path::Path;
use deltaic::object_store::*;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::sleep;

use super::disk::Disk;

/// Shorter than the log's retention, as the guarantees assume.
const LATEST_LANDING: Duration = Duration::from_mins(2);
/// Longer than the log's retention.
const LONGEST_PAUSE: Duration = Duration::from_mins(40);
/// Longer than a commit goes on trying to read itself back.
const LONGEST_BLINDNESS: Duration = Duration::from_secs(8);

static IS_TRACED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("DELTAIC_TRACE").is_some());

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Works,
    Fails,
    LosesReply,
    /// The reply is lost, and for a while nothing can be read.
    Blinds(Duration),
    /// A conditional put answers "exists", having stored the file or not.
    Lies {
        stores: bool,
    },
    /// A put times out, and lands afterwards.
    LandsLate(Duration),
    /// The process stops for good, just before the request or just after it.
    Crashes {
        after: bool,
    },
    /// The process stands still, before the request or before it sees the reply.
    Pauses {
        after: bool,
        length: Duration,
    },
}

#[derive(Clone, Debug)]
pub struct Connection {
    disk: Arc<Disk>,
    chance: Arc<Mutex<StdRng>>,
    fault_rate: Arc<Mutex<f64>>,
    blind_until_ms: Arc<AtomicI64>,
    crashed: Arc<tokio::sync::watch::Sender<bool>>,
}

impl Connection {
    /// A connection without faults, until it is given a rate.
    pub fn new(disk: &Arc<Disk>, seed: u64) -> Self {
        let chance = Arc::new(Mutex::new(StdRng::seed_from_u64(seed)));
        Self {
            disk: disk.clone(),
            chance,
            fault_rate: Arc::default(),
            blind_until_ms: Arc::default(),
            crashed: Arc::default(),
        }
    }

    pub fn set_fault_rate(&self, rate: f64) {
        *self.fault_rate.lock().unwrap() = rate;
    }

    /// Completes when the process has crashed. From then on, none of its requests returns.
    pub async fn crash(&self) {
        self.crashed.subscribe().wait_for(|crashed| *crashed).await.unwrap();
    }

    fn draw(&self, verb: &str, path: &Path) -> (Duration, Fate) {
        let mut chance = self.chance.lock().unwrap();
        let is_commit = verb == "create" && path.extension() == Some("json");
        // Commits are few among the requests, and are where the danger is.
        let rate = *self.fault_rate.lock().unwrap();
        let rate = if is_commit { (rate * 12.0).min(0.6) } else { rate };
        let (coin, share) = (chance.random(), chance.random());
        let fate = match chance.random_bool(rate).then(|| chance.random_range(0..8)) {
            _ if verb == "get"
                && self.disk.now_ms() < self.blind_until_ms.load(Ordering::Relaxed) =>
            {
                Fate::Fails
            }
            None => Fate::Works,
            Some(0) => Fate::Crashes { after: coin },
            Some(1 | 2) => Fate::Pauses { after: coin, length: LONGEST_PAUSE.mul_f64(share) },
            Some(3) if verb == "create" => Fate::Lies { stores: coin },
            Some(4) if verb == "create" || verb == "put" => {
                Fate::LandsLate(LATEST_LANDING.mul_f64(share * share))
            }
            Some(5) if is_commit => Fate::Blinds(LONGEST_BLINDNESS.mul_f64(share)),
            Some(_) if coin => Fate::LosesReply,
            Some(_) => Fate::Fails,
        };
        let line = format!("{} {verb} {path} {fate:?}", self.disk.now_ms());
        if *IS_TRACED {
            println!("{:p} {line}", self.chance);
        }
        self.disk.note(line);
        (Duration::from_millis(chance.random_range(1..40)), fate)
    }

    async fn request<T: Send + 'static>(
        &self,
        verb: &str,
        path: &Path,
        effect: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.stop_if(false).await;
        let (latency, fate) = self.draw(verb, path);
        sleep(latency).await;
        self.stop_if(fate == Fate::Crashes { after: false }).await;
        let timeout = || Err(Error::Generic { store: "simulated", source: "timed out".into() });
        let exists = || Err(Error::AlreadyExists { path: path.to_string(), source: "409".into() });
        match fate {
            Fate::Fails => return timeout(),
            Fate::Lies { stores: false } => return exists(),
            Fate::LandsLate(delay) => {
                tokio::spawn(async move { drop((sleep(delay).await, effect.await)) });
                return timeout();
            }
            Fate::Pauses { after: false, length } => sleep(length).await,
            _ => {}
        }
        let result = effect.await;
        self.stop_if(fate == Fate::Crashes { after: true }).await;
        sleep(if let Fate::Pauses { after: true, length } = fate { length } else { latency }).await;
        match fate {
            Fate::LosesReply => timeout(),
            Fate::Blinds(length) => {
                let until_ms = self.disk.now_ms() + length.as_millis() as i64;
                self.blind_until_ms.store(until_ms, Ordering::Relaxed);
                timeout()
            }
            Fate::Lies { .. } => exists(),
            _ => result,
        }
    }

    async fn stop_if(&self, crashes_now: bool) {
        if crashes_now || *self.crashed.borrow() {
            self.crashed.send_replace(true);
            std::future::pending().await
        }
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("simulated")
    }
}

fn unused<T>() -> Result<T> {
    panic!("the simulated tables are too small to need this request")
}

#[async_trait]
impl ObjectStore for Connection {
    async fn put_opts(
        &self,
        path: &Path,
        data: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let verb = if options.mode == PutMode::Create { "create" } else { "put" };
        let (disk, key) = (self.disk.clone(), path.clone());
        self.request(verb, path, async move { disk.put(&key, data, options).await }).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let (disk, key) = (self.disk.clone(), path.clone());
        let get = async move {
            let mut reply = disk.files.get_opts(&key, options).await?;
            reply.meta = disk.dated(reply.meta);
            Ok(reply)
        };
        self.request("get", path, get).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let this = self.clone();
        let delete = move |path: Path| {
            let (this, disk, key) = (this.clone(), this.disk.clone(), path.clone());
            async move { this.request("delete", &path, async move { disk.delete(key).await }).await }
        };
        // A bulk delete takes effect in any order.
        paths.map_ok(delete).try_buffer_unordered(8).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (this, disk, prefix) =
            (self.clone(), self.disk.clone(), prefix.cloned().unwrap_or_default());
        let key = prefix.clone();
        let list = async move {
            disk.files
                .list(Some(&key))
                .map_ok(|meta| disk.dated(meta))
                .try_collect::<Vec<_>>()
                .await
        };
        let listed = async move { this.request("list", &prefix, list).await };
        stream::once(listed).map_ok(|files| stream::iter(files).map(Ok)).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let (disk, key) = (self.disk.clone(), prefix.cloned().unwrap_or_default());
        let list = async move {
            let mut listed = disk.files.list_with_delimiter(Some(&key)).await?;
            listed.objects = listed.objects.into_iter().map(|meta| disk.dated(meta)).collect();
            Ok(listed)
        };
        self.request("list", &prefix.cloned().unwrap_or_default(), list).await
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        unused()
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        unused()
    }
}
