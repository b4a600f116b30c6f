//! The nanoseconds of INT96 timestamps, which are decoded as microseconds.

use std::sync::Arc;

use deltaic_protocol::{Result, ResultExt};
use parquet::basic::Type as PhysicalType;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::serialized_reader::SerializedPageReader;

use super::chunk_facts::byte_range;
use super::chunks::Chunks;
use super::{ParquetFile, damaged, guarded};

const RECORDS_AT_ONCE: usize = 8192;

impl ParquetFile {
    /// The first INT96 column with digits beyond microseconds. Finding it reads those columns.
    pub async fn int96_column_with_nanos(&self) -> Result<Option<String>> {
        // Spark holds microseconds itself.
        if self.is_from_spark() {
            return Ok(None);
        }
        let columns = self.metadata().file_metadata().schema_descr().columns();
        for (leaf, column) in columns.iter().enumerate() {
            if column.physical_type() != PhysicalType::INT96 {
                continue;
            }
            for row_group in 0..self.num_row_groups() {
                if self.chunk_has_nanos(row_group, leaf).await? {
                    return Ok(Some(column.path().string()));
                }
            }
        }
        Ok(None)
    }

    async fn chunk_has_nanos(&self, row_group: usize, leaf: usize) -> Result<bool> {
        let group = self.metadata().row_group(row_group);
        let chunk = group.column(leaf).clone();
        let rows = group.num_rows() as usize;
        let ranges = [byte_range(&chunk)];
        let content = self.content(&ranges, true).await?;
        let largest = chunk.uncompressed_size().max(0) as u64;
        let bytes = Arc::new(Chunks::new(self.size(), &ranges, content, false, largest));
        let search = move || {
            let pages = SerializedPageReader::new(bytes, &chunk, rows, None).map_err(damaged)?;
            let mut reader =
                ColumnReaderImpl::<Int96Type>::new(chunk.column_descr_ptr(), Box::new(pages));
            loop {
                let (mut defined, mut repeated, mut values) = (Vec::new(), Vec::new(), Vec::new());
                let (defined, repeated) = (Some(&mut defined), Some(&mut repeated));
                let read = reader.read_records(RECORDS_AT_ONCE, defined, repeated, &mut values);
                let (_, _, levels) = read.map_err(damaged)?;
                let found = values.iter().any(has_nanos);
                if found || levels == 0 {
                    return Ok(found);
                }
            }
        };
        self.context().cpu(move || guarded(search)).await?.context(|| self)
    }
}

fn has_nanos(value: &Int96) -> bool {
    let words = value.data();
    let since_midnight = (i64::from(words[1]) << 32) | i64::from(words[0]);
    since_midnight % 1000 != 0
}
