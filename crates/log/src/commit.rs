//! One commit file: its actions and its time.

use std::hash::Hasher;

use deltaic_protocol::{Action, Actions, CommitInfo, Error, ErrorKind, Result, Version, bail};
use deltaic_storage::{FileMeta, Resources, TableStore};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use twox_hash::XxHash3_64;

use crate::name::commit_key;
use crate::stretch::Stretch;

/// What an error says of a log file that has no bytes.
pub(crate) const EMPTY: &str =
    "is empty, which a complete write never leaves; restore the file, or read a version before it";

/// The field of our `commitInfo` that names the table which the commit belongs to.
pub const TABLE_ID_FIELD: &str = "tableId";

/// Less JSON than this is parsed sooner than it is handed to another thread.
const INLINE_BYTES: usize = 32 << 10;

/// The most stretches of a large commit that are read at once.
const MAX_STRETCHES: usize = 8;

/// The actions of one version.
#[derive(Clone, Debug)]
pub struct Commit {
    /// The version that it made.
    pub version: Version,
    /// When it was made, in milliseconds since the epoch: its in-commit timestamp if it has one.
    pub timestamp_ms: i64,
    /// Its known actions.
    pub actions: Actions,
    pub(crate) content: Content,
}

/// Tells a commit's bytes from those of another that has the same version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Content {
    pub size: u64,
    hash: u64,
}

impl Content {
    pub fn of(bytes: &[u8]) -> Self {
        Self { size: bytes.len() as u64, hash: XxHash3_64::oneshot(bytes) }
    }
}

impl Commit {
    /// A commit that is to be stored as the [lines](Actions::lines) of its actions.
    ///
    /// # Errors
    /// If a line would be too large to be read.
    pub fn new(version: Version, timestamp_ms: i64, actions: Actions) -> Result<Self> {
        let mut size = 0;
        let mut hasher = XxHash3_64::new();
        for lines in actions.lines() {
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', &lines) {
                Action::check_size(&lines[start..=end])?;
                start = end + 1;
            }
            size += lines.len() as u64;
            hasher.write(&lines);
        }
        Ok(Self {
            version,
            timestamp_ms,
            actions,
            content: Content { size, hash: hasher.finish() },
        })
    }

    /// Parses a commit file. Its time is the one that its `commitInfo` states, or 0.
    pub fn parse(version: Version, bytes: &[u8]) -> Result<Self> {
        let actions = parse_wanted(&commit_key(version), bytes, Wanted::All)?;
        Ok(Self::of_stored(version, actions, Content::of(bytes)))
    }

    /// Reads a commit whose size is known. A large one is never held whole.
    pub async fn read(store: &TableStore, version: Version, file: &FileMeta) -> Result<Self> {
        if Stretch::all_of(file).is_some() {
            let actions = read_actions(store, file, Wanted::All).await?;
            // So large a commit is recognised by its size alone, and needs no hash.
            return Ok(Self::of_stored(version, actions, Content { size: file.size, hash: 0 }));
        }
        let bytes = store.get(&file.key).await?;
        let key = file.key.clone();
        compute(store, bytes.len(), move || {
            let actions = parse_wanted(&key, &bytes, Wanted::All)?;
            Ok(Self::of_stored(version, actions, Content::of(&bytes)))
        })
        .await
    }

    fn of_stored(version: Version, actions: Actions, content: Content) -> Self {
        let info = find_info(&actions.header);
        let stated = info.and_then(|info| info.in_commit_timestamp().or(info.timestamp()));
        Self { version, timestamp_ms: stated.unwrap_or(0), actions, content }
    }

    /// Its `commitInfo`, which writers may leave out.
    pub fn info(&self) -> Option<&CommitInfo> {
        find_info(&self.actions.header)
    }

    /// The length of its file.
    pub fn size(&self) -> u64 {
        self.content.size
    }
}

/// The wanted actions of a listed commit.
pub(crate) async fn read_actions(
    store: &TableStore,
    file: &FileMeta,
    wanted: Wanted,
) -> Result<Actions> {
    let mut actions = Actions::default();
    let mut stretches = actions_by_stretch(store, file, wanted);
    while let Some(more) = stretches.try_next().await? {
        actions.append(more);
    }
    Ok(actions)
}

/// The `commitInfo` of a listed commit. Of a large one, no more is read than it takes to find that.
pub(crate) async fn read_info(store: &TableStore, file: &FileMeta) -> Result<Option<CommitInfo>> {
    let mut stretches = actions_by_stretch(store, file, Wanted::NoFiles);
    while let Some(actions) = stretches.try_next().await? {
        if let Some(info) = find_info(&actions.header) {
            return Ok(Some(info.clone()));
        }
    }
    Ok(None)
}

fn actions_by_stretch<'a>(
    store: &'a TableStore,
    file: &'a FileMeta,
    wanted: Wanted,
) -> BoxStream<'a, Result<Actions>> {
    let Some(stretches) = Stretch::all_of(file) else {
        let whole = async move {
            let bytes = store.get(&file.key).await?;
            let key = file.key.clone();
            compute(store, bytes.len(), move || parse_wanted(&key, &bytes, wanted)).await
        };
        return stream::once(whole).boxed();
    };
    let read = move |stretch: Stretch| async move {
        let lines = stretch.read(store).await?;
        let parse = move || {
            let mut actions = Actions::default();
            visit_lines(&stretch.to_string(), &lines, wanted, &mut |action| {
                actions.push(action);
                Ok(())
            })?;
            Ok(actions)
        };
        store.context().cpu(parse).await?
    };
    stream::iter(stretches).map(read).buffered(store.context().threads().min(MAX_STRETCHES)).boxed()
}

pub(crate) fn find_info(actions: &[Action]) -> Option<&CommitInfo> {
    actions.iter().find_map(|action| match action {
        Action::CommitInfo(info) => Some(info),
        _ => None,
    })
}

/// The id of the table that a log file's actions belong to, if they tell.
pub fn table_id_in(actions: &[Action]) -> Option<&str> {
    actions.iter().find_map(|action| match action {
        Action::CommitInfo(info) => info.get(TABLE_ID_FIELD)?.as_str(),
        Action::Metadata(metadata) => Some(metadata.id.as_str()),
        _ => None,
    })
}

/// Reads the published commit of `version`, if there is one.
pub async fn read_commit(store: &TableStore, version: Version) -> Result<Option<Commit>> {
    let Some(bytes) = if_found(store.get(&commit_key(version)).await)? else { return Ok(None) };
    compute(store, bytes.len(), move || Commit::parse(version, &bytes)).await.map(Some)
}

/// The known actions of the JSON log file at `key`.
pub fn parse_actions(key: &str, bytes: &[u8]) -> Result<Vec<Action>> {
    parse_wanted(key, bytes, Wanted::All)
}

/// The wanted actions of a whole log file, as [`Actions`] or in their order in a `Vec`.
pub(crate) fn parse_wanted<T: Default + Extend<Action>>(
    key: &str,
    bytes: &[u8],
    wanted: Wanted,
) -> Result<T> {
    let mut actions = T::default();
    visit_actions(key, bytes, wanted, &mut |action| {
        actions.extend([action]);
        Ok(())
    })?;
    Ok(actions)
}

/// Which actions are worth the cost of parsing. Others may be given too.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wanted {
    All,
    NoFiles,
}

pub(crate) fn visit_actions(
    key: &str,
    bytes: &[u8],
    wanted: Wanted,
    visit: &mut dyn FnMut(Action) -> Result<()>,
) -> Result<()> {
    if bytes.trim_ascii().is_empty() {
        bail!(Corrupt, "{key} {EMPTY}");
    }
    visit_lines(key, bytes, wanted, visit)
}

/// Visits the actions of some whole lines. `key` names them in errors.
pub(crate) fn visit_lines(
    key: &str,
    bytes: &[u8],
    wanted: Wanted,
    visit: &mut dyn FnMut(Action) -> Result<()>,
) -> Result<()> {
    let mut start = 0;
    for (index, end) in memchr::memchr_iter(b'\n', bytes).chain([bytes.len()]).enumerate() {
        let line = bytes[start..end].trim_ascii();
        start = end + 1;
        // The last line is parsed whatever it holds, since that is where a cut file shows.
        let skipped = wanted == Wanted::NoFiles && start < bytes.len() && is_file_action(line);
        if line.is_empty() || skipped {
            continue;
        }
        let place = |error: Error| error.context(format_args!("{key}, line {}", index + 1));
        if let Some(action) = Action::parse_line(line).map_err(place)? {
            visit(action)?;
        }
    }
    Ok(())
}

fn is_file_action(line: &[u8]) -> bool {
    let starts = |name: &[u8]| {
        line.strip_prefix(name).is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{"))
    };
    starts(b"{\"add\":") || starts(b"{\"remove\":") || starts(b"{\"cdc\":")
}

/// Runs `work` on `bytes` of input: in place when that is cheaper than a change of thread.
pub(crate) async fn compute<T: Send + 'static, E: From<Error> + Send + 'static>(
    store: &TableStore,
    bytes: usize,
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    store.context().compute(bytes < INLINE_BYTES, move || Ok(work())).await?
}

/// How many pieces of the log are fetched and decoded at once.
pub(crate) fn pieces_in_flight(store: &TableStore) -> usize {
    store.context().threads() + 2
}

/// `None` in place of an error of kind `NotFound`.
pub fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
