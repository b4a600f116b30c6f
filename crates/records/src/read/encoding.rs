//! Makes UTF-8 of text. UTF-16 and a declared encoding are converted as they are read; other text
//! is checked block by block, in parallel, and may then prove to be Windows-1252.

use std::borrow::Cow;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::Ordering;

use deltaic_protocol::Result;
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::bytes::{Opened, Reader};
use super::{TextBlock, frame};
use crate::split::Malformed;

const NOT_UTF8: &str = "the text is not valid UTF-8: save the file as UTF-8, or name its encoding \
                        with --encoding (windows-1252, windows-1251, shift_jis, gbk, ...)";

const TELLING_RUNS: usize = 10;

/// The input without a byte-order mark, and whether it is known to be UTF-8 now.
pub(super) fn reader(
    mut opened: Opened,
    given: Option<&'static Encoding>,
) -> Result<(Reader, bool)> {
    let marks: [(&[u8], _); 3] =
        [(b"\xef\xbb\xbf", UTF_8), (b"\xff\xfe", UTF_16LE), (b"\xfe\xff", UTF_16BE)];
    let (mut encoding, mut mark_length) = (given, 0);
    for (mark, marked) in marks {
        if opened.starts_with(mark)? {
            (encoding, mark_length) = (Some(marked), mark.len());
        }
    }
    let encoding = match (encoding, opened.peek(2)?) {
        (None, [1..=255, 0]) => Some(UTF_16LE),
        (None, [0, 1..=255]) => Some(UTF_16BE),
        _ => encoding,
    };
    let mut reader = opened.into_reader();
    reader.read_exact(&mut [0; 3][..mark_length]).map_err(super::bytes::io_error)?;
    Ok(match encoding {
        Some(encoding) if encoding != UTF_8 => (Box::new(Transcoder::new(reader, encoding)), true),
        _ => (reader, encoding.is_some()),
    })
}

struct Transcoder {
    source: Reader,
    decoder: Decoder,
    raw: Vec<u8>,
    decoded: io::Cursor<Vec<u8>>,
    ended: bool,
}

impl Transcoder {
    fn new(source: Reader, encoding: &'static Encoding) -> Self {
        let decoder = encoding.new_decoder_without_bom_handling();
        Self { source, decoder, raw: vec![0; 64 << 10], decoded: Default::default(), ended: false }
    }
}

impl Read for Transcoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.decoded.read(buffer)?;
            if count > 0 || self.ended || buffer.is_empty() {
                return Ok(count);
            }
            let count = self.source.read(&mut self.raw)?;
            self.ended = count == 0;
            let room = self.decoder.max_utf8_buffer_length_without_replacement(count);
            let mut text = String::with_capacity(room.unwrap_or(0));
            let raw = &self.raw[..count];
            let (result, _) =
                self.decoder.decode_to_string_without_replacement(raw, &mut text, self.ended);
            if result != DecoderResult::InputEmpty {
                let name = self.decoder.encoding().name();
                let message =
                    format!("the text is not valid {name}: name its encoding with --encoding");
                return Err(io::Error::new(io::ErrorKind::InvalidData, message));
            }
            self.decoded = io::Cursor::new(text.into_bytes());
        }
    }
}

fn runs_beyond_ascii(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(u8::is_ascii).filter(|run| !run.is_empty())
}

/// Whether there is enough beyond ASCII that one stray byte or odd word decides nothing.
fn is_telling(bytes: &[u8]) -> bool {
    runs_beyond_ascii(bytes).nth(TELLING_RUNS - 1).is_some()
}

/// Whether text that is not UTF-8 reads as a Western language in Windows-1252, where accented
/// letters stand among plain ones. In other scripts they come in runs or stand alone.
fn looks_western(bytes: &[u8]) -> bool {
    let is_letter = |byte: &&u8| **byte >= 0xc0;
    let (mut runs, mut odd_runs) = (0, 0);
    for run in runs_beyond_ascii(bytes) {
        if run.iter().any(|byte| [0x81, 0x8d, 0x8f, 0x90, 0x9d].contains(byte)) {
            return false;
        }
        runs += 1;
        let utf8 = std::str::from_utf8(run).is_ok();
        odd_runs += usize::from(utf8 || run.len() > 4 || run.iter().filter(is_letter).count() > 2);
    }
    odd_runs * 10 < runs
}

/// How to read bytes that are not UTF-8.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Guess {
    /// As a fault in a text that is UTF-8.
    Utf8,
    /// As Windows-1252, which all of the text looks like.
    Western,
    /// As Windows-1252, which its start looks like, unless a block plainly does not.
    StartsWestern,
    /// The start shows too little, so each block must speak for itself.
    Open,
}

impl Guess {
    /// Settles the question by the start of a text if it can, so that it does not depend on how the
    /// text is cut into blocks.
    pub(super) fn given(self, head: &[u8], is_whole: bool) -> Self {
        match self {
            Self::Open if head.is_ascii() => Self::Open,
            Self::Open if str::from_utf8(head).is_ok() => Self::Utf8,
            Self::Open if !is_whole && !is_telling(head) => Self::Open,
            Self::Open if !looks_western(head) => Self::Utf8,
            Self::Open if is_whole => Self::Western,
            Self::Open => Self::StartsWestern,
            settled => settled,
        }
    }

    /// Whether `block`, which is not UTF-8, is read as Windows-1252.
    fn is_western(self, block: &[u8]) -> bool {
        match self {
            Self::Utf8 => false,
            Self::Western => true,
            Self::StartsWestern => !is_telling(block) || looks_western(block),
            Self::Open => looks_western(block),
        }
    }
}

/// The best reading of the start of a text, for sniffing.
pub(super) fn best_effort(bytes: &[u8], guess: Guess) -> Cow<'_, str> {
    match String::from_utf8_lossy(bytes) {
        Cow::Owned(_) if guess.is_western(bytes) => {
            WINDOWS_1252.decode_without_bom_handling(bytes).0
        }
        text => text,
    }
}

/// The text of a block. Records that are not text are returned apart, and blanked in it.
pub(crate) fn decode(block: &TextBlock) -> (Cow<'_, str>, Vec<Malformed>) {
    let (bytes, origin) = (&block.bytes[..], &block.origin);
    if let Ok(text) = simdutf8::basic::from_utf8(bytes) {
        return (text.into(), Vec::new());
    }
    if origin.encoding.is_western(bytes) {
        if !origin.warned.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "{} is not UTF-8, so it is read as Windows-1252; --encoding names another encoding",
                origin.name.as_deref().unwrap_or("the input"),
            );
        }
        return (WINDOWS_1252.decode_without_bom_handling(bytes).0, Vec::new());
    }
    let mut text = bytes.to_vec();
    let broken = |span: &Range<usize>| std::str::from_utf8(&bytes[span.clone()]).is_err();
    let malformed = frame::records(&origin.layout, bytes).filter(broken).map(|span| {
        text[span.clone()].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        Malformed { span, reason: NOT_UTF8.into() }
    });
    let malformed = malformed.collect();
    (String::from_utf8_lossy(&text).into_owned().into(), malformed)
}

/// Turns the lone carriage returns of an old Mac file into line feeds.
pub(super) struct MacLines(pub Reader);

impl MacLines {
    pub fn convert(bytes: &mut [u8]) {
        bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
    }
}

impl Read for MacLines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| Self::convert(&mut buffer[..count]))
    }
}
