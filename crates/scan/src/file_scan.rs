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
use futures::FutureExt;
use roaring::RoaringTreemap;

use crate::assemble::{Assembler, Positions};
use crate::filter::narrow;
use crate::layout::Layout;
use crate::scanner::Plan;
use crate::task::FileTask;

/// The rows of a file that a task asks for.
enum Wanted {
    AllBut(RoaringTreemap),
    Only(RoaringTreemap),
}

impl Wanted {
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
    plan: Arc<Plan>,
    task: Arc<FileTask>,
    file: ParquetFile,
    wanted: Wanted,
    /// The stored columns of the output and the predicate together.
    projection: Projection,
    /// The leaves of the columns whose statistics matter.
    leaves: Vec<Option<Leaf>>,
}

/// Some rows of a file, ready to be fetched.
pub(crate) struct Part {
    scan: Arc<FileScan>,
    row_group: usize,
    window: Window,
}

impl FileScan {
    /// Reads the footer and the deletion vectors, and lists the parts that may hold a match.
    pub async fn open(plan: Arc<Plan>, mut task: FileTask) -> Result<Vec<Part>> {
        if let Some(skipper) = &plan.shape.skipper
            && !skipper.keep_task(&plan.config, &task)?
        {
            plan.metrics.with(|metrics| metrics.files_skipped += 1);
            return Ok(Vec::new());
        }
        let within = task.change.as_ref().and_then(|change| change.within.as_ref());
        let (file, hidden, within) = futures::try_join!(
            ParquetFile::open(plan.files.file(&task.path, task.size)?, &plan.context),
            read_vector(&plan, task.deletion_vector.as_ref()),
            read_vector(&plan, within),
        )?;
        let last = [&hidden, &within].into_iter().flatten().filter_map(RoaringTreemap::max).max();
        if let Some(last) = last.filter(|last| *last >= file.num_rows()) {
            let rows = file.num_rows();
            bail!(Corrupt, "{file}: its deletion vector names row {last}, but it has {rows} rows");
        }
        let hidden = hidden.unwrap_or_default();
        let rows_deleted = hidden.len();
        let wanted = match [task.rows.take(), within].into_iter().flatten().reduce(|a, b| a & b) {
            Some(only) => Wanted::Only(only - hidden),
            None => Wanted::AllBut(hidden),
        };

        let (mut leaves, mut keep) = (Vec::new(), BooleanBuffer::new_set(file.num_row_groups()));
        if let Some(skipper) = &plan.shape.skipper {
            leaves = skipper.leaves(&file)?;
            keep = skipper.keep_row_groups(&plan.config, &task, &file, &leaves)?;
        }
        plan.metrics.with(|metrics| {
            metrics.files_read += 1;
            metrics.rows_deleted += rows_deleted;
            metrics.row_groups_read += keep.count_set_bits() as u64;
            metrics.row_groups_skipped += (keep.len() - keep.count_set_bits()) as u64;
        });
        let projection = plan.shape.working.project(&file)?;
        let scan = Arc::new(Self { plan, task: Arc::new(task), file, wanted, projection, leaves });
        let parts = keep.set_indices().flat_map(|row_group| {
            let part = |window| Part { scan: scan.clone(), row_group, window };
            scan.file.windows(row_group, &scan.projection).into_iter().map(part).collect::<Vec<_>>()
        });
        Ok(parts.filter(|part| part.wanted_rows() > 0).collect())
    }
}

async fn read_vector(
    plan: &Plan,
    vector: Option<&DeletionVector>,
) -> Result<Option<RoaringTreemap>> {
    match vector {
        Some(vector) => deletion_vector::read(plan.files.as_ref(), vector).await.map(Some),
        None => Ok(None),
    }
}

impl Part {
    /// How many rows it gives when there is no predicate.
    pub fn wanted_rows(&self) -> u64 {
        let first = self.scan.file.row_range(self.row_group).start;
        let Range { start, end } = self.window.rows;
        self.scan.wanted.count(first + start as u64..first + end as u64)
    }

    /// The work of reading the part, or only its first `limit` rows.
    pub fn into_piece(self, limit: Option<u64>) -> Piece {
        Piece { bytes: self.window.bytes, fetch: self.fetch(limit).boxed() }
    }

    async fn fetch(self, limit: Option<u64>) -> Result<Decoding> {
        let FileScan { plan, file, projection, .. } = &*self.scan;
        let mut selected = self.select().await?;
        let (mut layout, mut projection) = (&plan.shape.working, projection.clone());
        let mut must_filter = plan.shape.filter.is_some();
        if let Some(filter) = &plan.shape.filter {
            let (tested, output) = (filter.layout.project(file)?, plan.shape.output.project(file)?);
            let bytes = |projection| file.stored_bytes(self.row_group, projection);
            let read_twice = (bytes(&tested) + bytes(&output)).saturating_sub(bytes(&projection));
            // Filtering first spares decoding the other columns of the rows that do not match.
            if read_twice <= bytes(&output) / 3 {
                selected = Some(self.filter_first(&tested, selected).await?);
                (layout, projection, must_filter) = (&plan.shape.output, output, false);
            }
        }
        if let Some(limit) = limit.filter(|_| !must_filter) {
            selected = self.first_rows(selected, limit);
        }
        let mut assembler = self.assembler(layout, &selected)?;
        let decoding = self.fetch_counted(&projection, selected).await?;
        if !must_filter && plan.shape.schema == plan.shape.output.schema {
            return Ok(decoding.then_cheaply(move |stored| assembler.assemble(&stored)));
        }
        let scan = self.scan.clone();
        Ok(decoding.then_compute(move |stored| {
            finish(&scan.plan, assembler.assemble(&stored)?, must_filter).context(|| &scan.file)
        }))
    }

    /// The rows that the task, the window and the page index leave.
    async fn select(&self) -> Result<Option<BooleanBuffer>> {
        let FileScan { plan, task, file, leaves, wanted, .. } = &*self.scan;
        let rows = file.row_range(self.row_group);
        let mut selected = self.window.mask();
        if wanted.count(rows.clone()) < rows.end - rows.start {
            let scan = self.scan.clone();
            selected = intersect(selected, plan.context.cpu(move || scan.wanted.mask(rows)).await?);
        }
        if let Some(skipper) = &plan.shape.skipper
            && let Some(pages) =
                skipper.keep_pages(&plan.config, task, file, self.row_group, leaves).await?
        {
            let in_window = pages.slice(self.window.rows.start, self.window.rows.len());
            let skipped = in_window.len() - in_window.count_set_bits();
            plan.metrics.with(|metrics| metrics.rows_skipped_by_pages += skipped as u64);
            selected = intersect(selected, Some(pages));
        }
        Ok(selected)
    }

    /// Reads only the predicate's columns, and narrows `selected` to the rows that match.
    async fn filter_first(
        &self,
        tested: &Projection,
        selected: Option<BooleanBuffer>,
    ) -> Result<BooleanBuffer> {
        let FileScan { plan, file, .. } = &*self.scan;
        let Some(filter) = plan.shape.filter.clone() else {
            bail!(Internal, "a scan without a predicate was filtered");
        };
        let dictionary = filter.layout.project_dictionary(file).filter(|_| {
            let leaf = tested.leaf(std::slice::from_ref(tested.schema().field(0).name()));
            leaf.is_some_and(|leaf| file.is_dictionary_encoded(self.row_group, &leaf))
        });
        let assembler = self.assembler(&filter.layout, &selected)?;
        let decoding =
            self.fetch_counted(dictionary.as_ref().unwrap_or(tested), selected.clone()).await?;
        let evaluate = move || {
            let matches = match dictionary {
                Some(_) => filter.matches_dictionary(decoding)?,
                None => filter.matches(decoding, assembler)?,
            };
            Ok(narrow(selected.as_ref(), matches))
        };
        plan.context.cpu(evaluate).await?
    }

    fn first_rows(&self, selected: Option<BooleanBuffer>, limit: u64) -> Option<BooleanBuffer> {
        let Range { start, end } = self.scan.file.row_range(self.row_group);
        let rows = (end - start) as usize;
        let cut = match &selected {
            Some(selected) => selected.set_indices().nth(limit as usize),
            None => Some(limit as usize).filter(|limit| *limit < rows),
        };
        intersect(selected, cut.map(|cut| BooleanBuffer::collect_bool(rows, |row| row < cut)))
    }

    fn assembler(
        &self,
        layout: &Arc<Layout>,
        selected: &Option<BooleanBuffer>,
    ) -> Result<Assembler> {
        let first = self.scan.file.row_range(self.row_group).start;
        Assembler::new(
            layout.clone(),
            self.scan.task.clone(),
            Positions::new(first, selected.clone()),
        )
    }

    async fn fetch_counted(
        &self,
        projection: &Projection,
        selected: Option<BooleanBuffer>,
    ) -> Result<Decoding> {
        let decoding = self.scan.file.fetch(self.row_group, projection, selected).await?;
        self.scan.plan.metrics.with(|metrics| metrics.bytes_read += decoding.fetched_bytes());
        Ok(decoding)
    }
}

/// Drops the columns that only the predicate named, filters, computes paths, and turns variants into JSON.
fn finish(plan: &Plan, batch: RecordBatch, must_filter: bool) -> Result<RecordBatch> {
    let mut output = batch.project(&Vec::from_iter(0..plan.shape.output.schema.fields().len()))?;
    if let Some(filter) = plan.shape.filter.as_ref().filter(|_| must_filter) {
        output = filter_record_batch(&output, &filter.predicate.matches(&batch)?)?;
    }
    let columns = match &plan.shape.selection {
        Some(selection) => {
            selection.iter().map(|values| values.evaluate(&output)).collect::<Result<_>>()?
        }
        None => output.columns().to_vec(),
    };
    let columns = columns.iter().zip(plan.shape.schema.fields());
    let columns = columns.map(|(column, field)| match field.data_type() {
        DataType::Utf8View => Ok(cast(column, &DataType::Utf8View)?),
        wanted => variant::json_column(column, wanted),
    });
    let options = RecordBatchOptions::new().with_row_count(Some(output.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        plan.shape.schema.clone(),
        columns.collect::<Result<_>>()?,
        &options,
    )?)
}

fn intersect(left: Option<BooleanBuffer>, right: Option<BooleanBuffer>) -> Option<BooleanBuffer> {
    match (left, right) {
        (Some(left), Some(right)) => Some(&left & &right),
        (left, right) => left.or(right),
    }
}
