//! One commit file: its actions and its time.

use deltaic_protocol::{Action, CommitInfo, Error, ErrorKind, Result, Version, bail};
use deltaic_storage::TableStore;
use twox_hash::XxHash3_64;

use crate::name::commit_key;

pub(crate) const EMPTY: &str =
    "is empty, which a complete write never leaves; restore the file, or read a version before it";

/// The field of our `commitInfo` that names the table which the commit belongs to.
pub const TABLE_ID_FIELD: &str = "tableId";

/// Less JSON than this is parsed sooner than it is handed to another thread.
pub(crate) const INLINE_BYTES: usize = 32 << 10;

/// The actions of one version.
#[derive(Clone, Debug)]
pub struct Commit {
    /// The version that it made.
    pub version: Version,
    /// When it was made, in milliseconds since the epoch: its in-commit timestamp if it has one.
    pub timestamp_ms: i64,
    /// Its known actions, in the file's order.
    pub actions: Vec<Action>,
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
    /// A commit that was just stored as `bytes`.
    pub fn new(version: Version, timestamp_ms: i64, actions: Vec<Action>, bytes: &[u8]) -> Self {
        Self { version, timestamp_ms, actions, content: Content::of(bytes) }
    }

    /// Parses a commit file. Its time is the one that its `commitInfo` states, or 0.
    pub fn parse(version: Version, bytes: &[u8]) -> Result<Self> {
        Self::parse_at(&commit_key(version), version, bytes)
    }

    pub(crate) fn parse_at(key: &str, version: Version, bytes: &[u8]) -> Result<Self> {
        let mut commit = Self::new(version, 0, parse_actions(key, bytes)?, bytes);
        let stated = commit.info().and_then(|info| info.in_commit_timestamp().or(info.timestamp()));
        commit.timestamp_ms = stated.unwrap_or(0);
        Ok(commit)
    }

    /// Its `commitInfo`, which writers may leave out.
    pub fn info(&self) -> Option<&CommitInfo> {
        find_info(&self.actions)
    }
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

pub(crate) fn parse_wanted(key: &str, bytes: &[u8], wanted: Wanted) -> Result<Vec<Action>> {
    let mut actions = Vec::new();
    visit_actions(key, bytes, wanted, &mut |action| {
        actions.push(action);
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
    if bytes < INLINE_BYTES { work() } else { store.context().cpu(work).await? }
}

pub(crate) fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
