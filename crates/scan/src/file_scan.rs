//! Turns one file into pieces for the decoding pipeline.
//!
//! Rows are selected by their physical position, with one bit for each row of a row group: first
//! by the task and its deletion vector, then by the page index, last by the predicate.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanBufferBuilder, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::DataType;
use deltaic_format::reader::{Decoding, Leaf, ParquetFile, Piece, Projection, Window};
use deltaic_format::{deletion_vector, variant};
use deltaic_protocol::{DeletionVector, Result, ResultExt, bail};
use deltaic_storage::{Context, FileSource};
use futures::FutureExt;
use roaring::RoaringTreemap;

use crate::assemble::{Assembler, Positions};
use crate::filter::{Filter, narrow};
use crate::metrics::SharedMetrics;
use crate::shape::Shape;
use crate::sources::ColumnSources;
use crate::task::FileTask;

/// What all the files of a scan share.
pub(crate) struct Scan {
    pub files: Arc<dyn FileSource>,
    pub context: Context,
    pub shape: Shape,
    pub limit: Option<u64>,
    pub metrics: SharedMetrics,
}

/// The rows of a file that a task asks for.
enum WantedRows {
    AllBut(RoaringTreemap),
    Only(RoaringTreemap),
}

impl WantedRows {
    fn count(&self, rows: Range<u64>) -> u64 {
        match self {
            Self::AllBut(hidden) => rows.end - rows.start - hidden.range_cardinality(rows),
            Self::Only(wanted) => wanted.range_cardinality(rows),
        }
    }

    /// One bit for each of `rows`, or `None` when all are wanted.
    fn mask(&self, rows: Range<u64>) -> Option<BooleanBuffer> {
        if self.count(rows.clone()) == rows.end - rows.start {
            return None;
        }
        let (Self::AllBut(listed) | Self::Only(listed)) = self;
        let listed_are_wanted = matches!(self, Self::Only(_));
        let mut mask = BooleanBufferBuilder::new(0);
        mask.append_n((rows.end - rows.start) as usize, !listed_are_wanted);
        let mut listed = listed.iter();
        listed.advance_to(rows.start);
        for row in listed.take_while(|row| *row < rows.end) {
            mask.set_bit((row - rows.start) as usize, listed_are_wanted);
        }
        Some(mask.finish())
    }
}

/// An open file of a scan.
pub(crate) struct FileScan {
    scan: Arc<Scan>,
    task: Arc<FileTask>,
    file: ParquetFile,
    wanted: WantedRows,
    /// The stored columns of the output and the predicate together.
    projection: Projection,
    /// The leaves of the columns whose statistics matter.
    leaves: Vec<Option<Leaf>>,
}

/// Some rows of a file, ready to be fetched.
pub(crate) struct FileWindow {
    parent: Arc<FileScan>,
    row_group: usize,
    window: Window,
}

impl FileScan {
    /// Reads the footer and the deletion vectors, and lists the windows that may hold a match.
    pub async fn open(scan: Arc<Scan>, mut task: FileTask) -> Result<Vec<FileWindow>> {
        if let Some(skipper) = &scan.shape.skipper
            && !skipper.keep_task(&task)?
        {
            scan.metrics.with(|metrics| metrics.files_skipped += 1);
            return Ok(Vec::new());
        }
        let within = task.change.as_ref().and_then(|change| change.within.as_ref());
        let (file, hidden, within) = futures::try_join!(
            ParquetFile::open(scan.files.file(&task.path, task.size)?, &scan.context),
            read_vector(&scan, task.deletion_vector.as_ref()),
            read_vector(&scan, within),
        )?;
        let last = [&hidden, &within].into_iter().flatten().filter_map(RoaringTreemap::max).max();
        if let Some(last) = last.filter(|last| *last >= file.num_rows()) {
            let rows = file.num_rows();
            bail!(Corrupt, "{file}: its deletion vector names row {last}, but it has {rows} rows");
        }
        let hidden = hidden.unwrap_or_default();
        let rows_deleted = hidden.len();
        let wanted = match (task.rows.take(), within) {
            (Some(rows), Some(within)) => WantedRows::Only((rows & within) - hidden),
            (Some(only), None) | (None, Some(only)) => WantedRows::Only(only - hidden),
            (None, None) => WantedRows::AllBut(hidden),
        };

        let mut leaves = Vec::new();
        let mut keep = BooleanBuffer::new_set(file.num_row_groups());
        if let Some(skipper) = &scan.shape.skipper {
            leaves = skipper.leaves(&file)?;
            keep = skipper.keep_row_groups(&task, &file, &leaves)?;
        }
        scan.metrics.with(|metrics| {
            metrics.files_read += 1;
            metrics.rows_deleted += rows_deleted;
            metrics.row_groups_read += keep.count_set_bits() as u64;
            metrics.row_groups_skipped += (keep.len() - keep.count_set_bits()) as u64;
        });
        let projection = scan.shape.working.project(&file)?;
        let parent =
            &Arc::new(Self { scan, task: Arc::new(task), file, wanted, projection, leaves });
        let windows = keep.set_indices().flat_map(|row_group| {
            let windows = parent.file.windows(row_group, &parent.projection).into_iter();
            windows.map(move |window| FileWindow { parent: parent.clone(), row_group, window })
        });
        Ok(windows.filter(|window| window.wanted_rows() > 0).collect())
    }
}

async fn read_vector(
    scan: &Scan,
    vector: Option<&DeletionVector>,
) -> Result<Option<RoaringTreemap>> {
    match vector {
        Some(vector) => deletion_vector::read(scan.files.as_ref(), vector).await.map(Some),
        None => Ok(None),
    }
}

impl FileWindow {
    /// How many rows it gives when there is no predicate.
    pub fn wanted_rows(&self) -> u64 {
        let first = self.parent.file.row_range(self.row_group).start;
        let Range { start, end } = self.window.rows;
        self.parent.wanted.count(first + start as u64..first + end as u64)
    }

    /// The work of reading the window, or only its first `limit` rows.
    pub fn into_piece(self, limit: Option<u64>) -> Piece {
        Piece { bytes: self.window.bytes, fetch: self.fetch(limit).boxed() }
    }

    async fn fetch(self, limit: Option<u64>) -> Result<Decoding> {
        let FileScan { scan, file, projection, .. } = &*self.parent;
        let mut selected = self.select().await?;
        let mut sources = &scan.shape.working;
        let mut projection = projection.clone();
        let mut must_filter = scan.shape.filter.is_some();
        if let Some(filter) = &scan.shape.filter {
            let tested = filter.sources.project(file)?;
            let output = scan.shape.output.project(file)?;
            let bytes = |projection| file.stored_bytes(self.row_group, projection);
            let read_twice = (bytes(&tested) + bytes(&output)).saturating_sub(bytes(&projection));
            // Filtering first spares decoding the other columns of the rows that do not match.
            if read_twice <= bytes(&output) / 3 {
                selected = Some(self.filter_first(filter.clone(), &tested, selected).await?);
                sources = &scan.shape.output;
                projection = output;
                must_filter = false;
            }
        }
        if !must_filter && let Some(limit) = limit {
            selected = self.first_rows(selected, limit);
        }
        let mut assembler = self.assembler(sources, &selected)?;
        let decoding = self.fetch_counted(&projection, selected).await?;
        if !must_filter && scan.shape.schema == scan.shape.output.schema {
            return Ok(decoding.then_cheaply(move |stored| assembler.assemble(&stored)));
        }
        let parent = self.parent.clone();
        Ok(decoding.then_compute(move |stored| {
            finish(&parent.scan.shape, assembler.assemble(&stored)?, must_filter)
                .context(|| &parent.file)
        }))
    }

    /// The rows that the task, the window and the page index leave.
    async fn select(&self) -> Result<Option<BooleanBuffer>> {
        let FileScan { scan, task, file, leaves, wanted, .. } = &*self.parent;
        let rows = file.row_range(self.row_group);
        let mut selected = self.window.mask();
        if wanted.count(rows.clone()) < rows.end - rows.start {
            let parent = self.parent.clone();
            selected =
                intersect(selected, scan.context.cpu(move || parent.wanted.mask(rows)).await?);
        }
        if let Some(skipper) = &scan.shape.skipper
            && let Some(pages) = skipper.keep_pages(task, file, self.row_group, leaves).await?
        {
            let in_window = pages.slice(self.window.rows.start, self.window.rows.len());
            let skipped = in_window.len() - in_window.count_set_bits();
            scan.metrics.with(|metrics| metrics.rows_skipped_by_pages += skipped as u64);
            selected = intersect(selected, Some(pages));
        }
        Ok(selected)
    }

    /// Reads only the predicate's columns, and narrows `selected` to the rows that match.
    async fn filter_first(
        &self,
        filter: Arc<Filter>,
        tested: &Projection,
        selected: Option<BooleanBuffer>,
    ) -> Result<BooleanBuffer> {
        let FileScan { scan, file, .. } = &*self.parent;
        let is_encoded = || {
            let leaf = tested.leaf(std::slice::from_ref(tested.schema().field(0).name()));
            leaf.is_some_and(|leaf| file.is_dictionary_encoded(self.row_group, &leaf))
        };
        let dictionary = match filter.sources.project_dictionary(file) {
            Some(dictionary) if is_encoded() => Some(dictionary),
            _ => None,
        };
        let assembler = self.assembler(&filter.sources, &selected)?;
        let decoding =
            self.fetch_counted(dictionary.as_ref().unwrap_or(tested), selected.clone()).await?;
        let evaluate = move || {
            let matches = match dictionary {
                Some(_) => filter.matches_dictionary(decoding)?,
                None => filter.matches(decoding, assembler)?,
            };
            Ok(narrow(selected.as_ref(), matches))
        };
        scan.context.cpu(evaluate).await?
    }

    fn first_rows(&self, selected: Option<BooleanBuffer>, limit: u64) -> Option<BooleanBuffer> {
        let Range { start, end } = self.parent.file.row_range(self.row_group);
        let rows = (end - start) as usize;
        let cut = match &selected {
            Some(selected) => selected.set_indices().nth(limit as usize),
            None => Some(limit as usize).filter(|limit| *limit < rows),
        };
        intersect(selected, cut.map(|cut| BooleanBuffer::collect_bool(rows, |row| row < cut)))
    }

    fn assembler(
        &self,
        sources: &Arc<ColumnSources>,
        selected: &Option<BooleanBuffer>,
    ) -> Result<Assembler> {
        let first = self.parent.file.row_range(self.row_group).start;
        let positions = Positions::new(first, selected.clone());
        Assembler::new(sources.clone(), self.parent.task.clone(), positions)
    }

    async fn fetch_counted(
        &self,
        projection: &Projection,
        selected: Option<BooleanBuffer>,
    ) -> Result<Decoding> {
        let decoding = self.parent.file.fetch(self.row_group, projection, selected).await?;
        self.parent.scan.metrics.with(|metrics| metrics.bytes_read += decoding.fetched_bytes());
        Ok(decoding)
    }
}

/// Drops the columns that only the predicate named, filters, computes paths, and turns variants into JSON.
fn finish(shape: &Shape, batch: RecordBatch, must_filter: bool) -> Result<RecordBatch> {
    let mut output = batch.project(&Vec::from_iter(0..shape.output.schema.fields().len()))?;
    if must_filter && let Some(filter) = &shape.filter {
        output = filter_record_batch(&output, &filter.predicate.matches(&batch)?)?;
    }
    let columns = match &shape.selection {
        Some(selection) => {
            selection.values.iter().map(|it| it.evaluate(&output)).collect::<Result<_>>()?
        }
        None => output.columns().to_vec(),
    };
    let columns = columns.iter().zip(shape.schema.fields());
    let columns = columns.map(|(column, field)| match field.data_type() {
        DataType::Utf8View => Ok(cast(column, &DataType::Utf8View)?),
        wanted => variant::json_column(column, wanted),
    });
    let columns = columns.collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(output.num_rows()));
    Ok(RecordBatch::try_new_with_options(shape.schema.clone(), columns, &options)?)
}

fn intersect(left: Option<BooleanBuffer>, right: Option<BooleanBuffer>) -> Option<BooleanBuffer> {
    match (left, right) {
        (Some(left), Some(right)) => Some(&left & &right),
        (left, right) => left.or(right),
    }
}
