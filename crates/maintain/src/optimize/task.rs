//! Rewrites one group of files.

use std::sync::Arc;

use deltaic_format::reader::ParquetFile;
use deltaic_land::NewFiles;
use deltaic_protocol::{Add, FormatVersion, Result};
use deltaic_storage::{BatchStream, Context, Memory, Resources, Share, TableStore};
use deltaic_write::{Sorter, WriteOptions, Writer, Written};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::curve::{Curve, Sample};
use super::job::{Job, Order};
use super::select::{COLUMNS_TAG, CUBE_TAG, CURVE_TAG, PROVIDER, TARGET_TAG};
use crate::row_counts::check_rewritten_rows;
use crate::scanning::{columns_to_rewrite, read_files, scanner};

/// A smaller file is decoded without a look at whether it could be copied: the look costs as much.
const MIN_COPIED_BYTES: u64 = 2 << 20;

/// Some files of one partition, and all that is needed to rewrite them without the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    #[serde(flatten)]
    pub(super) job: Job,
    pub(super) number: usize,
    pub(super) files: Vec<Add>,
}

/// The files that one run of a task wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Output {
    pub(super) format: FormatVersion,
    pub(super) plan: String,
    pub(super) task: usize,
    pub(super) written: Written,
}

impl Task {
    /// The size of the files that it reads.
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    /// Writes the new files, under names that no other run has. The table does not change.
    pub fn run<'a>(&'a self, store: &'a TableStore) -> BoxFuture<'a, Result<Output>> {
        Box::pin(async move { self.run_within(store, store.context().memory()).await })
    }

    pub(super) async fn run_within(&self, store: &TableStore, memory: &Memory) -> Result<Output> {
        let context = &store.context().with_memory(memory.share(Share::Reading));
        let Job { config, order, target_size, .. } = &self.job;
        let names = columns_to_rewrite(config);
        // A bin is one file. Only ordered rows, or a large file that loses its deletion vector, are split.
        let may_split = order.is_some() || self.bytes() > target_size.saturating_mul(2);
        let options = WriteOptions {
            target_file_size: Some(target_size.saturating_mul(if may_split { 1 } else { 4 })),
            data_change: false,
            favours_size: true,
            clustering_columns: Some(self.job.clustering_columns.clone()),
            memory: Some(memory.share(Share::Writing)),
            ..WriteOptions::default()
        };

        let mut writer = Writer::new(store.clone(), config.clone(), options)?;
        writer.set_source(self.files.first().map(|file| &file.partition_values))?;
        let filled = match order {
            Some(order) => {
                let sorter = Sorter::new(context, &memory.share(Share::Sorting));
                let rows = self.read_in_order(store, context, names, order, sorter).await?;
                writer.write_all(rows).await
            }
            None => self.join(store, context, names, &mut writer).await,
        };
        if let Err(error) = filled {
            writer.abort().await;
            return Err(error);
        }
        let mut written = writer.finish().await?;
        if let Err(error) = check_rewritten_rows(&self.files, written.rows) {
            let mut unused = NewFiles::default();
            unused.add_data(&written.adds);
            unused.discard(store).await;
            return Err(error);
        }
        let cube = store.context().random_uuid().to_string();
        written.adds.iter_mut().for_each(|add| self.label(add, &cube));
        Ok(Output { format: FormatVersion, plan: self.job.id.clone(), task: self.number, written })
    }

    /// Passes the files to the writer in their order: undecoded where it can take them so.
    async fn join(
        &self,
        store: &TableStore,
        context: &Context,
        columns: Vec<String>,
        writer: &mut Writer,
    ) -> Result<()> {
        let mut decoded_from = 0;
        for (index, add) in self.files.iter().enumerate() {
            if add.size < MIN_COPIED_BYTES || add.deletion_vector.is_some() {
                continue;
            }
            let file =
                ParquetFile::open(store.file(&add.path, Some(add.size))?, store.context()).await?;
            if writer.can_copy(&file)? {
                let earlier = &self.files[decoded_from..index];
                writer.write_all(self.read(store, context, earlier, columns.clone())?).await?;
                writer.copy(&file, 0..file.num_row_groups(), &add.partition_values).await?;
                decoded_from = index + 1;
            }
        }
        writer.write_all(self.read(store, context, &self.files[decoded_from..], columns)?).await
    }

    fn read(
        &self,
        store: &TableStore,
        context: &Context,
        files: &[Add],
        columns: Vec<String>,
    ) -> Result<BatchStream> {
        Ok(read_files(&scanner(store, context, &self.job.config, Some(columns))?, files))
    }

    /// Reads the ordering columns to rank their values, then all columns to sort the rows.
    async fn read_in_order(
        &self,
        store: &TableStore,
        context: &Context,
        columns: Vec<String>,
        order: &Order,
        mut sorter: Sorter,
    ) -> Result<BatchStream> {
        let is_ordering =
            |name: &&String| order.columns.iter().any(|path| path.parts().first() == Some(name));
        let ordering = columns.iter().filter(is_ordering).cloned().collect();
        let mut sampled = self.read(store, context, &self.files, ordering)?;
        let mut sample = Sample::new(&order.columns);
        while let Some(batch) = sampled.try_next().await? {
            sample = context.cpu(move || sample.add(&batch).map(|()| sample)).await??;
        }
        let curve = order.curve;
        let ranking = Arc::new(context.cpu(move || sample.into_ranking(curve)).await?);

        let workers = context.clone();
        let keyed = self.read(store, context, &self.files, columns)?.map_ok(move |batch| {
            let ranking = ranking.clone();
            workers.cpu(move || ranking.keys(&batch).map(|keys| (batch, keys)))
        });
        let mut keyed = keyed.try_buffered(context.threads()).boxed();
        while let Some(keyed) = keyed.try_next().await? {
            let (batch, keys) = keyed?;
            sorter.push(batch, keys).await?;
        }
        sorter.finish().await
    }

    fn label(&self, add: &mut Add, cube: &str) {
        let mut tag = |name: &str, value: String| add.tags.insert(name.into(), Some(value));
        if !self.job.as_you_go {
            tag(TARGET_TAG, self.job.target_size.to_string());
        }
        if let Some(order) = &self.job.order {
            tag(CUBE_TAG, cube.into());
            tag(COLUMNS_TAG, order.columns_json());
            tag(CURVE_TAG, order.curve.name().into());
            add.clustering_provider = (order.curve == Curve::Hilbert).then(|| PROVIDER.into());
        }
    }
}
