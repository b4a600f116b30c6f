//! One Parquet file of a checkpoint: its header actions, and the plan for reading its file actions.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{AsArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Schema};
use deltaic_format::reader::{MatchBy, ParquetFile, Projection};
use deltaic_protocol::{Action, Result, ResultExt};
use deltaic_storage::{StoredFile, TableStore};
use futures::FutureExt;

use super::schema::{self, group};
use super::selection::Selection;
use super::window::{self, Window, WindowWork};
use crate::index::columns::{self, STATS_PARSED};

/// About how much a window decodes to.
const WINDOW_BYTES: u64 = 12 << 20;

pub(super) struct CheckpointFile {
    store: TableStore,
    key: String,
    size: u64,
    /// Whether the whole file is held in memory.
    is_kept: bool,
    file: OnceLock<ParquetFile>,
}

impl CheckpointFile {
    pub fn new(store: &TableStore, key: String, size: u64, is_kept: bool) -> Arc<Self> {
        Arc::new(Self { store: store.clone(), key, size, is_kept, file: OnceLock::new() })
    }

    async fn file(&self) -> Result<&ParquetFile> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let mut file = self.store.file_at(&self.key, Some(self.size))?;
        if self.is_kept {
            file = StoredFile::from_bytes(file.to_string(), self.store.get(&self.key).await?);
        }
        let file = ParquetFile::open(file, self.store.context()).await?;
        Ok(self.file.get_or_init(|| file))
    }

    /// The actions that name no data file. One leaf of each kind shows which rows hold them.
    pub async fn header(self: Arc<Self>) -> Result<Vec<Action>> {
        let file = self.file().await?;
        let context = self.store.context();
        let fields = [schema::header_fields(), schema::v2_fields()].concat();
        let mut actions = Vec::new();
        for row_group in 0..file.num_row_groups() {
            let kinds: Vec<_> = fields.iter().filter(|f| may_hold(file, row_group, f)).collect();
            if kinds.is_empty() {
                continue;
            }
            let probe = project(file, kinds.iter().map(|kind| first_child_only(kind)).collect())?;
            let probe = file.fetch(row_group, &probe, None).await?;
            let rows = context.cpu(move || rows_with_any(probe)).await??;
            let whole = project(file, kinds.into_iter().cloned().collect())?;
            let batches = file.fetch(row_group, &whole, Some(rows)).await?;
            let decode = move || batches.map(|batch| schema::to_actions(&batch?)).collect();
            let found: Result<Vec<_>> = context.cpu(decode).await?;
            actions.extend(found.context(|| &self.key)?.into_iter().flatten());
        }
        Ok(actions)
    }

    /// The work of reading the selected file actions, in the file's order.
    pub async fn work(self: Arc<Self>, selection: Arc<Selection>) -> Result<Vec<WindowWork>> {
        let file = self.file().await?;
        let mut add_fields = columns::add_fields();
        if let Ok(DataType::Struct(stored)) =
            file.schema().field_with_name("add").map(Field::data_type)
        {
            add_fields.extend(stored.find(STATS_PARSED).map(|(_, field)| Field::clone(field)));
        }
        let mut steps = None;
        if selection.request.pruner.is_some() && !selection.request.removes && !self.is_kept {
            let (deciding, rest) =
                add_fields.iter().cloned().partition(|f| selection.decides_by(f.name()));
            steps = Some((
                project(file, vec![group("add", deciding)])?,
                project(file, vec![group("add", rest)])?,
            ));
        }
        let kinds = [
            (group("add", add_fields), selection.request.adds),
            (group("remove", columns::remove_fields()), selection.request.removes),
        ];

        let mut work = Vec::new();
        for row_group in 0..file.num_row_groups() {
            let present =
                kinds.iter().filter(|(kind, wanted)| *wanted && may_hold(file, row_group, kind));
            let present: Vec<_> = present.map(|(kind, _)| kind.clone()).collect();
            if present.is_empty() {
                continue;
            }
            let all = project(file, present)?;
            for rows in windows(file, row_group) {
                let is_small = rows.len() <= window::MAX_ROWS;
                let window = Window {
                    file: file.clone(),
                    context: self.store.context().clone(),
                    selection: selection.clone(),
                    row_group,
                    rows,
                };
                work.push(match &steps {
                    Some((deciding, rest)) if is_small => {
                        window.read_in_two_steps(deciding.clone(), rest.clone()).boxed()
                    }
                    _ => window.read(all.clone()).boxed(),
                });
            }
        }
        Ok(work)
    }
}

/// Cuts a row group by its decoded size, since statistics compress tenfold. That needs a page index.
fn windows(file: &ParquetFile, row_group: usize) -> impl Iterator<Item = Range<usize>> {
    let group = file.metadata().row_group(row_group);
    let rows = group.num_rows() as usize;
    let by_bytes = (group.total_byte_size().max(0).cast_unsigned() / WINDOW_BYTES) as usize;
    let has_page_index = group.columns().iter().all(|chunk| chunk.offset_index_offset().is_some());
    let count =
        if has_page_index { by_bytes.max(rows.div_ceil(window::MAX_ROWS)).max(1) } else { 1 };
    let step = rows.div_ceil(count).max(1);
    (0..rows).step_by(step).map(move |start| start..rows.min(start + step))
}

fn project(file: &ParquetFile, fields: Vec<Field>) -> Result<Projection> {
    file.project(Arc::new(Schema::new(fields)), MatchBy::Name)
}

fn first_child_only(kind: &Field) -> Field {
    match kind.data_type() {
        DataType::Struct(children) => {
            kind.clone().with_data_type(DataType::Struct(children[..1].into()))
        }
        _ => kind.clone(),
    }
}

/// False if the footer shows that the first child of `kind` has no value in the row group.
fn may_hold(file: &ParquetFile, row_group: usize, kind: &Field) -> bool {
    let DataType::Struct(children) = kind.data_type() else { return true };
    let path = [kind.name(), children[0].name()];
    let group = file.metadata().row_group(row_group);
    let is_first_child = |parts: &[String]| {
        parts.len() == 2 && parts.iter().zip(path).all(|(a, b)| a.eq_ignore_ascii_case(b))
    };
    group.columns().iter().find(|chunk| is_first_child(chunk.column_path().parts())).is_some_and(
        |chunk| {
            let nulls = chunk.statistics().and_then(|statistics| statistics.null_count_opt());
            nulls != Some(group.num_rows().cast_unsigned())
        },
    )
}

fn rows_with_any(batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<BooleanBuffer> {
    let mut rows = BooleanBufferBuilder::new(0);
    for batch in batches {
        let batch = batch?;
        let each = batch.columns().iter().map(|column| columns::present(column.as_struct()));
        rows.append_buffer(&each.fold(BooleanBuffer::new_unset(batch.num_rows()), |a, b| &a | &b));
    }
    Ok(rows.finish())
}
