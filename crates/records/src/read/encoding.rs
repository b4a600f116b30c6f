//! Makes UTF-8 of text. It is UTF-8 already, unless a byte-order mark or the caller says otherwise.
//! Blocks are checked later, in parallel, so a fault costs only its record.

use std::borrow::Cow;
use std::io::{self, Read};
use std::ops::Range;

use deltaic_protocol::{Result, remedy};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use super::bytes::{Opened, Reader, io_error};
use super::{TextBlock, frame};
use crate::split::Malformed;

/// Stands for bytes that could not be decoded. UTF-8 never has it, so their record fails the check.
const UNDECODED: u8 = 0xff;

const READ_BYTES: usize = 64 << 10;

/// The input as UTF-8 without a byte-order mark, and the encoding that it had.
pub(super) fn reader(
    mut opened: Opened,
    given: Option<&'static Encoding>,
) -> Result<(Reader, &'static Encoding)> {
    // A slow pipe is not asked for more than decides it.
    let start = if opened.peek(1)?.is_ascii() { &[] } else { opened.peek(3)? };
    let (encoding, mark_length) = Encoding::for_bom(start).unwrap_or((given.unwrap_or(UTF_8), 0));
    let mut reader = opened.into_reader();
    reader.read_exact(&mut [0; 3][..mark_length]).map_err(io_error)?;
    if encoding != UTF_8 {
        reader = Box::new(Transcoder::new(reader, encoding));
    }
    Ok((reader, encoding))
}

struct Transcoder {
    source: Reader,
    decoder: Decoder,
    raw: Vec<u8>,
    /// The part of `raw` that is yet to be decoded.
    pending: Range<usize>,
    decoded: Vec<u8>,
    /// The part of `decoded` that is yet to be read.
    ready: Range<usize>,
    source_ended: bool,
    ended: bool,
}

impl Transcoder {
    fn new(source: Reader, encoding: &'static Encoding) -> Self {
        Self {
            source,
            decoder: encoding.new_decoder_without_bom_handling(),
            raw: vec![0; READ_BYTES],
            pending: 0..0,
            decoded: vec![0; READ_BYTES + 1],
            ready: 0..0,
            source_ended: false,
            ended: false,
        }
    }

    fn decode_more(&mut self) -> io::Result<()> {
        if self.pending.is_empty() && !self.source_ended {
            self.pending = 0..self.source.read(&mut self.raw)?;
            self.source_ended = self.pending.is_empty();
        }
        let (result, read, written) = self.decoder.decode_to_utf8_without_replacement(
            &self.raw[self.pending.clone()],
            &mut self.decoded[..READ_BYTES],
            self.source_ended,
        );
        self.pending.start += read;
        self.ready = 0..written;
        match result {
            DecoderResult::InputEmpty => self.ended = self.source_ended,
            DecoderResult::OutputFull => {}
            DecoderResult::Malformed(..) => {
                self.decoded[written] = UNDECODED;
                self.ready.end += 1;
            }
        }
        Ok(())
    }
}

impl Read for Transcoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.is_empty() && !self.ended && !buffer.is_empty() {
            self.decode_more()?;
        }
        let count = (&self.decoded[self.ready.clone()]).read(buffer)?;
        self.ready.start += count;
        Ok(count)
    }
}

/// The text of a block. Records that are not text are returned apart, and blanked in it, so every
/// byte stays where it was.
pub(crate) fn decode(block: &TextBlock) -> (Cow<'_, str>, Vec<Malformed>) {
    let bytes = &block.bytes[..];
    if let Ok(text) = simdutf8::basic::from_utf8(bytes) {
        return (text.into(), Vec::new());
    }
    let mut text = bytes.to_vec();
    let mut malformed = Vec::new();
    for span in frame::records(&block.origin.framing, bytes) {
        if str::from_utf8(&bytes[span.clone()]).is_err() {
            let content = text[span.clone()].iter_mut().filter(|byte| !b"\r\n".contains(byte));
            content.for_each(|byte| *byte = b' ');
            malformed.push(Malformed::new(span, not_text(block.origin.encoding)));
        }
    }
    (String::from_utf8_lossy(&text).into_owned().into(), malformed)
}

fn not_text(encoding: &'static Encoding) -> String {
    format!(
        "the text is not valid {}: save the file as UTF-8, or name its encoding with {} \
         (windows-1252, windows-1250, shift_jis, gbk, ...)",
        encoding.name(),
        remedy!(encoding(..))
    )
}
