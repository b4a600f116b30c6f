//! Cuts a text into blocks of whole records.

use std::io::{self, Read};
use std::sync::Arc;

use deltaic_protocol::{Result, ResultExt, bail};
use memchr::{memchr, memchr_iter, memrchr};

use super::bytes::{Opened, Reader, io_error};
use super::encoding::{self, Guess, MacLines};
use super::frame::{Framer, json_value_end};
use super::{Dialect, Layout, Origin, TextBlock};
use crate::Format;
use crate::limits::{BLOCK_BYTES, MAX_RECORD_BYTES};
use crate::options::Settings;
use crate::split::json::whole_value;

/// How much of a text's start is looked at to learn its layout, unless its first lines are longer.
const SNIFF_BYTES: usize = 64 << 10;

/// The text that has been read and not yet handed on.
struct Window {
    reader: Reader,
    bytes: Vec<u8>,
    /// The line of its first byte.
    line: u64,
    ended: bool,
    /// Take what one read brings rather than waiting for a full block.
    prompt: bool,
    block_bytes: usize,
    /// Where a prompt read lands.
    scratch: Vec<u8>,
}

impl Window {
    fn fill(&mut self) -> Result<()> {
        if self.bytes.len() > MAX_RECORD_BYTES {
            bail!(
                LimitExceeded,
                "line {}: a record is longer than {} MiB; perhaps a quote or a bracket is never closed",
                self.line,
                MAX_RECORD_BYTES >> 20,
            );
        }
        // Growing by what is there keeps the search for the end of a huge record linear.
        let wanted = self.block_bytes.max(self.bytes.len());
        let count = if self.prompt {
            self.scratch.resize(wanted, 0);
            let count = read_some(&mut self.reader, &mut self.scratch)?;
            self.bytes.extend_from_slice(&self.scratch[..count]);
            count
        } else {
            let (start, mut count) = (self.bytes.len(), 0);
            self.bytes.resize(start + wanted, 0);
            while count < wanted && !self.ended {
                let more = read_some(&mut self.reader, &mut self.bytes[start + count..])?;
                (count, self.ended) = (count + more, more == 0);
            }
            self.bytes.truncate(start + count);
            count
        };
        self.ended |= count == 0;
        Ok(())
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        let mut rest = Vec::new();
        if !self.ended && !self.prompt {
            rest.reserve_exact(self.bytes.len() - length + self.block_bytes);
        }
        rest.extend_from_slice(&self.bytes[length..]);
        self.bytes.truncate(length);
        self.line += memchr_iter(b'\n', &self.bytes).count() as u64;
        std::mem::replace(&mut self.bytes, rest)
    }

    fn skip_lines(&mut self, mut count: usize) -> Result<()> {
        while count > 0 && !(self.ended && self.bytes.is_empty()) {
            let ends = memchr_iter(b'\n', &self.bytes).take(count).enumerate().last();
            match ends {
                Some((index, end)) => {
                    self.bytes.drain(..=end);
                    self.line += index as u64 + 1;
                    count -= index + 1;
                }
                None if self.ended => self.bytes.clear(),
                None => self.fill()?,
            }
        }
        Ok(())
    }

    /// Reads until `enough` says so of what is there, or the text ends.
    fn fill_until(&mut self, enough: impl Fn(&[u8]) -> bool) -> Result<()> {
        while !self.ended && !enough(&self.bytes) {
            self.fill()?;
        }
        Ok(())
    }

    fn refine(&self, guess: Guess) -> Guess {
        let head = self.head();
        guess.given(head, self.ended && head.len() == self.bytes.len())
    }

    /// The whole lines at the start.
    fn head(&self) -> &[u8] {
        let second_line_end = memchr_iter(b'\n', &self.bytes).nth(1);
        let most = second_line_end.map_or(usize::MAX, |end| SNIFF_BYTES.max(end + 1));
        match self.bytes.get(..most) {
            None if self.ended => &self.bytes,
            head => {
                let head = head.unwrap_or(&self.bytes);
                &head[..memrchr(b'\n', head).map_or(0, |end| end + 1)]
            }
        }
    }
}

fn read_some(reader: &mut Reader, buffer: &mut [u8]) -> Result<usize> {
    loop {
        match reader.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result.map_err(io_error),
        }
    }
}

/// The blocks of one text. The first may be empty.
pub(super) struct Blocks {
    window: Window,
    origin: Arc<Origin>,
    framer: Framer,
    started: bool,
}

impl Blocks {
    pub fn new(
        opened: Opened,
        format: Option<Format>,
        settings: &Settings,
        prompt: bool,
    ) -> Result<Self> {
        let name = opened.name.clone();
        let block_bytes = opened.size.map_or(BLOCK_BYTES, |size| {
            (size.saturating_add(1).min(BLOCK_BYTES as u64) as usize).max(4096)
        });
        // An input of known size has nothing to wait for, and reads the same however it is asked.
        let prompt = prompt && opened.size.is_none();
        let (reader, is_utf8) = encoding::reader(opened, settings.encoding)?;
        let (bytes, scratch) = Default::default();
        let mut window =
            Window { reader, bytes, line: 1, ended: false, prompt, block_bytes, scratch };

        let shows_line_ends = |bytes: &[u8]| match bytes.trim_ascii() {
            [] => false,
            [b'{' | b'[', ..] if looks_like_json(bytes) => true,
            text => text.contains(&b'\r') || bytes.contains(&b'\n'),
        };
        window.fill_until(shows_line_ends)?;
        let text = window.bytes.trim_ascii();
        if memchr(b'\n', &window.bytes).is_none() && memchr(b'\r', text).is_some() {
            MacLines::convert(&mut window.bytes);
            window.reader = Box::new(MacLines(window.reader));
        }
        window.skip_lines(settings.options.skip_lines.unwrap_or(0))?;
        window.fill_until(|bytes| !bytes.trim_ascii().is_empty())?;

        let is_json = match format {
            Some(format) => format == Format::Json,
            None => looks_like_json(&window.bytes),
        };
        let mut encoding = if is_utf8 { Guess::Utf8 } else { window.refine(Guess::Open) };
        let layout = if is_json {
            json_layout(&mut window)?
        } else {
            let wanted = if settings.options.header.is_some() { 1 } else { 2 };
            window.fill_until(|bytes| {
                memchr_iter(b'\n', bytes.trim_ascii_start()).nth(wanted - 1).is_some()
            })?;
            encoding = window.refine(encoding);
            let head = encoding::best_effort(window.head(), encoding);
            let tabs = format == Some(Format::Tsv);
            match Dialect::sniff(&head, tabs, settings, &name)? {
                Some((dialect, lines)) => {
                    window.skip_lines(lines)?;
                    Layout::Delimited(dialect)
                }
                None => {
                    window.bytes.clear();
                    Layout::Lines
                }
            }
        };
        let origin = Origin { name: Some(name), layout, encoding, warned: false.into() };
        Ok(Self { window, origin: Arc::new(origin), framer: Framer::default(), started: false })
    }

    fn cut(&mut self) -> Result<Option<TextBlock>> {
        let window = &mut self.window;
        loop {
            let mut length = self.framer.boundary(&self.origin.layout, &mut window.bytes);
            if window.ended && length == 0 {
                self.framer.finish().context(|| format!("line {}", window.line))?;
            }
            if window.ended && (length == 0 || self.framer.finish().is_ok()) {
                length = window.bytes.len();
            }
            if length > 0 || (window.ended && !self.started) {
                self.started = true;
                let first_line = window.line;
                let bytes = window.take(length).into();
                return Ok(Some(TextBlock { origin: self.origin.clone(), bytes, first_line }));
            }
            if window.ended {
                return Ok(None);
            }
            window.fill()?;
        }
    }
}

impl Iterator for Blocks {
    type Item = Result<TextBlock>;

    fn next(&mut self) -> Option<Self::Item> {
        self.cut().transpose()
    }
}

fn looks_like_json(bytes: &[u8]) -> bool {
    match bytes.trim_ascii_start() {
        // A header may start with a name in brackets.
        [b'[', rest @ ..] => !rest.first().is_some_and(u8::is_ascii_alphabetic),
        [first, ..] => *first == b'{',
        [] => true,
    }
}

/// JSON is read by the line where it can be, since a broken line then costs only itself.
fn json_layout(window: &mut Window) -> Result<Layout> {
    if window.bytes.trim_ascii_start().starts_with(b"[") {
        return Ok(Layout::Document);
    }
    window.fill_until(|bytes| {
        let text = bytes.trim_ascii_start();
        memchr(b'\n', text).is_some() || json_value_end(text, 0).is_some_and(|end| end < text.len())
    })?;
    let text = window.bytes.trim_ascii_start();
    let line = text[..memchr(b'\n', text).unwrap_or(text.len())].trim_ascii_end();
    let is_valid = |value: &[u8]| whole_value(&String::from_utf8_lossy(value), 0).is_some();
    let document = match json_value_end(text, 0) {
        _ if line == b"{" => true,
        Some(end) if end > line.len() => is_valid(&text[..end]),
        Some(end) => line[end..].trim_ascii_start().starts_with(b"{") && is_valid(&text[..end]),
        None => false,
    };
    Ok(if document { Layout::Document } else { Layout::Lines })
}
