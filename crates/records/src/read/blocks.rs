//! Cuts a text into blocks of whole records. A last record that may be incomplete gets a block of
//! its own, which says so.

use std::sync::Arc;

use deltaic_protocol::{Result, ResultExt, bail, remedy};
use memchr::memchr;

use super::bytes::Opened;
use super::frame::{self, Framer, json_value_end};
use super::window::Window;
use super::{Dialect, Framing, TextBlock, TextOrigin, encoding, lines};
use crate::Format;
use crate::options::Settings;
use crate::split::json::{begins_value, whole_value};

/// No broken line of NDJSON makes valid JSON together with the two after it.
const DOCUMENT_LINES: usize = 3;

/// The blocks of one text. The first may be empty.
pub(super) struct Blocks {
    window: Window,
    origin: Arc<TextOrigin>,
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
        let size = opened.size;
        let finished = opened.finished || settings.options.finished;
        let (reader, encoding) = encoding::reader(opened, settings.encoding)?;
        let mut window = Window::new(reader, size, prompt);
        window.fill_until(|bytes| bytes.len() >= 2)?;
        if let [0, 1..=255, ..] | [1..=255, 0, ..] = window.bytes[..] {
            bail!(
                InvalidData,
                "line 1: the text is not UTF-8. If it is UTF-16, name that with {} (utf-16le or \
                 utf-16be)",
                remedy!(encoding(..))
            );
        }
        window.skip_lines(settings.options.skip_lines.unwrap_or(0))?;
        window.fill_until(|bytes| !bytes.trim_ascii().is_empty())?;

        let framing = match format {
            Some(Format::Lines) => Framing::Text,
            Some(Format::Json) => json_framing(&mut window)?,
            None if looks_like_json(&mut window)? => json_framing(&mut window)?,
            _ => delimited_framing(&mut window, format, settings, &name)?,
        };
        let origin = TextOrigin { name: Some(name), framing, encoding, finished, offsets: None };
        Ok(Self { window, origin: Arc::new(origin), framer: Framer::default(), started: false })
    }

    fn cut(&mut self) -> Result<Option<TextBlock>> {
        loop {
            let window = &mut self.window;
            let framing = &self.origin.framing;
            let mut length = self.framer.boundary(framing, &mut window.bytes);
            if window.ended && self.framer.finish().is_ok() {
                length += frame::finished_length(framing, &window.bytes[length..]);
            }
            if length > 0 {
                return Ok(Some(self.take(length, false)));
            }
            if window.ended {
                self.framer.finish().context(|| format!("line {}", window.line))?;
                let rest = window.bytes.len();
                return Ok((rest > 0 || !self.started).then(|| self.take(rest, rest > 0)));
            }
            window.fill()?;
        }
    }

    fn take(&mut self, length: usize, unfinished: bool) -> TextBlock {
        self.started = true;
        let first_line = self.window.line;
        let bytes = self.window.take(length).into();
        TextBlock { unfinished, ..TextBlock::new(self.origin.clone(), bytes, first_line) }
    }
}

impl Iterator for Blocks {
    type Item = Result<TextBlock>;

    fn next(&mut self) -> Option<Self::Item> {
        self.cut().transpose()
    }
}

fn delimited_framing(
    window: &mut Window,
    format: Option<Format>,
    settings: &Settings,
    name: &str,
) -> Result<Framing> {
    while !(window.ended && window.bytes.is_empty()) {
        window.fill_lines(if settings.options.header.is_some() { 1 } else { 2 })?;
        let head = window.head();
        match Dialect::sniff(&String::from_utf8_lossy(head), format, settings, name)? {
            Some((dialect, lines)) => {
                window.skip_lines(lines)?;
                return Ok(Framing::Delimited(dialect));
            }
            // Nothing but delimiters and white space so far.
            None => drop(window.take(head.len())),
        }
    }
    // It has no columns, like JSON without records.
    Ok(Framing::JsonLines)
}

fn looks_like_json(window: &mut Window) -> Result<bool> {
    if !window.bytes.trim_ascii_start().starts_with(b"[") {
        return Ok(matches!(window.bytes.trim_ascii_start(), [] | [b'{', ..]));
    }
    // A header or a log's line may start with a bracket too.
    let holds_objects = |bytes: &[u8]| bytes.trim_ascii_start()[1..].trim_ascii().starts_with(b"{");
    window
        .fill_until(|bytes| holds_objects(bytes) || lines::filled_ends(bytes).next().is_some())?;
    Ok(holds_objects(&window.bytes) || begins_value(&first_lines(&window.bytes, 1)))
}

/// The first `count` lines that are not blank, or all that there is.
fn first_lines(bytes: &[u8], count: usize) -> String {
    let end = lines::filled_ends(bytes).nth(count - 1).unwrap_or(bytes.len());
    String::from_utf8_lossy(&bytes[..end]).into_owned()
}

/// JSON is read by the line where it can be, since a broken line then costs only itself.
fn json_framing(window: &mut Window) -> Result<Framing> {
    if window.bytes.trim_ascii_start().starts_with(b"[") {
        return Ok(Framing::Document);
    }
    window.fill_until(|bytes| {
        let text = bytes.trim_ascii_start();
        let is_followed = |end: usize| !text[end..].trim_ascii().is_empty();
        memchr(b'\n', text).is_some() || json_value_end(text, 0).is_some_and(is_followed)
    })?;
    let text = window.bytes.trim_ascii_start();
    let line = text[..memchr(b'\n', text).unwrap_or(text.len())].trim_ascii_end();
    let is_document = match json_value_end(line, 0) {
        Some(end) => {
            line[end..].trim_ascii_start().starts_with(b"{")
                && whole_value(&String::from_utf8_lossy(&line[..end]), 0).is_some()
        }
        None if line == b"{" => true,
        None if line.starts_with(b"{") => {
            window.fill_lines(DOCUMENT_LINES)?;
            begins_value(&first_lines(&window.bytes, DOCUMENT_LINES))
        }
        None => false,
    };
    Ok(if is_document { Framing::Document } else { Framing::JsonLines })
}
