//! A write between its two halves: the files are stored, and the commit is yet to be made.

use std::sync::Arc;

use deltaic_expr::Expr;
use deltaic_land::{NewFiles, TableLog};
use deltaic_mutate::check_time_zone;
use deltaic_protocol::{Action, ColumnPath, Result, Schema, TableConfig, bail};
use deltaic_records::{Ending, Input, Source};
use deltaic_storage::{BatchStream, TableStore};
use deltaic_write::{WriteOptions, Written, write_stream};
use futures::FutureExt;
use serde::{Deserialize, Serialize};

use super::matching::write_matching;
use super::settings::{Settings, WriteMode};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Draft {
    pub settings: Settings,
    /// The table as the write found it; `None` if it creates the table.
    pub base: Option<Arc<TableConfig>>,
    /// The table as the write leaves it.
    pub config: Arc<TableConfig>,
    /// The physical names of the columns that the table is clustered by.
    pub clustering: Vec<ColumnPath>,
    /// The predicate of [`WriteMode::ReplaceWhere`].
    pub replaces: Option<Expr>,
    pub written: Written,
    pub rejected: u64,
    /// How the input of its files ended.
    #[serde(default)]
    pub ending: Ending,
    /// None of its files was stored before this time.
    pub since_ms: i64,
}

impl Draft {
    /// A draft with no files yet, for a table that will have the columns of `schema`.
    pub fn new(
        log: &TableLog,
        settings: &Settings,
        base: Option<Arc<TableConfig>>,
        schema: &Schema,
    ) -> Result<Self> {
        let store = log.store();
        let config = settings.config(base.as_ref(), schema, store.context())?;
        let clustering = match log.known() {
            Some(known) if base.is_some() => known.clustering_columns()?,
            _ => Vec::new(),
        };
        if clustering.iter().any(|column| config.resolve_physical(column).is_none()) {
            bail!(
                InvalidInput,
                "the new schema loses a clustering column; first alter the table with CLUSTER BY NONE"
            );
        }
        let replaces = match &settings.mode {
            WriteMode::ReplaceWhere(sql) => {
                Some(Expr::parse(sql)?.at_time(store.context().now_ms()))
            }
            _ => None,
        };
        let since_ms = store.context().now_ms();
        Ok(Self { clustering, replaces, since_ms, ..Self::empty(settings.clone(), base, config) })
    }

    /// A draft with no files, which takes the table from `base` to `config`.
    pub fn empty(
        settings: Settings,
        base: Option<Arc<TableConfig>>,
        config: Arc<TableConfig>,
    ) -> Self {
        Self {
            settings,
            base,
            config,
            clustering: Vec::new(),
            replaces: None,
            written: Written::default(),
            rejected: 0,
            ending: Ending::default(),
            since_ms: i64::MIN,
        }
    }

    /// Stores the rows of `source` as files for the table `base`.
    pub async fn stage(
        log: &TableLog,
        settings: &Settings,
        base: Option<Arc<TableConfig>>,
        source: &mut Source,
    ) -> Result<Self> {
        let store = log.store();
        if let Some(base) = &base {
            settings.check(base, store.context())?;
        }
        let target = settings.target(base.as_deref());
        let write = |input: Input| {
            let draft = Self::new(log, settings, base.clone(), &input.table_schema);
            async move {
                let draft = draft?;
                let written = draft.write_files(store, input.batches, (0, 1)).await?;
                Result::<_>::Ok((draft, written))
            }
            .boxed()
        };
        let (mut draft, written) = source.consume(&target, write).await?;
        draft.rejected = source.rejected();
        draft.ending = source.ending();
        draft.add(written)?;
        Ok(draft)
    }

    /// Like [`stage`](Self::stage) on the table as last seen, which spares a request unless the
    /// rows need a change that was made since.
    pub async fn stage_on_known(
        log: &TableLog,
        settings: &Settings,
        source: &mut Source,
    ) -> Result<Self> {
        let known = log.known().map(|snapshot| snapshot.config().clone());
        let on_known = async {
            // The commit checks too, but an epoch that is prepared must be sure to land.
            if let Some(table) = log.known() {
                check_time_zone(&table).await?;
            }
            Self::stage(log, settings, known.clone(), source).await
        };
        let error = match on_known.await {
            Ok(draft) => return Ok(draft),
            Err(error) => error,
        };
        match log.try_latest().await?.map(|snapshot| snapshot.config().clone()) {
            latest if latest != known && source.is_replayable() => {
                Self::stage(log, settings, latest, source).await
            }
            _ => Err(error),
        }
    }

    /// Stores batches as the `lane.0`th of `lane.1` writers of this draft.
    pub async fn write_files(
        &self,
        store: &TableStore,
        batches: BatchStream,
        lane: (u32, u32),
    ) -> Result<Written> {
        let options = WriteOptions {
            target_file_size: self.settings.target_file_size,
            max_rows_per_file: self.settings.max_rows_per_file,
            stats: !self.settings.no_statistics,
            clustering_columns: Some(self.clustering.clone()),
            identity_lane: lane,
            ..WriteOptions::default()
        };
        match &self.replaces {
            None => write_stream(store.clone(), self.config.clone(), options, batches).await,
            Some(predicate) => {
                write_matching(store, &self.config, predicate, options, batches).await
            }
        }
    }

    /// Takes in stored files, and the identity values that they used up.
    pub fn add(&mut self, written: Written) -> Result<()> {
        self.written.merge(written);
        let marks = Written { identity: self.written.identity.clone(), ..Written::default() };
        if let Some(Action::Metadata(metadata)) = marks.into_actions(&self.config)?.header.pop() {
            self.config = Arc::new(TableConfig::new(self.config.protocol().clone(), metadata)?);
        }
        Ok(())
    }

    /// Takes in a draft that was staged on this one's configuration.
    pub fn extend(&mut self, next: Self) {
        self.config = next.config;
        self.written.merge(next.written);
        self.rejected += next.rejected;
        self.ending.add(next.ending);
    }

    /// Its files, as those of a landing that has no others.
    pub fn files(&self) -> NewFiles {
        let mut files = NewFiles::stored_since(self.since_ms);
        self.note_in(&mut files);
        files
    }

    pub fn note_in(&self, files: &mut NewFiles) {
        files.add_data(&self.written.adds);
        files.add_changes(&self.written.cdcs);
    }

    pub fn changes_config(&self) -> bool {
        self.base.as_ref() != Some(&self.config)
    }
}
