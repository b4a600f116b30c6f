//! Reads one Parquet file of a checkpoint, a window of rows at a time.
//!
//! With a predicate, a window is read in two steps: first the columns that decide which files are
//! wanted, then the rest of only those rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder, RecordBatch, StructArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, is_not_null};
use arrow::datatypes::{DataType, Field, Schema};
use deltaic_format::reader::{MatchBy, ParquetFile, Projection};
use deltaic_protocol::{Action, Result, ResultExt, TableConfig, bail};
use deltaic_storage::{Context, StoredFile, TableStore};
use foldhash::HashSet;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::OnceCell;

use super::schema::{self, group};
use crate::checksum::Totals;
use crate::index::columns::{self, Key, Rows, STATS_PARSED, concatenate};
use crate::index::{Live, Request};

/// Reads one window.
pub(super) type Work = BoxFuture<'static, Result<Vec<Live>>>;

/// Which of a checkpoint's file actions are wanted.
pub(crate) struct Selection {
    pub request: Request,
    /// The files that later commits name.
    pub replaced: HashSet<Key>,
    pub config: Arc<TableConfig>,
}

pub(super) struct Part {
    store: TableStore,
    key: String,
    size: u64,
    /// Whether the whole file is held in memory.
    keep: bool,
    file: OnceCell<ParquetFile>,
}

impl Part {
    pub fn new(store: &TableStore, key: String, size: u64, keep: bool) -> Arc<Self> {
        Arc::new(Self { store: store.clone(), key, size, keep, file: OnceCell::new() })
    }

    async fn file(&self) -> Result<&ParquetFile> {
        let open = async {
            let mut file = self.store.file_at(&self.key, Some(self.size))?;
            if self.keep {
                file = StoredFile::from_bytes(file.to_string(), self.store.get(&self.key).await?);
            }
            ParquetFile::open(file, self.store.context()).await
        };
        self.file.get_or_try_init(|| open).await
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
    pub async fn work(self: Arc<Self>, selection: Arc<Selection>) -> Result<Vec<Work>> {
        let file = self.file().await?;
        let mut add_fields = columns::add_fields();
        if let Ok(DataType::Struct(stored)) =
            file.schema().field_with_name("add").map(Field::data_type)
        {
            add_fields.extend(stored.find(STATS_PARSED).map(|(_, field)| Field::clone(field)));
        }
        let (deciding, rest): (Vec<_>, Vec<_>) = add_fields
            .into_iter()
            .partition(|field| self.keep || selection.decides_by(field.name()));
        let removes = group("remove", columns::remove_fields());
        let rest =
            (!rest.is_empty()).then(|| project(file, vec![group("add", rest)])).transpose()?;
        let adds = group("add", deciding);

        let mut work = Vec::new();
        for row_group in 0..file.num_row_groups() {
            let wanted = [(&adds, selection.request.adds), (&removes, selection.request.removes)];
            let kinds: Vec<_> = (wanted.into_iter())
                .filter(|(kind, wanted)| *wanted && may_hold(file, row_group, &path_of(kind)))
                .map(|(kind, _)| kind.clone())
                .collect();
            if kinds.is_empty() {
                continue;
            }
            let first = project(file, kinds)?;
            for window in file.windows(row_group, &first) {
                let window = Window {
                    file: file.clone(),
                    context: self.store.context().clone(),
                    selection: selection.clone(),
                    row_group,
                    rows: window.rows,
                };
                work.push(window.read(first.clone(), rest.clone()).boxed());
            }
        }
        Ok(work)
    }
}

struct Window {
    file: ParquetFile,
    context: Context,
    selection: Arc<Selection>,
    row_group: usize,
    rows: Range<usize>,
}

impl Window {
    async fn read(self, first: Projection, rest: Option<Projection>) -> Result<Vec<Live>> {
        let all = self.in_row_group(&BooleanBuffer::new_set(self.rows.len()));
        let batches = self.file.fetch(self.row_group, &first, Some(all)).await?;
        let (selection, name) = (self.selection.clone(), self.file.clone());
        let Some(rest) = rest else {
            let select = move |batch: Result<RecordBatch>| {
                selection.select(split(&batch?)).context(|| &name)
            };
            return self.context.cpu(move || batches.map(select).collect()).await?;
        };

        let decide = move || {
            let (mut wanted, mut kept) = (BooleanBufferBuilder::new(0), Vec::new());
            let mut totals = Totals::default();
            for batch in batches {
                let adds = split(&batch?).adds;
                let rows = selection.decide(&adds, &mut totals).context(|| &name)?;
                wanted.append_buffer(&rows);
                kept.extend(Some(columns::filter(&adds, &rows)?).filter(|adds| !adds.is_empty()));
            }
            Result::<_>::Ok((wanted.finish(), kept, totals))
        };
        let (wanted, kept, totals) = self.context.cpu(decide).await??;
        if kept.is_empty() {
            return Ok(vec![Live {
                rows: Rows::none(),
                keys: Vec::new(),
                totals,
                skipped: totals.files,
            }]);
        }
        let others =
            self.file.fetch(self.row_group, &rest, Some(self.in_row_group(&wanted))).await?;
        let Self { selection, file, context, .. } = self;
        let complete = move || {
            let others: Vec<_> = others.map(|b| Ok(split(&b?).adds)).collect::<Result<_>>()?;
            let adds = side_by_side(&concatenate(&kept)?, &concatenate(&others)?)?;
            let rows = Rows { adds, removes: columns::no_rows() };
            Ok(vec![selection.finish(rows, totals).context(|| &file)?])
        };
        context.cpu(complete).await?
    }

    /// Widens a choice among the window's rows to one among the row group's.
    fn in_row_group(&self, chosen: &BooleanBuffer) -> BooleanBuffer {
        let rows = self.file.metadata().row_group(self.row_group).num_rows() as usize;
        let mut all = BooleanBufferBuilder::new(rows);
        all.append_n(self.rows.start, false);
        all.append_buffer(chosen);
        all.append_n(rows - self.rows.end, false);
        all.finish()
    }
}

impl Selection {
    /// Whether the first step must read the add's field of this name.
    fn decides_by(&self, name: &str) -> bool {
        let Some(pruner) = &self.request.pruner else { return true };
        match name {
            "stats" | STATS_PARSED => pruner.needs_stats(),
            "partitionValues" => pruner.needs_partition_values(),
            "path" | "deletionVector" => self.request.count && !self.replaced.is_empty(),
            // Always there, so it shows which rows are adds.
            name => name == "size",
        }
    }

    /// Selects among rows that are in memory already.
    pub(super) fn work_on(self: &Arc<Self>, store: &TableStore, mut rows: Rows) -> Work {
        let (selection, context) = (self.clone(), store.context().clone());
        if !self.request.adds {
            rows.adds = columns::no_rows();
        }
        if !self.request.removes {
            rows.removes = columns::no_rows();
        }
        async move { Ok(vec![context.cpu(move || selection.select(rows)).await??]) }.boxed()
    }

    fn select(&self, rows: Rows) -> Result<Live> {
        let mut totals = Totals::default();
        let adds = columns::filter(&rows.adds, &self.decide(&rows.adds, &mut totals)?)?;
        let removes = columns::filter(&rows.removes, &columns::present(&rows.removes))?;
        self.finish(Rows { adds, removes }, totals)
    }

    /// Which rows are adds that may match. Those that a commit replaced may still be among them.
    fn decide(&self, adds: &StructArray, totals: &mut Totals) -> Result<BooleanBuffer> {
        let mut wanted = columns::present(adds);
        if self.request.count {
            if !self.replaced.is_empty() {
                wanted = &wanted & &self.still_current(&columns::keys(adds)?);
            }
            totals.merge(columns::totals(adds, &wanted)?);
        }
        match &self.request.pruner {
            Some(pruner) if !adds.is_empty() => Ok(&wanted & &columns::may_match(adds, pruner)?),
            _ => Ok(wanted),
        }
    }

    fn still_current(&self, keys: &[Key]) -> BooleanBuffer {
        BooleanBuffer::collect_bool(keys.len(), |row| !self.replaced.contains(&keys[row]))
    }

    fn finish(&self, rows: Rows, totals: Totals) -> Result<Live> {
        let mut keys = Vec::with_capacity(rows.len());
        let mut current = |rows: &StructArray| {
            if rows.column_by_name("path").is_some_and(|paths| paths.null_count() > 0) {
                bail!(Corrupt, "a file action has no path");
            }
            let all = columns::keys(rows)?;
            let current = self.still_current(&all);
            keys.extend(current.set_indices().map(|row| all[row]));
            columns::filter(rows, &current)
        };
        let (adds, removes) = (current(&rows.adds)?, current(&rows.removes)?);
        let skipped = totals.files.saturating_sub(adds.len() as u64);
        Ok(Live {
            rows: Rows { adds: self.with_json_stats(adds)?, removes },
            keys,
            totals,
            skipped,
        })
    }

    /// Gives JSON statistics to the adds that have them only as a struct.
    fn with_json_stats(&self, adds: StructArray) -> Result<StructArray> {
        let (Some((place, _)), Some(parsed)) = (
            adds.fields().find("stats"),
            adds.column_by_name(STATS_PARSED).and_then(|parsed| parsed.as_struct_opt()),
        ) else {
            return Ok(adds);
        };
        let json = adds.column(place);
        if json.null_count() == 0 {
            return Ok(adds);
        }
        let derived = cast(&deltaic_stats::to_json(parsed, &self.config)?, &DataType::Utf8View)?;
        let merged = zip(&is_not_null(json)?, json, &derived)?;
        let (fields, mut columns, nulls) = adds.into_parts();
        columns[place] = merged;
        Ok(StructArray::try_new(fields, columns, nulls)?)
    }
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

fn path_of(kind: &Field) -> Field {
    group(kind.name(), vec![columns::field("path", DataType::Utf8)])
}

/// False if the footer shows that the first child of `kind` has no value in the row group.
fn may_hold(file: &ParquetFile, row_group: usize, kind: &Field) -> bool {
    let DataType::Struct(children) = kind.data_type() else { return true };
    let (path, group) = ([kind.name(), children[0].name()], file.metadata().row_group(row_group));
    let is_it = |parts: &[String]| {
        parts.len() == 2 && parts.iter().zip(path).all(|(a, b)| a.eq_ignore_ascii_case(b))
    };
    group.columns().iter().find(|chunk| is_it(chunk.column_path().parts())).is_some_and(|chunk| {
        let nulls = chunk.statistics().and_then(|statistics| statistics.null_count_opt());
        nulls != Some(group.num_rows().cast_unsigned())
    })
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

fn split(batch: &RecordBatch) -> Rows {
    let kind =
        |name| batch.column_by_name(name).map_or_else(columns::no_rows, |c| c.as_struct().clone());
    Rows { adds: kind("add"), removes: kind("remove") }
}

fn side_by_side(left: &StructArray, right: &StructArray) -> Result<StructArray> {
    let fields = left.fields().iter().chain(right.fields()).cloned().collect();
    let columns: Vec<ArrayRef> = [left.columns(), right.columns()].concat();
    Ok(StructArray::try_new(fields, columns, None)?)
}
