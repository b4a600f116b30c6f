//! Reads and writes one file of a state.

use arrow::compute::max;
use deltaic_format::reader::{MatchBy, ParquetFile};
use deltaic_protocol::{Error, Result, bail, err};
use deltaic_storage::{Resources, TableStore, Upload};
use futures::stream::{BoxStream, Fuse};
use futures::{StreamExt, TryStreamExt, future};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::entries::{Entries, FEW_ENTRIES, SCHEMA};
use super::manifest::{Binary, FORMAT, ListedFile, Manifest};
use crate::state_name::file_key;

/// The key of the manifest in the Parquet footer.
const MANIFEST_KEY: &str = "deltaic.state";

/// Small enough that a look for a few keys reads little of a large file.
const ROW_GROUP_ENTRIES: usize = 32 << 10;

pub(super) type EntryStream = BoxStream<'static, Result<Entries>>;

pub(super) struct StateFile(ParquetFile);

impl StateFile {
    pub async fn open(store: &TableStore, number: i64, size: Option<u64>) -> Result<Self> {
        let stored = store.file_at(&file_key(number), size)?;
        ParquetFile::open(stored, store.context()).await.map(Self)
    }

    /// What the file `number` says of the state.
    pub fn manifest(&self, number: i64) -> Result<Manifest> {
        let file = &self.0;
        let footer = file.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let mut texts = footer.filter(|entry| entry.key == MANIFEST_KEY);
        let text = texts.next().and_then(|entry| entry.value.as_deref()).unwrap_or_default();
        let damaged = |cause| err!(Corrupt, "{file} is not a file of writer state: {cause}");
        let manifest: serde_json::Value = serde_json::from_str(text).map_err(damaged)?;
        if manifest["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
            bail!(Unsupported, "{file} is writer state of a later format; upgrade deltaic");
        }
        let mut manifest: Manifest = serde_json::from_value(manifest).map_err(damaged)?;
        manifest.name_own_part(number, file.size());
        Ok(manifest)
    }

    /// The entries of the row groups for whose least and greatest key `is_wanted` holds.
    pub fn read(&self, is_wanted: impl Fn(&[u8], &[u8]) -> bool) -> Result<EntryStream> {
        let may_be_wanted = |row_group: &usize| {
            let keys = self.0.metadata().row_group(*row_group).columns().first();
            let statistics = keys.and_then(|keys| keys.statistics());
            let bounds = statistics.and_then(|keys| keys.min_bytes_opt().zip(keys.max_bytes_opt()));
            bounds.is_none_or(|(least, greatest)| is_wanted(least, greatest))
        };
        let row_groups = (0..self.0.num_row_groups()).filter(may_be_wanted);
        let projection = self.0.project(SCHEMA.clone(), MatchBy::Name)?;
        let batches = self.0.read_row_groups(&projection, row_groups);
        Ok(batches.try_filter(|rows| future::ready(rows.num_rows() > 0)).map_ok(Entries).boxed())
    }
}

/// Stores the entries of `inputs`, given oldest first, as the file `number`, and adds that to
/// `manifest`. Those from before `forget_before_ms` are left out.
pub(super) async fn write(
    store: &TableStore,
    number: i64,
    inputs: Vec<EntryStream>,
    forget_before_ms: Option<i64>,
    manifest: Manifest,
) -> Result<Manifest> {
    let mut upload = store.upload(&file_key(number));
    let encoder = StateEncoder::new(manifest, forget_before_ms)?;
    match merge_into(store, &mut upload, inputs, encoder).await {
        Ok(mut manifest) => {
            manifest.name_own_part(number, upload.finish().await?);
            Ok(manifest)
        }
        Err(error) => {
            upload.abort().await;
            Err(error)
        }
    }
}

/// One of the sorted streams that are merged.
struct SortedStream {
    at_hand: Option<Entries>,
    rest: Fuse<EntryStream>,
}

impl SortedStream {
    fn last_key(&self) -> Option<&[u8]> {
        self.at_hand.as_ref()?.last_key()
    }
}

async fn merge_into(
    store: &TableStore,
    upload: &mut Upload,
    inputs: Vec<EntryStream>,
    mut encoder: StateEncoder,
) -> Result<Manifest> {
    let mut inputs: Vec<_> =
        inputs.into_iter().map(|rest| SortedStream { at_hand: None, rest: rest.fuse() }).collect();
    let mut count = 0;
    loop {
        for input in &mut inputs {
            if input.last_key().is_none() {
                input.at_hand = input.rest.try_next().await?;
            }
        }
        // No input has a lesser key than this still to come.
        let Some(limit) =
            inputs.iter().filter_map(SortedStream::last_key).min().map(<[u8]>::to_vec)
        else {
            break;
        };
        let at_hand = inputs.iter_mut().filter_map(|input| input.at_hand.as_mut());
        let pieces: Vec<_> =
            at_hand.map(|entries| entries.take_first(entries.count_up_to(&limit))).collect();
        count += pieces.iter().map(Entries::len).sum::<usize>();
        let encode = move || encoder.write(&pieces).map(|bytes| (encoder, bytes));
        let bytes;
        (encoder, bytes) = store.context().compute(count <= FEW_ENTRIES, encode).await?;
        upload.write(bytes.into()).await?;
    }
    let finish = move || encoder.finish();
    let (manifest, bytes) = store.context().compute(count <= FEW_ENTRIES, finish).await?;
    upload.write(bytes.into()).await?;
    Ok(manifest)
}

struct StateEncoder {
    writer: ArrowWriter<Vec<u8>>,
    manifest: Manifest,
    forget_before_ms: Option<i64>,
    /// The bounds of what has been written.
    part: Option<ListedFile>,
}

impl StateEncoder {
    fn new(manifest: Manifest, forget_before_ms: Option<i64>) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_max_row_group_row_count(Some(ROW_GROUP_ENTRIES))
            .build();
        let options =
            ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(Vec::new(), SCHEMA.clone(), options);
        Ok(Self { writer: writer.map_err(failed)?, manifest, forget_before_ms, part: None })
    }

    /// Merges pieces that cover the same keys, and returns the bytes that are ready.
    fn write(&mut self, pieces: &[Entries]) -> Result<Vec<u8>> {
        let mut entries = Entries::merge(pieces)?;
        if let Some(time_ms) = self.forget_before_ms {
            self.manifest.note_forgotten(entries.forget_before(time_ms)?);
        }
        if let (Some(last_key), Some(greatest_value), Some(newest_ms)) =
            (entries.last_key(), entries.greatest_value(), max(entries.times()))
        {
            let part = self.part.get_or_insert_with(|| ListedFile {
                number: None,
                size: None,
                entries: 0,
                least_key: Binary(entries.keys().value(0).to_vec()),
                greatest_key: Binary(Vec::new()),
                greatest_value: Binary(Vec::new()),
                newest_ms,
            });
            part.entries += entries.len() as u64;
            part.greatest_key = Binary(last_key.to_vec());
            part.greatest_value = greatest_value.max(part.greatest_value.clone());
            part.newest_ms = newest_ms.max(part.newest_ms);
            self.writer.write(&entries.0).map_err(failed)?;
        }
        Ok(std::mem::take(self.writer.inner_mut()))
    }

    fn finish(mut self) -> Result<(Manifest, Vec<u8>)> {
        self.manifest.parts.extend(self.part);
        let text = serde_json::to_string(&self.manifest).map_err(|cause| err!(Internal, "{cause}"));
        self.writer.append_key_value_metadata(KeyValue::new(MANIFEST_KEY.to_owned(), text?));
        Ok((self.manifest, self.writer.into_inner().map_err(failed)?))
    }
}

fn failed(cause: ParquetError) -> Error {
    err!(Internal, "cannot encode writer state: {cause}")
}
