//! Parquet and Arrow IPC inputs.

use std::fs::File;
use std::io::BufReader;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::FileReader;
use deltaic_format::reader::ParquetFile;
use deltaic_format::writer::split_by_weight;
use deltaic_protocol::{Error, ErrorKind, Result, bail, remedy};
use deltaic_storage::{BatchStream, StoredFile};
use futures::stream::{self, StreamExt, TryStreamExt};

use super::arrow_stream::{WholeStream, damaged};
use super::bytes::{Meter, Metered, Opened, Seekable, io_error};
use super::joined::{check_one_arrow_file, check_one_parquet_file};
use super::pandas::with_range_index;
use super::{Piece, Pieces, Reading, Rows, detect};

/// A batch is cut to this size before its dictionaries are spelled out, which may make it far larger.
const PIECE_BYTES: usize = 8 << 20;

/// Makes pieces of the batches of one input, numbering their rows.
fn numbering(name: Option<Arc<str>>) -> impl FnMut(RecordBatch) -> Vec<Result<Piece>> + Send {
    let mut next_row = 1;
    move |batch| {
        let slices = match batch.num_rows() {
            0 => vec![batch],
            _ => split_by_weight(&batch, usize::MAX, PIECE_BYTES),
        };
        let piece = |slice: RecordBatch| {
            let first_row = next_row;
            next_row += slice.num_rows() as u64;
            Ok(Piece::Rows(Rows::new(name.clone(), slice, first_row)))
        };
        slices.into_iter().map(piece).collect()
    }
}

/// The pieces of a stream, after an empty one that tells its columns.
pub(super) fn numbered(name: Option<Arc<str>>, schema: SchemaRef, batches: BatchStream) -> Pieces {
    let columns = stream::iter([Ok(RecordBatch::new_empty(schema))]);
    columns.chain(batches).map_ok(numbering(name)).map_ok(stream::iter).try_flatten().boxed()
}

pub(super) fn parquet(name: Arc<str>, file: Seekable, reading: &Reading) -> Pieces {
    let Reading { ctx, meter, settings, .. } = reading.clone();
    // A copy's bytes have been counted already, and its errors lack the name that the user knows.
    let is_copy = matches!(file, Seekable::Copy { .. });
    let own_name = name.clone();
    let open = async move {
        let stored = StoredFile::local(file.path(), &ctx);
        let uncounted = if is_copy { 0 } else { stored.size().await? };
        let parquet = ParquetFile::open(stored, &ctx).await?;
        let path = file.path().to_path_buf();
        let opened = parquet.clone();
        let checked = ctx.cpu(move || check_one_parquet_file(&path, &opened)).await?;
        checked.map_err(|error| if is_copy { error } else { error.context(&name) })?;
        let rows = (parquet.num_rows() as f64).max(1.0);
        if !settings.options.truncate_nanos
            && let Some(column) = parquet.int96_column_with_nanos().await?
        {
            bail!(
                InvalidData,
                "{name}, column `{column}`: a timestamp would lose its digits beyond microseconds, \
                 which {} allows",
                remedy!(truncate_nanos(true))
            );
        }
        let projection = parquet.project_meanings()?;
        let batches = parquet.read(&projection).inspect_ok(move |batch| {
            let _held = &file;
            meter.add((uncounted as f64 * batch.num_rows() as f64 / rows).ceil() as u64);
        });
        let (schema, batches) =
            with_range_index(&parquet, projection.schema().clone(), batches.boxed());
        Ok::<_, Error>(numbered(Some(name), schema, batches))
    };
    let pieces = stream::once(open).try_flatten();
    let blame_input = move |error: Error| {
        let error = if is_copy { error.context(&own_name) } else { error };
        match error.kind() {
            ErrorKind::Corrupt => error.with_kind(ErrorKind::InvalidData),
            _ => error,
        }
    };
    pieces.map_err(blame_input).boxed()
}

pub(super) fn ipc(
    mut opened: Opened,
    meter: Arc<Meter>,
) -> Result<impl Iterator<Item = Result<Piece>> + Send + use<>> {
    let mut number = numbering(Some(opened.name.clone()));
    let mut seekable = None;
    let reader: Box<dyn RecordBatchReader + Send> = if opened.starts_with(detect::ARROW_FILE)? {
        let seekable = seekable.insert(opened.seekable()?);
        check_one_arrow_file(seekable.path())?;
        let file = File::open(seekable.path()).map_err(io_error)?;
        let copied = matches!(seekable, Seekable::Copy { .. });
        let file = Metered(file, if copied { Meter::new(None, None) } else { meter });
        Box::new(FileReader::try_new(BufReader::new(file), None).map_err(damaged)?)
    } else {
        // Its schema is declared, so there is nothing to infer a second time.
        opened.read_once();
        Box::new(WholeStream::open(BufReader::new(opened.into_reader()))?)
    };
    let columns = RecordBatch::new_empty(reader.schema());
    Ok([Ok(columns)].into_iter().chain(reader).flat_map(move |batch| {
        let _held = &seekable;
        match batch {
            Ok(batch) => number(batch),
            Err(error) => vec![Err(damaged(error))],
        }
    }))
}
