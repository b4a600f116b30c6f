//! Reads the rows of a shared table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use deltaic_expr::Expr;
use deltaic_protocol::{Result, ResultExt, Version, bail};
use deltaic_scan::{FileTask, ScanOptions, Scanner, change_tasks, check_columns_kept};
use deltaic_stats::Pruner;
use deltaic_storage::http::public_url;

use super::hints::json_hint;
use super::signed::SignedFiles;
use super::{FileAction, Manifest, Moment, Query, SharedTable};

/// A scan of a shared table, ready to run.
pub struct SharedScan {
    /// Reads the tasks, renewing their URLs as needed.
    pub scanner: Scanner,
    /// The files that may hold a wanted row.
    pub tasks: Vec<FileTask>,
    /// How many files of the server's answer their statistics ruled out.
    pub files_skipped: u64,
    /// The version that is read; for changes, the last one that has any.
    pub version: Version,
}

impl SharedTable {
    /// Asks for the files of `query`, with hints made of `options`, which are then applied in full.
    pub async fn read(&self, mut query: Query, mut options: ScanOptions) -> Result<SharedScan> {
        options.changes = query.changes_from.is_some();
        // With a predicate the server cannot know how many files hold enough rows.
        query.limit_hint = if options.predicate.is_some() { None } else { options.limit };
        let predicate = if options.changes { None } else { options.predicate.as_ref() };
        let (manifest, files_skipped) = self.matching_files(&mut query, predicate).await?;
        check_partition_values(&manifest).context(|| self.name())?;
        let (tasks, version) = if options.changes {
            tasks_of_changes(&manifest)?
        } else {
            (manifest.files.iter().map(|file| file.to_add().into()).collect(), manifest.version)
        };
        let files = Arc::new(SignedFiles::new(self.clone(), query, &manifest));
        let context = self.client.http().context().clone();
        let scanner = Scanner::new(files, context, manifest.config, options)?;
        Ok(SharedScan { scanner, tasks, files_skipped, version })
    }

    /// The answer to `query` less the files that cannot match `predicate`, and how many those
    /// were. The hint that was sent is left in `query`.
    pub async fn matching_files(
        &self,
        query: &mut Query,
        predicate: Option<&Expr>,
    ) -> Result<(Manifest, u64)> {
        // Only the newest schema can be had without asking for the files.
        if let (Some(predicate), None, None) = (predicate, query.at, &query.json_predicate_hints) {
            query.json_predicate_hints = json_hint(predicate, &self.metadata().await?.config);
        }
        let mut manifest = self.query_by_url(query).await?;
        if query.changes_from.is_none() {
            check_one_version(&manifest, query.at).context(|| self.name())?;
        }
        let listed = manifest.files.len();
        let on_table = ScanOptions { predicate: predicate.cloned(), ..ScanOptions::default() };
        on_table.schema(&manifest.config)?;
        if let Some(condition) = on_table.condition_on(&manifest.config) {
            check_partition_values(&manifest).context(|| self.name())?;
            let adds: Vec<_> = manifest.files.iter().map(|file| file.to_add()).collect();
            let keep = Pruner::new(&condition, &manifest.config)?.keep_files(&adds)?;
            let mut keep = keep.iter();
            manifest.files.retain(|_| keep.next() != Some(Some(false)));
        }
        let skipped = (listed - manifest.files.len()) as u64;
        Ok((manifest, skipped))
    }

    /// [`Self::query`], explaining the refusal of a server that signs no URLs for this table.
    async fn query_by_url(&self, query: &Query) -> Result<Manifest> {
        let answer = self.query(query).await;
        if answer.as_ref().is_err_and(|error| matches!(error.status(), Some(400 | 403)))
            && self.metadata().await.is_ok_and(|metadata| metadata.is_directory_only)
        {
            bail!(
                Unsupported,
                "{} is shared only by directory access; ask its provider to allow URL access",
                self.name()
            );
        }
        answer
    }
}

/// Checks the answer to a query for the files of the version `at`.
fn check_one_version(manifest: &Manifest, at: Option<Moment>) -> Result<()> {
    let Manifest { version, files, .. } = manifest;
    if let Some(Moment::Version(asked)) = at
        && asked != *version
    {
        bail!(Corrupt, "asked for version {asked}, but got {version}");
    }
    if files.iter().any(|file| file.action != FileAction::Add) {
        bail!(Corrupt, "the files of one version include a change");
    }
    // URLs are looked up by id, so one file's rows would be read twice.
    if files.iter().map(|file| &file.id).collect::<BTreeSet<_>>().len() < files.len() {
        bail!(Corrupt, "the server lists two files with the same id");
    }
    Ok(())
}

/// Partition values are only in the answer, so a file without them would read as all null.
fn check_partition_values(manifest: &Manifest) -> Result<()> {
    let is_partitioned = !manifest.config.partition_columns().is_empty();
    match manifest.files.iter().find(|file| is_partitioned && file.partition_values.is_none()) {
        Some(file) => bail!(
            Corrupt,
            "the table is partitioned, but the server gives no `partitionValues` for the file {}",
            public_url(&file.url)
        ),
        None => Ok(()),
    }
}

fn tasks_of_changes(manifest: &Manifest) -> Result<(Vec<FileTask>, Version)> {
    for (version, config) in &manifest.earlier {
        check_columns_kept(*version, config, &manifest.config)?;
    }
    let mut commits = BTreeMap::new();
    for file in &manifest.files {
        let (Some(version), Some(timestamp_ms)) = (file.version, file.timestamp_ms) else {
            bail!(Corrupt, "the change in {file:?} has no version or no time");
        };
        commits.entry(version).or_insert((timestamp_ms, Vec::new())).1.push(file.to_action());
    }
    let last = commits.keys().next_back().copied().unwrap_or(manifest.version);
    let mut tasks = Vec::new();
    for (version, (timestamp_ms, actions)) in commits {
        tasks.extend(change_tasks(version, timestamp_ms, actions.into(), &manifest.config)?);
    }
    Ok((tasks, last))
}
