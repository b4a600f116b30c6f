//! An Arrow IPC stream, which is whole only if it ends with its end marker.
//!
//! Arrow's own reader takes the end of the bytes for the end of the stream, as the format allows. That
//! is also what a writer leaves that fails between two batches.

use std::io::{self, Read};

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::root_as_message;
use deltaic_protocol::{Error, Result, bail, err};

use super::bytes::io_error;

/// Comes before each message's length, except in streams from before 2019.
const CONTINUATION: [u8; 4] = [0xff; 4];

pub(super) struct WholeStream<R> {
    reader: StreamReader<Watched<R>>,
    has_ended: bool,
}

impl<R: Read> WholeStream<R> {
    pub fn open(bytes: R) -> Result<Self> {
        let watched = Watched { bytes, copy: Some(Vec::new()), ran_out: false };
        let mut reader = StreamReader::try_new(watched, None).map_err(damaged)?;
        if is_of_other_byte_order(&reader.get_mut().copy.take().unwrap_or_default()) {
            bail!(
                Unsupported,
                "the Arrow stream has another byte order (endianness) than this machine; write it \
                 as Parquet"
            );
        }
        Ok(Self { reader, has_ended: false })
    }

    fn check_end(&mut self) -> Result<()> {
        let watched = self.reader.get_mut();
        if watched.ran_out {
            bail!(
                InvalidData,
                "the Arrow stream has no end marker, so it may be cut short: its writer failed, or \
                 did not close it"
            );
        }
        if watched.bytes.by_ref().take(1).read_to_end(&mut Vec::new()).map_err(io_error)? > 0 {
            bail!(
                InvalidData,
                "more data follows the Arrow stream: give each as a file of its own"
            );
        }
        Ok(())
    }
}

impl<R: Read> Iterator for WholeStream<R> {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        self.reader.next().or_else(|| {
            self.has_ended = true;
            self.check_end().err().map(|error| Err(error.into()))
        })
    }
}

impl<R: Read> RecordBatchReader for WholeStream<R> {
    fn schema(&self) -> SchemaRef {
        self.reader.schema()
    }
}

fn is_of_other_byte_order(first_message: &[u8]) -> bool {
    let framed = first_message.strip_prefix(&CONTINUATION).unwrap_or(first_message);
    let message = framed.get(size_of::<i32>()..).and_then(|bytes| root_as_message(bytes).ok());
    let schema = message.and_then(|message| message.header_as_schema());
    schema.is_some_and(|schema| !schema.endianness().equals_to_target_endianness())
}

/// Notes what Arrow's reader does not tell.
struct Watched<R> {
    bytes: R,
    /// All that has been read, for as long as it is wanted.
    copy: Option<Vec<u8>>,
    ran_out: bool,
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(out)?;
        self.ran_out |= count == 0 && !out.is_empty();
        if let Some(copy) = &mut self.copy {
            copy.extend_from_slice(&out[..count]);
        }
        Ok(count)
    }
}

pub(super) fn damaged(error: ArrowError) -> Error {
    match error {
        ArrowError::ExternalError(_) => error.into(),
        _ => err!(InvalidData, "the Arrow data is damaged or cut short: {error}"),
    }
}
