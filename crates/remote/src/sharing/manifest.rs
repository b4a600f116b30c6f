//! A server's answer: protocol, metadata, and files at signed URLs.

use std::fmt;
use std::sync::Arc;

use deltaic_protocol::{
    Action, Add, Cdc, DeletionVector, LogPath, Metadata, PartitionValues, Protocol, Remove, Result,
    TableConfig, Version, bail, err,
};
use deltaic_storage::http::public_url;
use serde_json::Value;
use url::Url;

use super::wire::{FileLine, Line, MetadataLine, ProtocolLine, SingleAction};

/// Everything that a server said in answer to one query.
#[derive(Clone)]
pub struct Manifest {
    /// The version of the files; for changes, the first version of the range.
    pub version: Version,
    /// The newest protocol and metadata in the answer.
    pub config: Arc<TableConfig>,
    /// The files, in the server's order.
    pub files: Vec<SharedFile>,
    /// The number of files in the table, if the server states it.
    pub num_files: Option<u64>,
    /// Their size in bytes, if the server states it.
    pub size: Option<u64>,
    /// The older metadata in a range of changes, with its version.
    pub(super) earlier: Vec<(Version, TableConfig)>,
    pub(super) refresh_token: Option<String>,
    /// Whether the server offers the table only by temporary cloud credentials.
    pub(super) is_directory_only: bool,
}

/// What a file does to the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileAction {
    /// Its rows are in the table, or enter it.
    Add,
    /// Its rows leave the table.
    Remove,
    /// It lists changed rows.
    ChangeData,
}

/// A file of a [`Manifest`].
#[derive(Clone)]
pub struct SharedFile {
    /// The same in every answer, whereas the URL is not.
    pub id: String,
    /// A signed http or https URL.
    pub url: String,
    /// When the URL expires, in milliseconds since the epoch.
    pub expires_ms: Option<i64>,
    /// What the file does to the table.
    pub action: FileAction,
    /// Its size in bytes.
    pub size: Option<u64>,
    /// Its partition values, by physical name.
    pub partition_values: Option<PartitionValues>,
    /// Its statistics, as JSON.
    pub stats: Option<String>,
    /// The version of its change.
    pub version: Option<Version>,
    /// The time of its change, in milliseconds since the epoch.
    pub timestamp_ms: Option<i64>,
    /// Its deleted rows. A vector in a file is named by a key, not by its URL.
    pub deletion_vector: Option<DeletionVector>,
    /// The signed URL of the deletion vector's file.
    pub deletion_vector_url: Option<String>,
    data_change: bool,
    base_row_id: Option<i64>,
    default_row_commit_version: Option<i64>,
}

impl fmt::Debug for SharedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {} at {}", self.action, self.id, public_url(&self.url))
    }
}

impl SharedFile {
    fn new(mut outer: FileLine, action: FileAction) -> Result<Self> {
        // The `delta` format wraps an action of the log, which has most of the file's fields.
        let (inner, action) = match outer.delta_single_action.take().map(|single| *single) {
            None => (None, action),
            Some(SingleAction { add: Some(line), .. }) => (Some(line), FileAction::Add),
            Some(SingleAction { remove: Some(line), .. }) => (Some(line), FileAction::Remove),
            Some(SingleAction { cdc: Some(line), .. }) => (Some(line), FileAction::ChangeData),
            Some(_) => bail!(Corrupt, "a file has no action"),
        };
        let Some(id) = outer.id.take() else { bail!(Corrupt, "a file has no id") };
        let FileLine { expiration_timestamp, version, timestamp, size, .. } = outer;
        let vector_id = outer.deletion_vector_file_id.take();
        let mut file = inner.unwrap_or(outer);

        let mut deletion_vector_url = None;
        if let Some(vector) = file.deletion_vector.as_mut().filter(|dv| dv.storage_type != "i") {
            let key = match vector_id {
                Some(vector_id) => format!("vector:{vector_id}"),
                None => format!("vector:{id}:{action:?}:{}", vector.cardinality),
            };
            let url = std::mem::replace(&mut vector.path_or_inline_dv, key);
            vector.storage_type = "p".into();
            deletion_vector_url = Some(checked_url(Some(url))?);
        }
        Ok(Self {
            id,
            url: checked_url(file.url)?,
            expires_ms: expiration_timestamp,
            action,
            size: file.size.or(size),
            partition_values: file.partition_values,
            stats: file.stats,
            version,
            timestamp_ms: timestamp,
            deletion_vector: file.deletion_vector,
            deletion_vector_url,
            data_change: file.data_change.unwrap_or(true),
            base_row_id: file.base_row_id,
            default_row_commit_version: file.default_row_commit_version,
        })
    }

    /// The key by which a scan asks for the file.
    pub(super) fn key(&self) -> LogPath {
        LogPath::from_uri(format!("file-id:{}", self.id))
    }

    /// The file as a log would add it, under its [key](Self::key).
    pub fn to_add(&self) -> Add {
        Add {
            path: self.key(),
            partition_values: self.partition_values.clone().unwrap_or_default(),
            size: self.size.unwrap_or(0),
            data_change: self.data_change,
            stats: self.stats.clone(),
            deletion_vector: self.deletion_vector.clone(),
            base_row_id: self.base_row_id,
            default_row_commit_version: self.default_row_commit_version,
            ..Add::default()
        }
    }

    pub(super) fn to_action(&self) -> Action {
        let add = self.to_add();
        match self.action {
            FileAction::Add => Action::Add(add),
            FileAction::Remove => Action::Remove(Remove {
                partition_values: self.partition_values.clone(),
                size: self.size,
                ..add.to_remove(0, self.data_change)
            }),
            FileAction::ChangeData => {
                let Add { path, partition_values, size, .. } = add;
                Action::Cdc(Cdc { path, partition_values, size, ..Cdc::default() })
            }
        }
    }
}

/// Anything else would let a server have us read our own disk or buckets.
fn checked_url(url: Option<String>) -> Result<String> {
    let Some(url) = url else { bail!(Corrupt, "a file has no URL") };
    if !Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        bail!(Corrupt, "the file `{}` is not at an http or https URL", public_url(&url));
    }
    Ok(url)
}

/// The lines of one or more pages.
#[derive(Default)]
pub(super) struct ManifestBuilder {
    version: Option<Version>,
    protocol: Option<Protocol>,
    metadata: Vec<(Metadata, MetadataLine)>,
    files: Vec<SharedFile>,
    refresh_token: Option<String>,
}

impl ManifestBuilder {
    pub fn at(version: Option<Version>) -> Self {
        Self { version, ..Self::default() }
    }

    pub fn push(&mut self, line: Line) -> Result<()> {
        if let Some(protocol) = line.protocol {
            self.protocol = Some(delta_protocol(protocol)?);
        }
        if let Some(mut line) = line.meta_data {
            let metadata = match line.delta_metadata.take() {
                Some(metadata) => metadata,
                None => serde_json::from_value(Value::Object(std::mem::take(&mut line.rest)))
                    .map_err(|cause| err!(Corrupt, "bad metaData: {cause}"))?,
            };
            if metadata.schema_string.is_empty() {
                bail!(Corrupt, "the metaData has no schema");
            }
            self.metadata.push((metadata, line));
        }
        let files = [
            (line.file, FileAction::Add),
            (line.add, FileAction::Add),
            (line.remove, FileAction::Remove),
            (line.cdf, FileAction::ChangeData),
        ];
        for (file, action) in files {
            self.files.extend(file.map(|file| SharedFile::new(file, action)).transpose()?);
        }
        Ok(())
    }

    /// Adds a page. Later pages repeat the first one's protocol and metadata.
    pub fn append(&mut self, page: Self, refresh_token: Option<String>) -> Result<()> {
        if let (Some(first), Some(now)) = (self.version, page.version)
            && first != now
        {
            bail!(Corrupt, "the first page is of version {first}, but a later one of {now}");
        }
        self.version = self.version.or(page.version);
        let demands = |protocol: &Protocol| protocol.min_reader_version;
        self.protocol = self.protocol.take().into_iter().chain(page.protocol).max_by_key(demands);
        for (metadata, line) in page.metadata {
            if !self.metadata.iter().any(|(_, known)| known.version == line.version) {
                self.metadata.push((metadata, line));
            }
        }
        self.files.extend(page.files);
        if refresh_token.as_ref().is_some_and(|token| !token.is_empty()) {
            self.refresh_token = refresh_token;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Manifest> {
        self.metadata.sort_by_key(|(_, line)| line.version);
        let Some((metadata, line)) = self.metadata.pop() else {
            bail!(Corrupt, "the reply has no metaData");
        };
        let Some(protocol) = self.protocol else { bail!(Corrupt, "the reply has no protocol") };
        let Some(version) = self.version.or(line.version) else {
            bail!(Corrupt, "the reply states no version");
        };
        let earlier = self.metadata.into_iter().map(|(metadata, line)| {
            Ok((line.version.unwrap_or(version), TableConfig::new(protocol.clone(), metadata)?))
        });
        let offers =
            |mode| line.access_modes.iter().flatten().any(|m| m.eq_ignore_ascii_case(mode));
        Ok(Manifest {
            version,
            earlier: earlier.collect::<Result<_>>()?,
            config: Arc::new(TableConfig::new(protocol, metadata)?),
            files: self.files,
            num_files: line.num_files,
            size: line.size,
            refresh_token: self.refresh_token,
            is_directory_only: offers("dir") && !offers("url"),
        })
    }
}

fn delta_protocol(line: ProtocolLine) -> Result<Protocol> {
    match (line.delta_protocol, line.min_reader_version) {
        (Some(protocol), _) => Ok(protocol),
        (None, Some(1)) => Ok(Protocol::default()),
        (None, Some(version)) => {
            bail!(Unsupported, "the reply needs version {version} of the Sharing protocol; upgrade")
        }
        (None, None) => bail!(Corrupt, "the protocol has no reader version"),
    }
}
