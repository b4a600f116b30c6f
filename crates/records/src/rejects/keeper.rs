//! Where rejects are kept: at the end of a local file, or in new objects under a URL.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use deltaic_protocol::{Result, ResultExt, bail, remedy};
use deltaic_storage::{Context, Resources, TableStore, Upload};
use tokio::sync::Mutex;

use super::Reject;
use crate::options::Settings;
use crate::place::is_url;
use crate::read::bytes::io_error;

/// Keeps the rejects of one source. It only ever adds, except that a pass that is done over takes
/// back its own.
pub(crate) struct Keeper {
    ctx: Context,
    settings: Arc<Settings>,
    destination: Mutex<RejectsPlace>,
    /// The records that this pass has rejected.
    count: AtomicU64,
}

enum RejectsPlace {
    /// It is opened at the first reject.
    File(PathBuf, Option<Appended>),
    Folder(Folder),
}

/// What this pass has added to a file.
struct Appended {
    file: Arc<File>,
    start: u64,
    bytes: u64,
}

/// An object cannot be added to, so each pass makes its own.
struct Folder {
    store: TableStore,
    open: Option<Upload>,
    /// The objects of this pass.
    keys: Vec<String>,
}

/// Gives rejects to their keeper, or without one fails on the first.
pub(crate) async fn set_aside(keeper: Option<&Keeper>, rejects: &[Reject]) -> Result<()> {
    match (rejects.first(), keeper) {
        (None, _) => Ok(()),
        (Some(_), Some(keeper)) => keeper.add(rejects).await,
        (Some(first), None) => bail!(
            InvalidData,
            "{first}. With {} such records are set aside and the rest land",
            remedy!(rejects(..))
        ),
    }
}

impl Keeper {
    /// `None` if the settings name no place for rejects.
    pub fn new(settings: &Arc<Settings>, ctx: &Context) -> Result<Option<Self>> {
        let Some(path) = &settings.options.rejects else { return Ok(None) };
        let destination = match path.to_str().filter(|text| is_url(text)) {
            Some(url) => {
                let store = TableStore::open(url, &settings.options.storage.0, ctx);
                let store = store.context(|| "the URL for rejects")?;
                RejectsPlace::Folder(Folder { store, open: None, keys: Vec::new() })
            }
            None => RejectsPlace::File(path.clone(), None),
        };
        let (ctx, settings) = (ctx.clone(), settings.clone());
        Ok(Some(Self {
            ctx,
            settings,
            destination: Mutex::new(destination),
            count: AtomicU64::new(0),
        }))
    }

    /// How many records this pass has rejected.
    pub fn count(&self) -> u64 {
        self.count.load(Ordering::Relaxed)
    }

    /// Keeps rejects, and then fails if there are more than the caller allows.
    pub async fn add(&self, rejects: &[Reject]) -> Result<()> {
        let mut lines = Vec::new();
        let wording = self.settings.options.wording;
        rejects.iter().try_for_each(|reject| reject.write_line(wording, &mut lines))?;
        let mut destination = self.destination.lock().await;
        destination.add(lines, &self.ctx).await.context(|| destination.name())?;
        let count = rejects.len() as u64;
        self.count.fetch_add(count, Ordering::Relaxed);
        let before = self.settings.rejected.fetch_add(count, Ordering::Relaxed);
        let most = self.settings.options.max_rejects.unwrap_or(u64::MAX);
        let allowed = most.saturating_sub(before).min(count) as usize;
        let Some(excess) = rejects.get(allowed) else { return Ok(()) };
        destination.sync(&self.ctx).await.context(|| destination.name())?;
        bail!(
            InvalidData,
            "{excess}. That is one more reject than the {most} that {} allows; {} has the others",
            remedy!(max_rejects(..)),
            destination.name()
        )
    }

    /// Makes the rejects durable. That must come before the commit that passes over them.
    pub async fn sync(&self) -> Result<()> {
        let mut destination = self.destination.lock().await;
        destination.sync(&self.ctx).await.context(|| destination.name())
    }

    /// Takes back the rejects of this pass.
    pub async fn rewind(&self) -> Result<()> {
        let mut destination = self.destination.lock().await;
        self.settings.rejected.fetch_sub(self.count.swap(0, Ordering::Relaxed), Ordering::Relaxed);
        destination.rewind(&self.ctx).await.context(|| destination.name())
    }
}

impl RejectsPlace {
    fn name(&self) -> String {
        match self {
            Self::File(path, _) => format!("the rejects file {}", path.display()),
            Self::Folder(folder) => format!("the rejects folder {}", folder.store),
        }
    }

    async fn add(&mut self, lines: Vec<u8>, ctx: &Context) -> Result<()> {
        match self {
            Self::File(path, appended) => {
                let appended = match appended {
                    Some(appended) => appended,
                    None => {
                        let path = path.clone();
                        appended.insert(blocking(ctx, move || Appended::open(path)).await?)
                    }
                };
                appended.bytes += lines.len() as u64;
                let file = appended.file.clone();
                blocking(ctx, move || (&*file).write_all(&lines)).await
            }
            Self::Folder(Folder { store, open, keys }) => {
                let upload = open.get_or_insert_with(|| {
                    let key = format!("rejects-{}-{}.ndjson", ctx.now_ms(), ctx.random_uuid());
                    keys.push(key.clone());
                    store.upload(&key)
                });
                upload.write(lines.into()).await
            }
        }
    }

    async fn sync(&mut self, ctx: &Context) -> Result<()> {
        match self {
            Self::File(_, Some(Appended { file, .. })) => {
                let file = file.clone();
                let sync =
                    move || if file.metadata()?.is_file() { file.sync_data() } else { Ok(()) };
                blocking(ctx, sync).await
            }
            Self::File(_, None) => Ok(()),
            Self::Folder(folder) => match folder.open.take() {
                Some(upload) => upload.finish().await.map(drop),
                None => Ok(()),
            },
        }
    }

    async fn rewind(&mut self, ctx: &Context) -> Result<()> {
        match self {
            Self::File(_, appended) => match appended.take() {
                Some(appended) => blocking(ctx, move || appended.take_back()).await,
                None => Ok(()),
            },
            Self::Folder(Folder { store, open, keys }) => {
                if let Some(upload) = open.take() {
                    keys.pop();
                    upload.abort().await;
                }
                // A writer may lack the right to delete, and a reject listed twice does no harm.
                if !keys.is_empty() {
                    _ = store.delete(std::mem::take(keys)).await;
                }
                Ok(())
            }
        }
    }
}

impl Appended {
    fn open(path: PathBuf) -> io::Result<Self> {
        let file = File::options().create(true).append(true).open(path)?;
        Ok(Self { start: file.metadata()?.len(), file: Arc::new(file), bytes: 0 })
    }

    /// Cuts off what was added, unless somebody else has written to the file meanwhile.
    fn take_back(self) -> io::Result<()> {
        let now = self.file.metadata()?;
        let only_ours = now.is_file() && now.len() == self.start + self.bytes;
        if only_ours { self.file.set_len(self.start) } else { Ok(()) }
    }
}

async fn blocking<T: Send + 'static>(
    ctx: &Context,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    ctx.blocking(move || work().map_err(io_error)).await
}
