//! One page of a reply, read line by line as its bytes arrive.

use deltaic_protocol::{Result, ResultExt, Version, bail, err};

use super::Manifest;
use super::manifest::ManifestBuilder;
use super::wire::{EndStream, Line};

/// The longest line of a reply. The schema of a very wide table is the longest there is.
const MAX_LINE_BYTES: usize = 64 << 20;

/// An error of kind `Request` is the server's own message, which may hold a secret.
pub(super) struct Page {
    manifest: ManifestBuilder,
    end: Option<EndStream>,
    lines: usize,
    pending: Vec<u8>,
}

impl Page {
    pub fn new(version: Option<Version>) -> Self {
        Self { manifest: ManifestBuilder::at(version), end: None, lines: 0, pending: Vec::new() }
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.pending.extend_from_slice(piece);
            if self.pending.len() > MAX_LINE_BYTES {
                bail!(LimitExceeded, "a line is longer than {MAX_LINE_BYTES} bytes");
            }
            if piece.ends_with(b"\n") {
                self.take_line()?;
                self.pending.clear();
            }
        }
        Ok(())
    }

    pub fn finish(mut self, promises_end: bool) -> Result<(ManifestBuilder, EndStream)> {
        self.take_line()?;
        if promises_end && self.end.is_none() {
            bail!(Transport, "the reply is cut short: its promised end never came");
        }
        Ok((self.manifest, self.end.unwrap_or_default()))
    }

    fn take_line(&mut self) -> Result<()> {
        self.lines += 1;
        let text = &self.pending;
        let number = self.lines;
        if text.trim_ascii().is_empty() {
            return Ok(());
        }
        // The parser's message could quote a signed URL.
        let mut line: Line = serde_json::from_slice(text).map_err(|cause| {
            if cause.is_eof() && !text.ends_with(b"\n") {
                err!(Transport, "the reply is cut short in line {number}")
            } else {
                err!(Corrupt, "line {number} of the reply is not a valid action")
            }
        })?;
        if let Some(message) = line.error_message() {
            bail!(Request, "{message}");
        }
        if self.end.is_some() {
            bail!(Corrupt, "line {number} of the reply comes after its end");
        }
        self.end = line.end_stream_action.take();
        self.manifest.push(line).context(|| format!("line {number} of the reply"))
    }
}

impl Manifest {
    /// Reads an answer of one page that was received by other means, in the `parts` that it came in.
    pub fn parse<'a>(version: Version, parts: impl IntoIterator<Item = &'a [u8]>) -> Result<Self> {
        let mut page = Page::new(Some(version));
        parts.into_iter().try_for_each(|part| page.push(part))?;
        page.finish(false)?.0.finish()
    }
}
