//! Encodes one top-level column of a row group, of any type, with the `parquet` crate.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use arrow::datatypes::{FieldRef, Schema};
use bytes::Bytes;
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::errors::Result;
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type, TypePtr};

use super::sample::{dictionary_pays, leaves};
use super::{Chunk, EncodeOptions, flat};

/// Below this many rows a piece, joining the pieces costs less than encoding each on its own.
const SMALL_PIECE_ROWS: usize = 256;

/// A top-level column, as the only one of a schema, so that it can be encoded on its own.
pub(super) struct ColumnEncoder {
    pub field: FieldRef,
    pub schema: SchemaDescPtr,
}

impl ColumnEncoder {
    pub fn new(field: FieldRef, parquet_type: TypePtr) -> Result<Self> {
        let root = Type::group_type_builder("schema").with_fields(vec![parquet_type]).build()?;
        Ok(Self { field, schema: Arc::new(SchemaDescriptor::new(Arc::new(root))) })
    }

    /// Encodes the column's leaves from the `pieces` that make up a row group.
    pub fn encode(&self, pieces: &[ArrayRef], options: &EncodeOptions) -> Result<Vec<Chunk>> {
        if let Some(chunk) = flat::encode(self.schema.column(0), pieces, options)? {
            return Ok(vec![chunk]);
        }
        let rows: usize = pieces.iter().map(|piece| piece.len()).sum();
        if pieces.len() > 1 && rows / pieces.len() < SMALL_PIECE_ROWS {
            let joined = concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?;
            return self.encode(&[joined], options);
        }
        let properties = Arc::new(self.properties(pieces, options));
        let root = self.schema.root_schema_ptr();
        let unused_file = SerializedFileWriter::new(std::io::sink(), root, properties.clone())?;
        let schema = Arc::new(Schema::new([self.field.clone()]));
        let mut writers =
            ArrowRowGroupWriterFactory::try_new(&unused_file, schema)?.create_column_writers(0)?;
        for piece in pieces {
            for (writer, leaf) in writers.iter_mut().zip(compute_leaves(&self.field, piece)?) {
                writer.write(&leaf)?;
            }
        }
        let closed =
            writers.into_iter().map(|writer| writer.close()).collect::<Result<Vec<_>>>()?;

        let size: i64 = closed.iter().map(|chunk| chunk.close().metadata.compressed_size()).sum();
        let mut sink = TrackedWrite::new(Vec::with_capacity(size as usize));
        let (mut column_indexes, mut offset_indexes) = (Vec::new(), Vec::new());
        let keep_indexes = Box::new(|_, _, _, columns, offsets| {
            (column_indexes, offset_indexes) = (columns, offsets);
            Ok(())
        });
        let schema = self.schema.clone();
        let mut group =
            SerializedRowGroupWriter::new(schema, properties, &mut sink, 0, Some(keep_indexes));
        for chunk in closed {
            chunk.append_to_row_group(&mut group)?;
        }
        let group = group.close()?;
        let bytes = Bytes::from(sink.into_inner()?);

        let mut chunks = Vec::new();
        let indexes = column_indexes.into_iter().zip(offset_indexes);
        for (metadata, (column_index, offset_index)) in group.columns().iter().cloned().zip(indexes)
        {
            let (start, length) = metadata.byte_range();
            let parts = vec![bytes.slice(start as usize..(start + length) as usize)];
            let chunk = Chunk { parts, origin: start as i64, metadata, column_index, offset_index };
            chunks.push(classic_order(chunk)?);
        }
        Ok(chunks)
    }

    fn properties(&self, pieces: &[ArrayRef], options: &EncodeOptions) -> WriterProperties {
        let version =
            if options.page_v2 { WriterVersion::PARQUET_2_0 } else { WriterVersion::PARQUET_1_0 };
        let mut builder = WriterProperties::builder()
            .set_writer_version(version)
            .set_compression(options.compression)
            .set_write_batch_size(4096);
        let mut by_leaf = vec![Vec::with_capacity(pieces.len()); self.schema.num_columns()];
        let mut found = Vec::new();
        for piece in pieces {
            leaves(piece, &mut found);
            by_leaf.iter_mut().zip(found.drain(..)).for_each(|(parts, leaf)| parts.push(leaf));
        }
        for (leaf, parts) in self.schema.columns().iter().zip(&by_leaf) {
            builder =
                builder.set_column_dictionary_enabled(leaf.path().clone(), dictionary_pays(parts));
            // Version 2 would take an encoding for wide decimals that Polars cannot read.
            if leaf.physical_type() == PhysicalType::FIXED_LEN_BYTE_ARRAY {
                builder = builder.set_column_encoding(leaf.path().clone(), Encoding::PLAIN);
            }
        }
        builder.build()
    }
}

/// Makes a float chunk's statistics valid under the classic column order, which our footers declare.
///
/// That order has no place for NaN, so a reader would skip NaN rows by bounds that leave them out.
fn classic_order(mut chunk: Chunk) -> Result<Chunk> {
    let statistics = match chunk.metadata.statistics() {
        Some(Statistics::Float(values)) => Statistics::Float(classic_bounds(values)),
        Some(Statistics::Double(values)) => Statistics::Double(classic_bounds(values)),
        _ => return Ok(chunk),
    };
    if statistics.nan_count_opt().is_some_and(|count| count > 0) {
        chunk.column_index = None;
    }
    chunk.metadata = chunk.metadata.into_builder().set_statistics(statistics).build()?;
    Ok(chunk)
}

fn classic_bounds<T: Copy>(values: &ValueStatistics<T>) -> ValueStatistics<T> {
    let (min, max) = match values.nan_count_opt() {
        Some(0) => (values.min_opt().copied(), values.max_opt().copied()),
        _ => (None, None),
    };
    ValueStatistics::new(min, max, None, values.null_count_opt(), false)
        .with_nan_count(values.nan_count_opt())
}
